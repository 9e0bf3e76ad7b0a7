//! A map bounded by count, weight and idle time, which evicts its least recently used entries
//! first.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use hashlink::{LinkedHashMap, LinkedHashSet};
use tokio::time::Instant;

use super::budget::CallerName;

/// A caller who has more than this part of a full map loses their own entries first.
const FAIR_PART_DIVISOR: usize = 3;

/// A least-recently-used cache.
///
/// Each entry has a weight that its owner chooses, such as its size in bytes. An entry expires when
/// it has not been used for `max_idle`. Entries are evicted only by an insert, so an expired one
/// stays in memory until then, although lookups do not find it.
///
/// An entry may belong to a caller. One who has more than a third of the entries or of the weight
/// makes room before anyone else does, so that their flood cannot evict what the others have.
pub(crate) struct Lru<K, V> {
    /// Ordered from the least to the most recently used.
    entries: LinkedHashMap<K, Entry<V>>,
    by_caller: HashMap<Arc<str>, Holdings<K>>,
    /// The callers who had more than their part when they last inserted. They are only a few.
    heavy_callers: Vec<Arc<str>>,
    total_weight: usize,
    max_len: usize,
    max_weight: usize,
    max_idle: Duration,
}

struct Entry<V> {
    value: V,
    weight: usize,
    last_used: Instant,
    caller: CallerName,
}

/// The entries of one caller.
struct Holdings<K> {
    /// Ordered from the least to the most recently used.
    keys: LinkedHashSet<K>,
    weight: usize,
}

impl<K: Hash + Eq + Clone, V> Lru<K, V> {
    pub(crate) fn new(max_len: usize, max_weight: usize, max_idle: Duration) -> Self {
        Self {
            entries: LinkedHashMap::new(),
            by_caller: HashMap::new(),
            heavy_callers: Vec::new(),
            total_weight: 0,
            max_len,
            max_weight,
            max_idle,
        }
    }

    /// Changes the limit on weight, from the next insert on.
    pub(crate) fn set_max_weight(&mut self, max_weight: usize) {
        self.max_weight = max_weight;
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
        if let Some(name) = &entry.caller
            && let Some(holdings) = self.by_caller.get_mut(name)
        {
            holdings.keys.to_back(key);
        }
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
        let entry = self.remove(key)?;
        (entry.last_used.elapsed() <= self.max_idle).then_some(entry.value)
    }

    /// Adds or replaces an entry that belongs to nobody, as [`insert_for`](Self::insert_for) does.
    pub(crate) fn insert(&mut self, key: K, value: V, weight: usize) -> Vec<(K, V)> {
        self.insert_for(None, key, value, weight)
    }

    /// Adds or replaces an entry of `caller`, and returns the entries that were evicted. The new
    /// entry is never evicted, even if it alone is over the weight limit.
    pub(crate) fn insert_for(
        &mut self,
        caller: CallerName,
        key: K,
        value: V,
        weight: usize,
    ) -> Vec<(K, V)> {
        self.remove(&key);
        if let Some(name) = &caller {
            self.add_to_holdings(name, key.clone(), weight);
        }
        let now = Instant::now();
        let entry = Entry {
            value,
            weight,
            last_used: now,
            caller,
        };
        self.total_weight += weight;
        self.entries.insert(key, entry);

        let mut evicted = Vec::new();
        while self.entries.len() > 1
            && let Some(key) = self.next_to_evict(now).cloned()
            && let Some(entry) = self.remove(&key)
        {
            evicted.push((key, entry.value));
        }
        evicted
    }

    /// The keys that have not expired, the most recently used first.
    pub(crate) fn latest(&self) -> impl Iterator<Item = &K> {
        self.latest_entries().map(|(key, _)| key)
    }

    /// The entries that have not expired, the most recently used first. This is no use of them.
    pub(crate) fn latest_entries(&self) -> impl Iterator<Item = (&K, &V)> {
        self.entries
            .iter()
            .rev()
            .take_while(|(_, entry)| entry.last_used.elapsed() <= self.max_idle)
            .map(|(key, entry)| (key, &entry.value))
    }

    fn add_to_holdings(&mut self, name: &Arc<str>, key: K, weight: usize) {
        let holdings = self.by_caller.entry(name.clone()).or_insert(Holdings {
            keys: LinkedHashSet::new(),
            weight: 0,
        });
        holdings.keys.insert(key);
        holdings.weight += weight;

        if self.holdings_over_part(name).is_some() && !self.heavy_callers.contains(name) {
            let mut heavy_callers = std::mem::take(&mut self.heavy_callers);
            heavy_callers.retain(|name| self.holdings_over_part(name).is_some());
            heavy_callers.push(name.clone());
            self.heavy_callers = heavy_callers;
        }
    }

    /// Returns a caller's entries if they are more than a fair part. A single entry never is.
    fn holdings_over_part(&self, name: &str) -> Option<&Holdings<K>> {
        self.by_caller.get(name).filter(|holdings| {
            let len = holdings.keys.len();
            let is_over = len > self.max_len / FAIR_PART_DIVISOR
                || holdings.weight > self.max_weight / FAIR_PART_DIVISOR;
            is_over && len > 1
        })
    }

    fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<Entry<V>>
    where
        K: Borrow<Q>,
    {
        let entry = self.entries.remove(key)?;
        self.total_weight -= entry.weight;
        if let Some(name) = &entry.caller
            && let Some(holdings) = self.by_caller.get_mut(name)
        {
            holdings.keys.remove(key);
            holdings.weight -= entry.weight;
            if holdings.keys.is_empty() {
                self.by_caller.remove(name);
            }
        }
        Some(entry)
    }

    fn next_to_evict(&self, now: Instant) -> Option<&K> {
        let (oldest_key, oldest) = self.entries.front()?;
        if now - oldest.last_used > self.max_idle {
            return Some(oldest_key);
        }
        let is_too_heavy = self.total_weight > self.max_weight;
        if !is_too_heavy && self.entries.len() <= self.max_len {
            return None;
        }

        let heaviest = self
            .heavy_callers
            .iter()
            .filter_map(|name| self.holdings_over_part(name))
            .max_by_key(|holdings| (is_too_heavy.then_some(holdings.weight), holdings.keys.len()));
        heaviest.map_or(Some(oldest_key), |holdings| holdings.keys.front())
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

    #[test]
    fn a_flood_evicts_its_own_entries_and_not_the_older_ones_of_others() {
        let mut lru = Lru::new(6, 0, MAX_IDLE);
        lru.insert_for(Some("bob".into()), 0, (), 0);
        for key in 1..100 {
            lru.insert_for(Some("ann".into()), key, (), 0);
        }

        assert_eq!(lru.insert_for(Some("cy".into()), 100, (), 0), [(95, ())]);
        assert!(lru.get(&0).is_some());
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
