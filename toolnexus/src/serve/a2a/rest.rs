//! The HTTP+JSON binding, which exists only in A2A 1.0.

use axum::body::Bytes;
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::StreamExt as _;
use serde_json::{Map, Value};

use super::errors::method_not_allowed;
use super::params::Params;
use super::paths::decode_segment;
use super::request::Request;
use super::result::OperationResult;
use super::service::Service;
use crate::support::json::to_json;
use crate::support::jsonrpc::check_depth;
use crate::support::net::reply;
use crate::wire::a2a::{CONTENT_TYPE, Dialect, Fault, Kind, Op};

const WEBHOOKS: &str = "pushNotificationConfigs";

/// An operation, and the parameters that its path holds. They are still percent-encoded.
struct Endpoint<'a> {
    op: Op,
    task_id: Option<&'a str>,
    id: Option<&'a str>,
}

/// Why a request matches no endpoint.
enum Mismatch {
    WrongMethod { allowed: &'static str },
    UnknownPath,
}

/// Responds to a request. `path` holds the segments that follow the agent's own path.
pub(super) async fn respond(
    service: &Service,
    request: Request<'_>,
    path: &[&str],
    body: Bytes,
) -> Result<Response, Fault> {
    let endpoint = match find_endpoint(request.parts.method.as_str(), path) {
        Ok(endpoint) => endpoint,
        Err(Mismatch::WrongMethod { allowed }) => return Ok(method_not_allowed(allowed)),
        Err(Mismatch::UnknownPath) => {
            return Err(Kind::MethodNotFound.with_message("there is no operation at this path"));
        }
    };
    // These paths exist only in 1.0, so a request that names no version is taken to mean 1.0.
    if request.version()? == Some(Dialect::V03) {
        return Err(Kind::Version.with_message("A2A 0.3 is served over JSON-RPC only"));
    }

    let params = read_params(
        &request,
        &endpoint,
        &body,
        service.admission.limits.json_depth,
    )?;
    drop(body);
    let result = service
        .perform(request, endpoint.op, Dialect::V1, params)
        .await?;
    Ok(match result {
        OperationResult::Stream(events) => reply::events(events.map(|event| match event {
            Ok(event) => to_json(&event),
            Err(fault) => {
                let (_, body) = fault.to_rest();
                body.to_string()
            }
        })),
        result => reply::typed(StatusCode::OK, CONTENT_TYPE, to_json(&result)),
    })
}

fn find_endpoint<'a>(method: &str, path: &[&'a str]) -> Result<Endpoint<'a>, Mismatch> {
    // A verb such as `:cancel` is split off before decoding, so an id may hold an escaped colon.
    let mut path = path.to_vec();
    let mut verb = "";
    if let ["tasks", last] = &mut path[..]
        && let Some((id, suffix)) = last.rsplit_once(':')
    {
        *last = id;
        verb = suffix;
    }

    let endpoint = |op, task_id, id| Ok(Endpoint { op, task_id, id });
    let only = |allowed| Err(Mismatch::WrongMethod { allowed });
    match (method, &path[..], verb) {
        ("POST", ["message:send"], _) => endpoint(Op::Send, None, None),
        ("POST", ["message:stream"], _) => endpoint(Op::Stream, None, None),
        ("GET", ["tasks"], _) => endpoint(Op::List, None, None),
        ("GET", &["tasks", id], "") => endpoint(Op::Get, None, Some(id)),
        ("POST", &["tasks", id], "cancel") => endpoint(Op::Cancel, None, Some(id)),
        // The specification's proto file says GET, and its prose says POST.
        ("GET" | "POST", &["tasks", id], "subscribe") => endpoint(Op::Subscribe, None, Some(id)),
        ("POST", &["tasks", task, WEBHOOKS], _) => endpoint(Op::SetWebhook, Some(task), None),
        ("GET", &["tasks", task, WEBHOOKS], _) => endpoint(Op::ListWebhooks, Some(task), None),
        ("GET", &["tasks", task, WEBHOOKS, id], _) => {
            endpoint(Op::GetWebhook, Some(task), Some(id))
        }
        ("DELETE", &["tasks", task, WEBHOOKS, id], _) => {
            endpoint(Op::DeleteWebhook, Some(task), Some(id))
        }
        ("GET", ["extendedAgentCard"], _) => endpoint(Op::ExtendedCard, None, None),

        (_, ["message:send" | "message:stream"], _) | (_, _, "cancel") => only("POST"),
        (_, ["tasks"] | ["tasks", _] | ["extendedAgentCard"], "") => only("GET"),
        (_, ["tasks", _, WEBHOOKS], _) | (_, _, "subscribe") => only("GET, POST"),
        (_, ["tasks", _, WEBHOOKS, _], _) => only("GET, DELETE"),
        _ => Err(Mismatch::UnknownPath),
    }
}

/// Merges the parameters from the query, the body and the path. Each overrides those before it.
fn read_params(
    request: &Request<'_>,
    endpoint: &Endpoint<'_>,
    body: &[u8],
    max_depth: usize,
) -> Result<Box<Params>, Fault> {
    let mut params: Map<_, _> = request
        .query()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| (name.into(), value.into()))
        .collect();

    if !body.trim_ascii().is_empty() {
        request.check_content_type()?;
        check_depth(body, max_depth)?;
        let members: Map<String, Value> = serde_json::from_slice(body).map_err(|error| {
            Kind::Parse.with_message(format!("the body must be a JSON object: {error}"))
        })?;
        params.extend(members);
    }

    // `task_id` is an alias of `taskId`, and would be a duplicate of the one in the path.
    params.shift_remove("task_id");
    if let Some(task_id) = endpoint.task_id {
        params.insert("taskId".to_owned(), decode_segment(task_id).into());
    }
    if let Some(id) = endpoint.id {
        params.insert("id".to_owned(), decode_segment(id).into());
    }
    Params::from_value(params.into())
}
