//! Files that an agent hands to the members of its team.

use toolnexus::a2a::{self, TaskState};
use toolnexus::llm::{self, Style};
use toolnexus::testing::{McpClient, ScriptedModel, Simulation, a2a_client, each_crash};
use toolnexus::{A2aProfile, Agent, App, Output, Part, TaskContext, ToolError, Toolkit, json};

use super::files::{PDF_URL, agent_at, message_with_receipt, receipt, serve};
use super::helpers::client_of;
use super::provider::{Provider, calls, says};
use crate::a2a::task;
use crate::support::{assert_has, mcp_and_a2a};

/// A member that answers with the name and the content of each file that it is handed.
fn reader() -> Agent {
    Agent::new("Reader")
        .idempotent()
        .handler(async |task: TaskContext| {
            let describe = |part: &Part| match &part.content {
                a2a::PartContent::Bytes(bytes) => {
                    let name = part.filename.as_deref().unwrap_or("unnamed");
                    format!("{name}={}", String::from_utf8_lossy(bytes))
                }
                _ => String::new(),
            };
            task.message()
                .parts
                .iter()
                .map(describe)
                .collect::<String>()
        })
}

fn handing(member: &str, file: &str) -> ScriptedModel {
    let arguments = json!({ "task": "Read.", "files": [file] });
    ScriptedModel::new().call(member, arguments).text("Done.")
}

fn last_result(model: &ScriptedModel) -> String {
    let request = model.requests().pop().unwrap();
    request.messages[2].results().next().unwrap().text.clone()
}

#[tokio::test]
async fn a_model_that_cannot_read_a_file_hands_it_to_a_member_whose_model_can() {
    let provider = Provider::start([says("12.50")]).await;
    let leader = handing("clerk", "receipt.pdf");
    let agent = Agent::new("Boss").client(client_of(&leader));
    let (_service, agent) = serve(agent.team(agent_at(provider.endpoint(Style::OpenAi)))).await;

    let done = task(agent.send(message_with_receipt()).await);

    assert_eq!(
        (done.state(), done.status.text()),
        (TaskState::Completed, String::new())
    );
    assert_has(&provider.bodies()[0], &[PDF_URL]);
    assert_eq!(last_result(&leader), "12.50");
}

#[tokio::test]
async fn the_agent_of_a_config_takes_files_for_the_sub_agents_of_the_toolkit() {
    let leader = handing("reader", "receipt.pdf");
    let builder = Toolkit::builder()
        .tool(reader().into_tool())
        .config(json!({ "a2a": {} }));
    let service = App::new(builder)
        .client(client_of(&leader))
        .build()
        .await
        .unwrap();

    let agent = a2a_client(&service, "/").await.unwrap();
    agent.send(message_with_receipt()).await.unwrap();

    assert_eq!(last_result(&leader), "receipt.pdf=%PDF");
}

#[tokio::test]
async fn a_task_fails_if_nobody_has_read_its_file() {
    let leader = ScriptedModel::new().text("Approved.");
    let (_service, agent) =
        serve(Agent::new("Boss").client(client_of(&leader)).team(reader())).await;

    let ended = task(agent.send(message_with_receipt()).await);

    assert_eq!(ended.state(), TaskState::Failed);
    assert_has(ended.text(), &["`receipt.pdf`", "handed it to no one"]);
}

#[tokio::test]
async fn a_file_without_a_name_is_handed_over_by_the_id_that_the_model_is_told() {
    let provider = Provider::answering(|body| {
        let label = body["messages"][0]["content"][0]["text"].as_str().unwrap();
        let id = label.trim_end_matches(".]").rsplit(' ').next().unwrap();
        match body["messages"][2]["content"].as_str() {
            Some(result) => says(result),
            None => calls("reader", &json!({ "task": "", "files": [id] }).to_string()),
        }
    })
    .await;
    let toolkit = Toolkit::builder()
        .tool(reader().into_tool())
        .build()
        .await
        .unwrap();
    let prompt = llm::Message::user(llm::Image::bytes("png", "image/png"));

    let result = provider.client(Style::OpenAi).run(prompt, &toolkit).await;

    assert_eq!(result.unwrap().text, "unnamed=png");
}

#[tokio::test]
async fn a_file_of_another_conversation_cannot_be_handed_over() {
    let model = handing("reader", "receipt.pdf");
    let model = model
        .call("reader", json!({ "task": "", "files": ["receipt.pdf"] }))
        .text("No.");
    let toolkit = Toolkit::builder()
        .tool(reader().into_tool())
        .build()
        .await
        .unwrap();
    let client = client_of(&model);

    client
        .ask("ann", llm::Message::user(receipt()), &toolkit)
        .await
        .unwrap();
    assert_eq!(last_result(&model), "receipt.pdf=%PDF");

    client.ask("bob", "hi", &toolkit).await.unwrap();
    assert_has(last_result(&model), &["there is no file `receipt.pdf`"]);
}

#[tokio::test]
async fn a_handler_hands_a_file_of_its_message_to_a_member_whenever_it_crashes() {
    let app = || {
        let delegate = async |task: TaskContext| -> Result<Output, ToolError> {
            let arguments = json!({ "task": "Read.", "files": ["receipt.pdf"] });
            task.call("reader", arguments).await
        };
        let boss = Agent::new("Boss")
            .durable()
            .handler(delegate)
            .team(reader());
        App::default().a2a(A2aProfile::new().agent(boss))
    };
    each_crash(async |crash| {
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();

        let done = simulation
            .send("boss", message_with_receipt())
            .await
            .unwrap();

        assert_eq!(done.text(), "receipt.pdf=%PDF");
    })
    .await;
}

#[tokio::test]
async fn a_name_that_two_files_have_hands_over_neither() {
    let leader = handing("reader", "receipt.pdf");
    let (_service, agent) =
        serve(Agent::new("Boss").client(client_of(&leader)).team(reader())).await;
    let second = Part::bytes("%PDF-2", "application/pdf").named("receipt.pdf");

    let ended = task(agent.send(message_with_receipt().with(second)).await);

    assert_has(last_result(&leader), &["several files", ", file-"]);
    assert_eq!(ended.state(), TaskState::Failed);
}

#[tokio::test]
async fn a_data_url_is_handed_over_only_if_it_is_in_base64() {
    let toolkit = Toolkit::default();
    toolkit.register(reader().into_tool()).unwrap();
    for (url, expected) in [
        (PDF_URL, "unnamed=%PDF"),
        ("data:text/plain,hi", "in base64"),
        ("data:text/plain;base64,!", "in base64"),
    ] {
        let leader = handing("reader", url);

        client_of(&leader).run("hi", &toolkit).await.unwrap();

        assert_has(last_result(&leader), &[expected]);
    }
}

#[tokio::test]
async fn an_agent_with_a_team_takes_a_file_of_a_type_that_no_model_reads() {
    let leader = handing("reader", "all.zip");
    let (_service, agent) =
        serve(Agent::new("Boss").client(client_of(&leader)).team(reader())).await;
    let archive = Part::bytes("PK\0", "application/zip").named("all.zip");

    let done = task(agent.send(toolnexus::Message::user(archive)).await);

    assert_eq!(done.state(), TaskState::Completed);
    assert_eq!(last_result(&leader), "all.zip=PK\0");
}

#[tokio::test]
async fn a_client_hands_a_member_a_file_in_a_data_url() {
    let app = mcp_and_a2a(Toolkit::builder().tool(reader().into_tool()));
    let service = app.build().await.unwrap();
    let arguments = json!({ "task": "Read.", "files": [PDF_URL] });

    let outcome = McpClient::new(&service).call("reader", arguments).await;

    assert_eq!(outcome.text(), "unnamed=%PDF");
}
