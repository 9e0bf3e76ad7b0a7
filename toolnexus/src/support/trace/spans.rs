//! Makes the spans that are exported.

use tracing::field::Empty;
use tracing::{Span, debug_span};

/// The target of the spans that are meant for an exporter. Spans with any other target are meant
/// for the log.
pub(crate) const TARGET: &str = "toolnexus::trace";

/// The span of one run of the model loop.
pub(crate) fn run() -> Span {
    debug_span!(target: TARGET, "run")
}

/// The span of one tool call.
pub(crate) fn execute_tool(tool: &str, source: &str) -> Span {
    debug_span!(
        target: TARGET,
        "execute_tool",
        otel.name = format!("execute_tool {tool}"),
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = tool,
        toolnexus.tool.source = source,
        otel.status_code = Empty,
        error.type = Empty
    )
}

/// The span of one request to a model.
pub(crate) fn chat(provider: &str, model: &str) -> Span {
    debug_span!(
        target: TARGET,
        "chat",
        otel.name = format!("chat {model}"),
        otel.kind = "client",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = provider,
        gen_ai.request.model = model,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        otel.status_code = Empty,
        error.type = Empty
    )
}

/// Records the token counts of a request on its [`chat`] span.
pub(crate) fn record_usage(chat: &Span, input: u64, output: u64) {
    // An unsigned number would be exported as text.
    let signed = |tokens: u64| i64::try_from(tokens).unwrap_or(i64::MAX);
    chat.record("gen_ai.usage.input_tokens", signed(input))
        .record("gen_ai.usage.output_tokens", signed(output));
}

/// Marks a span as failed. Only the kind of the error is recorded, since its message may quote what
/// a user wrote.
pub(crate) fn record_failure(span: &Span, kind: impl std::fmt::Debug) {
    span.record("otel.status_code", "error")
        .record("error.type", tracing::field::debug(kind));
}
