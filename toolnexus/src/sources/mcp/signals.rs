//! What a server sends about a request before its reply, and the queue in which that waits.

use serde_json::Value;
use tokio::sync::mpsc;

use crate::support::budget::Account;
use crate::support::memory::{self, Queued};
use crate::tool::{Progress, Request};

/// How many signals may wait for one request. Further ones are not delivered.
const MAX_QUEUED_SIGNALS: usize = 256;

/// Something that happens to a request before its reply.
///
/// The contents are boxed because each request's channel allocates 32 slots up front.
pub(super) enum Signal {
    Progress(Box<Progress>),
    /// The parameters of a log message.
    Log(Box<Value>),
    Question(Box<ServerQuestion>),
    /// The server has asked a question that may be this call's, and nobody was asked.
    UnroutedQuestion,
    /// The call waits for an approval on the server, and goes on there as the task with this id.
    WaitingTask(Box<str>),
}

/// A request that a legacy server sends in the middle of a call.
pub(super) struct ServerQuestion {
    /// The JSON-RPC id to reply to.
    pub(super) id: Value,
    pub(super) request: Request,
}

/// The queue of one request's signals, which count against the memory of its caller.
#[derive(Clone)]
pub(super) struct Signals {
    sender: mpsc::Sender<Queued<Signal>>,
    account: Option<Account>,
}

impl Signals {
    /// Creates the queue for a request of the current [scope](memory).
    pub(super) fn new() -> (Self, mpsc::Receiver<Queued<Signal>>) {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_SIGNALS);
        let account = memory::account();
        (Self { sender, account }, receiver)
    }

    /// Queues a signal that takes `bytes` of memory, and returns whether there was room.
    pub(super) fn send(&self, signal: Signal, bytes: usize) -> bool {
        let reserve = |account: Account| account.try_reserve(bytes);
        let Ok(reservation) = self.account.clone().map(reserve).transpose() else {
            return false;
        };
        self.sender
            .try_send(Queued::new(signal, reservation))
            .is_ok()
    }
}
