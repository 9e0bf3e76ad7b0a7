//! The work that every contestant is given.

use futures_util::{StreamExt as _, stream};
use serde_json::{Value, json};

pub const CONNECTIONS: usize = 32;
/// How many durable steps one task makes.
pub const STEPS: u32 = 100;
/// The last words of a large result.
pub const LARGE_END: &str = "the end of the result";
const LARGE_BYTES: usize = 1024 * 1024;
pub const PROMPT: &str = "Add 2 and 3, and 4 and 5.";
pub const ANSWER: &str = "They make 5 and 9.";

/// A number that the driver passes in the environment, or 0.
pub fn setting(name: &str) -> usize {
    std::env::var(name).map_or(0, |number| number.parse().expect("a number"))
}

pub fn add_schema() -> Value {
    json!({
        "type": "object",
        "properties": { "a": { "type": "integer" }, "b": { "type": "integer" } },
        "required": ["a", "b"],
    })
}

pub fn sum(arguments: &Value) -> String {
    let a = arguments["a"].as_i64().expect("an integer");
    let b = arguments["b"].as_i64().expect("an integer");
    (a + b).to_string()
}

/// The name, description and schema of each tool beside `add`, so that there are `TOOLS` in all.
pub fn further_tools() -> impl Iterator<Item = (String, String, Value)> {
    (1..setting("TOOLS")).map(|n| {
        let properties = json!({
            "id": { "type": "string", "description": "The record's id." },
            "limit": { "type": "integer", "description": "The most entries to give." },
            "order": { "type": "string", "enum": ["newest", "oldest"] },
        });
        let description = format!(
            "Look up the entries of a record in the collection number {n}, and give them in order."
        );
        (
            format!("tool_{n}"),
            description,
            json!({ "type": "object", "properties": properties, "required": ["id"] }),
        )
    })
}

/// 1 MiB of text, as a tool that reads a log returns it.
pub fn large_text() -> String {
    let mut text = String::new();
    while text.len() < LARGE_BYTES {
        let offset = text.len();
        text +=
            &format!("2026-01-01T00:00:00Z INFO the request at {offset} was answered in 12 ms\n");
    }
    text + LARGE_END
}

/// 1 MiB of small objects, as a tool that queries a database returns them.
pub fn large_records() -> Value {
    let record =
        |id| json!({ "id": id, "name": format!("record {id}"), "price": 9.5, "tags": ["new"] });
    let count = LARGE_BYTES / record(10_000).to_string().len();
    json!({ "records": Value::from_iter((0..count).map(record)), "note": LARGE_END })
}

/// `HISTORY` messages, each with whether it is the user's.
pub fn history() -> impl Iterator<Item = (bool, String)> {
    (1..=setting("HISTORY")).map(|n| {
        let is_users = n % 2 == 1;
        let filler = "Some words of an earlier turn. ".repeat(6);
        (is_users, format!("{filler} That was message {n}."))
    })
}

pub fn provider_url() -> String {
    std::env::var("PROVIDER").expect("the driver names its provider")
}

/// For each line on stdin, makes that many runs, and then prints a line.
pub async fn run_on_demand(run: impl AsyncFn() -> String) {
    println!("listening on stdin");
    for line in std::io::stdin().lines() {
        let runs = stream::iter(0..line.expect("text").parse::<usize>().expect("a count"));
        runs.for_each_concurrent(CONNECTIONS, async |_| assert_eq!(run().await, ANSWER))
            .await;
        println!("done");
    }
}
