//! The client of one agent.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::reply::{Events, read};
use super::transport::Transport;
use super::{Card, Error, ListOptions, Peer, SendOptions, Sent, TaskList};
use crate::sources::timeout::within;
use crate::support::backoff::Backoff;
use crate::support::json::to_value;
use crate::wire::a2a::from_legacy::{self, results};
use crate::wire::a2a::{Binding, Dialect, Message, Op, StreamEvent, Task, Webhook};

/// Failed polls in a row after which a wait gives up.
const POLL_ATTEMPTS: u32 = 3;
const MAX_WEBHOOK_PAGES: usize = 100;

/// A client of one agent. Clones are cheap.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> Result<(), toolnexus::a2a::Error> {
/// let agent = toolnexus::a2a::Client::connect("http://127.0.0.1:8080/a2a/echo").await?;
/// println!("{} speaks {} over {}", agent.card().name(), agent.dialect(), agent.binding());
/// println!("{}", agent.send("hi").await?.text());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    pub(super) transport: Arc<Transport>,
    /// For one operation.
    pub(super) timeout: Duration,
}

impl Client {
    /// Fetches the card at exactly the URL given, or if that is no card at the well-known path
    /// below it.
    pub async fn connect(peer: impl Into<Peer>) -> Result<Self, Error> {
        let transport = Transport::connect(peer.into()).await?;
        Ok(Self {
            timeout: transport.peer.timeout,
            transport: Arc::new(transport),
        })
    }

    /// The agent's public card.
    pub fn card(&self) -> &Card {
        &self.transport.card
    }

    /// The binding in use.
    pub fn binding(&self) -> Binding {
        self.transport.interface().binding
    }

    /// The dialect in use. It changes if the agent refuses the one its card suggested.
    pub fn dialect(&self) -> Dialect {
        self.transport.interface().dialect
    }

    /// Sends a message, and waits until its task has ended or needs input.
    pub async fn send(&self, message: impl Into<Message>) -> Result<Sent, Error> {
        self.send_with(message, SendOptions::new()).await
    }

    /// The same with options.
    pub async fn send_with(
        &self,
        message: impl Into<Message>,
        options: SendOptions,
    ) -> Result<Sent, Error> {
        let waits = !options.return_immediately;
        let sending = async {
            match self
                .call(Op::Send, options.params(&message.into()), results::event)
                .await?
            {
                // The hybrid dialect never waits.
                StreamEvent::Task(task) if waits => self.wait(task, |_| {}).await.map(Sent::Task),
                StreamEvent::Task(task) => Ok(Sent::Task(task)),
                StreamEvent::Message(message) => Ok(Sent::Message(message)),
                _ => Err(Error::new("its reply is neither a task nor a message")),
            }
        };
        within(self.timeout, sending).await
    }

    /// Sends a message, and follows its task.
    pub async fn stream(&self, message: impl Into<Message>) -> Result<Events, Error> {
        self.stream_with(message, SendOptions::new()).await
    }

    /// The same with options.
    pub async fn stream_with(
        &self,
        message: impl Into<Message>,
        options: SendOptions,
    ) -> Result<Events, Error> {
        within(
            self.timeout,
            self.transport
                .stream(Op::Stream, options.params(&message.into())),
        )
        .await
    }

    /// Follows a task that has not ended. The first event is the task as it stands.
    pub async fn subscribe(&self, task_id: &str) -> Result<Events, Error> {
        within(
            self.timeout,
            self.transport
                .stream(Op::Subscribe, json!({ "id": task_id })),
        )
        .await
    }

    /// A task as it stands.
    pub async fn task(&self, id: &str) -> Result<Task, Error> {
        self.call(Op::Get, json!({ "id": id }), results::task).await
    }

    /// The same with only the latest `length` messages of its history.
    pub async fn task_with_history(&self, id: &str, length: usize) -> Result<Task, Error> {
        self.call(
            Op::Get,
            json!({ "id": id, "historyLength": length }),
            results::task,
        )
        .await
    }

    /// A page of this caller's tasks, latest first. Only 1.0 has this operation.
    pub async fn tasks(&self, options: ListOptions) -> Result<TaskList, Error> {
        self.call(Op::List, to_value(&options), |_| {}).await
    }

    /// Cancels a task.
    pub async fn cancel(&self, id: &str) -> Result<Task, Error> {
        self.call(Op::Cancel, json!({ "id": id }), results::task)
            .await
    }

    /// Has a task's events pushed to a webhook, and gives the webhook with its id.
    pub async fn set_webhook(&self, task_id: &str, webhook: Webhook) -> Result<Webhook, Error> {
        self.call(
            Op::SetWebhook,
            to_value(&Webhook {
                task_id: task_id.into(),
                ..webhook
            }),
            from_legacy::webhook,
        )
        .await
    }

    /// One of a task's webhooks.
    pub async fn webhook(&self, task_id: &str, id: &str) -> Result<Webhook, Error> {
        self.call(
            Op::GetWebhook,
            json!({ "taskId": task_id, "id": id }),
            from_legacy::webhook,
        )
        .await
    }

    /// All of a task's webhooks.
    pub async fn webhooks(&self, task_id: &str) -> Result<Vec<Webhook>, Error> {
        let (mut found, mut params) = (Vec::new(), json!({ "taskId": task_id }));
        for _ in 0..MAX_WEBHOOK_PAGES {
            let page: Value = self.call(Op::ListWebhooks, params.clone(), |_| {}).await?;
            for config in page
                .as_array()
                .or(page["configs"].as_array())
                .into_iter()
                .flatten()
            {
                found.push(read(config.clone(), from_legacy::webhook)?);
            }
            match page["nextPageToken"].as_str() {
                None | Some("") => return Ok(found),
                Some(token) => params["pageToken"] = token.into(),
            }
        }
        Err(Error::new("its list of webhooks does not end"))
    }

    /// Removes a webhook from a task.
    pub async fn delete_webhook(&self, task_id: &str, id: &str) -> Result<(), Error> {
        within(
            self.timeout,
            self.transport
                .call(Op::DeleteWebhook, json!({ "taskId": task_id, "id": id })),
        )
        .await
        .map(drop)
    }

    /// The card that the agent shows an authenticated caller.
    pub async fn extended_card(&self) -> Result<Card, Error> {
        Card::read(
            within(
                self.timeout,
                self.transport.call(Op::ExtendedCard, json!({})),
            )
            .await?,
        )
        .map_err(Error::new)
    }

    async fn call<T: DeserializeOwned>(
        &self,
        op: Op,
        params: Value,
        upgrade: fn(&mut Value),
    ) -> Result<T, Error> {
        read(
            within(self.timeout, self.transport.call(op, params)).await?,
            upgrade,
        )
        .map_err(|error| self.transport.redacted(error))
    }

    /// Polls until the task has settled: quickly at first, then as often as the peer's setting
    /// says.
    pub(super) async fn wait(
        &self,
        mut task: Task,
        mut on_poll: impl FnMut(&Task),
    ) -> Result<Task, Error> {
        let backoff = Backoff::new(Duration::from_millis(10), self.transport.peer.poll_every);
        let mut polls = 0u32;
        let mut failures = 0;
        while !task.state().is_settled() {
            polls = polls.saturating_add(1);
            tokio::time::sleep(backoff.after(polls)).await;
            match self.task(&task.id).await {
                Ok(latest) => (task, failures) = (latest, 0),
                Err(error) if error.is_transient() && failures < POLL_ATTEMPTS => failures += 1,
                Err(error) => return Err(error),
            }
            on_poll(&task);
        }
        Ok(task)
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client")
            .field("agent", &self.card().name())
            .field("binding", &self.binding())
            .field("dialect", &self.dialect())
            .finish()
    }
}
