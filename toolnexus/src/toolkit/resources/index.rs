//! A toolkit's resources and prompts.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::broadcast;

use crate::auth::Caller;
use crate::support::error::Error;
use crate::support::messages::{did_you_mean, quoted};
use crate::tool::{Context, ErrorKind, Outcome, ToolError};
use crate::toolkit::access::Grant;
use crate::toolkit::resources::{List, Primitive, Prompt, Resource};
use crate::toolkit::{Contents, Toolkit};

/// The program's own and each server's, in that order. Of two with one key the first counts.
#[derive(Default)]
pub(crate) struct Primitives {
    listed: Vec<Arc<Primitive>>,
    positions: HashMap<(List, String), usize>,
    /// An offer of the only server that has resources, which is asked for the URIs that no list
    /// names.
    only_server: Option<Arc<Primitive>>,
    grant: Option<Grant>,
}

impl Primitives {
    pub(in crate::toolkit) fn collect(
        contents: &Contents,
        grant: Option<Grant>,
        mut on_clash: impl FnMut(String),
    ) -> Self {
        let mut primitives = Self {
            grant,
            ..Self::default()
        };
        let sourced = contents.sources.iter().flat_map(|slot| {
            slot.primitives
                .iter()
                .map(move |primitive| (primitive, Some(slot)))
        });
        for (primitive, slot) in contents
            .primitives
            .iter()
            .map(|primitive| (primitive, None))
            .chain(sourced)
        {
            if *primitives
                .positions
                .entry((primitive.list, primitive.key().to_owned()))
                .or_insert(primitives.listed.len())
                == primitives.listed.len()
            {
                primitives.listed.push(primitive.clone());
            } else if let Some(slot) = slot {
                on_clash(format!(
                    "{} is offered twice, and the one from {} is hidden",
                    quoted(primitive.key()),
                    slot.status.label()
                ));
            }
        }
        let mut servers = contents.sources.iter().filter_map(|slot| {
            slot.primitives
                .iter()
                .find(|primitive| primitive.list != List::Prompts)
        });
        primitives.only_server = servers.next().filter(|_| servers.next().is_none()).cloned();
        primitives
    }

    pub(crate) fn of(&self, list: List) -> impl Iterator<Item = &Arc<Primitive>> {
        self.listed
            .iter()
            .filter(move |primitive| primitive.list == list && self.allows(list, primitive.key()))
    }

    pub(crate) fn get(&self, list: List, key: &str) -> Option<&Arc<Primitive>> {
        self.listed
            .get(*self.positions.get(&(list, key.to_owned()))?)
            .filter(|_| self.allows(list, key))
    }

    pub(crate) fn allows(&self, list: List, key: &str) -> bool {
        self.grant.as_ref().is_none_or(|grant| {
            if list == List::Prompts {
                grant.allows_prompt(key)
            } else {
                grant.allows_resource(key)
            }
        })
    }

    pub(crate) fn prompt(&self, name: &str) -> Result<&Arc<Primitive>, ToolError> {
        self.get(List::Prompts, name).ok_or_else(|| {
            let hint = did_you_mean(
                name,
                self.of(List::Prompts).map(|primitive| primitive.key()),
            );
            ToolError::of(
                ErrorKind::InvalidArguments,
                format!("unknown prompt {}{hint}", quoted(name)),
            )
        })
    }

    /// What reads `uri`, and the arguments for it.
    pub(crate) fn reader(&self, uri: &str) -> Option<(&Arc<Primitive>, Value)> {
        if !self.allows(List::Resources, uri) {
            return None;
        }
        let templates = self
            .listed
            .iter()
            .filter(|primitive| primitive.list == List::Templates);
        let mut candidates = self.get(List::Resources, uri).into_iter().chain(templates);
        let listed =
            candidates.find_map(|primitive| Some((primitive, primitive.arguments_for(uri)?)));
        listed.or_else(|| {
            Some((
                self.only_server.as_ref()?,
                serde_json::json!({ "uri": uri }),
            ))
        })
    }
}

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
