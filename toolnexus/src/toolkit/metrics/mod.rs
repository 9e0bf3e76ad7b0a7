//! Metrics of a toolkit and of the servers and model loops that use it.
//!
//! Everything that is measured is first a typed [`Metric`] event. The Prometheus series and the
//! program's own callbacks consume the same events, so either can measure what the other does.

mod series;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::RwLock;
use series::Series;

use super::SourceStatus;
use crate::auth::Caller;
use crate::support::error::catch_panic;
use crate::tool::{Outcome, TaskState, ToolSpec};

/// An event that is worth measuring.
///
/// The Prometheus series at `/metrics` are computed from these events. To receive them yourself,
/// use [`ToolkitBuilder::on_metric`](crate::ToolkitBuilder::on_metric) or
/// [`App::on_metric`](crate::App::on_metric).
///
/// ```
/// use toolnexus::{Metric, Toolkit};
///
/// let builder = Toolkit::builder().on_metric(|metric| {
///     if let Metric::ToolCall { tool, elapsed, .. } = metric {
///         eprintln!("{} took {elapsed:?}", tool.name());
///     }
/// });
/// ```
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Metric<'a> {
    /// A tool call has ended or has been suspended.
    #[non_exhaustive]
    ToolCall {
        /// The tool that was called.
        tool: &'a ToolSpec,
        /// Who called it.
        caller: &'a Caller,
        /// The outcome, or `None` if the caller disconnected first.
        outcome: Option<&'a Outcome>,
        /// How long the call ran.
        elapsed: Duration,
    },
    /// A call has named a tool that does not exist, or that its caller may not use.
    UnknownTool,
    /// A read of a resource has ended or has been suspended.
    #[non_exhaustive]
    ResourceRead {
        /// The URI that was read. The caller chooses it, so it may hold private data.
        uri: &'a str,
        /// The URI or the template under which the resource is listed, if it is listed.
        listed_as: Option<&'a str>,
        /// Who read it.
        caller: &'a Caller,
        /// The outcome, or `None` if the caller disconnected first.
        outcome: Option<&'a Outcome>,
        /// How long it took.
        elapsed: Duration,
    },
    /// A read has named a resource that does not exist, or that its caller may not use.
    UnknownResource,
    /// A request for a prompt has ended or has been suspended.
    #[non_exhaustive]
    PromptGet {
        /// The prompt's name.
        name: &'a str,
        /// Who asked for it.
        caller: &'a Caller,
        /// The outcome, or `None` if the caller disconnected first.
        outcome: Option<&'a Outcome>,
        /// How long it took.
        elapsed: Duration,
    },
    /// A request has named a prompt that does not exist, or that its caller may not use.
    UnknownPrompt,
    /// A request to a model has ended. Each retry counts as a request.
    #[non_exhaustive]
    ModelRequest {
        /// The model's id.
        model: &'a str,
        /// Whether the request ended without a reply.
        failed: bool,
        /// The number of tokens sent to the model.
        input_tokens: u64,
        /// The number of tokens that the model generated.
        output_tokens: u64,
        /// What those tokens cost, if the model has a [price](crate::llm::Price).
        cost: Option<f64>,
        /// How long it took.
        elapsed: Duration,
    },
    /// A task has entered this state.
    Task(TaskState),
    /// A webhook has accepted an event.
    WebhookDelivered,
    /// The delivery of an event to a webhook has failed after its last retry.
    WebhookFailed,
    /// An event for a webhook has been dropped, because too many were queued.
    WebhookDropped,
    /// A server, a peer or an API has connected, or has failed to connect.
    Upstream(&'a SourceStatus),
}

/// A callback that observes each metric.
pub(crate) type OnMetric = dyn Fn(Metric<'_>) + Send + Sync;

/// Passes each metric to the Prometheus series and to the observers.
#[derive(Default)]
pub(crate) struct Metrics {
    series: LazyLock<Series>,
    observers: RwLock<Vec<Arc<OnMetric>>>,
}

/// Names an outcome for a metric's label or an audit event. `None` is an abandoned call.
pub(crate) fn outcome_name(outcome: Option<&Outcome>) -> &'static str {
    match outcome {
        Some(Outcome::Done(_)) => "done",
        Some(Outcome::Failed(_)) => "failed",
        Some(Outcome::Suspended(_) | Outcome::Waiting(_)) => "suspended",
        None => "abandoned",
    }
}

impl Metrics {
    /// The media type of Prometheus's text format.
    pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    pub(crate) fn observe(&self, observer: Arc<OnMetric>) {
        self.observers.write().push(observer);
    }

    pub(crate) fn record(&self, metric: Metric<'_>) {
        self.series.count(metric);

        // An observer may call a tool of this toolkit, which takes this lock again.
        for observer in self.observers.read_recursive().iter() {
            catch_panic("on_metric", || observer(metric));
        }
    }
}
