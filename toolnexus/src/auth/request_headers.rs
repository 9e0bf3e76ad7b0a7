//! The headers of a caller's HTTP request that upstream servers may need.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName, HeaderValue};

/// What is known of the HTTP request behind a call.
///
/// It travels with the [`Caller`](super::Caller), so that it reaches an upstream server however the
/// call gets there: over either protocol, through a model, or from within another tool.
#[derive(Clone, Default)]
pub(crate) enum RequestHeaders {
    /// The call comes from the program's own code, from stdio or from the command line.
    #[default]
    NoRequest,
    /// There was a request, but its headers were not kept, or were lost in a restart.
    Unknown,
    /// Those of the request's headers that some server needs.
    Kept(Arc<HeaderMap>),
}

impl RequestHeaders {
    /// Keeps the headers in `sent` that have one of `names`.
    pub(crate) fn keep(sent: &HeaderMap, names: &[HeaderName]) -> Self {
        if names.is_empty() {
            return Self::Unknown;
        }
        // The values are copied, since they are slices of the connection's buffer.
        let kept = names
            .iter()
            .filter_map(|name| Some((name.as_str(), sent.get(name)?.as_bytes())));
        Self::from_pairs(kept)
    }

    /// Keeps each pair of a name and a value that makes a valid header.
    pub(crate) fn from_pairs<'a>(pairs: impl Iterator<Item = (&'a str, impl AsRef<[u8]>)>) -> Self {
        let mut headers = HeaderMap::new();
        for (name, value) in pairs {
            if let Ok(name) = HeaderName::try_from(name)
                && let Ok(mut value) = HeaderValue::from_bytes(value.as_ref())
            {
                value.set_sensitive(true);
                headers.insert(name, value);
            }
        }
        Self::Kept(Arc::new(headers))
    }

    /// Whether the call comes, at first hand or not, from an HTTP request.
    pub(crate) fn is_from_http(&self) -> bool {
        !matches!(self, Self::NoRequest)
    }
}
