//! Describes what went wrong with a request.

use std::io;

use reqwest::Response;
use reqwest::header::LOCATION;
use url::Url;

use crate::support::budget::Exhausted;
use crate::support::limits::exceeded;
use crate::support::messages::clip;
use crate::support::vars::Vars;

/// How much of the body of a refusal is searched for secrets. The rest is dropped.
const MAX_REDACTED_BYTES: usize = 16 * 1024;
/// How much of the body of a refusal goes into the message.
const MAX_EXCERPT_CHARS: usize = 300;

/// Why a request has got no response.
#[derive(Debug)]
pub(crate) struct SendError {
    /// Describes the root cause. The URL is left out, since it may hold a secret.
    pub(crate) message: String,
    /// Whether no connection was made, so that the server cannot have seen the request.
    pub(crate) is_connect: bool,
}

impl SendError {
    pub(super) fn new(error: &dyn std::error::Error, is_connect: bool) -> Self {
        let summary = if is_connect {
            "cannot connect"
        } else {
            "the connection failed"
        };
        let mut root_cause = error;
        while let Some(source) = root_cause.source() {
            root_cause = source;
        }
        Self {
            message: format!("{summary}: {root_cause}"),
            is_connect,
        }
    }
}

impl From<reqwest::Error> for SendError {
    fn from(error: reqwest::Error) -> Self {
        let is_connect = error.is_connect();
        Self::new(&error.without_url(), is_connect)
    }
}

/// Describes an error of reqwest by its root cause, without its URL.
pub(crate) fn describe(error: reqwest::Error) -> String {
    SendError::from(error).message
}

pub(super) fn timed_out() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "operation timed out")
}

/// The description of a response with an unwanted status.
///
/// Reading the body consumes a response, so the message is built in two steps: [`Refusal::of`]
/// before the body is read, and [`Refusal::with_body`] after.
pub(crate) struct Refusal(String);

impl Refusal {
    /// Describes the status of a response, and the target of a redirect that was not followed.
    pub(crate) fn of(response: &Response) -> Self {
        let status = response.status();
        match redirect_target(response) {
            Some(target) => Self(format!(
                "HTTP {status} to {}, which is not followed; configure that address",
                target.origin().ascii_serialization()
            )),
            None => Self(format!("HTTP {status}")),
        }
    }

    /// Completes the message with the start of the body, on one line.
    pub(crate) fn with_body(self, body: &[u8], vars: &Vars) -> String {
        // Secrets are redacted before the excerpt is cut, which could otherwise leave half of one.
        let body = &body[..body.len().min(MAX_REDACTED_BYTES)];
        let text = vars.redact(&String::from_utf8_lossy(body));
        let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if line.is_empty() {
            return self.0;
        }
        format!("{}: {}", self.0, clip(&line, MAX_EXCERPT_CHARS))
    }
}

fn redirect_target(response: &Response) -> Option<Url> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    response.url().join(location).ok()
}

/// Why a body could not be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("{}", exceeded("the reply", *.0, "bytes", "messageBytes"))]
    TooLarge(usize),
    #[error("its reply cannot be held: {0}")]
    NoRoom(#[from] Exhausted),
    #[error("its reply is encoded as {0}, which was not asked for and cannot be decoded")]
    Encoded(String),
    #[error("{0}")]
    Broken(String),
}
