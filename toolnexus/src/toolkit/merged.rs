//! Merges the program's own tools and those of its sources into the list of one view.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::sync::Arc;

use foldhash::HashMap;

use super::per_caller::ShownSource;
use super::replacements::or_fake;
use super::shown::CallerState;
use super::withheld::Withheld;
use super::{Contents, View};
use crate::support::messages::quoted;
use crate::support::names::MAX_TOOL_NAME_BYTES;
use crate::tool::{Source, Tool, ToolSpec};

/// The tools of a view, merged into one list in which each name occurs once.
#[derive(Default)]
pub(super) struct MergedTools<'a> {
    pub(super) tools: Vec<Arc<dyn Tool>>,
    /// The source of each tool in `tools`, or `None` for one of the program's own.
    pub(super) sources: Vec<Option<&'a ShownSource<'a>>>,
    pub(super) positions: HashMap<String, usize>,
    pub(super) clashes: HashSet<String>,
    pub(super) contested_names: Vec<String>,
    /// The tools that would be in the list if they were not withheld.
    pub(super) withheld: Vec<Withheld>,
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
        let overrides = &contents.overrides;
        let is_shown = |spec: &ToolSpec| view.shares_with_agent(spec) && view.allows(spec, state);
        let mut add_own = |tool, is_shown: &dyn Fn(&ToolSpec) -> bool| {
            let tool = or_fake(tool, &contents.fakes);
            match overrides.apply(&tool) {
                Ok(tool) if is_shown(tool.spec()) => merged.add(&tool, None),
                Err(withheld) if is_shown(&withheld.spec) => merged.withheld.push(*withheld),
                _ => {}
            }
        };

        for tool in view.agent.iter().flat_map(|agent| &agent.own) {
            add_own(tool, &|spec| view.allows(spec, state));
        }
        for tool in contents.own_tools.values() {
            add_own(tool, &is_shown);
        }
        if let Some(tool) = skill_tool {
            add_own(tool, &|spec| view.allows(spec, state));
        }

        let new_names: HashMap<_, _> = overrides.renames().map(|(old, new)| (new, old)).collect();
        for source in sources {
            for tool in source.tools().filter(|tool| is_shown(tool.spec())) {
                let spec = tool.spec();
                // A source must not take the place of a tool by listing another under its name.
                match new_names.get(spec.name()) {
                    Some(old) if *old != spec.old_name() => merged.note_reserved(spec, old, source),
                    _ => merged.add(tool, Some(source)),
                }
            }
            let withheld = source.withheld.iter().filter(|it| is_shown(&it.spec));
            merged.withheld.extend(withheld.cloned());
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
            self.contested_names.push(name.to_owned());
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

    fn note_reserved(&mut self, spec: &ToolSpec, old_name: &str, source: &ShownSource<'_>) {
        self.contested_names.push(spec.name().to_owned());
        self.clashes.insert(format!(
            "an override gives the name `{}` to {}, which hides the tool of that name from {}",
            spec.name(),
            quoted(old_name),
            source.slot.status.label()
        ));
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
