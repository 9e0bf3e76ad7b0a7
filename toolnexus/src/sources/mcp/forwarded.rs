//! Applies the rules for forwarded headers to the settings of an MCP server.

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName};

use super::McpServer;
use super::fault::Fault;
use crate::auth::Caller;
use crate::sources::forwarded::{self, Forwarding};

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
        let forwarding = Forwarding {
            names: &self.needed_headers(),
            has_own_value_for: &|name| self.has_own_value_for(name),
            has_own_credentials: self.has_own_credentials(),
            is_own_session,
        };
        forwarding.headers_from(caller).map_err(Fault::Invalid)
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
    Fault::Invalid(forwarded::missing(name))
}
