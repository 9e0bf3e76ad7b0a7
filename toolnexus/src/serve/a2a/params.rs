//! The parameters of every operation in one struct, whichever binding carried them.

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::support::messages::quoted;
use crate::wire::a2a::{
    Fault, Kind, Message, TaskState, Timestamp, Webhook, WebhookAuth, non_empty, or_default,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Params {
    #[serde(deserialize_with = "non_empty")]
    pub(super) tenant: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    pub(super) id: Option<String>,
    #[serde(alias = "task_id", deserialize_with = "non_empty")]
    pub(super) task_id: Option<String>,
    #[serde(alias = "history_length", deserialize_with = "scalar")]
    pub(super) history_length: Option<usize>,

    pub(super) message: Option<Message>,
    #[serde(deserialize_with = "or_default")]
    pub(super) configuration: Configuration,
    #[serde(deserialize_with = "or_default")]
    pub(super) metadata: Map<String, Value>,

    #[serde(alias = "context_id", deserialize_with = "non_empty")]
    pub(super) context_id: Option<String>,
    pub(super) status: Option<TaskState>,
    #[serde(alias = "page_size", deserialize_with = "scalar")]
    pub(super) page_size: Option<usize>,
    #[serde(alias = "page_token", deserialize_with = "non_empty")]
    pub(super) page_token: Option<String>,
    #[serde(alias = "status_timestamp_after")]
    pub(super) status_timestamp_after: Option<Timestamp>,
    #[serde(alias = "include_artifacts", deserialize_with = "scalar")]
    pub(super) include_artifacts: Option<bool>,

    #[serde(deserialize_with = "non_empty")]
    pub(super) url: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    pub(super) token: Option<String>,
    pub(super) authentication: Option<WebhookAuth>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Configuration {
    #[serde(alias = "history_length", deserialize_with = "scalar")]
    pub(super) history_length: Option<usize>,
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
        let invalid = |error: serde_path_to_error::Error<_>| {
            format!(
                "invalid params: {}: {}",
                quoted(&error.path().to_string()),
                error.inner()
            )
        };
        serde_path_to_error::deserialize(params).map_err(|error| {
            Kind::InvalidParams.because(crate::support::messages::clip(&invalid(error), 500))
        })
    }
}

pub(super) fn required<T>(member: Option<T>, name: &str) -> Result<T, Fault> {
    member.ok_or_else(|| Kind::InvalidParams.because(format!("`{name}` is missing")))
}

/// A count or a flag, which a query writes as text and ProtoJSON may.
fn scalar<'de, D: Deserializer<'de>, T: serde::de::DeserializeOwned>(
    member: D,
) -> Result<Option<T>, D::Error> {
    let value = Value::deserialize(member)?;
    let value = value
        .as_str()
        .and_then(|text| serde_json::from_str(&text.to_ascii_lowercase()).ok())
        .unwrap_or(value);
    crate::tool::decode(&value, "").map_err(serde::de::Error::custom)
}
