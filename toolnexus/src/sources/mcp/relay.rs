//! Passes completion requests and resource subscriptions on to a server.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::fault::Fault;
use super::links::Links;
use super::sessions::Sessions;
use super::upstream::Upstream;
use crate::auth::Caller;
use crate::support::jsonrpc::METHOD_NOT_FOUND;
use crate::tool::ToolError;
use crate::toolkit::resources::{Relay, SUBSCRIPTION_RENEWAL, Subscription};

/// Links one prompt, resource or template to the server that provides it.
pub(super) struct ServerRelay {
    pub(super) sessions: Arc<dyn Sessions>,
    /// The server's own name for it. Our name for a prompt may have a prefix.
    pub(super) remote_name: String,
    pub(super) has_resources: bool,
    pub(super) links: Arc<Links>,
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
        if upstream.starts_on_demand() {
            upstream.connection_needed.notify_one();
        }

        // The server needs to be told only of the first subscriber.
        upstream.subscribers.send_if_modified(|counts| {
            let count = counts.entry(uri.to_owned()).or_default();
            *count += 1;
            *count == 1
        });

        let subscription = ResourceSubscription {
            upstream: upstream.clone(),
            uri: uri.to_owned(),
        };
        subscription.renew();
        Ok(Box::new(subscription))
    }

    fn server_id(&self) -> usize {
        server_id(&self.links)
    }

    fn has_resources(&self) -> bool {
        self.has_resources
    }

    fn last_linked(&self, uri: &str, caller: &Caller) -> Option<Instant> {
        self.links.last_given(uri, caller)
    }
}

/// All sessions with a server share its links, so their address stands for the server.
fn server_id(links: &Arc<Links>) -> usize {
    Arc::as_ptr(links).addr()
}

/// Counts as one subscriber of a resource until it is dropped.
struct ResourceSubscription {
    upstream: Arc<Upstream>,
    uri: String,
}

impl Subscription for ResourceSubscription {
    fn session(&self) -> Option<u64> {
        Some(self.upstream.owner.as_ref()?.session_id)
    }

    fn server_id(&self) -> usize {
        server_id(&self.upstream.links)
    }

    fn renew(&self) {
        self.upstream
            .keep_in_use("subscription", 2 * SUBSCRIPTION_RENEWAL);
    }
}

impl Drop for ResourceSubscription {
    fn drop(&mut self) {
        // The server needs to be told only when the last subscriber leaves.
        self.upstream.subscribers.send_if_modified(|counts| {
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
