//! Finds the servers, the peers and the blocks of settings, wherever a host keeps them.
//!
//! A *wrapper* is a member that holds servers, such as `mcpServers`. A file with no wrapper may
//! have its servers at the top level, or be the entry of a single server. A member that is none of
//! these is taken to belong to another program, and is ignored unless it looks like a mistake.

mod misplaced;
mod shape;

use std::path::Path;

use hashlink::LinkedHashMap;
use misplaced::refuse_misplaced;
pub(super) use misplaced::report_overrides;
use shape::{
    contains_server, is_agent_setting, is_bare_server, is_clearly_server, is_close_to, is_foreign,
    is_peer, is_server, resembles_server,
};

use super::confinement::FileSandbox;
use super::hosts::Restrictions;
use super::report::Report;
use super::tree::{Member, Node, normalize};
use crate::support::messages::{did_you_mean, quoted};
use crate::support::names::wildcard_match;

/// The normalized keys of wrappers.
const WRAPPER_KEYS: [&str; 4] = ["mcpservers", "servers", "contextservers", "ampmcpservers"];

/// The keys under which VS Code nests its settings.
const NESTING_KEYS: [&str; 3] = ["customizations", "vscode", "settings"];

/// The top-level keys that configure toolnexus itself.
const SETTINGS_KEYS: [&str; 4] = ["toolnexus", "a2a", "mcpServer", "builtins"];

/// Entries by name, in the order of the file.
type Entries<'a> = LinkedHashMap<String, &'a Member>;

/// The parts of one config file that concern this program.
#[derive(Default)]
pub(super) struct Layout<'a> {
    pub(super) servers: Entries<'a>,
    pub(super) peers: Entries<'a>,
    /// The blocks that configure toolnexus itself.
    pub(super) settings: Vec<&'a Member>,
    has_wrapper: bool,
    /// The only servers that may be used, if the file has such a list.
    pub(super) allowed: Option<Vec<&'a str>>,
    /// The servers that a list in the file turns off.
    pub(super) excluded: Vec<&'a str>,
    pub(super) sandbox: FileSandbox<'a>,
}

/// Finds the entries and the settings under `root`, the tree of the file at `path`.
pub(super) fn find<'a>(root: &'a Member, path: &Path, report: &mut Report<'_>) -> Layout<'a> {
    let mut layout = Layout::default();
    match &root.node {
        Node::List(_) => layout.add_wrapper(root, report),
        Node::Map(_) => layout.find_wrappers(root, report),
        _ => report.fatal(
            0,
            r#"a config file is an object, such as {"mcpServers": {…}}"#,
        ),
    }
    refuse_misplaced(root, report);

    for member in root.members() {
        if !member.is_comment() && !is_foreign(member) {
            layout.add_top_level(member, report);
        }
    }

    if is_bare_server(root) && !layout.has_wrapper && layout.servers.is_empty() {
        layout.add_bare_server(root, path, report);
    }
    if layout.servers.is_empty() && layout.peers.is_empty() {
        layout.warn_of_no_servers(root, report);
    }
    layout
}

impl<'a> Layout<'a> {
    /// Whether the file has a list of the only servers to use, which lacks the one called `name`.
    pub(super) fn leaves_out(&self, name: &str) -> bool {
        let lacks = |allowed: &Vec<&str>| !allowed.iter().any(|it| wildcard_match(it, name));
        self.allowed.as_ref().is_some_and(lacks)
    }

    /// Reads the wrappers under `parent`, and the lists that turn servers on and off.
    fn find_wrappers(&mut self, parent: &'a Member, report: &mut Report<'_>) {
        self.sandbox.add(parent);
        for member in parent.members() {
            // A server can have a name such as `servers` or `settings`.
            let is_single_server = is_server(member) && !member.members().iter().all(is_server);
            if is_single_server && !member.is("mcpServers") && !member.is("mcp") {
                continue;
            }

            match normalize(&member.key).as_str() {
                key if WRAPPER_KEYS.contains(&key) => self.add_wrapper(member, report),
                key if NESTING_KEYS.contains(&key) => self.find_wrappers(member, report),
                "mcp" if member.get("command").and_then(Member::text).is_none() => {
                    self.add_mcp_block(member, report);
                }
                "disabledmcpservers" | "disabledmcpjsonservers" | "excludemcpservers" => {
                    self.excluded.extend(names_in(member));
                }
                "allowmcpservers" => self.allowed = Some(names_in(member)),
                _ => {}
            }
        }

        // Projects come last, because a project's entry overrides the user's.
        if let Some(projects) = parent.get("projects") {
            self.add_projects(projects, report);
        }
    }

    /// Reads `mcp`, where opencode keeps its servers, Gemini its lists of allowed and excluded
    /// servers, and VS Code another wrapper.
    fn add_mcp_block(&mut self, block: &'a Member, report: &mut Report<'_>) {
        self.find_wrappers(block, report);

        for entry in block.members() {
            let has_type = entry.get("type").and_then(Member::text).is_some();
            if has_type || resembles_server(entry) {
                self.has_wrapper = true;
                add_entry(&mut self.servers, &entry.key, entry, report);
            }
        }

        if let Some(allowed) = block.get("allowed")
            && !is_server(allowed)
        {
            self.allowed = Some(names_in(allowed));
        }
        if let Some(excluded) = block.get("excluded") {
            self.excluded.extend(names_in(excluded));
        }
    }

    /// Reads the project that is the working directory. Claude Code keeps the servers of all
    /// projects in one file, keyed by folder.
    fn add_projects(&mut self, projects: &'a Member, report: &mut Report<'_>) {
        let working_dir = std::env::current_dir()
            .and_then(|dir| dir.canonicalize())
            .ok();

        for project in projects.members() {
            let servers = project.get("mcpServers").map(Member::members);
            let project_dir = Path::new(&project.key).canonicalize().ok();
            if project_dir.is_some() && project_dir == working_dir {
                // A project with no servers of its own may still turn the user's off.
                self.find_wrappers(project, report);
            } else if !servers.unwrap_or_default().is_empty() {
                report.warning(
                    project.offset,
                    format_args!(
                        "the servers of the project {} are used only in that folder",
                        quoted(&project.key)
                    ),
                );
            }
        }
    }

    /// Adds the servers in `wrapper`, which is an object or a list.
    fn add_wrapper(&mut self, wrapper: &'a Member, report: &mut Report<'_>) {
        self.has_wrapper = true;
        if wrapper.text().is_some() {
            report.bad_entry(
                wrapper.offset,
                format_args!(
                    "{} must be an object with a member for each server",
                    quoted(&wrapper.key)
                ),
            );
        }

        for item in wrapper.items() {
            if let Some(name) = item.get("name").and_then(Member::text) {
                add_entry(&mut self.servers, name, item, report);
            } else if !is_server(item) && contains_server(item) {
                self.add_wrapper(item, report);
            } else {
                report.bad_entry(item.offset, "a server in a list needs a `name`");
            }
        }

        for entry in wrapper.members().iter().filter(|entry| !entry.is_comment()) {
            if has_wrapper_key(entry) && contains_server(entry) {
                report.warning(
                    entry.offset,
                    "a whole config was pasted inside another, and its servers are read; \
                     remove the inner wrapper",
                );
                self.add_wrapper(entry, report);
            } else {
                add_entry(&mut self.servers, &entry.key, entry, report);
            }
        }
    }

    /// Reads a top-level member as peers, as settings or as a server. The wrappers must have been
    /// read already.
    fn add_top_level(&mut self, member: &'a Member, report: &mut Report<'_>) {
        let has_settings_key = SETTINGS_KEYS.iter().any(|key| member.is(key));

        if member.is("agents") {
            self.add_peers(member, report);
        } else if has_settings_key && !member.has("command") {
            self.settings.push(member);
        } else if !resembles_server(member) {
            self.report_likely_mistake(member, report);
        } else if self.has_wrapper {
            warn_of_stray_server(member, report);
        } else {
            add_entry(&mut self.servers, &member.key, member, report);
        }
    }

    fn add_peers(&mut self, agents: &'a Member, report: &mut Report<'_>) {
        for entry in agents.members().iter().filter(|entry| !entry.is_comment()) {
            if is_peer(entry) {
                add_entry(&mut self.peers, &entry.key, entry, report);
            } else if !is_agent_setting(entry) {
                report.warning(
                    entry.offset,
                    format_args!(
                        "the agent {} is left out; give it a `card` if it is an A2A peer",
                        quoted(&entry.key)
                    ),
                );
            }
        }
    }

    /// Reports a top-level member that is not read, if it was probably meant for this program.
    fn report_likely_mistake(&self, member: &Member, report: &mut Report<'_>) {
        let key = normalize(&member.key);

        if !member.members().is_empty() && is_close_to(&key, "toolnexus") {
            let hint = did_you_mean(&key, ["toolnexus"]);
            report.fatal(
                member.offset,
                format_args!("unknown key {}{hint}", quoted(&member.key)),
            );
        } else if self.has_wrapper && !has_wrapper_key(member) && is_close_to(&key, "mcpservers") {
            report.warning(
                member.offset,
                format_args!(
                    "{} is left out; did you mean `mcpServers`?",
                    quoted(&member.key)
                ),
            );
        } else if member.is("tools") {
            misplaced::report_overrides(member, report);
        } else if misplaced::is_policy(member) {
            report.fatal(
                member.offset,
                format_args!(
                    "{} has no effect at the top level; move it under `toolnexus`",
                    quoted(&member.key)
                ),
            );
        } else if self.has_wrapper {
            misplaced::report_doubtful(member, report);
        }
    }

    /// Whether the file restricts the servers of other files.
    fn restricts_others(&self, root: &Member) -> bool {
        !self.excluded.is_empty() || self.allowed.is_some() || !Restrictions::read(root).is_empty()
    }

    /// Adds the whole file as one server. Without a `name`, the server is named after the file.
    fn add_bare_server(&mut self, root: &'a Member, path: &Path, report: &mut Report<'_>) {
        let name = match root.get("name").and_then(Member::text) {
            Some(name) => name.to_owned(),
            None => path
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
        };
        report.file_warning(format_args!(
            "it is one server's entry, and is read as {}; put it under a name in `mcpServers`",
            quoted(&name)
        ));
        self.servers.insert(name, root);
    }

    /// Warns that the file has no servers, unless it is evidently meant to hold only settings.
    fn warn_of_no_servers(&self, root: &Member, report: &mut Report<'_>) {
        let unknown_wrapper = root
            .members()
            .iter()
            .find(|member| !is_foreign(member) && contains_server(member));

        let hint = match unknown_wrapper {
            _ if self.has_wrapper => String::new(),
            Some(member) => format!(", not under {}", quoted(&member.key)),
            None if self.settings.is_empty() && !self.restricts_others(root) => String::new(),
            None => return,
        };
        report.file_warning(format_args!(
            "it has no servers; they stand under `mcpServers`{hint}"
        ));
    }
}

fn has_wrapper_key(member: &Member) -> bool {
    WRAPPER_KEYS.contains(&normalize(&member.key).as_str())
}

/// The strings in a list. A single string counts as a list of one.
fn names_in(list: &Member) -> Vec<&str> {
    match list.text() {
        Some(name) => vec![name],
        None => list.items().iter().filter_map(Member::text).collect(),
    }
}

/// Warns of a server that is at the top level of a file that has a wrapper.
fn warn_of_stray_server(member: &Member, report: &mut Report<'_>) {
    let is_wrapper = has_wrapper_key(member) || member.is("mcp");
    if !is_wrapper && is_clearly_server(member) {
        report.warning(
            member.offset,
            format_args!(
                "{} stands outside `mcpServers`, and is left out; move it inside",
                quoted(&member.key)
            ),
        );
    }
}

/// Adds an entry, and warns if it replaces one of the same name.
fn add_entry<'a>(
    entries: &mut Entries<'a>,
    name: &str,
    entry: &'a Member,
    report: &mut Report<'_>,
) {
    if let Some(earlier) = entries.replace(name.to_owned(), entry) {
        let location = report.location(earlier.offset);
        report.warning(
            entry.offset,
            format_args!(
                "{} is given twice, and this one replaces that at {location}; remove or rename one",
                quoted(name)
            ),
        );
    }
}
