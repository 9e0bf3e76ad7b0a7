//! Tools for each kind of content, notification and schema.

use std::time::Duration;

use toolnexus::{Content, Context, FnTool, LogLevel, Output, ToolSpec, Value, json, tool};

const PAUSE: Duration = Duration::from_millis(50);

pub(crate) fn image() -> Content {
    Content::image(b"\x89PNG\r\n\x1a\n", "image/png")
}

/// Give text.
#[tool]
async fn test_simple_text() -> &'static str {
    "Some text."
}

/// Give a picture.
#[tool]
async fn test_image_content() -> Content {
    image()
}

/// Give a sound.
#[tool]
async fn test_audio_content() -> Content {
    Content::audio(b"RIFF\0\0\0\0WAVE", "audio/wav")
}

/// Give a file.
#[tool]
async fn test_embedded_resource() -> Content {
    Content::text_file("test://embedded-resource", "A whole file.", "text/plain")
}

/// Give text, a picture and a file.
#[tool]
async fn test_multiple_content_types() -> Output {
    Output::from("All three:")
        .with(image())
        .with(test_embedded_resource().await)
}

/// Fail.
#[tool]
async fn test_error_handling() -> Result<(), &'static str> {
    Err("it always fails")
}

/// Log three lines.
#[tool]
async fn test_tool_with_logging(cx: Context) -> &'static str {
    for line in ["started", "working", "finished"] {
        cx.log(LogLevel::Info, line);
        tokio::time::sleep(PAUSE).await;
    }
    "logged"
}

/// Log the same lines, for a client that has asked for none.
#[tool]
async fn test_logging_tool(cx: Context) -> &'static str {
    test_tool_with_logging(cx).await
}

/// Report three steps.
#[tool]
async fn test_tool_with_progress(cx: Context) -> &'static str {
    for done in [0, 50, 100] {
        cx.progress(done, Some(100.0), "");
        tokio::time::sleep(PAUSE).await;
    }
    "reported"
}

/// Makes a tool whose schema has keywords of JSON Schema 2020-12 that a server must not drop.
pub(crate) fn json_schema_tool() -> FnTool {
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {
            "address": {
                "$anchor": "addressDef",
                "type": "object",
                "properties": { "city": { "type": "string" } },
            },
        },
        "properties": {
            "address": { "$ref": "#/$defs/address" },
            "contactMethod": { "type": "string" },
            "phone": { "type": "string" },
            "email": { "type": "string" },
        },
        "allOf": [{ "anyOf": [{ "required": ["phone"] }, { "required": ["email"] }] }],
        "if": { "properties": { "contactMethod": { "const": "phone" } } },
        "then": { "required": ["phone"] },
        "else": { "required": ["email"] },
        "additionalProperties": false,
    });
    tool_with_schema("json_schema_2020_12_tool", schema)
}

/// Makes a tool with an argument that a client must repeat in an HTTP header.
pub(crate) fn header_tool() -> FnTool {
    let schema = json!({
        "type": "object",
        "properties": { "region": { "type": "string", "x-mcp-header": "Region" } },
    });
    tool_with_schema("routed", schema)
}

fn tool_with_schema(name: &str, schema: Value) -> FnTool {
    let spec = ToolSpec::new(name, "Has a schema of its own.").with_input_schema(schema);
    FnTool::new(spec, async |_, _| Ok("taken"))
}
