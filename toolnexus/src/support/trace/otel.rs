//! Passes trace context to and from OpenTelemetry.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator as _;
use opentelemetry::trace::TraceContextExt as _;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing_opentelemetry::OpenTelemetrySpanExt as _;

use super::lineage::{PARENT, Parent, STATE};

pub(super) fn current() -> Option<Parent> {
    Context::map_current(|context| context.has_active_span().then_some(()))?;
    let mut entries = HashMap::new();
    TraceContextPropagator::new().inject(&mut entries);
    Parent::new(entries.get(PARENT)?, entries.get(STATE).map(String::as_str))
}

pub(super) fn set_parent(span: &tracing::Span, parent: &Parent) {
    let entries: HashMap<_, _> = parent
        .entries()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    // It fails only where nothing exports the span.
    let _ = span.set_parent(TraceContextPropagator::new().extract(&entries));
}
