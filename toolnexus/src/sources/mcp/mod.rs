//! Connects to MCP servers, keeps them connected, and gives what they offer to a toolkit.
//!
//! Definitions and results stay raw JSON from end to end, so a gateway drops nothing.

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

use crate::tool::Source;
use crate::toolkit::Toolkit;

#[cfg(feature = "oauth")]
pub use oauth_settings::OAuth;
pub use settings::McpServer;
pub(crate) use settings::{Remote, Transport};

impl Toolkit {
    /// Adds an MCP server, in place of one of the same name. It connects in the background, and
    /// [`ready`](Self::ready) waits for that.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn add_server(&self, server: McpServer) {
        self.forwards_headers().fetch_or(
            !server.forwarded.is_empty(),
            std::sync::atomic::Ordering::Relaxed,
        );
        let (name, settings) = (server.name.clone(), self.settings().clone());
        self.attach(&name, Source::Mcp, server.enabled, move |link| {
            supervisor::supervise(server.clone(), settings.clone(), link)
        });
    }
}
