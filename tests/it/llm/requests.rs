//! The requests that each style sends.

use toolnexus::llm::{Endpoint, Image, Message, Style};
use toolnexus::{Client, Dialect, FnTool, Skill, ToolSpec, Toolkit, Value, json};

use super::helpers::describe_calls;
use super::provider::{Provider, calls, says_ok, whole};
use crate::support::{assert_has, toolkit};
use crate::toolkit::mirror;

/// Makes a run with the prompt `hi` at `endpoint`.
async fn send_hi(endpoint: Endpoint, toolkit: &Toolkit) {
    let client = Client::with_provider(endpoint);
    client.run("hi", toolkit).await.unwrap();
}

#[tokio::test]
async fn a_plain_request_goes_to_the_path_of_its_style_with_nothing_extra() {
    struct Case {
        style: Style,
        base_path: &'static str,
        expected_uri: &'static str,
        expected_body: Value,
    }
    let messages = json!([{ "role": "user", "content": "hi" }]);
    let cases = [
        Case {
            style: Style::OpenAi,
            base_path: "/v1/",
            expected_uri: "/v1/chat/completions",
            expected_body: json!({ "model": "A/b", "messages": messages }),
        },
        Case {
            style: Style::Anthropic,
            base_path: "",
            expected_uri: "/v1/messages",
            expected_body: json!({ "model": "A/b", "messages": messages, "max_tokens": 8192 }),
        },
        Case {
            style: Style::Anthropic,
            base_path: "/v1",
            expected_uri: "/v1/messages",
            expected_body: json!({ "model": "A/b", "messages": messages, "max_tokens": 8192 }),
        },
        Case {
            style: Style::Responses,
            base_path: "/v1?api-version=2",
            expected_uri: "/v1/responses?api-version=2",
            expected_body: json!({
                "model": "A/b",
                "input": messages,
                "store": false,
                "include": ["reasoning.encrypted_content"],
            }),
        },
    ];
    for case in cases {
        let provider = Provider::start([says_ok()]).await;
        let base_url = format!("{}{}", provider.url, case.base_path);
        let client = Client::new(base_url, case.style, "A/b");

        let result = client.run("hi", &Toolkit::default()).await.unwrap();

        let name = format!("{:?} at `{}`", case.style, case.base_path);
        assert_eq!(result.text, "ok", "{name}");
        assert_eq!(provider.uri(), case.expected_uri, "{name}");
        assert_eq!(provider.bodies(), [case.expected_body], "{name}");
        assert_eq!(provider.header("authorization"), None, "{name}");
        assert_eq!(provider.header("x-api-key"), None, "{name}");
    }
}

#[tokio::test]
async fn the_options_of_an_endpoint_shape_its_requests() {
    for (style, key_header, key_value) in [
        (Style::OpenAi, "authorization", "Bearer k"),
        (Style::Anthropic, "x-api-key", "k"),
        (Style::Responses, "authorization", "Bearer k"),
    ] {
        let provider = Provider::start([says_ok()]).await;
        let http_client = Endpoint::http_client_builder()
            .no_proxy()
            .user_agent("mine")
            .build()
            .unwrap();
        let endpoint = provider
            .endpoint(style)
            .api_key("k")
            .header("X-Team", "a")
            .field("seed", json!(7))
            .field("model", json!(null))
            .http_client(http_client);

        send_hi(endpoint, &Toolkit::default()).await;

        assert_eq!(provider.header(key_header).unwrap(), key_value, "{style:?}");
        assert_eq!(provider.header("x-team").unwrap(), "a", "{style:?}");
        assert_eq!(provider.header("user-agent").unwrap(), "mine", "{style:?}");
        let body = &provider.bodies()[0];
        assert_eq!(body["seed"], 7, "{style:?}");
        assert_eq!(body.get("model"), None, "{style:?}");
    }
}

/// Returns the body of a request to Anthropic that has a system prompt, a skill and prompt caching.
async fn cached_request(toolkit: &Toolkit) -> Value {
    toolkit.add_skill(Skill::new("pack", "Packs a bag.", ""));
    let provider = Provider::start([says_ok()]).await;
    let endpoint = provider.endpoint(Style::Anthropic).prompt_caching(true);
    let client = Client::with_provider(endpoint).system("Be brief.");
    client.run("hi", toolkit).await.unwrap();
    provider.bodies().remove(0)
}

#[tokio::test]
async fn the_catalogue_of_skills_follows_the_users_system_prompt() {
    let toolkit = toolkit().await;

    let body = cached_request(&toolkit).await;

    let expected = format!("Be brief.\n\n{}", toolkit.skills_prompt());
    assert_eq!(body["system"][0]["text"], expected);
}

#[tokio::test]
async fn prompt_caching_marks_the_end_of_the_system_prompt_the_tools_and_the_messages() {
    let body = cached_request(&toolkit().await).await;

    let marker = json!({ "type": "ephemeral" });
    let last_tool = body["tools"].as_array().unwrap().last().unwrap();
    assert_eq!(body["system"][0]["cache_control"], marker);
    assert_eq!(last_tool["cache_control"], marker);
    assert_eq!(body["messages"][0]["content"][0]["cache_control"], marker);
    assert_eq!(body.to_string().matches("cache_control").count(), 3);
}

#[tokio::test]
async fn a_saved_transcript_with_images_calls_and_errors_can_be_sent_in_every_style() {
    let toolkit = toolkit().await;
    let provider = Provider::start([calls("picture", ""), calls("refuse", "{}"), says_ok()]).await;
    let client = provider.client(Style::OpenAi);
    let prompt = Message::user("Look").with(Image::bytes("jpg", "image/jpeg"));
    let first_run = client.run(prompt, &toolkit).await.unwrap();
    let saved = serde_json::to_string(&first_run.messages).unwrap();

    let openai = [
        r#"{"url":"data:image/jpeg;base64,anBn"}"#,
        r#"{"url":"data:image/png;base64,cG5n"}"#,
        r#""content":"Error: out of stock""#,
        r#""tool_call_id":"c1""#,
    ];
    let anthropic = [
        r#""media_type":"image/jpeg","data":"anBn""#,
        r#""data":"cG5n""#,
        r#""content":"out of stock","is_error":true"#,
        r#""tool_use_id":"c1""#,
    ];
    let responses = [
        r#""input_image","image_url":"data:image/jpeg"#,
        "cG5n",
        r#""output":"Error: out of stock""#,
        r#"{"type":"message","role":"assistant""#,
    ];
    for (style, expected) in [
        (Style::OpenAi, openai),
        (Style::Anthropic, anthropic),
        (Style::Responses, responses),
    ] {
        let provider = Provider::start([says_ok()]).await;
        let client = provider.client(style);
        let history: Vec<Message> = serde_json::from_str(&saved).unwrap();

        client.run("And?", &toolkit).history(history).await.unwrap();

        assert_has(&provider.bodies()[0], &expected);
    }
}

#[tokio::test]
async fn names_and_keys_that_providers_refuse_get_aliases_that_are_mapped_back() {
    let name = format!("1st.{}", "long".repeat(20));
    let schema = json!({ "properties": { "filter[a b]": { "type": "string" } } });
    let toolkit = Toolkit::default();
    toolkit.register(mirror(&name, schema)).unwrap();

    let declarations = toolkit.declarations(Dialect::Anthropic);
    let declared = &declarations.as_slice()[0];
    let name_alias = declared["name"].as_str().unwrap();
    let properties = declared["input_schema"]["properties"].as_object().unwrap();
    let key_alias = properties.keys().next().unwrap();
    assert!(name_alias.len() <= 64, "{name_alias}");
    assert!(name_alias.starts_with("_1st_long"), "{name_alias}");
    assert!(key_alias.starts_with("filter_a_b_"), "{key_alias}");

    let call = json!({
        "type": "tool_use",
        "id": "t",
        "name": name_alias,
        "input": { key_alias: "x" },
    });
    let provider = Provider::start([whole(json!({ "content": [call] })), says_ok()]).await;
    let client = provider.client(Style::Anthropic);
    let result = client.run("hi", &toolkit).await.unwrap();

    // The tool sees the real name and key, and the provider goes on seeing the aliases.
    let arguments = r#"{"filter[a b]":"x"}"#;
    let expected = format!("{name} {arguments} = {arguments}");
    assert_eq!(describe_calls(&result), [expected]);
    assert_eq!(provider.bodies()[1]["messages"][1]["content"][0], call);
}

/// Returns how two tools are declared in the Responses style. Strict mode can express the schema of
/// the first, but not that of the second, whose property has no type.
async fn declare_typed_and_untyped_tool(strict: bool) -> Value {
    let typed = json!({ "properties": { "a": { "type": "string" } } });
    let untyped = json!({ "properties": { "a": {} } });
    let toolkit = Toolkit::default();
    toolkit.register(mirror("typed", typed)).unwrap();
    toolkit.register(mirror("untyped", untyped)).unwrap();
    let provider = Provider::start([says_ok()]).await;

    send_hi(provider.endpoint(Style::Responses).strict(strict), &toolkit).await;

    provider.bodies()[0]["tools"].take()
}

#[tokio::test]
async fn no_tool_is_strict_while_strict_mode_is_off() {
    let tools = declare_typed_and_untyped_tool(false).await;

    assert_eq!(tools[0]["strict"], false);
}

#[tokio::test]
async fn strict_mode_applies_only_to_schemas_that_can_be_closed() {
    let tools = declare_typed_and_untyped_tool(true).await;

    assert_eq!(tools[0]["strict"], true);
    assert_eq!(tools[1]["strict"], false);
    assert_eq!(
        tools[0]["parameters"],
        json!({
            "type": "object",
            "properties": { "a": { "anyOf": [{ "type": "string" }, { "type": "null" }] } },
            "required": ["a"],
            "additionalProperties": false,
        })
    );
}

#[tokio::test]
async fn strict_tools_stay_within_the_limits_of_anthropic() {
    // The first 18 tools have an optional parameter, for which a strict schema needs an `anyOf`.
    let toolkit = Toolkit::default();
    for index in 0..40 {
        let required = if index < 18 { json!([]) } else { json!(["n"]) };
        let schema = json!({
            "properties": { "n": { "type": "integer", "minimum": 0 } },
            "required": required,
        });
        let spec = ToolSpec::new(format!("tool_{index}"), "").with_input_schema(schema);
        let tool = FnTool::new(spec, async |_, _| Ok(()));
        toolkit.register(tool).unwrap();
    }
    let provider = Provider::start([says_ok()]).await;

    send_hi(provider.endpoint(Style::Anthropic).strict(true), &toolkit).await;

    // One request may have 16 `anyOf` and 20 strict tools.
    let tools = &provider.bodies()[0]["tools"];
    let is_strict = |index: &usize| tools[index]["strict"] == true;
    let strict_indexes: Vec<_> = (0..40).filter(is_strict).collect();
    let expected: Vec<_> = (0..16).chain(18..22).collect();
    assert_eq!(strict_indexes, expected);
    // A strict schema may have no bounds, so they move into the description.
    assert_eq!(
        tools[18]["input_schema"]["properties"]["n"],
        json!({ "type": "integer", "description": "(minimum: 0)" })
    );
}

#[tokio::test]
async fn the_phase_of_a_message_is_sent_back() {
    let message = json!({
        "type": "message",
        "role": "assistant",
        "content": [{ "type": "output_text", "text": "Adding." }],
        "phase": "commentary",
    });
    let call = json!({
        "type": "function_call",
        "call_id": "c",
        "name": "whoami",
        "arguments": "{}",
    });
    let provider = Provider::start([whole(json!({ "output": [message, call] })), says_ok()]).await;

    provider.run(Style::Responses).await.unwrap();

    let input = &provider.bodies()[1]["input"];
    assert_eq!(input[1]["content"], "Adding.");
    assert_eq!(input[1]["phase"], "commentary");
    assert_eq!(input[2], call);
}

#[tokio::test]
async fn a_given_client_without_tls_sends_its_proxy_nothing_that_is_meant_for_https() {
    let proxy = Provider::start([says_ok()]).await;
    let builder = Endpoint::http_client_builder().proxy(reqwest::Proxy::all(&proxy.url).unwrap());
    let endpoint = Endpoint::at("https://model.test/v1", "m").http_client(builder.build().unwrap());

    let toolkit = Toolkit::default();
    let result = toolnexus::Client::with_provider(endpoint)
        .run("hi", &toolkit)
        .await;

    crate::support::assert_has(result.unwrap_err(), &["has no TLS", "`rustls`"]);
    assert!(proxy.bodies().is_empty());
}
