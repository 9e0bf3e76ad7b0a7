//! OpenAPI documents.

use toolnexus::{Filter, OpenApi, Toolkit, Value, json};

use super::{echo, failed, sent};
use crate::support::{assert_has, names, spawn, write};

fn document(paths: Value) -> Value {
    let node = json!({ "type": "object", "required": ["id", "name"], "properties": {
        "id": { "type": "integer", "readOnly": true },
        "name": { "type": "string", "example": "x" },
        "age": { "type": "integer", "minimum": 0, "exclusiveMinimum": true, "nullable": true },
        "children": { "type": "array", "items": { "$ref": "#/components/schemas/Node" } },
    } });
    let schemes = json!({
        "key": { "type": "apiKey", "in": "query", "name": "k" }, "user": { "type": "http", "scheme": "basic" },
        "oauth": { "type": "oauth2" }, "session": { "type": "apiKey", "in": "cookie", "name": "s" },
    });
    let limit = json!({ "name": "limit", "in": "query", "schema": { "type": "integer" } });
    json!({ "openapi": "3.0.3", "paths": paths, "components": { "schemas": { "Node": node }, "parameters": { "limit": limit }, "securitySchemes": schemes } })
}

async fn serving(api: OpenApi) -> Toolkit {
    Toolkit::builder()
        .openapi(api.base_url(format!("{}/v1/", echo().await)))
        .build()
        .await
        .unwrap()
}

#[tokio::test]
async fn each_style_of_parameter_is_spelt_as_the_specification_has_it() {
    let (list, object) = (json!(["a", "b c"]), json!({ "R": 1, "G": 2 }));
    for (place, style, explode, value, expected) in [
        ("path", "simple", false, &list, "/a,b%20c"),
        ("path", "simple", true, &object, "/R=1,G=2"),
        ("path", "label", true, &list, "/.a.b%20c"),
        ("path", "matrix", false, &object, "/;p=R,1,G,2"),
        ("path", "matrix", true, &list, "/;p=a;p=b%20c"),
        ("query", "form", true, &list, "/?p=a&p=b%20c"),
        ("query", "form", true, &object, "/?R=1&G=2"),
        ("query", "form", false, &list, "/?p=a,b%20c"),
        ("query", "spaceDelimited", false, &list, "/?p=a%20b%20c"),
        ("query", "pipeDelimited", false, &list, "/?p=a%7Cb%20c"),
        (
            "query",
            "deepObject",
            true,
            &object,
            "/?p%5BR%5D=1&p%5BG%5D=2",
        ),
        ("header", "simple", false, &list, "a,b c"),
        ("cookie", "form", false, &list, "p=a,b%20c"),
    ] {
        let operation = json!({ "get": { "operationId": "t", "parameters": [{ "name": "p", "in": place, "style": style, "explode": explode }] } });
        let toolkit = serving(OpenApi::from_value(
            "x",
            document(json!({ if place == "path" { "/{p}" } else { "/" }: operation })),
        ))
        .await;
        let seen = sent(&toolkit, "x_t", json!({ "p": value })).await;
        match place {
            "header" => assert_has(
                failed(&toolkit, "x_t", json!({ "p": "a\r\nX: y" })).await
                    + seen["headers"]["p"].as_str().unwrap(),
                &["line break", expected],
            ),
            "cookie" => assert_eq!(seen["headers"]["cookie"], expected),
            _ => assert_eq!(seen["line"], format!("GET /v1{expected}")),
        }
    }
}

#[tokio::test]
async fn references_are_followed_and_a_recursive_body_is_validated_at_any_depth() {
    let body = |media_type: &str, schema: Value| json!({ "requestBody": { "required": true, "content": { media_type: { "schema": schema } } } });
    let node = json!({ "$ref": "#/components/schemas/Node" });
    let paths = json!({
        "/nodes": { "parameters": [{ "$ref": "#/components/parameters/limit" }], "post": body("application/json", node.clone()), "put": body("text/csv", json!({})) },
        "/nodes/{name}": { "parameters": [{ "name": "name", "in": "path" }], "put": body("application/x-www-form-urlencoded", node) },
    });
    let toolkit = serving(OpenApi::from_value("x", document(paths))).await;
    assert_eq!(
        names(&toolkit),
        ["x_post_nodes", "x_put_nodes", "x_put_nodes_name"]
    );
    let tree = |leaf| json!({ "limit": 5, "name": "a", "age": null, "children": [{ "name": "b", "children": [leaf] }] });
    let seen = sent(&toolkit, "x_post_nodes", tree(json!({ "name": "c" }))).await;
    assert_eq!(
        [&seen["line"], &seen["body"]],
        [
            "POST /v1/nodes?limit=5",
            r#"{"name":"a","age":null,"children":[{"name":"b","children":[{"name":"c"}]}]}"#
        ]
    );
    assert_has(
        failed(
            &toolkit,
            "x_post_nodes",
            tree(json!({ "name": "c", "age": 0 })),
        )
        .await,
        &["argument `children.0.children.0.age`"],
    );
    assert_has(
        failed(&toolkit, "x_post_nodes", json!({ "name": "a", "limti": 1 })).await,
        &["did you mean `limit`"],
    );
    let seen = sent(&toolkit, "x_put_nodes", json!({ "body": "a,b" })).await;
    assert_eq!(
        [&seen["headers"]["content-type"], &seen["body"]],
        ["text/csv", "a,b"]
    );
    let seen = sent(
        &toolkit,
        "x_put_nodes_name",
        json!({ "name": "old", "body": { "name": "n w" } }),
    )
    .await;
    assert_eq!(
        [&seen["line"], &seen["body"]],
        ["PUT /v1/nodes/old", "name=n%20w"]
    );
}

#[tokio::test]
async fn a_credential_goes_only_where_its_scheme_is_asked_for() {
    let secured = |security| json!({ "get": { "security": security } });
    let mut document = document(json!({
        "/usual": { "get": {} }, "/open": secured(json!([])), "/either": secured(json!([{ "session": [] }, { "oauth": ["read"] }])),
        "/status/401": secured(json!([{ "key": [], "user": [] }])),
    }));
    document["security"] = json!([{ "key": [], "user": [] }]);
    let api = OpenApi::from_value("x", document)
        .credential("key", "k&y-secret")
        .credential("user", "me:pw")
        .credential("oauth", "token");
    let toolkit = Toolkit::builder()
        .openapi(api.base_url(echo().await))
        .build()
        .await
        .unwrap();
    for (path, query, header) in [
        ("usual", "?k=k%26y-secret", Some("Basic bWU6cHc=")),
        ("open", "", None),
        ("either", "", Some("Bearer token")),
    ] {
        let seen = sent(&toolkit, &format!("x_get_{path}"), json!({})).await;
        assert_eq!(
            (
                seen["line"].as_str(),
                seen["headers"]["authorization"].as_str()
            ),
            (Some(&*format!("GET /{path}{query}")), header)
        );
    }
    assert_has(
        failed(&toolkit, "x_get_status_401", json!({})).await,
        &["?k=***", r#""authorization":"***""#],
    );
}

#[tokio::test]
async fn an_operation_that_cannot_be_served_is_reported_and_costs_no_other() {
    let paths = json!({
        "/good": { "get": { "operationId": "good", "tags": ["a"] }, "put": { "operationId": "other", "tags": ["b"] }, "post": { "operationId": "good" } },
        "/upload": { "post": { "requestBody": { "content": { "multipart/form-data": {} } } } },
        "/{unfilled}": { "get": {} },
        "/refs": { "get": { "parameters": [{ "$ref": "other.yaml#/p" }] }, "put": { "parameters": [{ "name": "p", "in": "query", "schema": { "$ref": "#/none" } }] } },
        "/circle": { "$ref": "#/paths/~1circle" },
        "/odd": { "get": { "parameters": [7] } },
    });
    let api = OpenApi::from_value("x", document(paths));
    let toolkit = serving(api.clone()).await;
    let causes = [
        "an earlier operation",
        "`POST /upload`: its body is multipart",
        "`unfilled`",
        "another document",
        "leads nowhere",
        "a circle",
        "no `name`",
    ];
    assert_has(toolkit.status()[0].skipped.join("\n"), &causes);
    assert_eq!(names(&toolkit), ["x_good", "x_other"]);
    assert_eq!(names(&serving(api.clone().tags(["b"])).await), ["x_other"]);
    assert_eq!(
        names(&serving(api.tools(Filter::only(["oth*"]))).await),
        ["x_other"]
    );
}

#[tokio::test]
async fn a_document_that_cannot_be_used_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let bomb: String = (1..12)
        .map(|level| {
            format!(
                "k{level}: &k{level} [{}]\n",
                format!("*k{}, ", level - 1).repeat(9)
            )
        })
        .collect();
    for (text, cause) in [
        ("{".to_owned(), "is not JSON"),
        ("a: [".to_owned(), "neither JSON nor YAML"),
        ("<html>".to_owned(), "no OpenAPI 3 document"),
        ("swagger: '2.0'".to_owned(), "convert it"),
        (
            "openapi: 3.0.0\npaths: {/a: {get: {responses: {200: {}}}}}".to_owned(),
            "names no server",
        ),
        (
            "openapi: 3.0.0\nservers: [{url: 'http://h/?${HOME}'}]\npaths: {/a: {get: {}}}"
                .to_owned(),
            "names no server",
        ),
        (format!("k0: &k0 [x]\n{bomb}"), "neither JSON nor YAML"),
        (format!("a: {}", "[".repeat(100_000)), "nests too deep"),
    ] {
        assert_has(
            OpenApi::new("x", write(folder.path(), "api", text).to_str().unwrap())
                .import()
                .await
                .unwrap_err(),
            &["the API `x`", cause],
        );
    }
    assert_has(
        OpenApi::from_value("x", document(json!({})))
            .credential("kye", "k")
            .import()
            .await
            .unwrap_err(),
        &["did you mean `key`"],
    );

    let mut elsewhere = document(json!({ "/a": { "get": {} } }));
    elsewhere["servers"] = json!([{ "url": echo().await }]);
    let api = OpenApi::new(
        "x",
        spawn(axum::Router::new().fallback(axum::routing::get(axum::Json(elsewhere)))).await,
    );
    assert_eq!(api.import().await.unwrap().tools.len(), 1);
    assert_has(
        api.header("X-Key", "k").import().await.unwrap_err(),
        &["is sent no secret"],
    );
}

#[tokio::test]
async fn schemas_that_all_refer_to_each_other_do_not_grow_with_the_document() {
    let weight = async |count: usize| {
        let refer = |n: usize| json!({ "$ref": format!("#/components/schemas/S{}", n % count) });
        let mut document = document(
            json!({ "/a": { "post": { "requestBody": { "content": { "application/json": { "schema": refer(0) } } } } } }),
        );
        document["components"]["schemas"] = (0..count)
            .map(|n| {
                (
                    format!("S{n}"),
                    json!({ "properties": { "a": refer(2 * n + 1), "b": refer(2 * n + 2) } }),
                )
            })
            .collect();
        serving(OpenApi::from_value("x", document))
            .await
            .get("x_post_a")
            .unwrap()
            .spec()
            .input_schema()
            .to_string()
            .len()
    };
    assert_eq!(weight(2000).await, weight(20_000).await);
}

#[tokio::test]
async fn rounded_bounds_and_cookie_credentials_are_taken_as_they_are() {
    let document = "
openapi: 3.0.3
security: [{ session: [] }]
components: { securitySchemes: { session: { type: apiKey, in: cookie, name: s } } }
paths:
  /{n}/of/{n}:
    get:
      operationId: get
      parameters:
        - name: n
          in: path
          schema:
            minimum: -9223372036854776000
";
    let (folder, url) = (tempfile::tempdir().unwrap(), super::echo().await);
    let file = crate::support::write(folder.path(), "api.yaml", document)
        .display()
        .to_string();
    let by_hand = toolnexus::HttpTool::new(
        toolnexus::ToolSpec::new("twice", ""),
        "GET",
        format!("{url}/{{n}}/of/{{n}}"),
    );
    let api = OpenApi::new("api", file)
        .base_url(url)
        .credential("session", "ab+c/d==");
    let toolkit = Toolkit::builder()
        .openapi(api)
        .http(by_hand)
        .build()
        .await
        .unwrap();
    assert_eq!(
        sent(&toolkit, "api_get", json!({ "n": 7 })).await["headers"]["cookie"]
            .as_str()
            .map(|cookie| cookie.contains('%')),
        Some(false)
    );
    assert_eq!(
        sent(&toolkit, "twice", json!({ "n": "7" })).await["line"],
        "GET /7/of/7"
    );
}
