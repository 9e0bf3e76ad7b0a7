//! Who must decide an approval that its requester may not give.

use serde::{Deserialize, Serialize};

use crate::auth::{Caller, Group};
use crate::support::messages::quoted;

/// The people who may decide a [`Request`](super::Request), when that is not the caller.
///
/// It displays as a phrase, such as ``someone with the role `manager` ``.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approvers {
    pub(crate) by: Group,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    requester: Option<String>,
    /// Set if the approval belongs to another program, where alone it can be decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) remote: Option<Polls>,
}

/// How often another program has been asked whether its approval is decided.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Polls {
    pub(crate) count: u32,
    /// How many of the latest polls have got no answer.
    pub(crate) failures: u32,
}

impl Approvers {
    pub(super) fn new(by: Group, requester: &Caller) -> Self {
        Self {
            by,
            requester: requester.name().map(Into::into),
            remote: None,
        }
    }

    /// Returns the name of the caller whose work asks for the approval, unless they are anonymous.
    pub fn requester(&self) -> Option<&str> {
        self.requester.as_deref()
    }

    /// Returns true if `caller` may decide. The requester and the anonymous caller never may,
    /// whatever roles they have.
    pub fn include(&self, caller: &Caller) -> bool {
        self.remote.is_none()
            && caller.name().is_some()
            && caller.name() != self.requester()
            && self.by.contains(caller)
    }

    /// Says why `caller`, who is none of the approvers, may not decide.
    pub(crate) fn refusal(&self, caller: Option<&Caller>) -> String {
        match caller.and_then(Caller::name) {
            Some(name) if self.remote.is_none() && Some(name) == self.requester() => {
                format!(
                    "it is for {self} to decide, and never for {}, who asked",
                    quoted(name)
                )
            }
            _ => format!("it is for {self} to decide"),
        }
    }
}

impl std::fmt::Display for Approvers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.by.fmt(f)?;
        if self.remote.is_some() {
            f.write_str(" at another server")?;
        }
        Ok(())
    }
}
