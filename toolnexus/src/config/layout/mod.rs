//! Finds the servers, the peers and our own blocks, wherever each host keeps them.

mod misplaced;
mod shape;

use std::path::Path;

use hashlink::LinkedHashMap;
use misplaced::refuse_misplaced;
use shape::{is_foreign, is_server, resembles_server};

use super::report::Report;
use super::tree::{Member, Node, plain};
use crate::support::messages::{did_you_mean, quoted};

/// The keys that hold a map of servers, in their plain form.
const WRAPPERS: [&str; 4] = ["mcpservers", "servers", "contextservers", "ampmcpservers"];
/// The keys under which VS Code nests its settings.
const NESTS: [&str; 3] = ["customizations", "vscode", "settings"];
const OWN: [&str; 4] = ["toolnexus", "a2a", "mcpServer", "builtins"];

type Entries<'a> = LinkedHashMap<String, &'a Member>;

#[derive(Default)]
pub(super) struct Found<'a> {
    pub(super) servers: Entries<'a>,
    pub(super) peers: Entries<'a>,
    pub(super) own: Vec<&'a Member>,
    has_wrapper: bool,
    allowed: Option<Vec<&'a str>>,
    excluded: Vec<&'a str>,
}

pub(super) fn survey<'a>(root: &'a Member, path: &Path, report: &mut Report<'_>) -> Found<'a> {
    let mut found = Found::default();
    let is_bare = ["command", "url", "serverUrl", "httpUrl"]
        .iter()
        .filter_map(|key| root.get(key))
        .any(|member| member.members().is_empty() && !matches!(member.node, Node::Map(_)));
    match &root.node {
        Node::List(_) => found.add_servers(root, report),
        Node::Map(_) => found.search(root, report),
        _ => report.fatal(
            0,
            r#"a config file is an object, such as {"mcpServers": {…}}"#,
        ),
    }
    refuse_misplaced(root, 0, report);
    for member in root
        .members()
        .iter()
        .filter(|member| !member.is_comment() && !is_foreign(member))
    {
        found.classify(member, report);
    }
    if is_bare && !found.has_wrapper && found.servers.is_empty() {
        let name = root.get("name").and_then(Member::text).map_or_else(
            || path.file_stem().unwrap_or_default().to_string_lossy(),
            Into::into,
        );
        report.file_warning(format_args!(
            "it is one server's entry, and is read as {}; put it under a name in `mcpServers`",
            quoted(&name)
        ));
        found.servers.insert(name.into(), root);
    }
    if found.servers.is_empty() && found.peers.is_empty() {
        let hint = root
            .members()
            .iter()
            .filter(|member| !found.has_wrapper && !is_foreign(member))
            .find(|member| member.members().iter().any(is_server));
        let hint = hint
            .map(|member| format!(", not under {}", quoted(&member.key)))
            .unwrap_or_default();
        if found.own.is_empty() || !hint.is_empty() || found.has_wrapper {
            report.file_warning(format_args!(
                "it has no servers; they stand under `mcpServers`{hint}"
            ));
        }
    }
    found
}

impl<'a> Found<'a> {
    /// Whether a list elsewhere in the file turns this server off.
    pub(super) fn is_off(&self, name: &str) -> bool {
        self.excluded.contains(&name)
            || self
                .allowed
                .as_ref()
                .is_some_and(|allowed| !allowed.contains(&name))
    }

    fn search(&mut self, parent: &'a Member, report: &mut Report<'_>) {
        let names = |list: &'a Member| {
            list.items()
                .iter()
                .chain([list])
                .filter_map(Member::text)
                .collect::<Vec<_>>()
        };
        for member in parent.members() {
            let is_named_server = is_server(member) && !member.members().iter().all(is_server);
            match plain(&member.key).as_str() {
                _ if is_named_server && !member.is("mcpServers") && !member.is("mcp") => {}
                key if WRAPPERS.contains(&key) => self.add_servers(member, report),
                key if NESTS.contains(&key) => self.search(member, report),
                // opencode keeps its servers here, Gemini its lists, and VS Code a further wrapper.
                "mcp" if member.get("command").and_then(Member::text).is_none() => {
                    self.search(member, report);
                    let is_entry = |inner: &&Member| {
                        resembles_server(inner)
                            || inner.get("type").is_some_and(|kind| kind.text().is_some())
                    };
                    for entry in member.members().iter().filter(is_entry) {
                        self.has_wrapper = true;
                        add(&mut self.servers, &entry.key, entry, report);
                    }
                    self.allowed = member
                        .get("allowed")
                        .filter(|list| !is_server(list))
                        .map(names)
                        .or(self.allowed.take());
                    self.excluded
                        .extend(member.get("excluded").map(names).unwrap_or_default());
                }
                "disabledmcpservers" | "disabledmcpjsonservers" | "excludemcpservers" => {
                    self.excluded.extend(names(member))
                }
                "allowmcpservers" => self.allowed = Some(names(member)),
                _ => {}
            }
        }
        // Last, since a project's entry wins over the user's.
        parent
            .get("projects")
            .into_iter()
            .for_each(|projects| self.add_projects(projects, report));
    }

    /// Claude Code keeps the servers of every project in one file, by folder.
    fn add_projects(&mut self, projects: &'a Member, report: &mut Report<'_>) {
        let here = std::env::current_dir()
            .and_then(|here| here.canonicalize())
            .ok();
        for project in projects.members().iter().filter(|project| {
            project
                .get("mcpServers")
                .is_some_and(|servers| !servers.members().is_empty())
        }) {
            match Path::new(&project.key).canonicalize().ok() {
                folder if folder.is_some() && folder == here => self.search(project, report),
                _ => report.warning(
                    project.at,
                    format_args!(
                        "the servers of the project {} are used only in that folder",
                        quoted(&project.key)
                    ),
                ),
            }
        }
    }

    fn add_servers(&mut self, wrapper: &'a Member, report: &mut Report<'_>) {
        self.has_wrapper = true;
        if wrapper.text().is_some() {
            report.bad_entry(
                wrapper.at,
                format_args!(
                    "{} must be an object with a member for each server",
                    quoted(&wrapper.key)
                ),
            );
        }
        for item in wrapper.items() {
            match item.get("name").and_then(Member::text) {
                Some(name) => add(&mut self.servers, name, item, report),
                None if !is_server(item) && item.members().iter().any(is_server) => {
                    self.add_servers(item, report)
                }
                None => report.bad_entry(item.at, "a server in a list needs a `name`"),
            }
        }
        for entry in wrapper.members().iter().filter(|entry| !entry.is_comment()) {
            if WRAPPERS.contains(&plain(&entry.key).as_str())
                && entry.members().iter().any(is_server)
            {
                report.warning(
                    entry.at,
                    "a whole config was pasted inside another, and its servers are read; remove the inner wrapper",
                );
                self.add_servers(entry, report);
            } else {
                add(&mut self.servers, &entry.key, entry, report);
            }
        }
    }

    /// Sorts a top-level member that is no wrapper. What is not ours belongs to another program.
    fn classify(&mut self, member: &'a Member, report: &mut Report<'_>) {
        let key = plain(&member.key);
        if member.is("agents") {
            // Other programs have agents too, which are no peers and have no card.
            let is_peer = |entry: &&Member| {
                entry.text().is_some_and(|text| text.contains("://"))
                    || ["card", "url", "headers", "pollEvery"]
                        .iter()
                        .any(|key| entry.get(key).is_some())
            };
            // Codex and Gemini keep settings of their own here.
            let is_setting = |entry: &Member| {
                entry.text().is_some()
                    || entry.is("overrides")
                    || entry.get("config_file").is_some()
            };
            for entry in member
                .members()
                .iter()
                .filter(|entry| !entry.is_comment() && (is_peer(entry) || !is_setting(entry)))
            {
                match is_peer(&entry) {
                    true => add(&mut self.peers, &entry.key, entry, report),
                    false => report.warning(
                        entry.at,
                        format_args!(
                            "the agent {} is left out; give it a `card` if it is an A2A peer",
                            quoted(&entry.key)
                        ),
                    ),
                }
            }
        } else if OWN.iter().any(|own| member.is(own)) && member.get("command").is_none() {
            self.own.push(member);
        } else if is_server(member)
            && (WRAPPERS.contains(&key.as_str()) || key == "mcp")
            && self.has_wrapper
        {
            // It has been read as a wrapper.
        } else if resembles_server(member) && self.has_wrapper {
            let is_clear = member.get("command").is_some() && member.get("args").is_some()
                || member.get("type").is_some() && member.get("url").is_some();
            if is_clear {
                report.warning(
                    member.at,
                    format_args!(
                        "{} stands outside `mcpServers`, and is left out; move it inside",
                        quoted(&member.key)
                    ),
                );
            }
        } else if resembles_server(member) {
            add(&mut self.servers, &member.key, member, report);
        } else if !member.members().is_empty()
            && strsim::damerau_levenshtein(&crate::support::messages::clip(&key, 20), "toolnexus")
                <= 2
        {
            report.fatal(
                member.at,
                format_args!(
                    "unknown key {}{}",
                    quoted(&member.key),
                    did_you_mean(&key, ["toolnexus"])
                ),
            );
        } else if self.has_wrapper
            && !WRAPPERS.contains(&key.as_str())
            && strsim::damerau_levenshtein(&crate::support::messages::clip(&key, 20), "mcpservers")
                <= 2
        {
            report.warning(
                member.at,
                format_args!(
                    "{} is left out; did you mean `mcpServers`?",
                    quoted(&member.key)
                ),
            );
        } else if key == "auth"
            && ["tokens", "jwt"]
                .iter()
                .any(|key| member.get(key).is_some())
        {
            report.fatal(
                member.at,
                "`auth` has no effect at the top level; move it under `toolnexus`",
            );
        }
    }
}

fn add<'a>(entries: &mut Entries<'a>, name: &str, entry: &'a Member, report: &mut Report<'_>) {
    if let Some(earlier) = entries.replace(name.to_owned(), entry) {
        let place = report.place(earlier.at);
        report.warning(
            entry.at,
            format_args!(
                "{} is given twice, and this one replaces that at {place}; remove or rename one",
                quoted(name)
            ),
        );
    }
}
