//! Decides what a server is sent of a caller's own HTTP request.
//!
//! The credentials in a server's settings are the program's own. A caller who comes over HTTP must
//! never get to use them in place of a header that they should have sent themselves.

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName};

use super::McpServer;
use super::fault::Fault;
use crate::auth::{Caller, RequestHeaders};

impl McpServer {
    /// The names of the headers that this server needs from a caller's request.
    pub(super) fn needed_headers(&self) -> Vec<HeaderName> {
        if !self.is_remote() {
            return Vec::new();
        }
        let forwarded = self.forwarded_headers.iter();
        let forwarded = forwarded.filter_map(|name| name.parse().ok());
        let to_exchange = self.exchanges_tokens().then_some(AUTHORIZATION);
        forwarded.chain(to_exchange).collect()
    }

    /// Returns those headers from the request of `caller`. `is_own_session` says whether they are
    /// for a session of that caller alone.
    pub(super) fn headers_from(
        &self,
        caller: &Caller,
        is_own_session: bool,
    ) -> Result<HeaderMap, Fault> {
        let mut headers = HeaderMap::new();
        for name in self.needed_headers() {
            match caller.headers() {
                RequestHeaders::Kept(sent) => match sent.get(&name) {
                    Some(value) => drop(headers.insert(name, value.clone())),
                    None if self.has_own_value_for(&name) => return Err(missing(&name)),
                    None => {}
                },
                // A caller's session remembers the headers of their latest request, which may not
                // be the one behind this call.
                RequestHeaders::Unknown if is_own_session || self.has_own_credentials() => {
                    return Err(Fault::Invalid(format!(
                        "it needs the caller's header `{name}`, which is no longer known; \
                         a task keeps it through a restart only with `toolnexus.encryptionKey`"
                    )));
                }
                RequestHeaders::Unknown | RequestHeaders::NoRequest => {}
            }
        }

        // The server may take the program's credentials alone for those of a service account.
        let has_sent_none = headers.is_empty() && caller.headers().is_from_http();
        if has_sent_none
            && is_own_session
            && self.has_own_credentials()
            && let Some(name) = self.needed_headers().first()
        {
            return Err(missing(name));
        }
        Ok(headers)
    }

    /// Whether every request to the server carries something that may identify the program.
    fn has_own_credentials(&self) -> bool {
        #[cfg(feature = "oauth")]
        if self
            .oauth
            .as_ref()
            .is_some_and(|oauth| oauth.grant != super::Grant::AuthorizationCode)
        {
            return true;
        }
        !self.headers.is_empty()
    }

    /// Whether a request without the caller's header `name` would carry the program's own.
    fn has_own_value_for(&self, name: &HeaderName) -> bool {
        let mut configured = self.headers.iter().map(|(configured, _)| configured);
        configured.any(|configured| configured.eq_ignore_ascii_case(name.as_str()))
            || (self.exchanges_tokens() && name == AUTHORIZATION)
    }
}

pub(super) fn missing(name: &HeaderName) -> Fault {
    Fault::Invalid(format!("it needs the header `{name}` from each caller"))
}
