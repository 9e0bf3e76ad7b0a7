//! Converts a task's question to a status message, and a caller's message to answers.

use serde::Deserialize as _;
use serde_json::Value;

use crate::support::json::to_value;
use crate::tool::journal::Waits;
use crate::tool::{Answer, Request, RequestKind};
use crate::wire::a2a::{Message, Part, TaskState};

/// The most questions that one message may answer.
const MAX_ANSWERS: usize = 16;

/// Returns the state and the status message of a task that waits for `waits`.
///
/// The message has one question's prompt as text, which any client can show, and the whole request
/// as data, for clients that understand it. A question that the caller can answer comes before an
/// approval that someone else must give.
pub(super) fn status(waits: &Waits) -> (TaskState, Message) {
    let Some(request) = waits.first_for_caller().or(waits.requests.first()) else {
        return (TaskState::Working, Message::agent(waits.to_string()));
    };
    let state = if request.kind() == RequestKind::Authorization || !request.is_for_caller() {
        TaskState::AuthRequired
    } else {
        TaskState::InputRequired
    };
    (
        state,
        Message::agent(request.status_text()).with(to_value(request)),
    )
}

/// Returns the answers in `message`, at most one per question.
///
/// An answer that names no question is for the one that [`status`] shows. Of two answers to one
/// question the later wins, except that a refused approval stays refused.
pub(super) fn answers(open: &[Request], message: &Message) -> Result<Vec<Answer>, String> {
    let for_caller = open.iter().find(|request| request.is_for_caller());
    let Some(first) = for_caller.or(open.first()) else {
        return Ok(Vec::new());
    };
    let mut given = answer_objects(message)
        .map(|data| parse_answer(data, first))
        .collect::<Result<Vec<_>, _>>()?;
    if given.is_empty() {
        given.push(match message.data() {
            Some(data) if first.wants_value() => first.reply(data.clone()),
            _ => first.reply_with_text(&message.text()),
        });
    }

    let mut answers: Vec<Answer> = Vec::new();
    for answer in given {
        let approval = open
            .iter()
            .find(|request| request.id() == answer.id() && !request.wants_value());
        // An approval needs a clear yes. `ok: true` with a "no" or another value beside it is not.
        let answer = match approval {
            Some(request) if answer.is_ok() && answer.data().is_some_and(|data| !is_yes(data)) => {
                request.decline("the answer was not a clear yes")
            }
            _ => answer,
        };

        let earlier = answers
            .iter_mut()
            .find(|earlier| earlier.id() == answer.id());
        match earlier {
            Some(earlier) if approval.is_some() && !earlier.is_ok() => {}
            Some(earlier) => *earlier = answer,
            None => answers.push(answer),
        }
        if answers.len() > MAX_ANSWERS {
            return Err(format!(
                "a message may answer at most {MAX_ANSWERS} questions"
            ));
        }
    }
    Ok(answers)
}

/// Returns whether `message` has answer objects, and each of them names a question in `open`.
pub(super) fn names_only(open: &[Request], message: &Message) -> bool {
    let is_open = |answer: &Value| open.iter().any(|request| answer["id"] == request.id());
    let mut answers = answer_objects(message).peekable();
    answers.peek().is_some() && answers.all(is_open)
}

/// Returns the data parts of `message` that are answer objects.
fn answer_objects(message: &Message) -> impl Iterator<Item = &Value> {
    message
        .parts
        .iter()
        .filter_map(Part::as_data)
        .filter(|data| is_answer(data))
}

/// Returns whether `data` is `true`, the word "yes" or an empty form.
fn is_yes(data: &Value) -> bool {
    data == true
        || data
            .as_str()
            .is_some_and(|text| text.trim().eq_ignore_ascii_case("yes"))
        || data.as_object().is_some_and(|fields| fields.is_empty())
}

/// Returns whether `data` is an answer object, and not a value that happens to have a key `ok`.
fn is_answer(data: &Value) -> bool {
    let is_member =
        |name: &String| matches!(name.as_str(), "id" | "ok" | "data" | "reason" | "form");
    data["ok"].is_boolean()
        && data
            .as_object()
            .is_some_and(|members| members.keys().all(is_member))
}

/// Parses an answer object. One without an id is taken to answer `request`.
fn parse_answer(data: &Value, request: &Request) -> Result<Answer, String> {
    let mut data = data.clone();
    if data["id"].is_null() {
        data["id"] = request.id().into();
    }
    Answer::deserialize(data).map_err(|error| format!("the answer is invalid: {error}"))
}
