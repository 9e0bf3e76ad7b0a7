//! The peers of a toolkit that are also served as agents.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Client, Error, Peer};
use crate::support::carried::Carried;
use crate::toolkit::PeerRegistry;

impl Carried for PeerRegistry {
    type Value = Arc<ServedPeers>;
}

/// The served peers, in the order in which they were added. Each counts until its source is
/// stopped, so the list follows whatever adds, replaces and removes sources.
#[derive(Default)]
pub(crate) struct ServedPeers(Mutex<Vec<Arc<ServedPeer>>>);

pub(crate) struct ServedPeer {
    /// The name of its source in the toolkit.
    pub(crate) name: String,
    /// Its path below `/a2a/`, which is not percent-encoded.
    pub(crate) path: String,
    pub(crate) timeout: Duration,
    /// It is `None` until the peer's card has been read.
    pub(super) client: watch::Sender<Option<Client>>,
    stopped: CancellationToken,
}

impl ServedPeers {
    /// Adds `peer` if it is to be served, until `stopped` is cancelled.
    pub(super) fn add(&self, peer: &Peer, stopped: CancellationToken) -> Option<Arc<ServedPeer>> {
        let served = Arc::new(ServedPeer {
            name: peer.name.clone(),
            path: peer.served_path.clone()?,
            timeout: peer.timeout,
            client: watch::Sender::new(None),
            stopped,
        });
        let mut peers = self.0.lock();
        peers.retain(|known| !known.stopped.is_cancelled());
        peers.push(served.clone());
        Some(served)
    }

    /// Returns all the peers, in the order in which they claim a path.
    ///
    /// That is by name, so that no reload hands a path to another peer. A source that is being
    /// replaced is there twice, and the old one serves until the new one has connected or failed.
    pub(crate) fn all(&self) -> Vec<Arc<ServedPeer>> {
        let mut peers = self.0.lock().clone();
        peers.retain(|peer| !peer.stopped.is_cancelled());
        peers.sort_by(|some, other| some.name.cmp(&other.name));
        peers
    }
}

impl ServedPeer {
    /// Returns the peer's client, unless its card has yet to be read or is no longer trusted.
    pub(crate) fn trusted_client(&self) -> Option<Client> {
        let client = self.client.borrow().clone()?;
        client.transport.cache.check_trusted().ok()?;
        Some(client)
    }

    /// Waits up to `limit` for the peer's card to be read, and returns its client.
    pub(crate) async fn connected(&self, limit: Duration) -> Result<Client, Error> {
        let mut client = self.client.subscribe();
        let _ = tokio::time::timeout(limit, client.wait_for(Option::is_some)).await;
        let client = client.borrow().clone();
        client.ok_or_else(|| Error::no_response("its card cannot be read"))
    }
}
