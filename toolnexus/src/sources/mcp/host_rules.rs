//! The rules by which another host's config forbids a server's tools, or has them approved.
//!
//! Each host writes patterns over names of its own, such as `mcp__git__push`. They are kept as they
//! are written, and each tool's name is put in that host's form to be matched.

use crate::support::names::wildcard_match;
use crate::tool::{Hint, ToolSpec};

/// What a host does about a call, from the least strict to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(
    not(feature = "config"),
    expect(dead_code, reason = "no config is read")
)]
pub(crate) enum Verdict {
    Allow,
    AskUnlessReadOnly,
    Ask,
    Deny,
}

/// One list of rules, of which the last that matches counts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct HostRules {
    /// What the host puts before the names of this server's tools.
    pub(crate) prefix: String,
    pub(crate) rules: Vec<(String, Verdict)>,
}

impl HostRules {
    fn verdict(&self, tool: &str) -> Option<Verdict> {
        // Some hosts replace the characters that a provider would refuse, and some do not.
        let name = format!("{}{tool}", self.prefix);
        let names = [crate::support::names::sanitize(&name), name];
        let is_match = |pattern: &str| names.iter().any(|name| wildcard_match(pattern, name));
        let rule = self.rules.iter().rfind(|(pattern, _)| is_match(pattern));
        rule.map(|(_, verdict)| *verdict)
    }
}

/// Applies the strictest verdict of `lists` to a tool. Returns false if it must not be served.
pub(super) fn admit(lists: &[HostRules], spec: &mut ToolSpec) -> bool {
    let name = spec.remote_name.as_deref().unwrap_or_default();
    let verdict = lists.iter().filter_map(|list| list.verdict(name)).max();
    spec.needs_approval = match verdict {
        Some(Verdict::AskUnlessReadOnly) => spec.hint(Hint::ReadOnly) != Some(true),
        verdict => verdict == Some(Verdict::Ask),
    };
    verdict != Some(Verdict::Deny)
}
