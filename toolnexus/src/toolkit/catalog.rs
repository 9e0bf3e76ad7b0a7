//! An unchanging snapshot of what a toolkit shows, with everything derived from it cached.

use std::collections::{HashMap, HashSet};
use std::fmt::Write as _;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::{Contents, Declarations, Shared, View};
use crate::schema::Dialect;
use crate::skill::{SkillTool, Skills};
use crate::tool::Tool;

pub(crate) struct Catalog {
    pub(super) generation: u64,
    tools: Vec<Arc<dyn Tool>>,
    positions: HashMap<String, usize>,
    skills: Skills,
    catalogue_chars: usize,
    /// What the servers say about their use, each under its name.
    instructions: String,
    /// Clashes that have been logged.
    clashes: HashSet<String>,
    skills_prompt: OnceLock<String>,
    definitions: OnceLock<Box<RawValue>>,
    declarations: Mutex<Vec<(Dialect, Arc<Declarations>)>>,
}

impl Catalog {
    pub(super) fn build(contents: &Contents, view: &View, shared: &Shared, before: Option<&Self>) -> Self {
        let limits = &shared.settings.limits;
        let agent = view.agent.as_ref();
        let skills = match agent {
            None => contents.skills.clone(),
            Some(agent) => {
                let shared = contents.skills.iter().filter(|skill| agent.shared_skills.allows(skill.name()));
                shared.chain(agent.skills.iter()).cloned().collect()
            }
        };
        let skill_tool =
            (!skills.is_empty()).then(|| Arc::new(SkillTool::new(skills.clone(), limits.skill_bytes)) as Arc<dyn Tool>);
        let is_shared = |tool: &&Arc<dyn Tool>| agent.is_none_or(|agent| agent.shared.allows(tool.spec().name()));

        let own = agent.into_iter().flat_map(|agent| &agent.own).chain(contents.own.values().filter(is_shared));
        let candidates = (own.map(|tool| (tool, None)))
            .chain(skill_tool.iter().map(|tool| (tool, None)))
            .chain(
                contents
                    .sources
                    .iter()
                    .flat_map(|slot| slot.tools.iter().filter(is_shared).map(move |tool| (tool, Some(slot)))),
            )
            .filter(|(tool, _)| view.filters.iter().all(|filter| filter.allows(tool.spec().name())))
            .chain(view.extra.iter().map(|tool| (tool, None)));

        let (mut tools, mut origins, mut positions, mut clashes) =
            (Vec::new(), Vec::new(), HashMap::new(), HashSet::new());
        let mut instructions = String::new();
        for (tool, slot) in candidates {
            let name = tool.spec().name();
            let origin = slot.map(|slot| &slot.status);
            if let Some(&winner) = positions.get(name) {
                let side = |origin: Option<&super::SourceStatus>, tool: &Arc<dyn Tool>| match origin {
                    Some(status) => status.label(),
                    None if tool.spec().source() == crate::tool::Source::Skill => "the skills".to_owned(),
                    None => "this program".to_owned(),
                };
                let (kept, hidden) = (side(origins[winner], &tools[winner]), side(origin, tool));
                clashes
                    .insert(format!("two tools are called `{name}`: the one from {kept} hides the one from {hidden}"));
                continue;
            }
            let is_first_of_source =
                origins.last().copied().flatten().map(std::ptr::from_ref) != origin.map(std::ptr::from_ref);
            if let Some((slot, text)) =
                slot.and_then(|slot| Some((slot, slot.instructions.as_ref()?))).filter(|_| is_first_of_source)
            {
                let _ = write!(instructions, "# {}\n\n{}\n\n", slot.status.name, text.trim());
            }
            positions.insert(name.to_owned(), tools.len());
            tools.push(tool.clone());
            origins.push(origin);
        }
        for clash in clashes.iter().filter(|clash| before.is_none_or(|before| !before.clashes.contains(*clash))) {
            tracing::warn!("{clash}");
        }
        // Skills that the `skill` tool of this view cannot load are not worth telling a model about.
        let reachable =
            positions.get("skill").is_some_and(|at: &usize| tools[*at].spec().source() == crate::tool::Source::Skill);
        Self {
            generation: *shared.generation.borrow(),
            catalogue_chars: limits.catalogue_chars,
            skills_prompt: if reachable { OnceLock::new() } else { String::new().into() },
            tools,
            positions,
            skills,
            instructions,
            clashes,
            definitions: OnceLock::new(),
            declarations: Mutex::default(),
        }
    }

    pub(crate) fn tools(&self) -> &[Arc<dyn Tool>] {
        &self.tools
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        self.tools.get(*self.positions.get(name)?)
    }

    pub(crate) fn skills(&self) -> &Skills {
        &self.skills
    }

    pub(crate) fn skills_prompt(&self) -> &str {
        self.skills_prompt.get_or_init(|| self.skills.catalogue(self.catalogue_chars))
    }

    pub(crate) fn instructions(&self) -> &str {
        &self.instructions
    }

    /// The `tools` member of an MCP `tools/list`.
    pub(crate) fn definitions(&self) -> &RawValue {
        self.definitions.get_or_init(|| {
            let definitions: Vec<_> = self.tools.iter().map(|tool| tool.spec().to_definition()).collect();
            serde_json::value::to_raw_value(&definitions).expect("JSON values serialise")
        })
    }

    pub(crate) fn declarations(&self, dialect: Dialect) -> Arc<Declarations> {
        let mut cached = self.declarations.lock();
        if let Some((_, declarations)) = cached.iter().find(|(known, _)| *known == dialect) {
            return declarations.clone();
        }
        let declarations = Arc::new(Declarations::new(self.tools.iter().map(|tool| tool.spec()), dialect));
        cached.push((dialect, declarations.clone()));
        declarations
    }
}
