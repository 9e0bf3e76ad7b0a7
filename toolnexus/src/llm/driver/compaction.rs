//! Keeps a long transcript within a budget, by having the model summarise its older part.

use super::state::Driver;
use crate::llm::attachments::Attachments;
use crate::llm::exchange::Exchange;
use crate::llm::record::{Changes, Summary};
use crate::llm::size::part_size;
use crate::llm::{Failure, Message, ModelError, ModelRequest, Part, Role, TextSink, ToolChoice};
use crate::support::messages::clip;
use crate::toolkit::Toolkit;

const INSTRUCTIONS: &str = "Sum up this part of a conversation for the assistant that will go on \
    with it. Keep what the user wants, facts, names, numbers, decisions, what tools gave, and what \
    is still to do. Be brief. Give only the summary.";
const HEADING: &str = "[A summary of the conversation so far]";
/// With a smaller budget than this, a summary would say nothing and take many requests.
pub(super) const MIN_BUDGET: usize = 300;
/// A summary of this many bytes is worth keeping, however it has ended.
const USEFUL_SUMMARY_BYTES: usize = 1000;

/// Writes a message as plain text, for the model to summarise.
fn render(message: &Message) -> String {
    let render_part = |part: &Part| match part {
        Part::Text(text) => format!("{:?}: {text}\n", message.role),
        Part::Call(call) => format!("Call of {}: {}\n", call.name, call.arguments),
        Part::Result(result) => format!("Result: {}\n", result.text),
        Part::Image(_) => "(a picture)\n".into(),
        Part::File(file) => format!("({file})\n"),
        Part::Reasoning(_) => String::new(),
    };
    message.parts.iter().map(render_part).collect()
}

/// Returns how many messages to summarise so that the rest fill at most half of `budget`, or `None`
/// if compaction is not worthwhile. It never separates a call from its result, and never includes
/// the latest turn. The `files` of the prompt do not count, since they stay either way.
fn count_to_summarise(
    messages: &[Message],
    files: &[Part],
    output_chars: usize,
    budget: usize,
) -> Option<usize> {
    let size = |message: &Message| -> usize {
        let parts = message.parts.iter().filter(|part| !files.contains(part));
        parts.map(|part| part_size(part, output_chars)).sum()
    };
    let sizes: Vec<_> = messages.iter().map(size).collect();
    let total_size: usize = sizes.iter().sum();
    if total_size <= budget {
        return None;
    }
    let latest_turn = messages
        .iter()
        .rposition(|message| message.role != Role::Tool)?;

    let mut count = 0;
    let mut older_size = 0;
    while count < latest_turn {
        let can_split_here = messages[count].role != Role::Tool;
        if can_split_here && total_size - older_size <= budget / 2 {
            break;
        }
        older_size += sizes[count];
        count += 1;
    }

    // A summary of less than this would be no shorter than what it replaces.
    (older_size > budget / 3).then_some(count)
}

/// Splits `text` after `bytes` bytes, or at the next character boundary. The first piece is empty
/// only if `text` is.
fn split_chunk(text: &str, bytes: usize) -> (&str, &str) {
    let end = (bytes.max(1)..text.len())
        .find(|end| text.is_char_boundary(*end))
        .unwrap_or(text.len());
    text.split_at(end)
}

impl Driver<'_> {
    /// If the transcript exceeds about `budget` bytes, replaces its older part with a summary.
    ///
    /// Returns false if no summary is needed, or if a budget is used up before it is complete.
    pub(super) async fn compact(
        &mut self,
        budget: usize,
        changes: &mut Changes,
    ) -> Result<bool, Failure> {
        let transcript = self.history.messages();
        let files = &self.attachments.of_prompt;
        let Some(count) = count_to_summarise(transcript, files, self.output_chars, budget) else {
            return Ok(false);
        };
        let (messages, _) = self.model_view();

        // The older part may itself be too long for one request, so it is summarised in chunks.
        // A chunk gets three quarters of the budget. The summary so far is clipped to the rest,
        // counted in characters.
        let summary_chars = budget.max(MIN_BUDGET) / 4;
        let chunk_bytes = summary_chars * 3;
        let older: String = messages[..count].iter().map(render).collect();
        let mut remaining = older.as_str();
        let mut text = String::new();
        while !remaining.is_empty() {
            let (chunk, rest) = split_chunk(remaining, chunk_bytes);
            let Some(extended) = self.extend_summary(&text, chunk, summary_chars).await? else {
                return Ok(false);
            };
            text = format!("{HEADING}\n{}", clip(&extended, summary_chars));
            remaining = rest;
        }

        let kept = &messages[count..];
        let is_kept = |file| kept.iter().any(|message| message.parts.contains(file));
        let summary = Summary {
            text,
            kept: kept.len(),
            keeps_files: !files.iter().all(is_kept),
        };
        self.history.summarise(&summary, files);
        changes.summary = Some(summary);
        if self.plan.client.binds_reasoning() {
            self.drop_reasoning(changes);
        }
        Ok(true)
    }

    /// Asks the model for one summary of both `summary` and `chunk`, of which `wanted_chars` will
    /// be kept. That uses the run's tokens, but none of its turns.
    ///
    /// Returns `None` if a budget is used up.
    async fn extend_summary(
        &self,
        summary: &str,
        chunk: &str,
        wanted_chars: usize,
    ) -> Result<Option<String>, Failure> {
        let prompt = Message::user(format!("{summary}\n\n{chunk}").trim_start());
        let request = ModelRequest {
            system: INSTRUCTIONS.into(),
            messages: vec![prompt],
            tool_choice: ToolChoice::Auto,
            answer_schema: None,
            catalog: Toolkit::default().catalog(),
        };
        let Ok(hold) = self.meter.admit(&request).await? else {
            return Ok(None);
        };
        let exchange = Exchange {
            plan: self.plan,
            meter: &self.meter,
            attachments: &Attachments::default(),
            hold,
        };
        let reply = exchange.ask(request, &mut TextSink::new(None)).await?;

        let text = reply.completion.message.text();
        // A summary that fills the limit on output is as long as the user allows. One with fewer
        // bytes than tokens is a stub, since reasoning has taken most of that limit.
        let is_stub = text.len() < wanted_chars.min(USEFUL_SUMMARY_BYTES)
            && (text.len() as u64) < reply.completion.usage.output_tokens;
        if reply.completion.cut_off && is_stub {
            let message = "the model's summary was cut off; raise its `maxOutputTokens`";
            return Err(ModelError::new(message).into());
        }
        if text.trim().is_empty() {
            return Err(ModelError::new("the model gave an empty summary").into());
        }
        Ok(Some(text))
    }
}
