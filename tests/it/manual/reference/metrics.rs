//! `docs/reference/metrics.md`. Its table of spans is compared in `observe::spans`.

use std::collections::{BTreeMap, BTreeSet};

use fixtures::offers;
use toolnexus::llm::Price;
use toolnexus::testing::ScriptedModel;
use toolnexus::{A2aProfile, Agent, ModelClient, Source, Value, a2a, json};

use super::assert_same;
use super::page::{Page, code_in};
use crate::mcp::modern;
use crate::support::{
    assert_has, builder, http, mcp_and_a2a, mock, program, reply, run, serve, write,
};

/// Uses a tool, a resource, a prompt, a model and a server, since a series with labels appears only
/// once it has a value. Returns the text of `/metrics`.
async fn scrape_after_using_everything() -> String {
    let toolkit = builder()
        .function(offers::note)
        .function(offers::review)
        .server(mock(&[]));
    let model = ScriptedModel::new()
        .call("add", json!({ "a": 2, "b": 3 }))
        .text("5");
    let app = mcp_and_a2a(toolkit)
        .a2a(A2aProfile::new().agent(Agent::over_toolkit("Tutor")))
        .client(ModelClient::with_provider(model).price(Price::per_million(1.0, 2.0)));
    let server = serve(app).await;
    let url = server.url();

    let tutor = a2a::Client::connect(format!("{url}/a2a/tutor")).await;
    tutor.unwrap().send("2 + 3").await.unwrap();
    reply(modern(url, "resources/read", json!({ "uri": "notes://1" }))).await;
    let review = json!({ "name": "review", "arguments": { "code": "x", "tone": "blunt" } });
    reply(modern(url, "prompts/get", review)).await;

    let response = http().get(format!("{url}/metrics")).send().await.unwrap();
    response.text().await.unwrap()
}

/// The names of the labels in a line such as `name{a="1",b="2"} 3`, but for a histogram's bucket.
fn labels_of(sample: &str) -> impl Iterator<Item = &str> {
    let labels = sample.split(['{', ',']).skip(1);
    labels
        .filter_map(|label| Some(label.split_once('=')?.0))
        .filter(|name| *name != "le")
}

#[tokio::test]
async fn every_metric_is_listed_with_its_type_and_its_labels() {
    let text = scrape_after_using_everything().await;
    let mut labels = BTreeMap::<_, BTreeSet<_>>::new();
    let mut metric = ("", "");
    for line in text.lines() {
        if let Some(declaration) = line.strip_prefix("# TYPE toolnexus_") {
            metric = declaration.split_once(' ').unwrap();
        } else if !line.starts_with('#') {
            labels.entry(metric).or_default().extend(labels_of(line));
        }
    }

    let rows = Page::reference("metrics").rows(&["Metric", "Type", "Labels"]);
    let on_page = rows.iter().map(|row| {
        let labels: BTreeSet<_> = code_in(row.cell(2)).collect();
        ((row.name(), row.cell(1)), labels)
    });

    assert_same(&on_page.collect(), &labels.into_iter().collect());
}

#[test]
fn each_source_is_named_as_its_label_has_it() {
    let sources = [
        Source::Native,
        Source::Skill,
        Source::Mcp,
        Source::A2a,
        Source::Http,
        Source::OpenApi,
        Source::Builtin,
        Source::Agent,
        Source::Search,
        Source::Code,
    ];

    let page = Page::reference("metrics");
    let (_, rest) = page.text.split_once("The label `source` is").unwrap();
    let (sentence, _) = rest.split_once('.').unwrap();

    assert_eq!(
        Vec::from_iter(code_in(sentence)),
        sources.map(|it| it.to_string())
    );
}

#[tokio::test]
async fn a_line_of_the_json_log_has_the_members_that_the_page_names() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["call", "refuse", "--caller", "ann", "--log-format", "json"];

    let ended = run(&mut program(folder.path(), &arguments), "").await;

    let line = ended.stderr.lines().find(|it| it.contains("out of stock"));
    let line: Value = line.expect(&ended.stderr).parse().unwrap();
    let members: BTreeSet<_> = line.as_object().unwrap().keys().collect();
    let expected = ["caller", "level", "message", "target", "timestamp"];
    assert_eq!(Vec::from_iter(members), expected);
    assert_eq!(line["level"], "WARN");
}

#[tokio::test]
async fn a_short_command_logs_from_warn_up_unless_rust_log_says_otherwise() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(folder.path(), &["call", "add"]);

    let by_default = run(&mut command, "").await.stderr;
    let with_info = run(command.env("RUST_LOG", "info"), "").await.stderr;

    assert!(!by_default.contains("`add` failed"), "{by_default}");
    assert_has(with_info, &["INFO the call of `add` failed"]);
}

#[tokio::test]
async fn the_log_says_that_the_default_config_is_loaded() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", r#"{"mcpServers": {}}"#);

    let ended = run(&mut program(folder.path(), &["tools"]), "").await;

    assert_has(ended.stderr, &["loading ./mcp.json"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_log_on_a_terminal_has_colours_unless_no_color_is_set() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = crate::support::program_on_terminal(folder.path(), "call refuse");

    let by_default = run(command.env_remove("NO_COLOR"), "").await.stdout;
    let plain = run(command.env("NO_COLOR", "1"), "").await.stdout;

    assert_has(by_default, &["WARN", "\x1b["]);
    assert!(
        plain.contains("WARN") && !plain.contains('\x1b'),
        "{plain:?}"
    );
}
