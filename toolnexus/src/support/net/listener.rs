//! Accepts HTTP connections, drops those that stall, and shuts down gracefully.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::body::HttpBody;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request};
use axum::response::Response;
use futures_util::TryFutureExt as _;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt as _;

use super::connections::{Connections, Registration};
use super::next_stage;
use super::socket::Socket;
use crate::support::limits::{Limits, millis};
use crate::support::throttle::Throttle;

/// How long those who wait for a task get, after the grace period, to be told how it was stopped.
const TASK_RESPONSE_TIMEOUT: Duration = Duration::from_millis(250);
/// How long connections stay open after that, so that every other client can be told of the stop.
const FINAL_RESPONSE_TIMEOUT: Duration = Duration::from_millis(250);
/// The delay after a failure to accept a connection.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// A response of at least this size is written at once.
const LARGE_RESPONSE_BYTES: u64 = 16 * 1024;

/// Serves `router` until `stop` is cancelled, and then shuts down gracefully.
///
/// Open requests get the grace period to finish, and the shutdown also waits for `work`. Until then
/// new connections are still accepted, for one request each, so that health probes and clients that
/// poll see the current state. Then `cut_off` is cancelled, which tells the requests that are left
/// to respond with an error.
pub(crate) async fn serve(
    listener: TcpListener,
    router: Router,
    limits: &Limits,
    stop: CancellationToken,
    cut_off: CancellationToken,
    work: impl Future<Output = ()>,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(millis(limits.read_timeout_ms));
    let mut server = Server {
        listener,
        http,
        // Turns each route into a service once, instead of for each request.
        router: router.with_state(()),
        connections: Connections::new(limits),
        write_timeout: millis(limits.write_timeout_ms),
        failures: Throttle::new(1, "failures to accept a connection"),
    };

    // Serve as usual.
    let mut tasks = JoinSet::new();
    stop.run_until_cancelled(server.accept(&stop, &mut tasks))
        .await;

    // Let open requests and other work finish, and answer new requests in the meantime.
    let mut late_tasks = JoinSet::new();
    let stop_late = CancellationToken::new();
    let open_requests = timeout(millis(limits.shutdown_grace_ms), join_all(&mut tasks));
    server.http.keep_alive(false);
    tokio::select! {
        _ = async { tokio::join!(open_requests, work) } => {}
        never = server.accept(&stop_late, &mut late_tasks) => match never {},
    }

    // Let the last responses go out, and abort the connections that are left.
    drop(server);
    stop_late.cancel();
    for time in [TASK_RESPONSE_TIMEOUT, FINAL_RESPONSE_TIMEOUT] {
        let all_closed = async { tokio::join!(join_all(&mut tasks), join_all(&mut late_tasks)) };
        let _ = timeout(time, all_closed).await;
        cut_off.cancel();
    }
    tokio::join!(tasks.shutdown(), late_tasks.shutdown());
}

async fn join_all(tasks: &mut JoinSet<()>) {
    while tasks.join_next().await.is_some() {}
}

struct Server {
    listener: TcpListener,
    http: http1::Builder,
    router: Router,
    connections: Arc<Connections>,
    write_timeout: Duration,
    failures: Throttle,
}

impl Server {
    /// Accepts connections until it is dropped, and serves each as one of `tasks`.
    async fn accept(&self, stop: &CancellationToken, tasks: &mut JoinSet<()>) -> Infallible {
        loop {
            let accepted = tokio::select! {
                // Remove finished connections, so that the set does not grow.
                Some(_) = tasks.join_next() => continue,
                accepted = self.listener.accept() => accepted,
            };
            match accepted {
                Ok((stream, _)) => {
                    let registration = self.connections.register().await;
                    tasks.spawn(self.serve_connection(stream, registration, stop.child_token()));
                }
                // The likely cause is that something else has used up the file descriptors.
                Err(error) => {
                    if self.failures.allows() {
                        tracing::warn!("cannot accept a connection: {error}");
                    }
                    self.connections.evict_idle();
                    sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
    }

    /// Serves one connection until it ends or is evicted. Once `stop` is cancelled, it closes after
    /// its current request.
    fn serve_connection(
        &self,
        stream: TcpStream,
        registration: Registration,
        stop: CancellationToken,
    ) -> impl Future<Output = ()> + use<> {
        let _ = stream.set_nodelay(true);
        let activity = registration.activity.clone();
        let socket = Socket::new(stream, activity.clone(), self.write_timeout);

        let router = self.router.clone();
        let shared = Arc::new((self.connections.clone(), activity));
        let service = service_fn(move |request: Request<Incoming>| {
            let shared = shared.clone();
            let (reading, responding) = shared.1.begin_request();
            let request = request.map(|body| Guarded {
                body,
                _guard: reading,
            });
            let routed = router.clone().oneshot(request);
            let routed = routed.and_then(await_turn_to_write);
            routed.map_ok(move |mut response| {
                let (connections, activity) = &*shared;
                if connections.should_close(activity) {
                    let close = HeaderValue::from_static("close");
                    response.headers_mut().insert(CONNECTION, close);
                }
                response.map(|body| Guarded {
                    body,
                    _guard: responding,
                })
            })
        });
        let connection = self.http.serve_connection(TokioIo::new(socket), service);

        async move {
            let activity = &registration.activity;
            let mut connection = pin!(connection);
            let evicted = async {
                // A request may have begun since the connection was chosen.
                activity.evicted.notified().await;
                while activity.idle_since().is_none() {
                    activity.evicted.notified().await;
                }
            };
            // The stop is looked at first, so that a response after it says `Connection: close`.
            tokio::select! {
                biased;
                () = stop.cancelled() => {
                    connection.as_mut().graceful_shutdown();
                    let _ = connection.await;
                }
                _ = connection.as_mut() => {}
                () = evicted => {}
            }
            drop(registration);
        }
    }
}

/// Begins the stage of writing. Large responses that waited for each other would only take more
/// memory, and have to be fetched from it again.
async fn await_turn_to_write(response: Response) -> Result<Response, Infallible> {
    if response.body().size_hint().lower() < LARGE_RESPONSE_BYTES {
        next_stage().await;
    }
    Ok(response)
}

/// A body that keeps a guard for as long as it lives.
struct Guarded<B, G> {
    body: B,
    _guard: G,
}

impl<B: HttpBody + Unpin, G: Unpin> HttpBody for Guarded<B, G> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
