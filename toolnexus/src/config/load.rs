//! Reads each config in turn and merges the results.

use std::collections::HashMap;
use std::path::Path;

use hashlink::LinkedHashMap;

use super::input::{Config, Origin};
use super::report::Report;
use super::{layout, peer, server, settings, syntax, tree};
use crate::sources::a2a::Peer;
use crate::sources::mcp::McpServer;
use crate::support::error::Problem;
use crate::support::files::{decode, read_bounded};
use crate::support::ids::fingerprint;

const MAX_FILE: u64 = 32 * 1024 * 1024;

/// What all the config files say together.
#[derive(Default)]
pub(crate) struct Loaded {
    pub(crate) servers: LinkedHashMap<String, McpServer>,
    pub(crate) peers: LinkedHashMap<String, Peer>,
    pub(crate) own: settings::Merged,
    pub(crate) prints: Prints,
}

/// A hash of each entry, broken ones included, and of our own blocks, to tell what an edit has
/// changed.
#[derive(Default, Clone)]
pub(crate) struct Prints {
    pub(crate) servers: HashMap<String, String>,
    pub(crate) peers: HashMap<String, String>,
    pub(crate) own: Vec<String>,
}

/// Reads `configs` in order. Of two entries with one name the later counts, in the place of the
/// earlier.
pub(crate) fn load(configs: &[Config], problems: &mut Vec<Problem>) -> Loaded {
    let mut loaded = Loaded::default();
    for Config(origin) in configs {
        match origin {
            Origin::Value(value) => read(
                Path::new("config"),
                &format!("{value:#}"),
                &mut loaded,
                problems,
            ),
            Origin::File(path) => match text_of(path, problems) {
                Ok(text) => read(path, &text, &mut loaded, problems),
                Err(cause) => problems.push(Problem::error(format!("{}: {cause}", path.display()))),
            },
        }
    }
    let servers = loaded
        .servers
        .values()
        .filter(|server| server.enabled)
        .map(|server| ("server", &server.name, &server.origin, server.verify()));
    let peers = loaded
        .peers
        .values()
        .filter(|peer| peer.enabled)
        .map(|peer| ("agent", &peer.name, &peer.origin, peer.verify().map(drop)));
    for (kind, name, origin, verdict) in servers.chain(peers) {
        problems.extend(verdict.err().map(|cause| {
            Problem::bad_entry(format!(
                "{origin}: the {kind} {}: {cause}",
                crate::support::messages::quoted(name)
            ))
        }));
    }
    loaded
}

fn text_of(path: &Path, problems: &mut Vec<Problem>) -> Result<String, String> {
    let bytes = read_bounded(path, MAX_FILE).map_err(|error| match error.kind() {
        std::io::ErrorKind::FileTooLarge => format!(
            "it is over the limit of {} MiB for a config file",
            MAX_FILE >> 20
        ),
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

fn read(path: &Path, text: &str, loaded: &mut Loaded, problems: &mut Vec<Problem>) {
    let Some((text, root)) = syntax::parse(path, text, problems) else {
        return;
    };
    let mut report = Report::new(path, &text, problems);
    let found = layout::survey(&root, path, &mut report);
    let print = |member: &tree::Member| {
        fingerprint(
            &[
                path.as_os_str().as_encoded_bytes(),
                member.to_value().to_string().as_bytes(),
            ],
            16,
        )
    };
    for (name, member) in &found.servers {
        let server = server::read(name, member, path, &mut report).map(|server| McpServer {
            enabled: server.enabled && !found.is_off(name),
            ..server
        });
        loaded.prints.servers.insert(
            name.clone(),
            format!("{} {}", print(member), found.is_off(name)),
        );
        put(&mut loaded.servers, name, server);
    }
    for (name, member) in &found.peers {
        loaded.prints.peers.insert(name.clone(), print(member));
        put(
            &mut loaded.peers,
            name,
            peer::read(name, member, path, &mut report),
        );
    }
    loaded
        .prints
        .own
        .extend(found.own.iter().map(|block| print(block)));
    loaded.own.read(&found.own, path, &mut report);
}

/// An entry that is broken still displaces the earlier one, which its author meant to replace.
fn put<T>(entries: &mut LinkedHashMap<String, T>, name: &str, entry: Option<T>) {
    match entry {
        Some(entry) => entries.replace(name.to_owned(), entry),
        None => entries.remove(name),
    };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::env_file;

    const SEEDS: [&str; 3] = [
        r#"{"mcpServers": {"a": {"command": "x 'y z'", "args": ["${A:-${B}}", 1.5], "env": {"K": "é"}, "timeout": "9s", "tools": {"t": true}},
            "b": {"type": "sse", "url": "http://h/", "headers": ["K: v"]}}, "agents": {"p": {"card": "http://h"}}, /* c */
            "toolnexus": {"auth": {"tokens": {"c": "t"}}, "limits": {"jsonDepth": 1}}, "a2a": {"name": "n"}, "mcpServer": {"tools": []}}"#,
        "[mcp_servers.a]\ncommand = 'x'\nargs = [\"y\"]\ntool_timeout_sec = 1e9\n[toolnexus.llm]\nmodel = 1979-05-27",
        "---\nname: a\ndescription: >-\n  b: c\ntags: [x, &y z, *y]\nmetadata:\n\tk: \"v\"\n---\nBody",
    ];
    const PIECES: [&str; 24] = [
        "{", "}", "[", "]", "\"", "'", "\\", ",", ":", "\n", "\r", "\0", "“", "\u{a0}", "\u{feff}",
        "🦀", "```", "${", "---", "//", "null", "-1e999", " ", "=",
    ];

    #[test]
    fn no_input_panics_the_config_reader_or_the_skill_reader() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut servers, mut skills) = (0, 0);
        for round in 0..6000 {
            let mut bytes = SEEDS[round % SEEDS.len()]
                .replace('\n', ["\n", " "][round % 7 / 6])
                .into_bytes();
            for _ in 0..random.usize(1..5) {
                let start = random.usize(..=bytes.len());
                let end = bytes.len().min(start + random.usize(..6));
                let piece = match random.u8(..8) {
                    0 => vec![random.u8(..)],
                    1 => bytes[random.usize(..=start)..end].to_vec(),
                    2 => PIECES[random.usize(..PIECES.len())].repeat(200).into(),
                    _ => PIECES[random.usize(..PIECES.len())].into(),
                };
                bytes.splice(start..end, piece);
            }
            skills += usize::from(crate::Skill::parse(bytes.clone()).is_ok());
            if let Ok(decoded) = decode(bytes) {
                let mut loaded = Loaded::default();
                read(
                    Path::new("mcp.json"),
                    &decoded.text,
                    &mut loaded,
                    &mut Vec::new(),
                );
                servers += loaded
                    .servers
                    .values()
                    .filter(|server| server.verify().is_ok())
                    .count();
                let _ = env_file::parse(&decoded.text);
            }
        }
        assert!(
            servers > 100 && skills > 100,
            "the mutations must leave some inputs readable: {servers} {skills}"
        );
    }
}
