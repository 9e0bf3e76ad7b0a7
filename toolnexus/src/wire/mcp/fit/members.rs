//! Removes the optional members of a definition or a content block that have the wrong type.

use serde_json::{Map, Value};

/// Removes each member that MCP defines, and whose value no revision allows.
pub(super) fn remove_invalid(object: &mut Map<String, Value>) {
    object.retain(|name, value| match name.as_str() {
        "title" | "description" | "mimeType" | "text" | "blob" | "lastModified" => {
            value.is_string()
        }
        "readOnlyHint" | "destructiveHint" | "idempotentHint" | "openWorldHint" | "required" => {
            value.is_boolean()
        }
        "size" => value.is_u64(),
        "priority" => value
            .as_f64()
            .is_some_and(|priority| (0.0..=1.0).contains(&priority)),
        "audience" => is_list_of(value, |role| role == "user" || role == "assistant"),
        "sizes" => is_list_of(value, Value::is_string),
        "theme" => value == "light" || value == "dark",
        "_meta" | "execution" => value.is_object(),
        "annotations" => value.as_object_mut().map(remove_invalid).is_some(),
        "icons" => keep_items_with(value, "src"),
        "arguments" => keep_items_with(value, "name"),
        _ => true,
    });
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
