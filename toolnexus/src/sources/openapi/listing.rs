//! Finds the operations of a document, and gives each tool a name of its own.

use std::collections::HashSet;

use reqwest::Method;
use serde_json::{Map, Value};

use super::importer::Importer;
use super::references::members;
use crate::sources::http::operation::parse_method;
use crate::support::json::plain_text;
use crate::support::messages::quoted;
use crate::support::names::sanitize;

/// One operation of a document, with its own references followed.
pub(super) struct Listed {
    pub(super) method: Method,
    pub(super) path: String,
    /// The members of its path item that it inherits.
    pub(super) shared: Value,
    pub(super) operation: Value,
}

impl Listed {
    /// Names the operation in a message.
    pub(super) fn label(&self) -> String {
        quoted(&format!("{} {}", self.method, self.path))
    }

    /// The `operationId`, or else one made from the method and the path, such as `get_pets_id`.
    pub(super) fn id(&self) -> String {
        let id = self.operation.get("operationId").filter(|id| !id.is_null());
        let id = id.map(plain_text).filter(|id| !id.is_empty());
        id.unwrap_or_else(|| self.id_from_path())
    }

    fn id_from_path(&self) -> String {
        let method = self.method.as_str().to_lowercase();
        let mut words = vec![method.as_str()];
        words.extend(
            self.path
                .split(['/', '{', '}'])
                .filter(|word| !word.is_empty()),
        );
        words.join("_")
    }
}

impl Importer<'_> {
    /// Returns the operations in the order of the document. What cannot be read is added to
    /// `skipped`.
    pub(super) fn list(&self, skipped: &mut Vec<String>) -> Result<Vec<Listed>, String> {
        let root = self.document.root();
        let mut listed = Vec::new();
        // Azure's documents have the paths that include a query under a key of their own.
        for paths in [&root["paths"], &root["x-ms-paths"]] {
            let paths = self
                .merged(paths)
                .map_err(|cause| format!("`paths`: {cause}"))?;
            for (path, item) in paths.into_iter().filter(|(key, _)| !key.starts_with("x-")) {
                let path = format!("/{}", path.strip_prefix('/').unwrap_or(&path));
                match self.merged(&item) {
                    Ok(item) => self.list_item(&path, &item, &mut listed, skipped),
                    Err(cause) => skipped.push(format!("{}: {cause}", quoted(&path))),
                }
            }
        }
        Ok(listed)
    }

    fn list_item(
        &self,
        path: &str,
        item: &Map<String, Value>,
        listed: &mut Vec<Listed>,
        skipped: &mut Vec<String>,
    ) {
        let inherited = |key: &str| (key.to_owned(), item.get(key).cloned().unwrap_or_default());
        let shared: Value = ["parameters", "servers"]
            .map(inherited)
            .into_iter()
            .collect();

        // A path item also has members that are not operations, such as `parameters`.
        let usual = item
            .iter()
            .filter_map(|(key, operation)| Some((parse_method(key).ok()?, operation)));
        let additional = item
            .get("additionalOperations")
            .into_iter()
            .flat_map(members);
        let additional =
            additional.filter_map(|(key, operation)| Some((key.parse().ok()?, operation)));

        for (method, operation) in usual.chain(additional) {
            match self.merged(operation) {
                Ok(operation) => listed.push(Listed {
                    method,
                    path: path.to_owned(),
                    shared: shared.clone(),
                    operation: operation.into(),
                }),
                Err(cause) => {
                    skipped.push(format!("{}: {cause}", quoted(&format!("{method} {path}"))));
                }
            }
        }
    }

    /// The members of an object, with those of what it refers to where it has none of that name.
    fn merged(&self, object: &Value) -> Result<Map<String, Value>, String> {
        // This rules out a circle, and a target that is plainly not what was meant.
        if !self.document.resolve(object)?.is_object() && !object.is_null() {
            return Err("it is no object".into());
        }

        let mut merged = Map::new();
        let mut layer = object;
        loop {
            for (key, value) in members(layer).filter(|(key, _)| *key != "$ref") {
                merged.entry(key).or_insert_with(|| value.clone());
            }
            match layer["$ref"].as_str() {
                Some(reference) => layer = self.document.look_up(reference)?,
                None => return Ok(merged),
            }
        }
    }

    /// Returns the name of the tool for each of `operations`.
    ///
    /// Of those whose ids give the same name, the first keeps it. The others add their method and
    /// path, which unlike a number stay the same when the document gains another operation.
    pub(super) fn tool_names(&mut self, operations: &[Listed]) -> Vec<String> {
        let prefix = sanitize(&self.api.name);
        let plain_name = |listed: &Listed| format!("{prefix}_{}", sanitize(&listed.id()));
        let plain_names: HashSet<_> = operations.iter().map(plain_name).collect();

        let mut given = HashSet::new();
        let mut names = Vec::new();
        for listed in operations {
            let mut name = plain_name(listed);
            if given.contains(&name) {
                let mut stem = name.clone();
                if listed.id() != listed.id_from_path() {
                    stem = format!("{name}_{}", sanitize(&listed.id_from_path()));
                }
                let mut unique = stem.clone();
                let mut number = 1;
                while given.contains(&unique) || plain_names.contains(&unique) {
                    number += 1;
                    unique = format!("{stem}_{number}");
                }
                self.warn(&format!(
                    "serves {} as {}, since an earlier operation has the name {}",
                    listed.label(),
                    quoted(&unique),
                    quoted(&name)
                ));
                name = unique;
            }
            given.insert(name.clone());
            names.push(name);
        }
        names
    }
}
