//! Opens a transport, and closes it again.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt as _;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::connection::{Channel, Connection};
use super::event_stream::Cursor;
use super::fault::Fault;
use super::http::{Endpoint, Events};
use super::stdout::read_stdout;
use super::upstream::Upstream;
use super::{Remote, Transport, sole_client};
use crate::support::memory::{self, Queued};
use crate::support::net::lines::write_lines;
use crate::support::process::{Probe, Process};

/// How many messages may wait to be written to a child's stdin.
const STDIN_QUEUE_LENGTH: usize = 1024;
/// How long a child's stdout is still read after the child has exited.
const STDOUT_GRACE: Duration = Duration::from_millis(200);
const END_SESSION_TIMEOUT: Duration = Duration::from_secs(1);

/// How to open a connection. The supervisor remembers the mode that worked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ConnectMode {
    /// Ask for the modern revision with `server/discover`, and fall back to `initialize`.
    Probe,
    /// Send only `initialize`. Some servers exit or hang on any other first message.
    Legacy,
    /// Send `initialize` over the HTTP+SSE transport.
    Sse,
}

/// Owns a connection, and the child process and background tasks behind it.
pub(super) struct OpenTransport {
    pub(super) connection: Arc<Connection>,
    pub(super) child: Option<Child>,
    pub(super) tasks: JoinSet<()>,
}

/// The process of a local server.
pub(super) struct Child {
    pub(super) process: Process,
    /// The connection has only a weak sender, so dropping this one closes the child's stdin.
    stdin: mpsc::Sender<Queued<String>>,
}

impl OpenTransport {
    pub(super) async fn new(upstream: &Upstream, mode: ConnectMode) -> Result<Self, Fault> {
        let server = &upstream.server;
        server.vars.refresh(server.templates()).await;
        server.verify().map_err(Fault::Invalid)?;
        match &upstream.server.transport {
            Transport::Stdio(command) => Self::stdio(upstream, command, mode),
            Transport::Remote(url, kind) if *kind == Remote::Sse || mode == ConnectMode::Sse => {
                Self::sse(upstream, url).await
            }
            Transport::Remote(url, _) => {
                let endpoint = new_endpoint(upstream, url)?;
                Ok(Self::over(Channel::Http(Arc::new(endpoint)), upstream))
            }
        }
    }

    fn over(channel: Channel, upstream: &Upstream) -> Self {
        let server = &upstream.server;
        let declares_apps = upstream.settings.capabilities.apps;
        let memory = &upstream.memory;
        let connection =
            Connection::new(channel, &server.name, &server.vars, memory, declares_apps);

        let mut tasks = JoinSet::new();
        if upstream.has_sole_client() {
            tasks.spawn(sole_client::relay(
                connection.clone(),
                upstream.sole_client.clone(),
            ));
        }
        Self {
            connection,
            child: None,
            tasks,
        }
    }

    fn stdio(upstream: &Upstream, command: &[String], mode: ConnectMode) -> Result<Self, Fault> {
        let server = &upstream.server;
        let launch = server.launch(command).map_err(Fault::Invalid)?;
        let probe = match mode {
            ConnectMode::Probe => Probe::Pending,
            ConnectMode::Legacy | ConnectMode::Sse => Probe::None,
        };
        let (process, stdin_pipe, stdout_pipe) =
            Process::spawn(launch, &server.name, &server.vars, probe).map_err(Fault::Invalid)?;

        let (stdin, lines) = mpsc::channel(STDIN_QUEUE_LENGTH);
        let mut transport = Self::over(Channel::Stdio(stdin.downgrade()), upstream);
        transport.child = Some(Child { process, stdin });

        let connection = transport.connection.clone();
        transport.tasks.spawn(async move {
            if write_lines(stdin_pipe, lines).await.is_err() {
                // A child that has exited may still have replies in its stdout.
                tokio::time::sleep(STDOUT_GRACE).await;
                connection
                    .router
                    .close(Fault::Closed("it closed its stdin".into()));
            }
        });
        let max_bytes = upstream.settings.limits.message_bytes;
        let reading = read_stdout(transport.connection.clone(), stdout_pipe, max_bytes);
        transport.tasks.spawn(upstream.memory.scope(None, reading));
        Ok(transport)
    }

    async fn sse(upstream: &Upstream, url: &str) -> Result<Self, Fault> {
        let mut endpoint = new_endpoint(upstream, url)?;
        let events = endpoint.open_sse().await?;
        let mut transport = Self::over(Channel::Sse(Arc::new(endpoint)), upstream);

        let connection = transport.connection.clone();
        transport.tasks.spawn(async move {
            let cause = match read_events(&connection, events, &mut Cursor::default()).await {
                Ok(()) => "it closed its event stream".into(),
                Err(fault) => fault.to_string(),
            };
            connection.router.close(Fault::Closed(cause));
        });
        Ok(transport)
    }

    /// Waits until the connection is lost, and returns why.
    pub(super) async fn lost(&mut self) -> Fault {
        let router = &self.connection.router;
        let Some(child) = &mut self.child else {
            return router.closed().await;
        };

        tokio::select! {
            fault = router.closed() => fault,
            _ = child.process.exited() => {
                // Its last replies may still be in the pipe. The wait is limited because a process
                // that it started can hold the pipe open.
                let closed = timeout(STDOUT_GRACE, router.closed()).await;
                closed.unwrap_or(Fault::Closed("it exited".into()))
            }
        }
    }

    /// Ends the session or the process.
    ///
    /// Returns `fault`, replaced by the exit status if the child ended first, and the last lines of
    /// the child's stderr.
    pub(super) async fn close(self, fault: Fault) -> (Fault, Vec<String>) {
        let Self {
            connection,
            child,
            tasks,
        } = self;

        if let Channel::Http(endpoint) = &connection.channel {
            if !connection.router.is_closed() {
                let ending = endpoint.end_session(connection.version_header());
                let _ = timeout(END_SESSION_TIMEOUT, ending).await;
            }
            connection.router.refuse_new_requests(fault.clone());
        } else {
            connection.router.close(fault.clone());
        }

        let Some(Child { process, stdin }) = child else {
            return (fault, Vec::new());
        };
        drop(stdin);
        let (ending, stderr) = process.end().await;
        drop(tasks);

        let child_ended_first = matches!(fault, Fault::Closed(_));
        if child_ended_first && let Some(ending) = ending {
            return (Fault::Closed(ending), stderr);
        }
        (fault, stderr)
    }
}

fn new_endpoint(upstream: &Upstream, url: &str) -> Result<Endpoint, Fault> {
    let max_message_bytes = upstream.settings.limits.message_bytes;
    let mut endpoint = Endpoint::new(&upstream.server, url, max_message_bytes)?;
    endpoint.caller_headers = upstream.owner.as_ref().map(|owner| owner.headers.clone());
    #[cfg(feature = "oauth")]
    endpoint.authorizer.clone_from(&upstream.authorizer);
    Ok(endpoint)
}

/// Passes each event to the connection as a message, until the stream ends.
pub(super) async fn read_events(
    connection: &Arc<Connection>,
    mut events: Events,
    cursor: &mut Cursor,
) -> Result<(), Fault> {
    let reading = async {
        while let Some(event) = events.next().await {
            if let Some(message) = cursor.read(event?) {
                connection.receive(message, None);
            }
            memory::release_all();
        }
        Ok(())
    };
    connection.memory.scope(None, reading).await
}
