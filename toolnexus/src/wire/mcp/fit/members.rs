//! Removes the optional members of a definition or a content block that have the wrong type.

use serde_json::{Map, Value};

/// Removes each member that MCP defines, and whose value no revision allows.
pub(super) fn remove_invalid(object: &mut Map<String, Value>) {
    object.retain(|name, value| match name.as_str() {
        "title" | "description" | "mimeType" | "text" | "blob" => value.is_string(),
        "lastModified" => value.as_str().is_some_and(is_date_time),
        "taskSupport" => matches!(value.as_str(), Some("forbidden" | "optional" | "required")),
        "readOnlyHint" | "destructiveHint" | "idempotentHint" | "openWorldHint" | "required"
        | "hasMore" => value.is_boolean(),
        "size" | "total" => value.is_u64(),
        "priority" => value
            .as_f64()
            .is_some_and(|priority| (0.0..=1.0).contains(&priority)),
        "audience" => is_list_of(value, |role| role == "user" || role == "assistant"),
        "sizes" => is_list_of(value, Value::is_string),
        "theme" => value == "light" || value == "dark",
        "_meta" => value.is_object(),
        "annotations" | "execution" => value.as_object_mut().map(remove_invalid).is_some(),
        "icons" => keep_items_with(value, "src"),
        "arguments" => keep_items_with(value, "name"),
        _ => true,
    });
}

/// Whether `text` is a time as in RFC 3339, with seconds and an offset. The SDKs take no other.
fn is_date_time(text: &str) -> bool {
    let Some((start, rest)) = text.split_at_checked("2026-01-01T00:00:00".len()) else {
        return false;
    };
    let offset = rest.trim_start_matches(|c: char| c == '.' || c.is_ascii_digit());
    let has_offset = offset == "Z" || offset.len() == "+00:00".len();
    has_offset && start.as_bytes()[10] == b'T' && text.parse::<jiff::Timestamp>().is_ok()
}

fn is_list_of(value: &Value, is_valid: impl Fn(&Value) -> bool) -> bool {
    value
        .as_array()
        .is_some_and(|items| items.iter().all(is_valid))
}

/// Keeps the items of a list that have the string `key`, each without its invalid members. Returns
/// false if `value` is no list.
fn keep_items_with(value: &mut Value, key: &str) -> bool {
    let Value::Array(items) = value else {
        return false;
    };
    items.retain(|item| item[key].is_string());
    let objects = items.iter_mut().filter_map(Value::as_object_mut);
    objects.for_each(remove_invalid);
    true
}
