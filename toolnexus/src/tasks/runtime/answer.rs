//! Records a caller's answer to a task's question.

use std::sync::Arc;

use super::{Refusal, Runtime, question};
use crate::auth::Scope;
use crate::tasks::model::{Change, TaskRecord};
use crate::tool::AnswerError;
use crate::tool::journal::{Fact, Waits};
use crate::wire::a2a::Message;

impl Runtime {
    /// Records the answers in `message`, which `by` has sent. Also tells whether the caller must
    /// run the task.
    pub(super) async fn answer(
        &self,
        scope: &Scope,
        id: &str,
        mut message: Message,
        by: &str,
    ) -> Result<(Arc<TaskRecord>, bool), Refusal> {
        let mut was_waiting = false;
        let plan = |record: &TaskRecord| {
            let task = record.task();
            if *message
                .context_id
                .get_or_insert_with(|| task.context_id.clone())
                != task.context_id
            {
                return Err(Refusal::Invalid(
                    "the message's `contextId` is not that of its task".into(),
                ));
            }
            if task.history.contains(&message) {
                return Ok(Vec::new());
            }
            let open = Waits {
                requests: record.questions().to_vec(),
                ..Waits::default()
            };
            was_waiting = task.state().is_waiting();
            // A timer or another answer may have woken the task for a moment. Its run takes the
            // answer in.
            if open.requests.is_empty()
                || !was_waiting && !question::names_one_of(&open.requests, &message)
            {
                return Err(Refusal::WrongState(task.state()));
            }
            let mut changes = Vec::from_iter(was_waiting.then(|| Change::Message(message.clone())));
            for answer in question::answers(&open.requests, &message).map_err(Refusal::Invalid)? {
                match open.check(&answer, self.clock.now()) {
                    Ok(()) => changes.push(Change::root_entry(Fact::Answered {
                        answer,
                        by: Some(by.to_owned()),
                    })),
                    // It does not count, but it wakes the task, whose code then learns of the
                    // expiry.
                    Err(AnswerError::Expired(_)) => {}
                    Err(error) => return Err(Refusal::Invalid(error.to_string())),
                }
            }
            changes.extend(was_waiting.then(Change::working));
            Ok(changes)
        };
        let (record, has_changed) = self.change(scope, id, plan).await?;
        Ok((record, has_changed && was_waiting))
    }
}
