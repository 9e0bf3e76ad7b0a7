//! Looks up the resources and prompts of one view by name or URI.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{List, Primitive, Resource};
use crate::support::messages::{did_you_mean, quoted};
use crate::tool::{ErrorKind, ToolError, ToolSpec};
use crate::toolkit::Wanted;
use crate::toolkit::access::Grant;
use crate::toolkit::per_caller::ShownSource;

/// The resources, templates and prompts of a view.
///
/// The program's own come first, and then those of each server. If two in the same list have the
/// same key, the first hides the second.
#[derive(Default)]
pub(crate) struct Primitives {
    pub(super) listed: Vec<Arc<Primitive>>,
    /// The index in `listed` of each key in each list.
    positions: HashMap<(List, String), usize>,
    pub(super) servers: Vec<Server>,
    /// The views of the servers' tools by URI, each with its server's reader and its URI there.
    pub(super) remote_views: HashMap<String, (Arc<Primitive>, String)>,
    /// The URIs of the views of all the tools that are shown. Whoever may use a tool may read its
    /// view.
    view_uris: HashSet<String>,
    /// The caller's access rules, which are checked at each lookup.
    grant: Grant,
}

/// The resources of one upstream server.
pub(super) struct Server {
    /// Reads any URI from it.
    pub(super) reader: Arc<Primitive>,
    /// The resources and templates that it lists.
    pub(super) resources: Vec<Arc<Primitive>>,
}

impl Primitives {
    /// Indexes the program's `own` primitives and those of `sources`, and adds a message to
    /// `clashes` for each one of a server that is hidden.
    pub(in crate::toolkit) fn collect(
        own: &[Arc<Primitive>],
        sources: &[ShownSource<'_>],
        grant: Grant,
        clashes: &mut HashSet<String>,
    ) -> Self {
        let mut primitives = Self {
            grant,
            ..Self::default()
        };

        for primitive in own {
            primitives.insert(primitive);
        }
        for source in sources {
            let listed = source
                .primitives
                .iter()
                .filter(|primitive| primitive.is_listed);
            if let Some(reader) = source.reader() {
                let resources = listed.clone().filter(|listed| listed.list != List::Prompts);
                primitives.servers.push(Server {
                    reader: reader.clone(),
                    resources: resources.cloned().collect(),
                });
            }
            for primitive in listed {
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

    /// Makes the view of a tool readable, if it has one. `source` is where the tool comes from.
    pub(in crate::toolkit) fn add_view(
        &mut self,
        spec: &ToolSpec,
        source: Option<&ShownSource<'_>>,
    ) {
        let Some(uri) = spec.view_uri() else {
            return;
        };
        if let Some(source) = source {
            let Some(reader) = source.reader() else {
                return;
            };
            let remote_uri = spec.remote_view_uri.as_deref().unwrap_or(uri);
            self.remote_views
                .insert(uri.into(), (reader.clone(), remote_uri.into()));
        } else if let Some(view) = &spec.view {
            self.insert(&Arc::new(Resource::for_view(uri, spec.name(), view).0));
        }
        self.view_uris.insert(uri.into());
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
        if list == List::Prompts {
            return self.grant.allows(Wanted::Prompt(key));
        }
        self.grant.allows(Wanted::Resource(key)) || self.view_uris.contains(key)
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
}
