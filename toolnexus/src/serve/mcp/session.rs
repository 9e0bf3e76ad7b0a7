//! The session of a legacy client, and the requests that are in flight in each direction.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::event_log::EventLogs;
use super::outbox::Outbox;
use super::subscriptions::Subscriptions;
use crate::auth::{Caller, Scope};
use crate::support::budget::Reservation;
use crate::support::heap_size::Footprint;
use crate::support::ids::new_id;
use crate::support::json::from_json;
use crate::support::jsonrpc::{self, Message, Params, RpcError};
use crate::support::limits::{Limits, exceeded, millis};
use crate::support::memory;
use crate::tool::{Answer, Capabilities, Conversation, LogLevel, Request};
use crate::wire::mcp::{Revision, questions};

/// The JSON of a client's result, or the client's error.
type ClientResponse = Result<Box<str>, RpcError>;

/// What the server remembers of a legacy client after its `initialize`.
pub(super) struct Session {
    pub(super) caller: Caller,
    pub(super) revision: Revision,
    pub(super) capabilities: Capabilities,
    pub(super) calls: Calls,
    /// Cancelled when the session is deleted, evicted or replaced, or its connection closes.
    pub(super) ended: CancellationToken,
    pub(super) log_level: Mutex<LogLevel>,
    pub(super) subscriptions: Arc<Mutex<Subscriptions>>,
    pub(super) home: Home,
    pub(super) event_logs: EventLogs,
    /// The ids of the open streams for notifications, oldest first.
    listeners: Mutex<Vec<String>>,
    /// To an A2A peer, the calls of a session are one conversation.
    pub(super) conversation: Conversation,
    /// The server's requests to the client that still await a response.
    pending_requests: Registry<oneshot::Sender<ClientResponse>>,
}

impl Session {
    pub(super) fn new(
        caller: Caller,
        revision: Revision,
        capabilities: Capabilities,
        home: Home,
    ) -> Arc<Self> {
        Arc::new(Self {
            conversation: Conversation::in_memory(Scope::new(&caller, None, Scope::MCP_AGENT)),
            caller,
            revision,
            capabilities,
            calls: Calls::default(),
            ended: CancellationToken::new(),
            log_level: Mutex::new(LogLevel::Info),
            subscriptions: Arc::default(),
            home,
            event_logs: EventLogs::default(),
            listeners: Mutex::default(),
            pending_requests: Registry::default(),
        })
    }

    /// Asks the client `question`, as a request with this method and these parameters.
    ///
    /// The error is a clause that completes the sentence "The tool needs an answer, but …".
    pub(super) async fn ask(
        &self,
        outbox: &Outbox,
        question: &Request,
        (method, params): (&str, Value),
        limits: &Limits,
    ) -> Result<Answer, String> {
        let result = self.request(outbox, method, &params, limits).await?;
        questions::to_answer(question, &result, self.revision)
            .map_err(|cause| format!("the client's reply is invalid: {cause}"))
    }

    /// Sends the client a request, and waits for its result.
    async fn request(
        &self,
        outbox: &Outbox,
        method: &str,
        params: &Value,
        limits: &Limits,
    ) -> Result<Value, String> {
        let id = Value::from(new_id());
        let (sender, reply) = oneshot::channel();
        let _registration = self.pending_requests.register(id.clone(), sender);
        let exchange = self.ended.run_until_cancelled(async {
            outbox
                .send(jsonrpc::request(&id, method, params))
                .await
                .ok()?;
            reply.await.ok()
        });

        match tokio::time::timeout(millis(limits.question_ttl_ms), exchange)
            .await
            .map(Option::flatten)
        {
            Err(_) => Err(exceeded(
                "the wait for it",
                limits.question_ttl_ms as usize,
                "ms",
                "questionTtlMs",
            )),
            Ok(None) => Err("the client has gone".into()),
            Ok(Some(Err(error))) => Err(format!("the client refused: {error}")),
            Ok(Some(Ok(result))) => {
                // The request that brought the answer has ended, and this one keeps it.
                let footprint = Footprint::of_json(result.as_bytes());
                memory::hold_more(footprint.as_result()).map_err(|refusal| refusal.message)?;
                from_json(result.as_bytes())
            }
        }
    }

    /// Handles a notification or a response from the client.
    pub(super) fn receive(&self, message: &Message) {
        match message {
            Message::Notification { method, params } => {
                self.calls.receive_notification(method, params);
            }
            Message::Response { id, result } => {
                if let Some(sender) = self.pending_requests.take(id) {
                    let _ = sender.send(result.clone());
                }
            }
            Message::Request(_) => {}
        }
    }
}

/// One of a session's streams for notifications.
///
/// Each notification goes out on one stream only. That is the newest, since an older one may be a
/// connection that the client has already given up.
pub(super) struct NotificationStream {
    session: Arc<Session>,
    id: String,
}

impl NotificationStream {
    pub(super) fn open(session: &Arc<Session>) -> Self {
        let id = new_id();
        session.listeners.lock().push(id.clone());
        Self {
            session: session.clone(),
            id,
        }
    }

    pub(super) fn is_newest(&self) -> bool {
        self.session.listeners.lock().last() == Some(&self.id)
    }
}

impl Drop for NotificationStream {
    fn drop(&mut self) {
        self.session.listeners.lock().retain(|id| *id != self.id);
    }
}

/// The client's requests that are in flight, which `notifications/cancelled` can cancel.
#[derive(Default)]
pub(super) struct Calls(Registry<CancellationToken>);

impl Calls {
    /// Makes a request cancellable by its id until the returned guard is dropped.
    pub(super) fn register(
        &self,
        id: &Value,
        cancellation: &CancellationToken,
    ) -> impl Send + use<> {
        self.0.register(id.clone(), cancellation.clone())
    }

    /// Cancels the request that a `notifications/cancelled` names, and ignores other notifications.
    pub(super) fn receive_notification(&self, method: &str, params: &Params) {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Cancelled {
            request_id: Value,
        }

        if method == "notifications/cancelled"
            && let Ok(Cancelled { request_id }) = params.parse()
            && let Some(call) = self.0.take(&request_id)
        {
            call.cancel();
        }
    }
}

/// A map by request id, whose entries are removed when their `Registration` is dropped.
struct Registry<T>(Arc<Mutex<HashMap<Value, T>>>);

/// Removes its entry from a registry when dropped.
struct Registration<T> {
    registry: Registry<T>,
    id: Value,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Registry<T> {
    fn register(&self, id: Value, value: T) -> Registration<T> {
        self.0.lock().insert(id.clone(), value);
        Registration {
            registry: Self(self.0.clone()),
            id,
        }
    }

    fn take(&self, id: &Value) -> Option<T> {
        self.0.lock().remove(id)
    }
}

impl<T> Drop for Registration<T> {
    fn drop(&mut self) {
        self.registry.take(&self.id);
    }
}

/// Where the memory of a session is counted.
pub(super) enum Home {
    /// It is among the stored sessions, under this id.
    Stored(String),
    /// It lives as long as a connection, and counts as work in flight.
    Connection(Mutex<Reservation>),
}
