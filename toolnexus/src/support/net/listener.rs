//! Accepts connections, and drops those that stall.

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

use super::write_timeout::Impatient;
use crate::support::limits::{Limits, millis};

/// How long those who waited for a task have to hear that it was stopped.
const LAST_WORD: Duration = Duration::from_millis(250);

/// Serves until `stop`, then lets open requests and other `work` finish within the grace period.
/// Meanwhile it still answers, one request to a connection, so that probes and polls see how things
/// stand.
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
    let mut early = JoinSet::new();
    stop.run_until_cancelled(accept(&listener, &http, &router, limits, &stop, &mut early))
        .await;

    let (mut late, closing) = (JoinSet::new(), CancellationToken::new());
    let requests = timeout(millis(limits.shutdown_grace_ms), async {
        while early.join_next().await.is_some() {}
    });
    tokio::select! {
        _ = async { tokio::join!(requests, work) } => {}
        never = accept(&listener, http.keep_alive(false), &router, limits, &closing, &mut late) => match never {},
    }
    drop(listener);
    closing.cancel();
    let _ = timeout(LAST_WORD, async {
        while early.join_next().await.or(late.join_next().await).is_some() {}
    })
    .await;
    tokio::join!(early.shutdown(), late.shutdown());
}

async fn accept(
    listener: &TcpListener,
    http: &http1::Builder,
    router: &Router,
    limits: &Limits,
    stop: &CancellationToken,
    connections: &mut JoinSet<()>,
) -> std::convert::Infallible {
    loop {
        let stream = tokio::select! {
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => stream,
                Err(error) => {
                    // Most likely out of descriptors, which trying again at once would not cure.
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            },
        };
        let _ = stream.set_nodelay(true);
        let stream = Impatient {
            stream,
            patience: millis(limits.write_timeout_ms),
            stalled: None,
        };
        let connection = http.serve_connection(
            TokioIo::new(stream),
            TowerToHyperService::new(router.clone()),
        );
        let stop = stop.child_token();
        connections.spawn(async move {
            let mut connection = pin!(connection);
            if stop
                .run_until_cancelled(connection.as_mut())
                .await
                .is_none()
            {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
}
