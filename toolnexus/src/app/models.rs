//! The models of an app, and the budgets that hold for them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{App, Setup};
use crate::llm::{Budget, Budgets, Client, Ledger};
use crate::support::error::Problem;
use crate::support::limits::Limits;
use crate::support::values::MemoryValues;
use crate::toolkit::Toolkit;

impl App {
    /// Sets the model behind agents that have no handler, in place of the config's `toolnexus.llm`.
    pub fn client(mut self, client: Client) -> Self {
        self.setup.models.default = Some(client);
        self
    }

    /// Adds a model for the agents that [ask for it by `name`](crate::Agent::model), in place of
    /// the config's `toolnexus.models` entry of that name.
    pub fn model(mut self, name: impl Into<String>, client: Client) -> Self {
        self.setup.models.named.insert(name.into(), client);
        self
    }

    /// Limits what all runs of models in one task may use together, across its questions and
    /// restarts. A tool call that is not a task counts as one.
    pub fn task_budget(mut self, budget: Budget) -> Self {
        self.setup.budgets.task = Some(budget);
        self
    }

    /// Limits what models may use for each caller in one day, which begins at midnight UTC.
    ///
    /// The count is kept in the app's [store](Self::store), so replicas share it. Callers without a
    /// name share one budget.
    pub fn daily_budget(mut self, budget: Budget) -> Self {
        self.setup.budgets.daily = Some(budget);
        self
    }

    /// Gives the caller with this name another [daily budget](Self::daily_budget) than the rest.
    ///
    /// In the name, `*` stands for any text. Each caller who matches has such a budget of their
    /// own. An exact name wins over a pattern, and a longer pattern over a shorter one.
    pub fn daily_budget_for(mut self, caller: impl Into<String>, budget: Budget) -> Self {
        self.setup.budgets.callers.insert(caller.into(), budget);
        self
    }
}

impl Setup {
    /// Adds an error for each agent that names a model which the app lacks, and for each model
    /// whose cost is limited but not known.
    pub(super) fn check_models(&self, toolkit: &Toolkit, problems: &mut Vec<Problem>) {
        let agents =
            (self.a2a.iter()).flat_map(|profile| profile.agents.iter().chain(&profile.root));
        let mut names: Vec<_> = agents.clone().flat_map(|it| it.all_model_names()).collect();
        for tool in toolkit.own_tools() {
            names.extend(tool.spec().model_names.iter().cloned());
        }

        let mut errors = BTreeSet::new();
        for (agent, name) in names {
            if let Err(cause) = self.models.get(&name) {
                errors.insert(format!("the agent `{agent}` has no model: {cause}"));
            }
        }
        let own_clients = agents.filter_map(|agent| agent.client.as_ref());
        for client in self.models.clients().chain(own_clients) {
            if client.limits_cost() || self.budgets.limits_cost() {
                errors.extend(client.check_prices().err());
            }
        }
        problems.extend(errors.into_iter().map(Problem::error));
    }

    /// Builds the app's budgets, if it has any. It needs the store to be open.
    pub(super) fn build_budgets(
        &self,
        limits: &Limits,
        problems: &mut Vec<Problem>,
    ) -> Option<Arc<Budgets>> {
        if self.budgets.is_empty() {
            return None;
        }
        let values = self.store.as_ref().and_then(|store| store.value_store());
        let is_durable = self.store.as_ref().is_some_and(|store| store.is_durable());
        if self.budgets.has_daily() && !(is_durable && values.is_some()) {
            problems.push(Problem::warning(
                "the daily budgets are counted in memory, so each process has its own and a \
                 restart resets them; name a database with `--store` or `toolnexus.store`",
            ));
        }

        let values = values.unwrap_or_else(|| Arc::new(MemoryValues::new(limits)));
        Some(Arc::new(Budgets {
            settings: self.budgets.clone(),
            ledger: Ledger::new(values, self.clock.clone()),
        }))
    }
}
