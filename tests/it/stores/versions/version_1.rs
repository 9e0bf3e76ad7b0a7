//! The databases that the first release wrote. Their handlers are in `tests/src/released.rs`.

use sqlx::{AssertSqlSafe, Connection as _, SqliteConnection};
use toolnexus::a2a::{ListOptions, Task, TaskState};
use toolnexus::{Artifact, json};

use super::{approve_all, cluster_on_copy_of, cluster_without_retention, task_in, tasks_in};
use crate::mcp::tasks::{reached, tasked};
use crate::mcp::{result, text_of};
use crate::stores::cluster::{Cluster, Replica, answer, input_responses, recall};
use crate::stores::databases::{create_postgres, execute, sqlite_url};
use crate::stores::model::APPROVED_ANSWER;
use crate::support::{assert_has, program, run, wait_until, write};

/// Has tasks that were finished, waiting and running, a conversation and a webhook.
const DATABASE: &[u8] = include_bytes!("../../../databases/version-1.db");
/// Has a task for each way in which one could wait.
const WAITING_DATABASE: &[u8] = include_bytes!("../../../databases/version-1-waiting.db");
const POSTGRES_SCHEMA: &str = include_str!("../../../databases/version-1-postgres.sql");

/// The artifacts of the agent `bookkeeper`, once both its questions have been approved.
const BOOKKEEPER_ARTIFACTS: [&str; 2] = [
    "invoice",
    "paying, paid Acme in EUR for pens, closing, deleted 7",
];

#[tokio::test]
async fn the_database_opens_with_all_that_it_holds() {
    let cluster = cluster_on_copy_of(DATABASE).await;
    let replica = cluster.start_replica().await;

    a_finished_task_keeps_its_result_and_conversation(&replica).await;
    a_waiting_task_takes_its_answer(&replica).await;
    interrupted_tasks_are_taken_over(&replica).await;
    a_task_keeps_its_webhook(&replica).await;

    assert_eq!(cluster.runs("charge stuck"), 0);
    assert_eq!(cluster.runs("charge ask"), 0);
}

#[tokio::test]
async fn the_total_of_a_listing_follows_the_tasks_that_were_stored() {
    let cluster = cluster_on_copy_of(WAITING_DATABASE).await;
    let replica = cluster.start_replica().await;
    let bookkeeper = replica.agent("bookkeeper").await;
    let list = async || bookkeeper.tasks(ListOptions::new()).await.unwrap();

    let listed = list().await;
    assert_eq!([listed.total_size, listed.tasks.len()], [2, 2]);

    let id = &listed.tasks[0].id;
    let prune = format!("DELETE FROM toolnexus_tasks WHERE id = '{id}'");
    execute(&sqlite_url(cluster.folder.path()), &prune).await;
    assert_eq!(list().await.total_size, 1);
}

#[tokio::test]
async fn a_context_lists_its_stored_tasks_with_its_new_ones() {
    let cluster = cluster_on_copy_of(DATABASE).await;
    let replica = cluster.start_replica().await;
    let clerk = replica.agent("clerk").await;

    recall(&clerk, "finished").await;

    let tasks = tasks_in(&clerk, "finished").await;
    let texts: Vec<_> = tasks.iter().map(Task::text).collect();
    assert_eq!(texts, ["peek done, charge done", "one, recall"]);
}

async fn a_finished_task_keeps_its_result_and_conversation(replica: &Replica) {
    let clerk = replica.agent("clerk").await;
    assert_eq!(
        task_in(&clerk, "finished").await.text(),
        "peek done, charge done"
    );
    assert_eq!(recall(&clerk, "finished").await, "one, recall");
}

async fn a_waiting_task_takes_its_answer(replica: &Replica) {
    let clerk = replica.agent("clerk").await;
    let asked = task_in(&clerk, "waiting").await;
    assert_eq!(
        answer(&clerk, &asked.id, "yes").await.text(),
        APPROVED_ANSWER
    );
}

async fn interrupted_tasks_are_taken_over(replica: &Replica) {
    let model_run = task_in(&replica.agent("clerk").await, "cut off").await;
    assert_has(model_run.text(), &["peek done", "its outcome is unknown"]);
    let safe_handler = task_in(&replica.agent("counter").await, "cut off").await;
    assert_eq!(safe_handler.text(), "1234");
    let unsafe_handler = task_in(&replica.agent("courier").await, "cut off").await;
    assert_eq!(unsafe_handler.state(), TaskState::Failed);
}

async fn a_task_keeps_its_webhook(replica: &Replica) {
    let courier = replica.agent("courier").await;
    let pushed = task_in(&courier, "pushed").await;
    let webhooks = courier.webhooks(&pushed.id).await.unwrap();
    assert_eq!(webhooks[0].id(), "hook");
}

#[tokio::test]
async fn the_waiting_tasks_resume_on_sqlite() {
    check_waiting_tasks_resume(&cluster_on_copy_of(WAITING_DATABASE).await).await;
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn the_waiting_tasks_resume_on_postgres() {
    // Rows are the same on both databases, so those of the SQLite file can be copied.
    let url = create_postgres("upgrade").await;
    execute(&url, POSTGRES_SCHEMA).await;
    execute(&url, &sql_to_copy_rows(WAITING_DATABASE).await).await;

    check_waiting_tasks_resume(&cluster_without_retention(&url).await).await;
}

/// The statements that insert the rows of the SQLite file `database` into PostgreSQL.
async fn sql_to_copy_rows(database: &[u8]) -> String {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "tasks.db", database);
    let mut sqlite = SqliteConnection::connect(&sqlite_url(folder.path()))
        .await
        .unwrap();

    // This turns triggers off, since the rows already show what those did.
    let mut sql = "SET session_replication_role = replica;".to_owned();
    for table in [
        "toolnexus_tasks",
        "toolnexus_counts",
        "toolnexus_events",
        "toolnexus_conversations",
    ] {
        let quote_columns =
            format!("SELECT 'quote(' || name || ')' FROM pragma_table_info('{table}')");
        let quoted_columns = select_strings(&mut sqlite, quote_columns).await;
        let row_as_literals = quoted_columns.join(" || ',' || ");
        for row in select_strings(
            &mut sqlite,
            format!("SELECT {row_as_literals} FROM {table}"),
        )
        .await
        {
            sql += &format!("INSERT INTO {table} VALUES ({row});");
        }
    }
    sql
}

async fn select_strings(sqlite: &mut SqliteConnection, query: String) -> Vec<String> {
    sqlx::query_scalar(AssertSqlSafe(query))
        .fetch_all(sqlite)
        .await
        .unwrap()
}

/// Takes each task of `WAITING_DATABASE` to its end.
async fn check_waiting_tasks_resume(cluster: &Cluster) {
    let mut replica = cluster.start_replica().await;

    // This task runs as the replica starts, so it must end before the crash below could cut it off.
    an_expired_question_fails_its_task(&replica).await;
    a_handler_resumes_at_the_question_of_its_call(&replica).await;
    a_handler_resumes_at_its_own_question_and_again_after_a_crash(cluster, &mut replica).await;
    the_members_of_a_team_resume(&replica).await;
    tasks_that_share_a_conversation_resume(&replica).await;
    tool_calls_resume_at_their_questions(&replica).await;
    an_mcp_task_resumes(&replica).await;

    let ledger = cluster.ledger();
    assert!(
        ledger.is_empty(),
        "each call with an effect was made before the upgrade: {ledger:?}"
    );
}

fn artifact_texts(task: &Task) -> Vec<String> {
    task.artifacts.iter().map(Artifact::text).collect()
}

async fn a_handler_resumes_at_the_question_of_its_call(replica: &Replica) {
    let bookkeeper = replica.agent("bookkeeper").await;
    let asked = task_in(&bookkeeper, "question of a call").await;

    let approved = approve_all(&bookkeeper, asked).await;

    assert_eq!(approved.prompts, ["Delete 7?"]);
    assert_eq!(artifact_texts(&approved.task), BOOKKEEPER_ARTIFACTS);
}

async fn a_handler_resumes_at_its_own_question_and_again_after_a_crash(
    cluster: &Cluster,
    replica: &mut Replica,
) {
    let bookkeeper = replica.agent("bookkeeper").await;
    let asked = task_in(&bookkeeper, "own question").await;
    let asked_again = answer(&bookkeeper, &asked.id, "yes").await;

    replica.kill().await;
    *replica = cluster.start_replica().await;
    let approved = approve_all(&replica.agent("bookkeeper").await, asked_again).await;

    assert_eq!(artifact_texts(&approved.task), BOOKKEEPER_ARTIFACTS);
}

async fn the_members_of_a_team_resume(replica: &Replica) {
    let manager = replica.agent("manager").await;
    let asked = task_in(&manager, "team").await;

    let approved = approve_all(&manager, asked).await;

    assert_eq!(
        approved.prompts,
        ["Close the account?", "Delete 7?", "Delete 7?"]
    );
    let books = BOOKKEEPER_ARTIFACTS.join("\n");
    assert_eq!(approved.task.text(), format!("{books}, {APPROVED_ANSWER}"));
}

async fn tasks_that_share_a_conversation_resume(replica: &Replica) {
    let clerk = replica.agent("clerk").await;
    for asked in tasks_in(&clerk, "shared").await {
        let approved = approve_all(&clerk, asked).await;
        assert_eq!(approved.task.text(), APPROVED_ANSWER);
    }
    assert_eq!(
        recall(&clerk, "shared").await,
        "ask first, ask second, recall"
    );
}

async fn tool_calls_resume_at_their_questions(replica: &Replica) {
    let bridge = replica.agent("tools").await;

    let delete = task_in(&bridge, "approval").await;
    assert_eq!(approve_all(&bridge, delete).await.task.text(), "deleted 7");

    let enrol = task_in(&bridge, "second question").await;
    assert_eq!(answer(&bridge, &enrol.id, "41").await.text(), "Ann is 41");
}

async fn an_expired_question_fails_its_task(replica: &Replica) {
    let bridge = replica.agent("tools").await;

    wait_until(async || task_in(&bridge, "expired").await.state() == TaskState::Failed).await;

    let expired = task_in(&bridge, "expired").await;
    assert_has(expired.status.text(), &["expired with no answer: Now?"]);
}

async fn an_mcp_task_resumes(replica: &Replica) {
    let stored_id = json!("5f65bfb0-8e04-4d07-af98-7da76d49b1d1");
    let asked = reached(&replica.url, &stored_id, "status", "input_required").await;

    let responses = input_responses(&asked, json!({ "value": "Ann" }));
    let update = json!({ "taskId": stored_id, "inputResponses": responses });
    result(tasked(&replica.url, "tasks/update", update)).await;

    let ended = reached(&replica.url, &stored_id, "status", "completed").await;
    assert_eq!(text_of(&ended["result"]), "hired Ann");
}

#[tokio::test]
async fn the_commands_that_prepare_an_upgrade_do_not_migrate_the_database() {
    let cluster = cluster_on_copy_of(DATABASE).await;
    let folder = cluster.folder.path();

    for command in ["check", "tools"] {
        let ended = run(&mut program(folder, &[command]), "").await;
        assert_eq!(ended.status, 0, "{}{}", ended.stdout, ended.stderr);
    }

    assert!(std::fs::read(folder.join("tasks.db")).unwrap() == DATABASE);
}
