//! The temperature, the reasoning effort, the tool choice, and reasoning as events.

use futures_util::TryStreamExt as _;
use toolnexus::llm::{Endpoint, Event, Profile, ReasoningEffort, Style, ToolChoice, profile};
use toolnexus::{Client, Toolkit, Value, json};

use super::provider::{
    Provider, ScriptedResponse, calls, delta_event, done_event, event, says_ok, streamed, whole,
};
use crate::support::{assert_has, toolkit};

const STYLES: [Style; 3] = [Style::OpenAi, Style::Anthropic, Style::Responses];

/// The first request of a run with the fixture's tools, at an endpoint that `set` has set up.
async fn request(style: Style, set: impl Fn(Endpoint) -> Endpoint, choice: ToolChoice) -> Value {
    let provider = Provider::start([says_ok()]).await;
    let client = Client::with_provider(set(provider.endpoint(style))).tool_choice(choice);
    client.run("hi", &toolkit().await).await.unwrap();
    provider.bodies().remove(0)
}

#[tokio::test]
async fn the_temperature_is_sent_unless_reasoning_is_asked_for() {
    for style in STYLES {
        for (effort, expected) in [
            (ReasoningEffort::None, Some(0.2)),
            (ReasoningEffort::Low, None),
        ] {
            let set = |it: Endpoint| it.temperature(0.2).reasoning_effort(effort);

            let body = request(style, set, ToolChoice::Auto).await;

            assert_eq!(
                body["temperature"].as_f64(),
                expected,
                "{style:?} {effort:?}"
            );
        }
    }
}

#[tokio::test]
async fn the_profile_decides_whether_a_temperature_is_sent() {
    for (name, style, expected) in [
        ("anthropic", Style::Anthropic, None),
        ("gemini", Style::OpenAi, Some(0.2)),
    ] {
        let profile = Profile::named(name).unwrap();
        let set = |it: Endpoint| it.temperature(0.2).profile(profile.clone());

        let body = request(style, set, ToolChoice::Auto).await;

        assert_eq!(body["temperature"].as_f64(), expected, "{name}");
    }
}

#[tokio::test]
async fn the_reasoning_effort_has_the_form_of_each_style() {
    let high = |it: Endpoint| it.reasoning_effort(ReasoningEffort::High);

    let chat = request(Style::OpenAi, high, ToolChoice::Auto).await;
    assert_eq!(chat["reasoning_effort"], "high");

    let responses = request(Style::Responses, high, ToolChoice::Auto).await;
    assert_eq!(responses["reasoning"], json!({ "effort": "high" }));

    let anthropic = request(Style::Anthropic, high, ToolChoice::Auto).await;
    assert_eq!(anthropic["thinking"]["type"], "adaptive");
    assert_eq!(anthropic["output_config"], json!({ "effort": "high" }));
}

/// The request to an older Claude that is to reason much within `max_output_tokens`.
async fn request_with_reasoning_budget(max_output_tokens: u64) -> Value {
    let mut profile = Profile::default();
    profile.reasoning = profile::Reasoning::Budget;
    let set = |it: Endpoint| {
        it.profile(profile.clone())
            .max_output_tokens(max_output_tokens)
            .reasoning_effort(ReasoningEffort::High)
    };
    request(Style::Anthropic, set, ToolChoice::Auto).await
}

#[tokio::test]
async fn a_budget_for_reasoning_leaves_room_for_the_answer() {
    let body = request_with_reasoning_budget(4000).await;

    assert_eq!(
        body["thinking"],
        json!({ "type": "enabled", "budget_tokens": 2976 })
    );
}

#[tokio::test]
async fn no_budget_for_reasoning_is_sent_if_the_output_has_no_room_for_one() {
    let body = request_with_reasoning_budget(1024).await;

    assert_eq!(body.get("thinking"), None);
}

#[tokio::test]
async fn a_call_that_the_tool_choice_forbids_is_not_run() {
    let provider = Provider::start([calls("add", r#"{"a":1,"b":2}"#), says_ok()]).await;
    let client = provider.client(Style::OpenAi).tool_choice(ToolChoice::None);

    let result = client.run("hi", &toolkit().await).await.unwrap();

    assert_has(&result.calls[0].1.text, &["was not run"]);
}

#[tokio::test]
async fn the_tool_choice_has_the_form_of_each_style() {
    let add = || ToolChoice::Tool("add".into());
    let chat_add = json!({ "type": "function", "function": { "name": "add" } });
    for (style, choice, expected) in [
        (Style::OpenAi, ToolChoice::Auto, Value::Null),
        (Style::OpenAi, ToolChoice::None, json!("none")),
        (Style::OpenAi, ToolChoice::Required, json!("required")),
        (Style::OpenAi, add(), chat_add),
        (
            Style::OpenAi,
            ToolChoice::Tool("absent".into()),
            Value::Null,
        ),
        (
            Style::Responses,
            add(),
            json!({ "type": "function", "name": "add" }),
        ),
        (
            Style::Anthropic,
            ToolChoice::Required,
            json!({ "type": "any" }),
        ),
        (
            Style::Anthropic,
            add(),
            json!({ "type": "tool", "name": "add" }),
        ),
    ] {
        let body = request(style, |it| it, choice).await;

        assert_eq!(body["tool_choice"], expected, "{style:?}");
    }
}

#[tokio::test]
async fn a_call_is_forced_only_in_the_first_turn_and_only_if_there_are_tools() {
    let provider = Provider::start([calls("whoami", "{}"), says_ok(), says_ok()]).await;
    let client = provider
        .client(Style::OpenAi)
        .tool_choice(ToolChoice::Required);

    client.run("hi", &toolkit().await).await.unwrap();
    client.run("hi", &Toolkit::default()).await.unwrap();

    let bodies = provider.bodies();
    let sent: Vec<_> = bodies.iter().map(|it| it["tool_choice"].as_str()).collect();
    assert_eq!(sent, [Some("required"), None, None]);
}

/// The text, the reasoning and the retries that the reader of a run gets from this script.
async fn read(style: Style, script: impl IntoIterator<Item = ScriptedResponse>) -> Vec<String> {
    let provider = Provider::start(script).await;
    let events = provider
        .client(style)
        .run("hi", &Toolkit::default())
        .stream();
    let events: Vec<_> = events.try_collect().await.unwrap();
    let describe = |event| match event {
        Event::Text(text) => Some(text),
        Event::Reasoning(text) => Some(format!("({text})")),
        Event::Retry { .. } => Some("retry".to_owned()),
        _ => None,
    };
    events.into_iter().filter_map(describe).collect()
}

#[tokio::test]
async fn reasoning_is_streamed_apart_from_the_text_in_every_style() {
    let chat = |thought: Value| {
        let text = delta_event(json!({ "content": "ok" }));
        streamed([delta_event(thought), text, done_event()])
    };
    let part = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "hm" }] });
    let block = json!({ "type": "thinking", "thinking": "" });
    let anthropic = streamed([
        event(json!({ "type": "content_block_start", "index": 0, "content_block": block })),
        event(json!({ "type": "content_block_delta", "index": 0, "delta": { "thinking": "hm" } })),
        event(json!({ "type": "content_block_delta", "index": 1, "delta": { "text": "ok" } })),
        event(json!({ "type": "message_stop" })),
    ]);
    let responses = streamed([
        event(json!({ "type": "response.reasoning_summary_text.delta", "delta": "hm" })),
        event(json!({ "type": "response.output_text.delta", "delta": "ok" })),
        event(json!({ "type": "response.completed", "response": {} })),
    ]);
    let message = json!({ "content": "ok", "reasoning_content": "hm" });
    for (style, reply) in [
        (Style::OpenAi, chat(json!({ "reasoning_content": "hm" }))),
        (
            Style::OpenAi,
            chat(json!({ "reasoning": "hm", "reasoning_content": "hm" })),
        ),
        (Style::OpenAi, chat(json!({ "content": [part] }))),
        (
            Style::OpenAi,
            whole(json!({ "choices": [{ "message": message }] })),
        ),
        (Style::Anthropic, anthropic),
        (Style::Responses, responses),
    ] {
        assert_eq!(read(style, [reply]).await, ["(hm)", "ok"], "{style:?}");
    }
}

#[tokio::test]
async fn a_reader_is_told_that_the_reasoning_of_a_failed_attempt_is_void() {
    let stops = streamed([delta_event(json!({ "reasoning": "hm" }))]);

    assert_eq!(
        read(Style::OpenAi, [stops, says_ok()]).await,
        ["(hm)", "retry", "ok"]
    );
}

#[tokio::test]
async fn openai_and_azure_are_sent_no_temperature_while_the_model_reasons() {
    for (name, expected) in [("openai", None), ("azure", None), ("mistral", Some(0.2))] {
        let set = |it: Endpoint| {
            it.profile(Profile::named(name).unwrap())
                .temperature(0.2)
                .reasoning_effort(ReasoningEffort::Low)
        };

        let body = request(Style::OpenAi, set, ToolChoice::Auto).await;

        assert_eq!(body["temperature"].as_f64(), expected, "{name}");
    }
}

#[tokio::test]
async fn a_stream_is_asked_for_only_if_someone_reads_the_text() {
    for style in STYLES {
        let provider = Provider::start([says_ok()]).await;

        provider.run(style).await.unwrap();
        let unread = request(style, |it| it, ToolChoice::Auto).await;

        assert_eq!(provider.bodies()[0]["stream"], true, "{style:?}");
        assert_eq!(unread.get("stream"), None, "{style:?}");
    }
}
