//! Tasks and calls in the console: an operator has everyone's, and any other caller only their own.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use toolnexus::{Approval, ApprovalRule, Audit, Server, Value, json};

use super::Console;
use crate::support::{MINUTE, assert_has, builder, http, mcp_and_a2a, serve, tokens, wait_until};

#[derive(Debug, PartialEq)]
struct AuditEntry {
    kind: &'static str,
    caller: Option<String>,
    outcome: &'static str,
}

/// A server on which Ann, an operator, and Bob each have a task that waits for an approval.
struct TwoTasks {
    _server: Server,
    ann: Console,
    bob: Console,
    /// Ann's task as an operation names it.
    anns_task: Value,
    bobs_task: Value,
    audit_log: Arc<Mutex<Vec<AuditEntry>>>,
}

impl TwoTasks {
    async fn start() -> Self {
        let audit_log = Arc::new(Mutex::new(Vec::new()));
        let recorded = audit_log.clone();
        let audit = Audit::to(move |event| {
            recorded.lock().unwrap().push(AuditEntry {
                kind: event.kind,
                caller: event.caller.map(str::to_owned),
                outcome: event.outcome,
            });
        });
        let app = mcp_and_a2a(builder())
            .console(true)
            .authenticate(tokens())
            .operator("ann")
            .audit(audit);
        let server = serve(app).await;

        let anns_task = start_waiting_task(&server, "ann").await;
        let bobs_task = start_waiting_task(&server, "bob").await;
        Self {
            ann: Console::of(&server, "ann"),
            bob: Console::of(&server, "bob"),
            _server: server,
            anns_task,
            bobs_task,
            audit_log,
        }
    }

    /// Has Ann approve Bob's task, and waits until it has completed.
    async fn approve_bobs_task_as_ann(&self) {
        self.ann.decide(&self.bobs_task, true).await;
        wait_until(async || self.bobs_timeline().await["task"]["state"] == "completed").await;
    }

    async fn bobs_timeline(&self) -> Value {
        self.bob.get_with("timeline", &self.bobs_task).await
    }
}

/// Has `caller` delete the record of their own name through the A2A bridge, and returns the task.
async fn start_waiting_task(server: &Server, caller: &str) -> Value {
    let console = Console::of(server, caller);
    console.call("delete", json!({ "id": caller })).await
}

/// Builds the body of the operation `answer` that approves one question of `task`.
fn approval(task: &Value, question_id: &Value) -> Value {
    let mut body = task.clone();
    body["answer"] = json!({ "id": question_id, "ok": true });
    body
}

#[tokio::test]
async fn only_an_operator_is_shown_the_tasks_of_other_callers() {
    let scene = TwoTasks::start().await;

    let shown_to_ann = scene.ann.get("tasks").await;
    let shown_to_bob = scene.bob.get("tasks").await;

    assert_eq!(shown_to_ann["tasks"].as_array().unwrap().len(), 2);
    assert_eq!(shown_to_bob["tasks"].as_array().unwrap().len(), 1);
}

/// Adds up the calls in each time slot of a call log's totals.
fn total_calls(log: &Value) -> u64 {
    let slots = log["totals"].as_array().unwrap().iter();
    slots.map(|slot| slot["calls"].as_u64().unwrap()).sum()
}

#[tokio::test]
async fn only_an_operator_is_shown_the_calls_of_other_callers() {
    let scene = TwoTasks::start().await;

    let shown_to_ann = scene.ann.get("calls").await;
    assert_eq!(shown_to_ann["calls"].as_array().unwrap().len(), 2);
    assert_eq!(total_calls(&shown_to_ann), 2);

    let shown_to_bob = scene.bob.get("calls").await;
    assert_eq!(shown_to_bob["calls"].as_array().unwrap().len(), 1);
    assert_eq!(total_calls(&shown_to_bob), 1);
}

#[tokio::test]
async fn a_caller_cannot_read_answer_or_cancel_the_task_of_another() {
    let scene = TwoTasks::start().await;
    let in_bobs_scope = json!({ "scope": scene.bobs_task["scope"], "id": scene.anns_task["id"] });

    for operation in ["timeline", "question", "answer", "cancel"] {
        for task in [&scene.anns_task, &in_bobs_scope] {
            let status = scene.bob.status(operation, task).await;
            assert_eq!(status, 404, "{operation} {task}");
        }
    }
}

#[tokio::test]
async fn an_answer_to_another_question_is_refused_and_leaves_the_task_waiting() {
    let scene = TwoTasks::start().await;

    let stale = approval(&scene.bobs_task, &json!("an earlier question"));
    assert_eq!(scene.ann.status("answer", &stale).await, 400);

    scene.approve_bobs_task_as_ann().await;
}

#[tokio::test]
async fn a_timeline_shows_the_result_but_not_the_salt() {
    let scene = TwoTasks::start().await;
    scene.approve_bobs_task_as_ann().await;

    let timeline = scene.bobs_timeline().await.to_string();

    assert_has(&timeline, &["deleted bob"]);
    // The journal of every run starts with a salt.
    assert!(!timeline.contains("salt"), "{timeline}");
}

#[tokio::test]
async fn an_operators_answer_is_audited_and_the_call_stays_its_callers() {
    let scene = TwoTasks::start().await;

    scene.approve_bobs_task_as_ann().await;

    let anns_answer = AuditEntry {
        kind: "operator",
        caller: Some("ann".to_owned()),
        outcome: "answered",
    };
    let bobs_call = AuditEntry {
        kind: "call",
        caller: Some("bob".to_owned()),
        outcome: "done",
    };
    let audit_log = scene.audit_log.lock().unwrap();
    assert!(audit_log.contains(&anns_answer), "{audit_log:?}");
    assert!(audit_log.contains(&bobs_call), "{audit_log:?}");
}

#[tokio::test]
async fn a_waiting_task_can_be_cancelled_but_a_completed_one_cannot() {
    let scene = TwoTasks::start().await;
    scene.approve_bobs_task_as_ann().await;

    assert_eq!(scene.bob.status("cancel", &scene.bobs_task).await, 409);
    assert_eq!(scene.ann.status("cancel", &scene.anns_task).await, 200);
}

#[tokio::test]
async fn a_declined_call_is_no_error_and_leaves_no_arguments_in_the_calls() {
    let scene = TwoTasks::start().await;

    scene.bob.decide(&scene.bobs_task, false).await;
    wait_until(async || total_calls(&scene.bob.get("calls").await) == 2).await;

    let log = scene.bob.get("calls").await;
    assert_eq!(log["calls"][0]["outcome"], "declined");
    assert_eq!(log["calls"][0]["error"], Value::Null);
    let slots = log["totals"].as_array().unwrap();
    assert!(slots.iter().all(|slot| slot["errors"] == 0), "{log}");
}

#[tokio::test]
async fn the_audit_and_the_metrics_count_a_declined_call_as_failed() {
    let scene = TwoTasks::start().await;

    scene.bob.decide(&scene.bobs_task, false).await;

    let bobs_call = AuditEntry {
        kind: "call",
        caller: Some("bob".to_owned()),
        outcome: "failed",
    };
    wait_until(async || scene.audit_log.lock().unwrap().contains(&bobs_call)).await;
    let request = http().get(format!("{}/metrics", scene.ann.url));
    let metrics = request.bearer_auth(&scene.ann.token).send().await.unwrap();
    let counted = r#"toolnexus_tool_calls_total{outcome="failed",source="native",tool="delete"} 1"#;
    assert_has(metrics.text().await.unwrap(), &[counted]);
}

#[tokio::test]
async fn the_calls_are_the_latest_hundred_with_the_totals_of_five_minutes() {
    let scene = TwoTasks::start().await;
    for _ in 0..99 {
        scene.bob.call("whoami", json!({})).await;
    }
    scene.bob.call("refuse", json!({})).await;

    let log = scene.ann.get("calls").await;

    let calls = log["calls"].as_array().unwrap();
    assert_eq!(calls.len(), 100);
    assert_eq!(calls[0]["tool"], "refuse");
    assert_eq!(calls[99]["tool"], "whoami");
    assert_eq!(total_calls(&log), 102);
    let span_ms = log["slots"].as_u64().unwrap() * log["slotMs"].as_u64().unwrap();
    assert_eq!(Duration::from_millis(span_ms), 5 * MINUTE);
}

#[tokio::test]
async fn an_expired_call_is_no_error_and_leaves_no_arguments_in_the_calls() {
    let at_once = ApprovalRule::tools(["add"]).within(Duration::from_millis(1));
    let app = mcp_and_a2a(builder().approval(Approval::rule(at_once)));
    let server = serve(app.console(true).authenticate(tokens())).await;
    let bob = Console::of(&server, "bob");

    bob.call("add", json!({ "a": 1, "b": 2 })).await;

    wait_until(async || bob.get("calls").await["calls"][0]["outcome"] == "expired").await;
    assert_eq!(bob.get("calls").await["calls"][0]["error"], Value::Null);
}

#[tokio::test]
async fn the_audit_and_the_metrics_count_an_expired_call_as_failed() {
    let at_once = ApprovalRule::tools(["add"]).within(Duration::from_millis(1));
    let app = mcp_and_a2a(builder().approval(Approval::rule(at_once)));
    let server = serve(app.console(true).authenticate(tokens()).operator("ann")).await;
    let ann = Console::of(&server, "ann");

    ann.call("add", json!({ "a": 1, "b": 2 })).await;

    let failed = json!({ "kind": "call", "outcome": "failed" });
    wait_until(async || ann.get_with("audit", &failed).await["records"][0]["tool"] == "add").await;
    let counted = r#"toolnexus_tool_calls_total{outcome="failed",source="native",tool="add"} 1"#;
    wait_until(async || {
        let request = http().get(format!("{}/metrics", ann.url));
        let metrics = request.bearer_auth(&ann.token).send().await.unwrap();
        metrics.text().await.unwrap().contains(counted)
    })
    .await;
}

#[tokio::test]
async fn the_calls_have_neither_the_arguments_nor_the_result_of_a_call() {
    let scene = TwoTasks::start().await;
    let task = scene.bob.call("delete", json!({ "id": "ledger" })).await;

    scene.bob.decide(&task, true).await;

    wait_until(async || scene.ann.get("calls").await["calls"][0]["outcome"] == "done").await;
    // The result is `deleted ledger`.
    let log = scene.ann.get("calls").await.to_string();
    assert!(!log.contains("ledger"), "{log}");
}
