//! Recognises a provider's errors, and says of what kind each is.

use std::time::Duration;

use reqwest::Response;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;

use super::codec::{Assembler, items_of};
use crate::llm::{ModelError, ModelErrorKind};
use crate::support::error::PublicMessage;
use crate::support::memory::parse_uncounted;
use crate::support::messages::{clip, quoted};
use crate::support::net::client::{ReadError, Refusal};
use crate::support::vars::Vars;

/// How many characters of a provider's text an error quotes.
const MAX_QUOTED_CHARS: usize = 500;
/// How many characters of a request's id or of a finish reason an error quotes.
const MAX_CODE_CHARS: usize = 80;

/// The headers in which providers name a request, for their support.
const REQUEST_ID_HEADERS: [&str; 4] = [
    "x-request-id",
    "request-id",
    "apim-request-id",
    "mistral-correlation-id",
];

/// The phrases, in lower case, by which the kind of an error is known whatever its status.
const PHRASES: [(ModelErrorKind, &[&str]); 6] = [
    (
        ModelErrorKind::MalformedCall,
        &["tool_use_failed", "malformed_function_call"],
    ),
    (
        ModelErrorKind::StaleReasoning,
        &[
            "bound to a different conversation",
            "invalid `signature` in `thinking`",
            "invalid signature in thinking",
            "invalid `data` in `redacted_thinking`",
            "blocks in the latest assistant message cannot be modified",
            "invalid_encrypted_content",
            "items are not persisted",
            "corrupted thought signature",
            "thought signature is not valid",
        ],
    ),
    (
        ModelErrorKind::ContextTooLong,
        &[
            "context_length",
            "context length",
            "context window",
            "context limit",
            "context size",
            "prompt is too long",
            "input is too long",
            "maximum prompt length",
            "exceeds the maximum number of tokens",
            "input tokens exceed",
            "reduce the length of the messages",
            "`inputs` tokens + `max_new_tokens`",
            "request_too_large",
        ],
    ),
    (
        ModelErrorKind::RateLimited,
        &["insufficient_quota", "credit balance is too low"],
    ),
    (
        ModelErrorKind::Refused,
        &["content_filter", "content_policy"],
    ),
    // llama.cpp says this of images and of sound, with the status 500.
    (ModelErrorKind::InvalidRequest, &["input is not supported"]),
];

/// The words in the `type` or the `code` of an error that stand for an HTTP status.
const STATUS_WORDS: [(&str, u16); 6] = [
    ("rate_limit", 429),
    ("overloaded", 529),
    ("server_error", 500),
    ("api_error", 500),
    ("timeout", 408),
    ("invalid_request", 400),
];

/// The finish reasons, in lower case, with which a provider withholds a reply.
const WITHHOLDING_REASONS: [&str; 9] = [
    "content_filter",
    "refusal",
    "schema_enforcement_failed",
    "safety",
    "recitation",
    "blocklist",
    "prohibited_content",
    "spii",
    "model_armor",
];

/// The finish reasons, in lower case, of a reply whose call the provider could not read.
const MALFORMED_REASONS: [&str; 3] = [
    "malformed_function_call",
    "malformed_response",
    "unexpected_tool_call",
];

/// Makes the error for a provider's `error` object, which came with this `status` if with any.
fn classified(message: String, error: &Value, status: Option<u16>) -> ModelError {
    let text = format!("{} {} {message}", error["type"], error["code"]).to_lowercase();
    let by_phrase = PHRASES
        .iter()
        .find(|(_, phrases)| phrases.iter().any(|phrase| text.contains(phrase)))
        .map(|(kind, _)| *kind);
    let kind = match (status, by_phrase) {
        // A limit on tokens for each minute is worded like one on the context.
        (Some(429), _) => ModelErrorKind::RateLimited,
        (_, Some(kind)) => kind,
        (Some(402), _) => ModelErrorKind::RateLimited,
        (Some(401 | 403), _) => ModelErrorKind::Unauthorized,
        (Some(413), _) => ModelErrorKind::ContextTooLong,
        (Some(408 | 409 | 500..), _) => ModelErrorKind::Unavailable,
        (Some(400..), _) => ModelErrorKind::InvalidRequest,
        _ => ModelErrorKind::Other,
    };

    let mut classified = ModelError::new(message).with_kind(kind);
    // A server whose context is filled by other requests blames itself, and soon has room again.
    let is_crowded = kind == ModelErrorKind::ContextTooLong && status >= Some(500);
    classified.transient = kind == ModelErrorKind::Unavailable || status == Some(429) || is_crowded;
    classified.retry_after = retry_delay(error);
    classified
}

/// What a response with an error status says before its body has been read.
pub(super) struct Head {
    status: u16,
    refusal: Refusal,
    retry_after: Option<Duration>,
    /// The provider's own word on whether to retry.
    should_retry: Option<bool>,
}

impl Head {
    pub(super) fn of(response: &Response) -> Self {
        let headers = response.headers();
        Self {
            status: response.status().as_u16(),
            refusal: Refusal::of(response),
            retry_after: retry_after(headers),
            should_retry: header(headers, "x-should-retry").and_then(|text| text.parse().ok()),
        }
    }

    /// The error for the whole response.
    pub(super) fn with_body(self, body: &[u8], vars: &Vars) -> ModelError {
        let json: Value = parse_uncounted(body).unwrap_or_default();
        // Gemini wraps its error in an array.
        let json = json.get(0).unwrap_or(&json);
        let error = nested_error(json).unwrap_or(json);
        let text = error["message"].as_str().or(error.as_str());
        let mut message = self
            .refusal
            .with_body(text.map_or(body, str::as_bytes), vars);
        message += &upstream_cause(error, vars);
        if let Some(id) = json["request_id"].as_str() {
            add_request_id(&mut message, id);
        }

        let mut error = classified(message, error, Some(self.status));
        error.status = Some(self.status);
        error.transient = self.should_retry.unwrap_or(error.transient);
        error.retry_after = self.retry_after.or(error.retry_after);
        error
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

/// The id that the provider has given the request.
pub(super) fn request_id(headers: &HeaderMap) -> Option<String> {
    let mut ids = REQUEST_ID_HEADERS.iter();
    ids.find_map(|name| header(headers, name)).map(Into::into)
}

pub(super) fn add_request_id(message: &mut String, id: &str) {
    let note = format!(" (request {})", clip(id, MAX_CODE_CHARS));
    if !message.contains(&note) {
        *message += &note;
    }
}

/// What a router has been told by the provider behind it, ready to be appended to a message.
fn upstream_cause(error: &Value, vars: &Vars) -> String {
    let metadata = &error["metadata"];
    let raw = match &metadata["raw"] {
        Value::Null => return String::new(),
        Value::String(raw) => raw.split_whitespace().collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    };
    let provider = metadata["provider_name"].as_str().unwrap_or("its upstream");
    format!("; {}", excerpt(&format!("{provider} said: {raw}"), vars))
}

fn duration(text: &str, units_per_second: f64) -> Option<Duration> {
    let units: f64 = text.parse().ok()?;
    Duration::try_from_secs_f64(units / units_per_second).ok()
}

/// Reads OpenAI's more precise `Retry-After-Ms`, or else `Retry-After` as seconds or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    if let Some(millis) = header(headers, "retry-after-ms")
        && let Some(delay) = duration(millis, 1000.0)
    {
        return Some(delay);
    }
    let text = header(headers, RETRY_AFTER.as_str())?;
    duration(text, 1.0).or_else(|| time_until(text))
}

/// Reads the delay that Gemini puts in the details of an error, such as `1.5s`.
fn retry_delay(error: &Value) -> Option<Duration> {
    items_of(&error["details"])
        .iter()
        .find_map(|detail| duration(detail["retryDelay"].as_str()?.strip_suffix('s')?, 1.0))
}

/// The time until an HTTP date, which is zero if the date has passed.
fn time_until(date: &str) -> Option<Duration> {
    let date = jiff::fmt::rfc2822::DateTimeParser::new()
        .parse_timestamp(date)
        .ok()?;
    let remaining = date.duration_since(jiff::Timestamp::now());
    Some(remaining.try_into().unwrap_or_default())
}

/// Parses a whole reply, or the data of the event named `event`. Fails if it reports an error,
/// which servers also do with a successful status and in the middle of a stream. `reply` then gets
/// the usage that came with the error.
pub(super) fn parse_reply(
    json: &[u8],
    event: Option<&str>,
    reply: &mut impl Assembler,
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

    let is_failed = is_error_event || is_marked_failed(&value);
    match nested_error(&value).or(is_failed.then_some(&value)) {
        Some(error) => {
            reply.add_usage_of(&value);
            Err(to_model_error(error, vars))
        }
        None => Ok(value),
    }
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

/// The error for one that a reply with a successful status reports.
fn to_model_error(error: &Value, vars: &Vars) -> ModelError {
    let mut message = match error["message"].as_str().or(error.as_str()) {
        Some(message) => excerpt(message, vars),
        None => excerpt(&error.to_string(), vars),
    };
    message += &upstream_cause(error, vars);

    let words = format!("{} {}", error["type"], error["code"]);
    let by_word = STATUS_WORDS.iter().find(|(word, _)| words.contains(word));
    let code = error["code"].as_u64().and_then(|code| code.try_into().ok());
    let status = code.filter(|code| (400..600).contains(code));
    classified(
        message,
        error,
        status.or(by_word.map(|(_, status)| *status)),
    )
}

/// The start of a provider's text, with secrets redacted.
fn excerpt(text: &str, vars: &Vars) -> String {
    clip(&vars.redact(text), MAX_QUOTED_CHARS).into_owned()
}

/// The error for a reply that has ended for this `reason`, if that makes it no answer. What arrived
/// of such a reply is dropped, and its calls must not run. `details` is the provider's explanation.
pub(super) fn for_finish_reason(reason: &str, details: &str) -> Option<ModelError> {
    let has_any = |known: &[&str]| {
        let reason = reason.to_lowercase();
        known.iter().any(|known| reason.contains(known))
    };
    let reason = quoted(&clip(reason, MAX_CODE_CHARS));
    if has_any(&MALFORMED_REASONS) {
        let message = format!("its reply ended for the reason {reason}");
        return Some(ModelError::new(message).with_kind(ModelErrorKind::MalformedCall));
    }
    if !has_any(&WITHHOLDING_REASONS) {
        return None;
    }

    let kind = ModelErrorKind::Refused;
    let cause = format!("{kind}, for the reason {reason}");
    let mut error = ModelError::new(cause.clone()).with_kind(kind);
    if !details.is_empty() {
        error.message = format!("{cause}: {}", clip(details, MAX_QUOTED_CHARS));
    }
    error.public = Some(public(&cause));
    Some(error)
}

/// The error for a successful response that contains no reply.
pub(super) fn empty_reply() -> ModelError {
    ModelError::transient(
        "its reply holds no message; check the style and the base URL",
        None,
    )
}

fn public(cause: &str) -> PublicMessage {
    PublicMessage(format!("the model failed: {cause}"))
}

/// Completes the error of a request to `model`: it names the model and has no secret, and a remote
/// caller is told only its kind.
pub(super) fn finished(mut error: ModelError, model: &str, vars: &Vars) -> ModelError {
    error.message = vars.redact(&format!("the model `{model}` failed: {}", error.message));
    let cause = match error.status {
        Some(status) => format!("{} (HTTP {status})", error.kind),
        None => error.kind.to_string(),
    };
    error.public.get_or_insert_with(|| public(&cause));
    error
}

impl From<ReadError> for ModelError {
    fn from(error: ReadError) -> Self {
        let mut error = match error {
            ReadError::Broken(cause) => return Self::transient(cause, None),
            ReadError::Encoded(_) => return Self::new(error.to_string()),
            ReadError::TooLarge(_) => Self::new(error.to_string()),
            ReadError::NoRoom(refusal) => Self {
                transient: !refusal.is_too_large,
                ..Self::new(refusal.message)
            },
        };
        // One of this program's own limits is named to the caller.
        error.public = Some(public(&error.message));
        error
    }
}
