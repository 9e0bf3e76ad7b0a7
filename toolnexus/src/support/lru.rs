//! A map bounded by count, weight and idle time, which evicts its least recently used entries
//! first.

use std::borrow::Borrow;
use std::hash::Hash;
use std::time::Duration;

use hashlink::LinkedHashMap;
use tokio::time::Instant;

/// A least-recently-used cache.
///
/// Each entry has a weight that its owner chooses, such as its size in bytes. An entry expires when
/// it has not been used for `max_idle`. Entries are evicted only by [`Lru::insert`], so an expired
/// one stays in memory until then, although lookups do not find it.
pub(crate) struct Lru<K, V> {
    /// Ordered from the least to the most recently used.
    entries: LinkedHashMap<K, Entry<V>>,
    total_weight: usize,
    max_len: usize,
    max_weight: usize,
    max_idle: Duration,
}

struct Entry<V> {
    value: V,
    weight: usize,
    last_used: Instant,
}

impl<K: Hash + Eq, V> Lru<K, V> {
    pub(crate) fn new(max_len: usize, max_weight: usize, max_idle: Duration) -> Self {
        Self {
            entries: LinkedHashMap::new(),
            total_weight: 0,
            max_len,
            max_weight,
            max_idle,
        }
    }

    /// Returns the value under `key` and marks it as used, unless it has expired.
    pub(crate) fn get<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        if self.has_expired(key) {
            return None;
        }
        let entry = self.entries.to_back(key)?;
        entry.last_used = Instant::now();
        Some(&mut entry.value)
    }

    /// Whether `key` has an entry that has expired. It is false for a key with no entry.
    pub(crate) fn has_expired<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.entries
            .get(key)
            .is_some_and(|entry| entry.last_used.elapsed() > self.max_idle)
    }

    /// Removes the entry under `key`, and returns its value unless it has expired.
    pub(crate) fn take<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let entry = self.entries.remove(key)?;
        self.total_weight -= entry.weight;
        (entry.last_used.elapsed() <= self.max_idle).then_some(entry.value)
    }

    /// Adds or replaces an entry, and returns the entries that were evicted. The new entry is never
    /// evicted, even if it alone is over the weight limit.
    pub(crate) fn insert(&mut self, key: K, value: V, weight: usize) -> Vec<(K, V)> {
        let now = Instant::now();
        let entry = Entry {
            value,
            weight,
            last_used: now,
        };
        self.total_weight += weight;
        if let Some(replaced) = self.entries.insert(key, entry) {
            self.total_weight -= replaced.weight;
        }

        let mut evicted = Vec::new();
        while self.entries.len() > 1 && self.must_evict(now) {
            if let Some((key, entry)) = self.entries.pop_front() {
                self.total_weight -= entry.weight;
                evicted.push((key, entry.value));
            }
        }
        evicted
    }

    /// The keys that have not expired, the most recently used first.
    pub(crate) fn latest(&self) -> impl Iterator<Item = &K> {
        self.entries
            .iter()
            .rev()
            .take_while(|(_, entry)| entry.last_used.elapsed() <= self.max_idle)
            .map(|(key, _)| key)
    }

    fn must_evict(&self, now: Instant) -> bool {
        self.entries.len() > self.max_len
            || self.total_weight > self.max_weight
            || self
                .entries
                .front()
                .is_some_and(|(_, oldest)| now - oldest.last_used > self.max_idle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAX_IDLE: Duration = Duration::from_secs(60);

    #[test]
    fn the_least_recently_used_entry_is_evicted_when_there_are_too_many() {
        let mut lru = Lru::new(2, 10, MAX_IDLE);
        lru.insert('a', (), 1);
        lru.insert('b', (), 1);
        lru.get(&'a');

        assert_eq!(lru.insert('c', (), 1), [('b', ())]);
    }

    #[test]
    fn entries_are_evicted_until_the_weight_fits() {
        let mut lru = Lru::new(10, 10, MAX_IDLE);
        lru.insert('a', (), 1);
        lru.insert('b', (), 1);

        assert_eq!(lru.insert('c', (), 10), [('a', ()), ('b', ())]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_entry_expires_and_is_evicted_by_the_next_insert() {
        let mut lru = Lru::new(2, 10, MAX_IDLE);
        lru.insert('a', (), 1);
        tokio::time::advance(MAX_IDLE + Duration::from_secs(1)).await;

        assert!(lru.get(&'a').is_none());
        assert_eq!(lru.insert('b', (), 0), [('a', ())]);
    }
}
