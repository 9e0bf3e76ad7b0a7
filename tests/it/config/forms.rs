//! Forms that mean the same as a clean file.

use toolnexus::{Toolkit, Value, json};

use super::{check, check_json};
use crate::support::{MOCK, assert_has, names, program, run, write};

const CLEAN: &str = r#"{
  "mcpServers": {
    "git": { "command": "git-mcp", "args": ["--repo", "café"] },
    "wiki": { "url": "http://127.0.0.1:9/mcp" }
  }
}"#;

fn expected() -> Value {
    json!([
        { "name": "git", "transport": "stdio", "command": ["git-mcp", "--repo", "café"], "enabled": true, "timeoutMs": 30000 },
        { "name": "wiki", "transport": "http", "url": "http://127.0.0.1:9/mcp", "enabled": true, "timeoutMs": 30000 },
    ])
}

#[tokio::test]
async fn each_hosts_layout_gives_the_same_servers_with_no_remark() {
    let (git, url) = (
        json!({ "command": "git-mcp", "args": ["--repo", "café"] }),
        "http://127.0.0.1:9/mcp",
    );
    let both = json!({ "git": git, "wiki": { "url": url } });
    let as_array = json!({ "git": { "type": "local", "command": ["git-mcp", "--repo", "café"], "environment": { "N": 1 } }, "wiki": { "type": "remote", "url": url } });
    for layout in [
        both.clone(),
        json!({ "git": git, "wiki": { "uri": url }, "statusLine": { "type": "command", "command": "x" }, "fmt.onSave": { "command": "x" } }),
        json!({ "mcpServers": both, "agents": { "max_threads": 4 } }),
        json!({ "$schema": "x", "theme": "dark", "mcp": { "allowed": ["git", "wiki"] }, "mcpServers": { "git": git, "wiki": { "httpUrl": url } } }),
        json!({ "inputs": [], "servers": { "git": git, "wiki": { "type": "streamable-http", "serverUrl": url } } }),
        json!({ "mcp": as_array, "agent": { "plan": {} }, "command": { "test": { "template": "x" } } }),
        json!({ "mcp": { "servers": as_array } }),
        json!({ "mcp.servers": both }),
        json!({ "customizations": { "vscode": { "mcp": { "servers": both } } } }),
        json!({ "context_servers": { "git": { "source": "custom", "command": { "path": "git-mcp", "args": ["--repo", "café"] } }, "wiki": { "url": url } } }),
        json!({ "mcpServers": [{ "name": "git", "command": "git-mcp", "args": ["--repo", "café"] }, { "name": "wiki", "transport": { "type": "http", "url": url } }] }),
        json!({ "mcpServers": { "// note": "hi", "git": git, "wiki": { "command": "", "url": format!(" {url} "), "disabled": "false", "env": null } } }),
    ] {
        let report = check_json(&layout).await;
        assert_eq!(
            (report.servers, report.problems.as_str(), report.status),
            (expected(), "", 0),
            "{layout}"
        );
    }
    let toml = format!(
        "model = 'm'\n[mcp_servers.git]\ncommand = 'git-mcp'\nargs = ['--repo', 'café']\n[mcp_servers.wiki]\nurl = '{url}'\nbearer_token_env_var = 'SET_TOKEN'"
    );
    for name in ["config.toml", "config"] {
        let report = check(&[(name, toml.as_bytes())]).await;
        assert_eq!((report.servers, report.problems.as_str()), (expected(), ""));
    }
}

#[tokio::test]
async fn encodings_comments_and_line_ends_do_not_matter() {
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{CLEAN}")
            .encode_utf16()
            .flat_map(unit)
            .collect::<Vec<_>>()
    };
    let texts = [
        format!("\u{feff}{}\r\n\u{1a}", CLEAN.replace('\n', "\r\n")),
        format!("// mine\n{}", CLEAN.replace("\" }", "\", /* more */ },")),
    ];
    for bytes in texts
        .map(String::into_bytes)
        .into_iter()
        .chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)])
    {
        let report = check(&[("mcp.json", &bytes)]).await;
        assert_eq!((report.servers, report.problems.as_str()), (expected(), ""));
    }
}

#[tokio::test]
async fn damage_from_copying_is_undone_and_mentioned() {
    let curly: String = CLEAN
        .split('"')
        .enumerate()
        .flat_map(|(at, piece)| [["”", "“"][at % 2], piece])
        .skip(1)
        .collect();
    for (text, remark) in [
        (format!("Add this:\n```json\n{CLEAN}\n```\n"), "code fence"),
        (curly, "curly quotes"),
        (CLEAN.replace("  ", "\u{200b}\u{a0}"), "invisible spaces"),
        (CLEAN.replace('"', "'"), "single quotes"),
        (CLEAN.replace('"', "&quot;"), "&quot;"),
        (format!("'{CLEAN}' "), "between single quotes"),
        (CLEAN[1..CLEAN.len() - 1].to_owned(), "outer braces"),
        (format!(r#"{{ "mcpServers": {CLEAN} }}"#), "pasted inside"),
        (
            CLEAN.replace(
                r#""git-mcp", "args": ["--repo", "café"]"#,
                r#""git-mcp --repo 'café'""#,
            ),
            "split into 3 words",
        ),
        (
            CLEAN.replace(r#"["--repo", "café"]"#, r#""--repo café""#),
            "split into 2 words",
        ),
    ] {
        let report = check_json(&text).await;
        assert_eq!(
            (report.servers, report.status),
            (expected(), 0),
            "{text}: {}",
            report.problems
        );
        assert_has(report.problems, &["warning", "mcp.json", remark]);
    }
    let latin1: Vec<_> = CLEAN.chars().map(|c| c as u8).collect();
    let report = check(&[("mcp.json", &latin1)]).await;
    assert_eq!(report.servers, expected());
    assert_has(report.problems, &["Windows-1252"]);
}

#[tokio::test]
async fn a_path_with_spaces_and_a_number_as_written_stay_whole() {
    let report = check_json(
        r#"{"a": {"command": "C:\\Program Files\\My Tool\\a.exe", "args": [3.10, true]}}"#,
    )
    .await;
    assert_eq!(
        report.servers[0]["command"],
        json!([r"C:\Program Files\My Tool\a.exe", "3.10", "true"])
    );
}

#[tokio::test]
async fn timeouts_are_milliseconds_unless_the_host_counts_seconds() {
    for (file, members, milliseconds, warns) in [
        ("mcp.json", r#""timeout": 5000"#, 5000, false),
        ("mcp.json", r#""timeout": "5000""#, 5000, false),
        ("mcp.json", r#""timeout": "90s""#, 90_000, false),
        ("mcp.json", r#""timeout": "1m 30s""#, 90_000, false),
        ("mcp.json", r#""timeout": 45"#, 45, true),
        (
            "mcp.json",
            r#""timeout": 45, "alwaysAllow": []"#,
            45_000,
            false,
        ),
        (
            "mcp.json",
            r#""timeout": 45, "transportType": "stdio""#,
            45_000,
            false,
        ),
        ("mcp.json", r#""tool_timeout_sec": 1.5"#, 1500, false),
        ("cline_mcp_settings.json", r#""timeout": 45"#, 45_000, false),
        (".roo/mcp.json", r#""timeout": 45"#, 45_000, false),
    ] {
        let report = check(&[(
            file,
            format!(r#"{{"mcpServers": {{"a": {{"command": "a", {members}}}}}}}"#).as_bytes(),
        )])
        .await;
        assert_eq!(
            (
                &report.servers[0]["timeoutMs"],
                report.problems.contains("milliseconds")
            ),
            (&json!(milliseconds), warns),
            "{members}"
        );
    }
}

#[tokio::test]
async fn later_files_win_by_name_and_keep_the_order() {
    let later = br#"{"servers": {"new": {"command": "n"}, "git": {"type": "sse", "url": "http://127.0.0.1:9/sse", "enabled": false}}}"#;
    let report = check(&[("a.json", CLEAN.as_bytes()), ("b.json", later)]).await;
    let summary: Vec<_> = report
        .servers
        .as_array()
        .unwrap()
        .iter()
        .map(|server| {
            format!(
                "{} {} {}",
                server["name"], server["transport"], server["enabled"]
            )
        })
        .collect();
    assert_eq!(
        summary,
        [
            r#""git" "sse" false"#,
            r#""wiki" "http" true"#,
            r#""new" "stdio" true"#
        ]
    );
}

#[tokio::test]
async fn variables_expand_in_every_spelling() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    write(&root, ".vscode/key.txt", "from-file\n");
    write(
        &root,
        ".env",
        "# mine\nexport FILED=\"two words\" # why\nVALUE=overridden\n",
    );
    write(&root, "work/.keep", "");
    let arguments = [
        "${SET}",
        "${env:SET}",
        "{env:SET}",
        "$SET",
        "${UNSET:-else}",
        "{file:key.txt}",
        "${input:my-key}",
        "${FILED}",
        "~/x",
        "${userHome}",
        "${workspaceFolder}",
    ];
    let server = json!({ "command": "${MOCK}", "args": arguments, "env": { "VALUE": "<${SET}>" }, "cwd": "work", "envFile": "${workspaceFolder}/.env" });
    write(
        &root,
        ".vscode/mcp.json",
        json!({ "servers": { "up": server } }).to_string(),
    );
    let mut command = program(&root, &["call", "up_env", "--config", ".vscode/mcp.json"]);
    let seen = run(
        command.envs([
            ("MOCK", MOCK),
            ("SET", "s"),
            ("MY_KEY", "k"),
            ("HOME", "/home/ann"),
        ]),
        "",
    )
    .await
    .json();
    assert_eq!(
        seen["arguments"],
        json!([
            "s",
            "s",
            "s",
            "s",
            "else",
            "from-file",
            "k",
            "two words",
            "/home/ann/x",
            "/home/ann",
            root
        ])
    );
    assert_eq!(
        (&seen["value"], &seen["cwd"]),
        (&json!("<s>"), &json!(root.join("work")))
    );
}

#[tokio::test]
async fn tool_filters_are_obeyed() {
    for (key, value, has_pid, has_env) in [
        ("tools", json!({ "pid": true, "env": false }), true, false),
        ("tools", json!({ "pid": false }), false, true),
        ("tools", json!(["*"]), true, true),
        ("includeTools", json!(["pid"]), true, false),
        ("enabled_tools", json!([]), false, false),
        ("excludeTools", json!(["pid"]), false, true),
        ("disabled_tools", json!(["pid"]), false, true),
        ("disabledTools", json!(["env"]), true, false),
    ] {
        let toolkit = Toolkit::builder()
            .config(json!({ "mcpServers": { "up": { "command": MOCK, key: value } } }))
            .build()
            .await
            .unwrap();
        let has = |name: &str| names(&toolkit).contains(&name.to_owned());
        assert_eq!(
            (has("up_pid"), has("up_env")),
            (has_pid, has_env),
            "{key}: {value}"
        );
        toolkit.close().await;
    }
}

#[tokio::test]
async fn the_schema_describes_keys_that_the_reader_knows() {
    let schema = run(&mut program(&std::env::temp_dir(), &["schema"]), "")
        .await
        .json();
    let definitions = &schema["definitions"];
    assert_eq!(definitions["Settings"]["additionalProperties"], false);
    assert_has(
        &definitions["Limits"]["properties"]["requestBytes"]["description"],
        &["request body"],
    );
    for (wrapper, entry) in [("mcpServers", "Server"), ("agents", "Peer")] {
        let members: serde_json::Map<_, _> = definitions[entry]["properties"]
            .as_object()
            .unwrap()
            .keys()
            .map(|key| (key.clone(), "x".into()))
            .collect();
        let problems = check_json(json!({ wrapper: { "a": members } }))
            .await
            .problems;
        assert!(
            members.len() > 5 && problems.contains("`a`") && !problems.contains("is not known"),
            "{problems}"
        );
    }
}
