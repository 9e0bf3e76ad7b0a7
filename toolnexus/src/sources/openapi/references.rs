//! Navigates a document and the files that it refers to: arrays, objects and `$ref` references.
//!
//! By the time a file is here, each reference in it has the form `name#fragment`, where the name is
//! the path of a file from the document, and is empty for the document itself. So a reference means
//! the same wherever it stands.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::sources::http::field::one_or_many;
use crate::support::messages::quoted;

/// How many references are followed to reach one value. A longer chain is taken to be a cycle.
const MAX_HOPS: usize = 32;
/// How many schemas [`Description::parts`] returns, since they may refer to one another.
const MAX_PARTS: usize = 256;

/// The items of an array. Any other value has none.
pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The members of an object. Any other value has none.
pub(super) fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// A boolean, which people also write in quotes. Any other value is `None`.
pub(super) fn flag(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.parse().ok())
}

pub(super) fn is_true(value: &Value) -> bool {
    flag(value) == Some(true)
}

/// A document, with the files that it refers to.
#[derive(Default)]
pub(super) struct Description {
    /// The content of each file by its name, or why there is none. Such a cause continues a
    /// sentence whose subject is the file.
    pub(super) files: HashMap<String, Result<Value, String>>,
    /// The place of each schema that has an `$id` or an `$anchor`, by the reference to that.
    pub(super) aliases: HashMap<String, String>,
}

/// Why a reference has no target.
pub(super) enum Unresolved {
    /// It leads to the file with this name, which has not been read.
    Unread(String),
    Broken(String),
}

impl From<Unresolved> for String {
    fn from(unresolved: Unresolved) -> Self {
        match unresolved {
            Unresolved::Unread(name) => format!("it refers to {}, which is not read", shown(&name)),
            Unresolved::Broken(cause) => cause,
        }
    }
}

impl Description {
    /// The document itself.
    pub(super) fn root(&self) -> &Value {
        match self.files.get("") {
            Some(Ok(root)) => root,
            _ => &Value::Null,
        }
    }

    /// Returns the value that one reference points to.
    pub(super) fn look_up(&self, reference: &str) -> Result<&Value, Unresolved> {
        self.find(reference, &mut 0)
    }

    /// Follows references from `node` until it reaches a value that is not one.
    pub(super) fn resolve<'a>(&'a self, mut node: &'a Value) -> Result<&'a Value, String> {
        let mut hops = 0;
        while let Some(reference) = node["$ref"].as_str() {
            node = self.find(reference, &mut hops)?;
        }
        Ok(node)
    }

    /// Returns `schema` and those that it is made of, through references and through `keywords`
    /// such as `allOf`. A broken reference adds nothing.
    pub(super) fn parts<'a>(&'a self, schema: &'a Value, keywords: &[&str]) -> Vec<&'a Value> {
        let mut parts = vec![schema];
        let mut next = 0;
        while let Some(&part) = parts.get(next) {
            next += 1;
            let reference = part["$ref"].as_str();
            let target = reference.and_then(|reference| self.look_up(reference).ok());
            let within = keywords.iter().filter_map(|keyword| part.get(keyword));
            let within = within.flat_map(one_or_many);
            for found in target.into_iter().chain(within).take(MAX_PARTS) {
                let found: &Value = found;
                let is_new = !parts
                    .iter()
                    .any(|known| std::ptr::eq::<Value>(*known, found));
                if is_new && parts.len() < MAX_PARTS {
                    parts.push(found);
                }
            }
        }
        parts
    }

    fn find(&self, reference: &str, hops: &mut usize) -> Result<&Value, Unresolved> {
        *hops += 1;
        if *hops > MAX_HOPS {
            let cause = format!("its reference {} goes round in a circle", shown(reference));
            return Err(Unresolved::Broken(cause));
        }

        let (name, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        if !fragment.is_empty()
            && let Some(place) = self.aliases.get(reference)
        {
            return self.find(place, hops);
        }

        let mut node = self.file(name, hops)?;
        let pointer = fragment.strip_prefix('/').unwrap_or(fragment);
        for segment in pointer.split('/').filter(|_| !pointer.is_empty()) {
            let key = percent_decode_str(segment).decode_utf8_lossy();
            let key = key.replace("~1", "/").replace("~0", "~");
            // A pointer may pass through a reference, as when `schemas` is a file of its own.
            node = loop {
                match (child(node, &key), node["$ref"].as_str()) {
                    (Some(child), _) => break child,
                    (None, Some(next)) => node = self.find(next, hops)?,
                    (None, None) => {
                        let cause = format!("its reference {} leads nowhere", shown(reference));
                        return Err(Unresolved::Broken(cause));
                    }
                }
            };
        }
        Ok(node)
    }

    /// Returns the file with this name, or else the schema that has it as its `$id`.
    fn file(&self, name: &str, hops: &mut usize) -> Result<&Value, Unresolved> {
        let file = self.files.get(name);
        if let Some(Ok(content)) = file {
            return Ok(content);
        }
        if let Some(place) = self.aliases.get(&format!("{name}#")) {
            return self.find(place, hops);
        }
        Err(match file {
            Some(Err(cause)) => {
                Unresolved::Broken(format!("it refers to {}, which {cause}", shown(name)))
            }
            _ => Unresolved::Unread(name.to_owned()),
        })
    }
}

fn child<'a>(node: &'a Value, key: &str) -> Option<&'a Value> {
    match node {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
        other => other.get(key),
    }
}

/// A key as it is written in a JSON pointer.
pub(super) fn pointer_token(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// A reference or the name of a file, for a message.
pub(super) fn shown(reference: &str) -> String {
    quoted(&percent_decode_str(reference.trim_end_matches('#')).decode_utf8_lossy())
}
