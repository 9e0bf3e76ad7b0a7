//! The bounds and the defaults that `#[param]` gives to a parameter.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use toolnexus::{State, Toolkit, json, tool};

use super::tool_of;
use crate::support::assert_has;

#[tool]
fn limited(
    #[param(default = 1, min = 1, max = 2)] count: u8,
    #[param(default = "a", min_len = 1, max_len = 2)] text: &str,
    #[param(default = [0], min_len = 1, max_len = 2)] list: &[u8],
    State(runs): State<AtomicU32>,
) -> String {
    runs.fetch_add(1, Ordering::Relaxed);
    format!("{count} {text} {list:?}")
}

async fn toolkit_counting_in(runs: Arc<AtomicU32>) -> Toolkit {
    let builder = Toolkit::builder().function(limited).state(runs);
    builder.build().await.unwrap()
}

#[tokio::test]
async fn the_function_runs_only_if_each_argument_is_known_of_its_type_and_within_its_bounds() {
    let runs = Arc::new(AtomicU32::new(0));
    let toolkit = toolkit_counting_in(runs.clone()).await;

    for (name, value, fits) in [
        ("count", json!(0), false),
        ("count", json!(1), true),
        ("count", json!(2), true),
        ("count", json!(3), false),
        ("text", json!(""), false),
        ("text", json!("a"), true),
        ("text", json!("ab"), true),
        ("text", json!("abc"), false),
        ("list", json!([]), false),
        ("list", json!([1]), true),
        ("list", json!([1, 2]), true),
        ("list", json!([1, 2, 3]), false),
        ("count", json!("many"), false),
        ("colour", json!("red"), false),
    ] {
        let outcome = toolkit.execute("limited", json!({ name: value })).await;

        assert_eq!(
            runs.swap(0, Ordering::Relaxed),
            u32::from(fits),
            "{name}: {value}"
        );
        assert_eq!(outcome.is_error(), !fits, "{name}: {value}");
        if !fits {
            assert_has(outcome.text(), &[&format!("argument `{name}`")]);
        }
    }
}

#[tokio::test]
async fn the_bounds_on_a_length_are_in_the_schema() {
    let tool = toolkit_counting_in(Arc::default())
        .await
        .get("limited")
        .unwrap();

    let properties = &tool.spec().input_schema()["properties"];

    for (name, keyword, expected) in [
        ("text", "minLength", 1),
        ("text", "maxLength", 2),
        ("list", "minItems", 1),
        ("list", "maxItems", 2),
    ] {
        assert_eq!(properties[name][keyword], expected, "{properties}");
    }
}

#[tool]
fn switches(#[param(default)] loud: bool, #[param(default = true)] lit: bool) -> String {
    format!("{loud} {lit}")
}

#[tokio::test]
async fn null_stands_for_both_kinds_of_default() {
    let switches = tool_of(switches).await;

    let outcome = switches.execute(json!({ "loud": null, "lit": null })).await;

    assert_eq!(outcome.text(), "false true");
}
