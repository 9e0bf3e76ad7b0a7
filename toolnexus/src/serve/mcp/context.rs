//! Builds the `Context` of a call, which sends the call's progress and log to the client.

use std::sync::Arc;

use super::client::Client;
use super::progress::progress_sink;
use super::request::Request;
use crate::support::jsonrpc;
use crate::tool::journal::Journal;
use crate::tool::{Context, LogLevel, Requester};

/// Builds the context for one run of a tool, prompt or resource.
pub(super) fn context(request: &Request, client: &Client, journal: Journal) -> Context {
    let mut cx = Context::new(client.caller.clone(), client.cancellation.clone(), journal);
    cx.requester = Requester {
        capabilities: request.capabilities(client),
        is_outside_task: request.is_modern && request.method == "tools/call",
        meta: request.params.meta.end_to_end.clone(),
        log: None,
    };
    if let Some(session) = &client.session {
        cx.delegation.conversation = Some(session.conversation.clone());
    }

    if let Some(level) = log_level(request, client)
        && let Some(outbox) = &client.outbox
    {
        let notify = outbox.notifier();
        let send = move |params| notify(jsonrpc::notification("notifications/message", &params));
        cx.requester.log = Some((level, Arc::new(send)));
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
