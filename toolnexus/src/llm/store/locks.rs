//! The locks that let one run at a time add to each conversation.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;

use super::{ConversationStore, Key};
use crate::llm::Message;
use crate::support::error::StoreError;
use crate::support::limits::Limits;
use crate::tool::PeerContexts;

/// A store does not say whether another process has a conversation, so a lock that takes longer
/// than this is taken to wait for one.
const STORE_LOCK_PATIENCE: Duration = Duration::from_millis(100);

/// A conversation store, with an in-process lock for each conversation that is in use.
pub(crate) struct Conversations {
    pub(in crate::llm) store: Box<dyn ConversationStore>,
    pub(in crate::llm) peer_contexts: Arc<PeerContexts>,
    locks: Mutex<HashMap<Key, LockEntry>>,
}

#[derive(Default)]
struct LockEntry {
    lock: Arc<tokio::sync::Mutex<()>>,
    /// The number of runs that hold the lock or wait for it. The last one removes the entry.
    users: usize,
}

/// Exclusive access to one conversation, until this is dropped.
pub(in crate::llm) struct LockedConversation {
    conversations: Arc<Conversations>,
    key: Key,
    /// The store's own lock, if it has one, which excludes other processes.
    store_guard: Option<Box<dyn ConversationStore>>,
    /// The lock that excludes other runs of this process.
    local_guard: Option<OwnedMutexGuard<()>>,
}

impl Conversations {
    pub(crate) fn new(store: impl ConversationStore) -> Arc<Self> {
        Arc::new(Self {
            peer_contexts: PeerContexts::new(store.peer_contexts(), &Limits::default()),
            store: Box::new(store),
            locks: Mutex::default(),
        })
    }

    /// Waits for exclusive access to a conversation, first in this process and then in the store.
    ///
    /// It calls `on_wait` if another run has the conversation.
    pub(in crate::llm) async fn lock(
        self: &Arc<Self>,
        key: Key,
        on_wait: impl Fn(),
    ) -> Result<LockedConversation, StoreError> {
        let lock = {
            let mut locks = self.locks.lock();
            let entry = locks.entry(key.clone()).or_default();
            entry.users += 1;
            entry.lock.clone()
        };

        // This is created before the wait, so that its `Drop` also decrements `users` for a run
        // that is cancelled while it waits.
        let mut locked = LockedConversation {
            conversations: self.clone(),
            key,
            store_guard: None,
            local_guard: None,
        };
        locked.local_guard = lock.clone().try_lock_owned().ok();
        if locked.local_guard.is_none() {
            on_wait();
            locked.local_guard = Some(lock.lock_owned().await);
        }

        let mut locking = self.store.lock(&locked.key.scope, &locked.key.id);
        let store_guard = match timeout(STORE_LOCK_PATIENCE, &mut locking).await {
            Ok(guard) => guard?,
            Err(_) => {
                on_wait();
                (&mut locking).await?
            }
        };
        drop(locking);
        locked.store_guard = store_guard;
        Ok(locked)
    }
}

impl LockedConversation {
    fn store(&self) -> &dyn ConversationStore {
        self.store_guard
            .as_deref()
            .unwrap_or(&*self.conversations.store)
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

impl Drop for LockedConversation {
    fn drop(&mut self) {
        let mut locks = self.conversations.locks.lock();
        if let Some(entry) = locks.get_mut(&self.key)
            && entry.users > 1
        {
            entry.users -= 1;
        } else {
            locks.remove(&self.key);
        }
    }
}
