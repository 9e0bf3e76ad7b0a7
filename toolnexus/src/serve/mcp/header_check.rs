//! Checks the headers that mirror the body of a request.

use axum::http::{HeaderMap, HeaderName};
use serde_json::Value;

use super::request::Request;
use super::service::Service;
use crate::support::jsonrpc::RpcError;
use crate::support::messages::quoted;
use crate::wire::mcp::{HEADER_MISMATCH, headers};

impl Service {
    /// A proxy may have routed by these headers, so they must say what the body says.
    pub(super) fn check_headers(
        &self,
        sent: &HeaderMap,
        request: &Request,
    ) -> Result<(), RpcError> {
        if !request.modern {
            return Ok(());
        }
        let expect = |name: &HeaderName, expected: Option<&Value>, text: Option<&str>| {
            // Of two, a proxy may have read the other.
            let mut all = sent.get_all(name).iter();
            let given = all
                .next()
                .map(|first| headers::decode(first).filter(|_| all.next().is_none()));
            let agrees = match (&given, text) {
                (Some(Some(given)), Some(text)) => {
                    given == text
                        || expected
                            .and_then(Value::as_f64)
                            .is_some_and(|number| given.parse() == Ok(number))
                }
                (given, text) => given.is_none() && text.is_none(),
            };
            let wanted = || text.map_or("absent".to_owned(), quoted);
            if agrees {
                Ok(())
            } else {
                Err(RpcError::new(
                    HEADER_MISMATCH,
                    format!(
                        "to match the body, the header `{name}` must be {}",
                        wanted()
                    ),
                ))
            }
        };
        expect(&headers::VERSION, None, Some(crate::wire::mcp::MODERN))?;
        expect(&headers::METHOD, None, Some(&request.method))?;
        let named = headers::named_by(&request.method).and_then(|member| match member {
            "uri" => request.params.uri.as_deref(),
            "taskId" => request.params.task_id.as_deref(),
            _ => request.params.name.as_deref(),
        });
        let Some(name) = named else { return Ok(()) };
        expect(&headers::NAME, None, Some(name))?;
        let catalog = self.toolkit.catalog();
        let Some(tool) = catalog.get(name).filter(|_| request.method == "tools/call") else {
            return Ok(());
        };
        headers::mirrored(tool.spec(), &request.params.arguments)
            .into_iter()
            .try_for_each(|(header, argument)| {
                expect(&header, argument, argument.map(headers::spell).as_deref())
            })
    }
}
