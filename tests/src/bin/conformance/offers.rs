//! Resources, prompts and a skill.

use toolnexus::{Content, Context, Output, Skill, ToolError, Value, json, prompt, resource};

use crate::content::image;
use crate::questions::ask_field;

/// Some text.
#[resource(uri = "test://static-text")]
async fn static_text() -> &'static str {
    "Some text."
}

/// A picture.
#[resource(uri = "test://static-binary", mime_type = "image/png")]
async fn static_binary() -> Content {
    image()
}

/// One record.
#[resource(uri = "test://template/{id}/data")]
async fn record(id: String) -> Value {
    json!({ "id": id })
}

/// Something to subscribe to.
#[resource(uri = "test://watched-resource")]
async fn watched() -> &'static str {
    "Unchanged."
}

/// One line.
#[prompt]
async fn test_simple_prompt() -> &'static str {
    "Say hello."
}

/// A line with two blanks.
#[prompt]
async fn test_prompt_with_arguments(arg1: String, arg2: String) -> String {
    format!("Compare {arg1} with {arg2}.")
}

/// A file and a line.
#[prompt]
async fn test_prompt_with_embedded_resource(
    #[param(rename = "resourceUri")] uri: String,
) -> Output {
    Output::from(Content::text_file(&uri, "A whole file.", "text/plain")).with("Sum it up.".into())
}

/// A picture and a line.
#[prompt]
async fn test_prompt_with_image() -> Output {
    Output::from(image()).with("Describe it.".into())
}

/// A line that depends on an answer.
#[prompt]
async fn test_input_required_result_prompt(cx: Context) -> Result<String, ToolError> {
    let context = ask_field(&cx, "user_context", "context", "string")?;
    Ok(format!("Keep to {context}."))
}

pub(crate) fn skill() -> Skill {
    let instructions = "Go through `lists/clothes.md`.";
    Skill::new("packing", "Packs a bag for a trip.", instructions)
        .with_file("lists/clothes.md", &b"- socks\n"[..])
        .with_file("map.png", &b"\x89PNG\r\n\x1a\n"[..])
}
