//! What a server remembers of one client between messages.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::auth::Caller;
use crate::jsonrpc::{self, Params, RpcError};
use crate::limits::{exceeded, millis};
use crate::mcp::wire::elicitation::{self, Abilities, Elicited};
use crate::text::new_id;
use crate::toolkit::Settings;

type Reply = Result<Box<RawValue>, RpcError>;

/// A legacy client, from its `initialize` on.
pub(super) struct Session {
    pub(super) caller: Caller,
    pub(super) abilities: Abilities,
    pub(super) calls: Calls,
    pub(super) ended: CancellationToken,
    /// Our elicitations that wait for their response.
    questions: Registry<oneshot::Sender<Reply>>,
}

impl Session {
    pub(super) fn new(caller: Caller, abilities: Abilities) -> Arc<Self> {
        Arc::new(Self {
            caller,
            abilities,
            calls: Calls::default(),
            ended: CancellationToken::new(),
            questions: Registry::default(),
        })
    }

    /// Asks the client, and waits for the person. The error completes "…, but".
    pub(super) async fn elicit(
        &self,
        outbox: &mpsc::Sender<String>,
        params: &Value,
        settings: &Settings,
    ) -> Result<Elicited, String> {
        let (id, (sender, reply)) = (Value::from(new_id()), oneshot::channel());
        let _waiting = self.questions.enter(id.clone(), sender);
        let exchange = self.ended.run_until_cancelled(async {
            outbox.send(jsonrpc::request(&id, elicitation::METHOD, params)).await.ok()?;
            reply.await.ok()
        });
        let ttl = settings.limits.question_ttl_ms;
        match tokio::time::timeout(millis(ttl), exchange).await.map(Option::flatten) {
            Err(_) => Err(exceeded("the wait for it", ttl as usize, "ms", "questionTtlMs")),
            Ok(None) => Err("the client has gone".into()),
            Ok(Some(Err(error))) => Err(format!("the client could not ask: {error}")),
            Ok(Some(Ok(result))) => jsonrpc::from_json(result.get().as_bytes())
                .map_err(|cause| format!("the client's reply is invalid: {cause}")),
        }
    }

    pub(super) fn responded(&self, id: &Value, reply: Reply) {
        if let Some(waiting) = self.questions.take(id) {
            let _ = waiting.send(reply);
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
            && let Some(call) = params.parse().ok().and_then(|cancelled: Cancelled| self.0.take(&cancelled.request_id))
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
