//! Replaces `$ref` with what it points at, but for recursion and within a budget.

use serde_json::{Map, Value, json};

use super::keywords::{children, merge};
use crate::support::names::sanitize;

/// Schema nodes that references may add. A few dozen definitions that each use the next one twice
/// would otherwise expand to billions.
const BUDGET: usize = 5_000;
/// Nesting past which references stay, so that the result is still shallow enough to parse.
const MAX_DEPTH: usize = 24;

pub(crate) fn inline(root: &Value) -> Value {
    let mut inliner = Inliner {
        root,
        open: vec!["#".to_owned()],
        kept: Vec::new(),
        budget: BUDGET,
    };
    let mut schema = without_definitions(root);
    inliner.visit(&mut schema, 0);

    // What is still referred to goes under `$defs`, with its own references left in place.
    inliner.budget = 0;
    let mut definitions = Map::new();
    while let Some((reference, name)) = inliner.kept.get(definitions.len()).cloned() {
        let mut definition = inliner.resolve(&reference).unwrap_or_else(|| json!({}));
        inliner.visit(&mut definition, 0);
        definitions.insert(name, definition);
    }
    if let (Value::Object(schema), false) = (&mut schema, definitions.is_empty()) {
        schema.insert("$defs".into(), definitions.into());
    }
    schema
}

fn without_definitions(schema: &Value) -> Value {
    let Value::Object(keywords) = schema else {
        return schema.clone();
    };
    let kept = keywords
        .iter()
        .filter(|(keyword, _)| !matches!(keyword.as_str(), "$defs" | "definitions"));
    Value::Object(
        kept.map(|(keyword, value)| (keyword.clone(), value.clone()))
            .collect(),
    )
}

struct Inliner<'a> {
    root: &'a Value,
    /// References being expanded: meeting one again is recursion.
    open: Vec<String>,
    /// References that stay, each with its name under `$defs`.
    kept: Vec<(String, String)>,
    budget: usize,
}

impl Inliner<'_> {
    fn resolve(&self, reference: &str) -> Option<Value> {
        let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?)
            .decode_utf8()
            .ok()?;
        self.root.pointer(&pointer).map(without_definitions)
    }

    fn visit(&mut self, schema: &mut Value, depth: usize) {
        let Value::Object(keywords) = schema else {
            return;
        };
        if self.open.len() > 1 {
            self.budget = self.budget.saturating_sub(1);
        }
        for child in children(keywords) {
            self.visit(child, depth + 1);
        }
        let Some(Value::String(reference)) = keywords.shift_remove("$ref") else {
            return;
        };
        if self.budget == 0 || depth + self.open.len() > MAX_DEPTH || self.open.contains(&reference)
        {
            keywords.insert(
                "$ref".into(),
                format!("#/$defs/{}", self.keep(reference)).into(),
            );
        } else if let Some(mut target) = self.resolve(&reference) {
            // A reference that leads nowhere, or to another document, is dropped: any value fits.
            self.open.push(reference);
            self.visit(&mut target, depth);
            self.open.pop();
            if let Value::Object(target) = target {
                merge(keywords, target);
            }
        }
    }

    fn keep(&mut self, reference: String) -> String {
        if let Some((_, name)) = self.kept.iter().find(|(kept, _)| *kept == reference) {
            return name.clone();
        }
        let mut name = reference
            .rsplit_once('/')
            .map_or("Root".to_owned(), |(_, last)| sanitize(last));
        while self.kept.iter().any(|(_, taken)| *taken == name) {
            name = format!("{name}{}", self.kept.len());
        }
        self.kept.push((reference, name.clone()));
        name
    }
}
