//! One exchange with the model: its hooks, its retries, its fallbacks and its cost.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::Instrument as _;

use super::attachments::{Adapted, Attachments};
use super::budget::{Hold, to_amount};
use super::model::Model;
use super::plan::Plan;
use super::size::{estimate_usage, total_size};
use super::{
    Completion, File, Meter, ModelError, ModelErrorKind, ModelRequest, Part, TextSink, Usage,
};
use crate::support::backoff::Backoff;
use crate::support::trace;
use crate::tool::journal::Spending;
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
    /// What the meter has set aside for the request, if the caller has a daily budget.
    pub(super) hold: Option<Arc<Hold>>,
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
        self,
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
        // The hooks may correct the usage, but may also be cancelled.
        let mut unpaid = Unpaid {
            exchange: &self,
            spending: Some(reply.model.spending(reply.completion.usage)),
        };
        let mut accepted = Ok(());
        for hooks in client.model_hooks.iter().rev() {
            accepted = hooks.after(&mut reply.completion).await;
            if accepted.is_err() {
                break;
            }
        }
        // A reply that a hook refuses has been paid for all the same.
        unpaid.spending = None;
        self.charge(&reply.model, reply.completion.usage).await;
        accepted?;

        if !text.has_sent_text() {
            text.send(&reply.completion.message.text()).await;
        }
        Ok(reply)
    }

    async fn charge(&self, model: &Model, usage: Usage) {
        if let Some(writing) = self.meter.charge(model.spending(usage), self.hold.as_ref()) {
            let _ = writing.await;
        }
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
                self.charge(model, **usage).await;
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
        let in_flight = InFlight {
            exchange: self,
            model,
            request,
            text,
            reported: Some(Usage::default()),
            reply_bytes: 0,
        };
        let completing = model.provider.complete(request, in_flight.text);
        let result = completing.instrument(span.clone()).await;

        let usage = in_flight.end(&result);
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
    exchange: &'a Exchange<'a>,
    model: &'a Model,
    request: &'a ModelRequest,
    text: &'a mut TextSink,
    /// The part of the usage that has been reported, or `None` if nothing needs an estimate.
    reported: Option<Usage>,
    /// The size of the reply, if that has arrived whole.
    reply_bytes: usize,
}

impl InFlight<'_> {
    /// Notes how the request has ended, and returns the usage that was reported.
    fn end(mut self, result: &Result<Completion, ModelError>) -> Usage {
        let (usage, needs_estimate) = match result {
            Ok(completion) => {
                let usage = completion.usage;
                if usage.total() == 0 && self.exchange.hold.is_some() {
                    let reply = std::slice::from_ref(&completion.message);
                    self.reply_bytes = total_size(reply, usize::MAX);
                }
                (usage, usage.total() == 0)
            }
            Err(error) => {
                let usage = error.usage.as_deref().copied().unwrap_or_default();
                // A stream that breaks has reported at most its input.
                let is_partial = usage.total() == 0 || error.is_transient();
                (usage, is_partial && self.text.sent_bytes() > 0)
            }
        };
        self.reported = needs_estimate.then_some(usage);
        usage
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let Exchange { meter, hold, .. } = self.exchange;
        let Some(reported) = self.reported.filter(|_| hold.is_some()) else {
            return;
        };
        let mut usage = estimate_usage(self.request, self.reply_bytes.max(self.text.sent_bytes()));
        usage.output_tokens = usage.output_tokens.saturating_sub(reported.output_tokens);
        if reported.input_tokens > 0 {
            usage.input_tokens = 0;
        }
        meter.charge_caller(&self.model.spending(usage), hold.as_ref());
    }
}

/// Charges a reply if its exchange is dropped before it has done so itself.
struct Unpaid<'a> {
    exchange: &'a Exchange<'a>,
    spending: Option<Spending>,
}

impl Drop for Unpaid<'_> {
    fn drop(&mut self) {
        if let Some(spending) = self.spending.take() {
            let Exchange { meter, hold, .. } = self.exchange;
            meter.charge(spending, hold.as_ref());
        }
    }
}

/// Shortens a delay by up to half, at random, so that clients do not all retry at once.
fn with_jitter(delay: Duration) -> Duration {
    let random_byte = uuid::Uuid::new_v4().as_bytes()[0];
    let fraction = f64::from(random_byte) / 256.0;
    delay.mul_f64(1.0 - fraction / 2.0)
}
