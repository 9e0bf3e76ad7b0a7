//! Gets the reply of one turn, from the journal or from the model.

use std::pin::pin;

use super::state::Driver;
use crate::llm::client::join_paragraphs;
use crate::llm::record::{End, RecordedTurn};
use crate::llm::transcript::normalize_reply;
use crate::llm::typed::AnswerSchema;
use crate::llm::{Limit, Message, ModelError, ModelRequest, Part, Role, TextSink, ToolCall, Usage};
use crate::toolkit::Toolkit;

/// A reply that has been added to the transcript.
pub(super) struct Turn {
    pub(super) calls: Vec<ToolCall>,
    /// Whether the limit on output tokens ended the reply.
    pub(super) is_cut_off: bool,
    /// The tool name of the first call that was dropped, because it was cut off or was not JSON.
    pub(super) dropped_call: Option<String>,
    /// `None` if the turn is replayed from the journal.
    pub(super) live: Option<LiveTurn>,
}

/// What is known of a turn only if its reply has just come from the model.
pub(super) struct LiveTurn {
    /// The tools that the model was offered.
    pub(super) toolkit: Toolkit,
    pub(super) usage: Usage,
}

/// The outcome of asking the model for another turn.
pub(super) enum NextTurn {
    Reply(Turn),
    Stopped(Limit),
}

impl Driver<'_> {
    /// Adds a reply from the journal to the transcript, after the `note` that preceded it.
    pub(super) fn replay_turn(&mut self, mut reply: RecordedTurn, note: Option<String>) -> Turn {
        self.add_note(note);
        if let Some(summary) = &reply.summary {
            self.history.replay_summary(summary);
        }

        // Another run may since have used the id of one of these calls. Any call that was cut off
        // was dropped before the reply was recorded.
        let is_cut_off = false;
        normalize_reply(&mut reply.message, is_cut_off, self.history.messages());
        self.add_reply(reply, None)
    }

    /// Adds `note` to the transcript, asks the model for its next reply and records it, unless a
    /// limit stops the run.
    pub(super) async fn new_turn(
        &mut self,
        turn_number: usize,
        note: Option<String>,
    ) -> Result<NextTurn, ModelError> {
        // The replay of a run that has ended must end the same way, without asking the model.
        match self.end.clone() {
            Some(End::Incomplete(limit)) => return Ok(NextTurn::Stopped(limit)),
            Some(End::Failed { message, status }) => {
                let mut error = ModelError::new(message);
                error.status = status;
                return Err(error);
            }
            // The code has changed, and no longer accepts the answer that the run ended with.
            Some(End::Done) => return Ok(NextTurn::Stopped(Limit::Journal)),
            None => {}
        }

        if let Err(limit) = self.admit_work().await {
            return Ok(NextTurn::Stopped(limit));
        }
        let meter = self.meter.clone();
        let reservation = match meter.reserve_turn() {
            Ok(reservation) => reservation,
            Err(limit) => return Ok(NextTurn::Stopped(limit)),
        };

        self.add_note(note);
        let (messages, toolkit) = self.model_view();
        let cancellation = self.cx.cancellation().clone();
        let Some(completed) = cancellation
            .run_until_cancelled(pin!(self.complete(messages, &toolkit)))
            .await
        else {
            return Ok(NextTurn::Stopped(Limit::Cancelled));
        };
        let Some((reply, usage)) = completed? else {
            return Ok(NextTurn::Stopped(Limit::Tokens));
        };

        reservation.commit();
        self.meter.add(usage);
        self.record.spend(1, usage);
        self.record.add_reply(turn_number, &reply);
        // The journal is committed before the conversation is saved, so that the conversation never
        // has a reply that a replay would not find.
        self.cx.journal.commit().await;
        Ok(NextTurn::Reply(
            self.add_reply(reply, Some(LiveTurn { toolkit, usage })),
        ))
    }

    /// Adds the loop's feedback on the previous reply, as a message from the user.
    fn add_note(&mut self, note: Option<String>) {
        if let Some(note) = note {
            self.history.push(Message::user(note));
        }
    }

    fn add_reply(&mut self, reply: RecordedTurn, live: Option<LiveTurn>) -> Turn {
        let RecordedTurn {
            message,
            cut_off,
            dropped,
            ..
        } = reply;
        let calls = message.calls().cloned().collect();
        self.text = message.text();

        // Providers reject a message that is empty or contains only reasoning.
        if message
            .parts
            .iter()
            .any(|part| !matches!(part, Part::Reasoning(_)))
        {
            self.history.push(Message {
                role: Role::Assistant,
                ..message
            });
        }
        Turn {
            calls,
            is_cut_off: cut_off,
            dropped_call: dropped.into_iter().next(),
            live,
        }
    }

    /// Compacts `messages` if necessary, and gets the model's reply to them. Returns `None` if
    /// compaction has used up the run's tokens.
    async fn complete(
        &mut self,
        mut messages: Vec<Message>,
        toolkit: &Toolkit,
    ) -> Result<Option<(RecordedTurn, Usage)>, ModelError> {
        let plan = self.plan;
        let summary = match plan.client.compact_above {
            Some(tokens) => Box::pin(self.compact(&mut messages, tokens)).await?,
            None => None,
        };
        if !self.meter.has_tokens() {
            return Ok(None);
        }

        toolkit.list_for(self.cx.caller()).await;
        let catalog = toolkit.seen_by(self.cx.caller()).catalog();
        let answer_format = plan
            .answer_schema
            .as_ref()
            .map(AnswerSchema::instructions)
            .unwrap_or_default();
        let system =
            join_paragraphs([&plan.client.system, catalog.skills_prompt(), &answer_format]);
        let request = ModelRequest {
            system,
            messages,
            catalog,
        };
        let mut text = TextSink::new(plan.events.clone());
        let mut completion = plan.exchange(request, &mut text).await?;

        let dropped = normalize_reply(
            &mut completion.message,
            completion.cut_off,
            self.history.messages(),
        );
        let reply = RecordedTurn {
            message: completion.message,
            cut_off: completion.cut_off,
            dropped,
            summary,
        };
        Ok(Some((reply, completion.usage)))
    }
}
