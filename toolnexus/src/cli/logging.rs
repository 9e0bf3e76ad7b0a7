//! Sets up the log on stderr, and the export of traces if the environment asks for it.

use std::io::IsTerminal as _;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::env::variable;
use super::terminal;
use crate::support::json::to_json;
use crate::support::trace::{self, Parent};
use crate::toolkit::{AuditEvent, WriteLine};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

/// The log of the command line.
pub(super) struct Log {
    /// Writes the audit, unless the program has a subscriber of its own, which then gets it.
    pub(super) audit_writer: Option<WriteLine>,
    /// Sends any spans that are buffered. Call it before the process exits.
    pub(super) flush_traces: Box<dyn FnOnce()>,
}

/// Installs the global subscriber, unless the program has installed its own.
pub(super) fn start(program: &'static str, level: Level, format: Format) -> Log {
    let write_audit: WriteLine = match format {
        Format::Text => write_audit_as_text,
        Format::Json => write_audit_as_json,
    };
    Log {
        audit_writer: (!tracing::dispatcher::has_been_set()).then_some(write_audit),
        flush_traces: install(program, level, format),
    }
}

// The audit is written past `tracing`. `RUST_LOG` must not silence it, and a field of `tracing`
// could hold a call's arguments only as a string.

fn write_audit_as_text(event: &AuditEvent<'_>) {
    let time = Timestamp::now();
    let span = match trace::current() {
        Some(parent) => format!("request{{trace_id=\"{}\"}}: ", parent.trace_id()),
        None => String::new(),
    };
    terminal::note(format_args!(
        "{time:.6}  INFO {span}audit {}",
        to_json(event)
    ));
}

fn write_audit_as_json(event: &AuditEvent<'_>) {
    #[derive(Serialize)]
    struct Line<'a> {
        timestamp: String,
        level: &'static str,
        message: &'static str,
        #[serde(flatten)]
        event: &'a AuditEvent<'a>,
        target: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        spans: Option<Value>,
    }

    let span = |parent: Arc<Parent>| json!([{ "trace_id": parent.trace_id(), "name": "request" }]);
    terminal::note(to_json(&Line {
        timestamp: format!("{:.6}", Timestamp::now()),
        level: "INFO",
        message: "audit",
        event,
        target: "toolnexus::audit",
        spans: trace::current().map(span),
    }));
}

/// Installs the subscriber, and returns a function that sends any spans that are buffered.
fn install(program: &'static str, level: Level, format: Format) -> Box<dyn FnOnce()> {
    let filter = log_filter(level);
    let log = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    let log = match format {
        Format::Text => log.with_ansi(wants_colour()).with_target(false).boxed(),
        Format::Json => log
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .boxed(),
    };

    let wants_traces = wants_traces();
    #[cfg(feature = "otel")]
    if wants_traces {
        return super::otlp::start(program, log.with_filter(filter));
    }

    let _ = tracing_subscriber::registry()
        .with(log)
        .with(filter)
        .try_init();
    if wants_traces {
        tracing::info!(
            "{program} exports no traces, since it is built without the feature `otel` of toolnexus"
        );
    }
    Box::new(|| {})
}

/// The filter in `RUST_LOG`, which has the form `info,toolnexus=debug`. Without a valid one, events
/// are logged from `level` up, and those of the command line from `INFO` up.
fn log_filter(level: Level) -> Targets {
    let from_env = variable("RUST_LOG").and_then(|text| text.parse().ok());
    from_env.unwrap_or_else(|| {
        Targets::new()
            .with_default(level)
            .with_target("toolnexus::cli", Level::INFO)
    })
}

fn wants_colour() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

/// Whether OpenTelemetry's environment variables ask for traces over OTLP.
fn wants_traces() -> bool {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return false;
    }

    match variable("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters
            .split(',')
            .any(|exporter| exporter.trim().eq_ignore_ascii_case("otlp")),
        None => {
            variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_some()
                || variable("OTEL_EXPORTER_OTLP_ENDPOINT").is_some()
        }
    }
}
