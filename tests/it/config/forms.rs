//! Forms that mean the same as a clean file.

use std::path::{Path, PathBuf};

use toolnexus::{Toolkit, Value, json};

use super::{Report, check, check_json};
use crate::support::{MOCK, assert_has, names, program, run, write};

const URL: &str = "http://127.0.0.1:9/mcp";
const CLEAN: &str = r#"{
  "mcpServers": {
    "git": { "command": "git-mcp", "args": ["--repo", "café"] },
    "wiki": { "url": "http://127.0.0.1:9/mcp" }
  }
}"#;

/// The servers of [`CLEAN`], as `check` reports them.
fn clean_servers() -> Value {
    json!([
        {
            "name": "git",
            "transport": "stdio",
            "command": ["git-mcp", "--repo", "café"],
            "enabled": true,
            "timeoutMs": 30000,
        },
        { "name": "wiki", "transport": "http", "url": URL, "enabled": true, "timeoutMs": 30000 },
    ])
}

#[track_caller]
fn assert_same_as_clean(report: &Report, form: impl std::fmt::Display) {
    assert_eq!(report.problems, "", "{form}");
    assert_eq!(report.servers, clean_servers(), "{form}");
    assert_eq!(report.status, 0, "{form}");
}

#[tokio::test]
async fn each_hosts_layout_gives_the_same_servers_with_no_remark() {
    let arguments = json!(["--repo", "café"]);
    let git = json!({ "command": "git-mcp", "args": arguments });
    let servers = json!({ "git": git, "wiki": { "url": URL } });
    let typed_servers = json!({
        "git": {
            "type": "local",
            "command": ["git-mcp", "--repo", "café"],
            "environment": { "N": 1 },
        },
        "wiki": { "type": "remote", "url": URL },
    });

    for layout in [
        servers.clone(),
        json!({
            "git": git,
            "wiki": { "uri": URL },
            "statusLine": { "type": "command", "command": "x" },
            "fmt.onSave": { "command": "x" },
        }),
        json!({ "mcpServers": servers, "agents": { "max_threads": 4 } }),
        json!({
            "$schema": "x",
            "theme": "dark",
            "mcp": { "allowed": ["git", "wiki"] },
            "mcpServers": { "git": git, "wiki": { "httpUrl": URL } },
        }),
        json!({
            "inputs": [],
            "servers": { "git": git, "wiki": { "type": "streamable-http", "serverUrl": URL } },
        }),
        json!({
            "mcp": typed_servers,
            "agent": { "plan": {} },
            "command": { "test": { "template": "x" } },
        }),
        json!({ "mcp": { "servers": typed_servers } }),
        json!({ "mcp.servers": servers }),
        json!({ "customizations": { "vscode": { "mcp": { "servers": servers } } } }),
        json!({
            "context_servers": {
                "git": { "source": "custom", "command": { "path": "git-mcp", "args": arguments } },
                "wiki": { "url": URL },
            },
        }),
        json!({
            "mcpServers": [
                { "name": "git", "command": "git-mcp", "args": arguments },
                { "name": "wiki", "transport": { "type": "http", "url": URL } },
            ],
        }),
        json!({
            "mcpServers": {
                "// note": "hi",
                "git": git,
                "wiki": {
                    "command": "",
                    "url": format!(" {URL} "),
                    "disabled": "false",
                    "env": null,
                },
            },
        }),
    ] {
        assert_same_as_clean(&check_json(&layout).await, layout);
    }
}

#[tokio::test]
async fn toml_gives_the_same_servers_whatever_the_files_name() {
    let toml = format!(
        "model = 'm'\n\
         [mcp_servers.git]\n\
         command = 'git-mcp'\n\
         args = ['--repo', 'café']\n\
         env_vars = []\n\
         [mcp_servers.wiki]\n\
         url = '{URL}'\n\
         bearer_token_env_var = 'SET_TOKEN'"
    );

    for name in ["config.toml", "config"] {
        assert_same_as_clean(&check(&[(name, toml.as_bytes())]).await, name);
    }
}

#[tokio::test]
async fn comments_trailing_commas_and_line_ends_do_not_matter() {
    let from_windows = format!("\u{feff}{}\r\n\u{1a}", CLEAN.replace('\n', "\r\n"));
    let commented = format!("// mine\n{}", CLEAN.replace("\" }", "\", /* more */ },"));

    for text in [from_windows, commented] {
        assert_same_as_clean(&check_json(&text).await, text);
    }
}

#[tokio::test]
async fn utf_16_with_a_mark_is_read_in_either_byte_order() {
    let marked = format!("\u{feff}{CLEAN}");
    let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();

    assert_same_as_clean(&check(&[("mcp.json", &little)]).await, "little-endian");
    assert_same_as_clean(&check(&[("mcp.json", &big)]).await, "big-endian");
}

#[tokio::test]
async fn windows_1252_is_read_and_mentioned() {
    let bytes: Vec<u8> = CLEAN.chars().map(|letter| letter as u8).collect();

    let report = check(&[("mcp.json", &bytes)]).await;

    assert_eq!(report.servers, clean_servers());
    assert_has(report.problems, &["Windows-1252"]);
}

/// Replaces each pair of straight quotes, as a word processor does.
fn with_curly_quotes(text: &str) -> String {
    let mut text = text.to_owned();
    while text.contains('"') {
        text = text.replacen('"', "“", 1).replacen('"', "”", 1);
    }
    text
}

#[tokio::test]
async fn damage_from_copying_is_undone_and_mentioned() {
    let command_as_one_line = CLEAN.replace(
        r#""git-mcp", "args": ["--repo", "café"]"#,
        r#""git-mcp --repo 'café'""#,
    );
    let arguments_as_one_line = CLEAN.replace(r#"["--repo", "café"]"#, r#""--repo café""#);

    for (text, remark) in [
        (format!("Add this:\n```json\n{CLEAN}\n```\n"), "code fence"),
        (with_curly_quotes(CLEAN), "curly quotes"),
        (CLEAN.replace("  ", "\u{200b}\u{a0}"), "invisible spaces"),
        (CLEAN.replace('"', "'"), "single quotes"),
        (CLEAN.replace('"', "&quot;"), "&quot;"),
        (format!("'{CLEAN}' "), "between single quotes"),
        (CLEAN[1..CLEAN.len() - 1].to_owned(), "outer braces"),
        (format!(r#"{{ "mcpServers": {CLEAN} }}"#), "pasted inside"),
        (command_as_one_line, "split into 3 words"),
        (arguments_as_one_line, "split into 2 words"),
    ] {
        let report = check_json(&text).await;

        assert_eq!(report.status, 0, "{text}: {}", report.problems);
        assert_eq!(report.servers, clean_servers(), "{text}");
        assert_has(report.problems, &["warning", "mcp.json", remark]);
    }
}

#[tokio::test]
async fn a_path_with_spaces_and_a_number_as_written_stay_whole() {
    let text = r#"{"a": {"command": "C:\\Program Files\\My Tool\\a.exe", "args": [3.10, true]}}"#;

    let report = check_json(text).await;

    let expected = json!([r"C:\Program Files\My Tool\a.exe", "3.10", "true"]);
    assert_eq!(report.servers[0]["command"], expected);
}

/// Checks a file named `file`, whose one server has `members` beside its command.
async fn check_server(file: &str, members: &str) -> Report {
    let text = format!(r#"{{"mcpServers": {{"a": {{"command": "a", {members}}}}}}}"#);
    check(&[(file, text.as_bytes())]).await
}

#[tokio::test]
async fn timeouts_are_milliseconds_unless_a_unit_or_the_host_says_otherwise() {
    for (file, members, milliseconds) in [
        ("mcp.json", r#""timeout": 5000"#, 5000),
        ("mcp.json", r#""timeout": "5000""#, 5000),
        ("mcp.json", r#""timeout": "90s""#, 90_000),
        ("mcp.json", r#""timeout": "1m 30s""#, 90_000),
        ("mcp.json", r#""tool_timeout_sec": 1.5"#, 1500),
        // Cline and Roo count seconds. They are known by their keys, or by the file's name.
        ("mcp.json", r#""timeout": 45, "alwaysAllow": []"#, 45_000),
        (
            "mcp.json",
            r#""timeout": 45, "transportType": "stdio""#,
            45_000,
        ),
        ("cline_mcp_settings.json", r#""timeout": 45"#, 45_000),
        (".roo/mcp.json", r#""timeout": 45"#, 45_000),
    ] {
        let report = check_server(file, members).await;

        assert_eq!(report.servers[0]["timeoutMs"], milliseconds, "{members}");
        assert!(!report.problems.contains("milliseconds"), "{members}");
    }
}

#[tokio::test]
async fn a_timeout_that_looks_like_seconds_gets_a_warning() {
    let report = check_server("mcp.json", r#""timeout": 45"#).await;

    assert_eq!(report.servers[0]["timeoutMs"], 45);
    assert_has(report.problems, &["warning", "milliseconds"]);
}

#[tokio::test]
async fn later_files_win_by_name_and_keep_the_order() {
    let later = br#"{
      "servers": {
        "new": { "command": "n" },
        "git": { "type": "sse", "url": "http://127.0.0.1:9/sse", "enabled": false }
      }
    }"#;

    let report = check(&[("a.json", CLEAN.as_bytes()), ("b.json", later)]).await;

    let servers = report.servers.as_array().unwrap();
    let summary: Vec<_> = servers
        .iter()
        .map(|server| json!([server["name"], server["transport"], server["enabled"]]))
        .collect();
    let expected = [
        json!(["git", "sse", false]),
        json!(["wiki", "http", true]),
        json!(["new", "stdio", true]),
    ];
    assert_eq!(summary, expected);
}

/// A workspace of VS Code, with a file of variables, a file that holds a key and a folder `work`.
fn workspace(folder: &tempfile::TempDir) -> PathBuf {
    let root = folder.path().canonicalize().unwrap();
    let variables = "# mine\nexport FILED=\"two words\" # why\nVALUE=overridden\n";
    write(&root, ".env", variables);
    write(&root, ".vscode/key.txt", "from-file\n");
    write(&root, "work/.keep", "");
    root
}

/// Starts the mock from a config in the workspace, and returns what it sees of its process.
async fn seen_by_server(root: &Path, arguments: &[&str]) -> Value {
    let server = json!({
        "command": "${MOCK}",
        "args": arguments,
        "env": { "VALUE": "<${SET}>" },
        "cwd": "work",
        "envFile": "${workspaceFolder}/.env",
    });
    let shown = json!({ "redact": { "except": ["{file:key.txt}"] } });
    let config = json!({ "servers": { "up": server }, "toolnexus": shown });
    write(root, ".vscode/mcp.json", config.to_string());

    let mut command = program(root, &["call", "up_env", "--config", ".vscode/mcp.json"]);
    command.envs([
        ("MOCK", MOCK),
        ("SET", "s"),
        ("MY_KEY", "k"),
        ("HOME", "/home/ann"),
    ]);
    run(&mut command, "").await.json()
}

#[tokio::test]
async fn variables_expand_in_every_spelling() {
    let folder = tempfile::tempdir().unwrap();
    let root = workspace(&folder);
    let spellings = [
        ("${SET}", "s"),
        ("${env:SET}", "s"),
        ("{env:SET}", "s"),
        ("$SET", "s"),
        ("${UNSET:-else}", "else"),
        ("{file:key.txt}", "from-file"),
        ("${input:my-key}", "k"),
        ("${FILED}", "two words"),
        ("~/x", "/home/ann/x"),
        ("${userHome}", "/home/ann"),
        ("${workspaceFolder}", root.to_str().unwrap()),
    ];

    let seen = seen_by_server(&root, &spellings.map(|(written, _)| written)).await;

    let expected = spellings.map(|(_, expanded)| expanded);
    assert_eq!(seen["arguments"], json!(expected));
}

#[tokio::test]
async fn env_wins_over_the_env_file() {
    let folder = tempfile::tempdir().unwrap();

    let seen = seen_by_server(&workspace(&folder), &[]).await;

    assert_eq!(seen["value"], "<s>");
}

#[tokio::test]
async fn a_server_starts_in_its_cwd() {
    let folder = tempfile::tempdir().unwrap();
    let root = workspace(&folder);

    let seen = seen_by_server(&root, &[]).await;

    assert_eq!(seen["cwd"], json!(root.join("work")));
}

#[tokio::test]
async fn tool_filters_are_obeyed() {
    let filters: [(Value, &[&str]); 8] = [
        (
            json!({ "tools": { "pid": true, "env": false } }),
            &["up_pid"],
        ),
        (json!({ "tools": { "pid": false } }), &["up_env"]),
        (json!({ "tools": ["*"] }), &["up_env", "up_pid"]),
        (json!({ "includeTools": ["pid"] }), &["up_pid"]),
        (json!({ "enabled_tools": [] }), &[]),
        (json!({ "excludeTools": ["pid"] }), &["up_env"]),
        (json!({ "disabled_tools": ["pid"] }), &["up_env"]),
        (json!({ "disabledTools": ["env"] }), &["up_pid"]),
    ];
    for (mut server, expected) in filters {
        server["command"] = MOCK.into();
        let config = json!({ "mcpServers": { "up": server } });

        let toolkit = Toolkit::builder().config(config).build().await.unwrap();

        let mut kept = names(&toolkit);
        kept.retain(|name| name == "up_env" || name == "up_pid");
        kept.sort();
        assert_eq!(kept, expected, "{server}");
        toolkit.close().await;
    }
}

async fn schema_definitions() -> Value {
    let mut command = program(&std::env::temp_dir(), &["schema"]);
    run(&mut command, "").await.json()["definitions"].take()
}

#[tokio::test]
async fn the_schema_allows_no_unknown_setting() {
    let definitions = schema_definitions().await;

    assert_eq!(definitions["Settings"]["additionalProperties"], false);
}

#[tokio::test]
async fn the_schema_describes_a_limit() {
    let definitions = schema_definitions().await;

    let limit = &definitions["Limits"]["properties"]["requestBytes"];
    assert_has(&limit["description"], &["request body"]);
}

#[tokio::test]
async fn the_reader_knows_each_key_that_the_schema_gives_a_server_or_a_peer() {
    let definitions = schema_definitions().await;

    for (section, definition) in [("mcpServers", "Server"), ("agents", "Peer")] {
        let properties = definitions[definition]["properties"].as_object().unwrap();
        assert!(properties.len() > 5, "{definition}");
        let mut entry = json!({});
        for key in properties.keys() {
            entry[key] = "x".into();
        }

        let problems = check_json(json!({ section: { "a": entry } }))
            .await
            .problems;

        // The values are wrong, which shows that the entry was read. No key may be unknown.
        assert_has(&problems, &["`a`"]);
        assert!(!problems.contains("is not known"), "{problems}");
    }
}
