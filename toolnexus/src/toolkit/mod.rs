//! The collection of tools that the MCP server, the A2A agents and the model loop all share.
//!
//! Tools come from many sources: Rust functions, MCP servers, A2A peers and HTTP APIs. They also
//! have several consumers. If each consumer reached each source directly, every pair would need its
//! own access rules, approvals, timeouts and audit, and one that lacked them would be a way around
//! the rest. So every source puts its tools in one [`Toolkit`], and every consumer calls them
//! through it, along a single path.
//!
//! Consumers that should see different tools get different *views* of the same toolkit. Tools are
//! listed and called far more often than they change, so each view caches a snapshot of what it
//! shows, and rebuilds it on first use after a change.
//!
//! [`Toolkit`] documents the whole contract. The other items here configure the calls
//! ([`Filter`], [`Rule`], [`Override`], [`ToolHooks`], [`Approval`], [`ToolSearch`]) or report on
//! them ([`Audit`], [`Metric`], [`SourceStatus`]).

// The methods of `Toolkit` are grouped by job:
//
// - `collection` adds, removes and lists tools, and `resources` does so for resources and prompts.
// - `view` makes views, and `sources` keeps the state of each source. `per_caller` adds what a
//   caller's own sessions list.
// - `shaping` applies the `overrides`, the `lock` and `redaction`, and `withheld` says why a tool
//   is missing.
// - `search` and `code` are the tools that a view adds of its own: tool search and `run_code`.
// - `call` is the call path, `report` is its audit and metrics, and `failures` its log.
//   `call_primitive` takes resources and prompts along it.
//
// A method that needs a later folder is written there: each client in `sources/` has the one that
// adds its kind of source, and `app/` has those that build a toolkit and reload its config.

mod access;
mod approval;
mod audit;
mod bare_names;
mod call;
mod call_primitive;
mod catalog;
mod clashes;
#[cfg(feature = "code")]
mod code;
mod collection;
mod declarations;
pub(crate) mod endpoint;
mod failures;
mod filter;
mod hooks;
#[cfg(feature = "console")]
pub(crate) mod inspection;
#[cfg(feature = "client")]
mod link;
#[cfg(feature = "client")]
pub(crate) mod lock;
#[cfg(feature = "oauth")]
mod logins;
mod merged;
pub(crate) mod metrics;
mod overrides;
mod per_caller;
#[cfg(feature = "client")]
mod redaction;
mod replacements;
mod report;
pub(crate) mod resources;
mod rule;
mod search;
mod shaping;
mod shown;
pub(crate) mod skills;
pub(crate) mod sole_client;
mod sources;
mod status;
mod view;
mod withheld;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use axum::http::{HeaderMap, HeaderName};
use hashlink::LinkedHashMap;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::auth::{Caller, RequestHeaders};
use crate::support::carried::{Carried, Carry};
use crate::support::limits::Limits;
use crate::support::memory::Memory;
use crate::tool::{AppBudgets, CallingToolkit, Capabilities, Context, ResourceUpdate, Tool};
use resources::Primitive;
use skills::Skills;
use sole_client::SoleClient;
use sources::Slot;
use view::View;

pub use crate::support::schema::Dialect;
pub use approval::{Approval, ApprovalRule};
#[cfg(feature = "console")]
pub(crate) use audit::RecentAudit;
pub use audit::{Audit, AuditEvent, AuditQuery, AuditRecord, AuditStore};
pub(crate) use audit::{Recorder, WriteLine};
pub use declarations::Declarations;
pub use filter::Filter;
pub use hooks::ToolHooks;
pub use metrics::Metric;
pub use overrides::Override;
#[cfg(feature = "client")]
pub(crate) use redaction::Matcher;
#[cfg(feature = "client")]
pub use redaction::Redaction;
pub use rule::Rule;
pub use search::ToolSearch;
pub use skills::Skill;
pub use status::{SourceState, SourceStatus};

pub(crate) use access::{Access, LiveAccess};
pub(crate) use call::Found;
pub(crate) use catalog::Catalog;
#[cfg(feature = "code")]
pub(crate) use code::RUN_CODE;
#[cfg(feature = "client")]
pub(crate) use link::{Connected, Link};
#[cfg(feature = "oauth")]
pub(crate) use logins::{LoginHost, LoginHosts};
pub(crate) use metrics::Metrics;
pub(crate) use overrides::Overrides;
#[cfg(feature = "client")]
pub(crate) use per_caller::{CallerSessions, Listing, OwnLists};
pub(crate) use replacements::Fakes;
pub(crate) use rule::Wanted;
pub(crate) use shaping::Shaping;
#[cfg(feature = "client")]
pub(crate) use sources::{Expiring, StderrTail};
#[cfg(feature = "client")]
pub(crate) use status::Failure;
pub(crate) use view::AgentView;
pub(crate) use withheld::Cause;

/// How many resource updates a subscriber may fall behind by before it misses some.
const RESOURCE_UPDATE_CAPACITY: usize = 1024;

/// A live collection of tools from any number of sources, and the way to call them.
///
/// Make one with [`Toolkit::builder`]. Then call its tools with [`execute`](Self::execute), serve
/// it with an [`App`](crate::App), or give it to a model with a [`Client`](crate::Client).
///
/// ```
/// use toolnexus::{ErrorKind, Filter, Outcome, Toolkit, json, tool};
///
/// /// Add two integers.
/// #[tool]
/// async fn add(a: i64, b: i64) -> i64 {
///     a + b
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), toolnexus::Error> {
/// let toolkit = Toolkit::builder().function(add).build().await?;
///
/// let outcome = toolkit.execute("add", json!({ "a": 2, "b": 3 })).await;
/// assert_eq!(outcome.text(), "5");
///
/// // A tool that a view leaves out cannot be called through that view.
/// let view = toolkit.filtered(Filter::all().except(["add"]));
/// let outcome = view.execute("add", json!({ "a": 2, "b": 3 })).await;
/// assert!(matches!(outcome, Outcome::Failed(error) if error.kind() == ErrorKind::UnknownTool));
///
/// toolkit.close().await;
/// # Ok(()) }
/// ```
///
/// # What it holds
///
/// - The program's own tools, from the builder and from [`register`](Self::register).
/// - [Skills](Skill). While there are any, the toolkit has a tool called `skill` that loads them.
/// - Resources and prompts for MCP clients.
/// - *Sources*: MCP servers, A2A peers and OpenAPI documents. Each connects in a background task,
///   which retries with backoff after a failure. An MCP server's tools are kept up to date. A
///   peer's card and an API's document are read once, and again at each `reconnect`, and a card
///   also when it expires. A source that fails does not affect the others.
///   [`status`](Self::status) reports on each of them.
///
/// # Names and clashes
///
/// The name of one of the program's own tools has 1 to 128 ASCII letters, digits, `_`, `-` and
/// `.`. By default the tools of an MCP server are named `{server}_{tool}`, and those of an A2A peer
/// `{agent}_{skill}`, with each part passed through [`sanitize`](crate::sanitize).
///
/// Tools are listed in a stable order: the program's own, then `skill`, then those of each source
/// in the order in which the sources were added. One of the program's own tools hides a source's
/// tool of the same name. If two tools of sources have the same name, the later one gets a suffix
/// such as `_3fa2c1`, and so does one whose name has to be shortened to 128 characters. Each case
/// logs a warning. It is not an error, because a source can change its tools at any time.
/// Registering two of the program's own tools under one name is an error.
///
/// # Clones and views
///
/// Cloning is cheap, and all clones share the same contents. A tool that is added or removed
/// through one clone is added or removed for all of them.
///
/// [`filtered`](Self::filtered) returns a *view*, which lists and calls only some of the tools.
/// [`with_hooks`](Self::with_hooks) returns a value with more hooks. The filter or the hooks apply
/// to the returned value and to whatever is derived from it, and the original is unaffected. Both
/// values still share the contents, so a view follows later changes, and a change made through a
/// view is a change to the whole toolkit.
///
/// # The steps of a call
///
/// Every call takes these steps in this order, whoever makes it and wherever the tool runs:
///
/// 1. **Access.** The tool is looked up in the view. An app gives each caller a view with only what
///    its [`Rule`]s allow, so a forbidden tool fails in the same way as one that does not exist.
/// 2. **Hooks.** Each [`ToolHooks::before`] may rewrite the arguments or refuse the call. The
///    arguments must then meet the tool's [`Override`].
/// 3. **Approval.** If an [`Approval`] rule matches, the call is suspended until a person agrees.
/// 4. **Timeout.** The tool runs, and is stopped when its timeout passes, if it has one. A call
///    with steps to undo first finishes its step in flight and runs its undos, so it takes longer.
/// 5. **Panic guard.** A panic in the tool becomes an error. Each [`ToolHooks::after`] then sees
///    the outcome, and may replace it. The secrets that the config has expanded are then redacted.
///    An error is logged, and may be [masked](crate::ToolkitBuilder::mask_errors).
/// 6. **Audit.** If the call came through an app with an [`Audit`], an event is emitted.
/// 7. **Metrics.** A [`Metric`] is recorded.
///
/// A call returns an [`Outcome`](crate::Outcome) rather than a `Result`, since it may also be
/// suspended at a question. When it is resumed, it passes through the hooks again. A call whose
/// future is dropped is still reported in steps 6 and 7, as abandoned.
///
/// Reading a resource and getting a prompt take the same steps, without hooks and approval.
///
/// # Concurrency
///
/// A toolkit is `Send` and `Sync`, and every method takes `&self`. It holds no lock while a tool
/// runs and sets no limit on concurrent calls, so one tool may run many times at once, and a tool
/// may call or change its own toolkit.
///
/// The contents may change at any time. Each listing is a consistent snapshot, and a call keeps the
/// tool that it looked up, even if that tool is removed or replaced before the call ends.
///
/// # Reloading
///
/// A toolkit that was built from config files watches them. When one changes, the MCP servers and
/// A2A peers whose entries changed are added, reconnected or removed, and calls in flight finish on
/// their old connections. The approval rules, overrides, lock file and redaction change with them,
/// and so do the tokens, roles, access rules, endpoints and rate limits of each app that serves the
/// toolkit. Other settings take effect at the next start. An edit with a mistake changes nothing.
/// `Toolkit::reload`, which needs the feature `config`, reloads on demand.
///
/// # Shutdown
///
/// [`close`](Self::close) disconnects every source, for all clones, and waits for child processes
/// to exit. It does not wait for calls in flight. Dropping the last clone also disconnects the
/// sources, but waits for nothing. An app closes a toolkit that it built itself, and leaves open
/// one that it was given.
#[derive(Clone)]
pub struct Toolkit {
    shared: Arc<Shared>,
    view: Arc<View>,
    hooks: Arc<[Arc<dyn ToolHooks>]>,
    audit: Option<Arc<Audit>>,
    /// The budgets of the app that serves this value, if it has any.
    budgets: Option<<AppBudgets as Carried>::Value>,
    /// The rules of the app that serves this value.
    access: Option<Arc<LiveAccess>>,
    /// The caller whose view this is. Without one, no access rule applies.
    caller: Option<Caller>,
    /// The endpoint of the app whose view this is.
    endpoint: Option<Arc<str>>,
    /// The task whose handler was given this value. A model loop over this value becomes a part of
    /// that task.
    task: Option<Arc<Context>>,
    /// Whether a model chooses the calls, so that the tools meant only for views are unknown.
    is_for_model: bool,
}

/// The state that all clones and views of a toolkit share.
struct Shared {
    contents: Mutex<Contents>,
    /// Counts changes to the contents, so that each view knows when its catalog is stale.
    generation: watch::Sender<u64>,
    settings: Settings,
    memory: Memory,
    /// The scripts that are running.
    #[cfg(feature = "code")]
    script_slots: Arc<crate::support::budget::Budget>,
    metrics: Arc<Metrics>,
    #[cfg(feature = "client")]
    redactor: redaction::Redactor,
    /// The names of the HTTP headers of callers that some source has been set up to need.
    needed_headers: RwLock<Vec<HeaderName>>,
    /// Whether any source has had a session for each caller.
    has_caller_sessions: AtomicBool,
    /// Whether any source has had lists that expire.
    has_expiring_lists: AtomicBool,
    /// Whether a lock file has ever been set.
    #[cfg(feature = "client")]
    has_lock: AtomicBool,
    sole_client: Arc<SoleClient>,
    #[cfg(feature = "oauth")]
    login_hosts: Arc<LoginHosts>,
    /// Cancelled when the toolkit is closed or its last clone is dropped.
    closing: CancellationToken,
    /// The tasks that keep the sources connected.
    background: TaskTracker,
    /// What the builder has found for whoever serves the toolkit, such as the program's agents.
    builder_output: OnceLock<Carry<BuilderOutput>>,
    /// The app's models, for agents that are called as tools.
    models: OnceLock<Carry<AppModels>>,
    /// The A2A peers that are also served as agents.
    #[cfg(feature = "client")]
    served_peers: Carry<PeerRegistry>,
    /// Broadcasts the URIs of resources whose content has changed.
    resource_updates: broadcast::Sender<ResourceUpdate>,
}

/// Marks the value that a builder leaves in its toolkit for an app. See [`Carried`].
pub(crate) enum BuilderOutput {}

/// Marks the models of an app. See [`Carried`].
pub(crate) enum AppModels {}

/// Marks the list of the peers that an app serves as agents. See [`Carried`].
#[cfg(feature = "client")]
pub(crate) enum PeerRegistry {}

impl Carried for CallingToolkit {
    type Value = Toolkit;
}

/// The settings that are fixed when a toolkit is built.
#[derive(Debug, Clone, Default)]
pub(crate) struct Settings {
    pub(crate) limits: Limits,
    /// The client capabilities that are declared to MCP servers which learn them only as they
    /// connect.
    pub(crate) capabilities: Capabilities,
    /// Whether callers get only an id for an error that is not meant for them.
    pub(crate) masks_errors: bool,
}

/// Everything that a toolkit holds, before any view has filtered it.
#[derive(Default)]
struct Contents {
    /// The program's own tools by name, in the order in which they were registered.
    own_tools: LinkedHashMap<String, Arc<dyn Tool>>,
    fakes: Fakes,
    skills: Skills,
    /// The program's own resources and prompts.
    primitives: Vec<Arc<Primitive>>,
    sources: Vec<Slot>,
    approval: Arc<Approval>,
    overrides: Arc<Overrides>,
    #[cfg(feature = "client")]
    lock: Option<Arc<lock::Lock>>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

impl Shared {
    /// Edits the contents under their lock, and marks the catalog of every view as stale.
    fn change<T>(&self, edit: impl FnOnce(&mut Contents) -> T) -> T {
        let mut contents = self.contents.lock();
        let result = edit(&mut contents);
        self.generation.send_modify(|generation| *generation += 1);
        result
    }
}

impl Default for Toolkit {
    /// Returns an empty toolkit with the default limits.
    fn default() -> Self {
        Self::with_settings(Settings::default())
    }
}

impl Toolkit {
    pub(crate) fn with_settings(settings: Settings) -> Self {
        let shared = Shared {
            contents: Mutex::default(),
            generation: watch::Sender::new(0),
            memory: Memory::new(&settings.limits),
            #[cfg(feature = "code")]
            script_slots: code::slots(&settings.limits),
            settings,
            metrics: Arc::default(),
            #[cfg(feature = "client")]
            redactor: redaction::Redactor::default(),
            needed_headers: RwLock::default(),
            has_caller_sessions: AtomicBool::new(false),
            has_expiring_lists: AtomicBool::new(false),
            #[cfg(feature = "client")]
            has_lock: AtomicBool::new(false),
            sole_client: Arc::default(),
            #[cfg(feature = "oauth")]
            login_hosts: Arc::default(),
            closing: CancellationToken::new(),
            background: TaskTracker::new(),
            builder_output: OnceLock::new(),
            models: OnceLock::new(),
            #[cfg(feature = "client")]
            served_peers: Carry::new(Default::default()),
            resource_updates: broadcast::Sender::new(RESOURCE_UPDATE_CAPACITY),
        };
        Self::from_shared(Arc::new(shared))
    }

    /// Returns a toolkit that shows all of `shared`, with no hooks and no audit.
    fn from_shared(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            view: Arc::default(),
            hooks: Arc::default(),
            audit: None,
            budgets: None,
            access: None,
            caller: None,
            endpoint: None,
            task: None,
            is_for_model: false,
        }
    }

    /// Returns a weak handle: a function that gives the toolkit until it is closed or dropped.
    ///
    /// The toolkit that it gives has none of this value's filters, hooks or audit.
    pub(crate) fn downgrade(&self) -> impl Fn() -> Option<Self> + Send + Sync + use<> {
        let weak = Arc::downgrade(&self.shared);
        move || {
            let shared = weak.upgrade()?;
            if shared.closing.is_cancelled() {
                return None;
            }
            Some(Self::from_shared(shared))
        }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    pub(crate) fn memory(&self) -> &Memory {
        &self.shared.memory
    }

    pub(crate) fn metrics(&self) -> &Arc<Metrics> {
        &self.shared.metrics
    }

    /// Has the headers with these names kept from each later HTTP request.
    #[cfg(feature = "client")]
    pub(crate) fn need_headers(&self, names: Vec<HeaderName>) {
        let mut needed = self.shared.needed_headers.write();
        for name in names {
            if !needed.contains(&name) {
                needed.push(name);
            }
        }
    }

    /// Returns those of a request's headers that some source needs.
    pub(crate) fn headers_to_keep(&self, sent: &HeaderMap) -> RequestHeaders {
        RequestHeaders::keep(sent, &self.shared.needed_headers.read())
    }

    #[cfg(feature = "oauth")]
    pub(crate) fn login_hosts(&self) -> &Arc<LoginHosts> {
        &self.shared.login_hosts
    }

    pub(crate) fn builder_output(&self) -> &OnceLock<Carry<BuilderOutput>> {
        &self.shared.builder_output
    }

    #[cfg(feature = "client")]
    pub(crate) fn served_peers(&self) -> &<PeerRegistry as Carried>::Value {
        &self.shared.served_peers
    }

    pub(crate) fn models(&self) -> &OnceLock<Carry<AppModels>> {
        &self.shared.models
    }

    /// Returns a receiver that wakes after every change, even one that this view does not show.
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
