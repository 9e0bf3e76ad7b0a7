//! `perCaller` processes, and the questions that a shared server asks.

use futures_util::StreamExt as _;
use toolnexus::testing::ScriptedModel;
use toolnexus::{Caller, Client, Context, Message, Toolkit, Value, json};

use super::gateway::{Gateway, config, merge, text};
use crate::mcp::accept;
use crate::support::{FIXTURE, MOCK, assert_has, mock, suspended, with_timeout};
#[cfg(target_os = "linux")]
use crate::support::{is_running, wait_until};

/// A config whose server `up` has a process for each caller, with `more` merged into it.
fn per_caller(more: Value) -> Value {
    let mut config =
        config(json!({ "mcpServers": { "up": { "command": [MOCK], "perCaller": true } } }));
    merge(&mut config, more);
    config
}

#[tokio::test]
async fn each_caller_keeps_their_own_process_over_every_protocol() {
    let gateway = Gateway::start(per_caller(json!({}))).await;
    let ann = gateway.person("ann");
    let bob = gateway.person("bob");

    let (anns, anns_again, bobs) =
        tokio::join!(ann.text("up_pid"), ann.text("up_pid"), bob.text("up_pid"));

    assert_ne!(anns, bobs);
    assert_eq!(anns, anns_again);
    assert_eq!(
        text(&ann.call_as_legacy_client("up_pid", json!({})).await),
        anns
    );
    let bridge = bob.agent("tools").await;
    let over_a2a = bridge
        .send(Message::user(json!({ "tool": "up_pid" })))
        .await;
    assert_eq!(over_a2a.unwrap().text(), bobs);
}

#[tokio::test]
async fn a_toolkit_and_a_model_use_the_process_of_the_contexts_caller() {
    let toolkit = Toolkit::builder()
        .server(mock(&[]).per_caller())
        .build()
        .await
        .unwrap();
    let pid_of = async |name: &str| {
        let cx = Context::default().with_caller(Caller::named(name));
        toolkit.execute_with("up_pid", json!({}), cx).await.text()
    };
    let anns = pid_of("ann").await;
    let model = ScriptedModel::new().call("up_pid", json!({})).text("done");

    let client = Client::with_provider(model);
    let run = client
        .run("go", &toolkit)
        .caller(Caller::named("ann"))
        .await
        .unwrap();

    assert_has(format!("{:?}", run.messages), &[&anns]);
    assert_ne!(pid_of("bob").await, anns);
    toolkit.close().await;
}

#[tokio::test]
async fn a_tool_that_one_callers_process_adds_is_announced_and_shown_to_them_alone() {
    let gateway = Gateway::start(per_caller(json!({}))).await;
    let ann = gateway.person("ann");
    ann.text("up_pid").await;
    let changes = json!({ "notifications": { "toolsListChanged": true } });
    let mut notifications = ann.messages("subscriptions/listen", changes).await.skip(1);

    ann.text("up_grow").await;

    let change = with_timeout(notifications.next()).await.unwrap();
    assert_eq!(change["method"], "notifications/tools/list_changed");
    assert_eq!(ann.tools("up_extra").await, ["up_extra0"]);
    assert!(gateway.person("bob").tools("up_extra").await.is_empty());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_idle_process_ends_and_the_next_call_starts_another() {
    let gateway = Gateway::start(per_caller(
        json!({ "mcpServers": { "up": { "idleMs": 200 } } }),
    ))
    .await;
    let ann = gateway.person("ann");
    // This call takes longer than the process may be idle.
    assert_eq!(ann.text("up_slow").await, "slow but sure");
    let first = ann.text("up_pid").await;

    wait_until(async || !is_running(&first)).await;

    let second = ann.text("up_pid").await;
    assert!(second.parse::<u32>().is_ok() && second != first, "{second}");
}

#[tokio::test]
async fn a_crash_of_one_callers_process_leaves_the_others() {
    let gateway = Gateway::start(per_caller(json!({}))).await;
    let ann = gateway.person("ann");
    let bob = gateway.person("bob");
    let bobs = bob.text("up_pid").await;

    assert_has(ann.text("up_crash").await, &["the MCP server `up` failed"]);

    assert_eq!(bob.text("up_pid").await, bobs);
    let anns = ann.text("up_pid").await;
    assert!(anns.parse::<u32>().is_ok(), "{anns}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn at_the_limit_the_longest_idle_process_makes_room() {
    let gateway = Gateway::start(per_caller(
        json!({ "toolnexus": { "limits": { "callerSessions": 2 } } }),
    ))
    .await;
    let anns = gateway.person("ann").text("up_pid").await;
    let bobs = gateway.person("bob").text("up_pid").await;
    gateway.person("ann").text("up_pid").await;

    let mikes = gateway.person("mike").text("up_pid").await;

    assert_eq!(
        [&anns, &bobs, &mikes].map(|pid| is_running(pid)),
        [true, false, true]
    );
}

#[tokio::test]
async fn at_the_limit_a_caller_is_refused_while_every_process_is_in_use() {
    let gateway = Gateway::start(per_caller(
        json!({ "toolnexus": { "limits": { "callerSessions": 1 } } }),
    ))
    .await;
    let ann = gateway.person("ann").with_elicitation();
    let bob = gateway.person("bob");
    let asked = ann.call("up_ask", json!({})).await;

    assert_has(
        bob.text("up_pid").await,
        &["`toolnexus.limits.callerSessions`"],
    );

    let answered = ann
        .answer("up_ask", &asked, accept(json!({ "colour": "red" })))
        .await;
    assert_has(text(&answered), &["red"]);
    assert!(bob.text("up_pid").await.parse::<u32>().is_ok());
}

#[tokio::test]
async fn an_open_question_of_a_stateless_server_keeps_its_process_in_use() {
    let gateway = Gateway::start(per_caller(json!({
        "mcpServers": { "up": { "command": [FIXTURE, "--stdio"] } },
        "toolnexus": { "limits": { "callerSessions": 1 } },
    })))
    .await;
    let ann = gateway.person("ann").with_elicitation();
    let bob = gateway.person("bob");
    let asked = ann.call("up_enrol", json!({})).await;

    assert_has(bob.text("up_whoami").await, &["callerSessions"]);

    ann.answer("up_enrol", &asked, json!({ "action": "decline" }))
        .await;
    assert_eq!(bob.text("up_whoami").await, "anonymous");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn closing_the_toolkit_ends_the_process_of_each_caller() {
    let toolkit = Toolkit::builder()
        .server(mock(&[]).per_caller())
        .build()
        .await
        .unwrap();
    let cx = Context::default().with_caller(Caller::named("ann"));
    let pid = toolkit.execute_with("up_pid", json!({}), cx).await.text();
    assert!(is_running(&pid));

    toolkit.close().await;

    assert!(!is_running(&pid));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_reload_that_changes_the_entry_replaces_each_callers_process() {
    let gateway = Gateway::start(per_caller(json!({}))).await;
    let ann = gateway.person("ann");
    let old = ann.text("up_pid").await;

    gateway
        .edit(&per_caller(
            json!({ "mcpServers": { "up": { "env": { "VALUE": "new" } } } }),
        ))
        .await;

    wait_until(async || !is_running(&old)).await;
    assert_has(ann.text("up_env").await, &["new"]);
}

#[tokio::test]
async fn a_question_that_could_be_for_two_calls_is_declined_by_nobody() {
    let gateway = Gateway::start(config(
        json!({ "mcpServers": { "up": { "command": [MOCK] } } }),
    ))
    .await;
    let ann = gateway.person("ann").with_elicitation();
    // Ann's call stays open on the server while she has not answered.
    ann.call("up_ask", json!({})).await;

    let result = gateway
        .person("bob")
        .with_elicitation()
        .text("up_ask")
        .await;

    assert!(!result.contains(r#""decline""#), "{result}");
    assert_has(result, &["nobody saw or declined", "serial", "perCaller"]);
    gateway
        .logged(&["nobody was asked", "`up`", "serial", "perCaller"])
        .await;
}

#[tokio::test]
async fn a_question_for_a_client_that_cannot_be_asked_is_declined_by_nobody() {
    let gateway = Gateway::start(per_caller(json!({}))).await;

    let result = gateway.person("ann").text("up_ask").await;

    assert!(!result.contains(r#""decline""#), "{result}");
    assert_has(
        result,
        &[
            "nobody saw or declined",
            "a client that supports",
            "elicitation",
        ],
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn by_default_a_callers_process_stops_after_15_idle_minutes() {
    use crate::support::{MINUTE, skip_time};

    let builder = Toolkit::builder().server(mock(&[]).per_caller());
    let toolkit = builder.build().await.unwrap();
    let pid = async || {
        let cx = Context::default().with_caller(Caller::named("ann"));
        toolkit.execute_with("up_pid", json!({}), cx).await.text()
    };
    let first = pid().await;
    assert!(is_running(&first), "{first}");

    skip_time(14 * MINUTE).await;
    assert_eq!(pid().await, first);

    skip_time(15 * MINUTE).await;
    wait_until(async || !is_running(&first)).await;
}

#[tokio::test]
async fn with_serial_only_each_callers_own_calls_wait_and_that_counts_against_the_timeout() {
    let server = mock(&[]).per_caller().serial();
    let builder = Toolkit::builder().server(server).attended();
    let toolkit = builder.build().await.unwrap();
    let call = |name: &str, tool| {
        let cx = Context::default().with_caller(Caller::named(name));
        toolkit.execute_with(tool, json!({}), cx)
    };
    let _question = suspended(call("ann", "up_ask").await);

    let bobs = call("bob", "up_pid").await.text();
    tokio::time::pause();
    let anns = call("ann", "up_pid").await.text();

    assert!(bobs.parse::<u32>().is_ok(), "{bobs}");
    assert_has(anns, &["timed out", "30s"]);
}

#[tokio::test]
async fn each_callers_process_has_the_environment_of_the_entry() {
    let entry = json!({ "mcpServers": { "up": { "env": { "VALUE": "for-all" } } } });
    let gateway = Gateway::start(per_caller(entry)).await;

    for name in ["ann", "bob"] {
        assert_has(gateway.person(name).text("up_env").await, &["for-all"]);
    }
}

#[tokio::test]
async fn each_replica_has_its_own_limit_of_processes() {
    let settings = json!({ "store": "sqlite:tasks.db", "limits": { "callerSessions": 1 } });
    let first = Gateway::start(per_caller(json!({ "toolnexus": settings }))).await;
    let second = first.replica().await;
    let ann = first.person("ann").with_elicitation();
    ann.call("up_ask", json!({})).await;

    let on_first = first.person("bob").text("up_pid").await;
    let on_second = second.person("bob").text("up_pid").await;

    assert_has(on_first, &["callerSessions"]);
    assert!(on_second.parse::<u32>().is_ok(), "{on_second}");
}
