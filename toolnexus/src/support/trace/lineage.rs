//! Reads the trace context and the hop count of an incoming request.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName};

pub(super) const PARENT: &str = "traceparent";
pub(super) const STATE: &str = "tracestate";
pub(super) const HOPS: HeaderName = HeaderName::from_static("toolnexus-hops");

// The number of hex digits in each field of `traceparent`, which is
// `<version>-<trace id>-<span id>-<flags>`.
const VERSION_DIGITS: usize = 2;
const TRACE_ID_DIGITS: usize = 32;
const SPAN_ID_DIGITS: usize = 16;
const FLAGS_DIGITS: usize = 2;

/// The version of `traceparent` that this module knows and writes.
const KNOWN_VERSION: &str = "00";
/// The version that the specification forbids.
const INVALID_VERSION: &str = "ff";
const MAX_STATE_BYTES: usize = 512;

/// The W3C trace context that identifies a parent span to another process.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub(crate) struct Parent {
    #[serde(rename = "traceparent")]
    id: String,
    #[serde(rename = "tracestate", skip_serializing_if = "Option::is_none")]
    state: Option<String>,
}

/// Where a request comes from: its caller's span, and how many programs it has passed through.
#[derive(Clone, Default)]
pub(crate) struct Lineage {
    pub(super) parent: Option<Arc<Parent>>,
    /// How many toolnexus programs the request has passed through. A high count reveals a cycle.
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "there is nobody to pass the count on to")
    )]
    pub(super) hops: usize,
}

impl Parent {
    /// Parses the values of `traceparent` and `tracestate`.
    ///
    /// A value that breaks the specification is ignored, and does not fail the request. An invalid
    /// `id` gives `None`, and an invalid `state` is left out.
    pub(crate) fn new(id: &str, state: Option<&str>) -> Option<Self> {
        let mut fields = id.split('-');
        let mut next_field = |digits| fields.next().filter(|field| is_hex(field, digits));
        let version = next_field(VERSION_DIGITS)?;
        let trace_id = next_field(TRACE_ID_DIGITS)?;
        let span_id = next_field(SPAN_ID_DIGITS)?;
        let flags = next_field(FLAGS_DIGITS)?;

        if version == INVALID_VERSION || is_all_zeros(trace_id) || is_all_zeros(span_id) {
            return None;
        }
        // Only a later version may have more fields. They are not understood, so they are not
        // passed on.
        if version == KNOWN_VERSION && fields.next().is_some() {
            return None;
        }

        Some(Self {
            id: format!("{KNOWN_VERSION}-{trace_id}-{span_id}-{flags}"),
            state: state.filter(|state| is_valid_state(state)).map(Into::into),
        })
    }

    pub(crate) fn trace_id(&self) -> &str {
        let start = VERSION_DIGITS + "-".len();
        &self.id[start..start + TRACE_ID_DIGITS]
    }

    /// The names and values of the headers that carry this context.
    #[cfg(feature = "client")]
    pub(super) fn entries(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let state = self.state.as_deref().map(|state| (STATE, state));
        std::iter::once((PARENT, self.id.as_str())).chain(state)
    }
}

/// Whether `field` is exactly this many lower-case hex digits.
fn is_hex(field: &str, digits: usize) -> bool {
    field.len() == digits
        && field
            .bytes()
            .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_all_zeros(field: &str) -> bool {
    field.bytes().all(|digit| digit == b'0')
}

fn is_valid_state(state: &str) -> bool {
    let is_printable = |byte| matches!(byte, b' '..=b'~');
    (1..=MAX_STATE_BYTES).contains(&state.len()) && state.bytes().all(is_printable)
}

impl Lineage {
    /// Reads the lineage of a request from its HTTP headers.
    pub(crate) fn in_headers(headers: &HeaderMap) -> Self {
        let text = |name| headers.get(name)?.to_str().ok();
        let parent = text(const { HeaderName::from_static(PARENT) })
            .and_then(|id| Parent::new(id, text(const { HeaderName::from_static(STATE) })));
        Self {
            parent: parent.map(Arc::new),
            hops: hops(headers),
        }
    }

    /// Replaces the parent span with `parent`, unless that is `None`.
    pub(crate) fn with_parent(self, parent: Option<Parent>) -> Self {
        Self {
            parent: parent.map(Arc::new).or(self.parent),
            ..self
        }
    }
}

/// How many toolnexus programs a request has passed through, or 0 if its headers do not say.
pub(crate) fn hops(headers: &HeaderMap) -> usize {
    headers
        .get(HOPS)
        .and_then(|count| count.to_str().ok()?.parse().ok())
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE_ID: &str = "abababababababababababababababab";
    const SPAN_ID: &str = "cdcdcdcdcdcdcdcd";

    fn valid_parent() -> Parent {
        Parent {
            id: format!("00-{TRACE_ID}-{SPAN_ID}-01"),
            state: None,
        }
    }

    #[test]
    fn the_trace_id_is_the_second_field() {
        assert_eq!(valid_parent().trace_id(), TRACE_ID);
    }

    #[test]
    fn an_invalid_state_is_left_out() {
        let too_long = "a".repeat(MAX_STATE_BYTES + 1);
        for state in ["a=1\r\nb: 2", &too_long] {
            let parent = Parent::new(&valid_parent().id, Some(state));
            assert_eq!(parent, Some(valid_parent()));
        }
    }

    #[test]
    fn a_later_version_is_read_as_the_known_one() {
        let id = format!("01-{TRACE_ID}-{SPAN_ID}-01-more");
        assert_eq!(Parent::new(&id, None), Some(valid_parent()));
    }

    #[test]
    fn an_invalid_id_gives_no_parent() {
        let valid = valid_parent().id;
        for id in [
            String::new(),
            valid.to_uppercase(),
            format!("{valid}-more"),
            format!("ff-{TRACE_ID}-{SPAN_ID}-01"),
            format!("00-{}-{SPAN_ID}-01", "0".repeat(32)),
            format!("00-{}-{SPAN_ID}-01", "é".repeat(16)),
        ] {
            assert_eq!(Parent::new(&id, None), None, "{id}");
        }
    }
}
