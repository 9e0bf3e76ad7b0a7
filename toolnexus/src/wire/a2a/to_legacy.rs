//! Rewrites the JSON of 1.0, as this crate's types write it, as that of 0.3.

use serde_json::{Map, Value, json};

use super::StreamEvent;
use super::rewrite::{each, within};
use crate::support::json::to_value;

/// `TASK_STATE_INPUT_REQUIRED` becomes `input-required`.
fn respell(word: &mut Value, prefix: &str) {
    let spelt = word
        .as_str()
        .unwrap_or_default()
        .trim_start_matches(prefix)
        .to_lowercase();
    *word = spelt
        .replace('_', "-")
        .replace("unspecified", "unknown")
        .into();
}

fn part(part: &mut Value) {
    let Value::Object(mut old) = part.take() else {
        return;
    };
    *part = match (old.remove("text"), old.remove("data")) {
        (Some(text), _) => json!({ "kind": "text", "text": text }),
        (_, Some(data)) if data.is_object() => json!({ "kind": "data", "data": data }),
        // In 0.3 data is always an object.
        (_, Some(data)) => json!({ "kind": "data", "data": { "value": data } }),
        (None, None) => {
            let names = [
                ("raw", "bytes"),
                ("url", "uri"),
                ("filename", "name"),
                ("mediaType", "mimeType"),
            ];
            let file: Map<_, _> = names
                .into_iter()
                .filter_map(|(from, to)| Some((to.to_owned(), old.remove(from)?)))
                .collect();
            json!({ "kind": "file", "file": file })
        }
    };
    if let Some(metadata) = old.remove("metadata") {
        part["metadata"] = metadata;
    }
}

fn message(message: &mut Value) {
    message["kind"] = "message".into();
    respell(&mut message["role"], "ROLE_");
    each(message, "parts", part);
}

fn artifact(artifact: &mut Value) {
    each(artifact, "parts", part);
}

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
    within(&mut body, "status", |status| {
        respell(&mut status["state"], "TASK_STATE_");
        within(status, "message", message);
    });
    within(&mut body, "artifact", artifact);
    each(&mut body, "artifacts", artifact);
    each(&mut body, "history", message);
    body
}

pub(crate) fn webhook(mut config: Value) -> Value {
    within(&mut config, "authentication", |authentication| {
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

#[cfg(feature = "client")]
pub(crate) fn params(op: super::Op, mut params: Value) -> Value {
    use super::Op;
    use super::rewrite::rename;
    within(&mut params, "message", message);
    within(&mut params, "configuration", |configuration| {
        let Value::Object(members) = configuration else {
            return;
        };
        let blocking = members.shift_remove("returnImmediately") != Some(true.into());
        members.insert("blocking".into(), blocking.into());
        if let Some(config) = members.shift_remove("taskPushNotificationConfig") {
            members.insert(
                "pushNotificationConfig".into(),
                webhook(config)["pushNotificationConfig"].take(),
            );
        }
    });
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
