//! The operations, and their names in each dialect.

use super::Dialect;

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

/// Each with its JSON-RPC method in 1.0 and in 0.3.
const METHODS: [(Op, &str, Option<&str>); 11] = [
    (Op::Send, "SendMessage", Some("message/send")),
    (Op::Stream, "SendStreamingMessage", Some("message/stream")),
    (Op::Get, "GetTask", Some("tasks/get")),
    (Op::List, "ListTasks", None),
    (Op::Cancel, "CancelTask", Some("tasks/cancel")),
    (Op::Subscribe, "SubscribeToTask", Some("tasks/resubscribe")),
    (
        Op::SetWebhook,
        "CreateTaskPushNotificationConfig",
        Some("tasks/pushNotificationConfig/set"),
    ),
    (
        Op::GetWebhook,
        "GetTaskPushNotificationConfig",
        Some("tasks/pushNotificationConfig/get"),
    ),
    (
        Op::ListWebhooks,
        "ListTaskPushNotificationConfigs",
        Some("tasks/pushNotificationConfig/list"),
    ),
    (
        Op::DeleteWebhook,
        "DeleteTaskPushNotificationConfig",
        Some("tasks/pushNotificationConfig/delete"),
    ),
    (
        Op::ExtendedCard,
        "GetExtendedAgentCard",
        Some("agent/getAuthenticatedExtendedCard"),
    ),
];

impl Op {
    pub(crate) fn named(method: &str) -> Option<Self> {
        METHODS
            .iter()
            .find(|(_, current, legacy)| *current == method || *legacy == Some(method))
            .map(|(op, ..)| *op)
    }

    pub(crate) fn method(self, dialect: Dialect) -> Option<&'static str> {
        let (_, current, legacy) = METHODS.iter().find(|(op, ..)| *op == self)?;
        if dialect == Dialect::V03 {
            *legacy
        } else {
            Some(current)
        }
    }
}
