//! Logs why calls fail, and keeps from callers the causes that are not meant for them.

use super::Toolkit;
use crate::auth::Caller;
use crate::support::ids::new_id;
use crate::support::messages::{one_line, quoted};
use crate::tool::journal::Journal;
use crate::tool::{ErrorKind, Outcome, ToolError, without_quoted_arguments};

/// How much of a cause is logged. The error result of a server may be of any size.
const MAX_CAUSE_CHARS: usize = 4000;

impl Toolkit {
    /// If the call of `name` has failed, logs the cause, and masks the error if it should be.
    pub(super) fn report_failure(&self, name: &str, caller: &Caller, outcome: &mut Outcome) {
        if let Outcome::Failed(error) = outcome {
            self.log_and_mask(
                &format!("the call of {}", quoted(name)),
                Some(caller),
                error,
            );
        }
    }

    /// Masks the error of `what` if it should be, and only then logs it. This is for a handler or
    /// an undo, whose failure is logged anyway, but with the message that its caller gets.
    pub(crate) fn mask(&self, what: &str, error: &mut ToolError) {
        if self.masks(error) {
            #[cfg(feature = "client")]
            if let Some(matcher) = self.secret_matcher() {
                matcher.redact_error(error);
            }
            self.log_and_mask(what, self.caller.as_ref(), error);
        }
    }

    /// Has the errors of the undos in `journal` masked, if they should be.
    pub(crate) fn mask_undos(&self, journal: &Journal) {
        if self.settings().masks_errors {
            let toolkit = self.without_task();
            journal.mask_undos_with(move |what, error| toolkit.mask(what, error));
        }
    }

    fn masks(&self, error: &ToolError) -> bool {
        self.settings().masks_errors && !error.is_for_caller()
    }

    fn log_and_mask(&self, what: &str, caller: Option<&Caller>, error: &mut ToolError) {
        let id = self.masks(error).then(new_id);
        let error_id = id.as_deref();
        let caller = caller.and_then(Caller::name);
        let cause = || one_line(&without_quoted_arguments(error.message()), MAX_CAUSE_CHARS);

        let is_callers_doing = matches!(
            error.kind(),
            ErrorKind::InvalidArguments | ErrorKind::Declined | ErrorKind::Cancelled
        );
        if is_callers_doing && id.is_none() {
            tracing::info!(caller, "{what} failed: {}", cause());
        } else {
            tracing::warn!(caller, error_id, "{what} failed: {}", cause());
        }

        if let Some(id) = error_id {
            error.mask(id);
        }
    }
}
