//! The log on stderr, and the export of traces beside it.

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

/// Unless the program has set up logging itself. `RUST_LOG` takes the form `info,toolnexus=debug`.
///
/// Gives what sends the last spans.
pub(super) fn start(program: &'static str, level: Level, format: Format) -> impl FnOnce() {
    let chosen = variable("RUST_LOG").and_then(|text| text.parse().ok());
    let filter = chosen.unwrap_or_else(|| {
        Targets::new()
            .with_default(level)
            .with_target("toolnexus::cli", Level::INFO)
    });
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let log = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    let log = match format {
        Format::Text => log.with_ansi(colour).with_target(false).boxed(),
        Format::Json => log
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .boxed(),
    };
    let flush: Option<Box<dyn FnOnce()>> = match wants_traces() {
        #[cfg(feature = "otel")]
        true => Some(super::otlp::start(program, log.with_filter(filter))),
        wants_traces => {
            let _ = tracing_subscriber::registry()
                .with(log)
                .with(filter)
                .try_init();
            if wants_traces {
                tracing::info!(
                    "{program} exports no traces, since it is built without the feature `otel` of toolnexus"
                );
            }
            None
        }
    };
    || flush.into_iter().for_each(|flush| flush())
}

fn wants_traces() -> bool {
    let is_wanted = match variable("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters
            .split(',')
            .any(|exporter| exporter.trim().eq_ignore_ascii_case("otlp")),
        None => variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
            .or(variable("OTEL_EXPORTER_OTLP_ENDPOINT"))
            .is_some(),
    };
    is_wanted && variable("OTEL_SDK_DISABLED").is_none_or(|off| !off.eq_ignore_ascii_case("true"))
}
