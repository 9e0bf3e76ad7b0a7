//! Decides what an upstream is sent of a caller's own HTTP request.
//!
//! The credentials in an upstream's settings are the program's own. A caller who comes over HTTP
//! must never get to use them in place of a header that they should have sent themselves.

use reqwest::header::{HeaderMap, HeaderName};

use crate::auth::{Caller, RequestHeaders};

/// What the rules need to know of one upstream.
pub(super) struct Forwarding<'a> {
    /// The headers that it needs from a caller's request.
    pub(super) names: &'a [HeaderName],
    /// Whether a request without the caller's header of this name would carry the program's own.
    pub(super) has_own_value_for: &'a dyn Fn(&HeaderName) -> bool,
    /// Whether every request carries something that may identify the program.
    pub(super) has_own_credentials: bool,
    /// Whether the headers are for a session of this caller alone.
    pub(super) is_own_session: bool,
}

impl Forwarding<'_> {
    /// Returns the headers to forward from the request of `caller`, or why the call is refused.
    pub(super) fn headers_from(&self, caller: &Caller) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        for name in self.names {
            match caller.headers() {
                RequestHeaders::Kept(sent) => match sent.get(name) {
                    Some(value) => drop(headers.insert(name, value.clone())),
                    None if (self.has_own_value_for)(name) => return Err(missing(name)),
                    None => {}
                },
                // A caller's session remembers the headers of their latest request, which may not
                // be the one behind this call.
                RequestHeaders::Unknown if self.is_own_session || self.has_own_credentials => {
                    return Err(format!(
                        "it needs the caller's header `{name}`, which is no longer known; \
                         a task keeps it through a restart only with `toolnexus.encryptionKey`"
                    ));
                }
                RequestHeaders::Unknown | RequestHeaders::NoRequest => {}
            }
        }

        // The server may take the program's credentials alone for those of a service account.
        let has_sent_none = headers.is_empty() && caller.headers().is_from_http();
        if has_sent_none
            && self.is_own_session
            && self.has_own_credentials
            && let Some(name) = self.names.first()
        {
            return Err(missing(name));
        }
        Ok(headers)
    }
}

/// The refusal of a caller who has not sent the header `name`.
pub(super) fn missing(name: &HeaderName) -> String {
    format!("it needs the header `{name}` from each caller")
}
