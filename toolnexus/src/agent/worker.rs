//! Chooses what does an agent's tasks: its handler or the model loop.

use std::sync::Arc;

use super::handler::{Handler, HandlerWorker};
use super::model::ModelWorker;
use super::{Agent, NO_MODEL};
use crate::llm::{Client, Conversations, Models};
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
            output: self.output.clone(),
        }
    }

    /// Returns the names of the models that the agent and its team ask for, each after the name of
    /// the agent that asks.
    pub(crate) fn all_model_names(&self) -> Vec<(String, String)> {
        let own = self.model_name.iter().filter(|_| self.client.is_none());
        let of_team = (self.tools.iter()).flat_map(|tool| tool.spec().model_names.clone());
        own.map(|name| (self.name.clone(), name.clone()))
            .chain(of_team)
            .collect()
    }

    /// Returns the agent's own client, or else the one of `models` that it names, or else
    /// `inherited`, or else the default of `models`.
    pub(super) fn choose_client<'a>(
        &'a self,
        models: &'a Models,
        inherited: Option<&'a Client>,
    ) -> Result<&'a Client, String> {
        match (&self.client, &self.model_name) {
            (Some(client), _) => Ok(client),
            (None, Some(name)) => models.get(name),
            (None, None) => inherited.or(models.default.as_ref()).ok_or(NO_MODEL.into()),
        }
    }

    /// Returns the agent's handler, or else the model loop.
    ///
    /// The model loop keeps conversations in `conversations`, unless its client has a store of its
    /// own. That client becomes the agent's, since it decides which files the agent takes.
    pub(crate) fn worker(
        &mut self,
        models: &Models,
        conversations: Option<&Arc<Conversations>>,
    ) -> Arc<dyn Worker> {
        if let Some(handler) = &self.handler {
            return Arc::new(self.handler_worker(handler));
        }

        let chosen = self.choose_client(models, None).cloned();
        self.client = chosen.clone().ok();
        let client = chosen.map(|client| {
            let client = client.for_agent(self.system_prompt());
            match conversations {
                Some(conversations) => client.with_default_conversations(conversations.clone()),
                None => client,
            }
        });
        Arc::new(ModelWorker {
            client,
            output: self.output.clone(),
        })
    }

    /// Whether the agent is run by a model, and neither has nor names one.
    pub(crate) fn needs_default_model(&self) -> bool {
        self.handler.is_none() && self.client.is_none() && self.model_name.is_none()
    }
}
