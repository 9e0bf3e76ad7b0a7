//! Reads the several spellings that ProtoJSON allows for one value.

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use serde::{Deserialize, Deserializer};

/// Deserializes `""` as `None`, since ProtoJSON lets a sender write an unset string that way.
pub(crate) fn non_empty<'de, D: Deserializer<'de>>(member: D) -> Result<Option<String>, D::Error> {
    let text = Option::<String>::deserialize(member)?;
    Ok(text.filter(|text| !text.is_empty()))
}

/// Decodes base64 in the standard or the URL-safe alphabet, with or without padding, all of which
/// ProtoJSON allows.
pub(crate) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    if let Ok(bytes) = BASE64_STANDARD.decode(text) {
        return Some(bytes);
    }

    let standard = text
        .replace(['=', '\r', '\n'], "")
        .replace('-', "+")
        .replace('_', "/");
    BASE64_STANDARD_NO_PAD.decode(standard).ok()
}
