//! The webhooks to which a task's events are pushed.

use serde::{Deserialize, Serialize};

use super::non_empty;
use crate::support::json::or_default;

/// A URL to which an agent posts each event of a task. A2A calls this a push notification config.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "String::is_empty"
    )]
    pub(crate) id: String,
    #[serde(
        default,
        alias = "task_id",
        deserialize_with = "or_default",
        skip_serializing_if = "String::is_empty"
    )]
    pub(crate) task_id: String,
    pub(crate) url: String,
    #[serde(
        default,
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub(crate) token: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) authentication: Option<WebhookAuth>,
}

/// The two halves of the `Authorization` header that each delivery carries.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WebhookAuth {
    #[serde(default)]
    pub(crate) scheme: String,
    #[serde(
        default,
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub(crate) credentials: Option<String>,
}

impl Webhook {
    /// Creates a webhook for `url`. The agent assigns its id, unless [`Webhook::with_id`] sets one.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            id: String::new(),
            task_id: String::new(),
            url: url.into(),
            token: None,
            authentication: None,
        }
    }

    /// Sets the id. The webhook replaces any that the same task has with this id.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            ..self
        }
    }

    /// Sets a token that each delivery carries in the header `X-A2A-Notification-Token`.
    #[must_use]
    pub fn with_token(self, token: impl Into<String>) -> Self {
        Self {
            token: Some(token.into()),
            ..self
        }
    }

    /// Makes each delivery carry the header `Authorization: {scheme} {credentials}`.
    #[must_use]
    pub fn with_authentication(
        self,
        scheme: impl Into<String>,
        credentials: impl Into<String>,
    ) -> Self {
        Self {
            authentication: Some(WebhookAuth {
                scheme: scheme.into(),
                credentials: Some(credentials.into()),
            }),
            ..self
        }
    }

    /// The id of the webhook, which is unique within its task. It is empty until one is assigned.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The id of the task that the webhook belongs to. It is empty in a newly created webhook.
    pub fn task_id(&self) -> &str {
        &self.task_id
    }

    /// The URL to which events are posted.
    pub fn url(&self) -> &str {
        &self.url
    }
}

// The URL, the token and the credentials may all be secret.
impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Webhook")
            .field("id", &self.id)
            .field("task_id", &self.task_id)
            .finish_non_exhaustive()
    }
}
