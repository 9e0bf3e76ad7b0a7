//! The stdio transport: one client, one message a line.

use std::io;
use std::sync::Arc;

use futures_util::stream;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;

use super::duplex::Duplex;
use super::service::Service;
use crate::auth::Caller;
use crate::support::jsonrpc::RpcError;
use crate::support::limits::exceeded;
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

#[cfg(not(unix))]
pub(crate) fn claim_stdout() -> io::Result<impl AsyncWrite + Unpin> {
    Ok(tokio::io::stdout())
}

/// Serves until the input ends or the server stops, and then lets running calls finish.
pub(crate) async fn serve(
    service: Arc<Service>,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let (limit, room) = (
        service.toolkit.settings().limits.request_bytes,
        service.toolkit.settings().limits.stream_events,
    );
    let messages = stream::unfold(Lines::new(input, limit), move |mut lines| async move {
        let message = match lines
            .next()
            .await
            .inspect_err(|error| tracing::error!("cannot read stdin: {error}"))
            .ok()??
        {
            Line::Whole(bytes) => Ok(bytes),
            Line::TooLong => Err(RpcError::invalid_request(exceeded(
                "the request",
                limit,
                "bytes",
                "requestBytes",
            ))),
        };
        Some((message, lines))
    });
    let (outbox, inbox) = mpsc::channel(room.max(1));
    let serving = Duplex::new(service, Caller::default(), outbox).serve(messages);
    match tokio::try_join!(
        futures_util::FutureExt::map(serving, Ok),
        write_lines(output, inbox)
    ) {
        // That is how a client leaves.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.map(drop),
    }
}
