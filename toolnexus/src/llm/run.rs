//! The builder of one run, which can be awaited, streamed or parsed into a type.

use std::pin::pin;
use std::task::Poll;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt as _, StreamExt as _};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::input::RunInput;
use super::nested::{Parent, run_nested};
use super::plan::Plan;
use super::standalone::run_standalone;
use super::store::Key;
use super::typed::AnswerSchema;
use super::{Client, Event, Failure, Message, Meter, Pending, RunError, RunResult, Status};
use crate::auth::{Caller, Scope};
use crate::tool::{Answer, Context, OnOutput};
use crate::toolkit::Toolkit;

/// A run that has not started yet. Await it, [`stream`](Self::stream) it, or ask for a
/// [`typed`](Self::typed) answer.
///
/// Dropping it midway cancels the request to the model and the running tools.
///
/// # Errors
///
/// Awaiting a run gives a [`RunError`] for any of the causes in [`Failure`]. Reaching a limit and
/// waiting for a person are not errors: see [`RunResult::status`].
#[must_use = "a run does nothing until it is awaited"]
pub struct Run<'a> {
    plan: Plan,
    start: Start,
    history: Vec<Message>,
    /// The scope of the conversation, if it is not the caller's default one.
    scope: Option<Scope>,
    /// The call that the run is part of, if any.
    parent: Option<Parent>,
    /// The context of the task handler whose toolkit the run was given, if any.
    handler: Option<Context>,
    on_text: Option<Box<OnText<'a>>>,
}

type OnText<'a> = dyn FnMut(&str) + Send + 'a;

/// What starts a run.
pub(super) enum Start {
    /// A new prompt, in the conversation `id` if there is one.
    Prompt { id: Option<String>, prompt: Message },
    /// The answer to a pending run. With no answer, the run is cancelled.
    Resume(Pending, Option<Answer>),
}

impl<'a> Run<'a> {
    pub(super) fn new(client: &Client, toolkit: &Toolkit, start: Start) -> Self {
        let plan = Plan {
            client: client.clone(),
            toolkit: toolkit
                .without_task()
                .searchable(&client.search, client.has_code_mode)
                .and_hooks(&client.tool_hooks),
            caller: Caller::default(),
            is_attended: client.wait_for.is_some() || toolkit.settings().capabilities.form,
            cancellation: CancellationToken::new(),
            events: None,
            answer_schema: None,
            parent_meter: None,
            outer: toolkit.task().cloned(),
            on_output: None,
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

        match toolkit.task() {
            Some(task) if task.journal.is_durable() => run.part_of(task),
            _ => run,
        }
    }

    /// Sets the messages that come before the prompt. They are ignored if the conversation already
    /// has stored messages.
    pub fn history(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.history = messages.into_iter().collect();
        self
    }

    /// Sets who is asking, which is the anonymous caller by default. Tools see the caller, and each
    /// caller has their own conversations.
    pub fn caller(mut self, caller: Caller) -> Self {
        self.plan.caller = caller;
        self
    }

    /// Lets `token` cancel the run. The run then ends as [incomplete](Status::Incomplete), with a
    /// transcript in which every call has a result.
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

    /// Declares that the run will be resumed if it is left pending. MCP servers may then ask
    /// questions even though the client has no [`wait_for`](Client::wait_for).
    pub fn attended(mut self) -> Self {
        self.plan.is_attended = true;
        self
    }

    /// Makes the run part of the tool call or the task whose context is `cx`. The run has the same
    /// caller as that call.
    ///
    /// A question from one of the run's tools then suspends that call, and the run is never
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
        self.plan.parent_meter = Meter::of(cx);
        self.plan.outer = Some(cx.clone());
        self.plan.is_attended =
            cx.requester.capabilities.form || self.plan.client.wait_for.is_some();
        self.parent = Some(Parent {
            cx: cx.clone(),
            checkpoint: None,
        });
        self.caller(cx.caller().clone())
    }

    /// Continues a run that is part of a task from the checkpoint that format version 1 had stored.
    pub(crate) fn after_checkpoint(mut self, checkpoint: Option<&Value>) -> Self {
        if let Some(parent) = &mut self.parent {
            parent.checkpoint = checkpoint.cloned();
        }
        self
    }

    /// Keeps the conversation in `scope`, instead of in the caller's default scope.
    pub(crate) fn in_scope(mut self, scope: Scope) -> Self {
        self.scope = Some(scope);
        self
    }

    /// Has the model answer with JSON that fits `schema`, if there is one.
    pub(crate) fn answering(mut self, schema: Option<AnswerSchema>) -> Self {
        self.plan.answer_schema = schema;
        self
    }

    /// Shows `callback` the output of each tool call that returns a file.
    pub(crate) fn on_output(mut self, callback: Option<OnOutput>) -> Self {
        self.plan.on_output = callback;
        self
    }

    fn start(self) -> BoxFuture<'static, Result<RunResult, RunError>> {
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
                let (input, entries) = pending.reopen(answer);
                Box::pin(run_standalone(plan, input, entries))
            }
            Start::Prompt { id, prompt } => {
                let conversation = id.map(|id| Key {
                    scope: scope.unwrap_or_else(|| Scope::new(&plan.caller, None, "")),
                    id,
                });
                let input = RunInput {
                    conversation,
                    history,
                    prompt: Some(prompt),
                    resumed: None,
                };
                match parent {
                    Some(parent) => Box::pin(run_nested(parent, plan, input)),
                    None => Box::pin(run_standalone(plan, input, Vec::new())),
                }
            }
        }
    }

    /// Returns the events of the run as they happen. The run advances only while the stream is
    /// read.
    ///
    /// The last item is either [`Event::Done`] or the error of the run.
    pub fn stream(mut self) -> BoxStream<'a, Result<Event, RunError>> {
        let (sender, mut receiver) = mpsc::channel(1);
        self.plan.events = Some(sender);
        let mut on_text = self.on_text.take();
        let mut running = Some(self.start());
        let mut last_item = None;

        let events = stream::poll_fn(move |cx| {
            if receiver.is_empty()
                && let Some(run) = &mut running
                && let Poll::Ready(result) = run.poll_unpin(cx)
            {
                running = None;
                last_item = Some(result.map(|result| Event::Done(Box::new(result))));
                // A closed channel still delivers the events that are in it, so they come first.
                receiver.close();
            }
            receiver.poll_recv(cx).map(|event| match event {
                Some(event) => Some(Ok(event)),
                None => last_item.take(),
            })
        });
        let events = events.inspect(move |event| {
            if let Ok(Event::Text(text)) = event
                && let Some(callback) = &mut on_text
            {
                callback(text);
            }
        });
        events.boxed()
    }

    /// Runs to the end, and parses the model's answer as JSON of type `T`.
    ///
    /// The schema of `T` is added to the system prompt, and a provider that has structured output
    /// is asked to enforce it. If an answer does not fit, the model is told why, and may try twice
    /// more.
    ///
    /// # Errors
    ///
    /// Fails with [`Failure::Unfit`] if the last answer does not fit either, and with
    /// [`Failure::Unfinished`] if the run is left pending or reaches a limit. It also fails for any
    /// cause that fails an untyped run.
    pub async fn typed<T: DeserializeOwned + JsonSchema>(
        mut self,
    ) -> Result<(T, RunResult), RunError> {
        let schema = AnswerSchema::of::<T>();
        self.plan.answer_schema = Some(schema.clone());

        // A pending run has no value to return. Within a task handler, the run therefore becomes
        // part of the task, so that a question suspends the task instead.
        if let Some(cx) = self.handler.take()
            && self.parent.is_none()
        {
            self.plan.is_attended |= cx.requester.capabilities.form;
            self.parent = Some(Parent {
                cx,
                checkpoint: None,
            });
        }

        let result = self.await?;
        match (&result.status, schema.parse(&result.text)) {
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
            return self.start();
        }
        Box::pin(async move {
            let mut events = pin!(self.stream());
            while let Some(event) = events.next().await {
                if let Event::Done(result) = event? {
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
