//! Stores tasks and conversations in SQLite or PostgreSQL.
//!
//! Each write that must be atomic is a single statement, and triggers keep the other tables in
//! step. So on PostgreSQL a replica that is paused between two statements holds no lock.
//!
//! A commit costs far more than a row, so the writes of many tasks share one. SQLite commits
//! several statements together, and holds its write lock for each such batch. PostgreSQL is sent
//! the appends of many tasks as one statement.
//!
//! Each engine has its own statement for an append. The others are the same for both, apart from a
//! few placeholders such as `{now}` that each engine expands. The files in `schema` explain the
//! tables.

mod append;
mod audit;
mod batch;
mod conversations;
mod damage;
mod database;
mod leases;
mod listing;
mod migrations;
#[cfg(feature = "postgres")]
mod postgres;
mod records;
mod retention;
mod search;
#[cfg(feature = "sqlite")]
mod sqlite;
mod statement;
mod tasks;
mod timers;
mod turns;
mod values;
mod wakeups;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use database::Database;
use serde::Serialize;

use crate::support::error::StoreError;
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::limits::Limits;
use crate::support::throttle::Throttle;

/// The length of the hash that stands for a value in an index.
const KEY_BYTES: usize = 20;
const DAMAGE_REPORTS: u64 = 100;

/// A store in a SQL database, whose tasks outlive the process. It needs the feature `sqlite` or
/// `postgres`.
///
/// Give it to [`App::store`](crate::App::store), where it also holds the agents' conversations, or
/// to [`Client::store`](crate::Client::store). Clones share their connections.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = toolnexus::SqlStore::open("sqlite:tasks.db").await?;
/// let app = toolnexus::App::default().store(store);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SqlStore {
    database: Arc<Database>,
    /// How long a run keeps its lock on a conversation without renewing it.
    lease: Duration,
    /// Limits the lines of the log for damage that is found again by each read.
    damage_reports: Throttle,
}

impl SqlStore {
    /// Opens `sqlite:FILE`, `file:DIR` or `postgres://…`, and brings its schema up to date.
    ///
    /// A SQLite file and its directory are created if they are missing. `file:DIR` stands for
    /// `sqlite:DIR/toolnexus.db`.
    ///
    /// # Errors
    ///
    /// Fails if the URL has none of these forms or needs a feature that is off, or if the database
    /// cannot be opened or migrated. A database whose schema is newer than this release knows is
    /// refused, and left unchanged.
    pub async fn open(url: &str) -> Result<Self, StoreError> {
        let database = Database::open(url).await?;
        let store = Self {
            database: Arc::new(database),
            lease: Limits::default().lease(),
            damage_reports: Throttle::new(DAMAGE_REPORTS, "reports of damaged rows"),
        };
        store.import_wake_times().await?;
        Ok(store)
    }
}

impl std::fmt::Debug for SqlStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SqlStore").finish_non_exhaustive()
    }
}

/// Hashes a value for use in an index, since callers choose values of any length and content.
fn key(value: &impl Serialize) -> String {
    fingerprint(&[to_json(value).as_bytes()], KEY_BYTES)
}
