//! The MCP client: connects to servers, keeps them connected, and adds their tools, prompts and
//! resources to a toolkit.
//!
//! The client is this crate's own, because a gateway must pass definitions and results on whole,
//! reach legacy SSE servers, and hand a question to the caller whose call raised it. The client of
//! the `rmcp` crate drops fields that it does not know, has no legacy SSE transport, and answers
//! questions itself. Here, definitions and results keep all of their JSON from end to end, and a
//! question suspends the call.
//!
//! A *modern* server speaks the stateless revision 2026-07-28, and a *legacy* server an earlier one
//! that starts with `initialize`. A *question* is a request from the server to the client:
//! elicitation, sampling or roots.
//!
//! | Layer, from the bottom | Modules |
//! |---|---|
//! | Settings and errors | `settings`, `oauth_settings`, `fault` |
//! | One connection | `oauth`, `http`, `router`, `connection`, `exchange`, `request` |
//! | One server, across connections | `upstream`, `connect`, `handshake`, `notifications` |
//! | One call | `remote_tool`, `answers`, `result`, `task`, `attempt`, `login`, `call` |
//! | The server in a toolkit | `relay`, `listing`, `supervisor` |

mod answers;
mod attempt;
mod call;
mod connect;
mod connection;
mod exchange;
mod fault;
mod handshake;
mod http;
mod listing;
#[cfg(feature = "oauth")]
mod login;
mod notifications;
#[cfg(feature = "oauth")]
pub(crate) mod oauth;
#[cfg(feature = "oauth")]
mod oauth_settings;
mod relay;
mod remote_tool;
mod request;
mod result;
mod router;
mod settings;
mod supervisor;
mod task;
mod upstream;

use std::sync::atomic::Ordering;

use crate::tool::Source;
use crate::toolkit::Toolkit;

#[cfg(feature = "oauth")]
pub use oauth_settings::OAuth;
pub use settings::McpServer;
pub(crate) use settings::{Remote, Transport};

impl Toolkit {
    /// Adds an MCP server, replacing any server of the same name.
    ///
    /// The server connects in the background, and reconnects whenever its connection is lost. Use
    /// [`ready`](Self::ready) to wait until the first attempt has ended.
    ///
    /// # Panics
    ///
    /// Panics if called outside a tokio runtime.
    pub fn add_server(&self, server: McpServer) {
        let forwards_headers = !server.forwarded_headers.is_empty();
        self.forwards_headers()
            .fetch_or(forwards_headers, Ordering::Relaxed);

        let name = server.name.clone();
        let settings = self.settings().clone();
        self.attach(&name, Source::Mcp, server.enabled, move |link| {
            supervisor::supervise(server.clone(), settings.clone(), link)
        });
    }
}
