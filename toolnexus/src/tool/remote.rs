//! How a tool of a server or a peer leaves work open there while our caller is asked, and takes it
//! up again.

use super::journal::{Fact, Question, Recorded, RemoteWork, State, Waits};
use super::{Answer, Context, ErrorKind, Request, ToolError, Unanswered};

/// What a remote tool is to do in this run.
pub(crate) enum Resumption {
    /// Make the call.
    Begin,
    Continue(RemoteWork),
    /// Tell the other side that the work is given up, if there is any, and fail.
    Release(Option<RemoteWork>, ToolError),
}

impl RemoteWork {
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
    /// Takes up what the tool `tool` left open in the run before.
    pub(crate) fn resume_remote(&self, tool: &str) -> Resumption {
        let journal = &self.journal;
        let work = journal.take_remote_work(tool);
        if journal.is_unwinding() {
            if work.is_some() {
                journal.begin_release();
            }
            return Resumption::Release(
                work,
                ToolError::of(ErrorKind::Cancelled, "the call was given up"),
            );
        }
        let Some(work) = work else {
            return Resumption::Begin;
        };
        let is_lost = |request: &&Request| {
            journal.answers(request.id()).is_empty() && self.has_expired(request)
        };
        match work
            .requests()
            .into_iter()
            .find(is_lost)
            .map(|request| request.prompt.clone())
        {
            Some(prompt) => Resumption::Release(Some(work), Unanswered::Expired { prompt }.into()),
            None => Resumption::Continue(work),
        }
    }

    /// Notes work that the next run of the tool `tool` must go on with.
    pub(crate) fn leave_remote(&self, tool: &str, work: RemoteWork) {
        self.journal.append(Fact::Remote {
            tool: tool.to_owned(),
            work: Some(work),
        });
    }

    /// Suspends on the questions of `work`, whose ids are kept.
    pub(crate) fn suspend_remote(&self, tool: &str, work: RemoteWork) -> ToolError {
        let requests: Vec<_> = work.requests().into_iter().cloned().collect();
        self.leave_remote(tool, work);
        for request in &requests {
            self.record_question(request, None);
        }
        self.journal
            .open(&Waits {
                requests,
                ..Waits::default()
            })
            .into()
    }

    /// The answer to one of those questions.
    pub(crate) fn answer_to(&self, request: &Request) -> Option<Answer> {
        let key = Question::key(request.id());
        let state = self.journal.reach(&key);
        let (answer, _) = self.journal.answers(request.id()).pop()?;
        if !matches!(state, State::Ended(..)) {
            self.journal.end(&key, Recorded::Value(().into()));
        }
        Some(answer)
    }
}
