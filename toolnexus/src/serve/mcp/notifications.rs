//! Tells clients of changed lists and changed resources.

use futures_util::FutureExt as _;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::client::Client;
use super::errors::missing_capability;
use super::request::{Request, required};
use super::service::Service;
use super::session::{Session, Subscriptions};
use crate::support::jsonrpc::{self, RpcError};
use crate::tool::TASKS_EXTENSION;
use crate::toolkit::resources::List;
use crate::wire::mcp::SUBSCRIPTION_ID;

const MAX_SUBSCRIPTIONS: usize = 1024;
const MAX_URI: usize = 8 * 1024;
const CAPABILITIES: [&str; 3] = ["tools", "prompts", "resources"];

impl Service {
    /// `resources/subscribe` and `resources/unsubscribe`.
    pub(super) fn subscribe(&self, request: &Request, client: &Client) -> Result<(), RpcError> {
        let uri = required(request.params.uri.as_deref(), "uri")?;
        let session = client.session.as_ref().ok_or_else(|| {
            RpcError::invalid_request("a subscription needs a session; send `initialize` first")
        })?;
        if request.method == "resources/subscribe" {
            return self.follow(&session.subscriptions, uri);
        }
        session.subscriptions.lock().remove(uri);
        Ok(())
    }

    fn follow(&self, subscriptions: &Subscriptions, uri: &str) -> Result<(), RpcError> {
        if subscriptions.lock().len() >= MAX_SUBSCRIPTIONS || uri.len() > MAX_URI {
            return Err(RpcError::invalid_params(format!(
                "a client may follow {MAX_SUBSCRIPTIONS} URIs, of {MAX_URI} bytes each"
            )));
        }
        if !self
            .toolkit
            .catalog()
            .primitives
            .allows(List::Resources, uri)
        {
            return Err(RpcError::invalid_params(format!(
                "there is no resource {}",
                crate::support::messages::quoted(uri)
            )));
        }
        let upstream = self
            .toolkit
            .catalog()
            .primitives
            .reader(uri)
            .and_then(|(primitive, _)| Some(primitive.relay.as_ref()?.subscribe(uri)));
        subscriptions.lock().insert(uri.to_owned(), upstream);
        Ok(())
    }

    pub(super) async fn listen(
        &self,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let (asked, meta) = (
            &request.params.notifications,
            json!({ SUBSCRIPTION_ID: request.id }),
        );
        if asked["taskIds"].is_array() && !request.capabilities(client).tasks {
            return Err(missing_capability(
                json!({ "extensions": { TASKS_EXTENSION: {} } }),
            ));
        }
        let wanted: Vec<_> = CAPABILITIES
            .into_iter()
            .filter(|name| asked[format!("{name}ListChanged")] == true)
            .collect();
        let mut granted = Value::Object(
            wanted
                .iter()
                .map(|name| (format!("{name}ListChanged"), true.into()))
                .collect(),
        );
        let subscriptions = Subscriptions::default();
        if let Some(uris) = asked["resourceSubscriptions"].as_array() {
            uris.iter()
                .filter_map(Value::as_str)
                .try_for_each(|uri| self.follow(&subscriptions, uri))?;
            granted["resourceSubscriptions"] = uris.clone().into();
        }
        if let Some(outbox) = &client.outbox {
            let announcing = self.announce(outbox, wanted, subscriptions, json!({ "_meta": meta }));
            let params = json!({ "_meta": meta, "notifications": granted });
            let _ = outbox
                .send(jsonrpc::notification(
                    "notifications/subscriptions/acknowledged",
                    &params,
                ))
                .await;
            announcing.await;
        }
        Ok(jsonrpc::success(
            &request.id,
            &json!({ "resultType": "complete", "_meta": meta }),
        ))
    }

    /// What an older client is told unasked: every change to a list, and those to the resources it
    /// follows.
    pub(super) fn announce_to_session(
        &self,
        outbox: &mpsc::Sender<String>,
        session: &Session,
    ) -> impl Future<Output = ()> + use<> {
        let announcing = self.announce(
            outbox,
            CAPABILITIES.into(),
            session.subscriptions.clone(),
            json!({}),
        );
        session
            .ended
            .clone()
            .run_until_cancelled_owned(announcing)
            .map(drop)
    }

    /// Tells a client of each real change from now on, until it leaves or the server stops.
    fn announce(
        &self,
        outbox: &mpsc::Sender<String>,
        wanted: Vec<&'static str>,
        followed: Subscriptions,
        params: Value,
    ) -> impl Future<Output = ()> + use<> {
        let (toolkit, outbox) = (self.toolkit.clone(), outbox.clone());
        let (mut changes, mut updates, mut known) = (
            toolkit.changes(),
            toolkit.resource_updates(),
            toolkit.catalog(),
        );
        let announce = async move {
            loop {
                let messages: Vec<_> = tokio::select! {
                    Ok(()) = changes.changed() => {
                        let before = std::mem::replace(&mut known, toolkit.catalog());
                        let differs = |list: List| !before.listing(list).iter().map(|entry| entry.get()).eq(known.listing(list).iter().map(|entry| entry.get()));
                        let changed = wanted.iter().filter(|name| List::ALL.into_iter().any(|list| list.capability() == **name && differs(list)));
                        changed.map(|name| jsonrpc::notification(&format!("notifications/{name}/list_changed"), &params)).collect()
                    }
                    update = updates.recv() => {
                        let updated = |uri: &String| {
                            let mut params = params.clone();
                            params["uri"] = uri.as_str().into();
                            jsonrpc::notification("notifications/resources/updated", &params)
                        };
                        // After falling behind, any of them may have changed.
                        followed.lock().keys().filter(|uri| update.as_deref().map_or(true, |changed| changed == *uri)).map(updated).collect()
                    }
                };
                for message in messages {
                    if outbox.send(message).await.is_err() {
                        return;
                    }
                }
            }
        };
        self.stopping
            .clone()
            .run_until_cancelled_owned(announce)
            .map(drop)
    }
}
