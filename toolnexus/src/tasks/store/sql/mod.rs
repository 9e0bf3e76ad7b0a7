//! Tasks and conversations in SQLite or PostgreSQL. Each operation is one statement, the same for
//! both.

mod conversations;
mod database;
mod leases;
mod listing;
mod migrations;
#[cfg(feature = "postgres")]
mod postgres;
mod retention;
#[cfg(feature = "sqlite")]
mod sqlite;
mod statement;
mod tasks;
mod timers;
mod wakeups;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use database::Database;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::support::error::StoreError;
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::limits::Limits;

/// A store in a database, which outlives the process. It needs the feature `sqlite` or `postgres`.
///
/// Give it to [`App::store`](crate::App::store), where it also holds the agents' conversations, or
/// to [`Client::store`](crate::Client::store). Clones share their connections.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let app = toolnexus::App::default().store(toolnexus::SqlStore::open("sqlite:tasks.db").await?);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SqlStore {
    database: Arc<Database>,
    /// How long a run that has gone silent keeps its conversation.
    lease: Duration,
}

impl SqlStore {
    /// Opens `sqlite:FILE`, `file:DIR` or `postgres://…`, and brings its schema up to date.
    ///
    /// A database whose schema is newer than this release knows is refused, and left as it is.
    pub async fn open(url: &str) -> Result<Self, StoreError> {
        let database = Database::open(url).await?;
        let store = Self {
            database: Arc::new(database),
            lease: Limits::default().lease(),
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

/// Stands for a value in an index, however long that is and whatever it holds.
fn key(value: &impl Serialize) -> String {
    fingerprint(&[to_json(value).as_bytes()], 20)
}

/// Reads JSON that this store wrote. It wraps requests, and so may nest a little deeper than they
/// may.
fn read<T: DeserializeOwned>(json: &str) -> Result<T, StoreError> {
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).map_err(StoreError::new)
}
