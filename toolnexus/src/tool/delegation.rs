//! What an agent or a script that is called as a tool inherits from its caller.
//!
//! The toolkit and the model loop are defined in later folders, so this file names their types
//! through [`Carried`].

use std::sync::Arc;

use super::{Conversation, File, Output};
use crate::support::carried::{Carried, Carry};

/// Is shown the output of each of a model's calls that has a file, with an id that is unique to
/// the call. It may be shown the same one again on a replay.
pub(crate) type OnOutput = Arc<dyn Fn(&str, &Output) + Send + Sync>;

/// The budgets of a run of a model, which the calls of its scripts count against.
#[cfg(feature = "code")]
#[async_trait::async_trait]
pub(crate) trait CallBudget: Send + Sync {
    /// Counts the call that has this journal, unless an earlier run of it has.
    ///
    /// # Errors
    ///
    /// Fails if a budget has no room for the call, which must then not be made.
    async fn count_call(&self, call: &super::journal::Journal) -> Result<(), super::ToolError>;
}

/// The marker for the toolkit through which an agent or a script is called.
pub(crate) enum CallingToolkit {}

/// The marker for the run of a model that makes a call.
pub(crate) enum CallingRun {}

/// The marker for the budgets that an app sets for its tasks and its callers.
pub(crate) enum AppBudgets {}

/// The toolkit, the run of a model and the conversation from which an agent is called.
#[derive(Clone, Default)]
pub(crate) struct Delegation {
    /// The agent's own calls pass this toolkit's access rules, hooks and approval rules.
    pub(crate) toolkit: Option<Carry<CallingToolkit>>,
    /// The agent spends this run's budget, and uses its model unless it has one of its own.
    pub(crate) run: Option<Carry<CallingRun>>,
    /// Each run of a model within the call counts against these budgets.
    pub(crate) budgets: Option<<AppBudgets as Carried>::Value>,
    /// Each call of a script counts against this.
    #[cfg(feature = "code")]
    pub(crate) call_budget: Option<Arc<dyn CallBudget>>,
    /// The files that the call may hand to the agent, oldest first.
    pub(crate) files: Option<Arc<[File]>>,
    /// A peer continues the context that it has in this conversation.
    pub(crate) conversation: Option<Conversation>,
    /// The outputs of the agent's own calls are shown to this.
    pub(crate) on_output: Option<OnOutput>,
}
