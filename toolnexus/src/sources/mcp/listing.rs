//! Reads a server's lists, and turns their entries into our tools, prompts and resources.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::Transport;
use super::connection::Connection;
use super::fault::Fault;
use super::relay::ServerRelay;
use super::remote_tool::RemoteTool;
use super::upstream::Upstream;
use crate::sources::timeout::within;
use crate::support::json::to_json;
use crate::support::jsonrpc::METHOD_NOT_FOUND;
use crate::support::messages::quoted;
use crate::tool::{Tool, ToolSpec};
use crate::toolkit::resources::{List, Primitive};
use crate::wire::mcp::headers;

/// The most entries, and the most pages, that one list may have.
const MAX_ENTRIES: usize = 100_000;

/// One entry of a list, as the server sent it.
struct Entry {
    /// The name of a tool or prompt, or the URI of a resource or template.
    name: String,
    definition: Map<String, Value>,
}

impl Upstream {
    /// Lists the server's tools that pass its filter.
    pub(super) async fn list_tools(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        capabilities: &Value,
    ) -> Result<Vec<Arc<dyn Tool>>, Fault> {
        let entries = match self.list(connection, List::Tools).await {
            // The server has only resources or prompts.
            Err(Fault::Rpc(error))
                if error.code == METHOD_NOT_FOUND && capabilities.get("tools").is_none() =>
            {
                Vec::new()
            }
            result => result?,
        };
        let mirrors_headers =
            connection.is_modern() && matches!(self.server.transport, Transport::Remote(..));

        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        for Entry { name, definition } in entries {
            if !self.server.tools.allows(&name) {
                continue;
            }

            let spec = ToolSpec::from_definition(self.server.qualify(&name), definition);
            if mirrors_headers && !headers::are_valid(spec.input_schema(), &mut Vec::new()) {
                tracing::warn!(
                    "the tool {} is left out, since its `x-mcp-header` is invalid",
                    quoted(spec.name())
                );
                continue;
            }

            tools.push(Arc::new(RemoteTool {
                spec,
                list: List::Tools,
                remote_name: name,
                upstream: self.clone(),
            }));
        }
        Ok(tools)
    }

    /// Lists the server's prompts, resources and templates. A list that cannot be read is logged
    /// and skipped, so that the other lists and the tools are still served.
    pub(super) async fn list_primitives(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        capabilities: &Value,
    ) -> Vec<Arc<Primitive>> {
        let mut primitives = Vec::new();
        for list in List::ALL {
            if list == List::Tools || !capabilities[list.capability()].is_object() {
                continue;
            }

            match self.list(connection, list).await {
                Ok(entries) => {
                    primitives.extend(entries.into_iter().map(|entry| self.primitive(list, entry)));
                }
                Err(Fault::Rpc(error)) if error.code == METHOD_NOT_FOUND => {}
                Err(fault) => {
                    let method = list.method();
                    tracing::warn!("`{method}`: {}", self.error(fault));
                }
            }
        }
        primitives
    }

    fn primitive(self: &Arc<Self>, list: List, entry: Entry) -> Arc<Primitive> {
        let Entry {
            name: remote_name,
            mut definition,
        } = entry;

        // A URI gets no prefix, so that the resource links in the server's results still resolve.
        let local_name = if list == List::Prompts {
            self.server.qualify(&remote_name)
        } else {
            remote_name.clone()
        };
        definition.insert(list.key_member().into(), local_name.as_str().into());

        let tool = RemoteTool {
            spec: ToolSpec::new(local_name, ""),
            list,
            remote_name: remote_name.clone(),
            upstream: self.clone(),
        };
        let relay = ServerRelay {
            upstream: self.clone(),
            remote_name,
        };
        Arc::new(Primitive {
            list,
            definition,
            tool: Arc::new(tool),
            relay: Some(Arc::new(relay)),
            completers: Vec::new(),
        })
    }

    /// Reads a whole list, within the timeout of one phase of start-up.
    async fn list(&self, connection: &Arc<Connection>, list: List) -> Result<Vec<Entry>, Fault> {
        within(
            self.server.phase_timeout(),
            self.read_pages(connection, list),
        )
        .await
    }

    async fn read_pages(
        &self,
        connection: &Arc<Connection>,
        list: List,
    ) -> Result<Vec<Entry>, Fault> {
        let method = list.method();
        let member = list.result_member();
        let name_key = list.key_member();
        let mut entries = Vec::new();
        let mut seen_cursors = HashSet::new();
        let mut bytes_left = self.settings.limits.message_bytes;
        let mut params = json!({});

        loop {
            let mut page: Map<String, Value> = connection.request(method, params).await?;
            bytes_left = bytes_left.saturating_sub(to_json(&page).len());

            let Some(Value::Array(items)) = page.remove(member) else {
                let cause = format!("its reply to `{method}` has no `{member}`");
                return Err(Fault::Invalid(cause));
            };
            for item in items {
                match Entry::parse(item, name_key) {
                    Some(entry) => entries.push(entry),
                    None => tracing::warn!(
                        "the MCP server `{}` lists one of its {member} with no `{name_key}`, \
                         which is left out",
                        self.server.name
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
            let is_too_long =
                bytes_left == 0 || seen_cursors.len().max(entries.len()) > MAX_ENTRIES;
            if is_repeated || is_too_long {
                return Err(Fault::Invalid(format!("its list of {member} does not end")));
            }
            params = json!({ "cursor": cursor });
        }
    }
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
