//! Reads a server's lists, and makes tools and offers of their entries.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::Transport;
use super::connection::Connection;
use super::fault::Fault;
use super::relay::Relayed;
use super::remote_tool::Remote;
use super::upstream::Upstream;
use crate::sources::timeout::within;
use crate::support::jsonrpc::METHOD_NOT_FOUND;
use crate::support::messages::quoted;
use crate::tool::{Tool, ToolSpec};
use crate::toolkit::resources::{List, Primitive};
use crate::wire::mcp::headers;

const MAX_ENTRIES: usize = 100_000;

type Entry = (String, Map<String, Value>);

impl Upstream {
    pub(super) async fn tools(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        capabilities: &Value,
    ) -> Result<Vec<Arc<dyn Tool>>, Fault> {
        let entries = match self.entries(connection, List::Tools).await {
            // A server of resources or prompts alone.
            Err(Fault::Rpc(error))
                if error.code == METHOD_NOT_FOUND && capabilities.get("tools").is_none() =>
            {
                Vec::new()
            }
            listed => listed?,
        };
        let mirrors =
            connection.is_modern() && matches!(self.server.transport, Transport::Remote(..));
        let define = |(name, definition): Entry| {
            let spec = ToolSpec::from_definition(self.server.qualify(&name), definition);
            if mirrors && !headers::are_valid(spec.input_schema(), &mut Vec::new()) {
                tracing::warn!(
                    "the tool {} is left out, since its `x-mcp-header` is invalid",
                    quoted(spec.name())
                );
                return None;
            }
            Some(Arc::new(Remote {
                spec,
                list: List::Tools,
                name,
                upstream: self.clone(),
            }) as _)
        };
        Ok(entries
            .into_iter()
            .filter(|(name, _)| self.server.tools.allows(name))
            .filter_map(define)
            .collect())
    }

    /// Its prompts, resources and templates. A list that cannot be read costs no other, and no
    /// tool.
    pub(super) async fn primitives(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        capabilities: &Value,
    ) -> Vec<Arc<Primitive>> {
        let mut primitives = Vec::new();
        for list in List::ALL
            .into_iter()
            .filter(|list| *list != List::Tools && capabilities[list.capability()].is_object())
        {
            match self.entries(connection, list).await {
                Ok(entries) => {
                    primitives.extend(entries.into_iter().map(|entry| self.primitive(list, entry)))
                }
                Err(Fault::Rpc(error)) if error.code == METHOD_NOT_FOUND => {}
                Err(fault) => tracing::warn!("`{}`: {}", list.wire().0, self.error(fault)),
            }
        }
        primitives
    }

    /// A URI stays as it is, so that the links in results lead somewhere.
    fn primitive(self: &Arc<Self>, list: List, (name, mut definition): Entry) -> Arc<Primitive> {
        let ours = if list == List::Prompts {
            self.server.qualify(&name)
        } else {
            name.clone()
        };
        definition.insert(list.wire().2.into(), ours.as_str().into());
        let tool = Arc::new(Remote {
            spec: ToolSpec::new(ours, ""),
            list,
            name: name.clone(),
            upstream: self.clone(),
        });
        Arc::new(Primitive {
            list,
            definition,
            tool,
            relay: Some(Arc::new(Relayed {
                upstream: self.clone(),
                name,
            })),
            completers: Vec::new(),
        })
    }

    /// Every page of a list, as entries by their names.
    async fn entries(&self, connection: &Arc<Connection>, list: List) -> Result<Vec<Entry>, Fault> {
        let (method, member, key) = list.wire();
        let (mut entries, mut cursors, mut params, mut room) = (
            Vec::new(),
            HashSet::new(),
            json!({}),
            self.settings.limits.message_bytes,
        );
        let paging = async {
            loop {
                let mut page: Map<String, Value> = connection.request(method, params).await?;
                room = room.saturating_sub(crate::support::json::to_json(&page).len());
                let Some(Value::Array(listed)) = page.remove(member) else {
                    return Err(Fault::Invalid(format!(
                        "its reply to `{method}` has no `{member}`"
                    )));
                };
                for entry in listed {
                    match (
                        entry[key]
                            .as_str()
                            .filter(|name| !name.is_empty())
                            .map(str::to_owned),
                        entry,
                    ) {
                        (Some(name), Value::Object(definition)) => entries.push((name, definition)),
                        _ => tracing::warn!(
                            "the MCP server `{}` lists one of its {member} with no `{key}`, which is left out",
                            self.server.name
                        ),
                    }
                }
                // Older servers mean the end by an empty one. Since 2026-07-28 it is a cursor like
                // any other.
                let Some(cursor) =
                    page.get("nextCursor")
                        .and_then(Value::as_str)
                        .filter(|cursor| {
                            !cursor.is_empty() || connection.is_modern() && !cursors.contains("")
                        })
                else {
                    return Ok(entries);
                };
                params = json!({ "cursor": cursor });
                if !cursors.insert(cursor.to_owned())
                    || room == 0
                    || cursors.len().max(entries.len()) > MAX_ENTRIES
                {
                    return Err(Fault::Invalid(format!("its list of {member} does not end")));
                }
            }
        };
        within(self.server.phase_timeout(), paging).await
    }
}
