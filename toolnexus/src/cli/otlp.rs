//! Exports spans to a collector over OTLP, as OpenTelemetry's environment variables configure it.

use std::time::Duration;

use async_trait::async_trait;
use opentelemetry::trace::TracerProvider as _;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig as _, WithHttpConfig as _};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

use super::env::variable;
use crate::support::limits::millis;
use crate::support::net::client::{self, Http};

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT_MS: u64 = 10_000;
const MAX_REPLY_BYTES: usize = 1024 * 1024;

/// How long the last spans may take to be sent when the program ends.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Installs a global subscriber with the layer `log` and a layer that exports spans. If the
/// exporter cannot be built, the error is logged and the program runs without it.
///
/// Returns a function that sends any spans that are buffered.
pub(super) fn start(
    program: &'static str,
    log: impl Layer<Registry> + Send + Sync,
) -> Box<dyn FnOnce()> {
    let provider = build_provider(program);
    let export = provider.as_ref().ok().map(|provider| {
        tracing_opentelemetry::layer()
            .with_tracer(provider.tracer("toolnexus"))
            .with_location(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_filter(exported_spans())
    });
    let _ = tracing_subscriber::registry()
        .with(log)
        .with(export)
        .try_init();

    match provider {
        Ok(provider) => Box::new(move || {
            let _ = provider.shutdown_with_timeout(FLUSH_TIMEOUT);
        }),
        Err(cause) => {
            tracing::error!("no traces are exported: {cause}");
            Box::new(|| {})
        }
    }
}

/// Selects the program's own spans, and the spans that toolnexus makes for traces. The spans that
/// toolnexus makes for its log would only duplicate those.
fn exported_spans() -> Targets {
    Targets::new()
        .with_default(Level::INFO)
        .with_target("toolnexus::", LevelFilter::OFF)
        .with_target(crate::support::trace::TARGET, Level::DEBUG)
}

fn build_provider(program: &'static str) -> Result<SdkTracerProvider, String> {
    Ok(SdkTracerProvider::builder()
        .with_resource(resource(program))
        .with_batch_exporter(build_exporter()?)
        .build())
}

fn build_exporter() -> Result<SpanExporter, String> {
    let protocol = protocol()?;
    let endpoint = setting("ENDPOINT").unwrap_or(DEFAULT_ENDPOINT.into());
    client::expand_url(&endpoint, &Default::default())?;
    let timeout_ms = setting("TIMEOUT")
        .and_then(|text| text.parse().ok())
        .unwrap_or(DEFAULT_TIMEOUT_MS);

    let http = Collector {
        timeout: millis(timeout_ms),
    };
    SpanExporter::builder()
        .with_http()
        .with_http_client(http)
        .with_protocol(protocol)
        .build()
        .map_err(|error| error.to_string())
}

/// Sends the exporter's requests.
#[derive(Debug)]
struct Collector {
    timeout: Duration,
}

#[async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        // The exporter has a thread of its own, which outlives the program's runtime.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(async {
            let http = Http::default();
            let response = http.send_within(self.timeout, request.try_into()?).await?;
            let mut reply = Response::new(Bytes::new());
            *reply.status_mut() = response.status();
            *reply.headers_mut() = response.headers().clone();
            *reply.body_mut() = client::read_body(response, MAX_REPLY_BYTES).await?.into();
            Ok(reply)
        })
    }
}

fn protocol() -> Result<Protocol, String> {
    let name = setting("PROTOCOL").map(|name| name.to_ascii_lowercase());
    match name.as_deref() {
        None | Some("http/protobuf") => Ok(Protocol::HttpBinary),
        Some("http/json") => Ok(Protocol::HttpJson),
        Some(_) => Err("OTEL_EXPORTER_OTLP_PROTOCOL must be `http/protobuf` or `http/json`".into()),
    }
}

/// A setting of the exporter. The variable for traces overrides the one for all signals.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Describes this service. It is named after the program, unless the environment names it.
fn resource(program: &'static str) -> Resource {
    let has_name = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES")
            .is_some_and(|attributes| attributes.contains("service.name="));
    if has_name {
        Resource::builder().build()
    } else {
        Resource::builder().with_service_name(program).build()
    }
}
