//! The model behind an agent that is called as a tool.

use async_trait::async_trait;

use super::Toolkit;
use crate::tool::Context;

/// Runs a model loop until the model gives its final answer.
///
/// The model client lives in a later layer, so a toolkit holds its app's model through this trait.
#[async_trait]
pub(crate) trait AgentModel: Send + Sync {
    /// Works on `task` with the tools of `toolkit`, as a part of the call `cx`.
    ///
    /// Returns the model's answer, or the reason that there is none.
    async fn answer(
        &self,
        instructions: &str,
        task: String,
        toolkit: &Toolkit,
        cx: &Context,
    ) -> Result<String, String>;
}
