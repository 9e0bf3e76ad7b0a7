//! What a task waits for as its status, and the next message as the answer to its question.

use serde::Deserialize as _;
use serde_json::Value;

use crate::support::json::to_value;
use crate::tool::journal::Waits;
use crate::tool::{Answer, Request, RequestKind};
use crate::wire::a2a::{Message, Part, TaskState};

/// Answers that one message may give.
const MAX_ANSWERS: usize = 16;

/// The prompt is there as text for anyone, and the whole request as data for clients that know it.
pub(super) fn status(waits: &Waits) -> (TaskState, Message) {
    let Some(request) = waits.requests.first() else {
        return (TaskState::Working, Message::agent(waits.to_string()));
    };
    let state = if request.kind() == RequestKind::Authorization {
        TaskState::AuthRequired
    } else {
        TaskState::InputRequired
    };
    let prompt = request.url().map_or_else(
        || request.prompt().to_owned(),
        |url| format!("{}\n{url}", request.prompt()),
    );
    (state, Message::agent(prompt).with(to_value(request)))
}

/// The answers in `message`, at most one to each of `open`. One that names no question is for the
/// first.
pub(super) fn answers(open: &[Request], message: &Message) -> Result<Vec<Answer>, String> {
    let Some(first) = open.first() else {
        return Ok(Vec::new());
    };
    let stated = message
        .parts
        .iter()
        .filter_map(Part::as_data)
        .filter(|data| is_answer(data));
    let mut given = stated
        .map(|data| with_id(data, first))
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
        // An approval must be a clear yes, which one with a value or a no beside it is not.
        let answer = match approval {
            Some(request) if answer.is_ok() && answer.data().is_some_and(|data| !is_yes(data)) => {
                request.decline("the answer was not a clear yes")
            }
            _ => answer,
        };
        match answers
            .iter_mut()
            .find(|earlier| earlier.id() == answer.id())
        {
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

/// Whether `message` has answers, and each names one of `open`.
pub(super) fn names_one_of(open: &[Request], message: &Message) -> bool {
    let mut stated = message
        .parts
        .iter()
        .filter_map(Part::as_data)
        .filter(|data| is_answer(data))
        .peekable();
    stated.peek().is_some()
        && stated.all(|answer| open.iter().any(|request| answer["id"] == request.id()))
}

fn is_yes(data: &Value) -> bool {
    data == true
        || data
            .as_str()
            .is_some_and(|text| text.trim().eq_ignore_ascii_case("yes"))
        || data.as_object().is_some_and(|fields| fields.is_empty())
}

/// Whether data is an answer object, and not a value that happens to have a member `ok`.
fn is_answer(data: &Value) -> bool {
    let is_member =
        |name: &String| matches!(name.as_str(), "id" | "ok" | "data" | "reason" | "form");
    data["ok"].is_boolean()
        && data
            .as_object()
            .is_some_and(|members| members.keys().all(is_member))
}

fn with_id(data: &Value, request: &Request) -> Result<Answer, String> {
    let mut data = data.clone();
    if data["id"].is_null() {
        data["id"] = request.id().into();
    }
    Answer::deserialize(data).map_err(|error| format!("the answer is invalid: {error}"))
}
