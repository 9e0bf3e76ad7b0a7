//! Gets the reply of one turn, from the journal or from the model.

use std::pin::pin;

use super::state::Driver;
use crate::llm::client::paragraphs;
use crate::llm::record::{End, RecordedTurn};
use crate::llm::transcript::admit;
use crate::llm::typed::Wanted;
use crate::llm::{Limit, Message, ModelError, ModelRequest, Part, Role, TextSink, ToolCall, Usage};
use crate::toolkit::Toolkit;

/// A reply that has joined the transcript.
pub(super) struct Turn {
    pub(super) calls: Vec<ToolCall>,
    pub(super) cut_off: bool,
    /// The name of the first of its calls that was cut off or was not JSON.
    pub(super) dropped: Option<String>,
    /// `None` if it is replayed.
    pub(super) fresh: Option<Fresh>,
}

pub(super) struct Fresh {
    /// The tools that the model was offered.
    pub(super) toolkit: Toolkit,
    pub(super) usage: Usage,
}

impl Driver<'_> {
    pub(super) fn replay_turn(&mut self, mut reply: RecordedTurn, note: Option<String>) -> Turn {
        self.add_note(note);
        if let Some(summary) = &reply.summary {
            self.history.replay_summary(summary);
        }
        // Another run may have used the id of one of its calls since.
        admit(&mut reply.message, false, self.history.messages());
        self.add_reply(reply, None)
    }

    /// Asks the model for the reply of this number, unless a limit stops the run.
    pub(super) async fn new_turn(
        &mut self,
        number: usize,
        note: Option<String>,
    ) -> Result<Result<Turn, Limit>, ModelError> {
        match self.end.clone() {
            Some(End::Incomplete(limit)) => return Ok(Err(limit)),
            Some(End::Failed { message, status }) => {
                let mut error = ModelError::new(message);
                error.status = status;
                return Err(error);
            }
            // The code now wants another answer than the one that the run ended with.
            Some(End::Done) => return Ok(Err(Limit::Journal)),
            None => {}
        }
        if let Some(limit) = self.obstacle().await {
            return Ok(Err(limit));
        }
        let meter = self.meter.clone();
        let paid = match meter.take_turn() {
            Ok(paid) => paid,
            Err(limit) => return Ok(Err(limit)),
        };
        self.add_note(note);
        let (shown, toolkit) = self.shown();
        let stop = self.cx.cancellation().clone();
        let Some(completed) = stop
            .run_until_cancelled(pin!(self.complete(shown, &toolkit)))
            .await
        else {
            return Ok(Err(Limit::Cancelled));
        };
        let Some((reply, usage)) = completed? else {
            return Ok(Err(Limit::Tokens));
        };
        paid.keep();
        self.meter.add(usage);
        self.record.spend(1, usage);
        self.record.add_reply(number, &reply);
        // The journal comes first: a conversation must never have what a replay would not find
        // again.
        self.cx.journal.commit().await;
        Ok(Ok(self.add_reply(reply, Some(Fresh { toolkit, usage }))))
    }

    fn add_note(&mut self, note: Option<String>) {
        if let Some(note) = note {
            self.history.push(Message::user(note));
        }
    }

    fn add_reply(&mut self, reply: RecordedTurn, fresh: Option<Fresh>) -> Turn {
        let RecordedTurn {
            message,
            cut_off,
            dropped,
            ..
        } = reply;
        let calls = message.calls().cloned().collect();
        self.text = message.text();
        // Providers refuse a message that is empty, or is reasoning alone.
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
            cut_off,
            dropped: dropped.into_iter().next(),
            fresh,
        }
    }

    /// The model's next reply to `messages`, unless summing them up has used the last of the
    /// tokens.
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
        let catalog = toolkit.catalog();
        let format = plan
            .wanted
            .as_ref()
            .map(Wanted::instructions)
            .unwrap_or_default();
        let system = paragraphs([&plan.client.system, catalog.skills_prompt(), &format]);
        let mut text = TextSink::new(plan.events.clone());
        let mut completion = plan
            .exchange(
                ModelRequest {
                    system,
                    messages,
                    catalog,
                },
                &mut text,
            )
            .await?;
        let dropped = admit(
            &mut completion.message,
            completion.cut_off,
            self.history.messages(),
        );
        Ok(Some((
            RecordedTurn {
                message: completion.message,
                cut_off: completion.cut_off,
                dropped,
                summary,
            },
            completion.usage,
        )))
    }
}
