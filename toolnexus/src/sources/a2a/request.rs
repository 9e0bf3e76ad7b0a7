//! Builds the HTTP request for one operation.

use reqwest::{Method, Request};
use serde_json::Value;
use url::Url;

use super::Error;
use super::interface::Interface;
use crate::support::ids::new_id;
use crate::support::jsonrpc;
use crate::wire::a2a::{Dialect, Kind, Op, segment, to_legacy};

pub(super) fn rpc_request(
    interface: &Interface,
    op: Op,
    mut params: Value,
    tenant: Option<&String>,
) -> Result<Request, Error> {
    let method = op
        .method(interface.dialect)
        .ok_or_else(|| Error::of(Kind::MethodNotFound, "A2A 0.3 has no such operation"))?;
    match (interface.dialect, tenant) {
        (Dialect::V1, Some(tenant)) => params["tenant"] = tenant.as_str().into(),
        (Dialect::V1, None) => {}
        _ => params = to_legacy::params(op, params),
    }
    let mut request = Request::new(Method::POST, interface.url.clone());
    *request.body_mut() = Some(jsonrpc::request(&new_id().into(), method, &params).into());
    Ok(request)
}

pub(super) fn rest_request(
    base: &Url,
    op: Op,
    mut params: Value,
    tenant: Option<&String>,
) -> Result<Request, Error> {
    // A URL has no way to spell a segment of dots that does not climb.
    let step = |text: &str| match text {
        "" | "." | ".." => Err(Error::of(
            Kind::InvalidParams,
            format!("`{text}` cannot be an id or a tenant"),
        )),
        _ => Ok(segment(text)),
    };
    let mut take = |name: &str| {
        step(
            params
                .as_object_mut()
                .and_then(|members| members.shift_remove(name))
                .unwrap_or_default()
                .as_str()
                .unwrap_or_default(),
        )
    };
    let (method, path) = match op {
        Op::Send => (Method::POST, "message:send".to_owned()),
        Op::Stream => (Method::POST, "message:stream".to_owned()),
        Op::List => (Method::GET, "tasks".to_owned()),
        Op::Get => (Method::GET, format!("tasks/{}", take("id")?)),
        Op::Cancel => (Method::POST, format!("tasks/{}:cancel", take("id")?)),
        Op::Subscribe => (Method::POST, format!("tasks/{}:subscribe", take("id")?)),
        Op::SetWebhook => (
            Method::POST,
            format!("tasks/{}/pushNotificationConfigs", take("taskId")?),
        ),
        Op::ListWebhooks => (
            Method::GET,
            format!("tasks/{}/pushNotificationConfigs", take("taskId")?),
        ),
        Op::GetWebhook => (
            Method::GET,
            format!(
                "tasks/{}/pushNotificationConfigs/{}",
                take("taskId")?,
                take("id")?
            ),
        ),
        Op::DeleteWebhook => (
            Method::DELETE,
            format!(
                "tasks/{}/pushNotificationConfigs/{}",
                take("taskId")?,
                take("id")?
            ),
        ),
        Op::ExtendedCard => (Method::GET, "extendedAgentCard".to_owned()),
    };
    let tenant = tenant
        .map(|tenant| step(tenant))
        .transpose()?
        .map(|tenant| tenant + "/")
        .unwrap_or_default();
    let mut request = Request::new(method, base.clone());
    request.url_mut().set_path(&format!(
        "{}/{tenant}{path}",
        base.path().trim_end_matches('/')
    ));
    if request.method() == Method::POST {
        *request.body_mut() = Some(params.to_string().into());
    } else {
        for (name, value) in params.as_object().into_iter().flatten() {
            request.url_mut().query_pairs_mut().append_pair(
                name,
                &value.as_str().map_or_else(|| value.to_string(), Into::into),
            );
        }
    }
    Ok(request)
}
