//! Keeps one server connected and its lists current, for as long as the toolkit lives.

use std::sync::Arc;

use super::connector::{Connector, Disconnect, MIN_RESTART_DELAY, Signals};
use super::fault::Fault;
use super::listing::Lists;
use super::pool::Pool;
use super::sessions::{Sessions, Shared};
use super::upstream::Blueprint;
use crate::toolkit::{Connected, Link};

/// Serves the server until it is removed or the toolkit is closed.
pub(super) async fn supervise(blueprint: Blueprint, mut link: Link) {
    let mut warnings = Vec::new();
    if !blueprint.server.is_per_caller() {
        let Some(cause) = serve_shared(blueprint.clone(), &mut link).await else {
            return;
        };
        warnings.push(format!(
            "lists nothing without a caller's headers ({cause}), so each caller has their own \
             session; set `\"perCaller\": true` if that is meant"
        ));
    }

    let pool = Pool::new(blueprint.clone(), &link);
    link.serve_per_caller(pool.clone());
    if warnings.is_empty() {
        probe(blueprint, &pool, &mut link).await;
    } else {
        link.connected(nothing_listed(warnings));
    }

    link.stop().cancelled().await;
    pool.close().await;
}

/// Keeps the one session that all callers share connected.
///
/// If the server turns out to need the headers of a caller even to list its tools, this returns how
/// it refused.
async fn serve_shared(blueprint: Blueprint, link: &mut Link) -> Option<String> {
    let mut connector = Connector::new(blueprint, None, Signals::of(link));
    let upstream = connector.upstream.clone();
    let sessions: Arc<dyn Sessions> = Arc::new(Shared(upstream.clone()));
    let mut has_been_up = false;

    loop {
        let mut publish = |lists: Lists| {
            let expiring = lists.time_to_live.map(|_| upstream.clone() as _);
            link.connected(Connected {
                expiring,
                ..lists.into_connected(&upstream.server, &sessions)
            });
        };
        let Disconnect {
            fault,
            stderr,
            was_up,
        } = connector.connect(&mut publish).await;
        if link.stop().is_cancelled() {
            return None;
        }

        has_been_up |= was_up;
        let cause = connector.describe(&fault);
        if !has_been_up && upstream.wants_caller_headers(&fault) {
            return Some(cause);
        }
        // Sessions expire routinely, so opening the next one is not reported as a failure.
        if !(was_up && matches!(fault, Fault::SessionExpired)) {
            connector.mark_down(&fault);
            let login_tool = match fault {
                #[cfg(feature = "oauth")]
                Fault::Login(_) => Some(super::login::tool(&upstream.server, sessions.clone())),
                _ => None,
            };
            link.failed(cause, stderr, login_tool);
        }

        // A login ends the wait early, and so does a call to a server that was up.
        let call_is_waiting = async {
            tokio::time::sleep(MIN_RESTART_DELAY).await;
            upstream.connection_needed.notified().await;
        };
        let should_retry = tokio::select! {
            should_retry = link.back_off() => should_retry,
            () = call_is_waiting, if was_up => true,
            () = upstream.logged_in() => true,
        };
        if !should_retry {
            return None;
        }
    }
}

/// Connects once as the program, for the lists that a caller is shown until they have a session.
/// It retries until the server has listed them, or has refused to.
async fn probe(blueprint: Blueprint, pool: &Pool, link: &mut Link) {
    let server = blueprint.server.clone();
    let sessions = pool.sessions_for_tools();
    let done = link.stop().child_token();
    let signals = Signals::of(link).stopped_by(done.clone());
    let mut connector = Connector::new(blueprint, None, signals);

    loop {
        let mut publish = |mut lists: Lists| {
            if server.is_remote() {
                lists = lists.without_resources();
            }
            lists.stderr = None;
            link.connected(lists.into_connected(&server, &sessions));
            done.cancel();
        };
        let Disconnect { fault, stderr, .. } = connector.connect(&mut publish).await;
        if done.is_cancelled() {
            return pool.remember_mode(connector.working_mode);
        }
        if server.is_remote() && fault.is_refusal() {
            return link.connected(nothing_listed(Vec::new()));
        }

        link.failed(connector.describe(&fault), stderr, None);
        if !link.back_off().await {
            return;
        }
    }
}

/// What a server provides if it lists only for its callers.
fn nothing_listed(warnings: Vec<String>) -> Connected {
    Connected {
        protocol: "MCP, listed for each caller".into(),
        warnings,
        ..Connected::default()
    }
}
