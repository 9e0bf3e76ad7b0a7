//! An approval that is awaited.

use std::panic::Location;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::journal::{Question, Recorded, State, Waits};
use super::question::Standing;
use super::{Context, Request, RequestKind, ToolError};

impl Context {
    /// Waits until a person has said yes, and tells who did.
    ///
    /// Unlike [`approve`](Self::approve) it never returns "pending". The call is suspended at the
    /// `await`, and is replayed up to it once there is an answer. So the prompt must be the same on
    /// each run.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use toolnexus::{Context, ToolError};
    /// async fn refund(cents: u64, cx: Context) -> Result<String, ToolError> {
    ///     let approved = cx.approval(format!("Refund {cents} cents?")).within(Duration::from_secs(3600)).await?;
    ///     Ok(format!("approved by {}", approved.by()))
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// A no gives the kind [`Declined`](super::ErrorKind::Declined), and no answer in time
    /// [`Expired`](super::ErrorKind::Expired).
    #[track_caller]
    pub fn approval(&self, prompt: impl Into<String>) -> ApprovalFuture {
        let request = Request::new(RequestKind::Approval, prompt);
        ApprovalFuture {
            cx: self.clone(),
            request,
            site: Location::caller(),
            running: None,
        }
    }

    async fn await_approval(
        self,
        request: Request,
        site: &Location<'_>,
    ) -> Result<Approved, ToolError> {
        let journal = &self.journal;
        journal.check_outside_step()?;
        if request.expires_at.is_some() {
            journal.check_timers("expire an approval")?;
        }
        let subject = request.prompt.clone();
        let request = self.identify(&subject, request);
        let key = Question::key(request.id());
        let approver = match journal.reach(&key) {
            State::Ended(position, result) => journal.replay(position, &result).await?,
            _ => {
                let clock = journal.log().clock();
                let result = match self.standing(request.clone(), |_| Ok(())) {
                    Standing::Closed(Ok(())) => Recorded::Value(self.approver(&request).into()),
                    Standing::Closed(Err(cause)) => Recorded::from(&cause.into()),
                    Standing::Open(request) => {
                        self.record_question(&request, Some(site));
                        journal
                            .wait(Waits::for_answer(request), std::future::pending())
                            .await?;
                        unreachable!("a question is answered only between runs")
                    }
                };
                let now = clock.now();
                journal
                    .end_wait(
                        &key,
                        request.expires_at.map_or(now, |expiry| expiry.min(now)),
                        result,
                    )
                    .await?
            }
        };
        // `approve` records no name, and the code may have changed from the one to the other.
        let by = if let Value::String(name) = approver {
            name
        } else {
            self.approver(&request)
        };
        Ok(Approved { by })
    }

    /// Where the journal has no name, the answer came from the caller.
    fn approver(&self, request: &Request) -> String {
        let named = self
            .journal
            .answers(request.id())
            .pop()
            .and_then(|(_, by)| by);
        named.unwrap_or_else(|| self.caller().display_name().to_owned())
    }
}

/// An approval that has not been asked for yet, from [`Context::approval`]. Await it.
#[must_use = "nobody is asked until this is awaited"]
pub struct ApprovalFuture {
    cx: Context,
    request: Request,
    site: &'static Location<'static>,
    running: Option<BoxFuture<'static, Result<Approved, ToolError>>>,
}

impl ApprovalFuture {
    /// Gives up once `time` has passed since the question was first asked.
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
            site,
            running,
        } = &mut *self;
        running
            .get_or_insert_with(|| Box::pin(cx.clone().await_approval(request.clone(), site)))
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

/// A yes, from [`Context::approval`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Approved {
    by: String,
}

impl Approved {
    /// The name of whoever said yes: the caller, or an operator. Without authentication it is
    /// `anonymous`.
    pub fn by(&self) -> &str {
        &self.by
    }
}
