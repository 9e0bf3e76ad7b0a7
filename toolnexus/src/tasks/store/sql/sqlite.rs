//! SQLite: one writer, a few readers, and a lock that tells whether any other process has the file
//! open.

use std::fs::{File, OpenOptions};
use std::path::Path;
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqlitePool, SqlitePoolOptions, SqliteSynchronous};
use tokio::sync::{mpsc, oneshot};

use super::migrations::migrate;
use super::statement::{Argument, PATIENCE, Row, Words, fetch, spell};
use crate::support::error::StoreError;

const WORDS: Words = &[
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
    ("{end of write of messages}", "END;"),
    ("{end of append}", "END;"),
    ("{end of new task}", "END;"),
    ("{end of pruned task}", "END;"),
    ("{no other prunes}", "true"),
    ("{key}", "TEXT"),
    ("{now}", "CAST(unixepoch('subsec') * 1000 AS INTEGER)"),
    ("{items of $1}", "(SELECT value FROM json_each($1))"),
    ("{skip locked}", ""),
    ("{for share}", ""),
];

/// With no other process there, whatever holds a lease has died.
const RELEASE_ALL: &str = "
    UPDATE toolnexus_tasks SET touched = 0 WHERE touched IS NOT NULL;
    UPDATE toolnexus_webhooks SET touched = 0 WHERE touched > 0;
    UPDATE toolnexus_conversations SET holder = NULL WHERE holder IS NOT NULL";

const BATCH: usize = 256;

struct Write {
    sql: &'static str,
    arguments: Vec<Argument>,
    reply: oneshot::Sender<Result<Vec<Row>, StoreError>>,
}

pub(super) struct Sqlite {
    writer: mpsc::Sender<Write>,
    readers: SqlitePool,
    _presence: File,
}

/// Opens or makes a file that only the user can read: it holds callers' messages and their
/// webhooks' tokens.
fn private(path: &Path) -> std::io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path)
}

impl Sqlite {
    pub(super) async fn open(path: &Path) -> Result<Self, StoreError> {
        let prepare = || {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            // Closing a descriptor of a database that this process has open would drop SQLite's
            // locks.
            if !path.exists() {
                private(path)?;
            }
            let mut name = path.canonicalize()?.into_os_string();
            name.push("-lock");
            private(Path::new(&name))
        };
        let presence = prepare()
            .map_err(|error| StoreError::new(format!("cannot open {}: {error}", path.display())))?;
        let options = SqliteConnectOptions::new()
            .filename(path)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(PATIENCE);
        let pool = |size| {
            SqlitePoolOptions::new()
                .max_connections(size)
                .test_before_acquire(false)
                .connect_lazy_with(options.clone())
        };
        let (writer, readers) = (pool(1), pool(4));

        let mut transaction = writer
            .begin_with("BEGIN IMMEDIATE")
            .await
            .map_err(StoreError::new)?;
        migrate::<sqlx::Sqlite>(
            &mut transaction,
            WORDS,
            "SELECT count(*) FROM sqlite_schema WHERE name = 'toolnexus_schema'",
        )
        .await?;
        // Processes that start together come here in turn, since each is in its transaction.
        if presence.try_lock().is_ok() {
            sqlx::raw_sql(RELEASE_ALL)
                .execute(&mut *transaction)
                .await
                .map_err(StoreError::new)?;
            presence.unlock().map_err(StoreError::new)?;
        }
        let _ = presence.try_lock_shared();
        transaction.commit().await.map_err(StoreError::new)?;

        // Only now, since it changes the file. It does not wait for other processes by itself.
        let mut attempts = 0..100;
        while let Err(error) = sqlx::raw_sql("PRAGMA journal_mode = WAL")
            .execute(&writer)
            .await
        {
            attempts.next().ok_or_else(|| StoreError::new(error))?;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let (writes, waiting) = mpsc::channel(BATCH);
        tokio::spawn(write_batches(writer, waiting));
        Ok(Self {
            writer: writes,
            readers,
            _presence: presence,
        })
    }

    pub(super) async fn run(
        &self,
        sql: &'static str,
        arguments: Vec<Argument>,
    ) -> Result<Vec<Row>, StoreError> {
        if sql.trim_start().starts_with("SELECT") {
            return fetch!(&self.readers, spell(WORDS, sql), arguments);
        }
        let (reply, replied) = oneshot::channel();
        let _ = self
            .writer
            .send(Write {
                sql,
                arguments,
                reply,
            })
            .await;
        replied
            .await
            .map_err(|_| StoreError::new("its writer has stopped"))?
    }
}

/// The writes that come in during one commit share the next, and with it the wait for the disk.
async fn write_batches(writer: SqlitePool, mut waiting: mpsc::Receiver<Write>) {
    let mut batch = Vec::new();
    while waiting.recv_many(&mut batch, BATCH).await > 0 {
        batch.retain(|write| !write.reply.is_closed());
        let mut together = if batch.len() > 1 {
            write_together(&writer, &batch).await
        } else {
            Ok(Vec::new())
        }
        .map(Vec::into_iter);
        for Write {
            sql,
            arguments,
            reply,
        } in batch.drain(..)
        {
            let rows = match together.as_mut().map(Iterator::next) {
                Ok(Some(rows)) => Ok(rows),
                Ok(None) if reply.is_closed() => continue,
                Ok(None) => fetch!(&writer, spell(WORDS, sql), arguments),
                Err(error) => Err(StoreError::new(error.to_string())),
            };
            let _ = reply.send(rows);
        }
    }
}

/// Gives no rows if a statement has failed. Nothing is written then, so that each can be tried
/// alone.
async fn write_together(
    writer: &SqlitePool,
    batch: &[Write],
) -> Result<Vec<Vec<Row>>, sqlx::Error> {
    // Not sqlx's transaction, which loses count when SQLite rolls one back by itself, as on a full
    // disk.
    let (mut connection, mut results) = (writer.acquire().await?, Vec::new());
    sqlx::raw_sql("BEGIN IMMEDIATE")
        .execute(&mut *connection)
        .await?;
    let written = async {
        for Write { sql, arguments, .. } in batch {
            let Ok(rows) = fetch!(&mut *connection, spell(WORDS, sql), arguments) else {
                return Ok(Vec::new());
            };
            results.push(rows);
        }
        sqlx::raw_sql("COMMIT")
            .execute(&mut *connection)
            .await
            .map(|_| results)
    };
    let written = written.await;
    if !written.as_ref().is_ok_and(|results| !results.is_empty()) {
        let _ = sqlx::raw_sql("ROLLBACK").execute(&mut *connection).await;
    }
    written
}
