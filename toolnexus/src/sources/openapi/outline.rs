//! Makes an outline of a schema that is over its budget.
//!
//! The outline grows level by level, so the bytes go to the arguments before what is deep inside
//! them. Below the arguments, they go to structure before descriptions. A part for which there is
//! no room keeps only its type and a note. Every step only loosens the schema, so whatever the
//! whole accepts, the outline does.

use std::collections::VecDeque;

use hashlink::LinkedHashSet;
use serde_json::{Map, Value, json};

use super::keywords::{APPLICATORS, subschemas};
use super::part::{Part, Source};
use super::references::items;
use super::schemas::{Converter, length_of};
use crate::sources::http::operation::member_names;
use crate::support::messages::{clip, quoted};

const NOT_SHOWN: &str = "(not shown in full)";
/// The depth at which an outline ends, so that it is still shallow enough to parse.
const MAX_DEPTH: usize = 24;
/// One keyword, such as an `enum`, may take the budget divided by this.
const KEYWORD_SHARE: usize = 16;
/// How many values of a dropped `enum` are named, and how many parts in the tool's description.
const EXAMPLES: usize = 10;
const MAX_EXAMPLE_CHARS: usize = 30;
/// The bytes of `,"description":`, and of a space before a note.
const DESCRIPTION_OVERHEAD: usize = 16;
/// Room for what is added to an object whose properties are listed only in part.
const PARTIAL_OVERHEAD: usize = 100;

/// The input schema of one tool.
pub(super) struct InputSchema {
    pub(super) schema: Value,
    /// What the tool's description must say of the parts that are left out, if any are.
    pub(super) omissions: Option<String>,
}

struct Outliner<'c, 'a> {
    converter: &'c mut Converter<'a>,
    outline: Value,
    budget: usize,
    bytes_left: usize,
    /// The paths of the parts that are not shown in full.
    cut: Vec<String>,
}

/// Returns an outline of the input schema `schema`, of at most `budget` bytes.
pub(super) fn outline(
    converter: &mut Converter<'_>,
    schema: Value,
    budget: usize,
) -> Result<InputSchema, String> {
    let root = Part::root(schema);
    let empty = json!({ "type": "object", "additionalProperties": true });
    let mut outliner = Outliner {
        converter,
        bytes_left: budget.saturating_sub(length_of(&empty)),
        outline: empty,
        budget,
        cut: Vec::new(),
    };

    let mut queue = VecDeque::from(outliner.expand(&root)?);
    let mut finished = Vec::new();
    while let Some(mut part) = queue.pop_front() {
        if part.is_argument() {
            outliner.describe(&mut part, budget / 2);
        }
        queue.extend(outliner.expand(&part)?);
        finished.push(part);
    }
    for part in &mut finished {
        outliner.describe(part, 0);
    }

    Ok(InputSchema {
        omissions: Some(omissions(outliner.cut)),
        schema: outliner.outline,
    })
}

impl Outliner<'_, '_> {
    /// Shows what is directly inside `part`, as far as there is room, and returns those parts.
    fn expand(&mut self, part: &Part) -> Result<Vec<Part>, String> {
        let Some(structure) = part.structure() else {
            if !self.has_short_values(part) {
                self.cut.push(part.path.clone());
            }
            return Ok(Vec::new());
        };

        if !part.is_recursive && part.depth < MAX_DEPTH {
            let room = self.bytes_left;
            if let Some((schema, children)) = self.with_subschemas(part, structure, room)?
                && self.replace(part, schema)
            {
                return Ok(children);
            }
            // A wide object gets some of the room, if that is still enough to be of use.
            if structure.get().get("properties").is_some() && room > self.budget / 4 {
                let (schema, children) = self.with_some_properties(part, structure, room / 2)?;
                if self.replace(part, schema) {
                    self.cut.push(part.path.clone());
                    return Ok(children);
                }
            }
        }
        self.cut.push(part.path.clone());
        Ok(Vec::new())
    }

    /// The schema of `part` with each of its subschemas folded, unless that is far over `room`.
    fn with_subschemas(
        &mut self,
        part: &Part,
        structure: &Source,
        room: usize,
    ) -> Result<Option<(Value, Vec<Part>)>, String> {
        let mut schema = self.own_keywords(part);
        let mut children = Vec::new();
        let mut length = 0;
        for keyword in APPLICATORS {
            let Some(value) = structure.get().get(keyword) else {
                continue;
            };
            let mut shown = match value {
                Value::Array(_) => json!([]),
                Value::Object(_) => json!({}),
                other => other.clone(),
            };
            for (key, _) in subschemas(keyword, value) {
                let child = part.child(self.converter, structure, keyword, key.as_deref())?;
                let folded = self.folded(&child);
                length += length_of(&folded);
                if length > room {
                    return Ok(None);
                }
                match (&mut shown, key) {
                    (Value::Array(list), _) => list.push(folded),
                    (named, Some(key)) => named[key] = folded,
                    (only, None) => *only = folded,
                }
                children.push(child);
            }
            schema[keyword] = shown;
        }
        Ok(Some((schema, children)))
    }

    /// The schema of `part` with the properties that fit in `room`, the required ones first.
    fn with_some_properties(
        &mut self,
        part: &Part,
        structure: &Source,
        room: usize,
    ) -> Result<(Value, Vec<Part>), String> {
        let original = structure.get();
        let required = items(&original["required"])
            .iter()
            .filter_map(Value::as_str);
        let all = member_names(&original["properties"]);

        let mut schema = self.own_keywords(part);
        let mut length = length_of(&schema) + PARTIAL_OVERHEAD;
        let mut properties = Map::new();
        let mut children = Vec::new();
        for name in required.chain(all) {
            if properties.contains_key(name) || original["properties"].get(name).is_none() {
                continue;
            }
            let child = part.child(self.converter, structure, "properties", Some(name))?;
            let folded = self.folded(&child);
            length += length_of(&(name, &folded));
            if length > room {
                break;
            }
            properties.insert(name.to_owned(), folded);
            children.push(child);
        }

        let total = original["properties"].as_object().map_or(0, Map::len);
        let note = format!("({} of {total} properties are shown)", properties.len());
        add_note(&mut schema, &note);
        schema["properties"] = properties.into();
        schema["additionalProperties"] = true.into();
        Ok((schema, children))
    }

    /// The schema of a part before it is expanded. One with no subschemas is complete.
    fn folded(&self, part: &Part) -> Value {
        if part.structure().is_none() {
            return self.own_keywords(part);
        }
        let mut schema = json!({ "description": NOT_SHOWN });
        if let Some(name) = part.keyword("type") {
            schema["type"] = name.clone();
        }
        schema
    }

    /// The keywords of a part that hold no schema, without those whose values are too long.
    fn own_keywords(&self, part: &Part) -> Value {
        let mut schema = json!({});
        if let Some(description) = &part.description {
            schema["description"] = description.as_str().into();
        }
        for (keyword, value) in part.plain_keywords() {
            if schema.get(keyword).is_some() {
                continue;
            }
            if self.is_short(value) {
                schema[keyword] = value.clone();
            } else if keyword == "enum" {
                add_note(&mut schema, &enum_note(items(value)));
            }
        }
        schema
    }

    fn has_short_values(&self, part: &Part) -> bool {
        part.plain_keywords().all(|(_, value)| self.is_short(value))
    }

    fn is_short(&self, value: &Value) -> bool {
        let limit = self.budget / KEYWORD_SHARE;
        items(value).len() <= limit && length_of(value) <= limit
    }

    /// Puts `schema` in the place of `part`, if there is room.
    fn replace(&mut self, part: &Part, schema: Value) -> bool {
        let Some(slot) = self.outline.pointer_mut(&part.place) else {
            return false;
        };
        let room = self.bytes_left + length_of(slot);
        let Some(bytes_left) = room.checked_sub(length_of(&schema)) else {
            return false;
        };
        self.bytes_left = bytes_left;
        *slot = schema;
        true
    }

    /// Shows the start of a part's description, if `reserve` bytes are left after that.
    fn describe(&mut self, part: &mut Part, reserve: usize) {
        if part.description.is_some() {
            return;
        }
        let Some(description) = part.short_description() else {
            return;
        };
        let length = length_of(&description) + DESCRIPTION_OVERHEAD;
        if length + reserve <= self.bytes_left
            && let Some(schema) = self.outline.pointer_mut(&part.place)
        {
            let note = std::mem::replace(&mut schema["description"], description.as_str().into());
            if let Some(note) = note.as_str() {
                add_note(schema, note);
            }
            self.bytes_left -= length;
            part.description = Some(description);
        }
    }
}

fn add_note(schema: &mut Value, note: &str) {
    schema["description"] = match schema["description"].as_str() {
        Some(description) => format!("{description} {note}").into(),
        None => note.into(),
    };
}

fn enum_note(values: &[Value]) -> String {
    let examples = values.iter().take(EXAMPLES);
    let examples: Vec<_> = examples
        .map(|value| clip(&value.to_string(), MAX_EXAMPLE_CHARS).into_owned())
        .collect();
    format!(
        "(one of {} values, such as {})",
        values.len(),
        examples.join(", ")
    )
}

/// Tells the model what an outline leaves out. `cut` has the paths of the parts, shallowest first.
fn omissions(cut: Vec<String>) -> String {
    let mut text = "The schema of this tool is too large to show whole. Its descriptions are \
                    shortened or left out."
        .to_owned();

    let mut paths = LinkedHashSet::new();
    for path in cut {
        paths.replace(path);
    }
    if paths.remove("") {
        text.push_str(" It has more arguments than are listed.");
    }
    if !paths.is_empty() {
        let named: Vec<_> = paths
            .iter()
            .take(EXAMPLES)
            .map(|path| quoted(path))
            .collect();
        text.push_str(&format!(
            " These are not shown in full: {}",
            named.join(", ")
        ));
        if paths.len() > EXAMPLES {
            text.push_str(&format!(" and {} more", paths.len() - EXAMPLES));
        }
        text.push('.');
    }
    text + " Whatever the API takes may still be given."
}
