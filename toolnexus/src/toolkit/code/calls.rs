//! Runs a script, and makes its calls as nested calls, so that a replay repeats none of them.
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
use serde::Deserialize as _;
use serde_json::Value;

use super::is_for_scripts;
use super::report::Report;
use crate::support::ids::fingerprint;
use crate::support::json::{to_json, to_value};
use crate::support::script::{self, Program, Readings, Reply, Script};
use crate::tool::journal::{Recorded, State, Target, Tools as _, Waits};
use crate::tool::{Context, ErrorKind, Hint, Outcome, Output, Source, ToolError};
use crate::toolkit::Toolkit;

const SEED_BYTES: usize = 16;
/// The length of the hash of a call's name and arguments, in its key.
const KEY_HASH_BYTES: usize = 8;

/// Runs `code` as the call `cx` of `run_code`.
pub(super) async fn run(code: String, mut cx: Context) -> Result<Output, ToolError> {
    let toolkit = cx.delegation.toolkit.take();
    let toolkit = toolkit.ok_or("a script has no tools unless it is called through its toolkit")?;
    let toolkit = toolkit.seen_by(cx.caller()).into_owned().for_model();
    let prefix = format!("{}:", cx.journal.next_key("script".into()));

    let mut script = start(&code, &prefix, &toolkit, &cx)?;
    let mut calls = Calls {
        cx: &cx,
        toolkit,
        prefix,
        queued: VecDeque::new(),
        running: FuturesUnordered::new(),
        running_keys: BTreeMap::new(),
        waiting: BTreeMap::new(),
        ended: BTreeMap::new(),
        report: Report::new(code),
    };

    let mut reply = None;
    let mut step_number = 0;
    loop {
        step_number += 1;
        match calls.step(&mut script, step_number, reply).await {
            script::State::Waiting(new) => new.into_iter().for_each(|call| calls.add(call)),
            script::State::Returned { value, unhandled } => {
                calls.check_replay()?;
                return Ok(calls.report.output(value, &unhandled, &script.log()));
            }
            script::State::Failed(failure) => {
                calls.finish_running().await;
                return Err(calls.report.error(&failure, &script.log()));
            }
        }
        reply = Some(calls.next_reply().await?);
    }
}

fn start(code: &str, prefix: &str, toolkit: &Toolkit, cx: &Context) -> Result<Script, ToolError> {
    let not_started = |cause| {
        let message = format!("the script could not be started: {cause}");
        ToolError::of(ErrorKind::Unavailable, message)
    };
    let caller = cx.caller().account_name();
    let slots = toolkit.shared.script_slots.account(caller.clone());
    // A refusal would leave the work of a script that is being resumed half done.
    let slot = match cx.journal.first_unreached(prefix) {
        Some(_) => slots.overdraw(1),
        None => (slots.try_reserve(1)).map_err(|refusal| not_started(refusal.message))?,
    };

    let view = toolkit.clone();
    let tool_names = move || {
        let catalog = view.catalog();
        let specs = catalog.model_specs().filter(|spec| is_for_scripts(spec));
        specs.map(|spec| spec.name().to_owned()).collect()
    };
    let program = Program {
        code: code.to_owned(),
        tool_names: Box::new(tool_names),
        seed: cx.journal.derive(prefix, SEED_BYTES),
        clock: cx.journal.log().clock(),
    };
    let memory = toolkit.memory().account(caller);
    Script::start(program, &toolkit.settings().limits, memory, slot).map_err(not_started)
}

/// The calls of one run of a script that it has no result for. Each is in one of four collections,
/// by how far it has come.
struct Calls<'a> {
    cx: &'a Context,
    toolkit: Toolkit,
    /// What the keys of this script start with. Several scripts may share one journal.
    prefix: String,
    queued: VecDeque<Queued>,
    /// An outcome of `None` means that the journal has let the call begin only in a later run.
    running: FuturesUnordered<BoxFuture<'a, (Call, Option<Outcome>)>>,
    /// The key of each call in `running`, by its number.
    running_keys: BTreeMap<usize, String>,
    /// What each call that has suspended waits for, by its number.
    waiting: BTreeMap<usize, Waits>,
    /// The number and the outcome of each call that has ended, by its position in the journal.
    ended: BTreeMap<u64, (usize, Outcome)>,
    report: Report,
}

struct Call {
    number: usize,
    key: String,
    name: String,
    is_read_only: bool,
}

struct Queued {
    call: Call,
    target: Target,
    arguments: Value,
}

impl Calls<'_> {
    /// Runs one step of the script while the calls in flight go on, and records the times that it
    /// reads. They stand in the journal before any call that could depend on them.
    async fn step(
        &mut self,
        script: &mut Script,
        step_number: usize,
        reply: Option<(usize, Reply)>,
    ) -> script::State {
        let journal = &self.cx.journal;
        let key = format!("{}time:{step_number}", self.prefix);
        let recorded = match journal.reach(&key) {
            State::Ended(_, recorded) => recorded.to_value().ok(),
            _ => None,
        };
        let readings = recorded.as_ref().map(Readings::deserialize);
        let readings = readings.and_then(Result::ok).unwrap_or_default();

        let mut stepping = pin!(script.step(reply, readings));
        let step = loop {
            tokio::select! {
                step = &mut stepping => break step,
                Some((call, outcome)) = self.running.next() => self.note_outcome(call, outcome),
            }
        };
        if recorded.is_none() && !step.readings.is_empty() {
            journal.end(&key, Recorded::Value(to_value(&step.readings)));
        }
        step.state
    }

    /// Takes a call that the script has made: from the journal if it has ended, or into the queue.
    fn add(&mut self, call: script::Call) {
        let script::Call {
            number,
            mut name,
            mut arguments,
        } = call;
        let json = to_json(&arguments);
        let hash = fingerprint(&[name.as_bytes(), json.as_bytes()], KEY_HASH_BYTES);
        let key = format!("{}call:{number}:{hash}", self.prefix);

        self.toolkit.unwrap_call(&mut name, &mut arguments);
        let tool = self.toolkit.get(&name);
        let spec = tool.as_ref().map(|tool| tool.spec());
        let call = Call {
            number,
            key,
            name,
            is_read_only: spec.is_some_and(|spec| spec.hint(Hint::ReadOnly) == Some(true)),
        };

        let journal = &self.cx.journal;
        let state = journal.reach(&call.key);
        if let State::Ended(position, recorded) = state {
            if let Recorded::Lost(message) = &*recorded {
                // The first run got a result, so the script must not see this as the tool's error.
                journal.interrupt(ToolError::new(message));
            }
            return self.note_end(&call, position, recorded.to_outcome());
        }

        let is_script = spec.is_some_and(|spec| spec.source() == Source::Code);
        let target = guarded(self.toolkit.target(&call.name), is_script);
        if !matches!(state, State::New) {
            journal.keep_callee(&call.key, &target, &arguments);
        }
        self.queued.push_back(Queued {
            call,
            target,
            arguments,
        });
    }

    /// Makes calls until one has a result for the script. Fails if the run has to stop instead,
    /// as it does once every call that is left waits for someone.
    async fn next_reply(&mut self) -> Result<(usize, Reply), ToolError> {
        loop {
            if let Some((number, outcome)) = self.take_next_ended() {
                return Ok((number, reply_of(outcome)));
            }
            // New work begins only after the recorded results have been replayed.
            if self.ended.is_empty() {
                self.check_replay()?;
                self.start_queued();
            }
            let Some((call, outcome)) = self.running.next().await else {
                break;
            };
            self.note_outcome(call, outcome);
        }

        let journal = &self.cx.journal;
        if !journal.may_proceed() {
            return Err(journal.defer().await);
        }
        let mut all_waits = Waits::default();
        self.waiting.values().for_each(|waits| all_waits.add(waits));
        Err(journal.open(&all_waits).into())
    }

    /// Takes the result that is next in the journal, unless its call has yet to return. A call
    /// returns only once its result is committed.
    fn take_next_ended(&mut self) -> Option<(usize, Outcome)> {
        let next = self.ended.first_entry()?;
        let is_earlier = |key: &String| match self.cx.journal.state(key) {
            State::Ended(position, _) => position < *next.key(),
            _ => false,
        };
        if self.running_keys.values().any(is_earlier) {
            return None;
        }
        Some(next.remove())
    }

    /// Fails if the script has had every recorded result, and has not done all that it did before.
    fn check_replay(&self) -> Result<(), ToolError> {
        match self.cx.journal.first_unreached(&self.prefix) {
            Some(what) => Err(self.report.divergence(&what)),
            None => Ok(()),
        }
    }

    fn start_queued(&mut self) {
        let limit = self.toolkit.settings().limits.script_parallel_calls.max(1);
        while self.running.len() < limit
            && let Some(queued) = self.queued.pop_front()
        {
            let Queued {
                call,
                target,
                arguments,
            } = queued;
            self.running_keys.insert(call.number, call.key.clone());
            let cx = self.cx;
            self.running.push(Box::pin(async move {
                if !cx.journal.admit().await {
                    return (call, None);
                }
                let outcome = cx.call_to_its_end(&call.key, target, arguments).await;
                (call, Some(outcome))
            }));
        }
    }

    /// Lets the calls in flight of a script that has failed end, so that none is cut off.
    async fn finish_running(&mut self) {
        while let Some((call, outcome)) = self.running.next().await {
            self.note_outcome(call, outcome);
        }
    }

    /// Takes a call that has left `running`.
    fn note_outcome(&mut self, call: Call, outcome: Option<Outcome>) {
        self.running_keys.remove(&call.number);
        let Some(outcome) = outcome else { return };
        if let Some(waits) = outcome.waits() {
            self.waiting.insert(call.number, waits.clone());
            return;
        }

        let journal = &self.cx.journal;
        let position = match (journal.state(&call.key), &outcome) {
            (State::Ended(position, _), _) => position,
            // The journal leaves out an error after which a call could be repeated, but the script
            // is about to act on it.
            (_, Outcome::Failed(error)) => journal.end(&call.key, error.into()),
            _ => return,
        };
        self.note_end(&call, position, outcome);
    }

    fn note_end(&mut self, call: &Call, position: u64, outcome: Outcome) {
        if !call.is_read_only {
            self.report.note_call(&call.name, &outcome);
        }
        self.ended.insert(position, (call.number, outcome));
    }
}

/// Adds to `target` what holds only for the calls of a script. A refusal is then recorded as the
/// call's result, and so is the same in a replay.
fn guarded(target: Target, is_script: bool) -> Target {
    let inner = target.callee;
    let callee = move |arguments, cx: Context| -> BoxFuture<'static, Outcome> {
        let inner = inner.clone();
        Box::pin(async move {
            if is_script {
                return Outcome::Failed("a script cannot run another script".into());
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
        Ok(output) if output.structured().is_some() => Reply::Json(output.text()),
        Ok(output) => Reply::Text(output.text()),
        Err(error) => Reply::Error {
            kind: to_value(&error.kind()).as_str().unwrap_or_default().into(),
            message: error.message().to_owned(),
        },
    }
}
