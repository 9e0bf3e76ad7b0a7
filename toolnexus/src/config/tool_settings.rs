//! Reads the settings of single tools that other hosts keep under `tools`, and reports an override
//! that is written there.

use super::entry::Entry;
use super::tree::Member;
use crate::sources::mcp::{HostRules, Verdict};
use crate::support::messages::quoted;

/// The keys of an override that limit what a caller can do. `arguments` is FastMCP's.
const RESTRICTING_KEYS: [&str; 3] = ["preset", "constrain", "arguments"];
const DESCRIBING_KEYS: [&str; 4] = ["name", "title", "description", "hints"];

/// An override that stands where it has no effect.
pub(super) struct Misplaced {
    pub(super) offset: usize,
    pub(super) message: String,
    /// Whether callers could do more without it.
    pub(super) restricts: bool,
}

/// Finds the overrides among the members of `tools`, which is any object but `toolnexus.overrides`.
pub(super) fn misplaced_overrides(tools: &Member) -> Vec<Misplaced> {
    let mut found = Vec::new();
    for tool in tools.members() {
        let mut keys = RESTRICTING_KEYS.iter().chain(&DESCRIBING_KEYS);
        let Some(setting) = keys.find_map(|key| tool.get(key)) else {
            continue;
        };
        found.push(Misplaced {
            offset: setting.offset,
            message: format!(
                "{} has no effect in {}; write it under `toolnexus.overrides`, \
                 by the name under which the tool is served",
                quoted(&setting.key),
                quoted(&format!("{}.{}", tools.key, tool.key))
            ),
            restricts: tool.has_any(&RESTRICTING_KEYS),
        });
    }
    found
}

/// Reports the overrides in an entry's `tools` or `overrides`.
pub(super) fn report_overrides(entry: &mut Entry<'_, '_, '_>, tools: &Member) {
    for misplaced in misplaced_overrides(tools) {
        if misplaced.restricts {
            entry.fail(misplaced.offset, misplaced.message);
        } else {
            entry.warn(misplaced.offset, misplaced.message);
        }
    }
}

/// Takes Codex's `default_tools_approval_mode`, and reads the `approval_mode` of each tool.
/// `member` is the whole entry.
pub(super) fn read_approvals(entry: &mut Entry<'_, '_, '_>, member: &Member) -> Option<HostRules> {
    let default = entry.take(&["default_tools_approval_mode"]);
    let tools = member.get("tools").map(Member::members).unwrap_or_default();
    let of_tools = tools
        .iter()
        .filter_map(|tool| Some((&*tool.key, tool.get("approval_mode")?)));

    let mut rules = Vec::new();
    for (pattern, mode) in default.map(|mode| ("*", mode)).into_iter().chain(of_tools) {
        let verdict = match mode.text() {
            Some("auto" | "approve") => Verdict::Allow,
            Some("writes") => Verdict::AskUnlessReadOnly,
            Some("prompt") => Verdict::Ask,
            _ => {
                entry.fail_type(mode, "`auto`, `approve`, `writes` or `prompt`");
                continue;
            }
        };
        rules.push((pattern.to_owned(), verdict));
    }
    let prefix = String::new();
    (!rules.is_empty()).then_some(HostRules { prefix, rules })
}
