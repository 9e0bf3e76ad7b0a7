//! Chooses what does an agent's tasks: its handler or the model loop.

use std::sync::Arc;

use super::Agent;
use super::handler::{Handler, HandlerWorker};
use super::model::ModelWorker;
use crate::llm::{Client, Conversations};
use crate::tasks::runtime::Worker;

impl Agent {
    pub(super) fn system_prompt(&self) -> &str {
        if self.instructions.is_empty() {
            &self.description
        } else {
            &self.instructions
        }
    }

    pub(super) fn handler_worker(&self, handler: &Handler) -> HandlerWorker {
        HandlerWorker {
            handler: handler.clone(),
            is_durable: self.is_durable,
            is_idempotent: self.is_idempotent,
        }
    }

    /// Returns the agent's handler, or else the model loop.
    ///
    /// The model loop runs on the agent's own client, or else on `shared`. It keeps conversations
    /// in `conversations`, unless that client has a store of its own.
    pub(crate) fn worker(
        &self,
        shared: Option<&Client>,
        conversations: Option<&Arc<Conversations>>,
    ) -> Arc<dyn Worker> {
        if let Some(handler) = &self.handler {
            return Arc::new(self.handler_worker(handler));
        }

        let Some(client) = self.client.as_ref().or(shared) else {
            return Arc::new(ModelWorker { client: None });
        };
        let mut client = client.for_agent(self.system_prompt());
        if let Some(conversations) = conversations {
            client = client.with_default_conversations(conversations.clone());
        }
        Arc::new(ModelWorker {
            client: Some(client),
        })
    }
}
