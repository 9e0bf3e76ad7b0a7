//! What the schema of an operation accepts and refuses.

use toolnexus::{OpenApi, Toolkit, Value, json};

use super::helpers::{error_of, request_of};
use super::openapi::{document_with, operation_with_body, toolkit_of};
use crate::support::assert_has;

pub(super) fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

/// Returns an API whose tool `x_post_a` has a JSON body of `schema`, which may refer to `schemas`.
pub(super) fn api_with_body(schema: &Value, schemas: Value) -> OpenApi {
    let operation = operation_with_body("application/json", schema);
    let mut document = document_with(json!({ "/a": { "post": operation } }));
    document["components"]["schemas"] = schemas;
    OpenApi::from_value("x", document)
}

/// Returns a toolkit whose tool `x_post_a` has the one argument `v`, of `schema`.
async fn toolkit_with(schema: &Value) -> Toolkit {
    let schemas = json!({
        "Id": { "type": "integer", "readOnly": true },
        "HasId": { "properties": { "id": reference("Id") } },
        "NeedsId": { "required": ["id"], "properties": { "id": { "type": "integer" } } },
        "Colour": { "type": "string", "enum": ["red"] },
    });
    toolkit_of(api_with_body(
        &json!({ "properties": { "v": schema } }),
        schemas,
    ))
    .await
}

async fn assert_accepts(schema: Value, value: Value) {
    let arguments = json!({ "v": value });

    let request = request_of(&toolkit_with(&schema).await, "x_post_a", arguments.clone()).await;

    assert_eq!(request["body"], arguments.to_string(), "{schema}");
}

#[tokio::test]
async fn a_read_only_property_is_not_required_wherever_it_is_marked() {
    let needs_id = json!({ "required": ["id"] });
    let marks_id = json!({ "properties": { "id": { "readOnly": true } } });
    for schema in [
        json!({ "allOf": [reference("HasId"), needs_id] }),
        json!({ "allOf": [needs_id, { "allOf": [marks_id] }] }),
        json!({ "allOf": [reference("HasId")], "required": ["id"] }),
        json!({ "allOf": [reference("NeedsId"), marks_id] }),
        json!({ "properties": { "id": { "allOf": [reference("Id")] } }, "required": ["id"] }),
        json!({ "properties": { "id": reference("Id") }, "oneOf": [needs_id] }),
        json!({ "$ref": "#/components/schemas/HasId", "required": ["id"] }),
    ] {
        assert_accepts(schema, json!({})).await;
    }
}

#[tokio::test]
async fn a_property_stays_required_where_nothing_marks_it_as_read_only() {
    let marked = json!({ "allOf": [reference("NeedsId"), reference("HasId")] });
    let schema = json!({ "properties": { "marked": marked, "plain": reference("NeedsId") } });
    let toolkit = toolkit_with(&schema).await;

    let error = error_of(
        &toolkit,
        "x_post_a",
        json!({ "v": { "marked": {}, "plain": {} } }),
    )
    .await;

    assert_has(&error, &["argument `v.plain`", r#""id" is a required"#]);
    assert!(!error.contains("marked"), "{error}");
}

fn with_pattern(pattern: &str) -> Value {
    json!({
        "properties": { "name": {} },
        "patternProperties": { pattern: { "type": "string" } },
        "additionalProperties": false,
    })
}

#[tokio::test]
async fn a_key_that_matches_a_pattern_is_accepted_at_any_depth() {
    assert_accepts(with_pattern("^x-"), json!({ "x-a": "b" })).await;
    assert_accepts(with_pattern("(not a pattern"), json!({ "x-a": "b" })).await;

    let toolkit = toolkit_of(api_with_body(&with_pattern("^x-"), json!({}))).await;
    let request = request_of(&toolkit, "x_post_a", json!({ "name": 1, "x-a": "b" })).await;
    assert_eq!(request["body"], r#"{"name":1,"x-a":"b"}"#);
}

#[tokio::test]
async fn a_key_that_matches_no_pattern_and_a_value_that_breaks_one_are_refused() {
    let toolkit = toolkit_of(api_with_body(&with_pattern("^x-"), json!({}))).await;

    let key = error_of(&toolkit, "x_post_a", json!({ "y-a": "b" })).await;
    let value = error_of(&toolkit, "x_post_a", json!({ "x-a": [] })).await;

    assert_has(key, &["unknown argument `y-a`"]);
    assert_has(value, &["argument `x-a`"]);
}

#[tokio::test]
async fn a_common_mistake_in_a_schema_does_not_refuse_what_its_author_has_meant() {
    for (schema, value) in [
        (json!({ "type": "string", "enum": [1, true] }), json!("1")),
        (json!({ "type": "boolean", "enum": ["true"] }), json!(true)),
        (json!({ "type": "integer", "enum": ["1"] }), json!(1)),
        (json!({ "type": "array", "enum": ["a", "b"] }), json!(["b"])),
        (
            json!({ "type": "string", "format": "int-or-string" }),
            json!(80),
        ),
        (
            json!({ "enum": [], "anyOf": [], "type": [], "multipleOf": 0 }),
            json!(1),
        ),
        (
            json!({ "type": ["string", "string"], "required": true }),
            json!("a"),
        ),
        (
            json!({ "$ref": "#/components/schemas/Colour", "type": "string", "nullable": true }),
            json!(null),
        ),
    ] {
        assert_accepts(schema, value).await;
    }
}

#[tokio::test]
async fn a_closed_schema_takes_the_properties_that_its_other_parts_name() {
    let closed = |name: &str| json!({ "properties": { name: {} }, "additionalProperties": false });
    let mut requiring = closed("a");
    requiring["required"] = json!(["b"]);
    for schema in [
        json!({ "allOf": [closed("a"), closed("b")] }),
        json!({ "allOf": [{ "properties": { "a": {}, "b": {} } }], "additionalProperties": false }),
        json!({ "properties": { "a": {} }, "oneOf": [closed("b")] }),
        requiring,
    ] {
        assert_accepts(schema, json!({ "a": 1, "b": 2 })).await;
    }
}

#[tokio::test]
async fn a_closed_schema_that_describes_the_whole_object_stays_closed() {
    let closed = json!({ "properties": { "a": {} }, "additionalProperties": false });
    let toolkit = toolkit_with(&json!({ "allOf": [closed, { "description": "A thing." }] })).await;

    let error = error_of(&toolkit, "x_post_a", json!({ "v": { "b": 2 } })).await;

    assert_has(error, &["'b' was unexpected"]);
}

#[tokio::test]
async fn a_number_or_a_boolean_in_quotes_means_the_same() {
    let written = json!({
        "required": ["id"],
        "properties": {
            "id": { "readOnly": "true" },
            "n": { "type": "integer", "maximum": "1000", "minimum": "n/a", "nullable": "true" },
            "s": { "maxLength": "20", "minLength": 2.0 },
        },
    });
    let toolkit = toolkit_of(api_with_body(&written, json!({}))).await;

    let schema = toolkit
        .get("x_post_a")
        .unwrap()
        .spec()
        .input_schema()
        .clone();

    let expected = json!({
        "n": { "type": ["integer", "null"], "maximum": 1000 },
        "s": { "maxLength": 20, "minLength": 2 },
    });
    assert_eq!(schema["properties"], expected);
}

#[tokio::test]
async fn a_body_takes_the_members_that_it_requires_adds_or_leaves_to_a_subtype() {
    for schema in [
        json!({ "properties": { "a": {} }, "required": ["b"] }),
        json!({ "$ref": "#/components/schemas/A", "properties": { "b": {} } }),
        json!({ "properties": { "a": {} }, "discriminator": { "propertyName": "a" } }),
    ] {
        let schemas = json!({ "A": { "properties": { "a": {} } } });
        let toolkit = toolkit_of(api_with_body(&schema, schemas)).await;

        let request = request_of(&toolkit, "x_post_a", json!({ "a": 1, "b": 2 })).await;

        assert_eq!(request["body"], r#"{"a":1,"b":2}"#);
    }
}

#[tokio::test]
async fn a_schema_that_is_a_part_of_itself_can_be_called() {
    let schemas = json!({
        "Pet": { "oneOf": [reference("Cat")], "properties": { "name": { "type": "string" } } },
        "Cat": { "allOf": [reference("Pet"), { "properties": { "lives": {} } }] },
    });
    let toolkit = toolkit_of(api_with_body(&reference("Cat"), schemas)).await;

    let request = request_of(&toolkit, "x_post_a", json!({ "body": { "lives": 9 } })).await;

    assert_eq!(request["body"], r#"{"lives":9}"#);
}

#[tokio::test]
async fn one_of_is_read_as_any_of_and_negations_and_conditions_are_ignored() {
    for schema in [
        json!({ "oneOf": [{ "type": "integer" }, { "type": "number" }] }),
        json!({ "not": { "type": "integer" } }),
        json!({ "if": { "type": "integer" }, "then": { "minimum": 5 } }),
    ] {
        assert_accepts(schema, json!(1)).await;
    }
}
