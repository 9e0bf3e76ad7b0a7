//! What a program reads from its environment, sends and logs during one chat.

use toolnexus::{Value, json};

use super::provider::{Provider, calls, http_error, says_ok};
use crate::cli::with_own_flags;
use crate::support::{Ended, assert_has, closed_port, program, run, write};

/// Runs `chat --once` with the model `llm`, and with these further variables.
async fn chat(llm: Value, variables: &[(&str, &str)]) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    write(
        folder.path(),
        "mcp.json",
        json!({ "toolnexus": { "llm": llm } }).to_string(),
    );
    let mut command = program(folder.path(), &["chat", "--once", "hi"]);
    run(command.envs(variables.iter().copied()), "").await
}

#[tokio::test]
async fn a_correction_of_the_profile_is_logged_as_a_warning() {
    let provider = Provider::start([http_error(400, "no temperature"), says_ok()]).await;

    let ended = chat(
        json!({ "baseUrl": provider.url, "model": "m", "temperature": 1 }),
        &[],
    )
    .await;

    let line = ended
        .stderr
        .lines()
        .find(|line| line.contains("from now on"));
    assert_has(line.expect(&ended.stderr), &["WARN", "no temperature"]);
}

#[tokio::test]
async fn a_file_that_the_model_was_not_shown_is_logged() {
    let script = [
        calls("picture", "{}"),
        http_error(400, "unknown part"),
        says_ok(),
    ];
    let provider = Provider::start(script).await;

    let ended = chat(json!({ "baseUrl": provider.url, "model": "m" }), &[]).await;

    assert_has(ended.stderr, &["was not shown a file of type `image/png`"]);
}

#[tokio::test]
async fn a_usual_key_goes_to_the_origin_that_its_variable_of_the_base_url_names_and_to_no_other() {
    let other = Provider::start([]).await;
    for (url_variable, key_variable) in [
        ("OPENAI_BASE_URL", "OPENAI_API_KEY"),
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    ] {
        let provider = Provider::start([says_ok(), says_ok()]).await;
        for (named, expected) in [(&provider.url, Some("Bearer k")), (&other.url, None)] {
            let llm = json!({ "baseUrl": provider.url, "model": "m" });

            chat(llm, &[(url_variable, named), (key_variable, "k")]).await;

            let sent = provider.last_header("authorization");
            assert_eq!(sent.as_deref(), expected, "{url_variable}");
        }
    }
}

#[tokio::test]
async fn chat_gives_the_model_every_tool_and_skill_but_the_instructions_of_no_agent() {
    let provider = Provider::start([says_ok()]).await;

    chat(json!({ "baseUrl": provider.url, "model": "m" }), &[]).await;

    let request = provider.bodies()[0].to_string();
    assert_has(
        &request,
        &[r#""add""#, r#""whoami""#, "- packing: ", "- echo: "],
    );
    // These are the instructions of the fixture's agent `Tutor`.
    assert!(!request.contains("Does arithmetic."), "{request}");
}

#[tokio::test]
async fn a_failed_connection_names_the_variable_that_has_its_address_and_not_the_value() {
    let llm = json!({ "baseUrl": "${MODEL_URL}", "model": "m", "retries": 0 });

    let ended = chat(llm, &[("MODEL_URL", &format!("{}/v1", closed_port()))]).await;

    assert_has(&ended.stderr, &["no response from `${MODEL_URL}`"]);
    assert!(!ended.stderr.contains("127.0.0.1"), "{}", ended.stderr);
}

#[tokio::test]
async fn a_call_that_chat_makes_sleeps_in_the_process_even_with_a_database() {
    let provider = Provider::start([calls("nap", "{}"), says_ok()]).await;
    let folder = tempfile::tempdir().unwrap();
    let mut chat = with_own_flags(folder.path(), &["chat", "--store", "sqlite:tasks.db"]);
    chat.args(["--base-url", &provider.url, "--model", "m"]);

    let ended = run(&mut chat, "Take a nap\n").await;

    assert_eq!(ended.status, 0, "{}", ended.stderr);
    let request = provider.bodies().pop().unwrap();
    let result = request["messages"].as_array().unwrap().last().unwrap();
    assert_eq!(result["content"], "awake in the task None");
}

#[tokio::test]
async fn the_key_of_the_config_wins_over_the_usual_variable() {
    let provider = Provider::start([says_ok()]).await;
    let llm = json!({ "baseUrl": provider.url, "model": "m", "apiKey": "own" });
    let variables = [
        ("OPENAI_BASE_URL", provider.url.as_str()),
        ("OPENAI_API_KEY", "usual"),
    ];

    chat(llm, &variables).await;

    assert_eq!(provider.header("authorization").unwrap(), "Bearer own");
}

#[tokio::test]
async fn chat_shows_calls_and_results_on_stderr_and_only_the_answer_on_stdout() {
    let provider = Provider::start([calls("add", r#"{"a":1,"b":2}"#), says_ok()]).await;

    let ended = chat(json!({ "baseUrl": provider.url, "model": "m" }), &[]).await;

    assert_eq!(ended.stdout.trim(), "ok");
    assert_has(ended.stderr, &["→ add", "← add: 3"]);
}
