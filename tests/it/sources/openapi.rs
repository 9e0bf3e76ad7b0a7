//! How an OpenAPI document is imported, and what is reported when it cannot be.

use axum::routing::get;
use toolnexus::{ClientCredentials, Filter, OpenApi, Toolkit, Value, json};

use super::helpers::{request_of, spawn_echo_server};
use crate::support::{assert_has, closed_port, names, program, run, spawn, spawn_silent, write};

/// Returns a document with `paths`, and with components that the paths can refer to.
pub(super) fn document_with(paths: Value) -> Value {
    let node = json!({
        "type": "object",
        "required": ["id", "name"],
        "properties": {
            "id": { "type": "integer", "readOnly": true },
            "name": { "type": "string", "example": "x" },
            "age": { "type": "integer", "minimum": 0, "exclusiveMinimum": true, "nullable": true },
            "children": { "type": "array", "items": { "$ref": "#/components/schemas/Node" } },
        },
    });
    json!({
        "openapi": "3.0.3",
        "paths": paths,
        "components": {
            "schemas": { "Node": node },
            "parameters": {
                "limit": { "name": "limit", "in": "query", "schema": { "type": "integer" } },
            },
            "securitySchemes": {
                "key": { "type": "apiKey", "in": "query", "name": "k" },
                "user": { "type": "http", "scheme": "basic" },
                "oauth": { "type": "oauth2" },
                "session": { "type": "apiKey", "in": "cookie", "name": "s" },
            },
        },
    })
}

/// Returns an API called `x`, whose document has `paths`.
pub(super) fn api_with(paths: Value) -> OpenApi {
    OpenApi::from_value("x", document_with(paths))
}

/// Returns an operation that needs a body of `media_type`.
pub(super) fn operation_with_body(media_type: &str, schema: &Value) -> Value {
    json!({ "requestBody": { "required": true, "content": { media_type: { "schema": schema } } } })
}

/// Returns the tools of `api`, which send their requests to `/v1/` on the echo server.
pub(super) async fn toolkit_of(api: OpenApi) -> Toolkit {
    let api = api.base_url(format!("{}/v1/", spawn_echo_server().await));
    Toolkit::builder().openapi(api).build().await.unwrap()
}

/// Returns an API with two operations that can be served, `good` and `other`, and four that
/// cannot.
fn partly_broken_api() -> OpenApi {
    let broken_schema = json!({ "name": "p", "in": "query", "schema": { "$ref": "#/none" } });
    api_with(json!({
        "/good": {
            "get": { "operationId": "good", "tags": ["a"] },
            "put": { "operationId": "other", "tags": ["b"] },
        },
        "/refs": {
            "get": { "parameters": [{ "$ref": "other.yaml#/p" }] },
            "put": { "parameters": [broken_schema] },
        },
        "/circle": { "$ref": "#/paths/~1circle" },
        "/odd": { "get": { "parameters": [7] } },
    }))
}

#[tokio::test]
async fn an_operation_that_cannot_be_served_is_skipped_and_reported() {
    let toolkit = toolkit_of(partly_broken_api()).await;

    assert_eq!(names(&toolkit), ["x_good", "x_other"]);
    assert_has(
        toolkit.status()[0].skipped.join("\n"),
        &[
            "`GET /refs`: it refers to `other.yaml`",
            "leads nowhere",
            "a circle",
            "no `name`",
        ],
    );
}

#[tokio::test]
async fn operations_can_be_selected_by_tag() {
    let toolkit = toolkit_of(partly_broken_api().tags(["b"])).await;

    assert_eq!(names(&toolkit), ["x_other"]);
}

#[tokio::test]
async fn operations_can_be_selected_by_name() {
    let toolkit = toolkit_of(partly_broken_api().tools(Filter::only(["oth*"]))).await;

    assert_eq!(names(&toolkit), ["x_other"]);
}

/// Checks that the import of a file with `text` fails with `cause`.
async fn assert_import_fails(text: &str, cause: &str) {
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "api", text);
    let api = OpenApi::new("x", file.to_str().unwrap());

    let error = api.import().await.unwrap_err();

    assert_has(error, &["the API `x`", cause]);
}

#[tokio::test]
async fn a_file_that_is_not_openapi_is_refused() {
    assert_import_fails("{", "is not JSON").await;
    assert_import_fails("{ /* a */ \"b\": 1 }", "is not JSON").await;
    assert_import_fails("a: [", "neither JSON nor YAML").await;
    assert_import_fails("<html>", "no OpenAPI document").await;
    assert_import_fails("swaggerVersion: '1.2'", "no OpenAPI document").await;
}

#[tokio::test]
async fn a_document_without_a_usable_server_is_refused() {
    let no_server = "openapi: 3.0.0\npaths: {/a: {get: {responses: {200: {}}}}}";
    assert_import_fails(no_server, "names no server").await;

    // A document must not be able to read the environment through the URL of its server.
    let variable_in_url =
        "openapi: 3.0.0\nservers: [{url: 'http://h/?${HOME}'}]\npaths: {/a: {get: {}}}";
    assert_import_fails(variable_in_url, "names no server").await;
}

#[tokio::test]
async fn yaml_whose_aliases_expand_exponentially_is_refused() {
    // Each level is a list of nine aliases of the level before.
    let mut yaml = "k0: &k0 [x]\n".to_owned();
    for level in 1..12 {
        let aliases = format!("*k{}, ", level - 1).repeat(9);
        yaml.push_str(&format!("k{level}: &k{level} [{aliases}]\n"));
    }

    assert_import_fails(&yaml, "neither JSON nor YAML").await;
}

#[tokio::test]
async fn yaml_that_nests_too_deep_is_refused() {
    let yaml = format!("a: {}", "[".repeat(100_000));

    assert_import_fails(&yaml, "nests too deep").await;
}

#[tokio::test]
async fn a_credential_for_an_unknown_scheme_is_refused() {
    let api = api_with(json!({})).credential("kye", "k");

    let error = api.import().await.unwrap_err();

    assert_has(error, &["did you mean `key`"]);
}

#[tokio::test]
async fn a_fetched_document_cannot_send_a_secret_to_another_origin() {
    let mut document = document_with(json!({ "/a": { "get": {} } }));
    document["servers"] = json!([{ "url": spawn_echo_server().await }]);
    let document_url = spawn(axum::Router::new().fallback(get(axum::Json(document)))).await;
    let api = OpenApi::new("x", document_url);

    let without_secret = api.import().await.unwrap();
    assert_eq!(without_secret.tools.len(), 1);

    let with_secret = api.header("X-Key", "k").import().await;
    assert_has(with_secret.unwrap_err(), &["is sent no secret"]);
}

#[tokio::test]
async fn a_filter_that_matches_no_operation_gets_a_warning_with_the_near_name() {
    let api = api_with(json!({ "/pets": { "delete": { "operationId": "deletePets" } } }));

    let toolkit = toolkit_of(api.tools(Filter::all().except(["deletePet"]))).await;

    let warnings = toolkit.status().remove(0).warnings;
    assert_has(
        warnings.concat(),
        &["`deletePet`, which matches nothing", "`deletePets`"],
    );
}

#[tokio::test]
async fn operations_whose_names_clash_can_all_be_called() {
    let toolkit = toolkit_of(api_with(json!({
        "/a": { "get": { "operationId": "get.it" }, "put": { "operationId": "get.it" } },
        "/b": { "get": { "operationId": "get it" } },
        "/c/{id}": { "get": {} },
        "/c/id": { "get": {} },
        "/d": { "get": { "operationId": "查询" }, "put": { "operationId": "更新" } },
        "/e": { "get": { "operationId": "get_it_put_a" } },
    })))
    .await;

    for (name, arguments, line) in [
        ("x_get_it", json!({}), "GET /v1/a"),
        ("x_get_it_put_a_2", json!({}), "PUT /v1/a"),
        ("x_get_it_get_b", json!({}), "GET /v1/b"),
        ("x_get_c_id", json!({ "id": 1 }), "GET /v1/c/1"),
        ("x_get_c_id_2", json!({}), "GET /v1/c/id"),
        ("x___", json!({}), "GET /v1/d"),
        ("x____put_d", json!({}), "PUT /v1/d"),
        ("x_get_it_put_a", json!({}), "GET /v1/e"),
    ] {
        assert_eq!(request_of(&toolkit, name, arguments).await["line"], line);
    }
    let warnings = toolkit.status().remove(0).warnings;
    assert_has(warnings.concat(), &["`GET /b` as `x_get_it_get_b`"]);
}

#[tokio::test]
async fn every_kind_of_path_and_method_gives_a_tool() {
    let mut document = document_with(json!({
        "/a": { "trace": {}, "additionalOperations": { "COPY": {} } },
        "no/slash": { "get": { "operationId": "" } },
        "/b#variant": { "get": { "operationId": "variant" } },
        "x-note": { "get": {} },
    }));
    document["x-ms-paths"] = json!({ "/c?comp=list": { "get": { "operationId": "list" } } });
    let toolkit = toolkit_of(OpenApi::from_value("x", document)).await;

    assert_eq!(names(&toolkit).len(), 5);
    for (name, line) in [
        ("x_trace_a", "TRACE /v1/a"),
        ("x_copy_a", "COPY /v1/a"),
        ("x_get_no_slash", "GET /v1/no/slash"),
        ("x_variant", "GET /v1/b"),
        ("x_list", "GET /v1/c?comp=list"),
    ] {
        assert_eq!(request_of(&toolkit, name, json!({})).await["line"], line);
    }
}

#[tokio::test]
async fn a_document_without_operations_gets_a_warning() {
    let imported = api_with(json!({})).import().await.unwrap();

    assert_has(imported.warnings.concat(), &["has no operations"]);
}

#[tokio::test]
async fn yaml_may_have_merges_repeated_keys_tags_and_flow_style() {
    let block = "
openapi: 3.1
x-shared: &shared { in: query, name: old }
paths:
  /a:
    get:
      operationId: first
      operationId: !custom t
      parameters: [{ name: p, <<: *shared }]
      responses: { 200: {} }
";
    let flow = "{openapi: 3.0.0, paths: {/a: {get: {operationId: t, \
                parameters: [{name: p, in: query},],}}}}";
    for text in [block, flow] {
        let folder = tempfile::tempdir().unwrap();
        let file = write(folder.path(), "api", text);
        let toolkit = toolkit_of(OpenApi::new("x", file.to_str().unwrap())).await;

        let request = request_of(&toolkit, "x_t", json!({ "p": 1 })).await;

        assert_eq!(request["line"], "GET /v1/a?p=1");
    }
}

#[tokio::test]
async fn by_default_an_operation_times_out_after_30_seconds() {
    let folder = tempfile::tempdir().unwrap();
    let document = document_with(json!({ "/a": { "get": { "operationId": "a" } } }));
    let file = write(folder.path(), "api.json", document.to_string());
    let api = json!({ "document": file, "baseUrl": spawn_silent().await });
    let config = json!({ "toolnexus": { "openapi": { "x": api } } });
    let toolkit = Toolkit::builder().config(config).build().await.unwrap();

    let outcome = toolkit.execute("x_a", json!({})).await;

    assert_has(outcome.text(), &["30s"]);
}

#[tokio::test]
async fn check_and_the_log_say_why_an_operation_is_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let document = document_with(json!({ "/odd": { "get": { "parameters": [7] } } }));
    write(folder.path(), "api.json", document.to_string());
    let api = json!({ "document": "api.json", "baseUrl": closed_port() });
    let config = json!({ "toolnexus": { "openapi": { "x": api } } });
    write(folder.path(), "mcp.json", config.to_string());

    let checked = run(&mut program(folder.path(), &["check"]), "").await;
    let listed = run(&mut program(folder.path(), &["tools"]), "").await;

    for said in [checked.stdout, listed.stderr] {
        assert_has(said, &["`GET /odd`", "no `name`"]);
    }
}

#[tokio::test]
async fn a_credential_goes_to_another_origin_only_once_that_is_the_base_url() {
    let server = spawn_echo_server().await;
    let mut document = document_with(json!({ "/a": { "get": { "security": [{ "key": [] }] } } }));
    document["servers"] = json!([{ "url": server }]);
    let document_url = spawn(axum::Router::new().fallback(get(axum::Json(document)))).await;
    let api = OpenApi::new("x", document_url);
    let with_key = api.clone().credential("key", "1");
    let with_client = api.client_credentials("oauth", ClientCredentials::new("me", "secret"));

    for api in [&with_key, &with_client] {
        assert_has(api.import().await.unwrap_err(), &["is sent no secret"]);
    }

    let builder = Toolkit::builder().openapi(with_key.base_url(server));
    let request = request_of(&builder.build().await.unwrap(), "x_get_a", json!({})).await;
    assert_eq!(request["line"], "GET /a?k=1");
}
