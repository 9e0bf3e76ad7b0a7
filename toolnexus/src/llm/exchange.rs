//! One exchange with the model: its hooks, its retries, its fallbacks and its cost.

use std::time::{Duration, Instant};

use tracing::Instrument as _;

use super::attachments::{Adapted, Attachments};
use super::budget::to_amount;
use super::model::Model;
use super::plan::Plan;
use super::size::estimate_usage;
use super::{Completion, File, Meter, ModelError, ModelErrorKind, ModelRequest, Part, TextSink};
use crate::support::backoff::Backoff;
use crate::support::trace;
use crate::toolkit::Metric;

const RETRY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(32));

/// If a provider asks for a longer delay than this, the request is not retried.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(120);

/// If a retry would take longer than this and there is a fallback, that is asked at once.
const MAX_DELAY_BEFORE_FALLBACK: Duration = Duration::from_secs(2);

/// What a run needs in order to ask its model.
pub(super) struct Exchange<'a> {
    pub(super) plan: &'a Plan,
    pub(super) meter: &'a Meter,
    pub(super) attachments: &'a Attachments,
}

/// The outcome of an exchange.
pub(super) struct Reply {
    pub(super) completion: Completion,
    /// The model that has answered.
    pub(super) model: Model,
    /// The files of the request that this model was not shown.
    pub(super) unread: Vec<File>,
    /// Whether the provider gave no reply, because it could not read a call in it.
    pub(super) has_malformed_call: bool,
}

impl Exchange<'_> {
    /// Gets the reply to a request from the first model that can give one, and charges it.
    pub(super) async fn ask(
        &self,
        mut request: ModelRequest,
        text: &mut TextSink,
    ) -> Result<Reply, ModelError> {
        let client = &self.plan.client;
        if self.meter.limits_cost() {
            client.check_prices().map_err(ModelError::new)?;
        }
        for hooks in &client.model_hooks {
            hooks.before(&mut request).await?;
        }

        let mut reply = self.first_reply(&request, text).await?;
        let mut accepted = Ok(());
        for hooks in client.model_hooks.iter().rev() {
            accepted = hooks.after(&mut reply.completion).await;
            if accepted.is_err() {
                break;
            }
        }
        // A reply that a hook refuses has been paid for all the same.
        let spending = reply.model.spending(reply.completion.usage);
        self.meter.charge(spending).await;
        accepted?;

        if !text.has_sent_text() {
            text.send(&reply.completion.message.text()).await;
        }
        Ok(reply)
    }

    /// Asks each model in turn, until one replies or fails in a way that the next would too.
    async fn first_reply(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Reply, ModelError> {
        let client = &self.plan.client;
        let mut model = &client.model;
        let mut fallbacks = client.fallbacks.iter();
        // An outage says more about a failed run than a later model that cannot read its file.
        let mut outage = None;
        loop {
            let next = fallbacks.next();
            let error = match self.reply_of(model, next.is_some(), request, text).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // Once text has been sent, the reader would see the next answer joined to it.
            let next = next.filter(|_| error.calls_for_fallback() && !text.has_sent_text());
            let is_about_file = error.kind == ModelErrorKind::UnsupportedFile;
            let Some(next) = next else {
                return Err(outage.filter(|_| is_about_file).unwrap_or(error));
            };

            tracing::warn!("asking the model `{}` instead: {error}", next.id());
            text.announce_retry(next.id()).await;
            if !is_about_file {
                outage = Some(error);
            }
            model = next;
        }
    }

    /// Asks one model, and retries transient failures.
    async fn reply_of(
        &self,
        model: &Model,
        has_fallback: bool,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Reply, ModelError> {
        let Adapted { request, unread } = self.attachments.adapt(request, &*model.provider)?;
        let mut attempt = 0u32;
        let (completion, has_malformed_call) = loop {
            attempt = attempt.saturating_add(1);
            if text.has_sent_reasoning() {
                text.announce_retry(model.id()).await;
            }
            let error = match self.attempt(model, &request, text).await {
                Ok(completion) => break (completion, false),
                Err(error) => error,
            };

            if error.kind == ModelErrorKind::MalformedCall {
                let mut completion = Completion::new::<Part>([]);
                completion.usage = error.usage.map(|usage| *usage).unwrap_or_default();
                break (completion, true);
            }
            if let Some(usage) = &error.usage {
                self.meter.charge(model.spending(**usage)).await;
            }
            // The caller would see the start of the reply twice.
            if text.has_sent_text() {
                return Err(error);
            }
            let Some(wait) = self.retry_delay(model, has_fallback, &error, attempt) else {
                return Err(error);
            };
            tracing::warn!("asking the model again in {wait:.1?}: {error}");
            tokio::time::sleep(wait).await;
        };
        Ok(Reply {
            completion,
            model: model.clone(),
            unread,
            has_malformed_call,
        })
    }

    /// Sends the request once, and records its span and its metric.
    async fn attempt(
        &self,
        model: &Model,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let started = Instant::now();
        let span = trace::chat(model.provider.name(), model.id());
        let mut in_flight = InFlight {
            meter: self.meter,
            model,
            request,
            text,
            is_unreported: true,
        };
        let completing = model.provider.complete(request, in_flight.text);
        let result = completing.instrument(span.clone()).await;

        let usage = match &result {
            Ok(completion) => Some(completion.usage),
            Err(error) => error.usage.as_deref().copied(),
        };
        in_flight.is_unreported = usage.is_none() && in_flight.text.has_sent_text();
        let usage = usage.unwrap_or_default();
        match result.as_ref().map_err(ModelError::status) {
            Ok(_) => trace::record_usage(&span, usage.input_tokens, usage.output_tokens),
            Err(Some(status)) => trace::record_failure(&span, status),
            // This is OpenTelemetry's `error.type` for an error that has no code.
            Err(None) => trace::record_failure(&span, format_args!("_OTHER")),
        }

        self.plan.toolkit.metrics().record(Metric::ModelRequest {
            model: model.id(),
            failed: result.is_err(),
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cost: model.price.map(|price| to_amount(price.of(usage))),
            elapsed: started.elapsed(),
        });
        result
    }

    /// How long to wait after the failure of this attempt, or `None` if there is to be no retry.
    fn retry_delay(
        &self,
        model: &Model,
        has_fallback: bool,
        error: &ModelError,
        attempt: u32,
    ) -> Option<Duration> {
        let delay = error
            .retry_after()
            .unwrap_or_else(|| with_jitter(RETRY_BACKOFF.after(attempt)));
        let max_delay = if has_fallback && error.calls_for_fallback() {
            MAX_DELAY_BEFORE_FALLBACK
        } else {
            MAX_RETRY_DELAY
        };
        let should_retry = error.is_transient() && attempt <= model.retries && delay <= max_delay;

        let mut planned = should_retry.then_some(delay);
        for hooks in &self.plan.client.model_hooks {
            planned = hooks.retry(error, attempt, planned);
        }
        planned
    }
}

/// A request whose usage the provider has yet to report.
///
/// If it never does, an estimate is charged to the caller's daily budget. Otherwise a caller could
/// read each answer for nothing, by cancelling just before its end.
struct InFlight<'a> {
    meter: &'a Meter,
    model: &'a Model,
    request: &'a ModelRequest,
    text: &'a mut TextSink,
    is_unreported: bool,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if self.is_unreported && self.meter.has_daily_budget() {
            let usage = estimate_usage(self.request, self.text.sent_bytes());
            self.meter.charge_caller(&self.model.spending(usage));
        }
    }
}

/// Shortens a delay by up to half, at random, so that clients do not all retry at once.
fn with_jitter(delay: Duration) -> Duration {
    let random_byte = uuid::Uuid::new_v4().as_bytes()[0];
    let fraction = f64::from(random_byte) / 256.0;
    delay.mul_f64(1.0 - fraction / 2.0)
}
