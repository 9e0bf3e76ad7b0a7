//! Builds the checks that every request to an app passes, and the audit of what it does.

use std::sync::Arc;

use secrecy::ExposeSecret as _;

use super::warnings::Served;
use super::{Plan, Setup};
use crate::serve::admission::Admission;
use crate::serve::policy::{Exposure, Policy, PolicyParts};
use crate::support::error::Problem;
use crate::support::limits::Limits;
use crate::support::net::hosts::Hosts;
use crate::support::vault::{MIN_KEY_CHARS, Vault};
use crate::toolkit::{Audit, AuditStore, Recorder};

impl Setup {
    /// Builds the app's admission, and the recorder of its audit if that is stored. What is wrong
    /// is added to `problems`.
    pub(super) fn admission(
        &mut self,
        plan: &Plan,
        served: &Arc<Served>,
        problems: &mut Vec<Problem>,
    ) -> (Arc<Admission>, Option<Arc<Recorder>>) {
        let hosts = self.hosts(problems);
        let exposure = self.exposure(&hosts);
        let mut code = std::mem::take(&mut self.policy);
        if let Some(profile) = &self.mcp {
            code.mcp_tools = profile.tools.clone();
            code.endpoints = profile.endpoints.clone();
        }

        let budgets = self.build_budgets(&plan.toolkit.settings().limits, problems);
        let toolkit = plan.toolkit.with_budgets(budgets);
        #[cfg(all(feature = "builtins", feature = "config"))]
        let toolkit = self.hide_unserved_builtins(toolkit, problems);

        let mut recorder = None;
        let make = |config: &PolicyParts, limits: Option<&Limits>| {
            let limits = limits.unwrap_or(&toolkit.settings().limits);
            let policy = Policy::new(&code, config, exposure, limits, problems);
            let mut audit = self.choose_audit(&policy, plan);
            if let Some(store) = self.audit_store() {
                recorder = audit.record_in(store);
            }
            let audited = toolkit.audited(audit);
            Arc::new(Admission::new(&audited, hosts, policy, code, exposure))
        };

        #[cfg(feature = "config")]
        let admission = plan
            .toolkit
            .app_inputs()
            .config_state
            .add_app(served.clone(), make);
        #[cfg(not(feature = "config"))]
        let admission = {
            let _ = served;
            make(&PolicyParts::default(), None)
        };
        (admission, recorder)
    }

    /// Builds the vault for the app's secrets: in its database if it has that and a key, and
    /// otherwise in memory.
    pub(super) fn vault(&self, limits: &Limits, problems: &mut Vec<Problem>) -> Arc<Vault> {
        let keys = &self.encryption_keys;
        if keys
            .iter()
            .any(|key| key.expose_secret().chars().count() < MIN_KEY_CHARS)
        {
            problems.push(Problem::error(format!(
                "`toolnexus.encryptionKey` must have at least {MIN_KEY_CHARS} characters; \
                 `openssl rand -base64 32` makes one"
            )));
        }

        let database = self.store.as_ref().filter(|store| store.is_durable());
        let values = database.and_then(|store| store.value_store());
        let shared = values.and_then(|values| Vault::shared(values, keys));
        Arc::new(shared.unwrap_or_else(|| Vault::in_memory(limits)))
    }

    fn hosts(&self, problems: &mut Vec<Problem>) -> Hosts {
        let mut hosts = Hosts::new(&self.allowed_hosts, self.is_on_network);
        if let Some(url) = &self.public_url
            && let Err(cause) = hosts.set_public_url(url)
        {
            problems.push(Problem::error(cause));
        }
        for origin in &self.cors_origins {
            if let Err(cause) = hosts.cors_origins.add(origin) {
                problems.push(Problem::error(cause));
            }
        }
        hosts
    }

    fn exposure(&self, hosts: &Hosts) -> Exposure {
        Exposure {
            is_http: !self.is_without_http,
            is_local: !self.is_on_network
                && self.allowed_hosts.is_empty()
                && self.public_url.is_none(),
            is_on_closed_network: self.is_on_network && !self.allows_anonymous,
            allows_any_origin: hosts.cors_origins.allows_any(),
        }
    }

    /// Returns the app's audit. By default it is logged only if callers have names.
    fn choose_audit(&mut self, policy: &Policy, plan: &Plan) -> Audit {
        let audit = match self.audit.take() {
            Some(audit) => audit,
            None if policy.authentication.is_on() || self.local_caller.is_some() => Audit::log(),
            None if plan.may_reload() => Audit::once_authenticated(),
            None => Audit::off(),
        };
        match self.audit_writer {
            Some(write_line) => audit.logged_by(write_line),
            None => audit,
        }
    }

    /// Returns where the audit is kept. Without a database, only the console has a use for it.
    fn audit_store(&self) -> Option<Arc<dyn AuditStore>> {
        let stored = self.store.as_ref().and_then(|store| store.audit_store());
        #[cfg(feature = "console")]
        if stored.is_none() && self.has_console {
            return Some(Arc::new(crate::toolkit::RecentAudit::default()));
        }
        stored
    }

    /// Hides the built-in tools if only a config has turned them on, unless the app serves them
    /// anyway.
    #[cfg(all(feature = "builtins", feature = "config"))]
    fn hide_unserved_builtins(
        &self,
        toolkit: crate::toolkit::Toolkit,
        problems: &mut Vec<Problem>,
    ) -> crate::toolkit::Toolkit {
        if self.serves_builtins || !toolkit.app_inputs().has_config_only_builtins {
            return toolkit;
        }
        problems.push(Problem::warning(
            "the built-in tools are not served; \
             to let callers use them, pass `--serve-builtins` (`App::serve_builtins`)",
        ));
        toolkit.without_builtins()
    }
}
