//! Negotiates the protocol revision with a server.
//!
//! A modern server answers `server/discover`, and a legacy one answers `initialize`. Nothing says
//! beforehand which kind a server is, so the client probes with the first and falls back to the
//! second.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::connect::ConnectMode;
use super::connection::{Channel, Connection};
use super::fault::Fault;
use super::request::CLIENT_INFO;
use crate::support::jsonrpc::{self, RpcError};
use crate::support::messages::quoted;
use crate::tool::Capabilities;
use crate::wire::mcp::{Revision, UNSUPPORTED_VERSION};

/// How long the probe may go unanswered before `initialize` is sent as well. A legacy server may
/// ignore the probe, which looks the same as a modern server that is slow.
const PROBE_HEAD_START: Duration = Duration::from_secs(2);

/// What a server says about itself, in its result for `server/discover` or `initialize`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Greeting {
    /// Set by `server/discover`.
    supported_versions: Vec<String>,
    /// Set by `initialize`.
    protocol_version: String,
    pub(super) capabilities: Value,
    pub(super) instructions: Option<String>,
}

/// Performs the handshake, and sets the connection's revision.
pub(super) async fn handshake(
    connection: &Arc<Connection>,
    mode: ConnectMode,
    capabilities: Capabilities,
) -> Result<Greeting, Fault> {
    if mode != ConnectMode::Probe || matches!(connection.channel, Channel::Sse(_)) {
        return initialize(connection, capabilities).await;
    }

    let mut probe = pin!(discover(connection));
    let Ok(probe_result) = timeout(PROBE_HEAD_START, &mut probe).await else {
        // With both requests pending, a server that accepts `initialize` is treated as legacy.
        return match initialize(connection, capabilities).await {
            Err(Fault::Rpc(refusal)) => match probe.await {
                Ok(greeting) if greeting.supports_modern() => Ok(use_modern(connection, greeting)),
                _ => Err(Fault::Rpc(refusal)),
            },
            result => result,
        };
    };

    match probe_result {
        Ok(greeting) if greeting.supports_modern() => Ok(use_modern(connection, greeting)),
        Err(fault @ Fault::Closed(_)) => Err(fault),
        #[cfg(feature = "oauth")]
        Err(fault @ Fault::Login(_)) => Err(fault),
        _ => initialize(connection, capabilities).await,
    }
}

impl Greeting {
    fn supports_modern(&self) -> bool {
        self.supported_versions
            .iter()
            .any(|version| version == Revision::MODERN.as_str())
    }
}

fn use_modern(connection: &Connection, greeting: Greeting) -> Greeting {
    connection.revision.get_or_init(|| Revision::MODERN);
    greeting
}

async fn discover(connection: &Arc<Connection>) -> Result<Greeting, Fault> {
    let send = || connection.request("server/discover", json!({}));
    match send().await {
        Err(Fault::Rpc(error)) if refuses_but_lists_modern(&error) => send().await,
        result => result,
    }
}

/// Whether the server refuses the modern revision and also lists it as supported. That can happen
/// while its replicas are being replaced, so it is worth one retry.
fn refuses_but_lists_modern(error: &RpcError) -> bool {
    error.code == UNSUPPORTED_VERSION
        && error.data.as_ref().is_some_and(|data| {
            data["supported"]
                .to_string()
                .contains(Revision::MODERN.as_str())
        })
}

async fn initialize(
    connection: &Arc<Connection>,
    capabilities: Capabilities,
) -> Result<Greeting, Fault> {
    let params = json!({
        "protocolVersion": Revision::LATEST_LEGACY,
        "capabilities": capabilities,
        "clientInfo": CLIENT_INFO,
    });
    let greeting: Greeting = connection.request("initialize", params).await?;

    let version = &greeting.protocol_version;
    let Some(revision) = Revision::parse(version).filter(|revision| !revision.is_modern()) else {
        let cause = format!("it speaks the unknown revision {}", quoted(version));
        return Err(Fault::Invalid(cause));
    };
    connection.revision.get_or_init(|| revision);

    let initialized = jsonrpc::notification("notifications/initialized", &json!({}));
    connection.send(initialized, HeaderMap::new()).await?;
    Ok(greeting)
}
