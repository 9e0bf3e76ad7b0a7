//! The stdio transport, which serves one client with one message on each line.

use std::io;
use std::sync::Arc;

use futures_util::{FutureExt as _, Stream, stream};
use tokio::io::{AsyncRead, AsyncWrite};

use super::duplex::Duplex;
use super::service::Service;
use super::sole_client::SoleClientLink;
use crate::auth::Caller;
use crate::support::jsonrpc::{Malformed, RpcError, id_of_cut_line};
use crate::support::limits::exceeded;
use crate::support::memory::Queued;
use crate::support::net::lines::{Line, Lines, write_lines};

/// Takes stdout for the protocol, and points the descriptor at stderr, so that a stray `println!`
/// in a tool becomes a log line instead of a corrupt message.
#[cfg(unix)]
pub(crate) fn claim_stdout() -> io::Result<impl AsyncWrite + Unpin> {
    use std::os::fd::AsFd as _;
    let protocol = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(tokio::fs::File::from_std(protocol.into()))
}

/// Returns stdout itself, which is redirected only on Unix.
#[cfg(not(unix))]
pub(crate) fn claim_stdout() -> io::Result<impl AsyncWrite + Unpin> {
    Ok(tokio::io::stdout())
}

/// Serves until the input ends or the server stops, and then lets running calls finish.
///
/// The access rules apply only if a `caller` is named.
pub(crate) async fn serve(
    service: Arc<Service>,
    caller: Option<Caller>,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let limits = &service.toolkit.settings().limits;
    let messages = read_messages(input, limits.request_bytes);
    let owner = caller.clone().unwrap_or_default();
    let (outbox, replies) = service.outbox(&owner, limits.stream_events);

    let link = SoleClientLink {
        client: service.toolkit.sole_client().clone(),
        limits: limits.clone(),
    };
    let mut duplex = match caller {
        Some(caller) => Duplex::new(service.for_caller(&caller), caller, outbox),
        None => Duplex::new(service, Caller::default(), outbox),
    };
    duplex.sole_client = Some(link);

    let serving = duplex.serve(messages);
    match tokio::try_join!(serving.map(Ok), write_lines(output, replies)) {
        // A client that exits closes the pipe, which is a normal way to end.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.map(drop),
    }
}

/// Yields each line of `input`, or an error in place of a line that is over `max_bytes`.
fn read_messages(
    input: impl AsyncRead + Unpin,
    max_bytes: usize,
) -> impl Stream<Item = Result<Queued<Vec<u8>>, Malformed>> {
    stream::unfold(Lines::new(input, max_bytes), move |mut lines| async move {
        let message = match lines.next().await {
            Ok(Some(Line::Whole(bytes))) => Ok(Queued::new(bytes, None)),
            Ok(Some(Line::TooLong { start, .. })) => {
                let id = id_of_cut_line(&mut lines, &start, ["method", "params"]).await;
                let cause = exceeded("the request", max_bytes, "bytes", "requestBytes");
                Err(Malformed {
                    id: id.into(),
                    error: RpcError::invalid_request(cause),
                })
            }
            Ok(None) => return None,
            Err(error) => {
                tracing::error!("cannot read stdin: {error}");
                return None;
            }
        };
        Some((message, lines))
    })
}
