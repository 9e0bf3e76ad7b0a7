//! Lists, adds and removes the tools and skills of a toolkit.

use std::sync::Arc;

use super::{Declarations, Dialect, Skill, Toolkit};
use crate::support::error::Error;
use crate::support::messages::quoted;
use crate::support::names::{MAX_TOOL_NAME_BYTES, is_name_char};
use crate::tool::Tool;

impl Toolkit {
    /// Returns the tools of this view.
    ///
    /// The order is stable: the program's own tools, then `skill`, then the tools of each source.
    ///
    /// This includes the tools that are meant only for the views of MCP Apps. Use
    /// [`declarations`](Self::declarations) for what a model may be offered.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.catalog().tools_for_apps().into_owned()
    }

    /// Returns the program's own tools, whatever this view shows.
    pub(crate) fn own_tools(&self) -> Vec<Arc<dyn Tool>> {
        let contents = self.shared.contents.lock();
        contents.own_tools.values().cloned().collect()
    }

    /// Returns the tool with this name, if this view has one.
    ///
    /// Calling the returned tool directly bypasses the toolkit's hooks, approval rules, audit and
    /// metrics. Use [`execute`](Self::execute) to apply them.
    pub fn get(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.catalog().get(name).cloned()
    }

    /// Adds a tool of the program's own. It hides any tool of the same name from a source.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setup`] if the program has already registered a tool with this name, or if
    /// the name is not 1 to 128 ASCII letters, digits, `_`, `-` and `.`.
    pub fn register(&self, tool: impl Tool) -> Result<(), Error> {
        self.insert(Arc::new(tool)).map_err(Error::setup)
    }

    /// Adds a tool as [`register`](Self::register) does, with a plain message as the error.
    pub(crate) fn insert(&self, tool: Arc<dyn Tool>) -> Result<(), String> {
        let name = tool.spec().name().to_owned();
        check_tool_name(&name)?;

        self.shared.change(|contents| {
            if contents.own_tools.contains_key(&name) {
                return Err(format!(
                    "there is a tool called `{name}` already; remove or rename one"
                ));
            }
            contents.own_tools.insert(name, tool);
            Ok(())
        })
    }

    /// Removes one of the program's own tools, and returns it. Calls in flight run to their end.
    ///
    /// Returns `None` if the program has no tool with this name. To hide a tool that comes from a
    /// source, use [`filtered`](Self::filtered).
    pub fn remove(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.shared
            .change(|contents| contents.own_tools.remove(name))
    }

    /// Adds a skill, replacing one of the same name.
    pub fn add_skill(&self, skill: Skill) {
        self.shared.change(|contents| contents.skills.insert(skill));
    }

    /// Returns every skill, sorted by name.
    pub fn skills(&self) -> Vec<Skill> {
        self.catalog().skills().iter().cloned().collect()
    }

    /// Returns the names and descriptions of the skills, as text for a system prompt.
    ///
    /// The text is empty if there are no skills, or if this view hides the `skill` tool.
    pub fn skills_prompt(&self) -> String {
        self.catalog().skills_prompt().to_owned()
    }

    /// Returns the tools of this view in the form that a model provider expects in a request.
    ///
    /// The result is cached until the toolkit changes.
    pub fn declarations(&self, dialect: Dialect) -> Arc<Declarations> {
        self.catalog().declarations(dialect)
    }
}

/// Checks a name that the program or its config gives to a tool.
pub(super) fn check_tool_name(name: &str) -> Result<(), String> {
    let is_allowed = |character| is_name_char(character) || character == '.';
    if (1..=MAX_TOOL_NAME_BYTES).contains(&name.len()) && name.chars().all(is_allowed) {
        return Ok(());
    }
    Err(format!(
        "{} is no tool name; use 1 to {MAX_TOOL_NAME_BYTES} letters, digits, `_`, `-` and `.`",
        quoted(name)
    ))
}
