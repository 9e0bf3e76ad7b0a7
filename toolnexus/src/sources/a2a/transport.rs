//! One operation as an HTTP request, in the binding and dialect that the peer takes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, Response};
use serde_json::Value;
use tracing::Instrument as _;
use url::Url;

use super::card::Interface;
use super::{Card, Error, Events, Peer, read};
use crate::sources::timeout::within;
use crate::support::ids::new_id;
use crate::support::jsonrpc;
use crate::support::net::client::{self, Http, Refusal};
use crate::support::vars::Vars;
use crate::wire::a2a::from_legacy::results;
use crate::wire::a2a::{Binding, CARD_PATH, Dialect, Kind, Op, VERSION_HEADER, segment, to_legacy};

const CARD_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Transport {
    pub(super) peer: Peer,
    pub(super) card: Card,
    /// Where the card came from. No other origin is sent the configured headers.
    source: Url,
    interfaces: Vec<(Interface, Http)>,
    chosen: AtomicUsize,
    /// An operation has worked, so the choice stands.
    proven: AtomicBool,
}

enum ResponseBody {
    Whole(Value),
    Stream(Response, Binding),
}

impl Transport {
    pub(super) async fn connect(peer: Peer) -> Result<Self, Error> {
        let label = client::without_secrets(&peer.card);
        let connecting = async {
            let source = peer.verify().map_err(Error::new)?;
            let http_for = |url| {
                peer.http
                    .clone()
                    .map_or_else(|| Http::to(url), Ok)
                    .map_err(Error::new)
            };
            let http = http_for(&source)?;
            let card = within(
                peer.timeout.min(CARD_TIMEOUT),
                find_card(&peer, &http, &source),
            )
            .await?;
            let mut interfaces = Vec::new();
            for interface in card.interfaces(&source, &peer).map_err(Error::new)? {
                let is_near = interface.url.origin() == source.origin();
                if !is_near && !peer.headers.is_empty() && interfaces.is_empty() {
                    let origin = interface.url.origin().ascii_serialization();
                    tracing::warn!(
                        "the card at {label} points to {origin}, another origin, which is sent no configured header"
                    );
                }
                let http = if is_near {
                    http.clone()
                } else {
                    peer.http
                        .clone()
                        .map_or_else(|| Http::to(&interface.url), Ok)
                        .map_err(Error::new)?
                };
                interfaces.push((interface, http));
            }
            Ok((card, source, interfaces))
        };
        let failed = |error: Error| Error {
            message: peer
                .vars
                .redact(&format!("cannot use the card at {label}: {error}")),
            ..error
        };
        let (card, source, interfaces) = connecting.await.map_err(failed)?;
        Ok(Self {
            peer,
            card,
            source,
            interfaces,
            chosen: AtomicUsize::new(0),
            proven: AtomicBool::new(false),
        })
    }

    pub(super) fn interface(&self) -> &Interface {
        &self.interfaces[self.chosen.load(Ordering::Relaxed)].0
    }

    pub(super) fn redacted(&self, error: Error) -> Error {
        Error {
            message: self.peer.vars.redact(&error.message),
            ..error
        }
    }

    pub(super) async fn call(&self, op: Op, params: Value) -> Result<Value, Error> {
        match self.negotiate(op, &params).await? {
            ResponseBody::Whole(result) => Ok(result),
            ResponseBody::Stream(..) => Err(Error::new(
                "it answered with a stream where none was asked for",
            )),
        }
    }

    pub(super) async fn stream(&self, op: Op, params: Value) -> Result<Events, Error> {
        let (response, binding) = match self.negotiate(op, &params).await? {
            ResponseBody::Whole(result) => {
                return Ok(stream::iter([read(result, results::event)]).boxed());
            }
            ResponseBody::Stream(response, binding) => (response, binding),
        };
        let vars = self.peer.vars.clone();
        let events = client::read_events(response, self.peer.message_bytes)
            .err_into()
            .and_then(move |event| {
                let result = unwrap(event.data.as_bytes(), binding, &vars)
                    .and_then(|result| read(result, results::event));
                std::future::ready(result.map_err(|error| Error {
                    message: vars.redact(&error.message),
                    ..error
                }))
            });
        Ok(events.boxed())
    }

    /// Tries the next dialect only if the peer says that it does not know this one: nothing has run
    /// then.
    async fn negotiate(&self, op: Op, params: &Value) -> Result<ResponseBody, Error> {
        let first = self.chosen.load(Ordering::Relaxed);
        let mut first_error = None;
        for (position, (interface, http)) in self.interfaces.iter().enumerate().skip(first) {
            let span = tracing::info_span!("a2a_call", operation = op.method(Dialect::V1), peer = self.peer.name, dialect = %interface.dialect);
            match self
                .attempt(interface, http, op, params.clone())
                .instrument(span)
                .await
                .map_err(|error| self.redacted(error))
            {
                Ok(reply) => {
                    self.chosen.store(position, Ordering::Relaxed);
                    self.proven.store(true, Ordering::Relaxed);
                    return Ok(reply);
                }
                Err(error)
                    if error.is(&[Kind::MethodNotFound, Kind::Version])
                        && !self.proven.load(Ordering::Relaxed) =>
                {
                    first_error.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        Err(first_error.expect("there is at least one interface"))
    }

    async fn attempt(
        &self,
        interface: &Interface,
        http: &Http,
        op: Op,
        params: Value,
    ) -> Result<ResponseBody, Error> {
        let tenant = self.peer.tenant.as_ref().or(interface.tenant.as_ref());
        let mut request = match interface.binding {
            Binding::JsonRpc => rpc_request(interface, op, params, tenant)?,
            Binding::HttpJson => rest_request(&interface.url, op, params, tenant)?,
        };
        let headers = request.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let streams = matches!(op, Op::Stream | Op::Subscribe);
        headers.insert(
            ACCEPT,
            HeaderValue::from_static(if streams {
                "text/event-stream"
            } else {
                "application/json, application/a2a+json"
            }),
        );
        if interface.dialect == Dialect::V1 {
            headers.insert(VERSION_HEADER, HeaderValue::from_static("1.0"));
        }
        if !self.peer.extensions.is_empty() {
            let uris = HeaderValue::try_from(self.peer.extensions.join(", "))
                .map_err(|_| Error::new("an extension's URI is invalid"))?;
            headers.insert(interface.dialect.extensions_header(), uris);
        }
        crate::support::trace::add_headers(headers);
        crate::support::trace::add_hop(headers);
        if interface.url.origin() == self.source.origin() {
            headers.extend(
                client::expand_headers(&self.peer.headers, &self.peer.vars).map_err(Error::new)?,
            );
        }
        let response = succeeded(
            http.send(request).await.map_err(Error::lost)?,
            &self.peer.vars,
        )
        .await?;
        if client::is_event_stream(&response) {
            return Ok(ResponseBody::Stream(response, interface.binding));
        }
        unwrap(
            &client::read_body(response, self.peer.message_bytes).await?,
            interface.binding,
            &self.peer.vars,
        )
        .map(ResponseBody::Whole)
    }
}

async fn find_card(peer: &Peer, http: &Http, url: &Url) -> Result<Card, Error> {
    let fetch = async |url: Url| {
        let mut request = Request::new(Method::GET, url);
        *request.headers_mut() =
            client::expand_headers(&peer.headers, &peer.vars).map_err(Error::new)?;
        let response =
            succeeded(http.send(request).await.map_err(Error::lost)?, &peer.vars).await?;
        let json = serde_json::from_slice(&client::read_body(response, peer.message_bytes).await?);
        Card::read(json.map_err(|error| Error::new(format!("it is not JSON: {error}")))?)
            .map_err(Error::new)
    };
    match fetch(url.clone()).await {
        Err(error) if !error.is_lost && !url.path().ends_with(CARD_PATH) => {
            let mut well_known = url.clone();
            well_known.set_path(&format!("{}/{CARD_PATH}", url.path().trim_end_matches('/')));
            fetch(well_known).await.map_err(|second| {
                if second.status == Some(404) {
                    error
                } else {
                    second
                }
            })
        }
        first => first,
    }
}

async fn succeeded(response: Response, vars: &Vars) -> Result<Response, Error> {
    let (status, refusal) = (response.status(), Refusal::of(&response));
    if status.is_success() {
        return Ok(response);
    }
    let body = client::read_body(response, 1024 * 1024)
        .await
        .unwrap_or_default();
    let error = match Error::in_body(&serde_json::from_slice(&body).unwrap_or_default(), |text| {
        vars.redact(text)
    }) {
        Some(error) => Error {
            message: format!("HTTP {status}: {error}"),
            ..error
        },
        None => Error::new(refusal.with_body(&body, vars)),
    };
    Err(Error {
        status: Some(status.as_u16()),
        ..error
    })
}

/// The result in a body or an event.
fn unwrap(json: &[u8], binding: Binding, vars: &Vars) -> Result<Value, Error> {
    if json.is_empty() {
        return Ok(Value::Null);
    }
    let mut body: Value = serde_json::from_slice(json)
        .map_err(|error| Error::new(format!("its reply is not JSON: {error}")))?;
    match Error::in_body(&body, |text| vars.redact(text)) {
        Some(error) => Err(error),
        None if binding == Binding::JsonRpc => {
            Ok(body.get_mut("result").map(Value::take).unwrap_or_default())
        }
        None => Ok(body),
    }
}

fn rpc_request(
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

fn rest_request(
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
