//! Handles signals: SIGINT and SIGTERM stop the program, and SIGHUP reloads the config.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::toolkit::Toolkit;

/// Returns a token that is cancelled on SIGINT or SIGTERM, or their equivalents on Windows.
///
/// The handlers are installed before this returns. Neither signal can then kill the program
/// outright and orphan a child process.
pub(super) fn stop_token() -> io::Result<CancellationToken> {
    #[cfg(unix)]
    let mut interrupt = signal(SignalKind::interrupt())?;
    #[cfg(unix)]
    let mut terminate = signal(SignalKind::terminate())?;

    #[cfg(windows)]
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_close()?;

    let stop = CancellationToken::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        trigger.cancel();
    });
    Ok(stop)
}

/// Reloads the config on each SIGHUP, without keeping the toolkit alive.
#[cfg(unix)]
pub(super) fn reload_on_hangup(toolkit: &Toolkit) {
    let Ok(mut hangups) = signal(SignalKind::hangup()) else {
        return;
    };
    let upgrade = toolkit.downgrade();

    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            let Some(toolkit) = upgrade() else { break };
            toolkit.reload_and_log().await;
        }
    });
}

/// Does nothing, because this platform has no SIGHUP.
#[cfg(not(unix))]
pub(super) fn reload_on_hangup(_: &Toolkit) {}
