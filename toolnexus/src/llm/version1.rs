//! Reads the runs that format version 1 kept: a `Pending`, and the checkpoint of a task.
//!
//! Neither had a journal. The run's last turn becomes the first of one, and what came before stays
//! in the transcript.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::input::Beginning;
use super::pending::{self, Paused};
use super::record::{Opening, Record, RecordedTurn, call_key};
use super::store::Key;
use super::{Message, Role, ToolCall, ToolResult, Usage};
use crate::tool::Suspension;
use crate::tool::journal::{Fact, Journal, Waits, Work};

#[derive(Deserialize)]
struct Pending {
    conversation: Option<Key>,
    first: Job,
    others: Vec<Job>,
    messages: Vec<Message>,
    tally: Tally,
}

#[derive(Deserialize)]
struct Checkpoint {
    /// The messages of the latest turn.
    turn: Vec<Message>,
    open: Vec<Job>,
    tally: Tally,
}

/// A call that had no result.
#[derive(Deserialize)]
struct Job {
    call: ToolCall,
    suspension: Option<Suspension>,
    /// It had not run since it was suspended.
    waiting: bool,
}

#[derive(Deserialize)]
struct Tally {
    turns: u32,
    usage: Usage,
    call_ids: Vec<String>,
    #[serde(default)]
    retired: Vec<(ToolCall, ToolResult)>,
}

/// Either of the two.
pub(super) struct Run {
    /// The model's last reply, and the messages after it.
    turn: Vec<Message>,
    open: Vec<Job>,
    tally: Tally,
    prompt: Option<Message>,
}

fn unreadable(error: serde_json::Error) -> String {
    format!("a run of format version 1 cannot be read: {error}")
}

impl TryFrom<Value> for pending::Pending {
    type Error = String;

    fn try_from(stored: Value) -> Result<Self, String> {
        let is_version1 = stored.get("tally").is_some();
        let paused = if is_version1 {
            upgrade_pending(&stored)?
        } else {
            Paused::deserialize(stored).map_err(|error| error.to_string())?
        };
        Ok(Self(Box::new(paused)))
    }
}

/// Converts a `Pending` of version 1 to the current format.
fn upgrade_pending(stored: &Value) -> Result<Paused, String> {
    let mut beginning = Beginning {
        conversation: None,
        history: Vec::new(),
        prompt: None,
        resumed: None,
    };
    let run = Run::of_pending(stored, &mut beginning)?;
    let record = Record(Journal::default());
    run.write_usage(&record);
    let waits = run.write_turn(&record, |_| false);
    if waits.requests.is_empty() {
        return Err("a pending run has at least one request".into());
    }
    let suspension = Suspension::new(waits, record.0.log().entries());
    Ok(Paused {
        conversation: beginning.conversation,
        history: beginning.history,
        prompt: None,
        suspension,
    })
}

/// The messages from the model's last reply on.
fn last_turn(messages: &[Message]) -> Vec<Message> {
    let reply = messages
        .iter()
        .rposition(|message| message.role == Role::Assistant);
    reply
        .map(|reply| messages[reply..].to_vec())
        .unwrap_or_default()
}

impl Run {
    /// The run of a task or of a member of a team, if version 1 had begun it. A checkpoint is later
    /// than a `Pending`.
    pub(super) fn read(
        pending: Option<&Value>,
        checkpoint: Option<&Value>,
        beginning: &mut Beginning,
    ) -> Result<Option<Self>, String> {
        let pending = pending
            .map(|stored| Self::of_pending(stored, beginning))
            .transpose()?;
        let Some(checkpoint) = checkpoint else {
            return Ok(pending);
        };
        let Checkpoint { turn, open, tally } =
            Checkpoint::deserialize(checkpoint).map_err(unreadable)?;
        let run = Self {
            turn: last_turn(&turn),
            open,
            tally,
            prompt: beginning.prompt.clone(),
        };
        Ok(Some(run).filter(|run| !run.turn.is_empty()))
    }

    fn of_pending(stored: &Value, beginning: &mut Beginning) -> Result<Self, String> {
        let Pending {
            conversation,
            first,
            others,
            messages,
            tally,
        } = Pending::deserialize(stored).map_err(unreadable)?;
        let turn = last_turn(&messages);
        beginning.conversation = conversation;
        beginning.history = messages;
        Ok(Self {
            turn,
            open: std::iter::once(first).chain(others).collect(),
            tally,
            prompt: None,
        })
    }

    /// Records the turns and the tokens that the run had used.
    pub(super) fn write_usage(&self, record: &Record) {
        record.spend(self.tally.turns, self.tally.usage);
    }

    /// Records the run's last turn as the first turn of its journal, and returns what the calls of
    /// that turn wait for.
    pub(super) fn write_turn(
        &self,
        record: &Record,
        is_repeatable: impl Fn(&ToolCall) -> bool,
    ) -> Waits {
        let journal = &record.0;
        let mut waits = Waits::default();
        let Some(message) = self.turn.first() else {
            return waits;
        };
        let is_earlier = |id: &&String| message.calls().all(|call| call.id != **id);
        let call_ids = self
            .tally
            .call_ids
            .iter()
            .filter(is_earlier)
            .cloned()
            .collect();
        record.add_reply(
            1,
            &RecordedTurn {
                message: message.clone(),
                cut_off: false,
                dropped: Vec::new(),
                summary: None,
            },
        );
        for (position, call) in message.calls().enumerate() {
            let key = call_key(1, position);
            // A call that may have run, and must not run twice, keeps the stand-in result that says
            // so.
            let job = self.open.iter().find(|job| job.call.id == call.id);
            let Some(job) = job.filter(|job| job.waiting || is_repeatable(call)) else {
                let result = self
                    .turn
                    .iter()
                    .flat_map(Message::results)
                    .find(|result| result.id == call.id);
                record.set_result(
                    &key,
                    &result
                        .cloned()
                        .unwrap_or_else(|| super::transcript::interrupted(call)),
                );
                continue;
            };
            let work = Work::Call {
                name: call.name.clone(),
                arguments: String::new(),
                is_repeatable: false,
            };
            journal.append(Fact::Started {
                key: key.clone(),
                work,
            });
            let Some(suspension) = &job.suspension else {
                continue;
            };
            journal.graft(&key, suspension.journal());
            if job.waiting {
                waits.add(suspension.waits());
                journal.append(Fact::Paused {
                    key,
                    arguments: Arc::default(),
                    waits: Arc::new(suspension.waits().clone()),
                });
            }
        }
        // It comes last, since it marks the import as done.
        record.set_opening(&Opening {
            call_ids,
            retired: self.tally.retired.clone(),
            prompt: self.prompt.clone(),
        });
        waits
    }
}
