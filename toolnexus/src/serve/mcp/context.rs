//! Builds the context of a call.

use std::sync::Arc;

use serde_json::{Value, json};

use super::client::Client;
use super::request::Request;
use crate::support::jsonrpc;
use crate::tool::journal::Journal;
use crate::tool::{Context, Progress, Requester};

pub(super) fn context(request: &Request, client: &Client, journal: Journal) -> Context {
    let mut cx = Context::new(client.caller.clone(), client.cancellation.clone(), journal);
    cx.requester = Requester {
        capabilities: request.capabilities(client),
        headers: client.headers.clone(),
        is_outside_task: request.modern && request.method == "tools/call",
        ..Requester::default()
    };
    let level = if request.modern {
        request.params.meta.log_level
    } else {
        client
            .session
            .as_ref()
            .map(|session| *session.log_level.lock())
    };
    if let Some(level) = level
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

/// Sends a notification. A client that is behind loses it, and does not hold up the tool.
fn notifier(client: &Client) -> Option<impl Fn(&str, &Value) + Send + Sync + use<>> {
    // Weak, so that a tool that keeps its context cannot keep the response open.
    let outbox = client.outbox.as_ref()?.downgrade();
    Some(move |method: &str, params: &Value| {
        if let Some(outbox) = outbox.upgrade() {
            let _ = outbox.try_send(jsonrpc::notification(method, params));
        }
    })
}

/// Takes reports of progress, if the client wants them.
pub(super) fn progress_sink(
    request: &Request,
    client: &Client,
) -> Option<impl Fn(Progress) + Send + Sync + use<>> {
    let token = request.params.meta.progress_token.clone()?;
    let notify = notifier(client)?;
    let reported = request
        .params
        .meta
        .reported
        .get_or_init(Arc::default)
        .clone();
    Some(move |progress: Progress| {
        *reported.lock() = Some(progress.done);
        notify("notifications/progress", &report(&token, progress));
    })
}

fn report(token: &Value, progress: Progress) -> Value {
    // A whole number stays one, as the server behind a gateway wrote it.
    let number = |value: f64| {
        if value.fract() == 0.0 && value.abs() < 1e15 {
            json!(value as i64)
        } else {
            json!(value)
        }
    };
    let mut params = json!({ "progressToken": token, "progress": number(progress.done) });
    if let Some(total) = progress.total {
        params["total"] = number(total);
    }
    if !progress.message.is_empty() {
        params["message"] = progress.message.into();
    }
    params
}
