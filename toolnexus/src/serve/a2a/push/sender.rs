//! Posts one push notification to a webhook, with retries.

use std::time::Duration;

use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue};

use super::Pusher;
use crate::support::net::client::describe;
use crate::tasks::model::Delivery;
use crate::toolkit::Metric;
use crate::wire::a2a::{self as wire, Webhook};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// The headers of each delivery, unless a token cannot stand in one.
pub(super) fn headers(webhook: &Webhook, is_legacy: bool) -> Option<HeaderMap> {
    let content_type = if is_legacy {
        "application/json"
    } else {
        wire::CONTENT_TYPE
    };
    let credentials = webhook
        .authentication
        .as_ref()
        .and_then(|auth| Some(format!("{} {}", auth.scheme, auth.credentials.as_ref()?)));
    let token = (
        HeaderName::from_static("x-a2a-notification-token"),
        webhook.token.clone(),
    );
    let mut headers =
        HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]);
    for (name, text) in [token, (AUTHORIZATION, credentials)]
        .into_iter()
        .filter_map(|(name, text)| Some((name, text?)))
    {
        let mut value = HeaderValue::try_from(text.trim()).ok()?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Some(headers)
}

impl Pusher {
    pub(super) async fn deliver(&self, target: Delivery, body: String) {
        let mut waits = self.backoff.iter();
        while let Err(cause) = self.post(&target, body.clone()).await {
            let Some(wait) = waits.next() else {
                tracing::warn!("an event was not delivered: {cause}");
                self.runtime.metrics.record(Metric::WebhookFailed);
                return;
            };
            tokio::time::sleep(*wait).await;
        }
        self.runtime.metrics.record(Metric::WebhookDelivered);
    }

    async fn post(&self, target: &Delivery, body: String) -> Result<(), String> {
        let url = self.guard.check(&target.webhook.url).await?;
        let is_https = url.scheme() == "https";
        let http = self.http[usize::from(is_https)]
            .get_or_init(|| self.guard.client(is_https))
            .as_ref()?;
        let request = http
            .post(url)
            .headers(headers(&target.webhook, target.is_legacy).unwrap_or_default())
            .timeout(REQUEST_TIMEOUT)
            .body(body);
        let status = request.send().await.map_err(describe)?.status();
        if status.is_success() {
            Ok(())
        } else {
            Err(format!("HTTP {status}"))
        }
    }
}
