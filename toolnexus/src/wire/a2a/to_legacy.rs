//! Rewrites the JSON of A2A 1.0, as this crate's types write it, to that of 0.3.

use serde_json::{Map, Value, json};

use super::StreamEvent;
use super::rewrite::{FILE_MEMBERS, rewrite_items, rewrite_member};
use crate::support::json::to_value;

/// Rewrites the value of an enum: `TASK_STATE_INPUT_REQUIRED` becomes `input-required`.
fn enum_value(value: &mut Value, prefix: &str) {
    let name = value.as_str().unwrap_or_default();
    *value = name
        .trim_start_matches(prefix)
        .to_lowercase()
        .replace('_', "-")
        .replace("unspecified", "unknown")
        .into();
}

/// Rewrites a part. In 0.3 it has a `kind`, and the members of a file are nested under `file`.
fn part(part: &mut Value) {
    let Value::Object(mut members) = part.take() else {
        return;
    };
    *part = match (members.remove("text"), members.remove("data")) {
        (Some(text), _) => json!({ "kind": "text", "text": text }),
        (_, Some(data)) if data.is_object() => json!({ "kind": "data", "data": data }),
        // In 0.3 data is always an object.
        (_, Some(data)) => json!({ "kind": "data", "data": { "value": data } }),
        (None, None) => {
            let mut file = Map::new();
            for (name, legacy_name) in FILE_MEMBERS {
                if let Some(value) = members.remove(name) {
                    file.insert(legacy_name.to_owned(), value);
                }
            }
            json!({ "kind": "file", "file": file })
        }
    };
    if let Some(metadata) = members.remove("metadata") {
        part["metadata"] = metadata;
    }
}

fn message(message: &mut Value) {
    message["kind"] = "message".into();
    enum_value(&mut message["role"], "ROLE_");
    rewrite_items(message, "parts", part);
}

fn artifact(artifact: &mut Value) {
    rewrite_items(artifact, "parts", part);
}

/// The JSON of an event in 0.3, where it has a `kind` instead of a wrapping object.
pub(crate) fn event(event: &StreamEvent) -> Value {
    let (kind, mut body) = match event {
        StreamEvent::Task(task) => ("task", to_value(task)),
        StreamEvent::Message(message) => ("message", to_value(message)),
        StreamEvent::StatusUpdate(update) => ("status-update", to_value(update)),
        StreamEvent::ArtifactUpdate(update) => ("artifact-update", to_value(update)),
    };
    match event {
        StreamEvent::Message(_) => message(&mut body),
        StreamEvent::StatusUpdate(update) => {
            body["final"] = update.status.state.is_settled().into()
        }
        _ => {}
    }
    body["kind"] = kind.into();

    rewrite_member(&mut body, "status", |status| {
        enum_value(&mut status["state"], "TASK_STATE_");
        rewrite_member(status, "message", message);
    });
    rewrite_member(&mut body, "artifact", artifact);
    rewrite_items(&mut body, "artifacts", artifact);
    rewrite_items(&mut body, "history", message);
    body
}

/// Rewrites a webhook. In 0.3 it is nested beside the id of its task, and has a list of
/// authentication schemes.
pub(crate) fn webhook(mut config: Value) -> Value {
    rewrite_member(&mut config, "authentication", |authentication| {
        let scheme = authentication
            .as_object_mut()
            .and_then(|members| members.shift_remove("scheme"));
        authentication["schemes"] = json!([scheme]);
    });

    let task_id = config
        .as_object_mut()
        .and_then(|members| members.shift_remove("taskId"));
    json!({ "taskId": task_id, "pushNotificationConfig": config })
}

/// Rewrites the parameters of a request that the client sends.
#[cfg(feature = "client")]
pub(crate) fn params(op: super::Op, mut params: Value) -> Value {
    use super::Op;
    use super::rewrite::rename;

    rewrite_member(&mut params, "message", message);
    rewrite_member(&mut params, "configuration", send_configuration);
    match (op, &mut params) {
        (Op::SetWebhook, _) => return webhook(params),
        (Op::GetWebhook | Op::ListWebhooks | Op::DeleteWebhook, Value::Object(members)) => {
            rename(members, "id", "pushNotificationConfigId");
            rename(members, "taskId", "id");
        }
        _ => {}
    }
    params
}

/// Rewrites the `configuration` of a send. In 0.3, `blocking` is the opposite of
/// `returnImmediately`.
#[cfg(feature = "client")]
fn send_configuration(configuration: &mut Value) {
    let Value::Object(members) = configuration else {
        return;
    };
    let is_blocking = members.shift_remove("returnImmediately") != Some(Value::Bool(true));
    members.insert("blocking".into(), is_blocking.into());

    if let Some(config) = members.shift_remove("taskPushNotificationConfig") {
        let config = webhook(config)["pushNotificationConfig"].take();
        members.insert("pushNotificationConfig".into(), config);
    }
}
