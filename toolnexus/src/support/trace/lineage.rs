//! Reads where a request comes from.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName};

pub(super) const PARENT: &str = "traceparent";
pub(super) const STATE: &str = "tracestate";
pub(super) const HOPS: HeaderName = HeaderName::from_static("toolnexus-hops");

/// A span in another process, in the form in which it travels.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub(crate) struct Parent {
    #[serde(rename = "traceparent")]
    pub(super) id: String,
    #[serde(rename = "tracestate", skip_serializing_if = "Option::is_none")]
    state: Option<String>,
}

/// Where a request comes from.
#[derive(Clone, Default)]
pub(crate) struct Lineage {
    pub(super) parent: Option<Arc<Parent>>,
    /// The programs like this one that it has passed, which shows a circle of them.
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "there is nobody to pass the count on to")
    )]
    pub(super) hops: usize,
}

impl Parent {
    /// What does not fit the specification is dropped, and is no error.
    pub(crate) fn new(id: &str, state: Option<&str>) -> Option<Self> {
        let mut fields = id.split('-');
        let is_hex = |field: &&str| {
            field
                .bytes()
                .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
        };
        let mut next = |length| {
            fields
                .next()
                .filter(|field| field.len() == length)
                .filter(is_hex)
        };
        let (version, trace, span, flags) = (next(2)?, next(32)?, next(16)?, next(2)?);
        let is_zero = [trace, span]
            .iter()
            .any(|field| field.bytes().all(|digit| digit == b'0'));
        // A later version may add fields, which this one cannot vouch for.
        let is_valid = !is_zero && version != "ff" && (version != "00" || fields.next().is_none());
        let state = state.filter(|state| {
            (1..=512).contains(&state.len())
                && state.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        });
        is_valid.then(|| Self {
            id: format!("00-{trace}-{span}-{flags}"),
            state: state.map(Into::into),
        })
    }

    #[cfg(feature = "client")]
    pub(super) fn entries(&self) -> impl Iterator<Item = (&'static str, &str)> {
        [(PARENT, self.id.as_str())]
            .into_iter()
            .chain(self.state.as_deref().map(|state| (STATE, state)))
    }
}

impl Lineage {
    pub(crate) fn in_headers(headers: &HeaderMap) -> Self {
        let text = |name| headers.get(name)?.to_str().ok();
        let parent = text(const { HeaderName::from_static(PARENT) })
            .and_then(|id| Parent::new(id, text(const { HeaderName::from_static(STATE) })));
        Self {
            parent: parent.map(Arc::new),
            hops: hops(headers),
        }
    }

    /// With `parent` as its caller's span, if that is given.
    pub(crate) fn below(self, parent: Option<Parent>) -> Self {
        Self {
            parent: parent.map(Arc::new).or(self.parent),
            ..self
        }
    }
}

pub(crate) fn hops(headers: &HeaderMap) -> usize {
    headers
        .get(HOPS)
        .and_then(|count| count.to_str().ok()?.parse().ok())
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_context_is_taken() {
        let (trace, span) = ("ab".repeat(16), "cd".repeat(8));
        let valid = Parent {
            id: format!("00-{trace}-{span}-01"),
            state: None,
        };
        assert_eq!(
            Parent::new(&valid.id, Some("a=1\r\nb: 2")),
            Some(valid.clone())
        );
        assert_eq!(
            Parent::new(
                &format!("01-{trace}-{span}-01-more"),
                Some(&"a".repeat(513))
            ),
            Some(valid.clone())
        );
        for id in [
            String::new(),
            valid.id.to_uppercase(),
            format!("{}-more", valid.id),
            format!("ff-{trace}-{span}-01"),
            format!("00-{}-{span}-01", "0".repeat(32)),
            format!("00-{}-{span}-01", "é".repeat(16)),
        ] {
            assert_eq!(Parent::new(&id, None), None, "{id}");
        }
    }
}
