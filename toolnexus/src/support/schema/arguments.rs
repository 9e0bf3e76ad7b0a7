//! Reads and edits the arguments that an input schema declares.
//!
//! Most schemas list them under `properties`. Others spread them over references and combinators,
//! so each function here covers every *part* that describes the arguments as a whole.

use serde_json::{Map, Value};

use super::keywords::{extend_unique, items_of};
use super::reference::local_pointer;

/// The most parts that are followed, since a schema may be someone else's.
const MAX_PARTS: usize = 256;

/// The keywords of which the lower value, or the higher one, accepts less.
pub(super) const UPPER_BOUNDS: [&str; 5] = [
    "maximum",
    "exclusiveMaximum",
    "maxLength",
    "maxItems",
    "maxProperties",
];
pub(super) const LOWER_BOUNDS: [&str; 5] = [
    "minimum",
    "exclusiveMinimum",
    "minLength",
    "minItems",
    "minProperties",
];

/// Returns the JSON pointer of each part of `root`, starting with that of `root` itself.
fn parts(root: &Value) -> Vec<String> {
    let mut pointers = vec![String::new()];
    let mut next = 0;
    while next < pointers.len().min(MAX_PARTS) {
        let pointer = pointers[next].clone();
        next += 1;
        let Some(part) = root.pointer(&pointer) else {
            continue;
        };
        for keyword in ["allOf", "anyOf", "oneOf"] {
            let branches = 0..items_of(&part[keyword]).len();
            pointers.extend(branches.map(|index| format!("{pointer}/{keyword}/{index}")));
        }
        if let Some(target) = part["$ref"].as_str().and_then(local_pointer)
            && !pointers.iter().any(|known| *known == target)
        {
            pointers.push(target.into_owned());
        }
    }
    pointers.truncate(MAX_PARTS);
    pointers
}

/// Returns the names of the arguments that a schema describes or requires.
pub(crate) fn argument_names(root: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for part in parts(root).iter().filter_map(|it| root.pointer(it)) {
        if let Some(properties) = part["properties"].as_object() {
            names.extend(properties.keys().cloned());
        }
        let required = items_of(&part["required"]).iter();
        names.extend(required.filter_map(|name| Some(name.as_str()?.to_owned())));
    }
    names.sort();
    names.dedup();
    names
}

/// Whether a schema lists no arguments at all, or says that there may be others.
pub(crate) fn takes_any_argument(root: &Value) -> bool {
    let pointers = parts(root);
    let mut parts = pointers.iter().filter_map(|it| root.pointer(it));
    let invites_others = |part: &Value| {
        let others = part.get("additionalProperties");
        others.is_some_and(|others| *others != false) || part.get("patternProperties").is_some()
    };
    parts.clone().any(invites_others) || parts.all(|part| part.get("properties").is_none())
}

/// Removes every mention of the argument `name`.
pub(crate) fn remove_argument(root: &mut Value, name: &str) {
    for pointer in parts(root) {
        let Some(Value::Object(part)) = root.pointer_mut(&pointer) else {
            continue;
        };
        if let Some(Value::Object(properties)) = part.get_mut("properties") {
            properties.shift_remove(name);
        }
        if let Some(Value::Array(required)) = part.get_mut("required") {
            required.retain(|required| required != name);
        }
    }
}

/// Copies the simple limits in `constraint` to `root`, so that a model knows them before it calls.
pub(crate) fn show_constraint(root: &mut Value, constraint: &Value) {
    for (name, limits) in constraint["properties"].as_object().into_iter().flatten() {
        let declared = root.get_mut("properties").and_then(|it| it.get_mut(name));
        if let (Some(Value::Object(declared)), Value::Object(limits)) = (declared, limits) {
            tighten(declared, limits);
        }
    }

    let required = items_of(&constraint["required"]);
    if let Value::Object(root) = root
        && !required.is_empty()
        && let Value::Array(names) = root.entry("required").or_insert(Value::Array(Vec::new()))
    {
        extend_unique(names, required.iter().cloned());
    }
}

fn tighten(declared: &mut Map<String, Value>, limits: &Map<String, Value>) {
    for (keyword, limit) in limits {
        let bounds = declared.get(keyword).and_then(Value::as_f64);
        let bounds = bounds.zip(limit.as_f64());
        let is_tighter = match keyword.as_str() {
            "enum" | "const" | "pattern" | "multipleOf" => true,
            keyword if UPPER_BOUNDS.contains(&keyword) => bounds.is_none_or(|(old, new)| new < old),
            keyword if LOWER_BOUNDS.contains(&keyword) => bounds.is_none_or(|(old, new)| new > old),
            _ => false,
        };
        if is_tighter {
            declared.insert(keyword.clone(), limit.clone());
        }
    }
}
