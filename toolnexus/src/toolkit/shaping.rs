//! The settings that change or hold back what tools list and return.

use std::sync::Arc;
#[cfg(feature = "client")]
use std::sync::atomic::Ordering;

#[cfg(feature = "client")]
use super::Redaction;
#[cfg(feature = "client")]
use super::lock::{Lock, LockSettings};
#[cfg(feature = "client")]
use super::redaction::Rules;
use super::{Approval, Overrides, Toolkit};
#[cfg(feature = "client")]
use crate::support::vars::Secrets;

/// The overrides, the lock file and the redaction, as the code or a config gives them.
#[derive(Clone, Default)]
pub(crate) struct Shaping {
    pub(crate) overrides: Overrides,
    #[cfg(feature = "client")]
    pub(crate) lock: LockSettings,
    #[cfg(feature = "client")]
    pub(crate) redaction: Redaction,
    /// The secrets that the configs have expanded.
    #[cfg(feature = "client")]
    pub(crate) secrets: Vec<Secrets>,
}

/// A [`Shaping`] that has been checked, and whose lock file has been read.
#[derive(Default)]
pub(crate) struct Prepared {
    overrides: Overrides,
    #[cfg(feature = "client")]
    lock: Option<Lock>,
    #[cfg(feature = "client")]
    redaction: Rules,
    #[cfg(feature = "client")]
    secrets: Vec<Secrets>,
}

impl Shaping {
    /// Adds the settings of a config to those from code.
    #[cfg(feature = "config")]
    pub(crate) fn and(self, config: Self) -> Self {
        Self {
            overrides: self.overrides.and(config.overrides),
            lock: self.lock.and(config.lock),
            redaction: self.redaction.and(config.redaction),
            secrets: [self.secrets, config.secrets].concat(),
        }
    }

    /// Checks the settings and reads the lock file. The error stops start-up, or a reload.
    pub(crate) fn prepare(self) -> Result<Prepared, String> {
        self.overrides.verify()?;
        Ok(Prepared {
            overrides: self.overrides,
            #[cfg(feature = "client")]
            lock: self.lock.read()?,
            #[cfg(feature = "client")]
            redaction: self.redaction.compile()?,
            #[cfg(feature = "client")]
            secrets: self.secrets,
        })
    }
}

impl Toolkit {
    /// Replaces the approval rules and the shaping, and runs `replace_access`, as one change.
    ///
    /// A catalog is built under the same lock, so no call meets the old access rules with the new
    /// approval rules or overrides, or the other way round.
    pub(crate) fn change_policy(
        &self,
        approval: Approval,
        shaping: Prepared,
        replace_access: impl FnOnce(),
    ) {
        #[cfg(feature = "client")]
        {
            let has_lock = shaping.lock.is_some();
            self.shared.has_lock.fetch_or(has_lock, Ordering::Relaxed);
            self.shared.redactor.set_rules(shaping.redaction);
            for secrets in &shaping.secrets {
                self.redact_secrets(secrets);
            }
        }
        self.shared.change(|contents| {
            contents.approval = Arc::new(approval);
            contents.overrides = Arc::new(shaping.overrides);
            #[cfg(feature = "client")]
            contents.replace_lock(shaping.lock);
            replace_access();
        });
    }
}
