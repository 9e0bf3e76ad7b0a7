//! Replies as providers really send them.

use std::collections::HashSet;

use toolnexus::llm::{Limit, Message, Status, Style};
use toolnexus::{Value, json};

use super::provider::{Provider, Reply, calls, delta, done, ok, says, streamed, summary, whole};
use crate::support::{assert_has, toolkit};

fn piece(index: Value, id: Value, name: Option<&str>, arguments: &str) -> Value {
    delta(
        json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }] }),
    )
}

const BOTH: [&str; 2] = [r#"add {"a":1,"b":2} = 3"#, r#"add {"a":3,"b":4} = 7"#];

#[tokio::test]
async fn parallel_calls_are_told_apart_whatever_their_indexes_and_ids() {
    let (none, add) = (Value::Null, Some("add"));
    // The indexes and ids of the two calls, and the id and name in their later deltas.
    for (indexes, ids, later_id, later_name) in [
        (json!([0, 1]), json!(["x", "y"]), &none, None),
        (json!([null, null]), json!(["x", "y"]), &none, None),
        (json!([0, 0]), json!(["x", "y"]), &json!(""), Some("")),
        (json!([1, 2]), json!([7, 8]), &none, None),
        (json!([0, 0]), json!([null, null]), &none, None),
        (json!([0, 1]), json!(["same", "same"]), &none, add),
        (
            json!([0, 1]),
            json!(["x", "y"]),
            &json!("new each time"),
            add,
        ),
    ] {
        let call = |n: usize, start: &str, end: &str| {
            [
                piece(indexes[n].clone(), ids[n].clone(), add, start),
                piece(indexes[n].clone(), later_id.clone(), later_name, end),
            ]
        };
        let events = [
            call(0, r#"{"a":1,"#, r#""b":2}"#),
            call(1, r#"{"a":3,"#, r#""b":4}"#),
        ]
        .concat();
        let result = Provider::start([streamed(events.into_iter().chain([done()])), ok()])
            .await
            .run(Style::OpenAi)
            .await
            .unwrap();
        assert_eq!(summary(&result), BOTH, "{indexes} {ids}");
        let (first, second) = (&result.calls[0].0.id, &result.calls[1].0.id);
        assert!(
            first != second
                && !first.is_empty()
                && (ids[0].is_null() || *first == ids[0].to_string().trim_matches('"'))
        );
    }
    let interleaved = [
        piece(0.into(), "x".into(), add, ""),
        piece(1.into(), "y".into(), add, r#"{"a":3,"b":4}"#),
        piece(0.into(), none, None, r#"{"a":1,"b":2}"#),
        done(),
    ];
    assert_eq!(
        summary(
            &Provider::start([streamed(interleaved), ok()])
                .await
                .run(Style::OpenAi)
                .await
                .unwrap()
        ),
        BOTH
    );
}

#[tokio::test]
async fn an_id_reused_across_turns_is_made_unique() {
    let provider = Provider::start([calls("whoami", ""), calls("whoami", ""), ok()]).await;
    let result = provider.run(Style::OpenAi).await.unwrap();
    assert_eq!(
        result
            .messages
            .iter()
            .flat_map(Message::calls)
            .map(|call| &call.id)
            .collect::<HashSet<_>>()
            .len(),
        2
    );
    let sent = &provider.bodies()[2]["messages"];
    assert_eq!(sent[3]["tool_calls"][0]["id"], sent[4]["tool_call_id"]);
}

#[tokio::test]
async fn arguments_may_be_empty_absent_or_an_object() {
    let chat = |function: Value| {
        whole(json!({ "choices": [{ "message": { "tool_calls": [{ "function": function }] } }] }))
    };
    let block = json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "tool_use", "id": "t", "name": "whoami" } });
    for (style, reply, expected) in [
        (
            Style::OpenAi,
            chat(json!({ "name": "whoami", "arguments": "" })),
            "whoami {} = anonymous",
        ),
        (
            Style::OpenAi,
            chat(json!({ "name": "whoami" })),
            "whoami {} = anonymous",
        ),
        (
            Style::OpenAi,
            chat(json!({ "name": "add", "arguments": { "a": 1, "b": 2 } })),
            BOTH[0],
        ),
        (
            Style::Anthropic,
            streamed([block, json!({ "type": "message_stop" })]),
            "whoami {} = anonymous",
        ),
        (
            Style::Responses,
            whole(json!({ "output": [{ "type": "function_call", "name": "whoami" }] })),
            "whoami {} = anonymous",
        ),
    ] {
        assert_eq!(
            summary(
                &Provider::start([reply, ok()])
                    .await
                    .run(style)
                    .await
                    .unwrap()
            ),
            [expected]
        );
    }
}

#[tokio::test]
async fn noise_in_a_stream_is_passed_over() {
    let noise = [
        json!(": ping\n\n"),
        json!({ "choices": [], "usage": {} }),
        json!({ "choices": [{ "finish_reason": "" }], "new": 1, "error": null }),
        json!("event: ping\ndata: 1 2\n\n"),
    ];
    let events = [
        &noise[..],
        &[delta(json!({ "content": "a" }))],
        &noise,
        &[
            delta(json!({ "content": [{ "type": "text", "text": "b" }] })),
            json!({ "choices": [{ "finish_reason": "tired" }] }),
        ],
    ];
    let result = Provider::start([streamed(events.concat())])
        .await
        .run(Style::OpenAi)
        .await
        .unwrap();
    assert_eq!((result.text.as_str(), result.status), ("ab", Status::Done));
}

/// A reply with reasoning, text, two calls and cached tokens.
fn rich_stream(style: Style) -> Vec<Value> {
    let start = |index: u8, block: Value| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let more = |index: u8, delta: Value| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let item = |stage: &str, item: Value| json!({ "type": format!("response.output_item.{stage}"), "item": item });
    let call = |id: &str| json!({ "type": "function_call", "call_id": id, "name": "add", "arguments": "" });
    match style {
        Style::OpenAi => vec![
            delta(json!({ "reasoning_content": "hm" })),
            delta(json!({ "reasoning_content": "m", "content": "Zwölf " })),
            delta(json!({ "content": "🦀" })),
            delta(
                json!({ "tool_calls": [{ "index": 0, "id": "x", "function": { "name": "add", "arguments": r#"{"a":1,"b":2}"# }, "extra_content": { "google": { "thought_signature": "sig" } } }] }),
            ),
            piece(1.into(), "y".into(), Some("add"), r#"{"a":3,"b":4}"#),
            json!({ "choices": [{ "finish_reason": "stop" }] }),
            json!({ "choices": [], "usage": { "prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": { "cached_tokens": 60 } } }),
            done(),
        ],
        Style::Anthropic => vec![
            json!({ "type": "message_start", "message": { "usage": { "input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10, "output_tokens": 1 } } }),
            start(0, json!({ "type": "thinking", "thinking": "" })),
            more(0, json!({ "type": "thinking_delta", "thinking": "hmm" })),
            more(0, json!({ "type": "signature_delta", "signature": "sig" })),
            start(1, json!({ "type": "redacted_thinking", "data": "blob" })),
            start(2, json!({ "type": "text", "text": "Zwölf " })),
            more(2, json!({ "type": "text_delta", "text": "🦀" })),
            start(
                3,
                json!({ "type": "tool_use", "id": "x", "name": "add", "input": {} }),
            ),
            more(
                3,
                json!({ "type": "input_json_delta", "partial_json": r#"{"a":1,"# }),
            ),
            more(
                3,
                json!({ "type": "input_json_delta", "partial_json": r#""b":2}"# }),
            ),
            start(
                4,
                json!({ "type": "tool_use", "id": "y", "name": "add", "input": { "a": 3, "b": 4 } }),
            ),
            json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": { "output_tokens": 5 } }),
        ],
        // As llama.cpp sends it: no indexes, no ids of items, and no `[DONE]`.
        _ => vec![
            item("added", json!({ "type": "reasoning", "summary": [] })),
            item(
                "done",
                json!({ "type": "reasoning", "summary": [], "encrypted_content": "sig" }),
            ),
            json!({ "type": "response.output_text.delta", "delta": "Zwölf " }),
            json!({ "type": "response.output_text.delta", "delta": "🦀" }),
            item("added", call("x")),
            json!({ "type": "response.function_call_arguments.delta", "delta": r#"{"a":1,"b":2}"# }),
            item("added", call("y")),
            json!({ "type": "response.function_call_arguments.delta", "delta": r#"{"a":3,"b":4}"# }),
            json!({ "type": "response.completed", "response": { "usage": { "input_tokens": 100, "output_tokens": 5, "input_tokens_details": { "cached_tokens": 60 } } } }),
        ],
    }
}

#[tokio::test]
async fn reasoning_goes_back_unchanged_and_only_to_its_own_style() {
    for (style, other, pieces) in [
        (
            Style::OpenAi,
            Style::Anthropic,
            [
                r#""reasoning_content":"hmm""#,
                r#""extra_content":{"google":{"thought_signature":"sig"}}"#,
            ],
        ),
        (
            Style::Anthropic,
            Style::Responses,
            [
                r#"[{"type":"thinking","thinking":"hmm","signature":"sig"},"#,
                r#"{"type":"redacted_thinking","data":"blob"},{"type":"text""#,
            ],
        ),
        (
            Style::Responses,
            Style::OpenAi,
            [
                r#"{"type":"reasoning","summary":[],"encrypted_content":"sig"}"#,
                r#""call_id":"y""#,
            ],
        ),
    ] {
        let provider = Provider::start([streamed(rich_stream(style)), ok(), ok()]).await;
        let result = provider.run(style).await.unwrap();
        assert_eq!(
            (summary(&result), result.messages[1].text()),
            (BOTH.map(String::from).into(), "Zwölf 🦀".into())
        );
        assert_eq!(
            (
                result.usage.input_tokens,
                result.usage.cached_tokens,
                result.usage.output_tokens
            ),
            (100, 60, 5)
        );
        assert_has(&provider.bodies()[1], &pieces);
        provider
            .client(other)
            .run("more", &toolkit().await)
            .history(result.messages)
            .await
            .unwrap();
        assert!(!provider.bodies()[2].to_string().contains("\"sig\""));
    }
}

#[tokio::test]
async fn a_stream_cut_at_any_bytes_gives_the_same_result() {
    let (mut random, toolkit) = (fastrand::Rng::with_seed(7), toolkit().await);
    for style in [Style::OpenAi, Style::Anthropic, Style::Responses] {
        let uncut = streamed(rich_stream(style));
        let mut script = vec![uncut.clone()];
        for round in 0..40 {
            let text = String::from_utf8(uncut.chunks.concat())
                .unwrap()
                .replace('\n', ["\n", "\r\n"][round % 2]);
            let (mut rest, mut chunks) = (text.as_bytes(), Vec::new());
            while !rest.is_empty() {
                chunks.push(
                    rest.split_off(..random.usize(1..=rest.len().min(1 + round * 4)))
                        .unwrap()
                        .to_vec(),
                );
            }
            script.push(Reply {
                chunks,
                ..uncut.clone()
            });
        }
        let client = Provider::start(script.clone())
            .await
            .client(style)
            .max_turns(1);
        let mut results = Vec::new();
        for _ in script {
            let mut text = String::new();
            results.push(
                client
                    .run("hi", &toolkit)
                    .on_text(|more| text.push_str(more))
                    .await
                    .unwrap(),
            );
            assert_eq!(
                (text.as_str(), results.last()),
                ("Zwölf 🦀", results.first())
            );
        }
    }
}

#[tokio::test]
async fn a_call_that_was_cut_off_never_runs_and_a_repeat_ends_the_run() {
    let cut_chat = whole(
        json!({ "choices": [{ "message": { "tool_calls": [{ "function": { "name": "whoami", "arguments": "{\"lon" } }] }, "finish_reason": "length" }] }),
    );
    let cut_item = json!({ "type": "function_call", "status": "completed", "name": "whoami", "arguments": "{\"lon" });
    for (style, cut) in [
        (Style::OpenAi, cut_chat),
        (
            Style::Anthropic,
            whole(
                json!({ "content": [{ "type": "tool_use", "name": "whoami", "input": {} }], "stop_reason": "max_tokens" }),
            ),
        ),
        (
            Style::Responses,
            whole(json!({ "status": "completed", "output": [cut_item] })),
        ),
    ] {
        let provider = Provider::start([cut.clone(), ok(), cut.clone(), cut]).await;
        assert_eq!(
            provider
                .run(style)
                .await
                .map(|result| (result.calls, result.status))
                .unwrap(),
            (vec![], Status::Done)
        );
        assert_has(&provider.bodies()[1], &["was cut off"]);
        assert!(!provider.bodies()[1].to_string().contains("\\\"lon"));
        assert_eq!(
            provider
                .run(style)
                .await
                .map(|result| (result.calls, result.status))
                .unwrap(),
            (vec![], Status::Incomplete(Limit::Output))
        );
    }
}

#[tokio::test]
async fn a_models_slips_are_mended_or_explained_to_it() {
    let script = [
        calls("ad", "{}"),
        calls("add", r#"{"a":"1","b":2}"#),
        calls("flip", r#"{"point":"{\"x\":1,\"y\":\"2\"}"}"#),
        calls("steps", r#"{"count":0,"pause_ms":null}"#),
        says("ok"),
    ];
    let result = Provider::start(script)
        .await
        .run(Style::OpenAi)
        .await
        .unwrap();
    let results: Vec<_> = result
        .calls
        .iter()
        .map(|(_, result)| (result.text.as_str(), result.is_error))
        .collect();
    assert_eq!(
        results,
        [
            ("unknown tool `ad`; did you mean `add`?", true),
            ("3", false),
            (r#"{"x":2,"y":1}"#, false),
            ("done", false)
        ]
    );
}
