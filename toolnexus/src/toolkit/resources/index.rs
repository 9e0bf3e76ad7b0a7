//! A toolkit's resources and prompts.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::broadcast;

use crate::support::error::Error;
use crate::support::messages::{did_you_mean, quoted};
use crate::tool::{Context, ErrorKind, Outcome, ToolError};
use crate::toolkit::access::Grant;
use crate::toolkit::resources::{List, Offer, Prompt, Resource};
use crate::toolkit::{Contents, Toolkit};

/// The program's own and each server's, in that order. Of two with one key the first counts.
#[derive(Default)]
pub(crate) struct Offers {
    listed: Vec<Arc<Offer>>,
    positions: HashMap<(List, String), usize>,
    /// An offer of the only server that has resources, which is asked for the URIs that no list names.
    only_server: Option<Arc<Offer>>,
    grant: Option<Grant>,
}

impl Offers {
    pub(in crate::toolkit) fn collect(
        contents: &Contents,
        grant: Option<Grant>,
        mut on_clash: impl FnMut(String),
    ) -> Self {
        let mut offers = Self { grant, ..Self::default() };
        let sourced = contents.sources.iter().flat_map(|slot| slot.offers.iter().map(move |offer| (offer, Some(slot))));
        for (offer, slot) in contents.offers.iter().map(|offer| (offer, None)).chain(sourced) {
            if *offers.positions.entry((offer.list, offer.key().to_owned())).or_insert(offers.listed.len())
                == offers.listed.len()
            {
                offers.listed.push(offer.clone());
            } else if let Some(slot) = slot {
                on_clash(format!(
                    "{} is offered twice, and the one from {} is hidden",
                    quoted(offer.key()),
                    slot.status.label()
                ));
            }
        }
        let mut servers =
            contents.sources.iter().filter_map(|slot| slot.offers.iter().find(|offer| offer.list != List::Prompts));
        offers.only_server = servers.next().filter(|_| servers.next().is_none()).cloned();
        offers
    }

    pub(crate) fn of(&self, list: List) -> impl Iterator<Item = &Arc<Offer>> {
        self.listed.iter().filter(move |offer| offer.list == list && self.allows(list, offer.key()))
    }

    pub(crate) fn get(&self, list: List, key: &str) -> Option<&Arc<Offer>> {
        self.listed.get(*self.positions.get(&(list, key.to_owned()))?).filter(|_| self.allows(list, key))
    }

    pub(crate) fn allows(&self, list: List, key: &str) -> bool {
        self.grant.as_ref().is_none_or(|grant| {
            if list == List::Prompts { grant.allows_prompt(key) } else { grant.allows_resource(key) }
        })
    }

    pub(crate) fn prompt(&self, name: &str) -> Result<&Arc<Offer>, ToolError> {
        self.get(List::Prompts, name).ok_or_else(|| {
            let hint = did_you_mean(name, self.of(List::Prompts).map(|offer| offer.key()));
            ToolError::of(ErrorKind::InvalidArguments, format!("unknown prompt {}{hint}", quoted(name)))
        })
    }

    /// What reads `uri`, and the arguments for it.
    pub(crate) fn reader(&self, uri: &str) -> Option<(&Arc<Offer>, Value)> {
        if !self.allows(List::Resources, uri) {
            return None;
        }
        let templates = self.listed.iter().filter(|offer| offer.list == List::Templates);
        let mut candidates = self.get(List::Resources, uri).into_iter().chain(templates);
        let listed = candidates.find_map(|offer| Some((offer, offer.arguments_for(uri)?)));
        listed.or_else(|| Some((self.only_server.as_ref()?, serde_json::json!({ "uri": uri }))))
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

    /// Reads a resource, and gives the result of MCP's `resources/read`. A question is an error here.
    pub async fn read_resource(&self, uri: &str) -> Result<Value, ToolError> {
        let catalog = self.catalog();
        let unknown = || ToolError::of(ErrorKind::InvalidArguments, format!("there is no resource {}", quoted(uri)));
        let (offer, arguments) = catalog.offers.reader(uri).ok_or_else(unknown)?;
        give(offer, uri, arguments).await
    }

    /// Fills in a prompt, and gives the result of MCP's `prompts/get`. A question is an error here.
    pub async fn get_prompt(&self, name: &str, arguments: Value) -> Result<Value, ToolError> {
        let offer = self.catalog().offers.prompt(name)?.clone();
        give(&offer, name, offer.typed(arguments)).await
    }

    fn entries(&self, lists: &[List]) -> Vec<Value> {
        let catalog = self.catalog();
        lists.iter().flat_map(|list| catalog.offers.of(*list)).map(|offer| offer.definition.clone().into()).collect()
    }

    /// Adds a resource for MCP clients. Fails if the program has one with that URI already.
    pub fn add_resource(&self, resource: Resource) -> Result<(), Error> {
        self.offer(resource.0).map_err(Error::setup)
    }

    /// Adds a prompt for MCP clients. Fails if the program has one of that name already.
    pub fn add_prompt(&self, prompt: Prompt) -> Result<(), Error> {
        self.offer(prompt.0).map_err(Error::setup)
    }

    /// Takes out the program's resource with this URI or template. Returns whether there was one.
    pub fn remove_resource(&self, uri: &str) -> bool {
        self.withdraw(|offer| offer.list != List::Prompts && offer.key() == uri)
    }

    /// Takes out the program's prompt of this name. Returns whether there was one.
    pub fn remove_prompt(&self, name: &str) -> bool {
        self.withdraw(|offer| offer.list == List::Prompts && offer.key() == name)
    }

    /// Tells the clients that subscribe to `uri` that its content has changed.
    pub fn resource_updated(&self, uri: &str) {
        let _ = self.shared.updates.send(uri.into());
    }

    pub(crate) fn resource_updates(&self) -> broadcast::Receiver<Arc<str>> {
        self.shared.updates.subscribe()
    }

    pub(crate) fn offer(&self, offer: Offer) -> Result<(), String> {
        self.shared.change(|contents| {
            if contents.offers.iter().any(|known| (known.list, known.key()) == (offer.list, offer.key())) {
                return Err(format!("{} is offered already; remove or rename one", quoted(offer.key())));
            }
            contents.offers.push(Arc::new(offer));
            Ok(())
        })
    }

    fn withdraw(&self, is_meant: impl Fn(&Offer) -> bool) -> bool {
        self.shared.change(|contents| contents.offers.extract_if(.., |offer| is_meant(offer)).count() > 0)
    }
}

async fn give(offer: &Offer, key: &str, arguments: Value) -> Result<Value, ToolError> {
    match offer.tool.execute_with(arguments, Context::default().unattended()).await {
        Outcome::Done(output) => Ok(offer.result(key, output).into()),
        Outcome::Failed(error) => Err(error),
        asked => Err(format!("{} needs an answer: {}", quoted(key), asked.text()).into()),
    }
}
