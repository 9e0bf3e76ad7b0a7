//! Requests that a provider refuses, and that the loop mends.

use std::sync::Arc;

use toolnexus::llm::{Limit, Message, Part, Status, Style};
use toolnexus::{Client, FnTool, ToolSpec, Toolkit, Value, json};

use super::helpers::result_texts;
use super::provider::{
    Provider, ScriptedResponse, calls, http_error, says, says_ok, whole, with_status,
};
use crate::support::{assert_has, builder, toolkit};
use crate::toolkit::mirror;

const UNBOUND: &str = "messages.1.content.0: Invalid `signature` in `thinking` block. \
    The block is bound to a different conversation.";

/// The fixture's tools, and `long`, whose result has 5,000 characters.
async fn toolkit_with_long_result() -> Toolkit {
    let long = FnTool::new(ToolSpec::new("long", "Says much."), async |_, _| {
        Ok("x".repeat(5000))
    });
    builder().tool(long).build().await.unwrap()
}

/// A Claude that binds each thinking block to all that came before it. It calls the tool that the
/// prompt names, if the prompt is one word.
fn binding_claude(body: &Value) -> ScriptedResponse {
    let messages = body["messages"].as_array().unwrap();
    let sign = |count: usize| json!([body["system"], body["tools"], messages[..count]]).to_string();
    let sign = |count| sign(count).bytes().map(u64::from).sum::<u64>().to_string();
    for (position, message) in messages.iter().enumerate() {
        let first = &message["content"][0];
        if first["type"] == "thinking" && first["signature"] != sign(position) {
            return http_error(400, UNBOUND);
        }
    }

    let thinking = json!({ "type": "thinking", "thinking": "", "signature": sign(messages.len()) });
    let block = match messages.last().unwrap()["content"].as_str() {
        Some(name) if !name.contains(' ') => {
            json!({ "type": "tool_use", "name": name, "input": { "id": "7" } })
        }
        _ => json!({ "type": "text", "text": "Done." }),
    };
    whole(json!({ "content": [thinking, block] }))
}

fn count_reasoning(messages: &[Message]) -> usize {
    let parts = messages.iter().flat_map(|message| &message.parts);
    parts
        .filter(|part| matches!(part, Part::Reasoning(_)))
        .count()
}

#[tokio::test]
async fn a_long_result_leaves_the_tools_of_a_claude_conversation_as_they_were() {
    let provider = Provider::answering(binding_claude).await;
    let client = provider.client(Style::Anthropic).output_chars(100);
    let toolkit = toolkit_with_long_result().await;

    client.ask("c", "long", &toolkit).await.unwrap();
    let result = client.ask("c", "And now?", &toolkit).await.unwrap();

    let bodies = provider.bodies();
    assert_eq!(bodies.len(), 3);
    assert!(
        bodies
            .iter()
            .all(|body| body["tools"] == bodies[0]["tools"])
    );
    assert_has(&bodies[0]["tools"], &["read_output"]);
    assert_eq!(count_reasoning(&result.messages), 3);
}

#[tokio::test]
async fn a_tool_that_arrives_late_costs_a_claude_conversation_its_thinking_once() {
    let provider = Provider::answering(binding_claude).await;
    let client = provider.client(Style::Anthropic);
    let toolkit = toolkit().await;
    client.ask("c", "whoami", &toolkit).await.unwrap();
    toolkit.register(mirror("late", json!({}))).unwrap();

    client.ask("c", "And now?", &toolkit).await.unwrap();
    let asked_so_far = provider.bodies().len();
    client.ask("c", "And then?", &toolkit).await.unwrap();

    assert_eq!((asked_so_far, provider.bodies().len()), (4, 5));
    assert_eq!(count_reasoning(&client.messages("c").await.unwrap()), 2);
}

#[tokio::test]
async fn thinking_that_was_dropped_stays_dropped_when_the_run_is_resumed() {
    let provider = Provider::answering(binding_claude).await;
    let client = provider.client(Style::Anthropic);
    let toolkit = toolkit().await;
    let history = client.run("Say hello.", &toolkit).await.unwrap().messages;
    let client = client.system("Another prompt.");

    let paused = client
        .run("delete", &toolkit)
        .history(history)
        .await
        .unwrap();
    let Status::Pending(pending) = paused.status else {
        panic!("no question: {paused:?}");
    };
    let yes = pending.request().approve();
    let result = client.resume(pending, yes, &toolkit).await.unwrap();

    assert_eq!(result_texts(&result), ["deleted 7"]);
    assert_eq!(provider.bodies().len(), 4);
}

#[tokio::test]
async fn compaction_drops_the_thinking_that_it_has_unbound() {
    let provider = Provider::answering(binding_claude).await;
    let client = provider
        .client(Style::Anthropic)
        .compact_above(100)
        .retries(0);
    let toolkit = toolkit().await;
    client.ask("c", "word ".repeat(50), &toolkit).await.unwrap();

    client.ask("c", "word ".repeat(10), &toolkit).await.unwrap();

    let last = provider.bodies().pop().unwrap().to_string();
    assert_has(&last, &["A summary", "Done."]);
    let with_tools = provider
        .bodies()
        .into_iter()
        .filter(|body| body["tools"].is_array());
    assert_eq!(with_tools.count(), 2);
}

#[tokio::test]
async fn stale_thinking_is_dropped_only_once() {
    let thinking = json!({ "type": "thinking", "thinking": "", "signature": "s" });
    let call = json!({ "type": "tool_use", "name": "whoami" });
    let mut script = vec![whole(json!({ "content": [thinking, call] }))];
    script.extend(vec![http_error(400, UNBOUND); 3]);
    let provider = Provider::start(script).await;

    let error = provider.run(Style::Anthropic).await.unwrap_err();

    assert_has(error, &["bound to a different conversation"]);
    assert_eq!(provider.bodies().len(), 3);
}

fn malformed_calls() -> [ScriptedResponse; 4] {
    let ending = |choice: Value| whole(json!({ "choices": [choice] }));
    let reason = "function_call_filter: MALFORMED_FUNCTION_CALL";
    let groq = json!({ "error": { "code": "tool_use_failed", "message": "Failed to call." } });
    [
        ending(json!({ "finish_reason": reason })),
        ending(json!({ "message": {}, "finish_reason": "MALFORMED_FUNCTION_CALL" })),
        ending(json!({ "finish_reason": "error", "native_finish_reason": reason })),
        with_status(400, groq),
    ]
}

#[tokio::test]
async fn a_call_that_the_provider_could_not_read_is_asked_for_again() {
    for malformed in malformed_calls() {
        let script = [malformed, calls("add", r#"{"a":1,"b":2}"#), says("3")];
        let provider = Provider::start(script).await;

        let result = provider.run(Style::OpenAi).await.unwrap();

        assert_eq!(result_texts(&result), ["3"]);
        assert_has(&provider.bodies()[1], &["Your tool call", "Make it again"]);
    }
}

#[tokio::test]
async fn a_run_whose_calls_stay_malformed_is_incomplete() {
    for malformed in malformed_calls() {
        let provider = Provider::start([malformed.clone(), malformed, says_ok()]).await;

        let result = provider.run(Style::OpenAi).await.unwrap();

        assert_eq!(result.status, Status::Incomplete(Limit::Output));
    }
}

/// How each provider says that a request is too long.
fn overflows() -> Vec<ScriptedResponse> {
    let messages = [
        "prompt is too long: 210000 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
        "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
        "request (3021 tokens) exceeds the available context size (2048 tokens)",
    ];
    let by_code = json!({ "error": { "code": "context_length_exceeded", "message": "No." } });
    let mut overflows = Vec::from(messages.map(|message| http_error(400, message)));
    overflows.extend([
        with_status(400, by_code.clone()),
        whole(by_code),
        http_error(413, ""),
    ]);
    overflows
}

/// A model that answers with `overflow` if the messages have more than 2,000 bytes. It calls `long`
/// if that is the prompt.
async fn small_model(overflow: ScriptedResponse) -> (Provider, Client) {
    let overflow = Arc::new(overflow);
    let provider = Provider::answering(move |body| {
        let messages = body["messages"].as_array().unwrap();
        if body["messages"].to_string().len() > 2000 {
            (*overflow).clone()
        } else if messages.last().unwrap()["content"] == "long" {
            calls("long", "{}")
        } else {
            says("Short.")
        }
    })
    .await;
    let client = provider.client(Style::OpenAi);
    (provider, client)
}

#[tokio::test]
async fn a_conversation_that_outgrows_the_context_is_compacted_and_goes_on() {
    for overflow in overflows() {
        let (_provider, client) = small_model(overflow).await;
        let toolkit = Toolkit::default();

        for _ in 0..8 {
            let result = client.ask("c", "word ".repeat(100), &toolkit).await;
            assert_eq!(result.unwrap().text, "Short.");
        }

        assert_has(
            client.messages("c").await.unwrap()[0].text(),
            &["A summary"],
        );
    }
}

#[tokio::test]
async fn a_history_of_many_times_the_context_is_compacted_in_pieces_that_fit() {
    let (_provider, client) = small_model(overflows().remove(0)).await;
    let history = vec![Message::user("word ".repeat(100)); 40];

    let result = client.run("hi", &Toolkit::default()).history(history).await;

    assert_eq!(result.unwrap().text, "Short.");
}

#[tokio::test]
async fn a_result_that_overflows_the_context_is_truncated_and_stays_whole_in_the_transcript() {
    let (provider, client) = small_model(overflows().remove(0)).await;
    let toolkit = toolkit_with_long_result().await;

    let result = client.ask("c", "long", &toolkit).await.unwrap();
    let later = client.ask("c", "And now?", &toolkit).await.unwrap();

    assert_eq!(result_texts(&result)[0].len(), 5000);
    assert_eq!(later.messages.len(), 6);
    assert_has(
        provider.bodies().pop().unwrap(),
        &["more characters: call `read_output`"],
    );
}

#[tokio::test]
async fn a_prompt_that_alone_is_too_long_fails_and_leaves_the_conversation_usable() {
    let (provider, client) = small_model(overflows().remove(0)).await;
    let toolkit = Toolkit::default();
    client.ask("c", "hi", &toolkit).await.unwrap();

    let error = client
        .ask("c", "x".repeat(3000), &toolkit)
        .await
        .unwrap_err();
    let later = client.ask("c", "hi", &toolkit).await.unwrap();

    assert_has(error, &["prompt is too long"]);
    assert_eq!((later.messages.len(), provider.bodies().len()), (4, 3));
}

#[tokio::test]
async fn a_short_history_is_summarised_to_make_room_for_a_long_prompt() {
    let (_provider, client) = small_model(overflows().remove(0)).await;
    let history = vec![Message::user("x".repeat(290))];

    let run = client.run("x".repeat(1750), &Toolkit::default());

    assert_eq!(run.history(history).await.unwrap().text, "Short.");
}

#[tokio::test]
async fn a_context_that_other_requests_fill_is_waited_for_and_costs_no_history() {
    let crowded = http_error(500, "Context size has been exceeded.");
    let first = Provider::start([crowded.clone(), crowded]).await;
    let second = Provider::start([says_ok()]).await;
    let client = (first.client(Style::OpenAi).retries(1)).fallback(second.client(Style::OpenAi));
    let history = vec![Message::user("word ".repeat(500))];

    let run = client.run("hi", &Toolkit::default()).history(history);

    assert_eq!(run.await.unwrap().messages.len(), 3);
    assert_eq!(first.bodies().len(), 2);
}

#[tokio::test]
async fn a_summary_that_is_cut_off_is_kept_unless_reasoning_has_left_only_a_stub() {
    for (output_tokens, is_kept) in [(2, true), (500, false)] {
        let choice = json!({ "message": { "content": "The user" }, "finish_reason": "length" });
        let summary =
            json!({ "choices": [choice], "usage": { "completion_tokens": output_tokens } });
        let provider =
            Provider::answering(move |body| match body["messages"][0]["role"].as_str() {
                Some("system") => whole(summary.clone()),
                _ => says_ok(),
            })
            .await;
        let client = provider.client(Style::OpenAi).compact_above(100);
        let toolkit = Toolkit::default();
        client.ask("c", "word ".repeat(99), &toolkit).await.unwrap();

        let result = client.ask("c", "hi", &toolkit).await;

        let first = client.messages("c").await.unwrap()[0].text();
        if is_kept {
            assert_eq!(result.unwrap().status, Status::Done);
            assert_has(first, &["The user"]);
        } else {
            assert_has(result.unwrap_err(), &["cut off", "`maxOutputTokens`"]);
            assert_has(first, &["word word"]);
        }
    }
}

#[tokio::test]
async fn a_context_that_stays_full_under_a_5xx_is_shortened_after_the_retries() {
    let (provider, client) = small_model(http_error(500, "Context size has been exceeded.")).await;
    let history = vec![Message::user("word ".repeat(100)); 4];

    let result = client.run("hi", &Toolkit::default()).history(history).await;

    assert_has(result.unwrap().messages[0].text(), &["A summary"]);
    let bodies = provider.bodies();
    assert_eq!(bodies[0], bodies[2]);
}
