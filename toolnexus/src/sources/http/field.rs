//! The fields of a form, and the values that they take.

use base64::Engine as _;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::Value;

use super::parameter::Parameter;
use crate::support::messages::quoted;

/// How one field of a form is sent. This is OpenAPI's Encoding Object.
#[derive(Default)]
pub(in crate::sources) struct Field {
    /// The field as a query parameter, if it has a style.
    pub(in crate::sources) styled: Option<Parameter>,
    /// The media types that its part may have, with commas between them.
    pub(in crate::sources) media_type: Option<String>,
    /// Whether a string in this field is a file in base64.
    pub(in crate::sources) is_file: bool,
}

/// The items of an array, or else the value itself.
pub(in crate::sources) fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}

/// Whether a value is an array or an object.
pub(in crate::sources) fn is_nested(value: &Value) -> bool {
    value.is_array() || value.is_object()
}

/// Decodes the argument `name`. It may be wrapped in lines, unpadded or in the alphabet for URLs.
pub(super) fn decode_base64(name: &str, text: &str) -> Result<Vec<u8>, String> {
    const ENGINE: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );

    // A space is not skipped, so that a sentence is refused and not taken for base64.
    let standard: Vec<u8> = text
        .bytes()
        .filter_map(|byte| match byte {
            b'\r' | b'\n' => None,
            b'-' => Some(b'+'),
            b'_' => Some(b'/'),
            other => Some(other),
        })
        .collect();
    ENGINE.decode(standard).map_err(|error| {
        format!(
            "argument {} must be the bytes of a file in base64: {error}",
            quoted(name)
        )
    })
}
