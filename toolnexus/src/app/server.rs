//! Serves an app on a TCP listener of its own.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;

use futures_util::future::maybe_done;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use super::{App, Service};
use crate::support::error::{Error, Problem};
use crate::support::net::listener;

/// An [`App`] that is listening on a TCP address, as returned by [`App::serve`].
///
/// Call [`stop`](Self::stop) to shut it down and wait for that. Dropping it starts the same
/// shutdown, but does not wait.
#[derive(Debug)]
#[must_use = "the server stops when this is dropped"]
pub struct Server {
    service: Service,
    addr: SocketAddr,
    url: String,
    running: JoinHandle<()>,
    /// Tells the service to stop when it is dropped.
    stop: DropGuard,
}

impl App {
    /// Starts the app and listens on `addr`, which has the form `HOST:PORT`.
    ///
    /// With the port 0 the system picks a free one, which [`Server::port`] gives. This returns once
    /// the server is listening, and requests are then served in a background task.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setup`] in the same cases as [`build`](Self::build), and also if the
    /// address is beyond loopback while neither [`authenticate`](Self::authenticate) nor
    /// [`allow_anonymous`](Self::allow_anonymous) is set.
    ///
    /// Returns [`Error::Listen`] if the address cannot be bound. If the app has fatal problems as
    /// well, the error is an [`Error::Setup`] that lists the failure to bind first.
    pub async fn serve(mut self, addr: impl ToString) -> Result<Server, Error> {
        let requested = addr.to_string();
        let on_listening = self.setup.on_listening.take();
        let (addr, listener) = match bind(requested).await {
            Ok(bound) => bound,
            Err(error) => return Err(self.with_setup_problems(error)),
        };

        let url = local_url(addr);
        self.setup.listener_url = Some(url.clone());
        self.setup.is_on_network = !addr.ip().to_canonical().is_loopback();
        let service = self.start().await?;

        let stop = service.stopping.clone().drop_guard();
        let running = tokio::spawn(serve_until_stopped(service.clone(), listener));
        let server = Server {
            service,
            addr,
            url,
            running,
            stop,
        };

        if let Some(on_listening) = on_listening {
            on_listening(&server);
        }
        Ok(server)
    }

    /// Adds the app's fatal problems to a failure to listen, so that all are reported at once.
    fn with_setup_problems(self, listen_error: Error) -> Error {
        let is_on_network = false;
        let mut problems = Vec::new();
        self.plan(is_on_network, &mut problems);

        problems.retain(Problem::is_fatal);
        if problems.is_empty() {
            return listen_error;
        }
        problems.insert(0, Problem::error(listen_error.to_string()));
        Error::Setup(problems)
    }
}

/// Opens a listener on `addr`, and returns it after the address that it was actually given.
async fn bind(addr: String) -> Result<(SocketAddr, TcpListener), Error> {
    let bound = TcpListener::bind(&addr).await;
    bound
        .and_then(|listener| Ok((listener.local_addr()?, listener)))
        .map_err(|source| Error::Listen { addr, source })
}

/// Returns the URL at which this machine reaches a listener on `addr`.
fn local_url(mut addr: SocketAddr) -> String {
    // A listener on all interfaces is reached through loopback.
    if addr.ip().is_unspecified() {
        match addr {
            SocketAddr::V4(_) => addr.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => addr.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
    }
    format!("http://{addr}")
}

/// Serves requests until the service is told to stop, and then shuts it down.
async fn serve_until_stopped(service: Service, listener: TcpListener) {
    let requests = listener::serve(
        listener,
        service.router(),
        &service.toolkit().settings().limits,
        service.stopping.clone(),
        service.cut_off.clone(),
        service.drained(),
    );

    // The future is awaited twice, and `maybe_done` makes that safe if it ends the first time.
    let mut requests = pin!(maybe_done(requests));
    service.stopping.run_until_cancelled(&mut requests).await;
    service.stop_after(requests).await;
}

impl Server {
    /// Returns the URL at which this machine reaches the server, such as `http://127.0.0.1:41234`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Returns the address that the server listens on.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// Returns the port that the server listens on.
    pub fn port(&self) -> u16 {
        self.addr.port()
    }

    /// Returns the service behind the listener, which gives access to the toolkit, the agents and
    /// the tasks.
    pub fn service(&self) -> &Service {
        &self.service
    }

    /// Shuts the server down, and waits until that is complete.
    ///
    /// It stops listening, and gives running requests and tasks
    /// [`Limits::shutdown_grace_ms`](crate::Limits::shutdown_grace_ms) to finish. If the app built
    /// its toolkit, it then closes that toolkit, which ends its child processes.
    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.running.await;
    }
}
