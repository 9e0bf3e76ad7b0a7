//! Delivers each message from a server to the request that it belongs to.
//!
//! A response has its request's id, and a progress report has a token. A legacy server's log
//! messages and questions have neither, and one connection serves many callers. They are delivered
//! only when exactly one call can be meant, since they must never reach the wrong caller.

use std::time::Duration;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Purpose, Router, UNROUTED, Waiter, encode_response, parse_id};
use crate::sources::mcp::fault::Fault;
use crate::sources::mcp::signals::{ServerQuestion, Signal, Signals};
use crate::support::heap_size::heap_size;
use crate::support::jsonrpc::{self, Message, RpcError};
use crate::support::messages::quoted;
use crate::tool::{Progress, RequestKind, ResourceUpdate};
use crate::toolkit::sole_client::Presence;
use crate::wire::mcp::{MAX_URI_BYTES, RELATED_TASK, WAITING_TASK, questions};

/// How long after a call is abandoned its server may still send messages about it.
const LATE_MESSAGE_WINDOW: Duration = Duration::from_secs(2);

impl Router {
    /// Delivers a message, and returns the reply that the server must be sent at once, if any.
    ///
    /// `origin` is the id of the request on whose HTTP response the message arrived.
    pub(in crate::sources::mcp) fn route(
        &self,
        message: Message,
        origin: Option<u64>,
    ) -> Option<String> {
        match message {
            Message::Response { id, result } => {
                if let Some(id) = parse_id(&id).or(origin) {
                    self.reply(
                        id,
                        result
                            .map(|json| json.into_string().into())
                            .map_err(Fault::Rpc),
                    );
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
            "notifications/cancelled" => {
                if let Ok(params) = params.parse::<Value>() {
                    self.end_listening(&params["requestId"]);
                }
            }
            _ if method.ends_with("/list_changed") => self.lists_changed.notify_one(),
            _ => tracing::debug!(
                "an MCP server's notification {} is not used",
                quoted(method)
            ),
        }
    }

    /// Ends the request `id` if it listens for notifications. On stdio, a modern server ends such a
    /// request by cancelling it.
    fn end_listening(&self, id: &Value) {
        let is_listening = |id: &u64| {
            let waiters = self.waiters.lock();
            waiters
                .get(id)
                .is_some_and(|waiter| waiter.purpose == Purpose::Listen)
        };
        if let Some(id) = parse_id(id).filter(is_listening) {
            self.reply(
                id,
                Err(Fault::Interrupted("it ended the subscription".into())),
            );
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
                let question = ServerQuestion {
                    id: request.id.clone(),
                    request: question,
                };
                let cause = self.route_question(question, &params, origin).err()?;
                Err(questions::unanswered(cause))
            }
        };
        Some(encode_response(&request.id, result))
    }

    /// Passes a question to its call or to the only client, or says why nobody is asked.
    fn route_question(
        &self,
        question: ServerQuestion,
        params: &Value,
        origin: Option<u64>,
    ) -> Result<(), &'static str> {
        let kind = question.request.kind();
        let call = self.find_call(params, origin);
        if let Some((sole_client, presence)) = self.sole_client.get() {
            let is_for_client = match *presence.borrow() {
                Presence::None => false,
                Presence::Expected => call.is_none(),
                // Roots are the client's, and a call that happens to be in flight need not wait.
                Presence::Present(_) => call.is_none() || kind == RequestKind::Roots,
            };
            if is_for_client {
                let sent = sole_client.try_send(question);
                return sent.map_err(|_| "too many questions are waiting");
            }
        }

        let call = call.ok_or_else(|| self.report_unrouted(kind))?;
        if call.send(Signal::Question(Box::new(question)), heap_size(params)) {
            Ok(())
        } else {
            Err("its call has too many messages waiting")
        }
    }

    /// Tells the log, and each call that may be meant, of a question that reaches nobody. Returns
    /// the cause to give to the server.
    fn report_unrouted(&self, kind: RequestKind) -> &'static str {
        let waiters = self.waiters.lock();
        let calls: Vec<_> = waiters
            .values()
            .filter(|waiter| waiter.purpose == Purpose::Call)
            .collect();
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
        (waiter.purpose == Purpose::Call).then(|| waiter.signals.clone())
    }

    /// The one call in flight, unless there are several or another was abandoned a moment ago.
    fn only_call<'a>(&self, waiters: &'a HashMap<u64, Waiter>) -> Option<&'a Waiter> {
        let last_abandoned = *self.last_abandoned.lock();
        if last_abandoned.is_some_and(|time| time.elapsed() <= LATE_MESSAGE_WINDOW) {
            return None;
        }

        let mut calls = waiters
            .values()
            .filter(|waiter| waiter.purpose == Purpose::Call);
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
