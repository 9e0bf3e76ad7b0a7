//! Reads an agent's reply.

use futures_util::stream::BoxStream;
use reqwest::Response;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Error;
use crate::support::memory::parse_uncounted;
use crate::support::messages::clip;
use crate::support::net::client::{self, Refusal};
use crate::support::vars::Vars;
use crate::wire::a2a::{Binding, StreamEvent};

const MAX_ERROR_BODY_BYTES: usize = 1024 * 1024;
/// The length to which a deserialization error is clipped, since it may quote the reply.
const MAX_CAUSE_LENGTH: usize = 300;

/// A stream of a task's events. They are read from the network only as the stream is polled.
pub type Events = BoxStream<'static, Result<StreamEvent, Error>>;

/// Deserializes a result, after `upgrade` has rewritten it from an older dialect to A2A 1.0.
pub(super) fn deserialize<T: DeserializeOwned>(
    mut result: Value,
    upgrade: fn(&mut Value),
) -> Result<T, Error> {
    upgrade(&mut result);
    serde_path_to_error::deserialize(result).map_err(|error| {
        let cause = error.to_string();
        let cause = clip(&cause, MAX_CAUSE_LENGTH);
        Error::new(format!("its reply is invalid: {cause}"))
    })
}

/// Returns the response if its status is 2xx, and otherwise the error that it reports.
pub(super) async fn check_status(response: Response, vars: &Vars) -> Result<Response, Error> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }

    let refusal = Refusal::of(&response);
    let body = client::read_body(response, MAX_ERROR_BODY_BYTES)
        .await
        .unwrap_or_default();
    let json = parse_uncounted(&body).unwrap_or_default();

    let mut error = match Error::from_body(&json, vars) {
        Some(error) => Error {
            message: format!("HTTP {status}: {error}"),
            ..error
        },
        None => Error::new(refusal.with_body(&body, vars)),
    };
    error.status = Some(status.as_u16());
    Err(error)
}

/// Extracts the result, or the error, from a response body or the data of an event.
pub(super) fn extract_result(json: &[u8], binding: Binding, vars: &Vars) -> Result<Value, Error> {
    if json.is_empty() {
        return Ok(Value::Null);
    }

    let mut body: Value = serde_json::from_slice(json)
        .map_err(|error| Error::new(format!("its reply is not JSON: {error}")))?;
    if let Some(error) = Error::from_body(&body, vars) {
        return Err(error);
    }

    Ok(match binding {
        Binding::JsonRpc => body.get_mut("result").map(Value::take).unwrap_or_default(),
        Binding::HttpJson => body,
    })
}
