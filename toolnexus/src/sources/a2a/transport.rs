//! One operation as an HTTP request, in the binding and dialect that the peer takes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, Response};
use serde_json::Value;
use tracing::Instrument as _;
use url::Url;

use super::interface::Interface;
use super::reply::{Events, read, succeeded, unwrap};
use super::request::{rest_request, rpc_request};
use super::{Card, Error, Peer};
use crate::sources::timeout::within;
use crate::support::net::client::{self, Http};
use crate::wire::a2a::from_legacy::results;
use crate::wire::a2a::{Binding, CARD_PATH, Dialect, Kind, Op, VERSION_HEADER};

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
