//! Questions for a person, which return [`Unanswered::Pending`] until they have an answer.
//!
//! These methods do not await, so a tool that is not async can use them. A question's id is derived
//! from its kind and its prompt, which is how a replay finds the answer.

use std::panic::Location;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::arguments::decode;
use super::form::parse_typed_text;
use super::journal::{Question, Recorded, State, Waits};
use super::{Answer, Context, ErrorKind, Request, RequestKind, ToolError};
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::schema;

/// The most questions that one run may leave open at once.
const MAX_OPEN: usize = 64;
/// The most answers that one question may get, if none of them fits.
const MAX_ATTEMPTS: usize = 3;
/// The length of the hash of a question's subject.
const SUBJECT_HASH_BYTES: usize = 16;
/// The length of a question's id.
const ID_BYTES: usize = 12;

/// Whether a question still needs an answer.
pub(super) enum QuestionStatus<T> {
    /// The request must be sent, for the first time or after an answer that did not fit.
    Open(Request),
    /// The question has been answered or declined, or can no longer be answered.
    Closed(Result<T, Unanswered>),
}

/// What asks a question.
#[derive(Clone, Copy)]
pub(super) enum Asker<'a> {
    /// The code at this location.
    Code(&'a Location<'a>),
    /// An approval rule, about a call of the tool with this name.
    Rule(&'a str),
    /// An MCP server or an A2A peer.
    #[cfg(feature = "client")]
    Remote,
}

impl Context {
    /// Asks a person for approval, and returns `Ok` once they have given it.
    ///
    /// The prompt must be the same on each run. [`approval`](Self::approval) is the awaited form,
    /// which can also expire and tells who approved.
    ///
    /// # Errors
    ///
    /// - [`Unanswered::Pending`] until there is an answer. Pass it on with `?`.
    /// - [`Unanswered::Declined`] if the person declines.
    /// - [`Unanswered::Unusable`] within the body of a step, or if 64 questions are open already.
    #[track_caller]
    pub fn approve(&self, prompt: impl Into<String>) -> Result<(), Unanswered> {
        self.request(Request::new(RequestKind::Approval, prompt))
            .map(drop)
    }

    /// Asks a person for a value. If the answer is not a `T`, the question is asked again, twice at
    /// most.
    ///
    /// The prompt must be the same on each run. Never ask for a secret this way: the answer passes
    /// through clients, models and stores.
    ///
    /// # Errors
    ///
    /// - [`Unanswered::Pending`] until there is an answer. Pass it on with `?`.
    /// - [`Unanswered::Declined`] if the person declines.
    /// - [`Unanswered::Unusable`] after three answers that do not fit, within the body of a step,
    ///   or if 64 questions are open already.
    #[track_caller]
    pub fn ask<T: DeserializeOwned + JsonSchema>(
        &self,
        prompt: impl Into<String>,
    ) -> Result<T, Unanswered> {
        let request = Request::new(RequestKind::Input, prompt)
            .with_data(json!({ "schema": schema::input_of::<T>() }));
        self.ask_and_parse(request, parse_value)
    }

    /// Sends any kind of request to a person, and returns their answer.
    ///
    /// The prompt must be the same on each run. The answer's data is not checked against the
    /// request's schema.
    ///
    /// # Errors
    ///
    /// - [`Unanswered::Pending`] until there is an answer. Pass it on with `?`.
    /// - [`Unanswered::Declined`] if the person declines.
    /// - [`Unanswered::Expired`] if the time given to [`Request::expires_in`] has passed.
    /// - [`Unanswered::Unusable`] within the body of a step, or if 64 questions are open already.
    #[track_caller]
    pub fn request(&self, mut request: Request) -> Result<Answer, Unanswered> {
        // A request that was copied from another call must not bring that call's requester along.
        if let Some(approvers) = request.approvers.take() {
            request = self.for_approvers(request, approvers.by)?;
        }
        self.ask_and_parse(request, |answer| Ok(answer.clone()))
    }

    /// Asks a question that is identified by its prompt. If `parse` rejects the answer, the
    /// question is asked again with the reason.
    #[track_caller]
    pub(super) fn ask_and_parse<T>(
        &self,
        request: Request,
        parse: impl Fn(&Answer) -> Result<T, String>,
    ) -> Result<T, Unanswered> {
        let subject = request.prompt.clone();
        self.ask_about(&subject, request, Asker::Code(Location::caller()), parse)
    }

    /// Asks a question that is identified by `subject`, so that its prompt may differ between runs.
    pub(super) fn ask_about<T>(
        &self,
        subject: &str,
        request: Request,
        asker: Asker<'_>,
        parse: impl Fn(&Answer) -> Result<T, String>,
    ) -> Result<T, Unanswered> {
        let journal = &self.journal;
        journal
            .check_outside_step()
            .map_err(|error| Unanswered::Unusable(error.to_string()))?;

        let request = self.with_stable_id(subject, request);
        let key = Question::key(request.id());
        let has_ended = matches!(journal.reach(&key), State::Ended(..));
        // A call that is unwinding must not get further than its earlier runs did.
        if journal.is_unwinding() && journal.has_operation(&key) && !has_ended {
            return Err(Unanswered::Pending);
        }

        match self.question_status(request, parse) {
            QuestionStatus::Open(_) if journal.open_waits().requests.len() >= MAX_OPEN => {
                Err(Unanswered::Unusable(format!(
                    "the call has asked more than {MAX_OPEN} questions at once"
                )))
            }
            QuestionStatus::Open(request) => {
                self.record_question(&request, asker);
                Err(journal.open(&Waits::for_answer(request)))
            }
            QuestionStatus::Closed(result) => {
                if !has_ended {
                    // The value is not recorded, because a replay parses the answer again.
                    let recorded = match &result {
                        Ok(_) => Recorded::Value(Value::Null),
                        Err(cause) => Recorded::from(&ToolError::from(cause.clone())),
                    };
                    journal.end(&key, recorded);
                }
                result
            }
        }
    }

    /// Gives `request` the id and the expiry that it has on every run.
    pub(super) fn with_stable_id(&self, subject: &str, mut request: Request) -> Request {
        let journal = &self.journal;
        let subject_hash = fingerprint(&[subject.as_bytes()], SUBJECT_HASH_BYTES);
        let name = journal.next_key(format!("{:?}:{subject_hash}", request.kind()));
        let imported_id = journal.imported_question(journal.count_question(), &request);
        request.id = imported_id.unwrap_or_else(|| journal.derive(&name, ID_BYTES));

        let key = Question::key(request.id());
        request.expires_at = if journal.has_operation(&key) {
            journal.deadline(&key)
        } else {
            request
                .expires_at
                .map(|time| journal.log().clock().translate(time))
        };
        request
    }

    /// Works out the status of a question from its latest answer and its expiry.
    pub(super) fn question_status<T>(
        &self,
        mut request: Request,
        parse: impl Fn(&Answer) -> Result<T, String>,
    ) -> QuestionStatus<T> {
        let answers = self.journal.answers(request.id());
        if let Some((answer, by)) = answers.last() {
            if !answer.is_ok() {
                let declined = self.declined(request.prompt, answer, by.as_deref());
                return QuestionStatus::Closed(Err(declined));
            }

            let cause = match parse(answer) {
                Ok(value) => return QuestionStatus::Closed(Ok(value)),
                Err(cause) => cause,
            };
            request.prompt = format!("{} (That answer did not fit: {cause}.)", request.prompt);
            if answers.len() >= MAX_ATTEMPTS {
                return QuestionStatus::Closed(Err(Unanswered::Unusable(request.prompt)));
            }
        }

        if self.has_expired(&request) {
            return QuestionStatus::Closed(Err(Unanswered::Expired {
                prompt: request.prompt,
            }));
        }
        request.attempt = answers.len();
        QuestionStatus::Open(request)
    }

    /// Returns true if the question has expired. One that has not been asked yet never has, however
    /// short its time limit.
    pub(super) fn has_expired(&self, request: &Request) -> bool {
        let key = Question::key(request.id());
        match self.journal.state(&key) {
            State::Ended(_, result) => {
                matches!(&*result, Recorded::Error(error) if error.kind == ErrorKind::Expired)
            }
            _ => self
                .journal
                .deadline(&key)
                .is_some_and(|deadline| deadline <= self.journal.log().clock().now()),
        }
    }

    /// Records that a question is being asked, unless it is recorded or the call is unwinding.
    pub(super) fn record_question(&self, request: &Request, asker: Asker<'_>) {
        let journal = &self.journal;
        if journal.has_operation(&Question::key(request.id())) || journal.is_unwinding() {
            return;
        }

        let mut question = Question::new(request, None);
        match asker {
            Asker::Code(location) => question.site = Some(journal.site(&location.to_string())),
            // A reload may change who must approve, and that is no question that varies by mistake.
            Asker::Rule(tool) => {
                question.site = Some(journal.site(&to_json(&(tool, request.approvers()))));
                question.rule_for = Some(tool.to_owned());
            }
            #[cfg(feature = "client")]
            Asker::Remote => {}
        }
        journal.record_question(question);
    }

    /// The error for a question that `answer` has declined. `by` is the name of whoever gave it.
    pub(super) fn declined(&self, prompt: String, answer: &Answer, by: Option<&str>) -> Unanswered {
        Unanswered::Declined {
            prompt,
            reason: answer.reason().map(Into::into),
            by: by
                .filter(|by| *by != self.caller().display_name())
                .map(Into::into),
        }
    }
}

/// Parses the data of an answer as a `T`, or else as text that a person has typed for a `T`.
fn parse_value<T: DeserializeOwned>(answer: &Answer) -> Result<T, String> {
    let data = answer.data().unwrap_or(&Value::Null);
    let cause = match decode(data, "") {
        Ok(value) => return Ok(value),
        Err(cause) => cause,
    };
    match data.as_str().and_then(parse_typed_text) {
        Some(typed) => decode(&typed, ""),
        None => Err(cause),
    }
}

/// The reason why a question has no usable answer. Pass it on with `?`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unanswered {
    /// Nobody has answered yet. The call suspends, whatever the tool does with this error.
    #[error("waiting for an answer")]
    Pending,
    /// The person declined.
    #[error("declined: {prompt}{}", in_parentheses(.reason.as_deref(), .by.as_deref()))]
    #[non_exhaustive]
    Declined {
        /// The prompt of the question.
        prompt: String,
        /// The person's reason, if they gave one.
        reason: Option<String>,
        /// The person's name, if they are not the caller.
        by: Option<String>,
    },
    /// Several answers in a row did not fit, too many questions are open, or the question was asked
    /// within the body of a step.
    #[error("{0}")]
    Unusable(String),
    /// No answer came in time.
    #[error("expired with no answer: {prompt}")]
    #[non_exhaustive]
    Expired {
        /// The prompt of the question.
        prompt: String,
    },
}

fn in_parentheses(reason: Option<&str>, by: Option<&str>) -> String {
    match (reason, by) {
        (Some(reason), Some(by)) => format!(" (by {by}: {reason})"),
        (Some(reason), None) => format!(" ({reason})"),
        (None, Some(by)) => format!(" (by {by})"),
        (None, None) => String::new(),
    }
}
