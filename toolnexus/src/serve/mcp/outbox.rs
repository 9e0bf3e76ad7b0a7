//! The queue of messages that wait for one client, which count against its caller's memory.

use tokio::sync::mpsc;
use tokio::sync::mpsc::error::SendError;

use crate::support::budget::Account;
use crate::support::memory::Queued;

/// The receiving end of an [`Outbox`].
pub(super) type Inbox = mpsc::Receiver<Queued<String>>;

#[derive(Clone)]
pub(super) struct Outbox {
    sender: mpsc::Sender<Queued<String>>,
    account: Account,
}

impl Outbox {
    /// Creates a queue of `capacity` messages.
    pub(super) fn new(capacity: usize, account: Account) -> (Self, Inbox) {
        let (sender, inbox) = mpsc::channel(capacity.max(1));
        (Self { sender, account }, inbox)
    }

    /// Queues a message that must arrive, and waits if the queue is full. Fails if the client has
    /// gone.
    pub(super) async fn send(&self, message: String) -> Result<(), SendError<Queued<String>>> {
        let reservation = self.account.clone().overdraw(message.capacity());
        self.sender
            .send(Queued::new(message, Some(reservation)))
            .await
    }

    /// Returns a function that queues a notification, and drops it if the client is too far behind
    /// or there is no memory for it. So a slow client cannot block a tool.
    ///
    /// It holds the queue weakly, so that a tool that keeps its context cannot keep a response
    /// open.
    pub(super) fn notifier(&self) -> impl Fn(String) + Send + Sync + use<> {
        let sender = self.sender.downgrade();
        let account = self.account.clone();
        move |message| {
            if let Some(sender) = sender.upgrade()
                && let Ok(reservation) = account.clone().try_reserve(message.capacity())
            {
                let _ = sender.try_send(Queued::new(message, Some(reservation)));
            }
        }
    }
}
