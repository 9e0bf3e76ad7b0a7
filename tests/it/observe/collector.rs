//! An OpenTelemetry collector that keeps what it is sent, and a trace context to start from.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::routing::post;

use crate::support::spawn;

/// The id of the trace that a test's request belongs to.
pub(super) const TRACE_ID: &str = "0af7651916cd43dd8448eb211c80319c";
/// The id of the caller's span, within which the request is made.
pub(super) const CALLER_SPAN_ID: &str = "b7ad6b7169203331";

/// Returns the W3C `traceparent` value that names the caller's span, and has it sampled.
pub(super) fn traceparent() -> String {
    format!("00-{TRACE_ID}-{CALLER_SPAN_ID}-01")
}

/// One request that the collector has received.
#[derive(Clone, Debug)]
pub(super) struct Export {
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
}

pub(super) struct Collector {
    pub(super) url: String,
    exports: Arc<Mutex<Vec<Export>>>,
}

impl Collector {
    pub(super) async fn start() -> Self {
        let exports = Arc::new(Mutex::new(Vec::new()));
        let recorded = exports.clone();
        let record = async move |headers: HeaderMap, body: Bytes| {
            recorded.lock().unwrap().push(Export { headers, body });
        };
        let url = spawn(Router::new().route("/v1/traces", post(record))).await;
        Self { url, exports }
    }

    pub(super) fn exports(&self) -> Vec<Export> {
        self.exports.lock().unwrap().clone()
    }
}
