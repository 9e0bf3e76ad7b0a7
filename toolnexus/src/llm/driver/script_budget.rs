//! Counts the calls of a model's scripts against the budgets of its run.

use std::fmt::Display;
use std::sync::Arc;

use async_trait::async_trait;

use super::state::Driver;
use crate::llm::Meter;
use crate::tool::journal::{Journal, Spending};
use crate::tool::{CallBudget, ErrorKind, ToolError};

struct ScriptBudget {
    meter: Arc<Meter>,
    /// The id of the model that wrote the script.
    model: String,
}

impl Driver<'_> {
    /// Has the calls of the scripts in the latest reply counted.
    pub(super) fn count_calls_of_scripts(&mut self) {
        self.cx.delegation.call_budget = Some(Arc::new(ScriptBudget {
            meter: self.meter.clone(),
            model: self.model.clone(),
        }));
    }
}

#[async_trait]
impl CallBudget for ScriptBudget {
    async fn count_call(&self, call: &Journal) -> Result<(), ToolError> {
        if call.has_spent() {
            return Ok(());
        }
        let spending = Spending {
            tool_calls: 1,
            model: self.model.clone(),
            ..Spending::default()
        };
        let refusal = |cause: &dyn Display| {
            ToolError::of(
                ErrorKind::Declined,
                format!("the call was not run, since {cause}"),
            )
        };
        let counted = match self.meter.reserve_daily_calls(1).await {
            Ok(None) => self.meter.record_calls(spending, call),
            Ok(Some(limit)) => Err(limit),
            // The cause may name a database's address, so it goes only to the log.
            Err(error) => {
                tracing::error!("{error}");
                return Err(refusal(&"the budget could not be read"));
            }
        };
        counted.map_err(|limit| refusal(&limit))
    }
}
