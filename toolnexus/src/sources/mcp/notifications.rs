//! Listens to what a server sends outside any call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use super::connect::{Open, read_events, version_header};
use super::connection::{Connection, Wire};
use super::fault::Fault;
use super::handshake::Greeting;
use crate::support::jsonrpc;

/// How long the first call waits for the stream on which a server speaks unasked.
const STREAM_WAIT: Duration = Duration::from_secs(1);
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);

impl Open {
    /// Keeps hearing what the server says unasked: changes to its lists, and to the resources that
    /// are `followed`.
    pub(super) async fn listen(&mut self, greeting: &Greeting, followed: Followed) {
        let (connection, capabilities) = (self.connection.clone(), &greeting.capabilities);
        let subscribes = capabilities["resources"]["subscribe"] == true;
        if connection.is_modern() {
            let changing = ["tools", "prompts", "resources"]
                .into_iter()
                .filter(|name| capabilities[name]["listChanged"] == true);
            let filter: serde_json::Map<_, _> = changing
                .map(|name| (format!("{name}ListChanged"), true.into()))
                .collect();
            if subscribes || !filter.is_empty() {
                self.tasks
                    .spawn(subscribe(connection, filter.into(), subscribes, followed));
            }
            return;
        }
        if subscribes {
            self.tasks
                .spawn(subscribe_one_by_one(connection.clone(), followed));
        }
        if capabilities["logging"].is_object() {
            // Each caller has a level of their own, so the server must hold nothing back.
            connection.send_soon(jsonrpc::request(
                &"log-level".into(),
                "logging/setLevel",
                &json!({ "level": "debug" }),
            ));
        }
        let (opening, opened) = oneshot::channel::<()>();
        self.tasks.spawn(async move {
            let (Wire::Http(endpoint), mut opening) = (&connection.wire, Some(opening)) else {
                return;
            };
            loop {
                let listening = endpoint.listen(version_header(&connection)).await;
                opening.take();
                match listening {
                    Ok(events) => drop(read_events(&connection, events).await),
                    Err(fault) if may_pass(&fault) => tokio::time::sleep(REFUSAL_PAUSE).await,
                    // The server offers no such stream.
                    Err(_) => return,
                }
                catch_up(&connection).await;
            }
        });
        // Some servers put a call's questions on this stream, and drop them while it is not open.
        let _ = timeout(STREAM_WAIT, opened).await;
    }
}

type Followed = watch::Receiver<BTreeMap<String, usize>>;

/// As when a server restarts behind a proxy.
fn may_pass(fault: &Fault) -> bool {
    matches!(fault, Fault::Status(status, _) if matches!(status.as_u16(), 408 | 429 | 502..=504))
}

/// A change while the stream was down went unheard, and so would a dead server.
async fn catch_up(connection: &Connection) {
    tokio::time::sleep(Duration::from_secs(1)).await;
    connection.router.lists_changed.notify_one();
}

async fn subscribe(
    connection: Arc<Connection>,
    mut filter: Value,
    subscribes: bool,
    mut followed: Followed,
) {
    loop {
        if subscribes {
            filter["resourceSubscriptions"] =
                followed.borrow_and_update().keys().cloned().collect();
        }
        tokio::select! {
                    Ok(()) = followed.changed(), if subscribes => connection.router.lists_changed.notify_one(),
                    ended = connection.request::<Value>("subscriptions/listen", json!({ "notifications": filter })) => match ended {
                        Ok(_) | Err(Fault::Invalid(_)) => catch_up(&connection).await,
                        Err(fault) if may_pass(&fault) => { tokio::time::sleep(REFUSAL_PAUSE).await; catch_up(&connection).await; }
        // The server offers no such stream.
                        Err(_) => return,
                    },
                }
    }
}

async fn subscribe_one_by_one(connection: Arc<Connection>, mut followed: Followed) {
    let mut known = BTreeSet::new();
    loop {
        let wanted: BTreeSet<_> = followed.borrow_and_update().keys().cloned().collect();
        for uri in wanted
            .symmetric_difference(&known)
            .cloned()
            .collect::<Vec<_>>()
        {
            let method = if wanted.contains(&uri) {
                "resources/subscribe"
            } else {
                "resources/unsubscribe"
            };
            let _ = timeout(
                Duration::from_secs(10),
                connection.request::<Value>(method, json!({ "uri": uri })),
            )
            .await;
        }
        known = wanted;
        if followed.changed().await.is_err() {
            return;
        }
    }
}
