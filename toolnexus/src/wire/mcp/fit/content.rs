//! Fits the results of tools, prompts and resources.

use serde_json::{Map, Value, json};

use super::definition::{WRAPPER, is_wrapped};
use super::members::remove_invalid;
use crate::support::raw_json::Lazy;
use crate::tool::{Content, Output, ToolSpec};
use crate::wire::mcp::Revision;

/// The URI of a sound that is sent as an embedded resource, which must have one.
const AUDIO_URI: &str = "attachment:audio";

/// The most values that MCP allows a completion.
const MAX_COMPLETIONS: usize = 100;

/// Fits the result of `tools/call`. `spec` is that of the tool, unless it has gone since.
pub(crate) fn call_result(output: &mut Output, spec: Option<&ToolSpec>, revision: Revision) {
    for block in output.content.iter_mut().filter_map(Content::block_mut) {
        fit_block(block, revision);
    }
    if revision.is_modern() {
        return;
    }
    let needs_text = output.content.is_empty() && revision < Revision::V2025_06_18;
    // What is still text is an object with no schema, so it needs no wrapper.
    if let Some(json) = output.structured.as_ref().and_then(Lazy::unread) {
        if needs_text {
            output.content.push(json.into());
        }
        return;
    }
    let Some(structured) = output.structured.take() else {
        return;
    };

    let schema = spec.and_then(ToolSpec::output_schema);
    let has_wrapper = schema.is_some_and(|schema| is_wrapped(schema, revision));
    let value = structured.into_inner();
    // Before it was a value, `null` meant that there is no structured content.
    if value.is_null() && !has_wrapper {
        return;
    }
    if needs_text {
        output.content.push(value.to_string().into());
    }
    output.structured = Some(Lazy::Parsed(if has_wrapper || !value.is_object() {
        Value::from_iter([(WRAPPER, value)])
    } else {
        value
    }));
}

/// Fits the result of `prompts/get`.
pub(crate) fn prompt_result(result: &mut Map<String, Value>, revision: Revision) {
    remove_invalid(result);
    for message in objects_in(result, "messages") {
        // Some servers give a message the role `system`, which MCP does not have.
        if message.get("role").is_none_or(|role| role != "assistant") {
            message.insert("role".into(), "user".into());
        }
        if let Some(block) = message.get_mut("content") {
            fit_block(block, revision);
        }
    }
}

/// Fits the result of `resources/read` for `uri`.
pub(crate) fn resource_result(result: &mut Map<String, Value>, uri: &str) {
    for contents in objects_in(result, "contents") {
        remove_invalid(contents);
        if !contents.get("uri").is_some_and(Value::is_string) {
            contents.insert("uri".into(), uri.into());
        }
        if !contents.contains_key("blob") {
            contents.entry("text").or_insert_with(|| "".into());
        }
    }
}

/// Fits the member `completion` of the result of `completion/complete`.
pub(crate) fn completion(completion: &Value) -> Map<String, Value> {
    let mut members = completion.as_object().cloned().unwrap_or_default();
    remove_invalid(&mut members);
    let all = completion["values"].as_array().into_iter().flatten();
    let mut values = all.filter(|value| value.is_string()).cloned();
    let first: Value = values.by_ref().take(MAX_COMPLETIONS).collect();
    members.insert("values".into(), first);
    if values.next().is_some() {
        members.insert("hasMore".into(), true.into());
    }
    members
}

fn objects_in<'a>(
    result: &'a mut Map<String, Value>,
    member: &str,
) -> impl Iterator<Item = &'a mut Map<String, Value>> + use<'a> {
    let items = result.get_mut(member).and_then(Value::as_array_mut);
    items.into_iter().flatten().filter_map(Value::as_object_mut)
}

/// Fits one content block. One that no revision has becomes text that holds its JSON.
fn fit_block(block: &mut Value, revision: Revision) {
    if !is_complete(block) {
        *block = match block.take() {
            Value::String(text) => text_block(text),
            other => text_block(other.to_string()),
        };
    }
    let Value::Object(members) = block else {
        return;
    };
    remove_invalid(members);
    if let Some(Value::Object(resource)) = members.get_mut("resource") {
        remove_invalid(resource);
    }

    let mut replacement = match block["type"].as_str() {
        Some("resource_link") if revision < Revision::V2025_06_18 => link_as_text(block),
        Some("resource_link") if !block["name"].is_string() => {
            block["name"] = block["uri"].clone();
            return;
        }
        Some("audio") if revision < Revision::V2025_03_26 => {
            let blob = block["data"].take();
            let resource = json!({ "uri": AUDIO_URI, "mimeType": block["mimeType"], "blob": blob });
            json!({ "type": "resource", "resource": resource })
        }
        _ => return,
    };
    if let Some(annotations) = block.get_mut("annotations") {
        replacement["annotations"] = annotations.take();
    }
    *block = replacement;
}

/// Whether a block is of a type that MCP has, with the members that this type requires.
fn is_complete(block: &Value) -> bool {
    let resource = &block["resource"];
    match block["type"].as_str() {
        Some("text") => block["text"].is_string(),
        Some("image" | "audio") => block["data"].is_string() && block["mimeType"].is_string(),
        Some("resource_link") => block["uri"].is_string(),
        Some("resource") => {
            resource["uri"].is_string()
                && (resource["text"].is_string() || resource["blob"].is_string())
        }
        _ => false,
    }
}

/// Writes a link as text that has its URI, so that a model or a person can still have it read.
fn link_as_text(link: &Value) -> Value {
    let mut text = format!("Resource {}", link["uri"].as_str().unwrap_or_default());
    let details = ["name", "mimeType", "description"].map(|member| link[member].as_str());
    let details: Vec<_> = details.into_iter().flatten().collect();
    if !details.is_empty() {
        text = format!("{text} ({})", details.join(", "));
    }
    text_block(text)
}

pub(super) fn text_block(text: String) -> Value {
    Value::from_iter([("type", "text".to_owned()), ("text", text)])
}
