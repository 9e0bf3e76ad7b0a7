//! Opens a run: loads its conversation, and adds the prompt or the answer.

use super::history::History;
use super::identity::Identity;
use super::state::Driver;
use crate::auth::Scope;
use crate::llm::input::{Resumed, RunInput};
use crate::llm::record::{RecordedTurn, call_key};
use crate::llm::store::LockedConversation;
use crate::llm::{Failure, Message};
use crate::support::error::StoreError;
use crate::tool::journal::{State, Waits};
use crate::tool::{Answer, AnswerError, Conversation, Source};

/// The length of the tag that marks a run's messages in a conversation.
const TAG_BYTES: usize = 8;

/// A conversation as a run finds it.
#[derive(Default)]
struct Loaded {
    /// `None` if the run saves nothing.
    lock: Option<LockedConversation>,
    messages: Vec<Message>,
}

impl Driver<'_> {
    /// Loads the conversation, and adds the prompt or the answer. `replies` are those that the
    /// journal already has. Returns false if the run was cancelled before it could start.
    pub(super) async fn open(
        &mut self,
        input: &mut RunInput,
        replies: &[RecordedTurn],
    ) -> Result<bool, Failure> {
        let loaded = match self.load_conversation(input).await? {
            Some(loaded) => loaded,
            // The turns in the journal must still be replayed, so that their calls are cleaned up.
            None if !replies.is_empty() => Loaded::default(),
            None => return Ok(false),
        };

        let is_first_run = loaded.messages.is_empty() && replies.is_empty();
        self.join_conversation(input, is_first_run).await?;

        let opening = self.record.opening();
        let has_conversation = input.conversation.is_some();
        let identity = Identity {
            tag: has_conversation.then(|| self.cx.journal.derive("tag", TAG_BYTES)),
            prompt: input.prompt.as_ref(),
            replies,
            opening: opening.as_ref(),
            has_ended: self.end.is_some(),
        };
        let given = std::mem::take(&mut input.history);
        self.history = History::new(loaded.lock, loaded.messages, given, &identity);

        // A run of format version 1 already has its prompt and its earlier calls in the history.
        if let Some(opening) = opening {
            self.calls = opening.retired;
            self.calls
                .extend(self.history.calls_in_base(&opening.call_ids));
        } else if let Some(prompt) = &input.prompt {
            self.history.push(prompt.clone());
        }

        let parts = input.prompt.iter().flat_map(|prompt| &prompt.parts);
        self.attachments.of_prompt = parts.filter(|part| part.is_attachment()).cloned().collect();

        if let Some(Resumed { answer }) = input.resumed.take() {
            self.resume(replies, answer)?;
        }
        Ok(true)
    }

    /// Makes the run's calls part of its conversation, in which each peer continues its context. A
    /// run that has no conversation is one by itself.
    async fn join_conversation(
        &mut self,
        input: &RunInput,
        is_first_run: bool,
    ) -> Result<(), StoreError> {
        let own = &self.plan.client.conversations.peer_contexts;
        let outer = self.cx.delegation.conversation.as_ref();
        let contexts = match outer.map(Conversation::contexts) {
            Some(outer) if outer.is_stored() && !own.is_stored() => outer.clone(),
            _ => own.clone(),
        };

        let conversation = match &input.conversation {
            Some(key) => Conversation::named(contexts, key.scope.clone(), &key.id),
            None => {
                let scope = Scope::new(&self.plan.caller, None, "");
                Conversation::of_run(contexts, scope, self.cx.journal.clone())
            }
        };
        // The id may be that of a conversation which has been deleted, and which peers still have.
        if is_first_run && input.conversation.is_some() && self.has_peers() {
            conversation.forget().await?;
        }
        self.cx.delegation.conversation = Some(conversation);
        Ok(())
    }

    fn has_peers(&self) -> bool {
        let catalog = self.plan.toolkit.catalog();
        let mut tools = catalog.tools().iter();
        tools.any(|tool| tool.spec().source() == Source::A2a)
    }

    /// Loads the run's conversation, and locks it if the run may write to it. Returns `None` if the
    /// run is cancelled while it waits for the lock.
    async fn load_conversation(&self, input: &RunInput) -> Result<Option<Loaded>, StoreError> {
        let Some(key) = &input.conversation else {
            return Ok(Some(Loaded::default()));
        };
        let conversations = &self.plan.client.conversations;

        // A run that has ended is only replayed, so it needs no lock.
        if self.end.is_some() {
            let messages = conversations.store.load(&key.scope, &key.id).await?;
            return Ok(Some(Loaded {
                lock: None,
                messages,
            }));
        }
        // The undos of a task must not wait for another run that holds the conversation.
        if self.is_unwinding && input.resumed.is_none() {
            return Ok(Some(Loaded::default()));
        }

        // A task that only waits for its conversation holds no running slot. Otherwise many
        // messages in one conversation would keep every other task from running.
        let task = self.cx.journal.log().task();
        let locking = async {
            let give_up_slot = || task.iter().for_each(|task| task.give_up_slot());
            let lock = conversations.lock(key.clone(), give_up_slot).await;
            if let Some(task) = task {
                task.reclaim_slot().await;
            }
            lock
        };
        let Some(lock) = self.cx.cancellation().run_until_cancelled(locking).await else {
            return Ok(None);
        };
        let lock = lock?;
        let messages = lock.load().await?;
        Ok(Some(Loaded {
            lock: Some(lock),
            messages,
        }))
    }

    /// Records the answer to a `Pending`.
    ///
    /// A copy of the `Pending` may have been resumed already, which only the stored conversation
    /// shows. A call that has moved on there takes its stored result, so that it does not continue
    /// a second time.
    fn resume(&self, replies: &[RecordedTurn], answer: Option<Answer>) -> Result<(), AnswerError> {
        let journal = &self.cx.journal;
        let stored_results = self.history.stored_results();
        let mut open_waits = Waits::default();
        let mut answered_request = None;

        if let Some(last_reply) = replies.last() {
            for (position, call) in last_reply.message.calls().enumerate() {
                let key = call_key(replies.len(), position);
                let State::Paused(_, waits) = journal.state(&key) else {
                    continue;
                };
                let request_id = waits.requests.first().map(|request| request.id());
                match stored_results.get(call.id.as_str()) {
                    Some(result) if result.waiting_on.as_deref() != request_id => {
                        self.record.set_result(&key, result);
                        answered_request = request_id.map(str::to_owned);
                    }
                    _ => open_waits.add(&waits),
                }
            }
        }

        let Some(answer) = answer else {
            // It is too late to cancel a run whose questions have all been answered.
            return match answered_request {
                Some(id) if open_waits.is_empty() => Err(AnswerError::WrongId(id)),
                _ => Ok(()),
            };
        };
        open_waits.check(&answer, journal.log().clock().now())?;
        journal.append(answer.into());
        Ok(())
    }
}
