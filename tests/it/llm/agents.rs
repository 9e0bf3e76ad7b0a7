//! A2A tasks done by the model loop.

use fixtures::agents::Tutor;
use toolnexus::a2a::{self, SendOptions, TaskState};
use toolnexus::llm::{Completion, ModelError, Part, ToolCall};
use toolnexus::testing::{self, ScriptedModel};
use toolnexus::{A2aProfile, App, Message, Service, Skill, json};

use super::runs::client;
use crate::a2a::{outline, task};
use crate::support::{assert_has, builder, mock};

async fn tutor(model: &ScriptedModel) -> (Service, a2a::Client) {
    let builder = builder()
        .agent_of::<Tutor>()
        .server(mock(&[]))
        .skill(Skill::new("other", "Not the tutor's.", ""));
    let service = App::new(builder)
        .a2a(A2aProfile::new())
        .client(client(model).system("Be kind."))
        .build()
        .await
        .unwrap();
    let agent = testing::a2a_client(&service, "/").await.unwrap();
    (service, agent)
}

#[tokio::test]
async fn the_model_sees_only_the_agents_own_tools_and_skills() {
    let model = ScriptedModel::new()
        .call("add", json!({ "a": 2, "b": 40 }))
        .text("42");
    let (service, agent) = tutor(&model).await;
    let done = task(
        agent
            .send_with("Sum?", SendOptions::new().skill("packing"))
            .await,
    );
    assert_eq!(
        (done.state(), done.artifacts[0].text()),
        (TaskState::Completed, "42".into())
    );
    let request = &model.requests()[0];
    let names: Vec<_> = request
        .tools()
        .iter()
        .map(|tool| tool.spec().name())
        .collect();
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
async fn a_context_is_a_conversation() {
    let model = ScriptedModel::new()
        .text("Noted.")
        .text("42")
        .text("No idea.");
    let (service, agent) = tutor(&model).await;
    let first = task(
        agent
            .send(
                Message::user("remember")
                    .with(json!({ "n": 42 }))
                    .with(toolnexus::Part::bytes("png", "image/png")),
            )
            .await,
    );
    agent
        .send(Message::user("Which?").in_context(first.context_id))
        .await
        .unwrap();
    agent.send("Which?").await.unwrap();
    assert_eq!(
        model
            .requests()
            .iter()
            .map(|request| request.messages.len())
            .collect::<Vec<_>>(),
        [1, 3, 1]
    );
    let prompt = &model.requests()[0].messages[0];
    assert!(prompt.text() == "remember\n{\"n\":42}" && matches!(prompt.parts[2], Part::Image(_)));
    service.stop().await;
}

#[tokio::test]
async fn a_stream_carries_the_text_and_the_artifact_ends_as_the_answer_alone() {
    let preamble = Completion::new([
        Part::from("Wait"),
        ToolCall::new("add", json!({ "a": 2, "b": 40 })).into(),
    ]);
    let (service, agent) = tutor(&ScriptedModel::new().reply(preamble).text("It is 42")).await;
    let (id, events) = outline(agent.stream("Sum?").await.unwrap()).await;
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
async fn a_question_makes_the_task_wait_and_the_answer_goes_on_from_there() {
    let model = ScriptedModel::new()
        .calls([("delete", json!({ "id": "7" })), ("up_ask", json!({}))])
        .text("Gone.");
    let (service, agent) = tutor(&model).await;
    let mut latest = task(agent.send("Delete 7").await);
    for (question, answer) in [("Delete 7?", "yes"), ("Which colour?", "red")] {
        assert_eq!(
            (latest.state(), latest.status.text()),
            (TaskState::InputRequired, question.into())
        );
        latest = task(agent.send(Message::user(answer).in_task(latest.id)).await);
    }
    assert_eq!(
        (latest.state(), latest.text(), model.requests().len()),
        (TaskState::Completed, "Gone.".into(), 2)
    );
    assert_has(
        format!("{:?}", model.requests()[1].messages),
        &["deleted 7", "red"],
    );
    service.stop().await;
}

#[tokio::test]
async fn a_failing_or_missing_model_fails_the_task_and_the_card_is_still_served() {
    let (service, agent) = tutor(&ScriptedModel::new().fail(ModelError::new("no credit"))).await;
    let failed = task(agent.send("Sum?").await);
    assert_eq!(
        (failed.state(), failed.text()),
        (TaskState::Failed, "no credit".into())
    );
    service.stop().await;

    let block = json!({ "a2a": { "name": "Desk", "version": "3", "skills": ["b"], "provider": { "organization": "O", "url": "u" } } });
    let service = App::new(
        builder()
            .skill(Skill::new("a", "A.", ""))
            .skill(Skill::new("b", "B.", ""))
            .config(block),
    )
    .build()
    .await
    .unwrap();
    let agent = testing::a2a_client(&service, "/").await.unwrap();
    assert_eq!(
        (
            agent.card().name(),
            agent.card().version(),
            agent.card().skills().len(),
            agent.card().skills()[0].id.as_str()
        ),
        ("Desk", "3", 1, "b")
    );
    assert_has(
        task(agent.send("Sum?").await).text(),
        &["no model is configured", "toolnexus.llm"],
    );
}
