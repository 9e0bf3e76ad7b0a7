//! What a caller holds of a budget.

use super::{Account, Exhausted};

/// A part of a budget, which is given back when this is dropped.
pub(crate) struct Reservation {
    pub(super) account: Account,
    pub(super) amount: usize,
}

impl Reservation {
    pub(crate) fn account(&self) -> &Account {
        &self.account
    }

    pub(crate) fn amount(&self) -> usize {
        self.amount
    }

    /// Grows to `total` if there is room. A reservation that is larger already stays as it is.
    pub(crate) fn try_grow_to(&mut self, total: usize) -> Result<(), Exhausted> {
        if total <= self.amount {
            return Ok(());
        }
        let amount = total - self.amount;
        let Account { budget, caller } = &self.account;
        let mut state = budget.state.lock();
        if !budget.fits(&state, caller, amount, total) {
            let refusal = self.account.refusal(&state, amount, total);
            drop(state);
            budget.report(caller, &refusal);
            return Err(refusal);
        }
        state.add(caller, amount);
        self.amount = total;
        Ok(())
    }

    /// Grows to `total` even past the caller's share, if the whole budget has room and the caller
    /// holds no more than three quarters of their share so far. That is one reservation at a time.
    pub(crate) fn try_grow_past_share(&mut self, total: usize) -> Result<(), Exhausted> {
        let Err(refusal) = self.try_grow_to(total) else {
            return Ok(());
        };
        let amount = total - self.amount;
        let Account { budget, caller } = &self.account;
        let mut state = budget.state.lock();
        let held = state.held_by(caller);
        let share = budget.allowance(caller, budget.left_by_others(&state, held));
        if held > share / 4 * 3 || !budget.fits(&state, &None, amount, total) {
            return Err(refusal);
        }
        state.add(caller, amount);
        self.amount = total;
        Ok(())
    }

    /// Shrinks to `total`, or grows to it as [`Account::overdraw`] would.
    pub(crate) fn resize(&mut self, total: usize) {
        let before = std::mem::replace(&mut self.amount, total);
        if total == before {
            return;
        }

        let Account { budget, caller } = &self.account;
        let mut state = budget.state.lock();
        if total > before {
            return state.add(caller, total - before);
        }
        state.subtract(caller, before - total);
        if state.waiting.is_empty() {
            return;
        }

        let granted = budget.grant(&mut state);
        // A grant that nobody waits for any more is dropped, which needs the lock.
        drop(state);
        for (waiter, reservation) in granted {
            let _ = waiter.grant.send(reservation);
        }
    }

    /// Moves all that this holds into a new reservation.
    pub(crate) fn take(&mut self) -> Self {
        Self {
            account: self.account.clone(),
            amount: std::mem::take(&mut self.amount),
        }
    }

    /// Takes over `other`, which must be of the same account.
    pub(crate) fn merge(&mut self, mut other: Self) {
        self.amount += std::mem::take(&mut other.amount);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
