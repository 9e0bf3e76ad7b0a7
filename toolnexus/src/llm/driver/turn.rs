//! Gets the reply of one turn, from the journal or from the model.

use std::pin::pin;

use super::request::Answered;
use super::state::Driver;
use crate::llm::attachments::files_in;
use crate::llm::record::{End, RecordedTurn};
use crate::llm::transcript::normalize_reply;
use crate::llm::{Event, Failure, File, Limit, Message, ModelError, Part, Role, ToolCall, Usage};
use crate::support::error::PublicMessage;
use crate::toolkit::Toolkit;

/// A reply that has been added to the transcript.
pub(super) struct Turn {
    pub(super) calls: Vec<ToolCall>,
    /// Whether the limit on output tokens ended the reply.
    pub(super) is_cut_off: bool,
    /// The tool name of the first call that was dropped, because it was cut off or was not JSON.
    pub(super) dropped_call: Option<String>,
    /// The limit that forbids the calls, if one does.
    pub(super) limit: Option<Limit>,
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
        self.replay_changes(&reply.changes);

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
    ) -> Result<NextTurn, Failure> {
        // The replay of a run that has ended must end the same way, without asking the model.
        match self.end.clone() {
            Some(End::Incomplete(limit)) => return Ok(NextTurn::Stopped(limit)),
            Some(End::Failed {
                message,
                status,
                kind,
                public,
            }) => {
                let mut error = ModelError::new(message).with_kind(kind);
                error.status = status;
                error.public = public.map(PublicMessage);
                return Err(error.into());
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
        let cancellation = self.cx.cancellation().clone();
        let asking = cancellation
            .run_until_cancelled(pin!(self.ask_model(turn_number == 1)))
            .await;
        let Answered {
            reply,
            changes,
            toolkit,
        } = match asking.transpose()?.unwrap_or(Err(Limit::Cancelled)) {
            Ok(answered) => answered,
            Err(limit) => return Ok(NextTurn::Stopped(limit)),
        };

        let mut completion = reply.completion;
        let transcript = self.history.messages();
        let mut dropped = normalize_reply(&mut completion.message, completion.cut_off, transcript);
        dropped.extend(reply.has_malformed_call.then(String::new));
        let mut unread = Vec::new();
        for file in reply.unread {
            if !self.unread.contains(&file) && !unread.contains(&file) {
                unread.push(file);
            }
        }

        let calls = u32::try_from(completion.message.calls().count()).unwrap_or(u32::MAX);
        let daily_limit = meter.reserve_daily_calls(calls).await?;
        let allowed_calls = if daily_limit.is_some() { 0 } else { calls };
        let local_limit = reservation.commit(reply.model.id(), allowed_calls).err();
        let recorded = RecordedTurn {
            message: completion.message,
            cut_off: completion.cut_off,
            dropped,
            model: reply.model.id().to_owned(),
            limit: daily_limit.or(local_limit),
            unread: unread.iter().map(File::id).collect(),
            changes,
        };
        self.record.add_reply(turn_number, &recorded);
        // The journal is committed before the conversation is saved, so that the conversation never
        // has a reply that a replay would not find.
        self.cx.journal.commit().await;

        for file in unread {
            tracing::warn!("the model `{}` was not shown {file}", recorded.model);
            self.plan.emit(|| Event::UnreadFile(file)).await;
        }
        let live = LiveTurn {
            toolkit,
            usage: completion.usage,
        };
        Ok(NextTurn::Reply(self.add_reply(recorded, Some(live))))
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
            model,
            limit,
            unread,
            ..
        } = reply;
        let calls = message.calls().cloned().collect();
        self.text = message.text();
        self.model = model;
        if !unread.is_empty() {
            for file in files_in(self.history.messages()) {
                if unread.contains(&file.id()) && !self.unread.contains(&file) {
                    self.unread.push(file);
                }
            }
        }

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
            limit,
            live,
        }
    }
}
