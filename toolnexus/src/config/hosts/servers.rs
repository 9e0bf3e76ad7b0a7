//! The lists with which Claude Code and Amp allow and forbid servers by name, command or URL.

use super::{items, texts};
use crate::config::tree::Member;
use crate::sources::mcp::{McpServer, Transport};
use crate::support::names::wildcard_match;

#[derive(Debug, Default)]
pub(super) struct ServerRules {
    /// Claude Code's `allowedMcpServers`.
    allowed: Option<Vec<Matcher>>,
    /// Its `deniedMcpServers`.
    denied: Vec<Matcher>,
    /// Amp's `mcpPermissions`, each with whether it allows. The first that matches counts.
    ordered: Vec<(Matcher, bool)>,
}

/// Says which servers a rule is about.
#[derive(Debug)]
enum Matcher {
    Name(String),
    Command(Vec<String>),
    /// Patterns for the program, and for its arguments with spaces between them.
    CommandLike(String, String),
    Url(String),
}

impl ServerRules {
    pub(super) fn read(root: &Member) -> Self {
        let of_claude = |list| items(list).iter().filter_map(Matcher::of_claude).collect();
        let allowed = root.get("allowedMcpServers").filter(|it| !it.is_null());
        let ordered = items(root.get("amp.mcpPermissions"))
            .iter()
            .filter_map(|rule| {
                let allows = rule.get("action").and_then(Member::text) == Some("allow");
                Some((Matcher::of_amp(rule.get("matches")?)?, allows))
            });
        Self {
            allowed: allowed.map(|list| of_claude(Some(list))),
            denied: of_claude(root.get("deniedMcpServers")),
            ordered: ordered.collect(),
        }
    }

    pub(super) fn allows(&self, server: &McpServer) -> bool {
        let is_match = |matcher: &Matcher| matcher.matches(server);
        let is_listed = |allowed: &Vec<Matcher>| {
            // Anyone can choose a name, so it counts only if the list has nothing surer.
            let mut surer = allowed
                .iter()
                .filter(|it| it.is_for_kind_of(server))
                .peekable();
            match surer.peek() {
                Some(_) => surer.any(is_match),
                None => allowed.iter().any(is_match),
            }
        };
        let first = self.ordered.iter().find(|(matcher, _)| is_match(matcher));
        self.allowed.as_ref().is_none_or(is_listed)
            && !self.denies(server)
            && first.is_none_or(|(_, allows)| *allows)
    }

    pub(super) fn denies(&self, server: &McpServer) -> bool {
        self.denied.iter().any(|matcher| matcher.matches(server))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.allowed.is_none() && self.denied.is_empty() && self.ordered.is_empty()
    }
}

impl Matcher {
    fn of_claude(item: &Member) -> Option<Self> {
        if let Some(command) = item.get("serverCommand") {
            return Some(Self::Command(texts(Some(command))));
        }
        if let Some(url) = item.get("serverUrl") {
            return Some(Self::Url(url.text()?.to_owned()));
        }
        Some(Self::Name(
            item.get("serverName").unwrap_or(item).text()?.into(),
        ))
    }

    fn of_amp(matches: &Member) -> Option<Self> {
        if let Some(url) = matches.get("url") {
            return Some(Self::Url(url.text()?.to_owned()));
        }
        let pattern = |key| {
            matches
                .get(key)
                .map_or("*".into(), |it| texts(Some(it)).join(" "))
        };
        Some(Self::CommandLike(pattern("command"), pattern("args")))
    }

    /// Whether it matches by a command and `server` is local, or by a URL and that is remote.
    fn is_for_kind_of(&self, server: &McpServer) -> bool {
        match self {
            Self::Name(_) => false,
            Self::Command(_) | Self::CommandLike(..) => !server.is_remote(),
            Self::Url(_) => server.is_remote(),
        }
    }

    fn matches(&self, server: &McpServer) -> bool {
        let expand = |text: &String| server.vars.expand(text).unwrap_or_else(|_| text.clone());
        match (self, &server.transport) {
            (Self::Name(name), _) => *name == server.name,
            (Self::Command(listed), Transport::Stdio(command)) => {
                listed.iter().map(expand).eq(command.iter().map(expand))
            }
            (Self::CommandLike(program, arguments), Transport::Stdio(command)) => {
                let mut words = command.iter().map(expand);
                wildcard_match(program, &words.next().unwrap_or_default())
                    && wildcard_match(arguments, &words.collect::<Vec<_>>().join(" "))
            }
            (Self::Url(pattern), Transport::Remote(url, _)) => matches_url(pattern, &expand(url)),
            _ => false,
        }
    }
}

/// Whether `url` matches a pattern, which covers every path if it has none. The host is matched on
/// its own, so that a `*` in it cannot stand for another host and the start of a path.
fn matches_url(pattern: &str, url: &str) -> bool {
    fn split(url: &str) -> Option<(String, Option<&str>)> {
        let start = url.find("://")? + "://".len();
        let end = url[start..].find(['/', '?', '#']).map(|end| start + end);
        let origin = url[..end.unwrap_or(url.len())].to_lowercase();
        Some((origin, end.map(|end| &url[end..])))
    }

    match (split(pattern), split(url)) {
        (Some((origins, paths)), Some((origin, path))) => {
            wildcard_match(&origins, &origin)
                && paths.is_none_or(|paths| wildcard_match(paths, path.unwrap_or("/")))
        }
        _ => wildcard_match(pattern, url),
    }
}
