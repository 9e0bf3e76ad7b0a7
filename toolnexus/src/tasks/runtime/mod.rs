//! Runs tasks, for A2A and MCP alike. No task depends on the connection that started it.

mod context;
mod follow;
mod history;
mod leases;
mod output;
mod question;
mod reply;
mod run;
mod sent;
mod waking;
mod writer;

use std::sync::{Arc, OnceLock, Weak};
use std::task::Poll;

use async_trait::async_trait;
pub use context::TaskContext;
use foldhash::HashMap;
pub(crate) use follow::Until;
pub(crate) use leases::TaskOwner;
pub(crate) use output::Chunk;
use parking_lot::Mutex;
pub use reply::{IntoReply, Reply};
use serde_json::{Map, Value};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use waking::{SIGNAL_PATH, SignalName};

use crate::auth::{Caller, Scope};
use crate::support::clock::Clock;
use crate::support::error::{StoreError, shield};
use crate::support::heap_size::heap_size_of_map;
use crate::support::limits::{Limits, exceeded, millis};
use crate::support::messages::quoted;
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::tasks::store::{Job, TaskStore};
use crate::tool::journal::{Ending, Entry};
use crate::toolkit::{Metric, Metrics, Toolkit};
use crate::wire::a2a::{Message, TaskState};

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

/// A message that is in the store.
pub(crate) struct Accepted {
    /// The task as it stood then.
    pub(crate) record: Arc<TaskRecord>,
    /// The run that the message started, unless it is over. A repeated message starts none.
    run: Option<JoinHandle<()>>,
}

/// Why the runtime did not do what was asked.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("there is no task {}", quoted(.0))]
    NotFound(String),
    #[error("the task is {0}")]
    WrongState(TaskState),
    #[error("{0}")]
    Invalid(String),
    /// A limit is reached for now.
    #[error("{0}")]
    Busy(String),
    #[error("{0}")]
    Unavailable(&'static str),
    #[error(
        "the task store cannot find a task by its id alone, since it does not implement `TaskStore::timers`"
    )]
    Unsupported,
}

impl From<StoreError> for Refusal {
    /// The cause may name a database's address, so it goes only to the log.
    fn from(error: StoreError) -> Self {
        tracing::error!("{error}");
        Self::Unavailable("the task store is unavailable; try again")
    }
}

/// Lost races in a row after which a change is given up.
const MAX_CONFLICTS: usize = 1000;
const STOPPING: Refusal = Refusal::Unavailable("the server is stopping; try again");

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

    /// Starts a task, or answers the one that `message` names.
    pub(crate) async fn send(
        self: &Arc<Self>,
        origin: Origin,
        message: Message,
        metadata: Map<String, Value>,
    ) -> Result<Accepted, Refusal> {
        let (place, mut origin) = (
            self.admit(message.heap_size() + heap_size_of_map(&metadata))?,
            Box::new(origin),
        );
        let waits = origin.waits;
        let (runtime, (acknowledge, acknowledged)) = (self.clone(), oneshot::channel());
        // Storing and running are one job, so a caller who hangs up cannot leave a stored task that
        // nobody runs.
        let job = async move {
            let stored = match message.task_id.clone() {
                None => {
                    let mut record = TaskRecord::submitted(origin.scope.clone(), message, metadata);
                    record.begin_with(std::mem::take(&mut origin.begun));
                    (record.claims, record.extensions) =
                        (origin.caller.claims(), origin.extensions.clone());
                    runtime.create(record.into()).await
                }
                Some(id) => {
                    let sender = origin.sender.as_ref().unwrap_or(&origin.caller);
                    Box::pin(runtime.answer(&origin.scope, &id, message, sender.display_name()))
                        .await
                }
            };
            let fresh = stored
                .as_ref()
                .ok()
                .filter(|(_, is_new)| *is_new)
                .map(|(record, _)| runtime.enter(record.clone(), *origin));
            let _ = acknowledge.send(stored);
            if let Some(run) = fresh {
                run.finish().await;
            }
            drop(place);
        };
        let mut job = Box::pin(self.jobs.track_future(job));
        // Work that needs no wait is done before it would have been scheduled.
        let is_done =
            waits && std::future::poll_fn(|cx| Poll::Ready(job.as_mut().poll(cx).is_ready())).await;
        let run = (!is_done).then(|| tokio::spawn(crate::support::trace::carry(job)));
        let (record, is_new) = acknowledged.await.map_err(|_| STOPPING)??;
        Ok(Accepted {
            record,
            run: run.filter(|_| is_new),
        })
    }

    /// A place in the queue, and room for a message of this weight.
    fn admit(&self, weight: usize) -> Result<[OwnedSemaphorePermit; 2], Refusal> {
        if self.jobs.is_closed() {
            return Err(STOPPING);
        }
        let Limits {
            waiting_tasks,
            stored_bytes,
            ..
        } = self.limits;
        let full = |_| {
            Refusal::Busy(exceeded(
                "the queue",
                waiting_tasks,
                "tasks",
                "waitingTasks",
            ))
        };
        let heavy = |_| {
            Refusal::Busy(exceeded(
                "the size of the queue",
                stored_bytes,
                "bytes",
                "storedBytes",
            ))
        };
        let kib = u32::try_from(weight.min(stored_bytes) / 1024).unwrap_or(u32::MAX);
        Ok([
            self.admitted.clone().try_acquire_owned().map_err(full)?,
            self.room
                .clone()
                .try_acquire_many_owned(kib)
                .map_err(heavy)?,
        ])
    }

    async fn create(&self, record: Arc<TaskRecord>) -> Result<(Arc<TaskRecord>, bool), Refusal> {
        if let Some(first) = self.store.create(&record).await? {
            return Ok((first.into(), false));
        }
        self.metrics.record(Metric::Task(TaskState::Submitted));
        Ok((record, true))
    }

    /// Applies what `plan` makes of the latest record. Gives the record afterwards, and whether it
    /// changed.
    async fn change(
        &self,
        scope: &Scope,
        id: &str,
        mut plan: impl FnMut(&TaskRecord) -> Result<Vec<Change>, Refusal>,
    ) -> Result<(Arc<TaskRecord>, bool), Refusal> {
        for _ in 0..MAX_CONFLICTS {
            let mut record = self.get(scope, id).await?;
            let events: Vec<_> = plan(&record)?.into_iter().map(Event).collect();
            if events.is_empty()
                || self
                    .store
                    .append(scope, id, record.version(), &events)
                    .await?
            {
                events.iter().for_each(|event| record.apply(event));
                self.count_settled(&events);
                // Deliveries rest while a task waits for input.
                if self
                    .store
                    .webhooks(scope, id)
                    .await
                    .is_ok_and(|webhooks| !webhooks.is_empty())
                {
                    self.wake_leases();
                }
                return Ok((record.into(), !events.is_empty()));
            }
        }
        Err(Refusal::Unavailable("the task keeps changing; try again"))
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

    /// Ends every run at once and writes nothing more, as a crash would.
    #[cfg(feature = "testing")]
    pub(crate) fn halt(&self) {
        self.jobs.close();
        self.halted.cancel();
        self.closed.cancel();
    }

    pub(crate) async fn stopped(&self) {
        self.closed.cancelled().await;
    }

    /// Takes no more tasks, lets those at work finish within the grace period, and hands on or
    /// fails the rest.
    pub(crate) async fn stop(&self) {
        self.jobs.close();
        let half = millis(self.limits.shutdown_grace_ms) / 2;
        let _ = tokio::time::timeout(half, self.jobs.wait()).await;
        self.draining.cancel();
        if tokio::time::timeout(half, self.jobs.wait()).await.is_err() {
            self.halted.cancel();
            let _ = tokio::time::timeout(std::time::Duration::from_secs(1), self.jobs.wait()).await;
        }
        self.closed.cancel();
    }
}

impl Accepted {
    pub(crate) fn into_record(self) -> TaskRecord {
        Arc::unwrap_or_clone(self.record)
    }
}
