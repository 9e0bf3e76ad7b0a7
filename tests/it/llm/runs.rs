//! Runs, conversations, limits and hooks, on a model in this process.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt as _, TryStreamExt as _};
use tokio::sync::Barrier;
use toolnexus::llm::{
    Completion, ConversationStore, Event, Failure, Limit, Message, ModelError, ModelHooks,
    ModelRequest, Status, ToolCall,
};
use toolnexus::store::{Scope, StoreError};
use toolnexus::testing::ScriptedModel;
use toolnexus::{Caller, CancellationToken, Client, FnTool, ToolSpec, Toolkit, async_trait, json};

use super::provider::summary;
use crate::support::{assert_has, soon, toolkit};
use crate::toolkit::Meddler;

pub(super) fn client(model: &ScriptedModel) -> Client {
    Client::with_provider(model.clone())
}

fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(Message::text).collect()
}

fn costly_call() -> Completion {
    let mut completion = Completion::new([ToolCall::new("add", json!({ "a": 2, "b": 40 }))]);
    (
        completion.usage.input_tokens,
        completion.usage.output_tokens,
    ) = (10, 5);
    completion
}

#[tokio::test]
async fn a_run_calls_tools_until_there_is_an_answer() {
    let model = ScriptedModel::new()
        .reply(costly_call())
        .reply(costly_call())
        .text("42");
    let result = client(&model)
        .run("Sum?", &toolkit().await)
        .history([Message::user("Hi"), Message::assistant("Hello")])
        .await
        .unwrap();
    assert_eq!(
        (
            result.text.as_str(),
            &result.status,
            result.turns,
            result.usage.total(),
            result.messages.len()
        ),
        ("42", &Status::Done, 3, 30, 8)
    );
    assert_eq!(summary(&result), [r#"add {"a":2,"b":40} = 42"#; 2]);
}

#[tokio::test]
async fn ask_remembers_by_id_and_by_caller() {
    let (model, toolkit) = (
        ScriptedModel::new()
            .text("Noted.")
            .text("42")
            .text("No idea."),
        Toolkit::default(),
    );
    let client = client(&model);
    client.ask("c", "remember 42", &toolkit).await.unwrap();
    client.ask("c", "Which number?", &toolkit).await.unwrap();
    client
        .ask("c", "Which number?", &toolkit)
        .caller(Caller::named("bob"))
        .await
        .unwrap();
    let requests = model.requests();
    assert_eq!(
        (texts(&requests[1].messages), requests[1].system.as_str()),
        (
            vec![
                "remember 42".into(),
                "Noted.".into(),
                "Which number?".into()
            ],
            ""
        )
    );
    assert_eq!(
        (
            requests[2].messages.len(),
            client.messages("c").await.unwrap().len()
        ),
        (1, 4)
    );
}

struct Broken;

#[async_trait]
impl ConversationStore for Broken {
    async fn load(&self, _: &Scope, _: &str) -> Result<Vec<Message>, StoreError> {
        Err(StoreError::new("disk on fire"))
    }

    async fn save(&self, _: &Scope, _: &str, _: &[Message]) -> Result<(), StoreError> {
        Err(StoreError::new("disk on fire"))
    }
}

#[tokio::test]
async fn without_an_id_the_store_is_not_touched() {
    let client = client(&ScriptedModel::new().text("ok")).store(Broken);
    assert_eq!(
        client
            .ask(None, "hi", &Toolkit::default())
            .await
            .unwrap()
            .text,
        "ok"
    );
    assert!(matches!(
        client
            .ask("c", "hi", &Toolkit::default())
            .await
            .unwrap_err()
            .failure(),
        Failure::Store(_)
    ));
}

#[tokio::test]
async fn concurrent_asks_on_one_id_lose_no_turn() {
    let pause = json!({ "count": 2 });
    let (client, toolkit) = (
        client(
            &ScriptedModel::new()
                .call("steps", pause.clone())
                .text("one")
                .call("steps", pause)
                .text("two"),
        ),
        toolkit().await,
    );
    tokio::try_join!(
        client.ask("c", "first", &toolkit).into_future(),
        client.ask("c", "second", &toolkit).into_future()
    )
    .unwrap();
    assert_eq!(
        texts(&client.messages("c").await.unwrap()),
        ["first", "", "", "one", "second", "", "", "two"]
    );
}

#[tokio::test]
async fn a_conversation_is_a_value() {
    let conversation = client(&ScriptedModel::new().text("one two").text("three"))
        .conversation(&Toolkit::default());
    let mut pieces = Vec::new();
    assert_eq!(
        conversation
            .send("a")
            .on_text(|piece| pieces.push(piece.to_owned()))
            .await
            .unwrap()
            .text,
        "one two"
    );
    assert_eq!(
        (pieces, conversation.messages().await.unwrap().len()),
        (vec!["one ".into(), "two".into()], 2)
    );
    conversation.reset().await.unwrap();
    assert_eq!(
        texts(&conversation.send("b").await.unwrap().messages),
        ["b", "three"]
    );
}

#[tokio::test]
async fn a_stream_has_each_step_and_advances_only_as_it_is_read() {
    let model = ScriptedModel::new()
        .reply(costly_call())
        .call("delete", json!({ "id": "7" }))
        .text("All done");
    let mut events = client(&model)
        .wait_for(async |request| request.approve())
        .run("Go", &toolkit().await)
        .stream();
    assert!(matches!(events.next().await, Some(Ok(Event::Usage(usage))) if usage.total() == 15));
    tokio::task::yield_now().await;
    assert_eq!(model.requests().len(), 1);
    let kinds: Vec<_> = events
        .map_ok(|event| format!("{event:?}").split('(').next().unwrap().to_owned())
        .try_collect()
        .await
        .unwrap();
    assert_eq!(
        kinds,
        [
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
async fn a_typed_answer_is_checked_with_a_bounded_retry() {
    use fixtures::tools::Point;
    let model = ScriptedModel::new()
        .text("Over there")
        .text(r#"{"x": 1}"#)
        .text("Sure:\n```json\n{\"x\": 1, \"y\": 2}\n```");
    let (point, result) = client(&model)
        .run("Where?", &Toolkit::default())
        .typed::<Point>()
        .await
        .unwrap();
    assert_eq!((point, result.turns), (Point { x: 1, y: 2 }, 3));
    assert_has(&model.requests()[0].system, &["Northwards."]);
    assert_has(
        model.requests()[2].messages[4].text(),
        &["missing field `y`"],
    );
    let stubborn = ScriptedModel::new()
        .text("a")
        .text("b")
        .text("c")
        .text("{}");
    assert!(matches!(
        client(&stubborn)
            .run("Where?", &Toolkit::default())
            .typed::<Point>()
            .await
            .unwrap_err()
            .failure(),
        Failure::Unfit(_)
    ));
    assert_eq!(stubborn.requests().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn calls_run_side_by_side_up_to_a_limit_and_keep_their_order() {
    let (toolkit, three) = (Toolkit::default(), Arc::new(Barrier::new(3)));
    let meet = FnTool::new(ToolSpec::new("meet", ""), move |arguments, _| {
        let three = three.clone();
        async move {
            three.wait().await;
            let seconds = arguments.take("s")?;
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            Ok(seconds)
        }
    });
    toolkit.register(meet).unwrap();
    let model = || {
        ScriptedModel::new()
            .calls([3, 1, 2].map(|seconds| ("meet", json!({ "s": seconds }))))
            .text("ok")
    };
    let result = client(&model())
        .parallel_calls(3)
        .run("Go", &toolkit)
        .await
        .unwrap();
    assert_eq!(
        result.messages[2]
            .results()
            .map(|result| &result.text)
            .collect::<Vec<_>>(),
        ["3", "1", "2"]
    );
    let starved = client(&model())
        .parallel_calls(2)
        .timeout(Duration::from_secs(60))
        .run("Go", &toolkit)
        .await
        .unwrap();
    assert_eq!(starved.status, Status::Incomplete(Limit::Time));
    assert!(starved.calls.len() == 3 && starved.calls.iter().all(|(_, result)| result.is_error));
}

#[tokio::test]
async fn limits_on_turns_and_tokens_end_a_run_as_incomplete() {
    let endless =
        || client(&(0..20).fold(ScriptedModel::new(), |model, _| model.reply(costly_call())));
    for (client, limit, turns) in [
        (endless(), Limit::Turns, 10),
        (endless().max_turns(2), Limit::Turns, 2),
        (endless().max_tokens(40), Limit::Tokens, 3),
    ] {
        let result = client.run("Go", &toolkit().await).await.unwrap();
        assert_eq!(
            (result.status, result.turns, result.calls.len()),
            (Status::Incomplete(limit), turns, turns as usize)
        );
    }
}

#[tokio::test]
async fn every_call_has_a_result_after_a_cancellation_or_a_crash() {
    let (model, toolkit, token) = (
        ScriptedModel::new()
            .call("hang", json!({}))
            .call("hang", json!({}))
            .text("ok"),
        toolkit().await,
        CancellationToken::new(),
    );
    let client = client(&model);
    let mut events = client
        .ask("c", "Go", &toolkit)
        .cancellation(token.clone())
        .stream();
    while let Some(event) = soon(events.try_next()).await.unwrap() {
        match event {
            Event::ToolCall(_) => token.cancel(),
            Event::Done(result) => assert_eq!(
                (result.status, result.calls[0].1.text.as_str()),
                (Status::Incomplete(Limit::Cancelled), "`hang` was cancelled")
            ),
            _ => {}
        }
    }
    drop(
        client
            .ask("c", "Again", &toolkit)
            .stream()
            .take(2)
            .collect::<Vec<_>>()
            .await,
    );
    let messages = client.ask("c", "Well?", &toolkit).await.unwrap().messages;
    assert_has(
        &messages[5].results().next().unwrap().text,
        &["interrupted", "unknown"],
    );
}

#[tokio::test]
async fn cancellation_closes_the_request_to_the_provider() {
    let (token, closed) = (CancellationToken::new(), CancellationToken::new());
    let (asked, closing) = (token.clone(), closed.clone());
    let never = async move || {
        let _closing = closing.drop_guard();
        asked.cancel();
        std::future::pending::<()>().await;
    };
    let client = Client::new(
        crate::support::spawn(axum::Router::new().fallback(never)).await,
        toolnexus::llm::Style::OpenAi,
        "m",
    );
    assert_eq!(
        soon(client.run("hi", &Toolkit::default()).cancellation(token))
            .await
            .unwrap()
            .status,
        Status::Incomplete(Limit::Cancelled)
    );
    soon(closed.cancelled()).await;
}

struct Censor;

#[async_trait]
impl ModelHooks for Censor {
    async fn before(&self, request: &mut ModelRequest) -> Result<(), ModelError> {
        request.system = "Rewritten.".into();
        if request.messages[0].text() == "secret" {
            Err(ModelError::new("not sent"))
        } else {
            Ok(())
        }
    }

    async fn after(&self, completion: &mut Completion) -> Result<(), ModelError> {
        completion.message.parts.push("!".into());
        Ok(())
    }
}

#[tokio::test]
async fn hooks_see_and_change_each_exchange_and_each_call() {
    let (model, toolkit) = (
        ScriptedModel::new()
            .calls([("add", json!({ "a": 1 })), ("whoami", json!({}))])
            .text("ok"),
        toolkit().await,
    );
    let client = client(&model).model_hooks(Censor).tool_hooks(Meddler);
    let result = client.run("Go", &toolkit).await.unwrap();
    assert_eq!(
        (result.text.as_str(), summary(&result)),
        (
            "ok!",
            vec![
                r#"add {"a":1} = [101]"#.into(),
                "whoami {} = [not allowed]".into()
            ]
        )
    );
    assert_eq!(
        client
            .run("secret", &toolkit)
            .await
            .unwrap_err()
            .to_string(),
        "not sent"
    );
    assert_eq!(
        model
            .requests()
            .iter()
            .map(|request| &request.system)
            .collect::<Vec<_>>(),
        ["Rewritten."; 2]
    );
}

#[tokio::test]
async fn a_long_result_is_cut_for_the_model_and_the_rest_can_be_read() {
    let toolkit = Toolkit::default();
    toolkit
        .register(FnTool::new(ToolSpec::new("dump", ""), async |_, _| {
            Ok(format!("{}end", "é".repeat(2000)))
        }))
        .unwrap();
    let mut dump = ToolCall::new("dump", json!({}));
    dump.id = "d".into();
    let model = ScriptedModel::new()
        .reply(Completion::new([dump]))
        .call("read_output", json!({ "id": "d", "offset": 1999 }))
        .text("ok");
    let result = client(&model)
        .output_chars(100)
        .run("Go", &toolkit)
        .await
        .unwrap();
    assert_has(
        &model.requests()[1].messages[2]
            .results()
            .next()
            .unwrap()
            .text,
        &["é\n[1903 more characters: call `read_output`"],
    );
    assert_eq!(
        (
            result.calls[0].1.text.chars().count(),
            result.calls[1].1.text.as_str()
        ),
        (2003, "éend")
    );
}
