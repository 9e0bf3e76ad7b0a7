//! The report of what a run or a task has used.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::to_amount;
use crate::llm::Usage;
use crate::support::json::to_value;
use crate::tool::journal::{Spending, SpendingByModel};

/// What one model has used in a run or a task.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelUsage {
    /// The model's id.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// The number of its replies.
    pub turns: u32,
    /// The number of calls that those replies made.
    pub tool_calls: u32,
    /// Its tokens.
    #[serde(flatten)]
    pub usage: Usage,
    /// What those tokens cost, if the model has a [price](super::Price).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl ModelUsage {
    pub(in crate::llm) fn of(spending: &Spending) -> Self {
        Self {
            model: spending.model.clone(),
            turns: spending.turns,
            tool_calls: spending.tool_calls,
            usage: Usage::of(spending),
            cost: spending.cost.map(to_amount),
        }
    }
}

/// The member `usage` of a task's metadata: the totals, and those of each model under `models`.
/// Returns `None` if no model has been asked.
pub(crate) fn usage_report(spent: &SpendingByModel) -> Option<Map<String, Value>> {
    if spent.models().is_empty() {
        return None;
    }
    let models: Vec<_> = spent.models().iter().map(ModelUsage::of).collect();
    let mut usage = to_value(&ModelUsage::of(&spent.total()));
    usage["models"] = to_value(&models);
    Some(Map::from_iter([("usage".to_owned(), usage)]))
}
