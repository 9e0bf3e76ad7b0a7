//! Runs tasks, for A2A and MCP alike.
//!
//! A task may wait for days and must survive a crash, so nothing that matters is kept in a future.
//! A *run* executes the task's code until it ends or has to wait, and appends what it does to the
//! task's log. A waiting task has no run. When its wait ends, any process starts a new run, which
//! replays the code against the journal in the log. Callers read the log and never the run, so no
//! task depends on the connection that started it.
//!
//! - [`send`] stores a message, and [`queue`] admits it and gives it its turn.
//! - [`run`] executes the task, and its [`output`] reaches
//!   the log through a [`writer`].
//! - [`answer`], [`signals`], [`timers`] and [`cancel`] act on a task from outside its run. Each is
//!   a compare-and-swap through [`change`], so any replica can do it and only one succeeds.
//! - [`approvals`] lets someone other than a task's caller find and decide its approvals.
//! - [`watch`] polls the peer's task for which a task waits, and `relayed` mirrors that task.
//! - [`follow`] reads the log for streams and webhooks.
//! - [`leases`] and [`takeover`] continue the work of a process that has died or [shut
//!   down](shutdown).

mod answer;
pub(crate) mod approvals;
mod cancel;
mod change;
mod chunk;
mod closing;
mod context;
mod follow;
mod history;
mod leases;
mod output;
mod progress;
mod question;
mod queue;
mod refusal;
#[cfg(feature = "client")]
mod relayed;
mod reply;
mod request;
mod request_headers;
mod run;
mod send;
mod sent;
mod shutdown;
mod signals;
mod slot;
mod takeover;
mod timers;
mod watch;
mod writer;

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use chunk::Chunk;
#[cfg(feature = "client")]
pub(crate) use closing::ShownWait;
pub use context::TaskContext;
pub(crate) use follow::Until;
pub(crate) use refusal::Refusal;
pub use reply::{IntoReply, Reply};
pub(crate) use send::Accepted;
pub(crate) use signals::{SIGNAL_PATH, SignalName};
pub(crate) use takeover::TaskOwner;

use crate::auth::{Caller, Scope};
use crate::support::clock::Clock;
use crate::support::error::catch_panic;
use crate::support::limits::Limits;
use crate::support::memory::Memory;
use crate::support::vault::Vault;
use crate::tasks::model::{Event, TaskRecord, Watch};
use crate::tasks::store::{Job, TaskStore};
use crate::tool::PeerContexts;
use crate::tool::journal::{Ending, Entry};
use crate::toolkit::{Metric, Metrics, Toolkit};
use crate::wire::a2a::TaskState;

/// The code that does a task's work, such as a handler, the model loop or a tool.
#[async_trait]
pub(crate) trait Worker: Send + Sync + 'static {
    /// Does the work until it ends or has to wait. After a wait or a crash it is called again, with
    /// the same journal.
    async fn work(&self, task: TaskContext) -> Ending<Reply>;

    /// Returns whether it is safe to run the task again after it was interrupted at an unknown
    /// point.
    fn may_restart(&self, record: &TaskRecord, toolkit: &Toolkit) -> bool;

    /// Whether the work is the model loop over the caller's message, with no code of the program's
    /// around it.
    #[cfg(feature = "console")]
    fn is_model_loop(&self) -> bool {
        false
    }

    /// Returns whether the peer's task that a waiting task watches has gone on. Only a worker that
    /// sets a watch is asked.
    async fn has_gone_on(&self, _: &Watch) -> bool {
        true
    }
}

/// A callback for each task that ends.
pub(crate) type OnEnd = dyn Fn(&TaskRecord) + Send + Sync;

/// Runs the tasks of one process, on a store that other processes may share.
pub(crate) struct Runtime {
    pub(crate) store: Arc<dyn TaskStore>,
    pub(crate) limits: Limits,
    pub(crate) memory: Memory,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) clock: Clock,
    /// The URL at which callers reach the app. The URLs of signals start with it.
    pub(crate) base_url: OnceLock<String>,
    pub(crate) approvals: approvals::Index,
    /// The contexts that the conversations of tasks have with A2A peers.
    peer_contexts: Arc<PeerContexts>,
    /// Keeps the headers that tasks forward to upstream servers.
    vault: Arc<Vault>,
    on_end: Option<Arc<OnEnd>>,
    /// The protocol servers, each of which knows how to resume the tasks that were sent to it.
    pub(crate) owners: OnceLock<Vec<Weak<dyn TaskOwner>>>,
    queue: queue::Queue,
    /// The jobs that this process is working on, each with the token that stops it.
    held_jobs: Mutex<HashMap<Job, Arc<CancellationToken>>>,
    /// Tells the lease loop that there may be a job to adopt.
    lease_wakeup: Notify,
    /// Tells the timer loop that a task has a new wake time.
    timer_wakeup: Arc<Notify>,
    /// The work that a shutdown waits for. It is closed when the shutdown begins.
    tracker: TaskTracker,
    /// Cancelled halfway through the grace period of a shutdown. From then on, tasks that another
    /// process can take over begin no new work.
    draining: CancellationToken,
    /// Cancelled when the grace period of a shutdown is over, which stops every run.
    halted: CancellationToken,
    /// Cancelled once this process will change no more tasks.
    closed: CancellationToken,
}

/// What a run needs beside the task's record: who asks for it, how, and what does the work.
pub(crate) struct Origin {
    pub(crate) scope: Scope,
    pub(crate) caller: Caller,
    pub(crate) worker: Arc<dyn Worker>,
    pub(crate) toolkit: Toolkit,
    /// The parameters in the agent's route.
    pub(crate) params: Vec<(String, String)>,
    /// The extensions that the request turned on.
    pub(crate) extensions: Vec<String>,
    /// The media types that the request accepts in the result.
    pub(crate) output_modes: Vec<String>,
    /// Whether the caller is reading a stream.
    pub(crate) is_streaming: bool,
    /// Whether the caller waits for the task to settle, and so needs no earlier response.
    pub(crate) caller_waits: bool,
    /// The journal of the work that was done before it became a task.
    pub(crate) journal: Vec<Entry>,
    /// The sender of the message, if that is not the task's own caller.
    pub(crate) sender: Option<Caller>,
}

impl Origin {
    /// Creates the origin of a run that nobody waits for, with no route parameters or extensions.
    pub(crate) fn new(
        scope: Scope,
        caller: Caller,
        worker: Arc<dyn Worker>,
        toolkit: Toolkit,
    ) -> Self {
        Self {
            scope,
            caller,
            worker,
            toolkit,
            params: Vec::new(),
            extensions: Vec::new(),
            output_modes: Vec::new(),
            is_streaming: false,
            caller_waits: false,
            journal: Vec::new(),
            sender: None,
        }
    }
}

impl Runtime {
    pub(crate) fn new(
        store: Arc<dyn TaskStore>,
        vault: Arc<Vault>,
        toolkit: &Toolkit,
        on_end: Option<Arc<OnEnd>>,
        clock: Clock,
    ) -> Arc<Self> {
        let limits = &toolkit.settings().limits;
        // The values in memory are never evicted, so these ids would crowd the approvals out.
        let values = store.value_store().filter(|_| store.is_durable());
        Arc::new(Self {
            peer_contexts: PeerContexts::new(values, limits),
            approvals: approvals::Index::new(&*store, limits),
            store,
            vault,
            limits: limits.clone(),
            memory: toolkit.memory().clone(),
            metrics: toolkit.metrics().clone(),
            clock,
            base_url: OnceLock::new(),
            on_end,
            owners: OnceLock::new(),
            queue: queue::Queue::new(limits),
            held_jobs: Mutex::default(),
            lease_wakeup: Notify::new(),
            timer_wakeup: Arc::default(),
            tracker: TaskTracker::new(),
            draining: CancellationToken::new(),
            halted: CancellationToken::new(),
            closed: CancellationToken::new(),
        })
    }

    pub(crate) async fn get(&self, scope: &Scope, id: &str) -> Result<TaskRecord, Refusal> {
        self.store
            .get(scope, id)
            .await?
            .ok_or_else(|| Refusal::NotFound(id.to_owned()))
    }

    /// Returns how long the store keeps a task that does not change.
    fn retention_ms(&self) -> u64 {
        if self.store.is_durable() {
            self.limits.store_retention_ms
        } else {
            self.limits.retention_ms
        }
    }

    /// Records a metric for each event that ends a task or makes it wait for input.
    fn count_settled(&self, written: &[Event]) {
        for status in written.iter().filter_map(Event::status) {
            if status.state.is_settled() {
                self.metrics.record(Metric::Task(status.state));
            }
        }
    }

    /// Returns how many tasks in this process wait for their turn, and how many run.
    pub(crate) fn load(&self) -> [(TaskState, usize); 2] {
        let running = self.queue.running.used();
        let is_run = |job: &&Job| job.webhook_id.is_none();
        let held = self.held_jobs.lock().keys().filter(is_run).count();
        [
            (TaskState::Submitted, held.saturating_sub(running)),
            (TaskState::Working, running),
        ]
    }

    /// Calls the `on_end` callback for a task that has ended.
    fn notify_ended(&self, record: &TaskRecord) {
        if let Some(on_end) = &self.on_end {
            catch_panic("on_task", || on_end(record));
        }
    }
}
