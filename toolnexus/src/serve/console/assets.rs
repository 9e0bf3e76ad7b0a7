//! Serves the page's files.
//!
//! They need no credentials, because they hold no data and a browser has no token until it has
//! loaded them.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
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
    "icon.svg",
    "base.css",
    "views.css",
    "app.js",
    "api.js",
    "content.js",
    "dom.js",
    "form.js",
    "mcp.js",
    "question.js",
    "views/agents.js",
    "views/calls.js",
    "views/chat.js",
    "views/inbox.js",
    "views/servers.js",
    "views/skills.js",
    "views/tasks.js",
    "views/tools.js",
];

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
    Ok(([(CONTENT_TYPE, media_type)], *text).into_response())
}
