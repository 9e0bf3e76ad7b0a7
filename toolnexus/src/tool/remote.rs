//! Suspends and resumes a tool whose work runs on an MCP server or an A2A peer.
//!
//! When the other side asks a question, the work stays open there while our own caller is asked.
//! The journal records that work, so that the next run continues it and does not start it again.

use std::time::Duration;

use serde_json::Value;

use super::approvers::Polls;
use super::journal::{Fact, Question, Recorded, RemoteWork, State, Waits};
use super::question::Asker;
use super::{Answer, Context, ErrorKind, Request, ToolError, Unanswered};

/// Another program's approval is polled after this delay, which then grows by a quarter each time.
/// A decision is so noticed within about a quarter of the time that it took.
const FIRST_POLL_DELAY: Duration = Duration::from_millis(100);
const POLL_DELAY_GROWTH: f64 = 1.25;
const MAX_POLL_DELAY: Duration = Duration::from_secs(60);
/// How many polls in a row may fail before the call does. It lets the other program restart.
const MAX_FAILED_POLLS: u32 = 60;

impl Request {
    /// Makes our own record of an approval that another program waits for. `earlier` is that of the
    /// last poll. Returns `None` if the request is no such approval.
    pub(crate) fn into_remote_approval(mut self, earlier: Option<&Self>) -> Option<Self> {
        let earlier = earlier.filter(|earlier| earlier.id == self.id);
        let earlier_polls = earlier.and_then(|earlier| earlier.approvers()?.remote);
        self.approvers.as_mut()?.remote = Some(Polls {
            count: earlier_polls.map_or(0, |polls| polls.count.saturating_add(1)),
            failures: 0,
        });
        // The other program ends the wait, by its own clock. Its copy of the arguments would only
        // be stored again with each poll.
        self.expires_at = None;
        self.data = None;
        Some(self)
    }

    /// Counts a poll of a remote approval that got no answer. Returns false if there were too many.
    pub(crate) fn count_failed_poll(&mut self) -> bool {
        let Some(polls) = self
            .approvers
            .as_mut()
            .and_then(|approvers| approvers.remote.as_mut())
        else {
            return false;
        };
        polls.count = polls.count.saturating_add(1);
        polls.failures += 1;
        polls.failures <= MAX_FAILED_POLLS
    }

    fn poll_delay(&self) -> Duration {
        let polls = self.approvers().and_then(|approvers| approvers.remote);
        let growth = POLL_DELAY_GROWTH.powf(polls.unwrap_or_default().count.into());
        let seconds = FIRST_POLL_DELAY.as_secs_f64() * growth;
        Duration::from_secs_f64(seconds.min(MAX_POLL_DELAY.as_secs_f64()))
    }
}

/// What a remote tool must do in this run.
pub(crate) enum Resumption {
    /// Make the call, since no earlier run has left work open.
    Begin,
    /// Continue the work that an earlier run has left open.
    Continue(RemoteWork),
    /// Cancel the open work on the other side, if there is any, and fail with this error.
    Release(Option<RemoteWork>, ToolError),
}

impl RemoteWork {
    /// Returns the questions for which this work waits.
    pub(crate) fn requests(&self) -> Vec<&Request> {
        match self {
            Self::Retry { open, .. } => open.iter().map(|(_, request)| request).collect(),
            Self::Task(task) => task.open.iter().map(|(_, request)| request).collect(),
            Self::Held { request, .. } | Self::Login { request, .. } => vec![request],
            Self::Visit { requests, .. } => requests.iter().collect(),
            Self::Peer(task) => vec![&task.request],
            Self::Relayed(_) => Vec::new(),
        }
    }
}

impl Context {
    /// Takes the work that `tool` has left open in an earlier run, and decides what to do with it.
    ///
    /// A poll stays in the journal, so that it goes on after a crash. The tool must therefore call
    /// [`end_remote`](Self::end_remote) as it returns.
    pub(crate) fn resume_remote(&self, tool: &str) -> Resumption {
        let journal = &self.journal;
        let poll = journal.open_poll(tool).filter(|_| !journal.is_unwinding());
        let work = poll.or_else(|| journal.take_remote_work(tool));
        if journal.is_unwinding() {
            if work.is_some() {
                journal.begin_release();
            }
            let error = ToolError::of(ErrorKind::Cancelled, "the call was given up");
            return Resumption::Release(work, error);
        }

        let Some(work) = work else {
            return Resumption::Begin;
        };
        let expired = work
            .requests()
            .into_iter()
            .find(|request| journal.answers(request.id()).is_empty() && self.has_expired(request));
        match expired {
            Some(request) => {
                let prompt = request.prompt.clone();
                Resumption::Release(Some(work), Unanswered::Expired { prompt }.into())
            }
            None => Resumption::Continue(work),
        }
    }

    /// Takes the poll that `tool` has left open out of the journal, unless the call goes on
    /// waiting.
    pub(crate) fn end_remote(&self, tool: &str) {
        let journal = &self.journal;
        if journal.open_poll(tool).is_some() && journal.open_waits().is_empty() {
            journal.take_remote_work(tool);
        }
    }

    /// Records open work that the next run of `tool` must continue.
    pub(crate) fn leave_remote(&self, tool: &str, work: RemoteWork) {
        self.journal.append(Fact::Remote {
            tool: tool.to_owned(),
            work: Some(work),
        });
    }

    /// Records `work`, and suspends the call on its questions, which keep their ids. Returns the
    /// error for the tool to pass on.
    pub(crate) fn suspend_remote(&self, tool: &str, work: RemoteWork) -> ToolError {
        let requests: Vec<_> = work.requests().into_iter().cloned().collect();
        self.leave_remote(tool, work);
        for request in &requests {
            self.record_question(request, Asker::Remote);
        }

        let waits = Waits {
            requests,
            ..Waits::default()
        };
        self.journal.open(&waits).into()
    }

    /// Waits until it is time to ask again whether another program's `approval` has been decided.
    ///
    /// A call that can be woken records `work` and suspends, so that it holds nothing meanwhile and
    /// outlives a crash. The error is then for the tool to pass on. Any other call sleeps.
    pub(crate) async fn await_remote_approval(
        &self,
        tool: &str,
        work: RemoteWork,
        approval: &Request,
    ) -> Result<(), ToolError> {
        let log = self.journal.log();
        let delay = approval.poll_delay();
        if !log.can_wake() {
            tokio::time::sleep(delay).await;
            return Ok(());
        }

        self.leave_remote(tool, work);
        let waits = Waits {
            timer: Some(log.clock().after(delay)),
            ..Waits::for_answer(approval.clone())
        };
        Err(self.journal.open(&waits).into())
    }

    /// Returns the latest answer to a question of remote work, and records that it has been used.
    pub(crate) fn answer_to(&self, request: &Request) -> Option<Answer> {
        let key = Question::key(request.id());
        let state = self.journal.reach(&key);
        let (answer, _) = self.journal.answers(request.id()).pop()?;
        if !matches!(state, State::Ended(..)) {
            self.journal.end(&key, Recorded::Value(Value::Null));
        }
        Some(answer)
    }
}
