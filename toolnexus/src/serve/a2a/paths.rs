//! The segments of the paths below `/a2a/`.

use percent_encoding::percent_decode_str;

use crate::wire::a2a::segment;

/// Whether a segment starts the path of an operation or a card, and so cannot name a tenant.
pub(super) fn is_reserved(segment: &str) -> bool {
    let word = segment.split_once(':').map_or(segment, |(noun, _)| noun);
    matches!(
        segment,
        "tasks" | "extendedAgentCard" | ".well-known" | "agent-card.json" | "." | ".."
    ) || word == "message" && word != segment
}

pub(super) fn decoded(step: &str) -> String {
    percent_decode_str(step).decode_utf8_lossy().into_owned()
}

pub(super) fn join(segments: &[impl AsRef<str>]) -> String {
    segments
        .iter()
        .map(|text| segment(text.as_ref()))
        .reduce(|path, next| path + "/" + &next)
        .unwrap_or_default()
}

pub(super) const PATH: &str = "tools";
