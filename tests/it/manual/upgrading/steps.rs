//! Which commands migrate a database of the first release, and how.

use futures_util::future::try_join_all;
use sqlx::{Connection as _, SqliteConnection};
use tempfile::TempDir;
use toolnexus::{SqlStore, Value, json};

use super::{folder_with, run_in};
use crate::manual::reference::page::Page;
use crate::stores::execute;
use crate::support::{assert_has, http, listening, program, reply, write};

const DATABASE: &[u8] = include_bytes!("../../../databases/version-1.db");
const SELECT_VERSION: &str = "SELECT version FROM toolnexus_schema";

/// A folder whose config has `settings`, and names a database of the first release.
fn deployment(mut settings: Value) -> TempDir {
    settings["store"] = "sqlite:tasks.db".into();
    let folder = folder_with(json!({ "toolnexus": settings }));
    write(folder.path(), "tasks.db", DATABASE);
    folder
}

fn url_in(folder: &TempDir) -> String {
    format!("sqlite:{}", folder.path().join("tasks.db").display())
}

async fn select_number(folder: &TempDir, query: &'static str) -> i64 {
    let mut connection = SqliteConnection::connect(&url_in(folder)).await.unwrap();
    let number = sqlx::query_scalar(query).fetch_one(&mut connection).await;
    connection.close().await.unwrap();
    number.unwrap()
}

#[tokio::test]
async fn the_commands_of_the_steps_do_not_migrate_even_with_settings_that_use_the_store() {
    let key = "0123456789abcdef0123456789abcdef";
    let budgets = json!({ "daily": { "tokens": 1000 } });
    let folder = deployment(json!({ "encryptionKey": key, "budgets": budgets }));

    for command in ["check --config FILE", "tools --json --store memory"] {
        assert_has(
            Page::reference("upgrading").text,
            &[&format!("`{command}`")],
        );
        let line = command.replace("FILE", "mcp.json") + " --caller ann";
        let arguments: Vec<_> = line.split(' ').collect();
        let ended = run_in(&folder, &arguments).await;

        assert_eq!(ended.status, 0, "{}{}", ended.stdout, ended.stderr);
        assert_eq!(select_number(&folder, SELECT_VERSION).await, 1, "{command}");
    }
}

#[tokio::test]
async fn the_commands_that_the_page_warns_of_migrate_the_database() {
    for arguments in [
        &["serve", "--stdio", "--config", "mcp.json"][..],
        &["audit"],
        &["tools", "--caller", "ann"],
    ] {
        let folder = deployment(json!({}));

        run_in(&folder, arguments).await;

        let version = select_number(&folder, SELECT_VERSION).await;
        assert_eq!(version, 2, "{arguments:?}");
    }
}

#[tokio::test]
async fn a_server_has_migrated_by_the_time_that_it_listens() {
    assert_has(Page::reference("upgrading").text, &[SELECT_VERSION]);
    let folder = deployment(json!({}));

    let (_server, url, _log) = listening(&mut program(folder.path(), &[])).await;

    assert_eq!(select_number(&folder, SELECT_VERSION).await, 2);
    assert_eq!(reply(http().get(format!("{url}/readyz"))).await.0, 200);
}

#[tokio::test]
async fn replicas_that_start_together_migrate_once() {
    let folder = deployment(json!({}));
    let url = url_in(&folder);

    // A migration that ran twice would fail.
    let opened = try_join_all((0..6).map(|_| SqlStore::open(&url))).await;

    assert_eq!(opened.unwrap().len(), 6);
    assert_eq!(select_number(&folder, SELECT_VERSION).await, 2);
}

#[tokio::test]
async fn a_sqlite_file_is_not_migrated_while_the_first_release_has_it_open() {
    let folder = deployment(json!({}));
    // Every release holds this lock for as long as it has the database open.
    let first_release = std::fs::File::create(folder.path().join("tasks.db-lock")).unwrap();
    first_release.lock_shared().unwrap();

    let refused = run_in(&folder, &["audit"]).await;

    assert_eq!(refused.status, 1);
    assert_has(refused.stderr, &["earlier release", "stop that process"]);
    assert_eq!(select_number(&folder, SELECT_VERSION).await, 1);

    first_release.unlock().unwrap();
    assert_eq!(run_in(&folder, &["audit"]).await.status, 0);
    assert_eq!(select_number(&folder, SELECT_VERSION).await, 2);
}

#[tokio::test]
async fn a_migration_that_fails_near_its_end_leaves_nothing_of_its_start() {
    const COUNT_NEW_COLUMNS: &str =
        "SELECT count(*) FROM pragma_table_info('toolnexus_tasks') WHERE name = 'wake_at'";
    let folder = deployment(json!({}));
    let url = url_in(&folder);
    execute(&url, "CREATE TABLE toolnexus_audit (in_the_way)").await;

    let error = SqlStore::open(&url).await.unwrap_err();

    assert_has(error, &["toolnexus_audit"]);
    assert_eq!(select_number(&folder, SELECT_VERSION).await, 1);
    assert_eq!(select_number(&folder, COUNT_NEW_COLUMNS).await, 0);

    execute(&url, "DROP TABLE toolnexus_audit").await;
    let _store = SqlStore::open(&url).await.unwrap();
    assert_eq!(select_number(&folder, COUNT_NEW_COLUMNS).await, 1);
}
