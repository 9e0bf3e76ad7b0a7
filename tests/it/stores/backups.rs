//! Backing a database up, and what the tasks in a restored one do.

use tokio::process::Command;
use toolnexus::a2a::{ListOptions, TaskState};
use toolnexus::testing::a2a_client;
use toolnexus::{A2aProfile, Agent, App, Message, SqlStore, TaskContext, ToolError, Toolkit, json};

use super::cluster::{Cluster, answer, recall, settled, signal_path, submit};
use super::databases::{create_postgres, execute, sqlite_url};
use super::model::APPROVED_ANSWER;
use crate::a2a::task;
use crate::manual::reference::page::Page;
use crate::support::{http, wait_until};

/// Runs the manual's command that starts with `program`, with `url` in the variable `name`.
async fn run_from_manual(program: &str, cluster: &Cluster, name: &str, url: &str) {
    let page = Page::reference("stores");
    let mut lines = page.blocks("sh").into_iter().flat_map(str::lines);
    let line = lines.find(|line| line.starts_with(program)).unwrap();
    let mut shell = Command::new("sh");
    shell
        .args(["-c", line])
        .current_dir(cluster.folder.path())
        .env(name, url);

    let output = shell.output().await.unwrap();

    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn a_dump_of_postgres_made_while_serving_restores_its_waiting_and_running_tasks() {
    let url = create_postgres("dumped").await;
    let original = Cluster::new(&url, json!({})).await;
    let mut replica = original.start_replica().await;
    let clerk = replica.agent("clerk").await;
    let bridge = replica.agent("tools").await;
    let asking = task(clerk.send(Message::user("ask").in_context("chat")).await);
    let buy = json!({ "tool": "buy", "arguments": { "item": "pen", "cents": 5 } });
    let buying = task(bridge.send(Message::user(buy)).await).id;
    submit(&bridge, Message::user("yes").in_task(&buying)).await;
    wait_until(async || {
        bridge
            .task(&buying)
            .await
            .unwrap()
            .status
            .text()
            .contains("`shipped`")
    })
    .await;
    let order = original.ledger().pop().unwrap();
    let counting = submit(&replica.agent("counter").await, "stuck").await;
    original.wait_until_started(&["count stuck"]).await;

    run_from_manual("pg_dump", &original, "DATABASE_URL", &url).await;
    clerk.send("later").await.unwrap();
    replica.kill().await;
    let url = create_postgres("restored").await;
    run_from_manual("pg_restore", &original, "NEW_DATABASE_URL", &url).await;

    let restored = Cluster::new(&url, json!({ "leaseMs": 1000 })).await;
    restored.release_stuck_jobs();
    let replica = restored.start_replica().await;
    let clerk = replica.agent("clerk").await;
    let listed = clerk.tasks(ListOptions::new().artifacts()).await.unwrap();
    assert_eq!(listed.total_size, 1);
    assert_eq!(listed.tasks[0], asking);
    assert_eq!(
        answer(&clerk, &asking.id, "yes").await.text(),
        APPROVED_ANSWER
    );
    assert_eq!(recall(&clerk, "chat").await, "ask, recall");

    let signal = http().post(format!("{}{}", replica.url, signal_path(&order)));
    assert_eq!(signal.json("1Z").send().await.unwrap().status(), 202);
    let bought = settled(&replica.agent("tools").await, &buying).await;
    assert_eq!(bought.text(), "pen came as 1Z, approved by anonymous");

    let counted = settled(&replica.agent("counter").await, &counting).await;
    assert_eq!(counted.text(), "1234");

    let mut ledger = restored.ledger();
    ledger.retain(|line| !line.starts_with("count"));
    assert_eq!(
        ledger,
        ["pay pen 5"],
        "no finished step or call is repeated"
    );
}

#[tokio::test]
async fn a_step_that_a_restored_task_repeats_has_the_same_idempotency_key() {
    async fn pay(task: TaskContext) -> Result<String, ToolError> {
        task.step("reserve", async |_| Ok::<_, ToolError>(()))
            .await?;
        task.approval("Pay?").await?;
        task.step("pay", async |step| {
            Ok::<_, ToolError>(step.key().to_owned())
        })
        .await
    }
    let start = async |url: &str| {
        let profile = A2aProfile::new().agent(Agent::new("Payer").durable().handler(pay));
        let app = App::new(Toolkit::builder()).a2a(profile);
        let service = app
            .store(SqlStore::open(url).await.unwrap())
            .build()
            .await
            .unwrap();
        let payer = a2a_client(&service, "/").await.unwrap();
        (service, payer)
    };
    let folder = tempfile::tempdir().unwrap();
    let url = sqlite_url(folder.path());
    let backup = folder.path().join("backup.db");
    let (_original, payer) = start(&url).await;
    let id = task(payer.send("hi").await).id;
    execute(&url, &format!("VACUUM INTO '{}'", backup.display())).await;
    let first = answer(&payer, &id, "yes").await;

    let (_restored, payer) = start(&format!("sqlite:{}", backup.display())).await;
    let second = answer(&payer, &id, "yes").await;

    assert_eq!(second.state(), TaskState::Completed);
    assert_eq!(second.text(), first.text());
}
