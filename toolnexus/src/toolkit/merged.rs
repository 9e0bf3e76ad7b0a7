//! Merges the program's own tools and those of its sources into the list of one view.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::sync::Arc;

use foldhash::HashMap;

use super::per_caller::ShownSource;
use super::shown::CallerState;
use super::{Contents, View};
use crate::support::names::MAX_TOOL_NAME_BYTES;
use crate::tool::{Source, Tool};

/// The tools of a view, merged into one list in which each name occurs once.
#[derive(Default)]
pub(super) struct MergedTools<'a> {
    pub(super) tools: Vec<Arc<dyn Tool>>,
    /// The source of each tool in `tools`, or `None` for one of the program's own.
    pub(super) sources: Vec<Option<&'a ShownSource<'a>>>,
    pub(super) positions: HashMap<String, usize>,
    pub(super) clashes: HashSet<String>,
    /// The instructions of each source that has at least one tool in the list.
    pub(super) instructions: String,
}

impl<'a> MergedTools<'a> {
    /// Adds the tools that `view` shows, in order of precedence.
    pub(super) fn collect(
        contents: &Contents,
        sources: &'a [ShownSource<'a>],
        view: &View,
        state: &CallerState,
        skill_tool: Option<&Arc<dyn Tool>>,
    ) -> Self {
        let mut merged = Self::default();
        let mut add_if_allowed = |tool: &Arc<dyn Tool>, source: Option<&'a ShownSource<'a>>| {
            if view.allows(tool.spec(), state) {
                merged.add(tool, source);
            }
        };

        if let Some(agent) = &view.agent {
            for tool in &agent.own {
                add_if_allowed(tool, None);
            }
        }
        for tool in contents.own_tools.values() {
            if view.shares_with_agent(tool.spec()) {
                add_if_allowed(tool, None);
            }
        }
        if let Some(tool) = skill_tool {
            add_if_allowed(tool, None);
        }
        for source in sources {
            for tool in source.tools() {
                if view.shares_with_agent(tool.spec()) {
                    add_if_allowed(tool, Some(source));
                }
            }
        }

        if let Some(tool) = &view.extra_tool {
            merged.add(tool, None);
        }
        merged
    }

    /// Appends a tool, or records a clash if its name is taken.
    fn add(&mut self, tool: &Arc<dyn Tool>, source: Option<&'a ShownSource<'a>>) {
        let name = tool.spec().name();
        if let Some(&position) = self.positions.get(name) {
            let kept = describe_origin(&*self.tools[position], self.sources[position]);
            let hidden = describe_origin(&**tool, source);
            self.clashes.insert(format!(
                "two tools are called `{name}`: the one from {kept} hides the one from {hidden}"
            ));
            return;
        }

        if let Some(source) = source
            && let Some(instructions) = source.instructions
            && !self.is_last_tool_from(source)
        {
            let heading = &source.slot.status.name;
            let _ = write!(
                self.instructions,
                "# {heading}\n\n{}\n\n",
                instructions.trim()
            );
        }

        self.positions.insert(name.to_owned(), self.tools.len());
        // A name that was only too long to list still calls its tool.
        if let Some(long_name) = tool.spec().former_name()
            && long_name.len() > MAX_TOOL_NAME_BYTES
        {
            let position = self.tools.len();
            self.positions.entry(long_name.into()).or_insert(position);
        }
        self.tools.push(tool.clone());
        self.sources.push(source);
    }

    fn is_last_tool_from(&self, source: &ShownSource<'_>) -> bool {
        matches!(self.sources.last(), Some(Some(last)) if std::ptr::eq(last.slot, source.slot))
    }

    /// Whether this very tool is in the list.
    pub(super) fn has(&self, tool: &dyn Tool) -> bool {
        let position = self.positions.get(tool.spec().name());
        position.is_some_and(|&position| std::ptr::addr_eq(&*self.tools[position], tool))
    }

    /// Whether the tool called `skill` is the one that loads skills.
    pub(super) fn has_skill_tool(&self) -> bool {
        self.positions
            .get("skill")
            .is_some_and(|&position| self.tools[position].spec().source() == Source::Skill)
    }
}

/// Says where a tool comes from, for the message about a clash.
fn describe_origin(tool: &dyn Tool, source: Option<&ShownSource<'_>>) -> String {
    match source {
        Some(source) => source.slot.status.label(),
        None if tool.spec().source() == Source::Skill => "the skills".to_owned(),
        None => "this program".to_owned(),
    }
}
