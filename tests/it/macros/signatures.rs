//! How a function's signature becomes the schemas of a tool, and the checks on its arguments.

use std::collections::BTreeMap;

use fixtures::tools::{self, Point};
use toolnexus::{ErrorKind, Hint, Outcome, Value, data, json, tool};

use super::{failure, tool_of};
use crate::support::assert_has;

#[tokio::test]
async fn a_function_with_the_attribute_can_still_be_called_directly() {
    assert_eq!(tools::add(2, 3).await, 5);
    assert_eq!(tools::flip(Point { x: 1, y: 2 }), Point { x: 2, y: 1 });
}

#[tokio::test]
async fn the_spec_comes_from_the_signature_the_doc_comments_and_the_attribute() {
    let add = tool_of(tools::add).await;

    let spec = add.spec();
    assert_eq!(spec.description(), "Add two integers.");
    assert_eq!(spec.hint(Hint::ReadOnly), Some(true));
    assert_eq!(spec.output_schema(), None);
    let input_schema = json!({
        "type": "object",
        "properties": {
            "a": { "type": "integer", "description": "The first addend." },
            "b": { "type": "integer" },
        },
        "required": ["a", "b"],
        "additionalProperties": false,
    });
    assert_eq!(*spec.input_schema(), input_schema);
}

#[tokio::test]
async fn a_float_without_a_fraction_is_accepted_as_an_integer() {
    let add = tool_of(tools::add).await;

    let outcome = add.execute(json!({ "a": 2, "b": 3.0 })).await;

    assert_eq!(outcome.text(), "5");
}

#[tokio::test]
async fn a_returned_struct_gives_an_output_schema() {
    let flip = tool_of(tools::flip).await;

    let schema = flip.spec().output_schema().unwrap();

    assert_eq!(schema["required"], json!(["x", "y"]));
}

#[tokio::test]
async fn a_returned_struct_is_both_structured_content_and_text() {
    let flip = tool_of(tools::flip).await;

    let outcome = flip.execute(json!({ "point": { "x": 1, "y": 2 } })).await;

    let Outcome::Done(output) = outcome else {
        panic!("expected an output, but got {outcome:?}");
    };
    assert_eq!(output.structured(), Some(&json!({ "x": 2, "y": 1 })));
    assert_eq!(output.content()[0].as_text(), Some(r#"{"x":2,"y":1}"#));
}

#[data]
#[derive(Debug, Default)]
#[serde(rename_all = "lowercase")]
enum Unit {
    /// Degrees Celsius.
    #[default]
    Metric,
    Imperial,
}

#[data]
struct Tree {
    #[schemars(range(max = 9))]
    value: u8,
    children: Vec<Tree>,
}

/// Hides an `Option` from the macro, which sees only the names of types.
type MaybeText = Option<String>;

/// Has one parameter of each kind, and returns the values that it got.
#[tool(
    name = "kitchen.sink",
    title = "Sink",
    description = "Takes it all.",
    idempotent,
    open_world = false
)]
#[allow(clippy::too_many_arguments, reason = "one of each kind")]
fn kitchen_sink<'a>(
    #[param(rename = "userId", min_len = 2)] user: &'a str,
    #[param(default = 10, min = 1, max = 100)] limit: u32,
    #[param(default)] unit: Unit,
    note: Option<&'a str>,
    alias: MaybeText,
    #[param(default, max_len = 2)] r#type: &[u8],
    scores: Option<BTreeMap<String, f64>>,
    tree: Option<Tree>,
    anything: Option<Value>,
) -> String {
    let children = tree.map(|tree| tree.children.len());
    format!(
        "{user} {limit} {unit:?} {note:?} {alias:?} {type:?} {scores:?} {children:?} {anything:?}"
    )
}

async fn kitchen_sink_schema() -> Value {
    tool_of(kitchen_sink).await.spec().input_schema().clone()
}

#[tokio::test]
async fn the_attribute_sets_the_name_the_description_and_the_hints() {
    let sink = tool_of(kitchen_sink).await;

    let spec = sink.spec();
    assert_eq!(spec.name(), "kitchen.sink");
    assert_eq!(spec.description(), "Takes it all.");
    assert_eq!(spec.hint(Hint::OpenWorld), Some(false));
    assert_eq!(spec.hint(Hint::Idempotent), Some(true));
}

#[tokio::test]
async fn a_parameter_is_required_unless_it_has_a_default_or_is_an_option() {
    let schema = kitchen_sink_schema().await;

    assert_eq!(schema["required"], json!(["userId"]));
}

#[tokio::test]
async fn the_bounds_and_the_default_of_a_parameter_are_in_its_schema() {
    let schema = kitchen_sink_schema().await;

    let expected = json!({ "type": "integer", "minimum": 1, "maximum": 100, "default": 10 });
    assert_eq!(schema["properties"]["limit"], expected);
}

#[tokio::test]
async fn an_option_has_the_schema_of_its_content() {
    let schema = kitchen_sink_schema().await;

    assert_eq!(schema["properties"]["note"], json!({ "type": "string" }));
    assert_eq!(schema["properties"]["anything"], json!({}));
}

#[tokio::test]
async fn an_enum_is_a_string_whose_description_has_the_docs_of_its_variants() {
    let schema = kitchen_sink_schema().await;

    let unit = &schema["properties"]["unit"];
    assert_eq!(unit["type"], "string");
    assert_eq!(unit["enum"], json!(["imperial", "metric"]));
    assert_has(&unit["description"], &["Degrees Celsius."]);
}

#[tokio::test]
async fn a_recursive_type_refers_to_its_definition() {
    let schema = kitchen_sink_schema().await;

    let children = &schema["properties"]["tree"]["properties"]["children"];
    assert_eq!(children["items"], json!({ "$ref": "#/$defs/Tree" }));
}

#[tokio::test]
async fn a_schema_has_only_portable_keywords() {
    let schema = kitchen_sink_schema().await.to_string();

    for keyword in [
        r#""title""#,
        r#""format""#,
        "$schema",
        r#""null""#,
        r#""const""#,
    ] {
        assert!(!schema.contains(keyword), "{keyword} in {schema}");
    }
}

#[tokio::test]
async fn an_argument_that_is_missing_or_null_takes_its_default() {
    let sink = tool_of(kitchen_sink).await;
    let arguments = json!({ "userId": "ann", "limit": null });

    let outcome = sink.execute(arguments).await;

    assert_eq!(outcome.text(), "ann 10 Metric None None [] None None None");
}

#[tokio::test]
async fn each_kind_of_argument_reaches_its_parameter() {
    let sink = tool_of(kitchen_sink).await;
    let arguments = json!({
        "userId": "ann",
        "unit": "imperial",
        "note": "n",
        "alias": "a",
        "type": [1],
        "scores": { "k": 0.5 },
        "tree": { "value": 1, "children": [{ "value": 2, "children": [] }] },
        "anything": 1,
    });

    let outcome = sink.execute(arguments).await;

    assert_eq!(
        outcome.text(),
        r#"ann 10 Imperial Some("n") Some("a") [1] Some({"k": 0.5}) Some(1) Some(Number(1))"#
    );
}

#[tokio::test]
async fn bad_arguments_name_the_argument_and_what_was_expected() {
    let sink = tool_of(kitchen_sink).await;
    let bad_tree = json!({ "value": 1, "children": [{ "value": 10, "children": [] }] });
    for (arguments, message) in [
        (json!({}), "missing argument `userId`"),
        (
            json!({ "userId": 7 }),
            "argument `userId`: expected a string, got integer `7`",
        ),
        (
            json!({ "userId": "a" }),
            "argument `userId`: expected a length of at least 2, got 1",
        ),
        (
            json!({ "userId": "ann", "limit": 101 }),
            "argument `limit`: expected at most 100, got 101",
        ),
        (
            json!({ "userId": "ann", "limt": 1 }),
            "unknown argument `limt`; did you mean `limit`?",
        ),
        (
            json!({ "userId": "ann", "tree": bad_tree }),
            "argument `tree.children[0].value`: expected at most 9, got 10",
        ),
        (json!([1]), "the arguments must be a JSON object, not `[1]`"),
    ] {
        let error = failure(sink.execute(arguments).await);

        assert_eq!(error.kind(), ErrorKind::InvalidArguments, "{message}");
        assert_eq!(error.to_string(), message);
    }
}

#[tool]
fn weigh(
    point: &Point,
    #[param(min = 0.5, max = 1.5)] weight: f64,
    #[param(max_len = 1)] labels: Vec<String>,
) -> BTreeMap<String, f64> {
    labels
        .into_iter()
        .map(|label| (label, f64::from(point.x) * weight))
        .collect()
}

async fn weigh_with(weight: f64, labels: &[&str]) -> Outcome {
    let arguments = json!({ "point": { "x": 1, "y": 0 }, "weight": weight, "labels": labels });
    tool_of(weigh).await.execute(arguments).await
}

#[tokio::test]
async fn the_bounds_of_a_float_and_of_a_list_are_inclusive() {
    for (weight, labels, is_refused) in [
        (0.5, &["a"][..], false),
        (1.5, &["a"], false),
        (0.4, &["a"], true),
        (1.6, &["a"], true),
        (1.0, &["a", "b"], true),
    ] {
        let outcome = weigh_with(weight, labels).await;

        assert_eq!(outcome.is_error(), is_refused, "{weight} {labels:?}");
    }
}

#[tokio::test]
async fn a_returned_map_is_structured_content_with_an_output_schema() {
    let Outcome::Done(output) = weigh_with(0.5, &["a"]).await else {
        panic!("`weigh` has not ended");
    };

    assert_eq!(output.structured(), Some(&json!({ "a": 0.5 })));
    assert!(tool_of(weigh).await.spec().output_schema().is_some());
}

#[tool]
fn borrow(point: Option<&Point>, list: Option<&[u8]>) -> String {
    format!("{:?} {list:?}", point.map(|point| point.x))
}

#[tokio::test]
async fn a_borrowed_struct_and_a_slice_may_be_optional() {
    let borrow = tool_of(borrow).await;

    for (arguments, expected) in [
        (json!({}), "None None"),
        (
            json!({ "point": { "x": 1, "y": 2 }, "list": [3] }),
            "Some(1) Some([3])",
        ),
    ] {
        assert_eq!(borrow.execute(arguments).await.text(), expected);
    }
}

#[data]
struct Route {
    start: Point,
    name: Option<String>,
}

#[tool]
fn follow(route: Route) -> Route {
    route
}

#[tokio::test]
async fn a_nested_struct_is_inlined_with_its_docs_in_both_schemas() {
    let follow = tool_of(follow).await;

    let input = &follow.spec().input_schema()["properties"]["route"];
    let output = follow.spec().output_schema().unwrap();

    assert_eq!(input["required"], json!(["start"]));
    for schema in [input, output] {
        let start = &schema["properties"]["start"];
        assert_eq!(start["description"], "A place on a map.");
        assert_eq!(start["properties"]["x"]["description"], "Eastwards.");
        for keyword in ["$ref", "$defs", "title", "format"] {
            assert!(
                !schema.to_string().contains(keyword),
                "{keyword} in {schema}"
            );
        }
    }
}
