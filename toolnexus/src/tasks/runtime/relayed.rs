//! What a worker needs to make its task the mirror of a peer's.

use super::TaskContext;
use super::closing::ShownWait;
use crate::tasks::model::UpdateMetadata;
use crate::tool::Conversation;
use crate::wire::a2a::Message;

impl TaskContext {
    /// Sends a `working` status, whatever earlier runs have sent.
    pub(crate) async fn relay_status(&self, message: Option<Message>, metadata: UpdateMetadata) {
        if let Some(output) = self.output() {
            output.fresh_status(message, metadata).await;
        }
    }

    /// Sets the status with which the task waits, if this run ends by waiting.
    pub(crate) fn show_wait(&self, shown: ShownWait) {
        if let Some(output) = self.output() {
            *output.shown_wait.lock() = Some(Box::new(shown));
        }
    }

    /// Waits until the task is to be stopped for good. A run that only ends, as when another
    /// process takes the task over, does not count.
    pub(crate) async fn stopped(&self) {
        let is_stopped = || self.output().is_some_and(|to| to.writer.stop().is_some());
        if !is_stopped() {
            self.inner.stop.cancelled().await;
        }
        if !is_stopped() {
            std::future::pending::<()>().await;
        }
    }

    /// Returns whether another process would continue the task if this run were interrupted.
    pub(crate) fn outlives_run(&self) -> bool {
        self.output().is_some_and(|to| to.writer.may_restart)
    }

    /// Returns the place in which the peer's id for the task `id` is kept, if that task has the
    /// same scope as this one.
    pub(crate) fn peer_ids_of(&self, id: &str) -> Option<Conversation> {
        Some(self.output()?.writer.conversation(id))
    }
}
