//! The URIs that one client subscribes to.

use std::collections::HashMap;

use crate::auth::Caller;
use crate::tool::ToolError;
use crate::toolkit::Catalog;
use crate::toolkit::resources::Subscription;

/// The memory of one subscription, apart from its URI.
const SUBSCRIPTION_BYTES: usize = 128;
/// The copies of a URI that a subscription at an upstream server has: ours, its guard's, the one by
/// which the subscribers are counted, and those of the requests that tell the server.
const UPSTREAM_URI_COPIES: usize = 6;

/// The guard that keeps the subscription at an upstream server alive, if the resource is of one.
type Upstream = Option<Box<dyn Subscription>>;

#[derive(Default)]
pub(super) struct Subscriptions {
    by_uri: HashMap<String, Upstream>,
    bytes: usize,
}

impl Subscriptions {
    pub(super) fn len(&self) -> usize {
        self.by_uri.len()
    }

    pub(super) fn heap_size(&self) -> usize {
        self.bytes
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&String, &Upstream)> {
        self.by_uri.iter()
    }

    pub(super) fn insert(&mut self, uri: &str, upstream: Upstream) {
        self.remove(uri);
        self.bytes += heap_size(uri, &upstream);
        self.by_uri.insert(uri.to_owned(), upstream);
    }

    /// Subscribes anew wherever a reload has replaced the server.
    pub(super) fn follow_servers(&mut self, catalog: &Catalog, caller: &Caller) {
        for (uri, upstream) in &mut self.by_uri {
            if let Some(old) = upstream
                && !catalog.primitives.has_server(old.server_id())
                && let Ok(Some(new)) = subscribe_upstream(uri, catalog, caller)
            {
                *old = new;
            }
        }
    }

    pub(super) fn remove(&mut self, uri: &str) {
        if let Some(upstream) = self.by_uri.remove(uri) {
            self.bytes -= heap_size(uri, &upstream);
        }
    }
}

/// Subscribes at the server that has a resource under this very URI, if one does.
pub(super) fn subscribe_upstream(
    uri: &str,
    catalog: &Catalog,
    caller: &Caller,
) -> Result<Upstream, ToolError> {
    let reader = catalog.primitives.reader(uri, caller);
    reader
        .filter(|(_, arguments)| arguments["uri"] == uri)
        .and_then(|(primitive, _)| primitive.relay.as_ref())
        .map(|relay| relay.subscribe(uri, caller))
        .transpose()
}

fn heap_size(uri: &str, upstream: &Upstream) -> usize {
    let copies = upstream.as_ref().map_or(1, |_| UPSTREAM_URI_COPIES);
    SUBSCRIPTION_BYTES + copies * uri.len()
}
