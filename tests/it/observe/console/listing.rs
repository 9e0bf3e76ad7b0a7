//! The pages and the filters of the console's list of tasks.

use std::collections::HashSet;

use toolnexus::store::SqlStore;
use toolnexus::{A2aProfile, Agent, App, Server, TaskContext, Value, json};

use super::Console;
use crate::support::{builder, mcp_and_a2a, serve, tokens};

fn app() -> App {
    let echo = Agent::new("Echo").handler(async |task: TaskContext| task.text());
    mcp_and_a2a(builder())
        .a2a(A2aProfile::new().agent(echo))
        .console(true)
        .authenticate(tokens())
        .operator("ann")
}

/// Reads every page of a listing, and returns the ids in their order.
async fn list(console: &Console, mut filters: Value) -> Vec<String> {
    let mut ids = Vec::new();
    loop {
        let mut page = console.get_with("tasks", &filters).await;
        let tasks = page["tasks"].as_array().unwrap();
        assert!(tasks.len() <= 50);
        ids.extend(tasks.iter().map(|task| task["id"].to_string()));
        if page["next"].is_null() {
            return ids;
        }
        filters["before"] = page["next"].take();
    }
}

#[track_caller]
fn assert_each_once(listed: &[String], expected: &[&[String]]) {
    let expected = expected.concat();
    assert_eq!(listed.len(), expected.len());
    assert_eq!(
        HashSet::<_>::from_iter(listed),
        HashSet::from_iter(&expected)
    );
}

async fn assert_every_task_is_reached(server: Server) {
    let ann = Console::of(&server, "ann");
    let bob = Console::of(&server, "bob");
    let mut waiting = Vec::new();
    let mut echoed = Vec::new();
    for number in 0..104 {
        let task = bob
            .call("delete", json!({ "id": number.to_string() }))
            .await;
        waiting.push(task["id"].to_string());
        if number % 4 == 0 {
            echoed.push(bob.start("echo", "hi").await["id"].to_string());
        }
    }
    let anns = [ann.start("echo", "hi").await["id"].to_string()];

    for console in [&ann, &bob] {
        let listed = list(console, json!({ "phase": "waiting" })).await;
        assert_each_once(&listed, &[&waiting]);
        assert!(listed[100..].contains(&waiting[0]), "the oldest is last");
    }
    assert_each_once(&list(&ann, json!({})).await, &[&waiting, &echoed, &anns]);
    assert_each_once(&list(&bob, json!({})).await, &[&waiting, &echoed]);
    assert_each_once(&list(&ann, json!({ "caller": "ann" })).await, &[&anns]);
    assert_each_once(&list(&ann, json!({ "own": true })).await, &[&anns]);
    assert_each_once(
        &list(&ann, json!({ "agent": "echo" })).await,
        &[&echoed, &anns],
    );
    assert_each_once(&list(&ann, json!({ "phase": "working" })).await, &[]);
    let completed_of_ann = json!({ "phase": "completed", "caller": "ann" });
    assert_each_once(&list(&bob, completed_of_ann).await, &[&echoed]);
}

#[tokio::test]
async fn paging_and_filters_reach_every_task_in_memory() {
    assert_every_task_is_reached(serve(app()).await).await;
}

#[tokio::test]
async fn paging_and_filters_reach_every_task_in_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("tasks.db").display());
    let store = SqlStore::open(&url).await.unwrap();

    assert_every_task_is_reached(serve(app().store(store)).await).await;
}

#[tokio::test]
async fn the_task_of_a_tenant_is_listed_only_for_an_operator() {
    let server = serve(app()).await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("echo/acme", "hi").await;

    let for_operator = list(&Console::of(&server, "ann"), json!({})).await;

    assert_eq!(for_operator, [task["id"].to_string()]);
    assert_each_once(&list(&bob, json!({})).await, &[]);
}
