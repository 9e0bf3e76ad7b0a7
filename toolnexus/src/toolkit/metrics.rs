//! Counters, and their Prometheus text.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;

/// The counters of one server. Clones count together.
#[derive(Debug, Clone, Default)]
pub(crate) struct Metrics {
    pub(crate) webhooks_delivered: Counter,
    pub(crate) webhooks_failed: Counter,
    pub(crate) webhooks_dropped: Counter,
}

impl Metrics {
    pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    pub(crate) fn render(&self) -> String {
        let mut registry = Registry::with_prefix("toolnexus");
        for (name, help, counter) in [
            ("webhook_events_delivered", "Events that a webhook accepted", &self.webhooks_delivered),
            ("webhook_events_failed", "Events given up on after the last retry", &self.webhooks_failed),
            ("webhook_events_dropped", "Events dropped because too many were waiting", &self.webhooks_dropped),
        ] {
            registry.register(name, help, counter.clone());
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a string cannot fail");
        text
    }
}
