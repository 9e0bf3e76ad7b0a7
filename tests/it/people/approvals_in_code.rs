//! Approvals by someone else that a tool, a handler or the model loop asks for.

use fixtures::store::CustomStore;
use toolnexus::a2a::TaskState;
use toolnexus::testing::ScriptedModel;
use toolnexus::{
    A2aProfile, Agent, App, Approval, ApprovalRule, BearerTokens, Caller, Client, Context, FnTool,
    Message, Server, TaskContext, ToolSpec, Toolkit, json,
};

use super::approvals::one_and_two;
use super::gateway::{Person, text};
use crate::a2a::task;
use crate::support::{assert_has, builder, mcp_and_a2a, serve, suspended, wait_until};

/// Serves `app` to Ann and to Mike, who is a manager.
async fn serve_to_staff(app: App) -> Server {
    let tokens = BearerTokens::new()
        .with("ann", "ann-token")
        .with("mike", "mike-token");
    serve(app.authenticate(tokens).role("manager", ["mike"])).await
}

fn refund() -> FnTool {
    FnTool::new(ToolSpec::new("refund", ""), async |_, cx: Context| {
        let approved = cx.approval("Refund?").by_role("manager").await?;
        Ok(format!("approved by {}", approved.by()))
    })
}

fn add_needs_a_manager() -> Approval {
    Approval::rule(ApprovalRule::tools(["add", "signed"]).by_role("manager"))
}

/// Sends a message to `agent` as Ann, has Mike approve, and returns the text of the finished task.
async fn send_and_approve(server: &Server, agent: &str) -> String {
    let client = Person::at(server.url(), "ann").agent(agent).await;
    let waiting = task(client.send(Message::user("go")).await);
    assert_eq!(waiting.state(), TaskState::AuthRequired);

    Person::at(server.url(), "mike").approve_next().await;
    wait_until(async || client.task(&waiting.id).await.unwrap().state().is_final()).await;
    client.task(&waiting.id).await.unwrap().text()
}

#[tokio::test]
async fn a_tool_learns_who_gave_the_approval_that_it_asked_for() {
    let server = serve_to_staff(mcp_and_a2a(Toolkit::builder().tool(refund()))).await;
    let ann = Person::at(server.url(), "ann");
    let mike = Person::at(server.url(), "mike");

    let (result, approval) = tokio::join!(
        ann.call("refund", json!({ "cents": 5 })),
        mike.approve_next()
    );

    assert_eq!(text(&result), "approved by mike");
    assert_eq!(approval["prompt"], "Refund?");
    assert_eq!(approval["tool"], "refund");
    assert_eq!(approval["arguments"], json!({ "cents": 5 }));
}

#[tokio::test]
async fn a_tool_learns_who_gave_the_approval_of_a_rule() {
    let signed = FnTool::new(ToolSpec::new("signed", ""), async |_, cx: Context| {
        Ok(cx.approvals()[0].by().to_owned())
    });
    let toolkit = builder().tool(signed).approval(add_needs_a_manager());
    let server = serve_to_staff(mcp_and_a2a(toolkit)).await;
    let ann = Person::at(server.url(), "ann");
    let mike = Person::at(server.url(), "mike");

    let (signature, _) = tokio::join!(ann.text("signed"), mike.approve_next());

    assert_eq!(signature, "mike");
}

#[tokio::test]
async fn a_handler_can_wait_for_a_named_caller() {
    let desk = Agent::new("Desk").handler(async |task: TaskContext| {
        let approved = task.approval("Go?").by_caller("mike").await?;
        Ok::<_, toolnexus::ToolError>(approved.by().to_owned())
    });
    let server = serve_to_staff(App::new(builder()).a2a(A2aProfile::new().agent(desk))).await;

    assert_eq!(send_and_approve(&server, "desk").await, "mike");
}

#[tokio::test]
async fn a_models_call_waits_for_the_manager_and_is_made_once() {
    let model = ScriptedModel::new()
        .call("add", one_and_two())
        .text("it is 3");
    let app = App::new(builder().approval(add_needs_a_manager()))
        .a2a(A2aProfile::new().agent(Agent::new("Clerk").tools_named(["add"])))
        .client(Client::with_provider(model.clone()));
    let server = serve_to_staff(app).await;

    assert_eq!(send_and_approve(&server, "clerk").await, "it is 3");
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn outside_a_server_only_an_answer_by_an_approver_counts() {
    let toolkit = builder()
        .approval(add_needs_a_manager())
        .build()
        .await
        .unwrap();
    let ann = Caller::named("ann").with_role("manager");
    let as_ann = || Context::default().with_caller(ann.clone());
    let mut suspension = suspended(toolkit.execute_with("add", one_and_two(), as_ann()).await);
    let yes = suspension.request().approve();

    for answer in [
        yes.clone(),
        yes.clone().by(&ann),
        yes.clone().by(&Caller::named("bob")),
    ] {
        assert_has(suspension.answer(answer).unwrap_err(), &["manager"]);
    }
    suspension
        .answer(yes.by(&Caller::named("mike").with_role("manager")))
        .unwrap();

    let outcome = toolkit
        .execute_with("add", one_and_two(), as_ann().resuming(suspension))
        .await;
    assert_eq!(outcome.text(), "3");
}

#[tokio::test]
async fn an_approver_by_scope_needs_every_scope() {
    let rule = ApprovalRule::tools(["add"])
        .by_scope("pay")
        .by_scope("sign");
    let toolkit = builder()
        .approval(Approval::rule(rule))
        .build()
        .await
        .unwrap();
    let suspension = suspended(toolkit.execute("add", one_and_two()).await);
    let approvers = suspension.request().approvers().unwrap();

    assert!(approvers.include(&Caller::named("mike").with_claim("scope", "sign pay")));
    assert!(!approvers.include(&Caller::named("mike").with_claim("scope", "pay")));
}

#[tokio::test]
async fn on_a_store_without_timers_a_call_that_needs_an_approver_fails_and_does_not_run() {
    let app = mcp_and_a2a(builder().approval(add_needs_a_manager()));
    let server = serve_to_staff(app.store(CustomStore::default())).await;

    let result = Person::at(server.url(), "ann")
        .call("add", one_and_two())
        .await;

    assert_eq!(result["isError"], true);
    assert_has(
        text(&result),
        &["the role `manager`", "a store with timers"],
    );
}

#[tokio::test]
async fn a_tool_that_calls_another_waits_for_the_approver_of_that_call() {
    let outer = FnTool::new(ToolSpec::new("outer", ""), async |_, cx: Context| {
        cx.call("add", one_and_two()).await
    });
    let toolkit = builder().tool(outer).approval(add_needs_a_manager());
    let server = serve_to_staff(mcp_and_a2a(toolkit)).await;
    let ann = Person::at(server.url(), "ann");
    let mike = Person::at(server.url(), "mike");

    let (sum, approval) = tokio::join!(ann.text("outer"), mike.approve_next());

    assert_eq!(sum, "3");
    assert_eq!(approval["tool"], "add");
}
