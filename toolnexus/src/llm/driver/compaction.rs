//! Keeps a long transcript within a budget, by having the model summarise its older part.

use super::state::Driver;
use crate::llm::record::Summary;
use crate::llm::{Message, ModelError, ModelRequest, Part, Role, TextSink};
use crate::support::messages::clip;
use crate::toolkit::Toolkit;

const INSTRUCTIONS: &str = "Sum up this part of a conversation for the assistant that will go on \
    with it. Keep what the user wants, facts, names, numbers, decisions, what tools gave, and what \
    is still to do. Be brief. Give only the summary.";
const HEADING: &str = "[A summary of the conversation so far]";

/// Sizes are estimated in bytes, because there is no tokenizer. For most text this ratio counts too
/// many tokens rather than too few.
const BYTES_PER_TOKEN: usize = 3;
const TOKENS_PER_IMAGE: usize = 1500;

/// Writes a message as plain text, for the model to summarise.
fn render(message: &Message) -> String {
    let render_part = |part: &Part| match part {
        Part::Text(text) => format!("{:?}: {text}\n", message.role),
        Part::Call(call) => format!("Call of {}: {}\n", call.name, call.arguments),
        Part::Result(result) => format!("Result: {}\n", result.text),
        Part::Image(_) => "(a picture)\n".into(),
        Part::Reasoning(_) => String::new(),
    };
    message.parts.iter().map(render_part).collect()
}

/// Estimates the size of a message in bytes of text.
fn size(message: &Message) -> usize {
    let images_in = |part: &Part| match part {
        Part::Image(_) => 1,
        Part::Result(result) => result.images.len(),
        _ => 0,
    };
    let images: usize = message.parts.iter().map(images_in).sum();
    render(message).len() + images * TOKENS_PER_IMAGE * BYTES_PER_TOKEN
}

/// Returns how many messages to summarise so that the rest fill at most half of `budget`, or `None`
/// if compaction is not worthwhile. It never separates a call from its result, and never includes
/// the latest turn.
fn count_to_summarise(messages: &[Message], budget: usize) -> Option<usize> {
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
    /// If `messages` exceed about `max_tokens`, replaces their older part with a summary, and does
    /// the same in the transcript. `messages` are the transcript as the model sees it.
    ///
    /// Returns `None` if no summary is needed, or if the run's tokens are used up before it is
    /// complete.
    pub(super) async fn compact(
        &mut self,
        messages: &mut Vec<Message>,
        max_tokens: usize,
    ) -> Result<Option<Summary>, ModelError> {
        let budget = max_tokens.saturating_mul(BYTES_PER_TOKEN);
        let Some(count) = count_to_summarise(messages, budget) else {
            return Ok(None);
        };

        // The older part may itself be too long for one request, so it is summarised in chunks.
        // A chunk gets three quarters of the budget. The summary so far is clipped to the rest,
        // counted in characters.
        let summary_chars = budget / 4;
        let chunk_bytes = budget / 4 * 3;
        let older: String = messages[..count].iter().map(render).collect();
        let mut remaining = older.as_str();
        let mut text = String::new();
        while !remaining.is_empty() {
            if !self.meter.has_tokens() {
                return Ok(None);
            }
            let (chunk, rest) = split_chunk(remaining, chunk_bytes);
            let extended = self.extend_summary(&text, chunk).await?;
            text = format!("{HEADING}\n{}", clip(&extended, summary_chars));
            remaining = rest;
        }

        let summary = Summary {
            text,
            kept: messages.len() - count,
        };
        messages.splice(..count, [Message::user(summary.text.as_str())]);
        self.history.summarise(&summary);
        Ok(Some(summary))
    }

    /// Asks the model for one summary of both `summary` and `chunk`. That uses the run's tokens,
    /// but none of its turns.
    async fn extend_summary(&self, summary: &str, chunk: &str) -> Result<String, ModelError> {
        let prompt = Message::user(format!("{summary}\n\n{chunk}").trim_start());
        let request = ModelRequest {
            system: INSTRUCTIONS.into(),
            messages: vec![prompt],
            catalog: Toolkit::default().catalog(),
        };
        let reply = self
            .plan
            .exchange(request, &mut TextSink::new(None))
            .await?;
        self.meter.add(reply.usage);
        self.record.spend(0, reply.usage);

        let text = reply.message.text();
        if text.trim().is_empty() {
            return Err(ModelError::new("the model gave an empty summary"));
        }
        Ok(text)
    }
}
