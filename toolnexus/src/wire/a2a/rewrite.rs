//! Edits JSON in place, for the translations to and from 0.3.

use serde_json::{Map, Value};

/// Applies `rewrite` to each item of the array `name`.
pub(super) fn each(value: &mut Value, name: &str, rewrite: fn(&mut Value)) {
    value
        .get_mut(name)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .for_each(rewrite);
}

/// Applies `rewrite` to the member `name`, if it is an object.
pub(super) fn within(value: &mut Value, name: &str, rewrite: fn(&mut Value)) {
    value
        .get_mut(name)
        .filter(|member| member.is_object())
        .map(rewrite);
}

pub(super) fn rename(members: &mut Map<String, Value>, from: &str, to: &str) {
    if let Some(value) = members.shift_remove(from) {
        members.insert(to.into(), value);
    }
}
