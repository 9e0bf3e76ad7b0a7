//! A handle to one conversation, for callers that do not want to manage its id.

use super::store::Key;
use super::{Client, Message, Pending, Run};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::ids::new_id;
use crate::tool::Answer;
use crate::toolkit::Toolkit;

/// A handle to one conversation: a client, a toolkit and a conversation id.
///
/// Create one with [`Client::conversation`]. Clones refer to the same conversation.
#[derive(Debug, Clone)]
pub struct Conversation {
    client: Client,
    toolkit: Toolkit,
    id: String,
}

impl Client {
    /// Starts a conversation with a new id, in which the model can use `toolkit`.
    pub fn conversation(&self, toolkit: &Toolkit) -> Conversation {
        Conversation::new(self.clone(), toolkit.clone())
    }
}

impl Conversation {
    pub(super) fn new(client: Client, toolkit: Toolkit) -> Self {
        Self {
            client,
            toolkit,
            id: new_id(),
        }
    }

    /// The conversation's id in the client's store.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Creates a run that adds `prompt` to the conversation. Await the run, or set options on it
    /// first.
    pub fn send(&self, prompt: impl Into<Message>) -> Run<'static> {
        self.client
            .ask(self.id(), prompt, &self.toolkit)
            .in_scope(Scope::default())
    }

    /// Creates a run that continues a pending one with a person's answer.
    pub fn resume(&self, pending: Pending, answer: Answer) -> Run<'static> {
        self.client.resume(pending, answer, &self.toolkit)
    }

    /// Loads the transcript so far.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    pub async fn messages(&self) -> Result<Vec<Message>, StoreError> {
        self.client.messages(&self.id).await
    }

    /// Deletes the transcript. If a run is in progress, waits for it to stop first.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be locked or written.
    pub async fn reset(&self) -> Result<(), StoreError> {
        let key = Key {
            scope: Scope::default(),
            id: self.id.clone(),
        };
        let conversation = self.client.conversations.lock(key, || {}).await?;
        conversation.save(&[]).await
    }
}
