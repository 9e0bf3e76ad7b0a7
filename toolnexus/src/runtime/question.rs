//! A suspension as a task's status, and the next message as its answer.

use serde::Deserialize as _;
use serde_json::Value;

use super::journal::Journal;
use crate::jsonrpc::to_value;
use crate::task::{Change, Message, Part, TaskState};
use crate::tool::{Answer, Request, RequestKind, Suspension};

/// The prompt is there as text for anyone, and the whole request as data for clients that know it.
pub(super) fn suspended(journal: &Journal, suspension: Suspension) -> Vec<Change> {
    let request = suspension.request();
    let state =
        if request.kind() == RequestKind::Authorization { TaskState::AuthRequired } else { TaskState::InputRequired };
    let prompt =
        request.url().map_or_else(|| request.prompt().to_owned(), |url| format!("{}\n{url}", request.prompt()));
    let status = journal.status(state, Some(Message::agent(prompt).with(to_value(request))));
    vec![Change::Suspended(Box::new(suspension)), status]
}

pub(super) fn record_answers(suspension: &mut Suspension, message: &Message) -> Result<(), String> {
    let request = suspension.request().clone();
    let stated = message.parts.iter().filter_map(Part::as_data).filter(|data| is_answer(data));
    let mut answers = stated.map(|data| with_id(data, &request)).collect::<Result<Vec<_>, _>>()?;
    if answers.is_empty() {
        answers.push(match message.data() {
            Some(data) if request.wants_value() => request.reply(data.clone()),
            _ => request.reply_with_text(&message.text()),
        });
    }
    // An approval must be a clear yes, which one with a value or a no beside it is not.
    let says_no = answers.iter().any(|answer| {
        answer.id() == request.id() && (!answer.is_ok() || answer.data().is_some_and(|data| !is_yes(data)))
    });
    if !request.wants_value() && says_no {
        answers.retain(|answer| answer.id() != request.id() || !answer.is_ok());
        if answers.iter().all(|answer| answer.id() != request.id()) {
            answers.insert(0, request.decline("the answer was not a clear yes"));
        }
    }
    answers.into_iter().take(16).try_for_each(|answer| suspension.answer(answer)).map_err(|error| error.to_string())
}

fn is_yes(data: &Value) -> bool {
    data == true
        || data.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("yes"))
        || data.as_object().is_some_and(|fields| fields.is_empty())
}

/// Whether data is an answer object, and not a value that happens to have a member `ok`.
fn is_answer(data: &Value) -> bool {
    let is_member = |name: &String| matches!(name.as_str(), "id" | "ok" | "data" | "reason" | "form");
    data["ok"].is_boolean() && data.as_object().is_some_and(|members| members.keys().all(is_member))
}

fn with_id(data: &Value, request: &Request) -> Result<Answer, String> {
    let mut data = data.clone();
    if data["id"].is_null() {
        data["id"] = request.id().into();
    }
    Answer::deserialize(data).map_err(|error| format!("the answer is invalid: {error}"))
}
