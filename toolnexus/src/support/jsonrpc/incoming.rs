//! Parses JSON-RPC messages.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::error::{PARSE_ERROR, RpcError};
use crate::support::json::{Object, from_json, nests_deeper_than, present};
use crate::support::limits::exceeded;

#[derive(Debug)]
pub(crate) enum Message {
    Request(Request),
    Notification {
        method: String,
        params: Params,
    },
    Response {
        id: Value,
        result: Result<Box<str>, RpcError>,
    },
}

#[derive(Debug)]
pub(crate) struct Request<P = Params> {
    pub(crate) id: Value,
    pub(crate) method: String,
    pub(crate) params: P,
}

impl<P: DeserializeOwned> Request<P> {
    /// A request whose parameters fit `P`, in one pass. Anything else is for [`Message::parse`],
    /// which can say what is wrong.
    pub(crate) fn parse(bytes: &[u8], max_depth: usize) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Whole<'a, P> {
            jsonrpc: &'a str,
            id: Value,
            method: String,
            params: Object<P>,
        }

        check_depth(bytes, max_depth).ok()?;
        let Object(Whole {
            jsonrpc,
            id,
            method,
            params: Object(params),
        }) = serde_json::from_str(str::from_utf8(bytes).ok()?).ok()?;
        (jsonrpc == "2.0" && (id.is_string() || id.is_number())).then_some(Self {
            id,
            method,
            params,
        })
    }
}

impl Request {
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
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, RpcError> {
        let json = self.0.as_deref().unwrap_or("{}");
        if !json.starts_with('{') {
            return Err(RpcError::invalid_params("`params` must be an object"));
        }
        from_json(json.as_bytes())
            .map_err(|cause| RpcError::invalid_params(format!("invalid params: {cause}")))
    }
}

/// A message that is not JSON-RPC, with the id to answer under.
#[derive(Debug)]
pub(crate) struct Malformed {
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
    pub(crate) fn parse(bytes: &[u8], max_depth: usize) -> Result<Self, Malformed> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        check_depth(bytes, max_depth)?;
        let not_json = |error| RpcError::new(PARSE_ERROR, format!("invalid JSON: {error}"));
        if !bytes.trim_ascii_start().starts_with(b"{") {
            serde_json::from_slice::<&RawValue>(bytes).map_err(not_json)?;
            return Err(
                RpcError::invalid_request("a JSON-RPC message must be one JSON object").into(),
            );
        }
        let envelope: Envelope<'_> =
            serde_json::from_slice(bytes).map_err(|error| match error.is_data() {
                true => RpcError::invalid_request(format!("invalid JSON-RPC message: {error}")),
                false => not_json(error),
            })?;
        envelope.classify()
    }
}

impl Envelope<'_> {
    fn classify(self) -> Result<Message, Malformed> {
        let usable_id = self
            .id
            .as_ref()
            .filter(|id| id.is_string() || id.is_number());
        let refuse = |message: &str| {
            Err(Malformed {
                id: usable_id.cloned().unwrap_or_default(),
                error: RpcError::invalid_request(message),
            })
        };
        if self.jsonrpc.map(RawValue::get) != Some("\"2.0\"") {
            return refuse("`jsonrpc` must be \"2.0\"");
        }
        match (self.method, self.error, self.result) {
            (Some(Value::String(_)), ..) if self.id.is_some() && usable_id.is_none() => {
                refuse("`id` must be a string or a number")
            }
            (Some(Value::String(method)), ..) => Ok(match self.id {
                Some(id) => Message::Request(Request {
                    id,
                    method,
                    params: Params(self.params.map(|json| json.get().into())),
                }),
                None => Message::Notification {
                    method,
                    params: Params(self.params.map(|json| json.get().into())),
                },
            }),
            (Some(_), ..) => refuse("`method` must be a string"),
            (None, Some(error), _) => Ok(Message::Response {
                id: self.id.unwrap_or_default(),
                result: Err(error),
            }),
            (None, None, Some(result)) => Ok(Message::Response {
                id: self.id.unwrap_or_default(),
                result: Ok(result.get().into()),
            }),
            (None, None, None) => refuse("`method` is missing"),
        }
    }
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
