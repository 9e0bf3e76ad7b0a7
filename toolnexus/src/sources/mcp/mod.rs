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
//! | Settings | `host_rules`, `sandbox`, `settings`, `oauth_settings`, `launch` |
//! | Errors and headers | `fault`, `forwarded` |
//! | Below a connection | `oauth`, `verify`, `http`, `event_stream`, `signals`, `router` |
//! | One connection | `connection`, `stdout`, `exchange`, `request` |
//! | What a session keeps | `links`, `freshness`, `upstream`, `demand`, `sessions` |
//! | One session | `sole_client`, `connect`, `handshake`, `notifications` |
//! | Parts of a call | `remote_tool`, `answers`, `polling`, `result`, `task`, `legacy_task` |
//! | One call | `relay`, `pages`, `listing`, `attempt`, `login`, `visit`, `call` |
//! | A session in a toolkit | `connector` |
//! | The server in a toolkit | `caller_lists`, `pool`, `supervisor` |

mod answers;
mod attempt;
mod call;
mod caller_lists;
mod connect;
mod connection;
mod connector;
mod demand;
mod event_stream;
mod exchange;
mod fault;
mod forwarded;
mod freshness;
mod handshake;
mod host_rules;
mod http;
mod launch;
mod legacy_task;
mod links;
mod listing;
#[cfg(feature = "oauth")]
mod login;
mod notifications;
#[cfg(feature = "oauth")]
pub(crate) mod oauth;
#[cfg(feature = "oauth")]
mod oauth_settings;
mod pages;
mod polling;
mod pool;
mod relay;
mod remote_tool;
mod request;
mod result;
mod router;
mod sandbox;
mod sessions;
mod settings;
mod signals;
mod sole_client;
mod stdout;
mod supervisor;
mod task;
mod upstream;
mod verify;
mod visit;

use std::sync::Arc;

use crate::tool::Source;
use crate::toolkit::Toolkit;

#[cfg(feature = "config")]
pub(crate) use host_rules::{HostRules, Verdict};
#[cfg(all(feature = "oauth", feature = "builtins"))]
pub(crate) use oauth::token_folder;
#[cfg(feature = "oauth")]
pub(crate) use oauth_settings::Grant;
#[cfg(feature = "oauth")]
pub use oauth_settings::OAuth;
pub use sandbox::Sandbox;
pub use settings::McpServer;
#[cfg(feature = "testing")]
pub(crate) use settings::Naming;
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
        self.need_headers(server.needed_headers());
        server.note_secrets();
        self.redact_secrets(&server.vars.expanded);
        #[cfg(feature = "oauth")]
        if server.enabled && server.sandbox.is_some() {
            oauth::hide_token_folder();
        }

        let name = server.name.clone();
        let prefix = server.qualify("");
        let is_enabled = server.enabled;
        let blueprint = upstream::Blueprint {
            server,
            settings: self.settings().clone(),
            memory: self.memory().clone(),
            links: Arc::new(links::Links::new(&self.settings().limits)),
            lock: self.lock_check(),
            sole_client: self.sole_client().clone(),
            #[cfg(feature = "oauth")]
            login_hosts: self.login_hosts().clone(),
        };
        self.attach(&name, Source::Mcp, prefix, is_enabled, move |link| {
            supervisor::supervise(blueprint.clone(), link)
        });
    }
}
