//! Rewrites the JSON of 0.3 as that of 1.0. JSON that is 1.0 already, or is malformed, is left as
//! it is.

use serde_json::{Map, Value};

use super::Op;

/// Applies `rewrite` to each item of the array `name`.
pub(super) fn each(value: &mut Value, name: &str, rewrite: fn(&mut Value)) {
    value
        .get_mut(name)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .for_each(rewrite);
}

/// Applies `rewrite` to the member `name`, if it is an object.
pub(super) fn within(value: &mut Value, name: &str, rewrite: fn(&mut Value)) {
    value
        .get_mut(name)
        .filter(|member| member.is_object())
        .map(rewrite);
}

pub(super) fn rename(members: &mut Map<String, Value>, from: &str, to: &str) {
    if let Some(value) = members.shift_remove(from) {
        members.insert(to.into(), value);
    }
}

/// `input-required` becomes `TASK_STATE_INPUT_REQUIRED`.
fn respell(value: &mut Value, name: &str, prefix: &str) {
    if let Some(Value::String(word)) = value
        .get_mut(name)
        .filter(|word| !word.as_str().is_some_and(|word| word.starts_with(prefix)))
    {
        *word = format!("{prefix}{}", word.to_uppercase().replace('-', "_"));
    }
}

fn part(part: &mut Value) {
    let Value::Object(members) = part else { return };
    if let Some(Value::Object(mut file)) = members.shift_remove("file") {
        for (from, to) in [
            ("bytes", "raw"),
            ("uri", "url"),
            ("name", "filename"),
            ("mimeType", "mediaType"),
        ] {
            rename(&mut file, from, to);
        }
        members.extend(file);
    }
}

fn message(message: &mut Value) {
    respell(message, "role", "ROLE_");
    each(message, "parts", part);
}

pub(crate) fn webhook(config: &mut Value) {
    let Value::Object(members) = config else {
        return;
    };
    if let Some(Value::Object(inner)) = members.shift_remove("pushNotificationConfig") {
        members.shift_remove("id");
        members.extend(inner);
    }
    within(config, "authentication", |authentication| {
        if let Some(scheme) = authentication["schemes"].get(0).cloned() {
            authentication["scheme"] = scheme;
        }
    });
}

pub(crate) fn params(op: Op, params: &mut Value) {
    within(params, "message", message);
    within(params, "configuration", |configuration| {
        configuration["returnImmediately"] = (configuration["blocking"] == false).into();
        configuration["taskPushNotificationConfig"] =
            configuration["pushNotificationConfig"].take();
        within(configuration, "taskPushNotificationConfig", webhook);
    });
    match (op, params.as_object_mut()) {
        (Op::SetWebhook, _) => webhook(params),
        (Op::GetWebhook | Op::ListWebhooks | Op::DeleteWebhook, Some(members)) => {
            rename(members, "id", "taskId");
            rename(members, "pushNotificationConfigId", "id");
        }
        _ => {}
    }
}

/// What a client reads. Real peers leave out members that the specification requires.
#[cfg(feature = "client")]
pub(crate) mod results {
    use serde::Deserialize as _;
    use serde_json::{Value, json};

    use super::{each, part, respell, within};
    use crate::wire::a2a::TaskState;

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
}
