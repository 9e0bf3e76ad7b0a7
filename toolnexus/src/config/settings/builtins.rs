//! Reads the top-level `builtins`, which turns the built-in tools on or off.
//!
//! Anything unclear in this block stops start-up, because a misspelt `bash` would leave a shell on.

use super::sources::Sources;
use crate::config::report::Report;
use crate::config::tree::Member;
use crate::support::messages::{did_you_mean, quoted};
use crate::toolkit::Filter;

const BUILTIN_TOOLS: [&str; 10] = [
    "bash",
    "read",
    "write",
    "edit",
    "grep",
    "glob",
    "webfetch",
    "question",
    "apply_patch",
    "todowrite",
];

/// Reads `block` into `sources`, replacing what an earlier file said.
pub(super) fn read(block: &Member, sources: &mut Sources, report: &mut Report<'_>) {
    if let Some(malformed) = find_malformed(block) {
        report.fatal(
            malformed.offset,
            r#"`builtins` must be `true`, `false` or {"tools": {"bash": false, …}}"#,
        );
        return;
    }
    let tools = block.get("tools").map(Member::members).unwrap_or_default();
    refuse_invalid_tools(tools, report);

    if is_turned_off(block) {
        sources.forbids_builtins = true;
        sources.builtins = None;
        return;
    }
    if cfg!(not(feature = "builtins")) {
        report.bad_entry(
            block.offset,
            "`builtins` needs the feature `builtins` of toolnexus; build the program with it",
        );
    }

    let denied: Vec<_> = tools
        .iter()
        .filter(|tool| tool.flag() == Some(false))
        .map(|tool| &tool.key)
        .collect();
    // A map with no `false` reads like an allowlist, but every tool that it leaves out is on too.
    let mentions_bash = tools.iter().any(|tool| tool.key == "bash");
    if !tools.is_empty() && denied.is_empty() && !mentions_bash {
        report.warning(
            block.offset,
            "`builtins.tools` turns none off, so `bash` is on too; \
             give `false` to each tool that you do not want",
        );
    }

    sources.forbids_builtins = false;
    sources.builtins = Some(Filter::all().except(denied));
}

fn is_turned_off(block: &Member) -> bool {
    let flag = |key| block.get(key).and_then(Member::flag);
    block.is_off() || flag("enabled") == Some(false) || flag("disabled") == Some(true)
}

/// Returns `block` if it has the wrong type, or else its first member that is not understood.
fn find_malformed(block: &Member) -> Option<&Member> {
    let has_valid_type = block.is_map() || block.is_null() || block.flag().is_some();
    if !has_valid_type {
        return Some(block);
    }
    block
        .members()
        .iter()
        .find(|member| !is_valid_member(member))
}

fn is_valid_member(member: &Member) -> bool {
    let is_tools = member.is("tools") && member.is_map();
    let is_switch = (member.is("enabled") || member.is("disabled")) && member.flag().is_some();
    is_tools || is_switch || member.is_comment()
}

/// Reports each member of `builtins.tools` that is not a built-in tool with a boolean.
fn refuse_invalid_tools(tools: &[Member], report: &mut Report<'_>) {
    for tool in tools {
        let is_valid = BUILTIN_TOOLS.contains(&tool.key.as_str()) && tool.flag().is_some();
        if is_valid || tool.is_comment() {
            continue;
        }

        let other_names = BUILTIN_TOOLS.into_iter().filter(|name| *name != tool.key);
        let hint = did_you_mean(&tool.key, other_names);
        report.fatal(
            tool.offset,
            format_args!(
                "`builtins.tools`: {} must be a built-in tool's name, with `true` or `false`{hint}",
                quoted(&tool.key)
            ),
        );
    }
}
