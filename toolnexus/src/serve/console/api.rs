//! Routes a request to `/console/api/{operation}` to the code for its operation.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use serde::de::DeserializeOwned;

use super::calls;
use super::host::{Host, Visit};
use crate::serve::admission::Refused;
use crate::support::jsonrpc;
use crate::support::net::reply;
use crate::tasks::runtime::Refusal;

pub(super) async fn answer(
    State((host, log)): State<(Arc<Host>, Arc<calls::Log>)>,
    request: Request,
) -> Result<Response, Refused> {
    let (parts, body) = request.into_parts();
    refuse_other_sites(&parts)?;
    let caller = host.admission.admit(&parts).await?;
    let (visit, body) = (
        Visit {
            host: &host,
            is_operator: host.admission.is_operator(&caller),
            caller,
        },
        host.admission.read_body(body).await?,
    );
    jsonrpc::check_depth(&body, host.admission.limits.json_depth).map_err(|error| Refused {
        status: StatusCode::BAD_REQUEST,
        message: error.message,
    })?;
    let answer = match parts.uri.path().trim_start_matches("/console/api/") {
        "overview" => visit.overview().await?,
        "tools" => visit.tools(),
        "skills" => visit.skills(),
        #[cfg(feature = "client")]
        "reconnect" => visit.reconnect(read(&body)?)?,
        "calls" => log.read(&visit, read(&body)?),
        "tasks" => visit.tasks(read(&body)?).await?,
        "timeline" => visit.timeline(read(&body)?).await?,
        "answer" => visit.answer(read(&body)?).await?,
        "cancel" => visit.cancel(read(&body)?).await?,
        _ => {
            return Err(Refused {
                status: StatusCode::NOT_FOUND,
                message: "the console has no such operation".into(),
            });
        }
    };
    Ok(reply::json(StatusCode::OK, answer.to_string()))
}

/// Another site's page cannot send a header of its own without a preflight, which is never granted.
fn refuse_other_sites(request: &Parts) -> Result<(), Refused> {
    let is_own = request.headers.contains_key("x-toolnexus-console")
        && request
            .headers
            .get("sec-fetch-site")
            .is_none_or(|site| site == "same-origin");
    is_own.then_some(()).ok_or_else(|| Refused {
        status: StatusCode::FORBIDDEN,
        message: "only the console's own page may ask this".into(),
    })
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refused> {
    crate::support::json::from_json(body).map_err(|message| Refused {
        status: StatusCode::BAD_REQUEST,
        message,
    })
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::NotFound(_) => StatusCode::NOT_FOUND,
            Refusal::WrongState(_) => StatusCode::CONFLICT,
            Refusal::Invalid(_) => StatusCode::BAD_REQUEST,
            Refusal::Unsupported => StatusCode::NOT_IMPLEMENTED,
            Refusal::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            Refusal::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self {
            status,
            message: refusal.to_string(),
        }
    }
}
