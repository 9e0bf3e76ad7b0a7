//! Small values that replicas share, and the store that keeps them in memory.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::budget::{Budget, Exhausted, Reservation, Resource};
use super::error::StoreError;
use super::limits::{Limits, millis};
use super::memory;

/// How many values the memory keeps for each of `storedItems`. An open approval takes up to three.
const VALUES_PER_ITEM: usize = 4;
/// The values in memory may take this part of `storedBytes` again, but at least [`MIN_BYTES`].
const BYTES_DIVISOR: usize = 8;
const MIN_BYTES: usize = 1024 * 1024;
/// The memory of one value, apart from its key and its text.
const VALUE_BYTES: usize = 256;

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
    table: Mutex<Table>,
    items: Arc<Budget>,
    bytes: Arc<Budget>,
}

#[derive(Default)]
struct Table {
    values: BTreeMap<String, Value>,
    /// No value expires before this, so that a full table is not searched for nothing.
    first_expiry: Option<Instant>,
}

struct Value {
    text: String,
    expires_at: Instant,
    /// Its part of the items and of the bytes.
    _room: [Reservation; 2],
}

impl Value {
    fn if_current(&self) -> Option<&str> {
        (Instant::now() < self.expires_at).then_some(&self.text)
    }
}

impl Table {
    fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key)?.if_current()
    }

    fn delete_expired(&mut self) {
        if self.first_expiry.is_some_and(|time| time <= Instant::now()) {
            self.values.retain(|_, value| value.if_current().is_some());
            self.first_expiry = self.values.values().map(|value| value.expires_at).min();
        }
    }
}

impl MemoryValues {
    pub(crate) fn new(limits: &Limits) -> Self {
        let budget = |limit, unit, setting, value| {
            let resource = Resource {
                what: "the list of approvals and logins",
                unit,
                setting,
                value,
            };
            Budget::new(limit, limits.caller_share, resource)
        };
        let max_len = limits.stored_items.max(1).saturating_mul(VALUES_PER_ITEM);
        let max_bytes = (limits.stored_bytes / BYTES_DIVISOR).max(MIN_BYTES);
        Self {
            table: Mutex::default(),
            items: budget(max_len, "items", "storedItems", limits.stored_items),
            bytes: budget(max_bytes, "bytes", "storedBytes", max_bytes),
        }
    }

    /// Adds a value for the caller of the current [scope](memory). One that replaces another is
    /// never refused.
    fn insert(
        &self,
        table: &mut Table,
        key: &str,
        text: &str,
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        let items = self.items.account(memory::caller());
        let bytes = self.bytes.account(memory::caller());
        let size = VALUE_BYTES + key.len() + text.len();
        let reserve = || -> Result<_, Exhausted> {
            Ok([
                items.clone().try_reserve(1)?,
                bytes.clone().try_reserve(size)?,
            ])
        };
        let room = if table.values.contains_key(key) {
            [items.overdraw(1), bytes.overdraw(size)]
        } else {
            let after_sweep = |_| {
                table.delete_expired();
                reserve()
            };
            reserve()
                .or_else(after_sweep)
                .map_err(StoreError::no_room)?
        };

        let expires_at = Instant::now() + lifetime.min(millis(u64::MAX));
        let value = Value {
            text: text.to_owned(),
            expires_at,
            _room: room,
        };
        table.values.insert(key.to_owned(), value);
        table.first_expiry = Some(table.first_expiry.unwrap_or(expires_at).min(expires_at));
        Ok(())
    }
}

#[async_trait]
impl ValueStore for MemoryValues {
    async fn get(&self, key: &str) -> Result<Option<String>, StoreError> {
        Ok(self.table.lock().get(key).map(Into::into))
    }

    async fn put(&self, key: &str, value: &str, lifetime: Duration) -> Result<(), StoreError> {
        self.insert(&mut self.table.lock(), key, value, lifetime)
    }

    async fn swap(
        &self,
        key: &str,
        old: Option<&str>,
        new: &str,
        lifetime: Duration,
    ) -> Result<bool, StoreError> {
        let mut table = self.table.lock();
        if table.get(key) != old {
            return Ok(false);
        }
        self.insert(&mut table, key, new, lifetime)?;
        Ok(true)
    }

    async fn delete(&self, key: &str, only_if: Option<&str>) -> Result<bool, StoreError> {
        let mut table = self.table.lock();
        let current = table.get(key);
        let is_wanted = current.is_some() && (only_if.is_none() || only_if == current);
        if is_wanted {
            table.values.remove(key);
        }
        Ok(is_wanted)
    }

    async fn range(
        &self,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Result<Vec<(String, String)>, StoreError> {
        let table = self.table.lock();
        let entries = table
            .values
            .range::<str, _>((Bound::Excluded(after), Bound::Unbounded))
            .take_while(|(key, _)| key.as_str() < before)
            .filter_map(|(key, value)| Some((key.clone(), value.if_current()?.to_owned())));
        Ok(entries.take(limit).collect())
    }
}
