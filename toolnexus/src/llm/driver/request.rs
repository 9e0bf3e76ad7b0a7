//! Builds the request of one turn, and mends it if the provider refuses it.
//!
//! A provider that refuses a transcript once refuses every later request that contains it. So the
//! loop changes what it sends, and asks again. The changes are recorded with the reply, so that a
//! replay continues from the same transcript.

use super::compaction::MIN_BUDGET;
use super::state::Driver;
use crate::llm::attachments::has_attachments;
use crate::llm::client::join_paragraphs;
use crate::llm::exchange::{Exchange, Reply};
use crate::llm::record::Changes;
use crate::llm::size::{BYTES_PER_TOKEN, total_size};
use crate::llm::typed::AnswerSchema;
use crate::llm::{Failure, Limit, ModelErrorKind, ModelRequest, TextSink};
use crate::toolkit::Toolkit;

/// How often one turn halves a request that is too long.
const MAX_HALVINGS: usize = 6;
/// A result is never truncated to fewer characters than this to make a request fit.
const MIN_OUTPUT_CHARS: usize = 500;

/// A reply, and what it took to get it.
pub(super) struct Answered {
    pub(super) reply: Reply,
    pub(super) changes: Changes,
    /// The tools that the model was offered.
    pub(super) toolkit: Toolkit,
}

/// The attempts of one turn to make its request fit the model's context.
struct Shortening {
    /// The size at which the latest attempt has aimed, in bytes.
    target: usize,
    halvings: usize,
}

impl Driver<'_> {
    /// Gets the model's reply to the transcript, unless a budget is used up first.
    pub(super) async fn ask_model(
        &mut self,
        is_first_turn: bool,
    ) -> Result<Result<Answered, Limit>, Failure> {
        let plan = self.plan;
        let mut changes = Changes::default();
        if let Some(tokens) = plan.client.compact_above {
            let budget = tokens.saturating_mul(BYTES_PER_TOKEN);
            Box::pin(self.compact(budget, &mut changes)).await?;
        }

        let mut text = TextSink::new(plan.events.clone());
        let mut shortening = Shortening {
            target: usize::MAX,
            halvings: 0,
        };
        loop {
            let (request, toolkit) = self.request(is_first_turn).await;
            let hold = match self.meter.admit(&request).await? {
                Ok(hold) => hold,
                Err(limit) => return Ok(Err(limit)),
            };
            let exchange = Exchange {
                plan,
                meter: &self.meter,
                attachments: &self.attachments,
                hold,
            };
            let error = match exchange.ask(request, &mut text).await {
                Ok(reply) => {
                    return Ok(Ok(Answered {
                        reply,
                        changes,
                        toolkit,
                    }));
                }
                Err(error) if text.has_sent_text() => return Err(error.into()),
                Err(error) => error,
            };

            let is_mended = match error.kind() {
                ModelErrorKind::StaleReasoning => self.drop_reasoning(&mut changes),
                ModelErrorKind::ContextTooLong => {
                    Box::pin(self.shorten(&mut shortening, &mut changes)).await?
                }
                ModelErrorKind::InvalidRequest | ModelErrorKind::UnsupportedFile => {
                    self.withhold_files(&mut changes)
                }
                // Some servers answer so to a kind of part that they do not know.
                _ if matches!(error.status(), Some(500 | 501)) => self.withhold_files(&mut changes),
                _ => false,
            };
            if !is_mended {
                return Err(error.into());
            }
            tracing::warn!("asking the model again, with a changed request: {error}");
        }
    }

    /// Returns the request for the transcript as it is now, and the tools that it offers.
    async fn request(&mut self, is_first_turn: bool) -> (ModelRequest, Toolkit) {
        let plan = self.plan;
        let (messages, toolkit) = self.model_view();
        toolkit.list_for(self.cx.caller()).await;
        let catalog = toolkit.seen_by(self.cx.caller()).catalog();
        self.attachments.has_team = messages.iter().any(has_attachments) && catalog.has_agents();

        let answer_schema = plan.answer_schema.as_ref();
        let answer_format = answer_schema.map(AnswerSchema::instructions);
        let system = join_paragraphs([
            &plan.client.system,
            catalog.skills_prompt(),
            &answer_format.unwrap_or_default(),
        ]);
        let request = ModelRequest {
            system,
            messages,
            tool_choice: plan.client.tool_choice.for_turn(is_first_turn, &catalog),
            answer_schema: answer_schema.map(|answer| answer.schema.clone()),
            catalog,
        };
        (request, toolkit)
    }

    /// Makes the changes that the journal has recorded with a reply.
    pub(super) fn replay_changes(&mut self, changes: &Changes) {
        if let Some(summary) = &changes.summary {
            let files = &self.attachments.of_prompt;
            self.history.replay_summary(summary, files);
        }
        if changes.drops_reasoning {
            self.history.drop_reasoning();
        }
        self.attachments.is_withholding |= changes.withholds_files;
        self.output_chars = changes.output_chars.unwrap_or(self.output_chars);
    }

    /// Removes the reasoning from the transcript, and returns whether there was any.
    pub(super) fn drop_reasoning(&mut self, changes: &mut Changes) -> bool {
        let is_changed = self.history.drop_reasoning();
        changes.drops_reasoning |= is_changed;
        is_changed
    }

    /// Stops sending the files that the model can do without, and returns whether there are any.
    fn withhold_files(&mut self, changes: &mut Changes) -> bool {
        let providers = self.plan.client.models().map(|model| &*model.provider);
        let is_changed = (self.attachments).can_withhold(self.history.messages(), providers);
        self.attachments.is_withholding |= is_changed;
        changes.withholds_files |= is_changed;
        is_changed
    }

    /// Tries to halve the request, and returns whether it has become shorter.
    ///
    /// Truncating results comes first, since it costs nothing and the model can still read the
    /// rest. A summary replaces messages for good.
    async fn shorten(
        &mut self,
        shortening: &mut Shortening,
        changes: &mut Changes,
    ) -> Result<bool, Failure> {
        while shortening.halvings < MAX_HALVINGS {
            let size = total_size(self.history.messages(), self.output_chars);
            shortening.halvings += 1;
            shortening.target = shortening.target.min(size) / 2;
            if self.truncate_to(shortening.target, changes) {
                return Ok(true);
            }

            match self.compact(shortening.target, changes).await {
                Ok(true) => return Ok(true),
                // Even a part of the transcript is too long, so the next try takes smaller ones.
                Err(Failure::Model(error)) if error.kind() == ModelErrorKind::ContextTooLong => {}
                Err(failure) => return Err(failure),
                Ok(false) => {
                    let smallest = total_size(self.history.messages(), MIN_OUTPUT_CHARS);
                    let is_truncated = smallest < size && self.truncate_to(smallest, changes);
                    if is_truncated || self.withhold_files(changes) {
                        return Ok(true);
                    }
                    // The older part is small beside the prompt. A lower target still covers it.
                    if shortening.target / 2 < MIN_BUDGET {
                        break;
                    }
                }
            }
        }
        Ok(false)
    }

    /// Lowers how much the model sees of each result, if that brings the transcript down to
    /// `target` bytes. Returns whether it does.
    fn truncate_to(&mut self, target: usize, changes: &mut Changes) -> bool {
        let mut chars = self.output_chars;
        while chars > MIN_OUTPUT_CHARS {
            chars = (chars / 2).max(MIN_OUTPUT_CHARS);
            if total_size(self.history.messages(), chars) <= target {
                self.output_chars = chars;
                changes.output_chars = Some(chars);
                return true;
            }
        }
        false
    }
}
