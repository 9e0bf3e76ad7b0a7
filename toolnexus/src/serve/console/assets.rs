//! Serves the page's files.
//!
//! They need no credentials, because they hold no data and a browser has no token until it has
//! loaded them.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::{IntoResponse as _, Response};

use crate::serve::admission::{Admission, Refused};

/// Embeds files of the crate's `console` folder, each as its name and its text.
macro_rules! embed {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../../console/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "index.html",
    "frame.html",
    "icon.svg",
    "base.css",
    "views.css",
    "app.js",
    "api.js",
    "content.js",
    "decision.js",
    "dom.js",
    "fields.js",
    "form.js",
    "journal.js",
    "markdown.js",
    "mcp.js",
    "mcp-app.js",
    "question.js",
    "task.js",
    "timeline.js",
    "turn.js",
    "typed-answer.js",
    "views/agents.js",
    "views/audit.js",
    "views/calls.js",
    "views/chat.js",
    "views/inbox.js",
    "views/servers.js",
    "views/skills.js",
    "views/tasks.js",
    "views/tools.js",
];

/// The content security policy of the frame in which the view of an MCP App runs. The sandbox gives
/// the view an origin of its own, so it cannot read the page's token, and it may load nothing.
const FRAME_POLICY: &str = "sandbox allow-scripts allow-forms; default-src 'none'; \
    script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:; \
    media-src data: blob:; font-src data:; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'self'";

pub(super) async fn serve(
    State(admission): State<Arc<Admission>>,
    request: Parts,
) -> Result<Response, Refused> {
    admission.check_host(&request)?;
    let requested = request
        .uri
        .path()
        .strip_prefix("/console/")
        .unwrap_or("index.html");
    let Some((name, text)) = FILES.iter().find(|(name, _)| *name == requested) else {
        return Ok(StatusCode::NOT_FOUND.into_response());
    };

    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let policy = (*name == "frame.html").then_some([(CONTENT_SECURITY_POLICY, FRAME_POLICY)]);
    Ok(([(CONTENT_TYPE, media_type)], policy, *text).into_response())
}
