//! The cards and handlers of the agents that `#[agent]` makes.

use fixtures::agents::{Echo, Tutor};
use toolnexus::{
    A2aProfile, App, Client, Service, Skill, TaskContext, ToolError, Toolkit, agent, json, testing,
    tool,
};

use crate::support::builder;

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

#[tokio::test]
async fn the_version_of_an_agent_is_by_default_that_of_its_crate() {
    let service = service_with_agents().await;

    let tutor = testing::a2a_client(&service, "/a2a/maths-tutor")
        .await
        .unwrap();

    assert_eq!(tutor.card().version(), env!("CARGO_PKG_VERSION"));
}

#[agent(skills("tea-*"), team("help*"))]
struct Host;

#[tokio::test]
async fn patterns_name_the_skills_of_the_toolkit_and_the_agents_of_the_config() {
    let model = testing::ScriptedModel::new().text("ok");
    let subagents = json!({ "helper": {}, "stranger": {} });
    let builder = Toolkit::builder()
        .agent_of::<Host>()
        .skill(Skill::new("tea-making", "Brews.", ""))
        .skill(Skill::new("baking", "Bakes.", ""))
        .config(json!({ "toolnexus": { "subagents": subagents } }));
    let app = App::new(builder).a2a(A2aProfile::new());
    let service = app
        .client(Client::with_provider(model.clone()))
        .build()
        .await
        .unwrap();

    let host = testing::a2a_client(&service, "/a2a/host").await.unwrap();
    host.send("hi").await.unwrap();

    let request = &model.requests()[0];
    let mut tools: Vec<_> = request.tools().iter().map(|it| it.spec().name()).collect();
    tools.sort_unstable();
    assert_eq!(tools, ["helper", "skill"]);
    assert!(request.system.contains("tea-making") && !request.system.contains("baking"));
}

struct Abacus;

#[tool]
impl Abacus {
    #[tool]
    fn slide(&self) {}
}

/// Counts beads.
#[agent(tools(Abacus::slide, "fl*"), default = true)]
struct Reckoner;

#[derive(Default)]
#[agent(handler = Tally::reply, default = false)]
struct Tally {
    count: u8,
}

impl Tally {
    fn reply(&self, _: TaskContext) -> String {
        self.count.to_string()
    }
}

async fn tally_and_reckoner(model: &testing::ScriptedModel) -> Service {
    let builder = builder().agent_of::<Tally>().agent_of::<Reckoner>();
    let app = App::new(builder).a2a(A2aProfile::new());
    let app = app.client(Client::with_provider(model.clone()));
    app.build().await.unwrap()
}

#[tokio::test]
async fn the_default_agent_is_at_the_root_although_it_is_not_the_first() {
    let service = tally_and_reckoner(&testing::ScriptedModel::new()).await;

    let root = testing::a2a_client(&service, "/").await.unwrap();

    assert_eq!(root.card().name(), "Reckoner");
}

#[tokio::test]
async fn without_a_state_a_handler_gets_the_default_value_as_self() {
    let service = tally_and_reckoner(&testing::ScriptedModel::new()).await;
    let tally = testing::a2a_client(&service, "/a2a/tally").await.unwrap();

    assert_eq!(tally.send("hi").await.unwrap().text(), "0");
}

async fn model_that_has_run_the_reckoner() -> testing::ScriptedModel {
    let model = testing::ScriptedModel::new().text("ok");
    let service = tally_and_reckoner(&model).await;
    let reckoner = testing::a2a_client(&service, "/a2a/reckoner")
        .await
        .unwrap();
    reckoner.send("hi").await.unwrap();
    model
}

#[tokio::test]
async fn an_agent_has_a_method_by_its_path_and_a_tool_of_the_toolkit_by_a_pattern() {
    let request = model_that_has_run_the_reckoner().await.requests().remove(0);

    let mut tools: Vec<_> = request.tools().iter().map(|it| it.spec().name()).collect();
    tools.sort_unstable();
    assert_eq!(tools, ["flip", "slide"]);
}

#[tokio::test]
async fn the_instructions_of_an_agent_are_by_default_its_description() {
    let request = model_that_has_run_the_reckoner().await.requests().remove(0);

    assert!(request.system.contains("Counts beads."));
}
