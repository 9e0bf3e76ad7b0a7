//! The running slot of one run, which it gives up while it only waits for another.

use parking_lot::Mutex;

use crate::support::budget::{Account, Reservation};

pub(super) struct Slot {
    account: Account,
    state: Mutex<State>,
}

enum State {
    /// The run has not had its turn yet, or has ended.
    Unused,
    Held {
        _slot: Reservation,
    },
    /// The run goes on once it has a slot again.
    Yielded,
}

/// Frees the slot when dropped. The slot itself may live on in a context that a tool has kept.
pub(super) struct SlotGuard<'a>(&'a Slot);

impl Slot {
    pub(super) fn new(account: Account) -> Self {
        Self {
            account,
            state: Mutex::new(State::Unused),
        }
    }

    pub(super) fn hold(&self, slot: Reservation) {
        *self.state.lock() = State::Held { _slot: slot };
    }

    /// Waits for the run's turn, unless it has been given a slot already.
    pub(super) async fn acquire(&self) -> SlotGuard<'_> {
        if matches!(*self.state.lock(), State::Unused) {
            self.hold(self.account.clone().reserve(1).await);
        }
        SlotGuard(self)
    }

    /// Lets another task run in this one's place, until [`reclaim`](Self::reclaim).
    pub(super) fn give_up(&self) {
        let mut state = self.state.lock();
        if matches!(*state, State::Held { .. }) {
            *state = State::Yielded;
        }
    }

    /// Waits for another turn, if the slot has been given up.
    pub(super) async fn reclaim(&self) {
        if !matches!(*self.state.lock(), State::Yielded) {
            return;
        }
        let slot = self.account.clone().reserve(1).await;
        let mut state = self.state.lock();
        if matches!(*state, State::Yielded) {
            *state = State::Held { _slot: slot };
        }
    }
}

impl Drop for SlotGuard<'_> {
    fn drop(&mut self) {
        *self.0.state.lock() = State::Unused;
    }
}
