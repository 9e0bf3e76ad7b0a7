//! Delivers each message from a server to the request that it belongs to.
//!
//! A response has its request's id, and a progress report has a token. A legacy server's log
//! messages and questions have neither, and one connection serves many callers. They are delivered
//! only when exactly one call can be meant, since they must never reach the wrong caller.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, broadcast, mpsc, oneshot, watch};

use super::fault::Fault;
use super::signals::{ServerQuestion, Signal, Signals};
use crate::support::heap_size::heap_size;
use crate::support::jsonrpc::{self, Message, RpcError};
use crate::support::memory::Queued;
use crate::support::messages::quoted;
use crate::support::throttle::Throttle;
use crate::tool::{Progress, RequestKind, ResourceUpdate};
use crate::wire::mcp::{MAX_URI_BYTES, WAITING_TASK, questions};

/// The member of `_meta` that names the task which a message is about.
pub(super) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

/// How long after a call is abandoned its server may still send messages about it.
const LATE_MESSAGE_WINDOW: Duration = Duration::from_secs(2);
/// How many warnings about a server are logged in ten seconds.
const WARNINGS: u64 = 20;

/// Why a question reached nobody, and what to do about it.
pub(super) const UNROUTED: &str = "it does not say which call a question belongs to, and more \
    than one could be meant; set `\"serial\": true` for this server, with `\"perCaller\": true` if \
    callers should not wait for one another";

/// The result of a request as raw JSON, or the reason that there is none.
pub(super) type ServerResponse = Result<Box<str>, Fault>;

/// A request that waits for its reply.
struct Waiter {
    reply: oneshot::Sender<ServerResponse>,
    signals: Signals,
    /// Whether it runs a tool, prompt or resource. Only such a request gets logs and questions.
    is_call: bool,
    task_id: Option<String>,
}

pub(super) struct Router {
    server_name: String,
    waiters: Mutex<HashMap<u64, Waiter>>,
    /// Why the connection ended, once it has.
    closed: watch::Sender<Option<Fault>>,
    /// When a call was last dropped before its reply.
    last_abandoned: Mutex<Option<Instant>>,
    /// How many calls have timed out since the server last answered anything.
    timeouts: watch::Sender<usize>,
    /// Limits the warnings that the server can cause.
    pub(super) warnings: Throttle,
    /// Notified when the server's lists should be read again.
    pub(super) lists_changed: Notify,
    /// Receives each update of a resource, and the id of the session if it is one caller's own.
    pub(super) resource_updates: OnceLock<(broadcast::Sender<ResourceUpdate>, Option<u64>)>,
}

impl Router {
    pub(super) fn new(server_name: &str) -> Self {
        Self {
            server_name: server_name.to_owned(),
            waiters: Mutex::default(),
            closed: watch::Sender::new(None),
            last_abandoned: Mutex::default(),
            timeouts: watch::Sender::new(0),
            warnings: Throttle::new(
                WARNINGS,
                format!("warnings about the MCP server `{server_name}`"),
            ),
            lists_changed: Notify::new(),
            resource_updates: OnceLock::new(),
        }
    }

    /// Starts waiting for the reply to the request `id`. Fails if the connection has ended.
    pub(super) fn register(
        &self,
        id: u64,
        is_call: bool,
        task_id: Option<String>,
    ) -> Result<
        (
            oneshot::Receiver<ServerResponse>,
            mpsc::Receiver<Queued<Signal>>,
        ),
        Fault,
    > {
        let (reply, reply_receiver) = oneshot::channel();
        let (signals, signal_receiver) = Signals::new();
        let waiter = Waiter {
            reply,
            signals,
            is_call,
            task_id,
        };

        // The check is made under the lock, so that `close` cannot miss this waiter.
        let mut waiters = self.waiters.lock();
        if let Some(fault) = self.closed.borrow().clone() {
            return Err(fault);
        }
        waiters.insert(id, waiter);
        Ok((reply_receiver, signal_receiver))
    }

    /// Stops waiting for a reply. Returns whether the request was still pending.
    pub(super) fn unregister(&self, id: u64) -> bool {
        let Some(waiter) = self.waiters.lock().remove(&id) else {
            return false;
        };
        if waiter.is_call {
            *self.last_abandoned.lock() = Some(Instant::now());
        }
        true
    }

    /// Marks the connection as ended, unless it already is. Pending requests that have an HTTP
    /// response of their own can still finish.
    pub(super) fn refuse_new_requests(&self, fault: Fault) {
        self.closed.send_if_modified(|closed| {
            if closed.is_some() {
                return false;
            }
            *closed = Some(fault);
            true
        });
    }

    /// Ends the connection, and fails every pending request.
    pub(super) fn close(&self, fault: Fault) {
        self.refuse_new_requests(fault.clone());
        for (_, waiter) in self.waiters.lock().drain() {
            let _ = waiter.reply.send(Err(fault.clone()));
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.borrow().is_some()
    }

    /// Waits until the connection has ended, and returns why.
    pub(super) async fn closed(&self) -> Fault {
        let mut closed = self.closed.subscribe();
        let fault = closed
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|fault| fault.clone());
        fault.expect("the router holds the sender, and the value is set")
    }

    /// Ends the request `id` with what the server has answered.
    pub(super) fn reply(&self, id: u64, response: ServerResponse) {
        self.note_answer();
        if let Some(waiter) = self.waiters.lock().remove(&id) {
            let _ = waiter.reply.send(response);
        }
    }

    fn note_answer(&self) {
        self.timeouts
            .send_if_modified(|count| std::mem::take(count) > 0);
    }

    pub(super) fn note_timeout(&self) {
        self.timeouts.send_modify(|count| *count += 1);
    }

    /// Watches how many calls have timed out since the server last answered anything.
    pub(super) fn timeouts(&self) -> watch::Receiver<usize> {
        self.timeouts.subscribe()
    }

    /// Delivers a message, and returns the reply that the server must be sent at once, if any.
    ///
    /// `origin` is the id of the request on whose HTTP response the message arrived.
    pub(super) fn route(&self, message: Message, origin: Option<u64>) -> Option<String> {
        match message {
            Message::Response { id, result } => {
                if let Some(id) = parse_id(&id).or(origin) {
                    self.reply(id, result.map_err(Fault::Rpc));
                }
                None
            }
            Message::Notification { method, params } => {
                self.route_notification(&method, &params, origin);
                None
            }
            Message::Request(request) => self.route_request(request, origin),
        }
    }

    /// Delivers a notification. One whose parameters are malformed is ignored.
    fn route_notification(&self, method: &str, params: &jsonrpc::Params, origin: Option<u64>) {
        match method {
            "notifications/progress" => {
                if let Ok(params) = params.parse() {
                    self.route_progress(params);
                }
            }
            "notifications/message" => {
                if let Ok(params) = params.parse()
                    && let Some(call) = self.find_call(&params, origin)
                {
                    let bytes = heap_size(&params);
                    call.send(Signal::Log(Box::new(params)), bytes);
                }
            }
            "notifications/resources/updated" => {
                if let Some((updates, session)) = self.resource_updates.get()
                    && let Ok(params) = params.parse::<Value>()
                    && let Some(uri) = params["uri"].as_str()
                    && uri.len() <= MAX_URI_BYTES
                {
                    let _ = updates.send(ResourceUpdate {
                        uri: uri.into(),
                        session: *session,
                    });
                }
            }
            _ if method.ends_with("/list_changed") => self.lists_changed.notify_one(),
            _ => tracing::debug!(
                "an MCP server's notification {} is not used",
                quoted(method)
            ),
        }
    }

    fn route_progress(&self, params: ProgressParams) {
        // A call's progress token is its request id.
        let Some(id) = parse_id(&params.progress_token) else {
            return;
        };
        let Some(signals) = self
            .waiters
            .lock()
            .get(&id)
            .map(|waiter| waiter.signals.clone())
        else {
            return;
        };

        self.note_answer();
        if let Some(task_id) = params.meta[WAITING_TASK].as_str() {
            signals.send(Signal::WaitingTask(task_id.into()), task_id.len());
            return;
        }
        let progress = Progress {
            done: params.progress,
            total: params.total,
            message: params.message.unwrap_or_default(),
            is_from_mcp_task: false,
        };
        let bytes = progress.message.len();
        signals.send(Signal::Progress(Box::new(progress)), bytes);
    }

    /// Passes a question to its call, which replies later. Returns the reply to any other request,
    /// and an error for a question that cannot be delivered.
    fn route_request(&self, request: jsonrpc::Request, origin: Option<u64>) -> Option<String> {
        let params = request.params.parse().unwrap_or_default();
        let result = match questions::to_request(&request.method, &params) {
            None if request.method == "ping" => Ok(json!({})),
            None => Err(RpcError::method_not_found(&request.method)),
            Some(question) => {
                let kind = question.kind();
                let Some(call) = self.find_call(&params, origin) else {
                    let error = questions::unanswered(self.report_unrouted(kind));
                    return Some(encode_response(&request.id, Err(error)));
                };
                let signal = Signal::Question(Box::new(ServerQuestion {
                    id: request.id.clone(),
                    request: question,
                }));
                if call.send(signal, heap_size(&params)) {
                    return None;
                }
                Err(questions::unanswered(
                    "its call has too many messages waiting",
                ))
            }
        };
        Some(encode_response(&request.id, result))
    }

    /// Tells the log, and each call that may be meant, of a question that reaches nobody. Returns
    /// the cause to give to the server.
    fn report_unrouted(&self, kind: RequestKind) -> &'static str {
        let waiters = self.waiters.lock();
        let calls: Vec<_> = waiters.values().filter(|waiter| waiter.is_call).collect();
        let name = &self.server_name;
        if calls.is_empty() {
            // Many servers ask for roots as they start, and need none.
            if kind != RequestKind::Roots && self.warnings.allows() {
                tracing::warn!(
                    "the MCP server `{name}` asked a question outside any call, so nobody was asked"
                );
            }
            return "there is no caller to ask, which is no fault";
        }

        if self.warnings.allows() {
            tracing::warn!("nobody was asked a question of the MCP server `{name}`: {UNROUTED}");
        }
        for call in calls {
            call.signals.send(Signal::UnroutedQuestion, 0);
        }
        "it is not known which of several calls it belongs to"
    }

    /// Finds the call that a log message or a question is about, if only one can be meant.
    fn find_call(&self, params: &Value, origin: Option<u64>) -> Option<Signals> {
        let waiters = self.waiters.lock();
        let waiter = if let Some(id) = origin {
            waiters.get(&id)?
        } else if let Some(task_id) = params["_meta"][RELATED_TASK]["taskId"].as_str() {
            waiters
                .values()
                .find(|waiter| waiter.task_id.as_deref() == Some(task_id))?
        } else {
            self.only_call(&waiters)?
        };
        waiter.is_call.then(|| waiter.signals.clone())
    }

    /// The one call in flight, unless there are several or another was abandoned a moment ago.
    fn only_call<'a>(&self, waiters: &'a HashMap<u64, Waiter>) -> Option<&'a Waiter> {
        let last_abandoned = *self.last_abandoned.lock();
        if last_abandoned.is_some_and(|time| time.elapsed() <= LATE_MESSAGE_WINDOW) {
            return None;
        }

        let mut calls = waiters.values().filter(|waiter| waiter.is_call);
        match (calls.next(), calls.next()) {
            (Some(call), None) => Some(call),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProgressParams {
    progress_token: Value,
    progress: f64,
    total: Option<f64>,
    message: Option<String>,
    #[serde(default, rename = "_meta")]
    meta: Value,
}

/// Encodes our JSON-RPC response to the server's request `id`.
pub(super) fn encode_response(id: &Value, result: Result<Value, RpcError>) -> String {
    match result {
        Ok(result) => jsonrpc::success(id, &result),
        Err(error) => jsonrpc::failure(id, &error),
    }
}

/// Reads one of our numeric request ids, which some servers send back as strings.
pub(super) fn parse_id(id: &Value) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}
