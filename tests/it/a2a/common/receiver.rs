//! A server on loopback that receives push notifications.

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use tokio::sync::{mpsc, oneshot};
use toolnexus::Value;
use toolnexus::a2a::{StreamEvent, TaskState, Webhook};

use super::events::Event;
use crate::support::{spawn, with_timeout};

/// One push notification. Its sender waits until the test responds to it, or drops it, which
/// responds with 200.
pub(crate) struct Delivery {
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
    status: oneshot::Sender<StatusCode>,
}

impl Delivery {
    pub(crate) fn respond(self, status: StatusCode) {
        self.status.send(status).unwrap();
    }

    /// Parses the body as an event of A2A 1.0.
    pub(crate) fn event(&self) -> Event {
        let event: StreamEvent = serde_json::from_value(self.body.clone()).unwrap();
        Event::from(&event)
    }
}

pub(crate) struct Receiver {
    pub(crate) url: String,
    deliveries: mpsc::UnboundedReceiver<Delivery>,
}

impl Receiver {
    pub(crate) async fn start() -> Self {
        let (sender, deliveries) = mpsc::unbounded_channel();
        let receive = async move |headers: HeaderMap, body: String| {
            let (status, chosen_status) = oneshot::channel();
            let _ = sender.send(Delivery {
                headers,
                body: serde_json::from_str(&body).unwrap(),
                status,
            });
            let status = chosen_status.await.unwrap_or(StatusCode::OK);
            // The header gives the response a target in case the test chose a redirect.
            (status, [("location", "/elsewhere")])
        };

        let origin = spawn(Router::new().route("/hook", post(receive))).await;
        Self {
            url: format!("{origin}/hook"),
            deliveries,
        }
    }

    /// Makes a webhook that points at this receiver.
    pub(crate) fn webhook(&self) -> Webhook {
        Webhook::new(&self.url)
    }

    pub(crate) async fn next(&mut self) -> Delivery {
        with_timeout(self.deliveries.recv()).await.unwrap()
    }

    /// Accepts the next delivery, and returns its body.
    pub(crate) async fn accept(&mut self) -> Value {
        self.next().await.body
    }

    /// Accepts each event up to and including the one that completes the task.
    pub(crate) async fn accept_until_completed(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while events.last() != Some(&Event::Status(TaskState::Completed)) {
            events.push(self.next().await.event());
        }
        events
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.deliveries.is_empty()
    }
}
