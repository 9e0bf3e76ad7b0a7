//! One run: its options, and the three ways to take its result.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt as _, StreamExt as _};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::drive::drive;
use super::typed::Wanted;
use super::{Checkpoint, Client, Event, Failure, Message, Meter, Pending, RunError, RunResult, Status};
use crate::auth::Caller;
use crate::store::Scope;
use crate::tool::{Answer, Context};
use crate::toolkit::Toolkit;

/// A run that has not begun. Await it, [`stream`](Self::stream) it, or ask for a [`typed`](Self::typed) answer.
///
/// Dropping it midway cancels the request and the running tools.
#[must_use = "a run does nothing until it is awaited"]
pub struct Run<'a> {
    plan: Plan,
    start: Start,
    on_text: Option<Box<OnText<'a>>>,
}

type OnText<'a> = dyn FnMut(&str) + Send + 'a;

pub(super) enum Start {
    Prompt { id: Option<String>, prompt: Message },
    Resume(Pending, Answer),
}

pub(super) struct Plan {
    pub(super) client: Client,
    pub(super) toolkit: Toolkit,
    pub(super) history: Vec<Message>,
    pub(super) caller: Caller,
    pub(super) scope: Option<Scope>,
    pub(super) attended: bool,
    pub(super) cancellation: CancellationToken,
    pub(super) events: Option<mpsc::Sender<Event>>,
    pub(super) wanted: Option<Wanted>,
    /// That of a run which was cut off, and which this one continues.
    pub(super) after: Option<Checkpoint>,
    /// That of the run which has delegated to this one.
    pub(super) parent: Option<Arc<Meter>>,
    pub(super) on_checkpoint: Option<Box<OnCheckpoint>>,
}

type OnCheckpoint = dyn Fn(Checkpoint) -> BoxFuture<'static, ()> + Send + Sync;

impl<'a> Run<'a> {
    pub(super) fn new(client: &Client, toolkit: &Toolkit, start: Start) -> Self {
        let plan = Plan {
            client: client.clone(),
            toolkit: toolkit.searchable(&client.search).and_hooks(&client.tool_hooks),
            history: Vec::new(),
            caller: Caller::default(),
            scope: None,
            attended: client.wait_for.is_some() || toolkit.settings().abilities.form,
            cancellation: CancellationToken::new(),
            events: None,
            wanted: None,
            after: None,
            parent: None,
            on_checkpoint: None,
        };
        Self { plan, start, on_text: None }
    }

    /// Starts from these messages. A conversation that has messages already keeps its own.
    pub fn history(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.plan.history = messages.into_iter().collect();
        self
    }

    /// Says who is asking. Tools see the caller, and each caller has their own conversations.
    pub fn caller(mut self, caller: Caller) -> Self {
        self.plan.caller = caller;
        self
    }

    /// Lets `token` stop the run, which then ends as incomplete with a whole transcript.
    pub fn cancellation(mut self, token: CancellationToken) -> Self {
        self.plan.cancellation = token;
        self
    }

    /// Passes each piece of the model's text to `callback` as it arrives.
    pub fn on_text<'b>(self, callback: impl FnMut(&str) + Send + 'b) -> Run<'b> {
        Run { plan: self.plan, start: self.start, on_text: Some(Box::new(callback)) }
    }

    /// Says that a pending run will be resumed, so MCP servers may ask questions with no `wait_for`.
    pub fn attended(mut self) -> Self {
        self.plan.attended = true;
        self
    }

    pub(crate) fn in_scope(mut self, scope: Scope) -> Self {
        self.plan.scope = Some(scope);
        self
    }

    /// Makes it part of the call `cx`, with that call's caller, and within the budgets of the run that made it.
    pub(crate) fn within(mut self, cx: &Context, parent: Option<Arc<Meter>>) -> Self {
        (self.plan.parent, self.plan.attended) = (parent, cx.audience.abilities.form);
        self.caller(cx.caller().clone()).cancellation(cx.cancellation().clone())
    }

    pub(crate) fn after(mut self, checkpoint: Option<Checkpoint>) -> Self {
        self.plan.after = checkpoint;
        self
    }

    pub(crate) fn with_checkpoints(
        mut self,
        keep: impl Fn(Checkpoint) -> BoxFuture<'static, ()> + Send + Sync + 'static,
    ) -> Self {
        self.plan.on_checkpoint = Some(Box::new(keep));
        self
    }

    /// Each step as it happens. The run advances only while the stream is read.
    pub fn stream(mut self) -> BoxStream<'a, Result<Event, RunError>> {
        let (events, mut inbox) = mpsc::channel(1);
        self.plan.events = Some(events);
        let (mut running, mut last, mut on_text) = (Some(Box::pin(drive(self.plan, self.start))), None, self.on_text);
        let steps = stream::poll_fn(move |cx| {
            if inbox.is_empty()
                && let Some(std::task::Poll::Ready(result)) = running.as_mut().map(|running| running.poll_unpin(cx))
            {
                // Dropping the run closes the channel, after the events that are in it.
                (running, last) = (None, Some(result.map(|result| Event::Done(Box::new(result)))));
            }
            inbox.poll_recv(cx).map(|event| event.map(Ok).or_else(|| last.take()))
        });
        let steps = steps.inspect(move |step| {
            if let (Ok(Event::Text(text)), Some(callback)) = (step, &mut on_text) {
                callback(text);
            }
        });
        steps.boxed()
    }

    /// Has the model answer with JSON that is a `T`. It is told what was wrong, and may try twice more.
    pub async fn typed<T: DeserializeOwned + JsonSchema>(mut self) -> Result<(T, RunResult), RunError> {
        let wanted = Wanted::of::<T>();
        self.plan.wanted = Some(wanted.clone());
        let result = self.await?;
        match (&result.status, wanted.read(&result.text)) {
            (Status::Done, Ok(value)) => Ok((value, result)),
            (Status::Done, Err(cause)) => Err(RunError { failure: Failure::Unfit(cause), messages: result.messages }),
            _ => Err(RunError { messages: result.messages.clone(), failure: Failure::Unfinished(Box::new(result)) }),
        }
    }
}

impl<'a> IntoFuture for Run<'a> {
    type Output = Result<RunResult, RunError>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        if self.on_text.is_none() {
            return Box::pin(drive(self.plan, self.start));
        }
        Box::pin(async move {
            let mut steps = pin!(self.stream());
            while let Some(step) = steps.next().await {
                if let Event::Done(result) = step? {
                    return Ok(*result);
                }
            }
            unreachable!("a stream ends with its result or its error")
        })
    }
}

impl std::fmt::Debug for Run<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run").field("caller", &self.plan.caller).finish_non_exhaustive()
    }
}
