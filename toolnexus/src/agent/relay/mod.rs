//! The worker of a peer that is served as an agent.
//!
//! Each of its tasks is one of ours, which has a task of the peer do the work. So callers are
//! isolated, and tasks are listed, streamed, pushed and taken over, as with any other agent. The
//! peer knows all our callers as one client, and so no id that a caller has chosen ever reaches it.
//!
//! Nothing here is replayed. The journal has only the id of the peer's task and the question that
//! it has asked, and each run continues from what the peer then says of that task.

mod mirror;
mod redaction;
mod retries;
mod run;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use self::run::Relay;
use crate::sources::a2a::ServedPeer;
use crate::tasks::model::{TaskRecord, Watch};
use crate::tasks::runtime::{Reply, TaskContext, Worker};
use crate::tool::journal::Ending;
use crate::toolkit::Toolkit;

/// How long one poll of a waiting task may take. Other timers may have to wait for it.
const POLL_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct RelayWorker(pub(crate) Arc<ServedPeer>);

#[async_trait]
impl Worker for RelayWorker {
    async fn work(&self, task: TaskContext) -> Ending<Reply> {
        Relay::run(&self.0, &task).await
    }

    fn may_restart(&self, _: &TaskRecord, _: &Toolkit) -> bool {
        true
    }

    async fn has_gone_on(&self, watch: &Watch) -> bool {
        let Ok(client) = self.0.connected(Duration::ZERO).await else {
            return false;
        };
        match tokio::time::timeout(POLL_TIMEOUT, client.task(&watch.task_id)).await {
            Ok(Ok(task)) => watch.mark.is_left_by(&task),
            // If the peer has lost the task, the run finds that too, and fails ours.
            Ok(Err(error)) => error.is_refusal(),
            Err(_) => false,
        }
    }
}
