//! Keeps a long conversation under a budget, by having the model sum up its older part.

use super::state::Driver;
use crate::llm::record::Summary;
use crate::llm::{Message, ModelError, ModelRequest, Part, Role, TextSink};
use crate::support::messages::clip;
use crate::toolkit::Toolkit;

const INSTRUCTIONS: &str = "Sum up this part of a conversation for the assistant that will go on with it. Keep what the \
    user wants, facts, names, numbers, decisions, what tools gave, and what is still to do. Be brief. Give only the summary.";
const HEADING: &str = "[A summary of the conversation so far]";
/// No tokenizer is at hand, and for most text this counts too many tokens rather than too few.
const BYTES_PER_TOKEN: usize = 3;
const IMAGE_BYTES: usize = 1500 * BYTES_PER_TOKEN;

fn render(message: &Message) -> String {
    let part = |part: &Part| match part {
        Part::Text(text) => format!("{:?}: {text}\n", message.role),
        Part::Call(call) => format!("Call of {}: {}\n", call.name, call.arguments),
        Part::Result(result) => format!("Result: {}\n", result.text),
        Part::Image(_) => "(a picture)\n".into(),
        Part::Reasoning(_) => String::new(),
    };
    message.parts.iter().map(part).collect()
}

fn size(message: &Message) -> usize {
    let images = message
        .results()
        .map(|result| result.images.len())
        .sum::<usize>()
        + message
            .parts
            .iter()
            .filter(|part| matches!(part, Part::Image(_)))
            .count();
    render(message).len() + images * IMAGE_BYTES
}

/// How many messages to sum up so that the rest fill half the budget. It never parts a call from
/// its result, and never takes the latest turn.
fn older_part(messages: &[Message], budget: usize) -> Option<usize> {
    let sizes: Vec<_> = messages.iter().map(size).collect();
    let (total, mut older) = (sizes.iter().sum::<usize>(), 0);
    let last_start = messages
        .iter()
        .rposition(|message| message.role != Role::Tool)?;
    let cut = (0..=last_start).find(|at| {
        let is_enough =
            *at == last_start || messages[*at].role != Role::Tool && total - older <= budget / 2;
        older += if is_enough { 0 } else { sizes[*at] };
        is_enough
    });
    // A summary of so little would be no shorter.
    cut.filter(|_| total > budget && older > budget / 3)
}

impl Driver<'_> {
    /// Replaces the older part of the transcript, and of `shown`, which is what the model is to see
    /// of it.
    pub(super) async fn compact(
        &mut self,
        shown: &mut Vec<Message>,
        tokens: usize,
    ) -> Result<Option<Summary>, ModelError> {
        let budget = tokens.saturating_mul(BYTES_PER_TOKEN);
        let Some(cut) = older_part(shown, budget) else {
            return Ok(None);
        };
        let (older, mut summary) = (
            shown[..cut].iter().map(render).collect::<String>(),
            String::new(),
        );
        let mut rest = older.as_str();
        // The older part may itself be more than the model can take.
        while !rest.is_empty() {
            if !self.meter.has_tokens() {
                return Ok(None);
            }
            let end = (rest.len().min(budget / 4 * 3)..=rest.len())
                .find(|end| *end > 0 && rest.is_char_boundary(*end))
                .unwrap_or(rest.len());
            let messages = vec![Message::user(
                format!("{summary}\n\n{}", &rest[..end]).trim_start(),
            )];
            let request = ModelRequest {
                system: INSTRUCTIONS.into(),
                messages,
                catalog: Toolkit::default().catalog(),
            };
            let reply = self
                .plan
                .exchange(request, &mut TextSink::new(None))
                .await?;
            self.meter.add(reply.usage);
            self.record.spend(0, reply.usage);
            let text = Some(reply.message.text())
                .filter(|text| !text.trim().is_empty())
                .ok_or_else(|| ModelError::new("the model gave an empty summary"))?;
            (summary, rest) = (
                format!("{HEADING}\n{}", clip(&text, budget / 4)),
                &rest[end..],
            );
        }
        let summary = Summary {
            text: summary,
            kept: shown.len() - cut,
        };
        shown.splice(..cut, [Message::user(summary.text.as_str())]);
        self.history.summarise(&summary);
        Ok(Some(summary))
    }
}
