//! The file of a cassette. Users keep these files, so every later release must read them.

use std::collections::BTreeMap;

use reqwest::Response;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::llm::{Endpoint, ModelError, Style};
use crate::support::json::plain_text;
use crate::support::net::client;
use crate::support::vars::Vars;

/// The headers of a response that decide what the loop does. No other is kept.
const KEPT_HEADERS: [&str; 4] = [
    "content-type",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
];

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Recording {
    pub(super) exchanges: Vec<Exchange>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Exchange {
    pub(super) style: Style,
    /// The body of the request.
    pub(super) request: Value,
    pub(super) response: Reply,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "a response with a status, or an error")]
pub(super) enum Reply {
    Received {
        status: u16,
        headers: BTreeMap<String, String>,
        /// The body's JSON, or else its text, as that of a stream is.
        body: Value,
    },
    /// The provider could not be reached, or the connection broke.
    Failed { error: String },
}

impl Recording {
    pub(super) fn has_a_success(&self) -> bool {
        let is_success = |it: &Exchange| {
            matches!(
                it.response,
                Reply::Received {
                    status: 200..300,
                    ..
                }
            )
        };
        self.exchanges.iter().any(is_success)
    }
}

/// Returns `text` without its secrets, as JSON if it is that, and otherwise as a string.
pub(super) fn redacted(text: &str, vars: &Vars) -> Value {
    match serde_json::from_str(text) {
        Ok(mut json @ (Value::Object(_) | Value::Array(_))) => {
            redact_strings(&mut json, vars);
            json
        }
        _ => vars.redact(text).into(),
    }
}

fn redact_strings(json: &mut Value, vars: &Vars) {
    match json {
        Value::String(text) => *text = vars.redact(text),
        Value::Array(items) => items.iter_mut().for_each(|it| redact_strings(it, vars)),
        Value::Object(members) => members.values_mut().for_each(|it| redact_strings(it, vars)),
        _ => {}
    }
}

impl Reply {
    pub(super) async fn read(response: Response, endpoint: &Endpoint) -> Result<Self, ModelError> {
        let status = response.status().as_u16();
        let mut headers = BTreeMap::new();
        for name in KEPT_HEADERS {
            if let Some(Ok(value)) = response.headers().get(name).map(|value| value.to_str()) {
                headers.insert(name.to_owned(), value.to_owned());
            }
        }

        match client::read_body(response, endpoint.message_bytes).await {
            Ok(body) => Ok(Self::Received {
                status,
                headers,
                body: redacted(&String::from_utf8_lossy(&body), &endpoint.vars),
            }),
            Err(client::ReadError::Broken(error)) => Ok(Self::Failed { error }),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn into_response(self) -> Result<Response, ModelError> {
        let (status, headers, body) = match self {
            Self::Failed { error } => return Err(ModelError::transient(error, None)),
            Self::Received {
                status,
                headers,
                body,
            } => (status, headers, body),
        };
        let mut response = axum::http::Response::builder().status(status);
        for (name, value) in headers {
            response = response.header(name, value);
        }
        let response = response.body(plain_text(&body));
        let invalid = |error| ModelError::new(format!("a recorded response is not valid: {error}"));
        Ok(response.map_err(invalid)?.into())
    }
}
