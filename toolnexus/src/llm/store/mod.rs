//! The trait through which conversations are stored, and its default implementation.

mod locks;
mod memory;

use std::sync::Arc;

use async_trait::async_trait;
pub(crate) use locks::Conversations;
pub(super) use locks::LockedConversation;
pub use memory::MemoryConversations;
use serde::{Deserialize, Serialize};

use super::Message;
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::values::ValueStore;

/// Stores the transcripts of conversations.
///
/// The default is [`MemoryConversations`]. Pass another store to
/// [`Client::store`](super::Client::store) or [`App::conversations`](crate::App::conversations).
/// With the `testing` feature, `testing::check_conversation_store` tests an implementation.
///
/// Only [`load`](Self::load) and [`save`](Self::save) are required. Implement
/// [`update`](Self::update) to avoid rewriting long transcripts, and [`lock`](Self::lock) if
/// several processes share the store.
///
/// # How a run uses the store
///
/// 1. It waits for other runs of this process to finish with the conversation, and calls `lock`.
/// 2. It calls `load` once.
/// 3. It calls `update` after each reply of the model and after each tool result, one call at a
///    time.
/// 4. It releases the lock when it ends, fails, is dropped or is suspended on a question. A
///    suspended run starts again from step 1 when it is resumed.
///
/// Calls for different conversations are concurrent. `load` is also called without the lock, by
/// [`Client::messages`](super::Client::messages) and by the replay of a run that has ended.
///
/// # Ownership
///
/// A conversation's key is its [`Scope`] together with its id. The scope names the caller, the
/// tenant and the agent that own the conversation, and the same id in two scopes is two
/// conversations. Nothing else keeps callers apart, so the key must contain the whole scope.
/// `Scope` implements `Serialize`, `Eq` and `Hash` for that purpose.
///
/// An id may come from a remote caller. Treat it as an arbitrary string, which like the text of a
/// message may contain NUL, and never use it unescaped in a path or a query.
///
/// # Format and versions
///
/// Store each [`Message`] whole, as a clone or as the JSON that serde writes, and return the
/// messages in the same order. Besides its role and its parts, a message has a private tag, by
/// which the run that added it finds it again after a suspension or a crash. `==` ignores that tag.
/// Messages without a tag, such as those of format version 1, are still read, but a run then has to
/// recognise its own by their content and their call ids.
///
/// A transcript has no version number, and a write is not a compare-and-swap: the last write wins.
/// Only the lock prevents lost updates.
///
/// # Atomicity
///
/// Each `save` and `update` must be atomic. A concurrent `load`, or one after a crash, must return
/// either the whole old transcript or the whole new one. That must hold too if the future is
/// dropped midway, which happens when the run is dropped. Once a write has returned `Ok`, every
/// later `load` in any process must see it.
///
/// A transcript is not append-only. A run stores a placeholder result for each call and replaces it
/// when the call ends, compaction replaces the oldest messages with a summary, and a resumed run
/// moves its messages after those that other runs have added in the meantime.
///
/// # Retention
///
/// Retention is up to the store. The loop deletes a conversation only by saving an empty
/// transcript, as [`Conversation::reset`](super::Conversation::reset) does. A store may expire
/// conversations by age or by size, but must delete each one whole. An expired conversation loads
/// as empty, and the next run on it starts a new transcript.
///
/// # Failures
///
/// The loop does not retry a store. An error from any method fails the run with
/// [`Failure::Store`](super::Failure::Store). If the tool calls of the current turn have not
/// started, they are not run. If they have, each first runs until it ends or waits.
#[async_trait]
pub trait ConversationStore: Send + Sync + 'static {
    /// Returns the transcript, oldest message first. It is empty for an unknown conversation.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be reached, or a stored message cannot be decoded. Never return an
    /// empty transcript in place of an error, because the run would then overwrite the stored one.
    async fn load(&self, scope: &Scope, id: &str) -> Result<Vec<Message>, StoreError>;

    /// Atomically replaces the transcript with `messages`, and creates the conversation if it is
    /// unknown. Saving an empty transcript deletes the conversation.
    ///
    /// # Errors
    ///
    /// Fails if the write could not be confirmed, or if this store came from [`lock`](Self::lock)
    /// and has lost its lock. The stored transcript must then be either the old one or the new one.
    async fn save(&self, scope: &Scope, id: &str, messages: &[Message]) -> Result<(), StoreError>;

    /// Atomically replaces the transcript with `messages`, whose first `kept` are already stored.
    ///
    /// The result must be the same as that of [`save`](Self::save), which the default calls. To
    /// make the cost of a turn independent of the length of the conversation, truncate the stored
    /// transcript to `kept` messages and append `messages[kept..]`. `kept` may be anything from
    /// zero to `messages.len()`, and is often less than the number of stored messages. If the
    /// conversation has expired since the run loaded it, write all of `messages`.
    ///
    /// # Errors
    ///
    /// Fails if the write could not be confirmed, or if this store came from [`lock`](Self::lock)
    /// and has lost its lock. The stored transcript must then be either the old one or the new one.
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

    /// Waits for exclusive access to a conversation among all processes that share the store.
    ///
    /// Runs within one process already take turns, so the default takes no lock and returns `None`.
    /// The run then loads and writes through `self`.
    ///
    /// A shared store returns a guard, which is itself a store. The run loads and writes through
    /// the guard, always with this `scope` and `id`, and never calls `lock` on it.
    ///
    /// - The conversation may not exist yet.
    /// - Dropping the guard must release the lock. The release may finish in the background.
    /// - A run holds the lock while it waits for the model and for tools, which can take minutes,
    ///   and its process may crash. Use a lease that the guard renews, or a lock that ends with its
    ///   connection.
    /// - Once the guard has lost the lock, its writes must fail, so that they cannot overwrite
    ///   those of the next holder.
    /// - This future is dropped if the run is cancelled while it waits. That must not leave the
    ///   conversation locked for longer than one lease.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be reached. A lock that another process holds is not an error:
    /// wait for it.
    async fn lock(
        &self,
        scope: &Scope,
        id: &str,
    ) -> Result<Option<Box<dyn ConversationStore>>, StoreError> {
        let _ = (scope, id);
        Ok(None)
    }

    /// Returns a store for the `contextId` that each conversation has with each A2A peer.
    ///
    /// The default is `None`. The ids are then kept with the app's tasks or in memory, so a peer
    /// may begin a new conversation after a restart.
    fn peer_contexts(&self) -> Option<Arc<dyn ValueStore>> {
        None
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

    fn peer_contexts(&self) -> Option<Arc<dyn ValueStore>> {
        (**self).peer_contexts()
    }
}

/// Identifies a conversation in a store.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Key {
    pub(super) scope: Scope,
    pub(super) id: String,
}
