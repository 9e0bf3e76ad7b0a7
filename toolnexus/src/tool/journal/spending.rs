//! What models have used, as a journal records it and adds it up.

use serde::{Deserialize, Serialize};

use super::{Entry, Fact, Journal, Log};

/// What one or several models have used. This is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spending {
    /// The number of replies.
    pub(crate) turns: u32,
    /// The input, output, cached and cache-write tokens, in that order.
    pub(crate) tokens: [u64; 4],
    /// The number of calls that the replies were allowed to make.
    pub(crate) tool_calls: u32,
    /// The cost in billionths of the currency, or `None` if no price is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cost: Option<u64>,
    /// The model's id. It is empty in a total, and for a run of format version 1.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) model: String,
}

impl Spending {
    /// Adds the counts of `more`, whatever its model.
    pub(crate) fn add(&mut self, more: &Self) {
        self.turns = self.turns.saturating_add(more.turns);
        self.tool_calls = self.tool_calls.saturating_add(more.tool_calls);
        for (total, more) in self.tokens.iter_mut().zip(more.tokens) {
            *total = total.saturating_add(more);
        }
        if let Some(cost) = more.cost {
            self.cost = Some(self.cost.unwrap_or(0).saturating_add(cost));
        }
    }
}

/// The total of each model, in the order of the models' ids.
#[derive(Debug, Clone, Default)]
pub(crate) struct SpendingByModel(Vec<Spending>);

impl SpendingByModel {
    pub(crate) fn add(&mut self, more: &Spending) {
        match self
            .0
            .binary_search_by(|known| known.model.cmp(&more.model))
        {
            Ok(position) => self.0[position].add(more),
            Err(position) => self.0.insert(position, more.clone()),
        }
    }

    pub(crate) fn models(&self) -> &[Spending] {
        &self.0
    }

    pub(crate) fn total(&self) -> Spending {
        let mut total = Spending::default();
        for spending in &self.0 {
            total.add(spending);
        }
        total
    }
}

impl Journal {
    /// Records what a model has used in this call.
    pub(crate) fn spend(&self, spending: Spending) {
        self.log()
            .append(Entry::new(self.path(), Fact::Spent(spending)));
    }

    /// Returns true if anything has been recorded for this call itself.
    #[cfg(feature = "code")]
    pub(crate) fn has_spent(&self) -> bool {
        let index = self.log().index();
        let record = index.calls.get(self.path());
        record.is_some_and(|record| !record.spent.models().is_empty())
    }

    /// Returns what models have used in this call and in its nested calls.
    pub(crate) fn spent(&self) -> SpendingByModel {
        let mut spent = SpendingByModel::default();
        for record in self.log().index().subtree(self.path()) {
            for spending in record.spent.models() {
                spent.add(spending);
            }
        }
        spent
    }
}

impl Log {
    /// Returns what models have used in all calls of this log.
    pub(crate) fn spent(&self) -> SpendingByModel {
        self.index().spent.clone()
    }
}
