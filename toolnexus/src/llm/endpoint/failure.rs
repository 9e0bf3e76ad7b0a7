//! Recognises a provider's errors, and classifies them as transient or permanent.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;

use crate::llm::ModelError;
use crate::support::memory::parse_uncounted;
use crate::support::messages::{clip, quoted};
use crate::support::net::client::ReadError;
use crate::support::vars::Vars;

/// How many characters of a provider's text an error quotes.
const MAX_QUOTED_CHARS: usize = 500;

/// An error whose `type` or `code` contains one of these is transient.
const TRANSIENT_KINDS: [&str; 5] = [
    "overloaded",
    "rate_limit",
    "server_error",
    "api_error",
    "timeout",
];

/// Whether an HTTP status is worth a retry. 529 is Anthropic's status for an overload.
fn is_transient_status(status: u64) -> bool {
    matches!(status, 408 | 429 | 500 | 502 | 503 | 504 | 529)
}

/// The error for a response with an error status.
pub(super) fn refused(
    status: StatusCode,
    retry_after: Option<Duration>,
    message: String,
) -> ModelError {
    let mut error = if is_transient_status(status.as_u16().into()) {
        ModelError::transient(message, retry_after)
    } else {
        ModelError::new(message)
    };
    error.status = Some(status.as_u16());
    error
}

/// Reads OpenAI's more precise `Retry-After-Ms`, or else `Retry-After` as seconds or as a date.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let duration = |text: &str, units_per_second: f64| {
        let units: f64 = text.parse().ok()?;
        Duration::try_from_secs_f64(units / units_per_second).ok()
    };

    if let Some(millis) = header("retry-after-ms")
        && let Some(delay) = duration(millis, 1000.0)
    {
        return Some(delay);
    }
    let text = header(RETRY_AFTER.as_str())?;
    duration(text, 1.0).or_else(|| time_until(text))
}

/// The time until an HTTP date, which is zero if the date has passed.
fn time_until(date: &str) -> Option<Duration> {
    let date = jiff::fmt::rfc2822::DateTimeParser::new()
        .parse_timestamp(date)
        .ok()?;
    let remaining = date.duration_since(jiff::Timestamp::now());
    Some(remaining.try_into().unwrap_or_default())
}

/// The message in the body of an error response, or the whole body if it has none.
pub(super) fn error_message(body: Vec<u8>) -> Vec<u8> {
    let json: Value = parse_uncounted(&body).unwrap_or_default();
    // Gemini wraps its error in an array.
    let json = json.get(0).unwrap_or(&json);
    let message = [&json["error"]["message"], &json["error"], &json["message"]]
        .into_iter()
        .find_map(Value::as_str);
    message.map_or(body, Into::into)
}

/// Parses a whole reply, or the data of the event named `event`. Fails if it reports an error,
/// which servers also do with a successful status and in the middle of a stream.
pub(super) fn parse_reply(
    json: &[u8],
    event: Option<&str>,
    vars: &Vars,
) -> Result<Value, ModelError> {
    let is_error_event = event == Some("error");
    let value = match serde_json::from_slice::<Value>(json) {
        Ok(value) => value,
        Err(_) if is_error_event => String::from_utf8_lossy(json).into(),
        Err(_) if event.is_some_and(is_keep_alive) => return Ok(Value::Null),
        Err(_) => {
            let text = excerpt(&String::from_utf8_lossy(json), vars);
            return Err(ModelError::new(format!(
                "its reply is not JSON: {}",
                quoted(&text)
            )));
        }
    };

    if let Some(error) = nested_error(&value) {
        return Err(to_model_error(error, vars));
    }
    if is_error_event || is_marked_failed(&value) {
        return Err(to_model_error(&value, vars));
    }
    Ok(value)
}

/// Whether an event is a keep-alive, for which servers have names of their own.
fn is_keep_alive(event: &str) -> bool {
    event.contains("ping") || event.contains("alive")
}

/// The `error` member of a reply, wherever its style puts that. An empty one is no error.
fn nested_error(reply: &Value) -> Option<&Value> {
    let candidates = [
        &reply["error"],
        &reply["response"]["error"],
        &reply["choices"][0]["error"],
    ];
    candidates.into_iter().find(|error| match error {
        Value::Object(members) => !members.is_empty(),
        Value::String(text) => !text.is_empty(),
        _ => false,
    })
}

/// Whether the type or the status of a reply says that it is an error.
fn is_marked_failed(reply: &Value) -> bool {
    matches!(reply["type"].as_str(), Some("error" | "response.failed"))
        || reply["object"] == "error"
        || reply["status"] == "failed"
        || reply["choices"][0]["finish_reason"] == "error"
}

fn to_model_error(error: &Value, vars: &Vars) -> ModelError {
    let message = match error["message"].as_str().or(error.as_str()) {
        Some(message) => excerpt(message, vars),
        None => excerpt(&error.to_string(), vars),
    };

    let kind = format!("{} {}", error["type"], error["code"]);
    let is_transient = error["code"].as_u64().is_some_and(is_transient_status)
        || TRANSIENT_KINDS.iter().any(|word| kind.contains(word));
    if is_transient {
        ModelError::transient(message, None)
    } else {
        ModelError::new(message)
    }
}

/// The start of a provider's text, with secrets redacted.
fn excerpt(text: &str, vars: &Vars) -> String {
    clip(&vars.redact(text), MAX_QUOTED_CHARS).into_owned()
}

/// The error for a reply that a content filter or a refusal has stopped. What arrived of it is not
/// an answer, and its calls must not run.
pub(super) fn withheld(reason: &str) -> ModelError {
    ModelError::new(format!(
        "its provider withheld the reply, for the reason `{reason}`"
    ))
}

/// The error for a successful response that contains no reply.
pub(super) fn empty_reply() -> ModelError {
    ModelError::transient(
        "its reply holds no message; check the style and the base URL",
        None,
    )
}

impl From<ReadError> for ModelError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::NoRoom(refusal) if !refusal.is_too_large => {
                Self::transient(refusal.message, None)
            }
            ReadError::NoRoom(refusal) => Self::new(refusal.message),
            ReadError::TooLarge(_) | ReadError::Encoded(_) => Self::new(error.to_string()),
            ReadError::Broken(cause) => Self::transient(cause, None),
        }
    }
}
