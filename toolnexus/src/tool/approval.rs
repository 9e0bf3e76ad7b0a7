//! Awaited approvals, which suspend the call at the `await` and can expire.

use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::journal::{Question, Recorded, State, TaskNeed, Waits};
use super::question::{Asker, QuestionStatus};
use super::{Approvers, Context, Request, RequestKind, ToolError, Unanswered};
use crate::auth::Group;
use crate::support::json::{to_json, to_value};

impl Context {
    /// Asks a person for approval, waits for it, and returns who approved.
    ///
    /// Unlike [`approve`](Self::approve), it does not return a "pending" error to the tool. The
    /// call is suspended at the `await`, and is replayed up to it once there is an answer, so the
    /// prompt must be the same on each run. There is no time limit unless
    /// [`within`](ApprovalFuture::within) sets one. The person is the caller, unless
    /// [`by_role`](ApprovalFuture::by_role) or one of its relatives names someone else.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use toolnexus::{Context, ToolError};
    /// async fn refund(cents: u64, cx: Context) -> Result<String, ToolError> {
    ///     let approved = cx
    ///         .approval(format!("Refund {cents} cents?"))
    ///         .by_role("manager")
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
    /// the body of a step, within an undo, and if it has a time limit or approvers but the task's
    /// store has no timers.
    #[track_caller]
    pub fn approval(&self, prompt: impl Into<String>) -> ApprovalFuture {
        let request = Request::new(RequestKind::Approval, prompt);
        ApprovalFuture {
            cx: self.clone(),
            request,
            by: None,
            location: Location::caller(),
            running: None,
        }
    }

    /// Returns each approval that this call has been given so far, in the order in which they were
    /// asked for. That includes those which the toolkit's [approval rules](crate::Approval) have
    /// asked for before the tool began.
    pub fn approvals(&self) -> Vec<Approved> {
        let approved = |by: Option<String>| Approved {
            by: by.unwrap_or_else(|| self.caller().display_name().to_owned()),
        };
        self.journal.approvers().into_iter().map(approved).collect()
    }

    /// Keeps the call of `tool` with `arguments`, so that an approver can be shown it.
    pub(crate) fn keep_details(&mut self, tool: &str, arguments: &Value) {
        // A call that a server carries becomes a task before it asks an approver, and is replayed
        // there. The usual call is so spared a copy of its arguments.
        if !self.journal.is_carried_by_server() {
            self.details = Some(Arc::new(CallDetails {
                tool: tool.to_owned(),
                arguments: to_raw_value(arguments).expect("JSON values serialise"),
            }));
        }
    }

    /// Makes `request` one that someone in `by` must decide.
    ///
    /// Only a task can wait for someone who is not the caller, so any other call on a server is
    /// suspended here, to go on as a task.
    pub(super) fn for_approvers(
        &self,
        mut request: Request,
        by: Group,
    ) -> Result<Request, Unanswered> {
        let journal = &self.journal;
        journal
            .check_timers("wait for an approver")
            .map_err(|error| Unanswered::Unusable(error.to_string()))?;
        if journal.is_carried_by_server() {
            return Err(journal.open(&Waits::for_task(TaskNeed::Any)));
        }

        request.approvers = Some(Box::new(Approvers::new(by, self.caller())));
        Ok(request)
    }

    async fn await_approval(
        self,
        mut request: Request,
        by: Option<Group>,
        location: &Location<'_>,
    ) -> Result<Approved, ToolError> {
        let journal = &self.journal;
        journal.check_outside_step()?;
        if request.expires_at.is_some() {
            journal.check_timers("expire an approval")?;
        }

        let mut subject = request.prompt.clone();
        if let Some(by) = by {
            if journal.is_carried_by_server() && !journal.is_undoing() {
                // This stops the run at the `await`, where `for_approvers` would return an error.
                let waits = Waits::for_task(TaskNeed::Any);
                journal.wait(waits, std::future::pending()).await?;
            }
            request.data = self.details.as_deref().map(to_value);
            request = self.for_approvers(request, by)?;
            subject = bound_subject(&subject, &request);
        }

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
                self.record_question(&request, Asker::Code(location));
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

/// Returns what identifies a request for approvers, which is `subject` together with who must
/// decide and the exact call. A decision so counts for no other arguments.
pub(super) fn bound_subject(subject: &str, request: &Request) -> String {
    let mut call = request.data.clone().unwrap_or_default();
    call.sort_all_objects();
    to_json(&(subject, request.approvers(), call))
}

/// The call that asks for an approval, as its approver sees it.
#[derive(Serialize)]
pub(crate) struct CallDetails {
    tool: String,
    /// This is kept as text, which takes a fraction of the memory, since most calls ask nobody.
    arguments: Box<RawValue>,
}

/// The future that [`Context::approval`] returns. Nobody is asked until it is awaited.
#[must_use = "nobody is asked until this is awaited"]
pub struct ApprovalFuture {
    cx: Context,
    request: Request,
    by: Option<Group>,
    location: &'static Location<'static>,
    running: Option<BoxFuture<'static, Result<Approved, ToolError>>>,
}

impl ApprovalFuture {
    /// Has someone with this role decide, in place of the caller. The caller never counts, even
    /// with that role.
    ///
    /// The call goes on as a task, which is `auth-required` until an approver has decided at the
    /// app's `/approvals`. Each `by_…` method adds to those who may decide, and the first decision
    /// counts.
    pub fn by_role(mut self, role: impl Into<String>) -> Self {
        self.by.get_or_insert_default().roles.push(role.into());
        self
    }

    /// Has the caller with this name decide, as [`by_role`](Self::by_role) describes. In `name`,
    /// `*` stands for any run of characters, so `*` alone means anyone but the requester.
    pub fn by_caller(mut self, name: impl Into<String>) -> Self {
        self.by.get_or_insert_default().callers.push(name.into());
        self
    }

    /// Has someone with this OAuth scope decide, as [`by_role`](Self::by_role) describes. If this
    /// is called more than once, the approver needs all the scopes.
    pub fn by_scope(mut self, scope: impl Into<String>) -> Self {
        self.by.get_or_insert_default().scopes.push(scope.into());
        self
    }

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
            by,
            location,
            running,
        } = &mut *self;
        running
            .get_or_insert_with(|| {
                Box::pin(
                    cx.clone()
                        .await_approval(request.clone(), by.clone(), location),
                )
            })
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
    /// Returns the name of whoever approved: the caller, an approver or an operator. Without
    /// authentication it is `anonymous`.
    pub fn by(&self) -> &str {
        &self.by
    }
}
