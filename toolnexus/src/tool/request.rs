//! A request to a person, and its answer.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::ids::new_id;
use crate::support::messages::quoted;

/// What kind of thing a [`Request`] asks for.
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
    /// A reply from the caller's model. The data is the parameters of MCP's
    /// `sampling/createMessage`.
    Sampling,
    /// The folders that the caller works in.
    Roots,
}

/// A question for a person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub(crate) id: String,
    kind: RequestKind,
    pub(crate) prompt: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) expires_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<String>,
    /// How many answers it has had that did not fit.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) attempt: usize,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl Request {
    pub(crate) const ROOTS_PROMPT: &str = "Which folders may be used? Give one URI a line.";

    /// A request of this kind, to pass to [`Context::request`](super::Context::request).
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

    /// Names it in an MCP `input_required` result. A client that knows the name of a request for a
    /// value may answer in advance.
    #[must_use]
    pub fn with_key(self, key: impl Into<String>) -> Self {
        Self {
            key: Some(key.into()),
            ..self
        }
    }

    /// Refuses an answer that comes later than this, counted from when the question is first asked.
    /// In a task the waiting code then gets [`Unanswered::Expired`](super::Unanswered::Expired).
    #[must_use]
    pub fn expires_in(self, time: Duration) -> Self {
        Self {
            expires_at: Timestamp::now().checked_add(time).ok(),
            ..self
        }
    }

    /// The id that an [`Answer`] names.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What is asked for.
    pub fn kind(&self) -> RequestKind {
        self.kind
    }

    /// The words to show.
    pub fn prompt(&self) -> &str {
        &self.prompt
    }

    /// The page to visit.
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    /// Further details.
    pub fn data(&self) -> Option<&Value> {
        self.data.as_ref()
    }

    /// The JSON Schema of the wanted value.
    pub fn schema(&self) -> Option<&Value> {
        self.data.as_ref()?.get("schema")
    }

    /// When it stops being answerable.
    pub fn expires_at(&self) -> Option<SystemTime> {
        self.expires_at.map(Into::into)
    }

    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expiry| expiry < now)
    }

    /// A yes.
    pub fn approve(&self) -> Answer {
        Answer {
            id: self.id.clone(),
            ok: true,
            data: None,
            reason: None,
            is_form: false,
        }
    }

    /// A no.
    pub fn decline(&self, reason: impl Into<String>) -> Answer {
        Answer {
            ok: false,
            reason: Some(reason.into()),
            ..self.approve()
        }
    }

    /// An answer with a value.
    pub fn reply(&self, data: impl Into<Value>) -> Answer {
        Answer {
            data: Some(data.into()),
            ..self.approve()
        }
    }

    /// The answer that typed text stands for. Only the bare word `yes` approves.
    pub fn reply_with_text(&self, text: &str) -> Answer {
        match self.kind {
            _ if self.wants_value() => self.reply(text),
            _ if text.trim().eq_ignore_ascii_case("yes") => self.approve(),
            _ => self.decline(format!("the answer was {}, not `yes`", quoted(text.trim()))),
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
    /// The data is a form as its client submitted it, to which no default may be added.
    #[serde(default, rename = "form", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_form: bool,
}

impl Answer {
    /// The id of the request it answers.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether the person agreed, or gave a value.
    pub fn is_ok(&self) -> bool {
        self.ok
    }

    /// The value given.
    pub fn data(&self) -> Option<&Value> {
        self.data.as_ref()
    }

    /// Why the person declined.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }
}
