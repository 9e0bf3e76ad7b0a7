//! Finds the question that a visitor may answer for a task, and the call that asks it.
//!
//! A prompt such as "Delete r9?" is the tool's own wording. To know what they agree to, a person
//! also needs the tool's name and its arguments, which only the journal has.

use std::sync::Arc;

use serde_json::{Value, json};

use super::journal::JournalView;
use super::{About, root_call};
use crate::serve::console::host::Visitor;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::Refusal;
use crate::tool::Request;
use crate::tool::journal::{Entry, Fact, child_path};

impl Visitor<'_> {
    /// The open question that this visitor may answer next: one for the task's caller, or else an
    /// approval that names the visitor among its approvers.
    pub(super) fn answerable<'r>(&self, record: &'r TaskRecord) -> Option<&'r Request> {
        let is_approver = |request: &&Request| {
            let approvers = request.approvers();
            approvers.is_some_and(|approvers| approvers.include(&self.caller))
        };
        let waits = record.waits().filter(|_| record.stop.is_none())?;
        waits
            .first_for_caller()
            .or_else(|| record.approvals().find(is_approver))
    }

    /// Returns that question with the call that asks it, or `null` if there is none.
    pub(in crate::serve::console) async fn question(&self, about: About) -> Result<Value, Refusal> {
        let (record, journal) = self.open(&about).await?;
        let Some(request) = self.answerable(&record) else {
            return Ok(Value::Null);
        };
        // A served peer's question is only in the status, as a request or as plain text.
        let task = record.task();
        let is_relayed = request.prompt().is_empty();
        let of_peer = task
            .question()
            .filter(|it| is_relayed && it.id() == request.id());
        let is_text = is_relayed && of_peer.is_none();
        Ok(json!({
            "key": request.attempt_key(),
            "request": of_peer.as_ref().unwrap_or(request),
            "text": is_text.then(|| task.status.text()),
            "call": self.asking_call(&record, journal, request).await?,
            "at": task.status.timestamp,
        }))
    }

    /// Returns the tool and the arguments of the innermost call that waits for `request`. It is
    /// `None` if an agent's handler asks.
    async fn asking_call(
        &self,
        record: &TaskRecord,
        mut journal: JournalView<'_>,
        request: &Request,
    ) -> Result<Option<Value>, Refusal> {
        let mut innermost: Option<(String, Arc<Value>)> = None;
        let visit = |entry: &Entry| {
            if let Fact::Paused {
                key,
                arguments,
                waits,
            } = &entry.fact
                && waits.requests.iter().any(|it| it.id() == request.id())
            {
                let path = child_path(&entry.call, key);
                if innermost
                    .as_ref()
                    .is_none_or(|(known, _)| path.len() >= known.len())
                {
                    innermost = Some((path, arguments.clone()));
                }
            }
        };
        journal.read_up_to(record, record.version(), visit).await?;

        let Some((path, arguments)) = innermost else {
            return Ok(root_call(record));
        };
        Ok(journal.operation(&path).map(|call| {
            let is_shown = call.shows_arguments_if_it_asks || self.is_operator;
            let arguments = is_shown.then(|| self.redact(Value::clone(&arguments)));
            json!({ "tool": call.name, "arguments": arguments, "isPrivate": !is_shown })
        }))
    }
}
