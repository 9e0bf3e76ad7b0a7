//! An unchanging snapshot of what a toolkit shows, with everything derived from it cached.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashMapExt as _};
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::resources::index::Primitives;
use super::search::Front;
use super::{Contents, Declarations, Shared, View};
use crate::support::schema::Dialect;
use crate::tool::{Source, Tool};
use crate::toolkit::resources::List;
use crate::toolkit::skills::{Skill, SkillTool, Skills};

pub(crate) struct Catalog {
    pub(super) generation: u64,
    tools: Vec<Arc<dyn Tool>>,
    positions: HashMap<String, usize>,
    pub(super) front: Option<Front>,
    skills: Skills,
    catalogue_chars: usize,
    /// What the servers say about their use, each under its name.
    instructions: String,
    /// Clashes that have been logged.
    clashes: HashSet<String>,
    skills_prompt: OnceLock<String>,
    pub(crate) primitives: Primitives,
    listings: [OnceLock<Vec<Box<RawValue>>>; List::ALL.len()],
    declarations: Mutex<Vec<(Dialect, Arc<Declarations>)>>,
}

impl Catalog {
    pub(super) fn build(
        contents: &Contents,
        view: &View,
        shared: &Shared,
        before: Option<&Self>,
    ) -> Self {
        let limits = &shared.settings.limits;
        let agent = view.agent.as_ref();
        let skills = match agent {
            None => contents.skills.clone(),
            Some(agent) => {
                let shared = contents
                    .skills
                    .iter()
                    .filter(|skill| agent.shared_skills.allows(skill.name()));
                shared.chain(agent.skills.iter()).cloned().collect()
            }
        };
        let skill_tool = (!skills.is_empty())
            .then(|| Arc::new(SkillTool::new(skills.clone(), limits.skill_bytes)) as Arc<dyn Tool>);
        let is_shared = |tool: &&Arc<dyn Tool>| {
            agent.is_none_or(|agent| agent.shared.allows(tool.spec().name()))
        };

        let own = agent
            .into_iter()
            .flat_map(|agent| &agent.own)
            .chain(contents.own.values().filter(is_shared));
        let candidates = (own.map(|tool| (tool, None)))
            .chain(skill_tool.iter().map(|tool| (tool, None)))
            .chain(contents.sources.iter().flat_map(|slot| {
                slot.tools
                    .iter()
                    .filter(is_shared)
                    .map(move |tool| (tool, Some(slot)))
            }))
            .filter(|(tool, _)| {
                view.filters
                    .iter()
                    .all(|filter| filter.allows(tool.spec().name()))
            })
            // An agent's skills come with the agent.
            .filter(|(tool, _)| {
                agent.is_some() && tool.spec().source() == Source::Skill
                    || view
                        .grant
                        .as_ref()
                        .is_none_or(|grant| grant.allows_tool(tool.spec().name()))
            })
            .filter(|(tool, _)| !view.hides_builtins || tool.spec().source() != Source::Builtin)
            .chain(view.extra.iter().map(|tool| (tool, None)));

        let (mut tools, mut origins, mut positions, mut clashes) =
            (Vec::new(), Vec::new(), HashMap::new(), HashSet::new());
        let mut instructions = String::new();
        for (tool, slot) in candidates {
            let name = tool.spec().name();
            let origin = slot.map(|slot| &slot.status);
            if let Some(&winner) = positions.get(name) {
                let side = |origin: Option<&super::SourceStatus>, tool: &Arc<dyn Tool>| match origin
                {
                    Some(status) => status.label(),
                    None if tool.spec().source() == Source::Skill => "the skills".to_owned(),
                    None => "this program".to_owned(),
                };
                let (kept, hidden) = (side(origins[winner], &tools[winner]), side(origin, tool));
                clashes.insert(format!(
                    "two tools are called `{name}`: the one from {kept} hides the one from {hidden}"
                ));
                continue;
            }
            let is_first_of_source = origins.last().copied().flatten().map(std::ptr::from_ref)
                != origin.map(std::ptr::from_ref);
            if let Some((slot, text)) = slot
                .and_then(|slot| Some((slot, slot.instructions.as_ref()?)))
                .filter(|_| is_first_of_source)
            {
                let _ = write!(
                    instructions,
                    "# {}\n\n{}\n\n",
                    slot.status.name,
                    text.trim()
                );
            }
            positions.insert(name.to_owned(), tools.len());
            tools.push(tool.clone());
            origins.push(origin);
        }
        let primitives = if agent.is_some() {
            Primitives::default()
        } else {
            Primitives::collect(contents, view.grant.clone(), |clash| {
                clashes.extend([clash])
            })
        };
        for clash in clashes.iter().filter(|clash| {
            view.grant.is_none() && before.is_none_or(|before| !before.clashes.contains(*clash))
        }) {
            tracing::warn!("{clash}");
        }
        // Skills that the `skill` tool of this view cannot load are not worth telling a model
        // about.
        let reachable = positions
            .get("skill")
            .is_some_and(|at: &usize| tools[*at].spec().source() == Source::Skill);
        Self {
            generation: *shared.generation.borrow(),
            catalogue_chars: limits.catalogue_chars,
            skills_prompt: if reachable {
                OnceLock::new()
            } else {
                String::new().into()
            },
            front: view
                .search
                .as_ref()
                .and_then(|search| Front::new(search, &tools)),
            tools,
            positions,
            skills,
            instructions,
            clashes,
            primitives,
            listings: Default::default(),
            declarations: Mutex::default(),
        }
    }

    /// Those that are shown. With a search in front of them, there are more to [`get`](Self::get).
    pub(crate) fn tools(&self) -> &[Arc<dyn Tool>] {
        self.front
            .as_ref()
            .map_or(&self.tools, |front| &front.tools)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        let in_front = || {
            self.front
                .as_ref()?
                .tools
                .iter()
                .find(|tool| tool.spec().name() == name)
        };
        self.positions
            .get(name)
            .map(|position| &self.tools[*position])
            .or_else(in_front)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|tool| tool.spec().name())
    }

    pub(crate) fn skills(&self) -> &Skills {
        &self.skills
    }

    pub(crate) fn skills_prompt(&self) -> &str {
        self.skills_prompt
            .get_or_init(|| self.skills.catalogue(self.catalogue_chars))
    }

    pub(crate) fn instructions(&self) -> &str {
        &self.instructions
    }

    /// The entries of one of MCP's lists, each as its JSON.
    pub(crate) fn listing(&self, list: List) -> &[Box<RawValue>] {
        self.listings[list as usize].get_or_init(|| {
            let tools = self
                .tools()
                .iter()
                .filter(|_| list == List::Tools)
                .map(|tool| tool.spec().to_definition().into());
            let primitives = self
                .primitives
                .of(list)
                .map(|primitive| primitive.definition.clone().into());
            let skills = self
                .published_skills()
                .filter(|_| list == List::Resources)
                .map(Skill::to_resource);
            let write = |entry: serde_json::Value| {
                serde_json::value::to_raw_value(&entry).expect("JSON values serialise")
            };
            tools.chain(primitives).chain(skills).map(write).collect()
        })
    }

    /// The skills that MCP's skills extension can carry. A filter that hides the `skill` tool hides
    /// them too.
    pub(crate) fn published_skills(&self) -> impl Iterator<Item = &Skill> {
        let is_shown = !self.skills_prompt().is_empty();
        self.skills
            .iter()
            .filter(move |skill| is_shown && skill.is_publishable())
    }

    /// The published skill that `uri` points into, and the path within it.
    pub(crate) fn skill_at(&self, uri: &str) -> Option<(Skill, String)> {
        let (name, path) = Skill::locate(uri)?;
        let skill = self.published_skills().find(|skill| skill.name() == name)?;
        Some((skill.clone(), path))
    }

    pub(crate) fn declarations(&self, dialect: Dialect) -> Arc<Declarations> {
        let mut cached = self.declarations.lock();
        if let Some((_, declarations)) = cached.iter().find(|(known, _)| *known == dialect) {
            return declarations.clone();
        }
        let declarations = Arc::new(Declarations::new(
            self.tools().iter().map(|tool| tool.spec()),
            dialect,
        ));
        cached.push((dialect, declarations.clone()));
        declarations
    }
}
