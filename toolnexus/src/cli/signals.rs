//! SIGINT and SIGTERM as a token, and SIGHUP as a reload.

use std::io;

use tokio_util::sync::CancellationToken;

use crate::toolkit::Toolkit;

/// The handlers are in place when this returns, so no signal can come between it and a child's
/// start.
pub(super) fn on_stop() -> io::Result<CancellationToken> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        )
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = (
        tokio::signal::windows::ctrl_c()?,
        tokio::signal::windows::ctrl_close()?,
    );

    let stop = CancellationToken::new();
    let stopping = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        stopping.cancel();
    });
    Ok(stop)
}

#[cfg(unix)]
pub(super) fn reload_on_hangup(toolkit: &Toolkit) {
    let (Ok(mut hangups), toolkit) = (
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()),
        toolkit.downgrade(),
    ) else {
        return;
    };
    tokio::spawn(async move {
        while let Some(toolkit) = hangups.recv().await.and_then(|()| toolkit()) {
            toolkit.reload_and_log();
        }
    });
}

#[cfg(not(unix))]
pub(super) fn reload_on_hangup(_: &Toolkit) {}
