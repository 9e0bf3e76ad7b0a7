//! The SQLite engine: one connection that writes in batches, and a few that read.

mod connection;
mod open;
mod writer;

use std::fs::File;
use std::path::PathBuf;

use connection::Connections;
use writer::{Commit, Writer};

use super::append::Append;
use super::statement::{Argument, Dialect, Executed};
use super::turns::Turns;
use crate::support::error::StoreError;

const DIALECT: Dialect = &[
    (
        "{after each append}",
        "CREATE TRIGGER toolnexus_appended AFTER INSERT ON toolnexus_events BEGIN",
    ),
    (
        "{after each new task}",
        "CREATE TRIGGER toolnexus_created AFTER INSERT ON toolnexus_tasks BEGIN",
    ),
    (
        "{after each pruned task}",
        "CREATE TRIGGER toolnexus_pruned AFTER DELETE ON toolnexus_tasks BEGIN",
    ),
    (
        "{after each write of messages}",
        "CREATE TRIGGER toolnexus_written AFTER INSERT ON toolnexus_messages BEGIN",
    ),
    (
        "{drop the append trigger}",
        "DROP TRIGGER toolnexus_appended;",
    ),
    (
        "{drop the count triggers}",
        "DROP TRIGGER toolnexus_created; DROP TRIGGER toolnexus_pruned;",
    ),
    ("{end of write of messages}", "END;"),
    ("{end of append}", "END;"),
    ("{end of new task}", "END;"),
    ("{end of pruned task}", "END;"),
    ("{no other prunes}", "true"),
    ("{key}", "TEXT"),
    ("{now}", "CAST(unixepoch('subsec') * 1000 AS INTEGER)"),
    ("{items of $1}", "(SELECT value FROM json_each($1))"),
    ("{rows of $1}", "json_each($1)"),
    ("{skip locked}", ""),
    ("{for share}", ""),
];

/// Inserts an [`Append`]. Without such a task the id is NULL, and the row is ignored. A `SELECT` in
/// place of `VALUES` would make SQLite build a temporary table, which doubles the cost.
const INSERT_APPEND: &str = "
    INSERT OR IGNORE INTO toolnexus_events VALUES (
        (SELECT id FROM toolnexus_tasks WHERE id = $1 AND scope = $2 AND version = $3),
        $3, $3 + $4, $5, $6, $7, $8, $9)";

pub(super) struct Sqlite {
    writer: Writer,
    readers: Connections,
    /// Holds the shared lock that tells other processes that this one has the database open.
    _lock_file: File,
}

impl Sqlite {
    pub(super) async fn open(path: PathBuf) -> Result<Self, StoreError> {
        let opening = tokio::task::spawn_blocking(move || open::open(&path));
        let opened = opening.await.map_err(StoreError::new)?;
        let opened = opened.map_err(StoreError::new)?;
        let start =
            |name, connections| Connections::start(name, connections).map_err(StoreError::new);
        Ok(Self {
            writer: Writer::start(start("sqlite-writer", vec![opened.writer])?),
            readers: start("sqlite-reader", opened.readers)?,
            _lock_file: opened.lock_file,
        })
    }

    /// Writes `append`, and returns whether it did.
    pub(super) async fn append(&self, append: Append, turns: &Turns) -> Result<bool, StoreError> {
        let executed = self.run(INSERT_APPEND, append.into_arguments(), turns);
        Ok(executed.await?.has_changed)
    }

    /// Runs a statement that may delete many rows, and returns whether it has deleted any.
    pub(super) async fn prune(
        &self,
        sql: &'static str,
        arguments: Vec<Argument>,
    ) -> Result<bool, StoreError> {
        let executed = self.writer.write(sql, arguments, Commit::Own);
        Ok(executed.await?.has_changed)
    }

    /// Runs a `SELECT` on a reading connection, and queues any other statement for the writer.
    pub(super) async fn run(
        &self,
        sql: &'static str,
        arguments: Vec<Argument>,
        turns: &Turns,
    ) -> Result<Executed, StoreError> {
        let _turn = turns.take().await;
        if !sql.trim_start().starts_with("SELECT") {
            return self.writer.write(sql, arguments, Commit::Shared).await;
        }
        let reading = self
            .readers
            .run(move |session| session.execute(sql, &arguments));
        reading.await?.map_err(StoreError::new)
    }
}
