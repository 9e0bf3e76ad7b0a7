//! The policy of an app: who may call, what they may use, and how fast.
//!
//! A policy is immutable. A reload builds a whole new one from the parts in code and the parts in
//! the config, and replaces the old one only if nothing is wrong with the new.

use std::collections::BTreeMap;
use std::sync::Arc;

#[cfg(feature = "client")]
use super::approval_webhook::ApprovalWebhook;
#[cfg(feature = "config")]
use crate::auth::Configured;
use crate::auth::rate::Rate;
use crate::auth::{Authenticator, Caller, Credential, Group, Roles};
use crate::support::error::Problem;
use crate::support::limits::Limits;
use crate::toolkit::endpoint::McpEndpoint;
use crate::toolkit::{Access, Filter, Rule, Wanted};

/// How callers are identified.
#[derive(Clone, Default)]
pub(crate) enum Authentication {
    /// Every caller is anonymous.
    #[default]
    Off,
    /// By an authenticator from the program's code, which never changes.
    Custom(Arc<dyn Authenticator>),
    #[cfg(feature = "config")]
    Configured(Configured),
}

impl Authentication {
    fn authenticator(&self) -> Option<&dyn Authenticator> {
        match self {
            Self::Off => None,
            Self::Custom(authenticator) => Some(&**authenticator),
            #[cfg(feature = "config")]
            Self::Configured(authenticator) => Some(authenticator),
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.authenticator().is_some()
    }

    /// The names of all the callers who can sign in, if they are known.
    pub(crate) fn all_names(&self) -> Option<Vec<&str>> {
        match self {
            #[cfg(feature = "config")]
            Self::Configured(authenticator) => authenticator.names(),
            _ => None,
        }
    }

    /// Whether the credentials of a caller may carry roles.
    pub(crate) fn may_give_roles(&self) -> bool {
        match self {
            Self::Off => false,
            Self::Custom(_) => true,
            #[cfg(feature = "config")]
            Self::Configured(authenticator) => authenticator.gives_roles(),
        }
    }
}

/// What the program's code, or its config, says about the policy.
#[derive(Clone, Default)]
pub(crate) struct PolicyParts {
    pub(crate) authentication: Authentication,
    pub(crate) roles: Roles,
    pub(crate) rules: Vec<Rule>,
    pub(crate) operators: Vec<Group>,
    /// The tools that are served over MCP and the bridge.
    pub(crate) mcp_tools: Filter,
    pub(crate) endpoints: BTreeMap<String, McpEndpoint>,
    #[cfg(feature = "client")]
    pub(crate) approval_webhook: Option<ApprovalWebhook>,
}

/// Who can reach an app, which decides what its policy must have. It is fixed at start-up.
#[derive(Clone, Copy)]
pub(crate) struct Exposure {
    /// Whether callers come over HTTP, as opposed to stdio or the command line.
    pub(crate) is_http: bool,
    /// Whether only programs on this machine can reach it.
    pub(crate) is_local: bool,
    /// Whether it listens beyond loopback, and was not told to let anonymous callers in.
    pub(crate) is_on_closed_network: bool,
    /// Whether pages of every origin may use it.
    pub(crate) allows_any_origin: bool,
}

pub(crate) struct Policy {
    pub(crate) authentication: Authentication,
    pub(crate) access: Arc<Access>,
    pub(crate) operators: Vec<Group>,
    pub(super) rate: Rate,
    /// The OAuth scopes that clients are told to ask for.
    pub(super) scopes: Vec<String>,
    #[cfg(feature = "client")]
    pub(super) approval_webhook: Option<ApprovalWebhook>,
}

impl Policy {
    /// Combines the parts from code and from the config, and adds what is wrong to `problems`.
    pub(crate) fn new(
        code: &PolicyParts,
        config: &PolicyParts,
        exposure: Exposure,
        limits: &Limits,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let authentication = if config.authentication.is_on() {
            config.authentication.clone()
        } else {
            code.authentication.clone()
        };
        let rules = code.rules.iter().chain(&config.rules);
        let endpoints = code.endpoints.iter().chain(&config.endpoints);
        let access = Access {
            rules: rules.cloned().map(Arc::new).collect(),
            roles: code.roles.clone().and(&config.roles),
            mcp_tools: code.mcp_tools.clone().and(config.mcp_tools.clone()),
            endpoints: endpoints
                .map(|(name, endpoint)| (name.clone(), endpoint.to_rule()))
                .collect(),
        };

        // Whoever can reach a local app without access rules is on this machine and may use
        // everything anyway, so every caller is an operator.
        let mut operators = [code.operators.as_slice(), &config.operators].concat();
        if exposure.is_local && !authentication.is_on() && access.rules.is_empty() {
            operators.push(Group::of_caller("*".into()));
        }

        let policy = Self {
            scopes: scopes_to_request(&authentication, &access),
            authentication,
            access: Arc::new(access),
            operators,
            rate: Rate::of(limits),
            #[cfg(feature = "client")]
            approval_webhook: config
                .approval_webhook
                .clone()
                .or_else(|| code.approval_webhook.clone()),
        };
        policy.verify(code, config, exposure, problems);
        policy
    }

    fn verify(
        &self,
        code: &PolicyParts,
        config: &PolicyParts,
        exposure: Exposure,
        problems: &mut Vec<Problem>,
    ) {
        let mut refuse = |message: &str| problems.push(Problem::error(message));
        if code.authentication.is_on() && config.authentication.is_on() {
            refuse("both `toolnexus.auth` and `App::authenticate` decide who may call; keep one");
        }
        if self.access.rules.iter().any(|rule| rule.is_for_nobody()) {
            refuse(
                "an access rule has neither `callers` nor `scopes` nor `roles`; \
                 for everyone write `\"callers\": [\"*\"]`",
            );
        }
        for (name, endpoint) in &code.endpoints {
            if let Err(cause) = endpoint.verify(name) {
                refuse(&cause);
            }
        }
        #[cfg(feature = "client")]
        if let Some(Err(cause)) = self.approval_webhook.as_ref().map(ApprovalWebhook::verify) {
            refuse(&format!("the webhook for approvals: {cause}"));
        }
        if self.authentication.is_on() {
            return;
        }

        if exposure.is_on_closed_network {
            refuse(
                "anyone who can reach this address could call every tool; \
                 set `toolnexus.auth` or `App::authenticate`, \
                 or pass `--allow-anonymous` (`App::allow_anonymous`)",
            );
        }
        if exposure.allows_any_origin {
            refuse(
                "with `*` among the CORS origins, any web page could call every tool; \
                 name the origins, or set `toolnexus.auth` or `App::authenticate`",
            );
        }
        if exposure.is_http && !config.roles.is_empty() {
            refuse("`toolnexus.auth` has only `roles`, so nobody signs in; add `tokens` or `jwt`");
        }
    }

    /// Takes over the keys that the JWT authenticator of `earlier` has fetched.
    #[cfg(all(feature = "config", feature = "jwt"))]
    pub(super) fn with_keys_of(mut self, earlier: &Self) -> Self {
        if let Authentication::Configured(authenticator) = &mut self.authentication
            && let Authentication::Configured(earlier) = &earlier.authentication
        {
            authenticator.keep_keys_of(earlier);
        }
        self
    }

    /// Identifies callers. Without one, every caller is anonymous.
    pub(super) fn authenticator(&self) -> Option<&dyn Authenticator> {
        self.authentication.authenticator()
    }

    /// The authorization server that issues the callers' tokens, if the authenticator names one.
    pub(crate) fn issuer(&self) -> Option<&str> {
        self.authenticator()?.issuer()
    }

    /// Whether the policy has a setting that is of use only with approvers, or mostly so.
    pub(crate) fn is_set_up_for_approvers(&self) -> bool {
        #[cfg(feature = "client")]
        if self.approval_webhook.is_some() {
            return true;
        }
        let is_custom = matches!(self.authentication, Authentication::Custom(_));
        !self.access.roles.is_empty() || (!is_custom && self.authentication.may_give_roles())
    }

    pub(crate) fn is_operator(&self, caller: &Caller) -> bool {
        self.operators.iter().any(|group| group.contains(caller))
    }

    /// The scopes with which a new token of `caller` could use `wanted`, if there are any and the
    /// caller gets their tokens from an issuer.
    pub(super) fn scopes_needed(&self, caller: &Caller, wanted: Wanted<'_>) -> Option<Vec<&str>> {
        let has_fixed_token = matches!(caller.credential(), Some(Credential::Token(_)));
        if self.issuer().is_none() || has_fixed_token {
            return None;
        }
        self.access.scopes_needed(caller, wanted)
    }

    /// The name under which a client must ask for a scope that a rule names. An issuer may want a
    /// prefix that it leaves out of its tokens, as in `api://app/Files.Read`.
    pub(super) fn scope_to_request<'a>(&'a self, scope: &'a str) -> &'a str {
        let has_prefix = |requested: &&String| {
            let prefix = requested.strip_suffix(scope);
            prefix.is_some_and(|prefix| prefix.ends_with('/'))
        };
        if self.scopes.iter().any(|requested| requested == scope) {
            return scope;
        }
        self.scopes
            .iter()
            .find(has_prefix)
            .map_or(scope, String::as_str)
    }

    /// Whether the credentials with which `caller` was admitted earlier are still accepted.
    pub(super) fn still_accepts(&self, caller: &Caller) -> bool {
        match &self.authentication {
            Authentication::Off => caller.name().is_none(),
            Authentication::Custom(_) => true,
            #[cfg(feature = "config")]
            Authentication::Configured(authenticator) => authenticator.still_accepts(caller),
        }
    }

    /// Whether `caller`, who was admitted to `wanted` under the policy `earlier`, has lost that.
    pub(super) fn has_revoked(&self, earlier: &Self, caller: &Caller, wanted: Wanted<'_>) -> bool {
        let allows = |policy: &Self| {
            let caller = policy.access.roles.assign(caller.clone());
            policy.access.allows(&caller, wanted)
        };
        !self.still_accepts(caller) || (allows(earlier) && !allows(self))
    }
}

/// The authenticator's own scopes, or else those that the access rules name.
fn scopes_to_request(authentication: &Authentication, access: &Access) -> Vec<String> {
    let own = authentication.authenticator().map(Authenticator::scopes);
    if let Some(own) = own.filter(|own| !own.is_empty()) {
        return own.to_vec();
    }

    let of_rules = access.rules.iter().flat_map(|rule| &rule.scopes);
    let mut scopes: Vec<_> = of_rules.cloned().collect();
    scopes.sort_unstable();
    scopes.dedup();
    scopes
}
