//! Replaces each `$ref` with its target, unless it is recursive or the schema would grow too large.

use serde_json::{Map, Value, json};

use super::keywords::{children, merge};
use super::reference::resolve;
use crate::support::names::sanitize;

/// How many schema nodes inlining may add. A few dozen definitions that each use the next one twice
/// would otherwise expand to billions.
const MAX_ADDED_NODES: usize = 5_000;
/// The depth past which references are kept, so that the result is still shallow enough to parse.
const MAX_DEPTH: usize = 24;

/// Returns `root` with its references inlined. Those that cannot be inlined point into `$defs`.
pub(crate) fn inline(root: &Value) -> Value {
    let mut inliner = Inliner {
        root,
        expanding: vec!["#".to_owned()],
        kept: Vec::new(),
        remaining_nodes: MAX_ADDED_NODES,
    };
    let mut schema = without_definitions(root);
    inliner.visit(&mut schema, 0);

    let definitions = inliner.into_definitions();
    if let Value::Object(keywords) = &mut schema
        && !definitions.is_empty()
    {
        keywords.insert("$defs".into(), definitions.into());
    }
    schema
}

fn without_definitions(schema: &Value) -> Value {
    let Value::Object(keywords) = schema else {
        return schema.clone();
    };
    let others = keywords
        .iter()
        .filter(|(keyword, _)| !matches!(keyword.as_str(), "$defs" | "definitions"))
        .map(|(keyword, value)| (keyword.clone(), value.clone()))
        .collect();
    Value::Object(others)
}

struct Inliner<'a> {
    root: &'a Value,
    /// The references that are being expanded, starting with that of the root. A reference that is
    /// already here is recursive.
    expanding: Vec<String>,
    kept: Vec<KeptReference>,
    /// How many more nodes inlining may add.
    remaining_nodes: usize,
}

/// A reference that is not inlined.
#[derive(Clone)]
struct KeptReference {
    /// The reference as the original schema has it.
    original: String,
    /// The name of its target under `$defs` in the result.
    name: String,
}

impl Inliner<'_> {
    /// Inlines the references in `schema`, which is `depth` levels below the root.
    fn visit(&mut self, schema: &mut Value, depth: usize) {
        let Value::Object(keywords) = schema else {
            return;
        };
        let is_inside_reference = self.expanding.len() > 1;
        if is_inside_reference {
            self.remaining_nodes = self.remaining_nodes.saturating_sub(1);
        }
        for child in children(keywords) {
            self.visit(child, depth + 1);
        }

        let Some(Value::String(reference)) = keywords.shift_remove("$ref") else {
            return;
        };
        if self.must_keep(&reference, depth) {
            let name = self.keep(reference);
            keywords.insert("$ref".into(), format!("#/$defs/{name}").into());
            return;
        }
        // A reference that leads nowhere, or to another document, is dropped and accepts any value.
        let Some(mut target) = self.resolve(&reference) else {
            return;
        };

        self.expanding.push(reference);
        self.visit(&mut target, depth);
        self.expanding.pop();
        if let Value::Object(target) = target {
            merge(keywords, target);
        }
    }

    fn must_keep(&self, reference: &str, depth: usize) -> bool {
        self.remaining_nodes == 0
            || depth + self.expanding.len() > MAX_DEPTH
            || self.expanding.iter().any(|outer| outer == reference)
    }

    /// A copy of the target of a reference within this document.
    fn resolve(&self, reference: &str) -> Option<Value> {
        resolve(self.root, reference).map(without_definitions)
    }

    /// Records a reference that is not inlined, and returns its unique name under `$defs`.
    fn keep(&mut self, reference: String) -> String {
        if let Some(kept) = self.kept.iter().find(|kept| kept.original == reference) {
            return kept.name.clone();
        }

        let mut name = match reference.rsplit_once('/') {
            Some((_, last_segment)) => sanitize(last_segment),
            None => "Root".to_owned(),
        };
        while self.kept.iter().any(|kept| kept.name == name) {
            name = format!("{name}{}", self.kept.len());
        }
        self.kept.push(KeptReference {
            original: reference,
            name: name.clone(),
        });
        name
    }

    /// The targets of the kept references, for `$defs`.
    fn into_definitions(mut self) -> Map<String, Value> {
        // Nothing is inlined within a definition. Its references are kept too, so the list grows
        // while this loop works through it.
        self.remaining_nodes = 0;
        let mut definitions = Map::new();
        while let Some(kept) = self.kept.get(definitions.len()).cloned() {
            let mut definition = self.resolve(&kept.original).unwrap_or_else(|| json!({}));
            self.visit(&mut definition, 0);
            definitions.insert(kept.name, definition);
        }
        definitions
    }
}
