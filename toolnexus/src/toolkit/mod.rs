//! The one collection of tools that every consumer reads.

mod access;
mod agent_model;
mod approval;
mod audit;
mod call;
mod catalog;
mod collection;
mod declarations;
mod filter;
mod hooks;
#[cfg(feature = "client")]
mod link;
pub(crate) mod metrics;
mod report;
pub(crate) mod resources;
mod search;
pub(crate) mod skills;
mod sources;
mod status;
mod view;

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
use parking_lot::Mutex;
pub use search::ToolSearch;
pub use status::{SourceState, SourceStatus};
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::support::carried::Carried;
use crate::support::limits::Limits;
pub use crate::support::schema::Dialect;
use crate::tool::{CallingToolkit, Capabilities, Context, Tool};
use crate::toolkit::resources::Primitive;
pub use skills::Skill;
use skills::Skills;
use sources::Slot;
#[cfg(feature = "client")]
pub(crate) use sources::Tail;
pub(crate) use view::AgentView;
use view::View;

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
}

impl std::fmt::Debug for Toolkit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Toolkit")
            .field("tools", &self.tools())
            .field("sources", &self.status())
            .finish()
    }
}
