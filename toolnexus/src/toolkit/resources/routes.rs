//! Finds who can read a URI.
//!
//! A resource keeps its URI behind a gateway, and a server may serve URIs that it never lists. So
//! there are several ways to a server, which are tried from the surest to the least sure.

use std::sync::Arc;

use serde_json::{Value, json};

use super::index::Primitives;
use super::{List, Primitive};
use crate::auth::Caller;

/// A primitive that reads a URI, and the arguments to call it with.
type Reading<'a> = (&'a Arc<Primitive>, Value);

impl Primitives {
    /// Returns the primitive that reads `uri` for `caller`, and the arguments to call it with.
    pub(crate) fn reader(&self, uri: &str, caller: &Caller) -> Option<Reading<'_>> {
        if !self.allows(List::Resources, uri) {
            return None;
        }
        if let Some((reader, remote_uri)) = self.remote_views.get(uri) {
            return Some((reader, json!({ "uri": remote_uri })));
        }
        if let Some(resource) = self.get(List::Resources, uri) {
            return Some((resource, resource.arguments_for(uri)?));
        }
        // Several servers have a view there, and each is served under another URI.
        if self.remote_views.values().any(|(_, remote)| remote == uri) {
            return None;
        }

        let at_server = |reader| Some((reader, json!({ "uri": uri })));
        let linked = self.linking_server(uri, caller);
        self.template_for(uri, |template| template.relay.is_none())
            .or_else(|| at_server(linked.filter(|reader| has_resources(reader))?))
            .or_else(|| self.template_for(uri, |template| template.relay.is_some()))
            .or_else(|| at_server(linked?))
            .or_else(|| at_server(self.nearest_server(uri)?))
            .or_else(|| at_server(self.only_server()?))
    }

    /// Whether the server with this [id](super::Relay::server_id) is still one of the sources.
    pub(crate) fn has_server(&self, id: usize) -> bool {
        let servers = self.servers.iter();
        let mut relays = servers.filter_map(|server| server.reader.relay.as_ref());
        relays.any(|relay| relay.server_id() == id)
    }

    fn template_for(&self, uri: &str, is_tried: fn(&Primitive) -> bool) -> Option<Reading<'_>> {
        self.listed
            .iter()
            .filter(|primitive| primitive.list == List::Templates && is_tried(primitive))
            .find_map(|template| Some((template, template.arguments_for(uri)?)))
    }

    /// The server that has last given `caller` a link to `uri`.
    fn linking_server(&self, uri: &str, caller: &Caller) -> Option<&Arc<Primitive>> {
        let linked = self.servers.iter().filter_map(|server| {
            let time = server.reader.relay.as_ref()?.last_linked(uri, caller)?;
            Some((time, &server.reader))
        });
        let (_, reader) = linked.max_by_key(|(time, _)| *time)?;
        Some(reader)
    }

    /// The one server that lists something with the scheme of `uri` and the longest common start.
    fn nearest_server(&self, uri: &str) -> Option<&Arc<Primitive>> {
        let scheme_length = uri.find(':')? + 1;
        let mut servers = Vec::new();
        for server in &self.servers {
            let keys = server.resources.iter().map(|resource| resource.key());
            let nearness = keys.map(|key| common_start(key, uri)).max().unwrap_or(0);
            if nearness >= scheme_length {
                servers.push((nearness, &server.reader));
            }
        }
        servers.sort_by_key(|(nearness, _)| *nearness);
        let (best, reader) = servers.pop()?;
        let is_tied = servers.last().is_some_and(|(second, _)| *second == best);
        (!is_tied).then_some(reader)
    }

    /// The only server that lists resources, or else the only one that says it has any.
    fn only_server(&self) -> Option<&Arc<Primitive>> {
        let any_lists = self
            .servers
            .iter()
            .any(|server| !server.resources.is_empty());
        let mut candidates = self.servers.iter().filter(|server| {
            has_resources(&server.reader) && !(any_lists && server.resources.is_empty())
        });
        let first = candidates.next()?;
        candidates.next().is_none().then_some(&first.reader)
    }
}

fn has_resources(reader: &Primitive) -> bool {
    let relay = reader.relay.as_ref();
    relay.is_some_and(|relay| relay.has_resources())
}

/// The length of the whole segments with which both URIs start. Two names that only begin with the
/// same letter say nothing about their server.
fn common_start(listed: &str, uri: &str) -> usize {
    let mut length = 0;
    let segments = listed.split_inclusive([':', '/']);
    for (one, other) in segments.zip(uri.split_inclusive([':', '/'])) {
        if one.trim_end_matches('/') != other.trim_end_matches('/') {
            break;
        }
        length += other.len();
    }
    length
}
