//! Writes results.

use serde::Serialize;
use serde::ser::SerializeMap as _;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::request::Request;
use super::service::Service;
use crate::support::jsonrpc;
use crate::tool::{Output, ToolError};
use crate::wire::mcp::SERVER_INFO;

/// A result with the members that the modern revision adds to it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stamped<'a, T> {
    #[serde(flatten)]
    pub(super) result: T,
    pub(super) result_type: &'static str,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub(super) meta: Option<&'a RawValue>,
}

/// One page of a list, under the name `member`.
pub(super) struct Page<'a, T> {
    pub(super) member: &'static str,
    pub(super) entries: &'a [T],
    pub(super) next: Option<usize>,
    pub(super) modern: bool,
}

impl<T: Serialize> Serialize for Page<'_, T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut page = serializer.serialize_map(None)?;
        page.serialize_entry(self.member, self.entries)?;
        if let Some(next) = self.next {
            page.serialize_entry("nextCursor", &next.to_string())?;
        }
        if self.modern {
            // Entries come and go at run time, so no client may keep a list.
            page.serialize_entry("ttlMs", &0)?;
            page.serialize_entry("cacheScope", "private")?;
        }
        page.end()
    }
}

impl Service {
    pub(super) fn success(&self, request: &Request, result: impl Serialize) -> String {
        match request.modern {
            true => jsonrpc::success(
                &request.id,
                &Stamped {
                    result,
                    result_type: "complete",
                    meta: Some(&self.meta),
                },
            ),
            false => jsonrpc::success(&request.id, &result),
        }
    }

    /// The same for a result that may have a `_meta` of its own, among `members`.
    pub(super) fn success_with_meta<T: Serialize>(
        &self,
        request: &Request,
        mut result: T,
        members: fn(&mut T) -> &mut serde_json::Map<String, Value>,
    ) -> String {
        match members(&mut result).get_mut("_meta") {
            Some(Value::Object(meta)) if request.modern => {
                meta.insert(SERVER_INFO.into(), self.info.clone());
                jsonrpc::success(
                    &request.id,
                    &Stamped {
                        result,
                        result_type: "complete",
                        meta: None,
                    },
                )
            }
            _ => self.success(request, result),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallResult {
    #[serde(flatten)]
    output: Output,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_error: Option<bool>,
}

impl From<Result<Output, ToolError>> for CallResult {
    fn from(result: Result<Output, ToolError>) -> Self {
        let is_error = result.as_ref().map_or(Some(true), |output| {
            (!output.omits_verdict).then_some(false)
        });
        Self {
            is_error,
            output: result.unwrap_or_else(ToolError::into_output),
        }
    }
}

impl Service {
    pub(super) fn call_result(&self, request: &Request, result: CallResult) -> String {
        self.success_with_meta(request, result, |result| &mut result.output.extra)
    }
}

impl Service {
    /// A result that a modern client is told not to keep, unless its server said otherwise.
    pub(super) fn fresh(&self, request: &Request, mut result: Map<String, Value>) -> String {
        if request.modern {
            result.entry("ttlMs").or_insert(0.into());
            // Whatever a server allows, this one may have let in only some callers.
            result.insert("cacheScope".into(), "private".into());
        } else {
            result.retain(|member, _| !matches!(member.as_str(), "ttlMs" | "cacheScope"));
        }
        self.success_with_meta(request, result, |result| result)
    }
}
