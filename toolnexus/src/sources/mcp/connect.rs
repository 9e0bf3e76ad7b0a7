//! Opens a transport, and closes it again.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt as _, TryStreamExt as _};
use reqwest::header::HeaderMap;
use tokio::process::ChildStdout;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::connection::{Connection, Wire};
use super::fault::Fault;
use super::http::{Endpoint, Events};
use super::upstream::Upstream;
use super::{Remote, Transport};
use crate::support::limits::exceeded;
use crate::support::net::lines::{Line, Lines, write_lines};
use crate::support::process::Process;
use crate::wire::mcp::headers;

/// How to open a connection. The supervisor remembers what worked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Opening {
    /// Ask for the modern revision, and fall back to `initialize`.
    Probe,
    /// Only `initialize`: some servers exit or hang on anything else.
    Legacy,
    /// `initialize` over the HTTP+SSE transport.
    Sse,
}

/// A connection with the process and the tasks behind it.
pub(super) struct Open {
    pub(super) connection: Arc<Connection>,
    pub(super) process: Option<(Process, mpsc::Sender<String>)>,
    pub(super) tasks: JoinSet<()>,
}

impl Open {
    pub(super) async fn new(upstream: &Upstream, opening: Opening) -> Result<Self, Fault> {
        let Upstream {
            server, settings, ..
        } = upstream;
        server.verify().map_err(Fault::Invalid)?;
        let (limit, mut tasks) = (settings.limits.message_bytes, JoinSet::new());
        let connect = |wire| Connection::new(wire, &server.name, &server.vars);
        let (connection, process) = match &server.transport {
            Transport::Stdio(command) => {
                let launch = server.launch(command).map_err(Fault::Invalid)?;
                let (process, stdin, stdout) =
                    Process::spawn(launch, &server.name, &server.vars).map_err(Fault::Invalid)?;
                let (sender, lines) = mpsc::channel(1024);
                let connection = connect(Wire::Pipe(sender.downgrade()));
                tasks.spawn(async move { drop(write_lines(stdin, lines).await) });
                tasks.spawn(read_stdout(connection.clone(), stdout, limit));
                (connection, Some((process, sender)))
            }
            Transport::Remote(url, kind) if *kind == Remote::Sse || opening == Opening::Sse => {
                let mut endpoint = endpoint(upstream, url)?;
                let events = endpoint.open_sse().await?;
                let connection = connect(Wire::Sse(endpoint.into()));
                let reading = connection.clone();
                tasks.spawn(async move {
                    let cause = read_events(&reading, events)
                        .await
                        .err()
                        .map(|fault| fault.to_string());
                    reading.router.close(Fault::Closed(
                        cause.unwrap_or_else(|| "it closed its event stream".into()),
                    ));
                });
                (connection, None)
            }
            Transport::Remote(url, _) => {
                (connect(Wire::Http(endpoint(upstream, url)?.into())), None)
            }
        };
        Ok(Self {
            connection,
            process,
            tasks,
        })
    }

    /// Waits until the connection is lost.
    pub(super) async fn lost(&mut self) -> Fault {
        let router = &self.connection.router;
        let Some((process, _)) = &mut self.process else {
            return router.closed().await;
        };
        tokio::select! {
            fault = router.closed() => fault,
            // Its last replies may still be in the pipe, which a child of its own can hold open.
            _ = process.exited() => timeout(Duration::from_millis(200), router.closed()).await.unwrap_or(Fault::Closed("it exited".into())),
        }
    }

    /// Ends the session or the process. Gives the best account of `fault`, and the last of stderr.
    pub(super) async fn close(self, fault: Fault) -> (Fault, Vec<String>) {
        let Self {
            connection,
            process,
            tasks,
        } = self;
        if let Wire::Http(endpoint) = &connection.wire {
            if !connection.router.is_closed() {
                let _ = timeout(
                    Duration::from_secs(1),
                    endpoint.end_session(version_header(&connection)),
                )
                .await;
            }
            connection.router.retire(fault.clone());
        } else {
            connection.router.close(fault.clone());
        }
        let Some((process, stdin)) = process else {
            return (fault, Vec::new());
        };
        let ended_first = matches!(fault, Fault::Closed(_));
        drop(stdin);
        let (status, stderr) = process.end().await;
        drop(tasks);
        match status.filter(|_| ended_first) {
            Some(status) => (Fault::Closed(format!("it ended ({status})")), stderr),
            None => (fault, stderr),
        }
    }
}

fn endpoint(upstream: &Upstream, url: &str) -> Result<Endpoint, Fault> {
    let limit = upstream.settings.limits.message_bytes;
    let endpoint = Endpoint::new(&upstream.server, url, limit)?;
    #[cfg(feature = "oauth")]
    let endpoint = endpoint.with_login(upstream.login.clone());
    Ok(endpoint)
}

pub(super) fn version_header(connection: &Connection) -> HeaderMap {
    connection
        .revision
        .get()
        .map(|revision| (headers::VERSION, headers::encode(revision)))
        .into_iter()
        .collect()
}

pub(super) async fn read_events(connection: &Arc<Connection>, events: Events) -> Result<(), Fault> {
    let mut events = events.err_into::<Fault>();
    while let Some(event) = events.next().await {
        connection.receive(event?.data.as_bytes(), None);
    }
    Ok(())
}

async fn read_stdout(connection: Arc<Connection>, stdout: ChildStdout, limit: usize) {
    let mut lines = Lines::new(stdout, limit);
    let fault = loop {
        match lines.next().await {
            Ok(Some(Line::Whole(line))) => drop(connection.receive(&line, None)),
            // Nothing says whose reply it was, so every caller is told.
            Ok(Some(Line::TooLong)) => {
                break Fault::Invalid(exceeded(
                    "a message from it",
                    limit,
                    "bytes",
                    "messageBytes",
                ));
            }
            Ok(None) | Err(_) => break Fault::Closed("it ended, or closed its stdout".into()),
        }
    };
    connection.router.close(fault);
}
