//! The one collection of tools that every consumer reads.

mod access;
mod agent_model;
mod approval;
mod audit;
mod call;
mod catalog;
mod declarations;
mod filter;
mod hooks;
#[cfg(feature = "client")]
mod link;
pub(crate) mod metrics;
mod nested;
mod report;
pub(crate) mod resources;
mod search;
pub(crate) mod skills;
mod sources;
mod status;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

pub(crate) use access::Access;
pub use access::Rule;
pub(crate) use agent_model::AgentModel;
pub use approval::Approval;
pub use audit::{Audit, AuditEvent};
pub(crate) use catalog::Catalog;
pub use declarations::Declarations;
pub use filter::Filter;
use hashlink::LinkedHashMap;
pub use hooks::ToolHooks;
#[cfg(feature = "client")]
pub(crate) use link::{Connected, Link};
pub use metrics::Metric;
pub(crate) use metrics::Metrics;
use parking_lot::{Mutex, RwLock};
pub use search::ToolSearch;
pub use status::{SourceState, SourceStatus};
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::support::carried::Carried;
use crate::support::error::Error;
use crate::support::limits::Limits;
use crate::support::messages::quoted;
pub use crate::support::schema::Dialect;
use crate::tool::{CallingToolkit, Capabilities, Context, Tool};
use crate::toolkit::resources::Primitive;
pub use skills::Skill;
use skills::Skills;
use sources::Slot;
#[cfg(feature = "client")]
pub(crate) use sources::Tail;

/// The program's own tools and skills, merged with those of its MCP servers and A2A peers.
///
/// Clones share everything, and tools may come and go while it is in use. Make one with
/// [`Toolkit::builder`].
///
/// ```
/// use toolnexus::{Toolkit, json, tool};
///
/// /// Add two integers.
/// #[tool]
/// async fn add(a: i64, b: i64) -> i64 {
///     a + b
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), toolnexus::Error> {
/// let toolkit = Toolkit::builder().function(add).build().await?;
/// assert_eq!(toolkit.execute("add", json!({ "a": 2, "b": 3 })).await.text(), "5");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Toolkit {
    shared: Arc<Shared>,
    view: Arc<View>,
    hooks: Arc<[Arc<dyn ToolHooks>]>,
    audit: Option<Arc<Audit>>,
    /// The task whose handler was given this value, so that a model loop over it can be part of
    /// that task.
    task: Option<Arc<Context>>,
}

struct Shared {
    contents: Mutex<Contents>,
    /// Counts changes to the contents, so that each view knows when its catalog is stale.
    generation: watch::Sender<u64>,
    settings: Settings,
    metrics: Arc<Metrics>,
    /// Some server is sent headers of its callers.
    forwards_headers: AtomicBool,
    closing: CancellationToken,
    background: TaskTracker,
    /// What the builder has found for whoever serves the toolkit, such as the program's agents.
    builder_output: OnceLock<<BuilderOutput as Carried>::Value>,
    /// The app's model, for agents that are called as tools and have no other.
    default_model: OnceLock<Box<dyn AgentModel>>,
    /// The URIs of resources whose content has changed.
    updates: broadcast::Sender<Arc<str>>,
}

/// Stands for what a builder leaves in its toolkit for an app.
pub(crate) enum BuilderOutput {}

impl Carried for CallingToolkit {
    type Value = Arc<Toolkit>;
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Settings {
    pub(crate) limits: Limits,
    pub(crate) approval: Approval,
    /// What older MCP servers are told that they may ask.
    pub(crate) capabilities: Capabilities,
}

#[derive(Default)]
struct Contents {
    own: LinkedHashMap<String, Arc<dyn Tool>>,
    skills: Skills,
    primitives: Vec<Arc<Primitive>>,
    sources: Vec<Slot>,
}

/// The part of the contents that one `Toolkit` value shows.
#[derive(Default)]
struct View {
    filters: Vec<Filter>,
    agent: Option<AgentView>,
    /// Listed last, whatever the filters say.
    extra: Option<Arc<dyn Tool>>,
    /// What one caller may use.
    grant: Option<access::Grant>,
    search: Option<ToolSearch>,
    hides_builtins: bool,
    cached: RwLock<Option<Arc<Catalog>>>,
    /// The view of this one with the latest search.
    searchable: Mutex<Option<Arc<Self>>>,
    /// The views of this one for callers, by the positions of their rules.
    granted: Mutex<std::collections::HashMap<Vec<usize>, Arc<Self>>>,
}

#[derive(Clone)]
pub(crate) struct AgentView {
    /// Tools that only this agent has.
    pub(crate) own: Vec<Arc<dyn Tool>>,
    /// Which of the toolkit's tools it has as well.
    pub(crate) shared: Filter,
    /// Skills that only this agent has.
    pub(crate) skills: Skills,
    /// Which of the toolkit's skills it has as well.
    pub(crate) shared_skills: Filter,
}

impl View {
    fn copy(&self) -> Self {
        Self {
            filters: self.filters.clone(),
            agent: self.agent.clone(),
            extra: self.extra.clone(),
            grant: self.grant.clone(),
            search: self.search.clone(),
            hides_builtins: self.hides_builtins,
            searchable: Mutex::default(),
            cached: RwLock::default(),
            granted: Mutex::default(),
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

impl Shared {
    fn change<T>(&self, edit: impl FnOnce(&mut Contents) -> T) -> T {
        let mut contents = self.contents.lock();
        let result = edit(&mut contents);
        self.generation.send_modify(|generation| *generation += 1);
        result
    }
}

impl Default for Toolkit {
    /// An empty toolkit.
    fn default() -> Self {
        Self::with_settings(Settings::default())
    }
}

impl Toolkit {
    pub(crate) fn with_settings(settings: Settings) -> Self {
        let shared = Shared {
            contents: Mutex::default(),
            generation: watch::Sender::new(0),
            settings,
            metrics: Arc::default(),
            forwards_headers: AtomicBool::new(false),
            closing: CancellationToken::new(),
            background: TaskTracker::new(),
            builder_output: OnceLock::new(),
            default_model: OnceLock::new(),
            updates: broadcast::Sender::new(1024),
        };
        Self {
            shared: Arc::new(shared),
            view: Arc::default(),
            hooks: Arc::default(),
            audit: None,
            task: None,
        }
    }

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

    /// A live view that shows, and can call, only the tools that `filter` lets through.
    #[must_use]
    pub fn filtered(&self, filter: Filter) -> Self {
        let filters = self.view.filters.iter().cloned().chain([filter]).collect();
        self.with_view(View {
            filters,
            ..self.view.copy()
        })
    }

    /// What one agent sees of this toolkit.
    pub(crate) fn for_agent(&self, agent: AgentView) -> Self {
        self.with_view(View {
            agent: Some(agent),
            ..self.view.copy()
        })
    }

    /// What a member of a team sees: its own tools, whatever its leader has, and no more than their
    /// caller may use.
    pub(crate) fn for_member(&self) -> Self {
        self.with_view(View {
            grant: self.view.grant.clone(),
            hides_builtins: self.view.hides_builtins,
            ..View::default()
        })
    }

    #[cfg(all(feature = "builtins", feature = "config"))]
    pub(crate) fn without_builtins(&self) -> Self {
        self.with_view(View {
            hides_builtins: true,
            ..self.view.copy()
        })
    }

    pub(crate) fn with_extra(&self, tool: Arc<dyn Tool>) -> Self {
        self.with_view(View {
            extra: Some(tool),
            ..self.view.copy()
        })
    }

    /// The same toolkit, with `hooks` around each call made through the returned value.
    #[must_use]
    pub fn with_hooks(&self, hooks: impl ToolHooks) -> Self {
        self.and_hooks(&[Arc::new(hooks)])
    }

    pub(crate) fn and_hooks(&self, more: &[Arc<dyn ToolHooks>]) -> Self {
        Self {
            hooks: self.hooks.iter().chain(more).cloned().collect(),
            ..self.clone()
        }
    }

    /// This toolkit, with each call made through the returned value reported to `audit`.
    pub(crate) fn audited(&self, audit: Audit) -> Self {
        Self {
            audit: audit.is_on().then(|| Arc::new(audit)),
            ..self.clone()
        }
    }

    fn with_view(&self, view: View) -> Self {
        Self {
            view: Arc::new(view),
            ..self.clone()
        }
    }

    /// A way to reach the toolkit that does not keep it alive.
    #[cfg(feature = "config")]
    pub(crate) fn downgrade(&self) -> impl Fn() -> Option<Self> + Send + Sync + use<> {
        let shared = Arc::downgrade(&self.shared);
        move || {
            shared
                .upgrade()
                .filter(|shared| !shared.closing.is_cancelled())
                .map(|shared| Self {
                    shared,
                    view: Arc::default(),
                    hooks: Arc::default(),
                    audit: None,
                    task: None,
                })
        }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    pub(crate) fn metrics(&self) -> &Arc<Metrics> {
        &self.shared.metrics
    }

    pub(crate) fn forwards_headers(&self) -> &AtomicBool {
        &self.shared.forwards_headers
    }

    pub(crate) fn builder_output(&self) -> &OnceLock<<BuilderOutput as Carried>::Value> {
        &self.shared.builder_output
    }

    pub(crate) fn default_model(&self) -> &OnceLock<Box<dyn AgentModel>> {
        &self.shared.default_model
    }

    /// Wakes after any change, including those that this view does not show.
    pub(crate) fn changes(&self) -> watch::Receiver<u64> {
        self.shared.generation.subscribe()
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

impl std::fmt::Debug for Toolkit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Toolkit")
            .field("tools", &self.tools())
            .field("sources", &self.status())
            .finish()
    }
}
