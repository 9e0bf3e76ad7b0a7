//! What each style sends.

use toolnexus::llm::{Endpoint, Image, Message, Style};
use toolnexus::{Client, Skill, Toolkit, json};

use super::provider::{Provider, calls, ok, summary, whole};
use crate::support::{assert_has, toolkit};
use crate::toolkit::mirror;

#[tokio::test]
async fn each_style_has_its_path_and_a_bare_request_has_nothing_extra() {
    let hi = json!([{ "role": "user", "content": "hi" }]);
    for (style, base, path, rest) in [
        (
            Style::OpenAi,
            "/v1/",
            "/v1/chat/completions",
            json!({ "messages": hi }),
        ),
        (
            Style::Anthropic,
            "",
            "/v1/messages",
            json!({ "messages": hi, "max_tokens": 8192 }),
        ),
        (
            Style::Anthropic,
            "/v1",
            "/v1/messages",
            json!({ "messages": hi, "max_tokens": 8192 }),
        ),
        (
            Style::Responses,
            "/v1?api-version=2",
            "/v1/responses?api-version=2",
            json!({ "input": hi, "store": false }),
        ),
    ] {
        let provider = Provider::start([ok()]).await;
        assert_eq!(
            Client::new(format!("{}{base}", provider.url), style, "A/b")
                .run("hi", &Toolkit::default())
                .await
                .unwrap()
                .text,
            "ok"
        );
        let mut expected = rest;
        expected["model"] = "A/b".into();
        assert_eq!(
            (
                provider.bodies(),
                provider.header("authorization"),
                provider.header("x-api-key")
            ),
            (vec![expected], None, None)
        );
        assert_eq!(provider.requests.lock().unwrap()[0].0.uri, path);
    }
}

#[tokio::test]
async fn keys_headers_fields_and_an_injected_client_are_used() {
    for (style, header, value) in [
        (Style::OpenAi, "authorization", "Bearer k"),
        (Style::Anthropic, "x-api-key", "k"),
        (Style::Responses, "authorization", "Bearer k"),
    ] {
        let provider = Provider::start([ok()]).await;
        let http = Endpoint::http_client_builder()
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
            .http_client(http);
        Client::with_provider(endpoint)
            .run("hi", &Toolkit::default())
            .await
            .unwrap();
        assert_eq!(
            [header, "x-team", "user-agent"].map(|name| provider.header(name).unwrap()),
            [value, "a", "mine"]
        );
        assert_eq!(
            (
                &provider.bodies()[0]["seed"],
                provider.bodies()[0].get("model")
            ),
            (&json!(7), None)
        );
    }
}

#[tokio::test]
async fn the_system_prompt_is_the_users_and_then_the_catalogue_and_can_be_cached() {
    let (provider, toolkit) = (Provider::start([ok()]).await, toolkit().await);
    toolkit.add_skill(Skill::new("pack", "Packs a bag.", ""));
    Client::with_provider(provider.endpoint(Style::Anthropic).prompt_caching(true))
        .system("Be brief.")
        .run("hi", &toolkit)
        .await
        .unwrap();
    let body = &provider.bodies()[0];
    assert_eq!(
        body["system"][0]["text"],
        format!("Be brief.\n\n{}", toolkit.skills_prompt())
    );
    for end in [
        &body["system"][0],
        body["tools"].as_array().unwrap().last().unwrap(),
        &body["messages"][0]["content"][0],
    ] {
        assert_eq!(end["cache_control"], json!({ "type": "ephemeral" }));
    }
    assert_eq!(body.to_string().matches("cache_control").count(), 3);
}

#[tokio::test]
async fn one_transcript_with_images_calls_and_errors_suits_every_style() {
    let (first, toolkit) = (
        Provider::start([calls("picture", ""), calls("refuse", "{}"), ok()]).await,
        toolkit().await,
    );
    let prompt = Message::user("Look").with(Image::bytes("jpg", "image/jpeg"));
    let history = first
        .client(Style::OpenAi)
        .run(prompt, &toolkit)
        .await
        .unwrap()
        .messages;
    let history: Vec<Message> =
        serde_json::from_str(&serde_json::to_string(&history).unwrap()).unwrap();
    for (style, pieces) in [
        (
            Style::OpenAi,
            [
                r#"{"url":"data:image/jpeg;base64,anBn"}"#,
                r#"{"url":"data:image/png;base64,cG5n"}"#,
                r#""content":"Error: out of stock""#,
                r#""tool_call_id":"c1""#,
            ],
        ),
        (
            Style::Anthropic,
            [
                r#""media_type":"image/jpeg","data":"anBn""#,
                r#""data":"cG5n""#,
                r#""content":"out of stock","is_error":true"#,
                r#""tool_use_id":"c1""#,
            ],
        ),
        (
            Style::Responses,
            [
                r#""input_image","image_url":"data:image/jpeg"#,
                "cG5n",
                r#""output":"Error: out of stock""#,
                r#"{"type":"message","role":"assistant""#,
            ],
        ),
    ] {
        let provider = Provider::start([ok()]).await;
        provider
            .client(style)
            .run("And?", &toolkit)
            .history(history.clone())
            .await
            .unwrap();
        assert_has(&provider.bodies()[0], &pieces);
    }
}

#[tokio::test]
async fn names_and_keys_that_providers_refuse_are_mapped_there_and_back() {
    let (toolkit, name) = (Toolkit::default(), format!("1st.{}", "long".repeat(20)));
    toolkit
        .register(mirror(
            &name,
            json!({ "properties": { "filter[a b]": { "type": "string" } } }),
        ))
        .unwrap();
    let declared = toolkit
        .declarations(toolnexus::Dialect::Anthropic)
        .as_slice()[0]
        .clone();
    let (alias, key) = (
        declared["name"].as_str().unwrap(),
        declared["input_schema"]["properties"]
            .as_object()
            .unwrap()
            .keys()
            .next()
            .unwrap(),
    );
    assert!(alias.len() <= 64 && alias.starts_with("_1st_long") && key.starts_with("filter_a_b_"));

    let call = json!({ "type": "tool_use", "id": "t", "name": alias, "input": { key: "x" } });
    let provider = Provider::start([whole(json!({ "content": [call] })), ok()]).await;
    let result = provider
        .client(Style::Anthropic)
        .run("hi", &toolkit)
        .await
        .unwrap();
    assert_eq!(
        summary(&result),
        [format!(
            r#"{name} {{"filter[a b]":"x"}} = {{"filter[a b]":"x"}}"#
        )]
    );
    assert_eq!(provider.bodies()[1]["messages"][1]["content"][0], call);
}

#[tokio::test]
async fn strict_mode_is_opt_in_and_only_for_schemas_that_can_be_closed() {
    let (provider, toolkit) = (Provider::start([ok(), ok()]).await, Toolkit::default());
    toolkit
        .register(mirror(
            "closed",
            json!({ "properties": { "a": { "type": "string" } } }),
        ))
        .unwrap();
    toolkit
        .register(mirror("open", json!({ "properties": { "a": {} } })))
        .unwrap();
    for strict in [false, true] {
        Client::with_provider(provider.endpoint(Style::Responses).strict(strict))
            .run("hi", &toolkit)
            .await
            .unwrap();
    }
    let bodies = provider.bodies();
    assert_eq!(
        [
            &bodies[0]["tools"][0]["strict"],
            &bodies[1]["tools"][0]["strict"],
            &bodies[1]["tools"][1]["strict"]
        ],
        [false, true, false]
    );
    let nullable = json!({ "a": { "anyOf": [{ "type": "string" }, { "type": "null" }] } });
    assert_eq!(
        bodies[1]["tools"][0]["parameters"],
        json!({ "type": "object", "properties": nullable, "required": ["a"], "additionalProperties": false })
    );
}

#[tokio::test]
async fn strict_tools_stay_within_what_anthropic_takes() {
    let toolkit = toolnexus::Toolkit::default();
    for n in 0..40 {
        let required: &[_] = if n < 18 { &[] } else { &["n"] };
        let schema = json!({ "properties": { "n": { "type": "integer", "minimum": 0 } }, "required": required });
        let spec = toolnexus::ToolSpec::new(format!("tool_{n}"), "").with_input_schema(schema);
        toolkit
            .register(toolnexus::FnTool::new(spec, async |_, _| Ok(())))
            .unwrap();
    }
    let provider = Provider::start([ok()]).await;
    Client::with_provider(provider.endpoint(Style::Anthropic).strict(true))
        .run("hi", &toolkit)
        .await
        .unwrap();
    let tools = provider.bodies()[0]["tools"].take();
    let strict: Vec<_> = (0..40).filter(|n| tools[n]["strict"] == true).collect();
    assert_eq!(strict, Vec::from_iter((0..16).chain(18..22)));
    assert_eq!(
        tools[18]["input_schema"]["properties"]["n"],
        json!({ "type": "integer", "description": "(minimum: 0)" })
    );
}

#[tokio::test]
async fn the_phase_of_a_message_is_sent_back() {
    let said = json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "Adding." }], "phase": "commentary" });
    let call =
        json!({ "type": "function_call", "call_id": "c", "name": "whoami", "arguments": "{}" });
    let provider = Provider::start([
        super::provider::whole(json!({ "output": [said, call] })),
        ok(),
    ])
    .await;
    provider.run(Style::Responses).await.unwrap();
    assert_eq!(
        provider.bodies()[1]["input"].as_array().unwrap()[1..3],
        [said, call]
    );
}
