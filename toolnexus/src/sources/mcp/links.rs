//! Remembers the URIs that one server's results have given to each caller.
//!
//! A link in a result need not be in any list, so nothing else says which server can read it.

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use crate::auth::Caller;
use crate::support::ids::fingerprint;
use crate::support::limits::{Limits, millis};
use crate::support::lru::Lru;
use crate::tool::{Content, Output};

/// How many links are kept for one server. Each takes about 300 bytes, however long its URI is.
const MAX_LINKS: usize = 10_000;
const KEY_BYTES: usize = 16;

/// When each link was last given, by a hash of its caller and its URI.
pub(super) struct Links(Mutex<Lru<String, Instant>>);

impl Links {
    pub(super) fn new(limits: &Limits) -> Self {
        let retention = millis(limits.retention_ms);
        Self(Mutex::new(Lru::new(MAX_LINKS, 0, retention)))
    }

    /// Records the links and embedded resources in the result of a tool, a prompt or a resource.
    pub(super) fn record(&self, output: &Output, caller: &Caller) {
        let items = |member| {
            let items = output.extra.get(member).and_then(Value::as_array);
            items.into_iter().flatten()
        };
        let of_tool = output.content().iter().filter_map(Content::uri);
        let of_prompt = items("messages").filter_map(|message| {
            let block = &message["content"];
            block["uri"].as_str().or(block["resource"]["uri"].as_str())
        });
        let of_resource = items("contents").filter_map(|contents| contents["uri"].as_str());

        for uri in of_tool.chain(of_prompt).chain(of_resource).take(MAX_LINKS) {
            let key = key(uri, caller);
            let mut links = self.0.lock();
            links.insert_for(caller.account_name(), key, Instant::now(), 0);
        }
    }

    pub(super) fn last_given(&self, uri: &str, caller: &Caller) -> Option<Instant> {
        self.0.lock().get(&key(uri, caller)).copied()
    }
}

fn key(uri: &str, caller: &Caller) -> String {
    let name = caller.name().unwrap_or_default();
    fingerprint(&[name.as_bytes(), uri.as_bytes()], KEY_BYTES)
}
