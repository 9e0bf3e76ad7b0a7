//! Overrides, which change how a tool is served without changing the tool.
//!
//! They are applied when a view builds its catalog, by wrapping the tool. Every consumer therefore
//! lists and calls the same changed tool, and none can reach the one behind it.

mod apply;

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::collection::check_tool_name;
use crate::support::messages::quoted;
use crate::tool::Hint;
#[cfg(feature = "validate")]
use crate::tool::validation::Constraint;

/// Changes how one tool is served, whatever its source: its name, its description, its hints, and
/// which arguments a caller may give.
///
/// In a config file these are the members of `toolnexus.overrides`.
///
/// ```
/// use toolnexus::toolkit::Override;
/// use toolnexus::{Toolkit, json, tool};
///
/// /// Get a record.
/// #[tool]
/// async fn get(org: String, id: u32) -> String {
///     format!("{org}/{id}")
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), toolnexus::Error> {
/// let customer = Override::new().name("customer").preset("org", "acme");
/// let builder = Toolkit::builder().function(get).override_tool("get", customer);
/// let toolkit = builder.build().await?;
///
/// let outcome = toolkit.execute("customer", json!({ "id": 7 })).await;
/// assert_eq!(outcome.text(), "acme/7");
/// let outcome = toolkit.execute("customer", json!({ "id": 7, "org": "other" })).await;
/// assert!(outcome.is_error());
/// # Ok(()) }
/// ```
///
/// A tool is withheld if its override presets or constrains an argument that it does not have,
/// since the argument that was meant would be the caller's to choose.
#[derive(Clone, Default)]
#[must_use]
pub struct Override {
    name: Option<String>,
    title: Option<String>,
    description: Option<String>,
    hints: Vec<(Hint, bool)>,
    presets: Map<String, Value>,
    #[cfg(feature = "validate")]
    constraints: Vec<Constraint>,
    /// The first mistake that was made in building this value.
    mistake: Option<String>,
}

impl Override {
    /// Returns an override that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Serves the tool under another name.
    ///
    /// An access rule must allow the new name. Every other pattern, such as that of a denial, an
    /// approval or an agent's tools, matches either name. The program's own code can still
    /// [call](crate::Context::call) the tool by its old name.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Replaces the name that people are shown.
    pub fn title(self, title: impl Into<String>) -> Self {
        Self {
            title: Some(title.into()),
            ..self
        }
    }

    /// Replaces the description.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self {
            description: Some(description.into()),
            ..self
        }
    }

    /// Sets a hint, whatever the tool says of itself. Approval rules and the recovery from a crash
    /// rely on it.
    pub fn hint(mut self, hint: Hint, value: bool) -> Self {
        self.hints.push((hint, value));
        self
    }

    /// Gives an argument this value in every call. The argument is removed from the schema, and a
    /// call that sets it is refused. Hooks, approvers and the audit do not see it.
    pub fn preset(mut self, argument: impl Into<String>, value: impl Into<Value>) -> Self {
        self.presets.insert(argument.into(), value.into());
        self
    }

    /// Adds a JSON Schema that a caller's arguments must meet, beside the tool's own.
    ///
    /// It is checked after the hooks, and before anyone is asked for approval. A schema that is
    /// invalid, or has an unknown keyword, stops start-up.
    #[cfg(feature = "validate")]
    pub fn constrain(mut self, schema: Value) -> Self {
        match Constraint::new(schema) {
            Ok(constraint) => self.constraints.push(constraint),
            Err(cause) => drop(self.mistake.get_or_insert(format!("`constrain`: {cause}"))),
        }
        self
    }

    /// Combines two overrides of one tool. Where both set something, `later` wins, but the
    /// constraints of both hold.
    fn and(mut self, later: Self) -> Self {
        self.presets.extend(later.presets);
        Self {
            name: later.name.or(self.name),
            title: later.title.or(self.title),
            description: later.description.or(self.description),
            hints: [self.hints, later.hints].concat(),
            presets: self.presets,
            #[cfg(feature = "validate")]
            constraints: [self.constraints, later.constraints].concat(),
            mistake: self.mistake.or(later.mistake),
        }
    }

    /// Returns the schemas that the arguments must meet.
    fn constraint_schemas(&self) -> Vec<&Value> {
        #[cfg(feature = "validate")]
        return self.constraints.iter().map(Constraint::schema).collect();
        #[cfg(not(feature = "validate"))]
        Vec::new()
    }

    /// Whether it limits what a caller can do.
    pub(crate) fn restricts(&self) -> bool {
        !self.presets.is_empty() || !self.constraint_schemas().is_empty()
    }

    /// Checks for a mistake that shows without the tool.
    pub(crate) fn verify(&self) -> Result<(), String> {
        if let Some(mistake) = &self.mistake {
            return Err(mistake.clone());
        }
        self.name.as_deref().map_or(Ok(()), check_tool_name)
    }
}

// The presets are left out, since they may be secrets.
impl std::fmt::Debug for Override {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Override")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// The overrides of a toolkit, by the name that each tool would have without its override.
#[derive(Clone, Default)]
pub(crate) struct Overrides(BTreeMap<String, Override>);

impl Overrides {
    pub(crate) fn add(&mut self, tool: String, change: Override) {
        let earlier = self.0.remove(&tool).unwrap_or_default();
        self.0.insert(tool, earlier.and(change));
    }

    #[cfg(feature = "config")]
    pub(crate) fn and(mut self, later: Self) -> Self {
        for (tool, change) in later.0 {
            self.add(tool, change);
        }
        self
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &Override)> {
        self.0.iter()
    }

    /// Returns the old name and the new name of each tool that is renamed.
    pub(crate) fn renames(&self) -> impl Iterator<Item = (&str, &str)> {
        let names = self.0.iter();
        names.filter_map(|(old, change)| Some((old.as_str(), change.name.as_deref()?)))
    }

    /// Returns the name that the tool which is served as `name` would have without its override.
    pub(super) fn old_name<'a>(&'a self, name: &'a str) -> &'a str {
        let rename = self.renames().find(|(_, new)| *new == name);
        rename.map_or(name, |(old, _)| old)
    }

    /// Returns the name under which the tool that the program knows as `name` is served.
    pub(crate) fn new_name<'a>(&'a self, name: &'a str) -> &'a str {
        let change = self.0.get(name);
        change.and_then(|it| it.name.as_deref()).unwrap_or(name)
    }

    /// Checks for the mistakes that show without the tools.
    pub(crate) fn verify(&self) -> Result<(), String> {
        for (tool, change) in &self.0 {
            let in_override = |cause| format!("the override of {}: {cause}", quoted(tool));
            change.verify().map_err(in_override)?;
        }
        for (old, new) in self.renames() {
            let first = self.old_name(new);
            if first != old {
                return Err(format!(
                    "the overrides of {} and {} both give the name `{new}`; change one",
                    quoted(first),
                    quoted(old)
                ));
            }
        }
        Ok(())
    }
}
