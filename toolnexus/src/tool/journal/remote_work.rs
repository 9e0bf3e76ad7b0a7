//! Work that a call has left open on a server or a peer.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::tool::Request;

/// Work on a server or a peer that waits for an answer from our caller.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum RemoteWork {
    /// An MCP call of 2026-07-28, which is made again with the responses.
    Retry {
        state: Option<String>,
        open: Vec<(String, Request)>,
        responses: Map<String, Value>,
    },
    /// An MCP call that has become a task.
    Task(McpTask),
    /// An older MCP call. It stays open on its connection, where it is held under `key`.
    Held {
        key: String,
        request: Request,
    },
    /// An MCP call that is made again once the person has logged in. `round` counts the logins.
    Login {
        request: Request,
        round: usize,
    },
    Peer(PeerTask),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct McpTask {
    pub(crate) id: String,
    /// The keys of the questions that have been answered. The server may still list them for a
    /// while.
    pub(crate) answered: Vec<String>,
    pub(crate) open: Option<(String, Request)>,
}

/// A task of an A2A peer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PeerTask {
    pub(crate) task_id: String,
    pub(crate) context_id: String,
    pub(crate) request: Request,
    /// The id of the peer's own request, if it is an agent like ours.
    pub(crate) remote_id: Option<String>,
}
