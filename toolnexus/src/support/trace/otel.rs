//! Passes trace context to and from OpenTelemetry.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator as _;
use opentelemetry::trace::TraceContextExt as _;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing_opentelemetry::OpenTelemetrySpanExt as _;

use super::lineage::{PARENT, Parent, STATE};

/// The trace context of the active OpenTelemetry span, if there is one.
pub(super) fn current() -> Option<Parent> {
    if !Context::map_current(|context| context.has_active_span()) {
        return None;
    }

    let mut entries = HashMap::new();
    TraceContextPropagator::new().inject(&mut entries);
    Parent::new(entries.get(PARENT)?, entries.get(STATE).map(String::as_str))
}

/// Makes `span` a child of a span in another process.
pub(super) fn set_parent(span: &tracing::Span, parent: &Parent) {
    let entries: HashMap<_, _> = parent
        .entries()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    // This fails only if the span is not exported, and then its parent does not matter.
    let _ = span.set_parent(TraceContextPropagator::new().extract(&entries));
}
