//! A map bounded by count, weight and age, which forgets its least recently used entries first.

use std::borrow::Borrow;
use std::hash::Hash;
use std::time::Duration;

use hashlink::LinkedHashMap;
use tokio::time::Instant;

pub(crate) struct Lru<K, V> {
    entries: LinkedHashMap<K, Entry<V>>,
    weight: usize,
    max_len: usize,
    max_weight: usize,
    max_idle: Duration,
}

struct Entry<V> {
    value: V,
    weight: usize,
    used: Instant,
}

impl<K: Hash + Eq, V> Lru<K, V> {
    pub(crate) fn new(max_len: usize, max_weight: usize, max_idle: Duration) -> Self {
        Self {
            entries: LinkedHashMap::new(),
            weight: 0,
            max_len,
            max_weight,
            max_idle,
        }
    }

    /// The value under `key`, which counts as a use.
    pub(crate) fn get<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        if self.has_expired(key) {
            return None;
        }
        let entry = self.entries.to_back(key)?;
        entry.used = Instant::now();
        Some(&mut entry.value)
    }

    pub(crate) fn has_expired<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.entries
            .get(key)
            .is_some_and(|entry| entry.used.elapsed() > self.max_idle)
    }

    /// Takes the value under `key` out, unless it has expired.
    pub(crate) fn take<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let entry = self.entries.remove(key)?;
        self.weight -= entry.weight;
        (entry.used.elapsed() <= self.max_idle).then_some(entry.value)
    }

    /// Adds an entry, and returns those that had to go. The new one always stays.
    pub(crate) fn insert(&mut self, key: K, value: V, weight: usize) -> Vec<(K, V)> {
        let now = Instant::now();
        self.weight += weight;
        if let Some(old) = self.entries.insert(
            key,
            Entry {
                value,
                weight,
                used: now,
            },
        ) {
            self.weight -= old.weight;
        }
        let mut evicted = Vec::new();
        while self.entries.len() > 1 && self.must_shrink(now) {
            if let Some((key, entry)) = self.entries.pop_front() {
                self.weight -= entry.weight;
                evicted.push((key, entry.value));
            }
        }
        evicted
    }

    /// The keys that have not expired, the latest used first.
    pub(crate) fn latest(&self) -> impl Iterator<Item = &K> {
        self.entries
            .iter()
            .rev()
            .take_while(|(_, entry)| entry.used.elapsed() <= self.max_idle)
            .map(|(key, _)| key)
    }

    fn must_shrink(&self, now: Instant) -> bool {
        self.entries.len() > self.max_len
            || self.weight > self.max_weight
            || self
                .entries
                .front()
                .is_some_and(|(_, oldest)| now - oldest.used > self.max_idle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn entries_go_by_count_weight_and_age() {
        let mut lru = Lru::new(2, 10, Duration::from_secs(60));
        lru.insert('a', (), 1);
        lru.insert('b', (), 1);
        lru.get(&'a');
        assert_eq!(lru.insert('c', (), 1), [('b', ())]);
        assert_eq!(lru.insert('d', (), 10), [('a', ()), ('c', ())]);
        tokio::time::advance(Duration::from_secs(61)).await;
        assert!(lru.get(&'d').is_none());
        assert_eq!(lru.insert('e', (), 0), [('d', ())]);
    }
}
