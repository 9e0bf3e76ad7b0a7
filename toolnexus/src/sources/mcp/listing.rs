//! Reads a server's lists, and turns their entries into our tools, prompts and resources.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::McpServer;
use super::connection::Connection;
use super::fault::Fault;
use super::handshake::Greeting;
use super::relay::ServerRelay;
use super::remote_tool::RemoteTool;
use super::sessions::Sessions;
use super::upstream::Upstream;
use crate::sources::timeout::within;
use crate::support::heap_size::Footprint;
use crate::support::json::to_json;
use crate::support::jsonrpc::METHOD_NOT_FOUND;
use crate::support::limits::exceeded;
use crate::support::messages::quoted;
use crate::tool::{Tool, ToolSpec};
use crate::toolkit::resources::{List, Primitive};
use crate::toolkit::{Connected, StderrTail};
use crate::wire::mcp::headers;

/// The most entries, and the most pages, that one list may have.
const MAX_ENTRIES: usize = 100_000;
/// A list is kept parsed, and may then take this many times `messageBytes`.
const TREE_ALLOWANCE: usize = 2;

/// One entry of a list, as the server sent it.
struct Entry {
    /// The name of a tool or prompt, or the URI of a resource or template.
    name: String,
    definition: Map<String, Value>,
}

/// What a server has listed on one connection.
pub(super) struct Lists {
    tools: Vec<Entry>,
    primitives: Vec<(List, Entry)>,
    /// Whether the arguments that a tool marks with `x-mcp-header` are sent as headers too.
    mirrors_headers: bool,
    protocol: String,
    instructions: Option<String>,
    is_stateful: bool,
    pub(super) stderr: Option<StderrTail>,
}

impl Lists {
    /// Leaves out the resources, which may be the data of whoever listed them.
    pub(super) fn without_resources(mut self) -> Self {
        self.primitives.retain(|(list, _)| *list == List::Prompts);
        self
    }

    /// The lists as JSON, which is the same for two sessions only if they have listed the same.
    pub(super) fn to_json(&self) -> String {
        let tools = self.tools.iter().map(|entry| (List::Tools, entry));
        let primitives = self.primitives.iter().map(|(list, entry)| (*list, entry));
        let entries = tools.chain(primitives);
        let entries: Vec<_> = entries
            .map(|(list, entry)| (list.method(), &entry.definition))
            .collect();
        to_json(&(entries, &self.instructions))
    }

    /// Turns the entries that pass the filter of `server` into tools and primitives, which run in
    /// `sessions`.
    pub(super) fn into_connected(
        self,
        server: &McpServer,
        sessions: &Arc<dyn Sessions>,
    ) -> Connected {
        let names: Vec<_> = self.tools.iter().map(|entry| &entry.name).collect();
        let warnings = server.tools.warnings(&names);

        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        for Entry { name, definition } in self.tools {
            if !server.tools.allows(&name) {
                continue;
            }

            let spec = ToolSpec::from_definition(server.qualify(&name), definition);
            if self.mirrors_headers && !headers::are_valid(spec.input_schema(), &mut Vec::new()) {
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
                sessions: sessions.clone(),
            }));
        }

        let primitives = self.primitives.into_iter();
        Connected {
            skipped: Vec::new(),
            warnings,
            has_shared_state: self.is_stateful && !server.is_per_caller(),
            tools,
            primitives: primitives
                .map(|(list, entry)| entry.into_primitive(list, server, sessions))
                .collect(),
            protocol: self.protocol,
            instructions: self.instructions,
            stderr: self.stderr,
        }
    }
}

impl Upstream {
    /// Reads all of the server's lists.
    pub(super) async fn read_lists(
        &self,
        connection: &Arc<Connection>,
        greeting: &Greeting,
    ) -> Result<Lists, Fault> {
        let capabilities = &greeting.capabilities;
        let tools = match self.list(connection, List::Tools).await {
            // The server has only resources or prompts.
            Err(Fault::Rpc(error))
                if error.code == METHOD_NOT_FOUND && capabilities.get("tools").is_none() =>
            {
                Vec::new()
            }
            result => result?,
        };

        let revision = connection.revision.get().copied().unwrap_or_default();
        Ok(Lists {
            tools,
            primitives: self.list_primitives(connection, capabilities).await,
            mirrors_headers: connection.is_modern() && self.server.is_remote(),
            protocol: format!("MCP {revision}"),
            instructions: greeting.instructions.clone(),
            is_stateful: connection.is_stateful(),
            stderr: None,
        })
    }

    /// Lists the server's prompts, resources and templates. A list that cannot be read is logged
    /// and skipped, so that the other lists and the tools are still served.
    async fn list_primitives(
        &self,
        connection: &Arc<Connection>,
        capabilities: &Value,
    ) -> Vec<(List, Entry)> {
        let mut primitives = Vec::new();
        for list in List::ALL {
            if list == List::Tools || !capabilities[list.capability()].is_object() {
                continue;
            }

            match self.list(connection, list).await {
                Ok(entries) => primitives.extend(entries.into_iter().map(|entry| (list, entry))),
                Err(Fault::Rpc(error)) if error.code == METHOD_NOT_FOUND => {}
                Err(fault) => {
                    let method = list.method();
                    tracing::warn!("`{method}`: {}", self.server.error(fault));
                }
            }
        }
        primitives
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
        let max_bytes = self.settings.limits.message_bytes;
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
            let is_too_long = seen_cursors.len().max(entries.len()) > MAX_ENTRIES;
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

    fn into_primitive(
        self,
        list: List,
        server: &McpServer,
        sessions: &Arc<dyn Sessions>,
    ) -> Arc<Primitive> {
        let Self {
            name: remote_name,
            mut definition,
        } = self;

        // A URI gets no prefix, so that the resource links in the server's results still resolve.
        let local_name = if list == List::Prompts {
            server.qualify(&remote_name)
        } else {
            remote_name.clone()
        };
        definition.insert(list.key_member().into(), local_name.as_str().into());

        let tool = RemoteTool {
            spec: ToolSpec::new(local_name, ""),
            list,
            remote_name: remote_name.clone(),
            sessions: sessions.clone(),
        };
        let relay = ServerRelay {
            sessions: sessions.clone(),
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
}
