//! The requests that the tools of an OpenAPI document send: parameters, bodies and credentials.

use toolnexus::{OpenApi, Toolkit, Value, json};

use super::helpers::{error_of, request_of, spawn_echo_server};
use super::openapi::{api_with, document_with, operation_with_body, toolkit_of};
use crate::support::{assert_has, names, write};

/// Returns a toolkit whose tool `x_t` has one parameter `p`, in the given location and style.
async fn toolkit_with_parameter(location: &str, style: &str, explode: bool) -> Toolkit {
    let path = if location == "path" { "/{p}" } else { "/" };
    let parameter = json!({ "name": "p", "in": location, "style": style, "explode": explode });
    let operation = json!({ "operationId": "t", "parameters": [parameter] });
    toolkit_of(api_with(json!({ path: { "get": operation } }))).await
}

#[tokio::test]
async fn a_path_parameter_is_serialized_in_its_style() {
    let list = json!(["a", "b c"]);
    let object = json!({ "R": 1, "G": 2 });
    for (style, explode, value, segment) in [
        ("simple", false, &list, "a,b%20c"),
        ("simple", true, &object, "R=1,G=2"),
        ("label", true, &list, ".a.b%20c"),
        ("matrix", false, &object, ";p=R,1,G,2"),
        ("matrix", true, &list, ";p=a;p=b%20c"),
    ] {
        let toolkit = toolkit_with_parameter("path", style, explode).await;

        let request = request_of(&toolkit, "x_t", json!({ "p": value })).await;

        assert_eq!(request["line"], format!("GET /v1/{segment}"));
    }
}

#[tokio::test]
async fn a_query_parameter_is_serialized_in_its_style() {
    let list = json!(["a", "b c"]);
    let object = json!({ "R": 1, "G": 2 });
    for (style, explode, value, query) in [
        ("form", true, &list, "p=a&p=b%20c"),
        ("form", true, &object, "R=1&G=2"),
        ("form", false, &list, "p=a,b%20c"),
        ("spaceDelimited", false, &list, "p=a%20b%20c"),
        ("pipeDelimited", false, &list, "p=a%7Cb%20c"),
        ("deepObject", true, &object, "p%5BR%5D=1&p%5BG%5D=2"),
    ] {
        let toolkit = toolkit_with_parameter("query", style, explode).await;

        let request = request_of(&toolkit, "x_t", json!({ "p": value })).await;

        assert_eq!(request["line"], format!("GET /v1/?{query}"));
    }
}

#[tokio::test]
async fn a_header_parameter_is_not_percent_encoded() {
    let toolkit = toolkit_with_parameter("header", "simple", false).await;

    let request = request_of(&toolkit, "x_t", json!({ "p": ["a", "b c"] })).await;

    assert_eq!(request["headers"]["p"], "a,b c");
}

#[tokio::test]
async fn a_line_break_in_a_header_parameter_is_refused() {
    let toolkit = toolkit_with_parameter("header", "simple", false).await;

    let error = error_of(&toolkit, "x_t", json!({ "p": "a\r\nX: y" })).await;

    assert_has(error, &["line break"]);
}

#[tokio::test]
async fn a_cookie_parameter_is_percent_encoded() {
    let toolkit = toolkit_with_parameter("cookie", "form", false).await;

    let request = request_of(&toolkit, "x_t", json!({ "p": ["a", "b c"] })).await;

    assert_eq!(request["headers"]["cookie"], "p=a,b%20c");
}

/// Returns the tools of three operations without ids, whose bodies are JSON, CSV and a form.
async fn toolkit_of_nodes() -> Toolkit {
    let node = json!({ "$ref": "#/components/schemas/Node" });
    let api = api_with(json!({
        "/nodes": {
            "parameters": [{ "$ref": "#/components/parameters/limit" }],
            "post": operation_with_body("application/json", &node),
            "put": operation_with_body("text/csv", &json!({})),
        },
        "/nodes/{name}": {
            "parameters": [{ "name": "name", "in": "path" }],
            "put": operation_with_body("application/x-www-form-urlencoded", &node),
        },
    }));
    toolkit_of(api).await
}

/// Returns arguments for `x_post_nodes`: the parameter `limit`, and a tree with `grandchild`.
fn limit_and_tree(grandchild: Value) -> Value {
    json!({
        "limit": 5,
        "name": "a",
        "age": null,
        "children": [{ "name": "b", "children": [grandchild] }],
    })
}

#[tokio::test]
async fn an_operation_without_an_id_is_named_after_its_method_and_path() {
    let toolkit = toolkit_of_nodes().await;

    assert_eq!(
        names(&toolkit),
        ["x_post_nodes", "x_put_nodes", "x_put_nodes_name"]
    );
}

#[tokio::test]
async fn arguments_are_divided_between_the_parameters_and_a_json_body() {
    let toolkit = toolkit_of_nodes().await;
    let arguments = limit_and_tree(json!({ "name": "c" }));

    let request = request_of(&toolkit, "x_post_nodes", arguments).await;

    assert_eq!(request["line"], "POST /v1/nodes?limit=5");
    assert_eq!(
        request["body"],
        r#"{"name":"a","age":null,"children":[{"name":"b","children":[{"name":"c"}]}]}"#
    );
}

#[tokio::test]
async fn a_recursive_body_is_validated_at_any_depth() {
    let toolkit = toolkit_of_nodes().await;
    let arguments = limit_and_tree(json!({ "name": "c", "age": 0 }));

    let error = error_of(&toolkit, "x_post_nodes", arguments).await;

    assert_has(error, &["argument `children.0.children.0.age`"]);
}

#[tokio::test]
async fn a_misspelt_argument_is_refused_with_a_suggestion() {
    let toolkit = toolkit_of_nodes().await;

    let error = error_of(&toolkit, "x_post_nodes", json!({ "name": "a", "limti": 1 })).await;

    assert_has(error, &["did you mean `limit`"]);
}

#[tokio::test]
async fn a_text_body_is_sent_as_it_is() {
    let toolkit = toolkit_of_nodes().await;

    let request = request_of(&toolkit, "x_put_nodes", json!({ "body": "a,b" })).await;

    assert_eq!(request["headers"]["content-type"], "text/csv");
    assert_eq!(request["body"], "a,b");
}

#[tokio::test]
async fn a_body_that_shares_a_name_with_a_parameter_is_the_argument_body() {
    let toolkit = toolkit_of_nodes().await;
    let arguments = json!({ "name": "old", "body": { "name": "n w" } });

    let request = request_of(&toolkit, "x_put_nodes_name", arguments).await;

    assert_eq!(request["line"], "PUT /v1/nodes/old");
    assert_eq!(request["body"], "name=n%20w");
}

/// Returns the tools of an API that has credentials for each scheme but `session`.
async fn toolkit_with_credentials() -> Toolkit {
    let key_and_user = json!([{ "key": [], "user": [] }]);
    let mut document = document_with(json!({
        "/usual": { "get": {} },
        "/open": { "get": { "security": [] } },
        "/either": { "get": { "security": [{ "session": [] }, { "oauth": ["read"] }] } },
        "/status/401": { "get": { "security": key_and_user } },
    }));
    document["security"] = key_and_user;
    let api = OpenApi::from_value("x", document)
        .base_url(spawn_echo_server().await)
        .credential("key", "k&y-secret")
        .credential("user", "me:pw")
        .credential("oauth", "token");
    Toolkit::builder().openapi(api).build().await.unwrap()
}

#[tokio::test]
async fn a_credential_goes_only_where_its_scheme_is_asked_for() {
    let toolkit = toolkit_with_credentials().await;

    let usual = request_of(&toolkit, "x_get_usual", json!({})).await;
    assert_eq!(usual["line"], "GET /usual?k=k%26y-secret");
    assert_eq!(usual["headers"]["authorization"], "Basic bWU6cHc=");

    let open = request_of(&toolkit, "x_get_open", json!({})).await;
    assert_eq!(open["line"], "GET /open");
    assert_eq!(open["headers"].get("authorization"), None);

    let either = request_of(&toolkit, "x_get_either", json!({})).await;
    assert_eq!(either["line"], "GET /either");
    assert_eq!(either["headers"]["authorization"], "Bearer token");
}

#[tokio::test]
async fn credentials_are_redacted_from_an_error() {
    let toolkit = toolkit_with_credentials().await;

    let error = error_of(&toolkit, "x_get_status_401", json!({})).await;

    assert_has(error, &["?k=***", r#""authorization":"***""#]);
}

#[tokio::test]
async fn a_credential_in_a_cookie_is_not_percent_encoded() {
    let operation = json!({ "operationId": "t", "security": [{ "session": [] }] });
    let api = api_with(json!({ "/": { "get": operation } })).credential("session", "ab+c/d==");
    let toolkit = toolkit_of(api).await;

    let request = request_of(&toolkit, "x_t", json!({})).await;

    assert_eq!(request["headers"]["cookie"], "s=ab+c/d==");
}

#[tokio::test]
async fn a_repeated_path_parameter_with_a_bound_beyond_i64_can_be_used() {
    // The minimum is `i64::MIN` as JavaScript rounds it, which no longer fits in an `i64`.
    let document = "
openapi: 3.0.3
paths:
  /{n}/of/{n}:
    get:
      operationId: t
      parameters:
        - name: n
          in: path
          schema:
            minimum: -9223372036854776000
";
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "api.yaml", document);
    let toolkit = toolkit_of(OpenApi::new("x", file.to_str().unwrap())).await;

    let request = request_of(&toolkit, "x_t", json!({ "n": 7 })).await;

    assert_eq!(request["line"], "GET /v1/7/of/7");
}

#[tokio::test]
async fn a_deep_object_in_the_query_has_brackets_at_every_level() {
    let toolkit = toolkit_with_parameter("query", "deepObject", true).await;

    let value = json!({ "a": { "b]": [1, { "c": "&" }] } });
    let request = request_of(&toolkit, "x_t", json!({ "p": value })).await;

    let expected = "p[a][b%5D][0]=1&p[a][b%5D][1][c]=%26";
    let expected = expected.replace('[', "%5B").replace(']', "%5D");
    assert_eq!(request["line"], format!("GET /v1/?{expected}"));
}

#[tokio::test]
async fn a_parameter_with_content_is_json_only_if_its_media_type_is() {
    let with_content = |name: &str, location: &str, media_type: &str| {
        let content = json!({ media_type: {} });
        json!({ "name": name, "in": location, "content": content })
    };
    let parameters = [
        with_content("json", "query", "application/json"),
        with_content("text", "query", "text/plain"),
        with_content("rest", "querystring", "application/x-www-form-urlencoded"),
    ];
    let toolkit = toolkit_of(api_with(
        json!({ "/a": { "get": { "parameters": parameters } } }),
    ))
    .await;

    let arguments = json!({ "json": "a", "text": "b", "rest": { "c": 1 } });
    let request = request_of(&toolkit, "x_get_a", arguments).await;

    assert_eq!(request["line"], "GET /v1/a?json=%22a%22&text=b&c=1");
}

#[tokio::test]
async fn the_path_decides_which_path_parameters_are_required() {
    let unused = json!({ "name": "unused", "in": "path", "required": true });
    let paths =
        json!({ "/{undeclared}": { "get": { "operationId": "t", "parameters": [unused] } } });
    let toolkit = toolkit_of(api_with(paths)).await;

    let request = request_of(&toolkit, "x_t", json!({ "undeclared": "a" })).await;

    assert_eq!(request["line"], "GET /v1/a");
    let schema = toolkit.get("x_t").unwrap().spec().input_schema().clone();
    assert_eq!(schema["properties"].get("unused"), None);
}

#[tokio::test]
async fn a_parameter_that_the_program_sets_is_no_argument() {
    let mut parameters = vec![json!({ "name": "k", "in": "query" })];
    for name in [
        "Accept",
        "Authorization",
        "Content-Type",
        "Host",
        "X-Own",
        "X-Free",
    ] {
        parameters.push(json!({ "name": name, "in": "header" }));
    }
    let operation = json!({ "parameters": parameters, "security": [{ "key": [] }] });
    let api = api_with(json!({ "/a": { "get": operation } }));

    let toolkit = toolkit_of(api.credential("key", "1").header("X-Own", "2")).await;

    let tool = toolkit.get("x_get_a").unwrap();
    let arguments = tool.spec().input_schema()["properties"]
        .as_object()
        .unwrap();
    assert_eq!(Vec::from_iter(arguments.keys()), ["X-Free"]);
}

#[tokio::test]
async fn accept_lists_the_media_types_of_the_successful_responses_with_json_first() {
    let responses = json!({
        "200": { "content": { "text/csv": {} } },
        "202": { "content": { "application/json": {} } },
        "404": { "content": { "text/html": {} } },
    });
    let paths = json!({ "/a": { "get": { "responses": responses } } });
    let toolkit = toolkit_of(api_with(paths)).await;

    let request = request_of(&toolkit, "x_get_a", json!({})).await;

    assert_eq!(
        request["headers"]["accept"],
        "application/json, text/csv;q=0.9, */*;q=0.1"
    );
}

#[tokio::test]
async fn the_credential_for_http_bearer_another_flow_or_openid_connect_is_a_bearer_token() {
    for scheme in [
        json!({ "type": "http", "scheme": "bearer" }),
        json!({ "type": "oauth2", "flows": { "authorizationCode": { "tokenUrl": "/token" } } }),
        json!({ "type": "openIdConnect" }),
    ] {
        let mut document = document_with(json!({ "/a": { "get": {} } }));
        document["security"] = json!([{ "login": [] }]);
        document["components"]["securitySchemes"]["login"] = scheme.clone();
        let api = OpenApi::from_value("x", document).credential("login", "a:b");

        let request = request_of(&toolkit_of(api).await, "x_get_a", json!({})).await;

        assert_eq!(
            request["headers"]["authorization"], "Bearer a:b",
            "{scheme}"
        );
    }
}
