//! Edits of the policy while the program runs.

use futures_util::StreamExt as _;
use toolnexus::{Value, json};

use super::approvals::{by_manager, one_and_two};
use super::gateway::{Gateway, Person, config, folder_with, merge};
use crate::support::{MOCK, assert_has, http, wait_until, with_timeout, write};

/// One edit that adds a server, denies it to all but managers, and removes Bob's token.
fn three_changes() -> Value {
    config(json!({
        "mcpServers": { "up": { "command": [MOCK] } },
        "toolnexus": {
            "auth": { "tokens": { "bob": null } },
            "access": [
                { "callers": ["*"], "tools": ["*"], "exceptTools": ["up_*"] },
                { "roles": ["manager"], "tools": ["*"] },
            ],
        },
    }))
}

async fn status(person: &Person) -> u16 {
    person.get("/a2a").await.0
}

#[tokio::test]
async fn an_edit_applies_whole_with_no_moment_in_which_the_new_server_is_open() {
    let gateway = Gateway::start(config(json!({}))).await;
    let ann = gateway.person("ann");
    let mike = gateway.person("mike");

    let edit = async {
        assert!(gateway.edit(&three_changes()).await);
        wait_until(async || !mike.tools("up_").await.is_empty()).await;
    };
    let keep_trying = async {
        loop {
            assert_has(ann.text("up_pid").await, &["unknown tool"]);
        }
    };
    tokio::select! {
        () = edit => {}
        () = keep_trying => {}
    }

    assert_has(ann.text("up_pid").await, &["unknown tool"]);
    assert_eq!(status(&gateway.person("bob")).await, 401);
}

#[tokio::test]
async fn an_edit_with_a_mistake_changes_nothing() {
    let gateway = Gateway::start(config(json!({}))).await;
    for mistake in [
        json!({ "toolnexus": { "access": [{ "tools": ["*"] }] } }),
        json!({ "toolnexus": { "approval": { "rules": [{ "tools": ["*"], "by": {} }] } } }),
        json!({ "toolnexus": { "auth": { "tokens": { "eve": "${NOT_SET_ANYWHERE}" } } } }),
        json!({ "toolnexus": { "auth": null } }),
        json!({ "toolnexus": { "access": [{ "callers": [], "scopes": ["admin"] }] } }),
        json!({ "access": [{ "callers": ["ann"], "tools": ["*"] }] }),
        json!({ "approval": { "destructive": true } }),
        json!({ "mcpServers": { "up": { "forwardHeader": ["X-User"] } } }),
        json!({ "mcpServers": { "up": { "oauth": { "grnt": "token_exchange" } } } }),
        json!({ "mcpServers": {
            "web": { "url": "http://127.0.0.1:9", "forwardHeaders": ["X-User:"] },
        } }),
        json!({ "mcpServers": { "up": { "perCalller": true } } }),
    ] {
        let mut edited = three_changes();
        merge(&mut edited, mistake.clone());

        assert!(!gateway.edit(&edited).await, "{mistake}");

        assert_eq!(status(&gateway.person("bob")).await, 200, "{mistake}");
        assert_eq!(
            status(&Person::anonymous(&gateway.url)).await,
            401,
            "{mistake}"
        );
        assert!(
            gateway.person("mike").tools("up_").await.is_empty(),
            "{mistake}"
        );
    }
}

#[tokio::test]
async fn no_caller_or_rule_is_added_while_an_earlier_edit_of_a_server_has_not_applied() {
    let mut config = config(json!({ "mcpServers": { "up": { "command": [MOCK] } } }));
    let gateway = Gateway::start(config.clone()).await;
    merge(
        &mut config,
        json!({ "mcpServers": { "up": { "perCaller": "maybe" } } }),
    );
    gateway.edit(&config).await;

    merge(
        &mut config,
        json!({ "toolnexus": { "auth": { "tokens": { "eve": "eve-token" } } } }),
    );

    assert!(!gateway.edit(&config).await);
    assert_eq!(status(&gateway.person("eve")).await, 401);
}

#[tokio::test]
async fn the_shared_process_serves_no_call_once_each_caller_is_to_have_their_own() {
    let up = |settings: Value| config(json!({ "mcpServers": { "up": settings } }));
    let gateway = Gateway::start(up(json!({ "command": [MOCK] }))).await;

    // The new process never answers, so the server stays in the middle of connecting.
    gateway
        .edit(&up(
            json!({ "command": [MOCK, "sleep"], "perCaller": true, "startupTimeout": 2000 }),
        ))
        .await;

    assert_has(
        gateway.person("ann").text("up_pid").await,
        &["the MCP server `up` is still starting"],
    );
    gateway.logged(&["the MCP server `up` failed"]).await;
}

#[tokio::test]
async fn the_streams_of_a_revoked_caller_end_and_those_of_others_go_on() {
    let gateway = Gateway::start(config(json!({}))).await;
    let changes = json!({ "notifications": { "toolsListChanged": true } });
    let bob = gateway.person("bob");
    let mut mikes = gateway
        .person("mike")
        .messages("subscriptions/listen", changes.clone())
        .await
        .skip(1);
    let bobs = bob.messages("subscriptions/listen", changes).await;
    let hang = json!({ "name": "hang", "_meta": { "progressToken": 1 } });
    let bobs_call = bob.messages("tools/call", hang).await;
    let old_transport = bob.sign(http().get(format!("{}/mcp/sse", gateway.url)));
    let bobs_old_stream = old_transport.send().await.unwrap();
    let bridge = bob.agent("tools").await;
    let bobs_task = bridge
        .stream(toolnexus::Message::user(json!({ "tool": "hang" })))
        .await
        .unwrap();

    gateway.edit(&three_changes()).await;

    with_timeout(async { tokio::join!(bobs.count(), bobs_call.count(), bobs_task.count()) }).await;
    assert_has(bobs_old_stream.text().await.unwrap(), &["endpoint"]);
    let change = with_timeout(mikes.next()).await.unwrap();
    assert_eq!(change["method"], "notifications/tools/list_changed");
}

#[tokio::test]
async fn a_token_in_a_file_is_read_again() {
    let folder = folder_with(&config(
        json!({ "toolnexus": { "auth": { "tokens": { "ann": "{file:ann.txt}" } } } }),
    ));
    write(folder.path(), "ann.txt", "old-token\n");
    let gateway = Gateway::start_in(folder, &[]).await;
    assert_eq!(gateway.person("old").text("whoami").await, "ann");

    assert!(gateway.edit_file("ann.txt", "newer-token\r\n").await);

    assert_eq!(gateway.person("newer").text("whoami").await, "ann");
    assert_eq!(status(&gateway.person("old")).await, 401);
}

#[tokio::test]
async fn a_waiting_approval_is_for_whoever_has_the_role_now() {
    let gateway = Gateway::start(by_manager(&["add"], json!({}))).await;
    let ann = gateway.person("ann").with_tasks();
    let mike = gateway.person("mike");
    let started = ann.call("add", one_and_two()).await;
    let approval = mike.next_approval().await;

    let new_roles = json!({ "toolnexus": { "auth": { "roles": { "manager": ["bob"] } } } });
    gateway.edit(&by_manager(&["add"], new_roles)).await;

    assert_eq!(mike.decide(&approval, json!({ "ok": true })).await, 404);
    gateway.person("bob").approve_next().await;
    assert_eq!(ann.result_of(&started).await, "3");
}

#[tokio::test]
async fn a_call_that_is_declined_stays_so_if_its_rule_is_gone() {
    let gateway = Gateway::start(by_manager(&["add"], json!({}))).await;
    let ann = gateway.person("ann").with_tasks();
    let mike = gateway.person("mike");
    let started = ann.call("add", one_and_two()).await;
    let approval = mike.next_approval().await;

    gateway.edit(&config(json!({}))).await;

    assert_eq!(mike.decide(&approval, json!({ "ok": false })).await, 200);
    assert_has(ann.result_of(&started).await, &["declined"]);
    assert_eq!(
        ann.call("add", one_and_two()).await["content"][0]["text"],
        "3"
    );
}

#[tokio::test]
async fn an_approved_call_does_not_run_once_its_caller_has_lost_the_tool() {
    let gateway = Gateway::start(by_manager(&["add"], json!({}))).await;
    let ann = gateway.person("ann").with_tasks();
    let started = ann.call("add", one_and_two()).await;
    gateway.person("mike").next_approval().await;

    let rules = json!({ "toolnexus": { "access": [{ "callers": ["*"], "tools": ["whoami"] }] } });
    gateway.edit(&by_manager(&["add"], rules)).await;
    gateway.person("mike").approve_next().await;

    let params = json!({ "taskId": started["taskId"] });
    wait_until(async || ann.request("tasks/get", params.clone()).await["status"] != "working")
        .await;
    assert_has(ann.request("tasks/get", params).await, &["unknown tool"]);
    gateway
        .logged(&[r#""caller":"mike","tool":"add","outcome":"approved""#])
        .await;
    gateway
        .logged(&[r#""caller":"ann","tool":"add","outcome":"refused""#])
        .await;
}

#[tokio::test]
async fn an_approval_rule_and_a_rate_limit_apply_without_a_restart() {
    let gateway = Gateway::start(config(json!({}))).await;

    let limits = json!({ "toolnexus": { "limits": { "requestsPerSecond": 1 } } });
    gateway.edit(&by_manager(&["add"], limits)).await;

    let started = gateway
        .person("ann")
        .with_tasks()
        .call("add", one_and_two())
        .await;
    assert_eq!(started["resultType"], "task");
    wait_until(async || status(&gateway.person("bob")).await == 429).await;
}

#[tokio::test]
async fn the_task_of_a_caller_whose_token_is_removed_goes_on() {
    let gateway = Gateway::start(by_manager(&["add"], json!({}))).await;
    let bob = gateway.person("bob").with_tasks();
    bob.call("add", one_and_two()).await;
    gateway.person("mike").next_approval().await;

    let without_bob = json!({ "toolnexus": { "auth": { "tokens": { "bob": null } } } });
    gateway.edit(&by_manager(&["add"], without_bob)).await;
    assert_eq!(status(&bob).await, 401);
    gateway.person("mike").approve_next().await;

    gateway
        .logged(&[r#""caller":"bob","tool":"add","outcome":"done""#])
        .await;
}

#[tokio::test]
async fn a_task_that_waits_to_call_a_tool_fails_once_that_is_renamed() {
    let gateway = Gateway::start(by_manager(&["add"], json!({}))).await;
    let ann = gateway.person("ann").with_tasks();
    let started = ann.call("add", one_and_two()).await;
    gateway.person("mike").next_approval().await;

    let renamed = json!({ "toolnexus": { "overrides": { "add": { "name": "sum" } } } });
    gateway.edit(&by_manager(&["add"], renamed)).await;
    gateway.person("mike").approve_next().await;

    let params = json!({ "taskId": started["taskId"] });
    let task = async || ann.request("tasks/get", params.clone()).await;
    wait_until(async || task().await["status"] != "working").await;
    assert_has(task().await, &["unknown tool `add`"]);
}
