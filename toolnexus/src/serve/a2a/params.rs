//! The parameters of every operation in one struct, whichever binding carried them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::support::json::or_default;
use crate::support::messages::{clip, quoted};
use crate::wire::a2a::{
    Fault, Kind, Message, TaskState, Timestamp, Webhook, WebhookAuth, non_empty,
};

/// The most characters in an error about the parameters, which may quote the client's input.
const MAX_ERROR_CHARS: usize = 500;

/// The parameters in the form of A2A 1.0. As in ProtoJSON, a name may also be in snake case.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Params {
    #[serde(deserialize_with = "non_empty")]
    pub(super) tenant: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    pub(super) id: Option<String>,
    #[serde(alias = "task_id", deserialize_with = "non_empty")]
    pub(super) task_id: Option<String>,
    #[serde(alias = "history_length", deserialize_with = "scalar_or_string")]
    pub(super) history_length: Option<usize>,

    // For sending a message.
    pub(super) message: Option<Message>,
    #[serde(deserialize_with = "or_default")]
    pub(super) configuration: Configuration,
    #[serde(deserialize_with = "or_default")]
    pub(super) metadata: Map<String, Value>,

    // For listing.
    #[serde(alias = "context_id", deserialize_with = "non_empty")]
    pub(super) context_id: Option<String>,
    pub(super) status: Option<TaskState>,
    #[serde(alias = "page_size", deserialize_with = "scalar_or_string")]
    pub(super) page_size: Option<usize>,
    #[serde(alias = "page_token", deserialize_with = "non_empty")]
    pub(super) page_token: Option<String>,
    #[serde(alias = "status_timestamp_after")]
    pub(super) status_timestamp_after: Option<Timestamp>,
    #[serde(alias = "include_artifacts", deserialize_with = "scalar_or_string")]
    pub(super) include_artifacts: Option<bool>,

    // For setting a webhook.
    #[serde(deserialize_with = "non_empty")]
    pub(super) url: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    pub(super) token: Option<String>,
    pub(super) authentication: Option<WebhookAuth>,
}

/// The options for sending a message.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Configuration {
    #[serde(alias = "history_length", deserialize_with = "scalar_or_string")]
    pub(super) history_length: Option<usize>,
    #[serde(alias = "accepted_output_modes", deserialize_with = "or_default")]
    pub(super) accepted_output_modes: Vec<String>,
    #[serde(alias = "return_immediately", deserialize_with = "or_default")]
    pub(super) return_immediately: bool,
    #[serde(
        rename = "taskPushNotificationConfig",
        alias = "task_push_notification_config"
    )]
    pub(super) webhook: Option<Box<Webhook>>,
}

impl Params {
    pub(super) fn from_value(params: Value) -> Result<Box<Self>, Fault> {
        serde_path_to_error::deserialize(params).map_err(|error| {
            let path = quoted(&error.path().to_string());
            let message = format!("invalid params: {path}: {}", error.inner());
            Kind::InvalidParams.with_message(clip(&message, MAX_ERROR_CHARS))
        })
    }
}

/// Unwraps the parameter called `name`, or fails with "invalid params".
pub(super) fn required<T>(member: Option<T>, name: &str) -> Result<T, Fault> {
    member.ok_or_else(|| missing(name))
}

pub(super) fn missing(name: &str) -> Fault {
    Kind::InvalidParams.with_message(format!("`{name}` is missing"))
}

/// Deserialises a number or a boolean that may be written as a string, as it always is in a query
/// and may be in ProtoJSON.
fn scalar_or_string<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    member: D,
) -> Result<Option<T>, D::Error> {
    let mut value = Value::deserialize(member)?;
    if let Some(text) = value.as_str()
        && !text.trim_start().starts_with(['[', '{'])
        && let Ok(parsed) = serde_json::from_str(&text.to_ascii_lowercase())
    {
        value = parsed;
    }
    crate::tool::decode(&value, "").map_err(serde::de::Error::custom)
}
