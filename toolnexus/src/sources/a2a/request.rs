//! Builds the HTTP request for one operation.

use reqwest::{Method, Request};
use serde_json::Value;
use url::Url;

use super::Error;
use super::interface::Interface;
use crate::support::ids::new_id;
use crate::support::jsonrpc;
use crate::wire::a2a::{Dialect, Kind, Op, segment, to_legacy};

/// Builds a request in the JSON-RPC binding. `params` are given in the form of A2A 1.0.
pub(super) fn rpc_request(
    interface: &Interface,
    op: Op,
    mut params: Value,
    tenant: Option<&str>,
) -> Result<Request, Error> {
    let method = op
        .method(interface.dialect)
        .ok_or_else(|| Error::of(Kind::MethodNotFound, "A2A 0.3 has no such operation"))?;
    match (interface.dialect, tenant) {
        (Dialect::V1, Some(tenant)) => params["tenant"] = tenant.into(),
        (Dialect::V1, None) => {}
        _ => params = to_legacy::params(op, params),
    }

    let mut request = Request::new(Method::POST, interface.url.clone());
    *request.body_mut() = Some(jsonrpc::request(&new_id().into(), method, &params).into());
    Ok(request)
}

/// Builds a request in the HTTP+JSON binding. The parameters that are not part of the path go in
/// the body of a POST, and otherwise in the query.
pub(super) fn rest_request(
    base: &Url,
    op: Op,
    mut params: Value,
    tenant: Option<&str>,
) -> Result<Request, Error> {
    let (method, path) = rest_route(op, &mut params)?;
    let base_path = base.path().trim_end_matches('/');
    let full_path = match tenant {
        Some(tenant) => format!("{base_path}/{}/{path}", path_segment(tenant)?),
        None => format!("{base_path}/{path}"),
    };

    let mut request = Request::new(method, base.clone());
    request.url_mut().set_path(&full_path);

    if request.method() == Method::POST {
        *request.body_mut() = Some(params.to_string().into());
    } else if let Value::Object(members) = params {
        for (name, value) in members {
            let text = match value {
                Value::String(text) => text,
                other => other.to_string(),
            };
            request
                .url_mut()
                .query_pairs_mut()
                .append_pair(&name, &text);
        }
    }
    Ok(request)
}

/// Returns the method and the relative path of an operation. The ids in the path are removed from
/// `params`.
fn rest_route(op: Op, params: &mut Value) -> Result<(Method, String), Error> {
    let mut take = |name: &str| {
        let id = params
            .as_object_mut()
            .and_then(|members| members.shift_remove(name))
            .unwrap_or_default();
        path_segment(id.as_str().unwrap_or_default())
    };
    let webhooks = |task_id: String| format!("tasks/{task_id}/pushNotificationConfigs");
    let webhook = |task_id: String, id: String| format!("{}/{id}", webhooks(task_id));

    Ok(match op {
        Op::Send => (Method::POST, "message:send".to_owned()),
        Op::Stream => (Method::POST, "message:stream".to_owned()),
        Op::List => (Method::GET, "tasks".to_owned()),
        Op::Get => (Method::GET, format!("tasks/{}", take("id")?)),
        Op::Cancel => (Method::POST, format!("tasks/{}:cancel", take("id")?)),
        Op::Subscribe => (Method::POST, format!("tasks/{}:subscribe", take("id")?)),
        Op::SetWebhook => (Method::POST, webhooks(take("taskId")?)),
        Op::ListWebhooks => (Method::GET, webhooks(take("taskId")?)),
        Op::GetWebhook => (Method::GET, webhook(take("taskId")?, take("id")?)),
        Op::DeleteWebhook => (Method::DELETE, webhook(take("taskId")?, take("id")?)),
        Op::ExtendedCard => (Method::GET, "extendedAgentCard".to_owned()),
    })
}

/// Percent-encodes an id or a tenant as one path segment.
fn path_segment(text: &str) -> Result<String, Error> {
    // These would change the route. A URL treats `.` and `..` as navigation even when encoded.
    if matches!(text, "" | "." | "..") {
        let message = format!("`{text}` cannot be an id or a tenant");
        return Err(Error::of(Kind::InvalidParams, message));
    }
    Ok(segment(text))
}
