//! A time limit on one request to a server or a peer.

use std::time::Duration;

/// A request got no answer within this time. Each client turns it into its own error.
pub(super) struct TimedOut(pub(super) Duration);

/// Runs `request`, and drops it with a [`TimedOut`] error if it takes longer than `limit`.
pub(super) async fn within<T, E: From<TimedOut>>(
    limit: Duration,
    request: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    match tokio::time::timeout(limit, request).await {
        Ok(result) => result,
        Err(_) => Err(TimedOut(limit).into()),
    }
}
