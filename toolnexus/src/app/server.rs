//! An app on a listener.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use super::{App, Service};
use crate::support::error::{Error, Problem};
use crate::support::net::listener;

/// A running server. Dropping it stops it without waiting.
#[derive(Debug)]
#[must_use = "the server stops when this is dropped"]
pub struct Server {
    service: Service,
    addr: SocketAddr,
    url: String,
    running: JoinHandle<()>,
    stop: DropGuard,
}

impl App {
    /// Listens on `HOST:PORT`. With the port 0 the system picks one.
    ///
    /// An address beyond loopback needs [`authenticate`](Self::authenticate) or
    /// [`allow_anonymous`](Self::allow_anonymous).
    pub async fn serve(mut self, addr: impl ToString) -> Result<Server, Error> {
        let (asked, on_listening) = (addr.to_string(), self.setup.on_listening.take());
        let bound = TcpListener::bind(&asked)
            .await
            .and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (addr, listener) = match bound {
            Ok(bound) => bound,
            Err(source) => {
                let (error, mut problems) = (
                    Error::Listen {
                        addr: asked,
                        source,
                    },
                    Vec::new(),
                );
                self.plan(false, &mut problems);
                problems.retain(Problem::is_fatal);
                return Err(if problems.is_empty() {
                    error
                } else {
                    Error::Setup([vec![Problem::error(error.to_string())], problems].concat())
                });
            }
        };
        let mut reachable = addr;
        if addr.ip().is_unspecified() {
            reachable.set_ip(if addr.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        let url = format!("http://{reachable}");
        self.setup.listener_url = Some(url.clone());
        let service = self.start(!addr.ip().to_canonical().is_loopback()).await?;
        let (serving, stop) = (service.clone(), service.stopping.clone().drop_guard());
        let running = tokio::spawn(async move {
            let (limits, stopping) = (&serving.toolkit().settings().limits, &serving.stopping);
            let mut requests = std::pin::pin!(futures_util::future::maybe_done(listener::serve(
                listener,
                serving.router(),
                limits,
                stopping.clone(),
                serving.drained()
            )));
            stopping.run_until_cancelled(&mut requests).await;
            serving.stop_after(requests).await;
        });
        let server = Server {
            service,
            addr,
            url,
            running,
            stop,
        };
        on_listening
            .into_iter()
            .for_each(|callback| callback(&server));
        Ok(server)
    }
}

impl Server {
    /// Where this machine reaches it, such as `http://127.0.0.1:41234`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The address it listens on.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// The port it listens on.
    pub fn port(&self) -> u16 {
        self.addr.port()
    }

    /// Its toolkit and its agents.
    pub fn service(&self) -> &Service {
        &self.service
    }

    /// Stops listening, gives requests and tasks the grace period, and ends the child processes of
    /// a toolkit that the app built.
    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.running.await;
    }
}
