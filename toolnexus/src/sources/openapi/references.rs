//! Follows references within a document.

use serde_json::Value;

use crate::support::messages::quoted;

/// References in a row. More are a circle.
const MAX_HOPS: usize = 32;

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// What one reference points at.
pub(super) fn target<'a>(root: &'a Value, reference: &str) -> Result<&'a Value, String> {
    let pointer = reference.strip_prefix('#').ok_or_else(|| {
        format!(
            "it refers to another document, {}; bundle them into one",
            quoted(reference)
        )
    })?;
    let found = root.pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8_lossy());
    found.ok_or_else(|| format!("its reference {} leads nowhere", quoted(reference)))
}

/// `node`, or what its references lead to.
pub(super) fn resolve<'a>(root: &'a Value, mut node: &'a Value) -> Result<&'a Value, String> {
    for _ in 0..MAX_HOPS {
        let Some(reference) = node["$ref"].as_str() else {
            return Ok(node);
        };
        node = target(root, reference)?;
    }
    Err("its references go round in a circle".into())
}
