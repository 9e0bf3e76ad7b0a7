//! The lists of tools, prompts and resources, in the form that one kind of client gets.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::toolkit::Catalog;
use crate::toolkit::resources::List;
use crate::wire::mcp::{Revision, fit};

/// What decides the form of a client's lists.
#[derive(Clone, Copy)]
pub(super) struct ListFormat {
    pub(super) revision: Revision,
    /// Whether the client shows MCP Apps. Any other would offer its model the tools that are meant
    /// only for views.
    pub(super) shows_apps: bool,
}

impl ListFormat {
    /// Returns the entries of `list`, each already serialized as JSON.
    pub(super) fn entries(self, catalog: &Catalog, list: List) -> Arc<[Box<RawValue>]> {
        if list != List::Tools {
            // These are the same for every client.
            return catalog.listing((list, "", false), || primitives(catalog, list));
        }
        let key = (list, self.revision.as_str(), self.shows_apps);
        catalog.listing(key, || self.tools(catalog))
    }

    fn tools(self, catalog: &Catalog) -> Vec<Value> {
        let tools = if self.shows_apps {
            catalog.tools_for_apps()
        } else {
            Cow::Borrowed(catalog.tools())
        };
        let specs = tools.iter().map(|tool| tool.spec());
        specs
            .map(|spec| fit::tool_definition(spec, self.revision).into())
            .collect()
    }
}

fn primitives(catalog: &Catalog, list: List) -> Vec<Value> {
    let mut entries = Vec::new();
    for primitive in catalog.primitives.of(list) {
        entries.push(fit::definition(primitive.definition.clone()).into());
    }
    if list == List::Resources {
        entries.extend(catalog.published_skills().map(|skill| skill.to_resource()));
    }
    entries
}
