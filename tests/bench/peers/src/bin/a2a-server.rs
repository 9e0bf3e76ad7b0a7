//! The official A2A SDK, with an executor that gives the finished task as its only event.

use std::sync::Arc;

use a2a::{A2AError, Artifact, Part, StreamResponse, Task, TaskState, TaskStatus};
use a2a_server::{AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryTaskStore};
use futures_util::stream::{self, BoxStream};

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

struct Echo;

impl AgentExecutor for Echo {
    fn execute(&self, cx: ExecutorContext) -> Events {
        let parts = vec![Part::text(format!(
            "echo: {}",
            cx.message
                .as_ref()
                .and_then(a2a::Message::text)
                .unwrap_or_default()
        ))];
        let artifact = Artifact {
            artifact_id: a2a::new_artifact_id(),
            name: None,
            description: None,
            parts,
            metadata: None,
            extensions: None,
        };
        let task = Task {
            id: cx.task_id,
            context_id: cx.context_id,
            status: TaskStatus {
                state: TaskState::Completed,
                message: None,
                timestamp: Some(std::time::SystemTime::now().into()),
            },
            artifacts: Some(vec![artifact]),
            history: cx.message.map(|message| vec![message]),
            metadata: None,
        };
        Box::pin(stream::iter([Ok(StreamResponse::Task(task))]))
    }

    fn cancel(&self, _: ExecutorContext) -> Events {
        Box::pin(stream::empty())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    bench_peers::serve(a2a_server::jsonrpc::jsonrpc_router(Arc::new(
        DefaultRequestHandler::new(Echo, InMemoryTaskStore::new()),
    )))
    .await
}
