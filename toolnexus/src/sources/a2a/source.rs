//! Adds a peer to a toolkit, and keeps its tools in step with its card.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::cache::{Failure, Reading};
use super::served::ServedPeer;
use super::{Client, Error, Peer};
use crate::support::memory::Memory;
use crate::tool::{Source, Tool};
use crate::toolkit::{Connected, Link, Toolkit};

/// How often a card that is never fresh is read while no message is sent. Many web frameworks mark
/// every response so.
const IDLE_INTERVAL: Duration = Duration::from_secs(60);

/// Fetches a peer's card, and returns one tool for each of its skills.
///
/// Each tool is named `{card name}_{skill id}`, takes one string argument, `task`, and works
/// without a toolkit. A card that lists no skill gives the one tool `{card name}_ask`.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> Result<(), toolnexus::a2a::Error> {
/// let tools = toolnexus::agent_tools("http://127.0.0.1:9000/.well-known/agent-card.json").await?;
/// let result = tools[0].execute(toolnexus::json!({ "task": "Find Moby-Dick" })).await;
/// println!("{}", result.text());
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// Fails if the card cannot be fetched or used, as [`Client::connect`] does.
pub async fn agent_tools(peer: impl Into<Peer>) -> Result<Vec<Arc<dyn Tool>>, Error> {
    Ok(Client::connect(peer).await?.tools())
}

impl Toolkit {
    /// Adds an A2A peer, replacing any peer of the same name.
    ///
    /// Its card is fetched in the background, with retries until that succeeds, and again whenever
    /// it expires. Use [`ready`](Self::ready) to wait until the first attempt has ended.
    ///
    /// # Panics
    ///
    /// Panics if called outside a tokio runtime.
    pub fn add_peer(&self, peer: impl Into<Peer>) {
        let peer = Peer {
            message_bytes: self.settings().limits.message_bytes,
            ..peer.into()
        };
        for (header, template) in &peer.headers {
            peer.vars.note_secrets_in(header, template);
        }
        self.redact_secrets(&peer.vars.expanded);
        let name = peer.name.clone();
        let memory = self.memory().clone();
        let served_peers = self.served_peers().clone();
        // Its tools are named after its card, which has not been read yet.
        let prefix = String::new();
        self.attach(&name, Source::A2a, prefix, peer.enabled, move |link| {
            let stop = link.stop();
            let source = PeerSource {
                served: served_peers.add(&peer, stop.clone()),
                memory: memory.clone(),
                link,
            };
            let running = source.run(peer.clone());
            async move {
                stop.run_until_cancelled(running).await;
            }
        });
    }
}

/// The background task of a peer.
struct PeerSource {
    link: Link,
    memory: Memory,
    served: Option<Arc<ServedPeer>>,
}

impl PeerSource {
    async fn run(mut self, peer: Peer) {
        loop {
            match self.memory.scope(None, Client::connect(peer.clone())).await {
                Ok(client) => return self.follow_card(client).await,
                Err(error) => self.link.failed(error.to_string(), Vec::new(), None),
            }
            if !self.link.back_off().await {
                return;
            }
        }
    }

    /// Publishes each version of the card, whether this task or a call has read it.
    async fn follow_card(&mut self, client: Client) {
        let cache = &client.transport.cache;
        let mut readings = cache.latest.subscribe();
        let mut published: Option<Reading> = None;
        loop {
            let reading = readings.borrow_and_update().clone();
            let is_published = published.is_some_and(|published| {
                Arc::ptr_eq(&published.routes, &reading.routes)
                    && published.failure == reading.failure
            });
            if !is_published {
                self.publish(client.with_latest_card(), reading.failure.as_ref());
            }

            let Some(mut due) = reading.expires_at else {
                return;
            };
            if reading.document.lifetime == Some(Duration::ZERO) {
                due = Instant::now() + IDLE_INTERVAL;
            }
            published = Some(reading);
            let refreshing = async {
                tokio::time::sleep_until(due).await;
                self.memory.scope(None, cache.refresh(client.peer())).await;
                // If a call is reading the card already, that ends the wait.
                tokio::time::sleep(IDLE_INTERVAL).await;
            };
            tokio::select! {
                _ = readings.changed() => {}
                () = refreshing => {}
            }
        }
    }

    fn publish(&mut self, client: Client, failure: Option<&Failure>) {
        let skills = client.offered_skills();
        let skill_ids: Vec<_> = skills.iter().map(|skill| &skill.id).collect();
        let mut warnings = client.peer().skills.warnings(&skill_ids);
        warnings.extend(client.transport.extension_advice(client.card()));
        match failure {
            Some(Failure::Untrusted(error)) => {
                return self.link.failed(error.to_string(), Vec::new(), None);
            }
            Some(Failure::Unavailable(error)) => {
                warnings.push(format!("keeps its earlier card: {error}"));
            }
            None => {}
        }

        if let Some(served) = &self.served {
            served.client.send_replace(Some(client.clone()));
        }
        self.link.connected(Connected {
            warnings,
            tools: client.tools(),
            protocol: format!("A2A {} {}", client.dialect(), client.binding()),
            ..Connected::default()
        });
    }
}
