//! Notifies clients of changed lists, and of changes to the resources that they subscribe to.

use std::sync::Arc;

use futures_util::FutureExt as _;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::client::Client;
use super::errors::missing_tasks_capability;
use super::listing::ListFormat;
use super::outbox::Outbox;
use super::request::{Request, required};
use super::service::Service;
use super::session::{Home, NotificationStream, Session};
use super::subscriptions::{Subscriptions, subscribe_upstream};
use crate::auth::Caller;
use crate::support::jsonrpc::{self, RpcError};
use crate::support::messages::quoted;
use crate::tasks::runtime::Refusal;
use crate::tool::ResourceUpdate;
use crate::toolkit::Catalog;
use crate::toolkit::resources::{List, SUBSCRIPTION_RENEWAL};
use crate::wire::mcp::{MAX_URI_BYTES, SUBSCRIPTION_ID};

const MAX_SUBSCRIPTIONS: usize = 1024;

/// The capabilities that have a `list_changed` notification.
const LIST_CAPABILITIES: [&str; 3] = ["tools", "prompts", "resources"];

impl Service {
    /// Handles a legacy client's `resources/subscribe` and `resources/unsubscribe`.
    pub(super) fn subscribe(&self, request: &Request, client: &Client) -> Result<(), RpcError> {
        let uri = required(request.params.uri.as_deref(), "uri")?;
        let session = client.session.as_ref().ok_or_else(|| {
            RpcError::invalid_request("a subscription needs a session; send `initialize` first")
        })?;
        if request.method == "resources/subscribe" {
            self.add_subscription(&session.subscriptions, uri, client)?;
        } else {
            session.subscriptions.lock().remove(uri);
        }

        match &session.home {
            Home::Stored(id) => self.sessions.keep(id, session),
            Home::Connection(reservation) => {
                let mut subscriptions = session.subscriptions.lock();
                let mut reservation = reservation.lock();
                if let Err(refusal) = reservation.try_grow_to(subscriptions.heap_size()) {
                    subscriptions.remove(uri);
                    return Err(Refusal::from(refusal).into());
                }
                reservation.resize(subscriptions.heap_size());
            }
        }
        Ok(())
    }

    fn add_subscription(
        &self,
        subscriptions: &Mutex<Subscriptions>,
        uri: &str,
        client: &Client,
    ) -> Result<(), RpcError> {
        if subscriptions.lock().len() >= MAX_SUBSCRIPTIONS || uri.len() > MAX_URI_BYTES {
            return Err(RpcError::invalid_params(format!(
                "a client may follow {MAX_SUBSCRIPTIONS} URIs, of {MAX_URI_BYTES} bytes each"
            )));
        }
        let catalog = self.toolkit.catalog();
        if !catalog.primitives.allows(List::Resources, uri) {
            let message = format!("there is no resource {}", quoted(uri));
            return Err(RpcError::invalid_params(message));
        }

        let upstream = subscribe_upstream(uri, &catalog, &client.caller)?;
        subscriptions.lock().insert(uri, upstream);
        Ok(())
    }

    /// Handles a modern client's `subscriptions/listen`. It acknowledges what the client will be
    /// sent, and then sends notifications until the client disconnects or the server stops.
    pub(super) async fn listen(
        &self,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let requested = &request.params.notifications;
        if requested["taskIds"].is_array() && !request.capabilities(client).tasks {
            return Err(missing_tasks_capability());
        }

        let mut granted = json!({});
        let mut capabilities = Vec::new();
        for capability in LIST_CAPABILITIES {
            let member = format!("{capability}ListChanged");
            if requested[&member] == true {
                granted[member] = true.into();
                capabilities.push(capability);
            }
        }

        let subscriptions = Arc::default();
        if let Some(uris) = requested["resourceSubscriptions"].as_array() {
            self.toolkit.list_for(&client.caller).await;
            for uri in uris.iter().filter_map(Value::as_str) {
                self.add_subscription(&subscriptions, uri, client)?;
            }
            granted["resourceSubscriptions"] = uris.clone().into();
        }

        let meta = json!({ SUBSCRIPTION_ID: request.id });
        if let Some(outbox) = &client.outbox {
            // Watching starts before the acknowledgement, so that no change after it is missed.
            let listener = Listener {
                caller: client.caller.clone(),
                capabilities,
                subscriptions,
                params: json!({ "_meta": meta }),
                format: ListFormat {
                    revision: request.revision,
                    shows_apps: request.capabilities(client).apps,
                },
                stream: None,
            };
            let notifying = self.notify(outbox, listener);
            let acknowledgement = jsonrpc::notification(
                "notifications/subscriptions/acknowledged",
                &json!({ "_meta": meta, "notifications": granted }),
            );
            let _ = outbox.send(acknowledgement).await;
            notifying.await;
        }

        let result = json!({ "resultType": "complete", "_meta": meta });
        Ok(jsonrpc::success(&request.id, &result))
    }

    /// Notifies a legacy client, until its session ends, of every change to a list and of changes
    /// to the resources that it subscribes to.
    pub(super) fn notify_session(
        &self,
        outbox: &Outbox,
        session: &Arc<Session>,
    ) -> impl Future<Output = ()> + use<> {
        let listener = Listener {
            caller: session.caller.clone(),
            capabilities: LIST_CAPABILITIES.into(),
            subscriptions: session.subscriptions.clone(),
            params: json!({}),
            format: ListFormat {
                revision: session.revision,
                shows_apps: session.capabilities.apps,
            },
            stream: Some(NotificationStream::open(session)),
        };
        let notifying = self.notify(outbox, listener);
        session
            .ended
            .clone()
            .run_until_cancelled_owned(notifying)
            .map(drop)
    }

    /// Returns a future that sends notifications until the client disconnects or the server stops.
    /// It covers every change after this call, even one that precedes its first poll.
    fn notify(&self, outbox: &Outbox, listener: Listener) -> impl Future<Output = ()> + use<> {
        let toolkit = self.toolkit.clone();
        let outbox = outbox.clone();
        let mut changes = toolkit.changes();
        let mut updates = toolkit.resource_updates();
        let mut catalog = toolkit.catalog();
        listener.follow_servers(&catalog);

        let notifying = async move {
            let mut renewals = tokio::time::interval(SUBSCRIPTION_RENEWAL);
            loop {
                let messages = tokio::select! {
                    _ = renewals.tick() => {
                        listener.renew_subscriptions();
                        continue;
                    }
                    Ok(()) = changes.changed() => {
                        let previous = std::mem::replace(&mut catalog, toolkit.catalog());
                        listener.follow_servers(&catalog);
                        listener.list_notifications(&previous, &catalog)
                    }
                    update = updates.recv() => {
                        listener.resource_notifications(update.ok(), &toolkit.catalog())
                    }
                };
                if !listener
                    .stream
                    .as_ref()
                    .is_none_or(NotificationStream::is_newest)
                {
                    continue;
                }
                for message in messages {
                    if outbox.send(message).await.is_err() {
                        return;
                    }
                }
            }
        };
        self.stopping
            .clone()
            .run_until_cancelled_owned(notifying)
            .map(drop)
    }
}

/// What one client wants to be notified of.
struct Listener {
    caller: Caller,
    /// The capabilities whose lists the client watches.
    capabilities: Vec<&'static str>,
    subscriptions: Arc<Mutex<Subscriptions>>,
    /// The parameters that every notification carries.
    params: Value,
    format: ListFormat,
    /// The place of this stream among those of a legacy client's session.
    stream: Option<NotificationStream>,
}

impl Listener {
    fn follow_servers(&self, catalog: &Catalog) {
        let mut subscriptions = self.subscriptions.lock();
        subscriptions.follow_servers(catalog, &self.caller);
    }

    fn renew_subscriptions(&self) {
        for (_, upstream) in self.subscriptions.lock().iter() {
            if let Some(upstream) = upstream {
                upstream.renew();
            }
        }
    }

    /// Writes a notification for each watched capability whose lists differ between the catalogs.
    /// They are compared because the toolkit also signals changes that this client cannot see.
    fn list_notifications(&self, previous: &Catalog, current: &Catalog) -> Vec<String> {
        let mut messages = Vec::new();
        if std::ptr::eq(previous, current) {
            return messages;
        }
        for &capability in &self.capabilities {
            let has_changed = List::ALL.into_iter().any(|list| {
                list.capability() == capability && self.differs(list, previous, current)
            });
            if has_changed {
                let method = format!("notifications/{capability}/list_changed");
                messages.push(jsonrpc::notification(&method, &self.params));
            }
        }
        messages
    }

    /// Writes the notification for an updated resource, if the client subscribes to it or to
    /// something that holds it.
    ///
    /// `None` means that the receiver fell behind and missed updates. Any resource may then have
    /// changed, so each subscription gets a notification.
    fn resource_notifications(
        &self,
        update: Option<ResourceUpdate>,
        catalog: &Catalog,
    ) -> Vec<String> {
        let subscriptions = self.subscriptions.lock();
        let uris: Vec<&str> = match &update {
            None => subscriptions.iter().map(|(uri, _)| uri.as_str()).collect(),
            Some(update) => {
                let is_subscribed = subscriptions.iter().any(|(uri, upstream)| {
                    let session = upstream.as_ref().and_then(|upstream| upstream.session());
                    update.is_within(uri) && (update.session.is_none() || update.session == session)
                });
                Vec::from_iter(is_subscribed.then_some(&*update.uri))
            }
        };

        let mut messages = Vec::new();
        // A client may be allowed a folder and not all within it, or may have lost it in a reload.
        for uri in uris {
            if catalog.primitives.allows(List::Resources, uri) {
                let mut params = self.params.clone();
                params["uri"] = uri.into();
                let method = "notifications/resources/updated";
                messages.push(jsonrpc::notification(method, &params));
            }
        }
        messages
    }

    fn differs(&self, list: List, previous: &Catalog, current: &Catalog) -> bool {
        let [previous, current] =
            [previous, current].map(|catalog| self.format.entries(catalog, list));
        let previous = previous.iter().map(|entry| entry.get());
        previous.ne(current.iter().map(|entry| entry.get()))
    }
}
