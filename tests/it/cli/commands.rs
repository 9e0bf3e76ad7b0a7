//! The commands that list and call tools, check the config and chat.

use tempfile::TempDir;
use toolnexus::{Value, json};

use crate::llm::provider::{Provider, calls, says};
use crate::support::{Ended, FIXTURE, MOCK, assert_has, closed_port, program, run, write};

const NO_INPUT: &str = "";

/// The flags that every command takes.
const GLOBAL_FLAGS: [&str; 6] = [
    "--config",
    "--skills",
    "--store",
    "--base-url",
    "--style",
    "--model",
];

fn folder_with_config(config: Value) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());
    folder
}

fn folder_with_mock_server() -> TempDir {
    folder_with_config(json!({ "mcpServers": { "up": { "command": MOCK } } }))
}

async fn run_in(folder: &TempDir, arguments: &[&str], input: &str) -> Ended {
    run(&mut program(folder.path(), arguments), input).await
}

async fn run_without_config(arguments: &[&str], input: &str) -> Ended {
    let empty_folder = tempfile::tempdir().unwrap();
    run_in(&empty_folder, arguments, input).await
}

#[tokio::test]
async fn tools_with_json_lists_the_tools_of_every_source_in_order() {
    let folder = folder_with_mock_server();

    let ended = run_in(&folder, &["tools", "--json"], NO_INPUT).await;

    let tools = ended.json();
    let mut listed = Vec::new();
    for tool in tools.as_array().unwrap() {
        let name = tool["name"].as_str().unwrap();
        let source = tool["source"].as_str().unwrap();
        listed.push(format!("{name} ({source})"));
    }
    let first_native_tools = "add (native), buy (native), charge (native), chatter (native)";
    let where_sources_meet = "write_out (native), skill (skill), up_rich_tool (mcp)";
    assert_has(listed.join(", "), &[first_native_tools, where_sources_meet]);
    assert_eq!(tools[0]["inputSchema"]["required"], json!(["a", "b"]));
    // The note on the config goes to stderr, which keeps stdout valid JSON.
    assert_has(ended.stderr, &["loading ./mcp.json"]);
}

#[tokio::test]
async fn tools_prints_the_source_and_description_of_a_tool() {
    let folder = folder_with_mock_server();

    let ended = run_in(&folder, &["tools"], NO_INPUT).await;

    assert_has(ended.stdout, &["native  Add two integers."]);
}

#[tokio::test]
async fn a_repeated_flag_counts_on_both_sides_of_the_command() {
    let folder = folder_with_config(json!({ "mcpServers": { "first": { "command": "x" } } }));
    let other_config = json!({ "second": { "command": "x" } });
    write(folder.path(), "other.json", other_config.to_string());
    let arguments = [
        "--config",
        "mcp.json",
        "check",
        "--offline",
        "--config",
        "other.json",
    ];

    let ended = run_in(&folder, &arguments, NO_INPUT).await;

    assert_has(ended.stdout, &["first ", "second ", "2 servers"]);
}

async fn run_call(tool: &str, arguments: &str, input: &str) -> Ended {
    run_without_config(&["call", tool, "--args", arguments], input).await
}

#[tokio::test]
async fn call_prints_the_result() {
    let ended = run_call("add", r#"{"a":2,"b":3}"#, NO_INPUT).await;

    assert_eq!(ended.status, 0);
    assert_eq!(ended.stdout, "5\n");
}

#[tokio::test]
async fn call_prints_structured_content_to_stdout_and_other_text_to_stderr() {
    let folder = folder_with_mock_server();

    let ended = run_in(&folder, &["call", "up_rich_tool"], NO_INPUT).await;

    assert_eq!(ended.json(), json!({ "n": 2 }));
    assert_has(ended.stderr, &["words"]);
}

#[tokio::test]
async fn call_fails_on_an_argument_of_the_wrong_type() {
    let ended = run_call("add", r#"{"a":"two"}"#, NO_INPUT).await;

    assert_eq!(ended.status, 1);
    assert_has(ended.stdout, &["argument `a`"]);
}

#[tokio::test]
async fn call_fails_on_an_unknown_tool_with_a_suggestion() {
    let ended = run_without_config(&["call", "ad"], NO_INPUT).await;

    assert_eq!(ended.status, 1);
    assert_has(ended.stdout, &["did you mean `add`"]);
}

#[tokio::test]
async fn call_reads_an_approval_from_stdin() {
    let ended = run_call("delete", r#"{"id":"7"}"#, "y\n").await;

    assert_eq!(ended.status, 0);
    assert_has(ended.stdout, &["deleted 7"]);
}

#[tokio::test]
async fn call_fails_if_stdin_has_no_answer_to_a_question() {
    let ended = run_call("delete", r#"{"id":"7"}"#, NO_INPUT).await;

    assert_eq!(ended.status, 1);
    assert_has(ended.stdout, &["nobody could answer"]);
}

#[tokio::test]
async fn call_takes_a_plain_no_as_a_refusal_that_needs_no_explanation() {
    for answer in ["n\n", "No\n", "\n"] {
        let ended = run_call("delete", r#"{"id":"7"}"#, answer).await;

        assert_eq!(
            (ended.status, ended.stdout.trim()),
            (1, "declined: Delete 7?")
        );
    }
}

#[tokio::test]
async fn call_takes_arguments_that_are_not_json_as_a_usage_error() {
    let ended = run_call("add", "{", NO_INPUT).await;

    assert_eq!(ended.status, 2);
}

#[tokio::test]
async fn check_shows_the_state_of_each_source_without_secrets() {
    // Given `die`, the mock prints its variable `SECRET` and exits with the status 3.
    let folder = folder_with_config(json!({
        "mcpServers": {
            "fine": { "command": MOCK },
            "broken": { "command": [MOCK, "die"], "env": { "SECRET": "${LICENCE}" } },
            "off": { "command": "x", "enabled": false },
        },
        "agents": { "gone": { "card": closed_port() } },
    }));
    let mut command = program(folder.path(), &["check"]);
    command.env("LICENCE", "hunter2-licence");

    let ended = run(&mut command, NO_INPUT).await;

    assert_eq!(ended.status, 1);
    let expected = [
        "connected  MCP 2025-06-18  12",
        "exit status: 3",
        "| no licence for ***",
        "disabled",
        "cannot connect",
        "2 errors",
    ];
    assert_has(&ended.stdout, &expected);
    assert_has(&ended.stderr, &["waiting for"]);
    assert!(!ended.stdout.contains("hunter2"), "{}", ended.stdout);
    assert!(!ended.stderr.contains("hunter2"), "{}", ended.stderr);
}

#[tokio::test]
async fn help_names_every_command_and_flag() {
    let help = run_without_config(&["--help"], NO_INPUT).await.stdout;

    assert_has(&help, &["serve", "tools", "call", "check", "chat"]);
    assert_has(&help, &["--addr", "--stdio"]);
    assert_has(&help, &GLOBAL_FLAGS);
}

#[tokio::test]
async fn the_help_of_chat_names_its_flags_and_the_styles() {
    let ended = run_without_config(&["chat", "--help"], NO_INPUT).await;

    assert_has(&ended.stdout, &["--once", "openai", "responses"]);
    assert_has(&ended.stdout, &GLOBAL_FLAGS);
}

/// Calls `whoami` in a program that invokes `serve!()` inside a Tokio runtime of its own.
async fn call_inside_runtime(flavor: &str) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(folder.path(), &["call", "whoami"]);
    command.env("FIXTURE_RUNTIME", flavor);
    run(&mut command, NO_INPUT).await
}

#[tokio::test]
async fn serve_runs_inside_a_multi_thread_runtime() {
    let ended = call_inside_runtime("multi").await;

    assert_eq!(ended.stdout, "anonymous\n");
}

#[tokio::test]
async fn serve_refuses_a_single_threaded_runtime() {
    let ended = call_inside_runtime("single").await;

    assert_has(ended.stderr, &["single-threaded", "App::serve"]);
}

/// Returns a line of input that calls `chatter`, which prints `debugging` and returns `said`.
fn chatter_request() -> String {
    let params = json!({ "name": "chatter" });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    format!("{request}\n")
}

/// Parses each line of stdout, all of which must be JSON.
fn stdio_responses(ended: &Ended) -> Vec<Value> {
    let lines = ended.stdout.lines();
    lines.map(|line| line.parse().unwrap()).collect()
}

#[tokio::test]
async fn stdio_ignores_the_config_in_the_working_directory() {
    let folder = folder_with_config(json!({ "toolnexus": { "broken": true } }));

    let ended = run_in(&folder, &["--stdio"], &chatter_request()).await;

    assert_eq!(ended.status, 0);
    let responses = stdio_responses(&ended);
    assert_eq!(responses[0]["result"]["content"][0]["text"], "said");
}

#[tokio::test]
async fn stdio_goes_on_after_a_line_that_is_not_json() {
    let input = format!("not json\n{}", chatter_request());

    let ended = run_without_config(&["--stdio"], &input).await;

    assert_eq!(ended.status, 0);
    let responses = stdio_responses(&ended);
    assert_eq!(responses[0]["error"]["code"], -32700);
    assert_eq!(responses[1]["result"]["content"][0]["text"], "said");
}

#[tokio::test]
async fn stdio_sends_a_tools_stray_print_to_stderr() {
    let ended = run_without_config(&["--stdio"], &chatter_request()).await;

    assert_eq!(stdio_responses(&ended).len(), 1);
    assert_has(ended.stderr, &["debugging"]);
}

#[tokio::test]
async fn a_config_that_launches_its_own_program_stops_at_a_small_depth() {
    let itself = json!({ "command": [FIXTURE, "--stdio", "--config", "mcp.json"] });
    let folder = folder_with_config(json!({ "mcpServers": { "me": itself } }));
    let mut command = program(folder.path(), &["tools"]);
    command.env("RUST_LOG", "info");

    let ended = run(&mut command, NO_INPUT).await;

    // Each level adds the name of the server to the names of its tools.
    assert_has(ended.stdout, &["me_me_me_me_add"]);
    assert_has(ended.stderr, &["starts its own program"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_signal_stops_the_server_cleanly_with_no_child_left() {
    use crate::mcp::{call, text_of};
    use crate::support::{is_running, listening, signal, wait_until, with_timeout};

    // Given `linger`, the mock does not exit by itself when its input ends.
    let lingering = json!({ "command": [MOCK, "linger"] });
    let folder = folder_with_config(json!({ "mcpServers": { "up": lingering } }));
    for signal_name in ["INT", "TERM"] {
        let (mut server, url, _log) = listening(&mut program(folder.path(), &["serve"])).await;
        let child = text_of(&call(&url, "up_pid", json!({})).await).to_owned();
        let grandchild = text_of(&call(&url, "up_spawn", json!({})).await).to_owned();
        assert!(is_running(&child), "{signal_name}");
        assert!(is_running(&grandchild), "{signal_name}");

        signal(signal_name, server.id().unwrap()).await;

        let status = with_timeout(server.wait()).await.unwrap();
        assert!(status.success(), "{signal_name}: {status}");
        wait_until(async || !is_running(&child) && !is_running(&grandchild)).await;
    }
}

#[tokio::test]
async fn chat_holds_a_conversation_in_which_a_call_is_approved() {
    let script = [
        calls("delete", r#"{"id":"7"}"#),
        says("Gone."),
        says("Bye."),
    ];
    let provider = Provider::start(script).await;
    let arguments = ["chat", "--base-url", &provider.url, "--model", "m"];

    let ended = run_without_config(&arguments, "Delete 7\ny\nThanks\n").await;

    assert_eq!(ended.status, 0);
    assert_eq!(ended.stdout, "Gone.\nBye.\n");
    let call_shown = [r#"→ delete {"id":"7"}"#, "Delete 7?", "← delete: deleted 7"];
    assert_has(ended.stderr, &call_shown);
    let last_request = provider.bodies().pop().unwrap();
    assert_eq!(last_request["stream"], true);
    assert_eq!(last_request["messages"].as_array().unwrap().len(), 6);
}

/// Runs `chat --once` with a config that names `provider` and the API key `k-1`. The environment
/// also has an `OPENAI_API_KEY`.
async fn chat_once_configured_for(provider: &Provider, more_arguments: &[&str]) -> Ended {
    let llm = json!({
        "baseUrl": provider.url,
        "model": "big/one",
        "apiKey": "${KEY}",
        "system": "Be brief.",
        "fields": { "temperature": 0 },
    });
    let folder = folder_with_config(json!({ "toolnexus": { "llm": llm } }));
    let mut command = program(folder.path(), &["chat", "--once", "Sum?"]);
    command
        .args(more_arguments)
        .env("KEY", "k-1")
        .env("OPENAI_API_KEY", "k-2");
    run(&mut command, NO_INPUT).await
}

#[tokio::test]
async fn chat_once_takes_its_model_from_the_config() {
    let provider = Provider::start([says("42")]).await;

    let ended = chat_once_configured_for(&provider, &[]).await;

    assert_eq!(ended.stdout, "42\n");
    assert_eq!(provider.header("authorization").unwrap(), "Bearer k-1");
    let request = &provider.bodies()[0];
    assert_eq!(request["model"], "big/one");
    assert_eq!(request["temperature"], 0);
}

#[tokio::test]
async fn chat_sends_no_api_key_to_a_base_url_that_overrides_the_config() {
    let configured = Provider::start([says("42")]).await;
    let other = Provider::start([says("43")]).await;

    let ended = chat_once_configured_for(&configured, &["--base-url", &other.url]).await;

    assert_eq!(ended.stdout, "43\n");
    assert_eq!(other.header("authorization"), None);
}

#[tokio::test]
async fn chat_without_a_model_says_how_to_configure_one() {
    let ended = run_without_config(&["chat", "--once", "Sum?"], NO_INPUT).await;

    assert_has(ended.stderr, &["no model is configured", "--base-url"]);
}

#[tokio::test]
async fn the_command_call_prints_a_question_to_stderr_and_only_the_result_to_stdout() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["call", "delete", "--args", r#"{"id":"7"}"#];

    let ended = run(&mut program(folder.path(), &arguments), "y\n").await;

    assert_has(ended.stderr, &["Delete 7?"]);
    assert_eq!(ended.stdout, "deleted 7\n");
}
