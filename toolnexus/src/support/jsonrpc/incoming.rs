//! Parses JSON-RPC messages.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;

use super::error::{PARSE_ERROR, RpcError};
use crate::support::json::{Object, from_json, nests_deeper_than, present};
use crate::support::limits::exceeded;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A JSON-RPC message of any kind.
#[derive(Debug)]
pub(crate) enum Message {
    Request(Request),
    Notification {
        method: String,
        params: Params,
    },
    Response {
        id: Value,
        /// The unparsed JSON of the result, or the error.
        result: Result<Box<str>, RpcError>,
    },
}

/// A JSON-RPC request. By default its parameters are not yet parsed.
#[derive(Debug)]
pub(crate) struct Request<P = Params> {
    pub(crate) id: Value,
    pub(crate) method: String,
    pub(crate) params: P,
}

impl<P: DeserializeOwned> Request<P> {
    /// Parses a well-formed request and its parameters in one pass. This is the fast path.
    ///
    /// Returns `None` for anything else. The caller then falls back on [`Message::parse`], which
    /// reads any message and says what is wrong with a bad one.
    pub(crate) fn parse(bytes: &[u8], max_depth: usize) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct TypedEnvelope<'a, P> {
            jsonrpc: &'a str,
            id: Value,
            method: String,
            params: Object<P>,
        }

        check_depth(bytes, max_depth).ok()?;
        let json = str::from_utf8(bytes).ok()?;
        let Object(envelope): Object<TypedEnvelope<'_, P>> = serde_json::from_str(json).ok()?;
        if envelope.jsonrpc != "2.0" || !is_valid_id(&envelope.id) {
            return None;
        }
        Some(Self {
            id: envelope.id,
            method: envelope.method,
            params: envelope.params.0,
        })
    }
}

impl Request {
    /// Parses the parameters of this request as `P`.
    pub(crate) fn typed<P: DeserializeOwned>(self) -> Result<Request<P>, Malformed> {
        match self.params.parse() {
            Ok(params) => Ok(Request {
                id: self.id,
                method: self.method,
                params,
            }),
            Err(error) => Err(Malformed { id: self.id, error }),
        }
    }
}

/// Parameters left unparsed until the method is known.
#[derive(Debug)]
pub(crate) struct Params(Option<Box<str>>);

impl Params {
    fn from_raw(json: Option<&RawValue>) -> Self {
        Self(json.map(|json| json.get().into()))
    }

    /// Parses the parameters as `T`. Missing parameters count as an empty object.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, RpcError> {
        let json = self.0.as_deref().unwrap_or("{}");
        if !json.starts_with('{') {
            return Err(RpcError::invalid_params("`params` must be an object"));
        }
        from_json(json.as_bytes())
            .map_err(|cause| RpcError::invalid_params(format!("invalid params: {cause}")))
    }
}

/// A message that is not valid, with the error to answer it with.
#[derive(Debug)]
pub(crate) struct Malformed {
    /// The id of the message, or `null` if it has no valid one.
    pub(crate) id: Value,
    pub(crate) error: RpcError,
}

impl From<RpcError> for Malformed {
    fn from(error: RpcError) -> Self {
        Self {
            id: Value::Null,
            error,
        }
    }
}

/// The members of any message, typed loosely so that a wrong one gets a precise error.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "present")]
    id: Option<Value>,
    method: Option<Value>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "present")]
    result: Option<&'a RawValue>,
    error: Option<RpcError>,
}

impl Message {
    /// Parses one message. A batch is refused, so a caller that supports batches splits them first.
    pub(crate) fn parse(bytes: &[u8], max_depth: usize) -> Result<Self, Malformed> {
        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        check_depth(bytes, max_depth)?;

        let not_json = |error| RpcError::new(PARSE_ERROR, format!("invalid JSON: {error}"));
        if !bytes.trim_ascii_start().starts_with(b"{") {
            // Invalid JSON and valid JSON of the wrong type have different error codes.
            serde_json::from_slice::<&RawValue>(bytes).map_err(not_json)?;
            return Err(
                RpcError::invalid_request("a JSON-RPC message must be one JSON object").into(),
            );
        }

        let envelope: Envelope<'_> = serde_json::from_slice(bytes).map_err(|error| {
            if error.is_data() {
                RpcError::invalid_request(format!("invalid JSON-RPC message: {error}"))
            } else {
                not_json(error)
            }
        })?;
        envelope.into_message()
    }
}

impl Envelope<'_> {
    /// Decides from its members which kind of message this is.
    fn into_message(self) -> Result<Message, Malformed> {
        let valid_id = self.id.as_ref().filter(|id| is_valid_id(id));
        let refuse = |message: &str| {
            Err(Malformed {
                id: valid_id.cloned().unwrap_or_default(),
                error: RpcError::invalid_request(message),
            })
        };
        if !is_version_2(self.jsonrpc) {
            return refuse("`jsonrpc` must be \"2.0\"");
        }

        match self.method {
            Some(Value::String(method)) => {
                if self.id.is_some() && valid_id.is_none() {
                    return refuse("`id` must be a string or a number");
                }
                let params = Params::from_raw(self.params);
                Ok(match self.id {
                    Some(id) => Message::Request(Request { id, method, params }),
                    None => Message::Notification { method, params },
                })
            }
            Some(_) => refuse("`method` must be a string"),
            None => {
                let result = match (self.error, self.result) {
                    (Some(error), _) => Err(error),
                    (None, Some(result)) => Ok(result.get().into()),
                    (None, None) => return refuse("`method` is missing"),
                };
                let id = self.id.unwrap_or_default();
                Ok(Message::Response { id, result })
            }
        }
    }
}

/// What a message is, as far as that can be read without building any of its values.
#[derive(Default, Deserialize)]
#[cfg_attr(
    not(feature = "client"),
    expect(dead_code, reason = "no result is read")
)]
pub(crate) struct Outline<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(crate) method: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(crate) result: Option<&'a RawValue>,
    error: Option<IgnoredAny>,
}

impl<'a> Outline<'a> {
    /// Reads the outline of a message. It is empty if the message is not a JSON object.
    pub(crate) fn of(bytes: &'a [u8]) -> Self {
        serde_json::from_slice(bytes).map_or_else(|_| Self::default(), |Object(outline)| outline)
    }

    /// Does what [`of`](Self::of) does, and need not check the UTF-8 of a large result again.
    #[cfg(feature = "client")]
    pub(crate) fn of_text(json: &'a str) -> Self {
        serde_json::from_str(json).map_or_else(|_| Self::default(), |Object(outline)| outline)
    }

    /// Returns the result, if the message is a well-formed response that has one.
    #[cfg(feature = "client")]
    pub(crate) fn success(&self) -> Option<&'a RawValue> {
        let is_success =
            is_version_2(self.jsonrpc) && self.method.is_none() && self.error.is_none();
        self.result.filter(|_| is_success)
    }

    /// The message's id, or `null` if it has no valid one.
    pub(crate) fn id(&self) -> Value {
        let scalar = self.id.filter(|id| !id.get().starts_with(['[', '{']));
        let id = scalar.and_then(|id| serde_json::from_str(id.get()).ok());
        id.filter(is_valid_id).unwrap_or_default()
    }
}

fn is_version_2(jsonrpc: Option<&RawValue>) -> bool {
    jsonrpc.is_some_and(|version| version.get() == "\"2.0\"")
}

fn is_valid_id(id: &Value) -> bool {
    id.is_string() || id.is_number()
}

/// Refuses JSON that nests deeper than `limit`, without parsing it.
pub(crate) fn check_depth(json: &[u8], limit: usize) -> Result<(), RpcError> {
    if nests_deeper_than(json, limit) {
        return Err(RpcError::new(
            PARSE_ERROR,
            exceeded("JSON nesting", limit, "levels", "jsonDepth"),
        ));
    }
    Ok(())
}
