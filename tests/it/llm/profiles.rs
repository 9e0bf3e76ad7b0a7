//! The habits of providers: those that a host has, and those that a refusal shows.

use toolnexus::llm::{
    Endpoint, Message, Opaque, Part, Profile, ReasoningEffort, Role, Style, ToolCall, ToolChoice,
    ToolResult,
};
use toolnexus::{Client, Toolkit, Value, json};

use super::helpers::describe_calls;
use super::provider::{
    Provider, calls, delta_event, done_event, http_error, roles, says, says_ok, streamed, whole,
};
use crate::manual::reference::page::{Page, code_in};
use crate::support::{assert_has, toolkit};
use crate::toolkit::mirror;

const OPENAI: &str = "api.openai.com";
const AZURE: &str = "mine.openai.azure.com";
const MISTRAL: &str = "api.mistral.ai";
const GEMINI: &str = "generativelanguage.googleapis.com";

const USE_RESPONSES: &str = "Function tools with reasoning_effort are not supported for m in \
    /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to \
    'none'.";

/// Makes a streaming run with the prompt `hi` and the fixture's tools.
async fn stream_hi(endpoint: Endpoint) {
    let client = Client::with_provider(endpoint);
    let run = client.run("hi", &toolkit().await).on_text(|_| {});
    run.await.unwrap();
}

#[tokio::test]
async fn the_limit_on_output_is_max_tokens_but_for_openai_and_azure() {
    for (host, sent, unsent) in [
        (OPENAI, "max_completion_tokens", "max_tokens"),
        (AZURE, "max_completion_tokens", "max_tokens"),
        (MISTRAL, "max_tokens", "max_completion_tokens"),
        ("api.deepseek.com", "max_tokens", "max_completion_tokens"),
        ("localhost:11434", "max_tokens", "max_completion_tokens"),
        ("llm.test", "max_tokens", "max_completion_tokens"),
    ] {
        let provider = Provider::start([says_ok()]).await;

        stream_hi(provider.standing_for(host).max_output_tokens(50)).await;

        let body = &provider.bodies()[0];
        assert_eq!(
            (&body[sent], body.get(unsent)),
            (&json!(50), None),
            "{host}"
        );
    }
}

#[tokio::test]
async fn a_profile_that_is_set_replaces_that_of_the_host() {
    let provider = Provider::start([says_ok()]).await;
    let mut profile = Profile::named("mistral").unwrap();
    profile.max_completion_tokens = true;

    stream_hi(
        provider
            .standing_for(OPENAI)
            .profile(profile)
            .max_output_tokens(5),
    )
    .await;

    let body = &provider.bodies()[0];
    assert_eq!(body["max_completion_tokens"], 5);
    assert_eq!(body.get("stream_options"), None);
}

#[tokio::test]
async fn mistral_is_sent_no_stream_options_no_user_after_a_tool_and_ids_of_nine_characters() {
    let provider = Provider::start([calls("picture", "{}"), says_ok()]).await;

    stream_hi(provider.standing_for(MISTRAL)).await;

    let body = &provider.bodies()[1];
    assert_eq!(body.get("stream_options"), None);
    assert_eq!(roles(body), "user assistant tool assistant user");
    let id = body["messages"][1]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(
        id.len() == 9 && id.chars().all(char::is_alphanumeric),
        "{id}"
    );
    assert_eq!(body["messages"][2]["tool_call_id"], id);
}

#[tokio::test]
async fn mistrals_streamed_thinking_is_sent_back_whole_with_its_signature() {
    let thinking =
        |text: &str| json!({ "type": "thinking", "thinking": [{ "type": "text", "text": text }] });
    let mut signed = thinking(" add.");
    signed["signature"] = "sig".into();
    let call = json!({ "id": "abcdefghi", "function": { "name": "whoami", "arguments": "{}" } });
    let reply = streamed([
        delta_event(json!({ "content": [thinking("I must")] })),
        delta_event(json!({ "content": [signed] })),
        delta_event(json!({ "content": "Wait.", "tool_calls": [call] })),
        done_event(),
    ]);
    let provider = Provider::start([reply, says_ok()]).await;

    stream_hi(provider.standing_for(MISTRAL)).await;

    let mut expected = thinking("I must add.");
    expected["signature"] = "sig".into();
    let sent = &provider.bodies()[1]["messages"][1];
    assert_eq!(
        sent["content"],
        json!([expected, { "type": "text", "text": "Wait." }])
    );
    assert_eq!(sent["tool_calls"][0]["id"], "abcdefghi");
}

/// The reply in the first request to `host`, of a transcript that another provider has begun.
async fn reply_of_another_provider_as_sent_to(host: &str) -> Value {
    let mut call = ToolCall::new("add", json!({}));
    call.id = "x".repeat(50);
    let result = ToolResult::new(&call.id, "0");
    let reasoning = Opaque::new("openai", json!({ "reasoning": "Hm." }));
    let history = [
        Message::user("Add."),
        Message::assistant(Part::Reasoning(reasoning)).with(call),
        Message::new(Role::Tool, vec![Part::Result(result)]),
    ];
    let provider = Provider::start([says_ok()]).await;
    let client = Client::with_provider(provider.standing_for(host));
    let run = client.run("hi", &Toolkit::default()).history(history);
    run.await.unwrap();
    provider.bodies()[0]["messages"][1].take()
}

#[tokio::test]
async fn a_reply_of_another_provider_is_fitted_to_each_host() {
    let unknown = reply_of_another_provider_as_sent_to("llm.test").await;
    assert_eq!(unknown["reasoning"], "Hm.");

    let openai = reply_of_another_provider_as_sent_to(OPENAI).await;
    assert_eq!(openai.get("reasoning"), None);
    assert!(openai["tool_calls"][0]["id"].as_str().unwrap().len() <= 40);

    let gemini = reply_of_another_provider_as_sent_to(GEMINI).await;
    let signature = &gemini["tool_calls"][0]["extra_content"]["google"]["thought_signature"];
    assert_eq!(signature, "skip_thought_signature_validator");

    let deepseek = reply_of_another_provider_as_sent_to("api.deepseek.com").await;
    assert_eq!(deepseek["reasoning_content"], "");
}

#[tokio::test]
async fn azures_responses_are_asked_for_the_encrypted_reasoning() {
    let provider = Provider::start([says_ok()]).await;
    let url = format!("http://{AZURE}/openai/v1");

    stream_hi(Endpoint::new(url, Style::Responses, "m").proxy(&provider.url)).await;

    let body = &provider.bodies()[0];
    assert_eq!(body["store"], false);
    assert_eq!(body["include"], json!(["reasoning.encrypted_content"]));
}

#[tokio::test]
async fn a_model_that_refuses_tools_in_chat_goes_on_in_responses_if_no_style_is_set() {
    let provider = Provider::start([http_error(400, USE_RESPONSES), says_ok(), says_ok()]).await;
    let url = format!("{}/v1/chat/completions", provider.url);
    let client = Client::with_provider(Endpoint::at(url, "m"));
    let toolkit = toolkit().await;

    for _ in 0..2 {
        assert_eq!(client.run("hi", &toolkit).await.unwrap().text, "ok");
    }

    let expected = ["/v1/chat/completions", "/v1/responses", "/v1/responses"];
    assert_eq!(provider.paths(), expected);
}

#[tokio::test]
async fn a_model_that_refuses_tools_in_the_style_that_is_set_fails_with_the_style_to_set() {
    let provider = Provider::start([http_error(400, USE_RESPONSES), says_ok()]).await;
    let endpoint = provider.endpoint(Style::OpenAi);
    let client = Client::with_provider(endpoint.reasoning_effort(ReasoningEffort::High));

    let error = client.run("hi", &toolkit().await).await.unwrap_err();

    assert_has(error, &["set the style to `responses`"]);
    assert_eq!(provider.bodies().len(), 1);
}

#[tokio::test]
async fn an_option_that_the_model_refuses_is_left_out_from_then_on() {
    let refusals = [
        (
            Style::OpenAi,
            "/max_tokens",
            "Use 'max_completion_tokens' instead.",
        ),
        (
            Style::OpenAi,
            "/stream_options",
            "body.stream_options: Extra inputs are not permitted",
        ),
        (
            Style::OpenAi,
            "/reasoning_effort",
            "Unsupported parameter: 'reasoning_effort'",
        ),
        (
            Style::Responses,
            "/include",
            "Encrypted content is not supported with this model.",
        ),
        (
            Style::Responses,
            "/reasoning/summary",
            "Verify to generate reasoning summaries.",
        ),
        (
            Style::Anthropic,
            "/output_config",
            "adaptive thinking is not supported on this model",
        ),
        (
            Style::Anthropic,
            "/tool_choice",
            "tool_choice: type \"any\" is not supported",
        ),
    ];
    for (style, member, refusal) in refusals {
        let provider = Provider::start([http_error(400, refusal), says_ok(), says_ok()]).await;
        let endpoint = provider.endpoint(style).max_output_tokens(9000);
        let endpoint = endpoint.reasoning_effort(ReasoningEffort::Low);
        let client = Client::with_provider(endpoint).tool_choice(ToolChoice::Required);

        for _ in 0..2 {
            let run = client.run("hi", &toolkit().await).on_text(|_| {});
            run.await.expect(member);
        }

        let bodies = provider.bodies();
        let was_sent: Vec<_> = bodies
            .iter()
            .map(|it| it.pointer(member).is_some())
            .collect();
        assert_eq!(was_sent, [true, false, false], "{member}");
    }
}

#[tokio::test]
async fn mistral_behind_a_proxy_is_sent_what_it_accepts() {
    let provider = Provider::answering(|body| {
        let id = &body["messages"][2]["tool_call_id"];
        if id.is_null() {
            calls("picture", "{}")
        } else if roles(body).contains("tool user") {
            http_error(400, "Unexpected role 'user' after role 'tool'")
        } else if id == "c1" {
            http_error(
                400,
                "Tool call id was c1 but must be a-z, A-Z, 0-9, with a length of 9.",
            )
        } else {
            says("A picture.")
        }
    })
    .await;

    let result = provider.run(Style::OpenAi).await.unwrap();

    assert_eq!(result.text, "A picture.");
    assert_has(&provider.bodies()[3], &["image_url"]);
}

#[tokio::test]
async fn a_correction_that_does_not_help_is_not_kept() {
    let refusal = http_error(400, "the prompt `temperature` is not allowed");
    let provider = Provider::start([refusal.clone(), refusal, says_ok()]).await;
    let client = Client::with_provider(provider.endpoint(Style::OpenAi).temperature(0.5));

    client
        .run("temperature", &Toolkit::default())
        .await
        .unwrap_err();
    client.run("hi", &Toolkit::default()).await.unwrap();

    let bodies = provider.bodies();
    let sent: Vec<_> = bodies
        .iter()
        .map(|body| body["temperature"].as_f64())
        .collect();
    assert_eq!(sent, [Some(0.5), None, Some(0.5)]);
}

#[tokio::test]
async fn a_field_that_the_user_has_set_is_never_left_out() {
    let provider = Provider::start([http_error(400, "no temperature"), says_ok()]).await;
    let endpoint = provider
        .endpoint(Style::OpenAi)
        .field("temperature", json!(0));

    let client = Client::with_provider(endpoint);
    let error = client.run("hi", &Toolkit::default()).await.unwrap_err();

    assert_has(error, &["no temperature"]);
    assert_eq!(provider.bodies().len(), 1);
}

fn toolkit_with_schema(schema: Value) -> Toolkit {
    let toolkit = Toolkit::default();
    toolkit.register(mirror("edit", schema)).unwrap();
    toolkit
}

#[tokio::test]
async fn null_is_kept_only_where_the_tools_own_schema_allows_it() {
    let toolkit = toolkit_with_schema(json!({
        "properties": {
            "listed": { "type": ["string", "null"] },
            "branch": { "anyOf": [{ "$ref": "#/$defs/Day" }, { "type": "null" }] },
            "nested": { "type": "object", "properties": { "due": { "type": ["string", "null"] } } },
            "plain": { "type": "string" },
            "choice": { "enum": ["a", "b"] },
        },
        "$defs": { "Day": { "type": "string" } },
    }));
    let kept = json!({ "listed": null, "branch": null, "nested": { "due": null } });
    let mut sent = kept.clone();
    sent["plain"] = Value::Null;
    sent["choice"] = Value::Null;
    let provider = Provider::start([calls("edit", &sent.to_string()), says_ok()]).await;

    let client = provider.client(Style::OpenAi);
    let result = client.run("hi", &toolkit).await.unwrap();

    assert_eq!(describe_calls(&result), [format!("edit {sent} = {kept}")]);
}

/// The declaration of a tool with this property, in OpenAI's strict mode.
async fn strict_declaration(property: Value) -> Value {
    let toolkit = toolkit_with_schema(json!({ "properties": { "it": property } }));
    let provider = Provider::start([says_ok()]).await;
    let client = Client::with_provider(provider.endpoint(Style::OpenAi).strict(true));
    client.run("hi", &toolkit).await.unwrap();
    provider.bodies()[0]["tools"][0]["function"].take()
}

#[tokio::test]
async fn a_tool_that_tells_null_from_absent_is_not_strict() {
    let clearable = strict_declaration(json!({ "type": ["string", "null"] })).await;
    let null_by_default = json!({ "type": ["string", "null"], "default": null });

    assert_eq!(clearable.get("strict"), None);
    assert_eq!(strict_declaration(null_by_default).await["strict"], true);
}

#[tokio::test]
async fn the_keywords_that_strict_mode_refuses_move_to_the_description() {
    let link = json!({ "type": "string", "format": "uri", "description": "A link." });
    let day = json!({ "type": "string", "format": "date" });
    let items = json!({ "anyOf": [link, day] });
    let list = json!({ "type": "array", "uniqueItems": true, "minItems": 1, "items": items });

    let declared = strict_declaration(list).await;

    let link = json!({ "type": "string", "description": "A link. (format: \"uri\")" });
    assert_eq!(
        declared["parameters"]["properties"]["it"]["anyOf"][0],
        json!({
            "type": "array",
            "minItems": 1,
            "items": { "anyOf": [link, day] },
            "description": "(uniqueItems: true)",
        })
    );
}

#[tokio::test]
async fn reasoning_that_is_counted_only_in_the_total_counts_as_output() {
    let reply = whole(json!({
        "choices": [{ "message": { "content": "ok" } }],
        "usage": { "prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 215 },
    }));
    let provider = Provider::start([reply]).await;

    let usage = provider.run(Style::OpenAi).await.unwrap().usage;

    assert_eq!((usage.input_tokens, usage.output_tokens), (10, 205));
}

#[test]
fn the_manual_lists_exactly_the_profiles() {
    let page = Page::reference("providers").text.replace('\n', " ");
    let (_, rest) = page.split_once("The profiles are ").unwrap();
    let (list, _) = rest.split_once(". ").unwrap();

    assert_eq!(
        Vec::from_iter(code_in(list)),
        Vec::from_iter(Profile::names())
    );
}

#[tokio::test]
async fn a_tool_that_tells_null_from_absent_is_strict_in_no_style() {
    for style in [Style::Anthropic, Style::Responses] {
        for (types, is_strict) in [(json!("string"), true), (json!(["string", "null"]), false)] {
            let toolkit = toolkit_with_schema(json!({ "properties": { "it": { "type": types } } }));
            let provider = Provider::start([says_ok()]).await;
            let client = Client::with_provider(provider.endpoint(style).strict(true));

            client.run("hi", &toolkit).await.unwrap();

            let declared = &provider.bodies()[0]["tools"][0];
            assert_eq!(declared["strict"] == true, is_strict, "{declared}");
        }
    }
}
