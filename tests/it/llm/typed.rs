//! Typed agents, and the structured output of providers.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use toolnexus::__private::schemars::JsonSchema;
use toolnexus::a2a::{self, SendOptions, Task, TaskState};
use toolnexus::llm::{Profile, Style};
use toolnexus::testing::{ScriptedModel, a2a_client};
use toolnexus::{
    A2aProfile, Agent, App, Client, Service, TaskContext, Toolkit, Value, agent, json,
};

use super::helpers::client_of;
use super::provider::{Provider, ScriptedResponse, http_error, says, whole};
use crate::a2a::{outline, task};
use crate::support::{assert_has, builder, toolkit};

#[toolnexus::data]
struct Verdict {
    approved: bool,
    reason: Option<String>,
}

/// Judges a claim.
#[agent(output = Verdict)]
struct Judge;

/// Judges several claims.
#[agent(output = Vec<Verdict>, name = "Jury")]
struct Jury;

async fn serve<A: 'static>(model: &ScriptedModel) -> (Service, a2a::Client) {
    let app = App::new(Toolkit::builder().agent_of::<A>()).a2a(A2aProfile::new());
    let service = app.client(client_of(model)).build().await.unwrap();
    let agent = a2a_client(&service, "/").await.unwrap();
    (service, agent)
}

fn data_of(task: &Task) -> Option<&Value> {
    task.artifacts[0].parts[0].as_data()
}

#[tokio::test]
async fn the_answer_is_one_data_artifact_of_the_type() {
    let model = ScriptedModel::new().text("```json\n{\"approved\": \"true\", \"mood\": 1}\n```");
    let (_service, agent) = serve::<Judge>(&model).await;

    let done = task(agent.send("Claim.").await);

    assert_eq!(done.artifacts.len(), 1);
    assert_eq!(
        data_of(&done),
        Some(&json!({ "approved": true, "reason": null }))
    );
}

#[tokio::test]
async fn the_card_shows_the_schema_of_the_answer() {
    let (_service, agent) = serve::<Jury>(&ScriptedModel::new()).await;

    let card = agent.card().as_json();

    let extension = &card["capabilities"]["extensions"][0];
    assert_eq!(extension["uri"], "urn:toolnexus:output:1");
    let item = &extension["params"]["schema"]["items"];
    assert_eq!(item["properties"]["approved"]["type"], "boolean");
    assert_eq!(card["defaultOutputModes"][0], "application/json");
}

#[tokio::test]
async fn an_answer_that_does_not_fit_is_corrected_and_never_streamed() {
    let model = ScriptedModel::new()
        .text("I approve.")
        .text(r#"{"approved": true}"#);
    let (_service, agent) = serve::<Judge>(&model).await;

    let (id, events) = outline(agent.stream("Claim.").await.unwrap()).await;

    assert!(!events.concat().contains("approve."), "{events:?}");
    assert_eq!(
        data_of(&agent.task(&id).await.unwrap()).unwrap()["approved"],
        true
    );
}

#[tokio::test]
async fn a_task_whose_answer_never_fits_fails_with_the_cause() {
    let wrong = r#"{"approved": "perhaps"}"#;
    let model = ScriptedModel::new().text(wrong).text(wrong).text(wrong);
    let (_service, agent) = serve::<Judge>(&model).await;

    let ended = task(agent.send("Claim.").await);

    assert_eq!(
        (ended.state(), ended.artifacts.len()),
        (TaskState::Failed, 0)
    );
    assert_has(ended.text(), &["does not fit its type", "`approved`"]);
}

#[tokio::test]
async fn a_caller_who_accepts_only_text_gets_the_json_as_text() {
    let model = ScriptedModel::new().text("[]");
    let (_service, agent) = serve::<Jury>(&model).await;

    let sent = agent
        .send_with("Claims.", SendOptions::new().accept(["text/plain"]))
        .await;

    assert_eq!(task(sent).text(), "[]");
}

#[tokio::test]
async fn the_data_of_a_handler_is_checked() {
    let echo = async |task: TaskContext| task.message().data().cloned().unwrap_or_default();
    let agent = Agent::new("Judge").output::<Verdict>().handler(echo);
    let service = App::default()
        .a2a(A2aProfile::new().agent(agent))
        .build()
        .await
        .unwrap();
    let agent = a2a_client(&service, "/").await.unwrap();
    let send = async |data: Value| task(agent.send(toolnexus::Message::user(data)).await);

    assert_eq!(
        data_of(&send(json!({ "approved": true, "extra": 1 })).await),
        Some(&json!({ "approved": true, "reason": null }))
    );
    assert_has(
        send(json!({ "approved": 1 })).await.text(),
        &["does not fit", "`approved`"],
    );
}

#[tokio::test]
async fn a_typed_member_is_a_tool_with_structured_results() {
    let model = ScriptedModel::new().text(r#"{"approved": false}"#);
    let judge = Agent::new("Judge")
        .output::<Verdict>()
        .client(client_of(&model));
    let toolkit = Toolkit::builder()
        .tool(judge.into_tool())
        .build()
        .await
        .unwrap();

    let outcome = toolkit.execute("judge", json!({ "task": "Claim." })).await;

    let toolnexus::Outcome::Done(output) = outcome else {
        panic!("no answer: {outcome:?}");
    };
    assert_eq!(
        output.structured(),
        Some(&json!({ "approved": false, "reason": null }))
    );
    assert!(
        toolkit
            .get("judge")
            .unwrap()
            .spec()
            .output_schema()
            .is_some()
    );
}

fn verdict_in_every_style() -> ScriptedResponse {
    let text = r#"{"approved": true, "reason": null}"#;
    whole(json!({
        "choices": [{ "message": { "content": text } }],
        "content": [{ "type": "text", "text": text }],
        "output": [{ "type": "message", "content": [{ "text": text }] }],
    }))
}

/// The schema that a typed run with `toolkit` asks the provider to enforce.
async fn enforced_schema(style: Style, profile: &str, toolkit: &Toolkit) -> Option<Value> {
    let provider = Provider::start([verdict_in_every_style()]).await;
    let profile = Profile::named(profile).unwrap_or_default();
    let client = Client::with_provider(provider.endpoint(style).profile(profile));
    let (verdict, _) = client
        .run("Claim.", toolkit)
        .typed::<Verdict>()
        .await
        .unwrap();
    assert!(verdict.approved);

    let pointer = match style {
        Style::OpenAi => "/response_format/json_schema/schema",
        Style::Responses => "/text/format/schema",
        _ => "/output_config/format/schema",
    };
    provider.bodies()[0].pointer(pointer).cloned()
}

#[tokio::test]
async fn each_style_is_asked_for_its_own_structured_output() {
    for (style, profile) in [
        (Style::OpenAi, "openai"),
        (Style::Responses, "openai"),
        (Style::Responses, "azure"),
        (Style::Anthropic, "anthropic"),
    ] {
        let schema = enforced_schema(style, profile, &toolkit().await)
            .await
            .unwrap();

        assert_eq!(
            schema["required"],
            json!(["approved", "reason"]),
            "{style:?}"
        );
        assert_eq!(schema["additionalProperties"], false, "{style:?}");
    }
}

#[tokio::test]
async fn a_server_that_would_then_call_no_tool_is_given_the_schema_only_without_tools() {
    assert!(
        enforced_schema(Style::OpenAi, "", &Toolkit::default())
            .await
            .is_some()
    );
    assert_eq!(
        enforced_schema(Style::OpenAi, "", &toolkit().await).await,
        None
    );
}

#[tokio::test]
async fn with_the_override_always_a_request_with_tools_asks_for_structured_output() {
    for (rule, is_asked) in [("withoutTools", false), ("always", true)] {
        let provider = Provider::start([says(r#"{"approved": true}"#)]).await;
        let overrides = json!({ "structuredOutput": rule });
        let llm = json!({ "baseUrl": provider.url, "model": "m", "profileOverrides": overrides });
        let judge = Agent::over_toolkit("Judge").output::<Verdict>();
        let app = App::new(builder().config(json!({ "toolnexus": { "llm": llm } })))
            .a2a(A2aProfile::new().agent(judge));
        let service = app.build().await.unwrap();
        let agent = a2a_client(&service, "/").await.unwrap();

        agent.send("Claim.").await.unwrap();

        let body = &provider.bodies()[0];
        assert!(body["tools"][0].is_object(), "{body}");
        assert_eq!(body["response_format"].is_object(), is_asked, "{rule}");
    }
}

#[tokio::test]
async fn a_model_without_structured_output_is_asked_through_the_prompt_alone() {
    let script = [
        http_error(400, "Not with this model."),
        says(r#"{"approved": true}"#),
    ];
    let provider = Provider::start(script).await;

    let run = provider
        .client(Style::OpenAi)
        .run("Claim.", &Toolkit::default());
    let (verdict, _) = run.typed::<Verdict>().await.unwrap();

    assert!(verdict.approved && verdict.reason.is_none());
    assert_eq!(provider.bodies()[1].get("response_format"), None);
}

#[tokio::test]
async fn a_schema_that_is_refused_does_not_turn_structured_output_off_for_later_runs() {
    let verdict = says(r#"{"approved": true}"#);
    let provider = Provider::start([http_error(400, "No."), verdict.clone(), verdict]).await;
    let client = provider.client(Style::OpenAi);

    for _ in 0..2 {
        let run = client.run("Claim.", &Toolkit::default());
        run.typed::<Verdict>().await.unwrap();
    }

    assert!(provider.bodies()[2]["response_format"].is_object());
}

/// Whether a run with the type `T` asks its server to enforce its schema. The model gives `answer`.
async fn is_enforced<T: DeserializeOwned + JsonSchema>(answer: &str) -> bool {
    let provider = Provider::start([says(answer)]).await;
    let run = provider
        .client(Style::OpenAi)
        .run("Claim.", &Toolkit::default());
    run.typed::<T>().await.unwrap();
    provider.bodies()[0].get("response_format").is_some()
}

#[toolnexus::data]
struct Votes {
    by_name: BTreeMap<String, bool>,
}

#[tokio::test]
async fn structured_output_needs_a_struct_at_the_root_and_no_map() {
    assert!(is_enforced::<Verdict>(r#"{"approved": true}"#).await);
    assert!(!is_enforced::<Vec<Verdict>>("[]").await);
    assert!(!is_enforced::<Votes>(r#"{"by_name": {}}"#).await);
}

#[tokio::test]
async fn the_data_in_an_artifact_that_a_handler_returns_is_checked() {
    let echo = async |task: TaskContext| {
        let data = task.message().data().cloned().unwrap_or_default();
        a2a::Artifact::new(data)
    };
    let agent = Agent::new("Judge").output::<Verdict>().handler(echo);
    let app = App::default().a2a(A2aProfile::new().agent(agent));
    let service = app.build().await.unwrap();
    let agent = a2a_client(&service, "/").await.unwrap();

    for (approved, expected) in [
        (json!(true), TaskState::Completed),
        (json!(1), TaskState::Failed),
    ] {
        let message = toolnexus::Message::user(json!({ "approved": approved }));

        assert_eq!(task(agent.send(message).await).state(), expected);
    }
}

#[tokio::test]
async fn the_output_schema_of_a_typed_member_is_that_of_its_type() {
    let judge = Agent::new("Judge").output::<Verdict>().into_tool();
    let toolkit = Toolkit::builder().tool(judge).build().await.unwrap();

    let tool = toolkit.get("judge").unwrap();

    let schema = tool.spec().output_schema().unwrap();
    assert_eq!(schema["properties"]["approved"]["type"], "boolean");
}
