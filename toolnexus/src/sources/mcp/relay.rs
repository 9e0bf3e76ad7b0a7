//! Passes completions and subscriptions on to a server.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::watch;

use super::fault::Fault;
use super::upstream::Upstream;
use crate::support::jsonrpc;
use crate::tool::ToolError;
use crate::toolkit::resources::{Relay, Subscription};

/// The way from one offer to its server, which knows a prompt by a name of its own.
pub(super) struct Relayed {
    pub(super) upstream: Arc<Upstream>,
    pub(super) name: String,
}

struct Following(watch::Sender<BTreeMap<String, usize>>, String);

#[async_trait]
impl Relay for Relayed {
    async fn complete(&self, mut params: Value) -> Result<Value, ToolError> {
        if let Some(name) = params["ref"].get_mut("name") {
            *name = self.name.as_str().into();
        }
        match self.upstream.request("completion/complete", params).await {
            Err(Fault::Rpc(error)) if error.code == jsonrpc::METHOD_NOT_FOUND => {
                Ok(serde_json::json!({ "completion": { "values": [] } }))
            }
            completed => completed.map_err(|fault| self.upstream.error(fault)),
        }
    }

    fn subscribe(&self, uri: &str) -> Box<dyn Subscription> {
        self.upstream.followed.send_if_modified(|followed| {
            *followed
                .entry(uri.to_owned())
                .and_modify(|count| *count += 1)
                .or_insert(1)
                == 1
        });
        Box::new(Following(self.upstream.followed.clone(), uri.to_owned()))
    }
}

impl Subscription for Following {}

impl Drop for Following {
    fn drop(&mut self) {
        self.0
            .send_if_modified(|followed| match followed.get_mut(&self.1) {
                Some(count @ 2..) => {
                    *count -= 1;
                    false
                }
                _ => followed.remove(&self.1).is_some(),
            });
    }
}
