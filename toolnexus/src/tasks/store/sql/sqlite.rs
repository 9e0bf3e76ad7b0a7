//! The SQLite engine: one connection that writes in batches, and a few that read.
//!
//! Each process also holds a shared lock on a file beside the database. A process that starts alone
//! can tell so from that lock, and takes over interrupted work without waiting for its leases.

use std::fs::{File, OpenOptions};
use std::path::Path;
use std::time::Duration;

use sqlx::sqlite::{
    SqliteConnectOptions, SqliteConnection, SqlitePool, SqlitePoolOptions, SqliteSynchronous,
};
use tokio::sync::{mpsc, oneshot};

use super::migrations::migrate;
use super::statement::{Argument, Dialect, Row, STATEMENT_TIMEOUT, expand, fetch};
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

/// Releases every lease. If no other process has the database open, their holders have all died.
const RELEASE_ALL: &str = "
    UPDATE toolnexus_tasks SET touched = 0 WHERE touched IS NOT NULL;
    UPDATE toolnexus_webhooks SET touched = 0 WHERE touched > 0;
    UPDATE toolnexus_conversations SET holder = NULL WHERE holder IS NOT NULL";

/// The most writes that share one transaction.
const MAX_BATCH: usize = 256;
const READ_CONNECTIONS: u32 = 4;
/// How often, and after what pause, a failed switch to write-ahead logging is tried again.
const WAL_RETRIES: usize = 100;
const WAL_RETRY_PAUSE: Duration = Duration::from_millis(50);

/// A statement that waits for the writer.
struct Write {
    sql: &'static str,
    arguments: Vec<Argument>,
    reply: oneshot::Sender<Result<Vec<Row>, StoreError>>,
}

pub(super) struct Sqlite {
    writer: mpsc::Sender<Write>,
    readers: SqlitePool,
    /// Holds the shared lock that tells other processes that this one has the database open.
    _lock_file: File,
}

/// Opens or creates a file that only its owner can read, since a database holds callers' messages
/// and the tokens of their webhooks.
fn open_private(path: &Path) -> std::io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path)
}

/// Creates the database's directory and file if they are missing, and opens its lock file.
fn prepare_files(path: &Path) -> std::io::Result<File> {
    if let Some(directory) = path.parent() {
        std::fs::create_dir_all(directory)?;
    }
    // An existing file is not opened. This process may have the database open already, and closing
    // any descriptor of it would drop SQLite's locks.
    if !path.exists() {
        open_private(path)?;
    }
    let path = path.canonicalize()?;
    #[cfg(feature = "client")]
    crate::tasks::store::location::protect_sqlite_files(&path);
    let mut lock = path.into_os_string();
    lock.push("-lock");
    open_private(lock.as_ref())
}

/// Migrates the schema, releases all leases if this is the only process, and takes the shared lock.
async fn initialize(writer: &SqlitePool, lock_file: &File) -> Result<(), StoreError> {
    let mut transaction = writer
        .begin_with("BEGIN IMMEDIATE")
        .await
        .map_err(StoreError::new)?;
    let count_schema_tables = "SELECT count(*) FROM sqlite_schema WHERE name = 'toolnexus_schema'";
    migrate::<sqlx::Sqlite>(&mut transaction, DIALECT, count_schema_tables).await?;

    // Processes that start together get here one at a time, because of the transaction.
    let is_only_process = lock_file.try_lock().is_ok();
    if is_only_process {
        sqlx::raw_sql(RELEASE_ALL)
            .execute(&mut *transaction)
            .await
            .map_err(StoreError::new)?;
        lock_file.unlock().map_err(StoreError::new)?;
    }
    let _ = lock_file.try_lock_shared();
    transaction.commit().await.map_err(StoreError::new)
}

/// Switches to write-ahead logging. It retries, because this pragma does not wait for other
/// processes by itself.
async fn enable_wal(writer: &SqlitePool) -> Result<(), StoreError> {
    let mut retries = 0;
    loop {
        match sqlx::raw_sql("PRAGMA journal_mode = WAL")
            .execute(writer)
            .await
        {
            Ok(_) => return Ok(()),
            Err(error) if retries == WAL_RETRIES => return Err(StoreError::new(error)),
            Err(_) => retries += 1,
        }
        tokio::time::sleep(WAL_RETRY_PAUSE).await;
    }
}

impl Sqlite {
    pub(super) async fn open(path: &Path) -> Result<Self, StoreError> {
        let lock_file = prepare_files(path)
            .map_err(|error| StoreError::new(format!("cannot open {}: {error}", path.display())))?;
        let options = SqliteConnectOptions::new()
            .filename(path)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(STATEMENT_TIMEOUT);
        let pool = |size| {
            SqlitePoolOptions::new()
                .max_connections(size)
                .test_before_acquire(false)
                .connect_lazy_with(options.clone())
        };
        let writer = pool(1);
        let readers = pool(READ_CONNECTIONS);

        initialize(&writer, &lock_file).await?;
        // This changes the file, so it waits until the schema is known not to be too new.
        enable_wal(&writer).await?;

        let (sender, receiver) = mpsc::channel(MAX_BATCH);
        tokio::spawn(write_batches(writer, receiver));
        Ok(Self {
            writer: sender,
            readers,
            _lock_file: lock_file,
        })
    }

    /// Runs a `SELECT` on a reading connection, and queues any other statement for the writer.
    pub(super) async fn run(
        &self,
        sql: &'static str,
        arguments: Vec<Argument>,
    ) -> Result<Vec<Row>, StoreError> {
        if sql.trim_start().starts_with("SELECT") {
            return fetch!(&self.readers, expand(DIALECT, sql), arguments).map_err(StoreError::new);
        }

        let (reply, replied) = oneshot::channel();
        let write = Write {
            sql,
            arguments,
            reply,
        };
        let _ = self.writer.send(write).await;
        replied
            .await
            .map_err(|_| StoreError::new("its writer has stopped"))?
    }
}

/// Runs the queued writes. Those that arrive during one commit share the next, and so share its
/// wait for the disk.
async fn write_batches(writer: SqlitePool, mut queue: mpsc::Receiver<Write>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, MAX_BATCH).await > 0 {
        batch.retain(|write| !write.reply.is_closed());
        if batch.len() <= 1 {
            write_separately(&writer, &mut batch).await;
            continue;
        }

        match write_together(&writer, &batch).await {
            Ok(Transaction::Committed(results)) => {
                for (write, rows) in batch.drain(..).zip(results) {
                    let _ = write.reply.send(Ok(rows));
                }
            }
            // Running each alone gives the error only to the statement that caused it.
            Ok(Transaction::StatementFailed) => write_separately(&writer, &mut batch).await,
            Err(error) => {
                for write in batch.drain(..) {
                    let _ = write.reply.send(Err(StoreError::new(error.to_string())));
                }
            }
        }
    }
}

/// Empties `batch`, running each write that is still awaited in a transaction of its own.
async fn write_separately(writer: &SqlitePool, batch: &mut Vec<Write>) {
    for write in batch.drain(..) {
        if !write.reply.is_closed() {
            let rows = fetch!(writer, expand(DIALECT, write.sql), write.arguments);
            let _ = write.reply.send(rows.map_err(StoreError::new));
        }
    }
}

/// The outcome of running several writes in one transaction.
enum Transaction {
    /// Holds the rows of each write, in order.
    Committed(Vec<Vec<Row>>),
    /// One of the statements failed, and nothing was written.
    StatementFailed,
}

async fn write_together(writer: &SqlitePool, batch: &[Write]) -> Result<Transaction, sqlx::Error> {
    // This avoids sqlx's own transactions, which lose track of their depth when SQLite rolls one
    // back by itself, as it does on a full disk.
    let mut connection = writer.acquire().await?;
    sqlx::raw_sql("BEGIN IMMEDIATE")
        .execute(&mut *connection)
        .await?;
    let outcome = run_and_commit(&mut connection, batch).await;
    if !matches!(outcome, Ok(Transaction::Committed(_))) {
        let _ = sqlx::raw_sql("ROLLBACK").execute(&mut *connection).await;
    }
    outcome
}

async fn run_and_commit(
    connection: &mut SqliteConnection,
    batch: &[Write],
) -> Result<Transaction, sqlx::Error> {
    let mut results = Vec::new();
    for Write { sql, arguments, .. } in batch {
        let Ok(rows) = fetch!(&mut *connection, expand(DIALECT, sql), arguments) else {
            return Ok(Transaction::StatementFailed);
        };
        results.push(rows);
    }
    sqlx::raw_sql("COMMIT").execute(&mut *connection).await?;
    Ok(Transaction::Committed(results))
}
