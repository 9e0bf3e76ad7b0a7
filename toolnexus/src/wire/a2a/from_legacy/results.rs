//! Rewrites the results and events that the client receives to the JSON of 1.0.
//!
//! Real peers leave out members that the specification requires, so missing ones are filled in.

use serde::Deserialize as _;
use serde_json::{Value, json};

use super::{enum_member, part};
use crate::wire::a2a::TaskState;
use crate::wire::a2a::rewrite::{rewrite_items, rewrite_member};

/// Rewrites a message. One whose role is missing or unknown counts as the agent's.
fn message(message: &mut Value) {
    super::message(message);
    if message.is_object() && message["role"] != "ROLE_USER" {
        message["role"] = "ROLE_AGENT".into();
    }
}

fn artifact(artifact: &mut Value) {
    rewrite_items(artifact, "parts", part);
}

/// Rewrites a task or an update to one. A state that is missing or unknown becomes unspecified.
pub(crate) fn task(task: &mut Value) {
    rewrite_member(task, "status", |status| {
        enum_member(status, "state", "TASK_STATE_");
        if TaskState::deserialize(&status["state"]).is_err() {
            status["state"] = "TASK_STATE_UNSPECIFIED".into();
        }
        rewrite_member(status, "message", message);
    });
    rewrite_member(task, "artifact", artifact);
    rewrite_items(task, "artifacts", artifact);
    rewrite_items(task, "history", message);
}

/// Rewrites the result of a send, or an event of a stream. In 1.0 either is an object with one
/// member, whose name says what it holds. Older dialects send the bare value.
pub(crate) fn event(event: &mut Value) {
    let wrapper = ["task", "statusUpdate", "artifactUpdate", "message"]
        .into_iter()
        .find(|name| event[name].is_object());
    let (name, mut body) = match wrapper {
        Some(name) => (name, event[name].take()),
        None => (infer_wrapper(event), event.take()),
    };

    if name == "message" {
        message(&mut body);
    } else {
        task(&mut body);
    }
    *event = json!({ name: body });
}

/// The name under which 1.0 would wrap a bare event. It is inferred from the members, since `kind`
/// may be missing.
fn infer_wrapper(event: &Value) -> &'static str {
    if event["parts"].is_array() {
        "message"
    } else if event["artifact"].is_object() {
        "artifactUpdate"
    } else if event["taskId"].is_string() && event["kind"] != "task" {
        "statusUpdate"
    } else {
        "task"
    }
}
