//! Looks up the resources and prompts of one view by name or URI.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::{List, Primitive};
use crate::support::messages::{did_you_mean, quoted};
use crate::tool::{ErrorKind, ToolError};
use crate::toolkit::Wanted;
use crate::toolkit::access::Grant;
use crate::toolkit::per_caller::ShownSource;

/// The resources, templates and prompts of a view.
///
/// The program's own come first, and then those of each server. If two in the same list have the
/// same key, the first hides the second.
#[derive(Default)]
pub(crate) struct Primitives {
    listed: Vec<Arc<Primitive>>,
    /// The index in `listed` of each key in each list.
    positions: HashMap<(List, String), usize>,
    /// If exactly one server has resources, this is one of them. A URI that matches nothing listed
    /// is read from that server through it.
    fallback_reader: Option<Arc<Primitive>>,
    /// The caller's access rules, which are checked at each lookup.
    grant: Option<Grant>,
}

impl Primitives {
    /// Indexes the program's `own` primitives and those of `sources`, and adds a message to
    /// `clashes` for each one of a server that is hidden.
    pub(in crate::toolkit) fn collect(
        own: &[Arc<Primitive>],
        sources: &[ShownSource<'_>],
        grant: Option<Grant>,
        clashes: &mut HashSet<String>,
    ) -> Self {
        let mut primitives = Self {
            fallback_reader: fallback_reader(sources),
            grant,
            ..Self::default()
        };

        for primitive in own {
            primitives.insert(primitive);
        }
        for source in sources {
            for primitive in source.primitives {
                if !primitives.insert(primitive) {
                    clashes.insert(format!(
                        "{} is offered twice, and the one from {} is hidden",
                        quoted(primitive.key()),
                        source.slot.status.label()
                    ));
                }
            }
        }
        primitives
    }

    /// Adds a primitive unless its key is taken, and returns whether it was added.
    fn insert(&mut self, primitive: &Arc<Primitive>) -> bool {
        let key = (primitive.list, primitive.key().to_owned());
        let Entry::Vacant(entry) = self.positions.entry(key) else {
            return false;
        };
        entry.insert(self.listed.len());
        self.listed.push(primitive.clone());
        true
    }

    /// Returns the entries of `list` that the caller may use.
    pub(crate) fn of(&self, list: List) -> impl Iterator<Item = &Arc<Primitive>> {
        self.listed
            .iter()
            .filter(move |primitive| primitive.list == list && self.allows(list, primitive.key()))
    }

    /// Returns the entry of `list` with this key, if the caller may use it.
    pub(crate) fn get(&self, list: List, key: &str) -> Option<&Arc<Primitive>> {
        let position = *self.positions.get(&(list, key.to_owned()))?;
        self.listed.get(position).filter(|_| self.allows(list, key))
    }

    /// Whether the caller's access rules allow this name or URI, whether or not it is listed.
    pub(crate) fn allows(&self, list: List, key: &str) -> bool {
        match &self.grant {
            None => true,
            Some(grant) if list == List::Prompts => grant.allows(Wanted::Prompt(key)),
            Some(grant) => grant.allows(Wanted::Resource(key)),
        }
    }

    /// Finds a prompt. The error for an unknown name suggests similar ones.
    pub(crate) fn prompt(&self, name: &str) -> Result<&Arc<Primitive>, ToolError> {
        self.get(List::Prompts, name).ok_or_else(|| {
            let known = self.of(List::Prompts).map(|primitive| primitive.key());
            let hint = did_you_mean(name, known);
            ToolError::of(
                ErrorKind::InvalidArguments,
                format!("unknown prompt {}{hint}", quoted(name)),
            )
        })
    }

    /// Returns the primitive that reads `uri`, and the arguments to call it with.
    ///
    /// A resource with exactly this URI is tried first, then each template, and then the fallback.
    pub(crate) fn reader(&self, uri: &str) -> Option<(&Arc<Primitive>, Value)> {
        if !self.allows(List::Resources, uri) {
            return None;
        }

        if let Some(resource) = self.get(List::Resources, uri)
            && let Some(arguments) = resource.arguments_for(uri)
        {
            return Some((resource, arguments));
        }
        for primitive in &self.listed {
            if primitive.list == List::Templates
                && let Some(arguments) = primitive.arguments_for(uri)
            {
                return Some((primitive, arguments));
            }
        }

        let fallback = self.fallback_reader.as_ref()?;
        Some((fallback, json!({ "uri": uri })))
    }
}

/// Returns a resource or template of the only server that has any, if there is exactly one.
fn fallback_reader(sources: &[ShownSource<'_>]) -> Option<Arc<Primitive>> {
    let mut one_per_server = sources.iter().filter_map(|source| {
        source
            .primitives
            .iter()
            .find(|primitive| primitive.list != List::Prompts)
    });

    let first = one_per_server.next()?;
    if one_per_server.next().is_some() {
        return None;
    }
    Some(first.clone())
}
