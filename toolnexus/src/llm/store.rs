//! Where conversations are kept, and the lock that lets one run at a time add to each.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use super::Message;
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::heap_size::heap_size;
use crate::support::limits::{Limits, millis};
use crate::support::lru::Lru;

/// Storage for transcripts. The same id in two scopes is two conversations.
///
/// Keep each message as serde writes it. Beside its role and parts it has a tag, by which the run
/// that added it finds it again after a wait or a crash.
#[async_trait]
pub trait ConversationStore: Send + Sync + 'static {
    /// The transcript, which is empty for an unknown id.
    async fn load(&self, scope: &Scope, id: &str) -> Result<Vec<Message>, StoreError>;

    /// Replaces the transcript. Saving an empty one forgets the conversation.
    async fn save(&self, scope: &Scope, id: &str, messages: &[Message]) -> Result<(), StoreError>;

    /// Replaces the transcript with `messages`, of which the first `kept` are as the store has
    /// them.
    ///
    /// A run calls this after each reply and each result. Write only the rest, and a long
    /// conversation costs no more for each turn than a short one. The default saves the whole.
    async fn update(
        &self,
        scope: &Scope,
        id: &str,
        messages: &[Message],
        kept: usize,
    ) -> Result<(), StoreError> {
        let _ = kept;
        self.save(scope, id, messages).await
    }

    /// For a store that several processes share: waits until no other is adding to the
    /// conversation.
    ///
    /// The run then loads and saves through what this gives, and drops that at its end. Runs within
    /// one process take turns anyway, so the default does nothing.
    async fn lock(
        &self,
        scope: &Scope,
        id: &str,
    ) -> Result<Option<Box<dyn ConversationStore>>, StoreError> {
        let _ = (scope, id);
        Ok(None)
    }
}

#[async_trait]
impl<T: ConversationStore + ?Sized> ConversationStore for Arc<T> {
    async fn load(&self, scope: &Scope, id: &str) -> Result<Vec<Message>, StoreError> {
        (**self).load(scope, id).await
    }

    async fn save(&self, scope: &Scope, id: &str, messages: &[Message]) -> Result<(), StoreError> {
        (**self).save(scope, id, messages).await
    }

    async fn update(
        &self,
        scope: &Scope,
        id: &str,
        messages: &[Message],
        kept: usize,
    ) -> Result<(), StoreError> {
        (**self).update(scope, id, messages, kept).await
    }

    async fn lock(
        &self,
        scope: &Scope,
        id: &str,
    ) -> Result<Option<Box<dyn ConversationStore>>, StoreError> {
        (**self).lock(scope, id).await
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Key {
    pub(super) scope: Scope,
    pub(super) id: String,
}

/// The default store. It forgets the least recently used conversations once `stored_items`, a
/// quarter of `stored_bytes` or `retention_ms` of the [`Limits`] is reached.
pub struct MemoryConversations(Mutex<Lru<Key, Vec<SizedMessage>>>);

/// A message with about the memory that it takes.
type SizedMessage = (Message, usize);

impl MemoryConversations {
    /// An empty store with these limits.
    pub fn new(limits: &Limits) -> Self {
        Self(Mutex::new(Lru::new(
            limits.stored_items,
            limits.stored_bytes / 4,
            millis(limits.retention_ms),
        )))
    }
}

impl Default for MemoryConversations {
    fn default() -> Self {
        Self::new(&Limits::default())
    }
}

impl std::fmt::Debug for MemoryConversations {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MemoryConversations")
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl ConversationStore for MemoryConversations {
    async fn load(&self, scope: &Scope, id: &str) -> Result<Vec<Message>, StoreError> {
        let mut conversations = self.0.lock();
        let Some(stored) = conversations.get(&Key {
            scope: scope.clone(),
            id: id.into(),
        }) else {
            return Ok(Vec::new());
        };
        Ok(stored.iter().map(|(message, _)| message.clone()).collect())
    }

    async fn save(&self, scope: &Scope, id: &str, messages: &[Message]) -> Result<(), StoreError> {
        self.update(scope, id, messages, 0).await
    }

    async fn update(
        &self,
        scope: &Scope,
        id: &str,
        messages: &[Message],
        kept: usize,
    ) -> Result<(), StoreError> {
        let key = Key {
            scope: scope.clone(),
            id: id.into(),
        };
        let mut conversations = self.0.lock();
        // If the conversation has been forgotten meanwhile, all of it is written.
        let mut stored = conversations.take(&key).unwrap_or_default();
        stored.truncate(kept.min(messages.len()));
        stored.extend(
            messages[stored.len()..]
                .iter()
                .map(|message| (message.clone(), heap_size(message))),
        );
        if !stored.is_empty() {
            let weight = heap_size(&key) + stored.iter().map(|(_, weight)| weight).sum::<usize>();
            conversations.insert(key, stored, weight);
        }
        Ok(())
    }
}

/// A store with a lock for each conversation in use.
pub(crate) struct Conversations {
    pub(super) store: Box<dyn ConversationStore>,
    /// Each lock, with the number of runs that hold it or wait for it.
    locks: Mutex<HashMap<Key, (Lock, usize)>>,
}

type Lock = Arc<tokio::sync::Mutex<()>>;

/// The sole right to change one conversation.
pub(super) struct Held {
    conversations: Arc<Conversations>,
    key: Key,
    locked: Option<Box<dyn ConversationStore>>,
    guard: Option<OwnedMutexGuard<()>>,
}

impl Conversations {
    pub(crate) fn new(store: impl ConversationStore) -> Arc<Self> {
        Arc::new(Self {
            store: Box::new(store),
            locks: Mutex::default(),
        })
    }

    pub(super) async fn hold(self: &Arc<Self>, key: Key) -> Result<Held, StoreError> {
        let lock = {
            let mut locks = self.locks.lock();
            let (lock, users) = locks.entry(key.clone()).or_default();
            *users += 1;
            lock.clone()
        };
        // Made before the wait, so that a run that gives up waiting is counted out too.
        let mut held = Held {
            conversations: self.clone(),
            key,
            locked: None,
            guard: None,
        };
        held.guard = Some(lock.lock_owned().await);
        held.locked = self.store.lock(&held.key.scope, &held.key.id).await?;
        Ok(held)
    }
}

impl Held {
    fn store(&self) -> &dyn ConversationStore {
        self.locked.as_deref().unwrap_or(&*self.conversations.store)
    }

    pub(super) async fn load(&self) -> Result<Vec<Message>, StoreError> {
        self.store().load(&self.key.scope, &self.key.id).await
    }

    pub(super) async fn save(&self, messages: &[Message]) -> Result<(), StoreError> {
        self.store()
            .save(&self.key.scope, &self.key.id, messages)
            .await
    }

    pub(super) async fn update(&self, messages: &[Message], kept: usize) -> Result<(), StoreError> {
        self.store()
            .update(&self.key.scope, &self.key.id, messages, kept)
            .await
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut locks = self.conversations.locks.lock();
        match locks.get_mut(&self.key) {
            Some((_, users)) if *users > 1 => *users -= 1,
            _ => drop(locks.remove(&self.key)),
        }
    }
}
