//! Creates SQLite and PostgreSQL databases, and runs SQL on them directly.

use std::path::Path;

use sqlx::{AssertSqlSafe, Connection as _, PgConnection, SqliteConnection};

use crate::interop::variable;

/// The URL of the file `tasks.db` in `folder`.
pub(super) fn sqlite_url(folder: &Path) -> String {
    format!("sqlite:{}", folder.join("tasks.db").display())
}

/// Creates the database `name` on the server that `tests/interop/postgres` has started, and returns
/// its URL.
pub(crate) async fn create_postgres(name: &str) -> String {
    let server = variable("POSTGRES");
    execute(
        &format!("{server}/postgres"),
        &format!("CREATE DATABASE {name}"),
    )
    .await;
    format!("{server}/{name}")
}

/// Stops the PostgreSQL server as a crash would.
pub(super) async fn stop_postgres() {
    control_postgres("stop").await;
}

pub(super) async fn start_postgres() {
    control_postgres("start").await;
}

async fn control_postgres(action: &str) {
    run_script("POSTGRES_CONTROL", action).await;
}

/// Has a standby `start` as a copy of the server, or `promote` itself.
pub(super) async fn control_standby(action: &str) {
    run_script("POSTGRES_STANDBY_CONTROL", action).await;
}

async fn run_script(name: &str, action: &str) {
    let mut command = tokio::process::Command::new(variable(name));
    let status = command.arg(action).status().await.unwrap();
    assert!(status.success());
}

/// Runs `sql` on the database at `url`. A SQLite file is created if it is missing.
pub(crate) async fn execute(url: &str, sql: &str) {
    let sql = sqlx::raw_sql(AssertSqlSafe(sql));
    if url.starts_with("sqlite") {
        let mut connection = SqliteConnection::connect(&format!("{url}?mode=rwc"))
            .await
            .unwrap();
        sql.execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    } else {
        let mut connection = PgConnection::connect(url).await.unwrap();
        sql.execute(&mut connection).await.unwrap();
    }
}
