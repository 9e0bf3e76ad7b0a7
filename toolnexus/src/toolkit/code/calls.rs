//! Makes the calls of a script as nested calls, so that a replay repeats none of them.
//!
//! The state of an engine cannot be stored. A script that has waited, or that a crash has cut off,
//! runs again from its first line, and does the same as before because it is given the same: the
//! same times, the same random numbers, and the same results in the same order. That order is the
//! one in which the results stand in the journal, in the first run as in a replay.
//!
//! The journal's own turns cannot keep that order here. It grants the next turn whenever a call's
//! future is idle, which this one also is while the script computes on its thread.

use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::sync::Arc;

use futures_util::StreamExt as _;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use hashlink::LinkedHashMap;
use serde::Deserialize as _;
use serde_json::Value;

use crate::support::ids::fingerprint;
use crate::support::json::{to_json, to_value};
use crate::support::messages::quoted;
use crate::support::script::{self, Failure, Readings, Reply, Returned, Script};
use crate::tool::journal::{Recorded, State, Target, Tools as _, Waits, Work};
use crate::tool::{Context, ErrorKind, Outcome, Source, ToolError};
use crate::toolkit::Toolkit;

/// The length of the hash of a call's name and arguments, in its key.
const KEY_HASH_BYTES: usize = 8;

/// Why a script goes no further in this run.
pub(super) enum Stop {
    Returned(Returned),
    Failed(Failure),
    /// Every call that is left waits for one of these.
    Waiting(Waits),
    /// The journal lets no call begin, as while the script is being cancelled.
    Deferred,
}

/// The calls for which a script has no result yet. Each is in one of four collections, by how far
/// it has come.
pub(super) struct Calls<'a> {
    cx: &'a Context,
    toolkit: &'a Toolkit,
    /// What the keys of this script start with.
    prefix: &'a str,
    /// The operations of earlier runs that the script has not come to again, by their keys.
    unreached: LinkedHashMap<String, Option<Work>>,
    /// Whether the journal has anything of the script.
    has_begun: bool,
    /// Why a replay would fail, if a result has been too large to keep.
    lost: Option<String>,

    queued: VecDeque<Queued>,
    /// Each gives the number of its call and its outcome, or `None` if it was not let begin.
    futures: FuturesUnordered<BoxFuture<'a, (usize, Option<Outcome>)>>,
    /// The calls behind `futures`, by their numbers.
    running: BTreeMap<usize, Call>,
    /// The calls that have suspended, by their numbers.
    waiting: BTreeMap<usize, (Call, Waits)>,
    /// The number and the outcome of each call that has ended, by its position in the journal.
    ended: BTreeMap<u64, (usize, Outcome)>,
}

struct Call {
    key: String,
    /// The name of the tool's server, if that takes one call at a time.
    serial_server: Option<Arc<str>>,
}

struct Queued {
    number: usize,
    call: Call,
    target: Target,
    arguments: Value,
}

impl<'a> Calls<'a> {
    pub(super) fn new(cx: &'a Context, toolkit: &'a Toolkit, prefix: &'a str) -> Self {
        let unreached = LinkedHashMap::from_iter(cx.journal.operations_under(prefix));
        Self {
            cx,
            toolkit,
            prefix,
            has_begun: !unreached.is_empty(),
            unreached,
            lost: None,
            queued: VecDeque::new(),
            futures: FuturesUnordered::new(),
            running: BTreeMap::new(),
            waiting: BTreeMap::new(),
            ended: BTreeMap::new(),
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// Gives `script` the results of its calls, one in each step, until it goes no further.
    pub(super) async fn drive(&mut self, script: &mut Script) -> Stop {
        let mut reply = None;
        let mut step_number = 0;
        loop {
            step_number += 1;
            let new_calls = match self.step(script, step_number, reply).await {
                script::State::Waiting(new_calls) => new_calls,
                script::State::Failed(failure) => return Stop::Failed(failure),
                script::State::Returned(returned) => {
                    return self
                        .check_replay()
                        .err()
                        .unwrap_or(Stop::Returned(returned));
                }
            };
            reply = match self.next_reply(new_calls).await {
                Ok(reply) => Some(reply),
                Err(stop) => return stop,
            };
        }
    }

    /// Lets the calls in flight of a script that has failed end, so that none is cut off.
    pub(super) async fn finish_running(&mut self) {
        while let Some((number, outcome)) = self.futures.next().await {
            self.note_outcome(number, outcome);
        }
    }

    /// Notes that the script has come to the operation `key`, and returns its recorded state.
    fn reach(&mut self, key: &str) -> State {
        self.unreached.remove(key);
        self.cx.journal.reach(key)
    }

    /// Runs one step of the script while the calls in flight go on, and records the times that it
    /// reads. They stand in the journal before any call that could depend on them.
    async fn step(
        &mut self,
        script: &mut Script,
        step_number: usize,
        reply: Option<(usize, Reply)>,
    ) -> script::State {
        let key = format!("{}time:{step_number}", self.prefix);
        let recorded = match self.reach(&key) {
            State::Ended(_, recorded) => recorded.to_value().ok(),
            _ => None,
        };
        let readings = recorded.as_ref().map(Readings::deserialize);
        let readings = readings.and_then(Result::ok).unwrap_or_default();

        let mut stepping = pin!(script.step(reply, readings));
        let step = loop {
            tokio::select! {
                step = &mut stepping => break step,
                Some((number, outcome)) = self.futures.next() => self.note_outcome(number, outcome),
            }
        };

        // A step that has failed makes no call, and a replay of it may read more.
        let goes_on = matches!(step.state, script::State::Waiting(_));
        if goes_on && recorded.is_none() && !step.readings.is_empty() {
            let readings = Recorded::Value(to_value(&step.readings));
            self.cx.journal.end(&key, readings);
        }
        step.state
    }

    /// Takes a call that the script has made: from the journal if it has ended, or into the queue.
    fn add(&mut self, call: script::Call) -> Result<(), Stop> {
        let script::Call {
            number,
            mut name,
            mut arguments,
        } = call;
        let json = to_json(&arguments);
        let hash = fingerprint(&[name.as_bytes(), json.as_bytes()], KEY_HASH_BYTES);
        let key = format!("{}call:{number}:{hash}", self.prefix);

        let state = self.reach(&key);
        if let State::Ended(position, recorded) = state {
            // The first run got a result, so the script must not see this as the tool's error.
            if let Recorded::Lost(cause) = &*recorded {
                return Err(cannot_resume(cause));
            }
            self.ended.insert(position, (number, recorded.to_outcome()));
            return Ok(());
        }

        self.toolkit.unwrap_call(&mut name, &mut arguments);
        let tool = self.toolkit.get(&name);
        let spec = tool.as_ref().map(|tool| tool.spec());
        let is_script = spec.is_some_and(|spec| spec.source() == Source::Code);
        let target = guarded(self.toolkit.target(&name), is_script);
        if !matches!(state, State::New) {
            self.cx.journal.keep_callee(&key, &target, &arguments);
        }
        let serial_server = spec.and_then(|spec| spec.serial_server.clone());
        self.queued.push_back(Queued {
            number,
            call: Call { key, serial_server },
            target,
            arguments,
        });
        Ok(())
    }

    /// Makes `new_calls` and the earlier ones, until one has a result for the script.
    async fn next_reply(&mut self, new_calls: Vec<script::Call>) -> Result<(usize, Reply), Stop> {
        new_calls.into_iter().try_for_each(|call| self.add(call))?;
        loop {
            if let Some((number, outcome)) = self.take_next_ended() {
                return Ok((number, reply_of(outcome)));
            }
            // New work begins only after the recorded results have been replayed.
            if self.ended.is_empty() {
                self.check_replay()?;
                self.start_queued();
            }
            let Some((number, outcome)) = self.futures.next().await else {
                break;
            };
            self.note_outcome(number, outcome);
        }

        if !self.cx.journal.may_proceed() {
            return Err(Stop::Deferred);
        }
        // Nobody should be asked a question whose answer would be of no use.
        if let Some(cause) = &self.lost {
            return Err(cannot_resume(cause));
        }
        let mut all_waits = Waits::default();
        for (_, waits) in self.waiting.values() {
            all_waits.add(waits);
        }
        Err(Stop::Waiting(all_waits))
    }

    /// Takes the result that is next in the journal, unless its call has yet to return. A call
    /// returns only once its result is committed.
    fn take_next_ended(&mut self) -> Option<(usize, Outcome)> {
        let next = self.ended.first_entry()?;
        let is_earlier = |call: &Call| match self.cx.journal.state(&call.key) {
            State::Ended(position, _) => position < *next.key(),
            _ => false,
        };
        if self.running.values().any(is_earlier) {
            return None;
        }
        Some(next.remove())
    }

    /// Fails if the script has had every recorded result, and has not done all that it did before.
    fn check_replay(&self) -> Result<(), Stop> {
        let what = match self.unreached.front() {
            None => return Ok(()),
            Some((
                _,
                Some(Work::Call {
                    name, arguments, ..
                }),
            )) => {
                format!("called {} with {arguments}", quoted(name))
            }
            Some(_) => "read the time".to_owned(),
        };
        Err(cannot_resume(&format!(
            "its first run {what}, and its replay does not; the list of tools or the time zone may \
             have changed"
        )))
    }

    fn start_queued(&mut self) {
        let limit = self.toolkit.settings().limits.script_parallel_calls.max(1);
        while self.running.len() < limit
            && let Some(next) = self.queued.iter().position(|it| self.may_start(&it.call))
            && let Some(queued) = self.queued.remove(next)
        {
            let cx = self.cx;
            let key = queued.call.key.clone();
            self.has_begun = true;
            self.running.insert(queued.number, queued.call);
            self.futures.push(Box::pin(async move {
                if !cx.journal.admit().await {
                    return (queued.number, None);
                }
                let call = cx.call_to_its_end(&key, queued.target, queued.arguments);
                (queued.number, Some(call.await))
            }));
        }
    }

    /// A serial server takes no call while one has a question open, and that question is put only
    /// once no call is running. So the second of two calls must wait here, and not at the server.
    fn may_start(&self, call: &Call) -> bool {
        let waiting = self.waiting.values().map(|(call, _)| call);
        let mut open = self.running.values().chain(waiting);
        call.serial_server.is_none() || open.all(|other| other.serial_server != call.serial_server)
    }

    /// Takes a call out of `running`.
    fn note_outcome(&mut self, number: usize, outcome: Option<Outcome>) {
        let Some((call, outcome)) = self.running.remove(&number).zip(outcome) else {
            return;
        };
        if let Some(waits) = outcome.waits() {
            self.waiting.insert(number, (call, waits.clone()));
            return;
        }

        let journal = &self.cx.journal;
        let position = match (journal.state(&call.key), &outcome) {
            (State::Ended(position, recorded), _) => {
                if let Recorded::Lost(cause) = &*recorded {
                    self.lost.get_or_insert_with(|| cause.clone());
                }
                position
            }
            // The journal leaves out an error after which a call could be repeated, but the script
            // is about to act on it.
            (_, Outcome::Failed(error)) => journal.end(&call.key, error.into()),
            _ => return,
        };
        self.ended.insert(position, (number, outcome));
    }
}

fn cannot_resume(cause: &str) -> Stop {
    Stop::Failed(format!("it cannot be resumed: {cause}").into())
}

/// Adds to `target` what holds only for the calls of a script. A refusal is then recorded as the
/// call's result, and so is the same in a replay.
fn guarded(target: Target, is_script: bool) -> Target {
    let inner = target.callee;
    let callee = move |arguments, cx: Context| -> BoxFuture<'static, Outcome> {
        let inner = inner.clone();
        Box::pin(async move {
            if is_script {
                let message = "a script cannot run another script";
                return Outcome::Failed(ToolError::of(ErrorKind::Declined, message));
            }
            if let Some(budget) = &cx.delegation.call_budget
                && let Err(error) = budget.count_call(&cx.journal).await
            {
                return Outcome::Failed(error);
            }
            inner(arguments, cx).await
        })
    };
    Target {
        callee: Arc::new(callee),
        ..target
    }
}

fn reply_of(outcome: Outcome) -> Reply {
    match outcome.into_result() {
        Ok(output) => match output.structured_json() {
            Some(json) if output.structured().is_some() || output.text() == json => {
                Reply::Json(json)
            }
            // A server may send `null` to say that it has no structured content.
            _ => Reply::Text(output.text()),
        },
        Err(error) => Reply::Error {
            kind: to_value(&error.kind()).as_str().unwrap_or_default().into(),
            message: error.message().to_owned(),
        },
    }
}
