//! A tool for each way that a call can go.

use std::time::Duration;

use toolnexus::{Content, Context, Output, ToolError, skill, tool};

/// Add two integers.
#[tool(read_only)]
pub async fn add(
    /// The first addend.
    a: i64,
    b: i64,
) -> i64 {
    a + b
}

/// A place on a map.
#[toolnexus::data]
#[derive(Debug, PartialEq)]
pub struct Point {
    /// Eastwards.
    pub x: i32,
    /// Northwards.
    pub y: i32,
}

/// Swap the axes.
#[tool]
pub fn flip(point: Point) -> Point {
    Point {
        x: point.y,
        y: point.x,
    }
}

/// Delete a record, once a person agrees.
#[tool(destructive)]
pub async fn delete(id: String, cx: Context) -> Result<String, ToolError> {
    cx.approve(format!("Delete {id}?"))?;
    Ok(format!("deleted {id}"))
}

/// Ask for a name, and then for an age.
#[tool]
pub async fn enrol(cx: Context) -> Result<String, ToolError> {
    let name: String = cx.ask("Name?")?;
    let age: u8 = cx.ask("Age?")?;
    Ok(format!("{name} is {age}"))
}

/// Fail.
#[tool]
pub async fn refuse() -> Result<(), String> {
    Err("out of stock".into())
}

/// Panic.
#[tool]
pub async fn explode() {
    panic!("boom")
}

/// Say who is calling.
#[tool]
pub async fn whoami(cx: Context) -> String {
    cx.caller().name().unwrap_or("anonymous").to_owned()
}

/// Report progress, and never end.
#[tool(long_running)]
pub async fn hang(cx: Context) {
    cx.progress(1, Some(2.0), "halfway");
    std::future::pending().await
}

/// Report each of some steps.
#[tool(long_running)]
pub async fn steps(count: u32, #[param(default = 1)] pause_ms: u64, cx: Context) -> String {
    for step in 1..=count {
        cx.progress(step, Some(count.into()), format!("step {step}"));
        tokio::time::sleep(Duration::from_millis(pause_ms)).await;
    }
    "done".into()
}

/// Give a text and a picture.
#[tool]
pub async fn picture() -> Output {
    Output::from("a dot").with(Content::image(b"png", "image/png"))
}

/// Write to stdout, as a forgotten debug line would.
#[tool]
pub fn chatter() -> &'static str {
    println!("debugging");
    "said"
}

/// Stands for the skill in `skills/packing`.
#[skill(path = "skills/packing", resources("list.md"), tags("travel"))]
pub const PACKING: &str;
