//! Sends a client the progress of its request.
//!
//! MCP requires each report to be greater than the last. A call that is replayed after a question
//! or in a task repeats its earlier reports, so those that are not greater are dropped.

use serde_json::{Value, json};

use super::client::Client;
use super::request::Request;
use crate::support::jsonrpc;
use crate::tool::Progress;

/// Progress below this magnitude converts to an integer exactly, if it has no fraction.
const MAX_EXACT_INTEGER: f64 = 1e15;

/// Returns a function that sends progress to the client, if the request has a progress token.
pub(super) fn progress_sink(
    request: &Request,
    client: &Client,
) -> Option<impl Fn(Progress) + Send + Sync + use<>> {
    let token = request.params.meta.progress_token.clone()?;
    let notify = client.outbox.as_ref()?.notifier();
    let last = request.last_progress().clone();

    Some(move |progress: Progress| {
        // The lock is held while the report is queued, so that two threads cannot swap theirs.
        let mut last = last.lock();
        if progress.done.is_finite() && last.is_none_or(|last| progress.done > last) {
            *last = Some(progress.done);
            let params = progress_params(&token, progress);
            notify(jsonrpc::notification("notifications/progress", &params));
        }
    })
}

/// The parameters of `notifications/progress`.
fn progress_params(token: &Value, progress: Progress) -> Value {
    let mut params = json!({ "progressToken": token, "progress": to_number(progress.done) });
    if let Some(total) = progress.total.filter(|total| total.is_finite()) {
        params["total"] = to_number(total);
    }
    if !progress.message.is_empty() {
        params["message"] = progress.message.into();
    }
    params
}

/// Writes a whole number without a fraction, so that a gateway passes on the integer that its
/// upstream server sent.
fn to_number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < MAX_EXACT_INTEGER {
        json!(value as i64)
    } else {
        json!(value)
    }
}
