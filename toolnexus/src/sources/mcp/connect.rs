//! Opens a transport, finds out which revision the server speaks, and closes it again.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt as _, TryStreamExt as _};
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::ChildStdout;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::connection::{CLIENT_INFO, Connection, Wire};
use super::http::{Endpoint, Events};
use super::upstream::Upstream;
use super::{Fault, Remote, Transport};
use crate::support::jsonrpc;
use crate::support::limits::exceeded;
use crate::support::messages::quoted;
use crate::support::net::lines::{Line, Lines, write_lines};
use crate::support::process::Process;
use crate::tool::Capabilities;
use crate::wire::mcp::{LATEST_LEGACY, MODERN, UNSUPPORTED_VERSION, headers, known_revision};

/// How long the probe is alone. An old server may ignore it, and a slow one looks just the same.
const PROBE_HEAD_START: Duration = Duration::from_secs(2);
/// How long the first call waits for the stream on which a server speaks unasked.
const STREAM_WAIT: Duration = Duration::from_secs(1);
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);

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

/// What a server says about itself.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Greeting {
    supported_versions: Vec<String>,
    protocol_version: String,
    pub(super) capabilities: Value,
    pub(super) instructions: Option<String>,
}

/// A connection with the process and the tasks behind it.
pub(super) struct Open {
    pub(super) connection: Arc<Connection>,
    pub(super) process: Option<(Process, mpsc::Sender<String>)>,
    tasks: JoinSet<()>,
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
                let mut endpoint = Endpoint::new(upstream, url)?;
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
            Transport::Remote(url, _) => (
                connect(Wire::Http(Endpoint::new(upstream, url)?.into())),
                None,
            ),
        };
        Ok(Self {
            connection,
            process,
            tasks,
        })
    }

    pub(super) async fn greet(
        &self,
        opening: Opening,
        capabilities: Capabilities,
    ) -> Result<Greeting, Fault> {
        let connection = &self.connection;
        if opening != Opening::Probe || matches!(connection.wire, Wire::Sse(_)) {
            return initialize(connection, capabilities).await;
        }
        let discover = async || {
            connection
                .request::<Greeting>("server/discover", json!({}))
                .await
        };
        let mut probe = pin!(async {
            match discover().await {
                // It refuses the revision and also lists it, as can happen while its replicas are
                // being replaced.
                Err(Fault::Rpc(error))
                    if error.code == UNSUPPORTED_VERSION
                        && error
                            .data
                            .as_ref()
                            .is_some_and(|data| data["supported"].to_string().contains(MODERN)) =>
                {
                    discover().await
                }
                probed => probed,
            }
        });
        let probed = match timeout(PROBE_HEAD_START, &mut probe).await {
            Ok(probed) => probed,
            // With both under way, a server that accepts the handshake is treated as legacy.
            Err(_) => match initialize(connection, capabilities).await {
                Err(Fault::Rpc(refusal)) => {
                    return modern(connection, probe.await.ok()).ok_or(Fault::Rpc(refusal));
                }
                greeted => return greeted,
            },
        };
        match probed {
            Err(fault @ Fault::Closed(_)) => Err(fault),
            #[cfg(feature = "oauth")]
            Err(fault @ Fault::Login(_)) => Err(fault),
            other => match modern(connection, other.ok()) {
                Some(greeting) => Ok(greeting),
                None => initialize(connection, capabilities).await,
            },
        }
    }

    /// Keeps hearing what the server says unasked: changes to its lists, and to the resources that
    /// are `followed`.
    pub(super) async fn listen(&mut self, greeting: &Greeting, followed: Followed) {
        let (connection, capabilities) = (self.connection.clone(), &greeting.capabilities);
        let subscribes = capabilities["resources"]["subscribe"] == true;
        if connection.is_modern() {
            let changing = ["tools", "prompts", "resources"]
                .into_iter()
                .filter(|name| capabilities[name]["listChanged"] == true);
            let filter: serde_json::Map<_, _> = changing
                .map(|name| (format!("{name}ListChanged"), true.into()))
                .collect();
            if subscribes || !filter.is_empty() {
                self.tasks
                    .spawn(subscribe(connection, filter.into(), subscribes, followed));
            }
            return;
        }
        if subscribes {
            self.tasks
                .spawn(subscribe_one_by_one(connection.clone(), followed));
        }
        if capabilities["logging"].is_object() {
            // Each caller has a level of their own, so the server must hold nothing back.
            connection.send_soon(jsonrpc::request(
                &"log-level".into(),
                "logging/setLevel",
                &json!({ "level": "debug" }),
            ));
        }
        let (opening, opened) = oneshot::channel::<()>();
        self.tasks.spawn(async move {
            let (Wire::Http(endpoint), mut opening) = (&connection.wire, Some(opening)) else {
                return;
            };
            loop {
                let listening = endpoint.listen(version_header(&connection)).await;
                opening.take();
                match listening {
                    Ok(events) => drop(read_events(&connection, events).await),
                    Err(fault) if may_pass(&fault) => tokio::time::sleep(REFUSAL_PAUSE).await,
                    // The server offers no such stream.
                    Err(_) => return,
                }
                catch_up(&connection).await;
            }
        });
        // Some servers put a call's questions on this stream, and drop them while it is not open.
        let _ = timeout(STREAM_WAIT, opened).await;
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

fn modern(connection: &Connection, discovered: Option<Greeting>) -> Option<Greeting> {
    let greeting = discovered.filter(|greeting| {
        greeting
            .supported_versions
            .iter()
            .any(|version| version == MODERN)
    })?;
    connection.revision.get_or_init(|| MODERN);
    Some(greeting)
}

async fn initialize(
    connection: &Arc<Connection>,
    capabilities: Capabilities,
) -> Result<Greeting, Fault> {
    let params = json!({ "protocolVersion": LATEST_LEGACY, "capabilities": capabilities, "clientInfo": CLIENT_INFO });
    let greeting: Greeting = connection.request("initialize", params).await?;
    let revision =
        known_revision(&greeting.protocol_version).filter(|revision| *revision != MODERN);
    let unknown = || {
        Fault::Invalid(format!(
            "it speaks the unknown revision {}",
            quoted(&greeting.protocol_version)
        ))
    };
    let revision = revision.ok_or_else(unknown)?;
    connection.revision.get_or_init(|| revision);
    connection
        .send(
            jsonrpc::notification("notifications/initialized", &json!({})),
            HeaderMap::new(),
        )
        .await?;
    Ok(greeting)
}

fn version_header(connection: &Connection) -> HeaderMap {
    connection
        .revision
        .get()
        .map(|revision| (headers::VERSION, headers::encode(revision)))
        .into_iter()
        .collect()
}

type Followed = watch::Receiver<BTreeMap<String, usize>>;

/// As when a server restarts behind a proxy.
fn may_pass(fault: &Fault) -> bool {
    matches!(fault, Fault::Status(status, _) if matches!(status.as_u16(), 408 | 429 | 502..=504))
}

/// A change while the stream was down went unheard, and so would a dead server.
async fn catch_up(connection: &Connection) {
    tokio::time::sleep(Duration::from_secs(1)).await;
    connection.router.lists_changed.notify_one();
}

async fn subscribe(
    connection: Arc<Connection>,
    mut filter: Value,
    subscribes: bool,
    mut followed: Followed,
) {
    loop {
        if subscribes {
            filter["resourceSubscriptions"] =
                followed.borrow_and_update().keys().cloned().collect();
        }
        tokio::select! {
                    Ok(()) = followed.changed(), if subscribes => connection.router.lists_changed.notify_one(),
                    ended = connection.request::<Value>("subscriptions/listen", json!({ "notifications": filter })) => match ended {
                        Ok(_) | Err(Fault::Invalid(_)) => catch_up(&connection).await,
                        Err(fault) if may_pass(&fault) => { tokio::time::sleep(REFUSAL_PAUSE).await; catch_up(&connection).await; }
        // The server offers no such stream.
                        Err(_) => return,
                    },
                }
    }
}

async fn subscribe_one_by_one(connection: Arc<Connection>, mut followed: Followed) {
    let mut known = BTreeSet::new();
    loop {
        let wanted: BTreeSet<_> = followed.borrow_and_update().keys().cloned().collect();
        for uri in wanted
            .symmetric_difference(&known)
            .cloned()
            .collect::<Vec<_>>()
        {
            let method = if wanted.contains(&uri) {
                "resources/subscribe"
            } else {
                "resources/unsubscribe"
            };
            let _ = timeout(
                Duration::from_secs(10),
                connection.request::<Value>(method, json!({ "uri": uri })),
            )
            .await;
        }
        known = wanted;
        if followed.changed().await.is_err() {
            return;
        }
    }
}

async fn read_events(connection: &Arc<Connection>, events: Events) -> Result<(), Fault> {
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
