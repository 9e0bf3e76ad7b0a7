//! Replaces the policy of a running app.

use std::sync::Arc;

use super::Admission;
use crate::serve::policy::{Policy, PolicyParts};
use crate::support::error::Problem;
use crate::support::limits::Limits;

impl Admission {
    /// Builds the policy for an edited config without applying it, and adds what is wrong to
    /// `problems`.
    pub(crate) fn next_policy(
        &self,
        config: &PolicyParts,
        limits: &Limits,
        problems: &mut Vec<Problem>,
    ) -> Policy {
        let current = self.policy();
        let policy = Policy::new(
            &self.fixed.code,
            config,
            self.fixed.exposure,
            limits,
            problems,
        );
        if current.authentication.is_on() && !policy.authentication.is_on() {
            problems.push(Problem::error(
                "without `toolnexus.auth` everyone would be let in; if that is meant, restart",
            ));
        }

        #[cfg(feature = "jwt")]
        let policy = policy.with_keys_of(&current);
        policy
    }

    /// Has the toolkit's views obey the access rules of `policy`. Call it within
    /// [`Toolkit::change_policy`](crate::Toolkit::change_policy), and then [`apply`](Self::apply)
    /// the policy, so that no new caller is let in under the old rules.
    pub(crate) fn apply_access(&self, policy: &Policy) {
        *self.fixed.live_access.write() = policy.access.clone();
    }

    /// Admits requests by `policy` from now on, and ends those of the callers whom it revokes.
    pub(crate) fn apply(&self, policy: Policy) {
        self.policy.send_replace(Arc::new(policy));
    }
}
