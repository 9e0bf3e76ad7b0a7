//! Counts the turns and the tokens of a run, and enforces their limits.
//!
//! A run that is delegated to has a meter of its own, linked to that of its parent. Whatever it
//! spends counts against every meter up the chain, so delegation cannot get around a limit.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Client, Limit, Usage};
use crate::support::carried::Carried;
use crate::tool::{CallingRun, Context};

/// What a run has spent, together with all the runs that it has delegated to.
pub(crate) struct Meter {
    /// The run's client, which has its limits.
    pub(crate) client: Client,
    parent: Option<Arc<Self>>,
    spent: Mutex<Spent>,
}

impl Carried for CallingRun {
    type Value = Arc<Meter>;
}

#[derive(Default)]
struct Spent {
    turns: u32,
    usage: Usage,
    /// Whether a delegation at or below this run went deeper than allowed.
    is_too_deep: bool,
}

/// One turn, reserved on a run's meter and on those above it. Dropping the reservation gives the
/// turn back, unless it has been committed.
pub(super) struct TurnReservation<'a> {
    meters: Vec<&'a Meter>,
}

impl Meter {
    pub(super) fn new(client: &Client, parent: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self {
            client: client.clone(),
            parent,
            spent: Mutex::default(),
        })
    }

    /// The meter of the run that made the call `cx`, if a run made it.
    pub(crate) fn of(cx: &Context) -> Option<Arc<Self>> {
        cx.delegation.run.clone()
    }

    /// This meter, followed by those of the runs above it, nearest first.
    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |meter| meter.parent.as_deref())
    }

    /// Sets what the run had spent before it was suspended or crashed. The meters above it have
    /// already counted that.
    pub(super) fn restore(&self, turns: u32, usage: Usage) {
        *self.spent.lock() = Spent {
            turns,
            usage,
            is_too_deep: false,
        };
    }

    /// The turns and the tokens spent so far.
    pub(super) fn spent(&self) -> (u32, Usage) {
        let spent = self.spent.lock();
        (spent.turns, spent.usage)
    }

    /// Reserves a turn on every meter of the chain. This happens before the model is asked, so that
    /// concurrent runs cannot exceed a limit that they share.
    pub(super) fn reserve_turn(&self) -> Result<TurnReservation<'_>, Limit> {
        self.mark_if_too_deep();

        let mut reservation = TurnReservation { meters: Vec::new() };
        for meter in self.chain() {
            let mut spent = meter.spent.lock();
            if spent.is_too_deep {
                return Err(Limit::Depth);
            }
            if spent.turns >= meter.client.max_turns {
                return Err(Limit::Turns);
            }
            if spent.usage.total() >= meter.client.max_tokens {
                return Err(Limit::Tokens);
            }
            spent.turns += 1;
            reservation.meters.push(meter);
        }
        Ok(reservation)
    }

    /// If this run is deeper than a run above it allows, marks both and all runs between them, so
    /// that each stops at its next turn.
    fn mark_if_too_deep(&self) {
        let exceeded = self
            .chain()
            .enumerate()
            .position(|(depth, meter)| depth > meter.client.max_depth);
        if let Some(depth) = exceeded {
            for meter in self.chain().take(depth + 1) {
                meter.spent.lock().is_too_deep = true;
            }
        }
    }

    /// Whether this run and all runs above it are still below their limits of tokens.
    pub(super) fn has_tokens(&self) -> bool {
        self.chain()
            .all(|meter| meter.spent.lock().usage.total() < meter.client.max_tokens)
    }

    /// Counts `usage` for this run and for all runs above it.
    pub(super) fn add(&self, usage: Usage) {
        for meter in self.chain() {
            meter.spent.lock().usage += usage;
        }
    }
}

impl TurnReservation<'_> {
    /// Counts the turn for good, because the model has replied.
    pub(super) fn commit(mut self) {
        self.meters.clear();
    }
}

impl Drop for TurnReservation<'_> {
    fn drop(&mut self) {
        for meter in &self.meters {
            meter.spent.lock().turns -= 1;
        }
    }
}
