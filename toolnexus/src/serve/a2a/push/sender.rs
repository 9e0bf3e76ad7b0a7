//! Posts one push notification to a webhook, with retries.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue};

use super::Pusher;
use crate::support::net::client;
use crate::tasks::model::Delivery;
use crate::toolkit::Metric;
use crate::wire::a2a::{self as wire, Webhook};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

const TOKEN_HEADER: HeaderName = HeaderName::from_static("x-a2a-notification-token");

impl Pusher {
    /// Posts `body` to a webhook, and retries with backoff. A final failure is logged and counted.
    pub(super) async fn deliver(&self, delivery: Delivery, body: String) {
        let body = Bytes::from(body);
        let mut delays = self.backoff.iter();
        while let Err(cause) = self.post(&delivery, body.clone()).await {
            let Some(delay) = delays.next() else {
                tracing::warn!("an event was not delivered: {cause}");
                self.runtime.metrics.record(Metric::WebhookFailed);
                return;
            };
            tokio::time::sleep(*delay).await;
        }
        self.runtime.metrics.record(Metric::WebhookDelivered);
    }

    async fn post(&self, delivery: &Delivery, body: Bytes) -> Result<(), String> {
        // The URL is checked for each attempt, because the client itself checks no literal address.
        let url = self.guard.check(&delivery.webhook.url).await?;
        let content_type = if delivery.is_legacy {
            "application/json"
        } else {
            wire::CONTENT_TYPE
        };
        let headers = headers(&delivery.webhook, content_type).unwrap_or_default();
        let request = client::post(url, headers, body);

        let response = self.http.send_within(REQUEST_TIMEOUT, request).await?;
        let status = response.status();
        if status.is_success() {
            Ok(())
        } else {
            Err(format!("HTTP {status}"))
        }
    }
}

/// The headers of a delivery, or `None` if the token or the credentials are no valid header value.
pub(super) fn headers(webhook: &Webhook, content_type: &'static str) -> Option<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    if let Some(token) = &webhook.token {
        headers.insert(TOKEN_HEADER, sensitive_value(token)?);
    }
    if let Some(authentication) = &webhook.authentication
        && let Some(credentials) = &authentication.credentials
    {
        let authorization = format!("{} {credentials}", authentication.scheme);
        headers.insert(AUTHORIZATION, sensitive_value(&authorization)?);
    }
    Some(headers)
}

fn sensitive_value(secret: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(secret.trim()).ok()?;
    value.set_sensitive(true);
    Some(value)
}
