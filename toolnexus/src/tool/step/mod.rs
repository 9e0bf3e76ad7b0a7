//! Steps: work that runs once, however often its call is replayed.

mod plan;

use std::pin::Pin;
use std::task::Poll;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use plan::{Plan, Start};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::journal::Journal;
use super::{Context, Retry, ToolError};
use crate::support::messages::quoted;

impl Context {
    /// Runs `body` once, and records its result or its error. A replay gets that result, and does
    /// not run `body`.
    ///
    /// A replay finds a step by its name. A name may repeat, as in a loop, and its uses are then
    /// matched in order. The body may borrow, but it must not ask, wait, call a tool or make a step
    /// through this context. A body that cannot fail must still name an error type, as in
    /// `Ok::<_, ToolError>(value)`.
    ///
    /// ```
    /// # use toolnexus::{Context, ToolError};
    /// # async fn reserve(_: &str, _: u64) -> Result<String, ToolError> { Ok("hold-1".into()) }
    /// # async fn release(_: &str) -> Result<(), ToolError> { Ok(()) }
    /// async fn buy(cents: u64, cx: Context) -> Result<String, ToolError> {
    ///     let hold: String = cx
    ///         .step("reserve", |step| async move { reserve(step.key(), cents).await })
    ///         .idempotent()
    ///         .undo(|hold: String| async move { release(&hold).await })
    ///         .await?;
    ///     cx.approval(format!("Spend {cents} cents?")).await?;
    ///     Ok(hold)
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// The error of `body`, of which a replay has the kind and the message. A step that was cut
    /// off, by a crash or because its future was dropped, gives the kind
    /// [`OutcomeUnknown`](super::ErrorKind::OutcomeUnknown) unless it is
    /// [`idempotent`](StepFuture::idempotent). An error is returned only once the steps that run
    /// beside this one have ended, so that `try_join!` cuts none of them off.
    ///
    /// A result that cannot be kept, or that no longer parses as a `T`, fails the whole call.
    pub fn step<'a, F, Fut, T, E>(&self, name: impl Into<String>, body: F) -> StepFuture<'a, F, T>
    where
        F: FnOnce(Step) -> Fut + Send + 'a,
        Fut: Future<Output = Result<T, E>> + Send + 'a,
        T: Serialize + DeserializeOwned,
        E: Into<ToolError>,
    {
        let name = name.into();
        let journal = self.journal.clone();
        let key = journal
            .check_outside_step()
            .map(|()| journal.next_key(format!("step:{name}")));
        let plan = Plan {
            journal: journal.clone(),
            name: name.clone(),
            is_idempotent: false,
            retry: None,
            undo: None,
        };
        let unstarted = Unstarted {
            plan,
            key,
            body,
            copy: None,
        };
        StepFuture {
            journal,
            name,
            read: T::deserialize,
            start: Unstarted::start,
            unstarted: Some(unstarted),
            running: None,
        }
    }
}

/// What the body of a step is told of its step.
#[derive(Debug, Clone)]
pub struct Step {
    key: String,
    attempt: u32,
}

impl Step {
    /// An idempotency key for an outside API: 32 hexadecimal digits that are unique to this step of
    /// this call, and the same on every attempt.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The number of this attempt under a [`Retry`] policy, from 1. Running again after a crash is
    /// not counted.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }
}

/// What an undo may return: `()`, or a `Result` with any error that a tool may return.
#[diagnostic::on_unimplemented(
    message = "an undo cannot return `{Self}`",
    note = "return `()`, or a `Result` whose error is a `toolnexus::ToolError`, a `String` or a `std::error::Error`"
)]
pub trait UndoResult {
    /// Whether the undo has worked.
    fn into_result(self) -> Result<(), ToolError>;
}

impl UndoResult for () {
    fn into_result(self) -> Result<(), ToolError> {
        Ok(())
    }
}

impl<T, E: Into<ToolError>> UndoResult for Result<T, E> {
    fn into_result(self) -> Result<(), ToolError> {
        self.map(drop).map_err(Into::into)
    }
}

/// One attempt. The inner error is that of a result which cannot be written as JSON.
type Body<'a> = BoxFuture<'a, Result<serde_json::Result<Value>, ToolError>>;
type UndoFn = Box<dyn FnOnce(Value) -> BoxFuture<'static, Result<(), ToolError>> + Send>;

/// A step that has not begun, from [`Context::step`]. Choose its options, and await it.
#[must_use = "a step does nothing until it is awaited"]
pub struct StepFuture<'a, F, T> {
    journal: Journal,
    name: String,
    read: fn(Value) -> serde_json::Result<T>,
    /// It holds the bounds on `F`. On the `Future` impl they would keep the compiler from seeing
    /// that a `join!` of steps which borrow is `Send`.
    start: fn(Unstarted<F>) -> Running<'a>,
    unstarted: Option<Unstarted<F>>,
    running: Option<Running<'a>>,
}

type Running<'a> = BoxFuture<'a, Result<Value, ToolError>>;

struct Unstarted<F> {
    plan: Plan,
    key: Result<String, ToolError>,
    body: F,
    /// Makes a body for each attempt, where there is a retry policy.
    copy: Option<fn(&F) -> F>,
}

impl<F> Unstarted<F> {
    fn start<'a, Fut, T, E>(self) -> Running<'a>
    where
        F: FnOnce(Step) -> Fut + Send + 'a,
        Fut: Future<Output = Result<T, E>> + Send + 'a,
        T: Serialize,
        E: Into<ToolError>,
    {
        let Self {
            plan,
            key,
            body,
            copy,
        } = self;
        let mut body = Some(body);
        let attempt = move |step| -> Body<'a> {
            let own = match copy {
                Some(copy) => body.as_ref().map(copy),
                None => body.take(),
            };
            let own = own.expect("only a step with a retry policy is tried twice");
            Box::pin(own(step).map(|result| {
                result
                    .map(|value| serde_json::to_value(value))
                    .map_err(Into::into)
            }))
        };
        let attempt: Start<'a> = Box::new(attempt);
        Box::pin(async move { plan.run(key?, attempt).await })
    }
}

impl<F, T> StepFuture<'_, F, T> {
    /// Declares that the body may run again if a crash cuts it off, as it may if it passes
    /// [`Step::key`] to an API that takes an idempotency key.
    pub fn idempotent(mut self) -> Self {
        if let Some(unstarted) = &mut self.unstarted {
            unstarted.plan.is_idempotent = true;
        }
        self
    }

    /// Tries the body again after an error. Each attempt is recorded, and each pause is a timer
    /// like [`Context::sleep`]. The body is cloned for each attempt.
    pub fn retry(mut self, policy: Retry) -> Self
    where
        F: Clone,
    {
        if let Some(unstarted) = &mut self.unstarted {
            unstarted.plan.retry = Some(policy);
            unstarted.copy = Some(F::clone);
        }
        self
    }

    /// Sets what takes the step back, given its result.
    ///
    /// If the call fails, is declined, expires or is cancelled, the undos of its finished steps
    /// run, latest first. None runs because of a mere question. An undo that has ended is recorded,
    /// and does not run again. One that a crash cuts off does run again, so that none is missed:
    /// write it so that this does no harm.
    ///
    /// An undo that fails does not stop the others. It is logged, and named in the call's error.
    pub fn undo<U, Fut>(mut self, undo: U) -> Self
    where
        U: FnOnce(T) -> Fut + Send + 'static,
        Fut: Future<Output: UndoResult> + Send + 'static,
        T: 'static,
    {
        let read = self.read;
        if let Some(unstarted) = &mut self.unstarted {
            unstarted.plan.undo = Some(Box::new(move |value| match read(value) {
                Ok(result) => Box::pin(undo(result).map(UndoResult::into_result)),
                Err(error) => Box::pin(std::future::ready(Err(format!(
                    "its result does not parse: {error}"
                )
                .into()))),
            }));
        }
        self
    }
}

// The body is moved out before anything is pinned.
impl<F, T> Unpin for StepFuture<'_, F, T> {}

impl<F, T> Future for StepFuture<'_, F, T> {
    type Output = Result<T, ToolError>;

    fn poll(mut self: Pin<&mut Self>, task: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        if let Some(unstarted) = self.unstarted.take() {
            self.running = Some((self.start)(unstarted));
        }
        let running = self
            .running
            .as_mut()
            .expect("a step is either unstarted or running");
        let value = std::task::ready!(running.poll_unpin(task))?;
        let unreadable = |error: serde_json::Error| {
            self.journal.unreadable(
                &format!("the step {}", quoted(&self.name)),
                &error.to_string(),
            )
        };
        Poll::Ready((self.read)(value).map_err(unreadable))
    }
}

impl<F, T> std::fmt::Debug for StepFuture<'_, F, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StepFuture")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
