//! Resources and prompts. Each is a tool underneath, so it has the same parameters, state and
//! questions.

pub(super) mod index;
mod primitive;
mod prompt;
mod resource;
mod template;

use std::sync::Arc;

#[cfg(feature = "client")]
pub(crate) use primitive::Relay;
pub(crate) use primitive::{List, Primitive, Subscription};
pub use prompt::{Prompt, PromptMessages};
pub use resource::Resource;
use serde_json::Value;
use tokio::sync::broadcast;

use super::Toolkit;
use crate::auth::Caller;
use crate::support::error::Error;
use crate::support::messages::quoted;
use crate::tool::{Context, ErrorKind, Outcome, ToolError};

impl Toolkit {
    /// The resources, and then the templates, each as its entry in MCP's list.
    pub fn resources(&self) -> Vec<Value> {
        self.entries(&[List::Resources, List::Templates])
    }

    /// The prompts, each as its entry in MCP's list.
    pub fn prompts(&self) -> Vec<Value> {
        self.entries(&[List::Prompts])
    }

    /// Reads a resource, and gives the result of MCP's `resources/read`. A question is an error
    /// here.
    pub async fn read_resource(&self, uri: &str) -> Result<Value, ToolError> {
        let unknown = || {
            ToolError::of(
                ErrorKind::InvalidArguments,
                format!("there is no resource {}", quoted(uri)),
            )
        };
        let (resource, arguments) = self
            .find_resource(uri, &Caller::default())
            .ok_or_else(unknown)?;
        self.run_unattended(&resource, uri, arguments).await
    }

    /// Fills in a prompt, and gives the result of MCP's `prompts/get`. A question is an error here.
    pub async fn get_prompt(&self, name: &str, arguments: Value) -> Result<Value, ToolError> {
        let prompt = self.find_prompt(name, &Caller::default())?;
        self.run_unattended(&prompt, name, prompt.typed(arguments))
            .await
    }

    async fn run_unattended(
        &self,
        primitive: &Primitive,
        key: &str,
        arguments: Value,
    ) -> Result<Value, ToolError> {
        match self
            .run_primitive(primitive, key, arguments, Context::default().unattended())
            .await
        {
            Outcome::Done(output) => Ok(primitive.result(key, output).into()),
            Outcome::Failed(error) => Err(error),
            asked => Err(format!("{} needs an answer: {}", quoted(key), asked.text()).into()),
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

    /// Adds a resource for MCP clients. Fails if the program has one with that URI already.
    pub fn add_resource(&self, resource: Resource) -> Result<(), Error> {
        self.add_primitive(resource.0).map_err(Error::setup)
    }

    /// Adds a prompt for MCP clients. Fails if the program has one of that name already.
    pub fn add_prompt(&self, prompt: Prompt) -> Result<(), Error> {
        self.add_primitive(prompt.0).map_err(Error::setup)
    }

    /// Takes out the program's resource with this URI or template. Returns whether there was one.
    pub fn remove_resource(&self, uri: &str) -> bool {
        self.withdraw(|primitive| primitive.list != List::Prompts && primitive.key() == uri)
    }

    /// Takes out the program's prompt of this name. Returns whether there was one.
    pub fn remove_prompt(&self, name: &str) -> bool {
        self.withdraw(|primitive| primitive.list == List::Prompts && primitive.key() == name)
    }

    /// Tells the clients that subscribe to `uri` that its content has changed.
    pub fn resource_updated(&self, uri: &str) {
        let _ = self.shared.updates.send(uri.into());
    }

    pub(crate) fn resource_updates(&self) -> broadcast::Receiver<Arc<str>> {
        self.shared.updates.subscribe()
    }

    pub(crate) fn add_primitive(&self, primitive: Primitive) -> Result<(), String> {
        self.shared.change(|contents| {
            if contents
                .primitives
                .iter()
                .any(|known| (known.list, known.key()) == (primitive.list, primitive.key()))
            {
                return Err(format!(
                    "{} is offered already; remove or rename one",
                    quoted(primitive.key())
                ));
            }
            contents.primitives.push(Arc::new(primitive));
            Ok(())
        })
    }

    fn withdraw(&self, is_meant: impl Fn(&Primitive) -> bool) -> bool {
        self.shared.change(|contents| {
            contents
                .primitives
                .extract_if(.., |primitive| is_meant(primitive))
                .count()
                > 0
        })
    }
}
