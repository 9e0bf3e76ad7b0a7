//! What a server remembers of one client between messages.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::auth::Caller;
use crate::support::ids::new_id;
use crate::support::jsonrpc::{self, Message, Params, RpcError};
use crate::support::limits::{Limits, exceeded, millis};
use crate::tool::{Answer, Capabilities, LogLevel, Request};
use crate::toolkit::resources::Subscription;
use crate::wire::mcp::questions;

type ClientResponse = Result<Box<str>, RpcError>;

/// A legacy client, from its `initialize` on.
pub(super) struct Session {
    pub(super) caller: Caller,
    pub(super) capabilities: Capabilities,
    pub(super) calls: Calls,
    pub(super) ended: CancellationToken,
    pub(super) log_level: Mutex<LogLevel>,
    pub(super) subscriptions: Subscriptions,
    /// Our requests that wait for their response.
    questions: Registry<oneshot::Sender<ClientResponse>>,
}

impl Session {
    pub(super) fn new(caller: Caller, capabilities: Capabilities) -> Arc<Self> {
        Arc::new(Self {
            caller,
            capabilities,
            calls: Calls::default(),
            ended: CancellationToken::new(),
            log_level: Mutex::new(LogLevel::Info),
            subscriptions: Subscriptions::default(),
            questions: Registry::default(),
        })
    }

    /// Puts `question` to the client as this method and these parameters. The error completes "…,
    /// but".
    pub(super) async fn ask(
        &self,
        outbox: &mpsc::Sender<String>,
        question: &Request,
        (method, params): (&str, Value),
        limits: &Limits,
    ) -> Result<Answer, String> {
        let result = self.request(outbox, method, &params, limits).await?;
        questions::to_answer(question, &result)
            .map_err(|cause| format!("the client's reply is invalid: {cause}"))
    }

    /// Sends the client a request, and waits for its result.
    async fn request(
        &self,
        outbox: &mpsc::Sender<String>,
        method: &str,
        params: &Value,
        limits: &Limits,
    ) -> Result<Value, String> {
        let (id, (sender, reply)) = (Value::from(new_id()), oneshot::channel());
        let _waiting = self.questions.enter(id.clone(), sender);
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
            Ok(Some(Ok(result))) => crate::support::json::from_json(result.as_bytes()),
        }
    }

    /// Acts on a notification or a response.
    pub(super) fn hear(&self, message: &Message) {
        match message {
            Message::Notification { method, params } => self.calls.notified(method, params),
            Message::Response { id, result } => drop(
                self.questions
                    .take(id)
                    .map(|waiting| waiting.send(result.clone())),
            ),
            Message::Request(_) => {}
        }
    }
}

/// The requests in flight, which a notification can cancel.
#[derive(Default)]
pub(super) struct Calls(Registry<CancellationToken>);

impl Calls {
    /// Keeps the call cancellable while the guard lives.
    pub(super) fn enter(&self, id: &Value, cancellation: &CancellationToken) -> impl Send + use<> {
        self.0.enter(id.clone(), cancellation.clone())
    }

    pub(super) fn notified(&self, method: &str, params: &Params) {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Cancelled {
            request_id: Value,
        }
        if method == "notifications/cancelled"
            && let Some(call) = params
                .parse()
                .ok()
                .and_then(|cancelled: Cancelled| self.0.take(&cancelled.request_id))
        {
            call.cancel();
        }
    }
}

/// Values by request id, each removed when its guard drops.
struct Registry<T>(Arc<Mutex<HashMap<Value, T>>>);

struct Entered<T>(Registry<T>, Value);

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Registry<T> {
    fn enter(&self, id: Value, value: T) -> Entered<T> {
        self.0.lock().insert(id.clone(), value);
        Entered(Self(self.0.clone()), id)
    }

    fn take(&self, id: &Value) -> Option<T> {
        self.0.lock().remove(id)
    }
}

impl<T> Drop for Entered<T> {
    fn drop(&mut self) {
        self.0.take(&self.1);
    }
}

/// The URIs that one client follows, each with what keeps its server reporting on it.
pub(super) type Subscriptions = Arc<Mutex<HashMap<String, Option<Box<dyn Subscription>>>>>;
