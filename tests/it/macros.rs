//! What the attributes make of plain Rust.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Barrier};

use fixtures::agents::{Echo, Tutor};
use fixtures::tools::{self, PACKING, Point};
use toolnexus::{
    A2aProfile, App, Context, ErrorKind, Hint, Outcome, State, TaskContext, ToolError, Toolkit,
    Value, agent, data, json, skill, testing, tool,
};

use crate::support::{assert_has, names, soon, suspended, toolkit};

async fn only<F: 'static>(function: F) -> Arc<dyn toolnexus::Tool> {
    Toolkit::builder()
        .function(function)
        .build()
        .await
        .unwrap()
        .tools()
        .remove(0)
}

#[track_caller]
fn failure(outcome: Outcome) -> (ErrorKind, String) {
    let Outcome::Failed(error) = outcome else {
        panic!("no failure: {outcome:?}")
    };
    (error.kind(), error.to_string())
}

#[tokio::test]
async fn the_function_is_the_source_of_its_schema_and_stays_callable() {
    assert_eq!(tools::add(2, 3).await, 5);
    assert_eq!(tools::flip(Point { x: 1, y: 2 }), Point { x: 2, y: 1 });
    let add = only(tools::add).await;
    assert_eq!(
        (
            add.spec().description(),
            add.spec().hint(Hint::ReadOnly),
            add.spec().output_schema()
        ),
        ("Add two integers.", Some(true), None)
    );
    let properties = json!({ "a": { "type": "integer", "description": "The first addend." }, "b": { "type": "integer" } });
    assert_eq!(
        *add.spec().input_schema(),
        json!({ "type": "object", "properties": properties, "required": ["a", "b"], "additionalProperties": false })
    );
    assert_eq!(add.execute(json!({ "a": 2, "b": 3.0 })).await.text(), "5");
}

#[tokio::test]
async fn a_struct_is_structured_content_with_an_output_schema() {
    let flip = only(tools::flip).await;
    assert_eq!(
        flip.spec().output_schema().unwrap()["required"],
        json!(["x", "y"])
    );
    let Outcome::Done(output) = flip.execute(json!({ "point": { "x": 1, "y": 2 } })).await else {
        panic!()
    };
    assert_eq!(
        (output.structured(), output.content()[0].as_text()),
        (Some(&json!({ "x": 2, "y": 1 })), Some(r#"{"x":2,"y":1}"#))
    );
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

type MaybeText = Option<String>;

#[tool(
    name = "kitchen.sink",
    title = "Sink",
    description = "Takes it all.",
    idempotent,
    open_world = false
)]
#[allow(clippy::too_many_arguments, reason = "one of each kind")]
fn sink<'a>(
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
    format!(
        "{user} {limit} {unit:?} {note:?} {alias:?} {type:?} {scores:?} {:?} {anything:?}",
        tree.map(|tree| tree.children.len())
    )
}

#[tokio::test]
async fn defaults_renames_options_and_borrows_work() {
    let sink = only(sink).await;
    let (spec, schema) = (sink.spec(), sink.spec().input_schema());
    assert_eq!(
        (
            spec.name(),
            spec.description(),
            spec.hint(Hint::OpenWorld),
            spec.hint(Hint::Idempotent)
        ),
        ("kitchen.sink", "Takes it all.", Some(false), Some(true))
    );
    assert_eq!(schema["required"], json!(["userId"]));
    assert_eq!(
        schema["properties"]["limit"],
        json!({ "type": "integer", "minimum": 1, "maximum": 100, "default": 10 })
    );
    assert_eq!(
        sink.execute(json!({ "userId": "ann", "limit": null }))
            .await
            .text(),
        "ann 10 Metric None None [] None None None"
    );
    let tree = json!({ "value": 1, "children": [{ "value": 2, "children": [] }] });
    let all = json!({ "userId": "ann", "unit": "imperial", "note": "n", "alias": "a", "type": [1], "scores": { "k": 0.5 }, "tree": tree, "anything": 1 });
    assert_eq!(
        sink.execute(all).await.text(),
        r#"ann 10 Imperial Some("n") Some("a") [1] Some({"k": 0.5}) Some(1) Some(Number(1))"#
    );
}

#[tokio::test]
async fn schemas_are_portable() {
    let schema = only(sink).await.spec().input_schema().clone();
    let properties = &schema["properties"];
    assert_eq!(
        (&properties["note"], &properties["anything"]),
        (&json!({ "type": "string" }), &json!({}))
    );
    assert_eq!(
        (&properties["unit"]["type"], &properties["unit"]["enum"]),
        (&json!("string"), &json!(["imperial", "metric"]))
    );
    assert_has(&properties["unit"]["description"], &["Degrees Celsius."]);
    assert_eq!(
        properties["tree"]["properties"]["children"]["items"],
        json!({ "$ref": "#/$defs/Tree" })
    );
    for keyword in [
        "\"title\"",
        "\"format\"",
        "$schema",
        "\"null\"",
        "\"const\"",
    ] {
        assert!(
            !schema.to_string().contains(keyword),
            "{keyword} in {schema}"
        );
    }
}

#[tokio::test]
async fn bad_arguments_name_the_argument_and_what_was_expected() {
    let sink = only(sink).await;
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
            json!({ "userId": "ann", "tree": { "value": 1, "children": [{ "value": 10, "children": [] }] } }),
            "argument `tree.children[0].value`: expected at most 9, got 10",
        ),
        (json!([1]), "the arguments must be a JSON object, not `[1]`"),
    ] {
        assert_eq!(
            failure(sink.execute(arguments).await),
            (ErrorKind::InvalidArguments, message.into())
        );
    }
}

type Fallible = Result<u8, std::num::ParseIntError>;

#[tool]
fn parse(text: String) -> Fallible {
    text.parse()
}

#[tool(timeout = "2m")]
async fn dawdle() {
    std::future::pending().await
}

#[tokio::test(start_paused = true)]
async fn errors_panics_and_timeouts_are_error_results() {
    let toolkit = toolkit().await;
    assert_eq!(
        failure(toolkit.execute("refuse", json!({})).await),
        (ErrorKind::Failed, "out of stock".into())
    );
    assert_eq!(
        failure(toolkit.execute("explode", json!({})).await),
        (ErrorKind::Panic, "`explode` panicked: boom".into())
    );
    assert_eq!(
        failure(only(parse).await.execute(json!({ "text": "x" })).await).1,
        "invalid digit found in string"
    );
    let late = failure(only(dawdle).await.execute(json!({})).await);
    assert_eq!(
        late,
        (
            ErrorKind::Timeout,
            "`dawdle` did not finish within its timeout of 120s".into()
        )
    );
}

#[tool]
fn meet(State(barrier): State<Barrier>) -> bool {
    barrier.wait().is_leader()
}

#[tokio::test]
async fn sync_tools_do_not_block_the_runtime() {
    let toolkit = Toolkit::builder()
        .function(meet)
        .state(Barrier::new(2))
        .build()
        .await
        .unwrap();
    let (first, second) = soon(async {
        tokio::join!(
            toolkit.execute("meet", json!({})),
            toolkit.execute("meet", json!({}))
        )
    })
    .await;
    assert_ne!(first.text(), second.text());
}

#[derive(Default)]
struct Counter(AtomicU32);

#[tool]
impl Counter {
    /// Count one more.
    #[tool]
    async fn bump(&self) -> u32 {
        self.0.fetch_add(1, Ordering::Relaxed) + 1
    }

    #[toolnexus::tool(read_only)]
    fn peek(&self, same: State<Self>) -> bool {
        std::ptr::eq(self, &*same)
    }

    #[cfg(any())]
    #[tool]
    fn absent(&self) {}
}

struct Greeter;

#[tool]
impl Greeter {
    #[tool]
    fn greet(&self) -> &str {
        "hello"
    }
}

#[tokio::test]
async fn self_is_the_state_or_the_default_or_the_unit_struct() {
    let counters = || {
        Toolkit::builder()
            .function(Counter::bump)
            .function(Counter::peek)
    };
    for (builder, first) in [
        (counters(), "1"),
        (counters().state(Counter(41.into())), "42"),
        (counters().state(Arc::new(Counter(6.into()))), "7"),
    ] {
        let toolkit = builder.build().await.unwrap();
        assert_eq!(toolkit.execute("bump", json!({})).await.text(), first);
        assert_eq!(toolkit.execute("peek", json!({})).await.text(), "true");
    }
    assert_eq!(
        only(Greeter::greet).await.execute(json!({})).await.text(),
        "hello"
    );
}

#[tool]
async fn hide(cx: Context) -> Result<&'static str, ToolError> {
    Ok(if cx.approve("Go on?").is_ok() {
        "went on"
    } else {
        "swallowed the error"
    })
}

#[tokio::test]
async fn a_question_suspends_whatever_the_tool_does_with_it() {
    let hide = only(hide).await;
    let mut suspension = suspended(hide.execute(json!({})).await);
    suspension.answer(suspension.request().approve()).unwrap();
    assert_eq!(
        hide.execute_with(json!({}), Context::default().resuming(suspension))
            .await
            .text(),
        "went on"
    );
}

#[tokio::test]
async fn a_typed_question_is_asked_again_until_the_answer_fits() {
    let (enrol, mut cx) = (only(tools::enrol).await, Context::default());
    for (prompt, text) in [("Name?", "Ann"), ("Age?", "old"), ("did not fit", "41")] {
        let mut suspension = suspended(enrol.execute_with(json!({}), cx).await);
        assert_has(suspension.request().prompt(), &[prompt]);
        suspension
            .answer(suspension.request().reply_with_text(text))
            .unwrap();
        cx = Context::default().resuming(suspension);
    }
    assert_eq!(enrol.execute_with(json!({}), cx).await.text(), "Ann is 41");
}

#[tokio::test]
async fn an_approval_counts_only_for_the_question_it_was_given_to() {
    let delete = only(tools::delete).await;
    let mut suspension = suspended(delete.execute(json!({ "id": "a" })).await);
    suspension.answer(suspension.request().approve()).unwrap();
    let other = delete
        .execute_with(
            json!({ "id": "b" }),
            Context::default().resuming(suspension),
        )
        .await;
    assert_eq!(suspended(other).request().prompt(), "Delete b?");
}

#[tool(name = "add")]
fn twin() {}

fn bare() {}

#[agent(tools(bare), handler = Stateful::reply)]
struct Stateful(&'static str);

impl Stateful {
    fn reply(&self, _: TaskContext) -> &'static str {
        self.0
    }
}

#[tokio::test]
async fn start_up_reports_all_its_problems_with_their_places() {
    let builder = Toolkit::builder()
        .function(tools::add)
        .function(twin)
        .function(meet)
        .function(bare)
        .agent_of::<Stateful>();
    let report = builder.build().await.unwrap_err().to_string();
    assert_has(
        &report,
        &[
            "4 problems",
            "src/tools.rs:9: the tool `add` has the name of the one at",
            "it/macros.rs:",
            "`meet` needs a `std::sync::barrier::Barrier`",
        ],
    );
    assert_has(
        &report,
        &["macros::bare` has no `#[tool]`", "Stateful` for `&self`"],
    );
    let report = Toolkit::builder()
        .agent_of::<Stateful>()
        .state(Stateful(""))
        .build()
        .await
        .unwrap_err();
    assert_has(
        report,
        &["the agent `Stateful` names `bare`; put `#[tool]` on that function"],
    );
}

/// Keeps the books.
#[skill]
const BOOK_KEEPING: &str = "Add it all up.";

#[tokio::test]
async fn skills_come_from_text_and_from_embedded_files() {
    let toolkit = Toolkit::builder()
        .skill_of::<BOOK_KEEPING>()
        .skill_of::<PACKING>()
        .build()
        .await
        .unwrap();
    assert_eq!(
        (names(&toolkit), BOOK_KEEPING),
        (vec!["skill".to_owned()], "Add it all up.")
    );
    assert_has(
        toolkit.skills_prompt(),
        &[
            "- book-keeping: Keeps the books.",
            "- packing: Packs a bag for a trip.",
        ],
    );
    assert_has(
        toolkit
            .execute("skill", json!({ "name": "packing" }))
            .await
            .text(),
        &["Go through list.md.", "- list.md"],
    );
    assert_eq!(
        toolkit
            .execute("skill", json!({ "name": "packing", "file": "list.md" }))
            .await
            .text()
            .trim(),
        "socks"
    );
}

#[agent(handler = Blocking::reply)]
struct Blocking(&'static str);

impl Blocking {
    fn reply(&self, task: TaskContext) -> Result<String, ToolError> {
        Ok(format!("{} {}", self.0, task.text()))
    }
}

#[tokio::test]
async fn an_agent_derives_its_card() {
    let builder = Toolkit::builder()
        .agent_of::<Echo>()
        .agent_of::<Tutor>()
        .agent_of::<Blocking>()
        .state(Blocking("dear"));
    let service = App::new(builder)
        .a2a(A2aProfile::new())
        .build()
        .await
        .unwrap();
    let echo = testing::a2a_client(&service, "/").await.unwrap();
    let card = echo.card().as_json();
    assert_eq!(
        (
            echo.card().name(),
            echo.card().description(),
            echo.card().version()
        ),
        ("Echo", "Repeats what it is told.", "2.1.0")
    );
    assert_eq!(
        card["provider"],
        json!({ "organization": "Example", "url": "https://example.com" })
    );
    assert_eq!(
        card["skills"],
        json!([{ "id": "echo", "name": "echo", "description": "Repeats a message.", "tags": ["demo"], "examples": ["hi"] }])
    );
    assert_eq!(echo.send("hi").await.unwrap().text(), "echo: hi");

    let tutor = testing::a2a_client(&service, "/a2a/maths-tutor")
        .await
        .unwrap();
    assert_eq!(
        tutor
            .card()
            .skills()
            .iter()
            .map(|skill| &skill.id)
            .collect::<Vec<_>>(),
        ["packing"]
    );
    assert_eq!(
        testing::a2a_client(&service, "/a2a/blocking")
            .await
            .unwrap()
            .send("Ann")
            .await
            .unwrap()
            .text(),
        "dear Ann"
    );
}
