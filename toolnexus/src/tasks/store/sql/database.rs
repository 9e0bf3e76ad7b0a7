//! One interface to the connections of either database.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::append::Append;
use super::statement::{Argument, Executed, Row, within_timeout};
use super::turns::Turns;
use super::wakeups::Wakeups;
use crate::support::budget::Budget;
use crate::support::error::StoreError;
use crate::support::memory;
use crate::tasks::store::Location;

/// How many statements of authenticated callers may be under way. The rest wait for their caller's
/// turn, so that no flood stands between another caller and the database.
const CALLER_STATEMENTS: usize = 128;

pub(super) struct Database {
    engine: Engine,
    turns: Arc<Budget>,
    pub(super) wakeups: Arc<Wakeups>,
}

enum Engine {
    #[cfg(feature = "sqlite")]
    Sqlite(super::sqlite::Sqlite),
    #[cfg(feature = "postgres")]
    Postgres(super::postgres::Postgres),
}

impl Database {
    pub(super) async fn open(url: &str) -> Result<Self, StoreError> {
        let wakeups = Arc::new(Wakeups::default());
        let engine = match Location::parse(url).map_err(StoreError::new)? {
            Location::Memory => {
                return Err(StoreError::new(
                    "`memory` is no database; use `MemoryStore`",
                ));
            }
            #[cfg(feature = "sqlite")]
            Location::Sqlite(path) => Engine::Sqlite(super::sqlite::Sqlite::open(path).await?),
            #[cfg(feature = "postgres")]
            Location::Postgres => {
                Engine::Postgres(super::postgres::Postgres::open(url, &wakeups).await?)
            }
        };
        Ok(Self {
            engine,
            turns: Budget::for_turns(CALLER_STATEMENTS),
            wakeups,
        })
    }

    /// Runs a statement and returns its rows.
    pub(super) async fn run(
        self: &Arc<Self>,
        sql: &'static str,
        arguments: Vec<Argument>,
    ) -> Result<Vec<Row>, StoreError> {
        Ok(self.execute(sql, arguments).await?.rows)
    }

    /// Runs a write, and returns whether it has changed any row.
    pub(super) async fn try_write(
        self: &Arc<Self>,
        sql: &'static str,
        arguments: Vec<Argument>,
    ) -> Result<bool, StoreError> {
        Ok(self.execute(sql, arguments).await?.has_changed)
    }

    /// Runs a statement that may delete many rows, and returns whether it has deleted any.
    pub(super) async fn prune(
        self: &Arc<Self>,
        sql: &'static str,
        arguments: Vec<Argument>,
    ) -> Result<bool, StoreError> {
        match &self.engine {
            #[cfg(feature = "sqlite")]
            Engine::Sqlite(sqlite) => within_timeout(sqlite.prune(sql, arguments)).await,
            #[cfg(feature = "postgres")]
            Engine::Postgres(_) => self.try_write(sql, arguments).await,
        }
    }

    async fn execute(
        self: &Arc<Self>,
        sql: &'static str,
        arguments: Vec<Argument>,
    ) -> Result<Executed, StoreError> {
        let database = self.clone();
        let turns = self.turns();
        spawn(async move {
            match &database.engine {
                #[cfg(feature = "sqlite")]
                Engine::Sqlite(sqlite) => sqlite.run(sql, arguments, &turns).await,
                #[cfg(feature = "postgres")]
                Engine::Postgres(postgres) => Box::pin(postgres.run(sql, &arguments, &turns)).await,
            }
        })
        .await
    }

    /// Appends to a task's log, and returns whether the task had the scope and the version for it.
    pub(super) async fn append(self: &Arc<Self>, append: Append) -> Result<bool, StoreError> {
        let database = self.clone();
        let turns = self.turns();
        spawn(async move {
            match &database.engine {
                #[cfg(feature = "sqlite")]
                Engine::Sqlite(sqlite) => sqlite.append(append, &turns).await,
                #[cfg(feature = "postgres")]
                Engine::Postgres(postgres) => postgres.append(append, &turns).await,
            }
        })
        .await
    }

    /// Returns the turns of the caller for whom the current work is done.
    fn turns(&self) -> Turns {
        Turns(memory::caller().map(|name| self.turns.account(Some(name))))
    }

    /// Wakes the readers that wait for the task `id`, in this process and in other replicas.
    pub(super) fn announce(&self, id: &str) {
        self.wakeups.wake(id);
        match &self.engine {
            #[cfg(feature = "sqlite")]
            Engine::Sqlite(_) => {}
            #[cfg(feature = "postgres")]
            Engine::Postgres(postgres) => postgres.announce(id),
        }
    }

    /// Whether the writes of this process take effect in order, even one that it has given up on.
    pub(super) fn writes_in_order(&self) -> bool {
        match &self.engine {
            #[cfg(feature = "sqlite")]
            Engine::Sqlite(_) => true,
            // The server goes on with a statement whose client has stopped waiting.
            #[cfg(feature = "postgres")]
            Engine::Postgres(_) => false,
        }
    }

    /// Returns a cheap statement that succeeds only while the database can take tasks.
    pub(super) fn probe(&self) -> &'static str {
        match &self.engine {
            #[cfg(feature = "sqlite")]
            Engine::Sqlite(_) => "SELECT version, '' FROM toolnexus_schema",
            // It changes no row, but a standby or a read-only database refuses it.
            #[cfg(feature = "postgres")]
            Engine::Postgres(_) => "UPDATE toolnexus_tasks SET touched = touched WHERE false",
        }
    }

    /// Returns how long a reader waits for a notification before it polls the database.
    pub(super) fn poll_interval(&self) -> Duration {
        match &self.engine {
            // SQLite has no notifications for what another process writes to the file.
            #[cfg(feature = "sqlite")]
            Engine::Sqlite(_) => Duration::from_secs(1),
            // PostgreSQL has notifications, so polling only covers one that was lost.
            #[cfg(feature = "postgres")]
            Engine::Postgres(_) => Duration::from_secs(5),
        }
    }
}

/// Runs a statement as a Tokio task of its own. Its caller may stop polling for a while, and must
/// not hold a connection or a turn during that time.
fn spawn<T: Send + 'static>(
    statement: impl Future<Output = Result<T, StoreError>> + Send + 'static,
) -> impl Future<Output = Result<T, StoreError>> {
    let running = AbortOnDropHandle::new(tokio::spawn(within_timeout(statement)));
    async { running.await.map_err(StoreError::new)? }
}
