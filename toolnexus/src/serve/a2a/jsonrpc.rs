//! The JSON-RPC binding, in all three dialects.

use axum::http::StatusCode;
use axum::response::Response;
use futures_util::StreamExt as _;
use serde_json::Value;

use super::params::Params;
use super::request::Request;
use super::result::Answer;
use super::service::Service;
use crate::serve::admission::with_status_headers;
use crate::support::json::to_value;
use crate::support::jsonrpc::{self, Message, RpcError};
use crate::support::messages::quoted;
use crate::support::net::reply;
use crate::wire::a2a::{Dialect, Fault, Kind, Op, StreamEvent, from_legacy, to_legacy};

pub(super) async fn respond(service: &Service, request: Request<'_>, body: &[u8]) -> Response {
    let (id, (op, dialect, params)) =
        match read(&request, body, service.admission.limits.json_depth) {
            (id, Ok(call)) => (id, call),
            (id, Err(fault)) => return refuse(&id, &fault),
        };
    match service.perform(request, op, dialect, params).await {
        Err(fault) => refuse(&id, &fault),
        Ok(Answer::Stream(events)) => reply::events(events.map(move |event| match event {
            Ok(event) => write(&id, Answer::Sent(event), dialect),
            Err(fault) => jsonrpc::failure(&id, &fault.to_rpc()),
        })),
        Ok(answer) => reply::json(StatusCode::OK, write(&id, answer, dialect)),
    }
}

type Call = (Op, Dialect, Box<Params>);

/// The id to answer under, and what is asked.
fn read(request: &Request<'_>, body: &[u8], max_depth: usize) -> (Value, Result<Call, Fault>) {
    let version = request
        .check_content_type()
        .and_then(|()| request.version());
    if matches!(version, Ok(Some(Dialect::V1)))
        && let Some(jsonrpc::Request { id, method, params }) =
            jsonrpc::Request::parse(body, max_depth)
    {
        return (
            id,
            identify(&method, Some(Dialect::V1)).map(|(op, dialect)| (op, dialect, params)),
        );
    }
    let call = match Message::parse(body, max_depth) {
        Ok(Message::Request(call)) => call,
        Ok(_) => {
            return (
                Value::Null,
                Err(Kind::InvalidRequest.because("a request must have an `id` and a `method`")),
            );
        }
        Err(malformed) => return (malformed.id, Err(malformed.error.into())),
    };
    let asked = version
        .and_then(|version| identify(&call.method, version))
        .and_then(|(op, dialect)| {
            let params = if dialect == Dialect::V1 {
                call.params.parse()?
            } else {
                read_legacy(op, dialect, call.params.parse()?)?
            };
            Ok((op, dialect, params))
        });
    (call.id, asked)
}

pub(super) fn refuse(id: &Value, fault: &Fault) -> Response {
    let status = fault.status.unwrap_or(StatusCode::OK);
    with_status_headers(
        status,
        reply::json(status, jsonrpc::failure(id, &fault.to_rpc())),
    )
}

fn identify(method: &str, version: Option<Dialect>) -> Result<(Op, Dialect), Fault> {
    let op = Op::named(method).ok_or_else(|| RpcError::method_not_found(method))?;
    match (method.contains('/'), version) {
        (true, Some(Dialect::V1)) => Err(Kind::Version.because(format!(
            "{} is a method of A2A 0.3, but the request says 1.0",
            quoted(method)
        ))),
        (true, _) => Ok((op, Dialect::V03)),
        (false, Some(Dialect::V1)) => Ok((op, Dialect::V1)),
        (false, _) if matches!(op, Op::Send | Op::Get) => Ok((op, Dialect::Hybrid)),
        (false, _) => Err(needs_version()),
    }
}

fn needs_version() -> Fault {
    Kind::Version.because("this is a request of A2A 1.0, and needs the header `A2A-Version: 1.0`")
}

fn read_legacy(op: Op, dialect: Dialect, mut params: Value) -> Result<Box<Params>, Fault> {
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

fn write(id: &Value, answer: Answer, dialect: Dialect) -> String {
    if dialect == Dialect::V1 {
        return jsonrpc::success(id, &answer);
    }
    let result = match answer {
        Answer::Sent(event) => to_legacy::event(&event),
        Answer::Task(task) => to_legacy::event(&StreamEvent::Task(task)),
        Answer::Webhook(webhook) => to_legacy::webhook(to_value(&webhook)),
        Answer::Webhooks { configs, .. } => configs
            .iter()
            .map(to_value)
            .map(to_legacy::webhook)
            .collect(),
        Answer::Json(json) => json,
        Answer::Deleted {} | Answer::Stream(_) => Value::Null,
    };
    jsonrpc::success(id, &result)
}
