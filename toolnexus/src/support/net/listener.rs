//! Accepts HTTP connections, drops those that stall, and shuts down gracefully.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::write_timeout::WriteTimeout;
use crate::support::limits::{Limits, millis};

/// How long connections stay open after the grace period, so that clients who were waiting for a
/// task can be told that it was stopped.
const FINAL_RESPONSE_TIMEOUT: Duration = Duration::from_millis(250);
/// The delay after a failure to accept a connection.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Serves `router` until `stop` is cancelled, and then shuts down gracefully.
///
/// Open requests get the grace period to finish, and the shutdown also waits for `work`. Until then
/// new connections are still accepted, for one request each, so that health probes and clients that
/// poll see the current state.
pub(crate) async fn serve(
    listener: TcpListener,
    router: Router,
    limits: &Limits,
    stop: CancellationToken,
    work: impl Future<Output = ()>,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(millis(limits.read_timeout_ms));
    // Turns each route into a service once, instead of for each request.
    let router: Router = router.with_state(());

    // Serve as usual.
    let mut connections = JoinSet::new();
    let serving = accept(&listener, &http, &router, limits, &stop, &mut connections);
    stop.run_until_cancelled(serving).await;

    // Let open requests and other work finish, and answer new requests in the meantime.
    let mut late_connections = JoinSet::new();
    let stop_late = CancellationToken::new();
    let open_requests = timeout(millis(limits.shutdown_grace_ms), async {
        while connections.join_next().await.is_some() {}
    });
    http.keep_alive(false);
    let serving_late = accept(
        &listener,
        &http,
        &router,
        limits,
        &stop_late,
        &mut late_connections,
    );
    tokio::select! {
        _ = async { tokio::join!(open_requests, work) } => {}
        never = serving_late => match never {},
    }

    // Let the last responses go out, and abort the connections that are left.
    drop(listener);
    stop_late.cancel();
    let _ = timeout(FINAL_RESPONSE_TIMEOUT, async {
        while connections.join_next().await.is_some() {}
        while late_connections.join_next().await.is_some() {}
    })
    .await;
    tokio::join!(connections.shutdown(), late_connections.shutdown());
}

/// Accepts connections until it is dropped, and serves each as a task in `connections`. Once `stop`
/// is cancelled, each connection closes after its current request.
async fn accept(
    listener: &TcpListener,
    http: &http1::Builder,
    router: &Router,
    limits: &Limits,
    stop: &CancellationToken,
    connections: &mut JoinSet<()>,
) -> Infallible {
    loop {
        let stream = tokio::select! {
            // Remove finished connections, so that the set does not grow.
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => stream,
                Err(error) => {
                    // The likely cause is a lack of file descriptors, so retrying at once is
                    // pointless.
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(ACCEPT_RETRY_DELAY).await;
                    continue;
                }
            },
        };

        let _ = stream.set_nodelay(true);
        let stream = WriteTimeout::new(stream, millis(limits.write_timeout_ms));
        let connection = http.serve_connection(
            TokioIo::new(stream),
            TowerToHyperService::new(router.clone()),
        );

        let stop = stop.child_token();
        connections.spawn(async move {
            let mut connection = pin!(connection);
            let finished = stop.run_until_cancelled(connection.as_mut()).await;
            if finished.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
}
