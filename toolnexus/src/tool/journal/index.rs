//! The state that the entries of a journal add up to, arranged for the lookups of a replay.
//!
//! The index is never stored. It is rebuilt by applying each entry in order, so its layout is free
//! to change.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use hashlink::LinkedHashMap;
use jiff::Timestamp;
use serde_json::Value;

use super::entry::{
    Arrival, Entry, Fact, Import, Listener, Question, Recorded, RecordedError, Sleep, Work,
};
use super::remote_work::RemoteWork;
use super::{SpendingByModel, Waits};
use crate::tool::{Answer, ErrorKind, RequestKind};

/// The state of one outermost call and of all its nested calls.
#[derive(Default)]
pub(super) struct Index {
    /// The number of entries, which is also the position of the next one.
    pub(super) length: u64,
    /// The secret from which ids are derived, once one has been needed.
    pub(super) salt: Option<String>,
    /// The record of each call, by its path.
    pub(super) calls: HashMap<String, CallRecord>,
    /// The answers to each request, by its id. Each comes with the name of whoever gave it.
    pub(super) answers: HashMap<String, Vec<(Answer, Option<String>)>>,
    /// The declared signals, by their tokens.
    pub(super) listeners: HashMap<String, Listener>,
    /// The values that have arrived, oldest first, by the name of their signal.
    arrivals: HashMap<String, Vec<Arrival>>,
    /// What models have used in all calls.
    pub(super) spent: SpendingByModel,
}

/// The state of one call, without that of its nested calls.
#[derive(Default)]
pub(super) struct CallRecord {
    /// The operations by their keys, in the order in which they began.
    pub(super) operations: LinkedHashMap<String, Operation>,
    /// The questions whose answers no run has used or skipped yet, by their ids.
    pub(super) unconsumed: LinkedHashMap<String, Question>,
    /// The ids of the approvals, in the order in which they were asked for.
    pub(super) approvals: Vec<String>,
    /// The sleeps in the order in which they began, each with its key.
    pub(super) sleeps: VecDeque<(String, Sleep)>,
    /// How many answers have been skipped since one was last used.
    pub(super) skipped_answers: usize,
    /// The names of the steps whose undos have not run, by their keys.
    pub(super) pending_undos: LinkedHashMap<String, String>,
    /// The keys of the steps whose undos have run, or have been reported as missed.
    pub(super) undone: HashSet<String>,
    /// A message for each undo that has failed or been missed.
    pub(super) undo_errors: Vec<String>,
    /// The work that is open on servers and peers, by the name of the tool that left it.
    pub(super) remote: HashMap<String, RemoteWork>,
    /// The error with which the call has failed, once its unwinding has begun.
    pub(super) unwinding: Option<RecordedError>,
    pub(super) imports: Vec<Import>,
    /// What models have used in this call.
    pub(super) spent: SpendingByModel,
}

/// A step, a nested call, a timer, a wait for a signal or a question.
#[derive(Default)]
pub(super) struct Operation {
    /// The description of a step or a nested call. Other operations have none.
    pub(super) work: Option<Work>,
    pub(super) deadline: Option<Timestamp>,
    /// How long the operation had been running when the code dropped its future, if it did.
    pub(super) dropped_after: Option<Duration>,
    pub(super) state: State,
}

/// The recorded state of an operation.
#[derive(Clone, Default)]
pub(crate) enum State {
    /// The operation has no recorded start or result.
    #[default]
    New,
    /// The work has begun. If a later run finds this state, the work was cut off.
    Started,
    /// The nested call has suspended, with these arguments and these waits.
    Paused(Arc<Value>, Arc<Waits>),
    /// The operation has this result. The number is the position of its entry, by which a replay
    /// returns results in their original order.
    Ended(u64, Arc<Recorded>),
}

/// Returns the path of the nested call `key` of the call at `parent`.
pub(crate) fn child_path(parent: &str, key: &str) -> String {
    format!("{parent}/{key}")
}

impl Index {
    /// Updates the index with the next entry of the log.
    pub(super) fn apply(&mut self, entry: Entry) {
        let position = self.length;
        self.length += 1;

        match entry.fact {
            Fact::Begun { salt } => self.salt = Some(salt),
            Fact::Answered { answer, by } => {
                let answers = self.answers.entry(answer.id().to_owned()).or_default();
                answers.push((answer, by));
            }
            Fact::Listening(listener) => {
                self.listeners.insert(listener.token.clone(), listener);
            }
            Fact::Signalled(arrival) => {
                let arrivals = self.arrivals.entry(arrival.name.clone()).or_default();
                arrivals.push(arrival);
            }
            Fact::Discarded { name, token } => {
                if let Some(arrivals) = self.arrivals.get_mut(&name)
                    && let Some(first) = arrivals
                        .iter()
                        .position(|arrival| arrival.is_for(&name, &token))
                {
                    arrivals.remove(first);
                }
            }
            fact => {
                if let Fact::Spent(spending) = &fact {
                    self.spent.add(spending);
                }
                let record = self.calls.entry(entry.call).or_default();
                record.apply(fact, position);
            }
        }
    }

    pub(super) fn operation(&self, call: &str, key: &str) -> Option<&Operation> {
        self.calls.get(call)?.operations.get(key)
    }

    /// Returns the value that counts for a signal, which is the first to have arrived.
    pub(super) fn arrival(&self, name: &str, token: &str) -> Option<&Arrival> {
        self.arrivals
            .get(name)?
            .iter()
            .find(|arrival| arrival.is_for(name, token))
    }

    /// Returns true if a request in `waits` has been answered since it was last asked.
    pub(super) fn has_answered(&self, waits: &Waits) -> bool {
        waits.requests.iter().any(|request| {
            let answer_count = self.answers.get(request.id()).map_or(0, Vec::len);
            answer_count > request.attempt
        })
    }

    /// Returns true if something that a call waits for has happened.
    pub(super) fn is_due(&self, waits: &Waits, now: Timestamp) -> bool {
        waits.task.is_some()
            || waits.deadline().is_some_and(|deadline| deadline <= now)
            || self.has_answered(waits)
            || waits
                .signals
                .iter()
                .any(|signal| self.arrival(&signal.name, &signal.token).is_some())
    }

    /// Returns true if `call`, or an unfinished call nested in it, has undos to run or remote work
    /// to release.
    pub(super) fn needs_cleanup(&self, call: &str) -> bool {
        self.calls
            .get(call)
            .is_some_and(|record| !record.pending_undos.is_empty() || !record.remote.is_empty())
            || !self.calls_to_clean_up(call).is_empty()
    }

    /// Returns the keys of the unfinished nested calls of `call` that need cleanup, in the order in
    /// which they began.
    pub(super) fn calls_to_clean_up(&self, call: &str) -> Vec<String> {
        let Some(record) = self.calls.get(call) else {
            return Vec::new();
        };
        record
            .operations
            .iter()
            .filter(|(_, operation)| matches!(operation.state, State::Started | State::Paused(..)))
            .map(|(key, _)| key)
            .filter(|key| self.needs_cleanup(&child_path(call, key)))
            .cloned()
            .collect()
    }

    /// Returns the records of `call` and of all the calls nested in it, at any depth.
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
    /// Returns the operation `key`, and adds it if it is new.
    fn operation(&mut self, key: String) -> &mut Operation {
        // `entry` would move an existing operation to the end of the order.
        if !self.operations.contains_key(&key) {
            self.operations.insert(key.clone(), Operation::default());
        }
        &mut self.operations[&key]
    }

    fn apply(&mut self, fact: Fact, position: u64) {
        match fact {
            Fact::Started { key, work } => self.start(key, work),
            Fact::Withdrawn { key } => {
                self.pending_undos.remove(&key);
                self.operations.remove(&key);
            }
            Fact::Paused {
                key,
                arguments,
                waits,
            } => self.operation(key).state = State::Paused(arguments, waits),
            Fact::Ended { key, result } => self.end(key, position, result),
            Fact::Timer {
                key,
                deadline,
                sleep,
            } => {
                if let Some(sleep) = sleep {
                    self.sleeps.push_back((key.clone(), sleep));
                }
                self.operation(key).deadline = Some(deadline);
            }
            Fact::Dropped { key, after } => self.operation(key).dropped_after = Some(after),
            Fact::Asked(question) => {
                self.operation(Question::key(&question.id)).deadline = question.expires_at;
                if question.kind == RequestKind::Approval {
                    self.approvals.push(question.id.clone());
                }
                self.unconsumed.insert(question.id.clone(), question);
            }
            Fact::Skipped { id } => {
                self.unconsumed.remove(&id);
                self.skipped_answers += 1;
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
            Fact::Spent(spending) => self.spent.add(&spending),
            Fact::Unwinding(error) => self.unwinding = Some(error),
            Fact::Undone { key, error } => {
                self.pending_undos.remove(&key);
                self.undone.insert(key);
                self.undo_errors.extend(error);
            }
            Fact::Imported(import) => self.imports.push(import),
            // `Index::apply` handles these, since they are about the whole log.
            Fact::Begun { .. }
            | Fact::Answered { .. }
            | Fact::Listening(_)
            | Fact::Signalled(_)
            | Fact::Discarded { .. } => {}
        }
    }

    fn start(&mut self, key: String, work: Work) {
        if let Work::Step { name, has_undo } = &work
            && *has_undo
        {
            self.pending_undos.insert(key.clone(), name.clone());
        }

        let operation = self.operation(key);
        operation.work.get_or_insert(work);
        operation.state = State::Started;
    }

    fn end(&mut self, key: String, position: u64, result: Arc<Recorded>) {
        if let Some(id) = Question::id_in(&key) {
            self.unconsumed.remove(id);
            self.skipped_answers = 0;
        }

        // A step that has failed has nothing to undo. If its outcome is unknown, its undo stays
        // pending, so that it is reported as missed.
        if let Recorded::Error(error) = &*result
            && error.kind != ErrorKind::OutcomeUnknown
        {
            self.pending_undos.remove(&key);
        }
        self.operation(key).state = State::Ended(position, result);
    }
}
