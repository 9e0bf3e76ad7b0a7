//! The command line of a `serve!()` program.

use tempfile::TempDir;
use toolnexus::{Value, json};

use crate::llm::provider::{Provider, calls, says};
use crate::support::{Ended, FIXTURE, MOCK, assert_has, closed_port, program, run, write};

fn with_config(config: &Value) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());
    folder
}

async fn plain(arguments: &[&str], input: &str) -> Ended {
    run(
        &mut program(tempfile::tempdir().unwrap().path(), arguments),
        input,
    )
    .await
}

#[tokio::test]
async fn tools_lists_the_merged_tools_and_says_which_file_it_loaded() {
    let folder = with_config(&json!({ "mcpServers": { "up": { "command": MOCK } } }));
    let ended = run(&mut program(folder.path(), &["tools", "--json"]), "").await;
    let listed: Vec<_> = ended
        .json()
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| {
            format!(
                "{}:{}",
                tool["name"].as_str().unwrap(),
                tool["source"].as_str().unwrap()
            )
        })
        .collect();
    assert_has(
        listed.join(" "),
        &[
            "add:native buy:native charge:native chatter:native",
            "whoami:native skill:skill up_rich_tool:mcp",
        ],
    );
    assert_eq!(
        ended.json()[0]["inputSchema"]["required"],
        json!(["a", "b"])
    );
    assert_has(ended.stderr, &["loading ./mcp.json"]);
    assert_has(
        run(&mut program(folder.path(), &["tools"]), "")
            .await
            .stdout,
        &["native  Add two integers."],
    );
}

#[tokio::test]
async fn a_repeated_flag_counts_on_both_sides_of_the_command() {
    let folder = with_config(&json!({ "mcpServers": { "first": { "command": "x" } } }));
    write(
        folder.path(),
        "other.json",
        r#"{"second": {"command": "x"}}"#,
    );
    let ended = run(
        &mut program(
            folder.path(),
            &[
                "--config",
                "mcp.json",
                "check",
                "--offline",
                "--config",
                "other.json",
            ],
        ),
        "",
    )
    .await;
    assert_has(ended.stdout, &["first ", "second ", "2 servers"]);
}

#[tokio::test]
async fn call_prints_the_text_and_fails_on_an_error_result() {
    for (arguments, input, status, text) in [
        (
            &["call", "add", "--args", r#"{"a":2,"b":3}"#][..],
            "",
            0,
            "5\n",
        ),
        (
            &["call", "add", "--args", r#"{"a":"two"}"#],
            "",
            1,
            "argument `a`",
        ),
        (&["call", "ad"], "", 1, "did you mean `add`"),
        (
            &["call", "delete", "--args", r#"{"id":"7"}"#],
            "y\n",
            0,
            "deleted 7",
        ),
        (
            &["call", "delete", "--args", r#"{"id":"7"}"#],
            "",
            1,
            "nobody could answer",
        ),
        (&["call", "add", "--args", "{"], "", 2, ""),
    ] {
        let ended = plain(arguments, input).await;
        assert_eq!(ended.status, status, "{arguments:?}");
        assert_has(ended.stdout, &[text]);
    }
}

#[tokio::test]
async fn check_tries_each_source_and_shows_why_one_failed() {
    let broken = json!({ "command": [MOCK, "die"], "env": { "SECRET": "${LICENCE}" } });
    let servers = json!({ "fine": { "command": MOCK }, "broken": broken, "off": { "command": "x", "enabled": false } });
    let folder = with_config(
        &json!({ "mcpServers": servers, "agents": { "gone": { "card": closed_port() } } }),
    );
    let ended = run(
        program(folder.path(), &["check"]).env("LICENCE", "hunter2-licence"),
        "",
    )
    .await;
    assert_eq!(ended.status, 1);
    assert_has(
        &ended.stdout,
        &[
            "connected  MCP 2025-06-18  12",
            "exit status: 3",
            "| no licence for ***",
            "disabled",
            "cannot connect",
            "2 errors",
        ],
    );
    assert_has(&ended.stderr, &["waiting for"]);
    assert!(!format!("{}{}", ended.stdout, ended.stderr).contains("hunter2"));
}

#[tokio::test]
async fn help_names_every_command_and_flag() {
    let flags = [
        "--config",
        "--skills",
        "--store",
        "--base-url",
        "--style",
        "--model",
    ];
    assert_has(
        plain(&["--help"], "").await.stdout,
        &[
            &[
                "serve", "tools", "call", "check", "chat", "--addr", "--stdio",
            ][..],
            &flags,
        ]
        .concat(),
    );
    assert_has(
        plain(&["chat", "--help"], "").await.stdout,
        &[&["--once", "openai", "responses"][..], &flags].concat(),
    );
}

#[tokio::test]
async fn it_runs_under_a_multi_thread_runtime_and_refuses_a_single_thread() {
    let under = async |runtime| {
        run(
            program(&std::env::temp_dir(), &["call", "whoami"]).env("FIXTURE_RUNTIME", runtime),
            "",
        )
        .await
    };
    assert_eq!(under("multi").await.stdout, "anonymous\n");
    assert_has(
        under("single").await.stderr,
        &["single-threaded", "App::serve"],
    );
}

#[tokio::test]
async fn stdio_ignores_the_working_directory_and_survives_a_stray_print() {
    let folder = with_config(&json!({ "toolnexus": { "broken": true } }));
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "chatter" } });
    let ended = run(
        &mut program(folder.path(), &["--stdio"]),
        &format!("not json\n{call}\n"),
    )
    .await;
    let replies: Vec<Value> = ended
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        (
            ended.status,
            &replies[0]["error"]["code"],
            &replies[1]["result"]["content"][0]["text"]
        ),
        (0, &json!(-32700), &json!("said"))
    );
    assert_has(ended.stderr, &["debugging"]);
}

#[tokio::test]
async fn a_config_that_launches_its_own_program_stops_at_a_small_depth() {
    let folder = with_config(
        &json!({ "mcpServers": { "me": { "command": [FIXTURE, "--stdio", "--config", "mcp.json"] } } }),
    );
    let ended = run(
        program(folder.path(), &["tools"]).env("RUST_LOG", "info"),
        "",
    )
    .await;
    assert_has(ended.stdout, &["me_me_me_me_add"]);
    assert_has(ended.stderr, &["starts its own program"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_signal_stops_the_server_cleanly_with_no_child_left() {
    use crate::support::{is_running, listening, signal, soon};
    let folder = with_config(&json!({ "mcpServers": { "up": { "command": [MOCK, "linger"] } } }));
    for name in ["INT", "TERM"] {
        let (mut server, url, _log) = listening(&mut program(folder.path(), &["serve"])).await;
        let mut pids = Vec::new();
        for tool in ["up_pid", "up_spawn"] {
            pids.push(
                crate::mcp::text_of(&crate::mcp::call(&url, tool, json!({})).await).to_owned(),
            );
        }
        assert!(pids.iter().all(|pid| is_running(pid)));
        signal(name, server.id().unwrap()).await;
        assert!(soon(server.wait()).await.unwrap().success());
        crate::support::until(async || !pids.iter().any(|pid| is_running(pid))).await;
    }
}

#[tokio::test]
async fn chat_streams_shows_calls_and_asks_for_approval() {
    let provider = Provider::start([
        calls("delete", r#"{"id":"7"}"#),
        says("Gone."),
        says("Bye."),
    ])
    .await;
    let ended = plain(
        &["chat", "--base-url", &provider.url, "--model", "m"],
        "Delete 7\ny\nThanks\n",
    )
    .await;
    assert_eq!((ended.status, ended.stdout.as_str()), (0, "Gone.\nBye.\n"));
    assert_has(
        ended.stderr,
        &[r#"→ delete {"id":"7"}"#, "Delete 7?", "← delete: deleted 7"],
    );
    let last = provider.bodies().pop().unwrap();
    assert_eq!(
        (&last["stream"], last["messages"].as_array().unwrap().len()),
        (&json!(true), 6)
    );
}

#[tokio::test]
async fn chat_once_takes_its_model_from_the_config_and_keeps_its_key_for_that_host() {
    let (own, other) = (
        Provider::start([says("42")]).await,
        Provider::start([says("43")]).await,
    );
    let llm = json!({ "baseUrl": own.url, "model": "big/one", "apiKey": "${KEY}", "system": "Be brief.", "fields": { "temperature": 0 } });
    let folder = with_config(&json!({ "toolnexus": { "llm": llm } }));
    let ask = async |more: &[&str]| {
        run(
            program(folder.path(), &["chat", "--once", "Sum?"])
                .args(more)
                .envs([("KEY", "k-1"), ("OPENAI_API_KEY", "k-2")]),
            "",
        )
        .await
        .stdout
    };
    assert_eq!(
        (ask(&[]).await, ask(&["--base-url", &other.url]).await),
        ("42\n".into(), "43\n".into())
    );
    assert_eq!(
        (
            own.header("authorization").as_deref(),
            other.header("authorization")
        ),
        (Some("Bearer k-1"), None)
    );
    assert_eq!(
        (&own.bodies()[0]["model"], &own.bodies()[0]["temperature"]),
        (&json!("big/one"), &json!(0))
    );
    assert_has(
        plain(&["chat", "--once", "Sum?"], "").await.stderr,
        &["no model is configured", "--base-url"],
    );
}
