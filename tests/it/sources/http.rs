//! Tools that make one HTTP request.

use std::time::Duration;

use toolnexus::{FnTool, Hint, HttpBody, HttpTool, ToolSpec, Toolkit, Value, json};

use super::{done, echo, failed, sent};
use crate::support::{assert_has, closed_port, write};

fn spec(properties: Value) -> ToolSpec {
    ToolSpec::new("t", "").with_input_schema(json!({ "properties": properties }))
}

async fn with(tool: HttpTool) -> Toolkit {
    Toolkit::builder().http(tool).build().await.unwrap()
}

#[tokio::test]
async fn arguments_go_to_the_path_the_query_and_each_kind_of_body() {
    let (url, any) = (format!("{}/a/{{id}}?fixed=1", echo().await), json!({}));
    let (spec, arguments) = (
        spec(json!({ "id": any, "q": any, "body": any })),
        json!({ "id": 7, "q": ["x y", "&"], "body": "a=b" }),
    );
    for (method, body, more, media_type, expected) in [
        ("get", None, "&body=a%3Db", None, ""),
        (
            "POST",
            None,
            "",
            Some("application/json"),
            r#"{"body":"a=b"}"#,
        ),
        (
            "PUT",
            Some(HttpBody::Form),
            "",
            Some("application/x-www-form-urlencoded"),
            "body=a%3Db",
        ),
        (
            "PATCH",
            Some(HttpBody::Raw),
            "",
            Some("text/plain; charset=utf-8"),
            "a=b",
        ),
    ] {
        let toolkit = with(body.into_iter().fold(
            HttpTool::new(spec.clone(), method, &url).query(["q"]),
            HttpTool::body,
        ))
        .await;
        let seen = sent(&toolkit, "t", arguments.clone()).await;
        assert_eq!(
            seen["line"],
            format!("{} /a/7?fixed=1&q=x%20y&q=%26{more}", method.to_uppercase())
        );
        assert_eq!(
            (
                seen["headers"]["content-type"].as_str(),
                seen["body"].as_str()
            ),
            (media_type, Some(expected))
        );
        assert_eq!(
            toolkit.get("t").unwrap().spec().hint(Hint::ReadOnly),
            (method == "get").then_some(true)
        );
    }
}

#[tokio::test]
async fn an_argument_stays_a_value() {
    let toolkit = with(HttpTool::new(
        ToolSpec::new("t", ""),
        "GET",
        format!("{}/a/{{x}}/b", echo().await),
    ))
    .await;
    for (value, escaped) in [
        ("@evil.example/?#", "%40evil.example%2F%3F%23"),
        ("a\r\nX: y", "a%0D%0AX%3A%20y"),
        ("${HOME}", "%24%7BHOME%7D"),
        ("%2e", "%252e"),
    ] {
        assert_eq!(
            sent(&toolkit, "t", json!({ "x": value })).await["line"],
            format!("GET /a/{escaped}/b")
        );
    }
    for value in ["..", ".", "", "../admin", "a\\..\\b", "..;"] {
        assert_has(
            failed(&toolkit, "t", json!({ "x": value })).await,
            &["InvalidArguments"],
        );
    }
    assert_has(
        failed(&toolkit, "t", json!({ "x": "1", "admin": true })).await,
        &["InvalidArguments", "admin"],
    );
    assert_has(
        failed(&toolkit, "t", json!({})).await,
        &["InvalidArguments", r#""x" is a required"#],
    );
}

#[tokio::test]
async fn a_refusal_a_timeout_and_a_dead_host_are_error_results_with_no_secret() {
    let (url, folder) = (echo().await, tempfile::tempdir().unwrap());
    let token = format!(
        "Bearer {{file:{}}}",
        write(folder.path(), "token", "hunter2!").display()
    );
    let toolkit = with(
        HttpTool::new(ToolSpec::new("t", ""), "GET", format!("{url}/status/{{n}}"))
            .header("Authorization", token),
    )
    .await;
    assert_eq!(
        sent(&toolkit, "t", json!({ "n": "200" })).await["headers"]["authorization"],
        "Bearer hunter2!"
    );
    assert_has(
        failed(&toolkit, "t", json!({ "n": "404" })).await,
        &[r#"Failed: HTTP 404: {"line":"#, "Bearer ***"],
    );
    assert_eq!(done(&toolkit, "t", json!({ "n": "204" })).await, "HTTP 204");
    for (url, limit, cause) in [
        (format!("{url}/slow"), 50, "Timeout"),
        (closed_port(), 30_000, "Unavailable: cannot connect"),
    ] {
        let tool = HttpTool::new(
            ToolSpec::new("t", "").with_timeout(Duration::from_millis(limit)),
            "GET",
            url,
        );
        assert_has(failed(&with(tool).await, "t", json!({})).await, &[cause]);
    }
}

#[tokio::test]
async fn a_tool_that_could_not_work_stops_start_up() {
    for (entry, cause) in [
        (
            json!({ "url": "http://{host}/a" }),
            "cannot stand in the host",
        ),
        (
            json!({ "url": "http://api.example{suffix}" }),
            "cannot stand in the host",
        ),
        (
            json!({ "url": "ftp://api.example/" }),
            "must start with `http://`",
        ),
        (
            json!({ "url": "http://api.example/", "method": "GTE" }),
            "did you mean `GET`",
        ),
        (
            json!({ "url": "http://api.example/{id}", "schema": { "properties": { "ID": {} } } }),
            "no property `id`",
        ),
        (
            json!({ "url": "http://api.example/", "schema": { "properties": { "a": { "type": "text" } } } }),
            "is invalid",
        ),
        (
            json!({ "url": "http://api.example/", "headers": { "K": "${NOT_SET_ANYWHERE}" } }),
            "is not set",
        ),
        (
            json!({ "url": "http://api.example/", "heders": {} }),
            "did you mean `headers`",
        ),
    ] {
        assert_has(
            Toolkit::builder()
                .config(json!({ "toolnexus": { "http": { "t": entry } } }))
                .build()
                .await
                .unwrap_err(),
            &[cause],
        );
    }
}

#[tokio::test]
async fn a_schema_written_by_hand_is_enforced() {
    let schema = json!({ "n": { "type": "integer", "minimum": 1 }, "tags": { "items": { "enum": ["a"] } }, "note": { "type": "string" } });
    let tool = FnTool::new(
        spec(schema),
        async |arguments, _| Ok(arguments.into_value()),
    );
    let toolkit = Toolkit::builder().tool(tool).build().await.unwrap();
    assert_eq!(
        done(&toolkit, "t", json!({ "n": 1, "note": null })).await,
        r#"{"n":1}"#
    );
    let refusal = failed(&toolkit, "t", json!({ "n": "two", "tags": ["a", "b"] })).await;
    assert_has(
        refusal,
        &[
            "InvalidArguments",
            r#"argument `n`: "two" is not of type "integer""#,
            "argument `tags.1`",
        ],
    );
}
