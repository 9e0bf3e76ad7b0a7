//! One live connection to a server, over any transport.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::event_stream::{self, Messages};
use super::fault::Fault;
use super::http::{Endpoint, MAX_JSON_DEPTH};
use super::router::{Router, parse_id};
use crate::support::jsonrpc::{self, Message, Outline, RpcError};
use crate::support::memory::{self, BASE_BYTES, Memory, Queued};
use crate::support::messages::quoted;
use crate::support::raw_json::RawJson;
use crate::support::surrogates;
use crate::support::vars::Vars;
use crate::tool::{Request, RequestKind};
use crate::wire::mcp::{Revision, fit, headers};

const BACKGROUND_POST_TIMEOUT: Duration = Duration::from_secs(10);
/// How much of an invalid message is redacted and quoted for the log.
const MAX_LOGGED_BYTES: usize = 4096;
/// A message up to this length is parsed without being measured first.
const SHORT_MESSAGE_BYTES: usize = 4096;

/// The longest batch that is split. The list of its messages is not counted against the memory.
const MAX_BATCH_BYTES: usize = 1024 * 1024;

/// How messages travel to the server and back.
pub(super) enum Channel {
    /// Each message is a line on a child process's stdin. Replies arrive on its stdout.
    Stdio(mpsc::WeakSender<Queued<String>>),
    /// Each message is a POST, whose response carries the replies to it.
    Http(Arc<Endpoint>),
    /// Each message is a POST. Replies arrive on one long-lived GET.
    Sse(Arc<Endpoint>),
}

pub(super) struct Connection {
    pub(super) channel: Channel,
    pub(super) router: Router,
    pub(super) memory: Memory,
    /// The protocol revision, once the handshake has negotiated it.
    pub(super) revision: OnceLock<Revision>,
    /// Whether each request declares MCP Apps. The lists are the same for every caller, so a call
    /// must declare what the listing did.
    pub(super) declares_apps: bool,
    server_name: String,
    vars: Vars,
    pub(super) next_id: AtomicU64,
}

impl Connection {
    pub(super) fn new(
        channel: Channel,
        server_name: &str,
        vars: &Vars,
        memory: &Memory,
        declares_apps: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            channel,
            router: Router::new(server_name),
            revision: OnceLock::new(),
            declares_apps,
            server_name: server_name.to_owned(),
            vars: vars.clone(),
            memory: memory.clone(),
            next_id: AtomicU64::new(1),
        })
    }

    pub(super) fn is_modern(&self) -> bool {
        self.revision.get() == Some(&Revision::MODERN)
    }

    /// Notes that the handshake has ended, so that a server which asks for one has forgotten it.
    pub(super) fn end_handshake(&self) {
        if let Channel::Http(endpoint) = &self.channel {
            endpoint.has_handshake.store(true, Ordering::Relaxed);
        }
    }

    /// Fits the response to one of the server's questions to its revision.
    pub(super) fn fit_response(
        &self,
        question: &Request,
        mut response: Result<Value, RpcError>,
    ) -> Result<Value, RpcError> {
        if let (Ok(result), Some(revision)) = (&mut response, self.revision.get())
            && question.kind() == RequestKind::Sampling
        {
            fit::sampling_result(result, *revision);
        }
        response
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
            header.insert(
                headers::VERSION,
                HeaderValue::from_static(revision.as_str()),
            );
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
            Channel::Stdio(stdin) => write_line(stdin, self.queued(message)).await.map(|()| None),
            Channel::Sse(endpoint) => {
                let posted = Box::pin(endpoint.post(message, http_headers)).await;
                posted.map(|_| None)
            }
            Channel::Http(endpoint) => {
                if let Some(revision) = self.revision.get() {
                    http_headers.insert(
                        headers::VERSION,
                        HeaderValue::from_static(revision.as_str()),
                    );
                }
                let posted = Box::pin(event_stream::post(endpoint, message, http_headers)).await;
                posted.map(Some)
            }
        };

        if let Err(fault @ (Fault::Closed(_) | Fault::SessionExpired)) = &result {
            self.router.refuse_new_requests(fault.clone());
        }
        result
    }

    /// Counts a message for the child, since it stays in the queue even if its call is given up.
    fn queued(&self, message: String) -> Queued<String> {
        let account = memory::account().unwrap_or_else(|| self.memory.account(None));
        let reservation = (message.len() > BASE_BYTES).then(|| account.overdraw(message.len()));
        Queued::new(message, reservation)
    }

    /// Sends a message without waiting, for callers that cannot await.
    ///
    /// The message is dropped if too many are queued, so a server that floods us with requests and
    /// reads no replies cannot exhaust memory.
    pub(super) fn send_in_background(self: &Arc<Self>, message: String) {
        match &self.channel {
            Channel::Stdio(stdin) => {
                if let Some(stdin) = stdin.upgrade() {
                    let _ = stdin.try_send(self.queued(message));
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

    /// Routes a message from the server, or each of a batch.
    ///
    /// `origin` is the id of the request on whose HTTP response the message arrived.
    pub(super) fn receive(self: &Arc<Self>, mut bytes: Vec<u8>, origin: Option<u64>) {
        surrogates::repair(&mut bytes);
        // A server that prints in the code page of its console spoils only those characters.
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        let text = RawJson::from(text);
        if text.starts_with("[{")
            && text.len() <= MAX_BATCH_BYTES
            && let Ok(batch) = serde_json::from_str::<Vec<&RawValue>>(&text)
        {
            for message in batch {
                self.receive_one(&text.part(message), origin);
            }
        } else {
            self.receive_one(&text, origin);
        }
    }

    /// Routes one message. One that is not JSON-RPC is logged and skipped.
    fn receive_one(self: &Arc<Self>, message: &RawJson, origin: Option<u64>) {
        let bytes = message.as_bytes();
        let outline = Outline::of_text(message);
        if !self.make_room(bytes, &outline, origin) {
            return;
        }
        if outline.result.is_some()
            && jsonrpc::check_depth(bytes, MAX_JSON_DEPTH).is_err()
            && let Some(id) = parse_id(&outline.id())
        {
            let cause = format!("its result nests deeper than {MAX_JSON_DEPTH} levels");
            return self.router.reply(id, Err(Fault::Invalid(cause)));
        }
        if let Some(result) = outline.success()
            && let Some(id) = parse_id(&outline.id())
        {
            return self.router.reply(id, Ok(message.part(result)));
        }

        let Ok(message) = Message::parse(bytes, MAX_JSON_DEPTH) else {
            if self.router.warnings.allows() {
                let start = &bytes[..bytes.len().min(MAX_LOGGED_BYTES)];
                let text = self.vars.redact(&String::from_utf8_lossy(start));
                tracing::warn!(
                    "the MCP server `{}` sent something that is not JSON-RPC: {}",
                    self.server_name,
                    quoted(&text)
                );
            }
            return;
        };

        if let Some(reply) = self.router.route(message, origin) {
            self.send_in_background(reply);
        }
    }

    /// Holds room to parse a long message, and returns false if it has to be dropped. A request
    /// that it answers then fails. A result needs no room yet, since it stays text until its call
    /// has it.
    fn make_room(
        self: &Arc<Self>,
        bytes: &[u8],
        outline: &Outline<'_>,
        origin: Option<u64>,
    ) -> bool {
        let result_bytes = outline.result.map_or(0, |result| result.get().len());
        if bytes.len() - result_bytes <= SHORT_MESSAGE_BYTES {
            return true;
        }
        let room = memory::measure(bytes).and_then(|size| memory::hold(size.as_request()));
        let Err(refusal) = room else {
            return true;
        };

        if self.router.warnings.allows() {
            let name = &self.server_name;
            tracing::warn!("a message from the MCP server `{name}` is dropped: {refusal}");
        }
        let id = outline.id();
        if outline.method.is_none() {
            if let Some(id) = parse_id(&id).or(origin) {
                self.router.reply(id, Err(refusal.into()));
            }
        } else if !id.is_null() {
            let error = RpcError::invalid_request(refusal.message);
            self.send_in_background(jsonrpc::failure(&id, &error));
        }
        false
    }
}

async fn write_line(
    stdin: &mpsc::WeakSender<Queued<String>>,
    line: Queued<String>,
) -> Result<(), Fault> {
    let closed = || Fault::Closed("it closed its stdin".into());
    let stdin = stdin.upgrade().ok_or_else(closed)?;
    stdin.send(line).await.map_err(|_| closed())
}
