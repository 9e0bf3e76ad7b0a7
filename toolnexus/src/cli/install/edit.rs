//! Puts an entry into the text of a host's config, and leaves all else in it as it is.

use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use toml_edit::{Array, DocumentMut, Item, Table};

use crate::cli::args::Host;
use crate::support::messages::quoted;

/// How a host starts this program.
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) command: String,
    pub(super) arguments: Vec<String>,
}

impl Entry {
    /// Returns `text` with this entry. An earlier one for this program keeps its other members,
    /// such as its `env`.
    pub(super) fn add_to(&self, text: &str, host: Host) -> Result<String, String> {
        if host == Host::Codex {
            self.add_to_toml(text, host)
        } else {
            self.add_to_json(text, host)
        }
    }

    fn add_to_json(&self, text: &str, host: Host) -> Result<String, String> {
        let root = CstRootNode::parse(text, &ParseOptions::default())
            .map_err(|error| format!("it is not JSON: {error}"))?;
        let config = root.object_value_or_create().ok_or("it is not an object")?;
        let servers = object_at(&config, host.servers_key())?;
        let entry = object_at(&servers, &self.name)?;
        if !entry.properties().is_empty() {
            let command = member(&entry, "command").and_then(|member| member.value());
            self.check_is_ours(command.and_then(text_of).as_deref())?;
        }

        let set = |key, value: CstInputValue| match member(&entry, key) {
            Some(member) => member.set_value(value),
            None => drop(entry.append(key, value)),
        };
        if host.has_type() {
            set("type", "stdio".into());
        }
        set("command", self.command.as_str().into());
        set("args", self.arguments.clone().into());
        Ok(root.to_string())
    }

    fn add_to_toml(&self, text: &str, host: Host) -> Result<String, String> {
        // The error itself would show the line, which may hold a secret.
        let mut config: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.unwrap_or_default().matches('\n').count() + 1;
            format!("it is not TOML: {} on line {line}", error.message())
        })?;

        let mut headless = Table::new();
        headless.set_implicit(true);
        let key = host.servers_key();
        let servers = config.entry(key).or_insert(Item::Table(headless));
        let servers = servers.as_table_like_mut().ok_or_else(|| no_object(key))?;
        if !servers.contains_key(&self.name) {
            servers.insert(&self.name, toml_edit::table());
        }
        let entry = servers
            .get_mut(&self.name)
            .and_then(Item::as_table_like_mut);
        let entry = entry.ok_or_else(|| no_object(&self.name))?;
        if !entry.is_empty() {
            self.check_is_ours(entry.get("command").and_then(Item::as_str))?;
        }

        let arguments = Array::from_iter(&self.arguments);
        for (key, mut value) in [
            ("command", toml_edit::Value::from(&self.command)),
            ("args", arguments.into()),
        ] {
            if let Some(earlier) = entry.get_mut(key).and_then(Item::as_value_mut) {
                // This holds the comment at the end of the line.
                *value.decor_mut() = earlier.decor().clone();
                *earlier = value;
            } else {
                entry.insert(key, value.into());
            }
        }
        Ok(config.to_string())
    }

    /// Fails unless an earlier entry with `command` is for this program, wherever that then was.
    fn check_is_ours(&self, command: Option<&str>) -> Result<(), String> {
        let program = Path::new(&self.command).file_stem();
        if command.is_some_and(|command| Path::new(command).file_stem() == program) {
            return Ok(());
        }
        Err(format!(
            "it has another server called {}; remove that, or choose a name with `--entry`",
            quoted(&self.name)
        ))
    }
}

/// Returns the last member called `key`, which is the one that a host reads.
fn member(object: &CstObject, key: &str) -> Option<CstObjectProp> {
    object.properties().into_iter().rfind(|member| {
        let name = member.name().and_then(|name| name.decoded_value().ok());
        name.is_some_and(|name| name == key)
    })
}

/// Returns the object at `key`, which is added if it is missing.
fn object_at(parent: &CstObject, key: &str) -> Result<CstObject, String> {
    let empty = || CstInputValue::Object(Vec::new());
    let member = member(parent, key).unwrap_or_else(|| parent.append(key, empty()));
    if member
        .value()
        .is_some_and(|it| it.as_null_keyword().is_some())
    {
        member.set_value(empty());
    }
    member.object_value().ok_or_else(|| no_object(key))
}

fn text_of(value: CstNode) -> Option<String> {
    value.as_string_lit()?.decoded_value().ok()
}

fn no_object(key: &str) -> String {
    format!("its {} is not an object", quoted(key))
}
