//! Turns the annotated items that a builder wants into tools, skills and agents.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;

use super::registry::{AgentParts, Entry, Make};
use crate::agent::Agent;
use crate::support::error::Problem;
use crate::tool::StateMap;
use crate::tool::binding::Binder;
use crate::toolkit::Toolkit;
use crate::toolkit::skills::Skill;

/// Which annotated items a builder wants.
#[derive(Default)]
pub(crate) struct Selection {
    pub(crate) all: bool,
    /// Each with the name of its type.
    pub(crate) chosen: Vec<(TypeId, &'static str)>,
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

    fn problem(&self, what: impl std::fmt::Display) -> Problem {
        Problem::error(format!(
            "{}:{}: the {} `{}` {what}",
            self.file,
            self.line,
            self.kind(),
            self.name
        ))
    }

    fn bind<T>(
        &self,
        make: fn(&mut Binder<'_>) -> Option<T>,
        state: &mut StateMap,
        problems: &mut Vec<Problem>,
    ) -> Option<T> {
        let mut binder = Binder::new(state);
        let made = make(&mut binder);
        problems.extend(binder.problems.iter().map(|what| self.problem(what)));
        made
    }

    fn skill(
        &self,
        make: fn() -> Result<Skill, String>,
        problems: &mut Vec<Problem>,
    ) -> Option<Skill> {
        make()
            .inspect_err(|cause| {
                problems.push(self.problem(format_args!("cannot be read: {cause}")))
            })
            .ok()
    }
}

impl Selection {
    /// Adds the tools and skills to `toolkit`, and gives the agents.
    pub(crate) fn install(
        &self,
        toolkit: &Toolkit,
        state: &mut StateMap,
        problems: &mut Vec<Problem>,
    ) -> Vec<Agent> {
        let registered: HashMap<_, _> = inventory::iter::<Entry>()
            .map(|entry| ((entry.id)(), entry))
            .collect();
        let is_wanted =
            |id: &TypeId| self.all || self.chosen.iter().any(|(chosen, _)| chosen == id);
        for (_, name) in self
            .chosen
            .iter()
            .filter(|(id, _)| !registered.contains_key(id))
        {
            problems.push(Problem::error(format!(
                "`{name}` has no `#[tool]`, `#[skill]` or `#[agent]` on it; add the attribute"
            )));
        }
        // The linker's order changes from build to build, and providers cache by the order of
        // tools.
        let mut entries: Vec<_> = registered
            .iter()
            .filter(|(id, _)| is_wanted(id))
            .map(|(_, entry)| *entry)
            .collect();
        entries.sort_by_key(|entry| (entry.kind(), entry.name, entry.file, entry.line));

        let mut agents = Vec::new();
        for same in entries.chunk_by(|a, b| (a.kind(), a.name) == (b.kind(), b.name)) {
            let entry = same[0];
            let clash = format!(
                "has the name of the one at {}:{}; give one another with `name = \"…\"`",
                entry.file, entry.line
            );
            problems.extend(same[1..].iter().map(|twin| twin.problem(&clash)));
            let refusal = match entry.make {
                Make::Skill(make) => entry
                    .skill(make, problems)
                    .map(|skill| toolkit.add_skill(skill))
                    .and(None),
                Make::Tool(make) => entry
                    .bind(make, state, problems)
                    .and_then(|tool| toolkit.insert(Arc::new(tool)).err()),
                Make::Resource(make) => entry
                    .bind(make, state, problems)
                    .and_then(|made| toolkit.add_primitive(made.0).err()),
                Make::Prompt(make) => entry
                    .bind(make, state, problems)
                    .and_then(|made| toolkit.add_primitive(made.0).err()),
                Make::Agent(_) => {
                    agents.extend(
                        Assembly {
                            registered: &registered,
                            is_wanted: &is_wanted,
                            state,
                            problems,
                            above: Vec::new(),
                        }
                        .agent(entry),
                    );
                    None
                }
            };
            problems.extend(
                refusal.map(|cause| entry.problem(format_args!("cannot be added: {cause}"))),
            );
        }
        // An agent that is in several teams has had its problems reported for each.
        let mut seen = std::collections::HashSet::new();
        problems.retain(|problem| seen.insert(problem.to_string()));
        agents
    }
}

/// Puts an agent together with its tools, its skills and its team.
struct Assembly<'a> {
    registered: &'a HashMap<TypeId, &'static Entry>,
    is_wanted: &'a dyn Fn(&TypeId) -> bool,
    state: &'a mut StateMap,
    problems: &'a mut Vec<Problem>,
    /// The agents in whose teams the one at hand is.
    above: Vec<TypeId>,
}

impl Assembly<'_> {
    fn agent(&mut self, entry: &Entry) -> Option<Agent> {
        let Make::Agent(make) = entry.make else {
            return None;
        };
        let AgentParts { mut agent, members } = entry.bind(make, self.state, self.problems)?;
        self.above.push((entry.id)());
        for (id, path) in members {
            match self
                .registered
                .get(&id)
                .map(|member| (*member, member.make))
            {
                Some((tool, Make::Tool(_))) if (self.is_wanted)(&id) => {
                    agent = agent.tools_named([tool.name])
                }
                Some((tool, Make::Tool(make))) => {
                    agent = tool
                        .bind(make, self.state, self.problems)
                        .into_iter()
                        .fold(agent, Agent::tool)
                }
                Some((skill, Make::Skill(make))) => {
                    agent = skill
                        .skill(make, self.problems)
                        .into_iter()
                        .fold(agent, Agent::skill)
                }
                Some((_, Make::Agent(_))) if self.above.contains(&id) => {
                    self.problems.push(entry.problem(format_args!(
                        "has `{path}` in its team, which leads back to it; break the circle"
                    )));
                }
                Some((member, Make::Agent(_))) => {
                    agent = self.agent(member).into_iter().fold(agent, Agent::team)
                }
                _ => self.problems.push(entry.problem(format_args!(
                    "names `{path}`; put `#[tool]` on that function, or `#[agent]` on that struct"
                ))),
            }
        }
        self.above.pop();
        Some(agent)
    }
}
