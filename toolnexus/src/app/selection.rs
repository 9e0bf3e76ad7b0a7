//! Turns the annotated items that a builder has selected into tools, skills and agents.

use std::any::{TypeId, type_name};
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::sync::Arc;

use super::registry::{AgentParts, Entry, Make};
use crate::agent::Agent;
use crate::support::error::Problem;
use crate::tool::binding::Binder;
use crate::tool::{FnTool, StateMap};
use crate::toolkit::skills::Skill;
use crate::toolkit::{Fakes, Toolkit};

/// Every annotated item in the program, by the type that identifies it.
type Registry = HashMap<TypeId, &'static Entry>;

type MakeTool = fn(&mut Binder<'_>) -> Option<FnTool>;

/// The annotated items that a builder has been asked to include.
#[derive(Default)]
pub(super) struct Selection {
    /// Whether every annotated item in the program is included.
    pub(super) includes_all: bool,
    pub(super) chosen: Vec<Chosen>,
    pub(super) replacements: Vec<Replacement>,
    /// The names of the tools that were given to the builder as values.
    pub(super) given_names: Vec<String>,
}

/// A function that runs in place of another.
pub(super) struct Replacement {
    pub(super) real: Chosen,
    pub(super) fake: Chosen,
}

/// An item that was named to the builder.
pub(super) struct Chosen {
    id: TypeId,
    /// Names the item in the error if it turns out to have no attribute.
    type_name: &'static str,
}

impl Chosen {
    pub(super) fn of<T: 'static>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            type_name: type_name::<T>(),
        }
    }
}

impl Selection {
    /// Adds the selected tools, skills, resources and prompts to `toolkit`, and returns the
    /// selected agents. The functions that replace others are added to `fakes`.
    pub(super) fn install(
        &self,
        toolkit: &Toolkit,
        state: &mut StateMap,
        fakes: &mut Fakes,
        problems: &mut Vec<Problem>,
    ) -> Vec<Agent> {
        let registry: Registry = inventory::iter::<Entry>()
            .map(|entry| ((entry.id)(), entry))
            .collect();
        self.report_unannotated(&registry, problems);

        let mut installer = Installer {
            selection: self,
            registry: &registry,
            toolkit,
            state,
            fakes,
            problems,
            agents: Vec::new(),
            leaders: Vec::new(),
        };
        for replacement in &self.replacements {
            installer.add_fake(replacement);
        }
        let entries = self.sorted_entries(&registry);
        for same_name in entries.chunk_by(|left, right| left.has_same_name(right)) {
            let entry = same_name[0];
            installer.report_duplicates(entry, &same_name[1..]);
            if let Err(cause) = installer.install(entry) {
                installer.report(entry, format_args!("cannot be added: {cause}"));
            }
        }
        let agents = installer.agents;

        // An agent that is in several teams has had its problems reported once for each of them.
        let mut seen = HashSet::new();
        problems.retain(|problem| seen.insert(problem.to_string()));
        agents
    }

    fn includes(&self, id: TypeId) -> bool {
        let is_fake = self.replacements.iter().any(|it| it.fake.id == id);
        !is_fake && (self.includes_all || self.chosen.iter().any(|chosen| chosen.id == id))
    }

    fn report_unannotated(&self, registry: &Registry, problems: &mut Vec<Problem>) {
        for Chosen { id, type_name } in &self.chosen {
            if !registry.contains_key(id) {
                problems.push(Problem::error(format!(
                    "`{type_name}` has no `#[tool]`, `#[skill]` or `#[agent]` on it; \
                     add the attribute"
                )));
            }
        }
    }

    /// Returns the selected entries, sorted by kind and name.
    ///
    /// The linker's order changes from build to build, while the prompt caches of providers depend
    /// on the order of tools.
    fn sorted_entries(&self, registry: &Registry) -> Vec<&'static Entry> {
        let mut entries: Vec<_> = registry
            .iter()
            .filter(|(id, _)| self.includes(**id))
            .map(|(_, entry)| *entry)
            .collect();
        entries.sort_by_key(|entry| (entry.kind(), entry.name, entry.file, entry.line));
        entries
    }
}

impl Entry {
    fn kind(&self) -> &'static str {
        match self.make {
            Make::Agent(_) => "agent",
            Make::Tool(_) => "tool",
            Make::Resource(_) => "resource",
            Make::Prompt(_) => "prompt",
            Make::Skill(_) => "skill",
        }
    }

    /// Whether `other` is an item of the same kind with the same name.
    fn has_same_name(&self, other: &Self) -> bool {
        self.kind() == other.kind() && self.name == other.name
    }

    /// Makes an error that gives this item's location and name, followed by `complaint`.
    fn problem(&self, complaint: impl Display) -> Problem {
        Problem::error(format!(
            "{}:{}: the {} `{}` {complaint}",
            self.file,
            self.line,
            self.kind(),
            self.name
        ))
    }
}

/// Makes annotated items and adds them to a toolkit.
struct Installer<'a> {
    selection: &'a Selection,
    registry: &'a Registry,
    toolkit: &'a Toolkit,
    state: &'a mut StateMap,
    fakes: &'a mut Fakes,
    problems: &'a mut Vec<Problem>,
    /// The selected agents that have been made so far.
    agents: Vec<Agent>,
    /// The agents that are being made, from the outermost leader inwards. A team member that is
    /// among them would form a cycle.
    leaders: Vec<TypeId>,
}

impl Installer<'_> {
    /// Makes one item and adds it. The error is the toolkit's reason for rejecting it.
    ///
    /// An item that cannot be made has had its problems reported already, and is skipped.
    fn install(&mut self, entry: &Entry) -> Result<(), String> {
        match entry.make {
            Make::Tool(make) => {
                if let Some(tool) = self.make_tool(entry, make) {
                    self.toolkit.insert(Arc::new(tool))?;
                }
            }
            Make::Resource(make) => {
                if let Some(resource) = self.bind(entry, make) {
                    self.toolkit.add_primitive(resource.0)?;
                }
            }
            Make::Prompt(make) => {
                if let Some(prompt) = self.bind(entry, make) {
                    self.toolkit.add_primitive(prompt.0)?;
                }
            }
            Make::Skill(make) => {
                if let Some(skill) = self.make_skill(entry, make) {
                    self.toolkit.add_skill(skill);
                }
            }
            Make::Agent(make) => {
                if let Some(agent) = self.make_agent(entry, make) {
                    self.agents.push(agent);
                }
            }
        }
        Ok(())
    }

    /// Makes an item whose parameters are bound to the shared state, and reports its problems.
    fn bind<T>(&mut self, entry: &Entry, make: fn(&mut Binder<'_>) -> Option<T>) -> Option<T> {
        let mut binder = Binder::new(self.state);
        let item = make(&mut binder);
        for complaint in &binder.problems {
            self.problems.push(entry.problem(complaint));
        }
        item
    }

    /// Makes a tool. One that is replaced never runs, so it may lack its state.
    fn make_tool(&mut self, entry: &Entry, make: MakeTool) -> Option<FnTool> {
        if self.fakes.contains_key(entry.name) {
            return make(&mut Binder::new(self.state));
        }
        self.bind(entry, make)
    }

    fn add_fake(&mut self, replacement: &Replacement) {
        let real = self.tool_entry(&replacement.real);
        let fake = self.tool_entry(&replacement.fake);
        if let (Some((real, _)), Some((fake, make))) = (real, fake)
            && let Some(tool) = self.bind(fake, make)
        {
            self.fakes.insert(real.name.to_owned(), Arc::new(tool));
        }
    }

    /// Returns the entry of a function, or reports that it is no tool.
    fn tool_entry(&mut self, function: &Chosen) -> Option<(&'static Entry, MakeTool)> {
        if let Some(&entry) = self.registry.get(&function.id)
            && let Make::Tool(make) = entry.make
        {
            return Some((entry, make));
        }
        self.problems.push(Problem::error(format!(
            "`{}` has no `#[tool]` on it; add the attribute",
            function.type_name
        )));
        None
    }

    /// Reports a tool in the toolkit that has the `name` of one of an agent's own. It looks like a
    /// replacement, but the agent would run the real one.
    fn report_namesake(&mut self, agent_entry: &Entry, name: &str) {
        let is_selected = self.registry.iter().any(|(id, entry)| {
            entry.kind() == "tool" && entry.name == name && self.selection.includes(*id)
        });
        if is_selected || self.selection.given_names.iter().any(|it| it == name) {
            let complaint = format!(
                "has its own tool `{name}`, and would not run the other of that name; \
                 to replace it use `replace_tool` or `replace_function`, or else rename one"
            );
            self.report(agent_entry, complaint);
        }
    }

    fn make_skill(&mut self, entry: &Entry, make: fn() -> Result<Skill, String>) -> Option<Skill> {
        match make() {
            Ok(skill) => Some(skill),
            Err(cause) => {
                self.report(entry, format_args!("cannot be read: {cause}"));
                None
            }
        }
    }

    /// Makes an agent, along with the tools, skills and team members that it names.
    fn make_agent(
        &mut self,
        entry: &Entry,
        make: fn(&mut Binder<'_>) -> Option<AgentParts>,
    ) -> Option<Agent> {
        let AgentParts { mut agent, members } = self.bind(entry, make)?;

        self.leaders.push((entry.id)());
        for (id, path) in members {
            agent = self.add_member(agent, entry, id, path);
        }
        self.leaders.pop();
        Some(agent)
    }

    /// Adds to `agent` the item `id`, which the attribute of `agent_entry` names as `path`.
    fn add_member(&mut self, agent: Agent, agent_entry: &Entry, id: TypeId, path: &str) -> Agent {
        let member = self.registry.get(&id).map(|member| (*member, member.make));
        match member {
            // A tool that is in the toolkit is shared by name. Any other is private to the agent.
            Some((member, Make::Tool(_))) if self.selection.includes(id) => {
                agent.tools_named([member.name])
            }
            Some((member, Make::Tool(make))) => {
                self.report_namesake(agent_entry, member.name);
                match self.make_tool(member, make) {
                    Some(tool) => agent.tool(tool),
                    None => agent,
                }
            }
            Some((member, Make::Skill(make))) => match self.make_skill(member, make) {
                Some(skill) => agent.skill(skill),
                None => agent,
            },
            Some((_, Make::Agent(_))) if self.leaders.contains(&id) => {
                let complaint =
                    format!("has `{path}` in its team, which leads back to it; break the circle");
                self.report(agent_entry, complaint);
                agent
            }
            Some((member, Make::Agent(make))) => match self.make_agent(member, make) {
                Some(teammate) => agent.team(teammate),
                None => agent,
            },
            Some((_, Make::Resource(_) | Make::Prompt(_))) | None => {
                let complaint = format!(
                    "names `{path}`; put `#[tool]` on that function, or `#[agent]` on that struct"
                );
                self.report(agent_entry, complaint);
                agent
            }
        }
    }

    /// Reports each of `duplicates` for having the same name as `first`.
    fn report_duplicates(&mut self, first: &Entry, duplicates: &[&Entry]) {
        for duplicate in duplicates {
            let complaint = format!(
                "has the name of the one at {}:{}; give one another with `name = \"…\"`",
                first.file, first.line
            );
            self.report(duplicate, complaint);
        }
    }

    fn report(&mut self, entry: &Entry, complaint: impl Display) {
        self.problems.push(entry.problem(complaint));
    }
}
