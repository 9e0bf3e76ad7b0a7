//! Chooses what happens while a call's future is pending: the next turn, a rest, or the end of the
//! run.

use std::task::Waker;

use super::Waits;
use super::run::Run;
use super::schedule::Activity;

/// What the driver does once the call's future is idle.
pub(super) enum Move {
    /// Something is at work, and will wake the driver.
    Rest,
    Wake(Vec<Waker>),
    Stop,
}

impl Run {
    pub(super) fn has_undoable_step(&self) -> bool {
        self.awaited()
            .any(|activity| matches!(activity, Activity::Step { has_undo: true }))
    }

    fn awaited(&self) -> impl Iterator<Item = &Activity> {
        self.activities
            .values()
            .filter(|watched| watched.is_awaited)
            .map(|watched| &watched.activity)
    }

    /// `short_timer` is the latest timer to wait for in this run, or `None` if all must be.
    pub(super) fn next_move(
        &mut self,
        has_orphans: bool,
        short_timer: Option<jiff::Timestamp>,
    ) -> Move {
        if let Some((&place, turn)) = self.turns.first_key_value()
            && !(turn.is_error
                && self
                    .awaited()
                    .any(|activity| matches!(activity, Activity::Step { .. })))
        {
            self.has_changed = true;
            return Move::Wake(Vec::from_iter(
                self.turns.remove(&place).and_then(|turn| turn.waker),
            ));
        }
        let is_work =
            |activity: &Activity| matches!(activity, Activity::Step { .. } | Activity::Work);
        if self.turns.is_empty()
            && self
                .activities
                .values()
                .all(|watched| is_work(&watched.activity))
        {
            return Move::Rest;
        }
        // Out of budget, `select!` and its kin poll nothing, so that nothing would seem to be
        // awaited.
        if std::mem::take(&mut self.has_changed) || !tokio::task::coop::has_budget_remaining() {
            return Move::Wake(self.probe());
        }
        if has_orphans || self.awaited().any(is_work) {
            return Move::Rest;
        }
        self.stop_to_wait(short_timer)
    }

    /// Wakes every activity, so that those which are still awaited say so again.
    fn probe(&mut self) -> Vec<Waker> {
        let mut wakers = Vec::new();
        for watched in self
            .activities
            .values_mut()
            .filter(|watched| watched.is_inline)
        {
            watched.is_awaited = false;
            wakers.extend(watched.waker.take());
        }
        wakers
    }

    /// Nothing is at work, so whatever is awaited is a wait.
    fn stop_to_wait(&mut self, short_timer: Option<jiff::Timestamp>) -> Move {
        let mut all = Waits::default();
        for activity in self.awaited() {
            if let Activity::Wait(waits) | Activity::Blocked(waits) | Activity::Yielding(waits) =
                activity
            {
                all.add(waits);
            }
        }
        if self.awaited().next().is_none() {
            return Move::Rest;
        }
        if self.interruption.is_some() {
            return Move::Stop;
        }
        let can_end_in_this_run = self.open.is_empty()
            && all.requests.is_empty()
            && self
                .awaited()
                .all(|activity| matches!(activity, Activity::Wait(_)));
        if can_end_in_this_run
            && short_timer.is_none_or(|latest| all.timer.is_some_and(|timer| timer <= latest))
        {
            return Move::Rest;
        }
        self.open.add(&all);
        if !self
            .awaited()
            .all(|activity| matches!(activity, Activity::Yielding(_)))
        {
            return Move::Stop;
        }
        let mut wakers = Vec::new();
        self.activities.retain(|_, watched| {
            wakers.extend(watched.waker.take_if(|_| watched.is_awaited));
            !watched.is_awaited
        });
        Move::Wake(wakers)
    }
}
