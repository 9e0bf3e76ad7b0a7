//! The databases of each format version, with the tasks that were waiting in them.
//!
//! A file in `tests/databases` was left by a process that was killed. It is never written again
//! once its version has been released: each later version gets files of its own.

use sqlx::{AssertSqlSafe, Connection as _};
use toolnexus::a2a::{Client, ListOptions, SendOptions, Task, TaskState};
use toolnexus::{Message, json};

use super::office::{Office, Replica, settled};
use super::{execute, postgres};
use crate::a2a::task;
use crate::mcp::{self, accept, result, text_of};
use crate::support::{assert_has, http, until, write};

const VERSION_1_WAITING: &[u8] = include_bytes!("../../databases/version-1-waiting.db");

async fn office_with(database: &[u8]) -> Office {
    let office = Office::new("sqlite:tasks.db", json!({ "storeRetentionMs": u64::MAX })).await;
    write(office.folder.path(), "tasks.db", database);
    office.let_go();
    office
}

/// The tasks of a context, oldest first, once each has ended or waits for input.
async fn tasks(agent: &Client, context: &str) -> Vec<Task> {
    let mut tasks = Vec::new();
    for listed in agent
        .tasks(ListOptions::new().context(context))
        .await
        .unwrap()
        .tasks
        .iter()
        .rev()
    {
        tasks.push(settled(agent, &listed.id).await);
    }
    tasks
}

async fn only(agent: &Client, context: &str) -> Task {
    tasks(agent, context).await.remove(0)
}

/// Says yes until the task has ended. Gives the questions, and the task.
async fn agree(agent: &Client, mut asked: Task) -> (Vec<String>, Task) {
    let mut prompts = Vec::new();
    while let Some(question) = asked.question() {
        prompts.push(question.prompt().to_owned());
        asked = task(
            agent
                .send(Message::answer(&asked.id, &question.approve()))
                .await,
        );
    }
    (prompts, asked)
}

#[tokio::test]
async fn a_database_of_version_1_opens_whole() {
    let office = office_with(include_bytes!("../../databases/version-1.db")).await;
    let replica = office.start().await;
    let clerk = replica.agent("clerk").await;
    let courier = replica.agent("courier").await;
    assert_eq!(
        only(&clerk, "finished").await.text(),
        "peek done, charge done"
    );
    assert_eq!(
        clerk
            .send(Message::user("recall").in_context("finished"))
            .await
            .unwrap()
            .text(),
        "one, recall"
    );
    let asked = only(&clerk, "waiting").await;
    assert_eq!(
        clerk
            .send(Message::user("yes").in_task(asked.id))
            .await
            .unwrap()
            .text(),
        "peek done, charge done, deleted 7"
    );
    assert_has(
        only(&clerk, "cut off").await.text(),
        &["peek done", "its outcome is unknown"],
    );
    assert_eq!(
        only(&replica.agent("counter").await, "cut off")
            .await
            .text(),
        "1234"
    );
    assert_eq!(only(&courier, "cut off").await.state(), TaskState::Failed);
    assert_eq!(
        courier
            .webhooks(&only(&courier, "pushed").await.id)
            .await
            .unwrap()[0]
            .id(),
        "hook"
    );
    assert_eq!(
        (office.runs("charge stuck"), office.runs("charge ask")),
        (0, 0)
    );
}

/// Takes each task of `version-1-waiting.db` to its end.
async fn resume_version_1(office: &Office) {
    let mut replica = office.start().await;
    let books = [
        "invoice",
        "paying, paid Acme in EUR for pens, closing, deleted 7",
    ];
    let texts = |task: &Task| {
        task.artifacts
            .iter()
            .map(|artifact| artifact.text())
            .collect::<Vec<_>>()
    };
    let bookkeeper = replica.agent("bookkeeper").await;
    let (prompts, ended) = agree(&bookkeeper, only(&bookkeeper, "question of a call").await).await;
    assert_eq!(prompts, ["Delete 7?"]);
    assert_eq!(texts(&ended), books);

    // One goes on under the new code, and is resumed again by another process.
    let asked = only(&bookkeeper, "own question").await;
    let asked = task(
        bookkeeper
            .send(Message::user("yes").in_task(asked.id))
            .await,
    );
    replica.kill().await;
    let replica = office.start().await;
    assert_eq!(
        texts(&agree(&replica.agent("bookkeeper").await, asked).await.1),
        books
    );

    let manager = replica.agent("manager").await;
    let (prompts, ended) = agree(&manager, only(&manager, "team").await).await;
    assert_eq!(prompts, ["Close the account?", "Delete 7?", "Delete 7?"]);
    assert_eq!(
        ended.text(),
        format!("{}, peek done, charge done, deleted 7", books.join("\n"))
    );

    let clerk = replica.agent("clerk").await;
    for asked in tasks(&clerk, "shared").await {
        assert_eq!(
            agree(&clerk, asked).await.1.text(),
            "peek done, charge done, deleted 7"
        );
    }
    let recalled = clerk
        .send(Message::user("recall").in_context("shared"))
        .await
        .unwrap()
        .text();
    assert_eq!(recalled, "ask first, ask second, recall");

    let bridge = replica.agent("tools").await;
    assert_eq!(
        agree(&bridge, only(&bridge, "approval").await)
            .await
            .1
            .text(),
        "deleted 7"
    );
    let asked = only(&bridge, "second question").await;
    assert_eq!(
        bridge
            .send(Message::user("41").in_task(asked.id))
            .await
            .unwrap()
            .text(),
        "Ann is 41"
    );
    until(async || only(&bridge, "expired").await.state() == TaskState::Failed).await;
    assert_has(
        only(&bridge, "expired").await.status.text(),
        &["expired with no answer: Now?"],
    );

    let id = json!("5f65bfb0-8e04-4d07-af98-7da76d49b1d1");
    let asked = mcp::tasks::reached(&replica.url, &id, "status", "input_required").await;
    let key = asked["inputRequests"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap();
    let update =
        json!({ "taskId": id, "inputResponses": { key: accept(json!({ "value": "Ann" })) } });
    result(mcp::tasks::tasked(&replica.url, "tasks/update", update)).await;
    assert_eq!(
        text_of(&mcp::tasks::reached(&replica.url, &id, "status", "completed").await["result"]),
        "hired Ann"
    );

    assert_eq!(
        office.ledger(),
        [""; 0],
        "every call that has an effect was made before the upgrade"
    );
}

#[tokio::test]
async fn the_waiting_tasks_of_version_1_resume_on_sqlite() {
    resume_version_1(&office_with(VERSION_1_WAITING).await).await;
}

/// The rows are the same on both databases, so those of the file are copied into the schema of
/// version 1.
#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn the_waiting_tasks_of_version_1_resume_on_postgres() {
    let url = postgres("upgrade").await;
    execute(&url, include_str!("../../databases/version-1-postgres.sql")).await;
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "tasks.db", VERSION_1_WAITING);
    let mut file = sqlx::SqliteConnection::connect(&super::sqlite(folder.path()))
        .await
        .unwrap();
    // The rows are as the triggers have left them, so those are off.
    let mut copy = "SET session_replication_role = replica;".to_owned();
    for table in ["tasks", "counts", "events", "conversations"] {
        let columns = format!(
            "SELECT group_concat('quote(' || name || ')', ' || '','' || ') FROM pragma_table_info('toolnexus_{table}')"
        );
        let columns: String = sqlx::query_scalar(AssertSqlSafe(columns))
            .fetch_one(&mut file)
            .await
            .unwrap();
        let rows = sqlx::query_scalar::<_, String>(AssertSqlSafe(format!(
            "SELECT {columns} FROM toolnexus_{table}"
        )));
        for row in rows.fetch_all(&mut file).await.unwrap() {
            copy += &format!("INSERT INTO toolnexus_{table} VALUES ({row});");
        }
    }
    execute(&url, &copy).await;
    resume_version_1(&Office::new(&url, json!({ "storeRetentionMs": u64::MAX })).await).await;
}

async fn buy(bridge: &Client, item: &str) -> Task {
    task(
        bridge
            .send(
                Message::user(json!({ "tool": "buy", "arguments": { "item": item, "cents": 5 } }))
                    .in_context(item),
            )
            .await,
    )
}

async fn signal(replica: &Replica, url: &str) {
    let path = &url[url.find("/toolnexus").unwrap()..];
    assert_eq!(
        http()
            .post(format!("{}{path}", replica.url))
            .json("1Z")
            .send()
            .await
            .unwrap()
            .status(),
        202
    );
}

#[tokio::test]
#[ignore = "writes the fixture of the format version that is not released yet"]
async fn write_the_database_of_version_2() {
    let office = Office::new("sqlite:tasks.db", json!({ "storeRetentionMs": u64::MAX })).await;
    let mut replica = office.start().await;
    let clerk = replica.agent("clerk").await;
    for job in ["one", "ask first", "ask second"] {
        clerk
            .send(Message::user(job).in_context("shared"))
            .await
            .unwrap();
    }
    replica
        .agent("bookkeeper")
        .await
        .send(Message::user("books").in_context("handler"))
        .await
        .unwrap();
    replica
        .agent("manager")
        .await
        .send(Message::user("delegate").in_context("team"))
        .await
        .unwrap();
    clerk
        .send_with(
            Message::user("stuck").in_context("cut off"),
            SendOptions::new().return_immediately(),
        )
        .await
        .unwrap();
    office.has_begun(&["charge stuck"]).await;

    let bridge = replica.agent("tools").await;
    buy(&bridge, "approval").await;
    for item in ["signal", "timer"] {
        let asked = buy(&bridge, item).await;
        let yes = Message::answer(&asked.id, &asked.question().unwrap().approve());
        bridge
            .send_with(yes, SendOptions::new().return_immediately())
            .await
            .unwrap();
        until(async || {
            bridge
                .task(&asked.id)
                .await
                .unwrap()
                .status
                .text()
                .contains("`shipped`")
        })
        .await;
        if item == "timer" {
            signal(&replica, &office.ledger().pop().unwrap()).await;
            until(async || {
                bridge
                    .task(&asked.id)
                    .await
                    .unwrap()
                    .status
                    .text()
                    .contains("sleeping")
            })
            .await;
        }
    }
    replica.kill().await;
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/databases/version-2.db");
    let _ = std::fs::remove_file(fixture);
    execute(
        &super::sqlite(office.folder.path()),
        &format!("VACUUM INTO '{fixture}'"),
    )
    .await;
}

#[tokio::test]
async fn a_database_of_version_2_opens_whole_and_its_tasks_resume() {
    let office = office_with(include_bytes!("../../databases/version-2.db")).await;
    let replica = office.start().await;
    let clerk = replica.agent("clerk").await;
    for asked in tasks(&clerk, "shared").await.into_iter().skip(1) {
        assert_eq!(
            agree(&clerk, asked).await.1.text(),
            "peek done, charge done, deleted 7"
        );
    }
    let recalled = clerk
        .send(Message::user("recall").in_context("shared"))
        .await
        .unwrap()
        .text();
    assert_eq!(recalled, "one, ask first, ask second, recall");
    assert_has(
        only(&clerk, "cut off").await.text(),
        &["peek done", "its outcome is unknown"],
    );
    for (agent, context) in [("bookkeeper", "handler"), ("manager", "team")] {
        let agent = replica.agent(agent).await;
        assert_has(
            agree(&agent, only(&agent, context).await).await.1.text(),
            &["invoice\npaying, paid Acme in EUR for pens, closing, deleted 7"],
        );
    }

    let bridge = replica.agent("tools").await;
    assert_eq!(
        only(&bridge, "timer").await.text(),
        "timer came as 1Z, approved by anonymous"
    );
    // These two have expired by themselves if the file is old enough. Either way their undos run.
    for item in ["approval", "signal"] {
        let id = bridge
            .tasks(ListOptions::new().context(item))
            .await
            .unwrap()
            .tasks
            .remove(0)
            .id;
        let _ = bridge.cancel(&id).await;
        until(async || bridge.task(&id).await.unwrap().state().is_final()).await;
    }
    let mut requests: Vec<_> = office
        .ledger()
        .iter()
        .map(|line| line.rsplit_once(' ').unwrap().0.to_owned())
        .collect();
    requests.sort();
    assert_eq!(
        requests,
        ["pay timer", "peek", "release approval", "release signal"]
    );
}
