//! One live connection to a server, over any transport.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderValue};
use tokio::sync::mpsc;

use super::fault::Fault;
use super::http::{Endpoint, MAX_JSON_DEPTH, Messages};
use super::router::Router;
use crate::support::jsonrpc::Message;
use crate::support::messages::quoted;
use crate::support::vars::Vars;
use crate::wire::mcp::{MODERN, headers};

const BACKGROUND_POST_TIMEOUT: Duration = Duration::from_secs(10);
/// How much of an invalid message is redacted and quoted for the log.
const MAX_LOGGED_BYTES: usize = 4096;

/// How messages travel to the server and back.
pub(super) enum Channel {
    /// Each message is a line on a child process's stdin. Replies arrive on its stdout.
    Stdio(mpsc::WeakSender<String>),
    /// Each message is a POST, whose response carries the replies to it.
    Http(Arc<Endpoint>),
    /// Each message is a POST. Replies arrive on one long-lived GET.
    Sse(Arc<Endpoint>),
}

pub(super) struct Connection {
    pub(super) channel: Channel,
    pub(super) router: Router,
    /// The protocol revision, once the handshake has negotiated it.
    pub(super) revision: OnceLock<&'static str>,
    server_name: String,
    vars: Vars,
    pub(super) next_id: AtomicU64,
}

impl Connection {
    pub(super) fn new(channel: Channel, server_name: &str, vars: &Vars) -> Arc<Self> {
        Arc::new(Self {
            channel,
            router: Router::new(server_name),
            revision: OnceLock::new(),
            server_name: server_name.to_owned(),
            vars: vars.clone(),
            next_id: AtomicU64::new(1),
        })
    }

    pub(super) fn is_modern(&self) -> bool {
        self.revision.get() == Some(&MODERN)
    }

    /// Whether the server can keep something from one call to the next for this connection alone.
    pub(super) fn is_stateful(&self) -> bool {
        match &self.channel {
            Channel::Stdio(_) | Channel::Sse(_) => true,
            Channel::Http(endpoint) => endpoint.has_session(),
        }
    }

    /// The header that names the negotiated revision. It is empty before the handshake.
    pub(super) fn version_header(&self) -> HeaderMap {
        let mut header = HeaderMap::new();
        if let Some(revision) = self.revision.get() {
            header.insert(headers::VERSION, headers::encode(revision));
        }
        header
    }

    /// Sends a message. On streamable HTTP, returns the messages of its HTTP response.
    pub(super) async fn send(
        &self,
        message: String,
        mut http_headers: HeaderMap,
    ) -> Result<Option<Messages>, Fault> {
        let result = match &self.channel {
            Channel::Stdio(stdin) => write_line(stdin, message).await.map(|()| None),
            Channel::Sse(endpoint) => {
                let posted = Box::pin(endpoint.post(message, http_headers)).await;
                posted.map(|_| None)
            }
            Channel::Http(endpoint) => {
                if let Some(revision) = self.revision.get() {
                    http_headers.insert(headers::VERSION, HeaderValue::from_static(revision));
                }
                let posted = Box::pin(endpoint.post(message, http_headers)).await;
                posted.map(Some)
            }
        };

        if let Err(fault @ (Fault::Closed(_) | Fault::SessionExpired)) = &result {
            self.router.refuse_new_requests(fault.clone());
        }
        result
    }

    /// Sends a message without waiting, for callers that cannot await.
    ///
    /// The message is dropped if too many are queued, so a server that floods us with requests and
    /// reads no replies cannot exhaust memory.
    pub(super) fn send_in_background(self: &Arc<Self>, message: String) {
        match &self.channel {
            Channel::Stdio(stdin) => {
                if let Some(stdin) = stdin.upgrade() {
                    let _ = stdin.try_send(message);
                }
            }
            Channel::Http(endpoint) | Channel::Sse(endpoint) => {
                let Ok(runtime) = tokio::runtime::Handle::try_current() else {
                    return;
                };
                let Ok(permit) = endpoint.background_posts.clone().try_acquire_owned() else {
                    return;
                };

                let connection = self.clone();
                runtime.spawn(async move {
                    let post = connection.send(message, HeaderMap::new());
                    let _ = tokio::time::timeout(BACKGROUND_POST_TIMEOUT, post).await;
                    drop(permit);
                });
            }
        }
    }

    /// Routes one message from the server. One that is not JSON-RPC is logged and skipped.
    ///
    /// `origin` is the id of the request on whose HTTP response the message arrived.
    pub(super) fn receive(self: &Arc<Self>, bytes: &[u8], origin: Option<u64>) {
        let Ok(message) = Message::parse(bytes, MAX_JSON_DEPTH) else {
            let start = &bytes[..bytes.len().min(MAX_LOGGED_BYTES)];
            let text = self.vars.redact(&String::from_utf8_lossy(start));
            tracing::warn!(
                "the MCP server `{}` sent something that is not JSON-RPC: {}",
                self.server_name,
                quoted(&text)
            );
            return;
        };

        if let Some(reply) = self.router.route(message, origin) {
            self.send_in_background(reply);
        }
    }
}

async fn write_line(stdin: &mpsc::WeakSender<String>, line: String) -> Result<(), Fault> {
    let closed = || Fault::Closed("it closed its stdin".into());
    let stdin = stdin.upgrade().ok_or_else(closed)?;
    stdin.send(line).await.map_err(|_| closed())
}
