//! The top-level `builtins`.

use super::sources::Sources;
use crate::config::report::Report;
use crate::config::tree::{Member, Node};
use crate::support::messages::{did_you_mean, quoted};
use crate::toolkit::Filter;

const BUILTINS: [&str; 10] = [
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

impl Sources {
    /// Any doubt stops start-up, since a misspelt `bash` would leave a shell on.
    pub(super) fn read_builtins(&mut self, block: &Member, report: &mut Report<'_>) {
        let flag = |key| block.get(key).and_then(Member::flag);
        let is_off = block.flag() == Some(false)
            || matches!(block.node, Node::Null)
            || flag("enabled") == Some(false)
            || flag("disabled") == Some(true);
        let is_odd = |member: &&Member| {
            !member.is_comment()
                && if member.is("tools") {
                    !matches!(member.node, Node::Map(_))
                } else {
                    !member.is("enabled") && !member.is("disabled") || member.flag().is_none()
                }
        };
        if let Some(odd) = block.members().iter().find(is_odd).or(Some(block)
            .filter(|_| !is_off && block.flag().is_none() && !matches!(block.node, Node::Map(_))))
        {
            return report.fatal(
                odd.at,
                r#"`builtins` must be `true`, `false` or {"tools": {"bash": false, …}}"#,
            );
        }
        let listed = block.get("tools").map(Member::members).unwrap_or_default();
        for tool in listed.iter().filter(|tool| {
            !tool.is_comment() && (!BUILTINS.contains(&tool.key.as_str()) || tool.flag().is_none())
        }) {
            let hint = did_you_mean(
                &tool.key,
                BUILTINS.into_iter().filter(|name| *name != tool.key),
            );
            report.fatal(
                tool.at,
                format_args!(
                    "`builtins.tools`: {} must be a built-in tool's name, with `true` or `false`{hint}",
                    quoted(&tool.key)
                ),
            );
        }
        if !is_off && cfg!(not(feature = "builtins")) {
            report.bad_entry(
                block.at,
                "`builtins` needs the feature `builtins` of toolnexus; build the program with it",
            );
        }
        if !is_off
            && !listed.is_empty()
            && listed.iter().all(|tool| tool.flag() != Some(false))
            && !listed.iter().any(|tool| tool.key == "bash")
        {
            report.warning(
                block.at,
                "`builtins.tools` turns none off, so `bash` is on too; give `false` to each tool that you do not want",
            );
        }
        self.forbids_builtins = is_off;
        self.builtins = (!is_off).then(|| {
            Filter::all().except(
                listed
                    .iter()
                    .filter(|tool| tool.flag() == Some(false))
                    .map(|tool| &tool.key),
            )
        });
    }
}
