//! Shares the database fairly between callers.

use crate::support::budget::{Account, Reservation};

/// A caller's claim on the statements that may be under way. Without a caller, nothing waits.
pub(super) struct Turns(pub(super) Option<Account>);

impl Turns {
    /// Waits until the caller may run a statement, for as long as the result is held.
    pub(super) async fn take(&self) -> Option<Reservation> {
        Some(self.0.clone()?.reserve(1).await)
    }
}
