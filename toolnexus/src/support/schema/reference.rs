//! Follows a `$ref` within its own document.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// Returns the JSON pointer in `reference`, or `None` if that leads to another document.
///
/// A reference is a URI, so generators write a name such as `Page<Item>` as `Page%3CItem%3E`.
pub(super) fn local_pointer(reference: &str) -> Option<Cow<'_, str>> {
    let fragment = reference.strip_prefix('#')?;
    percent_decode_str(fragment).decode_utf8().ok()
}

/// Returns the part of `root` that `reference` leads to.
pub(super) fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&local_pointer(reference)?)
}

/// Returns the part of `root` that the `$ref` of `schema` leads to, if it has one.
pub(crate) fn referent<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    resolve(root, schema["$ref"].as_str()?)
}
