//! Reads the suspensions of format version 1, which had answers by position and a memo in place of
//! a journal.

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
use crate::tool::{Answer, ErrorKind, Output, Request};

/// The most orders of their keys in which the arguments of one call are looked for.
const MAX_ORDERS: usize = 5040;
/// The most bytes that are hashed in that search.
const MAX_HASHED: usize = 64 * 1024 * 1024;

#[derive(Deserialize)]
pub(crate) struct Suspension {
    request: Request,
    #[serde(default)]
    more: Vec<Request>,
    #[serde(default)]
    answers: Vec<Answer>,
    #[serde(default)]
    memo: Option<Memo>,
    salt: String,
    asked: usize,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Memo {
    /// The calls of a handler, each under the hash of its name and arguments.
    Calls(Vec<(String, Call)>),
    /// The handler of a sub-agent, and its artifacts, which a replay makes again.
    Member(Option<Box<Suspension>>, serde::de::IgnoredAny),
    Mcp(RemoteWork),
    Peer(PeerTask),
    Run(Value),
}

#[derive(Deserialize)]
enum Call {
    Done(Output),
    Failed(ErrorKind, String),
    Waiting(Box<Suspension>),
}

#[derive(Default)]
struct Importer {
    entries: Vec<Entry>,
    /// By the id of their request. Each level that a question passed through kept its answers, the
    /// outermost in full.
    answers: HashMap<String, Vec<Answer>>,
}

impl Suspension {
    /// Its open questions, and the journal that stands for the rest.
    pub(crate) fn import(self) -> (Waits, Vec<Entry>) {
        let mut importer = Importer::default();
        let waits = importer.add(self, "", 0);
        let answers = importer.answers.into_values().flatten();
        importer
            .entries
            .extend(answers.map(|answer| Entry::root(Fact::Answered { answer, by: None })));
        (waits, importer.entries)
    }
}

impl Importer {
    fn push(&mut self, call: &str, fact: Fact) {
        self.entries.push(Entry {
            call: call.to_owned(),
            fact,
        });
    }

    fn add(&mut self, suspension: Suspension, call: &str, offset: usize) -> Waits {
        let Suspension {
            request,
            more,
            answers,
            memo,
            salt,
            asked,
        } = suspension;
        let mut requests: Vec<_> = std::iter::once(request).chain(more).collect();
        for request in &mut requests {
            request.attempt = answers
                .iter()
                .filter(|answer| answer.id() == request.id())
                .count();
        }
        let mut by_id: HashMap<_, Vec<_>> = HashMap::new();
        for answer in answers {
            by_id
                .entry(answer.id().to_owned())
                .or_default()
                .push(answer);
        }
        for (id, given) in by_id {
            self.answers.entry(id).or_insert(given);
        }

        let mut own = requests.clone();
        let mut run = None;
        match memo {
            None | Some(Memo::Member(None, _)) => {}
            Some(Memo::Calls(calls)) => {
                for (number, (hash, made)) in calls.into_iter().enumerate() {
                    let waits = self.add_call(call, format!("imported#{number}"), hash, made);
                    own.retain(|request| {
                        waits
                            .requests
                            .iter()
                            .all(|nested| nested.id() != request.id())
                    });
                }
            }
            Some(Memo::Member(Some(handler), _)) => {
                self.add(*handler, call, offset + asked);
                own.clear();
            }
            Some(Memo::Mcp(work)) => self.push(
                call,
                Fact::Remote {
                    tool: String::new(),
                    work: Some(work),
                },
            ),
            Some(Memo::Peer(task)) => {
                self.push(
                    call,
                    Fact::Remote {
                        tool: String::new(),
                        work: Some(RemoteWork::Peer(task)),
                    },
                );
            }
            Some(Memo::Run(pending)) => {
                run = Some(Arc::new(pending));
                own.clear();
            }
        }
        self.push(
            call,
            Fact::Imported(Import {
                salt,
                offset,
                asked,
                run,
            }),
        );
        for request in own {
            self.push(call, Fact::Asked(Question::new(&request, None)));
        }
        Waits {
            requests,
            ..Waits::default()
        }
    }

    fn add_call(&mut self, parent: &str, key: String, hash: String, made: Call) -> Waits {
        self.push(
            parent,
            Fact::Started {
                key: key.clone(),
                work: Work::Imported { hash },
            },
        );
        let result = match made {
            Call::Done(output) => Recorded::Output(output),
            Call::Failed(kind, message) => Recorded::Error(RecordedError {
                kind,
                message,
                output: None,
            }),
            Call::Waiting(suspension) => {
                let waits = self.add(*suspension, &child_path(parent, &key), 0);
                self.push(
                    parent,
                    Fact::Paused {
                        key,
                        arguments: Arc::default(),
                        waits: Arc::new(waits.clone()),
                    },
                );
                return waits;
            }
        };
        self.push(
            parent,
            Fact::Ended {
                key,
                result: Arc::new(result),
            },
        );
        Waits::default()
    }
}

impl Journal {
    fn imports(&self) -> Vec<Import> {
        self.log()
            .index()
            .calls
            .get(&self.0.path)
            .map(|record| record.imports.clone())
            .unwrap_or_default()
    }

    /// The id that version 1 gave `request` as the question of this number, if it was asked then.
    pub(crate) fn imported_question(&self, number: usize, request: &Request) -> Option<String> {
        self.imports().into_iter().find_map(|import| {
            let number = number
                .checked_sub(import.offset)
                .filter(|number| *number <= import.asked)?;
            let identity = format!("{number} {:?} {}", request.kind(), request.prompt());
            let id = fingerprint(&[import.salt.as_bytes(), identity.as_bytes()], 12);
            (self.has_operation(&Question::key(&id)) || !self.answers(&id).is_empty()).then_some(id)
        })
    }

    /// The pending run of the model loop that version 1 kept for this call.
    pub(crate) fn imported_run(&self) -> Option<Arc<Value>> {
        self.imports().into_iter().find_map(|import| import.run)
    }

    /// The keys and the hashes of the calls from version 1 that this run has not come to.
    fn imported_calls(&self) -> Vec<(String, String)> {
        if self.imports().is_empty() {
            return Vec::new();
        }
        let unreached: Vec<_> = self.run().unreached.iter().cloned().collect();
        let index = self.log().index();
        let with_hash = |key: String| match &index.operation(&self.0.path, &key)?.work {
            Some(Work::Imported { hash }) => Some((key, hash.clone())),
            _ => None,
        };
        unreached.into_iter().filter_map(with_hash).collect()
    }

    /// The journal of the one call that version 1 made for this one. The bridge now is that call
    /// itself.
    pub(crate) fn imported_child(&self) -> Option<Self> {
        let (key, _) = self.imported_calls().into_iter().next()?;
        let child = self.child(&key);
        if let Some(error) = &self.run().interruption {
            child.interrupt(crate::tool::ToolError::of(error.kind(), error.message()));
        }
        Some(child)
    }

    /// The key under which version 1 remembered this call. It hashed the arguments with their keys
    /// in the order of that run, so the other orders are tried too, and `arguments` is left in the
    /// one that matches.
    pub(super) fn imported_call(&self, name: &str, arguments: &mut Value) -> Option<String> {
        let calls = self.imported_calls();
        if calls.is_empty() {
            return None;
        }
        let mut candidate = arguments.clone();
        // Large arguments get fewer tries, which bounds the hashing.
        for number in 0..(MAX_HASHED / to_json(arguments).len()).clamp(1, MAX_ORDERS) {
            candidate.clone_from(arguments);
            if reorder(&mut candidate, number) > 0 {
                break;
            }
            let hash = fingerprint(&[name.as_bytes(), to_json(&candidate).as_bytes()], 16);
            if let Some((key, _)) = calls.iter().find(|(_, known)| *known == hash) {
                *arguments = candidate;
                return Some(key.clone());
            }
        }
        None
    }
}

/// Puts the keys of every object in `value` into the order that `number` stands for, where 0 is the
/// order they have. Each choice of the next key uses up one digit of the number. What is left is
/// above 0 once the orders have run out.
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
        Value::Array(items) => items
            .iter_mut()
            .fold(number, |number, item| reorder(item, number)),
        _ => number,
    }
}
