//! The loopback listener that receives the browser's redirect after a login.

use axum::Router;
use axum::http::{StatusCode, Uri};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use url::form_urlencoded;

use crate::support::limits::Limits;
use crate::support::messages::quoted;
use crate::support::net::listener::serve;

/// How long the listener has to send its page once the login has ended.
const SHUTDOWN_GRACE_MS: u64 = 500;

pub(super) struct Callback {
    listener: TcpListener,
    /// The redirect URI to give to the authorization server.
    pub(super) uri: String,
}

/// A request from the browser that carries this login's `state`.
struct Redirect {
    query: String,
    /// Tells the request's handler whether the login succeeded.
    succeeded: oneshot::Sender<bool>,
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

    /// Waits for the request that carries `state`, passes its URL to `exchange`, and shows the
    /// person the outcome.
    pub(super) async fn receive(
        self,
        state: String,
        exchange: impl AsyncFnOnce(String) -> Result<(), String>,
    ) -> Result<(), String> {
        let (sender, mut redirects) = mpsc::channel(1);
        let page = async move |uri: Uri| handle_redirect(&uri, &state, &sender).await;
        let router = Router::new().route("/callback", axum::routing::get(page));

        let stop = CancellationToken::new();
        let login = async {
            let _stop_listener = stop.clone().drop_guard();
            let Redirect { query, succeeded } =
                redirects.recv().await.ok_or("the listener has closed")?;

            let error = form_urlencoded::parse(query.as_bytes())
                .find(|(name, _)| name == "error")
                .map(|(_, error)| quoted(&error));
            let result = match error {
                Some(error) => Err(format!("the authorization server said {error}")),
                None => exchange(format!("{}?{query}", self.uri)).await,
            };
            let _ = succeeded.send(result.is_ok());
            result
        };

        let limits = Limits {
            shutdown_grace_ms: SHUTDOWN_GRACE_MS,
            ..Limits::default()
        };
        let server = serve(
            self.listener,
            router,
            &limits,
            stop.clone(),
            std::future::ready(()),
        );
        let (result, _) = tokio::join!(login, server);
        result
    }
}

/// Passes a redirect to the login that waits for it, and returns the page for the person.
async fn handle_redirect(
    uri: &Uri,
    state: &str,
    redirects: &mpsc::Sender<Redirect>,
) -> (StatusCode, &'static str) {
    let failure_page = (
        StatusCode::BAD_REQUEST,
        "The login did not work. The program that asked for it says why.",
    );

    // Any web page can make the browser send a request here, and that must not end the login.
    let query = uri.query().unwrap_or_default();
    let has_our_state = form_urlencoded::parse(query.as_bytes())
        .any(|(name, value)| name == "state" && value == state);
    if !has_our_state {
        return failure_page;
    }

    let (succeeded, outcome) = oneshot::channel();
    let query = query.to_owned();
    if redirects.send(Redirect { query, succeeded }).await.is_err() || outcome.await != Ok(true) {
        return failure_page;
    }
    (
        StatusCode::OK,
        "You are logged in, and can close this page.",
    )
}
