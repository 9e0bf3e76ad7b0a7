//! One exchange with the model: its hooks, its retries and its metrics.

use std::time::{Duration, Instant};

use tracing::Instrument as _;

use super::plan::Plan;
use super::{Completion, ModelError, ModelRequest, TextSink, Usage};
use crate::support::backoff::Backoff;
use crate::support::trace;
use crate::toolkit::Metric;

const RETRY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(32));

/// If a provider asks for a longer delay than this, the request is not retried.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(120);

impl Plan {
    /// Sends the request once, and records its span and its metric.
    async fn attempt(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let provider = &self.client.provider;
        let started = Instant::now();
        let span = trace::chat(provider.name(), provider.model());
        let result = provider
            .complete(request, text)
            .instrument(span.clone())
            .await;

        let Usage {
            input_tokens,
            output_tokens,
            ..
        } = result.as_ref().map(|reply| reply.usage).unwrap_or_default();
        match result.as_ref().map_err(ModelError::status) {
            Ok(_) => trace::record_usage(&span, input_tokens, output_tokens),
            Err(Some(status)) => trace::record_failure(&span, status),
            // This is OpenTelemetry's `error.type` for an error that has no code.
            Err(None) => trace::record_failure(&span, format_args!("_OTHER")),
        }

        let metric = Metric::ModelRequest {
            model: provider.model(),
            failed: result.is_err(),
            input_tokens,
            output_tokens,
            elapsed: started.elapsed(),
        };
        self.toolkit.metrics().record(metric);
        result
    }

    /// Gets the reply to a request: runs the hooks around it, and retries transient failures.
    pub(super) async fn exchange(
        &self,
        mut request: ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let client = &self.client;
        for hooks in &client.model_hooks {
            hooks.before(&mut request).await?;
        }

        let mut attempt = 0u32;
        let mut completion = loop {
            attempt = attempt.saturating_add(1);
            let error = match self.attempt(&request, text).await {
                Ok(completion) => break completion,
                // The caller would see the start of the reply twice.
                Err(error) if text.has_sent_text() => return Err(error),
                Err(error) => error,
            };
            let Some(wait) = self.retry_delay(&error, attempt) else {
                return Err(error);
            };
            tracing::warn!("asking the model again in {wait:.1?}: {error}");
            tokio::time::sleep(wait).await;
        };

        for hooks in client.model_hooks.iter().rev() {
            hooks.after(&mut completion).await?;
        }
        if !text.has_sent_text() {
            text.send(&completion.message.text()).await;
        }
        Ok(completion)
    }

    /// How long to wait after the failure of this attempt, or `None` if there is to be no retry.
    fn retry_delay(&self, error: &ModelError, attempt: u32) -> Option<Duration> {
        let delay = error
            .retry_after()
            .unwrap_or_else(|| with_jitter(RETRY_BACKOFF.after(attempt)));
        let should_retry =
            error.is_transient() && attempt <= self.client.retries && delay <= MAX_RETRY_DELAY;

        let mut planned = should_retry.then_some(delay);
        for hooks in &self.client.model_hooks {
            planned = hooks.retry(error, attempt, planned);
        }
        planned
    }
}

/// Shortens a delay by up to half, at random, so that clients do not all retry at once.
fn with_jitter(delay: Duration) -> Duration {
    let random_byte = uuid::Uuid::new_v4().as_bytes()[0];
    let fraction = f64::from(random_byte) / 256.0;
    delay.mul_f64(1.0 - fraction / 2.0)
}
