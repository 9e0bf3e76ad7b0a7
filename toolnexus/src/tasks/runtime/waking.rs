//! All that takes a waiting task further: an answer, a signal, a timer and a cancellation.
//!
//! Each is a compare-and-swap on the task's log, so any replica can do it, and only one does.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Semaphore;

use super::writer::status_of;
use super::{Refusal, Runtime, STOPPING, question};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::limits::exceeded;
use crate::tasks::model::{Change, Stop, TaskRecord};
use crate::tasks::store::Job;
use crate::tool::AnswerError;
use crate::tool::journal::{Arrival, Entry, Fact, Listener, Waits};
use crate::wire::a2a::{Message, TaskState, TaskStatus, Timestamp};

/// The path of a signal is this, the id of its task, a slash and its token.
pub(crate) const SIGNAL_PATH: &str = "/toolnexus/signals";
/// How long a cancellation waits for the task's undos, before it gives the task as it stands.
const CLEANUP_WAIT: Duration = Duration::from_secs(10);
/// How often the store is asked for timers that other replicas have set.
const POLL: Duration = Duration::from_secs(1);
/// Values that are kept for one signal. Only the waiting code can tell for sure that the first is
/// of its type.
const MAX_VALUES: usize = 4;
/// Tasks that are woken at a time.
const BATCH: usize = 64;

/// How the sender of a signal names it.
pub(crate) enum SignalName {
    /// By its URL.
    Token(String),
    /// From the program's own code. It goes to every signal of that name, also one that is not
    /// declared yet.
    Name(String),
}

fn working() -> Change {
    Change::Status(TaskStatus::now(TaskState::Working, None))
}

fn entry(fact: Fact) -> Change {
    Change::Journal(Box::new(Entry::root(fact)))
}

impl Runtime {
    /// Records the answers in `message`, which `by` has sent. Also tells whether the caller must
    /// run the task.
    pub(super) async fn answer(
        &self,
        scope: &Scope,
        id: &str,
        mut message: Message,
        by: &str,
    ) -> Result<(Arc<TaskRecord>, bool), Refusal> {
        let mut was_waiting = false;
        let plan = |record: &TaskRecord| {
            let task = record.task();
            if *message
                .context_id
                .get_or_insert_with(|| task.context_id.clone())
                != task.context_id
            {
                return Err(Refusal::Invalid(
                    "the message's `contextId` is not that of its task".into(),
                ));
            }
            if task.history.contains(&message) {
                return Ok(Vec::new());
            }
            let open = Waits {
                requests: record.questions().to_vec(),
                ..Waits::default()
            };
            was_waiting = task.state().is_waiting();
            // A timer or another answer may have woken the task for a moment. Its run takes the
            // answer in.
            if open.requests.is_empty()
                || !was_waiting && !question::names_one_of(&open.requests, &message)
            {
                return Err(Refusal::WrongState(task.state()));
            }
            let mut changes = Vec::from_iter(was_waiting.then(|| Change::Message(message.clone())));
            for answer in question::answers(&open.requests, &message).map_err(Refusal::Invalid)? {
                match open.check(&answer, self.clock.now()) {
                    Ok(()) => changes.push(entry(Fact::Answered {
                        answer,
                        by: Some(by.to_owned()),
                    })),
                    // It does not count, but it wakes the task, whose code then learns of the
                    // expiry.
                    Err(AnswerError::Expired(_)) => {}
                    Err(error) => return Err(Refusal::Invalid(error.to_string())),
                }
            }
            changes.extend(was_waiting.then(working));
            Ok(changes)
        };
        let (record, has_changed) = self.change(scope, id, plan).await?;
        Ok((record, has_changed && was_waiting))
    }

    pub(super) fn signal_url(&self, task_id: &str, token: &str) -> Option<String> {
        Some(format!(
            "{}{SIGNAL_PATH}/{task_id}/{token}",
            self.base_url.get()?
        ))
    }

    /// The scope of the task with this id.
    pub(crate) async fn locate(&self, id: &str) -> Result<Scope, Refusal> {
        let timers = self.store.timers().ok_or(Refusal::Unsupported)?;
        timers
            .scope_of(id)
            .await?
            .ok_or_else(|| Refusal::NotFound(id.to_owned()))
    }

    /// Gives a signal a value.
    pub(crate) async fn signal(
        self: &Arc<Self>,
        id: &str,
        signal: SignalName,
        value: Value,
    ) -> Result<(), Refusal> {
        let scope = self.locate(id).await?;
        let value = Arc::new(value);
        let clock = self.clock.clone();
        let plan = move |record: &TaskRecord| {
            let is_meant = |listener: &&Listener| match &signal {
                SignalName::Token(token) => is_same_secret(token, &listener.token),
                SignalName::Name(name) => *name == listener.name,
            };
            let meant: Vec<_> = record.signals.declared.iter().filter(is_meant).collect();
            let (name, token) = match (&signal, meant.first()) {
                (SignalName::Name(name), _) => (name.clone(), None),
                (SignalName::Token(_), Some(listener)) => {
                    (listener.name.clone(), Some(listener.token.clone()))
                }
                (SignalName::Token(_), None) => {
                    return Err(Refusal::NotFound(record.task().id.clone()));
                }
            };
            for listener in meant {
                check_value(listener, &value)?;
            }
            let earlier = record.signals.values(&name, token.as_deref());
            match record.task().state() {
                state if state.is_final() && earlier == 0 => {
                    return Err(Refusal::WrongState(state));
                }
                state if state.is_final() || earlier >= MAX_VALUES => return Ok(Vec::new()),
                _ => {}
            }
            let arrival = Arrival {
                name,
                token,
                value: value.clone(),
                at: clock.now(),
            };
            let awaited = record.waits().map_or(&[][..], |waits| &waits.signals);
            let is_awaited = awaited
                .iter()
                .any(|awaited| arrival.is_for(&awaited.name, &awaited.token));
            let mut changes = vec![entry(Fact::Signalled(arrival))];
            if is_awaited {
                changes.extend([Change::Woken, working()]);
            }
            Ok(changes)
        };
        self.change_and_run(scope, id, plan).await.map(drop)
    }

    /// Cancels a task that has not ended. Cancelling it again changes nothing.
    ///
    /// A task with undos or remote work is `canceled` only once it has cleaned up, so that the
    /// state can be trusted.
    pub(crate) async fn cancel(
        self: &Arc<Self>,
        scope: &Scope,
        id: &str,
    ) -> Result<TaskRecord, Refusal> {
        let plan = |record: &TaskRecord| match record.task().state() {
            TaskState::Canceled => Ok(Vec::new()),
            state if state.is_final() => Err(Refusal::WrongState(state)),
            _ => Ok(give_up(record, Stop::cancelled())),
        };
        let mut record = Arc::unwrap_or_clone(self.change_and_run(scope.clone(), id, plan).await?);
        if !record.task().state().is_final() {
            record = match tokio::time::timeout(CLEANUP_WAIT, self.settle(record)).await {
                Ok(settled) => settled?,
                Err(_) => self.get(scope, id).await?,
            };
        }
        match record.task().state() {
            state if state.is_final() && state != TaskState::Canceled => {
                Err(Refusal::WrongState(state))
            }
            _ => Ok(record),
        }
    }

    /// Applies what `plan` makes of the latest record, and stops or starts the task's run to match.
    /// It is a job of its own, so that both happen even if the caller hangs up.
    async fn change_and_run(
        self: &Arc<Self>,
        scope: Scope,
        id: &str,
        plan: impl FnMut(&TaskRecord) -> Result<Vec<Change>, Refusal> + Send + 'static,
    ) -> Result<Arc<TaskRecord>, Refusal> {
        let runtime = self.clone();
        let id = id.to_owned();
        let job = async move {
            let (record, is_woken) = runtime.change_and_end(&scope, &id, plan).await?;
            if is_woken {
                runtime
                    .jobs
                    .spawn(runtime.clone().run_woken(record.clone()));
            }
            Ok(record)
        };
        self.jobs.spawn(job).await.map_err(|_| STOPPING)?
    }

    /// Applies a change, and stops the run of a task that it has ended. Also tells whether it has
    /// woken the task.
    async fn change_and_end(
        &self,
        scope: &Scope,
        id: &str,
        mut plan: impl FnMut(&TaskRecord) -> Result<Vec<Change>, Refusal>,
    ) -> Result<(Arc<TaskRecord>, bool), Refusal> {
        let mut is_woken = false;
        let noting = |record: &TaskRecord| {
            let changes = plan(record)?;
            is_woken = changes.contains(&Change::Woken);
            Ok(changes)
        };
        let (record, has_changed) = self.change(scope, id, noting).await?;
        if has_changed && record.task().state().is_final() {
            self.interrupt(&Job::run(id));
            self.ended(&record);
        }
        Ok((record, is_woken))
    }

    /// Runs a task that has been woken. If that cannot be done here and now, it is adopted later
    /// like any other.
    async fn run_woken(self: Arc<Self>, record: Arc<TaskRecord>) {
        match (
            self.admit(record.heap_size()),
            self.origin_of(&record).await,
        ) {
            (Ok(_place), Ok(Some(origin))) => self.enter(record, origin).finish().await,
            _ => {
                if self
                    .store
                    .release(&[Job::run(&record.task().id)])
                    .await
                    .is_ok()
                {
                    self.wake_leases();
                }
            }
        }
    }

    /// Starts to wake tasks as their times come, until the runtime is stopped or dropped.
    pub(super) fn keep_timers(self: &Arc<Self>) {
        if self.store.timers().is_none() {
            return;
        }
        let weak = Arc::downgrade(self);
        let clock = self.clock.clone();
        let timer_set = self.timer_set.clone();
        // Tasks that are due wait in the store, and not in memory, until there is room to run them.
        let room = Arc::new(Semaphore::new(
            self.limits
                .running_tasks
                .clamp(BATCH, Semaphore::MAX_PERMITS),
        ));
        let keeping = async move {
            while let Some(runtime) = weak.upgrade().filter(|runtime| !runtime.jobs.is_closed()) {
                // The keeper reports a store that is down.
                let next = runtime.wake_due(&room).await.unwrap_or(None);
                drop(runtime);
                let latest = clock.after(POLL);
                tokio::select! {
                    () = clock.sleep_until(next.map_or(latest, |next| next.min(latest))) => {}
                    () = timer_set.notified() => {}
                }
            }
        };
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(keeping));
    }

    /// Wakes some of the tasks that are due, and tells when to look again.
    async fn wake_due(
        self: &Arc<Self>,
        room: &Arc<Semaphore>,
    ) -> Result<Option<jiff::Timestamp>, StoreError> {
        let Some(timers) = self.store.timers() else {
            return Ok(None);
        };
        let next = timers.next_wake().await?.map(Timestamp::exact);
        if next.is_none_or(|next| next > self.clock.now()) {
            return Ok(next);
        }
        let mut permits = Vec::from_iter(room.clone().acquire_owned().await.ok());
        permits
            .extend(std::iter::from_fn(|| room.clone().try_acquire_owned().ok()).take(BATCH - 1));
        let due = timers
            .claim_due(
                Timestamp::from_exact(self.clock.now()),
                self.limits.lease(),
                permits.len(),
            )
            .await?;
        // Another replica may be claiming the very tasks that are due.
        let pause = if due.is_empty() {
            Duration::from_millis(10)
        } else {
            Duration::ZERO
        };
        for ((scope, id), permit) in due.into_iter().zip(permits) {
            let runtime = self.clone();
            self.jobs.spawn(async move {
                // If this fails, the claim lapses and the task is due again.
                if let Ok((record, true)) = runtime
                    .change_and_end(&scope, &id, |record| Ok(runtime.wake(record)))
                    .await
                {
                    runtime.run_woken(record).await;
                }
                drop(permit);
            });
        }
        Ok(Some(self.clock.after(pause)))
    }

    fn wake(&self, record: &TaskRecord) -> Vec<Change> {
        if record
            .wake_at()
            .is_none_or(|time| time.exact() > self.clock.now())
        {
            return Vec::new();
        }
        if !record.is_expiring() {
            return vec![Change::Woken, working()];
        }
        let setting = if self.store.is_durable() {
            "storeRetentionMs"
        } else {
            "retentionMs"
        };
        let cause = exceeded(
            "its wait",
            usize::try_from(self.retention_ms()).unwrap_or(usize::MAX),
            "ms",
            setting,
        );
        give_up(
            record,
            Stop::failed(format!("the task has expired: {cause}")),
        )
    }
}

/// Ends a task at once if it has nothing to clean up, and otherwise has its run do that first.
fn give_up(record: &TaskRecord, stop: Stop) -> Vec<Change> {
    let task = record.task();
    if !record.may_need_cleanup() {
        return vec![status_of(
            &task.id,
            &task.context_id,
            stop.state,
            stop.reason.map(Message::agent),
        )];
    }
    match (&record.stop, record.waits()) {
        (Some(_), _) => Vec::new(),
        (None, None) => vec![Change::Stopping(stop)],
        (None, Some(_)) => vec![Change::Stopping(stop), Change::Woken, working()],
    }
}

/// Compares hashes, so that the time it takes says nothing about the token.
fn is_same_secret(given: &str, known: &str) -> bool {
    let hash = |text: &str| crate::support::ids::fingerprint(&[text.as_bytes()], 32);
    hash(given) == hash(known)
}

#[cfg(feature = "validate")]
fn check_value(listener: &Listener, value: &Value) -> Result<(), Refusal> {
    crate::tool::validation::check_value(&listener.schema, value).map_err(|cause| {
        Refusal::Invalid(format!(
            "the signal {} cannot take this: {cause}",
            crate::support::messages::quoted(&listener.name)
        ))
    })
}

/// Any value is taken, and the waiting code discards one that does not parse.
#[cfg(not(feature = "validate"))]
fn check_value(_: &Listener, _: &Value) -> Result<(), Refusal> {
    Ok(())
}
