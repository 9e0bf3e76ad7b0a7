//! Reads the keys that confine a local server: its sandbox, and what it inherits.
//!
//! If one of these were ignored, a server would run with more than its owner believes. So a mistake
//! in any of them fails the entry.

use super::entry::{Entry, is_near_miss};
use super::tree::{Member, Node, normalize};
use crate::sources::mcp::{McpServer, Sandbox};
use crate::support::messages::{did_you_mean, quoted};

/// The variables that Codex gives every server, beside those in `env_vars`.
const CODEX_VARIABLES: [&str; 7] = ["LOGNAME", "SHELL", "USER", "LANG", "LC_ALL", "TERM", "TZ"];

/// The lists in a `sandbox` block, each after the object that holds it.
const LISTS: [&str; 5] = [
    "filesystem.allowWrite",
    "filesystem.denyWrite",
    "filesystem.denyRead",
    "network.allowedDomains",
    "network.deniedDomains",
];

/// What a file says at its top level about the sandboxes of all its servers.
#[derive(Default)]
pub(super) struct FileSandbox<'a> {
    /// The blocks called `sandbox`, which hold for each server that has a sandbox.
    pub(super) rules: Vec<&'a Member>,
    /// A `sandboxEnabled` that stands beside the servers, which is then the default for each.
    pub(super) is_enabled: bool,
    /// A setting with which another host runs in a sandbox itself, and so its servers too.
    pub(super) of_host: Option<&'a Member>,
}

impl<'a> FileSandbox<'a> {
    /// Reads the members of `parent`, which holds a wrapper of servers or is the top level.
    pub(super) fn add(&mut self, parent: &'a Member) {
        for member in parent.members() {
            let has_rules = member.has_any(&["filesystem", "network"]);
            if is_near_miss(&member.key, "sandbox") && has_rules
                || member.is("sandbox") && member.is_map()
            {
                self.rules.push(member);
            } else if member.is("sandboxEnabled") {
                self.is_enabled = !member.is_off();
            }
        }
        let of_gemini = parent.get("tools").and_then(|tools| tools.get("sandbox"));
        let mut settings = of_gemini.into_iter().chain(parent.get("sandbox"));
        let is_on = |setting: &&Member| {
            setting.text().is_some_and(|it| !it.is_empty()) && !setting.is_off()
        };
        self.of_host = settings.find(is_on).or(self.of_host);
    }

    /// Whether the file has every local server run in a sandbox.
    pub(super) fn is_for_all(&self) -> bool {
        self.is_enabled || self.of_host.is_some()
    }

    /// The text of all that confines the server `member`, to tell whether an edit has changed it.
    pub(super) fn describe(&self, member: &Member) -> String {
        let is_confining = |member: &&Member| {
            let key = normalize(&member.key);
            key.contains("sandbox")
                || is_near_miss(&key, "inheritEnv")
                || is_near_miss(&key, "sandboxEnabled")
        };
        let own: Vec<_> = member.members().iter().filter(is_confining).collect();
        let has_sandbox = self.is_enabled || !own.is_empty();
        let of_file = self.rules.iter().copied().filter(|_| has_sandbox);
        let members = own.into_iter().chain(of_file).chain(self.of_host);
        let values: Vec<_> = members.map(|it| (&it.key, it.to_value())).collect();
        format!("{} {values:?}", self.is_enabled)
    }
}

/// Takes `sandboxEnabled` and `sandbox`.
pub(super) fn read_sandbox(
    entry: &mut Entry<'_, '_, '_>,
    server: &McpServer,
    file: &FileSandbox<'_>,
) -> Option<Sandbox> {
    let stated = entry.flag(&["sandboxEnabled"]);
    let own = entry.take(&["sandbox"]);
    entry.fail_near_misses("sandboxEnabled");
    entry.fail_near_misses("sandbox");

    let is_enabled = stated.or(own.map(|own| !own.is_off()));
    if let Some(setting) = file.of_host.filter(|_| !server.is_remote())
        && is_enabled.is_none()
    {
        entry.fail(
            setting.offset,
            "this file's host runs it in a sandbox of its own, which this program cannot; \
             give the entry `sandboxEnabled`, as `true` or `false`",
        );
    }
    if !is_enabled.unwrap_or(file.is_enabled && !server.is_remote()) {
        return None;
    }

    let mut sandbox = Sandbox::new();
    for block in file.rules.iter().copied().chain(own) {
        if block.is_map() {
            sandbox = add_rules(entry, sandbox, block);
        } else if block.flag().is_none() {
            entry.fail_type(block, "an object with `filesystem` or `network`");
        }
    }
    Some(sandbox)
}

fn add_rules(entry: &mut Entry<'_, '_, '_>, mut sandbox: Sandbox, block: &Member) -> Sandbox {
    let mut lists = Vec::new();
    for part in block.members().iter().filter(|part| !part.is_comment()) {
        if part.is_map() {
            let inner = part.members().iter().filter(|list| !list.is_comment());
            lists.extend(inner.map(|list| (format!("{}.{}", part.key, list.key), list)));
        } else {
            lists.push((part.key.clone(), part));
        }
    }

    for (path, list) in lists.into_iter().filter(|(_, list)| !list.is_null()) {
        sandbox = match normalize(&path).as_str() {
            "filesystemallowwrite" => sandbox.allow_write(entry.list(list)),
            "filesystemdenywrite" => sandbox.deny_write(entry.list(list)),
            "filesystemdenyread" => sandbox.deny_read(entry.list(list)),
            "networkalloweddomains" => sandbox.allow_domains(entry.list(list)),
            "networkdenieddomains" => sandbox.deny_domains(entry.list(list)),
            _ => {
                let mut hint = did_you_mean(&path, LISTS);
                if hint.is_empty() {
                    hint = format!("; it can have `{}`", LISTS.join("`, `"));
                }
                let key = quoted(&path);
                let cause = format!("its sandbox has {key}, which cannot be enforced{hint}");
                entry.fail(list.offset, cause);
                sandbox
            }
        };
    }
    sandbox
}

/// Takes `inheritEnv` and Codex's `env_vars`. `member` is the whole entry.
pub(super) fn read_inheritance(
    entry: &mut Entry<'_, '_, '_>,
    server: &mut McpServer,
    member: &Member,
) {
    let of_codex = entry.take(&["env_vars"]).map(|list| {
        let items = list.items().iter();
        let names = items.filter_map(|item| item.get("name").unwrap_or(item).text());
        names.chain(CODEX_VARIABLES).map(str::to_owned).collect()
    });
    server.inheritance.only = match entry.take(&["inheritEnv"]) {
        None => of_codex,
        Some(list) if matches!(list.node, Node::List(_)) => Some(entry.list(list)),
        Some(setting) => {
            if setting.flag().is_none() {
                entry.fail_type(setting, "`true`, `false` or a list of names");
            }
            setting.is_off().then(Vec::new)
        }
    };
    entry.fail_near_misses("inheritEnv");

    // In VS Code, `null` removes a variable.
    let env = member.get("env").map(Member::members).unwrap_or_default();
    let removed = env.iter().filter(|variable| variable.is_null());
    server.inheritance.never = removed.map(|variable| variable.key.clone()).collect();

    if let Some((place, offset)) = entry.text_with_offset(&["experimental_environment"])
        && place != "local"
    {
        entry.fail(
            offset,
            "it is meant to run on another machine, which this program cannot do",
        );
    }
}
