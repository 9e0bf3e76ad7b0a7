//! Refuses settings of toolnexus that are outside their block.

use super::shape::{is_server, resembles_server};
use crate::config::report::Report;
use crate::config::tree::Member;
use crate::support::messages::quoted;

/// Refuses our settings anywhere but in their block, where they would have no effect.
pub(super) fn refuse_misplaced(parent: &Member, depth: usize, report: &mut Report<'_>) {
    for member in parent
        .members()
        .iter()
        .filter(|member| depth > 0 || !member.is("toolnexus"))
    {
        let holds_settings = ["auth", "approval", "access"]
            .iter()
            .any(|key| member.get(key).is_some());
        if member
            .key
            .to_lowercase()
            .strip_prefix("toolnexus.")
            .is_some_and(|_| !resembles_server(member))
        {
            report.fatal(
                member.at,
                format_args!(
                    r#"{} has no effect; nest it, as in "toolnexus": {{…}}"#,
                    quoted(&member.key)
                ),
            );
        } else if member.is("toolnexus") && holds_settings && !is_server(member) {
            report.fatal(
                member.at,
                format_args!(
                    "`toolnexus` stands inside {}; move it to the top level",
                    quoted(&parent.key)
                ),
            );
        } else if depth < 4 {
            refuse_misplaced(member, depth + 1, report);
        }
    }
}
