//! What the audit and the metrics have of a call that must become a task to wait for an approver.

use std::sync::{Arc, Mutex};

use fixtures::store::CustomStore;
use fixtures::tools::hang;
use toolnexus::{
    App, Approval, ApprovalRule, Audit, Context, FnTool, Limits, Message, Metric, Outcome, Server,
    SqlStore, ToolError, ToolHooks, ToolSpec, Toolkit, ToolkitBuilder, async_trait, json,
};

use super::approvals::one_and_two;
use super::gateway::{Person, text};
use crate::stores::execute;
use crate::support::{assert_has, builder, mcp_and_a2a, serve, suspended, tokens, wait_until};

/// Records the calls of `add`, which Bob must approve.
#[derive(Clone, Default)]
struct Record {
    outcomes: Arc<Mutex<Vec<String>>>,
    metrics: Arc<Mutex<usize>>,
}

impl Record {
    fn app(&self, toolkit: ToolkitBuilder) -> App {
        let Self { outcomes, metrics } = self.clone();
        let rule = ApprovalRule::tools(["add"]).by_caller("bob");
        let toolkit = toolkit
            .approval(Approval::rule(rule))
            .on_metric(move |metric| {
                if matches!(metric, Metric::ToolCall { tool, .. } if tool.name() == "add") {
                    *metrics.lock().unwrap() += 1;
                }
            });
        let audit = Audit::to(move |event| {
            if event.kind == "call" && event.tool == "add" {
                outcomes.lock().unwrap().push(event.outcome.to_owned());
            }
        });
        mcp_and_a2a(toolkit).authenticate(tokens()).audit(audit)
    }

    /// Asserts that the audit has these outcomes, and that there is a metric for each.
    async fn assert_outcomes(&self, expected: &[&str]) {
        wait_until(async || *self.metrics.lock().unwrap() >= expected.len()).await;
        assert_eq!(*self.outcomes.lock().unwrap(), expected);
        assert_eq!(*self.metrics.lock().unwrap(), expected.len());
    }
}

async fn add_as_ann(server: &Server) -> String {
    text(
        &Person::at(server.url(), "ann")
            .call("add", one_and_two())
            .await,
    )
}

/// Serves with room for one running and one waiting task, and has Bob start `tasks` that never end.
async fn serve_busy(record: &Record, toolkit: ToolkitBuilder, tasks: usize) -> Server {
    let mut limits = Limits::default();
    limits.running_tasks = 1;
    limits.waiting_tasks = 1;
    limits.caller_share = 100;
    let server = serve(record.app(toolkit.limits(limits))).await;

    let bob = Person::at(server.url(), "bob").sending("a2a-version", "1.0");
    for _ in 0..tasks {
        let message = Message::user(json!({ "tool": "hang" }));
        let body = json!({ "message": message, "configuration": { "returnImmediately": true } });
        let (status, body) = bob.post("/a2a/tools/message:send", body).await;
        assert_eq!(status, 200, "{body}");
    }
    server
}

#[tokio::test]
async fn a_call_is_suspended_as_it_becomes_a_task_and_again_as_that_task_asks() {
    let record = Record::default();
    let server = serve(record.app(builder())).await;
    let bob = Person::at(server.url(), "bob");

    tokio::join!(add_as_ann(&server), bob.approve_next());

    let expected = ["suspended", "suspended", "done"];
    record.assert_outcomes(&expected).await;
}

#[tokio::test]
async fn a_call_of_a_durable_tool_whose_task_is_refused_has_no_event() {
    let record = Record::default();
    let add = FnTool::new(ToolSpec::new("add", "").durable(), async |_, _| Ok(3));
    let server = serve_busy(&record, Toolkit::builder().function(hang).tool(add), 2).await;

    assert_has(add_as_ann(&server).await, &["waitingTasks"]);

    record.assert_outcomes(&[]).await;
}

#[tokio::test]
async fn a_call_whose_task_is_refused_by_a_limit_is_audited() {
    let record = Record::default();
    let server = serve_busy(&record, builder(), 2).await;

    assert_has(add_as_ann(&server).await, &["waitingTasks"]);

    record.assert_outcomes(&["suspended"]).await;
}

#[tokio::test]
async fn a_call_whose_task_is_cancelled_before_its_turn_is_audited() {
    let record = Record::default();
    let server = serve_busy(&record, builder(), 1).await;
    let ann = Person::at(server.url(), "ann").with_tasks();
    let task = json!({ "taskId": ann.call("add", one_and_two()).await["taskId"] });

    ann.request("tasks/cancel", task.clone()).await;

    wait_until(async || ann.request("tasks/get", task.clone()).await["status"] == "cancelled")
        .await;
    record.assert_outcomes(&["suspended"]).await;
}

#[tokio::test]
async fn a_call_whose_task_cannot_be_stored_is_audited() {
    let record = Record::default();
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}/tasks.db", folder.path().display());
    let store = SqlStore::open(&url).await.unwrap();
    let server = serve(record.app(builder()).store(store)).await;
    let outage = "CREATE TRIGGER outage BEFORE INSERT ON toolnexus_tasks \
                  BEGIN SELECT RAISE(ABORT, 'down'); END";
    execute(&url, outage).await;

    assert_has(add_as_ann(&server).await, &["store"]);

    record.assert_outcomes(&["suspended"]).await;
}

#[tokio::test]
async fn on_a_store_without_timers_the_call_is_audited_as_suspended() {
    let record = Record::default();
    let server = serve(record.app(builder()).store(CustomStore::default())).await;

    assert_has(add_as_ann(&server).await, &["a store with timers"]);

    record.assert_outcomes(&["suspended"]).await;
}

#[tokio::test]
async fn a_call_by_another_tool_is_audited_in_the_same_way() {
    let record = Record::default();
    let outer = FnTool::new(ToolSpec::new("outer", ""), async |_, cx: Context| {
        cx.call("add", one_and_two()).await
    });
    let server = serve(record.app(builder().tool(outer))).await;
    let [ann, bob] = ["ann", "bob"].map(|name| Person::at(server.url(), name));

    tokio::join!(ann.text("outer"), bob.approve_next());

    let expected = ["suspended", "suspended", "done"];
    record.assert_outcomes(&expected).await;
}

#[tokio::test]
async fn a_call_on_the_services_own_toolkit_has_a_metric_and_no_event() {
    let record = Record::default();
    let service = record.app(builder()).build().await.unwrap();

    let _ = suspended(service.toolkit().execute("add", one_and_two()).await);

    assert_eq!(*record.metrics.lock().unwrap(), 1);
    assert!(record.outcomes.lock().unwrap().is_empty());
}

/// Turns every outcome into an error.
struct Refusing;

#[async_trait]
impl ToolHooks for Refusing {
    async fn after(&self, _: &ToolSpec, outcome: &mut Outcome, _: &Context) {
        *outcome = Outcome::Failed(ToolError::new("not today"));
    }
}

#[tokio::test]
async fn a_call_that_a_hook_keeps_from_waiting_is_audited_as_failed() {
    let record = Record::default();
    let server = serve(record.app(builder().hooks(Refusing))).await;

    assert_has(add_as_ann(&server).await, &["not today"]);

    record.assert_outcomes(&["failed"]).await;
}
