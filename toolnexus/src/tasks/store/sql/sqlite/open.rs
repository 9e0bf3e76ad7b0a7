//! Opens a database's files and connections, and brings its schema up to date.
//!
//! Each process holds a shared lock on a file beside the database. A process that starts alone can
//! tell so from that lock, and takes over interrupted work without waiting for its leases. One that
//! is not alone migrates nothing, since the other must be of an earlier release.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::DIALECT;
use crate::support::files::open_private;
use crate::tasks::store::sql::migrations::{SELECT_VERSION, migration_from};
use crate::tasks::store::sql::statement::{Failure, STATEMENT_TIMEOUT};

const READ_CONNECTIONS: usize = 4;
/// How often, and after what pause, a failed switch to write-ahead logging is tried again.
const WAL_RETRIES: usize = 100;
const WAL_RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Every commit is on the disk before it is acknowledged. On macOS that takes `fullfsync`, since a
/// plain `fsync` leaves the data in the drive's cache. Other systems ignore it.
///
/// The rest saves work. A checkpoint copies a page once, however often the log has it, so the log
/// may grow to 32 MiB first. The cache of 8 MiB holds the upper pages of the indexes.
const SET_UP_WRITER: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA wal_autocheckpoint = 8192;
    PRAGMA cache_size = -8192";

/// Within a batch, each statement keeps the pages that it changes, so that it can be undone alone.
/// Past 64 KiB, they would go to a temporary file.
const KEEP_UNDO_IN_MEMORY: &str = "PRAGMA temp_store = MEMORY";

/// Releases every lease. If no other process has the database open, their holders have all died.
const RELEASE_ALL: &str = "
    UPDATE toolnexus_tasks SET touched = 0 WHERE touched IS NOT NULL;
    UPDATE toolnexus_webhooks SET touched = 0 WHERE touched > 0;
    UPDATE toolnexus_conversations SET holder = NULL WHERE holder IS NOT NULL";

/// A database that is ready for use.
pub(super) struct Opened {
    pub(super) writer: Connection,
    pub(super) readers: Vec<Connection>,
    /// Holds the shared lock.
    pub(super) lock_file: File,
}

/// Opens or creates the database at `path`. It blocks.
pub(super) fn open(path: &Path) -> Result<Opened, Failure> {
    let lock_file =
        prepare_files(path).map_err(|error| format!("cannot open {}: {error}", path.display()))?;
    let mut writer = connect(path)?;
    writer.execute_batch(SET_UP_WRITER)?;
    initialize(&mut writer, &lock_file)?;
    // This changes the file, so it waits until the schema is known not to be too new.
    enable_wal(&writer)?;
    // This follows the migration, which may sort a whole table.
    writer.execute_batch(KEEP_UNDO_IN_MEMORY)?;

    let readers = (0..READ_CONNECTIONS).map(|_| connect(path));
    Ok(Opened {
        writer,
        readers: readers.collect::<Result<_, _>>()?,
        lock_file,
    })
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(STATEMENT_TIMEOUT)?;
    Ok(connection)
}

/// Creates the database's directory and file if they are missing, and opens its lock file.
fn prepare_files(path: &Path) -> std::io::Result<File> {
    if let Some(directory) = path.parent() {
        std::fs::create_dir_all(directory)?;
    }
    // The file is private, since it holds callers' messages and the tokens of their webhooks.
    //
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
fn initialize(writer: &mut Connection, lock_file: &File) -> Result<(), Failure> {
    let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let select_number = |sql| transaction.query_row(sql, [], |row| row.get::<_, i64>(0));
    let count_schema_tables = "SELECT count(*) FROM sqlite_schema WHERE name = 'toolnexus_schema'";
    let version = match select_number(count_schema_tables)? {
        0 => 0,
        _ => select_number(SELECT_VERSION)?,
    };

    // Processes that start together get here one at a time, because of the transaction.
    let locked = lock_file.try_lock();
    let is_only_process = locked.is_ok();
    if is_only_process {
        lock_file.unlock()?;
    }

    if let Some(migration) = migration_from(version, DIALECT)? {
        // Any other error means that the file system has no locks, and so tells nothing.
        if version > 0 && matches!(locked, Err(TryLockError::WouldBlock)) {
            return Err(format!(
                "its schema has the version {version} and must be migrated, but a process of an \
                 earlier release has it open; stop that process first"
            )
            .into());
        }
        transaction.execute_batch(&migration)?;
    }
    if is_only_process {
        transaction.execute_batch(RELEASE_ALL)?;
    }
    let _ = lock_file.try_lock_shared();
    Ok(transaction.commit()?)
}

/// Switches to write-ahead logging. It retries, because this pragma does not wait for other
/// processes by itself.
fn enable_wal(writer: &Connection) -> rusqlite::Result<()> {
    let mut retries = 0;
    loop {
        match writer.pragma_update(None, "journal_mode", "WAL") {
            Err(_) if retries < WAL_RETRIES => retries += 1,
            result => return result,
        }
        std::thread::sleep(WAL_RETRY_PAUSE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_writer_flushes_the_cache_of_the_drive_on_macos() {
        let folder = tempfile::tempdir().unwrap();
        let opened = open(&folder.path().join("tasks.db")).unwrap();

        let is_on = (opened.writer).pragma_query_value(None, "fullfsync", |row| row.get(0));

        assert_eq!(is_on, Ok(true));
    }
}
