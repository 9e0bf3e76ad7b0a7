//! Keeps one server connected and its tools current, for as long as the toolkit lives.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::timeout;

use super::connect::{Greeting, Open, Opening};
use super::connection::Connection;
use super::tool::{Availability, RemoteTool, Upstream};
use super::{Fault, McpServer, Remote, Transport};
use crate::jsonrpc::METHOD_NOT_FOUND;
use crate::tool::Tool;
use crate::toolkit::{Connected, Link, Settings};

/// How long a child gets to answer the probe before it is started again without one.
const PROBE_LIMIT: Duration = Duration::from_secs(10);
const MAX_TOOLS: usize = 100_000;
/// The least time between two listings, however often the server announces a change.
const RELIST_PAUSE: Duration = Duration::from_millis(100);

struct Supervisor {
    upstream: Arc<Upstream>,
    availability: watch::Sender<Availability>,
    link: Link,
    /// The opening that last led to a connection.
    proven: Option<Opening>,
}

/// How one connection, or the attempt at one, ended.
struct Ended {
    fault: Fault,
    stderr: Vec<String>,
    was_up: bool,
}

pub(super) async fn supervise(server: McpServer, settings: Settings, link: Link) {
    let (availability, watching) = watch::channel(Availability::Down("it is starting".into()));
    let stop = link.stop();
    let mut supervisor =
        Supervisor { upstream: Upstream::new(server, settings, watching), availability, link, proven: None };
    loop {
        let ended = supervisor.connect().await;
        if stop.is_cancelled() {
            break;
        }
        // A session that expired is routine, and opening the next one is no failure.
        if !(ended.was_up && matches!(ended.fault, Fault::SessionExpired)) {
            let cause = supervisor.upstream.server.vars.redact(&ended.fault.to_string());
            supervisor.availability.send_replace(Availability::Down(cause.clone()));
            supervisor.link.failed(cause, ended.stderr);
        }
        if !supervisor.link.back_off().await {
            break;
        }
    }
    supervisor.availability.send_replace(Availability::Down("it was removed, or the toolkit was closed".into()));
}

impl Supervisor {
    /// Tries each way of opening that may suit the server, and serves the one that works until it ends.
    async fn connect(&mut self) -> Ended {
        let server = &self.upstream.server;
        let (limit, is_local) = (server.phase_timeout(), matches!(server.transport, Transport::Stdio(_)));
        let may_be_sse = matches!(server.transport, Transport::Remote(_, Remote::Http));
        if let Some(opening) = self.proven.take() {
            return self.attempt(opening, limit).await;
        }
        let first = self.attempt(Opening::Probe, if is_local { limit.min(PROBE_LIMIT) } else { limit }).await;
        match &first.fault {
            _ if first.was_up || self.link.stop().is_cancelled() => first,
            Fault::Closed(_) | Fault::Timeout(_) if is_local => match self.attempt(Opening::Legacy, limit).await {
                // It refuses the handshake, so it is modern, and was only slow to start.
                Ended { fault: Fault::Rpc(_), was_up: false, .. } => self.attempt(Opening::Probe, limit).await,
                second => second,
            },
            Fault::Status(status, _) if may_be_sse && matches!(status.as_u16(), 400 | 404 | 405) => {
                Some(self.attempt(Opening::Sse, limit).await).filter(|second| second.was_up).unwrap_or(first)
            }
            _ => first,
        }
    }

    async fn attempt(&mut self, opening: Opening, limit: Duration) -> Ended {
        let (upstream, stop) = (self.upstream.clone(), self.link.stop());
        let stopped = || Fault::Invalid("the toolkit was closed".into());
        let opened =
            stop.run_until_cancelled(within(limit, Open::new(&upstream.server, opening, &upstream.settings))).await;
        let mut open = match opened.unwrap_or_else(|| Err(stopped())) {
            Ok(open) => open,
            Err(fault) => return Ended { fault, stderr: Vec::new(), was_up: false },
        };
        let serving = async {
            let greeting = within(limit, open.greet(opening, upstream.settings.attended)).await?;
            open.listen(&greeting);
            self.publish(&open.connection, &greeting).await?;
            self.proven = Some(opening);
            let connection = open.connection.clone();
            tokio::select! {
                fault = open.lost() => Err(fault),
                never = self.follow_changes(&connection, &greeting) => Ok(never),
            }
        };
        let Err(fault) = stop.run_until_cancelled(serving).await.unwrap_or_else(|| Err(stopped()));
        let (fault, stderr) = open.close(fault).await;
        Ended { fault, stderr, was_up: self.proven.is_some() }
    }

    async fn follow_changes(&mut self, connection: &Arc<Connection>, greeting: &Greeting) -> std::convert::Infallible {
        loop {
            connection.router.tools_changed.notified().await;
            if let Err(fault) = self.publish(connection, greeting).await
                && !connection.router.is_closed()
            {
                let server = &self.upstream.server;
                tracing::warn!(
                    "the MCP server `{}` keeps its old tools: {}",
                    server.name,
                    server.vars.redact(&fault.to_string())
                );
            }
            tokio::time::sleep(RELIST_PAUSE).await;
        }
    }

    async fn publish(&mut self, connection: &Arc<Connection>, greeting: &Greeting) -> Result<(), Fault> {
        let tools = match within(self.upstream.server.phase_timeout(), self.list(connection)).await {
            // A server of resources or prompts alone.
            Err(Fault::Rpc(error))
                if error.code == METHOD_NOT_FOUND && greeting.capabilities.get("tools").is_none() =>
            {
                Vec::new()
            }
            listed => listed?,
        };
        self.availability.send_replace(Availability::Up(connection.clone()));
        let protocol = format!("MCP {}", connection.revision.get().copied().unwrap_or_default());
        self.link.connected(Connected { tools, protocol, instructions: greeting.instructions.clone() });
        Ok(())
    }

    async fn list(&self, connection: &Arc<Connection>) -> Result<Vec<Arc<dyn Tool>>, Fault> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            tools: Vec<Value>,
            next_cursor: Option<String>,
        }
        let (mut tools, mut cursors, mut params) = (Vec::new(), HashSet::new(), json!({}));
        let mut room = self.upstream.settings.limits.message_bytes;
        loop {
            let page: Page = connection.request("tools/list", params).await?;
            room = room
                .saturating_sub(crate::store::weigh(&page.tools) + page.next_cursor.as_ref().map_or(0, String::len));
            tools
                .extend(page.tools.into_iter().filter_map(|definition| RemoteTool::define(&self.upstream, definition)));
            let Some(cursor) = page.next_cursor.filter(|cursor| !cursor.is_empty()) else { return Ok(tools) };
            params = json!({ "cursor": cursor });
            if !cursors.insert(cursor) || room == 0 || cursors.len().max(tools.len()) > MAX_TOOLS {
                return Err(Fault::Invalid("its list of tools does not end".into()));
            }
        }
    }
}

async fn within<T>(limit: Duration, phase: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    timeout(limit, phase).await.unwrap_or(Err(Fault::Timeout(limit)))
}
