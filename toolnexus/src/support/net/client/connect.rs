//! Opens the connections of outgoing HTTP: by TCP, through a proxy, and with TLS.

use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::BoxError;
use axum::http::Uri;
use futures_util::future::BoxFuture;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::ClientConfig;
use tower::util::BoxCloneSyncService;
use tower::{ServiceExt as _, service_fn};

use super::tls;
use crate::support::net::hosts::is_loopback;

/// The time for the lookup of a name, the connection, a proxy's tunnel and the handshake of TLS.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection whose peer has vanished is found within this many probes.
const KEEPALIVE_PROBES: u32 = 3;
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);
/// How long data that has been sent may stay unacknowledged.
#[cfg(target_os = "linux")]
const UNACKNOWLEDGED_TIMEOUT: Duration = Duration::from_secs(30);

/// Resolves a host name.
pub(crate) type Lookup =
    Arc<dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync>;

type Resolver = BoxCloneSyncService<Name, std::vec::IntoIter<SocketAddr>, io::Error>;

pub(crate) fn system_lookup(host: String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> {
    Box::pin(async move {
        let sockets = tokio::net::lookup_host((host, 0)).await?;
        Ok(sockets.map(|socket| socket.ip()).collect())
    })
}

/// Which proxy the requests of a client go through.
pub(super) enum Proxy {
    None,
    /// The one that the environment names, but none for loopback.
    FromEnvironment(Matcher),
    Always(Matcher),
}

/// Says how a client reaches a host.
pub(super) struct Connector {
    pub(super) lookup: Lookup,
    pub(super) proxy: Proxy,
    /// Replaces the config that trusts the system's root certificates.
    pub(super) tls: Option<Arc<ClientConfig>>,
}

impl Connector {
    pub(super) fn proxy_for(&self, uri: &Uri) -> Option<Intercept> {
        match &self.proxy {
            Proxy::None => None,
            Proxy::FromEnvironment(_) if uri.host().is_some_and(is_loopback) => None,
            Proxy::FromEnvironment(matcher) | Proxy::Always(matcher) => matcher.intercept(uri),
        }
    }

    pub(super) async fn connect(self: Arc<Self>, uri: Uri) -> Result<Stream, BoxError> {
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, self.open(uri));
        connecting.await.map_err(|_| super::timed_out())?
    }

    async fn open(&self, uri: Uri) -> Result<Stream, BoxError> {
        let Some(proxy) = self.proxy_for(&uri) else {
            let connector = self.secured(self.tcp(), &uri);
            return Ok(Stream::new(connector.oneshot(uri).await?));
        };

        let to_proxy = self.secured(self.tcp(), proxy.uri());
        if !is_https(&uri) {
            let mut stream = Stream::new(to_proxy.oneshot(proxy.uri().clone()).await?);
            stream.is_to_proxy = true;
            return Ok(stream);
        }

        let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        let connector = self.secured(tunnel, &uri);
        Ok(Stream::new(connector.oneshot(uri).await?))
    }

    fn tcp(&self) -> HttpConnector<Resolver> {
        let lookup = self.lookup.clone();
        let resolve = service_fn(move |name: Name| {
            let addresses = lookup(name.as_str().to_owned());
            async move {
                // The connector replaces the port 0 with that of the URL.
                let to_socket = |address| SocketAddr::new(address, 0);
                let sockets: Vec<_> = addresses.await?.into_iter().map(to_socket).collect();
                Ok(sockets.into_iter())
            }
        });

        let mut tcp = HttpConnector::new_with_resolver(Resolver::new(resolve));
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // This is shared out among the addresses, so that one which is silent leaves time for more.
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(KEEPALIVE_INTERVAL));
        tcp.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
        tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(UNACKNOWLEDGED_TIMEOUT));
        tcp
    }

    /// Adds TLS to the connections of `inner`, if `uri` asks for it.
    fn secured<C>(&self, inner: C, uri: &Uri) -> HttpsConnector<C> {
        let config = match &self.tls {
            Some(config) => config,
            None if is_https(uri) => &*tls::SYSTEM_ROOTS,
            None => &*tls::NO_ROOTS,
        };
        HttpsConnector::from((inner, config.clone()))
    }
}

pub(super) fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

trait Io: Read + Write + Connection + Unpin + Send {}

impl<T: Read + Write + Connection + Unpin + Send> Io for T {}

/// A connection of any of the kinds that a [`Connector`] opens.
pub(super) struct Stream {
    io: Box<dyn Io>,
    /// Whether a proxy reads the requests, which must then have their whole URLs.
    is_to_proxy: bool,
}

impl Stream {
    fn new(io: impl Io + 'static) -> Self {
        Self {
            io: Box::new(io),
            is_to_proxy: false,
        }
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        self.io.connected().proxy(self.is_to_proxy)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Write for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
