//! Turns a function or a method into an agent's worker.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;

use super::typed::OutputType;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{IntoReply, Reply, TaskContext, Worker};
use crate::tool::ToolError;
use crate::tool::binding::run_blocking;
use crate::tool::journal::Ending;
use crate::toolkit::Toolkit;

/// A handler with its types erased.
#[derive(Clone)]
pub struct Handler {
    run: Arc<HandlerFn>,
    /// Whether the handler may reply with a plain message instead of a task.
    pub(crate) may_be_message: bool,
}

type HandlerFn = dyn Fn(TaskContext) -> BoxFuture<'static, Result<Reply, ToolError>> + Send + Sync;

impl Handler {
    fn new<R: IntoReply, F>(run: impl Fn(TaskContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<R, ToolError>> + Send + 'static,
    {
        let erased = move |task| -> BoxFuture<'static, _> {
            let running = run(task);
            Box::pin(async move { running.await.map(R::into_reply) })
        };
        Self {
            run: Arc::new(erased),
            may_be_message: R::MAY_BE_MESSAGE,
        }
    }
}

/// A handler, with what its agent has declared about it.
pub(super) struct HandlerWorker {
    pub(super) handler: Handler,
    pub(super) is_durable: bool,
    pub(super) is_idempotent: bool,
    pub(super) output: Option<Arc<OutputType>>,
}

impl HandlerWorker {
    /// Prepares the journal of `task` for the handler, and returns one run of the handler.
    pub(super) fn run(
        &self,
        task: &TaskContext,
    ) -> impl Future<Output = Result<Reply, ToolError>> + Send + use<> {
        if self.is_durable {
            task.journal.set_durable(true);
        }
        if task.journal.tools().is_none() {
            task.journal.set_tools(Arc::new(task.tools().clone()));
            task.tools().mask_undos(&task.journal);
        }
        let task = task.clone();
        let run = self.handler.run.clone();
        let output = self.output.clone();
        async move {
            let mut reply = run(task.clone()).await?;
            reply.mask_with(|error| task.mask(error));
            if let Some(output) = output.filter(|_| reply.failure().is_none()) {
                output.fit(reply.artifacts_mut())?;
            }
            Ok(reply)
        }
    }
}

#[async_trait]
impl Worker for HandlerWorker {
    async fn work(&self, task: TaskContext) -> Ending<Reply> {
        // This audits the decisions on the handler's own approvals. Those that its tool calls ask
        // for are audited with those calls.
        task.tools().audit_decisions(task.scope().agent(), &task);
        task.supervise_work(self.run(&task)).await
    }

    fn may_restart(&self, _: &TaskRecord, _: &Toolkit) -> bool {
        self.is_durable || self.is_idempotent
    }
}

/// Returns `agent` with `handler`, whose `&self` is `receiver`. The `#[agent]` macro calls this.
pub fn attach<T, Form>(
    agent: super::Agent,
    receiver: Arc<T>,
    handler: impl IntoHandler<T, Form>,
) -> super::Agent {
    super::Agent {
        handler: Some(handler.into_handler(receiver)),
        ..agent
    }
}

/// A function that can be the handler of the agent `T`. `Form` only tells the impls apart.
#[diagnostic::on_unimplemented(
    message = "this cannot be the handler of `{T}`",
    label = "not a handler",
    note = "write `async fn reply(&self, task: toolnexus::TaskContext) -> String`",
    note = "it may also return a `toolnexus::Value`, `Artifact`, `Message` or `Reply`, \
            or a `Result` of one"
)]
pub trait IntoHandler<T, Form> {
    /// Converts the function to a handler, with `agent` as its `&self`.
    fn into_handler(self, agent: Arc<T>) -> Handler;
}

/// An async method, whose future borrows its receiver.
pub trait Method<'a, T: 'a, R> {
    /// The future that the method returns.
    type Future: Future<Output = R> + Send + 'a;

    /// Calls the method.
    fn start(&self, agent: &'a T, task: TaskContext) -> Self::Future;
}

impl<'a, T: 'a, R, F, Fut> Method<'a, T, R> for F
where
    F: Fn(&'a T, TaskContext) -> Fut,
    Fut: Future<Output = R> + Send + 'a,
{
    type Future = Fut;

    fn start(&self, agent: &'a T, task: TaskContext) -> Fut {
        self(agent, task)
    }
}

/// Marks a handler of the form `async fn(&self, TaskContext)`.
pub enum Async {}

/// Marks a handler of the form `fn(&self, TaskContext)`, which runs on a blocking thread.
pub enum Blocking {}

/// Marks a handler of the form `async fn(TaskContext)`.
pub enum Free {}

#[diagnostic::do_not_recommend]
impl<T, R, F> IntoHandler<T, (Async, R)> for F
where
    T: Send + Sync + 'static,
    R: IntoReply,
    F: for<'a> Method<'a, T, R> + Copy + Send + Sync + 'static,
{
    fn into_handler(self, agent: Arc<T>) -> Handler {
        Handler::new(move |task| {
            let agent = agent.clone();
            async move { Ok(self.start(&agent, task).await) }
        })
    }
}

#[diagnostic::do_not_recommend]
impl<T, R, F> IntoHandler<T, (Blocking, R)> for F
where
    T: Send + Sync + 'static,
    R: IntoReply,
    F: Fn(&T, TaskContext) -> R + Copy + Send + Sync + 'static,
{
    fn into_handler(self, agent: Arc<T>) -> Handler {
        Handler::new(move |task| {
            let agent = agent.clone();
            run_blocking(move || Ok(self(&agent, task)))
        })
    }
}

#[diagnostic::do_not_recommend]
impl<T, F, Fut> IntoHandler<T, (Free, Fut)> for F
where
    F: Fn(TaskContext) -> Fut + Send + Sync + 'static,
    Fut: Future<Output: IntoReply> + Send + 'static,
{
    fn into_handler(self, _: Arc<T>) -> Handler {
        Handler::new(move |task| self(task).map(Ok))
    }
}
