//! The loopback listener that receives the browser's redirect after a login.

use axum::Router;
use axum::http::Uri;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::pending::Pending;
use super::redirect::{Page, receive_redirect};
use crate::support::limits::Limits;
use crate::support::net::listener::serve;

/// How long the listener has to send its page once the login has ended.
const SHUTDOWN_GRACE_MS: u64 = 500;

pub(super) struct Callback {
    listener: TcpListener,
    /// The redirect URI to give to the authorization server.
    pub(super) uri: String,
}

impl Callback {
    /// Starts listening. Port 0 picks any free port.
    pub(super) async fn open(port: u16) -> Result<Self, String> {
        let cannot_listen =
            |error| format!("cannot listen on port {port} for the browser's return: {error}");
        let listener = TcpListener::bind(("127.0.0.1", port))
            .await
            .map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;

        Ok(Self {
            listener,
            uri: format!("http://{address}/callback"),
        })
    }

    /// Listens until the browser has returned from the login `pending`.
    pub(super) async fn receive(self, pending: Pending) {
        let stop = CancellationToken::new();
        let returned = stop.clone();
        let page = async move |uri: Uri| {
            let query = uri.query().unwrap_or_default().to_owned();
            // The work is spawned, so that it goes on if the person closes the page.
            let receiving = tokio::spawn(async move {
                let page = receive_redirect(&query, None, pending.vault, pending.hosts).await;
                if !matches!(page, Page::Unknown) {
                    returned.cancel();
                }
                page
            });
            receiving.await.unwrap_or(Page::Failed)
        };
        let router = Router::new().route("/callback", axum::routing::get(page));

        let limits = Limits {
            shutdown_grace_ms: SHUTDOWN_GRACE_MS,
            ..Limits::default()
        };
        let cut_off = CancellationToken::new();
        serve(
            self.listener,
            router,
            &limits,
            stop,
            cut_off,
            std::future::ready(()),
        )
        .await;
    }
}
