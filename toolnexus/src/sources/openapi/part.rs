//! One part of an input schema, as an outline sees it: with its references followed, but nothing
//! copied.

use std::rc::Rc;

use serde_json::Value;

use super::keywords::APPLICATORS;
use super::references::{members, pointer_token};
use super::schemas::{Converter, DEFINITIONS};
use crate::support::messages::clip;

/// The length to which an outline shortens a description.
const MAX_DESCRIPTION_CHARS: usize = 200;

/// A schema within the input schema or within a definition.
#[derive(Clone)]
pub(super) struct Source {
    owner: Rc<Value>,
    pointer: String,
}

impl Source {
    pub(super) fn get(&self) -> &Value {
        self.owner.pointer(&self.pointer).unwrap_or(&Value::Null)
    }
}

/// A part of the outline.
pub(super) struct Part {
    /// Its JSON pointer in the outline.
    pub(super) place: String,
    /// The names of the properties that lead to it, for the model.
    pub(super) path: String,
    pub(super) depth: usize,
    /// Its schema, followed by the targets of that schema's references.
    layers: Vec<Source>,
    /// The definitions that it is within, its own included.
    within: Vec<String>,
    pub(super) is_recursive: bool,
    /// Its description, once there has been room for that.
    pub(super) description: Option<String>,
}

impl Part {
    /// The whole input schema.
    pub(super) fn root(schema: Value) -> Self {
        Self {
            place: String::new(),
            path: String::new(),
            depth: 0,
            layers: vec![Source {
                owner: schema.into(),
                pointer: String::new(),
            }],
            within: Vec::new(),
            is_recursive: false,
            description: None,
        }
    }

    /// The subschema in `structure` under `keyword` and `key`, with its references followed.
    pub(super) fn child(
        &self,
        converter: &mut Converter<'_>,
        structure: &Source,
        keyword: &str,
        key: Option<&str>,
    ) -> Result<Part, String> {
        let mut step = format!("/{keyword}");
        if let Some(key) = key {
            step.extend(["/", &pointer_token(key)]);
        }
        let path = match key.filter(|_| keyword == "properties") {
            Some(name) if self.path.is_empty() => name.to_owned(),
            Some(name) => format!("{}.{name}", self.path),
            None => self.path.clone(),
        };
        let mut child = Part {
            place: format!("{}{step}", self.place),
            path,
            depth: self.depth + 1,
            layers: Vec::new(),
            within: self.within.clone(),
            is_recursive: false,
            description: None,
        };

        let mut layer = Source {
            owner: structure.owner.clone(),
            pointer: format!("{}{step}", structure.pointer),
        };
        // This ends, since a definition that is a circle of references is an error.
        while let Some(reference) = layer.get()["$ref"].as_str() {
            let name = reference.trim_start_matches(DEFINITIONS).to_owned();
            child.layers.push(layer);
            layer = Source {
                owner: converter.definition(&name)?.schema,
                pointer: String::new(),
            };
            child.is_recursive |= child.within.contains(&name);
            child.within.push(name);
        }
        child.layers.push(layer);
        Ok(child)
    }

    /// Its keywords that hold neither a schema nor its description, the nearest layer's first.
    pub(super) fn plain_keywords(&self) -> impl Iterator<Item = (&String, &Value)> {
        let keywords = self.layers.iter().flat_map(|layer| members(layer.get()));
        keywords.filter(|(keyword, _)| {
            let keyword = keyword.as_str();
            !APPLICATORS.contains(&keyword) && !matches!(keyword, "$ref" | "description")
        })
    }

    /// Whether it describes an argument, or a property of a body that is one argument.
    pub(super) fn is_argument(&self) -> bool {
        !self.path.trim_start_matches("body.").contains('.')
    }

    pub(super) fn keyword(&self, name: &str) -> Option<&Value> {
        self.layers.iter().find_map(|layer| layer.get().get(name))
    }

    /// The layer whose subschemas are shown. Those of two layers could not be mixed safely.
    pub(super) fn structure(&self) -> Option<&Source> {
        let has_subschemas = |schema: &Value| {
            let mut values = APPLICATORS.iter().filter_map(|keyword| schema.get(keyword));
            values.any(|value| !value.is_boolean())
        };
        self.layers
            .iter()
            .rfind(|layer| has_subschemas(layer.get()))
    }

    pub(super) fn short_description(&self) -> Option<String> {
        let description = self.keyword("description")?.as_str()?.trim();
        (!description.is_empty()).then(|| clip(description, MAX_DESCRIPTION_CHARS).into())
    }
}
