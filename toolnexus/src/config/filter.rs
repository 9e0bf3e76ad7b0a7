//! Reads the keys that choose which tools of a server or a peer are used.

use super::entry::Entry;
use super::tool_settings::report_overrides;
use super::tree::Member;
use crate::toolkit::Filter;

/// Takes all of the entry's keys that filter tools. A tool is used only if each of them allows it.
pub(super) fn read(entry: &mut Entry<'_, '_, '_>) -> Filter {
    let mut filter = Filter::all();
    for member in entry.take_all(&["overrides", "toolOverrides"]) {
        report_overrides(entry, member);
    }
    for member in entry.take_all(&["tools"]) {
        report_overrides(entry, member);
        match from_tools(member) {
            Some(tools) => filter = filter.and(tools),
            None => entry.fail(
                member.offset,
                "`tools` must be a list of names, or map names to `true` or `false`",
            ),
        }
    }
    for member in entry.take_all(&["includeTools", "enabled_tools", "allowedTools"]) {
        filter = filter.and(Filter::only(entry.list(member)));
    }
    for member in entry.take_all(&["excludeTools", "disabledTools"]) {
        filter = filter.except(entry.list(member));
    }
    filter
}

/// Reads the value of a `tools` key, or returns `None` if it is malformed.
///
/// A name or a list of names is an allowlist. A map of names to booleans is an allowlist if it has
/// any `true`, and a denylist otherwise.
pub(super) fn from_tools(tools: &Member) -> Option<Filter> {
    if tools.is_map() {
        return from_map(tools);
    }
    if tools.flag().is_some() {
        return None;
    }

    let names: Vec<_> = match tools.text() {
        Some(name) => vec![name],
        None => tools
            .items()
            .iter()
            .map(Member::text)
            .collect::<Option<_>>()?,
    };
    Some(Filter::only(names))
}

fn from_map(tools: &Member) -> Option<Filter> {
    let mut allowed = Vec::new();
    let mut denied = Vec::new();
    for tool in tools.members() {
        if tool.is_map() {
            // Codex keeps other settings of a tool in such an object, so it makes no allowlist.
            if tool.get("enabled").and_then(Member::flag) == Some(false) {
                denied.push(&tool.key);
            }
        } else if tool.flag()? {
            allowed.push(&tool.key);
        } else {
            denied.push(&tool.key);
        }
    }

    let filter = if allowed.is_empty() {
        Filter::all()
    } else {
        Filter::only(allowed)
    };
    Some(filter.except(denied))
}
