//! The operations of A2A, and their JSON-RPC methods in each dialect.

use super::Dialect;

/// An operation that a client can ask of an agent, in any dialect or binding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Op {
    Send,
    Stream,
    Get,
    List,
    Cancel,
    Subscribe,
    SetWebhook,
    GetWebhook,
    ListWebhooks,
    DeleteWebhook,
    ExtendedCard,
}

impl Op {
    const ALL: [Self; 11] = [
        Self::Send,
        Self::Stream,
        Self::Get,
        Self::List,
        Self::Cancel,
        Self::Subscribe,
        Self::SetWebhook,
        Self::GetWebhook,
        Self::ListWebhooks,
        Self::DeleteWebhook,
        Self::ExtendedCard,
    ];

    /// The operation that a JSON-RPC method of any dialect stands for.
    pub(crate) fn named(method: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|op| op.v1_method() == method || op.v03_method() == Some(method))
    }

    /// The JSON-RPC method of this operation, which is `None` only for `List` in 0.3. The hybrid
    /// dialect uses the names of 1.0.
    pub(crate) fn method(self, dialect: Dialect) -> Option<&'static str> {
        match dialect {
            Dialect::V1 | Dialect::Hybrid => Some(self.v1_method()),
            Dialect::V03 => self.v03_method(),
        }
    }

    fn v1_method(self) -> &'static str {
        match self {
            Self::Send => "SendMessage",
            Self::Stream => "SendStreamingMessage",
            Self::Get => "GetTask",
            Self::List => "ListTasks",
            Self::Cancel => "CancelTask",
            Self::Subscribe => "SubscribeToTask",
            Self::SetWebhook => "CreateTaskPushNotificationConfig",
            Self::GetWebhook => "GetTaskPushNotificationConfig",
            Self::ListWebhooks => "ListTaskPushNotificationConfigs",
            Self::DeleteWebhook => "DeleteTaskPushNotificationConfig",
            Self::ExtendedCard => "GetExtendedAgentCard",
        }
    }

    fn v03_method(self) -> Option<&'static str> {
        match self {
            Self::Send => Some("message/send"),
            Self::Stream => Some("message/stream"),
            Self::Get => Some("tasks/get"),
            Self::List => None,
            Self::Cancel => Some("tasks/cancel"),
            Self::Subscribe => Some("tasks/resubscribe"),
            Self::SetWebhook => Some("tasks/pushNotificationConfig/set"),
            Self::GetWebhook => Some("tasks/pushNotificationConfig/get"),
            Self::ListWebhooks => Some("tasks/pushNotificationConfig/list"),
            Self::DeleteWebhook => Some("tasks/pushNotificationConfig/delete"),
            Self::ExtendedCard => Some("agent/getAuthenticatedExtendedCard"),
        }
    }
}
