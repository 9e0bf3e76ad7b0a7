//! Prices, and the budgets of a run and of a task.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt as _;
use toolnexus::a2a::{self, Task, TaskState};
use toolnexus::llm::{
    Budget, Completion, Limit, ModelError, ModelHooks, ModelRequest, Price, Provider, Role, Status,
    Style, TextSink, ToolCall,
};
use toolnexus::testing::{McpClient, ScriptedModel, Simulation, a2a_client, each_crash};
use toolnexus::{
    A2aProfile, Agent, App, Caller, CancellationToken, Client, Context, FnTool, Service,
    TaskContext, ToolError, ToolSpec, Toolkit, async_trait, json,
};

use super::helpers::{call_using_15_tokens, client_of};
use super::provider::{self, event, streamed, whole};
use crate::a2a::task;
use crate::support::{assert_has, builder, mcp_and_a2a, toolkit};

/// A model that calls each tool that the prompt names, one in each turn, and then answers. Each
/// reply uses 100 tokens, and costs 0.25.
#[derive(Clone, Default)]
pub(super) struct Spender(Arc<AtomicUsize>);

#[async_trait]
impl Provider for Spender {
    async fn complete(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        self.0.fetch_add(1, Ordering::Relaxed);
        let messages = request.messages.iter().rev();
        let turn = messages
            .clone()
            .take_while(|it| it.role != Role::User)
            .count()
            / 2;
        let prompt = messages
            .clone()
            .find(|it| it.role == Role::User)
            .unwrap()
            .text();
        let mut completion = match prompt.split_whitespace().nth(turn) {
            Some("stall") => {
                text.send(&"word ".repeat(100)).await;
                return std::future::pending().await;
            }
            Some("delete") => Completion::new([ToolCall::new("delete", json!({ "id": "7" }))]),
            Some("helper") => Completion::new([ToolCall::new("helper", json!({ "task": "" }))]),
            Some(name) => Completion::new([ToolCall::new(name, json!({}))]),
            None => {
                // This lets other requests start while this one is in flight.
                tokio::time::sleep(Duration::from_millis(5)).await;
                Completion::new(["Done."])
            }
        };
        completion.usage.input_tokens = 75;
        completion.usage.output_tokens = 25;
        Ok(completion)
    }

    fn model(&self) -> &str {
        "spender"
    }
}

impl Spender {
    pub(super) fn client(&self) -> Client {
        Client::with_provider(self.clone()).price(Price::per_million(2000.0, 4000.0))
    }

    pub(super) fn requests(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    /// An app with the agent `desk`, which this model runs over the fixture's tools and `helper`.
    pub(super) fn app(&self) -> App {
        let desk = Agent::over_toolkit("Desk").team(Agent::new("Helper"));
        App::new(builder())
            .a2a(A2aProfile::new().agent(desk))
            .client(self.client())
    }
}

pub(super) async fn desk_of(service: &Service) -> a2a::Client {
    a2a_client(service, "/a2a/desk").await.unwrap()
}

#[track_caller]
pub(super) fn assert_stopped(task: &Task, cause: &str) {
    assert_eq!(task.state(), TaskState::Failed, "{task:?}");
    assert_has(task.status.text(), &[cause]);
}

#[tokio::test]
async fn cached_tokens_have_their_own_prices() {
    let mut completion = Completion::new(["ok"]);
    completion.usage.input_tokens = 1_000_000;
    completion.usage.cached_tokens = 600_000;
    completion.usage.cache_write_tokens = 300_000;
    completion.usage.output_tokens = 10_000;
    let model = ScriptedModel::new()
        .reply(completion.clone())
        .reply(completion);
    let cost = async |client: Client| client.run("hi", &Toolkit::default()).await.unwrap().cost;

    let price = Price::per_million(3.0, 15.0).cached(0.3).cache_write(3.75);
    assert_eq!(cost(client_of(&model).price(price)).await, Some(1.755));
    assert_eq!(cost(client_of(&model)).await, None);
}

#[tokio::test]
async fn a_run_stops_at_its_cost_which_includes_that_of_its_team() {
    let model = Spender::default();
    let toolkit = builder()
        .tool(Agent::new("Helper").into_tool())
        .build()
        .await
        .unwrap();

    let result = model
        .client()
        .max_cost(0.5)
        .run("helper whoami", &toolkit)
        .await
        .unwrap();

    assert_eq!(result.status, Status::Incomplete(Limit::Cost));
    assert_eq!((result.cost, model.requests()), (Some(0.5), 2));
}

#[tokio::test]
async fn a_limit_on_cost_refuses_a_model_whose_cost_is_not_known() {
    let model = ScriptedModel::new().reply(call_using_15_tokens());

    let error = client_of(&model)
        .max_cost(1.0)
        .run("hi", &Toolkit::default())
        .await
        .unwrap_err();

    assert_has(error, &["has no price"]);
    assert_eq!(model.requests().len(), 0);
}

#[tokio::test]
async fn calls_that_would_pass_the_limit_do_not_run_and_still_have_results() {
    let add = ("add", json!({ "a": 1, "b": 2 }));
    let model = ScriptedModel::new()
        .calls(vec![add.clone(); 2])
        .calls(vec![add; 2]);

    let client = client_of(&model).max_tool_calls(3);
    let result = client.run("hi", &toolkit().await).await.unwrap();

    assert_eq!(result.status, Status::Incomplete(Limit::ToolCalls));
    let have_failed: Vec<_> = result
        .calls
        .iter()
        .map(|(_, result)| result.is_error)
        .collect();
    assert_eq!(have_failed, [false, false, true, true]);
    assert_eq!(result.messages.last().unwrap().results().count(), 2);
}

#[tokio::test]
async fn a_run_that_has_used_all_its_calls_may_still_answer() {
    let client = Spender::default().client().max_tool_calls(1);

    let result = client.run("whoami", &toolkit().await).await.unwrap();

    assert_eq!(result.status, Status::Done);
}

#[tokio::test]
async fn a_task_reports_its_usage_when_it_waits_and_when_it_ends() {
    let model = Spender::default();
    let mut simulation = Simulation::start(move || model.app()).await.unwrap();

    let asked = simulation.send("desk", "helper delete").await.unwrap();
    simulation.restart().await.unwrap();
    let done = simulation
        .answer(&asked.id, asked.question().unwrap().approve())
        .await
        .unwrap();

    assert_eq!(asked.metadata["usage"]["cost"], 0.75);
    let totals = json!({
        "turns": 4, "toolCalls": 2, "inputTokens": 300, "outputTokens": 100,
        "cachedTokens": 0, "cacheWriteTokens": 0, "cost": 1.0,
    });
    let mut expected = totals.clone();
    expected["models"] = json!([totals]);
    expected["models"][0]["model"] = "spender".into();
    assert_eq!(done.metadata["usage"], expected);
}

#[tokio::test]
async fn the_tokens_of_a_reply_that_is_withheld_or_fails_are_charged() {
    let usage = json!({ "input_tokens": 70, "prompt_tokens": 70 });
    let withheld = json!({ "content": [], "stop_reason": "refusal", "usage": usage });
    let in_chat = json!({ "choices": [{ "finish_reason": "error" }], "usage": usage });
    let in_responses = json!({ "status": "failed", "usage": usage });
    let start = event(json!({ "type": "message_start", "message": { "usage": usage } }));
    let failed = event(json!({ "type": "response.failed", "response": in_responses }));
    for (style, reply) in [
        (Style::Anthropic, whole(withheld)),
        (Style::Anthropic, streamed([start])),
        (Style::OpenAi, whole(in_chat)),
        (Style::Responses, whole(in_responses)),
        (Style::Responses, streamed([failed])),
    ] {
        let server = provider::Provider::start([reply]).await;
        let client = server.client(style).retries(0);
        let app = Spender::default().app().client(client);
        let service = app.build().await.unwrap();

        let ended = task(desk_of(&service).await.send("hi").await);

        assert_stopped(&ended, "the model failed");
        assert_eq!(ended.metadata["usage"]["inputTokens"], 70, "{style:?}");
    }
}

/// Cancels its run as soon as it is shown a reply.
struct Cancelling(CancellationToken);

#[async_trait]
impl ModelHooks for Cancelling {
    async fn after(&self, _: &mut Completion) -> Result<(), ModelError> {
        self.0.cancel();
        std::future::pending().await
    }
}

#[tokio::test]
async fn a_reply_is_charged_if_its_run_is_cancelled_during_a_hook() {
    let token = CancellationToken::new();
    let client = (Spender::default().client()).model_hooks(Cancelling(token.clone()));

    let run = client.run("", &Toolkit::default()).cancellation(token);

    assert_eq!(run.await.unwrap().cost, Some(0.25));
}

#[tokio::test]
async fn each_measure_of_a_tasks_budget_holds_across_its_questions_and_crashes() {
    for (budget, cause) in [
        (
            Budget::new().cost(0.5),
            "the task reached its limit of cost",
        ),
        (
            Budget::new().tokens(200),
            "the task reached its limit of tokens",
        ),
        (
            Budget::new().tool_calls(2),
            "the task reached its limit of tool calls",
        ),
    ] {
        let mut questions = 0;
        each_crash(async |crash| {
            let app = move || Spender::default().app().task_budget(budget);
            let mut simulation = Simulation::start_with(app, crash).await.unwrap();

            let mut task = simulation
                .send("desk", "delete whoami whoami")
                .await
                .unwrap();
            // A crash may cut `delete` off before it asks.
            if let Some(question) = task.question() {
                questions += 1;
                task = simulation
                    .answer(&task.id, question.approve())
                    .await
                    .unwrap();
            }

            assert_stopped(&task, cause);
            assert!(task.metadata["usage"]["toolCalls"].as_u64() <= Some(2));
        })
        .await;
        assert!(questions > 0);
    }
}

/// An app whose agent `loop` runs the model until a run is stopped, and answers with the limit.
fn app_with_handler(model: &Spender) -> App {
    let client = model.client();
    let handler = move |task: TaskContext| {
        let client = client.clone();
        async move {
            for _ in 0..10 {
                if let Status::Incomplete(limit) = client.run("", task.toolkit()).await?.status {
                    return Ok::<_, ToolError>(format!("{limit:?}"));
                }
            }
            Ok("no limit".to_owned())
        }
    };
    App::default().a2a(A2aProfile::new().agent(Agent::new("Loop").handler(handler)))
}

#[tokio::test]
async fn the_runs_of_a_handler_share_the_budget_of_their_task() {
    let model = Spender::default();
    let app = move || app_with_handler(&model).task_budget(Budget::new().cost(0.75));
    let mut simulation = Simulation::start(app).await.unwrap();

    for _ in 0..2 {
        let done = simulation.send("loop", "hi").await.unwrap();

        assert_eq!(done.text(), "TaskCost");
        assert_eq!(done.metadata["usage"]["turns"], 3);
    }
}

#[tokio::test]
async fn the_runs_of_a_handler_are_paid_for_by_the_caller_of_their_task() {
    let model = Spender::default();
    let app = move || app_with_handler(&model).daily_budget_for("ann", Budget::new().tokens(200));
    let mut simulation = Simulation::start(app).await.unwrap();

    simulation.set_caller(Caller::named("ann"));
    assert_eq!(
        simulation.send("loop", "hi").await.unwrap().text(),
        "DailyTokens"
    );
    simulation.set_caller(Caller::named("bob"));
    assert_eq!(
        simulation.send("loop", "hi").await.unwrap().text(),
        "no limit"
    );
}

#[tokio::test]
async fn a_run_that_is_part_of_a_tools_call_counts_against_its_caller() {
    let client = Spender::default().client();
    let app = move || {
        let client = client.clone();
        let tool = FnTool::new(ToolSpec::new("think", ""), move |_, cx: Context| {
            let run = client.run("", &Toolkit::default()).part_of(&cx);
            async move { Ok(format!("{:?}", run.await?.status)) }
        });
        App::new(Toolkit::builder().tool(tool)).daily_budget(Budget::new().cost(0.25))
    };
    let mut simulation = Simulation::start(app).await.unwrap();

    for expected in ["Done", "Incomplete(DailyCost)"] {
        assert_eq!(
            simulation.call("think", json!({})).await.unwrap().text(),
            expected
        );
    }
}

#[tokio::test]
async fn the_budgets_of_a_config_hold_and_need_prices_for_cost() {
    let with_budgets = |budgets| {
        let builder = builder().config(json!({ "toolnexus": { "budgets": budgets } }));
        App::new(builder).a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk")))
    };

    let unpriced = Client::with_provider(Spender::default());
    let app = with_budgets(json!({ "callers": { "ann": { "cost": 1 } } })).client(unpriced.clone());
    assert_has(app.build().await.unwrap_err(), &["`spender` has no price"]);

    let app = with_budgets(json!({ "task": { "toolCalls": 0 }, "daily": { "tokens": 100 } }));
    let service = app.client(unpriced).build().await.unwrap();
    let desk = desk_of(&service).await;
    assert_stopped(&task(desk.send("whoami").await), "`toolnexus.budgets.task`");
    assert_stopped(&task(desk.send("whoami").await), "tokens for today");
}

#[tokio::test]
async fn cached_tokens_cost_as_much_as_the_input_by_default() {
    let mut completion = Completion::new(["ok"]);
    completion.usage.input_tokens = 1_000_000;
    completion.usage.cached_tokens = 600_000;
    completion.usage.cache_write_tokens = 300_000;
    let model = ScriptedModel::new().reply(completion);
    let client = client_of(&model).price(Price::per_million(3.0, 15.0));

    let result = client.run("hi", &Toolkit::default()).await.unwrap();

    assert_eq!(result.cost, Some(3.0));
}

#[tokio::test]
async fn a_budget_of_the_config_replaces_that_of_the_code() {
    let config = json!({ "toolnexus": { "budgets": { "task": { "tokens": 1000 } } } });
    let app = App::new(builder().config(config))
        .a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk")))
        .client(Spender::default().client())
        .task_budget(Budget::new().tool_calls(0));
    let service = app.build().await.unwrap();

    let ended = task(desk_of(&service).await.send("whoami").await);

    assert_eq!(ended.text(), "Done.");
}

#[tokio::test]
async fn the_calls_of_a_handler_do_not_count_against_a_budget() {
    let handler = async |task: TaskContext| task.call("whoami", json!({})).await;
    let desk = Agent::over_toolkit("Desk").handler(handler);
    let app = App::new(builder())
        .a2a(A2aProfile::new().agent(desk))
        .task_budget(Budget::new().tool_calls(0))
        .daily_budget(Budget::new().tool_calls(0));
    let service = app.build().await.unwrap();

    let ended = task(desk_of(&service).await.send("hi").await);

    assert_eq!(ended.text(), "anonymous");
}

#[tokio::test]
async fn the_last_status_update_of_a_task_has_its_usage() {
    let service = Spender::default().app().build().await.unwrap();
    let desk = desk_of(&service).await;

    let events: Vec<_> = desk.stream("whoami").await.unwrap().collect().await;

    let Some(Ok(a2a::StreamEvent::StatusUpdate(last))) = events.last() else {
        panic!("the stream does not end with a status: {events:?}");
    };
    assert_eq!(last.metadata["usage"]["turns"], 2);
}

#[tokio::test]
async fn the_usage_of_a_task_has_no_cost_if_no_model_has_a_price() {
    let unpriced = Client::with_provider(Spender::default());
    let app = Spender::default().app().client(unpriced);
    let service = app.build().await.unwrap();

    let ended = task(desk_of(&service).await.send("whoami").await);

    assert_eq!(ended.metadata["usage"]["turns"], 2);
    assert_eq!(ended.metadata["usage"].get("cost"), None);
}

#[tokio::test]
async fn the_budgets_of_a_run_and_of_a_task_count_only_reported_usage() {
    let model = ScriptedModel::new().call("whoami", json!({})).text("Done.");
    let app = Spender::default()
        .app()
        .client(client_of(&model).max_tokens(1));
    let app = app
        .task_budget(Budget::new().tokens(1))
        .daily_budget(Budget::new().tokens(1_000_000));
    let service = app.build().await.unwrap();

    let ended = task(desk_of(&service).await.send("hi").await);

    assert_eq!(ended.text(), "Done.");
}

#[tokio::test]
async fn a_call_that_is_no_task_has_a_tasks_budget_for_the_runs_that_are_part_of_it() {
    let client = Spender::default().client();
    let think = FnTool::new(ToolSpec::new("think", ""), move |arguments, cx: Context| {
        let mut run = client.run("one two three", &Toolkit::default());
        if arguments.take("is_part").unwrap() {
            run = run.part_of(&cx);
        }
        async move { Ok(format!("{:?}", run.await?.status)) }
    });
    let app = mcp_and_a2a(Toolkit::builder().tool(think)).task_budget(Budget::new().tokens(100));
    let service = app.build().await.unwrap();

    for (is_part, expected) in [(true, "Incomplete(TaskTokens)"), (false, "Done")] {
        let client = McpClient::new(&service);
        let outcome = client.call("think", json!({ "is_part": is_part })).await;

        assert_eq!(outcome.text(), expected);
    }
}

#[tokio::test]
async fn the_calls_of_a_script_count_against_the_budget_of_its_task() {
    let code = "const kind = () => tools.whoami({}).then(() => 'ran', (it) => it.kind); \
        return `${await kind()} ${await kind()}`";
    let model = ScriptedModel::new()
        .call("run_code", json!({ "code": code }))
        .text("Done.");
    // `run_code` and one call of its script fit.
    let app = App::new(builder())
        .a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk").code_mode()))
        .client(client_of(&model))
        .task_budget(Budget::new().tool_calls(2));
    let service = app.build().await.unwrap();

    desk_of(&service).await.send("hi").await.unwrap();

    let request = model.requests().pop().unwrap();
    let result = request.messages.last().unwrap().results().next().unwrap();
    assert_eq!(result.text, "ran declined");
}
