//! Subscribes to the notifications that a server sends outside any call.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use super::connect::{OpenTransport, read_events};
use super::connection::{Channel, Connection};
use super::event_stream::Cursor;
use super::fault::Fault;
use super::handshake::Greeting;
use super::upstream::SubscriberCounts;
use crate::support::backoff::Backoff;
use crate::support::jsonrpc::{self, METHOD_NOT_FOUND};

/// How long start-up waits for a legacy server's GET stream to open.
const STREAM_OPEN_WAIT: Duration = Duration::from_secs(1);
/// The delays before a stream is opened again, after each time in a row that it has not lasted.
const REOPEN_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
/// A stream that stays open for this long has lasted.
const LASTING: Duration = Duration::from_secs(2);
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(10);

type Subscribers = watch::Receiver<SubscriberCounts>;

impl OpenTransport {
    /// Starts the tasks that listen for changes to the server's lists, and to the resources that
    /// have `subscribers`.
    pub(super) async fn listen(&mut self, greeting: &Greeting, subscribers: Subscribers) {
        let capabilities = &greeting.capabilities;
        let supports_subscriptions = capabilities["resources"]["subscribe"] == true;
        let subscribers = supports_subscriptions.then_some(subscribers);

        if self.connection.is_modern() {
            self.listen_modern(capabilities, subscribers);
        } else {
            self.listen_legacy(capabilities, subscribers).await;
        }
    }

    fn listen_modern(&mut self, capabilities: &Value, subscribers: Option<Subscribers>) {
        let mut filter = Map::new();
        for list in ["tools", "prompts", "resources"] {
            if capabilities[list]["listChanged"] == true {
                filter.insert(format!("{list}ListChanged"), Value::Bool(true));
            }
        }

        if subscribers.is_some() || !filter.is_empty() {
            let connection = self.connection.clone();
            self.tasks.spawn(keep_listen_request_open(
                connection,
                filter.into(),
                subscribers,
            ));
        }
    }

    async fn listen_legacy(&mut self, capabilities: &Value, subscribers: Option<Subscribers>) {
        if let Some(subscribers) = subscribers {
            self.tasks
                .spawn(sync_subscriptions(self.connection.clone(), subscribers));
        }

        if capabilities["logging"].is_object() {
            // Each of our callers has its own log level, so the server must send every message.
            self.connection.send_in_background(jsonrpc::request(
                &"log-level".into(),
                "logging/setLevel",
                &json!({ "level": "debug" }),
            ));
        }

        // Some servers send a call's questions on the GET stream, and drop them while it is not
        // open. So the first call must wait for it.
        let (first_attempt, first_attempt_ended) = oneshot::channel();
        self.tasks
            .spawn(keep_get_stream_open(self.connection.clone(), first_attempt));
        let _ = timeout(STREAM_OPEN_WAIT, first_attempt_ended).await;
    }
}

/// Reads a legacy server's GET stream on streamable HTTP, and reopens it whenever it ends.
///
/// `first_attempt` is dropped as soon as the first attempt to open the stream has an outcome.
async fn keep_get_stream_open(connection: Arc<Connection>, first_attempt: oneshot::Sender<()>) {
    let Channel::Http(endpoint) = &connection.channel else {
        return;
    };

    let mut first_attempt = Some(first_attempt);
    let mut cursor = Cursor::default();
    let mut failures = 0u32;
    loop {
        let headers = cursor.add_header(connection.version_header());
        let opened = endpoint.listen(headers).await;
        drop(first_attempt.take());
        match opened {
            Ok(events) => {
                failures = 0;
                let _ = read_events(&connection, events, &mut cursor).await;
                sleep(cursor.delay).await;
            }
            Err(fault) if fault.is_outage() => {
                failures = failures.saturating_add(1);
                sleep(REOPEN_BACKOFF.after(failures).max(cursor.delay)).await;
            }
            // The server may no longer know the event, and yet offer a new stream.
            Err(_) if cursor.last_event_id.take().is_some() => {}
            // The server offers no such stream.
            Err(_) => return,
        }
        relist(&connection);
    }
}

/// Keeps a `subscriptions/listen` request open on a modern server. The request names the
/// subscribed resources, so it is replaced whenever they change.
async fn keep_listen_request_open(
    connection: Arc<Connection>,
    mut filter: Value,
    mut subscribers: Option<Subscribers>,
) {
    let mut failures = 0u32;
    loop {
        let opened_at = Instant::now();
        if let Some(subscribers) = &mut subscribers {
            filter["resourceSubscriptions"] =
                subscribers.borrow_and_update().keys().cloned().collect();
        }

        let subscribers_changed = async {
            match &mut subscribers {
                Some(subscribers) => subscribers.changed().await,
                None => std::future::pending().await,
            }
        };
        let params = json!({ "notifications": filter });
        let result = tokio::select! {
            Ok(()) = subscribers_changed => {
                relist(&connection);
                continue;
            }
            result = connection.request::<Value>("subscriptions/listen", params) => result,
        };

        match result {
            // The server offers no such stream.
            Err(Fault::Rpc(error)) if error.code == METHOD_NOT_FOUND => return,
            Err(_) if opened_at.elapsed() < LASTING => failures = failures.saturating_add(1),
            _ => failures = 0,
        }
        sleep(REOPEN_BACKOFF.after(failures)).await;
        relist(&connection);
    }
}

/// Subscribes to and unsubscribes from a legacy server's resources, as our clients do.
async fn sync_subscriptions(connection: Arc<Connection>, mut subscribers: Subscribers) {
    let mut subscribed = BTreeSet::new();
    loop {
        let wanted: BTreeSet<_> = subscribers.borrow_and_update().keys().cloned().collect();
        let changed: Vec<_> = wanted.symmetric_difference(&subscribed).cloned().collect();
        for uri in changed {
            let method = if wanted.contains(&uri) {
                "resources/subscribe"
            } else {
                "resources/unsubscribe"
            };
            let request = connection.request::<Value>(method, json!({ "uri": uri }));
            let _ = timeout(SUBSCRIBE_TIMEOUT, request).await;
        }
        subscribed = wanted;

        if subscribers.changed().await.is_err() {
            return;
        }
    }
}

/// Has the lists read again after a stream has ended. That picks up changes made while the stream
/// was down, and detects a server that has died.
fn relist(connection: &Connection) {
    connection.router.lists_changed.notify_one();
}
