//! A conversation as a value.

use super::store::Key;
use super::{Client, Message, Pending, Run};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::ids::new_id;
use crate::tool::Answer;
use crate::toolkit::Toolkit;

/// A client, a toolkit and a conversation id together, from [`Client::conversation`].
#[derive(Debug, Clone)]
pub struct Conversation {
    client: Client,
    toolkit: Toolkit,
    id: String,
}

impl Client {
    /// A new conversation, as a value.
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

    /// Its id in the client's store.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The next turn. Await it, or choose options on it first.
    pub fn send(&self, prompt: impl Into<Message>) -> Run<'static> {
        self.client
            .ask(self.id(), prompt, &self.toolkit)
            .in_scope(Scope::default())
    }

    /// Goes on with a turn that is pending.
    pub fn resume(&self, pending: Pending, answer: Answer) -> Run<'static> {
        self.client.resume(pending, answer, &self.toolkit)
    }

    /// The transcript so far.
    pub async fn messages(&self) -> Result<Vec<Message>, StoreError> {
        self.client.messages(&self.id).await
    }

    /// Forgets the transcript, once a turn under way has ended.
    pub async fn reset(&self) -> Result<(), StoreError> {
        self.client
            .conversations
            .hold(Key {
                scope: Scope::default(),
                id: self.id.clone(),
            })
            .await?
            .save(&[])
            .await
    }
}
