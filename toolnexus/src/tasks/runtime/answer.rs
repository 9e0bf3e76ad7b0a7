//! Records a caller's answer to a task's question.

use super::change::{Changed, Stored};
use super::{Origin, Refusal, Runtime, question};
use crate::auth::Caller;
use crate::support::heap_size::Footprint;
use crate::support::limits::exceeded;
use crate::support::memory::{BASE_BYTES, largest_stored};
use crate::tasks::model::{Change, TaskRecord};
use crate::tool::journal::Waits;
use crate::tool::{AnswerError, Request};
use crate::wire::a2a::Message;

/// The key in the metadata of an answer that names its sender, if that is not the task's caller.
const ANSWERED_BY: &str = "answeredBy";

impl Runtime {
    /// Records the answers in `message`, which has been sent to the task `id` from `origin`.
    pub(super) async fn answer(
        &self,
        origin: &Origin,
        id: &str,
        mut message: Message,
    ) -> Result<Stored, Refusal> {
        let sender = origin.sender.as_ref().unwrap_or(&origin.caller);
        let mut was_waiting = false;
        let plan = |record: &TaskRecord| {
            was_waiting = record.task().state().is_waiting();
            self.check_growth(record, &message)?;
            self.plan_answer(record, &mut message, sender)
        };
        let changed = self.change(&origin.scope, id, plan).await;
        if let Err(Refusal::NotAnApprover { id, .. }) = &changed {
            self.audit_refused_decision(&origin.toolkit, id, sender)
                .await;
        }

        let Changed {
            record,
            has_changed,
        } = changed?;
        Ok(Stored {
            record,
            needs_run: has_changed && was_waiting,
        })
    }

    /// Refuses a long answer that would make its task too large ever to be read again.
    fn check_growth(&self, record: &TaskRecord, message: &Message) -> Result<(), Refusal> {
        let added = Footprint::of(message).as_result();
        let largest = largest_stored(&self.memory.account(record.scope().account_name()));
        if added <= BASE_BYTES || Footprint::of(record).as_result() + added <= largest {
            return Ok(());
        }
        let what = "the memory of the task with this answer";
        let cause = exceeded(what, self.limits.in_flight(), "bytes", "inFlightBytes");
        Err(Refusal::TooLarge(cause))
    }

    /// Returns the changes that record the answers in `message`, or none if it is a repeat. It
    /// fills in the message's context id if that is missing.
    pub(super) fn plan_answer(
        &self,
        record: &TaskRecord,
        message: &mut Message,
        sender: &Caller,
    ) -> Result<Vec<Change>, Refusal> {
        let task = record.task();
        let context_id = message
            .context_id
            .get_or_insert_with(|| task.context_id.clone());
        if *context_id != task.context_id {
            return Err(Refusal::Invalid(
                "the message's `contextId` is not that of its task".into(),
            ));
        }
        // Only this code may say who has answered, so a caller's own claim is removed.
        message.metadata.shift_remove(ANSWERED_BY);
        if sender.name() != record.scope().caller() {
            let name = sender.display_name();
            message.metadata.insert(ANSWERED_BY.into(), name.into());
        }
        if task.history.contains(message) {
            return Ok(Vec::new());
        }

        let open = Waits {
            requests: record.questions().to_vec(),
            ..Waits::default()
        };
        // A timer or another answer may have woken the task for a moment. An answer that names its
        // question is still accepted then, and the current run reads it from the log.
        let is_waiting = task.state().is_waiting();
        let can_answer = !open.requests.is_empty()
            && (is_waiting || question::names_only(&open.requests, message));
        if !can_answer {
            return Err(Refusal::WrongState(task.state()));
        }

        let mut changes = Vec::new();
        if is_waiting {
            changes.push(Change::Message(message.clone()));
        }
        for answer in question::answers(&open.requests, message).map_err(Refusal::Invalid)? {
            // Any stray message would count as a no, so not even a no is taken from someone who is
            // no approver. The requester withdraws by cancelling the task.
            let request = open
                .requests
                .iter()
                .find(|request| request.id() == answer.id());
            if let Some(approvers) = request.and_then(Request::approvers)
                && !approvers.include(sender)
            {
                let error = AnswerError::NotAnApprover(approvers.refusal(Some(sender)));
                return Err(Refusal::NotAnApprover {
                    id: answer.id().to_owned(),
                    cause: error.to_string(),
                });
            }

            let answer = answer.by(sender);
            let now = self.clock.now();
            match open.check(&answer, now) {
                Ok(()) => changes.push(Change::root_entry(answer.into(), now)),
                // A late answer does not count. It still wakes the task, whose code then learns
                // that the question has expired.
                Err(AnswerError::Expired(_)) => {}
                Err(error) => return Err(Refusal::Invalid(error.to_string())),
            }
        }
        if is_waiting {
            changes.push(Change::working());
        }
        Ok(changes)
    }
}
