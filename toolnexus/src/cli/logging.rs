//! Sets up the log on stderr, and the export of traces if the environment asks for it.

use std::io::IsTerminal as _;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::env::variable;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

/// Installs the global subscriber, unless the program has installed its own.
///
/// Returns a function to call before the process exits, which sends any spans that are buffered.
pub(super) fn start(program: &'static str, level: Level, format: Format) -> Box<dyn FnOnce()> {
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
