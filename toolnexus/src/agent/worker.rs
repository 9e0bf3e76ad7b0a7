//! Chooses what does an agent's tasks: its handler or the model loop.

use std::sync::Arc;

use super::handler::{Handler, HandlerWorker};
use super::{Agent, model};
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

    /// Its handler, or else the model loop on its own client or on `shared`.
    pub(crate) fn worker(
        &self,
        shared: Option<&Client>,
        conversations: Option<&Arc<Conversations>>,
    ) -> Arc<dyn Worker> {
        if let Some(handler) = &self.handler {
            return Arc::new(self.handler_worker(handler));
        }
        let client = self
            .client
            .as_ref()
            .or(shared)
            .map(|client| client.for_agent(self.system_prompt()));
        Arc::new(model::ModelWorker(client.map(|client| {
            conversations
                .cloned()
                .into_iter()
                .fold(client, Client::or_conversations)
        })))
    }
}
