//! Refuses settings of toolnexus that are outside their block.
//!
//! Such settings would have no effect, which could leave a server open that its owner believes to
//! be protected.

use super::shape::{is_server, resembles_server};
use crate::config::entry::is_near_miss;
use crate::config::report::Report;
use crate::config::tool_settings::misplaced_overrides;
use crate::config::tree::{Member, normalize};
use crate::support::messages::quoted;

/// How many levels below the top one are searched.
const MAX_DEPTH: usize = 4;
/// The settings that restrict or record what callers do.
const POLICY_KEYS: [&str; 9] = [
    "auth",
    "approval",
    "access",
    "audit",
    "limits",
    "overrides",
    "endpoints",
    "lock",
    "redact",
];

/// Reports a fatal error for each key such as `toolnexus.auth`, and for each nested `toolnexus`
/// block that has one of [`POLICY_KEYS`].
pub(super) fn refuse_misplaced(root: &Member, report: &mut Report<'_>) {
    search(root, 0, report);
}

fn search(parent: &Member, depth: usize, report: &mut Report<'_>) {
    for member in parent.members() {
        if depth == 0 && member.is("toolnexus") {
            continue;
        }

        if is_dotted_setting(member) {
            report.fatal(
                member.offset,
                format_args!(
                    r#"{} has no effect; nest it, as in "toolnexus": {{…}}"#,
                    quoted(&member.key)
                ),
            );
        } else if is_settings_block(member) {
            report.fatal(
                member.offset,
                format_args!(
                    "`toolnexus` stands inside {}; move it to the top level",
                    quoted(&parent.key)
                ),
            );
        } else if depth < MAX_DEPTH {
            search(member, depth + 1, report);
        }
    }
}

fn is_dotted_setting(member: &Member) -> bool {
    member.key.to_lowercase().starts_with("toolnexus.") && !resembles_server(member)
}

/// Whether `member` is a block of security settings, rather than a server called `toolnexus`.
fn is_settings_block(member: &Member) -> bool {
    member.is("toolnexus") && member.has_any(&POLICY_KEYS) && !is_server(member)
}

/// Whether `member` has the name and the shape of a setting that restricts callers. The name alone
/// is not enough, since a key at the top level may be another program's.
pub(super) fn is_policy(member: &Member) -> bool {
    let is_rule = |rule: &Member| rule.has_any(&["callers", "roles", "scopes"]);
    match &*normalize(&member.key) {
        "auth" => member.has_any(&["tokens", "jwt"]),
        "access" => member.items().iter().any(is_rule),
        "approval" | "approvals" => member.has_any(&["rules", "tools", "destructive"]),
        "overrides" => !misplaced_overrides(member).is_empty(),
        "endpoints" => member
            .members()
            .iter()
            .any(|endpoint| endpoint.has("tools")),
        "lock" => member.text().is_some_and(|path| path.contains("toolnexus")),
        "redact" => member.has("patterns"),
        _ => false,
    }
}

/// Reports a top-level member that would confine servers or pin tools in another place or spelling.
pub(super) fn report_doubtful(member: &Member, report: &mut Report<'_>) {
    let key = quoted(&member.key);
    let is_lock = member.is("lock") && (member.has("file") || member.text().is_some());
    let is_redaction = member.is("redact") && (member.has("values") || !member.items().is_empty());
    let is_access = member.is("access") && member.items().iter().any(|rule| rule.has("tools"));

    if is_near_miss(&member.key, "inheritEnv") {
        let cause = "has no effect at the top level; write `inheritEnv` in each server's entry";
        report.fatal(member.offset, format_args!("{key} {cause}"));
    } else if is_near_miss(&member.key, "sandboxEnabled") && !member.is("sandboxEnabled") {
        let cause = format_args!("the key {key} is not known; did you mean `sandboxEnabled`?");
        report.fatal(member.offset, cause);
    } else if is_lock || is_redaction || is_access {
        // Other programs have keys with these names.
        let cause = "has no effect at the top level; move it under `toolnexus`";
        report.warning(member.offset, format_args!("{key} {cause}"));
    }
}

/// Reports the overrides in `tools`, which is at the top level or in `mcpServer`.
pub(in crate::config) fn report_overrides(tools: &Member, report: &mut Report<'_>) {
    for misplaced in misplaced_overrides(tools) {
        if misplaced.restricts {
            report.fatal(misplaced.offset, misplaced.message);
        } else {
            report.warning(misplaced.offset, misplaced.message);
        }
    }
}
