//! Makes one stream of a response and the messages before it.

use futures_util::{Stream, stream};
use tokio::sync::mpsc;

/// The messages that `work` sends while it runs, and then the one it ends with.
pub(super) fn interleave(
    inbox: mpsc::Receiver<String>,
    work: impl Future<Output = Option<String>> + Send + 'static,
) -> impl Stream<Item = String> {
    let work = Box::pin(futures_util::future::maybe_done(work));
    stream::unfold((inbox, work), |(mut inbox, mut work)| async move {
        let message = tokio::select! {
            biased;
            Some(message) = inbox.recv() => message,
            () = async { if !futures_util::future::FusedFuture::is_terminated(&work) { work.as_mut().await } } => {
                inbox.close();
                inbox.try_recv().ok().or_else(|| work.as_mut().take_output().flatten())?
            }
        };
        Some((message, (inbox, work)))
    })
}
