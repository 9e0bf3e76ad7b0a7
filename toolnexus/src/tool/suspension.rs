//! A call that stopped to ask a person, and the answer that lets it go on.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::journal::{Entry, Fact, Waits, version1};
use super::{Answer, ErrorKind, Request, ToolError};
use crate::support::messages::quoted;

/// A call that waits for a person, with the journal that it needs to be run again.
///
/// It can be stored and answered in another process. Keep it where callers cannot change it: it
/// holds the approvals given so far, and the results of the call's steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Suspension {
    /// It has at least one request.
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

        let read = match stored.get("journal") {
            Some(_) => Current::deserialize(stored).map(|current| (current.waits, current.journal)),
            None => version1::Suspension::deserialize(stored).map(version1::Suspension::import),
        };
        let (waits, journal) = read.map_err(|error| error.to_string())?;
        if waits.requests.is_empty() {
            return Err("a suspension has at least one request".into());
        }
        Ok(Self::new(waits, journal))
    }
}

impl Suspension {
    /// `waits` must have a request.
    pub(crate) fn new(waits: Waits, journal: Vec<Entry>) -> Self {
        Self {
            waits: Box::new(waits),
            journal,
        }
    }

    /// The first question.
    pub fn request(&self) -> &Request {
        &self.waits.requests[0]
    }

    /// Every question. There are several if the tool asked again before it gave up its run.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.waits.requests.iter()
    }

    /// Records the answer to one of the questions. Those left open are asked again by the next run.
    ///
    /// # Errors
    ///
    /// If no open question has the answer's id, or if that question has expired. The next run then
    /// gives the waiting code [`Unanswered::Expired`](super::Unanswered::Expired).
    pub fn answer(&mut self, answer: Answer) -> Result<(), AnswerError> {
        self.waits.check(&answer, Timestamp::now())?;
        self.journal
            .push(Entry::root(Fact::Answered { answer, by: None }));
        Ok(())
    }

    /// Gives the call up. The next run only cleans up: it runs the call's undos, releases what the
    /// call holds on servers and peers, and fails as cancelled. A suspension that is merely dropped
    /// does none of that.
    pub fn cancel(&mut self) {
        self.give_up(&ToolError::of(
            ErrorKind::Cancelled,
            "the call was cancelled",
        ));
    }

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
    /// Whether `answer` is for one of these questions, and in time.
    pub(crate) fn check(&self, answer: &Answer, now: Timestamp) -> Result<(), AnswerError> {
        match self.requests.iter().find(|request| request.id == answer.id) {
            None => Err(AnswerError::WrongId(answer.id.clone())),
            Some(request) if request.has_expired(now) => {
                Err(AnswerError::Expired(answer.id.clone()))
            }
            Some(_) => Ok(()),
        }
    }
}

/// Why an [`Answer`] was not taken.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AnswerError {
    /// No open request has this id.
    #[error("no open request has the id {}", quoted(.0))]
    WrongId(String),
    /// The request with this id has expired.
    #[error("the request {} has expired", quoted(.0))]
    Expired(String),
}
