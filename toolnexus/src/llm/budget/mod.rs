//! What models cost, and the budgets that stop them.
//!
//! There are three budgets, and each has its own record of what has been spent. That of a run is in
//! memory, that of a task is the task's journal, and that of a caller's day is in the app's store.
//! The meter of a run checks all three before each request, and charges all three after it. A
//! provider reports the tokens only with its reply, so the requests that are in flight when a
//! budget runs out still count in full. To keep those few, each holds an estimate against the day's
//! budget. Tool calls are counted before they run.

mod ledger;
mod price;
mod report;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) use ledger::Hold;
pub(crate) use ledger::Ledger;
pub use price::Price;
#[cfg(feature = "config")]
pub(crate) use price::optional_amount;
pub(super) use price::to_amount;
pub use report::ModelUsage;
pub(crate) use report::usage_report;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Limit, Usage};
use crate::support::carried::Carried;
use crate::support::names::wildcard_match;
use crate::tool::AppBudgets;
use crate::tool::journal::Spending;

/// The most that models may cost, and the most tokens and tool calls that they may use. A new
/// budget allows any amount of each.
///
/// ```
/// use toolnexus::{App, llm::Budget};
///
/// let app = App::default()
///     .task_budget(Budget::new().cost(0.50).tool_calls(40))
///     .daily_budget(Budget::new().cost(20.0));
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[must_use]
pub struct Budget {
    /// The most that models may cost, in the currency of their prices.
    #[serde(deserialize_with = "price::optional_amount")]
    pub(super) cost: Option<f64>,
    /// The most tokens, input and output together.
    pub(super) tokens: Option<u64>,
    /// The most calls that models may make.
    pub(super) tool_calls: Option<u32>,
}

impl Budget {
    /// Creates a budget with no limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the cost, in the currency of the models' [prices](Price). Each model needs one.
    pub fn cost(self, amount: f64) -> Self {
        Self {
            cost: Some(amount),
            ..self
        }
    }

    /// Limits the tokens, input and output together.
    pub fn tokens(self, tokens: u64) -> Self {
        Self {
            tokens: Some(tokens),
            ..self
        }
    }

    /// Limits the calls that models make. If those of a reply do not all fit, none of them runs.
    pub fn tool_calls(self, calls: u32) -> Self {
        Self {
            tool_calls: Some(calls),
            ..self
        }
    }

    /// Fails with the limit of `level` if `spent` leaves nothing for another request.
    pub(super) fn check(&self, spent: &Spending, level: &Level) -> Result<(), Limit> {
        let cost = spent.cost.unwrap_or(0);
        if self
            .cost
            .is_some_and(|most| cost >= price::to_billionths(most))
        {
            return Err(level.cost);
        }
        let tokens = Usage::of(spent).total();
        if self.tokens.is_some_and(|most| tokens >= most) {
            return Err(level.tokens);
        }
        Ok(())
    }

    /// Fails with the limit of `level` if `spent` leaves no room for this many more calls.
    pub(super) fn check_calls(
        &self,
        spent: &Spending,
        calls: u32,
        level: &Level,
    ) -> Result<(), Limit> {
        let total = spent.tool_calls.saturating_add(calls);
        if calls > 0 && self.tool_calls.is_some_and(|most| total > most) {
            return Err(level.tool_calls);
        }
        Ok(())
    }
}

/// The limits with which the budget of a run, a task or a day stops a run.
pub(super) struct Level {
    cost: Limit,
    tokens: Limit,
    tool_calls: Limit,
}

impl Level {
    pub(super) const RUN: Self = Self {
        cost: Limit::Cost,
        tokens: Limit::Tokens,
        tool_calls: Limit::ToolCalls,
    };
    pub(super) const TASK: Self = Self {
        cost: Limit::TaskCost,
        tokens: Limit::TaskTokens,
        tool_calls: Limit::TaskToolCalls,
    };
    pub(super) const DAY: Self = Self {
        cost: Limit::DailyCost,
        tokens: Limit::DailyTokens,
        tool_calls: Limit::DailyToolCalls,
    };
}

/// The budgets of tasks and of callers.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Budgets")]
pub(crate) struct BudgetSettings {
    /// For all runs of models in one task.
    pub(crate) task: Option<Budget>,
    /// For each caller in one day, which begins at midnight UTC.
    pub(crate) daily: Option<Budget>,
    /// For the callers with these names in one day, in place of `daily`. A name may have `*`.
    pub(crate) callers: BTreeMap<String, Budget>,
}

impl BudgetSettings {
    /// Replaces each budget that `later` has.
    #[cfg(feature = "config")]
    pub(crate) fn merge(&mut self, later: Self) {
        self.task = later.task.or(self.task);
        self.daily = later.daily.or(self.daily);
        self.callers.extend(later.callers);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.task.is_none() && !self.has_daily()
    }

    pub(crate) fn has_daily(&self) -> bool {
        self.daily.is_some() || !self.callers.is_empty()
    }

    pub(crate) fn limits_cost(&self) -> bool {
        let daily = self.daily.iter().chain(self.callers.values());
        daily.chain(&self.task).any(|budget| budget.cost.is_some())
    }

    pub(super) fn daily_of(&self, caller: Option<&str>) -> Option<Budget> {
        let own = caller.and_then(|name| {
            let matching = (self.callers.iter()).filter(|(key, _)| wildcard_match(key, name));
            matching.max_by_key(|(key, _)| (*key == name, key.len()))
        });
        own.map(|(_, budget)| *budget).or(self.daily)
    }
}

/// The budgets of an app, and its record of what each caller has spent.
pub(crate) struct Budgets {
    pub(crate) settings: BudgetSettings,
    pub(crate) ledger: Ledger,
}

impl Carried for AppBudgets {
    type Value = Arc<Budgets>;
}
