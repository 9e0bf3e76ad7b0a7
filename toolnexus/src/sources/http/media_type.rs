//! Tells the kinds of media type apart.

use encoding_rs::Encoding;
use mime::Mime;

use crate::support::media_type::essence;

pub(in crate::sources) const FORM: &str = "application/x-www-form-urlencoded";
pub(in crate::sources) const OCTET_STREAM: &str = "application/octet-stream";

/// The ends of the media types outside `text/` that hold text.
const TEXT_ENDINGS: [&str; 9] = [
    "json",
    "jsonl",
    "json-seq",
    "xml",
    "yaml",
    "csv",
    "javascript",
    "graphql",
    "urlencoded",
];

/// Whether content of this type is one JSON value. `application/x-ndjson` is many.
#[cfg(feature = "openapi")]
pub(in crate::sources) fn is_json(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence.ends_with("json") && !essence.ends_with("ndjson")
}

/// Whether content of this type is known to be text.
pub(in crate::sources) fn is_text(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence.starts_with("text/") || TEXT_ENDINGS.iter().any(|end| essence.ends_with(end))
}

/// The encoding that a media type names as its `charset`, if that is a known one.
pub(super) fn charset(media_type: &str) -> Option<&'static Encoding> {
    let media_type: Mime = media_type.trim().parse().ok()?;
    let label = media_type.get_param(mime::CHARSET)?;
    Encoding::for_label_no_replacement(label.as_str().as_bytes())
}
