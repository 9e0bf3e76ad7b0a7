//! Recording the exchanges with a provider, and replaying them.

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use toolnexus::llm::{Endpoint, RunError, RunResult, Style};
use toolnexus::testing::Cassette;
use toolnexus::{Client, Toolkit, json};

use super::provider::{Provider, delta_event, done_event, http_error, says, streamed, whole};
use crate::support::{assert_has, closed_port, toolkit, write};

const KEY: &str = "sk-hunter2";

fn new_path() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cassettes/run.json");
    (folder, path)
}

async fn stream(endpoint: Endpoint, prompt: &str) -> Result<RunResult, RunError> {
    let client = Client::with_provider(endpoint);
    client.run(prompt, &toolkit().await).on_text(|_| {}).await
}

/// Records a run in which the model makes a call that has no id, and streams the key.
async fn record(path: &Path) -> RunResult {
    let call = json!({ "function": { "name": "add", "arguments": r#"{"a":1,"b":2}"# } });
    let mut calling = whole(json!({ "choices": [{ "message": { "tool_calls": [call] } }] }));
    calling.headers.push(("set-cookie", "session=private"));
    let answer = streamed([
        delta_event(json!({ "content": format!("3 {KEY}") })),
        done_event(),
    ]);
    let provider = Provider::start([calling, answer]).await;
    let url = format!("{}/private?private", provider.url);
    let endpoint = Endpoint::new(url, Style::OpenAi, "m")
        .api_key(KEY)
        .header("X-Org", "private");
    stream(Cassette::record(path).wrap(endpoint), "Add 1 and 2.")
        .await
        .unwrap()
}

/// An endpoint that could send nothing, since its key is not set.
fn offline(cassette: &Cassette) -> Endpoint {
    let endpoint = Endpoint::new(closed_port(), Style::OpenAi, "m").api_key("${UNSET_KEY}");
    cassette.wrap(endpoint)
}

#[tokio::test]
async fn a_recorded_run_is_replayed_with_no_server_and_no_key() {
    let (_folder, path) = new_path();
    let recorded = record(&path).await;
    let cassette = Cassette::replay(&path).unwrap();
    assert_eq!(cassette.unplayed().await, 2);

    let replayed = stream(offline(&cassette), "Add 1 and 2.").await.unwrap();

    assert_eq!(replayed, recorded);
    assert_eq!(cassette.unplayed().await, 0);
}

#[tokio::test]
async fn a_recording_has_no_key_no_url_and_no_private_header() {
    let (_folder, path) = new_path();

    record(&path).await;

    let text = std::fs::read_to_string(path).unwrap();
    assert_has(&text, &["Add 1 and 2.", "3 ***"]);
    assert!(!text.contains(KEY) && !text.contains("private"), "{text}");
}

#[tokio::test]
async fn a_request_that_differs_fails_with_the_difference() {
    let (_folder, path) = new_path();
    record(&path).await;
    let cassette = Cassette::replay(&path).unwrap();

    let error = stream(offline(&cassette).temperature(1.0), "Add 1 and 3.")
        .await
        .unwrap_err();

    assert_has(
        error,
        &[
            "differs from request 1 of the cassette",
            r#"messages[0].content: recorded "Add 1 and 2.", sent "Add 1 and 3.""#,
            "temperature: recorded nothing, sent 1.0",
        ],
    );
}

#[tokio::test]
async fn each_exchange_answers_one_request_in_any_order() {
    let (_folder, path) = new_path();
    let provider = Provider::start([says("A"), says("B")]).await;
    let recording = Cassette::record(&path);
    for prompt in ["a", "b"] {
        let endpoint = Endpoint::new(&provider.url, Style::OpenAi, "m");
        stream(recording.wrap(endpoint), prompt).await.unwrap();
    }
    let cassette = Cassette::replay(&path).unwrap();

    assert_eq!(stream(offline(&cassette), "b").await.unwrap().text, "B");
    assert_eq!(stream(offline(&cassette), "a").await.unwrap().text, "A");
    assert_has(
        stream(offline(&cassette), "a").await.unwrap_err(),
        &["no exchange left"],
    );
}

#[tokio::test]
async fn failures_and_the_fallback_after_them_are_replayed() {
    let (_folder, path) = new_path();
    let run = async |cassette: Cassette, url: &str| {
        let model = |url: &str, id| {
            Client::with_provider(cassette.wrap(Endpoint::new(url, Style::OpenAi, id))).retries(0)
        };
        let client = model(&closed_port(), "down").fallback(model(url, "limited"));
        let client = client.fallback(model(url, "working"));
        client.run("hi", &Toolkit::default()).await.unwrap().model
    };
    let provider = Provider::start([http_error(429, "slow down"), says("ok")]).await;

    assert_eq!(run(Cassette::record(&path), &provider.url).await, "working");
    assert_eq!(
        run(Cassette::replay(&path).unwrap(), &closed_port()).await,
        "working"
    );
}

#[tokio::test]
async fn a_recording_in_which_every_request_fails_leaves_the_earlier_file() {
    let (_folder, path) = new_path();
    record(&path).await;
    let earlier = std::fs::read(&path).unwrap();
    let refusing = Provider::start([http_error(401, "wrong key")]).await;

    for url in [&closed_port(), &refusing.url] {
        let endpoint = Cassette::record(&path).wrap(Endpoint::new(url, Style::OpenAi, "m"));
        let client = Client::with_provider(endpoint).retries(0);
        client.run("hi", &Toolkit::default()).await.unwrap_err();

        assert_eq!(std::fs::read(&path).unwrap(), earlier);
    }
}

#[test]
fn a_file_that_is_no_recording_is_an_error_that_names_it() {
    let (folder, missing) = new_path();
    let wrong = write(folder.path(), "wrong.json", "{}");

    assert_has(Cassette::replay(missing).unwrap_err(), &["run.json"]);
    assert_has(
        Cassette::replay(wrong).unwrap_err(),
        &["wrong.json", "exchanges"],
    );
}

#[tokio::test]
async fn a_recording_that_an_editor_has_saved_again_is_replayed() {
    let (_folder, path) = new_path();
    let recorded = record(&path).await;
    let text = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();

    let replayed = stream(offline(&Cassette::replay(&path).unwrap()), "Add 1 and 2.").await;

    assert_eq!(replayed.unwrap(), recorded);
}

#[tokio::test]
async fn the_recording_of_a_failed_connection_has_no_address() {
    let (_folder, path) = new_path();
    let endpoint = Cassette::record(&path).wrap(Endpoint::at(closed_port(), "m"));
    let client = Client::with_provider(endpoint).retries(0);

    client.run("hi", &Toolkit::default()).await.unwrap_err();

    let text = std::fs::read_to_string(path).unwrap();
    assert!(
        text.contains("cannot connect") && !text.contains("127.0.0.1"),
        "{text}"
    );
}

#[tokio::test]
async fn a_run_that_was_recorded_as_a_stream_is_replayed_only_as_one() {
    let (_folder, path) = new_path();
    record(&path).await;
    let client = Client::with_provider(offline(&Cassette::replay(&path).unwrap()));

    let replayed = client.run("Add 1 and 2.", &toolkit().await).await;

    assert_has(
        replayed.unwrap_err(),
        &["stream: recorded true, sent nothing"],
    );
}
