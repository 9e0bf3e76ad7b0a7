//! The route that receives a task's signals over HTTP.
//!
//! The token in a signal's URL is the credential, so the sender is not authenticated in any other
//! way.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse as _, Response};
use axum::routing::post;
use serde_json::Value;

use crate::auth::Caller;
use crate::serve::admission::{Admission, Refused};
use crate::support::json::from_json;
use crate::tasks::runtime::{Refusal, Runtime, SIGNAL_PATH, SignalName};

pub(crate) fn router(admission: Arc<Admission>, runtime: Arc<Runtime>) -> Router {
    Router::new()
        .route(&format!("{SIGNAL_PATH}/{{task}}/{{token}}"), post(receive))
        .with_state((admission, runtime))
}

async fn receive(
    State((admission, runtime)): State<(Arc<Admission>, Arc<Runtime>)>,
    Path((task_id, token)): Path<(String, String)>,
    request: Request,
) -> Result<Response, Refused> {
    let (parts, mut body) = request.into_parts();
    admission.check_host(&parts)?;

    // All senders count as one caller, who has a share like any other.
    let senders = Caller::named(SIGNAL_PATH);
    let permit = admission.permit(&parts, &senders, Some(&mut body))?;
    let delivering = deliver(&admission, &runtime, &task_id, token, body);
    permit.respond(delivering).await
}

async fn deliver(
    admission: &Admission,
    runtime: &Arc<Runtime>,
    task_id: &str,
    token: String,
    body: Body,
) -> Result<Response, Refused> {
    // The task is looked up first, so that no body is read from a sender who knows no task's id.
    runtime.locate(task_id).await.map_err(to_http_error)?;
    let body = admission.read_body(body).await?;
    let value = if body.is_empty() {
        Value::Null
    } else {
        from_json(&body).map_err(|cause| {
            to_http_error(Refusal::Invalid(format!("the body is not JSON: {cause}")))
        })?
    };

    runtime
        .signal(task_id, SignalName::Token(token), value)
        .await
        .map_err(to_http_error)?;
    Ok(StatusCode::ACCEPTED.into_response())
}

fn to_http_error(refusal: Refusal) -> Refused {
    let (status, message) = match &refusal {
        Refusal::NotFound(_) | Refusal::Dropped(_) | Refusal::Unsupported => {
            (StatusCode::NOT_FOUND, "there is no such signal".to_owned())
        }
        Refusal::WrongState(_) => (
            StatusCode::GONE,
            format!("{refusal}, and takes no signal any more"),
        ),
        Refusal::Invalid(_) | Refusal::NotAnApprover { .. } => {
            (StatusCode::BAD_REQUEST, refusal.to_string())
        }
        Refusal::Busy(_) | Refusal::TooLarge(_) | Refusal::Unavailable(_) => return refusal.into(),
    };
    Refused::new(status, message)
}
