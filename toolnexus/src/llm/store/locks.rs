//! The locks that let one run at a time add to each conversation.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::{ConversationStore, Key};
use crate::llm::Message;
use crate::support::error::StoreError;

/// A store with a lock for each conversation in use.
pub(crate) struct Conversations {
    pub(in crate::llm) store: Box<dyn ConversationStore>,
    /// Each lock, with the number of runs that hold it or wait for it.
    locks: Mutex<HashMap<Key, (Lock, usize)>>,
}

type Lock = Arc<tokio::sync::Mutex<()>>;

/// The sole right to change one conversation.
pub(in crate::llm) struct Held {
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

    pub(in crate::llm) async fn hold(self: &Arc<Self>, key: Key) -> Result<Held, StoreError> {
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

    pub(in crate::llm) async fn load(&self) -> Result<Vec<Message>, StoreError> {
        self.store().load(&self.key.scope, &self.key.id).await
    }

    pub(in crate::llm) async fn save(&self, messages: &[Message]) -> Result<(), StoreError> {
        self.store()
            .save(&self.key.scope, &self.key.id, messages)
            .await
    }

    pub(in crate::llm) async fn update(
        &self,
        messages: &[Message],
        kept: usize,
    ) -> Result<(), StoreError> {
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
