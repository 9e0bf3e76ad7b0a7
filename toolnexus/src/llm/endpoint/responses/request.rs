//! Writes a request to the Responses API.

use serde_json::{Map, Value, json};

use super::{PHASE_STYLE, STYLE};
use crate::llm::endpoint::codec::{
    ANSWER_NAME, attachments_message, file_name, hashed_id, object, own_reasoning, result_text,
};
use crate::llm::endpoint::draft::Draft;
use crate::llm::{Message, Part, Role, ToolChoice};
use crate::support::schema::strict_for_openai;
use crate::toolkit::Declarations;

const MAX_ID_BYTES: usize = 64;

pub(super) fn body(draft: &Draft<'_>) -> Map<String, Value> {
    let Draft {
        request,
        options,
        profile,
        ..
    } = draft;
    let mut input = Vec::new();
    for message in &request.messages {
        if message.role == Role::User {
            input.push(user_message(message));
        } else {
            let mut phase = None;
            for part in &message.parts {
                input.extend(input_item(part, &mut phase, draft.tools));
            }
        }
        if let Some(attachments) = attachments_message(message) {
            input.push(user_message(&attachments));
        }
    }

    let instructions = Some(request.system.as_str()).filter(|system| !system.is_empty());
    let tool_choice = match draft.tool_choice() {
        ToolChoice::Auto => Value::Null,
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Tool(name) => json!({ "type": "function", "name": name }),
    };
    let text = draft.answer_schema().and_then(strict_for_openai).map(|schema| {
        let format =
            json!({ "type": "json_schema", "name": ANSWER_NAME, "strict": true, "schema": schema });
        json!({ "format": format })
    });
    let include = (profile.encrypted_reasoning).then(|| json!(["reasoning.encrypted_content"]));

    object([
        ("model", options.model.as_str().into()),
        ("instructions", instructions.into()),
        ("input", input.into()),
        ("max_output_tokens", options.max_output_tokens.into()),
        ("temperature", draft.temperature().into()),
        ("reasoning", reasoning(draft)),
        ("tool_choice", tool_choice),
        ("text", text.into()),
        // The loop sends the whole transcript each time, so the server need not store it. It must
        // then be sent its own reasoning back.
        ("store", false.into()),
        ("include", include.into()),
        ("stream", draft.is_streamed.then_some(true).into()),
    ])
}

fn reasoning(draft: &Draft<'_>) -> Value {
    let Some(effort) = draft.reasoning_effort() else {
        return Value::Null;
    };
    let mut reasoning = json!({ "effort": effort });
    if draft.is_streamed && draft.asks_for_reasoning() && draft.profile.reasoning_summaries {
        reasoning["summary"] = "auto".into();
    }
    reasoning
}

fn user_message(message: &Message) -> Value {
    if !message.parts.iter().any(Part::is_attachment) {
        return json!({ "role": "user", "content": message.text() });
    }

    let parts = message.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(json!({ "type": "input_text", "text": text })),
        Part::Image(image) => {
            Some(json!({ "type": "input_image", "image_url": image.as_url(), "detail": "auto" }))
        }
        Part::File(file) => Some(json!({
            "type": "input_file",
            "filename": file_name(file),
            "file_data": file.to_data_url(),
        })),
        _ => None,
    });
    json!({ "role": "user", "content": parts.collect::<Value>() })
}

/// Writes a part of a reply or of a message of results as an input item.
///
/// The `phase` of a text is stored in the part before it. That part yields no item, and leaves its
/// value in `phase` for the text to take.
fn input_item(part: &Part, phase: &mut Option<Value>, tools: &Declarations) -> Option<Value> {
    match part {
        Part::Text(text) => {
            // The form with a list of parts needs the item's id and status, which are not kept.
            let mut item = json!({ "type": "message", "role": "assistant", "content": text });
            if let Some(phase) = phase.take() {
                item["phase"] = phase;
            }
            Some(item)
        }
        Part::Reasoning(opaque) if opaque.style == PHASE_STYLE => {
            *phase = Some(opaque.data.clone());
            None
        }
        Part::Reasoning(_) => own_reasoning(part, STYLE).cloned(),
        Part::Call(call) => {
            let (name, arguments) = tools.disguise(&call.name, call.arguments.clone());
            Some(json!({
                "type": "function_call",
                "call_id": accepted_id(&call.id),
                "name": name,
                "arguments": arguments.to_string(),
            }))
        }
        Part::Result(result) => Some(json!({
            "type": "function_call_output",
            "call_id": accepted_id(&result.id),
            "output": result_text(result),
        })),
        Part::Image(_) | Part::File(_) => None,
    }
}

/// Returns `id`, or a hash of it if it is longer than the API allows.
fn accepted_id(id: &str) -> String {
    if id.len() > MAX_ID_BYTES {
        hashed_id(id)
    } else {
        id.to_owned()
    }
}
