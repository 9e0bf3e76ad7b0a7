//! The resources and prompts that a toolkit serves to MCP clients.
//!
//! Each is implemented by a tool. It therefore has typed parameters, shared state, questions and a
//! timeout just as a tool does, without a second mechanism for any of them.

pub(super) mod index;
mod primitive;
mod prompt;
mod resource;
mod routes;
mod template;

use std::sync::Arc;

#[cfg(feature = "client")]
pub(crate) use primitive::Relay;
pub(crate) use primitive::{List, Primitive, SUBSCRIPTION_RENEWAL, Subscription};
pub use prompt::{Prompt, PromptMessages};
pub use resource::Resource;
use serde_json::Value;
use tokio::sync::broadcast;

use super::Toolkit;
use crate::auth::Caller;
use crate::support::error::Error;
use crate::support::messages::quoted;
use crate::tool::{Context, ErrorKind, Outcome, ResourceUpdate, ToolError};

impl Toolkit {
    /// Returns the resources and then the resource templates, each as MCP lists it.
    pub fn resources(&self) -> Vec<Value> {
        self.entries(&[List::Resources, List::Templates])
    }

    /// Returns the prompts, each as MCP lists it.
    pub fn prompts(&self) -> Vec<Value> {
        self.entries(&[List::Prompts])
    }

    /// Reads a resource as the anonymous caller, and returns the result of MCP's `resources/read`.
    ///
    /// # Errors
    ///
    /// Returns an error of the kind [`ErrorKind::InvalidArguments`] if no resource matches `uri`,
    /// and the resource's own error if reading it fails. It is also an error if the resource asks a
    /// question, since nobody can answer it here.
    pub async fn read_resource(&self, uri: &str) -> Result<Value, ToolError> {
        let Some((resource, arguments)) = self.find_resource(uri, &Caller::default()) else {
            let message = format!("there is no resource {}", quoted(uri));
            return Err(ToolError::of(ErrorKind::InvalidArguments, message));
        };
        self.run_unattended(&resource, uri, arguments).await
    }

    /// Fills in a prompt as the anonymous caller, and returns the result of MCP's `prompts/get`.
    ///
    /// # Errors
    ///
    /// Returns an error of the kind [`ErrorKind::InvalidArguments`] if there is no such prompt or
    /// the arguments do not fit it, and the prompt's own error if it fails. It is also an error if
    /// the prompt asks a question, since nobody can answer it here.
    pub async fn get_prompt(&self, name: &str, arguments: Value) -> Result<Value, ToolError> {
        let prompt = self.find_prompt(name, &Caller::default())?;
        self.run_unattended(&prompt, name, prompt.typed(arguments))
            .await
    }

    /// Runs a resource or a prompt with nobody to answer its questions.
    async fn run_unattended(
        &self,
        primitive: &Primitive,
        key: &str,
        arguments: Value,
    ) -> Result<Value, ToolError> {
        let cx = Context::default().unattended();
        match self
            .run_primitive(primitive, key, arguments.clone(), cx)
            .await
        {
            Outcome::Done(output) => Ok(primitive.result(key, &arguments, output).into()),
            Outcome::Failed(error) => Err(error),
            suspended => {
                let message = format!("{} needs an answer: {}", quoted(key), suspended.text());
                Err(message.into())
            }
        }
    }

    fn entries(&self, lists: &[List]) -> Vec<Value> {
        let catalog = self.catalog();
        lists
            .iter()
            .flat_map(|list| catalog.primitives.of(*list))
            .map(|primitive| primitive.definition.clone().into())
            .collect()
    }

    /// Adds a resource for MCP clients.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setup`] if the program already has a resource with this URI or template.
    pub fn add_resource(&self, resource: Resource) -> Result<(), Error> {
        self.add_primitive(resource.0).map_err(Error::setup)
    }

    /// Adds a prompt for MCP clients.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setup`] if the program already has a prompt with this name.
    pub fn add_prompt(&self, prompt: Prompt) -> Result<(), Error> {
        self.add_primitive(prompt.0).map_err(Error::setup)
    }

    /// Removes the program's own resource with this URI or template, and returns whether there was
    /// one.
    pub fn remove_resource(&self, uri: &str) -> bool {
        self.remove_primitives(|primitive| {
            primitive.list != List::Prompts && primitive.key() == uri
        })
    }

    /// Removes the program's own prompt with this name, and returns whether there was one.
    pub fn remove_prompt(&self, name: &str) -> bool {
        self.remove_primitives(|primitive| {
            primitive.list == List::Prompts && primitive.key() == name
        })
    }

    /// Notifies the MCP clients that subscribe to `uri` that its content has changed.
    pub fn resource_updated(&self, uri: &str) {
        // Sending fails only if nobody is subscribed.
        let _ = self
            .shared
            .resource_updates
            .send(ResourceUpdate::for_all(uri));
    }

    /// Subscribes to the URIs of resources whose content changes.
    pub(crate) fn resource_updates(&self) -> broadcast::Receiver<ResourceUpdate> {
        self.shared.resource_updates.subscribe()
    }

    pub(crate) fn add_primitive(&self, primitive: Primitive) -> Result<(), String> {
        self.shared.change(|contents| {
            let is_taken = contents
                .primitives
                .iter()
                .any(|known| known.list == primitive.list && known.key() == primitive.key());
            if is_taken {
                return Err(format!(
                    "{} is offered already; remove or rename one",
                    quoted(primitive.key())
                ));
            }
            contents.primitives.push(Arc::new(primitive));
            Ok(())
        })
    }

    /// Removes the program's own primitives that match, and returns whether there were any.
    fn remove_primitives(&self, should_remove: impl Fn(&Primitive) -> bool) -> bool {
        self.shared.change(|contents| {
            let count_before = contents.primitives.len();
            contents
                .primitives
                .retain(|primitive| !should_remove(primitive));
            contents.primitives.len() < count_before
        })
    }
}
