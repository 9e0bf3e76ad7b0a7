//! Compares a tool with its locked definition, and shows the difference to a person.

use std::collections::HashSet;
use std::fmt::Write as _;

use serde_json::Value;

use super::file::Definition;
use crate::support::messages::{clip, escape_invisible};
use crate::tool::ToolSpec;

/// How many changed values of one tool are shown, and how much of each.
const MAX_SHOWN_VALUES: usize = 20;
const MAX_SHOWN_CHARS: usize = 2000;
/// How much of the start that two long values share is shown.
const CONTEXT_CHARS: usize = 200;

/// One value that was added, removed or changed.
struct Change<'a> {
    path: String,
    old: Option<&'a Value>,
    new: Option<&'a Value>,
}

/// Returns what the lock file records of a tool.
pub(super) fn definition_of(spec: &ToolSpec) -> Definition {
    let mut definition = spec.to_definition();
    definition.shift_remove("name");
    if let Some(schema) = &spec.exact_input_schema {
        definition.insert("inputSchema".into(), Value::clone(schema));
    }
    definition
}

pub(super) fn is_same(locked: &Definition, spec: &ToolSpec) -> bool {
    spec.has_definition(locked) || describe(locked, &definition_of(spec)).is_none()
}

/// Returns the lines that show each change, to append to a message, or `None` if there is none.
pub(super) fn describe(old: &Definition, new: &Definition) -> Option<String> {
    let mut changes = Vec::new();
    compare_objects("", old, new, &mut changes);
    if changes.is_empty() {
        return None;
    }

    let mut text = String::new();
    for change in changes.iter().take(MAX_SHOWN_VALUES) {
        change.write(&mut text);
    }
    if changes.len() > MAX_SHOWN_VALUES {
        let _ = write!(text, "\n  and {} more", changes.len() - MAX_SHOWN_VALUES);
    }
    Some(escape_invisible(&text))
}

fn compare_objects<'a>(
    path: &str,
    old: &'a Definition,
    new: &'a Definition,
    changes: &mut Vec<Change<'a>>,
) {
    let added = new.keys().filter(|key| !old.contains_key(*key));
    for key in old.keys().chain(added) {
        let separator = if path.is_empty() { "" } else { "." };
        let path = || format!("{path}{separator}{}", key.escape_debug());
        match (old.get(key), new.get(key)) {
            (old, new) if old == new => {}
            (Some(Value::Object(old)), Some(Value::Object(new))) => {
                compare_objects(&path(), old, new, changes);
            }
            // Some servers build these lists from sets, whose order differs at each start.
            (Some(Value::Array(old)), Some(Value::Array(new)))
                if matches!(key.as_str(), "required" | "enum") && as_set(old) == as_set(new) => {}
            (old, new) => changes.push(Change {
                path: path(),
                old,
                new,
            }),
        }
    }
}

fn as_set(items: &[Value]) -> HashSet<&Value> {
    items.iter().collect()
}

impl Change<'_> {
    fn write(&self, text: &mut String) {
        let [old, new] = [self.old, self.new].map(|it| it.map(Value::to_string));
        let skipped = match (&old, &new) {
            (Some(old), Some(new)) if old.len().max(new.len()) > MAX_SHOWN_CHARS => {
                let shared = old.chars().zip(new.chars()).take_while(|(a, b)| a == b);
                shared.count().saturating_sub(CONTEXT_CHARS)
            }
            _ => 0,
        };

        let _ = write!(text, "\n  {}", clip(&self.path, MAX_SHOWN_CHARS));
        let ellipsis = if skipped > 0 { "…" } else { "" };
        for (sign, json) in [('-', old), ('+', new)] {
            if let Some(json) = json {
                let rest: String = json.chars().skip(skipped).collect();
                let rest = clip(&rest, MAX_SHOWN_CHARS);
                let _ = write!(text, "\n    {sign} {ellipsis}{rest}");
            }
        }
    }
}
