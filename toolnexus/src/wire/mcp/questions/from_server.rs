//! Reads the questions that a server asks, and writes the answers.

use serde_json::{Map, Value, json};

use super::{DISMISSED, ELICIT, ROOTS, SAMPLE};
use crate::support::jsonrpc::RpcError;
use crate::support::memory::parse_uncounted;
use crate::tool::{Answer, Request, RequestKind, parse_typed_text};

/// The error code with which an MCP client rejects a request.
const REJECTED: i64 = -1;

/// Converts a server's request to a [`Request`]. Returns `None` if `method` does not ask a
/// question.
pub(crate) fn to_request(method: &str, params: &Value) -> Option<Request> {
    match method {
        ROOTS => Some(Request::new(RequestKind::Roots, Request::ROOTS_PROMPT)),
        SAMPLE => Some(sampling_request(params)),
        ELICIT => Some(elicitation_request(params)),
        _ => None,
    }
}

/// A sampling request, whose prompt is the text of its last message.
fn sampling_request(params: &Value) -> Request {
    let prompt = params["messages"]
        .as_array()
        .and_then(|messages| messages.last())
        .map(|message| &message["content"])
        .and_then(|content| content["text"].as_str().or(content[0]["text"].as_str()))
        .unwrap_or("A server asks for a reply from a model.");
    Request::new(RequestKind::Sampling, prompt).with_data(params.clone())
}

/// An elicitation with a URL asks for authorization, one with an empty form for approval, and any
/// other for input.
pub(crate) fn elicitation_request(params: &Value) -> Request {
    let prompt = params["message"].as_str().unwrap_or_default();
    let schema = &params["requestedSchema"];

    if let Some(url) = params["url"].as_str() {
        Request::new(RequestKind::Authorization, prompt).with_url(url)
    } else if schema["properties"].as_object().is_none_or(Map::is_empty) {
        Request::new(RequestKind::Approval, prompt)
    } else {
        Request::new(RequestKind::Input, prompt).with_data(json!({ "schema": schema }))
    }
}

/// The response for a server whose request a person has declined or dismissed.
///
/// Sampling and roots have no way to decline in a result, so they get an error.
pub(crate) fn refusal(request: &Request, answer: &Answer) -> Result<Value, RpcError> {
    if matches!(request.kind(), RequestKind::Sampling | RequestKind::Roots) {
        return Err(RpcError::new(REJECTED, "the request was declined"));
    }

    let is_dismissed = answer.reason() == Some(DISMISSED);
    let action = if is_dismissed { "cancel" } else { "decline" };
    Ok(json!({ "action": action }))
}

/// The error for a server whose request nobody has answered. A result would tell it that a person
/// has made a choice.
pub(crate) fn unanswered(cause: &str) -> RpcError {
    RpcError::new(
        REJECTED,
        format!("the request has no answer, since {cause}"),
    )
}

/// Converts an answer that accepts `request` to the result that the server expects. Returns `None`
/// if the answer does not fit the request.
pub(crate) fn to_result(request: &Request, answer: &Answer) -> Option<Value> {
    let empty = json!({});
    let data = answer.data().unwrap_or(&empty);

    match (request.kind(), data) {
        (RequestKind::Sampling, Value::String(text)) => Some(json!({
            "role": "assistant",
            "content": { "type": "text", "text": text },
            "model": "unknown",
        })),
        (RequestKind::Roots, Value::String(text)) => {
            let roots: Value = text
                .lines()
                .map(|uri| json!({ "uri": uri.trim() }))
                .collect();
            Some(json!({ "roots": roots }))
        }
        (RequestKind::Sampling | RequestKind::Roots, _) => data.is_object().then(|| data.clone()),
        (RequestKind::Authorization, _) => Some(json!({ "action": "accept" })),
        _ => {
            let content = match request.schema() {
                None => json!({}),
                Some(_) if answer.is_form => data.clone(),
                Some(schema) => fill_form(schema, data)?.into(),
            };
            Some(json!({ "action": "accept", "content": content }))
        }
    }
}

/// Fills in a form from a free-form answer, which may be an object, the JSON text of one, or the
/// value of the only field that is needed.
///
/// Missing fields get their defaults. Returns `None` if a required field is still missing.
fn fill_form(schema: &Value, data: &Value) -> Option<Map<String, Value>> {
    let properties = schema["properties"].as_object()?;
    let required: Vec<&str> = match &schema["required"] {
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        _ => Vec::new(),
    };

    let mut fields = as_object(data).or_else(|| as_only_field(properties, &required, data))?;
    for (name, property) in properties {
        if let Some(default) = property.get("default") {
            fields.entry(name).or_insert_with(|| default.clone());
        }
    }

    let is_complete = required.iter().all(|name| fields.contains_key(*name));
    is_complete.then_some(fields)
}

/// Reads an answer that is an object, or the JSON text of one.
fn as_object(data: &Value) -> Option<Map<String, Value>> {
    match data {
        Value::Object(fields) => Some(fields.clone()),
        Value::String(text) => parse_uncounted(text),
        _ => None,
    }
}

/// Reads an answer as the value of a form's only required field, or else of its only field.
fn as_only_field(
    properties: &Map<String, Value>,
    required: &[&str],
    data: &Value,
) -> Option<Map<String, Value>> {
    let name = match required {
        [only] => *only,
        _ if properties.len() == 1 => properties.keys().next()?,
        _ => return None,
    };

    let field_type = properties.get(name)?["type"].as_str();
    let value = match (field_type, data.as_str()) {
        (Some("boolean"), Some(text)) => parse_typed_text(text).filter(Value::is_boolean)?,
        (Some("integer" | "number"), Some(text)) => {
            parse_typed_text(text).filter(Value::is_number)?
        }
        _ => data.clone(),
    };
    Some(Map::from_iter([(name.to_owned(), value)]))
}
