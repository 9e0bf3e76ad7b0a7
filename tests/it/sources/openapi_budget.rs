//! Operations whose schemas are over `schemaBytes`.

use toolnexus::{Limits, OpenApi, ToolSpec, Toolkit, Value, json};

use super::helpers::{error_of, request_of, spawn_echo_server};
use super::openapi::toolkit_of;
use super::openapi_schemas::{api_with_body, reference};
use crate::support::assert_has;

fn spec_of(toolkit: &Toolkit) -> ToolSpec {
    toolkit.get("x_post_a").unwrap().spec().clone()
}

fn schema_length(toolkit: &Toolkit) -> usize {
    spec_of(toolkit).input_schema().to_string().len()
}

/// An object that takes nothing but `count` properties of `schema`, from `p0` on.
fn closed_object(count: usize, schema: &Value) -> Value {
    let properties: Value = (0..count)
        .map(|n| (format!("p{n}"), schema.clone()))
        .collect();
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

/// An API whose body is three levels of twenty properties, about a megabyte once it is inlined.
fn deep_api() -> OpenApi {
    let leaf = json!({ "type": "integer", "description": "A number. ".repeat(10) });
    let schemas = json!({
        "Inner": closed_object(20, &leaf),
        "Outer": closed_object(20, &reference("Inner")),
    });
    api_with_body(&closed_object(20, &reference("Outer")), schemas)
}

async fn toolkit_within(schema_bytes: usize, api: OpenApi) -> Toolkit {
    let mut limits = Limits::default();
    limits.schema_bytes = schema_bytes;
    let api = api.base_url(spawn_echo_server().await);
    Toolkit::builder()
        .limits(limits)
        .openapi(api)
        .build()
        .await
        .unwrap()
}

#[tokio::test]
async fn a_large_schema_stays_within_the_budget_and_takes_all_that_it_took() {
    let long_enum: Vec<_> = (0..50_000).map(|n| format!("value {n}")).collect();
    let long_text = json!({ "type": "integer", "description": "é".repeat(300_000) });
    let wide = closed_object(20_000, &json!({ "type": "integer" }));
    let with_body = |schema: Value| api_with_body(&schema, json!({}));

    for (api, arguments) in [
        (deep_api(), json!({ "p19": { "p19": { "p19": 1 } } })),
        (with_body(wide.clone()), json!({ "p19999": 1 })),
        (
            with_body(closed_object(1, &wide)),
            json!({ "p0": { "p19999": 1 } }),
        ),
        (
            with_body(closed_object(1, &json!({ "enum": long_enum }))),
            json!({ "p0": "value 49999" }),
        ),
        (with_body(closed_object(2, &long_text)), json!({ "p1": 1 })),
    ] {
        for budget in [500, 32 * 1024] {
            let toolkit = toolkit_within(budget, api.clone()).await;

            let request = request_of(&toolkit, "x_post_a", arguments.clone()).await;

            assert_eq!(request["body"], arguments.to_string());
            assert!(schema_length(&toolkit) <= budget, "{arguments}");
        }
    }
}

#[tokio::test]
async fn the_model_and_the_operator_are_told_what_is_left_out() {
    let toolkit = toolkit_of(deep_api()).await;

    let spec = spec_of(&toolkit);

    assert_has(
        spec.description(),
        &["too large to show whole", "not shown in full: `p"],
    );
    let last = &spec.input_schema()["properties"]["p19"]["properties"]["p19"];
    assert_eq!(
        *last,
        json!({ "description": "(not shown in full)", "type": "object" })
    );
    let warnings = toolkit.status().remove(0).warnings.concat();
    assert_has(warnings, &["`toolnexus.limits.schemaBytes`", "`x_post_a`"]);
}

#[tokio::test]
async fn the_properties_of_a_composed_body_are_described_before_what_is_deep_inside() {
    let named =
        json!({ "properties": { "name": { "description": "What it is called. ".repeat(9) } } });
    let deep = closed_object(30, &closed_object(30, &closed_object(3, &json!({}))));
    let toolkit = toolkit_of(api_with_body(&json!({ "allOf": [named, deep] }), json!({}))).await;

    let spec = spec_of(&toolkit);

    assert_has(spec.description(), &["not shown in full"]);
    assert_has(spec.input_schema(), &["What it is called."]);
}

#[tokio::test]
async fn what_an_outline_shows_is_still_enforced() {
    let toolkit = toolkit_of(deep_api()).await;

    let error = error_of(&toolkit, "x_post_a", json!({ "p0": { "p0": 1 } })).await;

    assert_has(error, &["argument `p0.p0`"]);
}

#[tokio::test]
async fn a_long_enum_is_summed_up_and_a_required_property_is_listed_first() {
    let mut wide = closed_object(5000, &json!({ "type": "integer" }));
    wide["properties"]["last"] = json!({ "enum": Vec::from_iter(0..5000) });
    wide["required"] = json!(["last"]);
    let toolkit = toolkit_of(api_with_body(&wide, json!({}))).await;

    let spec = spec_of(&toolkit);

    let last = &spec.input_schema()["properties"]["last"];
    assert_has(&last["description"], &["one of 5000 values, such as 0, 1"]);
    assert_has(spec.description(), &["more arguments than are listed"]);
}

#[tokio::test]
async fn a_file_that_only_a_part_left_out_refers_to_is_still_named() {
    let mut wide = closed_object(5000, &json!({ "type": "integer" }));
    wide["properties"]["last"] = json!({ "$ref": "other.yaml" });

    let toolkit = toolkit_of(api_with_body(&wide, json!({}))).await;

    assert_has(
        toolkit.status().remove(0).warnings.concat(),
        &["`other.yaml`"],
    );
}

#[tokio::test]
async fn a_raised_budget_shows_the_whole_schema() {
    let toolkit = toolkit_within(2_000_000, deep_api()).await;

    let error = error_of(
        &toolkit,
        "x_post_a",
        json!({ "p19": { "p19": { "p19": [] } } }),
    )
    .await;

    assert_has(error, &["argument `p19.p19.p19`"]);
    assert_eq!(spec_of(&toolkit).description(), "POST /a");
}

/// Returns the length of a tool's input schema, in a document with `count` schemas that all refer
/// to each other, directly or not.
async fn length_among(count: usize) -> usize {
    let numbered = |n: usize| reference(&format!("S{}", n % count));
    let mut schemas = json!({});
    for n in 0..count {
        let properties = json!({ "a": numbered(2 * n + 1), "b": numbered(2 * n + 2) });
        schemas[format!("S{n}")] = json!({ "properties": properties });
    }
    schema_length(&toolkit_of(api_with_body(&numbered(0), schemas)).await)
}

#[tokio::test]
async fn a_tools_schema_does_not_grow_with_the_number_of_schemas_that_it_reaches() {
    let in_large_document = length_among(4000).await;
    let in_huge_document = length_among(20_000).await;

    assert_eq!(in_large_document, in_huge_document);
}

#[tokio::test]
async fn the_description_names_ten_of_the_parts_that_are_cut() {
    let spec = spec_of(&toolkit_of(deep_api()).await);

    let (_, named) = spec
        .description()
        .split_once("not shown in full: ")
        .unwrap();

    assert_eq!(named.matches("`p").count(), 10, "{named}");
}
