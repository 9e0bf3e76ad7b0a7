//! One live connection to a server, whatever carries it.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderValue};
use tokio::sync::mpsc;

use super::fault::Fault;
use super::http::{Endpoint, Messages};
use super::router::Router;
use crate::support::jsonrpc::Message;
use crate::support::vars::Vars;
use crate::wire::mcp::{MODERN, headers};

pub(super) enum Wire {
    /// Lines to a child's stdin. Everything comes back on its stdout.
    Pipe(mpsc::WeakSender<String>),
    /// A POST for each message, whose response carries the replies to it.
    Http(Arc<Endpoint>),
    /// A POST for each message. Everything comes back on one long GET.
    Sse(Arc<Endpoint>),
}

pub(super) struct Connection {
    pub(super) wire: Wire,
    pub(super) router: Router,
    /// Set when the handshake has settled it.
    pub(super) revision: OnceLock<&'static str>,
    name: String,
    vars: Vars,
    pub(super) next_id: AtomicU64,
}

impl Connection {
    pub(super) fn new(wire: Wire, name: &str, vars: &Vars) -> Arc<Self> {
        let (name, vars) = (name.to_owned(), vars.clone());
        Arc::new(Self {
            wire,
            router: Router::new(),
            revision: OnceLock::new(),
            name,
            vars,
            next_id: AtomicU64::new(1),
        })
    }

    pub(super) fn is_modern(&self) -> bool {
        self.revision.get() == Some(&MODERN)
    }

    /// Sends any message, and gives what comes back on its own HTTP response.
    pub(super) async fn send(
        &self,
        message: String,
        mut extra: HeaderMap,
    ) -> Result<Option<Messages>, Fault> {
        let sent = match &self.wire {
            Wire::Pipe(stdin) => {
                let sent = async { stdin.upgrade()?.send(message).await.ok() }.await;
                sent.map(|()| None)
                    .ok_or_else(|| Fault::Closed("it closed its stdin".into()))
            }
            Wire::Sse(endpoint) => Box::pin(endpoint.post(message, extra)).await.map(|_| None),
            Wire::Http(endpoint) => {
                if let Some(revision) = self.revision.get() {
                    extra.insert(headers::VERSION, HeaderValue::from_static(revision));
                }
                Box::pin(endpoint.post(message, extra)).await.map(Some)
            }
        };
        if let Err(fault @ (Fault::Closed(_) | Fault::SessionExpired)) = &sent {
            self.router.retire(fault.clone());
        }
        sent
    }

    /// Sends a message that nothing waits for, from code that cannot wait either.
    pub(super) fn send_soon(self: &Arc<Self>, message: String) {
        match (&self.wire, tokio::runtime::Handle::try_current()) {
            // A server that floods us with requests and reads no replies gets none.
            (Wire::Pipe(stdin), _) => drop(stdin.upgrade().map(|stdin| stdin.try_send(message))),
            (Wire::Http(endpoint) | Wire::Sse(endpoint), Ok(runtime)) => {
                let Ok(permit) = endpoint.unattended_posts.clone().try_acquire_owned() else {
                    return;
                };
                let connection = self.clone();
                runtime.spawn(async move {
                    let _ = tokio::time::timeout(
                        Duration::from_secs(10),
                        connection.send(message, HeaderMap::new()),
                    )
                    .await;
                    drop(permit);
                });
            }
            (_, Err(_)) => {}
        }
    }

    /// Acts on one message from the server. Returns false if it was not JSON-RPC.
    pub(super) fn receive(self: &Arc<Self>, bytes: &[u8], origin: Option<u64>) -> bool {
        let Ok(message) = Message::parse(bytes, 128) else {
            let text = self
                .vars
                .redact(&String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]));
            tracing::warn!(
                "the MCP server `{}` sent something that is not JSON-RPC: {}",
                self.name,
                crate::support::messages::quoted(&text)
            );
            return false;
        };
        if let Some(reply) = self.router.route(message, origin) {
            self.send_soon(reply);
        }
        true
    }
}
