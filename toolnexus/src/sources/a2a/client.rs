//! The typed operations of A2A, on one agent.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::cache::verified;
use super::reply::{Events, deserialize};
use super::transport::{Call, Transport};
use super::{Card, Error, ListOptions, Peer, SendOptions, Sent, TaskList};
use crate::sources::timeout::within;
use crate::support::backoff::Backoff;
use crate::support::json::to_value;
use crate::wire::a2a::from_legacy::{self, results};
use crate::wire::a2a::{Binding, Dialect, Message, Op, StreamEvent, Task, Webhook};

/// How many times in a row a poll is retried after a transient error.
const MAX_POLL_RETRIES: u32 = 3;
const FIRST_POLL_DELAY: Duration = Duration::from_millis(10);
const MAX_WEBHOOK_PAGES: usize = 100;

/// A client for one A2A agent. Cloning it is cheap.
///
/// It chooses the binding and the dialect from the agent's card. Each operation is limited by the
/// peer's [`timeout`](Peer::timeout).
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
    /// The card as it was when this value was made.
    pub(super) card: Arc<Card>,
    /// The time limit of one operation.
    pub(super) timeout: Duration,
}

impl Client {
    /// Fetches an agent's card, and returns a client for the agent.
    ///
    /// It first tries the peer's URL as given. If that does not return a card, it tries the
    /// well-known path below that URL, and then the path that agents used before A2A 0.3.
    ///
    /// If the card's response says when it expires, it is read again before the first message after
    /// that time.
    ///
    /// # Errors
    ///
    /// Fails if the peer's URL or headers are invalid, if no card can be fetched, if the card
    /// offers no interface that this client supports, or if it lacks a signature that the peer
    /// [requires](Peer::verify_card_with).
    pub async fn connect(peer: impl Into<Peer>) -> Result<Self, Error> {
        let transport = Transport::connect(peer.into()).await?;
        Ok(Self {
            timeout: transport.peer.timeout,
            card: transport.cache.routes().card.clone(),
            transport: Arc::new(transport),
        })
    }

    /// Returns the agent's public card, as it was when the client connected.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// Returns a client that shares this one's connection, and shows the latest card.
    pub(super) fn with_latest_card(&self) -> Self {
        Self {
            card: self.transport.cache.routes().card.clone(),
            ..self.clone()
        }
    }

    pub(crate) fn peer(&self) -> &Peer {
        &self.transport.peer
    }

    /// Returns the binding in use.
    pub fn binding(&self) -> Binding {
        let (binding, _) = self.transport.protocol();
        binding
    }

    /// Returns the dialect in use. It changes if the agent refuses the one that its card suggested.
    pub fn dialect(&self) -> Dialect {
        let (_, dialect) = self.transport.protocol();
        dialect
    }

    /// Sends a message, and waits until its task has ended or needs input.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached, refuses the message, or does not finish in time. A
    /// task that ends as failed is not an error here: check its state.
    pub async fn send(&self, message: impl Into<Message>) -> Result<Sent, Error> {
        self.send_with(message, SendOptions::new()).await
    }

    /// Sends a message with options. It waits until the task has ended or needs input, unless
    /// [`SendOptions::return_immediately`] is set.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached, refuses the message, or does not finish in time.
    pub async fn send_with(
        &self,
        message: impl Into<Message>,
        options: SendOptions,
    ) -> Result<Sent, Error> {
        let sending = async {
            match self.send_once(&message.into(), &options).await? {
                StreamEvent::Task(task) if options.return_immediately => Ok(Sent::Task(task)),
                // A hybrid agent always returns at once, so the client has to do the waiting.
                StreamEvent::Task(task) => self.wait(task, |_| {}).await.map(Sent::Task),
                StreamEvent::Message(message) => Ok(Sent::Message(message)),
                _ => Err(Error::new("its reply is neither a task nor a message")),
            }
        };
        within(self.timeout, sending).await
    }

    /// Sends a message, and returns the agent's reply without polling.
    pub(super) async fn send_once(
        &self,
        message: &Message,
        options: &SendOptions,
    ) -> Result<StreamEvent, Error> {
        let call = message_call(Op::Send, message, options);
        let result = within(self.timeout, self.transport.call(call)).await?;
        deserialize(result, results::event).map_err(|error| error.redacted(&self.peer().vars))
    }

    /// Sends a message, and returns the stream of its task's events.
    ///
    /// The timeout applies to opening the stream, not to reading it.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached, refuses the message, or does not support streaming.
    pub async fn stream(&self, message: impl Into<Message>) -> Result<Events, Error> {
        self.stream_with(message, SendOptions::new()).await
    }

    /// Sends a message with options, and returns the stream of its task's events.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached, refuses the message, or does not support streaming.
    pub async fn stream_with(
        &self,
        message: impl Into<Message>,
        options: SendOptions,
    ) -> Result<Events, Error> {
        let call = message_call(Op::Stream, &message.into(), &options);
        within(self.timeout, self.transport.stream(call)).await
    }

    /// Returns the stream of events of a task that has not ended. The first event is the task in
    /// its current state.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached or refuses, as it does for an unknown or ended task.
    pub async fn subscribe(&self, task_id: &str) -> Result<Events, Error> {
        let call = Call::new(Op::Subscribe, json!({ "id": task_id }));
        within(self.timeout, self.transport.stream(call)).await
    }

    /// Fetches a task in its current state.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached, or does not know the task.
    pub async fn task(&self, id: &str) -> Result<Task, Error> {
        self.call(Op::Get, json!({ "id": id }), results::task).await
    }

    /// Fetches a task with only the latest `length` messages of its history.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached, or does not know the task.
    pub async fn task_with_history(&self, id: &str, length: usize) -> Result<Task, Error> {
        let params = json!({ "id": id, "historyLength": length });
        self.call(Op::Get, params, results::task).await
    }

    /// Fetches one page of this caller's tasks, latest first.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached or refuses. Only A2A 1.0 has this operation.
    pub async fn tasks(&self, options: ListOptions) -> Result<TaskList, Error> {
        self.call(Op::List, to_value(&options), no_upgrade).await
    }

    /// Cancels a task, and returns it.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached, does not know the task, or cannot cancel it.
    pub async fn cancel(&self, id: &str) -> Result<Task, Error> {
        self.call(Op::Cancel, json!({ "id": id }), results::task)
            .await
    }

    /// Registers a webhook to which the agent pushes a task's events. Returns the webhook with its
    /// id.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached, does not know the task, or refuses the webhook.
    pub async fn set_webhook(&self, task_id: &str, webhook: Webhook) -> Result<Webhook, Error> {
        let params = to_value(&Webhook {
            task_id: task_id.into(),
            ..webhook
        });
        self.call(Op::SetWebhook, params, from_legacy::webhook)
            .await
    }

    /// Fetches one of a task's webhooks.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached, or does not know the task or the webhook.
    pub async fn webhook(&self, task_id: &str, id: &str) -> Result<Webhook, Error> {
        let params = json!({ "taskId": task_id, "id": id });
        self.call(Op::GetWebhook, params, from_legacy::webhook)
            .await
    }

    /// Fetches all of a task's webhooks, from every page.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached, does not know the task, or has more than 100 pages.
    pub async fn webhooks(&self, task_id: &str) -> Result<Vec<Webhook>, Error> {
        let mut webhooks = Vec::new();
        let mut params = json!({ "taskId": task_id });
        for _ in 0..MAX_WEBHOOK_PAGES {
            let page: Value = self
                .call(Op::ListWebhooks, params.clone(), no_upgrade)
                .await?;

            // A2A 0.3 returns a bare array.
            if let Some(configs) = page.as_array().or(page["configs"].as_array()) {
                for config in configs {
                    webhooks.push(deserialize(config.clone(), from_legacy::webhook)?);
                }
            }

            match page["nextPageToken"].as_str() {
                None | Some("") => return Ok(webhooks),
                Some(token) => params["pageToken"] = token.into(),
            }
        }
        Err(Error::new("its list of webhooks does not end"))
    }

    /// Deletes one of a task's webhooks.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached or refuses.
    pub async fn delete_webhook(&self, task_id: &str, id: &str) -> Result<(), Error> {
        let params = json!({ "taskId": task_id, "id": id });
        self.call_raw(Op::DeleteWebhook, params).await?;
        Ok(())
    }

    /// Fetches the card that the agent shows to an authenticated caller.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be reached, refuses the caller, or has no valid extended card.
    /// That card needs a signature if the public one does.
    pub async fn extended_card(&self) -> Result<Card, Error> {
        let json = self.call_raw(Op::ExtendedCard, json!({})).await?;
        let card = Card::from_json(json).map_err(Error::new)?;
        verified(&self.transport.cache.verifier, self.peer(), card).await
    }

    async fn call_raw(&self, op: Op, params: Value) -> Result<Value, Error> {
        within(self.timeout, self.transport.call(Call::new(op, params))).await
    }

    /// Runs an operation. `upgrade` rewrites a result in an older dialect to A2A 1.0.
    async fn call<T: DeserializeOwned>(
        &self,
        op: Op,
        params: Value,
        upgrade: fn(&mut Value),
    ) -> Result<T, Error> {
        let result = self.call_raw(op, params).await?;
        deserialize(result, upgrade).map_err(|error| error.redacted(&self.transport.peer.vars))
    }

    /// The pauses between the polls of a task. They are short at first, and grow to the peer's
    /// `poll_every`.
    pub(crate) fn poll_backoff(&self) -> Backoff {
        Backoff::new(FIRST_POLL_DELAY, self.peer().poll_every)
    }

    /// Polls until the task has ended or needs input.
    pub(super) async fn wait(&self, task: Task, on_poll: impl FnMut(&Task)) -> Result<Task, Error> {
        self.poll_until(task, |task| task.state().is_settled(), on_poll)
            .await
    }

    pub(super) async fn poll_until(
        &self,
        mut task: Task,
        is_reached: impl Fn(&Task) -> bool,
        mut on_poll: impl FnMut(&Task),
    ) -> Result<Task, Error> {
        let backoff = self.poll_backoff();
        let mut polls = 0u32;
        let mut retries = 0;
        while !is_reached(&task) {
            polls = polls.saturating_add(1);
            tokio::time::sleep(backoff.after(polls)).await;

            match self.task(&task.id).await {
                Ok(latest) => {
                    task = latest;
                    retries = 0;
                }
                Err(error) if error.is_transient() && retries < MAX_POLL_RETRIES => retries += 1,
                Err(error) => return Err(error),
            }
            on_poll(&task);
        }
        Ok(task)
    }
}

fn message_call(op: Op, message: &Message, options: &SendOptions) -> Call {
    Call {
        op,
        params: options.params(message),
        extensions: options.extensions.clone(),
    }
}

/// Leaves a result as it is.
fn no_upgrade(_: &mut Value) {}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client")
            .field("agent", &self.card().name())
            .field("binding", &self.binding())
            .field("dialect", &self.dialect())
            .finish()
    }
}
