//! PDFs, sound and other files, on their way to a model and to the members of its team.

use futures_util::TryStreamExt as _;
use toolnexus::a2a::{self, TaskState};
use toolnexus::llm::{self, Endpoint, Event, Failure, File, ModelErrorKind, Profile, Style};
use toolnexus::testing::{ScriptedModel, Simulation, a2a_client, each_crash};
use toolnexus::{
    A2aProfile, Agent, App, Client, Content, FnTool, Message, Output, Part, Service, TaskContext,
    ToolError, ToolSpec, Toolkit, Value, json,
};

use super::helpers::client_of;
use super::provider::{Provider, calls, http_error, says, says_ok, whole};
use crate::a2a::task;
use crate::support::assert_has;

/// A small PDF can be valid UTF-8, and must not be taken for text.
const PDF: &str = "%PDF";
const PDF_URL: &str = "data:application/pdf;base64,JVBERg==";

fn receipt() -> File {
    File::bytes(PDF, "application/pdf").named("receipt.pdf")
}

fn recording() -> File {
    File::bytes("ID3", "Audio/MPEG; rate=1")
}

fn message_with_receipt() -> Message {
    Message::user("Total?").with(Part::bytes(PDF, "application/pdf").named("receipt.pdf"))
}

/// A tool called `fetch` that returns a receipt and a recording.
fn fetch() -> FnTool {
    FnTool::new(ToolSpec::new("fetch", "Gets the files."), async |_, _| {
        let receipt = Content::file("file:///in/receipt.pdf", PDF, "application/pdf");
        Ok(Output::from(receipt).with(Content::audio("RIFF", "audio/wav")))
    })
}

fn toolkit_with_fetch() -> Toolkit {
    let toolkit = Toolkit::default();
    toolkit.register(fetch()).unwrap();
    toolkit
}

/// The part in which `file` is sent, in this style and under the profile of this name.
async fn sent_part(style: Style, profile: &str, file: File) -> Value {
    let provider = Provider::start([says_ok()]).await;
    let profile = Profile::named(profile).unwrap_or_default();
    let client = Client::with_provider(provider.endpoint(style).profile(profile));
    let prompt = llm::Message::user("Read.").with(file);
    client.run(prompt, &Toolkit::default()).await.unwrap();

    let mut body = provider.bodies().remove(0);
    let list = if style == Style::Responses {
        "input"
    } else {
        "messages"
    };
    body[list][0]["content"][1].take()
}

#[tokio::test]
async fn a_pdf_of_the_prompt_is_sent_in_the_form_of_each_style_and_provider() {
    let file = json!({ "filename": "receipt.pdf", "file_data": PDF_URL });
    let source = json!({ "type": "base64", "media_type": "application/pdf", "data": "JVBERg==" });
    for (style, profile, expected) in [
        (Style::OpenAi, "", json!({ "type": "file", "file": file })),
        (
            Style::OpenAi,
            "mistral",
            json!({
                "type": "document_url",
                "document_url": PDF_URL,
                "document_name": "receipt.pdf",
            }),
        ),
        (
            Style::OpenAi,
            "gemini",
            json!({ "type": "image_url", "image_url": { "url": PDF_URL } }),
        ),
        (
            Style::Responses,
            "azure",
            json!({ "type": "input_file", "filename": "receipt.pdf", "file_data": PDF_URL }),
        ),
        (
            Style::Anthropic,
            "anthropic",
            json!({ "type": "document", "source": source, "title": "receipt.pdf" }),
        ),
    ] {
        assert_eq!(sent_part(style, profile, receipt()).await, expected);
    }
}

#[tokio::test]
async fn sound_is_sent_in_chat_completions() {
    let openai = sent_part(Style::OpenAi, "openai", recording()).await;
    let mistral = sent_part(Style::OpenAi, "mistral", recording()).await;

    assert_eq!(
        openai["input_audio"],
        json!({ "data": "SUQz", "format": "mp3" })
    );
    assert_eq!(mistral["input_audio"], "SUQz");
}

#[tokio::test]
async fn a_file_of_text_or_an_image_is_sent_as_that() {
    let model = ScriptedModel::new().text("ok");
    let prompt = llm::Message::user(File::bytes("a,b", "text/csv").named("t.csv"))
        .with(File::bytes("png", "image/png"));

    client_of(&model)
        .run(prompt, &Toolkit::default())
        .await
        .unwrap();

    let image = llm::Image::bytes("png", "image/png");
    let expected = llm::Message::user("[t.csv, text/csv]\na,b").with(image);
    assert_eq!(model.requests()[0].messages, [expected]);
}

#[tokio::test]
async fn a_file_of_the_prompt_that_the_model_cannot_read_fails_the_run_before_any_request() {
    for (style, profile, file) in [
        (Style::Anthropic, "", recording()),
        (Style::Responses, "", recording()),
        (Style::OpenAi, "azure", receipt()),
        (Style::Anthropic, "llama.cpp", receipt()),
        (Style::OpenAi, "", File::bytes([0, 1], "application/zip")),
    ] {
        let provider = Provider::start([says_ok()]).await;
        let profile = Profile::named(profile).unwrap_or_default();
        let client = Client::with_provider(provider.endpoint(style).profile(profile));
        let prompt = llm::Message::user(file.clone());

        let error = client
            .ask("c", prompt, &Toolkit::default())
            .await
            .unwrap_err();

        assert_has(&error, &["cannot read", file.media_type()]);
        let kind = ModelErrorKind::UnsupportedFile;
        assert!(matches!(error.failure(), Failure::Model(cause) if cause.kind() == kind));
        assert_eq!(provider.bodies().len(), 0);
        assert_eq!(client.messages("c").await.unwrap(), []);
    }
}

#[tokio::test]
async fn a_fallback_reads_the_file_that_the_first_model_cannot() {
    let provider = Provider::start([says("12.50")]).await;
    let client = client_of(&ScriptedModel::new()).fallback(provider.client(Style::OpenAi));

    let result = client
        .run(llm::Message::user(receipt()), &Toolkit::default())
        .await;

    assert_eq!(result.unwrap().text, "12.50");
}

#[tokio::test]
async fn the_files_of_a_result_follow_it_in_chat_completions() {
    let provider = Provider::start([calls("fetch", "{}"), says_ok()]).await;

    let client = provider.client(Style::OpenAi);
    let result = client.run("hi", &toolkit_with_fetch()).await.unwrap();

    let parts = &provider.bodies()[1]["messages"][3]["content"];
    assert_eq!(
        parts[1]["file"],
        json!({ "filename": "receipt.pdf", "file_data": PDF_URL })
    );
    assert_eq!(parts[2]["input_audio"]["format"], "wav");
    assert_eq!(result.unread_files, []);
}

#[tokio::test]
async fn a_file_of_a_result_that_the_model_cannot_read_is_reported_to_both_sides() {
    let call = whole(json!({ "content": [{ "type": "tool_use", "name": "fetch" }] }));
    let provider = Provider::start([call, says_ok(), says_ok()]).await;
    let client = provider.client(Style::Anthropic);
    let toolkit = toolkit_with_fetch();

    let events: Vec<_> = client
        .ask("c", "hi", &toolkit)
        .stream()
        .try_collect()
        .await
        .unwrap();
    let later = client.ask("c", "Thanks.", &toolkit).await.unwrap();

    let blocks = &provider.bodies()[1]["messages"][2]["content"][0]["content"];
    assert_has(
        &blocks[0],
        &["You cannot be shown a file of type `audio/wav`"],
    );
    assert_eq!(blocks[1]["type"], "document");
    let sound = File::bytes("RIFF", "audio/wav");
    assert!(events.contains(&Event::UnreadFile(sound.clone())));
    assert!(matches!(events.last(), Some(Event::Done(result)) if result.unread_files == [sound]));
    assert_eq!(later.unread_files, []);
}

#[tokio::test]
async fn a_provider_that_refuses_the_files_of_a_result_does_not_break_the_conversation() {
    let provider = Provider::answering(|body| match body["messages"].as_array().unwrap().len() {
        _ if body.to_string().contains("file_data") => http_error(400, "unsupported content"),
        1 => calls("fetch", "{}"),
        _ => says("I cannot see them."),
    })
    .await;
    let client = provider.client(Style::OpenAi);
    let toolkit = toolkit_with_fetch();

    let result = client.ask("c", "hi", &toolkit).await.unwrap();
    let later = client.ask("c", "And now?", &toolkit).await.unwrap();

    assert_eq!(result.unread_files[0], receipt());
    assert_eq!(later.text, "I cannot see them.");
}

#[tokio::test]
async fn a_provider_that_refuses_a_file_of_the_prompt_fails_the_run() {
    let provider = Provider::start([http_error(400, "the PDF is damaged"), says_ok()]).await;

    let client = provider.client(Style::OpenAi);
    let run = client.run(llm::Message::user(receipt()), &Toolkit::default());

    assert_has(run.await.unwrap_err(), &["the PDF is damaged"]);
}

async fn serve(agent: Agent) -> (Service, a2a::Client) {
    let app = App::default().a2a(A2aProfile::new().agent(agent));
    let service = app.build().await.unwrap();
    let client = a2a_client(&service, "/").await.unwrap();
    (service, client)
}

fn agent_at(endpoint: Endpoint) -> Agent {
    Agent::new("Clerk").client(Client::with_provider(endpoint))
}

#[tokio::test]
async fn an_agent_takes_the_files_that_its_model_reads_and_its_card_lists_them() {
    let provider = Provider::start([says_ok()]).await;
    let (_service, agent) = serve(agent_at(provider.endpoint(Style::Anthropic))).await;

    let done = task(agent.send(message_with_receipt()).await);
    let refused = agent
        .send(Message::user(Part::bytes("RIFF", "audio/wav")))
        .await;

    assert_eq!(done.state(), TaskState::Completed);
    assert_eq!(
        provider.bodies()[0]["messages"][0]["content"][1]["title"],
        "receipt.pdf"
    );
    assert_has(refused.unwrap_err(), &["audio/wav"]);
    let modes = agent.card().as_json()["defaultInputModes"].to_string();
    assert!(
        modes.contains("application/pdf") && !modes.contains("audio"),
        "{modes}"
    );
}

#[tokio::test]
async fn a_task_fails_if_its_agent_declares_a_type_that_its_model_cannot_read() {
    let model = ScriptedModel::new().text("Approved.");
    let agent = Agent::new("Clerk").client(client_of(&model));
    let (_service, agent) = serve(agent.input_modes(["*/*"])).await;

    let ended = task(agent.send(message_with_receipt()).await);

    assert_eq!(ended.state(), TaskState::Failed);
    assert_has(ended.text(), &["cannot read the file `receipt.pdf`"]);
}

#[tokio::test]
async fn a_task_says_which_files_of_its_tools_the_model_could_not_read() {
    let model = ScriptedModel::new().call("fetch", json!({})).text("Here.");
    let (_service, agent) =
        serve(Agent::new("Clerk").tool(fetch()).client(client_of(&model))).await;

    let done = task(agent.send("hi").await);

    assert_eq!(
        (done.state(), done.text().as_str()),
        (TaskState::Completed, "Here.")
    );
    assert_has(
        done.status.text(),
        &["could not read the file `receipt.pdf`", "audio/wav"],
    );
}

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
