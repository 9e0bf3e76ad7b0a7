//! Whose use each budget counts, and which models it needs a price for.

use futures_util::StreamExt as _;
use toolnexus::a2a::StreamEvent;
use toolnexus::llm::{Budget, Limit, Status};
use toolnexus::testing::{ScriptedModel, Simulation};
use toolnexus::{A2aProfile, Agent, App, Caller, Message, TaskContext, ToolError, json};

use super::budgets::{Spender, assert_stopped, desk_of};
use super::helpers::client_of;
use crate::a2a::task;
use crate::support::{assert_has, builder};

#[tokio::test]
async fn the_calls_of_a_member_count_against_the_run_of_its_leader() {
    let model = ScriptedModel::new()
        .call("helper", json!({ "task": "Go." }))
        .call("whoami", json!({}))
        .text("Helped.")
        .call("whoami", json!({}))
        .text("Done.");
    let helper = Agent::new("Helper").tools_named(["whoami"]).into_tool();
    let toolkit = builder().tool(helper).build().await.unwrap();

    let result = client_of(&model)
        .max_tool_calls(2)
        .run("hi", &toolkit)
        .await;

    assert_eq!(result.unwrap().status, Status::Incomplete(Limit::ToolCalls));
}

#[tokio::test]
async fn the_tokens_of_a_member_count_against_the_budgets_of_the_task_and_of_the_day() {
    // The leader's two replies would fit, but the member's comes between them.
    let budget = Budget::new().tokens(200);
    for (app, cause) in [
        (
            Spender::default().app().task_budget(budget),
            "the task reached",
        ),
        (Spender::default().app().daily_budget(budget), "for today"),
    ] {
        let service = app.build().await.unwrap();

        let ended = task(desk_of(&service).await.send("helper").await);

        assert_stopped(&ended, cause);
    }
}

#[tokio::test]
async fn a_callers_budget_of_the_config_replaces_that_of_the_code() {
    let app = || {
        let budgets = json!({ "callers": { "ann": { "tokens": 1000 } } });
        App::new(builder().config(json!({ "toolnexus": { "budgets": budgets } })))
            .a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk")))
            .client(Spender::default().client())
            .daily_budget_for("ann", Budget::new().tool_calls(0))
    };
    let mut simulation = Simulation::start(app).await.unwrap();
    simulation.set_caller(Caller::named("ann"));

    let ended = simulation.send("desk", "whoami").await.unwrap();

    assert_eq!(ended.text(), "Done.");
}

#[tokio::test]
async fn a_cost_in_the_budget_of_a_task_or_a_day_needs_a_price_for_each_model_of_the_app() {
    let unpriced = || client_of(&ScriptedModel::new());
    let app = || Spender::default().app();
    for limit in [App::task_budget, App::daily_budget] {
        let own = Agent::new("Own").client(unpriced());
        for app in [
            app().client(unpriced()),
            app().client(Spender::default().client().fallback(unpriced())),
            app().model("fast", unpriced()),
            app().a2a(A2aProfile::new().agent(own)),
        ] {
            let built = limit(app, Budget::new().cost(1.0)).build().await;

            assert_has(built.unwrap_err(), &["has no price"]);
        }
    }
}

#[tokio::test]
async fn the_price_of_a_handlers_own_client_is_checked_before_its_first_request() {
    let model = ScriptedModel::new().text("Done.");
    let client = client_of(&model);
    let handler = move |task: TaskContext| {
        let run = client.run("hi", task.toolkit());
        async move { Ok::<_, ToolError>(run.await?.text) }
    };
    let app = App::default()
        .a2a(A2aProfile::new().agent(Agent::new("Desk").handler(handler)))
        .task_budget(Budget::new().cost(1.0));
    let service = app.build().await.unwrap();

    let ended = task(desk_of(&service).await.send("hi").await);

    assert_stopped(&ended, "has no price");
    assert_eq!(model.requests().len(), 0);
}

#[tokio::test]
async fn the_status_update_with_which_a_task_waits_has_its_usage() {
    let service = Spender::default().app().build().await.unwrap();
    let mut events = desk_of(&service).await.stream("delete").await.unwrap();

    let update = loop {
        if let StreamEvent::StatusUpdate(update) = events.next().await.unwrap().unwrap()
            && update.status.state.is_waiting()
        {
            break update;
        }
    };

    assert_eq!(update.metadata["usage"]["turns"], 1);
}

#[tokio::test]
async fn a_message_that_a_budget_refused_gets_its_failed_task_back_after_the_budget_is_raised() {
    let model = Spender::default();
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("tasks.db").display());
    let message = Message::user(" ");

    for tokens in [0, 1000] {
        let app = model
            .app()
            .daily_budget(Budget::new().tokens(tokens))
            .store(toolnexus::SqlStore::open(&url).await.unwrap());
        let service = app.build().await.unwrap();

        let ended = task(desk_of(&service).await.send(message.clone()).await);

        assert_stopped(&ended, "tokens for today");
        service.stop().await;
    }
}
