//! The stores, and what becomes of tasks when processes and databases die.

mod chaos;
mod office;
mod opening;
mod replicas;
#[cfg(unix)]
mod restarts;
mod versions;
mod workflows;

use sqlx::{AssertSqlSafe, Connection as _};
use toolnexus::SqlStore;
use toolnexus::llm::MemoryConversations;
use toolnexus::store::MemoryStore;
use toolnexus::testing::{check_conversation_store, check_task_store};

use crate::interop::variable;

fn sqlite(folder: &std::path::Path) -> String {
    format!("sqlite:{}", folder.join("tasks.db").display())
}

/// The URL of a new database on the server that `tests/interop/postgres` has started.
async fn postgres(name: &str) -> String {
    let server = variable("POSTGRES");
    execute(
        &format!("{server}/postgres"),
        &format!("CREATE DATABASE {name}"),
    )
    .await;
    format!("{server}/{name}")
}

async fn execute(url: &str, sql: &str) {
    let sql = sqlx::raw_sql(AssertSqlSafe(sql));
    if url.starts_with("sqlite") {
        let mut connection = sqlx::SqliteConnection::connect(&format!("{url}?mode=rwc"))
            .await
            .unwrap();
        sql.execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    } else {
        sql.execute(&mut sqlx::PgConnection::connect(url).await.unwrap())
            .await
            .unwrap();
    }
}

/// Has that server `start`, or `stop` as in a crash.
async fn control_postgres(action: &str) {
    assert!(
        tokio::process::Command::new(variable("POSTGRES_CONTROL"))
            .arg(action)
            .status()
            .await
            .unwrap()
            .success()
    );
}

async fn check_database(url: &str) {
    let store = SqlStore::open(url).await.unwrap();
    check_task_store(&store).await.unwrap();
    check_conversation_store(&store).await.unwrap();
}

#[tokio::test]
async fn memory_passes_the_suite() {
    check_task_store(&MemoryStore::default()).await.unwrap();
    check_conversation_store(&MemoryConversations::default())
        .await
        .unwrap();
}

#[tokio::test]
async fn sqlite_passes_the_suite() {
    check_database(&sqlite(tempfile::tempdir().unwrap().path())).await;
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn postgres_passes_the_suite() {
    check_database(&postgres("suite").await).await;
}
