//! W3C trace context, and spans with the names of OpenTelemetry's GenAI conventions.
//!
//! The context of the request that is being served is kept in a task-local, so that the code
//! between a server and an outgoing request does not have to pass it along. A program that exports
//! no spans still forwards its caller's context, so that it does not break the trace.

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

use crate::support::messages::clip;

/// The target of the span that adds the trace id to log lines.
const LOG_TARGET: &str = "toolnexus::log";
/// How much of a conversation's id, which the caller chooses, is recorded on a span.
const MAX_CONVERSATION_ID_CHARS: usize = 128;

/// The request and the task that the running code works for.
#[derive(Clone, Default)]
struct Ambient {
    /// The lineage of the request that is being served, if there is one.
    lineage: Option<Lineage>,
    /// The span that adds the trace id to log lines. It is kept here because the log cannot find it
    /// through a span that only the exporter sees.
    log_span: Option<Span>,
    task_id: Option<Arc<str>>,
}

tokio::task_local! {
    static AMBIENT: Ambient;
}

fn ambient() -> Ambient {
    AMBIENT.try_with(Clone::clone).unwrap_or_default()
}

/// The trace context to send with an outgoing request: that of the current span if it is exported,
/// or else that of the request being served.
pub(crate) fn current() -> Option<Arc<Parent>> {
    #[cfg(feature = "otel")]
    if let Some(exported) = otel::current() {
        return Some(exported.into());
    }
    ambient().lineage?.parent
}

/// Adds the current trace context to the headers of an outgoing request.
#[cfg(feature = "client")]
pub(crate) fn add_headers(headers: &mut HeaderMap) {
    let Some(parent) = current() else {
        return;
    };
    for (name, value) in parent.entries() {
        if let Ok(value) = value.parse() {
            headers.insert(name, value);
        }
    }
}

/// Adds the hop count, which includes this program, to the headers of an outgoing request. It adds
/// nothing unless an incoming request is being served.
#[cfg(feature = "client")]
pub(crate) fn add_hop(headers: &mut HeaderMap) {
    if let Some(lineage) = ambient().lineage {
        headers.append(HOPS, lineage.hops.saturating_add(1).into());
    }
}

/// Whether the running code works for a task, or within an agent that runs without one.
#[cfg(feature = "console")]
pub(crate) fn is_in_task() -> bool {
    ambient().task_id.is_some()
}

/// Runs the handling of a request in a span that is a child of its caller's span. If the request is
/// part of a trace, each line that it logs has the trace id.
pub(crate) fn serve<F: Future>(
    protocol: &str,
    method: &str,
    lineage: Lineage,
    work: F,
) -> impl Future<Output = F::Output> + use<F> {
    let is_traced =
        lineage.parent.is_some() || tracing::span_enabled!(target: TARGET, tracing::Level::DEBUG);
    let log_span = if is_traced {
        tracing::error_span!(target: LOG_TARGET, "request", trace_id = Empty)
    } else {
        Span::none()
    };

    let span = log_span.in_scope(|| {
        debug_span!(
            target: TARGET,
            "serve",
            otel.name = method,
            otel.kind = "server",
            rpc.system.name = protocol,
            rpc.method = method,
            mcp.method.name = (protocol == "mcp").then_some(method)
        )
    });
    #[cfg(feature = "otel")]
    if let Some(parent) = &lineage.parent {
        otel::set_parent(&span, parent);
    }

    if is_traced && let Some(context) = span.in_scope(current).or(lineage.parent.clone()) {
        log_span.record("trace_id", context.trace_id());
    }

    let ambient = Ambient {
        lineage: Some(lineage),
        log_span: is_traced.then(|| log_span.clone()),
        task_id: None,
    };
    AMBIENT.scope(ambient, work.instrument(span).instrument(log_span))
}

/// Wraps a future that is about to be spawned, so that it stays in the current trace.
pub(crate) fn propagate<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let ambient = ambient();
    let log_span = ambient.log_span.clone().unwrap_or_else(Span::none);
    AMBIENT.scope(ambient, work.in_current_span().instrument(log_span))
}

/// Runs an agent that is called as a tool. It keeps the task id of its caller, and gets an empty
/// one if the caller has none.
pub(crate) fn delegate<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let mut ambient = ambient();
    ambient.task_id.get_or_insert_default();
    AMBIENT.scope(ambient, work)
}

/// Runs an agent's work on a task in an `invoke_agent` span.
pub(crate) fn invoke_agent<F: Future>(
    agent: &str,
    task: &str,
    conversation: &str,
    work: F,
) -> impl Future<Output = F::Output> + use<F> {
    let span = debug_span!(
        target: TARGET,
        "invoke_agent",
        otel.name = format!("invoke_agent {agent}"),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = agent,
        gen_ai.conversation.id = &*clip(conversation, MAX_CONVERSATION_ID_CHARS),
        a2a.task.id = task
    );

    let ambient = Ambient {
        task_id: Some(task.into()),
        ..ambient()
    };
    AMBIENT.scope(ambient, work.instrument(span))
}
