//! Turns the entries of a server's lists into our tools, prompts and resources.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::connection::Connection;
use super::fault::Fault;
use super::handshake::Greeting;
use super::links::Links;
use super::pages::{Entry, ListReader};
use super::relay::ServerRelay;
use super::remote_tool::RemoteTool;
use super::sessions::Sessions;
use super::upstream::{Blueprint, Upstream};
use super::{McpServer, host_rules};
use crate::support::json::to_json;
use crate::support::jsonrpc::METHOD_NOT_FOUND;
use crate::support::messages::quoted;
use crate::tool::{Tool, ToolSpec};
use crate::toolkit::lock::LockedSource;
use crate::toolkit::resources::{List, Primitive};
use crate::toolkit::{Connected, StderrTail};

/// What a server has listed on one connection.
pub(super) struct Lists {
    tools: Vec<Entry>,
    primitives: Vec<(List, Entry)>,
    /// Whether the arguments that a tool marks with `x-mcp-header` are sent as headers too.
    mirrors_headers: bool,
    protocol: String,
    instructions: Option<String>,
    is_stateful: bool,
    has_resources: bool,
    links: Arc<Links>,
    /// How long the lists stay fresh, unless that is until the server announces a change.
    pub(super) time_to_live: Option<Duration>,
    pub(super) stderr: Option<StderrTail>,
}

impl Lists {
    /// Returns what a server that is not running provides, by what the lock file has of it.
    pub(super) fn from_lock(
        locked: &LockedSource,
        blueprint: &Blueprint,
        sessions: &Arc<dyn Sessions>,
    ) -> Connected {
        let mut tools = Vec::new();
        for (name, mut definition) in locked.tools.clone() {
            definition.insert("name".into(), name.as_str().into());
            tools.push(Entry { name, definition });
        }
        let server = &blueprint.server;
        let lists = Self {
            tools,
            primitives: Vec::new(),
            mirrors_headers: false,
            protocol: "MCP, listed from the lock file".into(),
            instructions: locked.instructions.clone(),
            is_stateful: !server.is_remote(),
            has_resources: false,
            links: blueprint.links.clone(),
            time_to_live: None,
            stderr: None,
        };
        Connected {
            // The file has only the tools that have passed the filter, so that cannot be judged.
            warnings: server.sandbox_warnings(),
            ..lists.into_connected(server, sessions)
        }
    }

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
        mut self,
        server: &McpServer,
        sessions: &Arc<dyn Sessions>,
    ) -> Connected {
        // The lock file is sorted, and the list must not change when the server starts.
        if server.is_lazy {
            self.tools.sort_by(|one, other| one.name.cmp(&other.name));
        }
        let names: Vec<_> = self.tools.iter().map(|entry| &entry.name).collect();
        let warnings = [server.tools.warnings(&names), server.sandbox_warnings()].concat();

        let mut skipped = Vec::new();
        let mut specs = Vec::new();
        let mut unserved = Vec::new();
        for Entry { name, definition } in self.tools {
            let mut spec = ToolSpec::from_definition(server.qualify(&name), definition);
            spec.serial_server = server.serial.then(|| server.name.as_str().into());
            if !server.tools.allows(&name) || !host_rules::admit(&server.host_rules, &mut spec) {
                unserved.extend(spec.bare_name().map(str::to_owned));
            } else if let (true, Err(cause)) = (self.mirrors_headers, &spec.header_arguments) {
                let name = quoted(spec.name());
                skipped.push(format!("{name}, whose `x-mcp-header` is invalid: {cause}"));
                unserved.extend(spec.bare_name().map(str::to_owned));
            } else {
                specs.push(spec);
            }
        }
        prepare_for_views(&mut specs, unserved.into());

        let to_tool = |spec| -> Arc<dyn Tool> {
            Arc::new(RemoteTool {
                spec,
                list: List::Tools,
                sessions: sessions.clone(),
            })
        };
        let tools = specs.into_iter().map(to_tool).collect();

        let relay = |remote_name: &str| ServerRelay {
            sessions: sessions.clone(),
            remote_name: remote_name.to_owned(),
            has_resources: self.has_resources,
            links: self.links.clone(),
        };
        let mut primitives = Vec::new();
        for (list, entry) in self.primitives {
            let relay = relay(&entry.name);
            primitives.push(Arc::new(entry.into_primitive(list, server, relay)));
        }
        let reader = Entry::default().into_primitive(List::Resources, server, relay(""));
        primitives.push(Arc::new(Primitive {
            is_listed: false,
            ..reader
        }));

        Connected {
            skipped,
            warnings,
            has_shared_state: self.is_stateful && !server.is_per_caller(),
            tools,
            primitives,
            protocol: self.protocol,
            instructions: self.instructions,
            stderr: self.stderr,
            expiring: None,
        }
    }
}

/// Records what it takes to tell which tool a view of this server means, if it has any views.
fn prepare_for_views(specs: &mut [ToolSpec], unserved: Arc<[String]>) {
    if specs.iter().all(|spec| spec.view_uri().is_none()) {
        return;
    }
    for spec in specs {
        spec.publish_bare_name();
        spec.unserved_siblings = spec.view_uri().map(|_| unserved.clone());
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
        let mut reader = ListReader::new(self, connection, capabilities);
        let mut tools = match reader.list(List::Tools).await {
            // The server has only resources or prompts.
            Err(Fault::Rpc(error))
                if error.code == METHOD_NOT_FOUND && capabilities.get("tools").is_none() =>
            {
                Vec::new()
            }
            result => result?,
        };

        // What a tool says of tasks counts only if its server has them.
        if !capabilities["tasks"]["requests"]["tools"]["call"].is_object() {
            for tool in &mut tools {
                tool.definition.shift_remove("execution");
            }
        }

        let revision = connection
            .revision
            .get()
            .map_or("", |revision| revision.as_str());
        Ok(Lists {
            tools,
            primitives: reader.list_primitives().await,
            mirrors_headers: connection.is_modern() && self.server.is_remote(),
            protocol: format!("MCP {revision}"),
            instructions: greeting.instructions.clone(),
            is_stateful: connection.is_stateful(),
            has_resources: capabilities["resources"].is_object(),
            links: self.links.clone(),
            time_to_live: reader.time_to_live,
            stderr: None,
        })
    }

    /// Reads the list of tools again, and returns the present definition of one of them.
    pub(super) async fn current_spec(&self, remote_name: &str) -> Result<Option<ToolSpec>, Fault> {
        let connection = self.connection().await?;
        let mut reader = ListReader::new(self, &connection, &Value::Null);
        let tools = reader.list(List::Tools).await?;
        connection.router.lists_changed.notify_one();
        let entry = tools.into_iter().find(|entry| entry.name == remote_name);
        Ok(entry.map(|entry| ToolSpec::from_definition(entry.name, entry.definition)))
    }
}

impl Entry {
    fn into_primitive(self, list: List, server: &McpServer, relay: ServerRelay) -> Primitive {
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

        let mut spec = ToolSpec::new(local_name, "");
        spec.remote_name = Some(remote_name);
        let tool = RemoteTool {
            spec,
            list,
            sessions: relay.sessions.clone(),
        };
        Primitive {
            list,
            is_listed: true,
            definition,
            tool: Arc::new(tool),
            relay: Some(Arc::new(relay)),
            completers: Vec::new(),
        }
    }
}
