//! The JSON-RPC binding, in all three dialects.

use axum::body::Bytes;
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::StreamExt as _;
use serde_json::Value;

use super::params::Params;
use super::request::Request;
use super::result::OperationResult;
use super::service::Service;
use crate::serve::admission::with_status_headers;
use crate::support::json::to_value;
use crate::support::jsonrpc::{self, Message, RpcError};
use crate::support::messages::quoted;
use crate::support::net::reply;
use crate::wire::a2a::{Dialect, Fault, Kind, Op, StreamEvent, from_legacy, to_legacy};

/// What a request asks for.
struct Call {
    op: Op,
    dialect: Dialect,
    params: Box<Params>,
}

pub(super) async fn respond(service: &Service, request: Request<'_>, body: Bytes) -> Response {
    let (id, call) = parse(&request, &body, service.admission.limits.json_depth);
    drop(body);
    let Call {
        op,
        dialect,
        params,
    } = match call {
        Ok(call) => call,
        Err(fault) => return error_response(&id, &fault),
    };

    match service.perform(request, op, dialect, params).await {
        Ok(OperationResult::Stream(events)) => {
            reply::events(events.map(move |event| match event {
                Ok(event) => encode(&id, OperationResult::Sent(event), dialect),
                Err(fault) => jsonrpc::failure(&id, &fault.to_rpc()),
            }))
        }
        Ok(result) => reply::json(StatusCode::OK, encode(&id, result, dialect)),
        Err(fault) => error_response(&id, &fault),
    }
}

/// Parses a request. The id is returned separately, because an error response needs it too.
fn parse(request: &Request<'_>, body: &[u8], max_depth: usize) -> (Value, Result<Call, Fault>) {
    let version = request
        .check_content_type()
        .and_then(|()| request.version());

    // A well-formed request of 1.0 is parsed in one pass.
    if matches!(version, Ok(Some(Dialect::V1)))
        && let Some(jsonrpc::Request { id, method, params }) =
            jsonrpc::Request::parse(body, max_depth)
    {
        let identified = identify(&method, Some(Dialect::V1));
        return (
            id,
            identified.map(|(op, dialect)| Call {
                op,
                dialect,
                params,
            }),
        );
    }

    match Message::parse(body, max_depth) {
        Ok(Message::Request(untyped)) => {
            let call = version.and_then(|version| decode(&untyped, version));
            (untyped.id, call)
        }
        Ok(_) => {
            let fault =
                Kind::InvalidRequest.with_message("a request must have an `id` and a `method`");
            (Value::Null, Err(fault))
        }
        Err(malformed) => (malformed.id, Err(malformed.error.into())),
    }
}

/// Decodes a request of any dialect. `version` is the one that the HTTP request names.
fn decode(request: &jsonrpc::Request, version: Option<Dialect>) -> Result<Call, Fault> {
    let (op, dialect) = identify(&request.method, version)?;
    let params = if dialect == Dialect::V1 {
        request.params.parse()?
    } else {
        decode_legacy_params(op, dialect, request.params.parse()?)?
    };
    Ok(Call {
        op,
        dialect,
        params,
    })
}

pub(super) fn error_response(id: &Value, fault: &Fault) -> Response {
    let status = fault.status.unwrap_or(StatusCode::OK);
    let body = jsonrpc::failure(id, &fault.to_rpc());
    with_status_headers(status, reply::json(status, body))
}

/// Works out the operation and the dialect from a method's name and the version that is named.
fn identify(method: &str, version: Option<Dialect>) -> Result<(Op, Dialect), Fault> {
    let op = Op::named(method).ok_or_else(|| RpcError::method_not_found(method))?;
    let names_v1 = version == Some(Dialect::V1);

    // Only the method names of 0.3 have a slash, as in `message/send`.
    if method.contains('/') {
        if names_v1 {
            return Err(Kind::Version.with_message(format!(
                "{} is a method of A2A 0.3, but the request says 1.0",
                quoted(method)
            )));
        }
        return Ok((op, Dialect::V03));
    }

    if names_v1 {
        Ok((op, Dialect::V1))
    } else if matches!(op, Op::Send | Op::Get) {
        Ok((op, Dialect::Hybrid))
    } else {
        Err(needs_version())
    }
}

fn needs_version() -> Fault {
    Kind::Version
        .with_message("this is a request of A2A 1.0, and needs the header `A2A-Version: 1.0`")
}

fn decode_legacy_params(op: Op, dialect: Dialect, mut params: Value) -> Result<Box<Params>, Fault> {
    // A role such as `ROLE_USER` shows a client of 1.0 that left out the version header.
    if dialect == Dialect::Hybrid
        && params["message"]["role"]
            .as_str()
            .is_some_and(|role| role.starts_with("ROLE_"))
    {
        return Err(needs_version());
    }
    from_legacy::params(op, &mut params);
    Params::from_value(params)
}

/// Writes a successful response in the request's dialect.
fn encode(id: &Value, result: OperationResult, dialect: Dialect) -> String {
    if dialect == Dialect::V1 {
        return jsonrpc::success(id, &result);
    }
    let legacy = match result {
        OperationResult::Sent(event) => to_legacy::event(&event),
        OperationResult::Task(task) => to_legacy::event(&StreamEvent::Task(task)),
        OperationResult::Webhook(webhook) => to_legacy::webhook(to_value(&webhook)),
        OperationResult::Webhooks { configs, .. } => configs
            .iter()
            .map(to_value)
            .map(to_legacy::webhook)
            .collect(),
        page @ OperationResult::Tasks { .. } => to_value(&page),
        OperationResult::Json(json) => json,
        OperationResult::Deleted {} | OperationResult::Stream(_) => Value::Null,
    };
    jsonrpc::success(id, &legacy)
}
