//! The input and output modes of an agent, which are patterns of media types.

use crate::support::media_type::essence;
use crate::support::names::wildcard_match;

/// Whether `mode`, such as `image/*`, covers `media_type`. Case and parameters are ignored.
///
/// Many clients and cards say just `text` or `json`, so one word covers the media types that have
/// it on either side of the slash.
pub(crate) fn covers(mode: &str, media_type: &str) -> bool {
    let mode = essence(mode);
    let media_type = essence(media_type);
    wildcard_match(&mode, &media_type) || media_type.split('/').any(|word| word == mode)
}

/// Whether one of `modes` covers `media_type`. An empty list restricts nothing.
pub(crate) fn allow(modes: &[String], media_type: &str) -> bool {
    modes.is_empty() || modes.iter().any(|mode| covers(mode, media_type))
}

/// Whether some media type is in both lists. An empty list restricts nothing.
pub(crate) fn overlap(some: &[String], others: &[String]) -> bool {
    let is_within = |inner: &[String], outer| inner.iter().any(|mode| allow(outer, mode));
    some.is_empty() || is_within(some, others) || is_within(others, some)
}
