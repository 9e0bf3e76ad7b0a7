//! Navigates a document: its arrays, its objects and its `$ref` references.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::support::messages::quoted;

/// How many references in a row are followed. A longer chain is taken to be a cycle.
const MAX_HOPS: usize = 32;

/// The items of an array. Any other value has none.
pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The members of an object. Any other value has none.
pub(super) fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Returns the value that one reference points to.
pub(super) fn look_up<'a>(root: &'a Value, reference: &str) -> Result<&'a Value, String> {
    let pointer = reference.strip_prefix('#').ok_or_else(|| {
        format!(
            "it refers to another document, {}; bundle them into one",
            quoted(reference)
        )
    })?;
    root.pointer(&percent_decode_str(pointer).decode_utf8_lossy())
        .ok_or_else(|| format!("its reference {} leads nowhere", quoted(reference)))
}

/// Follows references from `node` until it reaches a value that is not one.
pub(super) fn resolve<'a>(root: &'a Value, mut node: &'a Value) -> Result<&'a Value, String> {
    for _ in 0..MAX_HOPS {
        let Some(reference) = node["$ref"].as_str() else {
            return Ok(node);
        };
        node = look_up(root, reference)?;
    }
    Err("its references go round in a circle".into())
}
