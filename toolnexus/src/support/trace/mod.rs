//! W3C trace context, and spans with the names of OpenTelemetry's GenAI conventions.
//!
//! A program that exports no spans still passes its caller's context on, so the trace does not
//! break at it.

mod lineage;
#[cfg(feature = "otel")]
mod otel;
mod spans;

use std::sync::Arc;

#[cfg(feature = "client")]
use axum::http::HeaderMap;
#[cfg(feature = "client")]
use lineage::HOPS;
pub(crate) use lineage::{Lineage, Parent, hops};
pub(crate) use spans::{TARGET, chat, execute_tool, record_failure, record_usage, run};
use tracing::field::Empty;
use tracing::{Instrument as _, Span, debug_span};

const LOGGED: &str = "toolnexus::log";

/// What the work in hand is part of.
#[derive(Clone, Default)]
struct Ambient {
    /// Of the request that is being served, if one is.
    lineage: Option<Lineage>,
    /// What names its trace in the log. The log does not see it through a span that only the
    /// exporter has.
    logged: Option<Span>,
    task: Option<Arc<str>>,
}

tokio::task_local! {
    static AMBIENT: Ambient;
}

fn ambient() -> Ambient {
    AMBIENT.try_with(Clone::clone).unwrap_or_default()
}

/// What a request that is sent now is part of.
pub(crate) fn current() -> Option<Arc<Parent>> {
    #[cfg(feature = "otel")]
    if let Some(exported) = otel::current() {
        return Some(exported.into());
    }
    ambient().lineage?.parent
}

#[cfg(feature = "client")]
pub(crate) fn add_headers(headers: &mut HeaderMap) {
    for (name, value) in current().iter().flat_map(|parent| parent.entries()) {
        value.parse().map(|value| headers.insert(name, value)).ok();
    }
}

/// Counts this program, in a request that is made for another.
#[cfg(feature = "client")]
pub(crate) fn add_hop(headers: &mut HeaderMap) {
    headers.extend(
        ambient()
            .lineage
            .map(|lineage| (HOPS, lineage.hops.saturating_add(1).into())),
    );
}

/// The id of the task that the work in hand is for. It is empty within an agent that has none.
#[cfg(feature = "console")]
pub(crate) fn task() -> Option<Arc<str>> {
    ambient().task
}

/// Runs a request below its caller's span. If it has a trace, each line that it logs names that.
pub(crate) fn serve<F: Future>(
    protocol: &str,
    method: &str,
    lineage: Lineage,
    work: F,
) -> impl Future<Output = F::Output> + use<F> {
    let is_traced =
        lineage.parent.is_some() || tracing::span_enabled!(target: TARGET, tracing::Level::DEBUG);
    let logged = if is_traced {
        tracing::error_span!(target: LOGGED, "request", trace_id = Empty)
    } else {
        Span::none()
    };
    let span = logged.in_scope(|| {
        debug_span!(target: TARGET, "serve", otel.name = method, otel.kind = "server", rpc.system.name = protocol, rpc.method = method,
            mcp.method.name = (protocol == "mcp").then_some(method))
    });
    #[cfg(feature = "otel")]
    lineage
        .parent
        .iter()
        .for_each(|parent| otel::set_parent(&span, parent));

    if is_traced && let Some(own) = span.in_scope(current).or(lineage.parent.clone()) {
        logged.record("trace_id", &own.id[3..35]);
    }
    AMBIENT.scope(
        Ambient {
            lineage: Some(lineage),
            logged: is_traced.then(|| logged.clone()),
            task: None,
        },
        work.instrument(span).instrument(logged),
    )
}

/// Keeps work that is spawned in the trace of whoever spawns it.
pub(crate) fn carry<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let ambient = ambient();
    let logged = ambient.logged.clone().unwrap_or_else(Span::none);
    AMBIENT.scope(ambient, work.in_current_span().instrument(logged))
}

/// Runs an agent that is called as a tool.
pub(crate) fn delegate<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let mut ambient = ambient();
    ambient.task.get_or_insert_default();
    AMBIENT.scope(ambient, work)
}

/// Runs the work of a task.
pub(crate) fn invoke_agent<F: Future>(
    agent: &str,
    task: &str,
    conversation: &str,
    work: F,
) -> impl Future<Output = F::Output> + use<F> {
    let span = debug_span!(target: TARGET, "invoke_agent", otel.name = format!("invoke_agent {agent}"), gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = agent, gen_ai.conversation.id = &*crate::support::messages::clip(conversation, 128), a2a.task.id = task);

    AMBIENT.scope(
        Ambient {
            task: Some(task.into()),
            ..ambient()
        },
        work.instrument(span),
    )
}
