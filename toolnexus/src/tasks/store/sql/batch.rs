//! Gathers the writes that share one commit.

use tokio::sync::mpsc::Receiver;

/// The most writes that share one commit.
pub(super) const MAX_BATCH: usize = 256;

/// Returns the write `first` with those that wait behind it.
///
/// No timer holds a write back. A batch is what has arrived during the last commit, and what the
/// tasks that are ready to run add to that.
pub(super) async fn gather<T>(first: T, queue: &mut Receiver<T>) -> Vec<T> {
    let mut batch = vec![first];
    tokio::task::yield_now().await;
    while batch.len() < MAX_BATCH
        && let Ok(write) = queue.try_recv()
    {
        batch.push(write);
    }
    batch
}
