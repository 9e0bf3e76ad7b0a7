//! Suspends and resumes a tool whose work runs on an MCP server or an A2A peer.
//!
//! When the other side asks a question, the work stays open there while our own caller is asked.
//! The journal records that work, so that the next run continues it and does not start it again.

use serde_json::Value;

use super::journal::{Fact, Question, Recorded, RemoteWork, State, Waits};
use super::{Answer, Context, ErrorKind, Request, ToolError, Unanswered};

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
    fn requests(&self) -> Vec<&Request> {
        match self {
            Self::Retry { open, .. } => open.iter().map(|(_, request)| request).collect(),
            Self::Task(task) => task.open.iter().map(|(_, request)| request).collect(),
            Self::Held { request, .. } | Self::Login { request, .. } => vec![request],
            Self::Peer(task) => vec![&task.request],
        }
    }
}

impl Context {
    /// Takes the work that `tool` has left open in an earlier run, and decides what to do with it.
    pub(crate) fn resume_remote(&self, tool: &str) -> Resumption {
        let journal = &self.journal;
        let work = journal.take_remote_work(tool);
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
            self.record_question(request, None);
        }

        let waits = Waits {
            requests,
            ..Waits::default()
        };
        self.journal.open(&waits).into()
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
