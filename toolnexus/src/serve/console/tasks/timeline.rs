//! Turns a task's log into the items of its timeline, a page at a time.
//!
//! The page keeps only its position in the log, so it can go on after a restart, on any replica.

use std::time::Duration;

use serde_json::{Value, json};

use super::journal::JournalView;
use super::listing::summary;
use super::{About, root_call};
use crate::serve::console::host::Visitor;
use crate::support::heap_size::Footprint;
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::tasks::runtime::Refusal;
use crate::tool::Request;

/// A page ends with the batch of events that takes it past either of these.
const PAGE_EVENTS: u64 = 5000;
const PAGE_BYTES: usize = 4 * 1024 * 1024;

/// How long a read waits for the next event of a running task, so that a reply shows as it streams.
const LONG_POLL: Duration = Duration::from_secs(1);

impl Visitor<'_> {
    /// Returns a task's summary, what it waits for, and the next page of its timeline.
    pub(in crate::serve::console) async fn timeline(&self, about: About) -> Result<Value, Refusal> {
        let (mut record, journal) = self.open(&about).await?;
        if about.after == Some(record.version()) && !record.is_idle() {
            let store = &self.host.runtime.store;
            let change = store.changed(&about.scope, &about.id, record.version());
            if tokio::time::timeout(LONG_POLL, change).await.is_ok() {
                (record, _) = self.load(&about).await?;
            }
        }

        let (items, next) = self.read_page(&record, journal, about.after).await?;
        let question = self.answerable(&record);
        Ok(json!({
            "task": summary(&about.scope, record.task()),
            "question": question.map(Request::attempt_key),
            "waits": describe_waits(&record),
            "items": items,
            "next": next,
            "more": next < record.version(),
        }))
    }

    /// Returns the items for the events after the first `after`, and the position that follows.
    async fn read_page(
        &self,
        record: &TaskRecord,
        mut journal: JournalView<'_>,
        after: Option<u64>,
    ) -> Result<(Vec<Value>, u64), Refusal> {
        let mut items = Vec::new();
        let mut knows_earlier_entries = after.is_none();
        if after.is_none() {
            items.push(match root_call(record) {
                Some(call) => json!({ "type": "call", "call": call }),
                None => json!({ "type": "message", "message": record.task().history.first() }),
            });
            items.extend(record.first_entries().filter_map(|it| journal.show(it)));
        }

        let mut position = after.unwrap_or(0);
        let end = record.version().min(position.saturating_add(PAGE_EVENTS));
        let mut bytes = 0;
        while position < end && bytes < PAGE_BYTES {
            for Event(change) in self.read_events(record, position, end).await? {
                let item = match change {
                    // An entry means little without those before it, but most pages have none.
                    Change::Journal(entry) => {
                        if !knows_earlier_entries {
                            journal.read_up_to(record, position, |_| {}).await?;
                            knows_earlier_entries = true;
                        }
                        journal.show(&entry)
                    }
                    other => show_change(other),
                };
                bytes += Footprint::of(&item).text;
                items.extend(item);
                position += 1;
            }
        }
        Ok((items, position))
    }
}

/// The item for an event that is no entry of the journal. Those without one hold the internal state
/// of a run.
fn show_change(change: Change) -> Option<Value> {
    Some(match change {
        Change::Status(new) => json!({
            "type": "status",
            "state": new.state.as_str(),
            "at": new.timestamp,
            "message": new.message,
        }),
        Change::Artifact { chunk, append, .. } => {
            json!({ "type": "artifact", "artifact": chunk, "append": append })
        }
        Change::TakenOver => json!({ "type": "takenOver" }),
        // A later message is an answer, which the journal has with the name of who gave it.
        _ => return None,
    })
}

/// What a suspended task waits for. The token of a signal is a credential, and is left out.
fn describe_waits(record: &TaskRecord) -> Option<Value> {
    let waits = record.waits()?;
    let signals: Vec<_> = waits.signals.iter().map(|signal| &signal.name).collect();
    let questions = waits.requests.iter().map(|request| {
        json!({
            "prompt": request.prompt(),
            "approvers": request.approvers().map(ToString::to_string),
            "expiresAt": request.expires_at,
        })
    });
    let questions: Value = questions.collect();
    Some(json!({ "timer": waits.timer, "signals": signals, "questions": questions }))
}
