//! Passes completion requests and resource subscriptions on to a server.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::fault::Fault;
use super::upstream::{SubscriberCounts, Upstream};
use crate::support::jsonrpc::METHOD_NOT_FOUND;
use crate::tool::ToolError;
use crate::toolkit::resources::{Relay, Subscription};

/// Links one prompt, resource or template to the server that provides it.
pub(super) struct ServerRelay {
    pub(super) upstream: Arc<Upstream>,
    /// The server's own name for it. Our name for a prompt may have a prefix.
    pub(super) remote_name: String,
}

#[async_trait]
impl Relay for ServerRelay {
    async fn complete(&self, mut params: Value) -> Result<Value, ToolError> {
        if let Some(name) = params["ref"].get_mut("name") {
            *name = self.remote_name.as_str().into();
        }

        match self.upstream.request("completion/complete", params).await {
            Ok(completion) => Ok(completion),
            Err(Fault::Rpc(error)) if error.code == METHOD_NOT_FOUND => {
                Ok(json!({ "completion": { "values": [] } }))
            }
            Err(fault) => Err(self.upstream.error(fault)),
        }
    }

    fn subscribe(&self, uri: &str) -> Box<dyn Subscription> {
        // The server needs to be told only of the first subscriber.
        self.upstream.subscribers.send_if_modified(|counts| {
            let count = counts.entry(uri.to_owned()).or_default();
            *count += 1;
            *count == 1
        });

        Box::new(ResourceSubscription {
            subscribers: self.upstream.subscribers.clone(),
            uri: uri.to_owned(),
        })
    }
}

/// Counts as one subscriber of a resource until it is dropped.
struct ResourceSubscription {
    subscribers: watch::Sender<SubscriberCounts>,
    uri: String,
}

impl Subscription for ResourceSubscription {}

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
