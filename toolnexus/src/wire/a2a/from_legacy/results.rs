//! Rewrites what a client reads.

use serde::Deserialize as _;
use serde_json::{Value, json};

use super::{part, respell};
use crate::wire::a2a::TaskState;
use crate::wire::a2a::rewrite::{each, within};

fn message(message: &mut Value) {
    super::message(message);
    if message.is_object() && message["role"] != "ROLE_USER" {
        message["role"] = "ROLE_AGENT".into();
    }
}

fn artifact(artifact: &mut Value) {
    each(artifact, "parts", part);
}

/// A task, or an update to one.
pub(crate) fn task(task: &mut Value) {
    within(task, "status", |status| {
        respell(status, "state", "TASK_STATE_");
        if TaskState::deserialize(&status["state"]).is_err() {
            status["state"] = "TASK_STATE_UNSPECIFIED".into();
        }
        within(status, "message", message);
    });
    within(task, "artifact", artifact);
    each(task, "artifacts", artifact);
    each(task, "history", message);
}

/// The result of a send or an event of a stream, wrapped or bare, as the one member that 1.0
/// has.
pub(crate) fn event(event: &mut Value) {
    let wrapper = ["task", "statusUpdate", "artifactUpdate", "message"]
        .into_iter()
        .find(|name| event[name].is_object());
    let name = wrapper.unwrap_or_else(|| match () {
        () if event["parts"].is_array() => "message",
        () if event["artifact"].is_object() => "artifactUpdate",
        () if event["taskId"].is_string() && event["kind"] != "task" => "statusUpdate",
        () => "task",
    });
    let mut body = wrapper
        .map(|name| event[name].take())
        .unwrap_or_else(|| event.take());
    if name == "message" {
        message(&mut body)
    } else {
        task(&mut body)
    }
    *event = json!({ name: body });
}
