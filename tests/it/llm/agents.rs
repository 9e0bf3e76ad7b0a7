//! A2A tasks that the model loop carries out.

use fixtures::agents::Tutor;
use toolnexus::a2a::{self, SendOptions, TaskState};
use toolnexus::llm::{Completion, ModelError, Part, ToolCall};
use toolnexus::testing::{ScriptedModel, a2a_client};
use toolnexus::{A2aProfile, App, Message, Service, Skill, json};

use super::helpers::client_of;
use super::provider::Provider;
use crate::a2a::{outline, task};
use crate::support::{assert_has, builder, mock};

/// Serves the agent `Tutor` on `model`, beside tools and a skill that are not the tutor's.
async fn serve_tutor(model: &ScriptedModel) -> (Service, a2a::Client) {
    let builder = builder()
        .agent_of::<Tutor>()
        .server(mock(&[]))
        .skill(Skill::new("other", "Not the tutor's.", ""));
    let app = App::new(builder)
        .a2a(A2aProfile::new())
        .client(client_of(model).system("Be kind."));
    let service = app.build().await.unwrap();
    let agent = a2a_client(&service, "/").await.unwrap();
    (service, agent)
}

/// Serves an agent that a config declares, with one of the toolkit's two skills and no model.
async fn serve_agent_without_model() -> (Service, a2a::Client) {
    let config = json!({
        "a2a": {
            "name": "Desk",
            "version": "3",
            "skills": ["b"],
            "provider": { "organization": "O", "url": "u" },
        },
    });
    let builder = builder()
        .skill(Skill::new("a", "A.", ""))
        .skill(Skill::new("b", "B.", ""))
        .config(config);
    let service = App::new(builder).build().await.unwrap();
    let agent = a2a_client(&service, "/").await.unwrap();
    (service, agent)
}

#[tokio::test]
async fn the_model_sees_only_the_agents_own_tools_and_skills() {
    let model = ScriptedModel::new()
        .call("add", json!({ "a": 2, "b": 40 }))
        .text("42");
    let (service, agent) = serve_tutor(&model).await;

    let options = SendOptions::new().skill("packing");
    let done = task(agent.send_with("Sum?", options).await);

    assert_eq!(done.state(), TaskState::Completed);
    assert_eq!(done.artifacts[0].text(), "42");
    let request = &model.requests()[0];
    let tools = request.tools();
    let names: Vec<_> = tools.iter().map(|tool| tool.spec().name()).collect();
    assert_eq!(names[..4], ["add", "delete", "skill", "up_rich_tool"]);
    assert_has(
        &request.system,
        &[
            "Be kind.\n\nDoes arithmetic.",
            "Use the skill `packing`:\n\nGo through list.md.",
            "- packing: Packs",
        ],
    );
    assert!(!request.system.contains("other"));
    service.stop().await;
}

#[tokio::test]
async fn the_tasks_of_one_context_share_a_conversation() {
    let model = ScriptedModel::new()
        .text("Noted.")
        .text("42")
        .text("No idea.");
    let (service, agent) = serve_tutor(&model).await;

    let first = task(agent.send("remember 42").await);
    let in_same_context = Message::user("Which?").in_context(first.context_id);
    agent.send(in_same_context).await.unwrap();
    let in_new_context = Message::user("Which?");
    agent.send(in_new_context).await.unwrap();

    let requests = model.requests();
    let message_counts: Vec<_> = requests.iter().map(|sent| sent.messages.len()).collect();
    assert_eq!(message_counts, [1, 3, 1]);
    service.stop().await;
}

#[tokio::test]
async fn the_text_data_and_image_of_a_message_reach_the_model() {
    let model = ScriptedModel::new().text("Noted.");
    let (service, agent) = serve_tutor(&model).await;
    let message = Message::user("remember")
        .with(json!({ "n": 42 }))
        .with(toolnexus::Part::bytes("png", "image/png"));

    agent.send(message).await.unwrap();

    let prompt = &model.requests()[0].messages[0];
    assert_eq!(prompt.text(), "remember\n{\"n\":42}");
    assert!(matches!(prompt.parts[2], Part::Image(_)));
    service.stop().await;
}

#[tokio::test]
async fn a_stream_carries_all_the_text_but_the_artifact_keeps_only_the_answer() {
    let call = ToolCall::new("add", json!({ "a": 2, "b": 40 }));
    let text_before_call = Completion::new([Part::from("Wait"), call.into()]);
    let model = ScriptedModel::new()
        .reply(text_before_call)
        .text("It is 42");
    let (service, agent) = serve_tutor(&model).await;

    let stream = agent.stream("Sum?").await.unwrap();
    let (id, events) = outline(stream).await;

    // A chunk with `=` replaces the artifact, one with `+` appends to it, and `.` marks the last.
    assert_eq!(
        events,
        [
            "task submitted",
            "working",
            "=Wait",
            "working calling `add`",
            "=It ",
            "+is ",
            "+42",
            "+.",
            "completed"
        ]
    );
    assert_eq!(agent.task(&id).await.unwrap().text(), "It is 42");
    service.stop().await;
}

#[tokio::test]
async fn a_task_waits_for_the_answer_to_each_question_of_its_tools() {
    let model = ScriptedModel::new()
        .calls([("delete", json!({ "id": "7" })), ("up_ask", json!({}))])
        .text("Gone.");
    let (service, agent) = serve_tutor(&model).await;

    let first = task(agent.send("Delete 7").await);
    assert_eq!(first.state(), TaskState::InputRequired);
    assert_eq!(first.status.text(), "Delete 7?");

    let second = task(agent.send(Message::user("yes").in_task(first.id)).await);
    assert_eq!(second.state(), TaskState::InputRequired);
    assert_eq!(second.status.text(), "Which colour?");

    let done = task(agent.send(Message::user("red").in_task(second.id)).await);
    assert_eq!(done.state(), TaskState::Completed);
    assert_eq!(done.text(), "Gone.");

    let requests = model.requests();
    assert_eq!(requests.len(), 2);
    assert_has(format!("{:?}", requests[1].messages), &["deleted 7", "red"]);
    service.stop().await;
}

#[tokio::test]
async fn a_failing_model_fails_the_task() {
    let model = ScriptedModel::new().fail(ModelError::new("no credit"));
    let (service, agent) = serve_tutor(&model).await;

    let failed = task(agent.send("Sum?").await);

    assert_eq!(failed.state(), TaskState::Failed);
    assert_eq!(failed.text(), "no credit");
    service.stop().await;
}

#[tokio::test]
async fn an_agent_without_a_model_still_serves_its_card() {
    let (_service, agent) = serve_agent_without_model().await;

    let card = agent.card();

    assert_eq!(card.name(), "Desk");
    assert_eq!(card.version(), "3");
    assert_eq!(card.skills().len(), 1);
    assert_eq!(card.skills()[0].id, "b");
}

#[tokio::test]
async fn a_task_of_an_agent_without_a_model_says_what_to_configure() {
    let (_service, agent) = serve_agent_without_model().await;

    let failed = task(agent.send("Sum?").await);

    assert_has(failed.text(), &["no model is configured", "toolnexus.llm"]);
}

#[tokio::test]
async fn a_url_in_a_message_reaches_the_model_as_text_and_is_not_fetched() {
    let site = Provider::start([]).await;
    let model = ScriptedModel::new().text("Noted.");
    let (service, agent) = serve_tutor(&model).await;
    let link = toolnexus::Part::url(format!("{}/cat.png", site.url), "image/png");

    agent.send(Message::user(link)).await.unwrap();

    let prompt = &model.requests()[0].messages[0];
    assert!(matches!(prompt.parts[..], [Part::Text(_)]));
    assert_has(prompt.text(), &[&site.url]);
    assert!(site.paths().is_empty());
    service.stop().await;
}

#[tokio::test]
async fn each_request_has_the_instructions_and_a_skills_text_comes_only_once_it_is_loaded() {
    let model = ScriptedModel::new()
        .call("skill", json!({ "name": "packing" }))
        .text("Packed.");
    let (service, agent) = serve_tutor(&model).await;

    agent.send("Pack.").await.unwrap();

    for (request, is_loaded) in model.requests().iter().zip([false, true]) {
        assert_has(&request.system, &["Does arithmetic.", "- packing: "]);
        let sent = format!("{} {:?}", request.system, request.messages);
        assert_eq!(sent.contains("Go through list.md."), is_loaded, "{sent}");
    }
    service.stop().await;
}

#[tokio::test]
async fn the_catalogue_of_skills_follows_the_agents_instructions() {
    let model = ScriptedModel::new().text("ok");
    let (service, agent) = serve_tutor(&model).await;

    agent.send("hi").await.unwrap();

    let request = &model.requests()[0];
    let (_, rest) = request.system.split_once("Does arithmetic.").unwrap();
    assert_has(rest, &["- packing: "]);
    service.stop().await;
}

#[tokio::test]
async fn a_no_stops_the_tool_and_the_model_is_told_that_the_call_was_declined() {
    let model = ScriptedModel::new()
        .call("delete", json!({ "id": "7" }))
        .text("Kept.");
    let (service, agent) = serve_tutor(&model).await;
    let asked = task(agent.send("Delete 7").await);
    let no = json!({ "id": asked.question().unwrap().id(), "ok": false });

    agent
        .send(Message::user(no).in_task(asked.id))
        .await
        .unwrap();

    let request = &model.requests()[1];
    let result = request.messages[2].results().next().unwrap();
    assert!(result.text.starts_with("declined"), "{result:?}");
    service.stop().await;
}
