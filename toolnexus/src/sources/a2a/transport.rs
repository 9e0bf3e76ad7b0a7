//! Sends operations to an agent over HTTP, in a binding and dialect that it accepts.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Request, Response, StatusCode};
use serde_json::Value;
use tracing::Instrument as _;
use url::Url;

use super::interface::Interface;
use super::reply::{Events, check_status, deserialize, extract_result};
use super::request::{rest_request, rpc_request};
use super::{Card, Error, Peer};
use crate::sources::timeout::within;
use crate::support::net::client::{self, Http};
use crate::support::{memory, trace};
use crate::wire::a2a::from_legacy::results;
use crate::wire::a2a::{Binding, CARD_PATH, Dialect, Kind, Op, VERSION_HEADER};

const CARD_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Transport {
    pub(super) peer: Peer,
    pub(super) card: Card,
    /// Where the card came from. The configured headers are sent to no other origin.
    card_url: Url,
    /// The interfaces to try, in order, each with the HTTP client for its URL.
    interfaces: Vec<(Interface, Http)>,
    /// The index of the interface in use.
    current: AtomicUsize,
    /// Whether an operation has succeeded. After that, no other interface is tried.
    is_confirmed: AtomicBool,
}

enum ResponseBody {
    /// The result from a response that is not a stream.
    Json(Value),
    Stream(Response, Binding),
}

impl Transport {
    /// Fetches the peer's card, and chooses the interfaces to try.
    pub(super) async fn connect(peer: Peer) -> Result<Self, Error> {
        let failed = |error: Error| {
            let url = client::without_secrets(&peer.card);
            let message = format!("cannot use the card at {url}: {error}");
            Error { message, ..error }.redacted(&peer.vars)
        };

        peer.vars.refresh([&peer.card]).await;
        peer.refresh_headers().await;
        let card_url = peer.verify().map_err(Error::new).map_err(failed)?;
        let http = http_client(&peer, &card_url).map_err(failed)?;
        let timeout = peer.timeout.min(CARD_TIMEOUT);
        let card = within(timeout, find_card(&peer, &http, &card_url))
            .await
            .map_err(failed)?;
        let interfaces = interfaces_with_clients(&peer, &card, &card_url, &http).map_err(failed)?;

        Ok(Self {
            peer,
            card,
            card_url,
            interfaces,
            current: AtomicUsize::new(0),
            is_confirmed: AtomicBool::new(false),
        })
    }

    pub(super) fn interface(&self) -> &Interface {
        let (interface, _) = &self.interfaces[self.current.load(Ordering::Relaxed)];
        interface
    }

    /// Runs an operation that has one result.
    pub(super) async fn call(&self, op: Op, params: Value) -> Result<Value, Error> {
        match self.send(op, &params).await? {
            ResponseBody::Json(result) => Ok(result),
            ResponseBody::Stream(..) => Err(Error::new(
                "it answered with a stream where none was asked for",
            )),
        }
    }

    /// Runs a streaming operation. A plain response becomes a stream of one event.
    pub(super) async fn stream(&self, op: Op, params: Value) -> Result<Events, Error> {
        let (response, binding) = match self.send(op, &params).await? {
            ResponseBody::Json(result) => {
                return Ok(stream::iter([deserialize(result, results::event)]).boxed());
            }
            ResponseBody::Stream(response, binding) => (response, binding),
        };

        let vars = self.peer.vars.clone();
        let events = client::read_events(response, self.peer.message_bytes)
            .and_then(async |event| {
                memory::hold_json(event.data.as_bytes()).await?;
                Ok(event)
            })
            .err_into()
            .and_then(move |event| {
                let event = extract_result(event.data.as_bytes(), binding, &vars)
                    .and_then(|result| deserialize(result, results::event))
                    .map_err(|error| error.redacted(&vars));
                std::future::ready(event)
            });
        Ok(events.boxed())
    }

    /// Sends an operation on the current interface, and falls back to the later ones.
    ///
    /// It falls back only if the agent says that it does not know the dialect. Nothing has run in
    /// that case, so sending again is safe.
    async fn send(&self, op: Op, params: &Value) -> Result<ResponseBody, Error> {
        let current = self.current.load(Ordering::Relaxed);
        let mut first_error = None;
        for (index, (interface, http)) in self.interfaces.iter().enumerate().skip(current) {
            let span = tracing::info_span!(
                "a2a_call",
                operation = op.method(Dialect::V1),
                peer = self.peer.name,
                dialect = %interface.dialect
            );
            let sending = self.send_on(interface, http, op, params.clone());
            let error = match sending.instrument(span).await {
                Ok(body) => {
                    self.current.store(index, Ordering::Relaxed);
                    self.is_confirmed.store(true, Ordering::Relaxed);
                    return Ok(body);
                }
                Err(error) => error.redacted(&self.peer.vars),
            };

            let is_wrong_dialect = error.is_any_of(&[Kind::MethodNotFound, Kind::Version]);
            if !is_wrong_dialect || self.is_confirmed.load(Ordering::Relaxed) {
                return Err(error);
            }
            first_error.get_or_insert(error);
        }
        Err(first_error.expect("there is at least one interface"))
    }

    async fn send_on(
        &self,
        interface: &Interface,
        http: &Http,
        op: Op,
        params: Value,
    ) -> Result<ResponseBody, Error> {
        let peer = &self.peer;
        let tenant = peer.tenant.as_deref().or(interface.tenant.as_deref());
        let mut request = match interface.binding {
            Binding::JsonRpc => rpc_request(interface, op, params, tenant)?,
            Binding::HttpJson => rest_request(&interface.url, op, params, tenant)?,
        };
        peer.refresh_headers().await;
        self.add_headers(request.headers_mut(), interface, op)?;

        let response = http.send(request).await.map_err(Error::no_response)?;
        let response = check_status(response, &peer.vars).await?;
        if client::is_event_stream(&response) {
            return Ok(ResponseBody::Stream(response, interface.binding));
        }

        let body = client::read_json(response, peer.message_bytes).await?;
        extract_result(&body, interface.binding, &peer.vars).map(ResponseBody::Json)
    }

    fn add_headers(
        &self,
        headers: &mut HeaderMap,
        interface: &Interface,
        op: Op,
    ) -> Result<(), Error> {
        let peer = &self.peer;
        let accept = match op {
            Op::Stream | Op::Subscribe => "text/event-stream",
            _ => "application/json, application/a2a+json",
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static(accept));

        if interface.dialect == Dialect::V1 {
            headers.insert(VERSION_HEADER, HeaderValue::from_static("1.0"));
        }
        if !peer.extensions.is_empty() {
            let uris = HeaderValue::try_from(peer.extensions.join(", "))
                .map_err(|_| Error::new("an extension's URI is invalid"))?;
            headers.insert(interface.dialect.extensions_header(), uris);
        }
        trace::add_headers(headers);
        trace::add_hop(headers);

        if interface.url.origin() == self.card_url.origin() {
            headers.extend(client::expand_headers(&peer.headers, &peer.vars).map_err(Error::new)?);
        }
        Ok(())
    }
}

fn http_client(peer: &Peer, url: &Url) -> Result<Http, Error> {
    match &peer.http {
        Some(http) => Ok(http.clone()),
        None => Http::to(url).map_err(Error::new),
    }
}

/// Pairs each usable interface with an HTTP client. Those on the card's origin share `card_http`.
fn interfaces_with_clients(
    peer: &Peer,
    card: &Card,
    card_url: &Url,
    card_http: &Http,
) -> Result<Vec<(Interface, Http)>, Error> {
    let mut interfaces = Vec::new();
    for interface in card.interfaces(card_url, peer).map_err(Error::new)? {
        if interface.url.origin() == card_url.origin() {
            interfaces.push((interface, card_http.clone()));
            continue;
        }

        let is_first_choice = interfaces.is_empty();
        if is_first_choice && !peer.headers.is_empty() {
            tracing::warn!(
                "the card at {} points to {}, another origin, which is sent no configured header",
                client::without_secrets(&peer.card),
                interface.url.origin().ascii_serialization()
            );
        }
        let http = http_client(peer, &interface.url)?;
        interfaces.push((interface, http));
    }
    Ok(interfaces)
}

/// Fetches the card at `url`, or else at the well-known path below it.
async fn find_card(peer: &Peer, http: &Http, url: &Url) -> Result<Card, Error> {
    let first_error = match fetch_card(peer, http, url.clone()).await {
        Err(error) if !error.is_no_response && !url.path().ends_with(CARD_PATH) => error,
        result => return result,
    };

    let mut well_known = url.clone();
    well_known.set_path(&format!("{}/{CARD_PATH}", url.path().trim_end_matches('/')));
    match fetch_card(peer, http, well_known).await {
        // The well-known path was only a guess, so the error for the given URL says more.
        Err(error) if error.status == Some(StatusCode::NOT_FOUND.as_u16()) => Err(first_error),
        result => result,
    }
}

async fn fetch_card(peer: &Peer, http: &Http, url: Url) -> Result<Card, Error> {
    let mut request = Request::new(Method::GET, url);
    *request.headers_mut() =
        client::expand_headers(&peer.headers, &peer.vars).map_err(Error::new)?;

    let response = http.send(request).await.map_err(Error::no_response)?;
    let response = check_status(response, &peer.vars).await?;
    let body = client::read_json(response, peer.message_bytes).await?;

    let json = serde_json::from_slice(&body)
        .map_err(|error| Error::new(format!("it is not JSON: {error}")))?;
    Card::from_json(json).map_err(Error::new)
}
