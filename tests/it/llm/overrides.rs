//! What each key of `profileOverrides` changes in a request.

use futures_util::StreamExt as _;
use toolnexus::testing::a2a_client;
use toolnexus::{A2aProfile, Agent, App, Content, FnTool, Output, ToolSpec, Toolkit, Value, json};

use super::provider::{Provider, ScriptedResponse, says_ok, whole};
use crate::support::with_timeout;

const REASONING_MEMBERS: [&str; 5] = [
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "extra_content",
    "thinking",
];

/// Chat reads this as two calls with reasoning in each member. The other styles read it as `ok`.
fn first_reply() -> ScriptedResponse {
    let function = json!({ "name": "fetch", "arguments": "{}" });
    let signature = json!({ "signature": "<extra_content>" });
    let thought = json!({ "type": "text", "text": "<thinking>" });
    let message = json!({
        "content": [{ "type": "thinking", "thinking": [thought] }],
        "reasoning_content": "<reasoning_content>",
        "reasoning": "<reasoning>",
        "reasoning_details": [{ "type": "reasoning.text", "text": "<reasoning_details>" }],
        "tool_calls": [
            { "id": "a".repeat(40), "function": function, "extra_content": signature },
            { "id": "b".repeat(41), "function": function },
        ],
    });
    whole(json!({
        "choices": [{ "message": message }],
        "content": [{ "type": "text", "text": "ok" }],
        "output": [{ "type": "message", "content": [{ "type": "output_text", "text": "ok" }] }],
    }))
}

/// The requests of a streamed task whose model has `settings` and `overrides`.
async fn requests_with(settings: &Value, overrides: &Value) -> Value {
    let provider = Provider::start([first_reply(), says_ok()]).await;
    let mut llm = settings.clone();
    llm["baseUrl"] = json!(provider.url);
    llm["model"] = json!("m");
    llm["profileOverrides"] = overrides.clone();
    let fetch = FnTool::new(ToolSpec::new("fetch", ""), async |_, _| {
        let pdf = Content::file("file:///a.pdf", "%PDF", "application/pdf");
        Ok(Output::from(pdf)
            .with(Content::audio("RIFF", "audio/wav"))
            .with(Content::audio("fLaC", "audio/flac")))
    });
    let config = json!({ "toolnexus": { "llm": llm } });
    let app = App::new(Toolkit::builder().tool(fetch).config(config))
        .a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk")));
    let service = app.build().await.unwrap();
    let desk = a2a_client(&service, "/").await.unwrap();

    with_timeout(desk.stream("hi").await.unwrap().count()).await;

    provider.bodies().into()
}

/// Whether the requests have `piece` by default, and whether they have it with `overrides`.
async fn presence(piece: &str, settings: &Value, overrides: &Value) -> (bool, bool) {
    let by_default = requests_with(settings, &json!({})).await.to_string();
    let overridden = requests_with(settings, overrides).await.to_string();
    (by_default.contains(piece), overridden.contains(piece))
}

#[tokio::test]
async fn each_override_that_adds_to_a_request_does() {
    let chat = json!({ "temperature": 1, "reasoningEffort": "low", "maxOutputTokens": 9 });
    let claude = json!({ "style": "anthropic", "reasoningEffort": "low" });

    for (settings, overrides, piece) in [
        (&chat, json!({ "style": "responses" }), "max_output_tokens"),
        (&chat, json!({ "temperature": "always" }), "temperature"),
        (&claude, json!({ "reasoning": "budget" }), "budget_tokens"),
        (&chat, json!({ "bindsReasoning": true }), "read_output"),
        (
            &chat,
            json!({ "maxCompletionTokens": true }),
            "max_completion",
        ),
        (&chat, json!({ "userAfterTool": false }), r#""OK.""#),
        (&chat, json!({ "pdfPart": "documentUrl" }), "document_url"),
        (&chat, json!({ "pdfPart": "imageUrl" }), "image_url"),
        (&chat, json!({ "audioFormats": ["flac"] }), r#":"flac""#),
        (&chat, json!({ "bareAudio": true }), r#""input_audio":""#),
    ] {
        let found = presence(piece, settings, &overrides).await;

        assert_eq!(found, (false, true), "{overrides}");
    }
}

#[tokio::test]
async fn each_override_that_takes_from_a_request_does() {
    let chat = json!({ "temperature": 1, "reasoningEffort": "none", "toolChoice": "required" });
    let claude = json!({ "style": "anthropic" });
    let responses = json!({ "style": "responses", "reasoningEffort": "low" });

    for (settings, overrides, piece) in [
        (&chat, json!({ "temperature": "never" }), "temperature"),
        (&chat, json!({ "reasoning": "never" }), "reasoning_effort"),
        (&chat, json!({ "forcedToolChoice": false }), "tool_choice"),
        (&chat, json!({ "documents": false }), "JVBERg=="),
        (&claude, json!({ "bindsReasoning": false }), "read_output"),
        (&chat, json!({ "streamOptions": false }), "include_usage"),
        (&chat, json!({ "pdfPart": "unsupported" }), "JVBERg=="),
        (&chat, json!({ "audioFormats": ["flac"] }), r#":"wav""#),
        (
            &responses,
            json!({ "encryptedReasoning": false }),
            "encrypted",
        ),
        (
            &responses,
            json!({ "reasoningSummaries": false }),
            "summary",
        ),
    ] {
        let found = presence(piece, settings, &overrides).await;

        assert_eq!(found, (true, false), "{overrides}");
    }
}

#[tokio::test]
async fn the_style_of_a_model_wins_over_that_of_its_profile() {
    let settings = json!({ "style": "openai" });

    let requests = requests_with(&settings, &json!({ "style": "responses" })).await;

    assert!(requests[0]["messages"].is_array(), "{requests}");
}

/// The reply with the two calls, as it is sent back under `overrides`.
async fn reply_sent_back(overrides: Value) -> Value {
    let requests = requests_with(&json!({}), &overrides).await;
    let mut messages = requests[1]["messages"].as_array().unwrap().iter();
    messages
        .find(|it| it["role"] == "assistant")
        .unwrap()
        .clone()
}

#[tokio::test]
async fn only_an_id_that_call_ids_forbids_is_replaced() {
    let ids_under = async |rule: &str| {
        let reply = reply_sent_back(json!({ "callIds": rule })).await;
        [0, 1].map(|call| reply["tool_calls"][call]["id"].as_str().unwrap().to_owned())
    };

    let any = ids_under("any").await;
    let short = ids_under("short").await;
    let nine = ids_under("nine").await;

    assert_eq!(any, ["a".repeat(40), "b".repeat(41)]);
    assert!(short[0] == any[0] && short[1].len() <= 40, "{short:?}");
    assert_eq!(nine.map(|id| id.len()), [9, 9]);
}

#[tokio::test]
async fn reasoning_is_sent_back_in_the_members_that_are_listed_and_by_default_in_all() {
    let members_under = async |overrides: Value| {
        let reply = reply_sent_back(overrides).await.to_string();
        let mut members = Vec::from(REASONING_MEMBERS);
        members.retain(|member| reply.contains(&format!("<{member}>")));
        members
    };

    assert_eq!(members_under(json!({})).await, REASONING_MEMBERS);
    for member in REASONING_MEMBERS {
        let sent = members_under(json!({ "reasoningMembers": [member] })).await;
        assert_eq!(sent, [member]);
    }
}

#[tokio::test]
async fn defaults_fill_in_what_a_reply_and_its_first_call_lack() {
    let reply = reply_sent_back(json!({
        "replyDefaults": { "mood": 1, "reasoning": "" },
        "callDefaults": { "seal": 2 },
    }))
    .await;

    assert_eq!(reply["mood"], 1);
    assert_eq!(reply["reasoning"], "<reasoning>");
    assert_eq!(reply["tool_calls"][0]["seal"], 2);
    assert_eq!(reply["tool_calls"][1].get("seal"), None);
}
