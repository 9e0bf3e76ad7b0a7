//! Reads the suspensions of format version 1, and converts them into journals.
//!
//! That format has no journal. It identifies a question by its number in the run, and keeps the
//! results of nested calls in a *memo*. Stored tasks and suspensions may still be in it.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::entry::Import;
use super::index::child_path;
use super::remote_work::{PeerTask, RemoteWork};
use super::{Entry, Fact, Journal, Question, Recorded, RecordedError, Waits, Work};
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::tool::{Answer, ErrorKind, Exposure, Output, Request, ToolError};

/// The most key orders that are tried when matching the arguments of one call. It is 7!, which is
/// every order of an object with seven members.
const MAX_ORDERS: usize = 5040;
/// The most bytes that are hashed when matching the arguments of one call.
const MAX_HASHED_BYTES: usize = 64 * 1024 * 1024;
/// The length of a question's id in format version 1.
const QUESTION_ID_BYTES: usize = 12;
/// The length of the hash of a call's name and arguments in format version 1.
const CALL_HASH_BYTES: usize = 16;

/// A suspension in format version 1.
#[derive(Deserialize)]
pub(crate) struct Suspension {
    request: Request,
    /// The open questions after the first.
    #[serde(default)]
    more: Vec<Request>,
    #[serde(default)]
    answers: Vec<Answer>,
    #[serde(default)]
    memo: Option<Memo>,
    salt: String,
    /// How many questions the run had reached.
    asked: usize,
}

/// The state that a suspended call has saved, which depends on its kind of tool.
#[derive(Deserialize)]
#[serde(untagged)]
enum Memo {
    /// The calls of a handler, each under the hash of its name and arguments.
    Calls(Vec<(String, Call)>),
    /// The handler of a sub-agent, and its artifacts, which a replay makes again.
    Member(Option<Box<Suspension>>, serde::de::IgnoredAny),
    /// The open work of a tool of an MCP server.
    Mcp(RemoteWork),
    /// The open task of a tool of an A2A peer.
    Peer(PeerTask),
    /// A pending run of the model loop.
    Run(Value),
}

/// The state of one nested call of a handler.
#[derive(Deserialize)]
enum Call {
    Done(Output),
    Failed(ErrorKind, String),
    Waiting(Box<Suspension>),
}

/// Builds the entries of a journal from a suspension and those nested in it.
#[derive(Default)]
struct Importer {
    entries: Vec<Entry>,
    /// The answers, by the id of their request. Each level that a question passed through has a
    /// copy, and the outermost copy is complete.
    answers: HashMap<String, Vec<Answer>>,
}

impl Suspension {
    /// Returns the open questions, and a journal with the rest of the suspension.
    pub(crate) fn import(self) -> (Waits, Vec<Entry>) {
        let mut importer = Importer::default();
        let waits = importer.add_suspension(self, "", 0);

        let mut entries = importer.entries;
        for answer in importer.answers.into_values().flatten() {
            entries.push(Entry::root(Fact::Answered { answer, by: None }));
        }
        (waits, entries)
    }
}

impl Importer {
    fn push(&mut self, call: &str, fact: Fact) {
        self.entries.push(Entry::new(call, fact));
    }

    /// Imports the suspension of the call at the path `call`, and returns what it waits for.
    /// `offset` is the number of questions that the call had asked before this suspension's code.
    fn add_suspension(&mut self, suspension: Suspension, call: &str, offset: usize) -> Waits {
        let mut requests = vec![suspension.request];
        requests.extend(suspension.more);
        for request in &mut requests {
            let answers = suspension.answers.iter();
            request.attempt = answers.filter(|answer| answer.id() == request.id()).count();
        }
        self.add_answers(suspension.answers);

        // A request that came from a nested call is recorded there, and not as this call's own.
        let mut own_requests = requests.clone();
        let mut pending_run = None;
        match suspension.memo {
            None | Some(Memo::Member(None, _)) => {}
            Some(Memo::Calls(calls)) => {
                for (number, (hash, state)) in calls.into_iter().enumerate() {
                    let waits = self.add_call(call, format!("imported#{number}"), hash, state);
                    for nested in &waits.requests {
                        own_requests.retain(|request| request.id() != nested.id());
                    }
                }
            }
            Some(Memo::Member(Some(handler), _)) => {
                self.add_suspension(*handler, call, offset + suspension.asked);
                own_requests.clear();
            }
            Some(Memo::Mcp(work)) => self.add_remote_work(call, work),
            Some(Memo::Peer(task)) => self.add_remote_work(call, RemoteWork::Peer(task)),
            Some(Memo::Run(pending)) => {
                pending_run = Some(Arc::new(pending));
                own_requests.clear();
            }
        }

        let import = Import {
            salt: suspension.salt,
            offset,
            asked: suspension.asked,
            run: pending_run,
        };
        self.push(call, Fact::Imported(import));
        for request in own_requests {
            self.push(call, Fact::Asked(Question::new(&request, None)));
        }
        Waits {
            requests,
            ..Waits::default()
        }
    }

    /// Keeps the answers to each request, unless an outer level has given those already.
    fn add_answers(&mut self, answers: Vec<Answer>) {
        let mut by_id: HashMap<_, Vec<_>> = HashMap::new();
        for answer in answers {
            let id = answer.id().to_owned();
            by_id.entry(id).or_default().push(answer);
        }
        for (id, answers) in by_id {
            self.answers.entry(id).or_insert(answers);
        }
    }

    fn add_remote_work(&mut self, call: &str, work: RemoteWork) {
        // Format version 1 does not name the tool.
        let fact = Fact::Remote {
            tool: String::new(),
            work: Some(work),
        };
        self.push(call, fact);
    }

    /// Imports one nested call of the call at `parent`, and returns what it waits for.
    fn add_call(&mut self, parent: &str, key: String, hash: String, state: Call) -> Waits {
        let started = Fact::Started {
            key: key.clone(),
            work: Work::Imported { hash },
        };
        self.push(parent, started);

        let result = match state {
            Call::Done(output) => Recorded::Output(output),
            Call::Failed(kind, message) => Recorded::Error(RecordedError {
                exposure: Exposure::Whole,
                kind,
                message,
                output: None,
            }),
            Call::Waiting(suspension) => {
                let waits = self.add_suspension(*suspension, &child_path(parent, &key), 0);
                let paused = Fact::Paused {
                    key,
                    arguments: Arc::new(Value::Null),
                    waits: Arc::new(waits.clone()),
                };
                self.push(parent, paused);
                return waits;
            }
        };

        let result = Arc::new(result);
        self.push(parent, Fact::Ended { key, result });
        Waits::default()
    }
}

impl Journal {
    fn imports(&self) -> Vec<Import> {
        self.log()
            .index()
            .calls
            .get(self.path())
            .map(|record| record.imports.clone())
            .unwrap_or_default()
    }

    /// Returns the id that format version 1 gave to `request` as the question of this number, if it
    /// was asked in that format.
    pub(crate) fn imported_question(&self, number: usize, request: &Request) -> Option<String> {
        for import in self.imports() {
            let Some(number) = number.checked_sub(import.offset) else {
                continue;
            };
            if number > import.asked {
                continue;
            }

            let identity = format!("{number} {:?} {}", request.kind(), request.prompt());
            let parts = [import.salt.as_bytes(), identity.as_bytes()];
            let id = fingerprint(&parts, QUESTION_ID_BYTES);
            if self.has_operation(&Question::key(&id)) || !self.answers(&id).is_empty() {
                return Some(id);
            }
        }
        None
    }

    /// Returns true if format version 1 has asked `request` as the question that comes next.
    pub(crate) fn has_imported_next(&self, request: &Request) -> bool {
        let number = self.run().question_count + 1;
        self.imported_question(number, request).is_some()
    }

    /// Returns the pending run of the model loop that was imported for this call.
    pub(crate) fn imported_run(&self) -> Option<Arc<Value>> {
        self.imports().into_iter().find_map(|import| import.run)
    }

    /// Returns the key and the hash of each imported call that this run has not reached.
    fn imported_calls(&self) -> Vec<(String, String)> {
        if self.imports().is_empty() {
            return Vec::new();
        }
        let unreached: Vec<_> = self.run().unreached.iter().cloned().collect();
        let index = self.log().index();
        let with_hash = |key: String| match &index.operation(self.path(), &key)?.work {
            Some(Work::Imported { hash }) => Some((key, hash.clone())),
            _ => None,
        };
        unreached.into_iter().filter_map(with_hash).collect()
    }

    /// Returns the journal of this call's one imported nested call.
    ///
    /// It is for the A2A bridge to a tool. Format version 1 has the tool's call nested in the
    /// bridge's, whereas the bridge runs the tool as its own call.
    pub(crate) fn imported_child(&self) -> Option<Self> {
        let (key, _) = self.imported_calls().into_iter().next()?;
        let child = self.child(&key);
        if let Some(error) = &self.run().interruption {
            child.interrupt(ToolError::of(error.kind(), error.message()));
        }
        Some(child)
    }

    /// Returns the key of the imported call with this name and these arguments.
    ///
    /// Format version 1 hashed the arguments with their keys in the order that they had in that
    /// run. So the other orders are tried too, and `arguments` is left in the one that matches.
    pub(super) fn imported_call(&self, name: &str, arguments: &mut Value) -> Option<String> {
        let calls = self.imported_calls();
        if calls.is_empty() {
            return None;
        }

        // Large arguments get fewer tries, which bounds the hashing.
        let max_orders = (MAX_HASHED_BYTES / to_json(arguments).len()).clamp(1, MAX_ORDERS);
        let mut candidate = arguments.clone();
        for order in 0..max_orders {
            candidate.clone_from(arguments);
            let has_tried_every_order = reorder(&mut candidate, order) > 0;
            if has_tried_every_order {
                break;
            }

            let json = to_json(&candidate);
            let hash = fingerprint(&[name.as_bytes(), json.as_bytes()], CALL_HASH_BYTES);
            if let Some((key, _)) = calls.iter().find(|(_, known)| *known == hash) {
                *arguments = candidate;
                return Some(key.clone());
            }
        }
        None
    }
}

/// Puts the keys of every object in `value` into the permutation that `number` encodes, where 0 is
/// their present order.
///
/// `number` is read in a mixed radix, and each choice of the next key uses one digit. Returns the
/// digits that are left, which are above 0 if `number` is past the last permutation.
fn reorder(value: &mut Value, mut number: usize) -> usize {
    match value {
        Value::Object(members) => {
            let mut rest: Vec<_> = std::mem::take(members).into_iter().collect();
            let mut ordered = Map::new();
            while !rest.is_empty() {
                let choices = rest.len();
                let (key, mut member) = rest.remove(number % choices);
                number = reorder(&mut member, number / choices);
                ordered.insert(key, member);
            }
            *members = ordered;
            number
        }
        Value::Array(items) => {
            for item in items {
                number = reorder(item, number);
            }
            number
        }
        _ => number,
    }
}
