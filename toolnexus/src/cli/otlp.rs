//! Sends spans to a collector, as OpenTelemetry's variables say.

use std::time::Duration;

use opentelemetry::trace::TracerProvider as _;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig as _, WithHttpConfig as _};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

use super::env::variable;
use crate::support::net::client;

/// Installs the export beside `log`. Gives what sends the last spans.
pub(super) fn start(
    program: &'static str,
    log: impl Layer<Registry> + Send + Sync,
) -> Box<dyn FnOnce()> {
    // The blocking client cannot be made on a runtime's thread.
    let exporter = std::thread::spawn(exporter)
        .join()
        .unwrap_or_else(|_| Err("the exporter panicked".into()));
    let provider = exporter.map(|exporter| {
        SdkTracerProvider::builder()
            .with_resource(resource(program))
            .with_batch_exporter(exporter)
            .build()
    });
    // The program's own spans are exported too. Ours that are for the log would only repeat the
    // others.
    let exported = Targets::new()
        .with_default(Level::INFO)
        .with_target("toolnexus::", LevelFilter::OFF)
        .with_target(crate::support::trace::TARGET, Level::DEBUG);
    let export = provider.as_ref().ok().map(|provider| {
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("toolnexus"));
        layer
            .with_location(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_filter(exported)
    });
    let _ = tracing_subscriber::registry()
        .with(log)
        .with(export)
        .try_init();
    let provider = provider.inspect_err(|cause| tracing::error!("no traces are exported: {cause}"));
    Box::new(move || {
        drop(provider.map(|provider| provider.shutdown_with_timeout(Duration::from_secs(2))))
    })
}

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn exporter() -> Result<SpanExporter, String> {
    let protocol = match setting("PROTOCOL")
        .map(|name| name.to_ascii_lowercase())
        .as_deref()
    {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some(_) => {
            return Err(
                "OTEL_EXPORTER_OTLP_PROTOCOL must be `http/protobuf` or `http/json`".into(),
            );
        }
    };
    let url = client::expand_url(
        &setting("ENDPOINT").unwrap_or("http://localhost:4318".into()),
        &Default::default(),
    )?;
    let timeout = crate::support::limits::millis(
        setting("TIMEOUT")
            .and_then(|time| time.parse().ok())
            .unwrap_or(10_000),
    );
    let http = reqwest::blocking::ClientBuilder::from(client::builder_for(&url))
        .timeout(timeout)
        .build()
        .map_err(client::describe)?;
    SpanExporter::builder()
        .with_http()
        .with_http_client(http)
        .with_protocol(protocol)
        .build()
        .map_err(|error| error.to_string())
}

fn resource(program: &'static str) -> Resource {
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|all| all.contains("service.name="));
    if is_named {
        Resource::builder().build()
    } else {
        Resource::builder().with_service_name(program).build()
    }
}
