//! An immutable snapshot of what one view of a toolkit shows.
//!
//! Every request lists or looks up tools, while the tools themselves rarely change. So merging the
//! sources, resolving clashes and applying filters happen once, here. What is derived from the
//! result, such as the JSON of a listing, is computed on first use and cached. No cache needs to be
//! invalidated, because a change to the toolkit replaces the whole catalog.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::per_caller::ShownSource;
use super::resources::List;
use super::resources::index::Primitives;
use super::search::SearchListing;
use super::shown::CallerState;
use super::skills::{Skill, SkillTool, Skills};
use super::{Access, Approval, Contents, Declarations, Shared, View, Wanted};
use crate::support::schema::Dialect;
use crate::tool::{Source, Tool};

/// The tools, skills, resources and prompts of one view, at one moment.
pub(crate) struct Catalog {
    /// The generation of the contents that this was built from.
    pub(super) generation: u64,
    /// The rules of the app that this was built under.
    access: Option<Arc<Access>>,
    /// The approval rules that hold for these tools.
    pub(super) approval: Arc<Approval>,
    tools: Vec<Arc<dyn Tool>>,
    /// The index in `tools` of each name.
    positions: HashMap<String, usize>,
    /// What is listed in place of `tools`, if there are too many of them.
    pub(super) search_listing: Option<SearchListing>,
    skills: Skills,
    /// False if there are no skills, or if the `skill` tool is filtered out or hidden by a clash.
    has_skill_tool: bool,
    /// The most characters that the skills prompt may have.
    skills_prompt_chars: usize,
    /// The instructions of the MCP servers, each under a heading with the server's name.
    instructions: String,
    /// A message for each name clash. The next catalog logs only those that are not among them.
    clashes: HashSet<String>,
    pub(crate) primitives: Primitives,

    // These are computed on first use.
    skills_prompt: OnceLock<String>,
    listings: [OnceLock<Vec<Box<RawValue>>>; List::ALL.len()],
    declarations: Mutex<Vec<(Dialect, Arc<Declarations>)>>,
}

impl Catalog {
    /// Builds the catalog of `view`. `previous` is the stale catalog that it replaces.
    pub(super) fn build(
        contents: &Contents,
        view: &View,
        state: CallerState,
        shared: &Shared,
        previous: Option<Arc<Self>>,
    ) -> Self {
        let limits = &shared.settings.limits;
        let skills = visible_skills(contents, view);
        let skill_tool: Option<Arc<dyn Tool>> = if skills.is_empty() {
            None
        } else {
            Some(Arc::new(SkillTool::new(skills.clone(), limits.skill_bytes)))
        };
        let sources = state.lists.sources(contents);
        let mut merged =
            MergedTools::collect(contents, &sources, view, &state, skill_tool.as_ref());

        // Resources and prompts are for MCP clients, so an agent has none.
        let primitives = if view.agent.is_some() {
            Primitives::default()
        } else {
            Primitives::collect(
                &contents.primitives,
                &sources,
                state.grant.clone(),
                &mut merged.clashes,
            )
        };

        // The view of each caller would only repeat the same warnings.
        if state.grant.is_none() && state.lists.is_empty() {
            warn_of_new_clashes(&merged.clashes, previous.as_deref());
        }

        let search_listing = view
            .search
            .as_ref()
            .and_then(|search| SearchListing::new(search, &merged.tools));
        Self {
            generation: *shared.generation.borrow(),
            access: state.access.clone(),
            approval: contents.approval.clone(),
            has_skill_tool: merged.has_skill_tool(),
            tools: merged.tools,
            positions: merged.positions,
            search_listing,
            skills,
            skills_prompt_chars: limits.catalogue_chars,
            instructions: merged.instructions,
            clashes: merged.clashes,
            primitives,
            skills_prompt: OnceLock::new(),
            listings: Default::default(),
            declarations: Mutex::default(),
        }
    }

    /// Whether this was built from these contents, and under these rules.
    pub(super) fn is_current(&self, generation: u64, access: Option<&Arc<Access>>) -> bool {
        self.generation == generation
            && self.access.as_ref().map(Arc::as_ptr) == access.map(Arc::as_ptr)
    }

    /// Returns the tools that are listed. If tool search is active, [`get`](Self::get) finds more.
    pub(crate) fn tools(&self) -> &[Arc<dyn Tool>] {
        match &self.search_listing {
            Some(listing) => &listing.tools,
            None => &self.tools,
        }
    }

    /// Finds a tool by name, whether it is listed or has to be searched for.
    pub(crate) fn get(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        if let Some(&position) = self.positions.get(name) {
            return Some(&self.tools[position]);
        }
        let listing = self.search_listing.as_ref()?;
        listing.tools.iter().find(|tool| tool.spec().name() == name)
    }

    /// Whether the catalog has this tool, prompt or resource.
    pub(crate) fn has(&self, wanted: Wanted<'_>) -> bool {
        match wanted {
            Wanted::Tool(name) => self.get(name).is_some(),
            Wanted::Prompt(name) => self.primitives.get(List::Prompts, name).is_some(),
            Wanted::Resource(uri) => self.primitives.reader(uri).is_some(),
            Wanted::Anything | Wanted::Agent(_) => false,
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|tool| tool.spec().name())
    }

    pub(crate) fn skills(&self) -> &Skills {
        &self.skills
    }

    /// Returns the text that tells a model about the skills.
    ///
    /// It is empty if this view has no `skill` tool, since the model could not load them.
    pub(crate) fn skills_prompt(&self) -> &str {
        if !self.has_skill_tool {
            return "";
        }
        self.skills_prompt
            .get_or_init(|| self.skills.catalogue(self.skills_prompt_chars))
    }

    pub(crate) fn instructions(&self) -> &str {
        &self.instructions
    }

    /// Returns the entries of one of MCP's lists, each already serialized as JSON.
    pub(crate) fn listing(&self, list: List) -> &[Box<RawValue>] {
        self.listings[list as usize].get_or_init(|| self.serialize_listing(list))
    }

    fn serialize_listing(&self, list: List) -> Vec<Box<RawValue>> {
        let serialize = |entry: Value| to_raw_value(&entry).expect("JSON values serialise");
        let mut entries = Vec::new();

        if list == List::Tools {
            for tool in self.tools() {
                entries.push(serialize(tool.spec().to_definition().into()));
            }
        }
        for primitive in self.primitives.of(list) {
            entries.push(serialize(primitive.definition.clone().into()));
        }
        if list == List::Resources {
            for skill in self.published_skills() {
                entries.push(serialize(skill.to_resource()));
            }
        }
        entries
    }

    /// Returns the skills that are served through MCP's skills extension.
    ///
    /// A filter that hides the `skill` tool hides these too.
    pub(crate) fn published_skills(&self) -> impl Iterator<Item = &Skill> {
        self.skills
            .iter()
            .filter(|skill| self.has_skill_tool && skill.is_publishable())
    }

    /// Returns the published skill that `uri` points into, and the path within that skill.
    pub(crate) fn skill_at(&self, uri: &str) -> Option<(Skill, String)> {
        let (name, path) = Skill::locate(uri)?;
        let skill = self.published_skills().find(|skill| skill.name() == name)?;
        Some((skill.clone(), path))
    }

    /// Returns the listed tools as a model provider wants them declared.
    pub(crate) fn declarations(&self, dialect: Dialect) -> Arc<Declarations> {
        let mut cached = self.declarations.lock();
        if let Some((_, declarations)) = cached.iter().find(|(known, _)| *known == dialect) {
            return declarations.clone();
        }

        let specs = self.tools().iter().map(|tool| tool.spec());
        let declarations = Arc::new(Declarations::new(specs, dialect));
        cached.push((dialect, declarations.clone()));
        declarations
    }
}

/// Returns the skills of a view. An agent's own skill replaces a shared one of the same name.
fn visible_skills(contents: &Contents, view: &View) -> Skills {
    let Some(agent) = &view.agent else {
        return contents.skills.clone();
    };
    let shared = contents
        .skills
        .iter()
        .filter(|skill| agent.shared_skills.allows(skill.name()));
    shared.chain(agent.skills.iter()).cloned().collect()
}

fn warn_of_new_clashes(clashes: &HashSet<String>, previous: Option<&Catalog>) {
    for clash in clashes {
        let is_known = previous.is_some_and(|previous| previous.clashes.contains(clash));
        if !is_known {
            tracing::warn!("{clash}");
        }
    }
}

/// The tools of a view, merged into one list in which each name occurs once.
#[derive(Default)]
struct MergedTools<'a> {
    tools: Vec<Arc<dyn Tool>>,
    /// The source of each tool in `tools`, or `None` for one of the program's own.
    sources: Vec<Option<&'a ShownSource<'a>>>,
    positions: HashMap<String, usize>,
    clashes: HashSet<String>,
    /// The instructions of each source that has at least one tool in the list.
    instructions: String,
}

impl<'a> MergedTools<'a> {
    /// Adds the tools that `view` shows, in order of precedence.
    fn collect(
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
        self.tools.push(tool.clone());
        self.sources.push(source);
    }

    fn is_last_tool_from(&self, source: &ShownSource<'_>) -> bool {
        matches!(self.sources.last(), Some(Some(last)) if std::ptr::eq(last.slot, source.slot))
    }

    /// Whether the tool called `skill` is the one that loads skills.
    fn has_skill_tool(&self) -> bool {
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
