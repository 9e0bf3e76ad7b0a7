//! Builds the `Context` of a call, which sends the call's progress and log to the client.

use std::sync::Arc;

use serde_json::{Value, json};

use super::client::Client;
use super::request::Request;
use crate::support::jsonrpc;
use crate::tool::journal::Journal;
use crate::tool::{Context, LogLevel, Progress, Requester};

/// Progress below this magnitude converts to an integer exactly, if it has no fraction.
const MAX_EXACT_INTEGER: f64 = 1e15;

/// Builds the context for one run of a tool, prompt or resource.
pub(super) fn context(request: &Request, client: &Client, journal: Journal) -> Context {
    let mut cx = Context::new(client.caller.clone(), client.cancellation.clone(), journal);
    cx.requester = Requester {
        capabilities: request.capabilities(client),
        is_outside_task: request.is_modern && request.method == "tools/call",
        ..Requester::default()
    };

    if let Some(level) = log_level(request, client)
        && let Some(notify) = notifier(client)
    {
        cx.requester.log = Some((
            level,
            Arc::new(move |params| notify("notifications/message", &params)),
        ));
    }

    match progress_sink(request, client) {
        Some(sink) => cx.with_progress(sink),
        None => cx,
    }
}

/// The lowest level that the client wants logged. A modern client states it in each request, and a
/// legacy client sets it for its session.
pub(super) fn log_level(request: &Request, client: &Client) -> Option<LogLevel> {
    if request.is_modern {
        return request.params.meta.log_level;
    }
    let session = client.session.as_ref()?;
    Some(*session.log_level.lock())
}

/// Returns a function that sends the client a notification, if the response can be streamed.
fn notifier(client: &Client) -> Option<impl Fn(&str, &Value) + Send + Sync + use<>> {
    let notify = client.outbox.as_ref()?.notifier();
    Some(move |method: &str, params: &Value| notify(jsonrpc::notification(method, params)))
}

/// Returns a function that sends progress to the client, if the request has a progress token.
pub(super) fn progress_sink(
    request: &Request,
    client: &Client,
) -> Option<impl Fn(Progress) + Send + Sync + use<>> {
    let token = request.params.meta.progress_token.clone()?;
    let notify = notifier(client)?;
    let last_progress = request
        .params
        .meta
        .last_progress
        .get_or_init(Arc::default)
        .clone();
    Some(move |progress: Progress| {
        *last_progress.lock() = Some(progress.done);
        notify("notifications/progress", &progress_params(&token, progress));
    })
}

/// The parameters of `notifications/progress`.
fn progress_params(token: &Value, progress: Progress) -> Value {
    let mut params = json!({ "progressToken": token, "progress": to_number(progress.done) });
    if let Some(total) = progress.total {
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
