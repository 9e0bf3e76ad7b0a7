//! A2A: the server, the client and the bridge, over each binding and dialect.

mod bridge;
mod operations;
mod peers;
mod push;
mod routing;
mod tasks;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::TryStreamExt as _;
use tokio::sync::Semaphore;
use toolnexus::a2a::{Binding, Client, Dialect, Error, Events, Sent, StreamEvent, Task};
use toolnexus::{
    A2aProfile, Agent, App, Artifact, CancellationToken, Message, Peer, Reply, Request,
    RequestKind, Server, Skill, TaskContext, ToolError, ToolkitBuilder, json,
};

use crate::support::{builder, serve, soon};

/// The ways that have every operation but, in 0.3, the listing.
const FULL: [(Binding, Dialect); 3] = [
    (Binding::JsonRpc, Dialect::V1),
    (Binding::HttpJson, Dialect::V1),
    (Binding::JsonRpc, Dialect::V03),
];
const EVERY: [(Binding, Dialect); 4] = [
    FULL[0],
    FULL[1],
    FULL[2],
    (Binding::JsonRpc, Dialect::Hybrid),
];

/// What a test shares with its agent.
struct Stage {
    /// A task told to `wait` goes on when it gets a permit.
    go: Semaphore,
    runs: AtomicU32,
    saw_cancel: CancellationToken,
}

/// Does what the first word of its message says.
async fn act(stage: Arc<Stage>, task: TaskContext) -> Result<Reply, ToolError> {
    stage.runs.fetch_add(1, Ordering::Relaxed);
    let text = task.text();
    let (word, rest) = text.split_once(' ').unwrap_or((&text, ""));
    Ok(match word {
        "say" => Message::agent(rest).into(),
        "fail" => return Err("it broke".into()),
        "panic" => panic!("boom"),
        "reject" => Reply::reject("not my job"),
        "mirror" => task
            .message()
            .parts
            .iter()
            .skip(1)
            .cloned()
            .fold(Artifact::new("parts"), Artifact::with)
            .into(),
        "where" => format!(
            "{:?} {:?} {:?} {:?} {:?}",
            task.caller().name(),
            task.tenant(),
            task.param("org"),
            task.skill_id(),
            task.extensions()
        )
        .into(),
        "login" => task
            .request(
                Request::new(RequestKind::Authorization, "Log in").with_url("https://id.example/"),
            )
            .map(|_| "in")?
            .into(),
        "ask" => {
            task.chunk("a", "before ").await;
            let first = task.call("count", json!({})).await?.text();
            let name: String = task.ask("Name?")?;
            task.last_chunk(
                "a",
                format!(
                    "{name} {first} {}",
                    task.call("delete", json!({ "id": "7" })).await?.text()
                ),
            )
            .await;
            ().into()
        }
        "wait" => {
            task.working("waiting").await;
            tokio::select! {
                permit = stage.go.acquire() => permit?.forget(),
                () = task.cancelled() => stage.saw_cancel.cancel(),
            }
            let (count, size) = rest.split_once('x').map_or((0, 0), |(count, size)| {
                (count.parse().unwrap(), size.parse().unwrap())
            });
            for n in 0..count {
                task.chunk("a", format!("{n:size$}")).await;
            }
            ().into()
        }
        _ => format!("echo: {text}").into(),
    })
}

impl Stage {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            go: Semaphore::new(0),
            runs: AtomicU32::new(0),
            saw_cancel: CancellationToken::new(),
        })
    }

    fn agent(self: &Arc<Self>, name: &str) -> Agent {
        let (stage, counter) = (self.clone(), AtomicU32::new(0));
        let count = toolnexus::FnTool::new(toolnexus::ToolSpec::new("count", ""), move |_, _| {
            std::future::ready(Ok(counter.fetch_add(1, Ordering::Relaxed)))
        });
        Agent::new(name)
            .skill(Skill::new("act", "Acts.", ""))
            .tool(count)
            .tools_named(["delete"])
            .handler(move |task| act(stage.clone(), task))
    }

    fn app(self: &Arc<Self>, builder: ToolkitBuilder, profile: A2aProfile) -> App {
        App::new(builder).a2a(profile.agent(self.agent("Actor")))
    }

    async fn serve(self: &Arc<Self>) -> Server {
        serve(self.app(builder(), A2aProfile::new())).await
    }
}

fn peer(server: &Server, path: &str, (binding, dialect): (Binding, Dialect)) -> Peer {
    Peer::new(format!("{}{path}", server.url()))
        .binding(binding)
        .dialect(dialect)
}

async fn connect(server: &Server, way: (Binding, Dialect)) -> Client {
    Client::connect(peer(server, "/a2a/actor", way))
        .await
        .unwrap()
}

#[track_caller]
pub(crate) fn task(sent: Result<Sent, Error>) -> Task {
    sent.unwrap().into_task().expect("a task")
}

#[track_caller]
fn code<T>(result: Result<T, Error>) -> i64 {
    result.err().expect("an error").code().expect("a code")
}

/// An event in short. A chunk is `=text` or `+text`, with a full stop if it is the last.
fn sketch(event: &StreamEvent) -> String {
    match event {
        StreamEvent::Task(task) => format!("task {}", task.state()),
        StreamEvent::StatusUpdate(update) => {
            format!("{} {}", update.status.state, update.status.text())
                .trim_end()
                .to_owned()
        }
        StreamEvent::ArtifactUpdate(update) => format!(
            "{}{}{}",
            if update.append { "+" } else { "=" },
            update.artifact.text(),
            if update.last_chunk { "." } else { "" }
        ),
        StreamEvent::Message(message) => format!("message {}", message.text()),
        other => panic!("{other:?}"),
    }
}

/// The id of a stream's task, and the sketch of each event.
pub(crate) async fn outline(events: Events) -> (String, Vec<String>) {
    let events: Vec<_> = events.try_collect().await.unwrap();
    (
        if let StreamEvent::Task(task) = &events[0] {
            task.id.clone()
        } else {
            String::new()
        },
        events.iter().map(sketch).collect(),
    )
}

/// Starts a task that is told to `wait`, and gives its id once it does.
async fn waiting(agent: &Client, text: &str) -> String {
    let mut events = agent.stream(text).await.unwrap();
    loop {
        if let StreamEvent::StatusUpdate(update) = soon(events.try_next()).await.unwrap().unwrap()
            && update.status.text() == "waiting"
        {
            return update.task_id;
        }
    }
}
