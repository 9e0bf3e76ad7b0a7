//! The settings `overrides`, `endpoints`, `lock` and `redact`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Merged;
use super::blocks::Settings;
use super::merged::expand;
use crate::support::messages::quoted;
use crate::support::vars::Vars;
use crate::tool::Hint;
use crate::toolkit::{Override, Redaction};

/// Changes how one tool is served.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Override")]
pub(super) struct OverrideSettings {
    /// Its new name.
    name: Option<String>,
    /// The name that people are shown.
    title: Option<String>,
    /// Its new description.
    description: Option<String>,
    /// What it does, whatever it says itself.
    hints: Hints,
    /// Arguments that the caller can neither see nor change.
    preset: Map<String, Value>,
    /// A JSON Schema that the caller's arguments must also meet.
    constrain: Option<Map<String, Value>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Hints {
    /// It changes nothing.
    #[serde(alias = "readOnlyHint", alias = "read_only")]
    read_only: Option<bool>,
    /// It may delete or overwrite data.
    #[serde(alias = "destructiveHint")]
    destructive: Option<bool>,
    /// Calling it twice has the same effect as calling it once.
    #[serde(alias = "idempotentHint")]
    idempotent: Option<bool>,
    /// It reaches an open set of outside systems.
    #[serde(alias = "openWorldHint", alias = "open_world")]
    open_world: Option<bool>,
}

/// The lock file. Its path alone will do too.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a path, or an object with `file`")]
pub(super) struct LockBlock {
    /// Its path, relative to this file.
    file: String,
    /// The servers, peers and APIs that it leaves alone. `*` stands for any run of characters.
    #[serde(default)]
    except: Vec<String>,
}

/// What else to replace with `***` in results. A list of patterns alone will do too.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a list of patterns, or an object")]
pub(super) struct RedactBlock {
    /// Regular expressions.
    patterns: Vec<String>,
    /// Exact values, such as `${NAME}`.
    values: Vec<String>,
    /// Expanded values that are no secrets, although their names suggest it.
    except: Vec<String>,
}

/// A block, or the short form of it.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it is described, and never built")]
pub(super) enum OrShort<Block, Short> {
    Block(Block),
    Short(Short),
}

impl OverrideSettings {
    fn build(self, vars: &Vars) -> Result<Override, String> {
        let mut change = Override::new();
        if let Some(name) = self.name {
            change = change.name(name);
        }
        if let Some(title) = self.title {
            change = change.title(title);
        }
        if let Some(description) = self.description {
            change = change.description(description);
        }
        for (hint, value) in [
            (Hint::ReadOnly, self.hints.read_only),
            (Hint::Destructive, self.hints.destructive),
            (Hint::Idempotent, self.hints.idempotent),
            (Hint::OpenWorld, self.hints.open_world),
        ] {
            if let Some(value) = value {
                change = change.hint(hint, value);
            }
        }
        for (argument, mut value) in self.preset {
            expand_strings(&mut value, vars)?;
            change = change.preset(argument, value);
        }
        if let Some(schema) = self.constrain {
            change = change.constrain(schema.into());
        }
        change.verify()?;
        Ok(change)
    }
}

fn expand_strings(value: &mut Value, vars: &Vars) -> Result<(), String> {
    match value {
        Value::String(text) => *text = expand(text, vars)?,
        Value::Array(items) => {
            for item in items {
                expand_strings(item, vars)?;
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                expand_strings(member, vars)?;
            }
        }
        _ => {}
    }
    Ok(())
}

impl Merged {
    /// Takes the overrides, the endpoints, the lock file and the redaction out of `settings`.
    pub(super) fn merge_shaping(
        &mut self,
        settings: &mut Settings,
        vars: &Vars,
    ) -> Result<(), String> {
        for (tool, change) in std::mem::take(&mut settings.overrides) {
            let change = change.build(vars);
            let change = change.map_err(|cause| format!("{}: {cause}", quoted(&tool)))?;
            self.shaping.overrides.add(tool, change);
        }
        for (name, endpoint) in std::mem::take(&mut settings.endpoints) {
            endpoint.verify(&name)?;
            self.policy.endpoints.insert(name, endpoint);
        }

        if let Some(LockBlock { file, except }) = settings.lock.take() {
            let file = expand(&file, vars)?;
            if file.trim().is_empty() {
                return Err("it names no file".into());
            }
            self.shaping.lock.path = Some(vars.config_dir.join(file));
            self.shaping.lock.except = except;
        }

        if let Some(block) = settings.redact.take() {
            let expand_all = |templates: &[String]| -> Result<Vec<_>, String> {
                templates.iter().map(|it| expand(it, vars)).collect()
            };
            let redaction = Redaction::new()
                .patterns(block.patterns)
                .values(expand_all(&block.values)?)
                .except(expand_all(&block.except)?);
            redaction.clone().compile()?;
            self.shaping.redaction = std::mem::take(&mut self.shaping.redaction).and(redaction);
        }
        Ok(())
    }
}
