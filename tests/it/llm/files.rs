//! PDFs, sound and other files, on their way to a model.

use futures_util::TryStreamExt as _;
use toolnexus::a2a::{self, TaskState};
use toolnexus::llm::{self, Endpoint, Event, Failure, File, ModelErrorKind, Profile, Style};
use toolnexus::testing::{ScriptedModel, a2a_client};
use toolnexus::{
    A2aProfile, Agent, App, Client, Content, FnTool, Message, Output, Part, Service, ToolSpec,
    Toolkit, Value, json,
};

use super::helpers::client_of;
use super::provider::{Provider, calls, http_error, says, says_ok, whole};
use crate::a2a::task;
use crate::support::{assert_has, toolkit};

/// A small PDF can be valid UTF-8, and must not be taken for text.
pub(super) const PDF: &str = "%PDF";
pub(super) const PDF_URL: &str = "data:application/pdf;base64,JVBERg==";

pub(super) fn receipt() -> File {
    File::bytes(PDF, "application/pdf").named("receipt.pdf")
}

fn recording() -> File {
    File::bytes("ID3", "Audio/MPEG; rate=1")
}

pub(super) fn message_with_receipt() -> Message {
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
    assert_eq!(later.unread_files, [sound]);
    let Some(Event::Done(first)) = events.last() else {
        panic!("no result: {events:?}");
    };
    assert_eq!(first.unread_files, later.unread_files);
}

#[tokio::test]
async fn a_provider_that_refuses_the_files_of_a_result_does_not_break_the_conversation() {
    for status in [400, 500, 501] {
        let provider = Provider::answering(move |body| match body["messages"].as_array() {
            _ if body.to_string().contains("file_data") => http_error(status, "unknown part"),
            Some(messages) if messages.len() == 1 => calls("fetch", "{}"),
            _ => says("I cannot see them."),
        })
        .await;
        let client = provider.client(Style::OpenAi).retries(0);
        let toolkit = toolkit_with_fetch();

        let result = client.ask("c", "hi", &toolkit).await.unwrap();
        let later = client.ask("c", "And now?", &toolkit).await.unwrap();

        assert_eq!(result.unread_files[0], receipt());
        assert_eq!(later.text, "I cannot see them.");
    }
}

#[tokio::test]
async fn a_file_of_an_earlier_prompt_that_a_fallback_cannot_read_is_reported_once() {
    let down = http_error(503, "down");
    let provider = Provider::start([says_ok(), down.clone(), down]).await;
    let fallback = ScriptedModel::new().call("none", json!({})).text("Hm.");
    let client = (provider.client(Style::OpenAi).retries(0)).fallback(client_of(&fallback));
    let toolkit = Toolkit::default();
    let prompt = llm::Message::user(receipt());
    client.ask("c", prompt, &toolkit).await.unwrap();

    let events = client.ask("c", "Its total?", &toolkit).stream();
    let mut events: Vec<_> = events.try_collect().await.unwrap();

    assert!(matches!(events.pop(), Some(Event::Done(it)) if it.unread_files == [receipt()]));
    events.retain(|event| matches!(event, Event::UnreadFile(_)));
    assert_eq!(events, [Event::UnreadFile(receipt())]);
}

#[tokio::test]
async fn the_file_of_a_prompt_outlasts_a_summary_and_a_resumption() {
    let provider = Provider::answering(|body| match body.to_string() {
        text if text.contains("Sum up") => says("They want a total."),
        text if text.contains("deleted 7") => says("12.50"),
        _ => calls("delete", r#"{"id":"7"}"#),
    })
    .await;
    let client = provider.client(Style::OpenAi).compact_above(200);
    let toolkit = toolkit().await;
    let prompt = llm::Message::user("word ".repeat(200)).with(receipt());

    let paused = client.ask("c", prompt, &toolkit).await.unwrap();
    let llm::Status::Pending(pending) = paused.status else {
        panic!("no question: {paused:?}");
    };
    let yes = pending.request().approve();
    let result = client.resume(pending, yes, &toolkit).await.unwrap();

    assert_eq!(result.text, "12.50");
    let last = provider.bodies().pop().unwrap();
    assert_has(&last["messages"], &["A summary", PDF_URL]);
}

#[tokio::test]
async fn a_pdf_whose_name_does_not_say_so_is_sent_with_the_extension() {
    let part = sent_part(Style::OpenAi, "", receipt().named("scan")).await;

    assert_eq!(part["file"]["filename"], "scan.pdf");
}

#[tokio::test]
async fn a_provider_that_refuses_a_file_of_the_prompt_fails_the_run() {
    let provider = Provider::start([http_error(400, "the PDF is damaged"), says_ok()]).await;

    let client = provider.client(Style::OpenAi);
    let run = client.run(llm::Message::user(receipt()), &Toolkit::default());

    assert_has(run.await.unwrap_err(), &["the PDF is damaged"]);
}

pub(super) async fn serve(agent: Agent) -> (Service, a2a::Client) {
    let app = App::default().a2a(A2aProfile::new().agent(agent));
    let service = app.build().await.unwrap();
    let client = a2a_client(&service, "/").await.unwrap();
    (service, client)
}

pub(super) fn agent_at(endpoint: Endpoint) -> Agent {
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
async fn text_from_a_spreadsheet_and_a_file_in_a_data_url_reach_the_model() {
    let provider = Provider::start([says_ok()]).await;
    let (_service, agent) = serve(agent_at(provider.endpoint(Style::OpenAi))).await;
    let message = Message::user(Part::bytes(b"caf\xe9;1".as_slice(), "text/csv"))
        .with(Part::bytes(
            b"\xff\xfe\xe9\x00;\x002\x00".as_slice(),
            "text/csv",
        ))
        .with(Part::url(PDF_URL, "application/pdf"));
    let in_other_charset = Part::bytes(b"\x82\xa0".as_slice(), "text/csv; charset=shift_jis");

    agent.send(message).await.unwrap();
    let refused = agent.send(Message::user(in_other_charset)).await;

    assert_has(&provider.bodies()[0], &["café;1", "é;2", "file_data"]);
    assert_has(refused.unwrap_err(), &["text/csv"]);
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

#[tokio::test]
async fn each_style_is_sent_images_of_four_types() {
    for style in [Style::OpenAi, Style::Anthropic, Style::Responses] {
        for media_type in ["image/png", "image/jpeg", "image/gif", "image/webp"] {
            let part = sent_part(style, "", File::bytes([0xff], media_type)).await;

            assert_has(&part["type"], &["image"]);
            assert_has(part, &[media_type]);
        }
    }
}

#[tokio::test]
async fn a_profile_can_add_a_format_of_sound() {
    let part = sent_part(
        Style::OpenAi,
        "openrouter",
        File::bytes("fLaC", "audio/flac"),
    )
    .await;

    assert_eq!(part["input_audio"]["format"], "flac");
}

#[tokio::test]
async fn a_file_of_another_type_is_shown_as_text_only_if_it_is_text() {
    for (bytes, media_type, is_shown) in [
        (b"a: 1".as_slice(), "application/yaml", true),
        (b"a: \xff".as_slice(), "application/yaml", false),
        (b"a: \0".as_slice(), "application/yaml", false),
        (b"a: 1".as_slice(), "audio/flac", false),
    ] {
        let model = ScriptedModel::new().text("ok");
        let prompt = llm::Message::user(File::bytes(bytes, media_type));

        let result = client_of(&model).run(prompt, &Toolkit::default()).await;

        assert_eq!(result.is_ok(), is_shown, "{bytes:?} {media_type}");
        if is_shown {
            assert_has(model.requests()[0].messages[0].text(), &["a: 1"]);
        }
    }
}

#[tokio::test]
async fn a_file_of_an_earlier_prompt_that_the_provider_rejects_is_replaced_with_a_note() {
    let provider = Provider::start([says_ok(), http_error(400, "unknown part"), says_ok()]).await;
    let client = provider.client(Style::OpenAi);
    let toolkit = Toolkit::default();
    let prompt = llm::Message::user(receipt());
    client.ask("c", prompt, &toolkit).await.unwrap();

    let later = client.ask("c", "Its total?", &toolkit).await.unwrap();

    assert_eq!(later.unread_files, [receipt()]);
    let request = provider.bodies()[2].to_string();
    assert_has(&request, &["You cannot be shown", "receipt.pdf"]);
    assert!(!request.contains(PDF_URL), "{request}");
}
