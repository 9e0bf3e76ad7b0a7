//! Merges the settings that say who may do what.

use super::Merged;
use super::auth::Texts;
use super::blocks::{ApprovalSettings, Settings};
use super::merged::expand;
use crate::config::tree::Member;
use crate::serve::approval_webhook::ApprovalWebhook;
use crate::serve::policy::Authentication;
use crate::support::process::withhold;
use crate::support::vars::Vars;
use crate::toolkit::Approval;

impl Merged {
    /// Takes the settings of the policy out of `settings`, which were deserialized from `member`.
    pub(super) fn merge_policy(
        &mut self,
        settings: &mut Settings,
        member: &Member,
        vars: &Vars,
    ) -> Result<(), String> {
        if let Some(auth) = settings.auth.take() {
            self.policy.roles = auth.roles().and(&self.policy.roles);
            if let Some(authenticator) = auth.authenticator(vars)? {
                self.policy.authentication = Authentication::Configured(authenticator);
            }
        }

        if member.is("access") {
            check_rules(member)?;
            self.has_emptied_rule |= member.items().iter().any(has_empty_list);
        }
        self.policy.rules.append(&mut settings.access);
        if !settings.operators.is_empty() {
            self.policy
                .operators
                .push(std::mem::take(&mut settings.operators));
        }

        if let Some(templates) = settings.encryption_key.take().map(Texts::into_vec) {
            self.encryption_keys.clear();
            for template in &templates {
                withhold(template);
                self.encryption_keys.push(expand(template, vars)?.into());
            }
        }
        self.merge_approval(std::mem::take(&mut settings.approval), vars)
    }

    fn merge_approval(&mut self, settings: ApprovalSettings, vars: &Vars) -> Result<(), String> {
        let approval = Approval {
            tools: settings.tools,
            destructive: settings.destructive,
            rules: settings.rules,
        };
        approval.verify()?;
        self.approval = std::mem::take(&mut self.approval).and(approval);

        if let Some(settings) = settings.webhook {
            withhold(&settings.url);
            let mut webhook = ApprovalWebhook::new(settings.url);
            for (name, template) in settings.headers {
                withhold(&template);
                webhook = webhook.header(name, template);
            }
            webhook.vars = vars.clone();
            self.policy.approval_webhook = Some(webhook);
        }
        Ok(())
    }
}

/// Refuses the access rules that would allow more than they seem to.
fn check_rules(access: &Member) -> Result<(), String> {
    if access.items().is_empty() {
        return Err("it has no rule, which would allow everything; add one, or remove it".into());
    }

    // A key that is left out restricts nobody. Removing the last name from a list must not have
    // that effect.
    for rule in access.items().iter().filter(|rule| rule.has("roles")) {
        for key in ["callers", "roles"] {
            if rule.get(key).is_some_and(|list| list.items().is_empty()) {
                return Err(format!(
                    "a rule's `{key}` is empty; \
                     remove the rule, or that key if it is to hold for all"
                ));
            }
        }
    }
    Ok(())
}

/// Whether a rule has an empty list of `callers` or `scopes`, which restricts nobody.
fn has_empty_list(rule: &Member) -> bool {
    let is_empty = |key| rule.get(key).is_some_and(|list| list.items().is_empty());
    is_empty("callers") || is_empty("scopes")
}
