//! The conversation that a call is part of, and the contexts that it has with A2A peers.
//!
//! A peer keeps a conversation under a `contextId` of its own choosing. Each of our conversations
//! remembers that id for each peer, so that its next call continues where the last one ended. The
//! ids are filed under the caller too, since all callers reach a peer as the same client.
#![cfg_attr(
    not(feature = "client"),
    allow(dead_code, reason = "only peers have contexts")
)]

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::journal::Journal;
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::limits::{Limits, Stored, millis};
use crate::support::lru::Lru;
use crate::support::values::ValueStore;

const KEY_HASH_BYTES: usize = 16;
/// A longer id from a peer is not kept, so that no peer can fill the store.
const MAX_ID_BYTES: usize = 1024;
/// How often a write is tried while calls to other peers keep changing the same conversation.
const MAX_SWAPS: usize = 16;
/// The ids in memory may take this part of what the conversations themselves may take.
const BYTES_DIVISOR: usize = 16;

/// The ids that one conversation has been given, each under the key of its peer.
type Ids = BTreeMap<String, String>;

/// Where the ids of many conversations are kept.
pub(crate) enum PeerContexts {
    Stored(Arc<dyn ValueStore>, Duration),
    Memory(Mutex<Lru<String, Ids>>),
}

impl PeerContexts {
    /// Keeps the ids in `values`, or else in memory, for as long as a conversation is kept there.
    pub(crate) fn new(values: Option<Arc<dyn ValueStore>>, limits: &Limits) -> Arc<Self> {
        Arc::new(match values {
            Some(values) => Self::Stored(values, millis(limits.store_retention_ms)),
            None => Self::Memory(Mutex::new(Lru::new(
                // A relayed task has an entry, and so has its conversation.
                limits.stored_items.saturating_mul(2),
                limits.stored(Stored::Conversations) / BYTES_DIVISOR,
                millis(limits.retention_ms),
            ))),
        })
    }

    pub(crate) fn is_stored(&self) -> bool {
        matches!(self, Self::Stored(..))
    }
}

/// One caller's conversation: an A2A context, a conversation or a run of the model loop, or an MCP
/// session.
#[derive(Clone)]
pub(crate) struct Conversation(Arc<Inner>);

struct Inner {
    contexts: Arc<PeerContexts>,
    scope: Scope,
    id: Id,
}

enum Id {
    Named(String),
    /// The id is derived from this journal, but only on demand, since that may add an entry to it.
    OfRun(Journal),
}

impl Conversation {
    pub(crate) fn named(contexts: Arc<PeerContexts>, scope: Scope, id: &str) -> Self {
        Self::new(contexts, scope, Id::Named(id.to_owned()))
    }

    /// Returns the conversation that consists of the one run of a model that has this `journal`.
    pub(crate) fn of_run(contexts: Arc<PeerContexts>, scope: Scope, journal: Journal) -> Self {
        Self::new(contexts, scope, Id::OfRun(journal))
    }

    /// Returns a new conversation, which is forgotten when its last clone is dropped.
    pub(crate) fn in_memory(scope: Scope) -> Self {
        let only_entry = Lru::new(1, usize::MAX, Duration::MAX);
        Self::named(Arc::new(PeerContexts::Memory(only_entry.into())), scope, "")
    }

    fn new(contexts: Arc<PeerContexts>, scope: Scope, id: Id) -> Self {
        Self(Arc::new(Inner {
            contexts,
            scope,
            id,
        }))
    }

    pub(crate) fn contexts(&self) -> &Arc<PeerContexts> {
        &self.0.contexts
    }

    fn key(&self) -> String {
        let id = match &self.0.id {
            Id::Named(id) => id,
            Id::OfRun(journal) => &journal.derive("conversation", KEY_HASH_BYTES),
        };
        let json = to_json(&(&self.0.scope, id));
        format!("peers/{}", fingerprint(&[json.as_bytes()], KEY_HASH_BYTES))
    }

    /// Returns the id that is kept under `peer`.
    pub(crate) async fn get(&self, peer: &str) -> Result<Option<String>, StoreError> {
        let key = self.key();
        Ok(match &*self.0.contexts {
            PeerContexts::Memory(all) => {
                all.lock().get(&key).and_then(|ids| ids.get(peer)).cloned()
            }
            PeerContexts::Stored(values, _) => decode(&values.get(&key).await?).remove(peer),
        })
    }

    /// Keeps `id` under `peer`. The call that was given the id has been made, so a failure is only
    /// logged.
    pub(crate) async fn remember(&self, peer: &str, id: &str) {
        if !id.is_empty()
            && id.len() <= MAX_ID_BYTES
            && let Err(error) = self.set(peer, id).await
        {
            tracing::warn!("the conversation with a peer will not continue: {error}");
        }
    }

    async fn set(&self, peer: &str, id: &str) -> Result<(), StoreError> {
        let key = self.key();
        let (values, lifetime) = match &*self.0.contexts {
            PeerContexts::Stored(values, lifetime) => (values, *lifetime),
            PeerContexts::Memory(all) => {
                let mut all = all.lock();
                let mut ids = all.take(&key).unwrap_or_default();
                ids.insert(peer.to_owned(), id.to_owned());
                let weight = key.len() + to_json(&ids).len();
                all.insert_for(self.0.scope.account_name(), key, ids, weight);
                return Ok(());
            }
        };

        for _ in 0..MAX_SWAPS {
            let old = values.get(&key).await?;
            let mut ids = decode(&old);
            ids.insert(peer.to_owned(), id.to_owned());
            let new = to_json(&ids);
            if values.swap(&key, old.as_deref(), &new, lifetime).await? {
                return Ok(());
            }
        }
        Err(StoreError::new("its entry keeps changing"))
    }

    /// Forgets all ids, so that each peer begins a new conversation.
    pub(crate) async fn forget(&self) -> Result<(), StoreError> {
        let key = self.key();
        match &*self.0.contexts {
            PeerContexts::Memory(all) => drop(all.lock().take(&key)),
            PeerContexts::Stored(values, _) => drop(values.delete(&key, None).await?),
        }
        Ok(())
    }
}

fn decode(value: &Option<String>) -> Ids {
    let ids = value.as_deref().map(serde_json::from_str);
    ids.and_then(Result::ok).unwrap_or_default()
}
