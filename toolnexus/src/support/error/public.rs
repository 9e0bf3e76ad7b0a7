//! What a remote caller is told of an error whose own message is only for the log.

use std::error::Error;

use crate::support::messages::with_causes;

/// The message that replaces an error's own, once the error is to leave the program. The error
/// names it as its source, so that it is found behind any wrapper.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct PublicMessage(pub(crate) String);

impl PublicMessage {
    /// Finds the public message among the sources of `error`.
    pub(crate) fn of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Self> {
        std::iter::successors(error.source(), |&cause| cause.source())
            .find_map(|cause| cause.downcast_ref())
    }

    /// Formats `error` and its sources for the log, without this message.
    pub(crate) fn hidden_text(&self, error: &dyn Error) -> String {
        let text = with_causes(error);
        match text.strip_suffix(&format!(": {self}")) {
            Some(own) => own.to_owned(),
            None => text,
        }
    }
}
