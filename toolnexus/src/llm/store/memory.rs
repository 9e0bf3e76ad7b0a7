//! The default store, which keeps conversations in memory.

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{ConversationStore, Key};
use crate::auth::Scope;
use crate::llm::Message;
use crate::support::error::StoreError;
use crate::support::heap_size::heap_size;
use crate::support::limits::{Limits, millis};
use crate::support::lru::Lru;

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
