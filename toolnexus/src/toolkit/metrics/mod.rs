//! What a toolkit and those who serve it have done, as events and as Prometheus text.

mod series;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::RwLock;
use series::Series;

use super::SourceStatus;
use crate::auth::Caller;
use crate::support::error::shield;
use crate::tool::{Outcome, TaskState, ToolSpec};

/// Something worth counting. `/metrics` is made from these.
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
    /// A call has ended, or has stopped at a question.
    #[non_exhaustive]
    ToolCall {
        /// What was called.
        tool: &'a ToolSpec,
        /// By whom.
        caller: &'a Caller,
        /// How it went, unless its caller hung up first.
        outcome: Option<&'a Outcome>,
        /// How long it ran.
        elapsed: Duration,
    },
    /// A call has named a tool that its caller does not have.
    UnknownTool,
    /// The reading of a resource has ended, or has stopped at a question.
    #[non_exhaustive]
    ResourceRead {
        /// The URI that was read. The caller chooses it, so it may hold private data.
        uri: &'a str,
        /// The URI or the template under which the resource is listed, if it is listed.
        listed_as: Option<&'a str>,
        /// Who read it.
        caller: &'a Caller,
        /// How it went, unless its caller hung up first.
        outcome: Option<&'a Outcome>,
        /// How long it took.
        elapsed: Duration,
    },
    /// A read has named a resource that its caller does not have.
    UnknownResource,
    /// A request for a prompt has ended, or has stopped at a question.
    #[non_exhaustive]
    PromptGet {
        /// The prompt's name.
        name: &'a str,
        /// Who asked for it.
        caller: &'a Caller,
        /// How it went, unless its caller hung up first.
        outcome: Option<&'a Outcome>,
        /// How long it took.
        elapsed: Duration,
    },
    /// A request has named a prompt that its caller does not have.
    UnknownPrompt,
    /// A request to a model has ended. Each retry is one.
    #[non_exhaustive]
    ModelRequest {
        /// The model's id.
        model: &'a str,
        /// Whether it gave no reply.
        failed: bool,
        /// The tokens sent.
        input_tokens: u64,
        /// The tokens made.
        output_tokens: u64,
        /// How long it took.
        elapsed: Duration,
    },
    /// A task has come to this state.
    Task(TaskState),
    /// A webhook has accepted an event.
    WebhookDelivered,
    /// An event has been given up on after its last retry.
    WebhookFailed,
    /// An event has been dropped, because too many were waiting.
    WebhookDropped,
    /// A server, a peer or an API has connected, or has failed to.
    Upstream(&'a SourceStatus),
}

pub(crate) type OnMetric = dyn Fn(Metric<'_>) + Send + Sync;

#[derive(Default)]
pub(crate) struct Metrics {
    series: LazyLock<Series>,
    observers: RwLock<Vec<Arc<OnMetric>>>,
}

pub(crate) fn outcome_name(outcome: Option<&Outcome>) -> &'static str {
    match outcome {
        Some(Outcome::Done(_)) => "done",
        Some(Outcome::Failed(_)) => "failed",
        Some(Outcome::Suspended(_) | Outcome::Waiting(_)) => "suspended",
        None => "abandoned",
    }
}

impl Metrics {
    pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    pub(crate) fn observe(&self, observer: Arc<OnMetric>) {
        self.observers.write().push(observer);
    }

    pub(crate) fn record(&self, metric: Metric<'_>) {
        self.series.count(metric);
        // A callback may well call a tool of this toolkit.
        self.observers
            .read_recursive()
            .iter()
            .for_each(|observer| shield("on_metric", || observer(metric)));
    }
}
