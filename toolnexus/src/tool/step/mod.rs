//! Steps: work that runs once, however often its call is replayed.
//!
//! This file is the typed API. It erases a step's types and passes it to [`plan`], so that the code
//! which records and retries a step is compiled only once.

mod plan;

use std::pin::Pin;
use std::task::Poll;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use plan::{Attempt, Plan, StartAttempt, UndoFn};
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
    /// matched in order. The body may borrow, but it must not ask, wait, call a tool or start a
    /// step through this context. A body that cannot fail must still name an error type, as in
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
    /// - Returns the error of `body`. A replay gets its kind and its message, but not its source.
    /// - Returns [`OutcomeUnknown`](super::ErrorKind::OutcomeUnknown) if an earlier attempt was cut
    ///   off, by a crash or because its future was dropped, unless the step is
    ///   [`idempotent`](StepFuture::idempotent).
    ///
    /// An error is returned only once all concurrent steps have ended, so that `try_join!` cuts
    /// none of them off. A step whose future is dropped is cut off, and its undo cannot run.
    ///
    /// The whole call fails if the result cannot be written as JSON, is too large for the limit
    /// `journalBytes` or no longer parses as a `T`, and if the step is started within the body of
    /// another.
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
            clone_body: None,
        };
        StepFuture {
            journal,
            name,
            parse: T::deserialize,
            start: Unstarted::start,
            unstarted: Some(unstarted),
            running: None,
        }
    }
}

/// The argument of a step's body: its idempotency key and the number of the attempt.
#[derive(Debug, Clone)]
pub struct Step {
    key: String,
    attempt: u32,
}

impl Step {
    /// Returns an idempotency key for an outside API: 32 hexadecimal digits that are unique to this
    /// step of this call, and the same on every attempt.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Returns the number of this attempt under a [`Retry`] policy, starting at 1. Running again
    /// after a crash does not count as an attempt.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }
}

/// What an undo may return: `()`, or a `Result` with any error that a tool may return.
#[diagnostic::on_unimplemented(
    message = "an undo cannot return `{Self}`",
    note = "return `()`, or a `Result` whose error is a `toolnexus::ToolError`, a `String` or \
            a `std::error::Error`"
)]
pub trait UndoResult {
    /// Converts the value into the result of the undo.
    ///
    /// # Errors
    ///
    /// Returns the undo's error if it has failed.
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

/// The future that [`Context::step`] returns. Set the step's options on it, and then await it.
#[must_use = "a step does nothing until it is awaited"]
pub struct StepFuture<'a, F, T> {
    journal: Journal,
    name: String,
    parse: fn(Value) -> serde_json::Result<T>,
    /// This function pointer carries the bounds on `F`. On the `Future` impl they would keep the
    /// compiler from seeing that a `join!` of steps which borrow is `Send`.
    start: fn(Unstarted<F>) -> Running<'a>,
    /// The step until its first poll, after which it is in `running`.
    unstarted: Option<Unstarted<F>>,
    running: Option<Running<'a>>,
}

type Running<'a> = BoxFuture<'a, Result<Value, ToolError>>;

/// A step whose options can still be set.
struct Unstarted<F> {
    plan: Plan,
    /// The step's key in the journal, or the error for a step within the body of another.
    key: Result<String, ToolError>,
    body: F,
    /// Clones the body for each attempt. It is set only if the step has a retry policy.
    clone_body: Option<fn(&F) -> F>,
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
            clone_body,
        } = self;

        let mut original = Some(body);
        let start_attempt: StartAttempt<'a> = Box::new(move |step| -> Attempt<'a> {
            let body = match clone_body {
                Some(clone_body) => original.as_ref().map(clone_body),
                None => original.take(),
            };
            let body = body.expect("only a step with a retry policy is tried twice");
            Box::pin(body(step).map(|result| match result {
                Ok(value) => Ok(serde_json::to_value(value)),
                Err(error) => Err(error.into()),
            }))
        });
        Box::pin(async move { plan.run(key?, start_attempt).await })
    }
}

impl<F, T> StepFuture<'_, F, T> {
    /// Declares that the body may run again if a crash cuts it off.
    ///
    /// Use it if the body only reads, or passes [`Step::key`] to an API that takes an idempotency
    /// key. By default, a step that was cut off fails with
    /// [`OutcomeUnknown`](super::ErrorKind::OutcomeUnknown).
    pub fn idempotent(mut self) -> Self {
        if let Some(unstarted) = &mut self.unstarted {
            unstarted.plan.is_idempotent = true;
        }
        self
    }

    /// Retries the body after an error. By default a step has one attempt.
    ///
    /// Each attempt is recorded, and each pause is a timer like [`Context::sleep`]. The body is
    /// cloned for each attempt.
    pub fn retry(mut self, policy: Retry) -> Self
    where
        F: Clone,
    {
        if let Some(unstarted) = &mut self.unstarted {
            unstarted.plan.retry = Some(policy);
            unstarted.clone_body = Some(F::clone);
        }
        self
    }

    /// Sets the function that reverses the step. It is given the step's result.
    ///
    /// If the call fails, is declined, expires or is cancelled, the undos of its finished steps
    /// run, latest first. A suspension alone runs none of them. An undo that has ended is recorded,
    /// and does not run again. One that a crash cuts off does run again, so that none is missed: it
    /// must be safe to run twice. An undo cannot ask a person, and it cannot suspend the call: its
    /// sleeps and signals wait in this process.
    ///
    /// An undo that fails does not stop the others. It is logged, and named in the call's error.
    pub fn undo<U, Fut>(mut self, undo: U) -> Self
    where
        U: FnOnce(T) -> Fut + Send + 'static,
        Fut: Future<Output: UndoResult> + Send + 'static,
        T: 'static,
    {
        let parse = self.parse;
        if let Some(unstarted) = &mut self.unstarted {
            let erased: UndoFn = Box::new(move |value| match parse(value) {
                Ok(result) => Box::pin(undo(result).map(UndoResult::into_result)),
                Err(error) => {
                    let message = format!("its result does not parse: {error}");
                    Box::pin(std::future::ready(Err(message.into())))
                }
            });
            unstarted.plan.undo = Some(erased);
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
        Poll::Ready((self.parse)(value).map_err(|error| {
            let what = format!("the step {}", quoted(&self.name));
            self.journal.fail_unparsable(&what, &error.to_string())
        }))
    }
}

impl<F, T> std::fmt::Debug for StepFuture<'_, F, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StepFuture")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
