//! Scripts that a model writes: in the loop, in an agent, and within budgets.

use toolnexus::a2a::TaskState;
use toolnexus::llm::{Budget, RunResult, Status};
use toolnexus::testing::{ScriptedModel, Simulation};
use toolnexus::{A2aProfile, Agent, App, Caller, Client, TaskContext, Toolkit, agent, json};

use super::script;
use super::shop::Shop;
use crate::support::assert_has;

const PAY_THREE: &str = "
    for (const id of 'abc') await tools.pay({ id });
    return 'all paid'";

/// A model that runs `code`, and then answers.
fn writing(code: &str) -> ScriptedModel {
    ScriptedModel::new()
        .call("run_code", script(code))
        .text("Done.")
}

/// The results of calls in the last request that `model` has got.
fn results_seen_by(model: &ScriptedModel) -> Vec<String> {
    let request = model.requests().pop().unwrap();
    let results = request.messages.iter().flat_map(|it| it.results());
    results.map(|result| result.text.clone()).collect()
}

async fn approve(client: &Client, toolkit: &Toolkit, run: RunResult) -> RunResult {
    let Status::Pending(pending) = run.status else {
        panic!("{:?}", run.status);
    };
    let answer = pending.request().approve();
    client.resume(pending, answer, toolkit).await.unwrap()
}

#[tokio::test]
async fn a_model_sees_only_what_its_script_returns() {
    let shop = Shop::default();
    let toolkit = shop.builder().build().await.unwrap();
    let model = writing(PAY_THREE);

    let client = Client::with_provider(model.clone()).code_mode();
    let run = client.run("Pay.", &toolkit).await.unwrap();

    assert_eq!(run.text, "Done.");
    assert_eq!(results_seen_by(&model), ["all paid"]);
    assert_eq!(shop.effects(), ["pay a", "pay b", "pay c"]);
}

#[tokio::test]
async fn a_client_without_code_mode_does_not_get_it_from_another_over_the_same_toolkit() {
    let toolkit = Shop::default().builder().build().await.unwrap();
    let with = Client::with_provider(writing("")).code_mode();
    with.run("Pay.", &toolkit).await.unwrap();
    let model = writing(PAY_THREE);

    let without = Client::with_provider(model.clone());
    without.run("Pay.", &toolkit).await.unwrap();

    assert_has(&results_seen_by(&model)[0], &["unknown tool `run_code`"]);
}

#[tokio::test]
async fn each_call_of_a_script_counts_once_against_the_limit_of_a_run() {
    let shop = Shop::default();
    let toolkit = shop.builder().build().await.unwrap();
    let model = writing(&format!("await tools.delete({{ id: 'x' }}); {PAY_THREE}"));
    // `run_code`, `delete` and two payments fit.
    let client = Client::with_provider(model.clone())
        .code_mode()
        .max_tool_calls(4);

    let run = client.run("Pay.", &toolkit).await.unwrap();
    let run = approve(&client, &toolkit, run).await;

    assert_eq!(shop.effects(), ["pay a", "pay b"]);
    assert_has(
        &results_seen_by(&model)[0],
        &["`pay` failed: the call was not run", "tool calls"],
    );
    assert_eq!(run.models.len(), 1);
}

#[tokio::test]
async fn the_calls_of_a_script_count_against_the_daily_budget_of_its_caller() {
    let shop = Shop::default();
    let tools = shop.clone();
    let app = move || {
        let twice = writing(PAY_THREE)
            .call("run_code", script(PAY_THREE))
            .text("Done.");
        App::new(tools.builder())
            .a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk").code_mode()))
            .client(Client::with_provider(twice))
            .daily_budget(Budget::new().tool_calls(6))
    };
    let mut simulation = Simulation::start(app).await.unwrap();
    simulation.set_caller(Caller::named("ann"));

    for _ in 0..2 {
        simulation.send("desk", "Pay.").await.unwrap();
    }

    assert_eq!(shop.effects(), ["pay a", "pay b", "pay c", "pay a"]);
}

/// Keeps the books.
#[agent(code_mode, tools("pay", "delete", "helper"))]
struct Bookkeeper;

#[tokio::test]
async fn an_agent_in_code_mode_scripts_its_own_tools_and_its_team_and_waits_through_a_restart() {
    let shop = Shop::default();
    let model = writing(
        "const id = await tools.helper({ task: Object.keys(tools).join() });
        await tools.pay({ id });
        return tools.delete({ id: await tools.look({ id }).catch((it) => it.kind) })",
    );
    let tools = shop.clone();
    let client = Client::with_provider(model.clone());
    let app = move || {
        let helper = Agent::new("Helper").handler(async |task: TaskContext| task.text());
        let builder = tools.builder().tool(helper.into_tool());
        App::new(builder.agent_of::<Bookkeeper>()).client(client.clone())
    };
    let mut simulation = Simulation::start(app).await.unwrap();

    let task = simulation.send("bookkeeper", "Pay.").await.unwrap();
    simulation.restart().await.unwrap();
    let task = simulation.answer(&task.id, task.question().unwrap().approve());

    assert_eq!(task.await.unwrap().state(), TaskState::Completed);
    assert_eq!(results_seen_by(&model), ["deleted unknownTool"]);
    assert_eq!(shop.effects(), ["pay delete,pay,helper"]);
}

#[tokio::test]
async fn a_model_can_mend_its_script_from_the_error() {
    let toolkit = Shop::default().builder().build().await.unwrap();
    let model = ScriptedModel::new()
        .call("run_code", script("return tools.add({ a: 1 })"))
        .call(
            "run_code",
            json!({ "code": "return tools.add({ a: 1, b: 2 })" }),
        )
        .text("3");

    let client = Client::with_provider(model.clone()).code_mode();
    client.run("Add.", &toolkit).await.unwrap();

    let results = results_seen_by(&model);
    assert_has(&results[0], &["line 1", "`b`"]);
    assert_eq!(results[1], "3");
}

#[tokio::test]
async fn the_config_turns_code_mode_on_for_a_model_but_never_off() {
    for is_on_in_config in [true, false] {
        let model = writing("return 'ran'");
        let mut client = Client::with_provider(model.clone());
        if !is_on_in_config {
            client = client.code_mode();
        }
        let app = move || {
            let config = json!({ "toolnexus": { "codeMode": is_on_in_config } });
            App::new(Shop::default().builder().config(config))
                .a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk")))
                .client(client.clone())
        };
        let mut simulation = Simulation::start(app).await.unwrap();

        simulation.send("desk", "Go.").await.unwrap();

        assert_eq!(results_seen_by(&model), ["ran"], "{is_on_in_config}");
    }
}

#[tokio::test]
async fn a_call_past_the_budget_throws_as_declined_and_the_model_still_answers() {
    let toolkit = Shop::default().builder().build().await.unwrap();
    let model = writing("return tools.pay({ id: 'a' }).catch((it) => it.kind)");
    let client = Client::with_provider(model.clone())
        .code_mode()
        .max_tool_calls(1);

    let run = client.run("Pay.", &toolkit).await.unwrap();

    assert_eq!(results_seen_by(&model), ["declined"]);
    assert_eq!(run.text, "Done.");
}

#[tokio::test]
async fn the_config_turns_code_mode_on_for_a_named_model_too() {
    let model = writing("return 'ran'");
    let fast = Client::with_provider(model.clone());
    let app = move || {
        let subagents = json!({ "helper": { "model": "fast", "tools": ["add"] } });
        let config = json!({ "toolnexus": { "codeMode": true, "subagents": subagents } });
        let leader = ScriptedModel::new()
            .call("helper", json!({ "task": "Go." }))
            .text("Done.");
        App::new(Shop::default().builder().config(config))
            .a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk")))
            .client(Client::with_provider(leader))
            .model("fast", fast.clone())
    };
    let mut simulation = Simulation::start(app).await.unwrap();

    simulation.send("desk", "Go.").await.unwrap();

    assert_eq!(results_seen_by(&model), ["ran"]);
}

#[tokio::test]
async fn the_code_mode_of_one_agent_is_not_that_of_its_member() {
    let model = writing("return 'ran'");
    let helper = Agent::new("Helper").tools_named(["add"]);
    let helper = helper.client(Client::with_provider(model.clone()));
    let lead = Agent::new("Lead").code_mode().team(helper);
    let toolkit = Shop::default().builder().tool(lead.into_tool());
    let leader = ScriptedModel::new()
        .call("lead", json!({ "task": "Go." }))
        .call("helper", json!({ "task": "Go." }))
        .text("Led.")
        .text("Done.");
    let toolkit = toolkit.build().await.unwrap();

    Client::with_provider(leader)
        .run("Go.", &toolkit)
        .await
        .unwrap();

    assert_has(&results_seen_by(&model)[0], &["unknown tool `run_code`"]);
}
