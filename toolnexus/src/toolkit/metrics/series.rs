//! The Prometheus series that count a toolkit's metrics.

use foldhash::HashSet;
use parking_lot::RwLock;
use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts, Registry,
    TextEncoder,
};

use super::{Metric, Metrics, outcome_name};
use crate::tool::TaskState;
use crate::toolkit::{SourceState, SourceStatus};

/// Servers may make up names without end. Those past this many share one label.
const MAX_NAMES: usize = 2000;
/// The label of names past that limit, and of names that only a caller has chosen.
const OTHER: &str = "(other)";
const TOOL_SECONDS: [f64; 9] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, 300.0];
const MODEL_SECONDS: [f64; 9] = [0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];
const VALID: &str = "the names of the metrics are valid and distinct";

pub(super) struct Series {
    registry: Registry,
    names: RwLock<HashSet<String>>,
    calls: IntCounterVec,
    call_seconds: HistogramVec,
    unknown: IntCounter,
    resource_reads: IntCounterVec,
    prompt_gets: IntCounterVec,
    requests: IntCounterVec,
    request_seconds: HistogramVec,
    tokens: IntCounterVec,
    tasks: IntCounterVec,
    delivered: IntCounter,
    failed: IntCounter,
    dropped: IntCounter,
}

fn registered<T: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<T>,
) -> T {
    metric
        .and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric))
        .expect(VALID)
}

fn opts(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("toolnexus")
}

impl Default for Series {
    fn default() -> Self {
        let registry = Registry::new();
        let counter = |name, help| registered(&registry, IntCounter::with_opts(opts(name, help)));
        let counters = |name, help, labels| {
            registered(&registry, IntCounterVec::new(opts(name, help), labels))
        };
        let times = |name, help, labels, buckets: [f64; 9]| {
            registered(
                &registry,
                HistogramVec::new(
                    HistogramOpts::from(opts(name, help)).buckets(buckets.into()),
                    labels,
                ),
            )
        };
        Self {
            calls: counters(
                "tool_calls_total",
                "Calls of tools.",
                &["tool", "source", "outcome"],
            ),
            call_seconds: times(
                "tool_call_duration_seconds",
                "How long calls ran.",
                &["tool", "source"],
                TOOL_SECONDS,
            ),
            unknown: counter(
                "unknown_tool_calls_total",
                "Calls that named no tool of their caller's.",
            ),
            resource_reads: counters(
                "resource_reads_total",
                "Reads of resources.",
                &["resource", "outcome"],
            ),
            prompt_gets: counters(
                "prompt_gets_total",
                "Requests for prompts.",
                &["prompt", "outcome"],
            ),
            requests: counters(
                "model_requests_total",
                "Requests to models.",
                &["model", "outcome"],
            ),
            request_seconds: times(
                "model_request_duration_seconds",
                "How long they took.",
                &["model"],
                MODEL_SECONDS,
            ),
            tokens: counters(
                "model_tokens_total",
                "Tokens sent to models and made by them.",
                &["model", "direction"],
            ),
            tasks: counters(
                "tasks_total",
                "Times that a task came to a state.",
                &["state"],
            ),
            delivered: counter(
                "webhook_events_delivered_total",
                "Events that a webhook accepted.",
            ),
            failed: counter(
                "webhook_events_failed_total",
                "Events given up on after the last retry.",
            ),
            dropped: counter(
                "webhook_events_dropped_total",
                "Events dropped because too many were waiting.",
            ),
            names: RwLock::default(),
            registry,
        }
    }
}

impl Series {
    fn bounded<'a>(&self, name: &'a str) -> &'a str {
        if self.names.read().contains(name) {
            return name;
        }
        let mut names = self.names.write();
        if names.len() >= MAX_NAMES {
            return OTHER;
        }
        names.insert(name.to_owned());
        name
    }

    pub(super) fn count(&self, metric: Metric<'_>) {
        match metric {
            Metric::ToolCall {
                tool,
                outcome,
                elapsed,
                ..
            } => {
                let (name, source) = (self.bounded(tool.name()), tool.source().as_str());
                self.calls
                    .with_label_values(&[name, source, outcome_name(outcome)])
                    .inc();
                self.call_seconds
                    .with_label_values(&[name, source])
                    .observe(elapsed.as_secs_f64());
            }
            Metric::ModelRequest {
                model,
                failed,
                input_tokens,
                output_tokens,
                elapsed,
            } => {
                let model = self.bounded(model);
                self.requests
                    .with_label_values(&[model, if failed { "failed" } else { "done" }])
                    .inc();
                self.request_seconds
                    .with_label_values(&[model])
                    .observe(elapsed.as_secs_f64());
                self.tokens
                    .with_label_values(&[model, "input"])
                    .inc_by(input_tokens);
                self.tokens
                    .with_label_values(&[model, "output"])
                    .inc_by(output_tokens);
            }
            Metric::ResourceRead {
                listed_as, outcome, ..
            } => {
                let resource = listed_as.map_or(OTHER, |listed_as| self.bounded(listed_as));
                self.resource_reads
                    .with_label_values(&[resource, outcome_name(outcome)])
                    .inc();
            }
            Metric::PromptGet { name, outcome, .. } => {
                self.prompt_gets
                    .with_label_values(&[self.bounded(name), outcome_name(outcome)])
                    .inc();
            }
            Metric::UnknownResource => self
                .resource_reads
                .with_label_values(&[OTHER, "refused"])
                .inc(),
            Metric::UnknownPrompt => self
                .prompt_gets
                .with_label_values(&[OTHER, "refused"])
                .inc(),
            Metric::UnknownTool => self.unknown.inc(),
            Metric::Task(state) => self.tasks.with_label_values(&[state.as_str()]).inc(),
            Metric::WebhookDelivered => self.delivered.inc(),
            Metric::WebhookFailed => self.failed.inc(),
            Metric::WebhookDropped => self.dropped.inc(),
            // Its gauges are read off the toolkit, so that a source that is removed has none.
            Metric::Upstream(_) => {}
        }
    }
}

impl Metrics {
    /// The counts so far, and how the sources and this process's tasks stand now.
    pub(crate) fn render(
        &self,
        sources: &[SourceStatus],
        tasks: [(TaskState, usize); 2],
    ) -> String {
        let now = Registry::new();
        let gauges =
            |name, help, labels| registered(&now, IntGaugeVec::new(opts(name, help), labels));
        let up = gauges(
            "upstream_up",
            "Whether a server, a peer or an API is connected.",
            &["name", "source"],
        );
        let tools = gauges(
            "upstream_tools",
            "The tools that it gives.",
            &["name", "source"],
        );
        let open = gauges(
            "tasks_open",
            "Tasks that this process runs, or that wait for their turn.",
            &["state"],
        );
        for status in sources
            .iter()
            .filter(|status| status.state != SourceState::Disabled)
        {
            let labels = [status.name.as_str(), status.source.as_str()];
            up.with_label_values(&labels)
                .set((status.state == SourceState::Connected).into());
            tools.with_label_values(&labels).set(status.tools as i64);
        }
        tasks
            .into_iter()
            .for_each(|(state, count)| open.with_label_values(&[state.as_str()]).set(count as i64));
        TextEncoder::new()
            .encode_to_string(&[self.series.registry.gather(), now.gather()].concat())
            .expect(VALID)
    }
}
