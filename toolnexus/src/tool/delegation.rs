//! What an agent that is called as a tool takes over from its caller.

use crate::support::carried::Carried;

/// Stands for the toolkit through which an agent is called.
pub(crate) enum CallingToolkit {}

/// Stands for the run of a model that makes a call.
pub(crate) enum CallingRun {}

#[derive(Clone, Default)]
pub(crate) struct Delegation {
    /// The agent's own calls pass this toolkit's access rules, hooks and approval rules.
    pub(crate) toolkit: Option<<CallingToolkit as Carried>::Value>,
    /// The agent spends this run's budget, and uses its model unless it has one of its own.
    pub(crate) run: Option<<CallingRun as Carried>::Value>,
}
