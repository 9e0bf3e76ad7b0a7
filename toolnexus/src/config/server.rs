//! Reads one entry of `mcpServers` as an MCP server, in the format of any host.

use std::path::Path;

use super::confinement::{FileSandbox, read_inheritance, read_sandbox};
use super::duration::{self, Unit};
use super::entry::Entry;
use super::report::Report;
use super::tree::{Member, Node, normalize};
use super::vars::vars_for;
use super::{command, env_file, filter, headers, oauth, tool_settings};
use crate::sources::mcp::{McpServer, Remote, Transport};
use crate::support::messages::{did_you_mean, quoted};

/// Keys that matter only to another host. They have no effect here, and get no warning.
const IGNORED_KEYS: [&str; 20] = [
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
    "remote",
    "tags",
    "supports_parallel_tool_calls",
];

/// Reads the server called `name`. Returns `None` if the entry is broken or cannot be used here.
pub(super) fn read(
    name: &str,
    member: &Member,
    path: &Path,
    sandbox: &FileSandbox<'_>,
    report: &mut Report<'_>,
) -> Option<McpServer> {
    let mut entry = Entry::new("server", name, member, report);
    if !member.is_map() || name.trim().is_empty() {
        entry.fail(
            member.offset,
            "an entry needs a name, and an object with `command` or `url`",
        );
        return None;
    }
    if member.has("settings") && !entry.has_any(&["command", "url"]) {
        entry.warn(
            member.offset,
            "it is left out, since only its editor's extension can start it; give it a `command`",
        );
        return None;
    }

    let timeout_unit = timeout_unit(&entry, path);
    for key in ["transport", "command", "requestInit"] {
        entry.flatten(key);
    }

    let mut server = McpServer::new(name.to_owned(), read_transport(&mut entry));
    server.origin = entry.location();
    server.vars = vars_for(path);
    read_env_file(&mut entry, &mut server);
    server.enabled = entry.enabled();
    server.tools = filter::read(&mut entry);
    server.env = entry.pairs(&["env", "environment"], '=');
    server.cwd = entry.text(&["cwd", "workingDirectory"]);
    server.headers = headers::read(&mut entry);
    read_timeouts(&mut entry, &mut server, timeout_unit);
    server.serial = entry.flag(&["serial"]).unwrap_or(false);
    server.forwarded_headers = match entry.take(&["forwardHeaders"]) {
        Some(names) => entry.list(names),
        None => Vec::new(),
    };
    oauth::read(&mut entry, &mut server);
    read_per_caller(&mut entry, &mut server);
    server.is_lazy = entry.flag(&["lazy"]).unwrap_or(false);
    server.idle_timeout = duration::read(&mut entry, &["idleMs"], Unit::Milliseconds, &server.vars);
    server.sandbox = read_sandbox(&mut entry, &server, sandbox);
    read_inheritance(&mut entry, &mut server, member);
    (server.host_rules).extend(tool_settings::read_approvals(&mut entry, member));
    let server = read_prefix(&mut entry, server);

    let is_usable = entry.finish(&IGNORED_KEYS);
    is_usable.then_some(server)
}

/// The unit of a bare number under `timeout`. Cline and Roo count seconds, and are recognized by
/// the names of their files or by their own keys.
fn timeout_unit(entry: &Entry<'_, '_, '_>, path: &Path) -> Unit {
    let file_name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let is_cline_file = file_name.ends_with("mcp_settings.json") || path.ends_with(".roo/mcp.json");

    if is_cline_file || entry.has_any(&["autoApprove", "alwaysAllow", "transportType"]) {
        Unit::Seconds
    } else {
        Unit::Milliseconds
    }
}

/// Takes every spelling of the two timeouts, so that one that loses is not reported as unknown.
fn read_timeouts(entry: &mut Entry<'_, '_, '_>, server: &mut McpServer, timeout_unit: Unit) {
    let timeout = duration::read(entry, &["timeout"], timeout_unit, &server.vars);
    let timeout_ms = duration::read(entry, &["timeoutMs"], Unit::Milliseconds, &server.vars);
    let timeout_sec = duration::read(entry, &["tool_timeout_sec"], Unit::Seconds, &server.vars);
    if let Some(timeout) = timeout.or(timeout_ms).or(timeout_sec) {
        server.timeout = timeout;
    }

    let startup_ms = duration::read(
        entry,
        &["startupTimeout", "startup_timeout_ms"],
        Unit::Milliseconds,
        &server.vars,
    );
    let startup_sec = duration::read(entry, &["startup_timeout_sec"], Unit::Seconds, &server.vars);
    server.startup_timeout = startup_ms.or(startup_sec);
}

fn read_per_caller(entry: &mut Entry<'_, '_, '_>, server: &mut McpServer) {
    server.per_caller = entry.flag(&["perCaller"]).unwrap_or(false);
    // If a misspelt key were ignored, the callers would share what they should not.
    entry.fail_near_misses("perCaller");
    entry.fail_near_misses("forwardHeaders");
    if !server.forwarded_headers.is_empty() && matches!(server.transport, Transport::Stdio(_)) {
        entry.warn(
            entry.offset,
            "`forwardHeaders` has no effect on a local server",
        );
    }
}

/// Takes `prefix`, which is a text, or `false` for none.
fn read_prefix(entry: &mut Entry<'_, '_, '_>, server: McpServer) -> McpServer {
    let Some(member) = entry.take(&["prefix"]) else {
        return server;
    };
    match (&member.node, member.text().map(str::trim)) {
        (_, Some("true")) => server,
        (_, Some("false")) => server.prefix(""),
        (Node::Text(_), Some(prefix)) => server.prefix(prefix),
        _ => {
            entry.fail_type(member, "a string, or `false` for none");
            server
        }
    }
}

/// Loads the variables in the entry's `envFile`. A file that cannot be read is recorded as an error
/// of the server, and does not make the entry fail.
fn read_env_file(entry: &mut Entry<'_, '_, '_>, server: &mut McpServer) {
    let Some(file) = entry.text(&["envFile"]) else {
        return;
    };

    let text = server.vars.read(&file).map_err(|error| error.to_string());
    match text.and_then(|text| env_file::parse(&text)) {
        Ok(variables) => server.vars.overrides = variables,
        Err(cause) => server.config_error = Some(format!("its `envFile`: {cause}")),
    }
}

/// Takes `type`, `command` and `url`. If they make no transport, the entry fails, and a placeholder
/// is returned so that the other keys can still be checked.
fn read_transport(entry: &mut Entry<'_, '_, '_>) -> Transport {
    let stated_type = entry.text_with_offset(&["type", "transport", "transportType"]);
    let command = command::read(entry);
    let url = read_url(entry);

    let (transport, offset) = match stated_type {
        Some((name, offset)) => (transport_of_type(&normalize(&name), command, url), offset),
        None => (infer_transport(command, url), entry.offset),
    };
    transport.unwrap_or_else(|cause| {
        entry.fail(offset, cause);
        Transport::Stdio(Vec::new())
    })
}

fn read_url(entry: &mut Entry<'_, '_, '_>) -> Option<String> {
    let (url, offset) =
        entry.text_with_offset(&["url", "serverUrl", "httpUrl", "baseUrl", "uri"])?;
    if url.contains("&amp;") {
        entry.warn(
            offset,
            "its URL has `&amp;`, as a web page writes `&`; write `&`",
        );
    }
    Some(url)
}

/// The transport of an entry that has no `type`.
fn infer_transport(command: Vec<String>, url: Option<String>) -> Result<Transport, String> {
    let has_command = !command.is_empty();
    match url {
        None if has_command => Ok(Transport::Stdio(command)),
        None => Err("it has neither `command` nor `url`; give one".into()),
        Some(_) if has_command => Err(
            "it has both `command` and `url`; remove one, or say which counts with `type`".into(),
        ),
        Some(url) => Ok(Transport::Remote(url, Remote::Http)),
    }
}

/// The transport of an entry whose normalized `type` is `name`.
fn transport_of_type(
    name: &str,
    command: Vec<String>,
    url: Option<String>,
) -> Result<Transport, String> {
    match (name, url) {
        ("stdio" | "local", _) if command.is_empty() => Err(
            "its type is local, but it has no `command`; give one, or change `type` to `http`"
                .into(),
        ),
        ("stdio" | "local", _) => Ok(Transport::Stdio(command)),
        (
            "http" | "https" | "remote" | "streamablehttp" | "streamable" | "httpstream" | "url",
            Some(url),
        ) => Ok(Transport::Remote(url, Remote::Http)),
        ("sse", Some(url)) => Ok(Transport::Remote(url, Remote::Sse)),
        ("http" | "remote" | "streamablehttp" | "sse", None) => Err(
            "its type is remote, but it has no `url`; give one, or change `type` to `stdio`".into(),
        ),
        _ => Err(format!(
            "the type {} is none of `stdio`, `http` and `sse`{}",
            quoted(name),
            did_you_mean(name, ["stdio", "http", "sse", "local", "remote"])
        )),
    }
}
