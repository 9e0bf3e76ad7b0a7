//! The tools and skills of a toolkit.

use std::sync::Arc;

use super::{Catalog, Declarations, Dialect, Skill, Toolkit};
use crate::support::error::Error;
use crate::support::messages::quoted;
use crate::tool::Tool;

impl Toolkit {
    /// Every tool, in a stable order: the program's own, `skill`, then each server's and peer's.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.catalog().tools().to_vec()
    }

    /// The tool of this name.
    pub fn get(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.catalog().get(name).cloned()
    }

    /// Adds a tool. It hides a server's or a peer's tool of the same name.
    ///
    /// Fails if the name is not usable, or if the program has registered it already.
    pub fn register(&self, tool: impl Tool) -> Result<(), Error> {
        self.insert(Arc::new(tool)).map_err(Error::setup)
    }

    pub(crate) fn insert(&self, tool: Arc<dyn Tool>) -> Result<(), String> {
        let name = tool.spec().name().to_owned();
        let is_allowed = |c| crate::support::names::is_name_char(c) || c == '.';
        if name.is_empty() || name.len() > 128 || !name.chars().all(is_allowed) {
            return Err(format!(
                "{} is no tool name; use 1 to 128 letters, digits, `_`, `-` and `.`",
                quoted(&name)
            ));
        }
        self.shared
            .change(|contents| match contents.own.contains_key(&name) {
                true => Err(format!(
                    "there is a tool called `{name}` already; remove or rename one"
                )),
                false => {
                    contents.own.insert(name, tool);
                    Ok(())
                }
            })
    }

    /// Takes out a tool that the program registered. Calls in flight finish.
    pub fn remove(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.shared.change(|contents| contents.own.remove(name))
    }

    /// Adds a skill, replacing one of the same name.
    pub fn add_skill(&self, skill: Skill) {
        self.shared.change(|contents| contents.skills.insert(skill));
    }

    /// Every skill, sorted by name.
    pub fn skills(&self) -> Vec<Skill> {
        self.catalog().skills().iter().cloned().collect()
    }

    /// The skills' names and descriptions as text for a system prompt. Empty if there are none.
    pub fn skills_prompt(&self) -> String {
        self.catalog().skills_prompt().to_owned()
    }

    /// The tools as one model provider wants them declared.
    pub fn declarations(&self, dialect: Dialect) -> Arc<Declarations> {
        self.catalog().declarations(dialect)
    }

    /// What this view shows now. It is built on first use, so registering many tools stays linear.
    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        let generation = *self.shared.generation.borrow();
        if let Some(catalog) = self
            .view
            .cached
            .read()
            .as_ref()
            .filter(|catalog| catalog.generation == generation)
        {
            return catalog.clone();
        }
        let mut cached = self.view.cached.write();
        let contents = self.shared.contents.lock();
        let catalog = Catalog::build(&contents, &self.view, &self.shared, cached.as_deref());
        cached.insert(Arc::new(catalog)).clone()
    }
}
