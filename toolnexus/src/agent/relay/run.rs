//! One run of a relayed task: sends the caller's message, and follows the peer's task.

use std::pin::pin;

use futures_util::TryStreamExt as _;
use tokio::time::timeout;

use super::mirror::{Mirror, Settled, without_references};
use super::redaction::Redactor;
use super::retries::Retries;
use crate::sources::a2a::{
    CANCEL_TIMEOUT, CancelOnDrop, Client, Error, Opened, SendOptions, ServedPeer, forbidden_request,
};
use crate::support::ids::{fingerprint, new_id};
use crate::tasks::model::Watch;
use crate::tasks::runtime::{Reply, ShownWait, TaskContext};
use crate::tool::journal::{Ending, RelayedTask, RemoteWork, StatusMark, Waits};
use crate::tool::{Request, RequestKind};
use crate::wire::a2a::{Kind, Message, Role, StreamEvent, Task, TaskState};

/// The name under which the peer's task is in the journal.
const WORK_KEY: &str = "relay";
const MESSAGE_ID_BYTES: usize = 16;
const UNKNOWN_OUTCOME: &str = "may or may not have got the message, since this server stopped \
    while it was on its way; it is not sent again";

pub(super) struct Relay<'a> {
    task: &'a TaskContext,
    client: Client,
    remote: RelayedTask,
}

/// Why a run ends before the peer's task has settled.
enum Halt {
    /// Our task is being stopped.
    Stopped,
    /// The text continues a sentence that starts with the agent's name.
    Failed(String),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(format!("failed: {error}"))
    }
}

impl<'a> Relay<'a> {
    pub(super) async fn run(peer: &ServedPeer, task: &'a TaskContext) -> Ending<Reply> {
        let earlier = match task.journal.open_poll(WORK_KEY) {
            Some(RemoteWork::Relayed(remote)) => Some(remote),
            _ => None,
        };
        // After a restart the peer's card may not have been read yet.
        let connected = tokio::select! {
            biased;
            connected = peer.connected(peer.timeout) => connected,
            () = task.stopped() => peer.connected(CANCEL_TIMEOUT).await,
        };

        let result = match connected {
            Ok(client) => {
                let mut relay = Self {
                    task,
                    client,
                    remote: earlier.clone().unwrap_or_default(),
                };
                let result = relay.relay(earlier.is_some()).await;
                if result.is_err() {
                    relay.cancel().await;
                }
                result
            }
            Err(error) => Err(error.into()),
        };

        let ending = result.unwrap_or_else(|halt| {
            Ending::Failed(match halt {
                Halt::Stopped => "the task was stopped".into(),
                Halt::Failed(what) => {
                    let what = Redactor::of(task).error(what);
                    format!("the agent `{}` {what}", peer.path).into()
                }
            })
        });
        if !matches!(ending, Ending::Waiting(_)) {
            task.journal.take_remote_work(WORK_KEY);
        }
        ending
    }

    async fn relay(&mut self, has_run: bool) -> Result<Ending<Reply>, Halt> {
        let task = self.task;
        let mut opened = None;
        if !has_run {
            match self.begin().await? {
                Ok(Opened {
                    first: StreamEvent::Message(message),
                    ..
                }) => {
                    let message = Redactor::of(task).message(without_references(message));
                    return Ok(Ending::Done(message.into()));
                }
                Ok(reply) => opened = Some(reply),
                Err(error) => return refusal(error, &Redactor::of(task)).map(Ending::Done),
            }
        }
        let Some(task_id) = self.remote.task_id.clone() else {
            return Err(Halt::Failed(UNKNOWN_OUTCOME.to_owned()));
        };

        // A task in memory ends with this process, and then nobody would cancel the peer's.
        let guard = (!task.outlives_run()).then(|| CancelOnDrop::new(&self.client, &task_id));
        let result = tokio::select! {
            biased;
            () = task.stopped() => Err(Halt::Stopped),
            result = self.continue_task(&task_id, opened) => result,
        };
        if let Some(guard) = guard {
            guard.disarm();
        }
        result
    }

    /// Sends the first message, and records the peer's task. The inner error is the peer's.
    async fn begin(&mut self) -> Result<Result<Opened, Error>, Halt> {
        let task = self.task;
        // From here on a cancellation waits for this run, and a crash does not repeat the message.
        self.record().await;

        let message = self.outgoing(task.message(), 0).await;
        let result = {
            let mut sending = pin!(self.client.begin(message, self.options(), task));
            tokio::select! {
                biased;
                result = &mut sending => result,
                // The reply has the id of the task to cancel.
                () = task.stopped() => {
                    timeout(CANCEL_TIMEOUT, sending).await.map_err(|_| Halt::Stopped)?
                }
            }
        };

        if let Ok(opened) = &result
            && let Some(task_id) = opened.task_id()
        {
            self.remote.task_id = Some(task_id.to_owned());
            opened.context_id().clone_into(&mut self.remote.context_id);
            self.record().await;
            if let Some(ids) = task.peer_ids_of(task.id()) {
                ids.remember(&self.task_key(), task_id).await;
            }
        }
        Ok(result)
    }

    /// Sends the caller's answer if there is one, and mirrors the peer's task until it settles.
    async fn continue_task(
        &mut self,
        task_id: &str,
        mut opened: Option<Opened>,
    ) -> Result<Ending<Reply>, Halt> {
        // A later pass of a run would find too little in the record that the run began with.
        let reading = self.task.read_task(self.task.id()).await;
        let Ok(Some(ours)) = reading else {
            if self.task.outlives_run() {
                // Another process may have more luck, so the peer's task must not be cancelled.
                self.task.abandon();
                std::future::pending::<()>().await;
            }
            return Err(Halt::Failed("has a task that cannot be read here".into()));
        };
        let history_length = ours.history.len();

        if let Some((mark, position)) = self.remote.question.take() {
            if let Some(answer) = ours.history.get(position) {
                let mut answer = self.outgoing(answer, position).await.in_task(task_id);
                answer.context_id =
                    Some(self.remote.context_id.clone()).filter(|id| !id.is_empty());
                opened = self.answer(task_id, &answer, &mark).await?;
            }
            self.record().await;
        }

        let mirror = Mirror::new(self.task, ours, self.client.peer().message_bytes);
        let settled = self.follow(task_id, opened, mirror).await?;
        if settled.status.state.is_waiting() {
            return self.wait(task_id, settled, history_length).await;
        }
        let Settled { status, metadata } = settled;
        let message = status.message.map(|it| Redactor::of(self.task).message(it));
        let reply = Reply::relayed(status.state, message, metadata);
        Ok(Ending::Done(reply))
    }

    /// Sends an answer, unless the peer's task has gone on or has it already. Returns the peer's
    /// reply, if it has given one.
    async fn answer(
        &self,
        task_id: &str,
        answer: &Message,
        mark: &StatusMark,
    ) -> Result<Option<Opened>, Halt> {
        let has_answer = |task: &Task| {
            let mut history = task.history.iter();
            history.any(|message| message.message_id == answer.message_id)
        };
        let mut retries = Retries::new(&self.client);
        loop {
            let error = match self.client.task(task_id).await {
                Ok(task) if mark.is_left_by(&task) || has_answer(&task) => {
                    return Ok(Some(Opened::of(task)));
                }
                Err(error) if error.is_transient() => error,
                _ => match self.client.open(answer, self.options()).await {
                    Ok(opened) => return Ok(Some(opened)),
                    Err(error) => error,
                },
            };
            if error.is_refusal() {
                // The peer's task is still there, so the caller is asked again.
                let note = format!("the answer was refused: {error}");
                let note = Message::agent(Redactor::of(self.task).error(note));
                self.task.relay_status(Some(note), None).await;
                return Ok(None);
            }
            retries.after(error).await?;
        }
    }

    /// Mirrors the peer's task until it has ended or waits. Whenever there is no stream, or it
    /// breaks or falls silent, the task is fetched again.
    async fn follow(
        &self,
        task_id: &str,
        mut opened: Option<Opened>,
        mut mirror: Mirror<'_>,
    ) -> Result<Settled, Halt> {
        let too_large = |cause| Halt::Failed(format!("failed: {cause}"));
        let mut retries = Retries::new(&self.client);
        loop {
            let Opened { first, mut rest } = match opened.take() {
                Some(opened) => opened,
                None => match self.client.rejoin(task_id).await {
                    Ok(opened) => opened,
                    Err(error) => {
                        retries.after(error).await?;
                        continue;
                    }
                },
            };

            let mut next = Some(first);
            while let Some(event) = next.take() {
                if let Some(settled) = mirror.apply(event).await.map_err(too_large)? {
                    return Ok(settled);
                }
                if let Some(events) = &mut rest
                    && let Ok(Ok(event)) =
                        timeout(self.client.peer().timeout, events.try_next()).await
                {
                    next = event;
                }
            }
            drop(rest);
            retries.after_reply().await;
        }
    }

    /// Makes our task wait with the status of the peer's. Our history has `history_length` messages
    /// before that status.
    async fn wait(
        &mut self,
        task_id: &str,
        Settled { status, metadata }: Settled,
        history_length: usize,
    ) -> Result<Ending<Reply>, Halt> {
        let mut waiting = Task::new(String::new(), String::new(), status.state);
        waiting.status = status;
        let asked = waiting.question();
        if let Some(what) = asked.as_ref().and_then(forbidden_request) {
            return Err(Halt::Failed(what));
        }

        // The peer would take a decision as ours, whoever of our callers made it. So an approval by
        // someone else takes no answer here. Any other answer is for the peer to judge.
        let approval = asked.clone().and_then(|it| it.into_remote_approval(None));
        let mut request = approval.unwrap_or_else(|| {
            let mut request = Request::new(RequestKind::Question, "");
            request.id = asked.map_or_else(new_id, |asked| asked.id);
            request
        });
        request.attempt = self.task.journal.answers(request.id()).len();

        let status = waiting.status;
        let mark = StatusMark::of(&status);
        self.remote.question = Some((mark.clone(), history_length + 1));
        self.record().await;

        let watch = (status.state == TaskState::AuthRequired).then(|| Watch {
            task_id: task_id.to_owned(),
            mark,
            since: self.task.journal.log().clock().now(),
            interval: self.client.peer().poll_every,
        });
        let no_message = || Message::agent(format!("The task is {}.", status.state));
        self.task.show_wait(ShownWait {
            state: status.state,
            message: Redactor::of(self.task).message(status.message.unwrap_or_else(no_message)),
            metadata,
            watch,
        });
        Ok(Ending::Waiting(Waits::for_answer(request)))
    }

    /// Returns the message at `position` in our task's history, as it is sent to the peer.
    async fn outgoing(&self, message: &Message, position: usize) -> Message {
        let mut reference_task_ids = Vec::new();
        for id in message.references() {
            if let Some(ids) = self.task.peer_ids_of(id)
                && let Ok(Some(remote_id)) = ids.get(&self.task_key()).await
            {
                reference_task_ids.push(remote_id);
            }
        }
        // A peer takes two messages with one id for the same, even if two callers have sent them.
        let position = position.to_string();
        let name = [self.task.id().as_bytes(), position.as_bytes()];
        Message {
            message_id: fingerprint(&name, MESSAGE_ID_BYTES),
            context_id: None,
            task_id: None,
            role: Role::User,
            reference_task_ids,
            ..message.clone()
        }
    }

    fn options(&self) -> SendOptions {
        let mut options = SendOptions::new().accept(self.task.accepted_output_modes());
        options.metadata = self.task.metadata().clone();
        options.extensions = self.task.extensions().to_vec();
        options
    }

    fn task_key(&self) -> String {
        self.client.peer().key_of("task", self.task.caller())
    }

    /// Stores what is known of the peer's task.
    async fn record(&self) {
        let work = RemoteWork::Relayed(self.remote.clone());
        self.task.leave_remote(WORK_KEY, work);
        self.task.journal.commit().await;
    }

    /// Cancels the peer's task, if there is one. Ours ends whether or not that succeeds.
    async fn cancel(&self) {
        let Some(task_id) = &self.remote.task_id else {
            return;
        };
        let cause = match timeout(CANCEL_TIMEOUT, self.client.cancel(task_id)).await {
            Ok(Ok(_)) => return,
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it did not answer within {CANCEL_TIMEOUT:?}"),
        };
        let id = self.task.id();
        tracing::warn!("the peer's task behind the task {id} was not cancelled: {cause}");
    }
}

/// Returns the reply for a first message that the peer has refused as it would any such message.
fn refusal(error: Error, redactor: &Redactor) -> Result<Reply, Halt> {
    if error.is_any_of(&[Kind::InvalidParams]) {
        Ok(Reply::invalid(redactor.error(error.to_string())))
    } else if error.is_any_of(&[Kind::ContentType]) {
        Ok(Reply::unsupported_content(
            redactor.error(error.to_string()),
        ))
    } else {
        Err(error.into())
    }
}
