//! Writes a request to the Chat Completions API.

use serde_json::{Map, Value, json};

use super::{STYLE, THINKING};
use crate::llm::endpoint::codec::{
    ANSWER_NAME, attachments_message, file_name, hashed_id, items_of, object, own_reasoning,
    result_text,
};
use crate::llm::endpoint::draft::Draft;
use crate::llm::endpoint::profile::{CallIds, PdfPart, Profile};
use crate::llm::{File, Message, Part, Role, ToolCall, ToolChoice, ToolResult};
use crate::support::json::{to_json, to_value};
use crate::support::schema::strict_for_openai;

const MAX_SHORT_ID_BYTES: usize = 40;
const NINE: usize = 9;

pub(super) fn body(draft: &Draft<'_>) -> Map<String, Value> {
    let Draft {
        options, profile, ..
    } = draft;
    let limit_name = if profile.max_completion_tokens {
        "max_completion_tokens"
    } else {
        "max_tokens"
    };
    let stream_options =
        (draft.is_streamed && profile.stream_options).then(|| json!({ "include_usage": true }));
    let tool_choice = match draft.tool_choice() {
        ToolChoice::Auto => Value::Null,
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Tool(name) => json!({ "type": "function", "function": { "name": name } }),
    };
    let response_format = draft
        .answer_schema()
        .and_then(strict_for_openai)
        .map(|schema| {
            let json_schema = json!({ "name": ANSWER_NAME, "strict": true, "schema": schema });
            json!({ "type": "json_schema", "json_schema": json_schema })
        });

    object([
        ("model", options.model.as_str().into()),
        ("messages", messages(draft).into()),
        (limit_name, options.max_output_tokens.into()),
        ("temperature", draft.temperature().into()),
        ("reasoning_effort", to_value(&draft.reasoning_effort())),
        ("tool_choice", tool_choice),
        ("response_format", response_format.into()),
        ("stream", draft.is_streamed.then_some(true).into()),
        ("stream_options", stream_options.into()),
    ])
}

fn messages(draft: &Draft<'_>) -> Vec<Value> {
    let profile = draft.profile;
    let mut messages = Vec::new();
    if !draft.request.system.is_empty() {
        messages.push(json!({ "role": "system", "content": draft.request.system }));
    }
    for message in &draft.request.messages {
        match message.role {
            Role::User => add_user_message(&mut messages, message, profile),
            Role::Assistant => messages.push(assistant_message(message, draft)),
            Role::Tool => {
                messages.extend(message.results().map(|it| tool_message(it, profile)));
                if let Some(attachments) = attachments_message(message) {
                    add_user_message(&mut messages, &attachments, profile);
                }
            }
        }
    }
    messages
}

fn add_user_message(messages: &mut Vec<Value>, message: &Message, profile: &Profile) {
    let follows_tool = messages.last().is_some_and(|last| last["role"] == "tool");
    if follows_tool && !profile.user_after_tool {
        messages.push(json!({ "role": "assistant", "content": "OK." }));
    }

    let content = if message.parts.iter().any(Part::is_attachment) {
        let parts = message.parts.iter();
        parts.filter_map(|part| user_part(part, profile)).collect()
    } else {
        message.text().into()
    };
    messages.push(object([("role", "user".into()), ("content", content)]).into());
}

fn user_part(part: &Part, profile: &Profile) -> Option<Value> {
    match part {
        Part::Text(text) => Some(json!({ "type": "text", "text": text })),
        Part::Image(image) => Some(image_part(image.as_url())),
        Part::File(file) => Some(file_part(file, profile)),
        _ => None,
    }
}

fn image_part(url: &str) -> Value {
    json!({ "type": "image_url", "image_url": { "url": url } })
}

/// Writes a sound or a PDF. The endpoint has checked that the provider takes it.
fn file_part(file: &File, profile: &Profile) -> Value {
    if let Some(format) = profile.audio_format(file.media_type()) {
        let audio = if profile.bare_audio {
            file.as_base64().into()
        } else {
            json!({ "data": file.as_base64(), "format": format })
        };
        return json!({ "type": "input_audio", "input_audio": audio });
    }

    let url = file.to_data_url();
    let name = file_name(file);
    match profile.pdf_part {
        PdfPart::DocumentUrl => {
            json!({ "type": "document_url", "document_url": url, "document_name": name })
        }
        PdfPart::ImageUrl => image_part(&url),
        PdfPart::File | PdfPart::Unsupported => {
            json!({ "type": "file", "file": { "filename": name, "file_data": url } })
        }
    }
}

fn assistant_message(message: &Message, draft: &Draft<'_>) -> Value {
    let profile = draft.profile;
    let text = message.text();
    let mut calls: Vec<_> = message.calls().map(|call| tool_call(call, draft)).collect();
    let has_only_calls = text.is_empty() && !calls.is_empty();
    let content = (!has_only_calls).then_some(text.as_str());

    let mut written = object([("role", "assistant".into()), ("content", content.into())]);
    let reasoning = (message.parts.iter())
        .filter_map(|part| own_reasoning(part, STYLE)?.as_object())
        .flatten();
    for (name, value) in reasoning.filter(|(name, _)| profile.takes_reasoning_in(name)) {
        if name == THINKING {
            let mut parts = items_of(value).to_vec();
            parts.extend((!text.is_empty()).then(|| json!({ "type": "text", "text": text })));
            written["content"] = parts.into();
        } else {
            written.insert(name.clone(), value.clone());
        }
    }

    if let Some(first) = calls.first_mut() {
        add_missing(first, &profile.call_defaults);
        add_missing(&mut written, &profile.reply_defaults);
        written.insert("tool_calls".into(), calls.into());
    }
    written.into()
}

fn add_missing(members: &mut Map<String, Value>, defaults: &Map<String, Value>) {
    for (name, value) in defaults {
        members.entry(name).or_insert_with(|| value.clone());
    }
}

fn tool_call(call: &ToolCall, draft: &Draft<'_>) -> Map<String, Value> {
    let (name, arguments) = draft.tools.disguise(&call.name, call.arguments.clone());
    let function = object([
        ("name", name.into()),
        ("arguments", to_json(&arguments).into()),
    ]);
    let mut written = object([
        ("id", accepted_id(&call.id, draft.profile).into()),
        ("type", "function".into()),
        ("function", function.into()),
    ]);
    if let Some(opaque) = &call.opaque
        && opaque.style == STYLE
        && draft.profile.takes_reasoning_in("extra_content")
    {
        written.insert("extra_content".into(), opaque.data.clone());
    }
    written
}

fn tool_message(result: &ToolResult, profile: &Profile) -> Value {
    let written = object([
        ("role", "tool".into()),
        ("tool_call_id", accepted_id(&result.id, profile).into()),
        ("content", result_text(result).into()),
    ]);
    written.into()
}

/// Returns `id`, or a hash of it if the provider would reject it.
fn accepted_id(id: &str, profile: &Profile) -> String {
    let is_nine = id.len() == NINE && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    match profile.call_ids {
        CallIds::Short if id.len() > MAX_SHORT_ID_BYTES => hashed_id(id),
        CallIds::Nine if !is_nine => {
            let hashed = hashed_id(id);
            hashed[hashed.len() - NINE..].to_owned()
        }
        _ => id.to_owned(),
    }
}
