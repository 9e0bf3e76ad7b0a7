//! One entry of `mcpServers`, in the form of any host.

use std::path::Path;

use super::entry::Entry;
use super::report::Report;
use super::tree::{Member, Node, plain};
use super::vars::vars_for;
use super::{command, env_file, filter, headers};
use crate::sources::mcp::{McpServer, Remote, Transport};
use crate::support::messages::{did_you_mean, quoted};

/// Keys that matter only to another host's own interface.
const IGNORED: [&str; 22] = [
    "autoApprove",
    "alwaysAllow",
    "name",
    "description",
    "title",
    "icon",
    "note",
    "notes",
    "id",
    "version",
    "gallery",
    "dev",
    "trust",
    "source",
    "settings",
    "watchPaths",
    "required",
    "env_vars",
    "default_tools_approval_mode",
    "remote",
    "tags",
    "supports_parallel_tool_calls",
];

pub(super) fn read(
    name: &str,
    member: &Member,
    path: &Path,
    report: &mut Report<'_>,
) -> Option<McpServer> {
    let mut entry = Entry::new("server", name, member, report);
    if !matches!(member.node, Node::Map(_)) || name.trim().is_empty() {
        entry.fail(
            member.at,
            "an entry needs a name, and an object with `command` or `url`",
        );
        return None;
    }
    if member.get("settings").is_some() && !["command", "url"].iter().any(|key| entry.has(key)) {
        entry.warn(
            member.at,
            "it is left out, since only its editor's extension can start it; give it a `command`",
        );
        return None;
    }
    let file = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let is_cline_file = file.ends_with("mcp_settings.json") || path.ends_with(".roo/mcp.json");
    let counts_seconds = is_cline_file
        || ["autoApprove", "alwaysAllow", "transportType"]
            .iter()
            .any(|key| entry.has(key));
    ["transport", "command", "requestInit"]
        .into_iter()
        .for_each(|key| entry.flatten(key));

    let mut server = McpServer::new(name.to_owned(), transport(&mut entry));
    (server.origin, server.vars, server.enabled, server.tools) = (
        entry.origin(),
        vars_for(path),
        entry.enabled(),
        filter::read(&mut entry),
    );
    server.env = entry.pairs(&["env", "environment"], '=');
    server.cwd = entry
        .text(&["cwd", "workingDirectory"])
        .map(|(_, folder)| folder);
    server.headers = headers::read(&mut entry);
    let timeout = entry
        .duration(&["timeout"], counts_seconds)
        .or(entry.duration(&["timeoutMs"], false));
    server.timeout = timeout
        .or(entry.duration(&["tool_timeout_sec"], true))
        .unwrap_or(server.timeout);
    server.startup_timeout = entry
        .duration(&["startupTimeout", "startup_timeout_ms"], false)
        .or(entry.duration(&["startup_timeout_sec"], true));
    server.serial = entry.flag(&["serial"]).unwrap_or(false);
    server.forwarded = entry
        .take(&["forwardHeaders"])
        .map(|names| entry.list(names))
        .unwrap_or_default();
    oauth(&mut entry, &mut server);
    if let Some((_, file)) = entry.text(&["envFile"]) {
        match server
            .vars
            .read(&file)
            .map_err(|error| error.to_string())
            .and_then(|text| env_file::parse(&text))
        {
            Ok(variables) => server.vars.overrides = variables,
            Err(cause) => server.defect = Some(format!("its `envFile`: {cause}")),
        }
    }
    entry.finish(&IGNORED).then_some(server)
}

fn transport(entry: &mut Entry<'_, '_, '_>) -> Transport {
    let (stated, command) = (
        entry.text(&["type", "transport", "transportType"]),
        command::read(entry),
    );
    let url = entry
        .text(&["url", "serverUrl", "httpUrl", "baseUrl", "uri"])
        .map(|(at, url)| {
            if url.contains("&amp;") {
                entry.warn(
                    at,
                    "its URL has `&amp;`, as a web page writes `&`; write `&`",
                );
            }
            url
        });
    let (at, kind) = stated
        .as_ref()
        .map_or((entry.at, None), |(at, kind)| (*at, Some(plain(kind))));
    let cause = match (kind.as_deref(), url, command.is_empty()) {
        (Some("stdio" | "local"), _, false) | (None, None, false) => {
            return Transport::Stdio(command);
        }
        (
            Some(
                "http" | "https" | "remote" | "streamablehttp" | "streamable" | "httpstream"
                | "url",
            ),
            Some(url),
            _,
        )
        | (None, Some(url), true) => {
            return Transport::Remote(url, Remote::Http);
        }
        (Some("sse"), Some(url), _) => return Transport::Remote(url, Remote::Sse),
        (None, Some(_), false) => {
            "it has both `command` and `url`; remove one, or say which counts with `type`"
                .to_owned()
        }
        (None, None, true) => "it has neither `command` nor `url`; give one".to_owned(),
        (Some("stdio" | "local"), ..) => {
            "its type is local, but it has no `command`; give one, or change `type` to `http`"
                .to_owned()
        }
        (Some("http" | "remote" | "streamablehttp" | "sse"), ..) => {
            "its type is remote, but it has no `url`; give one, or change `type` to `stdio`"
                .to_owned()
        }
        (Some(other), ..) => {
            format!(
                "the type {} is none of `stdio`, `http` and `sse`{}",
                quoted(other),
                did_you_mean(other, ["stdio", "http", "sse", "local", "remote"])
            )
        }
    };
    entry.fail(at, cause);
    Transport::Stdio(Vec::new())
}

#[cfg(feature = "oauth")]
fn oauth(entry: &mut Entry<'_, '_, '_>, server: &mut McpServer) {
    let Some(block) = entry.take(&["oauth"]) else {
        return;
    };
    if block.flag().or(block.get("enabled").and_then(Member::flag)) == Some(false) {
        return server.oauth = None;
    }
    let text = |name| block.get(name).and_then(Member::text).map(str::to_owned);
    let scopes = block
        .get("scopes")
        .or(block.get("scope"))
        .map(|scopes| entry.list(scopes))
        .unwrap_or_default();
    let callback_port = text("callbackPort").map_or(Ok(0), |port| port.parse());
    if callback_port.is_err() {
        entry.fail(block.at, "`oauth.callbackPort` must be a port's number");
    }
    server.oauth = Some(crate::sources::mcp::OAuth {
        client_id: text("clientId"),
        client_secret: text("clientSecret"),
        client_metadata_url: text("clientMetadataUrl"),
        scopes: scopes
            .iter()
            .flat_map(|scopes| scopes.split_whitespace())
            .map(Into::into)
            .collect(),
        callback_port: callback_port.unwrap_or(0),
        token_file: None,
    });
}

#[cfg(not(feature = "oauth"))]
fn oauth(entry: &mut Entry<'_, '_, '_>, _: &mut McpServer) {
    if let Some(block) = entry
        .take(&["oauth"])
        .filter(|block| block.flag() != Some(false))
    {
        entry.warn(
            block.at,
            "`oauth` is ignored, since this program is built without the feature `oauth`",
        );
    }
}
