//! A connection to either database, and the few words in which their SQL differs.

use std::sync::Arc;
use std::time::Duration;

use sqlx::AssertSqlSafe;
use tokio_util::task::AbortOnDropHandle;

use super::wakeups::Wakeups;
use crate::support::error::StoreError;
use crate::tasks::store::Location;

/// The longest that one statement may take, the wait for a connection included.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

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

/// What each `{word}` in a statement stands for.
pub(super) type Words = &'static [(&'static str, &'static str)];

pub(super) fn spell(words: Words, sql: &str) -> AssertSqlSafe<String> {
    let (mut spelt, mut rest) = (String::with_capacity(2 * sql.len()), sql);
    while let Some((start, end)) = rest.find('{').zip(rest.find('}')) {
        let word = &rest[start..=end];
        spelt.extend([
            &rest[..start],
            words
                .iter()
                .find(|(known, _)| *known == word)
                .map_or(word, |(_, meaning)| meaning),
        ]);
        rest = &rest[end + 1..];
    }
    AssertSqlSafe(spelt + rest)
}

/// Every statement gives rows of this shape.
pub(super) type Row = (i64, String);

pub(super) enum Argument {
    Text(Option<String>),
    Number(Option<i64>),
}

impl From<String> for Argument {
    fn from(text: String) -> Self {
        // PostgreSQL has no NUL in text. Only an id that a caller made up can hold one.
        Self::Text(Some(if text.contains('\0') {
            text.replace('\0', "\u{fffd}")
        } else {
            text
        }))
    }
}

impl From<&str> for Argument {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<u64> for Argument {
    fn from(number: u64) -> Self {
        Self::Number(Some(i64::try_from(number).unwrap_or(i64::MAX)))
    }
}

impl From<usize> for Argument {
    fn from(number: usize) -> Self {
        (number as u64).into()
    }
}

impl From<Duration> for Argument {
    fn from(time: Duration) -> Self {
        // Capped, so that no sum with a time overflows, and a released lease is always old enough.
        (crate::support::limits::millis(u64::MAX)
            .min(time)
            .as_millis() as u64)
            .into()
    }
}

/// The arguments of a statement, from values of any of their types.
macro_rules! arguments {
    ($($value:expr),*) => { vec![$($crate::tasks::store::sql::database::Argument::from($value)),*] };
}
pub(super) use arguments;

/// Runs a statement on a pool of either kind.
macro_rules! fetch {
    ($pool:expr, $sql:expr, $arguments:expr) => {{
        let bound =
            $arguments
                .iter()
                .fold(sqlx::query_as($sql), |query, argument| match argument {
                    $crate::tasks::store::sql::database::Argument::Text(text) => {
                        query.bind(text.as_deref())
                    }
                    $crate::tasks::store::sql::database::Argument::Number(number) => {
                        query.bind(*number)
                    }
                });
        bound
            .fetch_all($pool)
            .await
            .map_err($crate::support::error::StoreError::new)
    }};
}
pub(super) use fetch;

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
