//! Writes successful responses, in the form that the request's revision expects.

use serde::ser::SerializeMap as _;
use serde::{Deserialize as _, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::request::Request;
use super::service::Service;
use crate::support::jsonrpc;
use crate::tool::{Output, ToolError, ToolSpec};
use crate::wire::mcp::{Revision, SERVER_INFO, fit};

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

/// The result of `tools/call`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallResult {
    #[serde(flatten)]
    pub(super) output: Output,
    /// This is `None` only if an upstream server left `isError` out of the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    is_error: Option<bool>,
}

impl From<Result<Output, ToolError>> for CallResult {
    fn from(result: Result<Output, ToolError>) -> Self {
        let is_error = match &result {
            Ok(output) if output.omits_is_error => None,
            Ok(_) => Some(false),
            Err(_) => Some(true),
        };
        Self {
            output: result.unwrap_or_else(ToolError::into_output),
            is_error,
        }
    }
}

impl CallResult {
    /// Reads back a result that a task has stored.
    pub(super) fn from_stored(stored: Option<&Value>) -> Self {
        let output = stored.and_then(|stored| Output::deserialize(stored).ok());
        let mut output = output.unwrap_or_default();
        let is_error = output.extra.shift_remove("isError");
        Self {
            output,
            is_error: is_error.and_then(|is_error| is_error.as_bool()),
        }
    }

    /// Fits the result to a client's revision. `spec` is that of the tool, unless it has gone.
    pub(super) fn fit(mut self, spec: Option<&ToolSpec>, revision: Revision) -> Self {
        // The output schema does not describe an error.
        let spec = spec.filter(|_| self.is_error != Some(true));
        fit::call_result(&mut self.output, spec, revision);
        self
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
        match members(&mut result).get_mut("_meta") {
            Some(Value::Object(meta)) if request.is_modern => {
                meta.insert(SERVER_INFO.into(), Value::clone(&self.server_info));
                let result = ModernResult {
                    result,
                    result_type: "complete",
                    meta: None,
                };
                jsonrpc::success(&request.id, &result)
            }
            _ => self.success(request, result),
        }
    }

    /// Writes the response to `tools/call`.
    pub(super) fn call_result(
        &self,
        request: &Request,
        result: CallResult,
        spec: Option<&ToolSpec>,
    ) -> String {
        let result = result.fit(spec, request.revision);
        self.success_with_meta(request, result, |result| &mut result.output.extra)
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
