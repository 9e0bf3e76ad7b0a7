//! A connection to either database, and the few words in which their SQL differs.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::statement::{Argument, PATIENCE, Row};
use super::wakeups::Wakeups;
use crate::support::error::StoreError;
use crate::tasks::store::Location;

pub(super) struct Database {
    engine: Engine,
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
            Location::Sqlite(path) => Engine::Sqlite(super::sqlite::Sqlite::open(&path).await?),
            #[cfg(feature = "postgres")]
            Location::Postgres => {
                Engine::Postgres(super::postgres::Postgres::open(url, &wakeups).await?)
            }
        };
        Ok(Self { engine, wakeups })
    }

    /// A statement is a task of its own. Its caller may stop polling it for a while, and it must
    /// not hold a connection meanwhile.
    pub(super) async fn run(
        self: &Arc<Self>,
        sql: &'static str,
        arguments: Vec<Argument>,
    ) -> Result<Vec<Row>, StoreError> {
        AbortOnDropHandle::new(tokio::spawn(self.clone().execute(sql, arguments)))
            .await
            .map_err(StoreError::new)?
    }

    async fn execute(
        self: Arc<Self>,
        sql: &'static str,
        arguments: Vec<Argument>,
    ) -> Result<Vec<Row>, StoreError> {
        let running = async {
            match &self.engine {
                #[cfg(feature = "sqlite")]
                Engine::Sqlite(sqlite) => sqlite.run(sql, arguments).await,
                #[cfg(feature = "postgres")]
                Engine::Postgres(postgres) => postgres.run(sql, arguments).await,
            }
        };
        let late = |_| StoreError::new(format!("the database did not answer within {PATIENCE:?}"));
        tokio::time::timeout(PATIENCE, running)
            .await
            .map_err(late)?
    }

    /// Whether a statement with `RETURNING` has changed a row.
    pub(super) async fn changes(
        self: &Arc<Self>,
        sql: &'static str,
        arguments: Vec<Argument>,
    ) -> Result<bool, StoreError> {
        Ok(!self.run(sql, arguments).await?.is_empty())
    }

    /// Wakes those who wait for this task, here and on other replicas.
    pub(super) fn announce(&self, id: &str) {
        self.wakeups.wake(id);
        match &self.engine {
            #[cfg(feature = "sqlite")]
            Engine::Sqlite(_) => {}
            #[cfg(feature = "postgres")]
            Engine::Postgres(postgres) => postgres.announce(id),
        }
    }

    /// How long a reader waits for a wake-up before it looks for itself.
    pub(super) fn poll_every(&self) -> Duration {
        match &self.engine {
            // Nothing tells of what another process writes to the file.
            #[cfg(feature = "sqlite")]
            Engine::Sqlite(_) => Duration::from_secs(1),
            #[cfg(feature = "postgres")]
            Engine::Postgres(_) => Duration::from_secs(5),
        }
    }
}
