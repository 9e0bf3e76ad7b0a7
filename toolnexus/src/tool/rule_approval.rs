//! Asks for the approval that a toolkit's rule demands before a call may begin.

use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::approval::bound_subject;
use super::question::Asker;
use super::{Arguments, Context, Request, RequestKind, Unanswered};
use crate::auth::Group;
use crate::support::heap_size::heap_size;
use crate::support::memory;
use crate::support::messages::{clip, escape_invisible, is_invisible};

/// The copies of a question that exist as it is asked: in the call's waits, in the task's, and in
/// the message that shows it.
const QUESTION_COPIES: usize = 3;
/// Arguments whose JSON has at most this many characters are shown whole.
const MAX_WHOLE_CHARS: usize = 2000;
/// The lengths to which long texts are shortened. The first with which the arguments fit is used.
const TEXT_LENGTHS: [usize; 4] = [1000, 500, 250, 120];
/// A shortened list keeps one item for each this many characters of a shortened text.
const CHARS_PER_ITEM: usize = 10;

impl Context {
    /// Asks for approval of a call of `tool`, from someone in `by` or else from the caller. Returns
    /// `Ok` once it has been given.
    pub(crate) fn approve_call(
        &self,
        tool: &str,
        arguments: &Arguments,
        by: Option<&Group>,
        within: Option<Duration>,
    ) -> Result<(), Unanswered> {
        memory::hold(QUESTION_COPIES * heap_size(arguments)).map_err(|refusal| {
            Unanswered::Unusable(format!("the call cannot be put to a person: {refusal}"))
        })?;
        let mut request = Request::new(RequestKind::Approval, self.prompt_for(tool, &arguments.0))
            .with_data(json!({ "tool": tool, "arguments": arguments }));
        if let Some(time) = within {
            request = request.expires_in(time);
        }

        // The approval covers exactly these arguments, even what the prompt shortens. The keys are
        // sorted so that their order does not matter.
        let subject = match by {
            Some(by) => {
                request = self.for_approvers(request, by.clone())?;
                bound_subject(tool, &request)
            }
            None => {
                let mut sorted = arguments.0.clone();
                sorted.sort_all_objects();
                format!("{tool} {sorted}")
            }
        };
        self.ask_about(&subject, request, Asker::Rule(tool), |_| Ok(()))
    }

    /// Fails if an approval that a rule asked for was declined or has expired, and this run has not
    /// asked for it again. A reload that removes the rule must not turn a no into a yes.
    pub(crate) fn check_earlier_approvals(&self, tool: &str) -> Result<(), Unanswered> {
        for question in self.journal.unused_rule_questions(tool) {
            let prompt = question.prompt;
            let now = self.journal.log().clock().now();
            match self.journal.answers(&question.id).last() {
                Some((answer, by)) if !answer.is_ok() => {
                    return Err(self.declined(prompt, answer, by.as_deref()));
                }
                None if question.expires_at.is_some_and(|expiry| expiry <= now) => {
                    return Err(Unanswered::Expired { prompt });
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// [`without_quoted_arguments`] must recognise each prompt that this returns.
    fn prompt_for(&self, tool: &str, arguments: &Value) -> String {
        let whole = arguments.to_string();
        let is_short = whole.chars().count() <= MAX_WHOLE_CHARS;
        if is_short && !whole.contains(is_invisible) {
            return format!("Allow `{tool}` with {whole}?");
        }

        // Format version 1 cut the arguments off, and knew a question by its prompt.
        let version_1 = format!("Allow `{tool}` with {}?", clip(&whole, MAX_WHOLE_CHARS));
        if self
            .journal
            .has_imported_next(&Request::new(RequestKind::Approval, &version_1))
        {
            return version_1;
        }

        let mut shown = whole.clone();
        for length in TEXT_LENGTHS {
            if shown.chars().count() > MAX_WHOLE_CHARS {
                shown = shorten(arguments, length).to_string();
            }
        }
        let mut prompt = format!("Allow `{tool}` with {}?", escape_invisible(&shown));
        if shown != whole {
            prompt.push_str(" Long values are shortened here, and are used whole.");
        }
        prompt
    }
}

/// Returns an error's `message` without the arguments in any prompt of a rule that it quotes, since
/// arguments may be private and do not belong in the log.
///
/// It goes by the text, since a failed task and another gateway's error result have nothing else.
pub(crate) fn without_quoted_arguments(message: &str) -> String {
    let mut kept = String::new();
    let mut rest = message;
    while let Some(prompt) = rest.find("Allow `")
        && let Some(offset) = rest[prompt..].find("` with {")
    {
        let (before, arguments) = rest.split_at(prompt + offset + "` with ".len());
        kept.push_str(before);
        kept.push('…');

        // Arguments that have been clipped have no end, so all the rest is left out with them.
        let mut values = serde_json::Deserializer::from_str(arguments).into_iter::<IgnoredAny>();
        rest = match values.next() {
            Some(Ok(_)) => &arguments[values.byte_offset()..],
            _ => "",
        };
    }
    kept + rest
}

/// Returns `value` with every key, but with each long text and list cut short and marked as such.
fn shorten(value: &Value, text_length: usize) -> Value {
    match value {
        Value::String(text) => match text.chars().count() {
            length if length > text_length => {
                let start = clip(text, text_length);
                format!("{start} (shortened from {length} characters)").into()
            }
            _ => value.clone(),
        },
        Value::Array(items) => {
            let kept = items.iter().take(text_length / CHARS_PER_ITEM);
            let mut shown: Vec<_> = kept.map(|item| shorten(item, text_length)).collect();
            if shown.len() < items.len() {
                shown.push(format!("… (shortened from {} items)", items.len()).into());
            }
            shown.into()
        }
        Value::Object(members) => {
            let member = |(key, value): (&String, _)| (key.clone(), shorten(value, text_length));
            members.iter().map(member).collect::<Map<_, _>>().into()
        }
        _ => value.clone(),
    }
}
