//! Questions for a person, which return "pending" until they have an answer.

use std::panic::Location;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::arguments::decode;
use super::form::typed_value;
use super::journal::{Question, Recorded, State, Waits};
use super::{Answer, Context, ErrorKind, Request, RequestKind, ToolError};
use crate::support::ids::fingerprint;
use crate::support::schema;

/// Questions that one run may leave open at once.
const MAX_OPEN: usize = 64;
/// Answers that may fail to fit one question.
const MAX_ATTEMPTS: usize = 3;

/// Where a question stands.
pub(super) enum Standing<T> {
    /// The request to put, perhaps again.
    Open(Request),
    Closed(Result<T, Unanswered>),
}

impl Context {
    /// Goes on only once a person has said yes. [`approval`](Self::approval) is the awaited form.
    ///
    /// # Errors
    ///
    /// [`Unanswered::Pending`] until there is an answer, and [`Unanswered::Declined`] for a no.
    #[track_caller]
    pub fn approve(&self, prompt: impl Into<String>) -> Result<(), Unanswered> {
        self.request(Request::new(RequestKind::Approval, prompt))
            .map(drop)
    }

    /// Asks a person for a value. An answer that does not fit is asked for again, twice at most.
    ///
    /// Never ask for a secret this way: the answer passes through clients, models and stores.
    #[track_caller]
    pub fn ask<T: DeserializeOwned + JsonSchema>(
        &self,
        prompt: impl Into<String>,
    ) -> Result<T, Unanswered> {
        let request = Request::new(RequestKind::Input, prompt)
            .with_data(json!({ "schema": schema::input_of::<T>() }));
        self.converse(request, |answer| {
            let data = answer.data().unwrap_or(&Value::Null);
            decode(data, "").or_else(|cause| {
                data.as_str()
                    .and_then(typed_value)
                    .map_or(Err(cause), |typed| decode(&typed, ""))
            })
        })
    }

    /// Puts any kind of request to a person, and gives their answer if it was not a no.
    #[track_caller]
    pub fn request(&self, request: Request) -> Result<Answer, Unanswered> {
        self.converse(request, |answer| Ok(answer.clone()))
    }

    #[track_caller]
    pub(super) fn converse<T>(
        &self,
        request: Request,
        read: impl Fn(&Answer) -> Result<T, String>,
    ) -> Result<T, Unanswered> {
        let subject = request.prompt.clone();
        self.converse_about(&subject, request, read)
    }

    /// Asks a question that is told from others by `subject`, and not by its prompt.
    #[track_caller]
    pub(crate) fn converse_about<T>(
        &self,
        subject: &str,
        request: Request,
        read: impl Fn(&Answer) -> Result<T, String>,
    ) -> Result<T, Unanswered> {
        let journal = &self.journal;
        journal
            .check_outside_step()
            .map_err(|error| Unanswered::Unusable(error.to_string()))?;
        let request = self.identify(subject, request);
        let key = Question::key(request.id());
        let is_taken = matches!(journal.reach(&key), State::Ended(..));
        // A call that is being given up goes no further than it had come.
        if journal.is_unwinding() && journal.has_operation(&key) && !is_taken {
            return Err(Unanswered::Pending);
        }
        match self.standing(request, read) {
            Standing::Open(_) if journal.open_waits().requests.len() >= MAX_OPEN => {
                Err(Unanswered::Unusable(format!(
                    "the call has asked more than {MAX_OPEN} questions at once"
                )))
            }
            Standing::Open(request) => {
                self.record_question(&request, Some(Location::caller()));
                Err(journal.open(&Waits::for_answer(request)))
            }
            Standing::Closed(result) => {
                if !is_taken {
                    let error = result
                        .as_ref()
                        .err()
                        .map(|cause| ToolError::from(cause.clone()));
                    journal.end(
                        &key,
                        error.map_or(Recorded::Value(Value::Null), |error| Recorded::from(&error)),
                    );
                }
                result
            }
        }
    }

    /// Gives `request` the id and the expiry that it has on every run.
    pub(super) fn identify(&self, subject: &str, mut request: Request) -> Request {
        let journal = &self.journal;
        let name = journal.next_key(format!(
            "{:?}:{}",
            request.kind(),
            fingerprint(&[subject.as_bytes()], 16)
        ));
        let imported = journal.imported_question(journal.count_question(), &request);
        request.id = imported.unwrap_or_else(|| journal.derive(&name, 12));
        let key = Question::key(request.id());
        request.expires_at = match journal.has_operation(&key) {
            true => journal.deadline(&key),
            false => request
                .expires_at
                .map(|time| journal.log().clock().translate(time)),
        };
        request
    }

    pub(super) fn standing<T>(
        &self,
        mut request: Request,
        read: impl Fn(&Answer) -> Result<T, String>,
    ) -> Standing<T> {
        let answers = self.journal.answers(request.id());
        if let Some((answer, _)) = answers.last() {
            if !answer.is_ok() {
                let reason = answer.reason().map(Into::into);
                return Standing::Closed(Err(Unanswered::Declined {
                    prompt: request.prompt,
                    reason,
                }));
            }
            let cause = match read(answer) {
                Ok(value) => return Standing::Closed(Ok(value)),
                Err(cause) => cause,
            };
            request.prompt = format!("{} (That answer did not fit: {cause}.)", request.prompt);
            if answers.len() >= MAX_ATTEMPTS {
                return Standing::Closed(Err(Unanswered::Unusable(request.prompt)));
            }
        }
        if self.has_expired(&request) {
            return Standing::Closed(Err(Unanswered::Expired {
                prompt: request.prompt,
            }));
        }
        request.attempt = answers.len();
        Standing::Open(request)
    }

    /// A question that nobody has been asked yet has not expired, however short its time.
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

    /// Notes that a question is being put, unless an earlier run has.
    pub(super) fn record_question(&self, request: &Request, site: Option<&Location<'_>>) {
        if !self.journal.has_operation(&Question::key(request.id())) && !self.journal.is_unwinding()
        {
            let site = site.map(|place| self.journal.site(place));
            self.journal.record_question(Question::new(request, site));
        }
    }
}

/// Why a question gave no usable answer. Pass it on with `?`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unanswered {
    /// Nobody has answered yet. The call suspends whatever the tool does with this.
    #[error("waiting for an answer")]
    Pending,
    /// The person said no.
    #[error("declined: {prompt}{}", .reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default())]
    #[non_exhaustive]
    Declined {
        /// What was asked.
        prompt: String,
        /// Why, if they said.
        reason: Option<String>,
    },
    /// Several answers in a row did not fit, or the tool keeps asking.
    #[error("{0}")]
    Unusable(String),
    /// No answer came in time.
    #[error("expired with no answer: {prompt}")]
    #[non_exhaustive]
    Expired {
        /// What was asked.
        prompt: String,
    },
}
