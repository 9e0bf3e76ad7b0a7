//! What the app shares with its A2A server.

use std::sync::Arc;

use super::bridge::Bridge;
use crate::llm::{Conversations, Models};
use crate::serve::admission::Admission;
use crate::tasks::runtime::Runtime;
use crate::toolkit::Toolkit;

/// The parts of the app from which the A2A server is built.
pub(crate) struct Host {
    pub(crate) toolkit: Toolkit,
    /// The models for agents that have none of their own.
    pub(crate) models: Models,
    /// Where the agents' conversations are kept, if the app has a store for them.
    pub(crate) conversations: Option<Arc<Conversations>>,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) bridge: Option<Bridge>,
    /// The version on the card of an agent that states none.
    pub(crate) version: String,
}
