//! The environment variable of each flag.

use ring::digest::{SHA256, digest};
use toolnexus::json;

use crate::support::{Ended, FIXTURE, MOCK, assert_has, http, listening, program, run, write};

/// Runs the fixture in a folder where `a.json` and `b.json` each name one server.
async fn run_with(variables: &[(&str, &str)], arguments: &[&str], input: &str) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a", "b"] {
        let config = json!({ "mcpServers": { format!("server_{name}"): { "command": "x" } } });
        write(folder.path(), &format!("{name}.json"), config.to_string());
    }
    let mut command = program(folder.path(), arguments);
    run(command.envs(variables.iter().copied()), input).await
}

const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;

#[tokio::test]
async fn the_help_names_a_variable_for_every_flag_of_every_command() {
    let help = run_with(&[], &["-h"], "").await.stdout;
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = commands.map_while(|line| line.split_whitespace().next());

    let mut count = 0;
    for command in commands.filter(|name| *name != "help") {
        let help = run_with(&[], &[command, "-h"], "").await.stdout;
        let flags = help
            .lines()
            .filter_map(|line| line.trim().strip_prefix("--"));
        for flag in flags.filter_map(|line| line.split(' ').next()) {
            let variable = format!("[env: TOOLNEXUS_{}]", flag.to_uppercase().replace('-', "_"));
            assert_has(&help, &[&variable]);
            count += 1;
        }
    }
    assert!(count > 100, "{count}");
}

#[tokio::test]
async fn variables_give_lists_and_switches() {
    let configs = std::env::join_paths(["a.json", "b.json"]).unwrap();
    let variables = [
        ("TOOLNEXUS_CONFIG", configs.to_str().unwrap()),
        ("TOOLNEXUS_OFFLINE", "1"),
        ("TOOLNEXUS_JSON", "false"),
    ];

    let ended = run_with(&variables, &["check"], "").await;

    assert_has(ended.stdout, &["server_a  stdio      enabled", "2 servers"]);
}

#[tokio::test]
async fn a_flag_on_either_side_of_the_command_replaces_its_variable() {
    let variables = [("TOOLNEXUS_CONFIG", "a.json")];
    for arguments in [
        ["--config", "b.json", "check", "--offline"],
        ["check", "--offline", "--config", "b.json"],
    ] {
        let ended = run_with(&variables, &arguments, "").await;

        assert_has(ended.stdout, &["server_b", "1 server,"]);
    }
}

#[tokio::test]
async fn a_server_takes_its_address_and_hosts_from_variables() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(folder.path(), &[]);
    command
        .env("TOOLNEXUS_ADDR", "localhost:0")
        .env("TOOLNEXUS_ALLOW_HOST", "a.example, b.example")
        // This is for the commands that serve no HTTP.
        .env("TOOLNEXUS_CALLER", "ann");
    let (_server, url, _) = listening(&mut command).await;

    for (host, status) in [("b.example", 200), ("c.example", 403)] {
        let request = http().get(format!("{url}/a2a")).header("host", host);
        assert_eq!(request.send().await.unwrap().status(), status, "{host}");
    }
    let ended = run_with(&[("TOOLNEXUS_ADDR", "nowhere")], &[], "").await;
    assert_has(ended.stderr, &["cannot listen on nowhere", "`--addr`"]);
}

#[tokio::test]
async fn a_variable_for_http_disturbs_neither_stdio_nor_another_command() {
    let variables = [("TOOLNEXUS_ADDR", "nowhere"), ("TOOLNEXUS_CALLER", "ann")];

    let on_stdio = run_with(&variables, &["--stdio"], PING).await;
    let called = run_with(&variables, &["call", "whoami"], "").await;

    assert_eq!(on_stdio.json()["result"], json!({}));
    assert_eq!(called.stdout, "ann\n");
}

#[tokio::test]
async fn the_variable_for_stdio_gives_way_to_a_flag_for_http() {
    let variables = [("TOOLNEXUS_STDIO", "true")];

    let alone = run_with(&variables, &[], PING).await;
    let overruled = run_with(&variables, &["--addr", "nowhere"], PING).await;

    assert_eq!(alone.json()["result"], json!({}));
    assert_has(overruled.stderr, &["cannot listen on nowhere"]);
}

#[tokio::test]
async fn an_empty_variable_counts_as_unset() {
    let variables = ["TOOLNEXUS_CONFIG", "TOOLNEXUS_STYLE", "TOOLNEXUS_CALLER"].map(|it| (it, ""));

    let ended = run_with(&variables, &["call", "whoami"], "").await;

    assert_eq!(ended.stdout, "anonymous\n");
}

#[tokio::test]
async fn a_variable_with_a_wrong_value_is_named() {
    for (variable, cause) in [
        ("TOOLNEXUS_STYLE", "anthropic"),
        ("TOOLNEXUS_JSON", "`true` or `false`"),
    ] {
        let ended = run_with(&[(variable, "maybe")], &["tools"], "").await;

        assert_eq!(ended.status, 2);
        assert_has(ended.stderr, &[variable, cause]);
    }
}

#[tokio::test]
async fn a_child_that_is_built_on_toolnexus_does_not_inherit_the_variables() {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "mcpServers": { "child": { "command": [FIXTURE, "--stdio"] } } });
    write(folder.path(), "parent.json", config.to_string());
    let arguments = ["call", "child_whoami", "--config", "parent.json"];
    let mut command = program(folder.path(), &arguments);

    let ended = run(command.env("TOOLNEXUS_CALLER", "ann"), "").await;

    assert_eq!(ended.stdout, "anonymous\n", "{}", ended.stderr);
}

#[tokio::test]
async fn logins_are_below_xdg_state_home_or_else_localappdata_or_else_the_home_folder() {
    const URL: &str = "https://up.invalid/mcp";
    // The file of a login is named after a hash of the URL's length and the URL.
    let hashed = [&(URL.len() as u64).to_le_bytes(), URL.as_bytes()].concat();
    let hash = digest(&SHA256, &hashed);
    let name = u128::from_be_bytes(hash.as_ref()[..16].try_into().unwrap());
    let places = [("XDG_STATE_HOME", "xdg"), ("LOCALAPPDATA", "local")];

    for (variables, expected) in [
        (&places[..], "xdg"),
        (&places[1..], "local"),
        (&[], ".local/state"),
    ] {
        let home = tempfile::tempdir().unwrap();
        let config = json!({ "mcpServers": { "up": { "url": URL } } });
        write(home.path(), "mcp.json", config.to_string());
        let login = write(
            home.path(),
            &format!("{expected}/toolnexus/oauth/{name:032x}.json"),
            "{}",
        );
        let mut command = program(home.path(), &["logout", "up"]);
        command
            .env_remove("XDG_STATE_HOME")
            .env_remove("LOCALAPPDATA");
        command
            .env("HOME", home.path())
            .env("USERPROFILE", home.path());
        for (variable, folder) in variables {
            command.env(variable, home.path().join(folder));
        }

        let ended = run(&mut command, "").await;

        assert!(!login.exists(), "{expected}: {}", ended.stderr);
    }
}

#[tokio::test]
async fn at_the_depth_4_no_server_starts() {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "mcpServers": { "up": { "command": MOCK } } });
    write(folder.path(), "mcp.json", config.to_string());

    for (depth, status) in [("3", 0), ("4", 1)] {
        let mut command = program(folder.path(), &["call", "up_pid"]);

        let ended = run(command.env("TOOLNEXUS_DEPTH", depth), "").await;

        assert_eq!(ended.status, status, "{depth}: {}", ended.stderr);
    }
}

#[tokio::test]
async fn a_switch_takes_true_false_1_or_0() {
    for (value, is_on) in [("true", true), ("false", false), ("1", true), ("0", false)] {
        let ended = run_with(&[("TOOLNEXUS_JSON", value)], &["tools"], "").await;

        assert_eq!(ended.status, 0, "{value}");
        assert_eq!(ended.stdout.starts_with('['), is_on, "{value}");
    }
}
