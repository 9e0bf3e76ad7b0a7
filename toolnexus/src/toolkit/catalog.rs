//! An immutable snapshot of what one view of a toolkit shows.
//!
//! Every request lists or looks up tools, while the tools themselves rarely change. So merging the
//! sources, resolving clashes and applying filters happen once, here. What is derived from the
//! result, such as the JSON of a listing, is computed on first use and cached. No cache needs to be
//! invalidated, because a change to the toolkit replaces the whole catalog.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::bare_names::BareNames;
use super::merged::MergedTools;
use super::resources::List;
use super::resources::index::Primitives;
use super::search::{Notation, SearchListing};
use super::shown::CallerState;
use super::skills::{Skill, SkillTool, Skills};
use super::withheld::Withheld;
use super::{Access, Approval, Contents, Declarations, Overrides, Shared, View, Wanted, clashes};
use crate::auth::Caller;
use crate::support::schema::Dialect;
use crate::tool::{Source, Tool, ToolSpec};

/// The tools, skills, resources and prompts of one view, at one moment.
pub(crate) struct Catalog {
    /// The generation of the contents that this was built from.
    pub(super) generation: u64,
    /// The rules of the app that this was built under.
    access: Option<Arc<Access>>,
    /// The approval rules that hold for these tools.
    pub(super) approval: Arc<Approval>,
    pub(crate) overrides: Arc<Overrides>,
    /// The tools that the view would show if they were not withheld.
    pub(crate) withheld: Vec<Withheld>,
    /// The names for which one tool hides another.
    pub(crate) contested_names: Vec<String>,
    tools: Vec<Arc<dyn Tool>>,
    /// The name of the source of each of `tools`, unless it is the program's own.
    #[cfg(feature = "console")]
    source_names: Vec<Option<String>>,
    /// The index in `tools` of each name.
    positions: HashMap<String, usize>,
    /// Those of `tools` that are not meant only for the views of MCP Apps.
    model_tools: Vec<Arc<dyn Tool>>,
    bare_names: BareNames,
    /// What is listed in place of `model_tools`, if there are too many of them or the view is in
    /// code mode.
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
    listings: Mutex<Vec<(ListingKey, Entries)>>,
    declarations: Mutex<Vec<(Dialect, Arc<Declarations>)>>,
}

/// Tells apart the forms in which a list is served: the list, the revision of MCP, and whether the
/// client shows MCP Apps.
type ListingKey = (List, &'static str, bool);

/// The entries of a list, each already serialized as JSON.
type Entries = Arc<[Box<RawValue>]>;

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
        let mut sources = state.lists.sources(contents);
        // A tool that is withheld must not take the name of one that is served, so this is first.
        #[cfg(feature = "client")]
        if let Some(lock) = &contents.lock {
            sources.iter_mut().for_each(|source| lock.withhold(source));
        }
        let mut renamed = HashSet::new();
        clashes::resolve(contents, &mut sources, &mut renamed);
        for source in &mut sources {
            contents.overrides.apply_to_source(source);
        }
        let mut merged =
            MergedTools::collect(contents, &sources, view, &state, skill_tool.as_ref());
        merged.clashes.extend(renamed);

        let bare_names = BareNames::new(&sources, |tool| merged.has(tool));
        let shadowed = bare_names.warnings(|name| merged.positions.contains_key(name));
        merged.clashes.extend(shadowed);

        // Resources and prompts are for MCP clients, so an agent has none.
        let primitives = if view.agent.is_some() {
            Primitives::default()
        } else {
            let grant = state.grant.clone();
            let own = &contents.primitives;
            let mut primitives = Primitives::collect(own, &sources, grant, &mut merged.clashes);
            for (tool, source) in merged.tools.iter().zip(&merged.sources) {
                primitives.add_view(tool.spec(), *source);
            }
            primitives
        };

        // The view of each caller would only repeat the same warnings.
        if state.grant.is_unlimited() && state.lists.is_empty() {
            warn_of_new_clashes(&merged.clashes, previous.as_deref());
        }

        let mut model_tools = merged.tools.clone();
        model_tools.retain(|tool| tool.spec().is_for_models());
        let notation = Notation::Json;
        #[cfg(feature = "code")]
        let notation = if view.offers_code_mode(&model_tools, &state) {
            let max_chars = limits.catalogue_chars;
            Notation::TypeScript { max_chars }
        } else {
            notation
        };
        let search_listing = SearchListing::new(view.search.as_ref(), notation, &model_tools);
        Self {
            generation: *shared.generation.borrow(),
            access: state.access.clone(),
            approval: contents.approval.clone(),
            overrides: contents.overrides.clone(),
            has_skill_tool: merged.has_skill_tool(),
            withheld: merged.withheld,
            contested_names: merged.contested_names,
            #[cfg(feature = "console")]
            source_names: (merged.sources.iter())
                .map(|source| Some((*source)?.slot.status.name.clone()))
                .collect(),
            tools: merged.tools,
            model_tools,
            bare_names,
            positions: merged.positions,
            search_listing,
            skills,
            skills_prompt_chars: limits.catalogue_chars,
            instructions: merged.instructions,
            clashes: merged.clashes,
            primitives,
            skills_prompt: OnceLock::new(),
            listings: Mutex::default(),
            declarations: Mutex::default(),
        }
    }

    /// Whether this was built from these contents, and under these rules.
    pub(super) fn is_current(&self, generation: u64, access: Option<&Arc<Access>>) -> bool {
        self.generation == generation
            && self.access.as_ref().map(Arc::as_ptr) == access.map(Arc::as_ptr)
    }

    /// Returns the tools that are listed for a model. [`get`](Self::get) may find more.
    pub(crate) fn tools(&self) -> &[Arc<dyn Tool>] {
        match &self.search_listing {
            Some(listing) => &listing.tools,
            None => &self.model_tools,
        }
    }

    /// Returns the tools that are listed for a client which shows MCP Apps. It needs the definition
    /// of each tool that has a view or is meant for one, even if a model has to search for tools.
    pub(crate) fn tools_for_apps(&self) -> Cow<'_, [Arc<dyn Tool>]> {
        let Some(listing) = &self.search_listing else {
            return Cow::Borrowed(&self.tools);
        };
        let mut tools = listing.tools.clone();
        for tool in &self.tools {
            let spec = tool.spec();
            let is_for_apps = spec.view_uri().is_some() || !spec.is_for_models();
            if is_for_apps && !listing.tools.iter().any(|listed| Arc::ptr_eq(listed, tool)) {
                tools.push(tool.clone());
            }
        }
        Cow::Owned(tools)
    }

    /// Returns each tool that [`get`](Self::get) finds, with the name of its source if it comes
    /// from one. The tools that search and code mode add come last.
    #[cfg(feature = "console")]
    pub(crate) fn origins(&self) -> impl Iterator<Item = (&Arc<dyn Tool>, &Option<String>)> {
        let listed = self.search_listing.iter().flat_map(|it| &it.tools);
        let added = listed.filter(|tool| !self.positions.contains_key(tool.spec().name()));
        let own = self.tools.iter().zip(&self.source_names);
        own.chain(added.map(|tool| (tool, &None)))
    }

    /// Returns the served name of the tool that the view of an MCP App means by `name`, unless that
    /// is a served name itself. Fails if several servers could be meant.
    pub(crate) fn resolve_bare_name(&self, name: &str) -> Result<Option<&str>, String> {
        if self.get(name).is_some() {
            return Ok(None);
        }
        self.bare_names.resolve(name)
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
    pub(crate) fn has(&self, wanted: Wanted<'_>, caller: &Caller) -> bool {
        match wanted {
            Wanted::Tool(name) => self.get(name).is_some(),
            Wanted::Prompt(name) => self.primitives.get(List::Prompts, name).is_some(),
            Wanted::Resource(uri) => self.primitives.reader(uri, caller).is_some(),
            Wanted::Anything | Wanted::Agent(_) => false,
        }
    }

    /// Whether a model can call an agent, be that listed or searched for.
    pub(crate) fn has_agents(&self) -> bool {
        (self.model_tools.iter()).any(|tool| tool.spec().source() == Source::Agent)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.model_specs().map(ToolSpec::name)
    }

    /// Returns the specs of the tools that a model may call, listed or not.
    pub(super) fn model_specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.model_tools.iter().map(|tool| tool.spec())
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

    /// Returns the entries of one of MCP's lists, which `build` makes on first use.
    pub(crate) fn listing(&self, key: ListingKey, build: impl FnOnce() -> Vec<Value>) -> Entries {
        let mut cached = self.listings.lock();
        if let Some((_, entries)) = cached.iter().find(|(known, _)| *known == key) {
            return entries.clone();
        }
        let serialize = |entry: Value| to_raw_value(&entry).expect("JSON values serialise");
        let entries: Entries = build().into_iter().map(serialize).collect();
        cached.push((key, entries.clone()));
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
