//! Escapes text for the path of a URL.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// The characters that RFC 3986 has percent-encoded.
pub(crate) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// Percent-encodes `text` as one segment of a URL's path.
pub(crate) fn path_segment(text: &str) -> String {
    Cow::from(utf8_percent_encode(text, RESERVED)).into()
}
