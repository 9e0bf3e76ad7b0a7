//! The Prometheus series that count a toolkit's metrics.

use std::time::Duration;

use foldhash::HashSet;
use parking_lot::RwLock;
use prometheus::core::Collector;
use prometheus::{
    CounterVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts,
    Registry, TextEncoder,
};

use super::{Metric, Metrics, outcome_name};
use crate::tool::{Outcome, TaskState, ToolSpec};
use crate::toolkit::{SourceState, SourceStatus};

/// Bounds the cardinality of the labels, since an upstream server may produce any number of names.
const MAX_NAMES: usize = 2000;
/// The label for names past [`MAX_NAMES`], and for names that only a caller has chosen.
const OTHER: &str = "(other)";
const TOOL_BUCKETS_SECONDS: &[f64] = &[0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, 300.0];
const MODEL_BUCKETS_SECONDS: &[f64] = &[0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];
const NAMES_ARE_VALID: &str = "the names of the metrics are valid and distinct";

/// The counters and histograms of one toolkit.
pub(super) struct Series {
    registry: SeriesRegistry,
    /// The names that have been used as labels so far.
    label_names: RwLock<HashSet<String>>,
    tool_calls: IntCounterVec,
    tool_call_seconds: HistogramVec,
    unknown_tool_calls: IntCounter,
    resource_reads: IntCounterVec,
    prompt_gets: IntCounterVec,
    model: ModelSeries,
    tasks: IntCounterVec,
    webhooks: WebhookSeries,
}

struct ModelSeries {
    requests: IntCounterVec,
    request_seconds: HistogramVec,
    tokens: IntCounterVec,
    cost: CounterVec,
}

struct WebhookSeries {
    delivered: IntCounter,
    failed: IntCounter,
    dropped: IntCounter,
}

impl Default for Series {
    fn default() -> Self {
        let registry = SeriesRegistry::default();
        Self {
            tool_calls: registry.counters(
                "tool_calls_total",
                "Calls of tools.",
                &["tool", "source", "outcome"],
            ),
            tool_call_seconds: registry.histograms(
                "tool_call_duration_seconds",
                "How long calls ran.",
                &["tool", "source"],
                TOOL_BUCKETS_SECONDS,
            ),
            unknown_tool_calls: registry.counter(
                "unknown_tool_calls_total",
                "Calls that named no tool of their caller's.",
            ),
            resource_reads: registry.counters(
                "resource_reads_total",
                "Reads of resources.",
                &["resource", "outcome"],
            ),
            prompt_gets: registry.counters(
                "prompt_gets_total",
                "Requests for prompts.",
                &["prompt", "outcome"],
            ),
            model: ModelSeries::new(&registry),
            tasks: registry.counters(
                "tasks_total",
                "Times that a task came to a state.",
                &["state"],
            ),
            webhooks: WebhookSeries::new(&registry),
            label_names: RwLock::default(),
            registry,
        }
    }
}

impl ModelSeries {
    fn new(registry: &SeriesRegistry) -> Self {
        Self {
            requests: registry.counters(
                "model_requests_total",
                "Requests to models.",
                &["model", "outcome"],
            ),
            request_seconds: registry.histograms(
                "model_request_duration_seconds",
                "How long they took.",
                &["model"],
                MODEL_BUCKETS_SECONDS,
            ),
            tokens: registry.counters(
                "model_tokens_total",
                "Tokens sent to models and made by them.",
                &["model", "direction"],
            ),
            cost: registry.register(CounterVec::new(
                options(
                    "model_cost_total",
                    "What the tokens cost, at the set prices.",
                ),
                &["model"],
            )),
        }
    }

    fn count_request(&self, model: &str, outcome: &str, elapsed: Duration) {
        self.requests.with_label_values(&[model, outcome]).inc();
        self.request_seconds
            .with_label_values(&[model])
            .observe(elapsed.as_secs_f64());
    }

    fn count_tokens(&self, model: &str, direction: &str, tokens: u64) {
        self.tokens
            .with_label_values(&[model, direction])
            .inc_by(tokens);
    }
}

impl WebhookSeries {
    fn new(registry: &SeriesRegistry) -> Self {
        Self {
            delivered: registry.counter(
                "webhook_events_delivered_total",
                "Events that a webhook accepted.",
            ),
            failed: registry.counter(
                "webhook_events_failed_total",
                "Events given up on after the last retry.",
            ),
            dropped: registry.counter(
                "webhook_events_dropped_total",
                "Events dropped because too many were waiting.",
            ),
        }
    }
}

impl Series {
    /// Updates the series that `metric` belongs to.
    pub(super) fn count(&self, metric: Metric<'_>) {
        match metric {
            Metric::ToolCall {
                tool,
                outcome,
                elapsed,
                ..
            } => self.count_tool_call(tool, outcome, elapsed),
            Metric::UnknownTool => self.unknown_tool_calls.inc(),
            Metric::ResourceRead {
                listed_as, outcome, ..
            } => {
                let resource = listed_as.map_or(OTHER, |listed_as| self.label(listed_as));
                self.count_resource_read(resource, outcome_name(outcome));
            }
            Metric::UnknownResource => self.count_resource_read(OTHER, "refused"),
            Metric::PromptGet { name, outcome, .. } => {
                self.count_prompt_get(self.label(name), outcome_name(outcome));
            }
            Metric::UnknownPrompt => self.count_prompt_get(OTHER, "refused"),
            Metric::ModelRequest {
                model,
                failed,
                input_tokens,
                output_tokens,
                cost,
                elapsed,
            } => {
                let model = self.label(model);
                let outcome = if failed { "failed" } else { "done" };
                self.model.count_request(model, outcome, elapsed);
                self.model.count_tokens(model, "input", input_tokens);
                self.model.count_tokens(model, "output", output_tokens);
                if let Some(cost) = cost {
                    self.model.cost.with_label_values(&[model]).inc_by(cost);
                }
            }
            Metric::Task(state) => self.tasks.with_label_values(&[state.as_str()]).inc(),
            Metric::WebhookDelivered => self.webhooks.delivered.inc(),
            Metric::WebhookFailed => self.webhooks.failed.inc(),
            Metric::WebhookDropped => self.webhooks.dropped.inc(),
            // The gauges of sources are computed at each scrape, so that a removed source has none.
            Metric::Upstream(_) => {}
        }
    }

    fn count_tool_call(&self, tool: &ToolSpec, outcome: Option<&Outcome>, elapsed: Duration) {
        let name = self.label(tool.name());
        let source = tool.source().as_str();
        self.tool_calls
            .with_label_values(&[name, source, outcome_name(outcome)])
            .inc();
        self.tool_call_seconds
            .with_label_values(&[name, source])
            .observe(elapsed.as_secs_f64());
    }

    fn count_resource_read(&self, resource: &str, outcome: &str) {
        self.resource_reads
            .with_label_values(&[resource, outcome])
            .inc();
    }

    fn count_prompt_get(&self, prompt: &str, outcome: &str) {
        self.prompt_gets.with_label_values(&[prompt, outcome]).inc();
    }

    /// Returns the label for `name`: the name itself, or [`OTHER`] once there are too many.
    fn label<'a>(&self, name: &'a str) -> &'a str {
        if self.label_names.read().contains(name) {
            return name;
        }

        let mut names = self.label_names.write();
        if names.len() >= MAX_NAMES {
            return OTHER;
        }
        names.insert(name.to_owned());
        name
    }
}

impl Metrics {
    /// Renders the counts so far in Prometheus's text format, with gauges for the current state of
    /// the sources and of this process's tasks.
    pub(crate) fn render(
        &self,
        sources: &[SourceStatus],
        tasks: [(TaskState, usize); 2],
        bytes_in_flight: usize,
    ) -> String {
        let current = SeriesRegistry::default();
        let upstream_up = current.gauges(
            "upstream_up",
            "Whether a server, a peer or an API is connected.",
            &["name", "source"],
        );
        let upstream_tools = current.gauges(
            "upstream_tools",
            "The tools that it gives.",
            &["name", "source"],
        );
        let tasks_open = current.gauges(
            "tasks_open",
            "Tasks that this process runs, or that wait for their turn.",
            &["state"],
        );
        let what = "The memory that is counted against `inFlightBytes`.";
        let in_flight = current.gauges("in_flight_bytes", what, &[]);
        in_flight
            .with_label_values::<&str>(&[])
            .set(bytes_in_flight as i64);

        for status in sources {
            if status.state == SourceState::Disabled {
                continue;
            }
            let labels = [status.name.as_str(), status.source.as_str()];
            let is_up = matches!(status.state, SourceState::Connected | SourceState::Idle);
            upstream_up.with_label_values(&labels).set(is_up.into());
            upstream_tools
                .with_label_values(&labels)
                .set(status.tools as i64);
        }
        for (state, count) in tasks {
            tasks_open
                .with_label_values(&[state.as_str()])
                .set(count as i64);
        }

        let families = [self.series.registry.0.gather(), current.0.gather()].concat();
        TextEncoder::new()
            .encode_to_string(&families)
            .expect(NAMES_ARE_VALID)
    }
}

/// Creates and registers series in the `toolnexus` namespace.
#[derive(Default)]
struct SeriesRegistry(Registry);

impl SeriesRegistry {
    fn counter(&self, name: &str, help: &str) -> IntCounter {
        self.register(IntCounter::with_opts(options(name, help)))
    }

    fn counters(&self, name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
        self.register(IntCounterVec::new(options(name, help), labels))
    }

    fn gauges(&self, name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
        self.register(IntGaugeVec::new(options(name, help), labels))
    }

    fn histograms(&self, name: &str, help: &str, labels: &[&str], buckets: &[f64]) -> HistogramVec {
        let options = HistogramOpts::from(options(name, help)).buckets(buckets.to_vec());
        self.register(HistogramVec::new(options, labels))
    }

    fn register<T: Collector + Clone + 'static>(&self, series: prometheus::Result<T>) -> T {
        let series = series.expect(NAMES_ARE_VALID);
        self.0
            .register(Box::new(series.clone()))
            .expect(NAMES_ARE_VALID);
        series
    }
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("toolnexus")
}
