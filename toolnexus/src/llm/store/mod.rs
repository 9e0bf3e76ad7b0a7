//! Where conversations are kept, and the lock that lets one run at a time add to each.

mod locks;
mod memory;

use std::sync::Arc;

use async_trait::async_trait;
pub(crate) use locks::Conversations;
pub(super) use locks::Held;
pub use memory::MemoryConversations;
use serde::{Deserialize, Serialize};

use super::Message;
use crate::auth::Scope;
use crate::support::error::StoreError;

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
