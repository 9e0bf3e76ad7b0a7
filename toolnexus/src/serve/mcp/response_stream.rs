//! Joins a response and the messages that precede it into one stream.

use futures_util::future::{FusedFuture as _, maybe_done};
use futures_util::{Stream, stream};

use super::outbox::Inbox;

/// Yields the messages that arrive in `inbox` while `work` runs, and then the output of `work`.
///
/// Polling the stream drives `work`, so dropping the stream cancels it.
pub(super) fn response_stream(
    inbox: Inbox,
    work: impl Future<Output = Option<String>> + Send + 'static,
) -> impl Stream<Item = String> {
    let work = Box::pin(maybe_done(work));
    stream::unfold((inbox, work), |(mut inbox, mut work)| async move {
        let finished = async {
            // `MaybeDone` panics if it is polled after its output has been taken.
            if !work.is_terminated() {
                work.as_mut().await;
            }
        };
        let message = tokio::select! {
            biased;
            Some(message) = inbox.recv() => message.item,
            () = finished => {
                // Messages that were sent before the work finished go out ahead of its output.
                inbox.close();
                match inbox.try_recv() {
                    Ok(message) => message.item,
                    Err(_) => work.as_mut().take_output().flatten()?,
                }
            }
        };
        Some((message, (inbox, work)))
    })
}
