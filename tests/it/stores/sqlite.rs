//! The files of a SQLite store.

use std::path::Path;
use std::time::Duration;

use sqlx::{Connection as _, SqliteConnection};
use toolnexus::SqlStore;
use toolnexus::store::TaskStore as _;

use super::databases::sqlite_url;

const MIB: usize = 1024 * 1024;

/// Writes so many MiB, in commits of half a MiB.
async fn write_mib(store: &SqlStore, mib: usize) {
    let value = "x".repeat(MIB / 2);
    for _ in 0..2 * mib {
        let key = fastrand::u64(..).to_string();
        store.put_ticket(&key, &value, Duration::MAX).await.unwrap();
    }
}

fn mib_in_log(folder: &Path) -> u64 {
    folder.join("tasks.db-wal").metadata().unwrap().len() / MIB as u64
}

#[tokio::test]
async fn an_open_database_has_three_files_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqlStore::open(&sqlite_url(folder.path())).await.unwrap();

    write_mib(&store, 1).await;

    let files = folder.path().read_dir().unwrap();
    let mut names: Vec<_> = files.map(|file| file.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(
        names,
        ["tasks.db", "tasks.db-lock", "tasks.db-shm", "tasks.db-wal"]
    );
}

#[tokio::test]
async fn the_write_ahead_log_grows_to_32_mib_and_is_then_reused() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqlStore::open(&sqlite_url(folder.path())).await.unwrap();

    write_mib(&store, 70).await;

    assert_eq!(mib_in_log(folder.path()), 32);
}

#[tokio::test]
async fn the_write_ahead_log_grows_further_during_a_long_read_and_keeps_that_size() {
    let folder = tempfile::tempdir().unwrap();
    let url = sqlite_url(folder.path());
    let store = SqlStore::open(&url).await.unwrap();
    let mut reader = SqliteConnection::connect(&url).await.unwrap();
    let begin_reading = sqlx::raw_sql("BEGIN; SELECT count(*) FROM toolnexus_tasks");
    begin_reading.execute(&mut reader).await.unwrap();

    write_mib(&store, 40).await;
    reader.close().await.unwrap();
    write_mib(&store, 2).await;

    assert!(mib_in_log(folder.path()) >= 40);
}
