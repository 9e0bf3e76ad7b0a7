//! Documents in Swagger 2.0.

use axum::http::Uri;
use toolnexus::{OpenApi, Toolkit, Value, json};

use super::helpers::{done, error_of, request_of, spawn_echo_server};
use super::http_bodies::parts_of;
use super::openapi::toolkit_of;
use crate::support::{assert_has, spawn};

/// Returns a document whose one operation is the tool `x_t`, at `POST path`.
fn document_with(path: &str, mut operation: Value) -> Value {
    operation["operationId"] = "t".into();
    let pet = json!({
        "type": "object",
        "required": ["id", "name"],
        "properties": {
            "id": { "type": "integer", "readOnly": true },
            "name": { "type": "string" },
            "age": { "type": "integer", "x-nullable": true },
        },
    });
    json!({
        "swagger": "2.0",
        "paths": { path: { "post": operation } },
        "definitions": { "Pet": pet },
        "parameters": {
            "limit": { "name": "limit", "in": "query", "type": "integer", "maximum": 9 },
            "pet": {
                "name": "pet",
                "in": "body",
                "required": true,
                "schema": { "$ref": "#/definitions/Pet" },
            },
        },
        "responses": { "Dated": { "headers": { "Date": { "type": "string" } } } },
        "securityDefinitions": {
            "user": { "type": "basic" },
            "key": { "type": "apiKey", "in": "header", "name": "X-Key" },
        },
    })
}

async fn toolkit_with(document: Value) -> Toolkit {
    toolkit_of(OpenApi::from_value("x", document)).await
}

async fn toolkit_with_shared_parameters() -> Toolkit {
    let operation = json!({ "parameters": [{ "$ref": "#/parameters/limit" }] });
    let mut document = document_with("/pets", operation);
    document["paths"]["/pets"]["parameters"] = json!([{ "$ref": "#/parameters/pet" }]);
    toolkit_with(document).await
}

#[tokio::test]
async fn a_body_parameter_is_sent_as_json_beside_the_others() {
    let toolkit = toolkit_with_shared_parameters().await;

    let request = request_of(
        &toolkit,
        "x_t",
        json!({ "limit": 5, "name": "a", "age": null }),
    )
    .await;

    assert_eq!(request["line"], "POST /v1/pets?limit=5");
    assert_eq!(request["headers"]["content-type"], "application/json");
    assert_eq!(request["body"], r#"{"name":"a","age":null}"#);
    assert_eq!(toolkit.status()[0].protocol.as_deref(), Some("Swagger 2.0"));
}

#[tokio::test]
async fn the_keywords_of_a_parameter_and_of_a_definition_are_enforced() {
    let toolkit = toolkit_with_shared_parameters().await;

    let error = error_of(&toolkit, "x_t", json!({ "limit": 10 })).await;

    assert_has(error, &["argument `limit`", r#""name" is a required"#]);
}

#[tokio::test]
async fn an_array_is_sent_in_its_collection_format() {
    for (location, format, expected) in [
        ("query", None, "?p=a%2C,b"),
        ("query", Some("ssv"), "?p=a%2C%20b"),
        ("query", Some("tsv"), "?p=a%2C%09b"),
        ("query", Some("pipes"), "?p=a%2C%7Cb"),
        ("query", Some("multi"), "?p=a%2C&p=b"),
        ("path", None, "/a%2C,b"),
        ("path", Some("pipes"), "/a%2C%7Cb"),
        ("header", Some("ssv"), r#""p":"a, b""#),
        ("formData", None, r#""body":"p=a%2C,b""#),
        ("formData", Some("multi"), r#""body":"p=a%2C&p=b""#),
    ] {
        let parameter =
            json!({ "name": "p", "in": location, "type": "array", "collectionFormat": format });
        let path = if location == "path" { "/{p}" } else { "/" };
        let toolkit = toolkit_with(document_with(path, json!({ "parameters": [parameter] }))).await;

        let request = request_of(&toolkit, "x_t", json!({ "p": ["a,", "b"] })).await;

        assert_has(request, &[expected]);
    }
}

#[tokio::test]
async fn an_array_within_an_array_has_its_own_collection_format() {
    let items = json!({ "type": "array", "items": { "type": "integer" } });
    let parameter = json!({
        "name": "p", "in": "query", "type": "array", "collectionFormat": "pipes", "items": items,
    });
    let toolkit = toolkit_with(document_with("/", json!({ "parameters": [parameter] }))).await;

    let request = request_of(&toolkit, "x_t", json!({ "p": [[1, 2], [3]] })).await;

    assert_eq!(request["line"], "POST /v1/?p=1,2%7C3");
}

#[tokio::test]
async fn a_file_among_the_form_data_makes_the_body_multipart() {
    let parameters = json!([
        { "name": "note", "in": "formData", "type": "string" },
        { "name": "photo", "in": "formData", "type": "file", "required": true },
    ]);
    let toolkit = toolkit_with(document_with("/", json!({ "parameters": parameters }))).await;

    let request = request_of(&toolkit, "x_t", json!({ "note": "hi", "photo": "AP8=" })).await;

    assert_eq!(
        parts_of(&request),
        [
            "name=\"note\"\n\nhi",
            "name=\"photo\"; filename=\"photo\"\nContent-Type: application/octet-stream\n\n\0ÿ",
        ]
    );
}

#[tokio::test]
async fn an_operations_own_consumes_replaces_that_of_the_document() {
    let field = json!({ "name": "body", "in": "formData", "type": "string" });
    let text = json!({ "name": "b", "in": "body", "schema": { "type": "string" } });
    for (operation, media_type) in [
        (json!({ "parameters": [field] }), "multipart/form-data"),
        (
            json!({ "parameters": [field], "consumes": [] }),
            "application/x-www-form-urlencoded",
        ),
        (
            json!({ "parameters": [text], "consumes": ["text/csv"] }),
            "text/csv",
        ),
    ] {
        let mut document = document_with("/", operation);
        document["consumes"] = json!(["multipart/form-data"]);
        let toolkit = toolkit_with(document).await;

        let request = request_of(&toolkit, "x_t", json!({ "body": "a" })).await;

        assert_has(&request["headers"]["content-type"], &[media_type]);
    }
}

#[tokio::test]
async fn produces_and_a_shared_response_decide_what_is_asked_for_and_shown() {
    let operation = json!({ "responses": { "200": { "$ref": "#/responses/Dated" } } });
    let mut document = document_with("/", operation);
    document["produces"] = json!(["application/xml", "application/json"]);
    let toolkit = toolkit_with(document).await;

    let output = done(toolkit.execute("x_t", json!({})).await);

    assert_eq!(
        output.structured().unwrap()["headers"]["accept"],
        "application/json, application/xml;q=0.9, */*;q=0.1"
    );
    assert_has(output.content()[1].as_text().unwrap(), &["Date: "]);
}

#[tokio::test]
async fn credentials_follow_the_security_definitions() {
    let document = document_with("/", json!({ "security": [{ "user": [], "key": [] }] }));
    let api = OpenApi::from_value("x", document);
    let toolkit = toolkit_of(api.credential("user", "me:pw").credential("key", "k")).await;

    let request = request_of(&toolkit, "x_t", json!({})).await;

    assert_eq!(request["headers"]["authorization"], "Basic bWU6cHc=");
    assert_eq!(request["headers"]["x-key"], "k");
}

#[tokio::test]
async fn the_server_is_made_of_the_scheme_the_host_and_the_base_path() {
    let mut document = document_with("/pets", json!({}));
    document["schemes"] = json!(["http"]);
    document["host"] = spawn_echo_server().await.replace("http://", "").into();
    document["basePath"] = "/v2/".into();
    let builder = Toolkit::builder().openapi(OpenApi::from_value("x", document));

    let request = request_of(&builder.build().await.unwrap(), "x_t", json!({})).await;

    assert_eq!(request["line"], "POST /v2/pets");
}

#[tokio::test]
async fn https_is_used_wherever_it_is_offered() {
    let mut document = document_with("/pets", json!({}));
    document["schemes"] = json!(["http", "https"]);
    document["host"] = spawn_echo_server().await.replace("http://", "").into();
    let builder = Toolkit::builder().openapi(OpenApi::from_value("x", document));

    let error = error_of(&builder.build().await.unwrap(), "x_t", json!({})).await;

    // The echo server would have answered plain HTTP.
    assert_has(error, &["cannot connect"]);
}

#[tokio::test]
async fn without_a_host_the_server_is_where_the_document_came_from() {
    let mut document = document_with("/pets", json!({}));
    document["basePath"] = "/v2".into();
    let router = axum::Router::new()
        .route("/docs/api.json", axum::routing::get(axum::Json(document)))
        .fallback(async |uri: Uri| axum::Json(json!({ "path": uri.path() })));
    let url = format!("{}/docs/api.json", spawn(router).await);
    let builder = Toolkit::builder().openapi(OpenApi::new("x", url));

    let request = request_of(&builder.build().await.unwrap(), "x_t", json!({})).await;

    assert_eq!(request["path"], "/v2/pets");
}
