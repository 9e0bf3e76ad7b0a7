//! The in-memory state of one run of one call, which its operations and its driver share.
//!
//! None of it is stored. Each run starts afresh from the entries of the log.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::hash::{BuildHasher as _, BuildHasherDefault, DefaultHasher};
use std::pin::pin;
use std::sync::Arc;
use std::task::Waker;
use std::thread::ThreadId;

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use hashlink::LinkedHashSet;
use serde_json::Value;

use super::entry::{Fact, Question, Sleep};
use super::schedule::{Order, TrackedActivity, Turn};
use super::{Callee, Journal, Participant, Tools, Undo, Waits};
use crate::support::ids::fingerprint;
use crate::tool::{ToolError, Unanswered};

type Mask = dyn Fn(&str, &mut ToolError) + Send + Sync;

/// The length of the hash of the site at which a question is asked.
const SITE_HASH_BYTES: usize = 8;

/// The stage that a run is in.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// The run has no driver, as when a tool is called as a plain function. Operations simply run.
    #[default]
    Unsupervised,
    /// A driver is polling the call.
    Running,
    /// The run has stopped to wait, and a later run will continue the call.
    Suspended,
    /// The call has failed, and one of its undos is running. The undo's steps and calls are
    /// recorded, but do not wait for turns.
    Undoing,
    /// The call has returned, failed or been dropped.
    Ended,
}

#[derive(Default)]
pub(super) struct Run {
    pub(super) phase: Phase,
    /// True if the call has declared that all its effects are in steps and nested calls.
    pub(super) is_durable: bool,
    /// The tools that the call may call in turn.
    pub(super) tools: Option<Arc<dyn Tools>>,
    /// Masks the error of an undo, given the words that name that undo.
    pub(super) mask: Option<Arc<Mask>>,

    // Matching this run against earlier ones.
    /// How many operations of each name this run has reached.
    pub(super) name_counts: HashMap<String, usize>,
    /// The keys of the operations of earlier runs that this run has not reached.
    pub(super) unreached: LinkedHashSet<String>,
    /// The sleeps of earlier runs that this run has not reached, each with its key.
    pub(super) unreached_sleeps: VecDeque<(String, Sleep)>,
    /// The key of the last operation that an earlier run began.
    pub(super) last_recorded: Option<String>,
    /// How many operations of earlier runs this run has reached.
    pub(super) reached_count: usize,
    /// True once this run has appended an entry.
    pub(super) has_appended: bool,
    /// A hash of the arguments. It is set where the caller resumes the call, and could pass others.
    arguments_hash: u64,
    /// How many questions this run has reached.
    pub(super) question_count: usize,
    /// The questions of this run that no earlier run has asked.
    pub(super) new_questions: Vec<Question>,
    /// The keys of the nested calls of this run that no earlier run has made.
    pub(super) new_calls: Vec<String>,
    /// How many runs of a model the code is reading the events of.
    pub(super) model_runs_being_read: usize,

    // Suspending and unwinding.
    /// The waits on which the call will suspend. Once there is one, the run begins no new work.
    pub(super) open: Waits,
    /// The error with which the call is unwinding. Once it is set, the run only replays, in order
    /// to collect the undos.
    pub(super) interruption: Option<ToolError>,
    /// True while the code is cancelling its open work on a server or a peer.
    pub(super) is_releasing: bool,
    /// The undos of the finished steps that this run has reached, each with the tool that owns it.
    pub(super) undos: Vec<(Participant, Undo)>,
    /// The key of the step whose undo is running.
    pub(super) undoing: Option<String>,
    /// The callee and the arguments of each nested call that has not ended, by its key.
    pub(super) callees: HashMap<String, (Callee, Value)>,
    /// Nested calls whose futures the code has dropped. The driver polls them to their ends.
    pub(super) orphans: Vec<BoxFuture<'static, ()>>,

    // Scheduling.
    /// The operations that wait for a turn, by their order and then by their id.
    pub(super) turns: BTreeMap<(Order, u64), Turn>,
    /// The operations that are working or waiting, by their id.
    pub(super) activities: BTreeMap<u64, TrackedActivity>,
    last_id: u64,
    /// True if a turn or an activity has come or gone since the driver last checked which
    /// activities are awaited.
    pub(super) has_changed: bool,
    pub(super) driver_waker: Option<Waker>,
    /// The thread on which the driver is polling the call's future.
    pub(super) polling_thread: Option<ThreadId>,
    /// The threads on which the body of a step is being polled.
    threads_in_step: Vec<ThreadId>,
}

impl Run {
    /// Returns true if the run has never had a driver or a counted operation.
    pub(super) fn is_unused(&self) -> bool {
        self.phase == Phase::Unsupervised && self.name_counts.is_empty()
    }

    /// Returns a number that is unique within this run.
    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Returns true if the current thread is polling the body of a step.
    pub(super) fn is_in_step(&self) -> bool {
        // The first test saves looking up the thread's id in the usual case.
        !self.threads_in_step.is_empty()
            && self.threads_in_step.contains(&std::thread::current().id())
    }

    /// Returns true within the driver's poll of the call's future, and false in a spawned task.
    pub(super) fn is_inline(&self) -> bool {
        self.polling_thread == Some(std::thread::current().id())
    }

    /// Tells the driver that the state has changed. Within its own poll it needs no waking, since
    /// it checks the state afterwards.
    pub(super) fn notify_driver(&mut self) {
        self.has_changed = true;
        if let Some(waker) = &self.driver_waker
            && !self.is_inline()
        {
            waker.wake_by_ref();
        }
    }
}

impl Journal {
    pub(crate) fn is_running(&self) -> bool {
        self.run().phase == Phase::Running
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.run().phase == Phase::Ended
    }

    pub(crate) fn is_undoing(&self) -> bool {
        self.run().phase == Phase::Undoing
    }

    pub(crate) fn is_durable(&self) -> bool {
        self.run().is_durable
    }

    pub(crate) fn set_durable(&self, is_durable: bool) {
        self.run().is_durable = is_durable;
    }

    /// Returns true if the call has been interrupted, so that this run only cleans up.
    pub(crate) fn is_unwinding(&self) -> bool {
        self.run().interruption.is_some()
    }

    /// Returns true if the run may begin new work.
    pub(crate) fn may_proceed(&self) -> bool {
        let run = self.run();
        match run.phase {
            Phase::Unsupervised | Phase::Undoing => run.interruption.is_none(),
            Phase::Running => run.interruption.is_none() && run.open.is_empty(),
            Phase::Suspended | Phase::Ended => false,
        }
    }

    /// Fails the call with `error`, whatever its code does next. Only the first such error is kept.
    pub(crate) fn interrupt(&self, error: ToolError) {
        let mut run = self.run();
        run.interruption.get_or_insert(error);
        run.notify_driver();
    }

    /// Suspends the call on `waits`, whatever its code does with the returned error.
    pub(crate) fn open(&self, waits: &Waits) -> Unanswered {
        let mut run = self.run();
        run.open.add(waits);
        run.notify_driver();
        Unanswered::Pending
    }

    /// Returns the waits on which the call will suspend.
    pub(crate) fn open_waits(&self) -> Waits {
        self.run().open.clone()
    }

    /// Fails the call if this is used within the body of a step. A replay skips that body, so it
    /// would number the later operations differently.
    pub(crate) fn check_outside_step(&self) -> Result<(), ToolError> {
        const MISUSE: &str = "the body of a step cannot ask, wait, call a tool or make a step \
            through its own context, since a replay skips that body; do this before or after the \
            step";

        if !self.run().is_in_step() {
            return Ok(());
        }
        self.interrupt(ToolError::new(MISUSE));
        Err(ToolError::new(MISUSE))
    }

    /// Polls the body of a step, and marks the thread during each poll so that
    /// [`check_outside_step`](Self::check_outside_step) can tell.
    pub(crate) async fn within_step<T>(&self, body: impl Future<Output = T>) -> T {
        let mut body = pin!(body);
        poll_fn(|task| {
            let _in_step = InStep::enter(self);
            body.as_mut().poll(task)
        })
        .await
    }

    /// Counts a question of this run, and returns its number, starting at 1.
    pub(crate) fn count_question(&self) -> usize {
        let mut run = self.run();
        run.question_count += 1;
        run.question_count
    }

    /// Remembers a hash of the call's arguments for [`site`](Self::site), unless the run has begun.
    pub(crate) fn note_arguments(&self, arguments: &Value) {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(arguments);
        let mut run = self.run();
        if run.phase == Phase::Unsupervised {
            run.arguments_hash = hash;
        }
    }

    /// Returns the hash that identifies the questions asked at `location`. It includes the call's
    /// arguments, because the same code may rightly use another prompt for other arguments.
    pub(crate) fn site(&self, location: &str) -> String {
        let arguments_hash = self.run().arguments_hash.to_le_bytes();
        fingerprint(&[location.as_bytes(), &arguments_hash], SITE_HASH_BYTES)
    }

    /// Records a question that no earlier run has asked.
    pub(crate) fn record_question(&self, question: Question) {
        self.run().new_questions.push(question.clone());
        self.append(Fact::Asked(question));
    }
}

/// Marks the current thread as polling the body of a step, until it is dropped.
struct InStep<'a> {
    journal: &'a Journal,
    thread: ThreadId,
}

impl<'a> InStep<'a> {
    fn enter(journal: &'a Journal) -> Self {
        let thread = std::thread::current().id();
        journal.run().threads_in_step.push(thread);
        Self { journal, thread }
    }
}

impl Drop for InStep<'_> {
    fn drop(&mut self) {
        let mut run = self.journal.run();
        run.threads_in_step.retain(|thread| *thread != self.thread);
    }
}
