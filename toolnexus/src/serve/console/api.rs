//! Routes a request to `/console/api/{operation}` to the code for its operation.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use serde::de::DeserializeOwned;

use super::host::{Host, Visitor};
use super::{calls, markdown};
use crate::auth::Caller;
use crate::serve::admission::Refused;
use crate::support::json::from_json;
use crate::support::jsonrpc;
use crate::support::memory;
use crate::support::net::reply;

pub(super) async fn handle(
    State((host, log)): State<(Arc<Host>, Arc<calls::CallLog>)>,
    request: Request,
) -> Result<Response, Refused> {
    let (parts, mut body) = request.into_parts();
    check_same_origin(&parts)?;
    let caller = host.admission.admit(&parts).await?;
    let permit = host.admission.permit(&parts, &caller, Some(&mut body))?;
    let operation = parts.uri.path().trim_start_matches("/console/api/");
    permit
        .respond(perform(&host, &log, caller, operation, body))
        .await
}

async fn perform(
    host: &Host,
    log: &calls::CallLog,
    caller: Caller,
    operation: &str,
    body: Body,
) -> Result<Response, Refused> {
    let visitor = Visitor {
        host,
        is_operator: host.admission.policy().is_operator(&caller),
        caller,
    };
    let body = host.admission.read_body(body).await?;
    jsonrpc::check_depth(&body, host.admission.limits.json_depth)
        .map_err(|error| Refused::new(StatusCode::BAD_REQUEST, error.message))?;

    let result = match operation {
        "overview" => visitor.overview().await?,
        "tools" => visitor.tools().await,
        "skills" => visitor.skills(),
        "servers" => visitor.servers(parse(&body)?).await,
        #[cfg(feature = "client")]
        "reconnect" => visitor.reconnect(parse(&body)?)?,
        "calls" => log.report(&visitor),
        "tasks" => visitor.tasks(parse(&body)?).await?,
        "timeline" => visitor.timeline(parse(&body)?).await?,
        "question" => visitor.question(parse(&body)?).await?,
        "answer" => visitor.answer(parse(&body)?).await?,
        "cancel" => visitor.cancel(parse(&body)?).await?,
        "audit" => visitor.search_audit(parse(&body)?).await?,
        "markdown" => markdown::parse_all(parse(&body)?)?,
        _ => {
            return Err(Refused::new(
                StatusCode::NOT_FOUND,
                "the console has no such operation",
            ));
        }
    };
    let json = result.to_string();
    memory::hold_response(json.len())?;
    Ok(reply::json(StatusCode::OK, json))
}

/// Guards against cross-site request forgery. Another site's page cannot send the custom header
/// without a CORS preflight, which these routes never grant.
fn check_same_origin(request: &Parts) -> Result<(), Refused> {
    let has_custom_header = request.headers.contains_key("x-toolnexus-console");
    let fetch_site = request.headers.get("sec-fetch-site");
    if has_custom_header && fetch_site.is_none_or(|site| site == "same-origin") {
        return Ok(());
    }
    Err(Refused::new(
        StatusCode::FORBIDDEN,
        "only the console's own page may ask this",
    ))
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refused> {
    from_json(body).map_err(|message| Refused::new(StatusCode::BAD_REQUEST, message))
}
