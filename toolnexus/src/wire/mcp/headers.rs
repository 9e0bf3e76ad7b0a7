//! The HTTP headers that mirror parts of a request's body, for proxies to route by.

use std::borrow::Cow;

use axum::http::{HeaderName, HeaderValue};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::tool::ToolSpec;

pub(crate) const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub(crate) const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub(crate) const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub(crate) const NAME: HeaderName = HeaderName::from_static("mcp-name");

fn wrapped(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// Any text as a header value: itself if it is plain ASCII, else wrapped in base64.
#[cfg(feature = "client")]
pub(crate) fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && wrapped(text).is_none();
    let safe = if is_plain {
        text.to_owned()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
    };
    HeaderValue::try_from(safe).expect("visible ASCII is a header value")
}

pub(crate) fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?;
    match wrapped(text) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?)
            .ok()
            .map(Cow::Owned),
        None => Some(text.into()),
    }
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

/// Whether each `x-mcp-header` in `schema` is a header's name, is unique, and stands on a plain
/// value.
#[cfg(feature = "client")]
pub(crate) fn are_valid(schema: &Value, seen: &mut Vec<HeaderName>) -> bool {
    schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .all(|(_, property)| {
            let Some(stated) = property.get("x-mcp-header") else {
                return are_valid(property, seen);
            };
            let name = stated
                .as_str()
                .and_then(|name| name.parse().ok())
                .filter(|name| !seen.contains(name));
            name.map(|name| seen.push(name)).is_some()
                && !matches!(
                    property["type"].as_str(),
                    Some("object" | "array" | "null" | "number")
                )
        })
}

/// Each header that a tool's schema asks for with `x-mcp-header`, and the argument it mirrors if
/// given.
pub(crate) fn mirrored<'a>(
    spec: &ToolSpec,
    arguments: &'a Value,
) -> Vec<(HeaderName, Option<&'a Value>)> {
    if spec.mirrors_arguments {
        mirrored_within(spec.input_schema(), arguments)
    } else {
        Vec::new()
    }
}

fn mirrored_within<'a>(
    schema: &Value,
    arguments: &'a Value,
) -> Vec<(HeaderName, Option<&'a Value>)> {
    let mut found = Vec::new();
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        if let Some(name) = property["x-mcp-header"]
            .as_str()
            .and_then(|name| format!("mcp-param-{name}").parse().ok())
        {
            found.push((name, arguments.get(key).filter(|value| !value.is_null())));
        }
        found.extend(mirrored_within(property, &arguments[key]));
    }
    found
}

/// An argument as its header spells it.
pub(crate) fn spell(argument: &Value) -> Cow<'_, str> {
    argument
        .as_str()
        .map_or_else(|| argument.to_string().into(), Cow::Borrowed)
}
