//! Says whether a change to a tool's schema would break a caller.
//!
//! A caller *writes* arguments and *reads* results. So a new input schema must accept all that the
//! old one did, and the old output schema must accept all that the new one does. Both are one
//! question: whether every value of a *writer's* schema fits a *reader's*. That cannot be decided
//! in general, so a keyword that is not understood here must stay as it was.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::arguments::{LOWER_BOUNDS, UPPER_BOUNDS};
use super::coerce::has_type;
use super::keywords::{items_of, merge};
use super::reference::referent;
use super::vocabulary::ANNOTATIONS;
use crate::support::messages::quoted;

/// How deep a comparison goes, and how many pairs of schemas it compares.
const MAX_DEPTH: usize = 64;
const MAX_STEPS: usize = 100_000;

/// The keywords that [`compare_keywords`] leaves to the methods of [`Comparison`].
const STRUCTURE: [&str; 7] = [
    "type",
    "enum",
    "const",
    "items",
    "properties",
    "required",
    "additionalProperties",
];

/// Describes each change to an input schema for which an earlier call could be refused.
pub(crate) fn breaks_arguments(old: &Value, new: &Value) -> Vec<String> {
    Comparison::new(Side::Arguments, old, new).compare("", old, new, 0)
}

/// Describes each change to an output schema that a caller's code might not expect.
pub(crate) fn breaks_results(old: &Value, new: &Value) -> Vec<String> {
    Comparison::new(Side::Results, new, old).compare("", new, old, 0)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Arguments,
    Results,
}

impl Side {
    /// Chooses the words for a change, by whether it is to the arguments or to the results.
    fn says<T>(self, of_arguments: T, of_results: T) -> T {
        match self {
            Self::Arguments => of_arguments,
            Self::Results => of_results,
        }
    }

    fn subject(self, path: &str) -> String {
        match path.trim_start_matches('.') {
            "" => self.says("its input", "its result").into(),
            path => format!(
                "{} {}",
                self.says("the argument", "the result's"),
                quoted(path)
            ),
        }
    }
}

struct Comparison<'a> {
    side: Side,
    writer_root: &'a Value,
    reader_root: &'a Value,
    /// The pairs of references that are being compared. A type that contains itself fits if the
    /// rest of it does.
    open_references: HashSet<(String, String)>,
    steps: usize,
}

impl<'a> Comparison<'a> {
    fn new(side: Side, writer_root: &'a Value, reader_root: &'a Value) -> Self {
        Self {
            side,
            writer_root,
            reader_root,
            open_references: HashSet::new(),
            steps: 0,
        }
    }

    /// Describes each way in which a value of `writer` may not fit `reader`.
    fn compare(&mut self, path: &str, writer: &Value, reader: &Value, depth: usize) -> Vec<String> {
        let subject = self.side.subject(path);
        self.steps += 1;
        if *writer == false || *reader == true {
            return Vec::new();
        }
        if *reader == false {
            return vec![format!(
                "{subject} {}",
                self.side.says("is removed", "is new")
            )];
        }
        if depth > MAX_DEPTH || self.steps > MAX_STEPS {
            return vec![format!("{subject} is too complex to compare")];
        }

        if writer.get("$ref").is_some() || reader.get("$ref").is_some() {
            let pair = (writer.to_string(), reader.to_string());
            if !self.open_references.insert(pair.clone()) {
                return Vec::new();
            }
            let writer = follow(self.writer_root, writer);
            let reader = follow(self.reader_root, reader);
            let causes = self.compare(path, &writer, &reader, depth + 1);
            self.open_references.remove(&pair);
            return causes;
        }

        let mut causes = Vec::new();
        if let Some(alternatives) = alternatives(writer) {
            for alternative in &alternatives {
                causes.extend(self.compare(path, alternative, reader, depth + 1));
            }
        } else if let Some(alternatives) = alternatives(reader) {
            // The nearest alternative gives the clearest message.
            let compare = |reader| self.compare(path, writer, reader, depth + 1);
            let is_far = |causes: &Vec<String>| causes.iter().any(|it| it.starts_with(&subject));
            let outcomes = alternatives.iter().map(compare);
            let nearest = outcomes.min_by_key(|causes| (is_far(causes), causes.len()));
            causes = nearest.unwrap_or_default();
        } else if let Some(cause) = self.compare_types(writer, reader) {
            causes.push(format!("{subject} {cause}"));
        } else {
            let changes = compare_keywords(writer, reader);
            causes.extend(changes.map(|keyword| format!("{subject} has changed its `{keyword}`")));
            causes.extend(self.compare_contents(path, writer, reader, depth + 1));
        }

        let mut seen = HashSet::new();
        causes.retain(|cause| seen.insert(cause.clone()));
        causes
    }

    fn compare_types(&self, writer: &Value, reader: &Value) -> Option<String> {
        let no_longer_takes = self.side.says("no longer takes", "may now be");
        let written = writer.get("const");
        let written_type = writer["type"].as_str().or(written.map(type_of));
        if let Some(read_type) = reader["type"].as_str()
            && written_type != Some(read_type)
            && (written_type, read_type) != (Some("integer"), "number")
        {
            let written_type = written_type.unwrap_or("anything");
            return Some(match self.side {
                Side::Arguments => {
                    format!("takes the type `{read_type}`, and took `{written_type}`")
                }
                Side::Results => format!("has the type `{written_type}`, and had `{read_type}`"),
            });
        }

        let read = reader.get("const")?;
        match written {
            Some(value) if value == read => None,
            Some(value) => Some(format!("{no_longer_takes} {}", quoted(&value.to_string()))),
            None => Some(
                self.side
                    .says("now takes only some values", "may now be any value")
                    .into(),
            ),
        }
    }

    /// Compares the items of an array and the members of an object.
    fn compare_contents(
        &mut self,
        path: &str,
        writer: &Value,
        reader: &Value,
        depth: usize,
    ) -> Vec<String> {
        let anything = Value::Bool(true);
        let mut causes = Vec::new();
        if let Some(items) = reader.get("items") {
            let written = writer.get("items").unwrap_or(&anything);
            causes.extend(self.compare(&format!("{path}[]"), written, items, depth));
        }

        for (keyword, _) in reader.as_object().into_iter().flatten() {
            for (written, read) in counterparts(keyword, writer, reader).unwrap_or_default() {
                let path = if keyword == "allOf" {
                    path
                } else {
                    &format!("{path}.*")
                };
                causes.extend(self.compare(path, written, read, depth));
            }
        }

        let side = self.side;
        let subject = |name: &str| side.subject(&format!("{path}.{name}"));
        let others = reader.get("additionalProperties");
        for (name, written) in members(writer) {
            match reader["properties"].get(name).or(others) {
                Some(read) => {
                    causes.extend(self.compare(&format!("{path}.{name}"), written, read, depth));
                }
                None if side == Side::Arguments => {
                    causes.push(format!("{} is removed", subject(name)));
                }
                None => {}
            }
        }

        for (name, _) in members(reader) {
            if side == Side::Results && writer["properties"].get(name).is_none() {
                causes.push(format!("{} is removed", subject(name)));
            }
        }
        for name in items_of(&reader["required"])
            .iter()
            .filter_map(Value::as_str)
        {
            let is_removed = side == Side::Results && writer["properties"].get(name).is_none();
            if !items_of(&writer["required"]).contains(&name.into()) && !is_removed {
                let change = side.says("is now required", "may now be missing");
                causes.push(format!("{} {change}", subject(name)));
            }
        }

        // An object that lists its members is taken to have no others.
        let is_map = writer.get("properties").is_none().then_some(&anything);
        if let Some((written, read)) = writer.get("additionalProperties").or(is_map).zip(others) {
            causes.extend(self.compare(&format!("{path}.*"), written, read, depth));
        }
        causes
    }
}

/// Returns the keywords of `reader` that may refuse a value of `writer`.
fn compare_keywords<'a>(writer: &'a Value, reader: &'a Value) -> impl Iterator<Item = &'a String> {
    let number = writer.get("const").and_then(Value::as_f64);
    let may_refuse = move |(keyword, read): &(&String, &Value)| {
        let keyword = keyword.as_str();
        let of_value = number.filter(|_| matches!(keyword, "minimum" | "maximum"));
        match writer[keyword].as_f64().or(of_value).zip(read.as_f64()) {
            _ if ANNOTATIONS.contains(&keyword) || STRUCTURE.contains(&keyword) => false,
            _ if counterparts(keyword, writer, reader).is_some() => false,
            Some((written, read)) if UPPER_BOUNDS.contains(&keyword) => written > read,
            Some((written, read)) if LOWER_BOUNDS.contains(&keyword) => written < read,
            _ => writer[keyword] != **read,
        }
    };
    let keywords = reader.as_object().into_iter().flatten();
    keywords.filter(may_refuse).map(|(keyword, _)| keyword)
}

/// Pairs the schemas that `writer` and `reader` list under `keyword`, if both have the same places.
fn counterparts<'a>(
    keyword: &str,
    writer: &'a Value,
    reader: &'a Value,
) -> Option<Vec<(&'a Value, &'a Value)>> {
    match (keyword, &writer[keyword], &reader[keyword]) {
        ("allOf" | "prefixItems", Value::Array(written), Value::Array(read)) => {
            (written.len() == read.len()).then(|| written.iter().zip(read).collect())
        }
        ("patternProperties", Value::Object(written), Value::Object(read)) => {
            let pairs = read
                .iter()
                .map(|(pattern, read)| Some((written.get(pattern)?, read)));
            pairs
                .collect::<Option<_>>()
                .filter(|_| written.len() == read.len())
        }
        _ => None,
    }
}

/// Replaces a reference with the schema that it points to.
fn follow(root: &Value, schema: &Value) -> Value {
    let mut keywords = schema.as_object().cloned().unwrap_or_default();
    let Some(reference) = keywords.shift_remove("$ref") else {
        return schema.clone();
    };
    match referent(root, schema) {
        Some(Value::Object(target)) => merge(&mut keywords, target.clone()),
        // It then counts as a keyword that is not understood.
        _ => drop(keywords.insert("unresolved $ref".into(), reference)),
    }
    keywords.into()
}

/// Splits a schema that allows one of several things into a schema for each.
fn alternatives(schema: &Value) -> Option<Vec<Value>> {
    let keyword = ["anyOf", "oneOf", "type", "enum"]
        .into_iter()
        .find(|keyword| schema[keyword].is_array())?;
    let mut shared = schema.as_object()?.clone();
    let choices = shared.shift_remove(keyword)?;

    let alternative = |choice: &Value| {
        let choice = match keyword {
            "type" => json!({ "type": choice }),
            "enum" => json!({ "const": choice }),
            _ => choice.clone(),
        };
        let Value::Object(mut keywords) = choice else {
            return choice;
        };
        merge(&mut keywords, shared.clone());
        keywords.into()
    };
    // Each type is paired with each value of an `enum`, and most such pairs allow nothing.
    let is_possible = |schema: &Value| match (schema.get("const"), schema.get("type")) {
        (Some(value), Some(_)) => has_type(schema, value),
        _ => true,
    };
    Some(
        items_of(&choices)
            .iter()
            .map(alternative)
            .filter(is_possible)
            .collect(),
    )
}

fn members(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
