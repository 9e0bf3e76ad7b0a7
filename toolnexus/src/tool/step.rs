//! Steps: work that runs once, however often its call is replayed.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::journal::{Activity, Fact, Journal, Order, Recorded, State, Undo, Work};
use super::{Context, ErrorKind, Retry, ToolError};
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
    /// [`OutcomeUnknown`](ErrorKind::OutcomeUnknown) unless it is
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

/// A step with its types erased.
struct Plan {
    journal: Journal,
    name: String,
    is_idempotent: bool,
    retry: Option<Retry>,
    undo: Option<UndoFn>,
}

type Start<'a> = Box<dyn FnMut(Step) -> Body<'a> + Send + 'a>;

impl Plan {
    async fn run(mut self, first_key: String, mut start: Start<'_>) -> Result<Value, ToolError> {
        let journal = self.journal.clone();
        let idempotency_key = journal.derive(&first_key, 16);
        let mut key = first_key.clone();
        let mut attempt = 1;
        loop {
            let step = Step {
                key: idempotency_key.clone(),
                attempt,
            };
            let (position, result) = self.attempt(&key, step, &mut start).await?;
            let pause = match (&self.retry, &result) {
                (Some(retry), Err(error)) => {
                    retry.pause_after(attempt, &ToolError::of(error.kind(), error.message()))
                }
                _ => None,
            };
            let Some(pause) = pause else {
                journal
                    .turn(Order::Recorded(position), result.is_err())
                    .await;
                return result;
            };
            journal.sleep(&format!("{key}:pause"), pause, None).await?;
            attempt += 1;
            key = format!("{first_key}:{attempt}");
        }
    }

    /// The result of one attempt, and its position in the journal. An outer error means that the
    /// run has stopped.
    async fn attempt(
        &mut self,
        key: &str,
        step: Step,
        start: &mut Start<'_>,
    ) -> Result<(u64, Result<Value, ToolError>), ToolError> {
        let journal = self.journal.clone();
        let has_undo = self.undo.is_some();
        let state = journal.reach(key);
        let ended = match &state {
            State::Ended(position, result) => Some((*position, result.to_value())),
            _ => None,
        };
        if let Some((position, result)) = &ended {
            self.add_undo(key, *position, result);
        }
        if let Some(after) = journal.dropped_after(key) {
            return Err(journal
                .stall(&format!("the step {}", quoted(&self.name)), after)
                .await);
        }
        if let Some(ended) = ended {
            return Ok(ended);
        }
        let was_cut_off = matches!(state, State::Started);
        // A call that is being given up must still learn the result of such a step, in order to
        // undo it.
        let is_owed = was_cut_off && self.is_idempotent && has_undo;
        if !is_owed && !journal.admit().await {
            return Err(journal.block(Activity::Blocked(Arc::default())).await);
        }
        let working = async {
            if was_cut_off && !self.is_idempotent {
                let error = ToolError::outcome_unknown(&format!("the step {}", quoted(&self.name)));
                return Some(self.record(key, Err(error)).await);
            }
            if !was_cut_off
                && !announce(
                    &journal,
                    key,
                    Work::Step {
                        name: self.name.clone(),
                        has_undo,
                    },
                )
                .await
            {
                return None;
            }
            let result = journal.within_step(async { start(step).await }).await;
            Some(self.record(key, result).await)
        };
        let in_flight = journal.in_flight(key);
        let worked = journal.busy(Activity::Step { has_undo }, working).await;
        in_flight.land();
        match worked {
            Some((position, Some(result))) => Ok((position, result)),
            _ => Err(journal.block(Activity::Blocked(Arc::default())).await),
        }
    }

    /// Gives no result if it cannot be kept, which fails the call: its code must not take that for
    /// the step's error.
    async fn record(
        &mut self,
        key: &str,
        result: Result<serde_json::Result<Value>, ToolError>,
    ) -> (u64, Option<Result<Value, ToolError>>) {
        let what = format!("the step {}", quoted(&self.name));
        let (result, fault) = match result {
            Ok(Ok(value)) => (Ok(value), None),
            Err(error) => (Err(error), None),
            Ok(Err(cause)) => {
                let message =
                    format!("{what} has run, but its result cannot be written as JSON: {cause}");
                (
                    Err(ToolError::new(&message)),
                    Some(ToolError::of(ErrorKind::OutcomeUnknown, message)),
                )
            }
        };
        let recorded = result
            .as_ref()
            .map_or_else(Recorded::from, |value| Recorded::Value(value.clone()));
        let fault = fault.or_else(|| self.journal.check_room(&what, &recorded).err());
        let position = self
            .journal
            .end(key, fault.as_ref().map_or(recorded, Recorded::from));
        self.add_undo(key, position, &result);
        if let Some(fault) = fault {
            self.journal.fail(fault);
            return (position, None);
        }
        self.journal.commit().await;
        (position, Some(result))
    }

    fn add_undo(&mut self, key: &str, position: u64, result: &Result<Value, ToolError>) {
        if let Ok(value) = result
            && let Some(undo) = self.undo.take()
        {
            let value = value.clone();
            let run = Box::new(move || undo(value));
            self.journal.add_undo(Undo {
                key: key.to_owned(),
                step: self.name.clone(),
                position,
                run,
            });
        }
    }
}

/// Commits the start of a step. Returns false if the step is not to run after all.
async fn announce(journal: &Journal, key: &str, work: Work) -> bool {
    /// Takes the start back, also if the step's future is dropped during the commit.
    struct Withdrawal<'a>(Option<(&'a Journal, &'a str)>);

    impl Drop for Withdrawal<'_> {
        fn drop(&mut self) {
            if let Some((journal, key)) = self.0 {
                journal.append(Fact::Withdrawn {
                    key: key.to_owned(),
                });
            }
        }
    }

    journal.append(Fact::Started {
        key: key.to_owned(),
        work,
    });
    let mut withdrawal = Withdrawal(Some((journal, key)));
    journal.commit().await;
    if journal.may_go_on() {
        withdrawal.0 = None;
    }
    withdrawal.0.is_none()
}

impl Journal {
    /// Fails the call, because a recorded result is not of the type that the code now wants.
    pub(super) fn unreadable(&self, what: &str, cause: &str) -> ToolError {
        let message = format!(
            "the recorded result of {what} does not parse as the type that the code wants: {cause}"
        );
        self.interrupt(ToolError::new(&message));
        ToolError::of(ErrorKind::Failed, message)
    }
}
