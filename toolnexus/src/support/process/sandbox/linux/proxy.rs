//! The HTTP proxy through which a confined child reaches the domains that it may.
//!
//! It judges the host that a request names, and then only copies bytes, so TLS stays end to end.

use std::fmt::Write as _;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::DirBuilderExt as _;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{StatusCode, Uri};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _, copy_bidirectional};
use tokio::net::{TcpStream, UnixListener, UnixStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::support::ids::new_id;
use crate::support::messages::quoted;
use crate::support::names::matches_any;
use crate::support::process::sandbox::Confinement;
use crate::support::throttle::Throttle;

/// How many connections one child may have. Further ones wait.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 64 * 1024;
const MAX_HEADERS: usize = 128;
/// How long it may take to read a request's head, and to connect to its host.
const OPEN_TIMEOUT: Duration = Duration::from_secs(30);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// How many refusals are logged in ten seconds.
const LOGGED_REFUSALS: u64 = 10;

/// A proxy on a Unix socket. Dropping it ends its connections.
pub(super) struct Proxy {
    folder: PathBuf,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub(super) fn start(confinement: &Confinement, label: &str) -> Result<Self, String> {
        let folder = std::env::temp_dir().join(format!("toolnexus-{}", new_id()));
        let listen = || {
            std::fs::DirBuilder::new().mode(0o700).create(&folder)?;
            UnixListener::bind(folder.join("proxy"))
        };
        let listener = listen().map_err(|error| {
            let _ = std::fs::remove_dir(&folder);
            format!("cannot open its proxy in {}: {error}", folder.display())
        })?;

        let gate = Arc::new(Gate::new(confinement, label));
        let serving = accept(listener, folder.clone(), gate);
        Ok(Self {
            folder,
            _task: AbortOnDropHandle::new(tokio::spawn(serving)),
        })
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.folder.join("proxy")
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

async fn accept(listener: UnixListener, folder: PathBuf, gate: Arc<Gate>) {
    // The first connection only tries the bridge, by when the sandbox has mounted the socket. Its
    // path is then removed, so that nobody else can use it and a crash leaves nothing behind.
    drop(listener.accept().await);
    let _ = tokio::fs::remove_dir_all(folder).await;

    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((child, _)) => drop(connections.spawn(serve(child, gate.clone()))),
                Err(_) => sleep(ACCEPT_RETRY_DELAY).await,
            },
        }
    }
}

async fn serve(mut child: UnixStream, gate: Arc<Gate>) -> io::Result<()> {
    let opening = async {
        let request = Request::read(&mut child).await?;
        let remote = gate.connect(&request.host, request.port).await?;
        Ok((request, remote))
    };
    let too_slow = || (StatusCode::GATEWAY_TIMEOUT, "it took too long".to_owned());
    let (request, mut remote) = match timeout(OPEN_TIMEOUT, opening).await {
        Ok(Ok(opened)) => opened,
        Ok(Err(refusal)) => return refuse(child, refusal).await,
        Err(_) => return refuse(child, too_slow()).await,
    };

    if request.is_tunnel {
        child.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }
    remote.write_all(&request.first_bytes).await?;
    copy_bidirectional(&mut child, &mut remote).await.map(drop)
}

/// The status and the text of a response that the proxy makes itself.
type Refusal = (StatusCode, String);

async fn refuse(mut child: UnixStream, (status, text): Refusal) -> io::Result<()> {
    let head = format!(
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}",
        text.len()
    );
    child
        .write_all(format!("{head}\r\n\r\n{text}").as_bytes())
        .await
}

/// The first request on a connection, which decides where all of it goes.
struct Request {
    host: String,
    port: u16,
    /// Whether it is a `CONNECT`.
    is_tunnel: bool,
    /// What has been read, and is for the host.
    first_bytes: Vec<u8>,
}

impl Request {
    async fn read(child: &mut UnixStream) -> Result<Self, Refusal> {
        let invalid = || (StatusCode::BAD_REQUEST, "this is an HTTP proxy".to_owned());
        let mut bytes = Vec::new();
        while bytes.len() < MAX_HEAD_BYTES && child.read_buf(&mut bytes).await.is_ok_and(|n| n > 0)
        {
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut head = httparse::Request::new(&mut headers);
            if let httparse::Status::Complete(length) = head.parse(&bytes).map_err(|_| invalid())? {
                return Self::new(&head, &bytes[length..]).ok_or_else(invalid);
            }
        }
        Err(invalid())
    }

    fn new(head: &httparse::Request<'_, '_>, rest: &[u8]) -> Option<Self> {
        let method = head.method?;
        let uri: Uri = head.path?.parse().ok()?;
        let is_tunnel = method == "CONNECT";
        let default_port = (uri.scheme_str() == Some("http")).then_some(80);

        let mut first_bytes = Vec::new();
        if !is_tunnel {
            default_port?;
            first_bytes = forwarded_head(method, &uri, head.headers);
        }
        first_bytes.extend_from_slice(rest);
        Some(Self {
            host: uri
                .host()?
                .trim_matches(['[', ']'])
                .trim_end_matches('.')
                .to_lowercase(),
            port: uri.port_u16().or(default_port)?,
            is_tunnel,
            first_bytes,
        })
    }
}

/// Rewrites the head of a plain request for its host. The connection is to be closed after it,
/// since the child's next request may be for another host.
fn forwarded_head(method: &str, uri: &Uri, headers: &[httparse::Header<'_>]) -> Vec<u8> {
    let mut start = format!("{method} {}", uri.path());
    if let Some(query) = uri.query() {
        let _ = write!(start, "?{query}");
    }
    let mut head = format!("{start} HTTP/1.1\r\nconnection: close\r\n").into_bytes();
    for header in headers {
        let name = header.name.to_ascii_lowercase();
        if name != "connection" && !name.starts_with("proxy-") {
            head.extend([name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    head.extend_from_slice(b"\r\n");
    head
}

/// Decides where one child may connect to.
struct Gate {
    allowed: Vec<String>,
    denied: Vec<String>,
    label: String,
    refusals: Throttle,
}

impl Gate {
    fn new(confinement: &Confinement, label: &str) -> Self {
        Self {
            allowed: confinement.allowed_domains.clone(),
            denied: confinement.denied_domains.clone(),
            label: label.to_owned(),
            refusals: Throttle::new(LOGGED_REFUSALS, format!("refused connections of `{label}`")),
        }
    }

    async fn connect(&self, host: &str, port: u16) -> Result<TcpStream, Refusal> {
        let unreachable = |error: io::Error| (StatusCode::BAD_GATEWAY, error.to_string());
        // Even the lookup of a name that is not allowed would carry data out.
        if !self.allows_name(host, port) {
            return Err(self.refusal(host, port));
        }
        let addresses = lookup_host((host, port)).await.map_err(unreachable)?;
        let addresses: Vec<_> = addresses
            .filter(|it| self.allows_address(host, *it))
            .collect();
        if addresses.is_empty() {
            return Err(self.refusal(host, port));
        }
        TcpStream::connect(&*addresses).await.map_err(unreachable)
    }

    fn allows_name(&self, host: &str, port: u16) -> bool {
        is_listed(&self.allowed, host, port) && !is_listed(&self.denied, host, port)
    }

    /// Whoever owns a domain chooses its addresses. So this machine and its link, where a cloud has
    /// its metadata service, are reached only as `localhost` or by an address that is listed.
    fn allows_address(&self, host: &str, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        let is_link_local = match ip {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        };
        let is_local = ip.is_loopback() || ip.is_unspecified() || is_link_local;

        let mut exact = self.allowed.clone();
        exact.retain(|pattern| !pattern.contains('*'));
        let is_exact = |name: &str| is_listed(&exact, name, address.port());
        let is_meant = is_exact(&ip.to_string()) || (host == "localhost" && is_exact(host));
        (!is_local || is_meant) && !is_listed(&self.denied, &ip.to_string(), address.port())
    }

    fn refusal(&self, host: &str, port: u16) -> Refusal {
        let text = format!(
            "the sandbox does not allow a connection to {} on port {port}",
            quoted(host)
        );
        if self.refusals.allows() {
            tracing::warn!(
                "{}: {text}; `allowedDomains` lists those that it does",
                self.label
            );
        }
        (StatusCode::FORBIDDEN, text)
    }
}

/// Whether a pattern matches the host, or the host with its port.
fn is_listed(patterns: &[String], host: &str, port: u16) -> bool {
    matches_any(patterns, host) || matches_any(patterns, &format!("{host}:{port}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::names::to_strings;

    fn gate(allowed: &[&str], denied: &[&str]) -> Gate {
        let confinement = Confinement {
            allowed_domains: to_strings(allowed.iter().copied()),
            denied_domains: to_strings(denied.iter().copied()),
            ..Confinement::default()
        };
        Gate::new(&confinement, "up")
    }

    #[test]
    fn a_name_must_be_allowed_and_not_denied() {
        let gate = gate(&["*.a.example", "b.example:443"], &["x.a.example"]);

        assert!(gate.allows_name("api.a.example", 80));
        assert!(gate.allows_name("b.example", 443));
        for host in ["a.example", "x.a.example", "api.a.example.org", "b.example"] {
            assert!(!gate.allows_name(host, 80), "{host}");
        }
    }

    #[test]
    fn a_name_that_resolves_to_this_machine_or_its_link_is_refused() {
        let gate = gate(&["*", "a.example"], &["192.0.2.9"]);
        let allows = |address: &str| gate.allows_address("a.example", address.parse().unwrap());

        assert!(allows("192.0.2.1:80"));
        for address in [
            "127.0.0.1:80",
            "0.0.0.0:80",
            "169.254.7.7:80",
            "[::1]:80",
            "[::ffff:127.0.0.1]:80",
            "192.0.2.9:80",
        ] {
            assert!(!allows(address), "{address}");
        }
    }

    #[test]
    fn this_machine_is_reached_if_it_is_listed() {
        let address = "127.0.0.1:80".parse().unwrap();

        assert!(gate(&["localhost"], &[]).allows_address("localhost", address));
        assert!(gate(&["a.example", "127.0.0.1:80"], &[]).allows_address("a.example", address));
        assert!(!gate(&["*"], &[]).allows_address("localhost", address));
    }
}
