//! How flags combine with each other and with the config, and the exit statuses of the commands.

use tempfile::TempDir;
use toolnexus::{Value, json};

use crate::llm::provider::{Provider, calls, http_error, says};
use crate::support::{
    Ended, MOCK, assert_has, closed_port, http, listening, program, reply, run, write,
};

fn folder_with(config: Value) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());
    folder
}

async fn run_in(folder: &TempDir, arguments: &[&str]) -> Ended {
    run(&mut program(folder.path(), arguments), "").await
}

#[tokio::test]
async fn a_flag_for_http_does_not_go_with_stdio_and_caller_does_not_go_with_http() {
    let folder = tempfile::tempdir().unwrap();

    for line in [
        "--stdio --allow-anonymous",
        "--stdio --allow-host a.test",
        "serve --stdio --public-url https://a.test",
        "--caller ann",
    ] {
        let ended = run_in(&folder, &Vec::from_iter(line.split(' '))).await;

        assert_eq!(ended.status, 2, "{line}");
        assert_has(
            ended.stderr,
            &[if line.contains("stdio") {
                "--stdio"
            } else {
                "--caller"
            }],
        );
    }
}

#[tokio::test]
async fn store_wins_over_the_config() {
    let folder = folder_with(json!({ "toolnexus": { "store": "sqlite:config.db" } }));

    let _server = listening(&mut program(folder.path(), &["--store", "sqlite:flag.db"])).await;

    let exists = ["flag.db", "config.db"].map(|name| folder.path().join(name).exists());
    assert_eq!(exists, [true, false]);
}

#[tokio::test]
async fn lock_wins_over_the_config() {
    let folder = folder_with(json!({ "toolnexus": { "lock": "config.lock" } }));

    run_in(&folder, &["lock", "--lock", "flag.lock"]).await;

    let exists = ["flag.lock", "config.lock"].map(|name| folder.path().join(name).exists());
    assert_eq!(exists, [true, false]);
}

#[tokio::test]
async fn allow_host_may_repeat_and_adds_to_the_config() {
    let folder = folder_with(json!({ "toolnexus": { "allowedHosts": ["a.test"] } }));
    let arguments = ["--allow-host", "b.test", "--allow-host", "c.test"];
    let (_server, url, _) = listening(&mut program(folder.path(), &arguments)).await;

    for host in ["a.test", "b.test", "c.test"] {
        let request = http().get(format!("{url}/a2a")).header("host", host);
        assert_eq!(reply(request).await.0, 200, "{host}");
    }
}

#[tokio::test]
async fn the_default_config_is_not_loaded_if_a_flag_or_the_code_names_one() {
    let folder = folder_with(json!({ "mcpServers": { "unwanted": { "command": "x" } } }));
    write(folder.path(), "file.json", r#"{"named": {"command": "x"}}"#);
    let mut command = program(folder.path(), &["check", "--offline"]);

    let by_flag = run_in(&folder, &["check", "--offline", "--config", "file.json"]).await;
    let by_code = run(command.env("FIXTURE_CONFIGS", "1"), "").await;

    for report in [by_flag.stdout, by_code.stdout] {
        assert!(
            report.contains("named") && !report.contains("unwanted"),
            "{report}"
        );
    }
}

#[tokio::test]
async fn check_starts_a_server_unless_it_is_offline() {
    let up = json!({ "command": [MOCK, "defined", "tools.json"] });
    let folder = folder_with(json!({ "mcpServers": { "up": up } }));
    write(folder.path(), "tools.json", r#"{"tools": []}"#);
    let has_started = || folder.path().join("tools.log").exists();

    run_in(&folder, &["check", "--offline"]).await;
    assert!(!has_started());
    run_in(&folder, &["check"]).await;
    assert!(has_started());
}

#[tokio::test]
async fn the_report_of_check_has_commands_and_urls_as_they_are_written() {
    let url = format!("{}/?key=written&home=${{HOME}}", closed_port());
    let command = json!(["x", "--key=written", "${HOME}"]);
    let servers = json!({ "local": { "command": command }, "remote": { "url": url } });
    let folder = folder_with(json!({ "mcpServers": servers }));

    let report = run_in(&folder, &["check", "--offline", "--json"])
        .await
        .json();

    assert_eq!(report["servers"][0]["command"], command);
    assert_eq!(report["servers"][1]["url"], url);
}

#[tokio::test]
async fn tools_shows_only_the_first_line_of_a_description_unless_it_prints_json() {
    let tool = json!({ "url": closed_port(), "description": "Orders.\nAt length." });
    let folder = folder_with(json!({ "toolnexus": { "http": { "order": tool } } }));

    let table = run_in(&folder, &["tools"]).await.stdout;
    let json = run_in(&folder, &["tools", "--json"]).await.stdout;

    assert!(
        table.contains("Orders.") && !table.contains("At length."),
        "{table}"
    );
    assert_has(json, &[r#""description": "Orders.\nAt length.""#]);
}

#[tokio::test]
async fn chat_fails_if_its_last_run_has_failed_or_reached_a_limit() {
    for (script, status) in [
        ([http_error(400, "no"), says("ok")], 0),
        ([says("ok"), http_error(400, "no")], 1),
        ([says("ok"), calls("whoami", "{}")], 1),
    ] {
        let provider = Provider::start(script).await;
        let llm = json!({ "baseUrl": provider.url, "model": "m", "maxTurns": 1 });
        let folder = folder_with(json!({ "toolnexus": { "llm": llm } }));

        let ended = run(&mut program(folder.path(), &["chat"]), "One\nTwo\n").await;

        assert_eq!(ended.status, status, "{}", ended.stderr);
    }
}

#[tokio::test]
async fn since_takes_a_span_in_minutes_hours_or_days() {
    let folder = folder_with(json!({ "toolnexus": { "store": "sqlite:tasks.db", "audit": true } }));
    let _server = listening(&mut program(folder.path(), &[])).await;

    for (span, status) in [("90m", 0), ("24h", 0), ("7d", 0), ("7", 2)] {
        let ended = run_in(&folder, &["audit", "--since", span]).await;

        assert_eq!(ended.status, status, "{span}: {}", ended.stderr);
    }
}

#[tokio::test]
async fn since_takes_a_date_in_utc_whatever_the_time_zone() {
    let folder = folder_with(json!({ "toolnexus": { "store": "sqlite:tasks.db", "audit": true } }));
    run_in(&folder, &["call", "whoami", "--caller", "ann"]).await;
    let event = run_in(&folder, &["audit"]).await.json();
    let day: jiff::civil::Date = event["time"].as_str().unwrap()[..10].parse().unwrap();

    // At any time of day, the event has another date in at least one of these zones.
    for zone in ["WEST12", "EAST-14"] {
        for (date, count) in [(day, 1), (day.tomorrow().unwrap(), 0)] {
            let mut command = program(folder.path(), &["audit", "--since", &date.to_string()]);

            let ended = run(command.env("TZ", zone), "").await;

            assert_eq!(ended.stdout.lines().count(), count, "{date} in {zone}");
        }
    }
}

#[tokio::test]
async fn the_later_of_two_configs_wins() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a", "b"] {
        let config = json!({ "mcpServers": { "up": { "command": name } } });
        write(folder.path(), name, config.to_string());
    }

    for [earlier, later] in [["a", "b"], ["b", "a"]] {
        let line = format!("--config {earlier} check --offline --json --config {later}");

        let ended = run_in(&folder, &Vec::from_iter(line.split(' '))).await;

        assert_eq!(ended.json()["servers"][0]["command"], json!([later]));
    }
}

#[tokio::test]
async fn skills_may_repeat_and_adds_to_the_config() {
    let folder = folder_with(json!({ "toolnexus": { "skills": ["one"] } }));
    let names = ["one", "two", "three"];
    for name in names {
        let skill = format!("---\nname: {name}\ndescription: Counts.\n---\nCount.");
        write(folder.path(), &format!("{name}/{name}/SKILL.md"), skill);
    }
    let line = "check --offline --json --skills two --skills three";

    let ended = run_in(&folder, &Vec::from_iter(line.split(' '))).await;

    for name in names {
        assert_has(&ended.json()["skills"], &[&format!("\"{name}\"")]);
    }
}
