//! Encodes, decodes and classifies the segments of the paths below `/a2a/`.

use percent_encoding::percent_decode_str;

use crate::wire::a2a as wire;

/// The path of the bridge below `/a2a/`. No other fixed agent's path may start with it.
pub(super) const BRIDGE_PATH: &str = "tools";

/// Whether a segment starts the path of an operation or a card, or is a dot segment. Such a segment
/// cannot name a tenant.
pub(super) fn is_reserved(segment: &str) -> bool {
    segment.starts_with("message:")
        || matches!(
            segment,
            "tasks" | "extendedAgentCard" | ".well-known" | "agent-card.json" | "." | ".."
        )
}

pub(super) fn decode_segment(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().into_owned()
}

/// Percent-encodes each segment, and joins them with slashes.
pub(super) fn encode_path(segments: &[impl AsRef<str>]) -> String {
    segments
        .iter()
        .map(|segment| wire::segment(segment.as_ref()))
        .reduce(|path, segment| path + "/" + &segment)
        .unwrap_or_default()
}
