//! Opens a run: loads its conversation, and adds the prompt or the answer.

use super::history::History;
use super::identity::Identity;
use super::state::Driver;
use crate::llm::Failure;
use crate::llm::input::{Beginning, Resumed};
use crate::llm::record::{RecordedTurn, call_key};
use crate::tool::journal::{Fact, State, Waits};
use crate::tool::{Answer, AnswerError};

impl Driver<'_> {
    /// Loads the conversation, and adds the prompt or the answer. Returns false if the run is
    /// stopped first.
    pub(super) async fn open(
        &mut self,
        beginning: &mut Beginning,
        replies: &[RecordedTurn],
    ) -> Result<bool, Failure> {
        let journal = &self.cx.journal;
        let conversations = &self.plan.client.conversations;
        let mut held = None;
        let stored = match &beginning.conversation {
            None => Vec::new(),
            Some(key) if self.end.is_some() => {
                conversations.store.load(&key.scope, &key.id).await?
            }
            // The undos of a task must not wait for whoever has the conversation now.
            Some(_) if self.is_given_up && beginning.resumed.is_none() => Vec::new(),
            Some(key) => match self
                .cx
                .cancellation()
                .run_until_cancelled(conversations.hold(key.clone()))
                .await
            {
                Some(hold) => held.insert(hold?).load().await?,
                // What the journal has must still be replayed, to be cleaned up.
                None if !replies.is_empty() => Vec::new(),
                None => return Ok(false),
            },
        };
        let opening = self.record.opening();
        let identity = Identity {
            tag: beginning
                .conversation
                .as_ref()
                .map(|_| journal.derive("tag", 8)),
            prompt: beginning.prompt.as_ref(),
            replies,
            opening: opening.as_ref(),
            has_ended: self.end.is_some(),
        };
        self.history = History::new(
            held,
            stored,
            std::mem::take(&mut beginning.history),
            &identity,
        );
        match (opening, &beginning.prompt) {
            (Some(opening), _) => {
                self.calls = [
                    opening.retired,
                    self.history.calls_in_base(&opening.call_ids),
                ]
                .concat()
            }
            (None, Some(prompt)) => self.history.push(prompt.clone()),
            (None, None) => {}
        }
        if let Some(Resumed { answer }) = beginning.resumed.take() {
            self.resume(replies, answer)?;
        }
        Ok(true)
    }

    /// Records the answer to a `Pending`. A copy of that may have been resumed already, which only
    /// its stored conversation knows. No call goes on twice for that.
    fn resume(&self, replies: &[RecordedTurn], answer: Option<Answer>) -> Result<(), AnswerError> {
        let journal = &self.cx.journal;
        let stored = self.history.stored_results();
        let mut open = Waits::default();
        let mut closed = None;
        for (position, call) in replies
            .last()
            .into_iter()
            .flat_map(|reply| reply.message.calls())
            .enumerate()
        {
            let key = call_key(replies.len(), position);
            let State::Paused(_, waits) = journal.state(&key) else {
                continue;
            };
            let asked = waits.requests.first().map(|request| request.id());
            match stored
                .get(call.id.as_str())
                .filter(|result| result.waiting_on.as_deref() != asked)
            {
                Some(result) => {
                    self.record.set_result(&key, result);
                    closed = asked.map(str::to_owned);
                }
                None => open.add(&waits),
            }
        }
        let Some(answer) = answer else {
            return closed
                .filter(|_| open.is_empty())
                .map_or(Ok(()), |id| Err(AnswerError::WrongId(id)));
        };
        open.check(&answer, journal.log().clock().now())?;
        journal.append(Fact::Answered { answer, by: None });
        Ok(())
    }
}
