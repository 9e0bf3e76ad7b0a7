//! Awaited approvals, which suspend the call at the `await` and can expire.

use std::panic::Location;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::journal::{Question, Recorded, State, Waits};
use super::question::QuestionStatus;
use super::{Context, Request, RequestKind, ToolError};

impl Context {
    /// Asks a person for approval, waits for it, and returns who approved.
    ///
    /// Unlike [`approve`](Self::approve), it does not return a "pending" error to the tool. The
    /// call is suspended at the `await`, and is replayed up to it once there is an answer, so the
    /// prompt must be the same on each run. There is no time limit unless
    /// [`within`](ApprovalFuture::within) sets one.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use toolnexus::{Context, ToolError};
    /// async fn refund(cents: u64, cx: Context) -> Result<String, ToolError> {
    ///     let approved = cx
    ///         .approval(format!("Refund {cents} cents?"))
    ///         .within(Duration::from_secs(3600))
    ///         .await?;
    ///     Ok(format!("approved by {}", approved.by()))
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// The future fails with [`Declined`](super::ErrorKind::Declined) if the person declines, and
    /// with [`Expired`](super::ErrorKind::Expired) if no answer comes in time. It also fails within
    /// the body of a step, within an undo, and if it has a time limit but the task's store has no
    /// timers.
    #[track_caller]
    pub fn approval(&self, prompt: impl Into<String>) -> ApprovalFuture {
        let request = Request::new(RequestKind::Approval, prompt);
        ApprovalFuture {
            cx: self.clone(),
            request,
            location: Location::caller(),
            running: None,
        }
    }

    async fn await_approval(
        self,
        request: Request,
        location: &Location<'_>,
    ) -> Result<Approved, ToolError> {
        let journal = &self.journal;
        journal.check_outside_step()?;
        if request.expires_at.is_some() {
            journal.check_timers("expire an approval")?;
        }

        let subject = request.prompt.clone();
        let request = self.with_stable_id(&subject, request);
        let key = Question::key(request.id());
        let recorded = match journal.reach(&key) {
            State::Ended(position, result) => journal.replay(position, &result).await?,
            _ => self.await_decision(&key, &request, location).await?,
        };

        // `approve` records no name, and the tool may have used it before its code was changed.
        let by = match recorded {
            Value::String(name) => name,
            _ => self.approver(&request),
        };
        Ok(Approved { by })
    }

    /// Records the decision on `request` and returns the approver's name, or suspends the call if
    /// there is no decision yet.
    async fn await_decision(
        &self,
        key: &str,
        request: &Request,
        location: &Location<'_>,
    ) -> Result<Value, ToolError> {
        let journal = &self.journal;
        let clock = journal.log().clock();
        let decision = match self.question_status(request.clone(), |_| Ok(())) {
            QuestionStatus::Closed(Ok(())) => Recorded::Value(self.approver(request).into()),
            QuestionStatus::Closed(Err(cause)) => Recorded::from(&cause.into()),
            QuestionStatus::Open(request) => {
                self.record_question(&request, Some(location));
                journal
                    .wait(Waits::for_answer(request), std::future::pending())
                    .await?;
                unreachable!("a question is answered only between runs")
            }
        };

        let now = clock.now();
        let decided_at = request.expires_at.map_or(now, |expiry| expiry.min(now));
        journal.end_wait(key, decided_at, decision).await
    }

    /// Returns the name of whoever answered. An answer with no recorded name came from the caller.
    fn approver(&self, request: &Request) -> String {
        match self.journal.answers(request.id()).pop() {
            Some((_, Some(name))) => name,
            _ => self.caller().display_name().to_owned(),
        }
    }
}

/// The future that [`Context::approval`] returns. Nobody is asked until it is awaited.
#[must_use = "nobody is asked until this is awaited"]
pub struct ApprovalFuture {
    cx: Context,
    request: Request,
    location: &'static Location<'static>,
    running: Option<BoxFuture<'static, Result<Approved, ToolError>>>,
}

impl ApprovalFuture {
    /// Sets a time limit, counted from when the question was first asked. When it has passed, the
    /// future fails with [`Expired`](super::ErrorKind::Expired).
    pub fn within(self, time: Duration) -> Self {
        Self {
            request: self.request.expires_in(time),
            ..self
        }
    }
}

impl Future for ApprovalFuture {
    type Output = Result<Approved, ToolError>;

    fn poll(mut self: Pin<&mut Self>, task: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        let Self {
            cx,
            request,
            location,
            running,
        } = &mut *self;
        running
            .get_or_insert_with(|| Box::pin(cx.clone().await_approval(request.clone(), location)))
            .poll_unpin(task)
    }
}

impl std::fmt::Debug for ApprovalFuture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ApprovalFuture")
            .field("prompt", &self.request.prompt)
            .finish_non_exhaustive()
    }
}

/// An approval that has been given, from [`Context::approval`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Approved {
    by: String,
}

impl Approved {
    /// Returns the name of whoever approved: the caller, or an operator. Without authentication it
    /// is `anonymous`.
    pub fn by(&self) -> &str {
        &self.by
    }
}
