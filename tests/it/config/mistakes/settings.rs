//! Mistakes in the section `toolnexus`. They stop start-up, because a server that ignored them
//! could run without the authentication that its owner meant it to have.

use toolnexus::{Value, json};

use super::assert_no_secret;
use crate::config::check_json;
use crate::support::{assert_has, program, run, write};

/// Starts the server with `config`, and asserts that it exits with `cause` and shows no secret.
async fn assert_stops_start_up(config: impl ToString, cause: &str) {
    let config = config.to_string();
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", &config);

    let ended = run(&mut program(folder.path(), &[]), "").await;

    assert_eq!(ended.status, 1, "{config}");
    assert_has(&ended.stderr, &[cause]);
    assert_no_secret(&ended.stderr);
}

fn valid_auth() -> Value {
    json!({ "tokens": { "ci": "hunter2" } })
}

#[tokio::test]
async fn a_misspelt_key_stops_start_up_with_a_suggestion() {
    for (config, cause) in [
        (
            json!({ "toolnexsus": { "auth": valid_auth() } }),
            "did you mean `toolnexus`?",
        ),
        (
            json!({ "toolnexus": { "atuh": valid_auth() } }),
            "`toolnexus.atuh`: unknown key; did you mean `auth`?",
        ),
        (
            json!({ "toolnexus": { "auth": { "token": { "ci": "hunter2" } } } }),
            "did you mean `tokens`?",
        ),
        (
            json!({ "toolnexus": { "limits": { "requestByte": 1 } } }),
            "did you mean `requestBytes`",
        ),
    ] {
        assert_stops_start_up(config, cause).await;
    }
}

#[tokio::test]
async fn all_misspelt_keys_are_reported_together() {
    let report = check_json(json!({ "toolnexus": { "lml": {}, "stoer": "" } })).await;

    assert_has(report.problems, &["`llm`", "`store`"]);
}

#[tokio::test]
async fn unusable_tokens_stop_start_up() {
    for (auth, cause) in [
        (
            json!({ "tokens": "hunter2" }),
            "`toolnexus.auth.tokens`: expected an object",
        ),
        (json!(null), "`tokens` is empty"),
        (json!({ "tokens": {} }), "`tokens` is empty"),
        (
            json!({ "tokens": { "ci": "${NOT_SET_ANYWHERE}" } }),
            "is not set",
        ),
        (
            json!({ "tokens": { "a": "hunter2", "b": "hunter2" } }),
            "another caller's",
        ),
    ] {
        assert_stops_start_up(json!({ "toolnexus": { "auth": auth } }), cause).await;
    }
}

#[tokio::test]
async fn a_section_that_is_given_twice_stops_start_up() {
    let config = r#"{"toolnexus": {"auth": {"tokens": {"ci": "hunter2"}}}, "toolnexus": {}}"#;

    assert_stops_start_up(config, "given twice").await;
}

#[tokio::test]
async fn settings_in_the_wrong_place_stop_start_up() {
    let settings = json!({ "auth": valid_auth() });
    for (config, fix) in [
        (
            json!({ "mcpServers": { "toolnexus": settings } }),
            "move it to the top level",
        ),
        (
            json!({ "mcp": { "servers": { "a": { "command": "x", "toolnexus": settings } } } }),
            "move it to the top level",
        ),
        (json!({ "toolnexus.auth": valid_auth() }), "nest it"),
        (json!({ "auth": valid_auth() }), "move it under `toolnexus`"),
    ] {
        assert_stops_start_up(config, fix).await;
    }
}

#[tokio::test]
async fn an_unknown_kind_of_store_stops_start_up() {
    let config = json!({ "toolnexus": { "store": "redis://me:hunter2@db" } });

    assert_stops_start_up(config, "is not known").await;
}
