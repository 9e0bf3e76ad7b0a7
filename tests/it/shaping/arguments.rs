//! The ways around a preset or a constraint that the shape of an argument might open.

use axum::Router;
use axum::http::Uri;
use toolnexus::{Value, json};

use super::site::{Site, get, seen, text, with};
use crate::support::{assert_has, spawn};

fn overriding(schema: Value, change: Value) -> Site {
    let site = Site::with(json!({}), json!({ "overrides": { "up_get": change } }));
    site.define(json!([with(get(), json!({ "inputSchema": schema }))]));
    site
}

fn object(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties })
}

#[tokio::test]
async fn an_object_in_a_query_cannot_carry_an_argument_that_has_a_rule() {
    let url = spawn(Router::new().fallback(async |uri: Uri| uri.to_string())).await;
    let parameter = |name, kind| json!({ "name": name, "in": "query", "schema": { "type": kind } });
    let parameters = [
        parameter("limit", "integer"),
        parameter("all", "boolean"),
        parameter("filter", "object"),
    ];
    let document = json!({
        "openapi": "3.1.0",
        "info": { "title": "Shop", "version": "1" },
        "servers": [{ "url": url }],
        "paths": { "/items": { "get": { "operationId": "list", "parameters": parameters } } },
    });
    let change = json!({
        "preset": { "all": false },
        "constrain": { "properties": { "limit": { "maximum": 20 } } },
    });
    let site = Site::new();
    site.write("api.json", document);
    let settings = json!({
        "openapi": { "shop": { "document": "api.json" } },
        "overrides": { "shop_list": change },
    });
    site.write("mcp.json", json!({ "toolnexus": settings }));
    let toolkit = site.toolkit().await;
    let list = async |filter| text(&toolkit, "shop_list", json!({ "filter": filter })).await;

    assert_has(
        list(json!({ "limit": 500 })).await,
        &["cannot have the member `limit`"],
    );
    assert_has(
        list(json!({ "ALL": true })).await,
        &["cannot have the member `ALL`"],
    );
    assert_eq!(
        list(json!({ "colour": "red" })).await,
        "/items?all=false&colour=red"
    );
}

#[tokio::test]
async fn another_spelling_of_a_nested_member_is_refused() {
    let limits = json!({ "items": { "properties": { "max_rows": { "maximum": 5 } } } });
    let change = json!({ "constrain": { "properties": { "jobs": limits } } });
    let site = overriding(object(json!({ "jobs": { "type": "array" } })), change);
    let toolkit = site.toolkit().await;

    let refused = text(&toolkit, "up_get", json!({ "jobs": [{ "MaxRows": 500 }] })).await;

    assert_has(
        refused,
        &["argument `jobs` cannot have the member `MaxRows`"],
    );
    seen(
        &toolkit,
        "up_get",
        json!({ "jobs": [{ "max_rows": 5, "other": 1 }] }),
    )
    .await;
}

#[tokio::test]
async fn a_rule_that_could_not_hold_withholds_its_tool() {
    let schema = object(json!({
        "org": { "type": "string" },
        "id": { "type": "integer" },
        "page": object(json!({ "size": { "type": ["string", "null"] } })),
    }));
    let schema = with(schema, json!({ "additionalProperties": true }));
    let limit = |properties| json!({ "constrain": { "properties": properties } });
    for (change, mistake) in [
        (
            limit(json!({ "org": { "maximum": 1 } })),
            "gives `org` a `maximum`",
        ),
        (
            limit(json!({ "id": { "pattern": "^1" } })),
            "gives `id` a `pattern`",
        ),
        (
            limit(json!({ "page": { "properties": { "size": { "maximum": 1 } } } })),
            "gives `page.size` a `maximum`",
        ),
        (
            json!({ "preset": { "id": "abc" } }),
            "presets `id` with a value that is not of the type integer",
        ),
        (
            json!({ "preset": { "tenant": "a" } }),
            "presets `tenant`, which is no argument",
        ),
    ] {
        let checked = overriding(schema.clone(), change).check().await;

        assert_has(checked.problems, &["`up_get` is withheld", mistake]);
    }
}

#[tokio::test]
async fn a_preset_from_a_variable_gets_the_type_of_its_argument() {
    let preset = json!({ "id": "{file:id}", "org": 12, "limit": null });
    let site = overriding(get()["inputSchema"].clone(), json!({ "preset": preset }));
    site.write("id", "7");

    let seen = seen(&site.toolkit().await, "up_get", json!({})).await;

    assert_eq!(
        seen["arguments"],
        json!({ "id": 7, "org": "12", "limit": null })
    );
}

#[tokio::test]
async fn a_constraint_refuses_an_undeclared_argument_unless_the_schema_takes_any() {
    let change = json!({ "constrain": { "properties": { "org": { "enum": ["acme"] } } } });
    let closed = get()["inputSchema"].clone();
    let open = with(closed.clone(), json!({ "additionalProperties": true }));

    for (schema, name, is_refused) in [
        (&closed, "tenant", true),
        (&open, "tenant", false),
        (&open, "Org", true),
    ] {
        let site = overriding(schema.clone(), change.clone());

        let result = text(&site.toolkit().await, "up_get", json!({ name: "other" })).await;

        assert_eq!(result.contains("unknown argument"), is_refused, "{result}");
    }
}

#[tokio::test]
async fn the_enum_of_a_constraint_is_shown_and_its_argument_may_be_left_out() {
    let change = json!({ "constrain": { "properties": { "org": { "enum": ["acme"] } } } });
    let site = overriding(object(json!({ "org": { "type": "string" } })), change);
    let toolkit = site.toolkit().await;

    let tool = toolkit.get("up_get").unwrap();

    assert_eq!(
        tool.spec().input_schema()["properties"]["org"]["enum"],
        json!(["acme"])
    );
    assert_eq!(
        seen(&toolkit, "up_get", json!({})).await["arguments"],
        json!({})
    );
}
