//! Promises of these pages that no test of their own subject checks.

use axum::Router;
use toolnexus::{Value, json};

use super::private_key_in_pem;
use crate::llm::provider::{Provider, roles, says};
use crate::mcp::legacy;
use crate::support::{
    MOCK, assert_has, builder, closed_port, http, listening, mcp_and_a2a, program, reply, run,
    serve, spawn, write,
};

/// Serves `before`, changes its file to `after`, and returns the error of the reload.
async fn refused_reload(before: Value, after: Value) -> String {
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "mcp.json", before.to_string());
    let server = serve(mcp_and_a2a(builder().config(file))).await;

    write(folder.path(), "mcp.json", after.to_string());

    let error = server.service().toolkit().reload().unwrap_err();
    error.to_string()
}

#[tokio::test]
async fn a_reload_does_not_turn_authentication_off() {
    let before = json!({ "toolnexus": { "auth": { "tokens": { "ann": "ann-token" } } } });

    let error = refused_reload(before, json!({ "toolnexus": {} })).await;

    assert_has(error, &["everyone would be let in"]);
}

#[tokio::test]
async fn a_reload_does_not_change_the_rules_together_with_tools_that_take_a_restart() {
    let after = json!({ "toolnexus": {
        "approval": { "tools": ["order"] },
        "http": { "order": { "url": closed_port() } },
    }});

    let error = refused_reload(json!({ "toolnexus": {} }), after).await;

    assert_has(error, &["`toolnexus.http`", "takes a restart"]);
}

#[tokio::test]
async fn access_rules_that_are_for_nobody_stop_start_up() {
    for (access, cause) in [
        (json!([]), "it has no rule"),
        (json!([{ "tools": ["*"] }]), "neither `callers`"),
    ] {
        let config = json!({ "toolnexus": { "access": access } });

        let result = mcp_and_a2a(builder().config(config)).router().await;

        assert_has(result.unwrap_err(), &[cause]);
    }
}

#[tokio::test]
async fn a_server_does_not_inherit_a_variable_that_holds_the_programs_own_secret() {
    let url = closed_port();
    let key = private_key_in_pem();
    let client = json!({ "clientId": "a", "clientSecret": "${VALUE}", "tokenUrl": url });
    let tool = json!({ "url": url, "clientCredentials": client });
    let model = json!({ "baseUrl": url, "model": "m", "apiKey": "${VALUE}" });

    for (settings, value, is_inherited) in [
        (json!({ "publicUrl": "${VALUE}" }), &url, true),
        (json!({ "encryptionKey": "${VALUE}" }), &key, false),
        (json!({ "cardKeys": "${VALUE}" }), &key, false),
        (
            json!({ "approval": { "webhook": "${VALUE}" } }),
            &url,
            false,
        ),
        (json!({ "http": { "order": tool } }), &url, false),
        (json!({ "llm": model }), &url, false),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let config = json!({ "mcpServers": { "up": { "command": MOCK } }, "toolnexus": settings });
        write(folder.path(), "mcp.json", config.to_string());
        let mut command = program(folder.path(), &["call", "up_env"]);

        let seen = run(command.env("VALUE", value), "").await.json();

        assert_eq!(seen["value"].is_string(), is_inherited, "{settings}");
    }
}

#[tokio::test]
async fn a_string_alone_is_the_card_of_a_peer() {
    let folder = tempfile::tempdir().unwrap();
    let card = closed_port();
    let config = json!({ "agents": { "peer": card } });
    write(folder.path(), "mcp.json", config.to_string());
    let mut command = program(folder.path(), &["check", "--offline", "--json"]);

    let report = run(&mut command, "").await.json();

    assert_eq!(report["agents"][0]["card"], card);
}

#[tokio::test]
async fn the_root_agent_of_an_a2a_block_that_is_true_has_the_programs_name_and_version() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", r#"{"a2a": true}"#);
    let (_server, url, _) = listening(&mut program(folder.path(), &[])).await;

    let (_, card) = reply(http().get(format!("{url}/.well-known/agent-card.json"))).await;

    assert_eq!(card["name"], env!("CARGO_PKG_NAME"));
    assert_eq!(card["version"], env!("CARGO_PKG_VERSION"));
}

#[tokio::test]
async fn the_flag_version_prints_the_programs_version() {
    let folder = tempfile::tempdir().unwrap();

    let ended = run(&mut program(folder.path(), &["--version"]), "").await;

    assert_has(ended.stdout, &[env!("CARGO_PKG_VERSION")]);
}

#[tokio::test]
async fn the_flag_public_url_wins_over_the_config() {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "toolnexus": { "publicUrl": "https://config.test" } });
    write(folder.path(), "mcp.json", config.to_string());
    let mut command = program(folder.path(), &["--public-url", "https://flag.test"]);
    let (_server, url, _) = listening(&mut command).await;

    let (_, card) = reply(http().get(format!("{url}/a2a/echo"))).await;

    assert_has(&card["url"], &["https://flag.test/"]);
}

#[tokio::test]
async fn chat_forgets_its_conversation_at_reset_and_ends_at_exit() {
    let folder = tempfile::tempdir().unwrap();
    let provider = Provider::start([says("One."), says("Two.")]).await;
    let arguments = ["chat", "--base-url", &provider.url, "--model", "m"];
    let input = "First\n/reset\nSecond\n/exit\nThird\n";

    let ended = run(&mut program(folder.path(), &arguments), input).await;

    assert_eq!((ended.status, ended.stdout.as_str()), (0, "One.\nTwo.\n"));
    let bodies = provider.bodies();
    assert_eq!(roles(&bodies[1]), roles(&bodies[0]));
}

#[tokio::test]
async fn the_discovery_metadata_is_also_below_the_path_of_the_public_url() {
    let config = json!({ "toolnexus": {
        "publicUrl": "https://corp.test/ai",
        "auth": { "jwt": { "issuer": spawn(Router::new()).await, "audience": "tools" } },
    }});
    let server = serve(mcp_and_a2a(builder().config(config))).await;
    let path = "/.well-known/oauth-protected-resource/ai/mcp";

    let (_, metadata) = reply(http().get(format!("{}{path}", server.url()))).await;

    assert_eq!(metadata["resource"], "https://corp.test/ai/mcp");
}

#[tokio::test]
async fn without_an_issuer_there_is_no_discovery_metadata() {
    let server = serve(mcp_and_a2a(builder())).await;
    let path = "/.well-known/oauth-protected-resource/mcp";

    let (status, _) = reply(http().get(format!("{}{path}", server.url()))).await;

    assert_eq!(status, 404);
}

#[tokio::test]
async fn a_request_that_has_passed_too_many_programs_gets_508() {
    let server = serve(mcp_and_a2a(builder())).await;

    for (hops, expected) in [("10", 200), ("11", 508)] {
        let request = legacy(server.url(), "ping", json!({})).header("toolnexus-hops", hops);

        assert_eq!(reply(request).await.0, expected, "{hops}");
    }
}

#[tokio::test]
async fn json_that_is_too_deep_gets_400_except_over_the_json_rpc_of_a2a() {
    let server = serve(mcp_and_a2a(builder())).await;
    let body = r#"{"a":"#.repeat(200);

    for (path, expected) in [
        ("/mcp", 400),
        ("/a2a/tools/message:send", 400),
        ("/a2a/tools", 200),
    ] {
        let request = http().post(format!("{}{path}", server.url()));

        assert_eq!(
            reply(request.body(body.clone())).await.0,
            expected,
            "{path}"
        );
    }
}

#[tokio::test]
async fn the_logged_cause_of_a_failure_is_cut() {
    let folder = tempfile::tempdir().unwrap();
    let page = async || (axum::http::StatusCode::CONFLICT, "x".repeat(9000));
    let url = spawn(Router::new().fallback(page)).await;
    let config = json!({ "toolnexus": { "http": { "order": { "url": url } } } });
    write(folder.path(), "mcp.json", config.to_string());

    let ended = run(&mut program(folder.path(), &["call", "order"]), "").await;

    let line = ended
        .stderr
        .lines()
        .find(|it| it.contains("`order` failed"));
    let logged = line.expect(&ended.stderr).matches('x').count();
    assert!((3900..=4000).contains(&logged), "{logged}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn chat_once_shows_the_text_before_a_call_on_a_terminal_and_not_in_a_pipe() {
    use crate::llm::provider::whole;
    use crate::support::program_on_terminal;

    let call = json!({ "id": "c", "function": { "name": "whoami", "arguments": "{}" } });
    let message = json!({ "content": "Let me see.", "tool_calls": [call] });
    let first =
        whole(json!({ "choices": [{ "message": message, "finish_reason": "tool_calls" }] }));
    let provider = Provider::start([first.clone(), says("Done."), first, says("Done.")]).await;
    let line = format!("chat --once hi --model m --base-url {}", provider.url);
    let arguments: Vec<_> = line.split(' ').collect();
    let folder = tempfile::tempdir().unwrap();

    let on_terminal = run(&mut program_on_terminal(folder.path(), &line), "").await;
    let in_pipe = run(&mut program(folder.path(), &arguments), "").await;

    assert_has(on_terminal.stdout, &["Let me see.", "Done."]);
    assert_eq!(in_pipe.stdout, "Done.\n");
}
