//! What an agent that is called as a tool inherits from its caller.
//!
//! The toolkit and the model loop are defined in later folders, so this file names their types
//! through [`Carried`].

use crate::support::carried::Carried;

/// The marker for the toolkit through which an agent is called.
pub(crate) enum CallingToolkit {}

/// The marker for the run of a model that makes a call.
pub(crate) enum CallingRun {}

/// The toolkit and the run of a model from which an agent is called.
#[derive(Clone, Default)]
pub(crate) struct Delegation {
    /// The agent's own calls pass this toolkit's access rules, hooks and approval rules.
    pub(crate) toolkit: Option<<CallingToolkit as Carried>::Value>,
    /// The agent spends this run's budget, and uses its model unless it has one of its own.
    pub(crate) run: Option<<CallingRun as Carried>::Value>,
}
