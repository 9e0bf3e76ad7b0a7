//! Finds out which revision a server speaks.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::connect::{Open, Opening};
use super::connection::{Connection, Wire};
use super::fault::Fault;
use super::request::CLIENT_INFO;
use crate::support::jsonrpc;
use crate::support::messages::quoted;
use crate::tool::Capabilities;
use crate::wire::mcp::{LATEST_LEGACY, MODERN, UNSUPPORTED_VERSION, known_revision};

/// How long the probe is alone. An old server may ignore it, and a slow one looks just the same.
const PROBE_HEAD_START: Duration = Duration::from_secs(2);

/// What a server says about itself.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Greeting {
    supported_versions: Vec<String>,
    protocol_version: String,
    pub(super) capabilities: Value,
    pub(super) instructions: Option<String>,
}

impl Open {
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
