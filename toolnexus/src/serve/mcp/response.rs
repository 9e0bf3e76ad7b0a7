//! Writes successful responses, in the form that the request's revision expects.

use serde::Serialize;
use serde::ser::SerializeMap as _;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::call_result::{CallResult, ModernMembers};
use super::request::Request;
use super::service::Service;
use crate::support::jsonrpc;
use crate::tool::ToolSpec;
use crate::wire::mcp::SERVER_INFO;

/// A result with the members that the modern revision adds to it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ModernResult<'a, T> {
    #[serde(flatten)]
    result: T,
    result_type: &'static str,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<&'a RawValue>,
}

/// One page of a list.
pub(super) struct Page<'a, T> {
    /// The name of the member that holds the entries, such as `tools`.
    pub(super) member: &'static str,
    pub(super) entries: &'a [T],
    /// The offset of the next page, if there is one.
    pub(super) next: Option<usize>,
    pub(super) is_modern: bool,
}

impl<T: Serialize> Serialize for Page<'_, T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut page = serializer.serialize_map(None)?;
        page.serialize_entry(self.member, self.entries)?;
        if let Some(next) = self.next {
            page.serialize_entry("nextCursor", &next.to_string())?;
        }
        if self.is_modern {
            // Entries come and go at run time, so no client may cache a list.
            page.serialize_entry("ttlMs", &0)?;
            page.serialize_entry("cacheScope", "private")?;
        }
        page.end()
    }
}

impl Service {
    /// Writes the response for a result that has no `_meta` of its own.
    pub(super) fn success(&self, request: &Request, result: impl Serialize) -> String {
        if request.is_modern {
            self.modern_success(request, "complete", result)
        } else {
            jsonrpc::success(&request.id, &result)
        }
    }

    pub(super) fn empty_success(&self, request: &Request) -> String {
        self.success(request, json!({}))
    }

    /// Writes a modern response with the given `resultType`.
    pub(super) fn modern_success(
        &self,
        request: &Request,
        result_type: &'static str,
        result: impl Serialize,
    ) -> String {
        let result = ModernResult {
            result,
            result_type,
            meta: Some(&self.result_meta),
        };
        jsonrpc::success(&request.id, &result)
    }

    /// Writes the response for a result that may have a `_meta` of its own, to which a modern
    /// response adds the server's info. `members` returns the map in which to look for it.
    pub(super) fn success_with_meta<T: Serialize>(
        &self,
        request: &Request,
        mut result: T,
        members: fn(&mut T) -> &mut Map<String, Value>,
    ) -> String {
        if !request.is_modern || !self.add_server_info(members(&mut result)) {
            return self.success(request, result);
        }
        let result = ModernResult {
            result,
            result_type: "complete",
            meta: None,
        };
        jsonrpc::success(&request.id, &result)
    }

    /// Writes the response to `tools/call`.
    pub(super) fn call_result(
        &self,
        request: &Request,
        result: CallResult,
        spec: Option<&ToolSpec>,
    ) -> String {
        let mut result = result.fit(spec, request.revision);
        let mut modern = None;
        if request.is_modern {
            let has_info = self.add_server_info(&mut result.output.extra);
            modern = Some(ModernMembers {
                meta: (!has_info).then_some(&*self.result_meta),
            });
        }
        result.to_response(&request.id, modern)
    }

    /// Adds the server's info to the `_meta` of a result, and returns false if that has none.
    fn add_server_info(&self, members: &mut Map<String, Value>) -> bool {
        let Some(Value::Object(meta)) = members.get_mut("_meta") else {
            return false;
        };
        meta.insert(SERVER_INFO.into(), Value::clone(&self.server_info));
        true
    }

    /// Writes a response that a modern client is told not to cache, unless an upstream server gave
    /// the result a `ttlMs`. A legacy client gets no caching members at all.
    pub(super) fn uncached_success(
        &self,
        request: &Request,
        mut result: Map<String, Value>,
    ) -> String {
        if request.is_modern {
            result.entry("ttlMs").or_insert(0.into());
            // An upstream server may allow shared caches, but this one may admit only some callers.
            result.insert("cacheScope".into(), "private".into());
        } else {
            result.retain(|member, _| !matches!(member.as_str(), "ttlMs" | "cacheScope"));
        }
        self.success_with_meta(request, result, |result| result)
    }
}
