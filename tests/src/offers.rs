//! Resources, prompts, and tools that use what only an MCP client has.

use toolnexus::{Content, Context, LogLevel, PromptMessages, ToolError, prompt, resource, tool};

use crate::tools::Point;

/// One of the team's notes.
#[resource(uri = "notes://{id}", mime_type = "text/markdown")]
pub async fn note(#[param(complete = complete_note_id)] id: u32) -> String {
    format!("# Note {id}")
}

async fn complete_note_id(typed: String) -> Vec<String> {
    ["1", "12", "2"]
        .into_iter()
        .filter(|id| id.starts_with(&typed))
        .map(String::from)
        .collect()
}

/// Where the map starts.
#[resource(uri = "map://origin", title = "Origin")]
pub fn origin() -> Point {
    Point { x: 0, y: 0 }
}

/// The whole map.
#[resource(uri = "map://picture", mime_type = "image/png")]
pub fn map() -> Content {
    Content::image(b"png", "image/png")
}

/// How to put things.
#[toolnexus::data]
#[derive(Debug, Clone, Copy)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    /// With care.
    Gentle,
    /// As they are.
    Blunt,
}

/// Review some code.
#[prompt]
pub fn review(
    /// What to look at.
    code: &str,
    tone: Tone,
    #[param(default = 1)] rounds: u8,
) -> PromptMessages {
    PromptMessages::new()
        .user(format!("Review {code} {rounds} times."))
        .assistant(format!("I will be {tone:?}."))
}

/// Change a note.
#[tool]
pub async fn edit(id: u32, cx: Context) {
    cx.log(LogLevel::Debug, "opening");
    cx.log(LogLevel::Warning, "overwriting");
    cx.resource_updated(&format!("notes://{id}"));
}

/// Ask the caller's model about the caller's folders.
#[tool]
pub async fn survey(cx: Context) -> Result<String, ToolError> {
    let folders = cx.roots()?.join(", ");
    let max_tokens = 50;
    Ok(cx.sample(&format!("What is in {folders}?"), max_tokens)?)
}

/// Ask for a name, from within a task.
#[tool(long_running)]
pub async fn interview(cx: Context) -> Result<String, ToolError> {
    let name: String = cx.ask("Name?")?;
    Ok(format!("hired {name}"))
}
