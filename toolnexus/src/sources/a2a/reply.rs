//! Reads an agent's reply.

use futures_util::stream::BoxStream;
use reqwest::Response;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Error;
use crate::support::net::client::{self, Refusal};
use crate::support::vars::Vars;
use crate::wire::a2a::{Binding, StreamEvent};

/// The events of a stream. They are read from the network only as they are asked for.
pub type Events = BoxStream<'static, Result<StreamEvent, Error>>;

pub(super) fn read<T: DeserializeOwned>(
    mut result: Value,
    upgrade: fn(&mut Value),
) -> Result<T, Error> {
    upgrade(&mut result);
    serde_path_to_error::deserialize(result).map_err(|error| {
        Error::new(format!(
            "its reply is invalid: {}",
            crate::support::messages::clip(&error.to_string(), 300)
        ))
    })
}

pub(super) async fn succeeded(response: Response, vars: &Vars) -> Result<Response, Error> {
    let (status, refusal) = (response.status(), Refusal::of(&response));
    if status.is_success() {
        return Ok(response);
    }
    let body = client::read_body(response, 1024 * 1024)
        .await
        .unwrap_or_default();
    let error = match Error::in_body(&serde_json::from_slice(&body).unwrap_or_default(), |text| {
        vars.redact(text)
    }) {
        Some(error) => Error {
            message: format!("HTTP {status}: {error}"),
            ..error
        },
        None => Error::new(refusal.with_body(&body, vars)),
    };
    Err(Error {
        status: Some(status.as_u16()),
        ..error
    })
}

/// The result in a body or an event.
pub(super) fn unwrap(json: &[u8], binding: Binding, vars: &Vars) -> Result<Value, Error> {
    if json.is_empty() {
        return Ok(Value::Null);
    }
    let mut body: Value = serde_json::from_slice(json)
        .map_err(|error| Error::new(format!("its reply is not JSON: {error}")))?;
    match Error::in_body(&body, |text| vars.redact(text)) {
        Some(error) => Err(error),
        None if binding == Binding::JsonRpc => {
            Ok(body.get_mut("result").map(Value::take).unwrap_or_default())
        }
        None => Ok(body),
    }
}
