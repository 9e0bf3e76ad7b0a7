//! Writes JSON-RPC messages.

use serde::Serialize;
use serde_json::Value;

use super::error::RpcError;
use crate::support::json::to_json;

/// Any JSON-RPC message. Each kind sets only the members that it has.
#[derive(Serialize)]
struct Outgoing<'a, T: ?Sized> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<&'a T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a RpcError>,
}

impl<'a, T: Serialize + ?Sized> Outgoing<'a, T> {
    fn new(id: Option<&'a Value>) -> Self {
        Self {
            jsonrpc: "2.0",
            id,
            method: None,
            params: None,
            result: None,
            error: None,
        }
    }
}

pub(crate) fn request(id: &Value, method: &str, params: &impl Serialize) -> String {
    to_json(&Outgoing {
        method: Some(method),
        params: Some(params),
        ..Outgoing::new(Some(id))
    })
}

pub(crate) fn notification(method: &str, params: &impl Serialize) -> String {
    to_json(&Outgoing {
        method: Some(method),
        params: Some(params),
        ..Outgoing::new(None)
    })
}

pub(crate) fn success(id: &Value, result: &(impl Serialize + ?Sized)) -> String {
    to_json(&Outgoing {
        result: Some(result),
        ..Outgoing::new(Some(id))
    })
}

pub(crate) fn failure(id: &Value, error: &RpcError) -> String {
    to_json(&Outgoing::<()> {
        error: Some(error),
        ..Outgoing::new(Some(id))
    })
}
