//! The HTTP+JSON binding.

use axum::http::StatusCode;
use axum::response::Response;
use futures_util::StreamExt as _;
use serde_json::{Map, Value};

use super::errors::not_allowed;
use super::params::Params;
use super::paths::decoded;
use super::request::Request;
use super::result::Answer;
use super::service::Service;
use crate::support::json::to_json;
use crate::support::jsonrpc::check_depth;
use crate::support::net::reply;
use crate::wire::a2a::{CONTENT_TYPE, Dialect, Fault, Kind, Op};

pub(super) async fn respond(
    service: &Service,
    request: Request<'_>,
    path: &[&str],
    body: &[u8],
) -> Result<Response, Fault> {
    const HOOKS: &str = "pushNotificationConfigs";
    // The verb is split off before decoding, so an id may hold an escaped colon.
    let (path, verb) = match path {
        ["tasks", last] => last
            .rsplit_once(':')
            .map_or((path.to_vec(), ""), |(id, verb)| (vec!["tasks", id], verb)),
        _ => (path.to_vec(), ""),
    };
    let (op, in_path): (_, &[_]) = match (request.parts.method.as_str(), &path[..], verb) {
        ("POST", ["message:send"], _) => (Op::Send, &[]),
        ("POST", ["message:stream"], _) => (Op::Stream, &[]),
        ("GET", ["tasks"], _) => (Op::List, &[]),
        ("GET", ["tasks", id], "") => (Op::Get, &[("id", *id)]),
        ("POST", ["tasks", id], "cancel") => (Op::Cancel, &[("id", *id)]),
        // The proto file says GET, and the prose says POST.
        ("GET" | "POST", ["tasks", id], "subscribe") => (Op::Subscribe, &[("id", *id)]),
        ("POST", ["tasks", task, HOOKS], _) => (Op::SetWebhook, &[("taskId", *task)]),
        ("GET", ["tasks", task, HOOKS], _) => (Op::ListWebhooks, &[("taskId", *task)]),
        ("GET", ["tasks", task, HOOKS, id], _) => {
            (Op::GetWebhook, &[("taskId", *task), ("id", *id)])
        }
        ("DELETE", ["tasks", task, HOOKS, id], _) => {
            (Op::DeleteWebhook, &[("taskId", *task), ("id", *id)])
        }
        ("GET", ["extendedAgentCard"], _) => (Op::ExtendedCard, &[]),
        (_, ["message:send" | "message:stream"], _) | (_, _, "cancel") => {
            return Ok(not_allowed("POST"));
        }
        (_, ["tasks"] | ["tasks", _] | ["extendedAgentCard"], "") => return Ok(not_allowed("GET")),
        (_, ["tasks", _, HOOKS], _) | (_, _, "subscribe") => return Ok(not_allowed("GET, POST")),
        (_, ["tasks", _, HOOKS, _], _) => return Ok(not_allowed("GET, DELETE")),
        _ => return Err(Kind::MethodNotFound.because("there is no operation at this path")),
    };
    // These paths exist only in 1.0, so a request that names no version can mean no other.
    if request.version()? == Some(Dialect::V03) {
        return Err(Kind::Version.because("A2A 0.3 is served over JSON-RPC only"));
    }
    let mut params: Map<_, _> = request
        .query()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    if !body.trim_ascii().is_empty() {
        request.check_content_type()?;
        check_depth(body, service.admission.limits.json_depth)?;
        let members = serde_json::from_slice::<Map<String, Value>>(body);
        params.extend(members.map_err(|error| {
            Kind::Parse.because(format!("the body must be a JSON object: {error}"))
        })?);
    }
    params.shift_remove("task_id");
    params.extend(
        in_path
            .iter()
            .map(|(name, value)| ((*name).to_owned(), decoded(value).into())),
    );
    Ok(
        match service
            .perform(request, op, Dialect::V1, Params::from_value(params.into())?)
            .await?
        {
            Answer::Stream(events) => reply::events(events.map(|event| {
                event.map_or_else(
                    |fault| fault.to_rest().1.to_string(),
                    |event| to_json(&event),
                )
            })),
            answer => reply::typed(StatusCode::OK, CONTENT_TYPE, to_json(&answer)),
        },
    )
}
