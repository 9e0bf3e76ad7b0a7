//! A call that has stopped to ask a person, and the recording of their answer.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::journal::{Entry, Fact, Waits, version1};
use super::{Answer, ErrorKind, Request, ToolError};
use crate::support::messages::quoted;

/// A call that waits for a person, with the journal that its replay needs.
///
/// Record an answer with [`answer`](Self::answer), and call the tool again with
/// [`Context::resuming`](super::Context::resuming).
///
/// A suspension can be serialized, and answered in another process. Store it where callers cannot
/// change it: it holds the approvals given so far, and the results of the call's steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Suspension {
    /// What the call waits for, which includes at least one request.
    waits: Box<Waits>,
    journal: Vec<Entry>,
}

impl TryFrom<Value> for Suspension {
    type Error = String;

    fn try_from(stored: Value) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Current {
            waits: Waits,
            journal: Vec<Entry>,
        }

        // Format version 1 had no journal.
        let parsed = if stored.get("journal").is_some() {
            Current::deserialize(stored).map(|current| (current.waits, current.journal))
        } else {
            version1::Suspension::deserialize(stored).map(version1::Suspension::import)
        };
        let (waits, journal) = parsed.map_err(|error| error.to_string())?;

        if waits.requests.is_empty() {
            return Err("a suspension has at least one request".into());
        }
        Ok(Self::new(waits, journal))
    }
}

impl Suspension {
    /// Creates a suspension. `waits` must have at least one request.
    pub(crate) fn new(waits: Waits, journal: Vec<Entry>) -> Self {
        Self {
            waits: Box::new(waits),
            journal,
        }
    }

    /// Returns the first open question.
    pub fn request(&self) -> &Request {
        &self.waits.requests[0]
    }

    /// Returns every open question. There are several if the tool asked more than one before its
    /// run stopped.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.waits.requests.iter()
    }

    /// Records the answer to one of the questions. The next run asks again those that are still
    /// open.
    ///
    /// # Errors
    ///
    /// - [`AnswerError::WrongId`] if no open question has the answer's id.
    /// - [`AnswerError::Expired`] if that question has expired. The next run then gives the tool
    ///   [`Unanswered::Expired`](super::Unanswered::Expired).
    /// - [`AnswerError::NotAnApprover`] if the question has [approvers](Request::approvers), and a
    ///   yes does not come [from](Answer::by) one of them.
    pub fn answer(&mut self, answer: Answer) -> Result<(), AnswerError> {
        self.waits.check(&answer, Timestamp::now())?;
        self.journal.push(Entry::root(answer.into()));
        Ok(())
    }

    /// Marks the call as cancelled. Resume it afterwards, so that it can clean up.
    ///
    /// That next run only runs the call's undos, releases what the call holds on servers and peers,
    /// and fails as cancelled. A suspension that is merely dropped does none of that.
    pub fn cancel(&mut self) {
        self.give_up(&ToolError::of(
            ErrorKind::Cancelled,
            "the call was cancelled",
        ));
    }

    /// Makes the next run only clean up, and then fail with `error`.
    pub(crate) fn give_up(&mut self, error: &ToolError) {
        self.journal.push(Entry::giving_up(error));
    }

    pub(crate) fn waits(&self) -> &Waits {
        &self.waits
    }

    pub(crate) fn journal(&self) -> &[Entry] {
        &self.journal
    }

    pub(crate) fn into_journal(self) -> Vec<Entry> {
        self.journal
    }
}

impl Waits {
    /// Checks that `answer` is for one of these questions, that the question has not expired, and
    /// that only an approver approves.
    pub(crate) fn check(&self, answer: &Answer, now: Timestamp) -> Result<(), AnswerError> {
        let Some(request) = self.requests.iter().find(|request| request.id == answer.id) else {
            return Err(AnswerError::WrongId(answer.id.clone()));
        };
        if request.has_expired(now) {
            return Err(AnswerError::Expired(answer.id.clone()));
        }

        let decider = answer.decider.as_ref();
        match request.approvers() {
            Some(approvers)
                if answer.is_ok() && !decider.is_some_and(|by| approvers.include(by)) =>
            {
                Err(AnswerError::NotAnApprover(approvers.refusal(decider)))
            }
            _ => Ok(()),
        }
    }
}

impl From<Answer> for Fact {
    fn from(mut answer: Answer) -> Self {
        let decider = answer.decider.take();
        let by = decider.map(|caller| caller.display_name().to_owned());
        Self::Answered { answer, by }
    }
}

/// The reason why an [`Answer`] was rejected.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AnswerError {
    /// No open request has this id.
    #[error("no open request has the id {}", quoted(.0))]
    WrongId(String),
    /// The request with this id has expired.
    #[error("the request {} has expired", quoted(.0))]
    Expired(String),
    /// Someone else must decide the request. The text says who.
    #[error("this answer does not count: {0}")]
    NotAnApprover(String),
}
