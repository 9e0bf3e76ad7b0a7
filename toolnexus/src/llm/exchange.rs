//! One exchange with the model: its hooks, its retries and its metrics.

use std::time::{Duration, Instant};

use tracing::Instrument as _;

use super::plan::Plan;
use super::{Completion, ModelError, ModelRequest, TextSink, Usage};
use crate::support::backoff::Backoff;
use crate::support::trace;
use crate::toolkit::Metric;

const RETRIES: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(32));
/// A provider that asks for a longer wait is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

impl Plan {
    /// One request to the model, measured.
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
            Err(None) => trace::record_failure(&span, format_args!("_OTHER")),
        }
        let model = provider.model();
        let failed = result.is_err();
        let elapsed = started.elapsed();
        self.toolkit.metrics().record(Metric::ModelRequest {
            model,
            failed,
            input_tokens,
            output_tokens,
            elapsed,
        });
        result
    }

    /// One exchange with the model, with its hooks and retries.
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
                Err(error) if text.has_sent_text() => return Err(error),
                Err(error) => error,
            };
            let planned = Some(
                error
                    .retry_after()
                    .unwrap_or_else(|| with_jitter(RETRIES.after(attempt))),
            );
            let planned = planned.filter(|wait| {
                error.is_transient() && attempt <= client.retries && *wait <= LONGEST_WAIT
            });
            let Some(wait) = client.model_hooks.iter().fold(planned, |planned, hooks| {
                hooks.retry(&error, attempt, planned)
            }) else {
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
}

/// Cuts a pause by up to half, at random, so that clients do not all return at once.
fn with_jitter(pause: Duration) -> Duration {
    let random_byte = uuid::Uuid::new_v4().as_bytes()[0];
    pause.mul_f64(1.0 - f64::from(random_byte) / 512.0)
}
