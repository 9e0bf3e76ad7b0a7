//! A request to a person, and its answer.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Approvers;
use crate::auth::Caller;
use crate::support::ids::new_id;
use crate::support::messages::quoted;

/// What a [`Request`] asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RequestKind {
    /// A yes or a no.
    Approval,
    /// A value that fits [`Request::schema`].
    Input,
    /// A reply in words.
    Question,
    /// A visit to [`Request::url`]. This is the only place where secrets may be entered.
    Authorization,
    /// A reply from the caller's model. The request's data holds the parameters of MCP's
    /// `sampling/createMessage`.
    Sampling,
    /// The folders that the caller works in.
    Roots,
}

/// A question for a person, or for the client that they use.
///
/// A tool sends one with [`Context::request`](super::Context::request). The caller finds it in a
/// [`Suspension`](super::Suspension), and makes an [`Answer`] with [`approve`](Self::approve),
/// [`decline`](Self::decline) or [`reply`](Self::reply).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub(crate) id: String,
    kind: RequestKind,
    pub(crate) prompt: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) data: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) expires_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<String>,
    /// The number of answers so far that did not fit.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) attempt: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approvers: Option<Box<Approvers>>,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl Request {
    pub(crate) const ROOTS_PROMPT: &str = "Which folders may be used? Give one URI a line.";

    /// Creates a request of this kind, to pass to [`Context::request`](super::Context::request).
    pub fn new(kind: RequestKind, prompt: impl Into<String>) -> Self {
        Self {
            id: new_id(),
            kind,
            prompt: prompt.into(),
            url: None,
            data: None,
            expires_at: None,
            key: None,
            attempt: 0,
            approvers: None,
        }
    }

    /// Sets the page that the person must visit.
    #[must_use]
    pub fn with_url(self, url: impl Into<String>) -> Self {
        Self {
            url: Some(url.into()),
            ..self
        }
    }

    /// Attaches details for whoever shows the request. Its member `schema` describes the answer.
    #[must_use]
    pub fn with_data(self, data: Value) -> Self {
        Self {
            data: Some(data),
            ..self
        }
    }

    /// Sets the request's key in an MCP `input_required` result. A client that knows the key of a
    /// request for a value may answer it in advance.
    #[must_use]
    pub fn with_key(self, key: impl Into<String>) -> Self {
        Self {
            key: Some(key.into()),
            ..self
        }
    }

    /// Sets a time limit, counted from when the question is first asked. A later answer is
    /// rejected, and in a task the tool then gets
    /// [`Unanswered::Expired`](super::Unanswered::Expired). By default a request does not expire.
    #[must_use]
    pub fn expires_in(self, time: Duration) -> Self {
        Self {
            expires_at: Timestamp::now().checked_add(time).ok(),
            ..self
        }
    }

    /// Returns the id by which an [`Answer`] refers to this request.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns a key that a task never uses twice. A question is asked again under the same id if
    /// its answer did not fit, so the key includes the attempt.
    pub(crate) fn attempt_key(&self) -> String {
        format!("{}-{}", self.id, self.attempt)
    }

    /// Returns what the request asks for.
    pub fn kind(&self) -> RequestKind {
        self.kind
    }

    /// Returns the text to show to the person.
    pub fn prompt(&self) -> &str {
        &self.prompt
    }

    /// Returns the page that the person must visit, if there is one.
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    /// Returns the details for whoever shows the request, if there are any.
    pub fn data(&self) -> Option<&Value> {
        self.data.as_ref()
    }

    /// Returns the JSON Schema of the requested value, if there is one.
    pub fn schema(&self) -> Option<&Value> {
        self.data.as_ref()?.get("schema")
    }

    /// Returns the time after which an answer is rejected, if there is one.
    pub fn expires_at(&self) -> Option<SystemTime> {
        self.expires_at.map(Into::into)
    }

    /// Returns who must decide, if the request is an approval that the caller may not give.
    ///
    /// Do not put such a request to the caller. Its answer must name who gave it, with
    /// [`Answer::by`].
    pub fn approvers(&self) -> Option<&Approvers> {
        self.approvers.as_deref()
    }

    /// Returns true if the caller is the one to answer.
    pub(crate) fn is_for_caller(&self) -> bool {
        self.approvers.is_none()
    }

    /// Returns true if an approver must decide, and at this program.
    pub(crate) fn is_for_local_approvers(&self) -> bool {
        self.approvers()
            .is_some_and(|approvers| approvers.remote.is_none())
    }

    /// Returns what the caller is told of the request: its prompt, and who must decide if they are
    /// not the one.
    pub(crate) fn status_text(&self) -> String {
        match (&self.approvers, &self.url) {
            (Some(approvers), _) => format!("Waiting for approval by {approvers}: {}", self.prompt),
            (None, Some(url)) => format!("{}\n{url}", self.prompt),
            (None, None) => self.prompt.clone(),
        }
    }

    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expiry| expiry < now)
    }

    /// Returns an answer that approves this request.
    pub fn approve(&self) -> Answer {
        Answer {
            id: self.id.clone(),
            ok: true,
            data: None,
            reason: None,
            is_form: false,
            decider: None,
        }
    }

    /// Returns an answer that declines this request.
    pub fn decline(&self, reason: impl Into<String>) -> Answer {
        self.decline_with(Some(reason.into()))
    }

    pub(crate) fn decline_with(&self, reason: Option<String>) -> Answer {
        Answer {
            ok: false,
            reason,
            ..self.approve()
        }
    }

    /// Returns an answer that gives a value for this request.
    pub fn reply(&self, data: impl Into<Value>) -> Answer {
        Answer {
            data: Some(data.into()),
            ..self.approve()
        }
    }

    /// Returns the answer for text that a person has typed.
    ///
    /// If the request asks for a value, the text is that value. Otherwise the word `yes` on its own
    /// approves, in any letter case, and any other text declines.
    pub fn reply_with_text(&self, text: &str) -> Answer {
        if self.wants_value() {
            return self.reply(text);
        }

        let text = text.trim();
        if text.eq_ignore_ascii_case("yes") {
            self.approve()
        } else {
            self.decline(format!("the answer was {}, not `yes`", quoted(text)))
        }
    }
}

/// A person's answer to a [`Request`], made by that request's methods or read from JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub(super) id: String,
    ok: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// True if the data is a form exactly as its client submitted it, so that no default may be
    /// added.
    #[serde(default, rename = "form", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_form: bool,
    /// Who gave the answer. It is never read from JSON, so that no client can claim it.
    #[serde(skip)]
    pub(super) decider: Option<Caller>,
}

impl Answer {
    /// Names who gave the answer, which an approval with [approvers](Request::approvers) requires.
    ///
    /// Your code vouches for `caller`. The name is not a part of the answer's JSON, so it counts
    /// only within this process.
    #[must_use]
    pub fn by(self, caller: &Caller) -> Self {
        Self {
            decider: Some(caller.clone()),
            ..self
        }
    }

    /// Returns the id of the request that this answers.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns true if the person approved or gave a value, and false if they declined.
    pub fn is_ok(&self) -> bool {
        self.ok
    }

    /// Returns the value that the person gave, if any.
    pub fn data(&self) -> Option<&Value> {
        self.data.as_ref()
    }

    /// Returns why the person declined, if they said.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }
}
