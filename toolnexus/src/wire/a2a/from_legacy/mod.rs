//! Rewrites the JSON of 0.3 as that of 1.0. JSON that is 1.0 already, or is malformed, is left as
//! it is.

use serde_json::Value;

use super::Op;
use super::rewrite::{each, rename, within};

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
pub(crate) mod results;
