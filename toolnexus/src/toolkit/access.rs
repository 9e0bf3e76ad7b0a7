//! The access rules of an app: what each caller may see and use.
//!
//! The rules are applied by giving each caller a catalog that has only what they may use. A
//! forbidden tool is then neither listed nor callable, and no error reveals that it exists.
//!
//! A reload replaces the rules. A `Toolkit` value therefore holds its caller and not their rules,
//! so that a stream or a task that began before the reload obeys the new ones from its next call.

use std::sync::Arc;

use parking_lot::RwLock;

use super::endpoint::Endpoints;
use super::{Approval, Filter, Rule, Toolkit, Wanted};
use crate::auth::{Caller, Roles};
use crate::support::names::{covers_prefix, matches_any, may_match_any};

/// The rules of an app at one moment. If there are none, every caller may use everything.
#[derive(Default)]
pub(crate) struct Access {
    pub(crate) rules: Vec<Arc<Rule>>,
    pub(crate) roles: Roles,
    /// The tools that are served over MCP and the bridge.
    pub(crate) mcp_tools: Filter,
    pub(crate) endpoints: Endpoints,
}

/// The current rules of an app. They are replaced only within [`Toolkit::change_policy`].
pub(crate) type LiveAccess = RwLock<Arc<Access>>;

/// What one caller may use at one endpoint.
#[derive(Clone, Default)]
pub(crate) struct Grant {
    /// The rules that apply to the caller, unless the app has none.
    pub(super) rules: Option<Vec<Arc<Rule>>>,
    /// What the endpoint has, unless it is `/mcp` itself.
    pub(super) endpoint: Option<Arc<Rule>>,
}

impl Access {
    pub(crate) fn allows(&self, caller: &Caller, wanted: Wanted<'_>) -> bool {
        let allows = |rule: &Arc<Rule>| rule.is_for(caller) && rule.allows(wanted);
        self.rules.is_empty() || self.rules.iter().any(allows)
    }

    /// Whether two callers have the same name, and the same rules apply to both.
    pub(crate) fn treats_alike(&self, one: &Caller, other: &Caller) -> bool {
        one.name() == other.name() && self.rules_for(one) == self.rules_for(other)
    }

    /// The scopes that a token of `caller` needs in order to use `wanted` as well as what it can
    /// use now. Returns `None` if they may use it already, or if no scope would let them.
    pub(crate) fn scopes_needed(&self, caller: &Caller, wanted: Wanted<'_>) -> Option<Vec<&str>> {
        if self.allows(caller, wanted) {
            return None;
        }

        let mut helpful: Vec<_> = self
            .rules
            .iter()
            .filter(|rule| rule.is_for_with_scopes(caller) && rule.allows(wanted))
            .collect();
        if helpful.is_empty() {
            return None;
        }
        // One rule is enough for one thing, and the client should ask for no more than it needs.
        if !matches!(wanted, Wanted::Anything) {
            let lacking = |rule: &Rule| {
                let scopes = rule.scopes.iter();
                scopes.filter(|scope| !caller.has_scope(scope)).count()
            };
            helpful.sort_by_key(|rule| lacking(rule));
            helpful.truncate(1);
        }

        // A client may replace its token, so the scopes that are of use now are named again.
        let in_use = self.rules.iter().filter(|rule| rule.is_for(caller));
        let rules = helpful.into_iter().chain(in_use);
        let mut scopes: Vec<_> = rules
            .flat_map(|rule| &rule.scopes)
            .map(String::as_str)
            .collect();
        scopes.sort_unstable();
        scopes.dedup();
        Some(scopes)
    }

    /// The indices of the rules that apply to `caller`, or `None` if there are no rules.
    pub(super) fn rules_for(&self, caller: &Caller) -> Option<Vec<usize>> {
        if self.rules.is_empty() {
            return None;
        }
        let caller = self.roles.assign(caller.clone());
        let indices = 0..self.rules.len();
        Some(
            indices
                .filter(|&index| self.rules[index].is_for(&caller))
                .collect(),
        )
    }

    /// Returns the grant of the caller with the rules at `indices`. An `endpoint` that a reload has
    /// removed has nothing.
    pub(super) fn grant(&self, indices: Option<&[usize]>, endpoint: Option<&str>) -> Grant {
        let rule_at = |&index: &usize| self.rules[index].clone();
        Grant {
            rules: indices.map(|indices| indices.iter().map(rule_at).collect()),
            endpoint: endpoint.map(|name| self.endpoints.get(name).cloned().unwrap_or_default()),
        }
    }
}

impl Grant {
    /// Whether it allows everything.
    pub(super) fn is_unlimited(&self) -> bool {
        self.rules.is_none() && self.endpoint.is_none()
    }

    /// Whether `allows` holds for one of the caller's rules, and for the endpoint.
    fn check(&self, allows: impl Fn(&Rule) -> bool) -> bool {
        self.check_rules(&allows) && self.endpoint.as_deref().is_none_or(allows)
    }

    fn check_rules(&self, allows: impl Fn(&Rule) -> bool) -> bool {
        let rules = self.rules.as_ref();
        rules.is_none_or(|rules| rules.iter().any(|rule| allows(rule)))
    }

    pub(super) fn allows(&self, wanted: Wanted<'_>) -> bool {
        self.check(|rule| rule.allows(wanted))
    }

    /// Whether it allows the tool that is served as `name`, and that would be `old_name` without
    /// its override. `is_excepted` says whether a list of patterns has any name of that tool.
    ///
    /// A rule must allow the served name, so that a tool can be renamed out of a rule's reach.
    pub(super) fn allows_tool(
        &self,
        name: &str,
        old_name: &str,
        is_excepted: impl Fn(&[String]) -> bool,
    ) -> bool {
        let has = |rule: &Rule, name: &str| {
            matches_any(&rule.tools, name) && !is_excepted(&rule.except_tools)
        };
        let is_at_endpoint = |endpoint: &Rule| has(endpoint, name) || has(endpoint, old_name);
        self.check_rules(|rule| has(rule, name))
            && self.endpoint.as_deref().is_none_or(is_at_endpoint)
    }

    /// Whether it allows a tool that needs no rule, because it only reaches the caller's other
    /// tools. If one of their rules excepts it, another must allow it as it would any tool.
    #[cfg(feature = "code")]
    pub(super) fn allows_unless_excepted(&self, name: &str) -> bool {
        let excepts = |rule: &Rule| matches_any(&rule.except_tools, name);
        let allows = |rule: &Rule| matches_any(&rule.tools, name) && !excepts(rule);
        let is_excepted = self.rules.iter().flatten().any(|rule| excepts(rule));
        self.check_rules(|rule| !is_excepted || allows(rule))
            && !self.endpoint.as_deref().is_some_and(excepts)
    }

    /// Whether it may allow some tool whose name starts with `prefix`.
    pub(super) fn may_allow_tools(&self, prefix: &str) -> bool {
        self.check(|rule| {
            may_match_any(&rule.tools, prefix) && !covers_prefix(&rule.except_tools, prefix)
        })
    }

    /// Whether it may allow some resource, or some prompt whose name starts with `prefix`.
    pub(super) fn may_allow_primitives(&self, prefix: &str) -> bool {
        self.check(|rule| !rule.resources.is_empty() || may_match_any(&rule.prompts, prefix))
    }
}

impl Toolkit {
    /// Returns a clone whose views for callers obey `access`.
    pub(crate) fn under(&self, access: Arc<LiveAccess>) -> Self {
        Self {
            access: Some(access),
            ..self.clone()
        }
    }

    /// Returns the view with only what the app's rules let `caller` use.
    pub(crate) fn view_for(&self, caller: &Caller) -> Self {
        Self {
            caller: Some(caller.clone()),
            ..self.clone()
        }
    }

    /// Returns the approval rules as they are now.
    pub(crate) fn approval(&self) -> Arc<Approval> {
        self.shared.contents.lock().approval.clone()
    }
}
