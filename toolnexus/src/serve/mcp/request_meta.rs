//! The `_meta` of a request: the members that the server reads, and those that it passes on.

use std::sync::Arc;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::support::jsonrpc::RpcError;
use crate::support::raw_json::Key;
use crate::tool::{Capabilities, LogLevel};
use crate::wire::mcp::is_end_to_end;

#[derive(Default)]
pub(super) struct Meta {
    pub(super) version: Option<String>,
    pub(super) capabilities: Option<Capabilities>,
    pub(super) log_level: Option<LogLevel>,
    pub(super) progress_token: Option<Value>,
    pub(super) traceparent: Option<Box<Value>>,
    pub(super) tracestate: Option<Box<Value>>,
    /// The members for an upstream server, such as `baggage` and the keys of vendors.
    pub(super) end_to_end: Option<Arc<Map<String, Value>>>,
}

impl Meta {
    /// Checks for the members that the modern revision requires in every request.
    pub(super) fn check_modern_members(&self) -> Result<(), RpcError> {
        let missing = if self.version.is_none() {
            "protocolVersion"
        } else if self.capabilities.is_none() {
            "clientCapabilities"
        } else {
            return Ok(());
        };
        Err(RpcError::invalid_params(format!(
            "`_meta` must have `io.modelcontextprotocol/{missing}`"
        )))
    }
}

// A derived `flatten` would buffer every member of every request.
impl<'de> Deserialize<'de> for Meta {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MetaVisitor)
    }
}

struct MetaVisitor;

impl<'de> Visitor<'de> for MetaVisitor {
    type Value = Meta;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Meta, A::Error> {
        let mut meta = Meta::default();
        while let Some(Key(key)) = members.next_key()? {
            match &*key {
                "io.modelcontextprotocol/protocolVersion" => meta.version = members.next_value()?,
                "io.modelcontextprotocol/clientCapabilities" => {
                    meta.capabilities = members.next_value()?;
                }
                "io.modelcontextprotocol/logLevel" => meta.log_level = members.next_value()?,
                "progressToken" => meta.progress_token = members.next_value()?,
                "traceparent" => meta.traceparent = members.next_value()?,
                "tracestate" => meta.tracestate = members.next_value()?,
                key if is_end_to_end(key) => {
                    let end_to_end = Arc::make_mut(meta.end_to_end.get_or_insert_default());
                    end_to_end.insert(key.into(), members.next_value()?);
                }
                _ => drop(members.next_value::<IgnoredAny>()?),
            }
        }
        Ok(meta)
    }
}
