//! Passes completion requests and resource subscriptions on to a server.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::fault::Fault;
use super::sessions::Sessions;
use super::upstream::SubscriberCounts;
use crate::auth::Caller;
use crate::support::jsonrpc::METHOD_NOT_FOUND;
use crate::tool::ToolError;
use crate::toolkit::resources::{Relay, Subscription};

/// Links one prompt, resource or template to the server that provides it.
pub(super) struct ServerRelay {
    pub(super) sessions: Arc<dyn Sessions>,
    /// The server's own name for it. Our name for a prompt may have a prefix.
    pub(super) remote_name: String,
}

#[async_trait]
impl Relay for ServerRelay {
    async fn complete(&self, mut params: Value, caller: &Caller) -> Result<Value, ToolError> {
        if let Some(name) = params["ref"].get_mut("name") {
            *name = self.remote_name.as_str().into();
        }

        let lease = self.sessions.lease(caller)?;
        match lease.request("completion/complete", params).await {
            Ok(completion) => Ok(completion),
            Err(Fault::Rpc(error)) if error.code == METHOD_NOT_FOUND => {
                Ok(json!({ "completion": { "values": [] } }))
            }
            Err(fault) => Err(lease.upstream.server.error(fault)),
        }
    }

    fn subscribe(&self, uri: &str, caller: &Caller) -> Result<Box<dyn Subscription>, ToolError> {
        let lease = self.sessions.lease(caller)?;
        let upstream = &lease.upstream;
        let session = upstream.owner.as_ref().map(|owner| owner.session_id);
        if session.is_some() {
            upstream.connection_needed.notify_one();
        }

        // The server needs to be told only of the first subscriber.
        upstream.subscribers.send_if_modified(|counts| {
            let count = counts.entry(uri.to_owned()).or_default();
            *count += 1;
            *count == 1
        });

        Ok(Box::new(ResourceSubscription {
            subscribers: upstream.subscribers.clone(),
            uri: uri.to_owned(),
            session,
        }))
    }
}

/// Counts as one subscriber of a resource until it is dropped.
struct ResourceSubscription {
    subscribers: watch::Sender<SubscriberCounts>,
    uri: String,
    session: Option<u64>,
}

impl Subscription for ResourceSubscription {
    fn session(&self) -> Option<u64> {
        self.session
    }
}

impl Drop for ResourceSubscription {
    fn drop(&mut self) {
        // The server needs to be told only when the last subscriber leaves.
        self.subscribers.send_if_modified(|counts| {
            if let Some(count) = counts.get_mut(&self.uri)
                && *count > 1
            {
                *count -= 1;
                return false;
            }
            counts.remove(&self.uri).is_some()
        });
    }
}
