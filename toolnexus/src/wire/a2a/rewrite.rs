//! Edits JSON in place, for the translations to and from 0.3.

use serde_json::{Map, Value};

/// The members of a file part, each with its name in 1.0 and in 0.3.
pub(super) const FILE_MEMBERS: [(&str, &str); 4] = [
    ("raw", "bytes"),
    ("url", "uri"),
    ("filename", "name"),
    ("mediaType", "mimeType"),
];

/// Applies `rewrite` to each item of the member `name`, if it is an array.
pub(super) fn rewrite_items(value: &mut Value, name: &str, rewrite: fn(&mut Value)) {
    if let Some(Value::Array(items)) = value.get_mut(name) {
        for item in items {
            rewrite(item);
        }
    }
}

/// Applies `rewrite` to the member `name`, if it is an object.
pub(super) fn rewrite_member(value: &mut Value, name: &str, rewrite: fn(&mut Value)) {
    if let Some(member) = value.get_mut(name)
        && member.is_object()
    {
        rewrite(member);
    }
}

/// Renames the member `from`, if there is one.
pub(super) fn rename(members: &mut Map<String, Value>, from: &str, to: &str) {
    if let Some(value) = members.shift_remove(from) {
        members.insert(to.into(), value);
    }
}
