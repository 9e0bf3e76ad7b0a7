//! `docs/reference/command-line.md`.

use std::collections::BTreeSet;

use clap::{Command, CommandFactory as _};
use toolnexus::{Value, json};

use super::assert_same;
use super::page::{Page, code_in};
use crate::support::{MOCK, assert_has, closed_port, program, run, write};

#[derive(clap::Parser)]
struct Flags {
    #[command(flatten)]
    _toolnexus: toolnexus::Args<Self>,
}

fn page() -> Page {
    Page::reference("command-line")
}

/// Each flag of `command` as its help shows it, such as `--config FILE`.
fn flags_of(command: &Command) -> BTreeSet<String> {
    let mut flags = BTreeSet::new();
    for argument in command.get_arguments() {
        let Some(long) = argument.get_long() else {
            continue;
        };
        flags.insert(match argument.get_value_names() {
            Some([value]) if argument.get_action().takes_values() => format!("--{long} {value}"),
            _ => format!("--{long}"),
        });
    }
    flags
}

#[test]
fn every_command_has_a_section() {
    let parser = Flags::command();
    let commands = parser.get_subcommands().map(Command::get_name);

    let page = page();
    let on_page = page.headings().flat_map(code_in);

    assert_same(&on_page.collect(), &commands.collect());
}

#[test]
fn every_flag_is_listed_for_exactly_the_commands_that_take_it() {
    let rows = page().rows(&["Flag"]);

    for command in Flags::command().get_subcommands() {
        let mut on_page = BTreeSet::new();
        for row in &rows {
            let is_own = code_in(&row.heading).any(|name| name == command.get_name());
            if is_own || row.heading == "Flags of every command" {
                on_page.insert(row.name().to_owned());
            }
        }

        assert_same(&on_page, &flags_of(command));
    }
}

#[test]
fn every_value_of_a_flag_or_an_operand_is_named() {
    let page = page();

    for command in Flags::command().get_subcommands() {
        let arguments = command.get_arguments();
        for argument in arguments.filter(|it| it.get_action().takes_values()) {
            for value in argument.get_possible_values() {
                assert_has(&page.text, &[&format!("`{}`", value.get_name())]);
            }
        }
    }
}

/// The report of `check --json` on a config with one of everything.
async fn report(flags: &[&str]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({
        "mcpServers": {
            "local": { "command": MOCK, "unknown": 1 },
            "remote": { "url": closed_port() },
        },
        "agents": { "peer": { "card": closed_port() } },
        "toolnexus": { "openapi": { "api": { "document": "api.json" } } },
    });
    write(folder.path(), "mcp.json", config.to_string());
    let document = json!({ "openapi": "3.0.0", "paths": {} });
    write(folder.path(), "api.json", document.to_string());

    let mut command = program(folder.path(), &["check", "--json"]);
    run(command.args(flags), "").await.json()
}

/// The name of each list in `report`, with each member of its items.
fn members_in(report: &Value) -> BTreeSet<(&str, &str)> {
    let mut members = BTreeSet::new();
    for (list, items) in report.as_object().unwrap() {
        for item in items.as_array().unwrap() {
            let names = item.as_object().unwrap().keys();
            members.extend(names.map(|name| (list.as_str(), name.as_str())));
        }
    }
    members
}

#[tokio::test]
async fn the_offline_report_of_check_has_the_members_that_are_listed() {
    let report = report(&["--offline"]).await;

    let rows = page().rows(&["List"]);
    let mut on_page = BTreeSet::new();
    for row in &rows {
        on_page.extend(code_in(row.cell(1)).map(|member| (row.name(), member)));
    }

    assert_same(&on_page, &members_in(&report));
}

#[tokio::test]
async fn the_full_report_of_check_adds_the_status_of_each_source() {
    let offline = report(&["--offline"]).await;
    let full = report(&[]).await;

    let mut expected = members_in(&offline);
    for list in ["servers", "agents", "apis"] {
        let added = [
            "status",
            "protocol",
            "tools",
            "elapsedMs",
            "error",
            "stderr",
        ];
        expected.extend(added.map(|member| (list, member)));
    }

    assert_same(&expected, &members_in(&full));
}

#[tokio::test]
async fn the_timeouts_of_a_server_and_a_peer_have_their_defaults() {
    let report = report(&["--offline"]).await;

    assert_eq!(report["servers"][0]["timeoutMs"], 30_000);
    assert_eq!(report["agents"][0]["timeoutMs"], 300_000);
}
