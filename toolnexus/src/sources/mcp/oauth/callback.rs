//! The listener on loopback to which the person's browser comes back.

use axum::http::StatusCode;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::support::limits::Limits;

pub(super) struct Callback {
    listener: TcpListener,
    pub(super) uri: String,
}

impl Callback {
    pub(super) async fn open(port: u16) -> Result<Self, String> {
        let bound = TcpListener::bind(("127.0.0.1", port))
            .await
            .and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (addr, listener) = bound.map_err(|error| {
            format!("cannot listen on port {port} for the browser's return: {error}")
        })?;
        Ok(Self {
            listener,
            uri: format!("http://{addr}/callback"),
        })
    }

    /// Waits for the request that carries `state`, passes its URL to `exchange`, and shows the
    /// person how that went.
    pub(super) async fn receive(
        self,
        state: String,
        exchange: impl AsyncFnOnce(String) -> Result<(), String>,
    ) -> Result<(), String> {
        let (arrivals, mut arrived) = mpsc::channel(1);
        let page = async move |uri: axum::http::Uri| {
            let query = uri.query().unwrap_or_default();
            // Any web page can make the browser call here, and must not end the login by that.
            let is_ours = url::form_urlencoded::parse(query.as_bytes())
                .any(|(name, value)| name == "state" && value == state);
            let (verdict, worked) = oneshot::channel();
            match is_ours
                && arrivals.send((query.to_owned(), verdict)).await.is_ok()
                && worked.await == Ok(true)
            {
                true => (
                    StatusCode::OK,
                    "You are logged in, and can close this page.",
                ),
                false => (
                    StatusCode::BAD_REQUEST,
                    "The login did not work. The program that asked for it says why.",
                ),
            }
        };
        let (router, stop) = (
            axum::Router::new().route("/callback", axum::routing::get(page)),
            CancellationToken::new(),
        );
        let waiting = async {
            let _stop = stop.clone().drop_guard();
            let (query, verdict) = arrived.recv().await.ok_or("the listener has closed")?;
            let refusal = url::form_urlencoded::parse(query.as_bytes())
                .find(|(name, _)| name == "error")
                .map(|(_, error)| crate::support::messages::quoted(&error));
            let result = match refusal {
                Some(error) => Err(format!("the authorization server said {error}")),
                None => exchange(format!("{}?{query}", self.uri)).await,
            };
            let _ = verdict.send(result.is_ok());
            result
        };
        let limits = Limits {
            shutdown_grace_ms: 500,
            ..Limits::default()
        };
        tokio::join!(
            waiting,
            crate::support::net::listener::serve(
                self.listener,
                router,
                &limits,
                stop.clone(),
                std::future::ready(())
            )
        )
        .0
    }
}
