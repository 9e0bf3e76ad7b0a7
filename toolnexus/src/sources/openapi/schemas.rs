//! Converts a document's schemas to JSON Schema 2020-12, as they apply to a request.
//!
//! The result may accept more than the original, and never less: the API has the last word, and a
//! call that it would take must not be refused here. Each schema that is referred to is converted
//! once, when an operation first needs it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use serde_json::{Map, Value, json};

use super::keywords::{file_schema, is_binary, kept_value, modernize};
use super::references::{Description, flag, items, members};
use crate::support::heap_size::Footprint;
use crate::support::names::sanitize;

/// How a reference in a converted schema starts. The name of its target follows.
pub(super) const DEFINITIONS: &str = "#/$defs/";

/// Converts the schemas of one document.
pub(super) struct Converter<'a> {
    document: &'a Description,
    /// The name under `$defs` for each reference, in each context that it is used in.
    names: HashMap<(String, Context), String>,
    definitions: HashMap<String, Definition>,
    /// Whether each pattern compiles.
    patterns: HashMap<String, bool>,
    /// The first broken reference that the current conversion has met.
    failure: Option<String>,
}

enum Definition {
    Pending(String, Context),
    Converted(Converted),
}

/// The converted target of a reference.
#[derive(Clone)]
pub(super) struct Converted {
    pub(super) schema: Rc<Value>,
    /// The bytes of its JSON.
    pub(super) length: usize,
}

/// What the schemas around one mean for it.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Context {
    /// The properties that another schema of the same object has marked as read-only.
    read_only: BTreeSet<String>,
    /// Whether several schemas of the same object each describe some of its properties.
    is_shared: bool,
    files: Files,
}

/// Where binary content is a file of a multipart body.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Files {
    #[default]
    Nowhere,
    InProperties,
    Here,
}

impl Context {
    fn with_files(files: Files) -> Self {
        Self {
            files,
            ..Self::default()
        }
    }
}

/// The bytes of a value's JSON.
pub(super) fn length_of(value: &(impl serde::Serialize + ?Sized)) -> usize {
    Footprint::of(value).text
}

impl<'a> Converter<'a> {
    pub(super) fn new(document: &'a Description) -> Self {
        Self {
            document,
            names: HashMap::new(),
            definitions: HashMap::new(),
            patterns: HashMap::new(),
            failure: None,
        }
    }

    /// Converts one schema. Its references point to [definitions](Self::definition).
    pub(super) fn convert(&mut self, schema: &Value) -> Result<Value, String> {
        self.convert_checked(schema, &Context::default())
    }

    /// Converts the schema of a multipart body, whose binary properties are files.
    pub(super) fn convert_multipart(&mut self, schema: &Value) -> Result<Value, String> {
        self.convert_checked(schema, &Context::with_files(Files::InProperties))
    }

    /// Returns the definition that a reference in a converted schema names.
    pub(super) fn definition(&mut self, name: &str) -> Result<Converted, String> {
        let (reference, context) = match &self.definitions[name] {
            Definition::Converted(converted) => return Ok(converted.clone()),
            Definition::Pending(reference, context) => (reference.clone(), context.clone()),
        };

        let document = self.document;
        let target = document.look_up(&reference)?;
        // A circle of nothing but references describes no value.
        document.resolve(target)?;
        let schema = self.convert_checked(target, &context)?;
        let converted = Converted {
            length: length_of(&schema),
            schema: schema.into(),
        };
        let definition = Definition::Converted(converted.clone());
        self.definitions.insert(name.to_owned(), definition);
        Ok(converted)
    }

    fn convert_checked(&mut self, schema: &Value, context: &Context) -> Result<Value, String> {
        let converted = self.convert_in(schema, context);
        self.failure.take().map_or(Ok(converted), Err)
    }

    fn convert_in(&mut self, schema: &Value, outer: &Context) -> Value {
        let Some(keywords) = schema.as_object() else {
            return json!({});
        };
        if outer.files == Files::Here && is_binary(schema) {
            return file_schema(schema);
        }

        // A plain reference adds nothing to the context, so that its target is converted only once.
        let mut context = outer.clone();
        let is_composed = ["properties", "required", "allOf", "anyOf", "oneOf"]
            .iter()
            .any(|keyword| keywords.contains_key(*keyword));
        if is_composed {
            context.read_only.extend(self.read_only_names(schema));
            context.is_shared |= self.count_describers(schema) > 1;
        }

        let mut converted = Map::new();
        for (keyword, value) in keywords {
            // The branches in real documents overlap, and more do once keywords have been dropped.
            // So `oneOf` would reject valid values.
            let keyword = if keyword == "oneOf" { "anyOf" } else { keyword };
            if let Some(value) = self.convert_keyword(keyword, value, &context) {
                converted.insert(keyword.to_owned(), value);
            }
        }

        // To the letter, a closed schema refuses the properties that its `allOf` or its neighbours
        // describe, and those that it requires without describing them. No author means that.
        if converted.get("additionalProperties") == Some(&Value::Bool(false))
            && (context.is_shared || lacks_named_properties(&converted))
        {
            converted.shift_remove("additionalProperties");
        }
        // The members that a dropped pattern would have matched must not count as additional.
        let count_patterns =
            |patterns: Option<&Value>| patterns.map_or(0, |all| members(all).count());
        if count_patterns(converted.get("patternProperties"))
            < count_patterns(keywords.get("patternProperties"))
        {
            converted.insert("additionalProperties".into(), true.into());
        }
        modernize(schema, converted).into()
    }

    /// Converts the value of one keyword, or returns `None` if the keyword is dropped.
    fn convert_keyword(
        &mut self,
        keyword: &str,
        value: &Value,
        context: &Context,
    ) -> Option<Value> {
        let in_items = Context::with_files(match context.files {
            Files::Here => Files::Here,
            Files::InProperties | Files::Nowhere => Files::Nowhere,
        });

        match (keyword, value) {
            ("$ref", Value::String(reference)) => {
                Some(format!("{DEFINITIONS}{}", self.name_of(reference, context)).into())
            }
            ("properties", Value::Object(_)) => self.convert_properties(value, context),
            ("patternProperties", Value::Object(patterns)) => {
                let mut converted = Map::new();
                for (pattern, schema) in patterns {
                    if self.compiles(pattern) {
                        let schema = self.convert_in(schema, &Context::default());
                        converted.insert(pattern.clone(), schema);
                    }
                }
                Some(converted.into())
            }
            ("required", Value::Array(names)) => Some(writable(names, &context.read_only)),
            ("anyOf" | "allOf", Value::Array(schemas)) if !schemas.is_empty() => Some(
                schemas
                    .iter()
                    .map(|part| self.convert_in(part, context))
                    .collect(),
            ),
            ("prefixItems", Value::Array(schemas)) if !schemas.is_empty() => Some(
                schemas
                    .iter()
                    .map(|item| self.convert_in(item, &in_items))
                    .collect(),
            ),
            ("additionalProperties", Value::Bool(_)) => Some(value.clone()),
            ("items", _) => Some(self.convert_in(value, &in_items)),
            ("additionalProperties" | "propertyNames", _) => {
                Some(self.convert_in(value, &Context::default()))
            }
            ("pattern", Value::String(pattern)) if !self.compiles(pattern) => None,
            _ => kept_value(keyword, value),
        }
    }

    /// Converts the properties that a request may have.
    fn convert_properties(&mut self, properties: &Value, context: &Context) -> Option<Value> {
        let properties = match self.document.resolve(properties) {
            Ok(properties) => properties,
            Err(cause) => {
                self.failure.get_or_insert(cause);
                return None;
            }
        };
        let within = Context::with_files(match context.files {
            Files::InProperties => Files::Here,
            Files::Here | Files::Nowhere => Files::Nowhere,
        });

        let writable = members(properties)
            .filter(|(name, _)| !context.read_only.contains(*name))
            .map(|(name, property)| (name.clone(), self.convert_in(property, &within)));
        Some(Value::Object(writable.collect()))
    }

    /// The properties of an object that appear only in responses, whichever of its schemas says so.
    fn read_only_names(&self, schema: &Value) -> Vec<String> {
        let document = self.document;
        let is_read_only = |property: &Value| {
            // The nearest schema decides, so that one beside a reference can overrule its target.
            let parts = document.parts(property, &["allOf"]);
            parts.iter().find_map(|part| flag(&part["readOnly"])) == Some(true)
        };

        let parts = document.parts(schema, &["allOf"]).into_iter();
        parts
            .filter_map(|part| document.resolve(&part["properties"]).ok())
            .flat_map(members)
            .filter(|(_, property)| is_read_only(property))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// How many of the schemas of one object describe properties. Its alternatives count as one.
    fn count_describers(&self, schema: &Value) -> usize {
        let mut count = 0;
        for part in self.document.parts(schema, &["allOf"]) {
            count += usize::from(part.get("properties").is_some());
            count += usize::from(part.get("anyOf").or(part.get("oneOf")).is_some());
        }
        count
    }

    fn compiles(&mut self, pattern: &str) -> bool {
        let compiles = || jsonschema::validator_for(&json!({ "pattern": pattern })).is_ok();
        *self
            .patterns
            .entry(pattern.to_owned())
            .or_insert_with(compiles)
    }

    /// Returns the name of a reference under `$defs`, and records the reference if it is new.
    fn name_of(&mut self, reference: &str, context: &Context) -> String {
        let key = (reference.to_owned(), context.clone());
        if let Some(name) = self.names.get(&key) {
            return name.clone();
        }

        let last_segment = reference.trim_end_matches('#').rsplit('/').next();
        let mut name = sanitize(last_segment.unwrap_or_default());
        while name.is_empty() || self.definitions.contains_key(&name) {
            name = format!("{name}-{}", self.names.len());
        }
        let definition = Definition::Pending(reference.to_owned(), context.clone());
        self.definitions.insert(name.clone(), definition);
        self.names.insert(key, name.clone());
        name
    }
}

/// Whether a converted schema calls for properties that are not among its own `properties`.
fn lacks_named_properties(schema: &Map<String, Value>) -> bool {
    let properties = schema.get("properties").unwrap_or(&Value::Null);
    let mut required = schema.get("required").into_iter().flat_map(items);
    ["allOf", "anyOf", "$ref"]
        .iter()
        .any(|keyword| schema.contains_key(*keyword))
        || required.any(|name| {
            name.as_str()
                .is_some_and(|name| properties.get(name).is_none())
        })
}

/// The names in `required`, without duplicates, read-only properties and anything that is no
/// string.
fn writable(required: &[Value], read_only: &BTreeSet<String>) -> Value {
    let mut seen = HashSet::new();
    let names = required.iter().filter_map(Value::as_str);
    names
        .filter(|name| !read_only.contains(*name) && seen.insert(*name))
        .collect()
}
