//! Which tools of a server or a peer are used.

use super::entry::Entry;
use super::tree::{Member, Node};
use crate::toolkit::Filter;

pub(super) fn read(entry: &mut Entry<'_, '_, '_>) -> Filter {
    let mut filter = Filter::all();
    for member in entry.all(&["tools"]) {
        match tool_filter(member) {
            Some(own) => filter = filter.and(own),
            None => entry.fail(
                member.at,
                "`tools` must be a list of names, or map names to `true` or `false`",
            ),
        }
    }
    for member in entry.all(&["includeTools", "enabled_tools", "allowedTools"]) {
        filter = filter.and(Filter::only(entry.list(member)));
    }
    entry
        .all(&["excludeTools", "disabledTools"])
        .into_iter()
        .fold(filter, |filter, member| filter.except(entry.list(member)))
}

/// A list is an allowlist. In a map any `true` makes it one, and only `false` a drop list.
pub(super) fn tool_filter(member: &Member) -> Option<Filter> {
    if !matches!(member.node, Node::Map(_)) {
        let names = member.text().map_or_else(
            || member.items().iter().map(Member::text).collect(),
            |name| Some(vec![name]),
        );
        return names.filter(|_| member.flag().is_none()).map(Filter::only);
    }
    // Codex keeps other settings of each tool here.
    let verdict = |tool: &Member| {
        if matches!(tool.node, Node::Map(_)) {
            Some(tool.get("enabled").and_then(Member::flag).filter(|on| !on))
        } else {
            tool.flag().map(Some)
        }
    };
    let verdicts = member
        .members()
        .iter()
        .map(|tool| Some((&tool.key, verdict(tool)?)))
        .collect::<Option<Vec<_>>>()?;
    let named = |wanted| {
        verdicts
            .iter()
            .filter(move |(_, verdict)| *verdict == Some(wanted))
            .map(|(name, _)| *name)
    };
    Some(
        if named(true).next().is_some() {
            Filter::only(named(true))
        } else {
            Filter::all()
        }
        .except(named(false)),
    )
}
