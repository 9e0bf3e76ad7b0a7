//! The cards and handlers of the agents that `#[agent]` makes.

use fixtures::agents::{Echo, Tutor};
use toolnexus::{A2aProfile, App, Service, TaskContext, ToolError, Toolkit, agent, json, testing};

#[agent(handler = Blocking::reply)]
struct Blocking {
    greeting: &'static str,
}

impl Blocking {
    fn reply(&self, task: TaskContext) -> Result<String, ToolError> {
        Ok(format!("{} {}", self.greeting, task.text()))
    }
}

/// Builds a service with three agents. `Echo` is declared as the default, so it is also at `/`.
async fn service_with_agents() -> Service {
    let builder = Toolkit::builder()
        .agent_of::<Echo>()
        .agent_of::<Tutor>()
        .agent_of::<Blocking>()
        .state(Blocking { greeting: "dear" });
    let app = App::new(builder).a2a(A2aProfile::new());
    app.build().await.unwrap()
}

#[tokio::test]
async fn the_card_comes_from_the_struct_and_its_attribute() {
    let service = service_with_agents().await;

    let echo = testing::a2a_client(&service, "/").await.unwrap();

    let card = echo.card();
    assert_eq!(card.name(), "Echo");
    assert_eq!(card.description(), "Repeats what it is told.");
    assert_eq!(card.version(), "2.1.0");
    let provider = json!({ "organization": "Example", "url": "https://example.com" });
    assert_eq!(card.as_json()["provider"], provider);
    let skill = json!({
        "id": "echo",
        "name": "echo",
        "description": "Repeats a message.",
        "tags": ["demo"],
        "examples": ["hi"],
    });
    assert_eq!(card.as_json()["skills"], json!([skill]));
}

#[tokio::test]
async fn the_card_lists_an_embedded_skill_that_the_attribute_names() {
    let service = service_with_agents().await;

    let tutor = testing::a2a_client(&service, "/a2a/maths-tutor")
        .await
        .unwrap();

    let skills = tutor.card().skills();
    let skill_ids: Vec<_> = skills.iter().map(|skill| &skill.id).collect();
    assert_eq!(skill_ids, ["packing"]);
}

#[tokio::test]
async fn an_async_handler_answers_a_message() {
    let service = service_with_agents().await;
    let echo = testing::a2a_client(&service, "/").await.unwrap();

    let response = echo.send("hi").await.unwrap();

    assert_eq!(response.text(), "echo: hi");
}

#[tokio::test]
async fn a_sync_handler_gets_the_state_as_self() {
    let service = service_with_agents().await;
    let blocking = testing::a2a_client(&service, "/a2a/blocking")
        .await
        .unwrap();

    let response = blocking.send("Ann").await.unwrap();

    assert_eq!(response.text(), "dear Ann");
}
