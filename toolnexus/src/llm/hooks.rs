//! The hooks around each exchange with a model.

use std::time::Duration;

use async_trait::async_trait;

use super::{Completion, ModelError, ModelRequest};

/// Observes, rewrites or refuses each request to the model and each reply.
///
/// Add hooks with [`Client::model_hooks`](super::Client::model_hooks). `before` and `retry` run in
/// the order in which the hooks were added, and `after` in the reverse order. Hooks also see the
/// requests for summaries. They do not run for turns that are replayed.
#[async_trait]
pub trait ModelHooks: Send + Sync + 'static {
    /// Runs once before each request, and not again for its retries and fallbacks. A change
    /// applies to this request only, and not to the transcript.
    ///
    /// # Errors
    ///
    /// An error fails the run, and the request is not sent.
    async fn before(&self, request: &mut ModelRequest) -> Result<(), ModelError> {
        let _ = request;
        Ok(())
    }

    /// Runs on each reply before it is added to the transcript. Streamed text has already reached
    /// the caller by then.
    ///
    /// # Errors
    ///
    /// An error discards the reply and fails the run.
    async fn after(&self, completion: &mut Completion) -> Result<(), ModelError> {
        let _ = completion;
        Ok(())
    }

    /// Returns how long to wait before retrying a failed request, or `None` not to retry it.
    ///
    /// `attempt` is the number of the attempt that failed, from 1. `planned` is the decision of the
    /// loop or of the previous hook, which the default returns. Once text has been streamed to the
    /// caller, the request is not retried and this is not called.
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
