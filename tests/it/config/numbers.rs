//! Variables where a config has a number.

use toolnexus::{Value, json};

use super::check_json;
use crate::mcp::legacy;
use crate::support::{Ended, assert_has, listening, program, run, write};

async fn run_with(config: Value, variable: (&str, &str), arguments: &[&str]) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());
    write(folder.path(), "server.env", "FROM_FILE=4000");
    let mut command = program(folder.path(), arguments);
    run(command.env(variable.0, variable.1), "").await
}

#[tokio::test]
async fn a_limit_from_a_variable_holds() {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "toolnexus": { "limits": { "requestBytes": "${MAX_BYTES}" } } });
    write(folder.path(), "mcp.json", config.to_string());
    let (_server, url, _) = listening(program(folder.path(), &[]).env("MAX_BYTES", " 500\n")).await;

    for (length, status) in [(100, 200), (600, 413)] {
        let params = json!({ "padding": "x".repeat(length) });
        let response = legacy(&url, "ping", params).send().await;
        assert_eq!(response.unwrap().status(), status);
    }
}

#[tokio::test]
async fn the_times_of_an_entry_come_from_the_environment_its_file_or_a_default() {
    let config = json!({
        "mcpServers": {
            "a": { "command": "x", "timeout": "${TIME}" },
            "b": { "command": "x", "timeout": "${TIME}s" },
            "c": { "command": "x", "timeout": "${FROM_FILE}", "envFile": "server.env" },
            "d": { "command": "x", "timeout": "${UNSET:-5000}" },
        },
        "agents": { "e": { "card": "http://127.0.0.1:9", "timeout": "$TIME" } },
    });

    let report = run_with(config, ("TIME", "2000"), &["check", "--offline", "--json"])
        .await
        .json();

    let servers = report["servers"].as_array().unwrap().iter();
    let times: Value = servers.map(|server| server["timeoutMs"].clone()).collect();
    assert_eq!(times, json!([2000, 2_000_000, 4000, 5000]));
    assert_eq!(report["agents"][0]["timeoutMs"], 2000);
}

/// Returns a value for each number in `schema`, which has a variable there and nothing else.
fn with_variables(schema: &Value, definitions: &Value) -> Vec<Value> {
    if let Some(reference) = schema["$ref"].as_str() {
        return with_variables(
            &definitions[reference.rsplit('/').next().unwrap()],
            definitions,
        );
    }
    let inner = |schema: &Value| {
        if schema.is_object() {
            with_variables(schema, definitions)
        } else {
            Vec::new()
        }
    };
    let mut values = Vec::new();
    if schema["pattern"]
        .as_str()
        .is_some_and(|it| it.contains("env|file"))
    {
        values.push(json!("${UNSET}"));
    }
    for branches in ["anyOf", "allOf"] {
        values.extend(
            schema[branches]
                .as_array()
                .into_iter()
                .flatten()
                .flat_map(inner),
        );
    }
    values.extend(inner(&schema["items"]).into_iter().map(|it| json!([it])));
    values.extend(
        inner(&schema["additionalProperties"])
            .into_iter()
            .map(|it| json!({ "a": it })),
    );
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        // A model's fallbacks are models again.
        if key != "fallback" {
            values.extend(inner(property).into_iter().map(|it| json!({ key: it })));
        }
    }
    values
}

#[tokio::test]
async fn every_number_that_the_schema_has_takes_a_variable() {
    let schema = run_with(json!({}), ("A", ""), &["schema"]).await.json();

    let settings = with_variables(&schema["properties"]["toolnexus"], &schema["definitions"]);

    assert!(settings.len() > 50, "{}", settings.len());
    // Only the first mistake in a member is reported, so each number has a file of its own.
    let files: Vec<_> = (settings.iter().enumerate())
        .map(|(index, it)| {
            (
                format!("{index}.json"),
                json!({ "toolnexus": it }).to_string(),
            )
        })
        .collect();
    let files: Vec<_> = files
        .iter()
        .map(|(name, text)| (&**name, text.as_bytes()))
        .collect();
    let problems = super::check(&files).await.problems;
    let count = problems.matches("the variable `UNSET` is not set").count();
    assert_eq!(count, settings.len(), "{problems}");
}

#[tokio::test]
async fn a_variable_that_gives_no_number_is_named_and_its_value_is_not_shown() {
    let limits = json!({ "requestBytes": "${SET_TOKEN}" });

    let report = check_json(json!({ "toolnexus": { "limits": limits } })).await;

    assert_eq!(report.status, 1);
    let cause = "`toolnexus.limits.requestBytes`: `${SET_TOKEN}` does not give a number";
    assert_has(&report.problems, &[cause]);
    assert!(!report.problems.contains("value-from-env"));
}

#[tokio::test]
async fn a_number_from_a_variable_is_checked_like_any_other() {
    for (limit, cause) in [
        ("${N:--1}", "expected"),
        ("${N:-1.5}", "expected"),
        ("${N:-0}", "1"),
    ] {
        let report =
            check_json(json!({ "toolnexus": { "limits": { "jsonValues": limit } } })).await;

        assert_eq!(report.status, 1, "{limit}");
        assert_has(report.problems, &["`toolnexus.limits.jsonValues`", cause]);
    }
}

#[tokio::test]
async fn an_unset_variable_in_an_entry_fails_only_that_entry() {
    let report = check_json(json!({ "mcpServers": {
        "slow": { "command": "x", "timeout": "${UNSET}" },
        "login": { "url": "https://a.example", "oauth": { "callbackPort": "${NO_PORT}" } },
        "fine": { "url": "https://a.example", "oauth": { "callbackPort": "${NO_PORT:-8123}" } },
    } }))
    .await;

    assert_has(
        report.problems,
        &["`timeout`: the variable `UNSET`", "`NO_PORT` is not set"],
    );
    assert_eq!(report.servers.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_number_is_not_redacted_for_the_name_of_its_variable() {
    let config = json!({ "toolnexus": { "budgets": { "task": { "tokens": "${TOKEN_BUDGET}" } } } });
    let arguments = ["call", "add", "--args", r#"{"a": 12345678901, "b": 0}"#];

    let ended = run_with(config, ("TOKEN_BUDGET", "12345678901"), &arguments).await;

    assert_eq!(ended.stdout, "12345678901\n", "{}", ended.stderr);
}
