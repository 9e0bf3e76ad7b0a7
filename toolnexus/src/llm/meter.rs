//! Counts what a run uses, and enforces its limits and the budgets of its task and its caller.
//!
//! A run that is delegated to has a meter of its own, linked to that of its parent. Whatever it
//! spends counts against every meter up the chain, so delegation cannot get around a limit.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::budget::{Hold, Level};
use super::size::estimate_usage;
use super::{Budget, Budgets, Client, Limit, ModelRequest, Usage};
use crate::auth::Caller;
use crate::support::budget::CallerName;
use crate::support::carried::Carried;
use crate::support::error::StoreError;
use crate::tool::journal::{Journal, Spending};
use crate::tool::{CallingRun, Context};
use crate::toolkit::Toolkit;

/// The length that a reply is assumed to have until its provider reports the real one.
const HELD_OUTPUT_TOKENS: u64 = 4096;

/// What a run has spent, together with all the runs that it has delegated to.
pub(crate) struct Meter {
    /// The run's client, which has its limits.
    pub(crate) client: Client,
    parent: Option<Arc<Self>>,
    spent: Mutex<Spent>,
    /// The run's journal.
    journal: Journal,
    payer: Payer,
}

impl Carried for CallingRun {
    type Value = Arc<Meter>;
}

#[derive(Default)]
struct Spent {
    total: Spending,
    /// Whether a delegation at or below this run went deeper than allowed.
    is_too_deep: bool,
}

/// Whose budgets a run counts against, beside its own.
#[derive(Clone)]
pub(super) struct Payer {
    budgets: Option<Arc<Budgets>>,
    caller: CallerName,
    /// The journal of the task or the call for which the run works, if the run's own is no part of
    /// that.
    outer_journal: Option<Journal>,
}

/// One turn, reserved on a run's meter and on those above it. Dropping the reservation gives the
/// turn back, unless it has been committed.
pub(super) struct TurnReservation<'a> {
    meters: Vec<&'a Meter>,
}

impl Payer {
    /// Finds who pays for a run of `caller` over `toolkit`, which works for the call `outer` if for
    /// any.
    pub(super) fn new(outer: Option<&Context>, caller: &Caller, toolkit: &Toolkit) -> Self {
        if let Some(parent) = outer.and_then(Meter::of) {
            let mut payer = parent.payer.clone();
            payer
                .outer_journal
                .get_or_insert_with(|| parent.journal.clone());
            return payer;
        }
        let budgets = outer.and_then(|cx| cx.delegation.budgets.clone());
        Self {
            budgets: budgets.or_else(|| toolkit.budgets()),
            // A handler's run is paid for by the task's caller, even if its tools are not told who
            // that is.
            caller: outer.map_or(caller, Context::caller).account_name(),
            outer_journal: outer.map(|cx| cx.journal.clone()),
        }
    }
}

impl Meter {
    /// Creates the meter of a run, which starts from what its `journal` has recorded. The meters
    /// above it have already counted that.
    pub(super) fn new(
        client: &Client,
        parent: Option<Arc<Self>>,
        journal: &Journal,
        mut payer: Payer,
    ) -> Arc<Self> {
        (payer.outer_journal).take_if(|outer| Arc::ptr_eq(outer.log(), journal.log()));
        Arc::new(Self {
            client: client.clone(),
            parent,
            spent: Mutex::new(Spent {
                total: journal.spent().total(),
                is_too_deep: false,
            }),
            journal: journal.clone(),
            payer,
        })
    }

    /// The meter of the run that made the call `cx`, if a run made it.
    pub(crate) fn of(cx: &Context) -> Option<Arc<Self>> {
        cx.delegation.run.as_deref().cloned()
    }

    pub(super) fn budgets(&self) -> Option<Arc<Budgets>> {
        self.payer.budgets.clone()
    }

    /// This meter, followed by those of the runs above it, nearest first.
    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |meter| meter.parent.as_deref())
    }

    fn task_budget(&self) -> Option<Budget> {
        self.payer.budgets.as_ref()?.settings.task
    }

    /// The caller's budget for a day, if they have one.
    fn daily_budget(&self) -> Option<(Budget, &Arc<Budgets>)> {
        let budgets = self.payer.budgets.as_ref()?;
        let budget = budgets.settings.daily_of(self.payer.caller.as_deref())?;
        Some((budget, budgets))
    }

    /// Whether any budget that holds for this run limits the cost.
    pub(super) fn limits_cost(&self) -> bool {
        let of_runs = self.chain().map(|meter| meter.client.budget);
        of_runs
            .chain(self.task_budget())
            .chain(self.daily_budget().map(|(budget, _)| budget))
            .any(|budget| budget.cost.is_some())
    }

    pub(super) fn spent(&self) -> Spending {
        self.spent.lock().total.clone()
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
            if spent.total.turns >= meter.client.max_turns {
                return Err(Limit::Turns);
            }
            spent.total.turns += 1;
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

    /// Returns the limit that forbids `request`, if one does. Otherwise returns its hold on the
    /// caller's daily budget, if they have one.
    ///
    /// # Errors
    ///
    /// Fails if the caller has a daily budget, and what they have spent cannot be read.
    pub(super) async fn admit(
        &self,
        request: &ModelRequest,
    ) -> Result<Result<Option<Arc<Hold>>, Limit>, StoreError> {
        if let Err(limit) = self.check_local(Budget::check) {
            return Ok(Err(limit));
        }
        let Some((budget, budgets)) = self.daily_budget() else {
            return Ok(Ok(None));
        };

        let usage = Usage {
            output_tokens: HELD_OUTPUT_TOKENS,
            ..estimate_usage(request, 0)
        };
        let amount = self.client.model.spending(usage);
        let check = |spent: &Spending| budget.check(spent, &Level::DAY);
        let holding = (budgets.ledger).hold(self.payer.caller.as_deref(), amount, check);
        Ok(Box::pin(holding).await?.map(Some))
    }

    /// Applies `check` to the budget of each run of the chain, and to that of the task.
    fn check_local(
        &self,
        check: impl Fn(&Budget, &Spending, &Level) -> Result<(), Limit>,
    ) -> Result<(), Limit> {
        for meter in self.chain() {
            check(&meter.client.budget, &meter.spent.lock().total, &Level::RUN)?;
        }
        let Some(budget) = self.task_budget() else {
            return Ok(());
        };
        let journal = self.payer.outer_journal.as_ref().unwrap_or(&self.journal);
        check(&budget, &journal.log().spent().total(), &Level::TASK)
    }

    /// Counts the tokens and the cost of one request against every budget. Returns the write to the
    /// caller's daily budget, if they have one.
    pub(super) fn charge(
        &self,
        spending: Spending,
        hold: Option<&Arc<Hold>>,
    ) -> Option<JoinHandle<()>> {
        let writing = self.charge_caller(&spending, hold);
        self.record(spending, &self.journal);
        writing
    }

    /// Counts `spending` against the caller's daily budget alone, if they have one. The write goes
    /// on if the run is dropped, since the money has been spent, and `hold` lasts until it ends.
    pub(super) fn charge_caller(
        &self,
        spending: &Spending,
        hold: Option<&Arc<Hold>>,
    ) -> Option<JoinHandle<()>> {
        let budgets = self.daily_budget()?.1.clone();
        let caller = self.payer.caller.clone();
        let spending = spending.clone();
        let hold = hold.cloned();
        Some(Handle::try_current().ok()?.spawn(async move {
            let adding = budgets.ledger.add(caller.as_deref(), &spending, |_| Ok(()));
            if let Err(error) = adding.await {
                tracing::error!("a request is missing from its caller's daily budget: {error}");
            }
            drop(hold);
        }))
    }

    /// Counts the calls of a reply against the caller's daily budget, if they fit it and all other
    /// budgets. Otherwise returns the limit that forbids them.
    pub(super) async fn reserve_daily_calls(
        &self,
        calls: u32,
    ) -> Result<Option<Limit>, StoreError> {
        let daily = self.daily_budget();
        let Some((budget, budgets)) = daily.filter(|(budget, _)| budget.tool_calls.is_some())
        else {
            return Ok(None);
        };
        if calls == 0 {
            return Ok(None);
        }
        if let Err(limit) = self.check_calls(calls) {
            return Ok(Some(limit));
        }

        let more = Spending {
            tool_calls: calls,
            ..Spending::default()
        };
        let check = |spent: &Spending| budget.check_calls(spent, calls, &Level::DAY);
        let adding = budgets
            .ledger
            .add(self.payer.caller.as_deref(), &more, check);
        Ok(Box::pin(adding).await?.err())
    }

    fn check_calls(&self, calls: u32) -> Result<(), Limit> {
        self.check_local(|budget, spent, level| budget.check_calls(spent, calls, level))
    }

    /// Records `spending` in `journal`, if its calls fit every budget but the daily one. Otherwise
    /// returns the limit that forbids them.
    pub(super) fn record_calls(&self, spending: Spending, journal: &Journal) -> Result<(), Limit> {
        /// Makes the check and the count one step, for the runs of a task that are on other
        /// threads.
        static COUNTING: Mutex<()> = Mutex::new(());

        let _step = COUNTING.lock();
        self.check_calls(spending.tool_calls)?;
        self.record(spending, journal);
        Ok(())
    }

    /// Adds `spending` to `journal`, which is the run's own or one within it, and to the payer's.
    /// All of it but its turns is added to the meters too, on which those have been reserved.
    fn record(&self, spending: Spending, journal: &Journal) {
        for meter in self.chain() {
            let total = &mut meter.spent.lock().total;
            let turns = total.turns;
            total.add(&spending);
            total.turns = turns;
        }
        if let Some(outer) = &self.payer.outer_journal
            && outer.is_running()
        {
            outer.spend(spending.clone());
        }
        journal.spend(spending);
    }
}

impl TurnReservation<'_> {
    /// Counts the turn for good, because `model` has replied, and with it the reply's `calls`.
    ///
    /// # Errors
    ///
    /// Returns the limit that forbids the calls, which are then not counted.
    pub(super) fn commit(mut self, model: &str, calls: u32) -> Result<(), Limit> {
        let meter = std::mem::take(&mut self.meters)[0];
        let turn = |tool_calls| Spending {
            turns: 1,
            tool_calls,
            model: model.to_owned(),
            ..Spending::default()
        };
        let admitted = meter.record_calls(turn(calls), &meter.journal);
        if admitted.is_err() {
            meter.record(turn(0), &meter.journal);
        }
        admitted
    }
}

impl Drop for TurnReservation<'_> {
    fn drop(&mut self) {
        for meter in &self.meters {
            meter.spent.lock().total.turns -= 1;
        }
    }
}
