//! Rewrites the JSON of A2A 0.3 to that of 1.0.
//!
//! A message, a part or a webhook that is already 1.0 is left as it is. So is malformed JSON, which
//! the parser then reports.

#[cfg(feature = "client")]
pub(crate) mod results;

use serde_json::Value;

use super::Op;
use super::rewrite::{FILE_MEMBERS, rename, rewrite_items, rewrite_member};

/// Rewrites the enum in the member `name`: `input-required` becomes `TASK_STATE_INPUT_REQUIRED`.
fn enum_member(value: &mut Value, name: &str, prefix: &str) {
    if let Some(Value::String(word)) = value.get_mut(name)
        && !word.starts_with(prefix)
    {
        *word = format!("{prefix}{}", word.to_uppercase().replace('-', "_"));
    }
}

/// Rewrites a part. In 0.3 the members of a file are nested under `file`.
fn part(part: &mut Value) {
    let Value::Object(members) = part else { return };
    if let Some(Value::Object(mut file)) = members.shift_remove("file") {
        for (name, legacy_name) in FILE_MEMBERS {
            rename(&mut file, legacy_name, name);
        }
        members.extend(file);
    }
}

fn message(message: &mut Value) {
    enum_member(message, "role", "ROLE_");
    rewrite_items(message, "parts", part);
}

/// Rewrites a webhook. In 0.3 it may be nested under `pushNotificationConfig`, and has a list of
/// authentication schemes, of which the first is used.
pub(crate) fn webhook(config: &mut Value) {
    let Value::Object(members) = config else {
        return;
    };
    if let Some(Value::Object(inner)) = members.shift_remove("pushNotificationConfig") {
        members.shift_remove("id");
        members.extend(inner);
    }
    rewrite_member(config, "authentication", |authentication| {
        if let Some(scheme) = authentication["schemes"].get(0).cloned() {
            authentication["scheme"] = scheme;
        }
    });
}

/// Rewrites the parameters of a request that the server has received.
pub(crate) fn params(op: Op, params: &mut Value) {
    rewrite_member(params, "message", message);
    rewrite_member(params, "configuration", send_configuration);
    match (op, params.as_object_mut()) {
        (Op::SetWebhook, _) => webhook(params),
        (Op::GetWebhook | Op::ListWebhooks | Op::DeleteWebhook, Some(members)) => {
            rename(members, "id", "taskId");
            rename(members, "pushNotificationConfigId", "id");
        }
        _ => {}
    }
}

/// Rewrites the `configuration` of a send. In 0.3, `blocking` is the opposite of
/// `returnImmediately`.
fn send_configuration(configuration: &mut Value) {
    configuration["returnImmediately"] = (configuration["blocking"] == false).into();
    configuration["taskPushNotificationConfig"] = configuration["pushNotificationConfig"].take();
    rewrite_member(configuration, "taskPushNotificationConfig", webhook);
}
