//! The route behind the URL of a signal. Its token is the credential, so there is no other.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::routing::post;
use serde_json::Value;

use crate::serve::admission::{Admission, Refused};
use crate::tasks::runtime::{Refusal, Runtime, SIGNAL_PATH, SignalName};

pub(crate) fn router(admission: Arc<Admission>, runtime: Arc<Runtime>) -> Router {
    Router::new()
        .route(&format!("{SIGNAL_PATH}/{{task}}/{{token}}"), post(receive))
        .with_state((admission, runtime))
}

async fn receive(
    State((admission, runtime)): State<(Arc<Admission>, Arc<Runtime>)>,
    Path((task, token)): Path<(String, String)>,
    request: Request,
) -> Result<StatusCode, Refused> {
    let (parts, body) = request.into_parts();
    admission.check_host(&parts)?;
    // No body is read for someone who does not even know a task's id.
    runtime.locate(&task).await.map_err(refused)?;
    let body = admission.read(body).await?;
    let value = if body.is_empty() {
        Ok(Value::Null)
    } else {
        crate::support::json::from_json(&body)
    };
    let value = value
        .map_err(|cause| refused(Refusal::Invalid(format!("the body is not JSON: {cause}"))))?;
    runtime
        .signal(&task, SignalName::Token(token), value)
        .await
        .map_err(refused)?;
    Ok(StatusCode::ACCEPTED)
}

fn refused(refusal: Refusal) -> Refused {
    let (status, message) = match &refusal {
        Refusal::NotFound(_) | Refusal::Unsupported => {
            (StatusCode::NOT_FOUND, "there is no such signal".to_owned())
        }
        Refusal::WrongState(_) => (
            StatusCode::GONE,
            format!("{refusal}, and takes no signal any more"),
        ),
        Refusal::Invalid(_) => (StatusCode::BAD_REQUEST, refusal.to_string()),
        Refusal::Busy(_) => (StatusCode::TOO_MANY_REQUESTS, refusal.to_string()),
        Refusal::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, refusal.to_string()),
    };
    Refused { status, message }
}
