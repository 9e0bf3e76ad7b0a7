//! Decides what the driver does while a call's future is pending: grant a turn, wait, or stop the
//! run.

use std::task::Waker;

use jiff::Timestamp;

use super::Waits;
use super::run::Run;
use super::schedule::{Activity, Delivery, Turn};

/// What the driver does once the call's future is idle.
pub(super) enum IdleAction {
    /// Wait to be woken by something that the call is awaiting.
    Park,
    /// Wake these operations, and poll the call again.
    Wake(Vec<Waker>),
    /// Stop the run, and drop the call's future.
    Stop,
}

impl Run {
    /// Returns true if a step that has an undo is in flight.
    pub(super) fn has_undoable_step(&self) -> bool {
        self.awaited()
            .any(|activity| matches!(activity, Activity::Step { has_undo: true }))
    }

    /// Returns the activities whose futures the code is still polling.
    fn awaited(&self) -> impl Iterator<Item = &Activity> {
        self.activities
            .values()
            .filter(|tracked| tracked.is_awaited)
            .map(|tracked| &tracked.activity)
    }

    /// Chooses the driver's next action.
    ///
    /// A timer that ends by `short_timer_limit` is waited for in this run. The limit is `None` if
    /// nothing could wake the call, so that every timer must be.
    pub(super) fn next_action(
        &mut self,
        has_orphans: bool,
        short_timer_limit: Option<Timestamp>,
    ) -> IdleAction {
        if let Some(turn) = self.grant_next_turn() {
            return IdleAction::Wake(Vec::from_iter(turn.waker));
        }

        let mut activities = self.activities.values();
        if self.turns.is_empty() && activities.all(|tracked| tracked.activity.is_work()) {
            return IdleAction::Park;
        }

        // Once tokio's cooperative budget is used up, `select!` polls none of its branches. The
        // last probe would then have found nothing awaited, so it is repeated.
        if std::mem::take(&mut self.has_changed) || !tokio::task::coop::has_budget_remaining() {
            return IdleAction::Wake(self.probe());
        }

        if has_orphans || self.awaited().any(Activity::is_work) {
            return IdleAction::Park;
        }
        self.suspend_or_park(short_timer_limit)
    }

    /// Removes the first turn from the queue, unless it would deliver an error while a step is in
    /// flight.
    fn grant_next_turn(&mut self) -> Option<Turn> {
        let (&place, turn) = self.turns.first_key_value()?;
        let is_step = |activity: &Activity| matches!(activity, Activity::Step { .. });
        if turn.delivery == Delivery::Error && self.awaited().any(is_step) {
            return None;
        }

        self.has_changed = true;
        self.turns.remove(&place)
    }

    /// Marks each activity of the call's own future as not awaited, and returns their wakers. Those
    /// that the code still polls then mark themselves as awaited again.
    fn probe(&mut self) -> Vec<Waker> {
        let mut wakers = Vec::new();
        for tracked in self.activities.values_mut() {
            if tracked.is_inline {
                tracked.is_awaited = false;
                wakers.extend(tracked.waker.take());
            }
        }
        wakers
    }

    /// Chooses the action for a run in which every awaited activity is a wait.
    fn suspend_or_park(&mut self, short_timer_limit: Option<Timestamp>) -> IdleAction {
        if self.awaited().next().is_none() {
            // The code is awaiting a future that the journal does not know.
            return IdleAction::Park;
        }
        if self.interruption.is_some() {
            return IdleAction::Stop;
        }

        let mut all_waits = Waits::default();
        for waits in self.awaited().filter_map(Activity::waits) {
            all_waits.add(waits);
        }
        if self.should_wait_in_this_run(&all_waits, short_timer_limit) {
            return IdleAction::Park;
        }

        self.open.add(&all_waits);
        let is_yielding = |activity: &Activity| matches!(activity, Activity::Yielding(_));
        if self.awaited().all(is_yielding) {
            IdleAction::Wake(self.remove_awaited())
        } else {
            IdleAction::Stop
        }
    }

    /// Returns true if `waits` can end without a replay, and either will end soon or cannot be
    /// woken from outside.
    fn should_wait_in_this_run(&self, waits: &Waits, short_timer_limit: Option<Timestamp>) -> bool {
        let can_end_in_this_run = self.open.is_empty()
            && waits.requests.is_empty()
            && self
                .awaited()
                .all(|activity| matches!(activity, Activity::Wait(_)));
        if !can_end_in_this_run {
            return false;
        }

        match short_timer_limit {
            Some(limit) => waits.timer.is_some_and(|timer| timer <= limit),
            None => true,
        }
    }

    /// Removes the awaited activities and returns their wakers. Each returns "pending" to the code
    /// when it is next polled.
    fn remove_awaited(&mut self) -> Vec<Waker> {
        let mut wakers = Vec::new();
        self.activities.retain(|_, tracked| {
            if tracked.is_awaited {
                wakers.extend(tracked.waker.take());
            }
            !tracked.is_awaited
        });
        wakers
    }
}
