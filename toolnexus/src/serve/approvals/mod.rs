//! The routes at which approvers list and decide approvals, and the webhook that tells them.
//!
//! These routes need no access rule. Being named as an approver is the right to use them, and it
//! shows that one request and nothing else of its task.

#[cfg(feature = "client")]
mod notices;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
#[cfg(feature = "client")]
pub(crate) use notices::start_notices;
use serde::Deserialize;
use serde_json::json;

use super::admission::{Admission, Refused, with_status_headers};
use crate::auth::Caller;
use crate::support::json::{from_json, to_json};
use crate::support::messages::{clip, quoted};
use crate::support::net::reply;
use crate::tasks::runtime::Runtime;
use crate::tasks::runtime::approvals::Undecided;

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 100;
const MAX_CURSOR_BYTES: usize = 64;
const MAX_REASON_CHARS: usize = 2000;

struct Approvals {
    admission: Arc<Admission>,
    runtime: Arc<Runtime>,
}

/// The body of `POST /approvals/{id}`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Decision {
    ok: bool,
    reason: Option<String>,
}

pub(crate) fn router(admission: Arc<Admission>, runtime: Arc<Runtime>) -> Router {
    let list = async |State(approvals): State<Arc<Approvals>>, request: Parts| {
        respond(approvals.list(&request).await)
    };
    let decide = async |State(approvals): State<Arc<Approvals>>,
                        Path(id): Path<String>,
                        request| { respond(approvals.decide(&id, request).await) };
    Router::new()
        .route("/approvals", get(list))
        .route("/approvals/{id}", post(decide))
        .with_state(Arc::new(Approvals { admission, runtime }))
}

impl Approvals {
    async fn list(&self, request: &Parts) -> Result<Response, Refused> {
        let caller = self.admission.admit(request).await?;
        let (cursor, limit) = parse_paging(request.uri.query().unwrap_or_default())
            .map_err(|cause| Refused::new(StatusCode::BAD_REQUEST, cause))?;

        let permit = self.admission.permit(request, &caller, None)?;
        let listing = async {
            let page = self.runtime.approvals_for(&caller, &cursor, limit).await?;
            Ok(reply::json(StatusCode::OK, to_json(&page)))
        };
        permit.respond(listing).await
    }

    async fn decide(&self, id: &str, request: Request) -> Result<Response, Refused> {
        let (parts, mut body) = request.into_parts();
        let caller = self.admission.admit(&parts).await?;
        let permit = self.admission.permit(&parts, &caller, Some(&mut body))?;
        permit.respond(self.record(id, caller, body)).await
    }

    /// Reads the decision of `caller` from `body`, and records it.
    async fn record(&self, id: &str, caller: Caller, body: Body) -> Result<Response, Refused> {
        let body = self.admission.read_body(body).await?;
        let Decision { ok, reason } = from_json(&body).map_err(|cause| {
            let usage = r#"send {"ok": true} or {"ok": false, "reason": "…"}"#;
            Refused::new(StatusCode::BAD_REQUEST, format!("{usage}: {cause}"))
        })?;
        let reason = reason.map(|reason| clip(&reason, MAX_REASON_CHARS).into_owned());

        // A body can be made to arrive slowly, so the rights that count are those of this moment.
        let caller = self.admission.confirm(caller)?;
        match self.runtime.decide(id, &caller, ok, reason).await {
            Ok(()) => {
                let decided = json!({ "id": id, "ok": ok, "by": caller.name() });
                Ok(reply::json(StatusCode::OK, to_json(&decided)))
            }
            Err(undecided) => Err(self.refuse(undecided, id, &caller).await),
        }
    }

    /// Says why a decision does not count, and audits one that `caller` had no right to take.
    async fn refuse(&self, undecided: Undecided, id: &str, caller: &Caller) -> Refused {
        if matches!(
            undecided,
            Undecided::NotAnApprover | Undecided::OwnRequest(_)
        ) {
            self.runtime
                .audit_refused_decision(&self.admission.toolkit, id, caller)
                .await;
        }

        let (status, message) = match undecided {
            Undecided::Unknown | Undecided::NotAnApprover => (
                StatusCode::NOT_FOUND,
                format!("there is no approval {} that you may decide", quoted(id)),
            ),
            Undecided::OwnRequest(cause) => (StatusCode::FORBIDDEN, cause),
            Undecided::Decided { by, ok } => {
                let verb = if ok { "approved" } else { "declined" };
                let message = format!("{} has {verb} it already", quoted(&by));
                (StatusCode::CONFLICT, message)
            }
            Undecided::Closed => (
                StatusCode::GONE,
                "the approval has expired, or its task no longer waits for it".to_owned(),
            ),
            Undecided::Refused(refusal) => return refusal.into(),
        };
        Refused::new(status, message)
    }
}

/// Reads `cursor` and `limit` from a query.
fn parse_paging(query: &str) -> Result<(String, usize), String> {
    let mut cursor = String::new();
    let mut limit = DEFAULT_PAGE_SIZE;
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        match &*name {
            "cursor" => cursor = value.into_owned(),
            "limit" => {
                limit = value
                    .parse()
                    .ok()
                    .filter(|limit| (1..=MAX_PAGE_SIZE).contains(limit))
                    .ok_or_else(|| format!("`limit` must be from 1 to {MAX_PAGE_SIZE}"))?;
            }
            _ => {
                return Err(format!(
                    "the query takes `cursor` and `limit`, not {}",
                    quoted(&name)
                ));
            }
        }
    }

    let is_cursor_char = |character: char| character.is_ascii_hexdigit() || character == '-';
    if cursor.len() > MAX_CURSOR_BYTES || !cursor.chars().all(is_cursor_char) {
        return Err("`cursor` is not one that this server gave".into());
    }
    Ok((cursor, limit))
}

/// Responds with JSON that no cache may keep. A refusal is `{"error": "…"}`.
fn respond(result: Result<Response, Refused>) -> Response {
    let response = match result {
        Ok(response) => response,
        Err(refused) => refused.respond_as(
            |Refused {
                 status, message, ..
             }| {
                let body = json!({ "error": message }).to_string();
                with_status_headers(status, reply::json(status, body))
            },
        ),
    };
    ([(CACHE_CONTROL, "no-store")], response).into_response()
}
