//! Documents that refer to other files, on disk and on a server.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse as _, Redirect};
use tempfile::TempDir;
use toolnexus::{Imported, Limits, OpenApi, Toolkit, Value, json};

use super::helpers::{done, error_of, request_of};
use super::openapi::{api_with, document_with, toolkit_of};
use crate::support::{assert_has, closed_port, spawn, wait_until, write};

/// A document in which each kind of object is in a file of its own.
const FILES: [(&str, &str); 11] = [
    (
        "api.yaml",
        "openapi: 3.0.3\npaths: {$ref: paths/index.yaml}\ncomponents: {$ref: components.yaml}",
    ),
    (
        "components.yaml",
        "schemas: {$ref: schemas/index.yaml}\nsecuritySchemes: {key: {$ref: key.json}}",
    ),
    ("key.json", r#"{"type":"apiKey","in":"query","name":"k"}"#),
    (
        "paths/index.yaml",
        "/pets: {$ref: pets/item.yaml, parameters: [{$ref: '../shared.yaml#/a~1b%20c'}]}",
    ),
    ("paths/pets/item.yaml", "post: {$ref: ./op.json}"),
    (
        "paths/pets/op.json",
        r#"{
            "operationId": "add",
            "security": [{ "key": [] }],
            "requestBody": { "$ref": "../../shared.yaml#/body" },
            "responses": { "default": { "$ref": "..\\..\\reply.yaml" } },
            "x-code": { "$ref": "absent.yaml" }
        }"#,
    ),
    ("reply.yaml", "headers: {Date: {}}"),
    (
        "shared.yaml",
        "
a/b c: {name: limit, in: query, schema: {$ref: '#/count'}}
count: {type: integer}
body:
  content:
    application/json:
      schema: {$ref: 'api.yaml#/components/schemas/Pet'}
      example: {$ref: absent.yaml}
",
    ),
    ("schemas/index.yaml", "Pet: {$ref: 'my%20pet.yaml'}"),
    (
        "schemas/my pet.yaml",
        "properties: {name: {type: string}, example: {$ref: é.yaml}}",
    ),
    (
        "schemas/é.yaml",
        "properties: {pet: {$ref: ../schemas/my pet.yaml}}",
    ),
];

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        write(folder.path(), path, text);
    }
    folder
}

fn api_at(path: &Path) -> OpenApi {
    OpenApi::new("x", path.to_str().unwrap())
}

/// Serves [`FILES`] under `/docs/`, and a redirect to the document at `/latest`.
async fn serve_files() -> String {
    let serve = async |uri: Uri| {
        let path = uri.path().replace("%20", " ").replace("%C3%A9", "é");
        match FILES
            .iter()
            .find(|(name, _)| path == format!("/docs/{name}"))
        {
            Some((_, text)) => text.into_response(),
            None if path == "/latest" => Redirect::to("/docs/api.yaml").into_response(),
            // This would fail the import, so no file may be asked for that is not needed.
            None => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    };
    spawn(axum::Router::new().fallback(serve)).await
}

async fn assert_all_files_are_used(api: OpenApi) {
    let toolkit = toolkit_of(api.credential("key", "1")).await;

    let arguments = json!({ "limit": 5, "name": "a", "example": { "pet": { "name": "b" } } });
    let output = done(toolkit.execute("x_add", arguments).await);
    let request = output.structured().unwrap();
    assert_eq!(request["line"], "POST /v1/pets?limit=5&k=1");
    assert_eq!(
        request["body"],
        r#"{"name":"a","example":{"pet":{"name":"b"}}}"#
    );
    assert_has(output.content()[1].as_text().unwrap(), &["Date: "]);

    let wrong = json!({ "limit": "many", "example": { "pet": { "name": 7 } } });
    let error = error_of(&toolkit, "x_add", wrong).await;
    assert_has(error, &["argument `limit`", "argument `example.pet.name`"]);
}

#[tokio::test]
async fn references_are_followed_from_the_file_that_holds_them() {
    let folder = folder_with(&FILES);

    assert_all_files_are_used(api_at(&folder.path().join("api.yaml"))).await;
}

#[tokio::test]
async fn references_are_followed_on_the_origin_of_a_fetched_document() {
    let url = format!("{}/latest", serve_files().await);

    assert_all_files_are_used(OpenApi::new("x", url)).await;
}

/// A document with one good operation, and one that is the target of `reference`.
fn referring_to(reference: &str) -> Value {
    document_with(json!({ "/a": { "get": {}, "post": { "$ref": reference } } }))
}

async fn import(api: OpenApi) -> Imported {
    api.base_url(closed_port()).import().await.unwrap()
}

/// Imports a document in the subfolder `api` of `folder`, and returns why its operation is skipped.
async fn refusal_in(folder: &TempDir, reference: &str) -> String {
    let file = write(
        folder.path(),
        "api/api.json",
        referring_to(reference).to_string(),
    );

    let imported = import(api_at(&file)).await;

    assert_eq!(imported.tools.len(), 1, "{reference}");
    imported.skipped.concat()
}

#[tokio::test]
async fn a_file_outside_the_documents_folder_is_refused_by_name() {
    let folder = folder_with(&[("op.json", "{}"), ("api-2/op.json", "{}")]);
    let absolute = folder.path().join("op.json").display().to_string();

    for reference in [
        "../op.json",
        "../api-2/op.json",
        "%2e%2e/op.json",
        "..%2Fop.json",
        &absolute,
        &format!("file://{absolute}"),
        &format!("{}/op.json", closed_port()),
    ] {
        let refusal = refusal_in(&folder, reference).await;

        assert_has(refusal, &["`POST /a`", "op.json`", "outside the folder"]);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_symlink_is_followed_only_if_it_stays_in_the_folder() {
    use std::os::unix::fs::symlink;

    let folder = folder_with(&[("op.json", "{}"), ("api/real/op.json", "{}")]);
    symlink("../op.json", folder.path().join("api/out.json")).unwrap();
    symlink("..", folder.path().join("api/up")).unwrap();
    symlink("real", folder.path().join("api/in")).unwrap();

    for reference in ["out.json", "up/op.json"] {
        let refusal = refusal_in(&folder, reference).await;
        assert_has(refusal, &[reference, "outside the folder"]);
    }
    let file = write(
        folder.path(),
        "api/api.json",
        referring_to("in/op.json").to_string(),
    );
    assert_eq!(import(api_at(&file)).await.tools.len(), 2);
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_named_with_the_cause() {
    let folder = folder_with(&[
        ("api/broken.json", "{ \"a\": "),
        ("api/page.html", "<html></html>"),
        ("api/a.yaml", "$ref: b.yaml"),
        ("api/b.yaml", "$ref: a.yaml"),
        ("api/folder/c.yaml", "summary: text"),
    ]);

    for (reference, pieces) in [
        ("absent.json", ["`absent.json`", "cannot be read"]),
        ("broken.json", ["`broken.json`", "is not JSON"]),
        ("page.html", ["`page.html`", "holds no object"]),
        ("folder", ["`folder`", "not a regular file"]),
        ("a.yaml", [".yaml`", "circle"]),
        ("folder/c.yaml#/d", ["`folder/c.yaml#/d`", "leads nowhere"]),
        ("folder/c.yaml#/summary", ["`POST /a`", "no object"]),
    ] {
        assert_has(refusal_in(&folder, reference).await, &pieces);
    }
}

async fn serve_document(document: Value) -> String {
    let route = axum::routing::get(axum::Json(document));
    spawn(axum::Router::new().route("/", route)).await
}

#[tokio::test]
async fn a_fetched_document_reaches_neither_another_origin_nor_the_disk() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let count = async move || counted.fetch_add(1, Ordering::SeqCst).to_string();
    let other = spawn(axum::Router::new().fallback(count)).await;
    let folder = folder_with(&[("op.json", "{}")]);

    for reference in [
        format!("{other}/op.json"),
        format!("{}/op.json", other.trim_start_matches("http:")),
        format!("file://{}/op.json", folder.path().display()),
    ] {
        let url = serve_document(referring_to(&reference)).await;

        let imported = import(OpenApi::new("x", url)).await;

        assert_has(
            imported.skipped.concat(),
            &["op.json`", "not on the origin"],
        );
    }
    assert_eq!(requests.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn a_file_that_the_server_lacks_costs_only_its_operation() {
    let url = serve_document(referring_to("op.json")).await;

    let imported = import(OpenApi::new("x", url)).await;

    assert_has(imported.skipped.concat(), &["`op.json`", "HTTP 404"]);
}

#[tokio::test]
async fn a_file_that_the_server_cannot_give_now_fails_the_import() {
    let document = axum::routing::get(axum::Json(referring_to("op.json")));
    let router = axum::Router::new().route("/", document);
    let url = spawn(router.fallback(StatusCode::SERVICE_UNAVAILABLE)).await;

    let error = OpenApi::new("x", url).import().await.unwrap_err();

    assert_has(error, &["`op.json`", "HTTP 503"]);
}

#[tokio::test]
async fn the_apis_headers_go_with_the_request_for_each_file() {
    let serve = async |uri: Uri, headers: HeaderMap| match uri.path() {
        _ if !headers.contains_key("x-key") => StatusCode::UNAUTHORIZED.into_response(),
        "/" => axum::Json(referring_to("op.json")).into_response(),
        _ => "{}".into_response(),
    };
    let url = spawn(axum::Router::new().fallback(serve)).await;

    let imported = OpenApi::new("x", url).header("X-Key", "k").import().await;

    assert_eq!(imported.unwrap().tools.len(), 2);
}

/// Returns the error of the API at `location` under `limits`.
async fn error_within(limits: Limits, location: &str) -> String {
    let api = OpenApi::new("x", location).base_url(closed_port());
    let toolkit = Toolkit::builder().limits(limits).openapi(api).build().await;
    toolkit.unwrap().status().remove(0).error.unwrap()
}

#[tokio::test]
async fn a_server_that_refers_on_without_end_meets_the_limit_on_files() {
    let serve = async |uri: Uri| match uri.path() {
        "/" => axum::Json(referring_to("a/op.json")),
        _ => axum::Json(json!({ "requestBody": { "$ref": "a/op.json" } })),
    };
    let url = spawn(axum::Router::new().fallback(serve)).await;
    let mut limits = Limits::default();
    limits.document_files = 20;

    let error = error_within(limits, &url).await;

    assert_has(error, &["20 files", "`toolnexus.limits.documentFiles`"]);
}

#[tokio::test]
async fn the_files_of_a_document_share_one_limit_on_bytes() {
    let folder = folder_with(&FILES);
    let mut limits = Limits::default();
    limits.document_bytes = FILES.iter().map(|(_, text)| text.len()).sum::<usize>() - 1;

    for location in [
        folder.path().join("api.yaml").display().to_string(),
        format!("{}/latest", serve_files().await),
    ] {
        let error = error_within(limits.clone(), &location).await;

        assert_has(error, &["`toolnexus.limits.documentBytes`"]);
    }
}

#[tokio::test]
async fn a_broken_reference_in_a_response_is_only_a_warning() {
    let responses = json!({ "200": { "$ref": "#/gone" } });

    let imported = import(api_with(
        json!({ "/a": { "get": { "responses": responses } } }),
    ))
    .await;

    assert_eq!(imported.tools.len(), 1);
    assert_has(imported.warnings.concat(), &["`#/gone` leads nowhere"]);
}

#[tokio::test]
async fn a_schema_is_found_by_its_id_its_anchor_or_the_nearest_defs() {
    let schema = json!({
        "$defs": { "Flag": { "type": "boolean" } },
        "properties": {
            "id": { "$ref": "https://schemas.example/count" },
            "anchor": { "$ref": "#word" },
            "defs": { "$ref": "#/$defs/Flag" },
        },
    });
    let operation = super::openapi::operation_with_body("application/json", &schema);
    let mut document = document_with(json!({ "/a": { "post": operation } }));
    document["components"]["schemas"] = json!({
        "Count": { "$id": "https://schemas.example/count", "type": "integer" },
        "Word": { "$anchor": "word", "type": "string" },
    });
    let toolkit = toolkit_of(OpenApi::from_value("x", document)).await;

    let right = json!({ "id": 1, "anchor": "a", "defs": true });
    let request = request_of(&toolkit, "x_post_a", right.clone()).await;
    let wrong = json!({ "id": [], "anchor": [], "defs": [] });
    let error = error_of(&toolkit, "x_post_a", wrong).await;

    assert_eq!(request["body"], right.to_string());
    assert_has(error, &["\"integer\"", "\"string\"", "\"boolean\""]);
}

#[tokio::test]
async fn the_import_is_tried_again_while_the_server_answers_429_or_5xx() {
    let requests = Arc::new(AtomicUsize::new(0));
    let file = async move || match requests.fetch_add(1, Ordering::SeqCst) {
        0 => StatusCode::TOO_MANY_REQUESTS.into_response(),
        1 => StatusCode::BAD_GATEWAY.into_response(),
        _ => "{}".into_response(),
    };
    let document = axum::routing::get(axum::Json(referring_to("op.json")));
    let url = spawn(axum::Router::new().route("/", document).fallback(file)).await;

    let toolkit = toolkit_of(OpenApi::new("x", url)).await;

    wait_until(async || toolkit.tools().len() == 2).await;
}

#[tokio::test]
async fn the_import_is_tried_again_if_the_server_gives_no_answer() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let document = document_with(json!({ "/a": { "get": {} } }));
    let router = axum::Router::new().fallback(axum::Json(document));
    tokio::spawn(async move {
        drop(listener.accept().await);
        axum::serve(listener, router).await
    });

    let toolkit = toolkit_of(OpenApi::new("x", url)).await;

    wait_until(async || toolkit.tools().len() == 1).await;
}

#[tokio::test]
async fn a_document_that_is_given_as_a_value_reaches_no_file_and_no_server() {
    let folder = folder_with(&[("op.json", "{}")]);

    for reference in [
        format!("file://{}/op.json", folder.path().display()),
        serve_document(json!({})).await,
    ] {
        let imported = import(OpenApi::from_value("x", referring_to(&reference))).await;

        assert_eq!(imported.tools.len(), 1, "{reference}");
        assert_has(imported.skipped.concat(), &["given as a value"]);
    }
}

#[tokio::test]
async fn the_limit_on_files_counts_those_that_the_document_refers_to() {
    let folder = folder_with(&FILES);
    let referred = FILES.len() - 1;

    for (limit, tools) in [(referred, 1), (referred - 1, 0)] {
        let mut limits = Limits::default();
        limits.document_files = limit;
        let api = api_at(&folder.path().join("api.yaml")).base_url(closed_port());

        let toolkit = Toolkit::builder().limits(limits).openapi(api).build().await;

        assert_eq!(toolkit.unwrap().tools().len(), tools, "{limit}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_import_is_tried_again_after_a_refused_connection() {
    // Linux refuses connections to a port that is bound but does not listen yet.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let toolkit = toolkit_of(OpenApi::new("x", url)).await;
    wait_until(async || toolkit.status()[0].error.is_some()).await;

    let document = document_with(json!({ "/a": { "get": {} } }));
    let router = axum::Router::new().fallback(axum::Json(document));
    let listener = socket.listen(16).unwrap();
    tokio::spawn(async { axum::serve(listener, router).await });

    wait_until(async || toolkit.tools().len() == 1).await;
}
