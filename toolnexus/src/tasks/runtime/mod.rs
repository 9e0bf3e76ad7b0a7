//! Runs tasks, for A2A and MCP alike. No task depends on the connection that started it.

mod answer;
mod cancel;
mod change;
mod context;
mod follow;
mod history;
mod leases;
mod output;
mod question;
mod refusal;
mod reply;
mod run;
mod send;
mod sent;
mod shutdown;
mod signals;
mod takeover;
mod timers;
mod writer;

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use context::TaskContext;
pub(crate) use follow::Until;
pub(crate) use output::Chunk;
pub(crate) use refusal::Refusal;
pub use reply::{IntoReply, Reply};
pub(crate) use send::Accepted;
pub(crate) use signals::{SIGNAL_PATH, SignalName};
pub(crate) use takeover::TaskOwner;

use crate::auth::{Caller, Scope};
use crate::support::clock::Clock;
use crate::support::error::shield;
use crate::support::limits::Limits;
use crate::tasks::model::{Event, TaskRecord};
use crate::tasks::store::{Job, TaskStore};
use crate::tool::journal::{Ending, Entry};
use crate::toolkit::{Metric, Metrics, Toolkit};
use crate::wire::a2a::TaskState;

/// What does a task's work. After a wait or a crash it is called again, with the same journal.
#[async_trait]
pub(crate) trait Worker: Send + Sync + 'static {
    async fn work(&self, task: TaskContext) -> Ending<Reply>;

    /// Whether a run that was cut off at an unknown point may be followed by another.
    fn may_restart(&self, record: &TaskRecord, toolkit: &Toolkit) -> bool;
}

pub(crate) type OnEnd = dyn Fn(&TaskRecord) + Send + Sync;

pub(crate) struct Runtime {
    pub(crate) store: Arc<dyn TaskStore>,
    pub(crate) limits: Limits,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) clock: Clock,
    /// Where callers reach the app, for the URLs of signals.
    pub(crate) base_url: OnceLock<String>,
    on_end: Option<Arc<OnEnd>>,
    /// The servers of the protocols, which know how to go on with the tasks that were sent to them.
    pub(crate) owners: OnceLock<Vec<Weak<dyn TaskOwner>>>,
    /// A permit for each task that runs or waits for its turn.
    admitted: Arc<Semaphore>,
    /// A permit for each KiB of their messages.
    room: Arc<Semaphore>,
    running: Semaphore,
    /// The jobs that this process is at, each with what stops it.
    live: Mutex<HashMap<Job, Arc<CancellationToken>>>,
    /// Tells the keeper that a job may be due.
    lease_wakeup: Notify,
    /// Tells the waker that a task has begun to wait for a time.
    timer_set: Arc<Notify>,
    jobs: TaskTracker,
    /// Cancelled halfway through the grace period of a stop. Tasks that can be handed on then begin
    /// no new work.
    draining: CancellationToken,
    /// Cancelled when the grace period of a stop is over.
    halted: CancellationToken,
    /// Cancelled once no task can change any more.
    closed: CancellationToken,
}

/// Who asks for a run of a task, and how.
pub(crate) struct Origin {
    pub(crate) scope: Scope,
    pub(crate) caller: Caller,
    pub(crate) worker: Arc<dyn Worker>,
    pub(crate) toolkit: Toolkit,
    /// The parameters in the agent's route.
    pub(crate) params: Vec<(String, String)>,
    pub(crate) extensions: Vec<String>,
    /// The caller is reading a stream.
    pub(crate) streaming: bool,
    /// The caller has no use for an answer before the task settles.
    pub(crate) waits: bool,
    /// The journal of the work before it became a task.
    pub(crate) begun: Vec<Entry>,
    /// Who sends the message, where that is not the task's own caller.
    pub(crate) sender: Option<Caller>,
}

impl Origin {
    /// A run that nobody waits for, of a request with no parameters or extensions.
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
            streaming: false,
            waits: false,
            begun: Vec::new(),
            sender: None,
        }
    }
}

impl Runtime {
    pub(crate) fn new(
        store: Arc<dyn TaskStore>,
        limits: &Limits,
        on_end: Option<Arc<OnEnd>>,
        metrics: Arc<Metrics>,
        clock: Clock,
    ) -> Arc<Self> {
        let permits = |count: usize| Semaphore::new(count.clamp(1, Semaphore::MAX_PERMITS));
        Arc::new(Self {
            store,
            limits: limits.clone(),
            metrics,
            clock,
            base_url: OnceLock::new(),
            on_end,
            owners: OnceLock::new(),
            timer_set: Arc::default(),
            draining: CancellationToken::new(),
            admitted: Arc::new(permits(
                limits.running_tasks.saturating_add(limits.waiting_tasks),
            )),
            room: Arc::new(permits(limits.stored_bytes / 1024)),
            lease_wakeup: Notify::new(),
            running: permits(limits.running_tasks),
            live: Mutex::default(),
            jobs: TaskTracker::new(),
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

    /// How long the store keeps a task that nothing happens to.
    fn retention_ms(&self) -> u64 {
        if self.store.is_durable() {
            self.limits.store_retention_ms
        } else {
            self.limits.retention_ms
        }
    }

    fn count_settled(&self, written: &[Event]) {
        let states = written
            .iter()
            .filter_map(Event::status)
            .map(|status| status.state);
        states
            .filter(|state| state.is_settled())
            .for_each(|state| self.metrics.record(Metric::Task(state)));
    }

    /// How many tasks wait for their turn in this process, and how many run.
    pub(crate) fn load(&self) -> [(TaskState, usize); 2] {
        let running = self.limits.running_tasks.clamp(1, Semaphore::MAX_PERMITS)
            - self.running.available_permits();
        let all = self
            .live
            .lock()
            .keys()
            .filter(|job| job.webhook_id.is_none())
            .count();
        [
            (TaskState::Submitted, all.saturating_sub(running)),
            (TaskState::Working, running),
        ]
    }

    fn ended(&self, record: &TaskRecord) {
        if let Some(on_end) = &self.on_end {
            shield("on_task", || on_end(record));
        }
    }
}
