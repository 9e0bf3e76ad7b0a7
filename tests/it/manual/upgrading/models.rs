//! The requests that a model's provider gets, and the overrides that bring the old ones back.

use toolnexus::llm::profile::StructuredOutput;
use toolnexus::llm::{Image, Message, Profile, Style};
use toolnexus::{Client, Toolkit, Value, json};

use super::{folder_with, members, run_in};
use crate::llm::provider::{Provider, http_error, says, says_ok, whole};
use crate::support::{assert_has, toolkit};

/// The first request of `chat`, for a model with these settings.
async fn request_with(mut llm: Value) -> Value {
    let provider = Provider::start([says_ok()]).await;
    llm["baseUrl"] = provider.url.as_str().into();
    llm["model"] = "m".into();
    let folder = folder_with(json!({ "toolnexus": { "llm": llm } }));

    let ended = run_in(&folder, &["chat", "--once", "hi"]).await;

    assert_eq!(ended.status, 0, "{}", ended.stderr);
    provider.bodies().remove(0)
}

#[tokio::test]
async fn an_override_turns_off_the_request_for_encrypted_reasoning() {
    for is_on in [true, false] {
        let overrides = json!({ "encryptedReasoning": is_on });
        let llm = json!({ "style": "responses", "profileOverrides": overrides });

        assert_eq!(request_with(llm).await.get("include").is_some(), is_on);
    }
}

#[tokio::test]
async fn openrouter_is_offered_read_output_from_the_first_request_and_openai_is_not() {
    for (profile, is_offered) in [("openrouter", true), ("openai", false)] {
        let request = request_with(json!({ "profile": profile })).await;

        let functions = members(&request["tools"], "function");
        let has_it = functions.iter().any(|it| it["name"] == "read_output");
        assert_eq!(has_it, is_offered, "{profile}");
    }
}

#[toolnexus::data]
struct Verdict {
    approved: bool,
}

#[tokio::test]
async fn with_structured_output_never_a_typed_run_uses_the_prompt_alone() {
    let provider = Provider::answering(|_| says(r#"{"approved": true}"#)).await;
    let mut never = Profile::default();
    never.structured_output = StructuredOutput::Never;

    for profile in [Profile::default(), never] {
        let client = Client::with_provider(provider.endpoint(Style::OpenAi).profile(profile));
        let run = client.run("Judge.", &Toolkit::default());
        assert!(run.typed::<Verdict>().await.unwrap().0.approved);
    }

    let bodies = provider.bodies();
    assert!(bodies[0]["response_format"].is_object());
    assert_eq!(bodies[1].get("response_format"), None);
    assert_has(&bodies[1]["messages"], &["approved"]);
}

#[tokio::test]
async fn responses_gets_an_assistants_text_as_a_string_and_an_image_with_a_detail() {
    let provider = Provider::start([says_ok(), says_ok()]).await;
    let client = provider.client(Style::Responses);
    let toolkit = Toolkit::default();
    client.ask("c", "hi", &toolkit).await.unwrap();

    let prompt = Message::user("Look.").with(Image::bytes("png", "image/png"));
    client.ask("c", prompt, &toolkit).await.unwrap();

    let input = &provider.bodies()[1]["input"];
    assert_eq!(input[1]["content"], "ok");
    assert_eq!(input[2]["content"][1]["detail"], "auto");
}

#[tokio::test]
async fn every_status_from_500_to_599_is_retried() {
    let script = (500..600).flat_map(|status| [http_error(status, "busy"), says_ok()]);
    let provider = Provider::start(script).await;
    let client = provider.client(Style::OpenAi);

    for status in 500..600 {
        let result = client.run("hi", &Toolkit::default()).await;
        assert!(result.is_ok(), "{status}: {result:?}");
    }
}

#[tokio::test]
async fn a_call_without_an_id_is_given_the_same_one_on_each_run() {
    let call = json!({ "function": { "name": "whoami", "arguments": "{}" } });
    let calling = whole(json!({ "choices": [{ "message": { "tool_calls": [call] } }] }));
    let toolkit = toolkit().await;

    let mut ids = Vec::new();
    for _ in 0..2 {
        let provider = Provider::start([calling.clone(), says_ok()]).await;
        let run = provider.client(Style::OpenAi).run("hi", &toolkit);
        ids.push(run.await.unwrap().calls.remove(0).0.id);
    }

    assert!(!ids[0].is_empty());
    assert_eq!(ids[0], ids[1]);
}
