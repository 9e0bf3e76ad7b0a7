//! Sends operations to an agent over HTTP, in a binding and dialect that it accepts.

use std::sync::atomic::Ordering;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use reqwest::Response;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::Value;
use tracing::Instrument as _;

use super::cache::CardCache;
use super::interface::Interface;
use super::reply::{Events, check_status, deserialize, extract_result};
use super::request::{rest_request, rpc_request};
use super::{Card, Error, Peer};
use crate::support::messages::quoted;
use crate::support::net::client::{self, Http};
use crate::support::{memory, trace};
use crate::wire::a2a::from_legacy::results;
use crate::wire::a2a::{Binding, Dialect, Kind, Op, VERSION_HEADER};

/// The most extensions that one message names.
const MAX_NAMED: usize = 8;

pub(super) struct Transport {
    pub(super) peer: Peer,
    pub(super) cache: CardCache,
}

/// An operation with its parameters, in the form of A2A 1.0.
pub(super) struct Call {
    pub(super) op: Op,
    pub(super) params: Value,
    /// The extensions to activate beside those of the peer.
    pub(super) extensions: Vec<String>,
}

enum ResponseBody {
    /// The result from a response that is not a stream.
    Json(Value),
    Stream(Response, Binding),
}

impl Call {
    pub(super) fn new(op: Op, params: Value) -> Self {
        Self {
            op,
            params,
            extensions: Vec::new(),
        }
    }
}

impl Transport {
    /// Fetches the peer's card, and chooses the interfaces to try.
    pub(super) async fn connect(peer: Peer) -> Result<Self, Error> {
        let cache = Box::pin(CardCache::fetch(&peer)).await?;
        Ok(Self { peer, cache })
    }

    /// Returns the binding and the dialect in use.
    pub(super) fn protocol(&self) -> (Binding, Dialect) {
        let routes = self.cache.routes();
        let interface = &routes.interfaces[routes.current.load(Ordering::Relaxed)];
        (interface.binding, interface.dialect)
    }

    /// Runs an operation that has one result.
    pub(super) async fn call(&self, call: Call) -> Result<Value, Error> {
        match self.send(&call).await? {
            ResponseBody::Json(result) => Ok(result),
            ResponseBody::Stream(..) => Err(Error::new(
                "it answered with a stream where none was asked for",
            )),
        }
    }

    /// Runs a streaming operation. A plain response becomes a stream of one event.
    pub(super) async fn stream(&self, call: Call) -> Result<Events, Error> {
        let (response, binding) = match self.send(&call).await? {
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

    /// Sends an operation on the current interface, and falls back to the others.
    ///
    /// It falls back only if no agent is at the interface, or if the agent says that it does not
    /// know the dialect. Nothing has run in either case, so sending again is safe.
    async fn send(&self, call: &Call) -> Result<ResponseBody, Error> {
        // A task that has begun can still be read and cancelled, where the last good card says.
        if matches!(call.op, Op::Send | Op::Stream) {
            self.cache.refresh(&self.peer).await;
            self.cache.check_trusted()?;
        }

        let routes = self.cache.routes();
        let current = routes.current.load(Ordering::Relaxed);
        let is_confirmed = routes.is_confirmed.load(Ordering::Relaxed);
        let mut errors: Vec<Error> = Vec::new();
        let mut absent_urls = Vec::new();
        for index in (current..routes.interfaces.len()).chain(0..current) {
            let interface = &routes.interfaces[index];
            if absent_urls.contains(&(&interface.url, interface.binding)) {
                continue;
            }
            let span = tracing::info_span!(
                "a2a_call",
                operation = call.op.method(Dialect::V1),
                peer = self.peer.name,
                dialect = %interface.dialect
            );
            let error = match self
                .send_on(interface, &routes.http, call)
                .instrument(span)
                .await
            {
                Ok(body) => {
                    routes.current.store(index, Ordering::Relaxed);
                    routes.is_confirmed.store(true, Ordering::Relaxed);
                    return Ok(body);
                }
                Err(error) => error.redacted(&self.peer.vars),
            };

            let is_wrong_dialect = error.is_any_of(&[Kind::MethodNotFound, Kind::Version]);
            let is_in_doubt = !is_confirmed || index != current;
            if error.is_absent() && !is_wrong_dialect {
                absent_urls.push((&interface.url, interface.binding));
            } else if !(is_wrong_dialect && is_in_doubt) {
                return Err(self.with_advice(error, &routes.card));
            }
            errors.push(error);
        }
        Err(errors.swap_remove(0))
    }

    /// Adds to a refusal for lack of an extension which extensions the card requires.
    fn with_advice(&self, mut error: Error, card: &Card) -> Error {
        if error.is_any_of(&[Kind::ExtensionRequired])
            && let Some(advice) = self.extension_advice(card)
        {
            error.message = format!("{error}; it {advice}");
        }
        error
    }

    /// Says which extensions `card` requires that the peer does not activate, if there are any.
    pub(super) fn extension_advice(&self, card: &Card) -> Option<String> {
        let missing = card.missing_extensions(&self.peer.extensions);
        let uris: Vec<_> = missing.into_iter().take(MAX_NAMED).map(quoted).collect();
        (!uris.is_empty()).then(|| {
            format!(
                "requires the extension {}; if your messages follow it, name it in the peer's \
                 `extensions` or with `Peer::extension`",
                uris.join(" and ")
            )
        })
    }

    async fn send_on(
        &self,
        interface: &Interface,
        http: &Http,
        call: &Call,
    ) -> Result<ResponseBody, Error> {
        let params = call.params.clone();
        let peer = &self.peer;
        let tenant = peer.tenant.as_deref().or(interface.tenant.as_deref());
        let mut request = match interface.binding {
            Binding::JsonRpc => rpc_request(interface, call.op, params, tenant)?,
            Binding::HttpJson => rest_request(&interface.url, call.op, params, tenant)?,
        };
        peer.refresh_headers().await;
        self.add_headers(request.headers_mut(), interface, call)?;

        let response = http.execute(request).await.map_err(Error::of_request)?;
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
        call: &Call,
    ) -> Result<(), Error> {
        let peer = &self.peer;
        let accept = match call.op {
            Op::Stream | Op::Subscribe => "text/event-stream",
            _ => "application/json, application/a2a+json",
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static(accept));

        if interface.dialect == Dialect::V1 {
            headers.insert(VERSION_HEADER, HeaderValue::from_static("1.0"));
        }
        let mut extensions = [peer.extensions.as_slice(), &call.extensions].concat();
        extensions.sort();
        extensions.dedup();
        if !extensions.is_empty() {
            let uris = HeaderValue::try_from(extensions.join(", "))
                .map_err(|_| Error::new("an extension's URI is invalid"))?;
            headers.insert(interface.dialect.extensions_header(), uris);
        }
        trace::add_headers(headers);
        trace::add_hop(headers);

        if interface.url.origin() == self.cache.url.origin() {
            headers.extend(client::expand_headers(&peer.headers, &peer.vars).map_err(Error::new)?);
        }
        Ok(())
    }
}
