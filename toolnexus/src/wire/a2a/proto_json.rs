//! Reads the several spellings that ProtoJSON allows for one value.

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};

/// ProtoJSON lets a sender write an unset string as `""`.
pub(crate) fn non_empty<'de, D: serde::Deserializer<'de>>(
    member: D,
) -> Result<Option<String>, D::Error> {
    Ok(
        <Option<String> as serde::Deserialize>::deserialize(member)?
            .filter(|text| !text.is_empty()),
    )
}

/// ProtoJSON lets a sender write any unset member as `null`.
pub(crate) fn or_default<'de, D, T>(member: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(member)?.unwrap_or_default())
}

/// ProtoJSON allows either alphabet, with or without padding.
pub(crate) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text).ok().or_else(|| {
        let standard = text
            .replace(['=', '\r', '\n'], "")
            .replace('-', "+")
            .replace('_', "/");
        BASE64_STANDARD_NO_PAD.decode(standard).ok()
    })
}
