//! The URL that is told of new approvals.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderValue};

use crate::support::net::client::{self, Http, expand_headers, expand_url};
use crate::support::vars::Vars;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// A URL that is told of each approval that someone other than its requester must decide.
///
/// It gets a POST with the approval as `GET /approvals` lists it, and with `approvers`, who may
/// decide, and `url`, where they do. The POST is repeated until it gets a status of 2xx or the
/// approval has closed, so it may arrive twice. The URL and the headers may contain variables such
/// as `${TOKEN}`.
///
/// In a config file this is `toolnexus.approval.webhook`.
///
/// ```
/// use toolnexus::App;
/// use toolnexus::serving::ApprovalWebhook;
///
/// let webhook = ApprovalWebhook::new("https://chat.example/hooks/approvals")
///     .header("Authorization", "Bearer ${CHAT_TOKEN}");
/// let app = App::default().approval_webhook(webhook);
/// ```
#[derive(Clone)]
#[must_use]
pub struct ApprovalWebhook {
    url: String,
    headers: Vec<(String, String)>,
    pub(crate) vars: Vars,
}

impl ApprovalWebhook {
    /// Describes the webhook at `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            headers: Vec::new(),
            vars: Vars::default(),
        }
    }

    /// Adds a header to each request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Checks the settings by expanding their variables.
    pub(super) fn verify(&self) -> Result<(), String> {
        expand_url(&self.url, &self.vars)?;
        expand_headers(&self.headers, &self.vars).map(drop)
    }

    pub(super) async fn post(&self, body: String) -> Result<(), String> {
        let headers = self.headers.iter().map(|(_, value)| value);
        self.vars.refresh(headers.chain([&self.url])).await;
        let url = expand_url(&self.url, &self.vars)?;
        let mut headers = expand_headers(&self.headers, &self.vars)?;
        let json = HeaderValue::from_static("application/json");
        headers.entry(CONTENT_TYPE).or_insert(json);

        let request = client::post(url, headers, body);
        let response = Http::default()
            .send_within(REQUEST_TIMEOUT, request)
            .await?;
        let status = response.status();
        if status.is_success() {
            Ok(())
        } else {
            Err(format!("HTTP {status}"))
        }
    }
}

// The URL and the headers may hold secrets.
impl std::fmt::Debug for ApprovalWebhook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ApprovalWebhook").finish_non_exhaustive()
    }
}
