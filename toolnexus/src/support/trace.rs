//! W3C trace context, and spans with the names of OpenTelemetry's GenAI conventions.
//!
//! A program that exports no spans still passes its caller's context on, so the trace does not
//! break at it.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName};
use tracing::field::Empty;
use tracing::{Instrument as _, Span, debug_span};

/// The spans here are for an exporter, and all others for the log.
pub(crate) const TARGET: &str = "toolnexus::trace";
const LOGGED: &str = "toolnexus::log";
const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";
const HOPS: HeaderName = HeaderName::from_static("toolnexus-hops");

/// A span in another process, in the form in which it travels.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub(crate) struct Parent {
    #[serde(rename = "traceparent")]
    id: String,
    #[serde(rename = "tracestate", skip_serializing_if = "Option::is_none")]
    state: Option<String>,
}

/// Where a request comes from.
#[derive(Clone, Default)]
pub(crate) struct Lineage {
    parent: Option<Arc<Parent>>,
    /// The programs like this one that it has passed, which shows a circle of them.
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "there is nobody to pass the count on to")
    )]
    hops: usize,
}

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

impl Parent {
    /// What does not fit the specification is dropped, and is no error.
    pub(crate) fn new(id: &str, state: Option<&str>) -> Option<Self> {
        let mut fields = id.split('-');
        let is_hex = |field: &&str| {
            field
                .bytes()
                .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
        };
        let mut next = |length| {
            fields
                .next()
                .filter(|field| field.len() == length)
                .filter(is_hex)
        };
        let (version, trace, span, flags) = (next(2)?, next(32)?, next(16)?, next(2)?);
        let is_zero = [trace, span]
            .iter()
            .any(|field| field.bytes().all(|digit| digit == b'0'));
        // A later version may add fields, which this one cannot vouch for.
        let is_valid = !is_zero && version != "ff" && (version != "00" || fields.next().is_none());
        let state = state.filter(|state| {
            (1..=512).contains(&state.len())
                && state.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        });
        is_valid.then(|| Self {
            id: format!("00-{trace}-{span}-{flags}"),
            state: state.map(Into::into),
        })
    }

    #[cfg(feature = "client")]
    fn entries(&self) -> impl Iterator<Item = (&'static str, &str)> {
        [(PARENT, self.id.as_str())]
            .into_iter()
            .chain(self.state.as_deref().map(|state| (STATE, state)))
    }
}

impl Lineage {
    pub(crate) fn in_headers(headers: &HeaderMap) -> Self {
        let text = |name| headers.get(name)?.to_str().ok();
        let parent = text(const { HeaderName::from_static(PARENT) })
            .and_then(|id| Parent::new(id, text(const { HeaderName::from_static(STATE) })));
        Self {
            parent: parent.map(Arc::new),
            hops: hops(headers),
        }
    }

    /// With `parent` as its caller's span, if that is given.
    pub(crate) fn below(self, parent: Option<Parent>) -> Self {
        Self {
            parent: parent.map(Arc::new).or(self.parent),
            ..self
        }
    }
}

pub(crate) fn hops(headers: &HeaderMap) -> usize {
    headers
        .get(HOPS)
        .and_then(|count| count.to_str().ok()?.parse().ok())
        .unwrap_or(0)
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

/// One run of the model loop.
pub(crate) fn run() -> Span {
    debug_span!(target: TARGET, "run")
}

pub(crate) fn execute_tool(tool: &str, source: &str) -> Span {
    debug_span!(target: TARGET, "execute_tool", otel.name = format!("execute_tool {tool}"), gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = tool, toolnexus.tool.source = source, otel.status_code = Empty, error.type = Empty)
}

/// One request to a model.
pub(crate) fn chat(provider: &str, model: &str) -> Span {
    debug_span!(target: TARGET, "chat", otel.name = format!("chat {model}"), otel.kind = "client", gen_ai.operation.name = "chat",
        gen_ai.provider.name = provider, gen_ai.request.model = model, gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty, otel.status_code = Empty, error.type = Empty)
}

pub(crate) fn record_usage(chat: &Span, input: u64, output: u64) {
    // An unsigned number would be exported as text.
    let [input, output] = [input, output].map(|tokens| i64::try_from(tokens).unwrap_or(i64::MAX));
    chat.record("gen_ai.usage.input_tokens", input)
        .record("gen_ai.usage.output_tokens", output);
}

/// Only the kind is recorded, since a message may quote what a user wrote.
pub(crate) fn record_failure(span: &Span, kind: impl std::fmt::Debug) {
    span.record("otel.status_code", "error")
        .record("error.type", tracing::field::debug(kind));
}

#[cfg(feature = "otel")]
mod otel {
    use std::collections::HashMap;

    use opentelemetry::Context;
    use opentelemetry::propagation::TextMapPropagator as _;
    use opentelemetry::trace::TraceContextExt as _;
    use opentelemetry_sdk::propagation::TraceContextPropagator;
    use tracing_opentelemetry::OpenTelemetrySpanExt as _;

    use super::{PARENT, Parent, STATE};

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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_context_is_taken() {
        let (trace, span) = ("ab".repeat(16), "cd".repeat(8));
        let valid = Parent {
            id: format!("00-{trace}-{span}-01"),
            state: None,
        };
        assert_eq!(
            Parent::new(&valid.id, Some("a=1\r\nb: 2")),
            Some(valid.clone())
        );
        assert_eq!(
            Parent::new(
                &format!("01-{trace}-{span}-01-more"),
                Some(&"a".repeat(513))
            ),
            Some(valid.clone())
        );
        for id in [
            String::new(),
            valid.id.to_uppercase(),
            format!("{}-more", valid.id),
            format!("ff-{trace}-{span}-01"),
            format!("00-{}-{span}-01", "0".repeat(32)),
            format!("00-{}-{span}-01", "é".repeat(16)),
        ] {
            assert_eq!(Parent::new(&id, None), None, "{id}");
        }
    }
}
