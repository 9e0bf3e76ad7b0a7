//! What the app shares with its A2A server.

use std::sync::Arc;

use super::bridge::Bridge;
use crate::llm::{Client, Conversations};
use crate::serve::admission::Admission;
use crate::tasks::runtime::Runtime;
use crate::toolkit::Toolkit;

/// What the app shares with its A2A server.
pub(crate) struct Host {
    pub(crate) toolkit: Toolkit,
    pub(crate) client: Option<Client>,
    /// Those in the app's database, if it has one.
    pub(crate) conversations: Option<Arc<Conversations>>,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) bridge: Option<Bridge>,
    /// For the cards of agents that state none.
    pub(crate) version: String,
}
