//! The HTTP headers that mirror parts of a request's body, for proxies to route by.

use std::borrow::Cow;

use axum::http::{HeaderName, HeaderValue};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::tool::ToolSpec;
use crate::tool::header_arguments::HEADER_KEYWORD;

pub(crate) const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub(crate) const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub(crate) const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
pub(crate) const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub(crate) const NAME: HeaderName = HeaderName::from_static("mcp-name");

const BASE64_PREFIX: &str = "=?base64?";
const BASE64_SUFFIX: &str = "?=";

/// The base64 in a header value of the form `=?base64?…?=`.
fn base64_payload(text: &str) -> Option<&str> {
    text.strip_prefix(BASE64_PREFIX)?
        .strip_suffix(BASE64_SUFFIX)
}

/// Encodes any text as a header value. Text that a header cannot carry unchanged is wrapped in
/// base64, and so is text that already looks wrapped.
#[cfg(feature = "client")]
pub(crate) fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && base64_payload(text).is_none();
    let encoded = if is_plain {
        text.to_owned()
    } else {
        let payload = BASE64_STANDARD.encode(text);
        format!("{BASE64_PREFIX}{payload}{BASE64_SUFFIX}")
    };
    HeaderValue::try_from(encoded).expect("visible ASCII is a header value")
}

/// Decodes a header value that may be wrapped in base64. Returns `None` if it is malformed.
pub(crate) fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?;
    let Some(payload) = base64_payload(text) else {
        return Some(Cow::Borrowed(text));
    };
    let bytes = BASE64_STANDARD.decode(payload).ok()?;
    String::from_utf8(bytes).ok().map(Cow::Owned)
}

/// The member of a request's parameters that the header `Mcp-Name` mirrors.
pub(crate) fn named_by(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

/// Each header that a tool's schema asks for with `x-mcp-header`, with the argument that it
/// mirrors. An argument that is missing or `null` is `None`.
pub(crate) fn mirrored<'a>(
    spec: &ToolSpec,
    arguments: &'a Value,
) -> Vec<(HeaderName, Option<&'a Value>)> {
    if spec.mirrors_arguments() {
        mirrored_within(spec.input_schema(), arguments)
    } else {
        Vec::new()
    }
}

fn mirrored_within<'a>(
    schema: &Value,
    arguments: &'a Value,
) -> Vec<(HeaderName, Option<&'a Value>)> {
    let mut headers = Vec::new();
    let Some(properties) = schema["properties"].as_object() else {
        return headers;
    };
    for (key, property) in properties {
        if let Some(suffix) = property[HEADER_KEYWORD].as_str()
            && let Ok(name) = format!("mcp-param-{suffix}").parse()
        {
            let argument = arguments.get(key).filter(|value| !value.is_null());
            headers.push((name, argument));
        }
        headers.extend(mirrored_within(property, &arguments[key]));
    }
    headers
}

/// The text of an argument in its header: a string as it is, and any other value as JSON.
pub(crate) fn to_text(argument: &Value) -> Cow<'_, str> {
    match argument {
        Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(other.to_string()),
    }
}
