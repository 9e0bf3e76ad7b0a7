//! Tool calls as providers and models really send them, with their quirks and mistakes.

use std::collections::HashSet;

use toolnexus::llm::{Limit, Message, Status, Style};
use toolnexus::{Toolkit, Value, json};

use super::helpers::describe_calls;
use super::provider::{
    Provider, ScriptedResponse, calls, delta_event, done_event, event, says, says_ok, streamed,
    whole,
};
use crate::support::assert_has;
use crate::toolkit::mirror;

const TWO_SUMS: [&str; 2] = [r#"add {"a":1,"b":2} = 3"#, r#"add {"a":3,"b":4} = 7"#];

/// Returns an event in the OpenAI style that carries a fragment of a tool call.
fn call_delta(index: &Value, id: &Value, name: Option<&str>, arguments: &str) -> String {
    let function = json!({ "name": name, "arguments": arguments });
    delta_event(json!({ "tool_calls": [{ "index": index, "id": id, "function": function }] }))
}

/// How a provider labels the deltas of two parallel calls, each of which comes in two deltas.
#[derive(Debug)]
struct DeltaLabels {
    /// The index of each call, which both of its deltas carry.
    indexes: [Value; 2],
    /// The id in the first delta of each call.
    ids: [Value; 2],
    /// The id in the second delta of either call.
    later_id: Value,
    /// The tool's name in the second delta of either call.
    later_name: Option<&'static str>,
    /// The id that the first call must end up with, or `None` if the client has to make one up.
    expected_first_id: Option<&'static str>,
}

impl DeltaLabels {
    /// Returns the labels that OpenAI itself sends.
    fn standard() -> Self {
        Self {
            indexes: [json!(0), json!(1)],
            ids: [json!("x"), json!("y")],
            later_id: Value::Null,
            later_name: None,
            expected_first_id: Some("x"),
        }
    }

    /// Returns a stream that calls `add` with 1 and 2, and then with 3 and 4.
    fn stream_of_two_sums(&self) -> ScriptedResponse {
        let [first_index, second_index] = &self.indexes;
        let [first_id, second_id] = &self.ids;
        streamed([
            call_delta(first_index, first_id, Some("add"), r#"{"a":1,"#),
            call_delta(first_index, &self.later_id, self.later_name, r#""b":2}"#),
            call_delta(second_index, second_id, Some("add"), r#"{"a":3,"#),
            call_delta(second_index, &self.later_id, self.later_name, r#""b":4}"#),
            done_event(),
        ])
    }
}

#[tokio::test]
async fn parallel_calls_are_told_apart_whatever_their_indexes_and_ids() {
    let cases = [
        DeltaLabels::standard(),
        DeltaLabels {
            indexes: [Value::Null, Value::Null],
            ..DeltaLabels::standard()
        },
        DeltaLabels {
            indexes: [json!(0), json!(0)],
            later_id: json!(""),
            later_name: Some(""),
            ..DeltaLabels::standard()
        },
        DeltaLabels {
            indexes: [json!(1), json!(2)],
            ids: [json!(7), json!(8)],
            expected_first_id: Some("7"),
            ..DeltaLabels::standard()
        },
        DeltaLabels {
            indexes: [json!(0), json!(0)],
            ids: [Value::Null, Value::Null],
            expected_first_id: None,
            ..DeltaLabels::standard()
        },
        DeltaLabels {
            ids: [json!("same"), json!("same")],
            later_name: Some("add"),
            expected_first_id: Some("same"),
            ..DeltaLabels::standard()
        },
        DeltaLabels {
            later_id: json!("new each time"),
            later_name: Some("add"),
            ..DeltaLabels::standard()
        },
    ];
    for labels in cases {
        let provider = Provider::start([labels.stream_of_two_sums(), says_ok()]).await;

        let result = provider.run(Style::OpenAi).await.unwrap();

        assert_eq!(describe_calls(&result), TWO_SUMS, "{labels:?}");
        let (first, _) = &result.calls[0];
        let (second, _) = &result.calls[1];
        assert_ne!(first.id, second.id, "{labels:?}");
        assert!(!first.id.is_empty(), "{labels:?}");
        if let Some(expected) = labels.expected_first_id {
            assert_eq!(first.id, expected, "{labels:?}");
        }
    }
}

#[tokio::test]
async fn the_deltas_of_parallel_calls_may_interleave() {
    let interleaved = streamed([
        call_delta(&json!(0), &json!("x"), Some("add"), ""),
        call_delta(&json!(1), &json!("y"), Some("add"), r#"{"a":3,"b":4}"#),
        call_delta(&json!(0), &Value::Null, None, r#"{"a":1,"b":2}"#),
        done_event(),
    ]);
    let provider = Provider::start([interleaved, says_ok()]).await;

    let result = provider.run(Style::OpenAi).await.unwrap();

    assert_eq!(describe_calls(&result), TWO_SUMS);
}

#[tokio::test]
async fn an_id_reused_across_turns_is_made_unique() {
    let call = calls("whoami", "");
    let provider = Provider::start([call.clone(), call, says_ok()]).await;

    let result = provider.run(Style::OpenAi).await.unwrap();

    let all_calls = result.messages.iter().flat_map(Message::calls);
    let ids: HashSet<_> = all_calls.map(|call| &call.id).collect();
    assert_eq!(ids.len(), 2);
    let last_transcript = &provider.bodies()[2]["messages"];
    let second_call = &last_transcript[3]["tool_calls"][0];
    let second_result = &last_transcript[4];
    assert_eq!(second_call["id"], second_result["tool_call_id"]);
}

/// Returns a response in the OpenAI style with one call of `function`, which has no id.
fn calls_function(function: Value) -> ScriptedResponse {
    whole(json!({ "choices": [{ "message": { "tool_calls": [{ "function": function }] } }] }))
}

#[tokio::test]
async fn arguments_may_be_empty_or_absent() {
    let openai_empty = calls_function(json!({ "name": "whoami", "arguments": "" }));
    let openai_absent = calls_function(json!({ "name": "whoami" }));
    let anthropic_absent = streamed([
        event(json!({
            "type": "content_block_start",
            "index": 0,
            "content_block": { "type": "tool_use", "id": "t", "name": "whoami" },
        })),
        event(json!({ "type": "message_stop" })),
    ]);
    let responses_absent = whole(json!({
        "output": [{ "type": "function_call", "name": "whoami" }],
    }));

    for (case, style, response) in [
        ("empty", Style::OpenAi, openai_empty),
        ("absent", Style::OpenAi, openai_absent),
        ("absent", Style::Anthropic, anthropic_absent),
        ("absent", Style::Responses, responses_absent),
    ] {
        let provider = Provider::start([response, says_ok()]).await;

        let result = provider.run(style).await.unwrap();

        let made = describe_calls(&result);
        assert_eq!(made, ["whoami {} = anonymous"], "{case} in {style:?}");
    }
}

#[tokio::test]
async fn arguments_may_be_an_object_instead_of_a_string() {
    let call = calls_function(json!({ "name": "add", "arguments": { "a": 1, "b": 2 } }));
    let provider = Provider::start([call, says_ok()]).await;

    let result = provider.run(Style::OpenAi).await.unwrap();

    assert_eq!(describe_calls(&result), [r#"add {"a":1,"b":2} = 3"#]);
}

/// Returns, for each style, a response that reaches the output limit in the middle of a call.
fn truncated_calls() -> [(Style, ScriptedResponse); 3] {
    let half_of_the_arguments = r#"{"lon"#;
    let function = json!({ "name": "whoami", "arguments": half_of_the_arguments });
    let openai = whole(json!({
        "choices": [{
            "message": { "tool_calls": [{ "function": function }] },
            "finish_reason": "length",
        }],
    }));
    let anthropic = whole(json!({
        "content": [{ "type": "tool_use", "name": "whoami", "input": {} }],
        "stop_reason": "max_tokens",
    }));
    let responses = whole(json!({
        "status": "completed",
        "output": [{
            "type": "function_call",
            "status": "completed",
            "name": "whoami",
            "arguments": half_of_the_arguments,
        }],
    }));
    [
        (Style::OpenAi, openai),
        (Style::Anthropic, anthropic),
        (Style::Responses, responses),
    ]
}

#[tokio::test]
async fn a_truncated_call_is_reported_to_the_model_instead_of_being_run() {
    for (style, truncated) in truncated_calls() {
        let provider = Provider::start([truncated, says_ok()]).await;

        let result = provider.run(style).await.unwrap();

        assert_eq!(result.calls, [], "{style:?}");
        assert_eq!(result.status, Status::Done, "{style:?}");
        let next_request = provider.bodies()[1].to_string();
        assert_has(&next_request, &["was cut off"]);
        assert!(!next_request.contains(r#"\"lon"#), "{style:?}");
    }
}

#[tokio::test]
async fn a_second_truncated_call_ends_the_run() {
    for (style, truncated) in truncated_calls() {
        let provider = Provider::start([truncated.clone(), truncated]).await;

        let result = provider.run(style).await.unwrap();

        assert_eq!(result.calls, [], "{style:?}");
        let expected = Status::Incomplete(Limit::Output);
        assert_eq!(result.status, expected, "{style:?}");
    }
}

#[tokio::test]
async fn a_misspelt_tool_name_gets_an_error_result_with_a_suggestion() {
    let provider = Provider::start([calls("ad", "{}"), says("ok")]).await;

    let run = provider.run(Style::OpenAi).await.unwrap();

    assert_eq!(run.calls.len(), 1);
    let (_, result) = &run.calls[0];
    assert_eq!(result.text, "unknown tool `ad`; did you mean `add`?");
    assert!(result.is_error);
}

#[tokio::test]
async fn arguments_of_the_wrong_json_type_are_coerced() {
    let number_as_string = calls("add", r#"{"a":"1","b":2}"#);
    let object_as_string = calls("flip", r#"{"point":"{\"x\":1,\"y\":\"2\"}"}"#);
    let null_for_default = calls("steps", r#"{"count":0,"pause_ms":null}"#);

    for (call, expected) in [
        (number_as_string, "3"),
        (object_as_string, r#"{"x":2,"y":1}"#),
        (null_for_default, "done"),
    ] {
        let provider = Provider::start([call, says("ok")]).await;

        let run = provider.run(Style::OpenAi).await.unwrap();

        assert_eq!(run.calls.len(), 1, "{expected}");
        let (call, result) = &run.calls[0];
        assert_eq!(result.text, expected, "{call:?}");
        assert!(!result.is_error, "{call:?}");
    }
}

#[tokio::test]
async fn a_whole_call_that_is_not_json_is_neither_repaired_nor_run() {
    for arguments in [r#"{"a":1,"b":2,}"#, "{'a':1,'b':2}"] {
        let call = calls("add", arguments);
        let provider = Provider::start([call.clone(), call, says_ok()]).await;

        let result = provider.run(Style::OpenAi).await.unwrap();

        assert_eq!(result.calls, [], "{arguments}");
        assert_eq!(result.status, Status::Incomplete(Limit::Output));
        assert_eq!(provider.bodies().len(), 2, "{arguments}");
    }
}

#[tokio::test]
async fn a_quoted_number_stays_a_string_where_the_schema_allows_one() {
    let properties = json!({ "either": { "type": ["integer", "string"] }, "any": {} });
    let toolkit = Toolkit::default();
    let tool = mirror("echo", json!({ "properties": properties }));
    toolkit.register(tool).unwrap();
    let sent = json!({ "either": "1", "any": "2" }).to_string();
    let provider = Provider::start([calls("echo", &sent), says_ok()]).await;

    let result = provider.client(Style::OpenAi).run("hi", &toolkit).await;

    assert_eq!(result.unwrap().calls[0].1.text, sent);
}
