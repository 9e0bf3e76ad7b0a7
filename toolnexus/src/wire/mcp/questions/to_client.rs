//! Writes the questions that are put to a client, and reads the answers.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{DISMISSED, ELICIT, ROOTS, SAMPLE};
use crate::tool::{Answer, Capabilities, Request, RequestKind};

/// The capability that a client needs to answer `request`.
pub(crate) fn capability(request: &Request) -> &'static str {
    match request.kind() {
        RequestKind::Sampling => "sampling",
        RequestKind::Roots => "roots",
        _ => "elicitation",
    }
}

/// The method and the parameters that put `request` to a client, if it can answer.
pub(crate) fn to_call(
    request: &Request,
    capabilities: Capabilities,
) -> Option<(&'static str, Value)> {
    let form = |message: String| {
        (
            ELICIT,
            json!({ "message": message, "requestedSchema": request.form() }),
        )
    };
    match (request.kind(), request.url()) {
        (RequestKind::Sampling, _) => capabilities
            .sampling
            .then(|| (SAMPLE, request.data().cloned().unwrap_or(json!({})))),
        (RequestKind::Roots, _) => capabilities.roots.then(|| (ROOTS, json!({}))),
        (_, Some(url)) if capabilities.url => Some((
            ELICIT,
            json!({ "mode": "url", "message": request.prompt(), "url": url, "elicitationId": request.id() }),
        )),
        (_, Some(url)) => capabilities
            .form
            .then(|| form(format!("{}\n{url}", request.prompt()))),
        (_, None) => capabilities.form.then(|| form(request.prompt().to_owned())),
    }
}

/// The answer that a client's result stands for.
pub(crate) fn to_answer(request: &Request, result: &Value) -> Result<Answer, String> {
    match request.kind() {
        RequestKind::Sampling | RequestKind::Roots if result.is_object() => {
            Ok(request.reply(result.clone()))
        }
        _ => Elicited::deserialize(result)
            .map(|elicited| elicited.answer(request))
            .map_err(|error| crate::support::messages::clip(&error.to_string(), 300).into()),
    }
}

#[derive(Deserialize)]
struct Elicited {
    action: Action,
    content: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Accept,
    Decline,
    Cancel,
}

impl Elicited {
    fn answer(self, request: &Request) -> Answer {
        match self.action {
            Action::Accept => request.reply_with_form(self.content.unwrap_or_default()),
            Action::Decline => request.decline("the user declined"),
            Action::Cancel => request.decline(DISMISSED),
        }
    }
}
