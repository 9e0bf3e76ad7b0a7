//! The keys of an entry of `mcpServers`, in each of their spellings.

use axum::http::StatusCode;
use toolnexus::{Context, Toolkit, Value, json};

use super::{Recorder, run_with, toolkit_of, with};
use crate::config::check_json;
use crate::support::{
    MOCK, assert_has, builder, mcp_and_a2a, names, program, run, serve, suspended, with_timeout,
    write,
};

/// A config whose one server is the mock, with `more` in its entry.
fn with_mock(more: &Value) -> Value {
    json!({ "mcpServers": { "up": with(json!({ "command": MOCK }), more) } })
}

#[tokio::test]
async fn a_header_is_sent_in_each_spelling() {
    let header = json!({ "Authorization": "Bearer ${SET_TOKEN}" });
    let bearer = "Bearer value-from-env";
    for (entry, expected) in [
        (json!({ "headers": header }), bearer),
        (json!({ "http_headers": header }), bearer),
        (json!({ "requestInit": { "headers": header } }), bearer),
        (json!({ "bearer_token_env_var": "SET_TOKEN" }), bearer),
        (json!({ "bearer_token": "value-from-env" }), bearer),
        (
            json!({ "env_http_headers": { "Authorization": "SET_TOKEN" } }),
            "value-from-env",
        ),
    ] {
        let server = Recorder::start(|_| StatusCode::BAD_REQUEST).await;
        let up = with(json!({ "baseUrl": server.url }), &entry);

        run_with(&json!({ "mcpServers": { "up": up } }), &["check"]).await;

        let request = server.first("POST /");
        assert_eq!(request.headers["authorization"], expected, "{entry}");
    }
}

#[tokio::test]
async fn the_environment_and_the_folder_are_set_in_their_other_spellings() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap();
    let entry = json!({ "environment": { "VALUE": "set" }, "workingDirectory": path });

    let seen = run_with(&with_mock(&entry), &["call", "up_env"])
        .await
        .json();

    assert_eq!(seen["value"], "set");
    assert_eq!(seen["cwd"], json!(path));
}

#[tokio::test]
async fn without_a_cwd_a_server_starts_in_the_working_directory_and_not_in_the_configs_folder() {
    let folder = tempfile::tempdir().unwrap();
    let config = with_mock(&json!({})).to_string();
    write(folder.path(), "elsewhere/mcp.json", config);
    let arguments = ["call", "up_env", "--config", "elsewhere/mcp.json"];

    let seen = run(&mut program(folder.path(), &arguments), "")
        .await
        .json();

    assert_eq!(seen["cwd"], json!(folder.path().canonicalize().unwrap()));
}

#[tokio::test]
async fn a_server_is_turned_off_in_each_spelling() {
    for entry in [
        json!({ "enabled": "false" }),
        json!({ "isActive": false }),
        json!({ "disabled": true }),
    ] {
        let report = check_json(with_mock(&entry)).await;

        assert_eq!(report.servers[0]["enabled"], false, "{entry}");
    }
}

#[tokio::test]
async fn case_underscores_and_dashes_in_a_key_do_not_matter() {
    for key in ["timeoutMs", "TIMEOUT_MS", "timeout-ms"] {
        let report = check_json(with_mock(&json!({ key: 5000 }))).await;

        assert_eq!(report.servers[0]["timeoutMs"], 5000, "{key}");
    }
}

#[tokio::test]
async fn the_key_auto_approve_makes_a_timeout_one_in_seconds() {
    let report = check_json(with_mock(&json!({ "timeout": 45, "autoApprove": [] }))).await;

    assert_eq!(report.servers[0]["timeoutMs"], 45_000);
}

#[tokio::test]
async fn the_timeout_of_start_up_holds_in_each_spelling() {
    for entry in [
        json!({ "startupTimeout": "50ms" }),
        json!({ "startup_timeout_ms": 50 }),
        json!({ "startup_timeout_sec": 0.05 }),
    ] {
        let config = with_mock(&with(json!({ "args": ["sleep"] }), &entry));

        let report = run_with(&config, &["check", "--json"]).await.json();

        assert_has(
            &report["servers"][0]["error"],
            &["within 50ms", "`startupTimeout`"],
        );
    }
}

#[tokio::test]
async fn a_tool_is_used_only_if_all_three_filters_allow_it() {
    let entry = json!({
        "tools": ["pid", "env", "slow"],
        "allowedTools": ["pid", "env", "grow"],
        "excludeTools": ["e*"],
    });

    let toolkit = toolkit_of(with_mock(&entry)).await;

    assert_eq!(names(&toolkit), ["up_pid"]);
    toolkit.close().await;
}

#[tokio::test]
async fn a_serial_server_has_a_question_for_each_of_three_calls_at_once() {
    let config = with_mock(&json!({ "serial": true }));
    let builder = Toolkit::builder().config(config).attended();
    let toolkit = builder.build().await.unwrap();
    let call_and_answer = async |colour: &str| {
        let mut question = suspended(toolkit.execute("up_ask", json!({})).await);
        let answer = question.request().reply(colour);
        question.answer(answer).unwrap();
        let cx = Context::default().resuming(question);
        let outcome = toolkit.execute_with("up_ask", json!({}), cx).await;
        assert_has(outcome.text(), &[colour]);
    };

    let calls = ["red", "green", "blue"].map(call_and_answer);
    with_timeout(futures_util::future::join_all(calls)).await;

    toolkit.close().await;
}

#[tokio::test]
async fn the_variables_of_a_shell_are_passed_as_typed_with_a_warning() {
    for typed in ["%SET_TOKEN%", "$env:SET_TOKEN", "a/$SET_TOKEN/b"] {
        let config = with_mock(&json!({ "args": [typed] }));

        let ended = run_with(&config, &["call", "up_env"]).await;

        assert_eq!(ended.json()["arguments"], json!([typed]));
        assert_has(ended.stderr, &["is passed as typed"]);
    }
}

#[tokio::test]
async fn an_env_file_and_the_file_of_a_variable_are_read_in_utf_16_and_windows_1252() {
    let utf_16: fn(&str) -> Vec<u8> = |text| {
        let units = "\u{feff}".encode_utf16().chain(text.encode_utf16());
        units.flat_map(u16::to_le_bytes).collect()
    };
    let windows_1252: fn(&str) -> Vec<u8> = |text| text.chars().map(|it| it as u8).collect();

    for encode in [utf_16, windows_1252] {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "drinks.env", encode("VALUE=café\r\n"));
        write(folder.path(), "drink.txt", encode("thé\r\n"));
        let entry = json!({ "envFile": "drinks.env", "args": ["{file:drink.txt}"] });
        write(folder.path(), "mcp.json", with_mock(&entry).to_string());

        let ended = run(&mut program(folder.path(), &["call", "up_env"]), "").await;

        assert_eq!(ended.json()["value"], "café");
        assert_eq!(ended.json()["arguments"], json!(["thé"]));
    }
}

#[tokio::test]
async fn a_key_that_is_nearly_one_which_protects_callers_fails_its_entry() {
    for key in ["perCalller", "forwardHeader", "sandbx"] {
        let report = check_json(with_mock(&json!({ key: true }))).await;

        assert_eq!(report.servers, json!([]), "{key}");
    }
}

#[tokio::test]
async fn a_pattern_that_may_be_meant_for_a_server_which_is_down_gets_no_warning() {
    for (faults, has_warning) in [(json!([]), true), (json!(["die"]), false)] {
        let mut config = with_mock(&json!({ "args": faults }));
        config["toolnexus"] = json!({ "approval": { "tools": ["up_missing"] } });

        let report = run_with(&config, &["check"]).await.stdout;

        assert_eq!(report.contains("`up_missing`"), has_warning, "{report}");
    }
}

#[tokio::test]
async fn the_type_decides_in_each_spelling_which_transport_is_tried_first() {
    for (entry, first) in [
        (json!({}), "POST /"),
        (json!({ "type": "http" }), "POST /"),
        (json!({ "type": "sse" }), "GET /"),
        (json!({ "transport": "sse" }), "GET /"),
        (json!({ "transportType": "sse" }), "GET /"),
    ] {
        let server = Recorder::start(|_| StatusCode::BAD_REQUEST).await;
        let up = with(json!({ "url": server.url }), &entry);

        run_with(&json!({ "mcpServers": { "up": up } }), &["check"]).await;

        assert_eq!(server.first("").line, first, "{entry}");
    }
}

#[tokio::test]
async fn a_url_with_no_type_reaches_a_server_that_has_only_sse() {
    let server = serve(mcp_and_a2a(builder())).await;
    let up = json!({ "url": format!("{}/mcp/sse", server.url()) });
    let toolkit = toolkit_of(json!({ "mcpServers": { "up": up } })).await;

    let sum = toolkit.execute("up_add", json!({ "a": 2, "b": 3 })).await;

    assert_eq!(sum.text(), "5");
}

#[tokio::test]
async fn env_wins_over_an_inherited_variable_also_within_the_command_of_zed() {
    let env = json!({ "VALUE": "set" });
    for (entry, expected) in [
        (json!({}), "inherited"),
        (json!({ "env": env }), "set"),
        (json!({ "command": { "path": MOCK, "env": env } }), "set"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "mcp.json", with_mock(&entry).to_string());
        let mut command = program(folder.path(), &["call", "up_env"]);

        let seen = run(command.env("VALUE", "inherited"), "").await.json();

        assert_eq!(seen["value"], expected, "{entry}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_server_gets_a_sandbox_from_its_own_rules_or_from_the_top_level_switch() {
    let rules = json!({ "sandbox": { "filesystem": { "denyRead": ["private"] } } });
    let switch = json!({ "sandboxEnabled": true });
    for (config, has_sandbox) in [
        (with(with_mock(&json!({})), &rules), false),
        (with_mock(&rules), true),
        (with(with_mock(&json!({})), &switch), true),
    ] {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "mcp.json", config.to_string());
        let mut command = program(folder.path(), &["call", "up_pid"]);

        // This `PATH` has no bubblewrap, so a server with a sandbox cannot start.
        let ended = run(command.env("PATH", folder.path()), "").await;

        let is_refused = ended.stdout.contains("its sandbox cannot be enforced");
        assert_eq!(is_refused, has_sandbox, "{config}: {}", ended.stdout);
        assert_eq!(ended.status, i32::from(has_sandbox), "{config}");
    }
}
