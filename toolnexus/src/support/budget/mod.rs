//! Shares a limited resource between callers, so that none can use it all up.
//!
//! A [`Budget`] counts bytes, tasks, requests or anything else. A caller with a name may hold only
//! a percentage of what the other callers have left. One who floods therefore stops at that share,
//! a second one stops at the same share of the rest, and there is room for the next to arrive. No
//! list of callers is needed, and an idle caller has nothing set aside. The anonymous caller is
//! either everyone or the program itself, and so has no share.
//!
//! What is held is a [`Reservation`], which gives it back when dropped. So no error, panic or
//! cancellation can leak a part of a budget.

mod reservation;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(crate) use self::reservation::Reservation;
use super::limits::{CALLER_SHARE, exceeded};
use super::messages::quoted;
use super::throttle::Throttle;

/// A caller's name, or `None` for the anonymous caller.
pub(crate) type CallerName = Option<Arc<str>>;

/// How a refusal describes a budget: what is over its limit, in which unit, and by which setting.
#[derive(Clone, Copy, Default)]
pub(crate) struct Resource {
    pub(crate) what: &'static str,
    pub(crate) unit: &'static str,
    pub(crate) setting: &'static str,
    /// The value of the setting, which may differ from the size of the budget.
    pub(crate) value: usize,
}

pub(crate) struct Budget {
    limit: usize,
    /// The percentage of [`Limits::caller_share`](crate::Limits::caller_share).
    share: u8,
    /// A reservation must leave as much free as it takes, up to this amount. So large ones cannot
    /// keep small ones out, even those of the same caller.
    headroom: usize,
    resource: Resource,
    reports: Throttle,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    used: usize,
    /// What each caller with a name holds. One who holds nothing has no entry.
    held: HashMap<Arc<str>, usize>,
    /// Each caller's waiters, in the order of their arrival. No queue is empty.
    waiting: HashMap<CallerName, VecDeque<Waiter>>,
    arrivals: u64,
}

struct Waiter {
    amount: usize,
    /// The size of the reservation once it has the amount.
    total: usize,
    arrival: u64,
    grant: oneshot::Sender<Reservation>,
}

/// The refusal of a reservation. Its message names the setting.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Exhausted {
    pub(crate) message: String,
    /// True if it would be refused even with nothing else held, so that trying again is no use.
    pub(crate) is_too_large: bool,
}

/// Returns `percent` of what the other callers have `left`, but at least one if anything is left.
pub(crate) fn share_of(left: usize, percent: u8) -> usize {
    let percent = usize::from(percent.min(100));
    let share = left / 100 * percent + left % 100 * percent / 100;
    share.max(left.min(1))
}

impl Budget {
    pub(crate) fn new(limit: usize, share: u8, resource: Resource) -> Arc<Self> {
        Self::with_headroom(limit, share, 0, resource)
    }

    /// Creates a budget that is only ever waited for, and so has no refusal and no setting.
    pub(crate) fn for_turns(limit: usize) -> Arc<Self> {
        Self::new(limit, CALLER_SHARE, Resource::default())
    }

    pub(crate) fn with_headroom(
        limit: usize,
        share: u8,
        headroom: usize,
        resource: Resource,
    ) -> Arc<Self> {
        Arc::new(Self {
            limit: limit.max(1),
            share,
            headroom,
            reports: Throttle::new(1, format!("refusals by `{}`", resource.setting)),
            resource,
            state: Mutex::default(),
        })
    }

    pub(crate) fn account(self: &Arc<Self>, caller: CallerName) -> Account {
        Account {
            budget: self.clone(),
            caller,
        }
    }

    /// Returns how much all callers hold together.
    pub(crate) fn used(&self) -> usize {
        self.state.lock().used
    }

    /// Tells the operator who has met this limit, if it is one that can be set.
    fn report(&self, caller: &CallerName, refusal: &Exhausted) {
        if self.resource.setting.is_empty() || !self.reports.allows() {
            return;
        }
        match caller {
            Some(name) => tracing::warn!("the caller {} has met a limit: {refusal}", quoted(name)),
            None => tracing::warn!("a limit has been met: {refusal}"),
        }
    }

    /// What is not held by others than the caller who has `held`.
    fn left_by_others(&self, state: &State, held: usize) -> usize {
        self.limit.saturating_sub(state.used - held)
    }

    /// The most that `caller` may hold while the others leave `left`.
    fn allowance(&self, caller: &CallerName, left: usize) -> usize {
        match caller {
            Some(_) => share_of(left, self.share),
            None => left,
        }
    }

    /// Whether `caller` may take `amount` more, for a reservation that then has `total`.
    fn fits(&self, state: &State, caller: &CallerName, amount: usize, total: usize) -> bool {
        let held = state.held_by(caller);
        let left = self.left_by_others(state, held);
        let needed = amount.saturating_add(total.min(self.headroom));
        held.saturating_add(needed) <= self.allowance(caller, left)
    }

    /// Serves the waiters that fit, starting with the caller who holds the least.
    fn grant(self: &Arc<Self>, state: &mut State) -> Vec<(Waiter, Reservation)> {
        let mut granted = Vec::new();
        while let Some(caller) = self.next_in_turn(state)
            && let Some(waiter) = state.pop_waiter(&caller)
        {
            if !waiter.grant.is_closed() {
                state.add(&caller, waiter.amount);
                let reservation = Reservation {
                    account: self.account(caller),
                    amount: waiter.amount,
                };
                granted.push((waiter, reservation));
            }
        }
        granted
    }

    fn next_in_turn(&self, state: &State) -> Option<CallerName> {
        let firsts = state
            .waiting
            .iter()
            .filter_map(|(caller, queue)| Some((caller, queue.front()?)));
        let (caller, _) = firsts
            .filter(|(caller, waiter)| {
                waiter.grant.is_closed() || self.fits(state, caller, waiter.amount, waiter.total)
            })
            .min_by_key(|(caller, waiter)| (state.held_by(caller), waiter.arrival))?;
        Some(caller.clone())
    }
}

impl State {
    fn held_by(&self, caller: &CallerName) -> usize {
        let held = caller.as_ref().and_then(|name| self.held.get(name));
        held.copied().unwrap_or(0)
    }

    fn add(&mut self, caller: &CallerName, amount: usize) {
        self.used += amount;
        if let Some(name) = caller {
            *self.held.entry(name.clone()).or_default() += amount;
        }
    }

    fn subtract(&mut self, caller: &CallerName, amount: usize) {
        self.used -= amount;
        if let Some(name) = caller
            && let Some(held) = self.held.get_mut(name)
        {
            *held -= amount;
            if *held == 0 {
                self.held.remove(name);
            }
        }
    }

    fn pop_waiter(&mut self, caller: &CallerName) -> Option<Waiter> {
        let queue = self.waiting.get_mut(caller)?;
        let waiter = queue.pop_front();
        if queue.is_empty() {
            self.waiting.remove(caller);
        }
        waiter
    }
}

/// One caller's access to a budget.
#[derive(Clone)]
pub(crate) struct Account {
    budget: Arc<Budget>,
    caller: CallerName,
}

impl Account {
    pub(crate) fn caller(&self) -> &CallerName {
        &self.caller
    }

    /// The largest reservation that this caller can have, when nothing else is held.
    pub(crate) fn capacity(&self) -> usize {
        let budget = &self.budget;
        let allowance = budget.allowance(&self.caller, budget.limit);
        allowance - budget.headroom.min(allowance / 2)
    }

    /// Returns a reservation of nothing, which can grow.
    pub(crate) fn empty(self) -> Reservation {
        Reservation {
            account: self,
            amount: 0,
        }
    }

    pub(crate) fn try_reserve(self, amount: usize) -> Result<Reservation, Exhausted> {
        let mut reservation = self.empty();
        reservation.try_grow_to(amount)?;
        Ok(reservation)
    }

    /// Reserves `amount` if that needs no wait. A lack of room is no refusal, and is not logged.
    pub(crate) fn reserve_if_free(self, amount: usize) -> Option<Reservation> {
        let mut state = self.budget.state.lock();
        if !self.budget.fits(&state, &self.caller, amount, amount) {
            return None;
        }
        state.add(&self.caller, amount);
        drop(state);
        Some(Reservation {
            account: self,
            amount,
        })
    }

    /// Reserves `amount` even past the limit, for something that exists already or must not fail.
    /// The caller's next reservations are then refused for longer.
    pub(crate) fn overdraw(self, amount: usize) -> Reservation {
        let mut reservation = self.empty();
        reservation.resize(amount);
        reservation
    }

    /// Waits for the caller's turn, and reserves `amount`.
    pub(crate) async fn reserve(self, amount: usize) -> Reservation {
        self.reserve_towards(amount, amount).await
    }

    /// Waits for `amount`, which is to be [merged](Reservation::merge) into a reservation that then
    /// has `total`.
    pub(crate) async fn reserve_towards(self, amount: usize, total: usize) -> Reservation {
        let granted = {
            let mut state = self.budget.state.lock();
            if self.budget.fits(&state, &self.caller, amount, total) {
                state.add(&self.caller, amount);
                None
            } else {
                let (grant, granted) = oneshot::channel();
                state.arrivals += 1;
                let waiter = Waiter {
                    amount,
                    total,
                    arrival: state.arrivals,
                    grant,
                };
                let queue = state.waiting.entry(self.caller.clone()).or_default();
                // Those who gave up are cleared out whenever the queue would have to grow.
                if queue.len() == queue.capacity() {
                    queue.retain(|waiter| !waiter.grant.is_closed());
                }
                queue.push_back(waiter);
                Some(granted)
            }
        };
        match granted {
            Some(granted) => granted.await.expect("a waiter leaves only with its grant"),
            None => Reservation {
                account: self,
                amount,
            },
        }
    }

    /// Describes the refusal of `amount` more, for a reservation that would have `total`.
    fn refusal(&self, state: &State, amount: usize, total: usize) -> Exhausted {
        let Self { budget, caller } = self;
        let Resource {
            what,
            unit,
            setting,
            value,
        } = budget.resource;
        let message = if budget.fits(state, &None, amount, total) {
            let held = state.held_by(caller);
            let share = budget.allowance(caller, budget.left_by_others(state, held));
            let needed = held + amount + total.min(budget.headroom);
            format!(
                "{what} is over this caller's share, which is now {share} {unit} where {needed} \
                 are needed (`toolnexus.limits.{setting}` and `callerShare`)"
            )
        } else {
            exceeded(what, value, unit, setting)
        };
        Exhausted {
            message,
            is_too_large: total > self.capacity(),
        }
    }
}

#[cfg(test)]
mod tests;
