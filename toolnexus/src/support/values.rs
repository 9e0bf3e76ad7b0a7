//! Small values that replicas share, and the store that keeps them in memory.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::error::StoreError;
use super::limits::{Limits, exceeded, millis};

/// How many values the memory keeps for each of `storedItems`. An open approval takes up to three.
const VALUES_PER_ITEM: usize = 4;

/// Storage for small values by key, each with a lifetime, which several processes may share.
///
/// An app keeps two things in it: the index by which approvers find the approvals that wait for
/// them, and the logins of callers to MCP servers, which it encrypts first. A
/// [`TaskStore`](crate::store::TaskStore) offers one through
/// [`value_store`](crate::store::TaskStore::value_store), and `testing::check_task_store` then
/// checks it too.
///
/// A key is up to 200 bytes of printable ASCII with no space, and keys are ordered byte by byte. A
/// value is text of up to 1 MiB with no NUL. Once its lifetime has passed, a value must count as
/// missing in every method. When a write returns, it is committed, and every later read in any
/// process sees it.
#[async_trait]
pub trait ValueStore: Send + Sync + 'static {
    /// Returns the value of `key`, or `None` if it has none.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    async fn get(&self, key: &str) -> Result<Option<String>, StoreError>;

    /// Sets the value of `key`, whatever it was before.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written, or has no room.
    async fn put(&self, key: &str, value: &str, lifetime: Duration) -> Result<(), StoreError>;

    /// Sets the value of `key` only if it is `old`, and returns whether it did. `None` stands for a
    /// key that has no value. Of several concurrent swaps from one value, exactly one succeeds.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written, or has no room.
    async fn swap(
        &self,
        key: &str,
        old: Option<&str>,
        new: &str,
        lifetime: Duration,
    ) -> Result<bool, StoreError>;

    /// Deletes the value of `key`, and returns whether it did. If `only_if` is given, any other
    /// value is left as it is. Of several concurrent calls, at most one returns true.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    async fn delete(&self, key: &str, only_if: Option<&str>) -> Result<bool, StoreError>;

    /// Returns the first `limit` keys that are greater than `after` and less than `before`, in
    /// ascending order, each with its value.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    async fn range(
        &self,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Result<Vec<(String, String)>, StoreError>;
}

/// Returns the bound for [`ValueStore::range`] that follows every key with this prefix.
pub(crate) fn end_of(prefix: &str) -> String {
    format!("{prefix}~")
}

/// The values of one process.
pub(crate) struct MemoryValues {
    values: Mutex<BTreeMap<String, Value>>,
    stored_items: usize,
}

struct Value {
    text: String,
    expires_at: Instant,
}

impl Value {
    fn if_current(&self) -> Option<&str> {
        (Instant::now() < self.expires_at).then_some(&self.text)
    }
}

impl MemoryValues {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            values: Mutex::default(),
            stored_items: limits.stored_items,
        }
    }

    fn insert(
        &self,
        values: &mut BTreeMap<String, Value>,
        key: &str,
        text: &str,
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        let max_len = self.stored_items.max(1).saturating_mul(VALUES_PER_ITEM);
        if values.len() >= max_len && !values.contains_key(key) {
            values.retain(|_, value| value.if_current().is_some());
            if values.len() >= max_len {
                let what = "the list of approvals and logins";
                let message = exceeded(what, self.stored_items, "items", "storedItems");
                return Err(StoreError::new(message));
            }
        }

        let value = Value {
            text: text.to_owned(),
            expires_at: Instant::now() + lifetime.min(millis(u64::MAX)),
        };
        values.insert(key.to_owned(), value);
        Ok(())
    }
}

#[async_trait]
impl ValueStore for MemoryValues {
    async fn get(&self, key: &str) -> Result<Option<String>, StoreError> {
        let values = self.values.lock();
        Ok(values.get(key).and_then(Value::if_current).map(Into::into))
    }

    async fn put(&self, key: &str, value: &str, lifetime: Duration) -> Result<(), StoreError> {
        self.insert(&mut self.values.lock(), key, value, lifetime)
    }

    async fn swap(
        &self,
        key: &str,
        old: Option<&str>,
        new: &str,
        lifetime: Duration,
    ) -> Result<bool, StoreError> {
        let mut values = self.values.lock();
        if values.get(key).and_then(Value::if_current) != old {
            return Ok(false);
        }
        self.insert(&mut values, key, new, lifetime)?;
        Ok(true)
    }

    async fn delete(&self, key: &str, only_if: Option<&str>) -> Result<bool, StoreError> {
        let mut values = self.values.lock();
        let current = values.get(key).and_then(Value::if_current);
        let is_wanted = current.is_some() && (only_if.is_none() || only_if == current);
        if is_wanted {
            values.remove(key);
        }
        Ok(is_wanted)
    }

    async fn range(
        &self,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Result<Vec<(String, String)>, StoreError> {
        let values = self.values.lock();
        let entries = values
            .range::<str, _>((Bound::Excluded(after), Bound::Unbounded))
            .take_while(|(key, _)| key.as_str() < before)
            .filter_map(|(key, value)| Some((key.clone(), value.if_current()?.to_owned())));
        Ok(entries.take(limit).collect())
    }
}
