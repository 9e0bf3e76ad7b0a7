//! The hooks around each exchange with a model.

use std::time::Duration;

use async_trait::async_trait;

use super::{Completion, ModelError, ModelRequest};

/// Observes, rewrites or refuses each exchange with the model. An error ends the run.
#[async_trait]
pub trait ModelHooks: Send + Sync + 'static {
    /// Runs before each turn. A change holds for this request alone, not for the transcript.
    async fn before(&self, request: &mut ModelRequest) -> Result<(), ModelError> {
        let _ = request;
        Ok(())
    }

    /// Runs on each reply before it joins the transcript. Streamed text has gone out by then.
    async fn after(&self, completion: &mut Completion) -> Result<(), ModelError> {
        let _ = completion;
        Ok(())
    }

    /// How long to wait before asking again after the `attempt`th failure, or `None` to fail.
    ///
    /// `planned` is what would happen otherwise. Once text has reached the caller, nothing is
    /// retried and this is not called.
    fn retry(
        &self,
        error: &ModelError,
        attempt: u32,
        planned: Option<Duration>,
    ) -> Option<Duration> {
        let _ = (error, attempt);
        planned
    }
}
