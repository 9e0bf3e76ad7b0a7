//! Describes what went wrong with a request.

use reqwest::Response;
use reqwest::header::LOCATION;

use crate::support::limits::exceeded;
use crate::support::messages::{clip, with_causes};
use crate::support::vars::Vars;

pub(crate) fn describe(error: reqwest::Error) -> String {
    let what = if error.is_connect() {
        "cannot connect"
    } else {
        "the connection failed"
    };
    let error = error.without_url();
    let root = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
        error.source()
    })
    .last();
    format!("{what}: {}", root.map(with_causes).unwrap_or_default())
}

/// What to say of an unwanted response, after its body has been read.
pub(crate) struct Refusal(String);

impl Refusal {
    pub(crate) fn of(response: &Response) -> Self {
        let target = response
            .headers()
            .get(LOCATION)
            .and_then(|to| response.url().join(to.to_str().ok()?).ok());
        Self(
            match target.filter(|_| response.status().is_redirection()) {
                Some(to) => format!(
                    "HTTP {} to {}, which is not followed; configure that address",
                    response.status(),
                    to.origin().ascii_serialization()
                ),
                None => format!("HTTP {}", response.status()),
            },
        )
    }

    /// Hides secrets before the body is cut short, which could otherwise leave half of one.
    pub(crate) fn with_body(self, body: &[u8], vars: &Vars) -> String {
        let text = vars.redact(&String::from_utf8_lossy(&body[..body.len().min(16 * 1024)]));
        match text.split_whitespace().collect::<Vec<_>>().join(" ") {
            text if text.is_empty() => self.0,
            text => format!("{}: {}", self.0, clip(&text, 300)),
        }
    }
}

/// Why a body could not be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("{}", exceeded("the reply", *.0, "bytes", "messageBytes"))]
    TooLarge(usize),
    #[error("{0}")]
    Broken(String),
}
