//! What the entries of a journal add up to, arranged for the lookups of a replay.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use hashlink::LinkedHashMap;
use jiff::Timestamp;
use serde_json::Value;

use super::Waits;
use super::entry::{
    Arrival, Entry, Fact, Import, Listener, Question, Recorded, RecordedError, Sleep, Work,
};
use super::remote_work::RemoteWork;
use crate::tool::{Answer, ErrorKind};

#[derive(Default)]
pub(super) struct Index {
    /// The number of entries, which is the position of the next.
    pub(super) length: u64,
    pub(super) salt: Option<String>,
    /// By the path of each call.
    pub(super) calls: HashMap<String, CallRecord>,
    /// By the id of their request, each with the name of whoever gave it.
    pub(super) answers: HashMap<String, Vec<(Answer, Option<String>)>>,
    /// By their tokens.
    pub(super) listeners: HashMap<String, Listener>,
    /// By the names of their signals.
    arrivals: HashMap<String, Vec<Arrival>>,
}

#[derive(Default)]
pub(super) struct CallRecord {
    /// By their keys, in the order in which they began.
    pub(super) operations: LinkedHashMap<String, Operation>,
    /// The questions whose answers no run has taken or skipped, by their ids.
    pub(super) untaken: LinkedHashMap<String, Question>,
    /// Each with its key.
    pub(super) sleeps: VecDeque<(String, Sleep)>,
    /// The answers that have been skipped since one was last taken.
    pub(super) skips: usize,
    /// The names of the steps whose undos have not run, by their keys.
    pub(super) undos: LinkedHashMap<String, String>,
    /// The keys of the steps whose undos have run.
    pub(super) undone: HashSet<String>,
    pub(super) undo_errors: Vec<String>,
    /// By the name of the tool that left it.
    pub(super) remote: HashMap<String, RemoteWork>,
    pub(super) unwinding: Option<RecordedError>,
    pub(super) imports: Vec<Import>,
    pub(super) turns: u32,
    pub(super) tokens: [u64; 4],
}

#[derive(Default)]
pub(super) struct Operation {
    pub(super) work: Option<Work>,
    pub(super) deadline: Option<Timestamp>,
    pub(super) dropped_after: Option<Duration>,
    pub(super) state: State,
}

/// How far an operation has come.
#[derive(Clone, Default)]
pub(crate) enum State {
    #[default]
    New,
    /// To a later run this means that it was cut off.
    Started,
    Paused(Arc<Value>, Arc<Waits>),
    /// With the position of the entry, by which a replay hands results out in their first order.
    Ended(u64, Arc<Recorded>),
}

pub(super) fn child_path(parent: &str, key: &str) -> String {
    format!("{parent}/{key}")
}

impl Index {
    pub(super) fn apply(&mut self, entry: Entry) {
        let position = self.length;
        self.length += 1;
        match entry.fact {
            Fact::Begun { salt } => self.salt = Some(salt),
            Fact::Answered { answer, by } => self
                .answers
                .entry(answer.id().to_owned())
                .or_default()
                .push((answer, by)),
            Fact::Listening(listener) => {
                self.listeners.insert(listener.token.clone(), listener);
            }
            Fact::Signalled(arrival) => self
                .arrivals
                .entry(arrival.name.clone())
                .or_default()
                .push(arrival),
            Fact::Discarded { name, token } => {
                if let Some(arrivals) = self.arrivals.get_mut(&name)
                    && let Some(first) = arrivals
                        .iter()
                        .position(|arrival| arrival.is_for(&name, &token))
                {
                    arrivals.remove(first);
                }
            }
            fact => self
                .calls
                .entry(entry.call)
                .or_default()
                .apply(fact, position),
        }
    }

    pub(super) fn operation(&self, call: &str, key: &str) -> Option<&Operation> {
        self.calls.get(call)?.operations.get(key)
    }

    /// The value that counts for a signal, which is the first.
    pub(super) fn arrival(&self, name: &str, token: &str) -> Option<&Arrival> {
        self.arrivals
            .get(name)?
            .iter()
            .find(|arrival| arrival.is_for(name, token))
    }

    pub(super) fn has_answered(&self, waits: &Waits) -> bool {
        waits
            .requests
            .iter()
            .any(|request| self.answers.get(request.id()).map_or(0, Vec::len) > request.attempt)
    }

    /// Whether something that a call waits for has happened.
    pub(super) fn is_due(&self, waits: &Waits, now: Timestamp) -> bool {
        waits.task.is_some()
            || waits.deadline().is_some_and(|deadline| deadline <= now)
            || self.has_answered(waits)
            || waits
                .signals
                .iter()
                .any(|signal| self.arrival(&signal.name, &signal.token).is_some())
    }

    /// Whether a call, or one that it has left unfinished, has undos to run or remote work to
    /// release.
    pub(super) fn needs_cleanup(&self, call: &str) -> bool {
        self.calls
            .get(call)
            .is_some_and(|record| !record.undos.is_empty() || !record.remote.is_empty())
            || !self.calls_to_clean_up(call).is_empty()
    }

    /// The keys of the unfinished calls of `call` that need cleanup, in the order in which they
    /// began.
    pub(super) fn calls_to_clean_up(&self, call: &str) -> Vec<String> {
        let Some(record) = self.calls.get(call) else {
            return Vec::new();
        };
        let operations = record.operations.iter();
        let unfinished = operations
            .filter(|(_, operation)| matches!(operation.state, State::Started | State::Paused(..)));
        unfinished
            .map(|(key, _)| key)
            .filter(|key| self.needs_cleanup(&child_path(call, key)))
            .cloned()
            .collect()
    }

    /// The record of `call`, and those of all the calls within it.
    pub(super) fn subtree(&self, call: &str) -> impl Iterator<Item = &CallRecord> {
        let is_within = move |path: &str| {
            path.strip_prefix(call)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.calls
            .iter()
            .filter(move |(path, _)| is_within(path))
            .map(|(_, record)| record)
    }
}

impl CallRecord {
    fn operation(&mut self, key: String) -> &mut Operation {
        if !self.operations.contains_key(&key) {
            self.operations.insert(key.clone(), Operation::default());
        }
        &mut self.operations[&key]
    }

    pub(super) fn spend(&mut self, turns: u32, tokens: [u64; 4]) {
        self.turns = self.turns.saturating_add(turns);
        for (total, more) in self.tokens.iter_mut().zip(tokens) {
            *total = total.saturating_add(more);
        }
    }

    fn apply(&mut self, fact: Fact, position: u64) {
        match fact {
            Fact::Started { key, work } => {
                if let Work::Step {
                    name,
                    has_undo: true,
                } = &work
                {
                    self.undos.insert(key.clone(), name.clone());
                }
                let operation = self.operation(key);
                operation.work.get_or_insert(work);
                operation.state = State::Started;
            }
            Fact::Withdrawn { key } => {
                self.undos.remove(&key);
                self.operations.remove(&key);
            }
            Fact::Paused {
                key,
                arguments,
                waits,
            } => self.operation(key).state = State::Paused(arguments, waits),
            Fact::Ended { key, result } => {
                if let Some(id) = Question::id_in(&key) {
                    self.untaken.remove(id);
                    self.skips = 0;
                }
                // A step whose outcome is unknown stays, so that its missing undo is reported.
                if matches!(&*result, Recorded::Error(error) if error.kind != ErrorKind::OutcomeUnknown)
                {
                    self.undos.remove(&key);
                }
                self.operation(key).state = State::Ended(position, result);
            }
            Fact::Timer {
                key,
                deadline,
                sleep,
            } => {
                self.sleeps.extend(sleep.map(|sleep| (key.clone(), sleep)));
                self.operation(key).deadline = Some(deadline);
            }
            Fact::Dropped { key, after } => self.operation(key).dropped_after = Some(after),
            Fact::Asked(question) => {
                self.operation(Question::key(&question.id)).deadline = question.expires_at;
                self.untaken.insert(question.id.clone(), question);
            }
            Fact::Skipped { id } => {
                self.untaken.remove(&id);
                self.skips += 1;
            }
            Fact::Remote {
                tool,
                work: Some(work),
            } => {
                self.remote.insert(tool, work);
            }
            Fact::Remote { tool, work: None } => {
                self.remote.remove(&tool);
            }
            Fact::Spent { turns, tokens } => self.spend(turns, tokens),
            Fact::Unwinding(error) => self.unwinding = Some(error),
            Fact::Undone { key, error } => {
                self.undos.remove(&key);
                self.undone.insert(key);
                self.undo_errors.extend(error);
            }
            Fact::Imported(import) => self.imports.push(import),
            Fact::Begun { .. }
            | Fact::Answered { .. }
            | Fact::Listening(_)
            | Fact::Signalled(_)
            | Fact::Discarded { .. } => {}
        }
    }
}
