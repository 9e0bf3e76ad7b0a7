//! Writes the questions that the server asks a client, and reads the answers.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{DISMISSED, ELICIT, ROOTS, SAMPLE};
use crate::support::messages::clip;
use crate::tool::{Answer, Capabilities, Request, RequestKind};
use crate::wire::mcp::{Revision, fit};

/// How much of the error about a malformed answer is kept, since it may quote the answer.
const MAX_ERROR_CHARS: usize = 300;

/// The capability that a client needs to answer `request`.
pub(crate) fn capability(request: &Request) -> &'static str {
    match request.kind() {
        RequestKind::Sampling if request.samples_with_tools() => "sampling.tools",
        RequestKind::Sampling => "sampling",
        RequestKind::Roots => "roots",
        _ => "elicitation",
    }
}

/// The method and the parameters with which to ask a client `request`. Returns `None` if the client
/// lacks the capability to answer it, or if it is for someone else to decide.
pub(crate) fn to_call(
    request: &Request,
    capabilities: Capabilities,
    revision: Revision,
) -> Option<(&'static str, Value)> {
    match request.kind() {
        _ if !request.is_for_caller() => None,
        RequestKind::Sampling | RequestKind::Roots if !capabilities.can_answer(request) => None,
        RequestKind::Sampling => {
            let params = request.data().cloned().unwrap_or_default();
            Some((SAMPLE, fit::sampling_request(params, revision)))
        }
        RequestKind::Roots => Some((ROOTS, json!({}))),
        _ => Some((ELICIT, elicitation_params(request, capabilities, revision)?)),
    }
}

fn elicitation_params(
    request: &Request,
    capabilities: Capabilities,
    revision: Revision,
) -> Option<Value> {
    if let Some(url) = request.url()
        && capabilities.url
    {
        let mut params = json!({ "mode": "url", "message": request.prompt(), "url": url });
        if !revision.is_modern() {
            params["elicitationId"] = request.id().into();
        }
        return Some(params);
    }
    if !capabilities.form {
        return None;
    }

    // A client that cannot open a URL is shown it in the message of a form.
    let message = match request.url() {
        Some(url) => format!("{}\n{url}", request.prompt()),
        None => request.prompt().to_owned(),
    };
    Some(json!({ "message": message, "requestedSchema": fit::form(request.form(), revision) }))
}

/// Converts a client's result to the answer to `request`, or says why it is malformed.
pub(crate) fn to_answer(
    request: &Request,
    result: &Value,
    revision: Revision,
) -> Result<Answer, String> {
    match request.kind() {
        RequestKind::Sampling | RequestKind::Roots if result.is_object() => {
            Ok(request.reply(result.clone()))
        }
        _ => match Elicited::deserialize(result) {
            Ok(elicited) => Ok(elicited.answer(request, revision)),
            Err(error) => Err(clip(&error.to_string(), MAX_ERROR_CHARS).into()),
        },
    }
}

/// The result of an elicitation.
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
    fn answer(self, request: &Request, revision: Revision) -> Answer {
        match self.action {
            Action::Accept => {
                let mut values = self.content.unwrap_or_default();
                fit::submitted_form(&mut values, &request.form(), revision);
                request.reply_with_form(values)
            }
            Action::Decline => request.decline("the user declined"),
            Action::Cancel => request.decline(DISMISSED),
        }
    }
}
