//! Checks that the headers which mirror the body of a modern request agree with it.

use std::borrow::Cow;

use axum::http::{HeaderMap, HeaderName};
use serde_json::Value;

use super::request::Request;
use super::service::Service;
use crate::support::jsonrpc::RpcError;
use crate::support::messages::quoted;
use crate::wire::mcp::{HEADER_MISMATCH, Revision, headers};

impl Service {
    /// Rejects a modern request whose headers differ from its body, because a proxy may have routed
    /// or allowed it by those headers.
    pub(super) fn check_headers(
        &self,
        sent: &HeaderMap,
        request: &Request,
    ) -> Result<(), RpcError> {
        if !request.is_modern {
            return Ok(());
        }
        check_text(sent, &headers::VERSION, Revision::MODERN.as_str())?;
        check_text(sent, &headers::METHOD, &request.method)?;

        let Some(name) = mirrored_name(request) else {
            return Ok(());
        };
        check_text(sent, &headers::NAME, name)?;

        let catalog = self.toolkit.catalog();
        if request.method == "tools/call"
            && let Ok(served_name) = catalog.resolve_bare_name(name)
            && let Some(tool) = catalog.get(served_name.unwrap_or(name))
            && tool.spec().mirrors_arguments()
        {
            let arguments = request.params.parse_arguments()?;
            for (header, argument) in headers::mirrored(tool.spec(), &arguments) {
                check_argument(sent, &header, argument)?;
            }
        }
        Ok(())
    }
}

/// The parameter that the header `Mcp-Name` mirrors, if the method has one and it is present.
fn mirrored_name(request: &Request) -> Option<&str> {
    match headers::named_by(&request.method)? {
        "uri" => request.params.uri.as_deref(),
        "taskId" => request.params.task_id.as_deref(),
        _ => request.params.name.as_deref(),
    }
}

fn check_text(sent: &HeaderMap, header: &HeaderName, expected: &str) -> Result<(), RpcError> {
    match single_value(sent, header) {
        Some(value) if value == expected => Ok(()),
        _ => Err(mismatch(header, &quoted(expected))),
    }
}

/// Checks the header that mirrors a tool's argument. It must be absent if the argument is, and may
/// spell a number differently, such as `1.0` for `1`.
fn check_argument(
    sent: &HeaderMap,
    header: &HeaderName,
    argument: Option<&Value>,
) -> Result<(), RpcError> {
    let Some(argument) = argument else {
        if sent.contains_key(header) {
            return Err(mismatch(header, "absent"));
        }
        return Ok(());
    };

    if let Some(number) = argument.as_f64()
        && let Some(value) = single_value(sent, header)
        && value.parse() == Ok(number)
    {
        return Ok(());
    }
    check_text(sent, header, &headers::to_text(argument))
}

/// The decoded value of a header that was sent exactly once. A repeated header never matches,
/// because a proxy may have read the other value.
fn single_value<'a>(sent: &'a HeaderMap, header: &HeaderName) -> Option<Cow<'a, str>> {
    let mut values = sent.get_all(header).iter();
    match (values.next(), values.next()) {
        (Some(value), None) => headers::decode(value),
        _ => None,
    }
}

fn mismatch(header: &HeaderName, expected: &str) -> RpcError {
    let message = format!("to match the body, the header `{header}` must be {expected}");
    RpcError::new(HEADER_MISMATCH, message)
}
