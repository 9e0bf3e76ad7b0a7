//! Encodes, decodes and classifies the segments of the paths below `/a2a/`.

use percent_encoding::percent_decode_str;

use crate::wire::a2a as wire;
pub(super) use crate::wire::a2a::paths::{BRIDGE_PATH, is_reserved, is_usable};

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
