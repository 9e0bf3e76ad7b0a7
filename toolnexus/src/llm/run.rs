//! One run: its options, and the three ways to take its result.

use std::pin::pin;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt as _, StreamExt as _};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::input::Beginning;
use super::nested::{Parent, drive_within};
use super::plan::Plan;
use super::standalone::drive_alone;
use super::store::Key;
use super::typed::Wanted;
use super::{Client, Event, Failure, Message, Meter, Pending, RunError, RunResult, Status};
use crate::auth::{Caller, Scope};
use crate::tool::{Answer, Context};
use crate::toolkit::Toolkit;

/// A run that has not begun. Await it, [`stream`](Self::stream) it, or ask for a
/// [`typed`](Self::typed) answer.
///
/// Dropping it midway cancels the request and the running tools.
#[must_use = "a run does nothing until it is awaited"]
pub struct Run<'a> {
    plan: Plan,
    start: Start,
    history: Vec<Message>,
    scope: Option<Scope>,
    /// The call that it is part of.
    parent: Option<Parent>,
    /// The handler whose toolkit it was given.
    handler: Option<Context>,
    on_text: Option<Box<OnText<'a>>>,
}

type OnText<'a> = dyn FnMut(&str) + Send + 'a;

pub(super) enum Start {
    Prompt {
        id: Option<String>,
        prompt: Message,
    },
    /// With no answer, the run is given up.
    Resume(Pending, Option<Answer>),
}

impl<'a> Run<'a> {
    pub(super) fn new(client: &Client, toolkit: &Toolkit, start: Start) -> Self {
        let plan = Plan {
            client: client.clone(),
            toolkit: toolkit
                .without_task()
                .searchable(&client.search)
                .and_hooks(&client.tool_hooks),
            caller: Caller::default(),
            attended: client.wait_for.is_some() || toolkit.settings().capabilities.form,
            cancellation: CancellationToken::new(),
            events: None,
            wanted: None,
            budget: None,
        };
        let handler = toolkit.task().cloned();
        let run = Self {
            plan,
            start,
            history: Vec::new(),
            scope: None,
            parent: None,
            handler,
            on_text: None,
        };
        match toolkit.task().filter(|task| task.journal.is_durable()) {
            Some(task) => run.part_of(task),
            None => run,
        }
    }

    /// Starts from these messages. A conversation that has messages already keeps its own.
    pub fn history(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.history = messages.into_iter().collect();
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
        let Self {
            plan,
            start,
            history,
            scope,
            parent,
            handler,
            ..
        } = self;
        Run {
            plan,
            start,
            history,
            scope,
            parent,
            handler,
            on_text: Some(Box::new(callback)),
        }
    }

    /// Says that a pending run will be resumed, so MCP servers may ask questions with no
    /// `wait_for`.
    pub fn attended(mut self) -> Self {
        self.plan.attended = true;
        self
    }

    /// Makes it part of the tool or the handler that has the context `cx`, and runs it as that
    /// call's caller.
    ///
    /// A question of one of its tools then suspends that call, and the run is never
    /// [pending](Status::Pending). When the call is replayed, the run gives the same result, pays
    /// for no finished turn again and emits no event for one. Its prompt must be the same on each
    /// replay.
    ///
    /// A run over [`TaskContext::toolkit`](crate::TaskContext::toolkit) is part of its task without
    /// this if the agent is durable, or if the run is [`typed`](Self::typed). A run that
    /// [resumes](Client::resume) a `Pending` keeps the journal of that `Pending`, and takes only
    /// the caller from `cx`.
    ///
    /// ```
    /// use toolnexus::{Client, TaskContext, ToolError};
    ///
    /// async fn triage(client: &Client, task: TaskContext) -> Result<String, ToolError> {
    ///     let result = client.run(task.text(), task.toolkit()).part_of(&task).await?;
    ///     task.approval(format!("Send this reply?\n{}", result.text)).await?;
    ///     Ok(result.text)
    /// }
    /// ```
    pub fn part_of(mut self, cx: &Context) -> Self {
        self.plan.budget = Meter::of(cx);
        self.plan.attended = cx.requester.capabilities.form || self.plan.client.wait_for.is_some();
        self.parent = Some(Parent {
            cx: cx.clone(),
            checkpoint: None,
        });
        self.caller(cx.caller().clone())
    }

    /// Has a run that is part of a task go on from where format version 1 had left it.
    pub(crate) fn after_checkpoint(mut self, checkpoint: Option<&Value>) -> Self {
        if let Some(parent) = &mut self.parent {
            parent.checkpoint = checkpoint.cloned();
        }
        self
    }

    pub(crate) fn in_scope(mut self, scope: Scope) -> Self {
        self.scope = Some(scope);
        self
    }

    fn begin(self) -> BoxFuture<'static, Result<RunResult, RunError>> {
        let Self {
            plan,
            start,
            history,
            scope,
            parent,
            ..
        } = self;
        match start {
            Start::Resume(pending, answer) => {
                let (beginning, entries) = pending.reopen(answer);
                Box::pin(drive_alone(plan, beginning, entries))
            }
            Start::Prompt { id, prompt } => {
                let conversation = id.map(|id| Key {
                    scope: scope.unwrap_or_else(|| Scope::new(&plan.caller, None, "")),
                    id,
                });
                let beginning = Beginning {
                    conversation,
                    history,
                    prompt: Some(prompt),
                    resumed: None,
                };
                match parent {
                    Some(parent) => Box::pin(drive_within(parent, plan, beginning)),
                    None => Box::pin(drive_alone(plan, beginning, Vec::new())),
                }
            }
        }
    }

    /// Each step as it happens. The run advances only while the stream is read.
    pub fn stream(mut self) -> BoxStream<'a, Result<Event, RunError>> {
        let (events, mut inbox) = mpsc::channel(1);
        self.plan.events = Some(events);
        let mut on_text = self.on_text.take();
        let mut running = Some(self.begin());
        let mut last = None;
        let steps = stream::poll_fn(move |cx| {
            if inbox.is_empty()
                && let Some(std::task::Poll::Ready(result)) =
                    running.as_mut().map(|running| running.poll_unpin(cx))
            {
                running = None;
                last = Some(result.map(|result| Event::Done(Box::new(result))));
                // The events that are in the channel still come first.
                inbox.close();
            }
            inbox
                .poll_recv(cx)
                .map(|event| event.map(Ok).or_else(|| last.take()))
        });
        let steps = steps.inspect(move |step| {
            if let (Ok(Event::Text(text)), Some(callback)) = (step, &mut on_text) {
                callback(text);
            }
        });
        steps.boxed()
    }

    /// Has the model answer with JSON that is a `T`. It is told what was wrong, and may try twice
    /// more.
    pub async fn typed<T: DeserializeOwned + JsonSchema>(
        mut self,
    ) -> Result<(T, RunResult), RunError> {
        let wanted = Wanted::of::<T>();
        self.plan.wanted = Some(wanted.clone());
        // A pending run has no value, so within a handler its question can only be the task's.
        if let Some(cx) = self.handler.take().filter(|_| self.parent.is_none()) {
            self.plan.attended |= cx.requester.capabilities.form;
            self.parent = Some(Parent {
                cx,
                checkpoint: None,
            });
        }
        let result = self.await?;
        match (&result.status, wanted.read(&result.text)) {
            (Status::Done, Ok(value)) => Ok((value, result)),
            (Status::Done, Err(cause)) => Err(RunError {
                failure: Failure::Unfit(cause),
                messages: result.messages,
            }),
            _ => Err(RunError {
                messages: result.messages.clone(),
                failure: Failure::Unfinished(Box::new(result)),
            }),
        }
    }
}

impl<'a> IntoFuture for Run<'a> {
    type Output = Result<RunResult, RunError>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        if self.on_text.is_none() {
            return self.begin();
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
        f.debug_struct("Run")
            .field("caller", &self.plan.caller)
            .finish_non_exhaustive()
    }
}
