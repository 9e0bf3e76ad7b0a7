//! Work that a call has left open on a server or a peer. It is part of the stored format.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::tool::{Request, TaskState};

/// Work on a server or a peer that waits for an answer from our caller.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum RemoteWork {
    /// An MCP call of revision 2026-07-28, which is sent again with the server's `state` and the
    /// `responses`. `open` has the unanswered questions, each with its key.
    Retry {
        state: Option<String>,
        open: Vec<(String, Request)>,
        responses: Map<String, Value>,
    },
    /// An MCP call that has become a task.
    Task(McpTask),
    /// An MCP call of an older revision. It stays open on its connection, which holds it under
    /// `key`.
    Held {
        key: String,
        request: Request,
    },
    /// An MCP call that is made again once the person has logged in. `round` counts the logins.
    Login {
        request: Request,
        round: usize,
    },
    /// An MCP call that is made again once the person has visited the URL of each request. `round`
    /// counts how often the server has demanded that.
    Visit {
        requests: Vec<Request>,
        round: usize,
    },
    Peer(PeerTask),
    Relayed(RelayedTask),
}

impl RemoteWork {
    /// Whether going on with this only asks for the state of the work on the other side. That
    /// can be repeated, so a crash in the middle of it loses nothing.
    pub(crate) fn is_poll(&self) -> bool {
        match self {
            Self::Task(task) => task.approval.is_some() && task.open.is_none(),
            Self::Peer(task) => !task.request.is_for_caller(),
            Self::Retry { .. } | Self::Held { .. } | Self::Login { .. } | Self::Visit { .. } => {
                false
            }
            Self::Relayed(_) => true,
        }
    }
}

/// A task on an MCP server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct McpTask {
    pub(crate) id: String,
    /// The keys of the questions that have been answered. The server may still list them for a
    /// while.
    pub(crate) answered: Vec<String>,
    /// The question that waits for an answer, with its key.
    pub(crate) open: Option<(String, Request)>,
    /// The approval by someone else that the task waited for when it was last polled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<Box<Request>>,
    /// The interval at which the server has last asked to be polled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) poll_interval: Option<Duration>,
}

impl McpTask {
    #[cfg(feature = "client")]
    pub(crate) fn new(id: String, poll_interval: Option<Duration>) -> Self {
        Self {
            id,
            poll_interval,
            answered: Vec::new(),
            open: None,
            approval: None,
        }
    }
}

/// A task of an A2A peer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PeerTask {
    pub(crate) task_id: String,
    pub(crate) context_id: String,
    pub(crate) request: Request,
    /// The id of the peer's own request, if the peer is a toolnexus agent.
    pub(crate) remote_id: Option<String>,
    /// The status with which the task asks, by which it is told whether the task has gone on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) mark: Option<StatusMark>,
}

/// Identifies a status of a peer's task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StatusMark {
    pub(crate) state: TaskState,
    /// A hash of the content of the status message, if there is one.
    pub(crate) message: Option<String>,
}

/// The task of an A2A peer that does the whole work of one of our tasks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RelayedTask {
    /// It is `None` while the first message is on its way.
    pub(crate) task_id: Option<String>,
    pub(crate) context_id: String,
    /// Set while the task waits: its status, and the place in the history of our own task at which
    /// the caller's answer will be.
    pub(crate) question: Option<(StatusMark, usize)>,
}
