//! How the stream of each style is assembled into one message.

use toolnexus::llm::{RunResult, Status, Style};
use toolnexus::{Client, Value, json};

use super::helpers::describe_calls;
use super::provider::{
    Provider, ScriptedResponse, delta_event, done_event, event, says_ok, streamed,
};
use crate::support::{assert_has, toolkit};

const STYLES: [Style; 3] = [Style::OpenAi, Style::Anthropic, Style::Responses];

/// Returns a stream with reasoning that is signed `sig`, the text `Zwölf 🦀`, two calls of `add`,
/// and a count of tokens of which some were cached.
fn full_stream(style: Style) -> ScriptedResponse {
    match style {
        Style::OpenAi => full_openai_stream(),
        Style::Anthropic => full_anthropic_stream(),
        Style::Responses => full_responses_stream(),
        other => panic!("there is no stream for {other:?}"),
    }
}

fn full_openai_stream() -> ScriptedResponse {
    let signed_call = json!({
        "index": 0,
        "id": "x",
        "function": { "name": "add", "arguments": r#"{"a":1,"b":2}"# },
        "extra_content": { "google": { "thought_signature": "sig" } },
    });
    let plain_call = json!({
        "index": 1,
        "id": "y",
        "function": { "name": "add", "arguments": r#"{"a":3,"b":4}"# },
    });
    let usage = json!({
        "prompt_tokens": 100,
        "completion_tokens": 5,
        "prompt_tokens_details": { "cached_tokens": 60 },
    });
    streamed([
        delta_event(json!({ "reasoning_content": "hm" })),
        delta_event(json!({ "reasoning_content": "m", "content": "Zwölf " })),
        delta_event(json!({ "content": "🦀" })),
        delta_event(json!({ "tool_calls": [signed_call] })),
        delta_event(json!({ "tool_calls": [plain_call] })),
        event(json!({ "choices": [{ "finish_reason": "stop" }] })),
        event(json!({ "choices": [], "usage": usage })),
        done_event(),
    ])
}

fn full_anthropic_stream() -> ScriptedResponse {
    let block_start = |index: u8, block: Value| {
        event(json!({ "type": "content_block_start", "index": index, "content_block": block }))
    };
    let block_delta = |index: u8, delta: Value| {
        event(json!({ "type": "content_block_delta", "index": index, "delta": delta }))
    };
    let add =
        |id, input: Value| json!({ "type": "tool_use", "id": id, "name": "add", "input": input });
    let partial_input = |text| json!({ "type": "input_json_delta", "partial_json": text });
    let usage = json!({
        "input_tokens": 30,
        "cache_read_input_tokens": 60,
        "cache_creation_input_tokens": 10,
        "output_tokens": 1,
    });
    streamed([
        event(json!({ "type": "message_start", "message": { "usage": usage } })),
        block_start(0, json!({ "type": "thinking", "thinking": "" })),
        block_delta(0, json!({ "type": "thinking_delta", "thinking": "hmm" })),
        block_delta(0, json!({ "type": "signature_delta", "signature": "sig" })),
        block_start(1, json!({ "type": "redacted_thinking", "data": "blob" })),
        block_start(2, json!({ "type": "text", "text": "Zwölf " })),
        block_delta(2, json!({ "type": "text_delta", "text": "🦀" })),
        block_start(3, add("x", json!({}))),
        block_delta(3, partial_input(r#"{"a":1,"#)),
        block_delta(3, partial_input(r#""b":2}"#)),
        block_start(4, add("y", json!({ "a": 3, "b": 4 }))),
        event(json!({
            "type": "message_delta",
            "delta": { "stop_reason": "tool_use" },
            "usage": { "output_tokens": 5 },
        })),
    ])
}

/// This stream is as llama.cpp sends it: it has no indexes, no ids of items, and no `[DONE]`.
fn full_responses_stream() -> ScriptedResponse {
    let item_added =
        |item: Value| event(json!({ "type": "response.output_item.added", "item": item }));
    let item_done =
        |item: Value| event(json!({ "type": "response.output_item.done", "item": item }));
    let text_delta = |text| event(json!({ "type": "response.output_text.delta", "delta": text }));
    let arguments_delta =
        |text| event(json!({ "type": "response.function_call_arguments.delta", "delta": text }));
    let add =
        |id| json!({ "type": "function_call", "call_id": id, "name": "add", "arguments": "" });
    let usage = json!({
        "input_tokens": 100,
        "output_tokens": 5,
        "input_tokens_details": { "cached_tokens": 60 },
    });
    streamed([
        item_added(json!({ "type": "reasoning", "summary": [] })),
        item_done(json!({ "type": "reasoning", "summary": [], "encrypted_content": "sig" })),
        text_delta("Zwölf "),
        text_delta("🦀"),
        item_added(add("x")),
        arguments_delta(r#"{"a":1,"b":2}"#),
        item_added(add("y")),
        arguments_delta(r#"{"a":3,"b":4}"#),
        event(json!({ "type": "response.completed", "response": { "usage": usage } })),
    ])
}

#[tokio::test]
async fn the_text_calls_and_usage_of_a_stream_are_read_in_each_style() {
    for style in STYLES {
        let provider = Provider::start([full_stream(style), says_ok()]).await;

        let result = provider.run(style).await.unwrap();

        assert_eq!(
            describe_calls(&result),
            [r#"add {"a":1,"b":2} = 3"#, r#"add {"a":3,"b":4} = 7"#],
            "{style:?}"
        );
        assert_eq!(result.messages[1].text(), "Zwölf 🦀", "{style:?}");
        assert_eq!(result.usage.input_tokens, 100, "{style:?}");
        assert_eq!(result.usage.cached_tokens, 60, "{style:?}");
        assert_eq!(result.usage.output_tokens, 5, "{style:?}");
    }
}

#[tokio::test]
async fn reasoning_is_sent_back_unchanged() {
    let openai = [
        r#""reasoning_content":"hmm""#,
        r#""extra_content":{"google":{"thought_signature":"sig"}}"#,
    ];
    let anthropic = [
        r#"[{"type":"thinking","thinking":"hmm","signature":"sig"},"#,
        r#"{"type":"redacted_thinking","data":"blob"},{"type":"text""#,
    ];
    let responses = [
        r#"{"type":"reasoning","summary":[],"encrypted_content":"sig"}"#,
        r#""call_id":"y""#,
    ];
    for (style, expected) in [
        (Style::OpenAi, openai),
        (Style::Anthropic, anthropic),
        (Style::Responses, responses),
    ] {
        let provider = Provider::start([full_stream(style), says_ok()]).await;

        provider.run(style).await.unwrap();

        assert_has(&provider.bodies()[1], &expected);
    }
}

#[tokio::test]
async fn reasoning_is_not_sent_to_another_style() {
    let toolkit = toolkit().await;
    for (style, other_style) in [
        (Style::OpenAi, Style::Anthropic),
        (Style::Anthropic, Style::Responses),
        (Style::Responses, Style::OpenAi),
        (Style::OpenAi, Style::Responses),
        (Style::Anthropic, Style::OpenAi),
        (Style::Responses, Style::Anthropic),
    ] {
        let provider = Provider::start([full_stream(style), says_ok(), says_ok()]).await;
        let history = provider.run(style).await.unwrap().messages;

        let client = provider.client(other_style);
        client.run("more", &toolkit).history(history).await.unwrap();

        let request = provider.bodies()[2].to_string();
        assert!(!request.contains(r#""sig""#), "from {style:?}: {request}");
    }
}

/// Splits `text` at random bytes, also inside a character, into chunks of at most `max_length`.
fn split_at_random(text: &str, max_length: usize, random: &mut fastrand::Rng) -> Vec<Vec<u8>> {
    let mut chunks = Vec::new();
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        let length = random.usize(1..=rest.len().min(max_length));
        chunks.push(rest[..length].to_vec());
        rest = &rest[length..];
    }
    chunks
}

/// Makes a streaming run, and returns the text that was streamed and the result.
async fn run_streaming(client: &Client) -> (String, RunResult) {
    let mut text = String::new();
    let run = client
        .run("hi", &toolkit().await)
        .on_text(|more| text.push_str(more));
    let result = run.await.unwrap();
    (text, result)
}

#[tokio::test]
async fn a_stream_split_at_any_bytes_gives_the_same_result() {
    const ROUNDS: usize = 40;
    let mut random = fastrand::Rng::with_seed(7);
    for style in STYLES {
        let original = full_stream(style);
        let body = String::from_utf8(original.chunks.concat()).unwrap();
        let mut script = vec![original.clone()];
        for round in 0..ROUNDS {
            let line_ending = if round % 2 == 0 { "\n" } else { "\r\n" };
            let body = body.replace('\n', line_ending);
            script.push(ScriptedResponse {
                chunks: split_at_random(&body, 1 + round * 4, &mut random),
                ..original.clone()
            });
        }
        let provider = Provider::start(script).await;
        let client = provider.client(style).max_turns(1);

        let (text, expected) = run_streaming(&client).await;
        assert_eq!(text, "Zwölf 🦀", "{style:?}");

        for round in 0..ROUNDS {
            let (text, result) = run_streaming(&client).await;
            assert_eq!(text, "Zwölf 🦀", "{style:?}, round {round}");
            assert_eq!(result, expected, "{style:?}, round {round}");
        }
    }
}

#[tokio::test]
async fn noise_in_a_stream_is_ignored() {
    let noise = [
        ": ping\n\n".to_owned(),
        event(json!({ "choices": [], "usage": {} })),
        event(json!({ "choices": [{ "finish_reason": "" }], "new": 1, "error": null })),
        "event: ping\ndata: 1 2\n\n".to_owned(),
    ];
    let text_as_string = delta_event(json!({ "content": "a" }));
    let text_as_parts = delta_event(json!({ "content": [{ "type": "text", "text": "b" }] }));
    let unknown_finish_reason = event(json!({ "choices": [{ "finish_reason": "tired" }] }));
    let mut events = noise.to_vec();
    events.push(text_as_string);
    events.extend(noise);
    events.push(text_as_parts);
    events.push(unknown_finish_reason);
    let provider = Provider::start([streamed(events)]).await;

    let result = provider.run(Style::OpenAi).await.unwrap();

    assert_eq!(result.text, "ab");
    assert_eq!(result.status, Status::Done);
}

#[tokio::test]
async fn either_done_or_a_finish_reason_is_enough_to_end_a_stream() {
    let finish_reason = event(json!({ "choices": [{ "finish_reason": "stop" }] }));
    for end in [done_event(), finish_reason] {
        let text = delta_event(json!({ "content": "ok" }));
        let provider = Provider::start([streamed([text, end.clone()])]).await;

        let result = provider.run(Style::OpenAi).await.expect(&end);

        assert_eq!(result.text, "ok", "{end}");
    }
}
