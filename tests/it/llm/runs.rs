//! A run with its events, its typed answer and its hooks, on a model in this process.

use fixtures::tools::Point;
use futures_util::{StreamExt as _, TryStreamExt as _};
use toolnexus::llm::{
    Completion, Event, Failure, Message, ModelError, ModelHooks, ModelRequest, Status,
};
use toolnexus::testing::ScriptedModel;
use toolnexus::{Toolkit, async_trait, json};

use super::helpers::{call_using_15_tokens, client_of, describe_calls};
use crate::support::{assert_has, toolkit};
use crate::toolkit::Meddler;

#[tokio::test]
async fn a_run_calls_tools_until_there_is_an_answer() {
    let model = ScriptedModel::new()
        .reply(call_using_15_tokens())
        .reply(call_using_15_tokens())
        .text("42");

    let result = client_of(&model)
        .run("Sum?", &toolkit().await)
        .history([Message::user("Hi"), Message::assistant("Hello")])
        .await
        .unwrap();

    assert_eq!(result.text, "42");
    assert_eq!(result.status, Status::Done);
    assert_eq!(result.turns, 3);
    assert_eq!(result.usage.total(), 30);
    assert_eq!(result.messages.len(), 8);
    assert_eq!(describe_calls(&result), [r#"add {"a":2,"b":40} = 42"#; 2]);
}

fn variant_name(event: &Event) -> &'static str {
    match event {
        Event::Text(_) => "Text",
        Event::Usage(_) => "Usage",
        Event::ToolCall(_) => "ToolCall",
        Event::ToolResult(_) => "ToolResult",
        Event::Pending(_) => "Pending",
        Event::Done(_) => "Done",
        other => panic!("unknown event: {other:?}"),
    }
}

#[tokio::test]
async fn a_streamed_run_advances_only_as_its_events_are_read() {
    let model = ScriptedModel::new()
        .reply(call_using_15_tokens())
        .text("42");
    let mut events = client_of(&model).run("Go", &toolkit().await).stream();

    let first = events.next().await;
    let Some(Ok(Event::Usage(usage))) = first else {
        panic!("the first event is not the usage: {first:?}");
    };
    assert_eq!(usage.total(), 15);

    // A run that went on in the background would make its second request now.
    tokio::task::yield_now().await;
    assert_eq!(model.requests().len(), 1);

    events.try_collect::<Vec<_>>().await.unwrap();
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn a_streamed_run_has_an_event_for_each_step() {
    let model = ScriptedModel::new()
        .reply(call_using_15_tokens())
        .call("delete", json!({ "id": "7" }))
        .text("All done");
    let client = client_of(&model).wait_for(async |request| request.approve());

    let stream = client.run("Go", &toolkit().await).stream();
    let events: Vec<Event> = stream.try_collect().await.unwrap();

    let names: Vec<_> = events.iter().map(variant_name).collect();
    assert_eq!(
        names,
        [
            "Usage",
            "ToolCall",
            "ToolResult",
            "Usage",
            "ToolCall",
            "Pending",
            "ToolResult",
            "Text",
            "Text",
            "Usage",
            "Done"
        ]
    );
}

#[tokio::test]
async fn a_typed_answer_is_asked_for_again_until_it_fits_its_schema() {
    let model = ScriptedModel::new()
        .text("Over there")
        .text(r#"{"x": 1}"#)
        .text("Sure:\n```json\n{\"x\": 1, \"y\": 2}\n```");

    let run = client_of(&model).run("Where?", &Toolkit::default());
    let (point, result) = run.typed::<Point>().await.unwrap();

    assert_eq!(point, Point { x: 1, y: 2 });
    assert_eq!(result.turns, 3);
    let requests = model.requests();
    // The system prompt has the schema, in which this is the description of the field `y`.
    assert_has(&requests[0].system, &["Northwards."]);
    let second_correction = &requests[2].messages[4];
    assert_has(second_correction.text(), &["missing field `y`"]);
}

#[tokio::test]
async fn a_typed_run_fails_after_three_answers_that_do_not_fit() {
    let model = ScriptedModel::new()
        .text("a")
        .text("b")
        .text("c")
        .text("{}");

    let run = client_of(&model).run("Where?", &Toolkit::default());
    let error = run.typed::<Point>().await.unwrap_err();

    assert!(matches!(error.failure(), Failure::Unfit(_)));
    assert_eq!(model.requests().len(), 3);
}

/// Replaces the system prompt, refuses the prompt `secret`, and appends `!` to each completion.
struct RewritingHooks;

#[async_trait]
impl ModelHooks for RewritingHooks {
    async fn before(&self, request: &mut ModelRequest) -> Result<(), ModelError> {
        request.system = "Rewritten.".into();
        if request.messages[0].text() == "secret" {
            return Err(ModelError::new("not sent"));
        }
        Ok(())
    }

    async fn after(&self, completion: &mut Completion) -> Result<(), ModelError> {
        completion.message.parts.push("!".into());
        Ok(())
    }
}

#[tokio::test]
async fn model_hooks_can_change_each_request_and_completion() {
    let model = ScriptedModel::new().call("whoami", json!({})).text("ok");
    let client = client_of(&model).model_hooks(RewritingHooks);

    let result = client.run("Go", &toolkit().await).await.unwrap();

    assert_eq!(result.text, "ok!");
    let requests = model.requests();
    let system_prompts: Vec<_> = requests.iter().map(|request| &request.system).collect();
    assert_eq!(system_prompts, ["Rewritten."; 2]);
}

#[tokio::test]
async fn tool_hooks_can_change_or_refuse_each_call() {
    let model = ScriptedModel::new()
        .calls([("add", json!({ "a": 1 })), ("whoami", json!({}))])
        .text("ok");
    let client = client_of(&model).tool_hooks(Meddler);

    let result = client.run("Go", &toolkit().await).await.unwrap();

    // The tool hooks set `b` to 100, refuse every tool but `add`, and put each result in brackets.
    assert_eq!(
        describe_calls(&result),
        [r#"add {"a":1} = [101]"#, "whoami {} = [not allowed]"]
    );
}

#[tokio::test]
async fn a_model_hook_can_stop_a_request_from_being_sent() {
    let model = ScriptedModel::new();
    let client = client_of(&model).model_hooks(RewritingHooks);

    let error = client.run("secret", &toolkit().await).await.unwrap_err();

    assert_eq!(error.to_string(), "not sent");
    assert_eq!(model.requests().len(), 0);
}

struct RefusingReplies;

#[async_trait]
impl ModelHooks for RefusingReplies {
    async fn after(&self, _: &mut Completion) -> Result<(), ModelError> {
        Err(ModelError::new("not shown"))
    }
}

#[tokio::test]
async fn a_model_hook_can_refuse_a_reply() {
    let model = ScriptedModel::new().call("whoami", json!({}));
    let client = client_of(&model).model_hooks(RefusingReplies);

    let error = client.run("Go", &toolkit().await).await.unwrap_err();

    assert_eq!(error.to_string(), "not shown");
    assert_eq!(error.messages().len(), 1);
}

#[tokio::test]
async fn each_call_of_a_run_that_fails_has_its_result() {
    let model = ScriptedModel::new()
        .calls([("whoami", json!({})), ("refuse", json!({}))])
        .fail(ModelError::new("down"));

    let error = client_of(&model)
        .run("Go", &toolkit().await)
        .await
        .unwrap_err();

    let results = error.messages().last().unwrap().results();
    let texts: Vec<_> = results.map(|result| &result.text).collect();
    assert_eq!(texts, ["anonymous", "out of stock"]);
}
