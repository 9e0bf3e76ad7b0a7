//! The trait for a database that keeps the audit, and its records and queries.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::AuditEvent;
use crate::support::error::StoreError;
use crate::support::ids::new_id;
use crate::support::json::to_value;

/// Storage for the audit, which several processes may share.
///
/// A [`TaskStore`](crate::store::TaskStore) offers one through
/// [`audit_store`](crate::store::TaskStore::audit_store), and `testing::check_task_store` then
/// checks it too. Records are ordered by their [time](AuditRecord::time), and then by their
/// [id](AuditRecord::id).
#[async_trait]
pub trait AuditStore: Send + Sync + 'static {
    /// Stores `records`, and skips any that it has already, since a batch that failed is sent
    /// again.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    async fn append(&self, records: &[AuditRecord]) -> Result<(), StoreError>;

    /// Returns the first records that match `query`: oldest first, unless it asks for the newest.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read, or a record cannot be decoded.
    async fn read(&self, query: &AuditQuery) -> Result<Vec<AuditRecord>, StoreError>;

    /// Deletes the records that are older than `retention`.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    async fn prune(&self, retention: Duration) -> Result<(), StoreError>;
}

/// An [`AuditEvent`] as it is stored. Its JSON is that of the event, with `time` and `id`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AuditRecord {
    time: Timestamp,
    id: String,
    #[serde(flatten)]
    event: Map<String, Value>,
}

impl AuditRecord {
    pub(crate) fn new(event: &AuditEvent<'_>, time: SystemTime) -> Self {
        // Stores keep the time in microseconds.
        let micros = Timestamp::try_from(time)
            .unwrap_or_default()
            .as_microsecond();
        Self {
            time: Timestamp::from_microsecond(micros).unwrap_or_default(),
            id: new_id(),
            event: match to_value(event) {
                Value::Object(members) => members,
                _ => Map::new(),
            },
        }
    }

    /// Returns when the event happened, to the microsecond.
    pub fn time(&self) -> SystemTime {
        self.time.into()
    }

    /// Returns the id of the record, which no other has.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns the event's [`caller`](AuditEvent::caller).
    pub fn caller(&self) -> Option<&str> {
        self.event.get("caller")?.as_str()
    }

    /// Returns the event's [`tool`](AuditEvent::tool).
    pub fn tool(&self) -> &str {
        let tool = self.event.get("tool");
        tool.and_then(Value::as_str).unwrap_or_default()
    }

    /// Returns the members of the event, by their names in its JSON.
    pub fn event(&self) -> &Map<String, Value> {
        &self.event
    }
}

/// The filters and the paging of a call to [`AuditStore::read`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuditQuery {
    /// Matches only the records whose caller has exactly this name.
    pub caller: Option<String>,
    /// Matches only the records whose tool has exactly this name.
    pub tool: Option<String>,
    /// Matches only the records that follow this time and id. With an empty id, that includes the
    /// records of that very time.
    pub after: Option<(SystemTime, String)>,
    /// Matches only the records that precede this time and id.
    pub before: Option<(SystemTime, String)>,
    /// Whether to return the newest of the matching records, newest first.
    pub newest_first: bool,
    /// The most records to return.
    pub limit: usize,
}
