//! Tells a provider's failures from its replies, and those that may pass from those that will not.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;

use crate::llm::ModelError;
use crate::support::messages::{clip, quoted};
use crate::support::net::client::ReadError;
use crate::support::vars::Vars;

fn may_pass(status: u64) -> bool {
    matches!(status, 408 | 429 | 500 | 502 | 503 | 504 | 529)
}

pub(super) fn refused(status: StatusCode, wait: Option<Duration>, message: String) -> ModelError {
    let mut error = if may_pass(status.as_u16().into()) {
        ModelError::transient(message, wait)
    } else {
        ModelError::new(message)
    };
    error.status = Some(status.as_u16());
    error
}

/// `Retry-After` in seconds or as a date, or OpenAI's finer `Retry-After-Ms`.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name, scale: f64| {
        Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? / scale).ok()
    };
    let date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(text(RETRY_AFTER.as_str())?)
            .ok()?;
        Some(
            date.duration_since(jiff::Timestamp::now())
                .try_into()
                .unwrap_or_default(),
        )
    };
    number("retry-after-ms", 1000.0)
        .or_else(|| number(RETRY_AFTER.as_str(), 1.0))
        .or_else(date)
}

/// The message in an error's body, or else the whole body.
pub(super) fn gist(body: Vec<u8>) -> Vec<u8> {
    let json: Value = serde_json::from_slice(&body).unwrap_or_default();
    // Gemini wraps its error in an array.
    let json = json.get(0).unwrap_or(&json);
    let message = [&json["error"]["message"], &json["error"], &json["message"]]
        .into_iter()
        .find_map(Value::as_str);
    message.map_or(body, Into::into)
}

/// A reply or an event as JSON, unless it reports an error.
pub(super) fn checked(json: &[u8], event: Option<&str>, vars: &Vars) -> Result<Value, ModelError> {
    let shown = |text: &str| clip(&vars.redact(text), 500).into_owned();
    let value = match serde_json::from_slice::<Value>(json) {
        Ok(value) => value,
        Err(_) if event == Some("error") => String::from_utf8_lossy(json).into(),
        // A keep-alive under a name of its own.
        Err(_) if event.is_some_and(|name| name.contains("ping") || name.contains("alive")) => {
            return Ok(Value::Null);
        }
        Err(_) => {
            return Err(ModelError::new(format!(
                "its reply is not JSON: {}",
                quoted(&shown(&String::from_utf8_lossy(json)))
            )));
        }
    };
    let is_set = |error: &&Value| {
        error.as_object().is_some_and(|members| !members.is_empty())
            || error.as_str().is_some_and(|text| !text.is_empty())
    };
    let choice = &value["choices"][0];
    let nested = [
        &value["error"],
        &value["response"]["error"],
        &choice["error"],
    ]
    .into_iter()
    .find(is_set);
    let is_failure = event == Some("error")
        || matches!(value["type"].as_str(), Some("error" | "response.failed"))
        || value["object"] == "error"
        || value["status"] == "failed"
        || choice["finish_reason"] == "error";
    let Some(error) = nested.or(is_failure.then_some(&value)) else {
        return Ok(value);
    };
    let message = shown(
        &error["message"]
            .as_str()
            .or(error.as_str())
            .map_or_else(|| error.to_string(), Into::into),
    );
    let kind = format!("{} {}", error["type"], error["code"]);
    let passes = error["code"].as_u64().is_some_and(may_pass)
        || [
            "overloaded",
            "rate_limit",
            "server_error",
            "api_error",
            "timeout",
        ]
        .iter()
        .any(|word| kind.contains(word));
    Err(if passes {
        ModelError::transient(message, None)
    } else {
        ModelError::new(message)
    })
}

/// What there is of such a reply is no answer, and its calls must not run.
pub(super) fn withheld(reason: &str) -> ModelError {
    ModelError::new(format!(
        "its provider withheld the reply, for the reason `{reason}`"
    ))
}

pub(super) fn empty() -> ModelError {
    ModelError::transient(
        "its reply holds no message; check the style and the base URL",
        None,
    )
}

impl From<ReadError> for ModelError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::TooLarge(_) => Self::new(error.to_string()),
            ReadError::Broken(cause) => Self::transient(cause, None),
        }
    }
}
