//! Approval rules that name someone else, over each protocol.

use futures_util::StreamExt as _;
use toolnexus::a2a::TaskState;
use toolnexus::{Message, Value, json};

use super::gateway::{Gateway, Person, config, end_of, merge, text};
use crate::a2a::task;
use crate::mcp::modern;
use crate::support::{
    MINUTE, MOCK, assert_has, builder, events, http, mcp_and_a2a, serve, skip_time, spawn, tokens,
    wait_until, with_timeout,
};

/// A config in which a manager approves each call of `tools`.
pub(super) fn by_manager(tools: &[&str], more: Value) -> Value {
    let rule = json!({ "tools": tools, "by": { "roles": ["manager"] } });
    let mut config = config(json!({ "toolnexus": { "approval": { "rules": [rule] } } }));
    merge(&mut config, more);
    config
}

pub(super) fn one_and_two() -> Value {
    json!({ "a": 1, "b": 2 })
}

fn add_over_a2a() -> Message {
    Message::user(json!({ "tool": "add", "arguments": one_and_two() }))
}

async fn gateway() -> Gateway {
    Gateway::start(by_manager(&["add"], json!({}))).await
}

#[tokio::test]
async fn an_mcp_task_goes_on_by_itself_once_a_manager_approves() {
    let gateway = gateway().await;
    let ann = gateway.person("ann").with_tasks();
    let started = ann.call("add", one_and_two()).await;

    let approval = gateway.person("mike").approve_next().await;

    assert_eq!(ann.result_of(&started).await, "3");
    let mut keys: Vec<_> = approval.as_object().unwrap().keys().collect();
    keys.sort();
    assert_eq!(
        keys,
        [
            "arguments",
            "createdAt",
            "expiresAt",
            "id",
            "prompt",
            "requester",
            "tool"
        ]
    );
    assert_eq!(approval["requester"], "ann");
    assert_eq!(approval["tool"], "add");
    assert_eq!(approval["arguments"], one_and_two());
    assert_eq!(gateway.person("mia").approvals().await, [] as [Value; 0]);
}

#[tokio::test]
async fn the_call_of_a_client_without_tasks_is_held_until_the_decision() {
    let gateway = gateway().await;
    let ann = gateway.person("ann");
    let mike = gateway.person("mike");

    let (modern, _) = tokio::join!(ann.call("add", one_and_two()), mike.approve_next());
    let (legacy, _) = tokio::join!(
        ann.call_as_legacy_client("add", one_and_two()),
        mike.approve_next()
    );

    assert_eq!(text(&modern), "3");
    assert_eq!(text(&legacy), "3");
}

#[tokio::test]
async fn a_held_call_reports_whose_approval_it_waits_for() {
    let gateway = gateway().await;
    let params =
        json!({ "name": "add", "arguments": one_and_two(), "_meta": { "progressToken": 7 } });

    let mut messages = gateway.person("ann").messages("tools/call", params).await;

    let report = with_timeout(messages.next()).await.unwrap();
    assert_has(&report["params"]["message"], &["the role `manager`"]);
    gateway.person("mike").approve_next().await;
    assert_eq!(text(&end_of(messages).await), "3");
}

#[tokio::test]
async fn an_a2a_task_is_auth_required_and_its_requester_cannot_answer_it() {
    let gateway = gateway().await;
    let bridge = gateway.person("mike").agent("tools").await;

    let waiting = task(bridge.send(add_over_a2a()).await);

    assert_eq!(waiting.state(), TaskState::AuthRequired);
    let own_answer = bridge.send(Message::user("yes").in_task(&waiting.id)).await;
    assert_has(own_answer.unwrap_err(), &["manager"]);
    gateway
        .logged(&[
            r#""kind":"approval","caller":"mike","tool":"add","outcome":"refused""#,
            r#""requester":"mike""#,
        ])
        .await;
    gateway.person("mia").approve_next().await;
    wait_until(async || bridge.task(&waiting.id).await.unwrap().state().is_final()).await;
    assert_eq!(bridge.task(&waiting.id).await.unwrap().text(), "3");
}

#[tokio::test]
async fn neither_the_requester_nor_someone_without_the_role_can_decide() {
    let gateway = gateway().await;
    let mike = gateway.person("mike").with_tasks();
    let bob = gateway.person("bob");
    mike.call("add", one_and_two()).await;
    let approval = gateway.person("mia").next_approval().await;

    assert_eq!(mike.decide(&approval, json!({ "ok": true })).await, 403);
    assert_eq!(bob.decide(&approval, json!({ "ok": true })).await, 404);

    assert!(mike.approvals().await.is_empty() && bob.approvals().await.is_empty());
    assert_eq!(gateway.person("mia").approvals().await, [approval]);
    gateway
        .logged(&[
            r#""caller":"bob","tool":"add","outcome":"refused""#,
            r#""requester":"mike""#,
        ])
        .await;
}

#[tokio::test]
async fn an_operator_without_the_role_cannot_approve_in_the_console() {
    let gateway = Gateway::start(by_manager(
        &["add"],
        json!({ "toolnexus": { "operators": { "callers": ["bob"] } } }),
    ))
    .await;
    let bridge = gateway.person("ann").agent("tools").await;
    let waiting = task(bridge.send(add_over_a2a()).await);

    let scope = json!({ "caller": "ann", "agent": "tools" });
    let about = json!({ "id": waiting.id, "scope": scope, "answer": "yes" });
    let refusal = gateway.person("bob").in_console("answer", about).await;

    assert_has(refusal, &["manager"]);
    assert_eq!(gateway.person("mike").approvals().await.len(), 1);
    gateway
        .logged(&[
            r#""kind":"approval","caller":"bob","tool":"add","outcome":"refused""#,
            r#""requester":"ann""#,
        ])
        .await;
}

#[tokio::test]
async fn a_refusal_reaches_the_requester_with_its_reason_and_its_author() {
    let gateway = gateway().await;
    let ann = gateway.person("ann").with_tasks();
    let mike = gateway.person("mike");
    let started = ann.call("add", one_and_two()).await;

    let refusal = json!({ "ok": false, "reason": "too much" });
    assert_eq!(mike.decide(&mike.next_approval().await, refusal).await, 200);

    assert_has(
        ann.result_of(&started).await,
        &["declined", "mike", "too much"],
    );
}

#[tokio::test]
async fn the_first_decision_counts_and_may_be_sent_twice() {
    let gateway = gateway().await;
    let ann = gateway.person("ann").with_tasks();
    let mike = gateway.person("mike");
    let started = ann.call("add", one_and_two()).await;
    let approval = mike.approve_next().await;

    assert_eq!(mike.decide(&approval, json!({ "ok": true })).await, 200);
    assert_eq!(mike.decide(&approval, json!({ "ok": false })).await, 409);
    assert_eq!(
        gateway
            .person("mia")
            .decide(&approval, json!({ "ok": false }))
            .await,
        409
    );
    assert_eq!(ann.result_of(&started).await, "3");
}

#[tokio::test]
async fn a_decision_covers_one_call_with_its_exact_arguments() {
    let gateway = gateway().await;
    let ann = gateway.person("ann").with_tasks();
    let mike = gateway.person("mike");
    let first = ann.call("add", one_and_two()).await;
    mike.approve_next().await;
    ann.result_of(&first).await;

    for arguments in [one_and_two(), json!({ "a": 1, "b": 2000 })] {
        let started = ann.call("add", arguments.clone()).await;
        let approval = mike.next_approval().await;
        assert_eq!(approval["arguments"], arguments);
        mike.decide(&approval, json!({ "ok": false })).await;
        assert_has(ann.result_of(&started).await, &["declined"]);
    }
}

#[tokio::test]
async fn a_body_that_is_no_decision_changes_nothing() {
    let gateway = gateway().await;
    let mike = gateway.person("mike");
    gateway
        .person("ann")
        .with_tasks()
        .call("add", one_and_two())
        .await;
    let approval = mike.next_approval().await;

    for body in [
        json!({}),
        json!({ "ok": "yes" }),
        json!({ "ok": true, "arguments": {} }),
        json!(true),
    ] {
        assert_eq!(mike.decide(&approval, body.clone()).await, 400, "{body}");
    }
    assert_eq!(mike.approvals().await, [approval]);
}

#[tokio::test]
async fn approvals_are_listed_oldest_first_in_pages() {
    let gateway = gateway().await;
    let ann = gateway.person("ann").with_tasks();
    let mike = gateway.person("mike");
    for number in 0..5 {
        ann.call("add", json!({ "a": number, "b": 0 })).await;
        wait_until(async || mike.approvals().await.len() > number).await;
    }

    let mut pages = Vec::new();
    let mut path = "/approvals?limit=2".to_owned();
    loop {
        let (_, page) = mike.get(&path).await;
        let approvals = page["approvals"].as_array().unwrap().iter();
        pages.push(
            approvals
                .map(|approval| approval["arguments"]["a"].clone())
                .collect::<Value>(),
        );
        let Some(cursor) = page["nextCursor"].as_str() else {
            break;
        };
        path = format!("/approvals?limit=2&cursor={cursor}");
    }

    assert_eq!(Value::from(pages), json!([[0, 1], [2, 3], [4]]));
}

#[tokio::test]
async fn an_approval_expires_and_can_then_not_be_given() {
    let rule = json!({ "tools": ["add"], "by": { "callers": ["bob"] }, "withinMs": 1500 });
    let gateway = Gateway::start(config(
        json!({ "toolnexus": { "approval": { "rules": [rule] } } }),
    ))
    .await;
    let ann = gateway.person("ann").with_tasks();
    let bob = gateway.person("bob");
    let started = ann.call("add", one_and_two()).await;
    let approval = bob.next_approval().await;

    assert_has(ann.result_of(&started).await, &["expired"]);

    assert_eq!(bob.decide(&approval, json!({ "ok": true })).await, 410);
    assert!(bob.approvals().await.is_empty());
}

#[tokio::test]
async fn a_cancelled_task_takes_its_approval_with_it() {
    let gateway = gateway().await;
    let mike = gateway.person("mike");
    let bridge = gateway.person("ann").agent("tools").await;
    let waiting = task(bridge.send(add_over_a2a()).await);
    let approval = mike.next_approval().await;

    bridge.cancel(&waiting.id).await.unwrap();

    assert!(mike.approvals().await.is_empty());
    assert_eq!(mike.decide(&approval, json!({ "ok": true })).await, 404);
}

#[tokio::test]
async fn each_rule_that_matches_needs_its_own_approver() {
    let rules = json!([
        { "tools": ["add"], "by": { "roles": ["manager"] } },
        { "tools": ["a*"], "by": { "callers": ["bob"] } },
    ]);
    let gateway = Gateway::start(config(
        json!({ "toolnexus": { "approval": { "rules": rules } } }),
    ))
    .await;
    let ann = gateway.person("ann").with_tasks();
    let started = ann.call("add", one_and_two()).await;

    gateway.person("mike").approve_next().await;
    gateway.person("bob").approve_next().await;

    assert_eq!(ann.result_of(&started).await, "3");
}

#[tokio::test]
async fn a_long_value_is_shortened_and_every_argument_is_shown() {
    let servers = json!({ "mcpServers": { "up": { "command": [MOCK] } } });
    let gateway = Gateway::start(by_manager(&["up_pid"], servers)).await;
    let arguments = json!({ "content": "x".repeat(3000), "path": "/etc/passwd" });
    gateway
        .person("ann")
        .with_tasks()
        .call("up_pid", arguments.clone())
        .await;

    let approval = gateway.person("mike").next_approval().await;

    let prompt = approval["prompt"].as_str().unwrap();
    assert_has(prompt, &["/etc/passwd", "shortened"]);
    assert!(prompt.len() < 2000, "{prompt}");
    assert_eq!(approval["arguments"], arguments);
}

#[tokio::test]
async fn a_character_that_would_reverse_the_prompt_is_shown_as_its_escape() {
    let gateway = gateway().await;
    gateway
        .person("ann")
        .with_tasks()
        .call("add", json!({ "a": "x\u{202e}txt.exe" }))
        .await;

    let approval = gateway.person("mike").next_approval().await;

    assert_eq!(
        approval["prompt"],
        r#"Allow `add` with {"a":"x\u202etxt.exe"}?"#
    );
}

#[tokio::test]
async fn the_command_call_cannot_wait_for_an_approver_and_records_no_decision() {
    let gateway = gateway().await;

    let ended = gateway
        .run(&[
            "call",
            "add",
            "--args",
            r#"{"a":1,"b":2}"#,
            "--caller",
            "ann",
        ])
        .await;

    assert_eq!(ended.status, 1);
    assert_has(ended.stdout, &["nobody was asked", "manager"]);
    assert!(!ended.stderr.contains("declined"), "{}", ended.stderr);
}

#[tokio::test]
async fn a_servers_tool_without_hints_is_destructive_and_the_programs_own_is_not() {
    let gateway = Gateway::start(config(json!({
        "mcpServers": { "up": { "command": [MOCK] } },
        "toolnexus": { "approval": { "destructive": true } },
    })))
    .await;
    let ann = gateway.person("ann").with_elicitation();

    assert_eq!(
        ann.call("up_pid", json!({})).await["resultType"],
        "input_required"
    );
    assert_eq!(ann.text("whoami").await, "ann");
}

#[tokio::test]
async fn the_audit_and_the_timeline_name_who_decided() {
    let gateway = gateway().await;
    let ann = gateway.person("ann");
    let waiting = task(ann.agent("tools").await.send(add_over_a2a()).await);

    gateway.person("mike").approve_next().await;

    let decision = r#""kind":"approval","caller":"mike","tool":"add","outcome":"approved""#;
    gateway.logged(&[decision, r#""requester":"ann""#]).await;
    let about = json!({ "id": waiting.id, "scope": { "caller": "ann", "agent": "tools" } });
    let timeline = ann.in_console("timeline", about).await;
    assert_has(timeline, &[r#""by":"mike""#]);
}

#[tokio::test]
async fn a_rule_without_approvers_asks_the_requester() {
    let approval = json!({ "rules": [{ "tools": ["add"] }] });
    let gateway = Gateway::start(config(json!({ "toolnexus": { "approval": approval } }))).await;
    let ann = gateway.person("ann").with_elicitation();

    let asked = ann.call("add", one_and_two()).await;

    assert_eq!(asked["resultType"], "input_required");
}

#[tokio::test]
async fn the_requester_is_not_asked_as_well_if_a_rule_names_approvers() {
    let own_yes = json!({ "toolnexus": { "approval": { "tools": ["add"] } } });
    let gateway = Gateway::start(by_manager(&["add"], own_yes)).await;
    let ann = gateway.person("ann").with_elicitation();
    let mike = gateway.person("mike");

    let (result, _) = tokio::join!(ann.call("add", one_and_two()), mike.approve_next());

    assert_eq!(text(&result), "3");
}

#[tokio::test]
async fn one_person_may_give_the_approvals_of_two_rules() {
    let rules = json!([
        { "tools": ["add"], "by": { "roles": ["manager"] } },
        { "tools": ["add"], "by": { "callers": ["mike"] } },
    ]);
    let approval = json!({ "rules": rules });
    let gateway = Gateway::start(config(json!({ "toolnexus": { "approval": approval } }))).await;
    let ann = gateway.person("ann").with_tasks();
    let mike = gateway.person("mike");
    let started = ann.call("add", one_and_two()).await;

    let first = mike.approve_next().await;
    let second = mike.approve_next().await;

    assert_ne!(first["id"], second["id"]);
    assert_eq!(ann.result_of(&started).await, "3");
}

#[tokio::test]
async fn without_a_time_limit_an_approval_expires_with_the_retention_of_tasks() {
    for (store, limit) in [
        ("memory", "retentionMs"),
        ("sqlite:tasks.db", "storeRetentionMs"),
    ] {
        let settings = json!({ "store": store, "limits": { limit: 7_200_000 } });
        let gateway = Gateway::start(by_manager(&["add"], json!({ "toolnexus": settings }))).await;
        let ann = gateway.person("ann").with_tasks();
        ann.call("add", one_and_two()).await;

        let approval = gateway.person("mike").next_approval().await;

        let time = |key: &str| approval[key].as_str().unwrap().parse::<jiff::Timestamp>();
        let seconds =
            time("expiresAt").unwrap().as_second() - time("createdAt").unwrap().as_second();
        assert!((7_100..=7_300).contains(&seconds), "{store}: {approval}");
    }
}

#[tokio::test]
async fn a_held_call_whose_connection_is_lost_still_runs_once_it_is_approved() {
    let gateway = gateway().await;
    let params =
        json!({ "name": "add", "arguments": one_and_two(), "_meta": { "progressToken": 7 } });
    let mut messages = gateway.person("ann").messages("tools/call", params).await;
    with_timeout(messages.next()).await.unwrap();

    drop(messages);
    gateway.person("mike").approve_next().await;

    gateway
        .logged(&[r#""caller":"ann","tool":"add","outcome":"done""#])
        .await;
}

#[tokio::test]
async fn an_approver_needs_no_access_rule() {
    let only_ann = json!({ "toolnexus": { "access": [{ "callers": ["ann"], "tools": ["add"] }] } });
    let gateway = Gateway::start(by_manager(&["add"], only_ann)).await;
    let ann = gateway.person("ann").with_tasks();
    let started = ann.call("add", one_and_two()).await;

    gateway.person("mike").approve_next().await;

    assert_eq!(ann.result_of(&started).await, "3");
}

#[tokio::test]
async fn a_router_of_your_own_has_the_approvals_only_if_its_app_has_a_use_for_them() {
    let app = || mcp_and_a2a(builder()).authenticate(tokens());
    for (app, expected) in [
        (app(), 404),
        (app().role("manager", ["ann"]), 200),
        (app().serve_approvals(), 200),
    ] {
        let url = spawn(app.router().await.unwrap()).await;

        let request = http().get(format!("{url}/approvals"));
        let response = request.bearer_auth("ann-token").send().await.unwrap();

        assert_eq!(response.status(), expected);
    }
}

#[tokio::test]
async fn a_held_call_reports_progress_every_ten_seconds() {
    let config = by_manager(&["add"], json!({}));
    let server = serve(mcp_and_a2a(builder().config(config))).await;
    let params =
        json!({ "name": "add", "arguments": one_and_two(), "_meta": { "progressToken": 7 } });
    let call = modern(server.url(), "tools/call", params).bearer_auth("ann-token");
    let mut messages = events(call.timeout(60 * MINUTE).send().await.unwrap());
    with_timeout(messages.next()).await.unwrap();

    skip_time(MINUTE).await;
    Person::at(server.url(), "mike").approve_next().await;

    let rest: Vec<_> = with_timeout(messages.collect()).await;
    let is_report = |message: &&Value| message["method"] == "notifications/progress";
    assert!(rest.iter().filter(is_report).count() >= 6, "{rest:#?}");
}
