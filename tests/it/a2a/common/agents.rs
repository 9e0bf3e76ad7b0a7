//! Small agents that each do one thing. An agent named `Echo` is served at `/a2a/echo`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::TryStreamExt as _;
use tokio::sync::Semaphore;
use toolnexus::a2a::{Client, StreamEvent};
use toolnexus::{
    A2aProfile, Agent, App, Caller, CancellationToken, Denied, FnTool, Message, Server, Skill,
    TaskContext, ToolError, ToolSpec, json,
};

use crate::support::{builder, serve, with_timeout};

pub(crate) fn profile_with(agents: impl IntoIterator<Item = Agent>) -> A2aProfile {
    let mut profile = A2aProfile::new();
    for agent in agents {
        profile = profile.agent(agent);
    }
    profile
}

pub(crate) fn app_with(agents: impl IntoIterator<Item = Agent>) -> App {
    App::new(builder()).a2a(profile_with(agents))
}

pub(crate) async fn serve_agents(agents: impl IntoIterator<Item = Agent>) -> Server {
    serve(app_with(agents)).await
}

/// Lets everyone in, and takes the bearer token as the caller's name.
pub(crate) fn token_is_name(token: Option<&str>) -> Result<Caller, Denied> {
    Ok(token.map(Caller::named).unwrap_or_default())
}

/// Makes an agent that has the one skill `assist`, and no handler yet.
pub(crate) fn named(name: &str) -> Agent {
    Agent::new(name).skill(Skill::new("assist", "Assists.", ""))
}

/// Makes the agent `Echo`, which completes each task with `echo: ` and the text of its message.
pub(crate) fn echo() -> Agent {
    named("Echo").handler(async |task: TaskContext| format!("echo: {}", task.text()))
}

/// Makes an agent like [`echo`] that also adds one to `runs` each time its handler starts.
pub(crate) fn counting_echo(runs: &Arc<AtomicU32>) -> Agent {
    let runs = runs.clone();
    named("Echo").handler(move |task: TaskContext| {
        runs.fetch_add(1, Ordering::Relaxed);
        async move { format!("echo: {}", task.text()) }
    })
}

/// Makes the agent `Greeter`, which replies with the plain message `hello` instead of a task.
pub(crate) fn greeter() -> Agent {
    named("Greeter").handler(async |_| Message::agent("hello"))
}

/// Makes the agent `Failing`, whose handler returns the error `it broke`.
pub(crate) fn failing() -> Agent {
    named("Failing").handler(async |_| Err::<(), ToolError>("it broke".into()))
}

/// Makes the agent `Panicking`, whose handler panics with `boom`.
pub(crate) fn panicking() -> Agent {
    async fn handler(_: TaskContext) {
        panic!("boom");
    }
    named("Panicking").handler(handler)
}

/// Makes the agent `Asker`, which asks `Name?` and then has its tool ask `Delete 7?`.
///
/// Given `Ann` and an approval, its first task ends with `Hello Ann, ticket 1: deleted 7`. The
/// handler is replayed after each answer, so a repeated chunk would show as a second `Hello`, and a
/// repeated tool call as a higher ticket number.
pub(crate) fn asker() -> Agent {
    async fn handler(task: TaskContext) -> Result<(), ToolError> {
        task.chunk("result", "Hello ").await;
        let ticket = task.call("next_ticket", json!({})).await?.text();
        let name: String = task.ask("Name?")?;
        let deleted = task.call("delete", json!({ "id": "7" })).await?.text();
        let rest = format!("{name}, ticket {ticket}: {deleted}");
        task.last_chunk("result", rest).await;
        Ok(())
    }

    let tickets = AtomicU32::new(1);
    let next_ticket = FnTool::new(ToolSpec::new("next_ticket", ""), move |_, _| {
        std::future::ready(Ok(tickets.fetch_add(1, Ordering::Relaxed)))
    });
    named("Asker")
        .tool(next_ticket)
        .tools_named(["delete"])
        .handler(handler)
}

/// Controls the agent `Worker`, whose tasks pause until the test resumes or cancels them.
///
/// A task reports the status `paused` and waits. After that it sends its chunks, which count up
/// from `0`. It sends them even if it was cancelled, so that a test can see them being discarded.
#[derive(Clone)]
pub(crate) struct Worker {
    chunks: u32,
    resumptions: Arc<Semaphore>,
    saw_cancellation: CancellationToken,
}

impl Worker {
    pub(crate) fn without_chunks() -> Self {
        Self::with_chunks(0)
    }

    pub(crate) fn with_chunks(chunks: u32) -> Self {
        Self {
            chunks,
            resumptions: Arc::new(Semaphore::new(0)),
            saw_cancellation: CancellationToken::new(),
        }
    }

    pub(crate) fn agent(&self) -> Agent {
        let worker = self.clone();
        named("Worker").handler(move |task| worker.clone().handle(task))
    }

    async fn handle(self, task: TaskContext) {
        task.working("paused").await;
        tokio::select! {
            permit = self.resumptions.acquire() => permit.unwrap().forget(),
            () = task.cancelled() => self.saw_cancellation.cancel(),
        }
        for number in 0..self.chunks {
            task.chunk("numbers", number.to_string()).await;
        }
    }

    /// Resumes the task that has been paused longest, or else the next one to pause.
    pub(crate) fn resume_one(&self) {
        self.resumptions.add_permits(1);
    }

    /// Waits until the handler of some task has noticed that it was cancelled.
    pub(crate) async fn wait_for_cancellation(&self) {
        with_timeout(self.saw_cancellation.cancelled()).await;
    }
}

/// Starts a task of a [`Worker`], and returns its id once it has paused.
pub(crate) async fn start_paused_task(client: &Client) -> String {
    let mut stream = client.stream("work").await.unwrap();
    loop {
        let event = with_timeout(stream.try_next())
            .await
            .unwrap()
            .expect("an event");
        if let StreamEvent::StatusUpdate(update) = event
            && update.status.text() == "paused"
        {
            return update.task_id;
        }
    }
}
