//! The state of one run of one call, through which its operations and its driver reach each other.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::hash::{BuildHasher as _, BuildHasherDefault, DefaultHasher};
use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;
use std::task::Waker;
use std::thread::ThreadId;

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use hashlink::LinkedHashSet;
use serde_json::Value;

use super::entry::{Question, Sleep};
use super::schedule::{Order, Turn, Watched};
use super::{Callee, Journal, Part, Tools, Undo, Waits};
use crate::support::ids::fingerprint;
use crate::tool::{ToolError, Unanswered};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// It has no driver, as when a tool is called as a plain function. Operations then simply run.
    #[default]
    Unsupervised,
    Running,
    /// The run has stopped, and another will take the call further.
    Suspended,
    /// The call has failed, and one of its undos is running. Its steps and calls are recorded, and
    /// simply run.
    Undoing,
    Ended,
}

#[derive(Default)]
pub(super) struct Run {
    pub(super) phase: Phase,
    /// The call has declared that all its effects are in steps and nested calls.
    pub(super) is_durable: bool,
    pub(super) tools: Option<Arc<dyn Tools>>,

    /// How often each name of an operation has been used.
    pub(super) counts: HashMap<String, usize>,
    /// The keys of earlier runs that this one has not come to.
    pub(super) unreached: LinkedHashSet<String>,
    /// Their sleeps that this one has not come to, each with its key.
    pub(super) sleeps: VecDeque<(String, Sleep)>,
    pub(super) last_recorded: Option<String>,
    pub(super) reached: usize,
    pub(super) has_appended: bool,
    /// A hash of the arguments, where a caller makes the call again and could give others.
    pub(super) arguments: u64,
    /// How many questions the run has come to.
    pub(super) questions: usize,
    /// Those that no earlier run had asked.
    pub(super) new_questions: Vec<Question>,

    /// What the code has been told is pending. Once there is any, the run begins no new work.
    pub(super) open: Waits,
    /// Why the call is being given up. From then on the run only replays, to collect the undos.
    pub(super) interruption: Option<ToolError>,
    /// The code is telling a server or a peer that its work is given up.
    pub(super) is_releasing: bool,
    pub(super) undos: Vec<(Part, Undo)>,
    /// The key of the step whose undo is running.
    pub(super) undoing: Option<String>,
    /// The keys of the nested calls that no earlier run had made.
    pub(super) new_calls: Vec<String>,
    /// How many runs of a model the code is reading the events of.
    pub(super) read_runs: usize,
    /// How to reach each nested call that has not ended, with its arguments, by its key.
    pub(super) callees: HashMap<String, (Callee, Value)>,
    /// Nested calls whose futures the code has dropped. The driver takes them to their ends.
    pub(super) orphans: Vec<BoxFuture<'static, ()>>,

    pub(super) turns: BTreeMap<(Order, u64), Turn>,
    pub(super) activities: BTreeMap<u64, Watched>,
    next_id: u64,
    /// A turn or an activity has come or gone since the driver last checked which activities are
    /// awaited.
    pub(super) has_changed: bool,
    pub(super) driver: Option<Waker>,
    /// The thread on which the driver is polling the call's future.
    pub(super) polling: Option<ThreadId>,
    /// The threads on which the body of a step is being polled.
    in_step: Vec<ThreadId>,
}

impl Run {
    pub(super) fn is_unused(&self) -> bool {
        self.phase == Phase::Unsupervised && self.counts.is_empty()
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id
    }

    pub(super) fn is_in_step(&self) -> bool {
        !self.in_step.is_empty() && self.in_step.contains(&std::thread::current().id())
    }

    pub(super) fn is_inline(&self) -> bool {
        self.polling == Some(std::thread::current().id())
    }

    /// Has the driver look again. Within its own poll it is about to do so anyway.
    pub(super) fn changed(&mut self) {
        self.has_changed = true;
        if let Some(driver) = self.driver.as_ref().filter(|_| !self.is_inline()) {
            driver.wake_by_ref();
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

    /// Whether the call is being given up.
    pub(crate) fn is_unwinding(&self) -> bool {
        self.run().interruption.is_some()
    }

    /// Whether the run may begin new work, or send anything.
    pub(crate) fn may_go_on(&self) -> bool {
        let run = self.run();
        match run.phase {
            Phase::Unsupervised | Phase::Undoing => run.interruption.is_none(),
            Phase::Running => run.interruption.is_none() && run.open.is_empty(),
            Phase::Suspended | Phase::Ended => false,
        }
    }

    /// Fails the call with `error`, whatever its code does next. The first cause counts.
    pub(crate) fn interrupt(&self, error: ToolError) {
        let mut run = self.run();
        run.interruption.get_or_insert(error);
        run.changed();
    }

    /// Suspends the call on `waits`, whatever its code does with the returned error.
    pub(crate) fn open(&self, waits: &Waits) -> Unanswered {
        let mut run = self.run();
        run.open.add(waits);
        run.changed();
        Unanswered::Pending
    }

    /// What the code has been told is pending.
    pub(crate) fn open_waits(&self) -> Waits {
        self.run().open.clone()
    }

    /// Refuses an operation within the body of a step. A replay skips that body, and would lose
    /// count.
    pub(crate) fn check_outside_step(&self) -> Result<(), ToolError> {
        const MISUSE: &str = "the body of a step cannot ask, wait, call a tool or make a step through its own \
            context, since a replay skips that body; do this before or after the step";
        if !self.run().is_in_step() {
            return Ok(());
        }
        self.interrupt(ToolError::new(MISUSE));
        Err(ToolError::new(MISUSE))
    }

    /// Polls the body of a step.
    pub(crate) async fn within_step<T>(&self, body: impl Future<Output = T>) -> T {
        struct Inside<'a>(&'a Journal, ThreadId);

        impl Drop for Inside<'_> {
            fn drop(&mut self) {
                self.0.run().in_step.retain(|thread| *thread != self.1);
            }
        }

        let mut body = pin!(body);
        poll_fn(|cx| {
            let inside = Inside(self, std::thread::current().id());
            self.run().in_step.push(inside.1);
            body.as_mut().poll(cx)
        })
        .await
    }

    /// Counts a question of this run, and gives its number.
    pub(crate) fn count_question(&self) -> usize {
        let mut run = self.run();
        run.questions += 1;
        run.questions
    }

    pub(crate) fn note_arguments(&self, arguments: &Value) {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(arguments);
        let mut run = self.run();
        if run.phase == Phase::Unsupervised {
            run.arguments = hash;
        }
    }

    /// What tells the questions that `place` asks from others. With other arguments it may rightly
    /// ask other words.
    pub(crate) fn site(&self, place: &Location<'_>) -> String {
        fingerprint(
            &[
                place.to_string().as_bytes(),
                &self.run().arguments.to_le_bytes(),
            ],
            8,
        )
    }

    pub(crate) fn record_question(&self, question: Question) {
        self.run().new_questions.push(question.clone());
        self.append(super::Fact::Asked(question));
    }
}
