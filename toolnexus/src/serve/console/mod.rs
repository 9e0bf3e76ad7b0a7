//! The web console. Its page calls tools over `/mcp` and agents over `/a2a`, as any client does,
//! and the routes here give only what those protocols have no word for.

mod assets;
mod calls;
mod host;
mod overview;
mod tasks;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use serde::de::DeserializeOwned;

use crate::serve::admission::Refused;
use crate::support::jsonrpc;
use crate::support::net::reply;
use crate::tasks::runtime::Refusal;

pub(crate) use host::Host;
use host::Visit;

/// No markup can be made from text, and nothing is loaded from elsewhere or sent there.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; \
    media-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub(crate) fn router(host: Host) -> Router {
    let log = Arc::new(calls::Log::default());
    let observed = Arc::downgrade(&log);
    host.toolkit.metrics().observe(Arc::new(move |metric| {
        observed.upgrade().iter().for_each(|log| log.note(metric))
    }));
    Router::new()
        .route("/console", get(assets::serve))
        .route(
            "/console/",
            get(axum::response::Redirect::temporary("../console")),
        )
        .route("/console/{*file}", get(assets::serve))
        .with_state(host.admission.clone())
        .route(
            "/console/api/{operation}",
            post(answer).with_state((Arc::new(host), log)),
        )
        .route_layer(map_response(harden))
}

async fn harden(mut response: Response) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn answer(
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
        host.admission.read(body).await?,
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
