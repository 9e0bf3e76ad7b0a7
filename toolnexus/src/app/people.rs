//! The settings of an app that say who may call, what they may do, and what is recorded of it.

use std::sync::Arc;

use super::App;
use crate::auth::{Authenticator, Caller, Group};
#[cfg(feature = "client")]
use crate::serve::approval_webhook::ApprovalWebhook;
use crate::serve::policy::Authentication;
use crate::support::names::to_strings;
use crate::toolkit::{Audit, Rule};

impl App {
    /// Sets the authenticator that identifies the caller of each request, for both MCP and A2A.
    ///
    /// Without one, every caller is anonymous.
    pub fn authenticate(mut self, authenticator: impl Authenticator) -> Self {
        self.setup.policy.authentication = Authentication::Custom(Arc::new(authenticator));
        self
    }

    /// Gives `role` to the callers with these names, in which `*` stands for any run of characters.
    ///
    /// Access rules, approvals and operators can then name them by that role. A caller can also
    /// bring roles with their credentials: see [`Caller::with_role`].
    pub fn role<T: Into<String>>(
        mut self,
        role: impl Into<String>,
        callers: impl IntoIterator<Item = T>,
    ) -> Self {
        self.setup
            .policy
            .roles
            .add(role.into(), to_strings(callers));
        self
    }

    /// Names who is calling when the app [serves on stdio](Self::serve_stdio).
    ///
    /// Their roles, the access rules and the audit then apply as they do over HTTP. Nothing proves
    /// the name, since whoever can start the program could also change its config.
    pub fn stdio_caller(mut self, caller: Caller) -> Self {
        self.setup.local_caller = Some(caller);
        self
    }

    /// Adds an access rule for callers over HTTP, and for a [named one](Self::stdio_caller) on
    /// stdio.
    ///
    /// With no rules, every caller may use everything. Once there is a rule, a caller may use only
    /// what the rules that apply to them allow.
    pub fn allow(mut self, rule: Rule) -> Self {
        self.setup.policy.rules.push(rule);
        self
    }

    /// Makes the callers with this name operators. In `name`, `*` stands for any run of characters.
    ///
    /// In the console, operators can see and answer every caller's tasks, and can see and reconnect
    /// the sources. Once there are access rules, only operators may read `/metrics`. With
    /// authentication on, only they may log in to an MCP server that all callers share.
    pub fn operator(mut self, name: impl Into<String>) -> Self {
        self.setup
            .policy
            .operators
            .push(Group::of_caller(name.into()));
        self
    }

    /// Makes the callers who [have](crate::Caller::has_scope) this scope
    /// [operators](Self::operator).
    pub fn operator_scope(mut self, scope: impl Into<String>) -> Self {
        self.setup
            .policy
            .operators
            .push(Group::of_scope(scope.into()));
        self
    }

    /// Makes the callers who [have](Caller::has_role) this role [operators](Self::operator).
    pub fn operator_role(mut self, role: impl Into<String>) -> Self {
        self.setup
            .policy
            .operators
            .push(Group::of_role(role.into()));
        self
    }

    /// Includes `/approvals` in the routes that [`build`](Self::build) and
    /// [`router`](Self::router) give.
    ///
    /// Without this they have it only if the app gives [roles](Self::role), has an approval rule
    /// that names approvers, or has a webhook for approvals, since your own router may use that
    /// path. An app with [a listener of its own](Self::serve) always has it.
    pub fn serve_approvals(mut self) -> Self {
        self.setup.serves_approvals = true;
        self
    }

    /// Tells a webhook of each approval that someone other than its requester must decide. One in
    /// the config replaces it.
    #[cfg(feature = "client")]
    pub fn approval_webhook(mut self, webhook: ApprovalWebhook) -> Self {
        self.setup.policy.approval_webhook = Some(webhook);
        self
    }

    /// Lets the pages of an origin such as `https://app.example` use MCP, A2A, `/approvals` and the
    /// discovery metadata from a browser.
    ///
    /// In `origin`, `*` stands for any run of characters. `*` alone needs authentication.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.setup.cors_origins.push(origin.into());
        self
    }

    /// Keeps the logins to MCP servers, and the headers that waiting tasks forward to them, in the
    /// app's database, encrypted under `key`. They then work on every replica and after a restart.
    /// The key is a random text of at least 32 characters.
    ///
    /// To change the key, call this first with the new one and then with the old: the first key
    /// encrypts, and each decrypts. A key in the config replaces those given here.
    pub fn encryption_key(mut self, key: impl Into<String>) -> Self {
        self.setup.encryption_keys.push(key.into().into());
        self
    }

    /// Sets where the audit events for calls and approvals go.
    ///
    /// The default is [`Audit::log`] if the app authenticates its callers, and [`Audit::off`]
    /// otherwise.
    pub fn audit(mut self, audit: Audit) -> Self {
        self.setup.audit = Some(audit);
        self
    }

    /// Lets [`serve`](Self::serve) listen on an address beyond loopback without authentication.
    ///
    /// Anyone who can reach that address can then call the tools.
    pub fn allow_anonymous(mut self) -> Self {
        self.setup.allows_anonymous = true;
        self
    }
}
