//! The lock file as a contract test for the program's own tools.

use std::collections::HashMap;

use toolnexus::toolkit::Override;
use toolnexus::{FnTool, Level, ToolSpec, Toolkit, ToolkitBuilder, Value, json, testing, tool};

use super::site::Site;
use crate::support::assert_has;

/// Locks the tools of `before`, and returns each error that those of `after` then have.
async fn errors(before: ToolkitBuilder, after: ToolkitBuilder) -> String {
    let site = Site::new();
    let path = site.join("toolnexus.lock");
    before
        .lock(&path)
        .build()
        .await
        .unwrap()
        .write_lock()
        .unwrap();

    let mut problems = after.lock(&path).build().await.unwrap().check_lock();
    problems.retain(|problem| problem.level() == Level::Error);
    problems.iter().map(|it| it.message().to_owned()).collect()
}

/// Gives the errors for a change from one signature of the tool `t` to another.
macro_rules! change {
    (($($old:tt)*) -> $old_result:ty => ($($new:tt)*) -> $new_result:ty) => {{
        /// Before.
        #[tool(name = "t")]
        #[allow(unused_variables)]
        async fn before($($old)*) -> Result<$old_result, String> {
            Err("only its schemas are used".into())
        }
        /// After.
        #[tool(name = "t")]
        #[allow(unused_variables)]
        async fn after($($new)*) -> Result<$new_result, String> {
            Err("only its schemas are used".into())
        }
        errors(Toolkit::builder().function(before), Toolkit::builder().function(after)).await
    }};
    (($($old:tt)*) => ($($new:tt)*)) => {
        change!(($($old)*) -> String => ($($new)*) -> String)
    };
}

#[toolnexus::data]
enum Two {
    Red,
    Green,
}

#[toolnexus::data]
enum Three {
    Red,
    Green,
    Blue,
}

#[toolnexus::data]
struct Small {
    x: i64,
}

#[toolnexus::data]
struct Large {
    x: i64,
    y: i64,
}

#[toolnexus::data]
struct Loose {
    x: Option<i64>,
}

#[toolnexus::data]
struct Tree {
    value: i64,
    children: Vec<Tree>,
}

#[toolnexus::data]
struct NarrowTree {
    value: i32,
    children: Vec<NarrowTree>,
}

#[toolnexus::data]
enum Shape {
    Circle { radius: f64 },
    Square { side: f64 },
}

#[toolnexus::data]
enum Round {
    Circle { radius: f64 },
}

#[tokio::test]
async fn a_change_that_would_break_a_caller_is_an_error() {
    for (errors, cause) in [
        (
            change!((a: i64) => (b: i64)),
            "`a` is removed; the argument `b` is now required",
        ),
        (
            change!((a: Option<i64>) => (b: Option<i64>)),
            "the argument `a` is removed",
        ),
        (
            change!((a: i64) => (a: i64, b: i64)),
            "the argument `b` is now required",
        ),
        (
            change!((a: Option<i64>) => (a: i64)),
            "the argument `a` is now required",
        ),
        (
            change!((a: f64) => (a: i64)),
            "takes the type `integer`, and took `number`",
        ),
        (
            change!((a: i64) => (a: i32)),
            "`a` has changed its `minimum`",
        ),
        (
            change!((a: u64) => (a: u32)),
            "`a` has changed its `maximum`",
        ),
        (
            change!((a: i64) => (a: u64)),
            "`a` has changed its `minimum`",
        ),
        (
            change!((a: String) => (a: Two)),
            "`a` now takes only some values",
        ),
        (
            change!((a: Three) => (a: Two)),
            r#"`a` no longer takes `"Blue"`"#,
        ),
        (
            change!((a: Vec<f64>) => (a: Vec<i64>)),
            "`a[]` takes the type",
        ),
        (
            change!((a: Small) => (a: Large)),
            "the argument `a.y` is now required",
        ),
        (
            change!((a: Large) => (a: Small)),
            "the argument `a.y` is removed",
        ),
        (
            change!((a: Tree) => (a: NarrowTree)),
            "`a.value` has changed",
        ),
        (change!((a: Shape) => (a: Round)), "`a.Square` is removed"),
        (
            change!((a: HashMap<String, f64>) => (a: HashMap<String, i64>)),
            "`a.*` takes the type",
        ),
        (
            change!((a: toolnexus::Value) => (a: String)),
            "took `anything`",
        ),
        (
            change!(() -> Large => () -> Small),
            "the result's `y` is removed",
        ),
        (change!(() -> Small => () -> Loose), "the result's `x`"),
        (
            change!(() -> Small => () -> String),
            "its result is no longer structured",
        ),
    ] {
        assert_has(errors, &["the tool `t` would break its callers", cause]);
    }
}

#[tokio::test]
async fn a_compatible_change_is_no_error() {
    let all = [
        change!((a: i64) => (a: i64, b: Option<i64>)),
        change!((a: i64) => (a: Option<i64>)),
        change!((a: i32) => (a: i64)),
        change!((a: u8) => (a: i32)),
        change!((a: i64) => (a: f64)),
        change!((a: Two) => (a: Three)),
        change!((a: Two) => (a: String)),
        change!((a: Small) => (a: Loose)),
        change!((a: NarrowTree) => (a: Tree)),
        change!((a: Round) => (a: Shape)),
        change!((a: Shape, b: Tree) => (b: Tree, a: Shape)),
        change!((a: String) => (a: toolnexus::Value)),
        change!(() -> Small => () -> Large),
        change!(() -> Loose => () -> Small),
        change!(() -> Tree => () -> Tree),
        change!(() -> String => () -> Small),
    ];

    assert_eq!(all, [""; 16]);
}

#[tokio::test]
async fn the_command_fails_on_a_removed_tool_and_only_warns_of_a_new_one() {
    let site = Site::new();
    site.write(
        "mcp.json",
        json!({ "toolnexus": { "lock": "toolnexus.lock" } }),
    );
    site.lock().await;
    let mut file: toolnexus::Value = serde_json::from_str(&site.read("toolnexus.lock")).unwrap();

    let add = file["tools"]
        .as_object_mut()
        .unwrap()
        .remove("add")
        .unwrap();
    site.write("toolnexus.lock", &file);
    let checked = site.check_offline().await;
    assert_eq!(checked.status, 0);
    assert_has(
        checked.problems,
        &["warning: the lock file lacks changes", "`add`"],
    );

    file["tools"]["sum"] = add;
    site.write("toolnexus.lock", &file);
    let checked = site.check_offline().await;
    assert_eq!(checked.status, 1);
    assert_has(
        checked.problems,
        &["the tool `sum` would break its callers: it is removed"],
    );
}

#[tokio::test]
#[should_panic(expected = "the tool `flip` would break its callers: it is removed")]
async fn the_function_for_tests_passes_an_addition_and_panics_on_a_removal() {
    let site = Site::new();
    let path = site.join("toolnexus.lock");
    let flip = || Toolkit::builder().function(fixtures::tools::flip);
    flip()
        .lock(&path)
        .build()
        .await
        .unwrap()
        .write_lock()
        .unwrap();

    let more = flip().function(fixtures::tools::add).build().await.unwrap();
    testing::check_lock(&more, &path);
    testing::check_lock(&Toolkit::default(), &path);
}

#[tokio::test]
async fn a_change_within_a_tuple_or_to_an_optional_enum_is_judged_by_what_it_allows() {
    let having = |argument: Value, definitions: Value| {
        let schema = json!({ "properties": { "a": argument }, "$defs": { "T": definitions } });
        let spec = ToolSpec::new("t", "Does it.").with_input_schema(schema);
        Toolkit::builder().tool(FnTool::new(spec, async |_, _| Ok("done")))
    };
    let colours = |list: Value| json!({ "type": ["string", "null"], "enum": list });
    let (two, three) = (json!(["red", null]), json!(["red", "blue", null]));
    let reference = json!({ "$ref": "#/$defs/T" });

    for argument in [
        reference.clone(),
        json!({ "type": "array", "prefixItems": [reference] }),
        json!({ "type": "object", "patternProperties": { "^a": reference } }),
        json!({ "allOf": [reference] }),
        json!({ "$ref": "#/%24defs/T" }),
    ] {
        let with = |list: &Value| having(argument.clone(), colours(list.clone()));

        assert_eq!(errors(with(&two), with(&three)).await, "", "{argument}");
        assert_has(errors(with(&three), with(&two)).await, &["no longer takes"]);
    }
}

fn described_as(description: &str) -> ToolkitBuilder {
    let tool = FnTool::new(ToolSpec::new("t", description), async |_, _| Ok("done"));
    Toolkit::builder().tool(tool)
}

#[tokio::test]
async fn an_own_tool_with_a_new_description_is_served_and_only_gets_a_warning() {
    let site = Site::new();
    let path = site.join("toolnexus.lock");
    let before = described_as("Old.").lock(&path).build().await.unwrap();
    before.write_lock().unwrap();

    let after = described_as("New.").lock(&path).build().await.unwrap();

    let levels: Vec<_> = after.check_lock().iter().map(|it| it.level()).collect();
    assert_eq!(levels, [Level::Warning]);
    assert_eq!(after.execute("t", json!({})).await.text(), "done");
}

#[tokio::test]
async fn the_file_has_an_own_tool_as_it_is_without_its_override() {
    let site = Site::new();
    let change = Override::new().name("renamed").description("Overridden.");
    let builder = described_as("Original.").override_tool("t", change);
    let toolkit = builder
        .lock(site.join("toolnexus.lock"))
        .build()
        .await
        .unwrap();

    toolkit.write_lock().unwrap();

    let file: Value = site.read("toolnexus.lock").parse().unwrap();
    assert_eq!(file["tools"]["t"]["description"], "Original.");
}
