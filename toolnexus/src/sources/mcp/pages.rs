//! Reads a server's lists, page by page.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::connection::Connection;
use super::fault::Fault;
use super::freshness::time_to_live;
use super::upstream::Upstream;
use crate::sources::timeout::within;
use crate::support::heap_size::Footprint;
use crate::support::jsonrpc::METHOD_NOT_FOUND;
use crate::support::limits::exceeded;
use crate::toolkit::resources::List;

/// The most entries, and the most pages, that one list may have.
const MAX_ENTRIES: usize = 100_000;
/// A list is kept parsed, and may then take this many times `messageBytes`.
const TREE_ALLOWANCE: usize = 2;

/// One entry of a list, as the server sent it.
#[derive(Default)]
pub(super) struct Entry {
    /// The name of a tool or prompt, or the URI of a resource or template.
    pub(super) name: String,
    pub(super) definition: Map<String, Value>,
}

impl Entry {
    /// Returns `None` unless `item` is an object with a non-empty string under `name_key`.
    fn parse(item: Value, name_key: &str) -> Option<Self> {
        let Value::Object(definition) = item else {
            return None;
        };
        let name = definition.get(name_key)?.as_str()?.to_owned();
        if name.is_empty() {
            return None;
        }
        Some(Self { name, definition })
    }
}

pub(super) struct ListReader<'a> {
    upstream: &'a Upstream,
    connection: &'a Arc<Connection>,
    capabilities: &'a Value,
    /// The shortest time for which a page that has been read stays fresh.
    pub(super) time_to_live: Option<Duration>,
}

impl<'a> ListReader<'a> {
    pub(super) fn new(
        upstream: &'a Upstream,
        connection: &'a Arc<Connection>,
        capabilities: &'a Value,
    ) -> Self {
        Self {
            upstream,
            connection,
            capabilities,
            time_to_live: None,
        }
    }

    /// Lists the server's prompts, resources and templates. A list that cannot be read is logged
    /// and skipped, so that the other lists and the tools are still served.
    pub(super) async fn list_primitives(&mut self) -> Vec<(List, Entry)> {
        let mut primitives = Vec::new();
        for list in List::ALL {
            if list == List::Tools || !self.capabilities[list.capability()].is_object() {
                continue;
            }

            match self.list(list).await {
                Ok(entries) => primitives.extend(entries.into_iter().map(|entry| (list, entry))),
                Err(Fault::Rpc(error)) if error.code == METHOD_NOT_FOUND => {}
                Err(fault) => {
                    let method = list.method();
                    tracing::warn!("`{method}`: {}", self.upstream.server.error(fault));
                }
            }
        }
        primitives
    }

    /// Reads a whole list, within the timeout of one phase of start-up.
    pub(super) async fn list(&mut self, list: List) -> Result<Vec<Entry>, Fault> {
        within(self.upstream.server.phase_timeout(), self.read_pages(list)).await
    }

    async fn read_pages(&mut self, list: List) -> Result<Vec<Entry>, Fault> {
        let connection = self.connection;
        let method = list.method();
        let member = list.result_member();
        let name_key = list.key_member();
        let mut entries = Vec::new();
        let mut seen_cursors = HashSet::new();
        let max_bytes = self.upstream.settings.limits.message_bytes;
        let mut bytes = 0;
        let mut params = json!({});

        loop {
            let mut page: Map<String, Value> = connection.request(method, params).await?;
            let footprint = Footprint::of(&page);
            bytes += footprint.text.max(footprint.tree / TREE_ALLOWANCE);
            if bytes > max_bytes {
                let what = format!("its list of {member} does not end, or");
                return Err(Fault::Invalid(exceeded(
                    &what,
                    max_bytes,
                    "bytes",
                    "messageBytes",
                )));
            }

            if connection.is_modern() {
                let capability = &self.capabilities[list.capability()];
                let of_page = time_to_live(page.get("ttlMs"), capability);
                self.time_to_live = self.time_to_live.into_iter().chain(of_page).min();
            }

            let Some(Value::Array(items)) = page.remove(member) else {
                let cause = format!("its reply to `{method}` has no `{member}`");
                return Err(Fault::Invalid(cause));
            };
            for item in items {
                match Entry::parse(item, name_key) {
                    Some(entry) => entries.push(entry),
                    None if !connection.router.warnings.allows() => {}
                    None => tracing::warn!(
                        "the MCP server `{}` lists one of its {member} with no `{name_key}`, \
                         which is left out",
                        self.upstream.server.name
                    ),
                }
            }

            let Some(cursor) = page.get("nextCursor").and_then(Value::as_str) else {
                return Ok(entries);
            };
            // A legacy server marks the last page with an empty cursor. For a modern server that is
            // an ordinary cursor, unless it comes twice.
            if cursor.is_empty() && (!connection.is_modern() || seen_cursors.contains("")) {
                return Ok(entries);
            }

            let is_repeated = !seen_cursors.insert(cursor.to_owned());
            let is_too_long = seen_cursors.len().max(entries.len()) > MAX_ENTRIES;
            if is_repeated || is_too_long {
                return Err(Fault::Invalid(format!("its list of {member} does not end")));
            }
            params = json!({ "cursor": cursor });
        }
    }
}
