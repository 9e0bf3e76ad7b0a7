//! The default store, which keeps conversations in memory.

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{ConversationStore, Key};
use crate::auth::Scope;
use crate::llm::Message;
use crate::support::error::StoreError;
use crate::support::heap_size::heap_size;
use crate::support::limits::{Limits, Stored, millis};
use crate::support::lru::Lru;
use crate::support::memory;

/// The default [`ConversationStore`], which keeps conversations in the memory of this process.
///
/// It evicts the least recently used conversations once it reaches `stored_items` or a quarter of
/// `stored_bytes` of its [`Limits`], and expires conversations after `retention_ms`.
pub struct MemoryConversations(Mutex<Lru<Key, Vec<SizedMessage>>>);

struct SizedMessage {
    message: Message,
    /// An estimate of the memory that the message takes, in bytes.
    size: usize,
}

impl MemoryConversations {
    /// Creates an empty store with these limits.
    pub fn new(limits: &Limits) -> Self {
        Self(Mutex::new(Lru::new(
            limits.stored_items,
            limits.stored(Stored::Conversations),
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
        let key = Key {
            scope: scope.clone(),
            id: id.into(),
        };
        let mut conversations = self.0.lock();
        let Some(stored) = conversations.get(&key) else {
            return Ok(Vec::new());
        };
        let bytes = stored.iter().map(|sized| sized.size).sum();
        memory::hold_stored(memory::for_text(bytes)).map_err(StoreError::no_room)?;
        Ok(stored.iter().map(|sized| sized.message.clone()).collect())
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

        // If the conversation has been evicted in the meantime, all of it is written.
        let mut stored = conversations.take(&key).unwrap_or_default();
        stored.truncate(kept.min(messages.len()));
        let added = &messages[stored.len()..];
        stored.extend(added.iter().map(|message| SizedMessage {
            message: message.clone(),
            size: heap_size(message),
        }));

        if !stored.is_empty() {
            let size = heap_size(&key) + stored.iter().map(|sized| sized.size).sum::<usize>();
            conversations.insert_for(scope.account_name(), key, stored, size);
        }
        Ok(())
    }
}
