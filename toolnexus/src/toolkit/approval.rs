//! Rules for which tool calls must wait for a person's approval.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::auth::Group;
use crate::support::limits::millis;
use crate::support::names::to_strings;
use crate::tool::{Arguments, Context, Hint, Source, ToolSpec, Unanswered};

/// The tools that run only once a person has approved the call.
///
/// The person is the caller, unless an [`ApprovalRule`] names someone else. In a config file this
/// is `toolnexus.approval`.
///
/// ```
/// use toolnexus::{Approval, ApprovalRule, Toolkit};
///
/// let by_manager = ApprovalRule::tools(["crm_delete*"]).by_role("manager");
/// let approval = Approval::destructive().and_tools(["bank_*"]).and_rule(by_manager);
/// let builder = Toolkit::builder().approval(approval);
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    /// Names of tools, in which `*` stands for any run of characters.
    pub(crate) tools: Vec<String>,
    /// Also every tool that is destructive. An MCP server's tool is, unless its hints deny it.
    pub(crate) destructive: bool,
    /// Approvals that someone else must give, or that expire.
    pub(crate) rules: Vec<ApprovalRule>,
}

/// Says who must approve the calls of some tools, and how soon.
///
/// A call needs the approval of each rule that matches it, one after the other. The caller is not
/// asked as well if one of those rules names someone else.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[must_use]
pub struct ApprovalRule {
    /// Names of tools, in which `*` stands for any run of characters.
    pub(crate) tools: Vec<String>,
    /// Who may decide. The requester never may. Without this, the requester is the one to decide.
    #[serde(default, deserialize_with = "present")]
    #[schemars(with = "Group")]
    pub(crate) by: Option<Group>,
    /// How long the approval stays open.
    #[serde(default)]
    within_ms: Option<u64>,
}

/// Reads a key that may be left out but not be `null`, which would let the requester decide.
fn present<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Group>, D::Error> {
    Group::deserialize(value).map(Some)
}

impl ApprovalRule {
    /// Starts a rule for the tools whose names match one of `patterns`, in which `*` stands for any
    /// run of characters.
    pub fn tools<T: Into<String>>(patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            tools: to_strings(patterns),
            ..Self::default()
        }
    }

    /// Has someone with this role decide, as
    /// [`ApprovalFuture::by_role`](crate::durable::ApprovalFuture::by_role) describes.
    pub fn by_role(mut self, role: impl Into<String>) -> Self {
        self.by.get_or_insert_default().roles.push(role.into());
        self
    }

    /// Has the caller with this name decide. `*` alone means anyone but the requester.
    pub fn by_caller(mut self, name: impl Into<String>) -> Self {
        self.by.get_or_insert_default().callers.push(name.into());
        self
    }

    /// Has someone with this OAuth scope decide. If this is called more than once, the approver
    /// needs all the scopes.
    pub fn by_scope(mut self, scope: impl Into<String>) -> Self {
        self.by.get_or_insert_default().scopes.push(scope.into());
        self
    }

    /// Sets a time limit, after which the call fails as [`Expired`](crate::ErrorKind::Expired).
    pub fn within(self, time: Duration) -> Self {
        Self {
            within_ms: Some(time.as_millis().try_into().unwrap_or(u64::MAX)),
            ..self
        }
    }
}

impl Approval {
    /// Requires approval for the tools whose names match one of `patterns`.
    ///
    /// In a pattern, `*` stands for any run of characters.
    pub fn tools<T: Into<String>>(patterns: impl IntoIterator<Item = T>) -> Self {
        Self::default().and_tools(patterns)
    }

    /// Requires approval for the tools that are destructive.
    ///
    /// A tool of an MCP server is, unless it sets [`Hint::ReadOnly`] to true or
    /// [`Hint::Destructive`] to false, as MCP specifies. Any other tool is destructive only if it
    /// sets [`Hint::Destructive`] to true.
    pub fn destructive() -> Self {
        Self {
            destructive: true,
            ..Self::default()
        }
    }

    /// Requires the approvals that `rule` describes.
    pub fn rule(rule: ApprovalRule) -> Self {
        Self::default().and_rule(rule)
    }

    /// Also requires the approvals that `rule` describes.
    #[must_use]
    pub fn and_rule(mut self, rule: ApprovalRule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Also requires approval for the tools whose names match one of `patterns`.
    #[must_use]
    pub fn and_tools<T: Into<String>>(mut self, patterns: impl IntoIterator<Item = T>) -> Self {
        self.tools.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Combines two sets of rules, so that neither code nor config can lift the other's.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            destructive: self.destructive || other.destructive,
            tools: [self.tools, other.tools].concat(),
            rules: [self.rules, other.rules].concat(),
        }
    }

    /// Checks for a rule that could never do what its author meant.
    pub(crate) fn verify(&self) -> Result<(), &'static str> {
        for rule in &self.rules {
            if rule.tools.is_empty() {
                return Err("an approval rule has no `tools`; for all write `\"tools\": [\"*\"]`");
            }
            if rule.by.as_ref().is_some_and(Group::is_empty) {
                return Err("the `by` of an approval rule has no `roles`, `callers` or `scopes`");
            }
        }
        Ok(())
    }

    /// Returns the approvers that the rules name.
    pub(crate) fn approvers(&self) -> impl Iterator<Item = &Group> {
        self.rules.iter().filter_map(|rule| rule.by.as_ref())
    }

    /// Returns whose approvals a call of this tool needs, each with its time limit in milliseconds.
    /// `None` stands for the caller.
    fn needed_for(&self, spec: &ToolSpec) -> Vec<(Option<&Group>, Option<u64>)> {
        let mut needed: Vec<(Option<&Group>, Option<u64>)> = Vec::new();
        for rule in &self.rules {
            if !spec.is_named_by(&rule.tools) {
                continue;
            }
            let by = rule.by.as_ref();
            match needed.iter_mut().find(|(earlier, _)| *earlier == by) {
                Some((_, limit)) => *limit = limit.iter().chain(&rule.within_ms).min().copied(),
                None => needed.push((by, rule.within_ms)),
            }
        }

        if needed.iter().any(|(by, _)| by.is_some()) {
            needed.retain(|(by, _)| by.is_some());
        }
        let is_named = spec.needs_approval || spec.is_named_by(&self.tools);
        if needed.is_empty() && (is_named || (self.destructive && is_destructive(spec))) {
            needed.push((None, None));
        }
        needed
    }

    pub(super) fn applies_to(&self, spec: &ToolSpec) -> bool {
        !self.needed_for(spec).is_empty()
    }

    /// Asks for each approval that the tool needs. Returns `Ok` once the call may go ahead.
    pub(super) fn check(
        &self,
        spec: &ToolSpec,
        arguments: &Arguments,
        cx: &Context,
    ) -> Result<(), Unanswered> {
        for (by, within_ms) in self.needed_for(spec) {
            cx.approve_call(spec.name(), arguments, by, within_ms.map(millis))?;
        }
        Ok(())
    }
}

fn is_destructive(spec: &ToolSpec) -> bool {
    let by_default = spec.source() == Source::Mcp && spec.hint(Hint::ReadOnly) != Some(true);
    spec.hint(Hint::Destructive).unwrap_or(by_default)
}

/// Decides on a call whose approval rules may have changed since its last run. `approved` is what
/// the current rules say, and `Ok` lets the tool run.
pub(super) fn enforce_across_reloads(
    approved: Result<(), Unanswered>,
    spec: &ToolSpec,
    cx: &Context,
) -> Result<(), Unanswered> {
    let journal = &cx.journal;
    let refusal = match (approved, cx.check_earlier_approvals(spec.name())) {
        (Ok(()), Ok(())) => return Ok(()),
        (Ok(()) | Err(Unanswered::Pending), Err(earlier)) => earlier,
        (Err(refusal), _) => refusal,
    };

    // Under a rule that is new, a call may be refused after it has begun. It is then replayed only
    // to clean up.
    if refusal != Unanswered::Pending {
        if !journal.must_replay_to_clean_up() && journal.open_waits().is_empty() {
            return Err(refusal);
        }
        journal.fail(refusal.clone().into());
    }
    if journal.is_unwinding() && journal.must_replay_to_clean_up() {
        return Ok(());
    }
    Err(refusal)
}
