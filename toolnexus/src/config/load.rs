//! Reads each config in turn and merges the results.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use hashlink::LinkedHashMap;

use super::fingerprints::{Fingerprints, hash};
use super::hosts::Restrictions;
use super::input::{Config, Origin};
use super::layout::{self, Layout};
use super::report::Report;
use super::{peer, server, settings, syntax, templates};
use crate::sources::a2a::Peer;
use crate::sources::mcp::McpServer;
use crate::support::error::Problem;
use crate::support::files::{decode, read_bounded};
use crate::support::messages::quoted;
use crate::support::names::{matches_any, to_strings};

const MAX_FILE_MIB: u64 = 32;
pub(crate) const MAX_FILE_BYTES: u64 = MAX_FILE_MIB * 1024 * 1024;

/// The merged contents of all config files.
#[derive(Default)]
pub(crate) struct Loaded {
    pub(crate) servers: LinkedHashMap<String, McpServer>,
    pub(crate) peers: LinkedHashMap<String, Peer>,
    /// The settings of toolnexus itself.
    pub(crate) settings: settings::Merged,
    pub(crate) fingerprints: Fingerprints,
    /// What the files restrict that have no servers. It holds for the servers of all the others.
    common_restrictions: Vec<Restrictions>,
    /// What the other files restrict. Only their rules that name a server hold beyond them.
    own_restrictions: Vec<Restrictions>,
    /// A file that has no servers, and has every local one run in a sandbox.
    confining_file: Option<PathBuf>,
    /// The servers whose entries do not say whether they have a sandbox.
    silent_on_sandbox: HashSet<String>,
    /// Patterns for the names of the servers that a list in any file turns off.
    excluded: Vec<String>,
    /// The lists of the only servers to use, from the files that have no servers. A server must
    /// match each of them.
    allowed: Vec<Vec<String>>,
}

/// Reads `configs` in order, and adds whatever is wrong with them to `problems`.
///
/// If two entries have the same name, the later one replaces the earlier and takes its position.
pub(crate) fn load(configs: &[Config], problems: &mut Vec<Problem>) -> Loaded {
    let mut loaded = Loaded::default();
    for Config(origin) in configs {
        match origin {
            Origin::Value(value) => {
                loaded.add_config(Path::new("config"), &format!("{value:#}"), problems);
            }
            Origin::File(path) => match read_file(path, problems) {
                Ok(text) => loaded.add_config(path, &text, problems),
                Err(cause) => problems.push(Problem::error(format!("{}: {cause}", path.display()))),
            },
        }
    }

    loaded.stop_unconfined_servers(problems);
    loaded.restrict_servers();
    loaded.verify(problems);
    loaded
}

impl Loaded {
    /// Parses the `text` of the config at `path`, and merges it over the earlier ones.
    fn add_config(&mut self, path: &Path, text: &str, problems: &mut Vec<Problem>) {
        let Some((text, root)) = syntax::parse(path, text, problems) else {
            return;
        };
        let vars = super::vars::vars_for(path);
        vars.protect_files_in(&text);
        let mut report = Report::new(path, &text, problems);
        let layout = layout::find(&root, path, &mut report);

        let entries = layout.servers.values().chain(layout.peers.values());
        for member in entries.chain(&layout.settings) {
            templates::note_secrets(member, &vars);
        }
        self.settings.shaping.secrets.push(vars.expanded);
        self.add_servers(&layout, Restrictions::read(&root), path, &mut report);

        for (name, member) in &layout.peers {
            let peer = peer::read(name, member, path, &mut report);
            self.fingerprints
                .peers
                .insert(name.clone(), hash(member, path, ""));
            replace_entry(&mut self.peers, name, peer);
            self.settings.note_variables(member);
        }

        for block in &layout.settings {
            self.fingerprints.add_block(block, path);
        }
        self.settings.read(&layout.settings, path, &mut report);
    }

    fn add_servers(
        &mut self,
        layout: &Layout<'_>,
        restrictions: Restrictions,
        path: &Path,
        report: &mut Report<'_>,
    ) {
        let mut may_have_sandbox = false;
        for (name, member) in &layout.servers {
            let mut server = server::read(name, member, path, &layout.sandbox, report);
            if let Some(server) = &mut server {
                server.enabled &= !layout.leaves_out(name);
                restrictions.apply(server);
            }
            if member.has_any(&["sandboxEnabled", "sandbox"]) {
                self.silent_on_sandbox.remove(name);
            } else {
                self.silent_on_sandbox.insert(name.clone());
            }
            may_have_sandbox |= server.as_ref().is_none_or(|it| it.sandbox.is_some());

            // A secret in a file may change while the entry does not.
            let expanded = server.as_ref().map(McpServer::expanded_at_start);
            let confinement = layout.sandbox.describe(member);
            let hash = hash(member, path, &format!("{confinement} {expanded:?}"));
            self.fingerprints.servers.insert(name.clone(), hash);
            (self.fingerprints.confinements).insert(name.clone(), confinement);
            replace_entry(&mut self.servers, name, server);
        }

        // With `enabled`, the block is Claude Code's, and is about its shell.
        if let Some(rules) = layout.sandbox.rules.first()
            && !may_have_sandbox
            && !rules.has("enabled")
        {
            let cause = "`sandbox` confines nothing, since no server in this file has \
                         `\"sandboxEnabled\": true`";
            report.warning(rules.offset, cause);
        }
        self.excluded
            .extend(to_strings(layout.excluded.iter().copied()));
        if layout.servers.is_empty() {
            self.common_restrictions.push(restrictions);
            self.allowed.extend(layout.allowed.clone().map(to_strings));
            if layout.sandbox.is_for_all() {
                self.confining_file = Some(path.to_owned());
            }
        } else {
            self.own_restrictions.push(restrictions);
        }
    }

    /// Turns off the servers that a file of settings would have in a sandbox. They are not given
    /// one, since the rules of a sandbox are read with the entry.
    fn stop_unconfined_servers(&mut self, problems: &mut Vec<Problem>) {
        let Some(path) = &self.confining_file else {
            return;
        };
        for (name, server) in &mut self.servers {
            let is_unconfined = server.sandbox.is_none() && !server.is_remote();
            if server.enabled && is_unconfined && self.silent_on_sandbox.contains(name) {
                server.enabled = false;
                problems.push(Problem::bad_entry(format!(
                    "{}: it asks for a sandbox, but the server {} is in another file, and so is \
                     not started; give its entry `sandboxEnabled`, as `true` or `false`",
                    path.display(),
                    quoted(name)
                )));
            }
        }
    }

    /// Applies what each file restricts for the servers of all files, and completes their
    /// fingerprints.
    fn restrict_servers(&mut self) {
        for (name, server) in &mut self.servers {
            server.enabled &= !matches_any(&self.excluded, name);
            server.enabled &= self.allowed.iter().all(|list| matches_any(list, name));
            for restrictions in &self.common_restrictions {
                restrictions.apply(server);
            }
            for restrictions in &self.own_restrictions {
                restrictions.apply_by_name(server);
            }

            let of_callers = (server.is_per_caller(), &server.forwarded_headers);
            let of_tools = (&server.tools, &server.host_rules, &server.naming);
            let of_process = (&server.sandbox, &server.inheritance);
            let limits = format!("{:?}", (server.enabled, of_callers, of_tools, of_process));
            if let Some(hash) = self.fingerprints.servers.get_mut(name) {
                hash.push_str(&limits);
            }
            self.fingerprints.server_limits.insert(name.clone(), limits);
        }
    }

    /// The server with this name, unless its entry is broken.
    pub(crate) fn usable_server(&self, name: &str) -> Option<&McpServer> {
        let server = self.servers.get(name)?;
        (!server.enabled || server.verify().is_ok()).then_some(server)
    }

    /// The peer with this name, unless its entry is broken.
    pub(crate) fn usable_peer(&self, name: &str) -> Option<&Peer> {
        let peer = self.peers.get(name)?;
        (!peer.enabled || peer.verify().is_ok()).then_some(peer)
    }

    /// The files that `{file:…}` and `envFile` name, for the settings and for the servers.
    pub(crate) fn secret_files(&self) -> Vec<PathBuf> {
        let of_servers = self
            .servers
            .values()
            .flat_map(|server| server.vars.files_read());
        of_servers
            .chain(self.settings.secret_files.clone())
            .collect()
    }

    /// Reports each enabled server and peer that cannot be used as it is configured.
    fn verify(&self, problems: &mut Vec<Problem>) {
        for server in self.servers.values().filter(|server| server.enabled) {
            if let Err(cause) = server.verify() {
                problems.push(Problem::bad_entry(format!(
                    "{}: the server {}: {cause}",
                    server.origin,
                    quoted(&server.name)
                )));
            }
        }

        for peer in self.peers.values().filter(|peer| peer.enabled) {
            if let Err(cause) = peer.verify() {
                problems.push(Problem::bad_entry(format!(
                    "{}: the agent {}: {cause}",
                    peer.origin,
                    quoted(&peer.name)
                )));
            }
        }
    }
}

/// Reads and decodes the file at `path`. The error says why it cannot be read.
fn read_file(path: &Path, problems: &mut Vec<Problem>) -> Result<String, String> {
    let bytes = read_bounded(path, MAX_FILE_BYTES).map_err(|error| match error.kind() {
        std::io::ErrorKind::FileTooLarge => {
            format!("it is over the limit of {MAX_FILE_MIB} MiB for a config file")
        }
        _ if path.is_dir() => "it is a folder; name the config file in it".to_owned(),
        _ => format!("cannot read it: {error}"),
    })?;

    let decoded = decode(bytes)?;
    if decoded.is_windows_1252 {
        problems.push(Problem::warning(format!(
            "{}: it is not UTF-8, and was read as Windows-1252; save it as UTF-8",
            path.display()
        )));
    }
    Ok(decoded.text)
}

/// Replaces the entry called `name`. A broken entry, given as `None`, still removes the earlier
/// one, because its author meant to replace that.
fn replace_entry<T>(entries: &mut LinkedHashMap<String, T>, name: &str, entry: Option<T>) {
    match entry {
        Some(entry) => entries.replace(name.to_owned(), entry),
        None => entries.remove(name),
    };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::env_file;

    const JSON_SEED: &str = r#"{"mcpServers": {
        "a": {"command": "x 'y z'", "args": ["${A:-${B}}", 1.5], "env": {"K": "é"},
            "timeout": "9s", "tools": {"t": true}},
        "b": {"type": "sse", "url": "http://h/", "headers": ["K: v"]}},
        "agents": {"p": {"card": "http://h"}}, /* c */
        "toolnexus": {"auth": {"tokens": {"c": "t"}}, "limits": {"jsonDepth": 1}},
        "a2a": {"name": "n"}, "mcpServer": {"tools": []}}"#;
    const TOML_SEED: &str = "[mcp_servers.a]\ncommand = 'x'\nargs = [\"y\"]\n\
        tool_timeout_sec = 1e9\n[toolnexus.llm]\nmodel = 1979-05-27";
    const SKILL_SEED: &str = "---\nname: a\ndescription: >-\n  b: c\ntags: [x, &y z, *y]\n\
        metadata:\n\tk: \"v\"\n---\nBody";

    /// Text that means something to one of the parsers.
    const TOKENS: [&str; 24] = [
        "{", "}", "[", "]", "\"", "'", "\\", ",", ":", "\n", "\r", "\0", "“", "\u{a0}", "\u{feff}",
        "🦀", "```", "${", "---", "//", "null", "-1e999", " ", "=",
    ];

    /// Replaces a few short ranges of `seed` with random content.
    fn mutate(seed: String, random: &mut fastrand::Rng) -> Vec<u8> {
        let mut bytes = seed.into_bytes();
        for _ in 0..random.usize(1..5) {
            let start = random.usize(..=bytes.len());
            let end = bytes.len().min(start + random.usize(..6));
            let replacement = match random.u8(..8) {
                0 => vec![random.u8(..)],
                1 => bytes[random.usize(..=start)..end].to_vec(),
                2 => TOKENS[random.usize(..TOKENS.len())].repeat(200).into(),
                _ => TOKENS[random.usize(..TOKENS.len())].into(),
            };
            bytes.splice(start..end, replacement);
        }
        bytes
    }

    /// Damaged copies of the seeds, the same on every run. Every seventh is put on a single line.
    fn mutated_inputs() -> impl Iterator<Item = Vec<u8>> {
        let seeds = [JSON_SEED, TOML_SEED, SKILL_SEED];
        let mut random = fastrand::Rng::with_seed(1);
        (0..6000).map(move |round| {
            let line_break = if round % 7 == 6 { " " } else { "\n" };
            let seed = seeds[round % seeds.len()].replace('\n', line_break);
            mutate(seed, &mut random)
        })
    }

    fn mutated_texts() -> impl Iterator<Item = String> {
        mutated_inputs().filter_map(|bytes| Some(decode(bytes).ok()?.text))
    }

    #[test]
    fn no_input_panics_the_config_reader() {
        let mut usable = 0;
        for text in mutated_texts() {
            let mut loaded = Loaded::default();
            loaded.add_config(Path::new("mcp.json"), &text, &mut Vec::new());
            usable += loaded
                .servers
                .values()
                .filter(|server| server.verify().is_ok())
                .count();
        }

        assert!(
            usable > 100,
            "the mutations left only {usable} servers usable"
        );
    }

    #[test]
    fn no_input_panics_the_skill_reader() {
        let readable = mutated_inputs()
            .filter_map(|bytes| crate::Skill::parse(bytes).ok())
            .count();

        assert!(
            readable > 100,
            "the mutations left only {readable} skills readable"
        );
    }

    #[test]
    fn no_input_panics_the_env_file_reader() {
        for text in mutated_texts() {
            let _ = env_file::parse(&text);
        }
    }
}
