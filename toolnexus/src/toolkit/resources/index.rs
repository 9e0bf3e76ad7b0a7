//! A toolkit's resources and prompts.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use crate::support::messages::{did_you_mean, quoted};
use crate::tool::{ErrorKind, ToolError};
use crate::toolkit::Contents;
use crate::toolkit::access::Grant;
use crate::toolkit::resources::{List, Primitive};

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
