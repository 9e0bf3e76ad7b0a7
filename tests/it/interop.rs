//! Our A2A client against agents on the official SDKs, which `tests/interop/run` starts.
//!
//! Each agent is a librarian that answers `found: TEXT`, in two chunks. It asks back if the text is
//! `ask`, and keeps working if the text is `wait`.

use futures_util::TryStreamExt as _;
use toolnexus::a2a::{
    Binding, Client, Dialect, ListOptions, SendOptions, StreamEvent, TaskState, Webhook,
};
use toolnexus::{A2aProfile, App, Context, Outcome, Peer, Toolkit, json};

use crate::a2a::task;
use crate::support::{closed_port, serve, suspended, with_timeout};

const TASK_NOT_FOUND: i64 = -32001;

/// Returns an environment variable that a script in `tests/interop` sets for its tests.
pub(crate) fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("{name} is not set; run the script in tests/interop that the test names")
    })
}

/// One agent, and the binding over which to reach it.
#[derive(Debug)]
struct Target {
    /// The environment variable that holds the agent's URL.
    url_variable: &'static str,
    binding: Binding,
    /// The dialect that the client must detect.
    dialect: Dialect,
}

impl Target {
    async fn connect(&self) -> Client {
        // A failed test shows its output, and so which target it had reached.
        println!("connecting to {self:?}");
        let peer = Peer::new(variable(self.url_variable)).binding(self.binding);
        Client::connect(peer).await.unwrap()
    }
}

const TARGETS: [Target; 3] = [
    Target {
        url_variable: "AGENT_CURRENT",
        binding: Binding::JsonRpc,
        dialect: Dialect::V1,
    },
    Target {
        url_variable: "AGENT_CURRENT",
        binding: Binding::HttpJson,
        dialect: Dialect::V1,
    },
    Target {
        url_variable: "AGENT_PREVIOUS",
        binding: Binding::JsonRpc,
        dialect: Dialect::V03,
    },
];

/// Calls the agent's one skill as a tool.
async fn search(agent: &Client, text: &str, cx: Context) -> Outcome {
    let tool = agent.tools().remove(0);
    assert_eq!(tool.spec().name(), "librarian_search");
    with_timeout(tool.execute_with(json!({ "task": text }), cx)).await
}

/// Starts a task that keeps working, and returns its id.
async fn start_open_task(agent: &Client) -> String {
    let options = SendOptions::new().return_immediately();
    task(agent.send_with("wait", options).await).id
}

#[tokio::test]
#[ignore = "needs the peers that tests/interop/run starts"]
async fn a_message_is_answered_in_the_agents_own_dialect() {
    for target in TARGETS {
        let agent = target.connect().await;

        let completed = task(agent.send("whales").await);

        assert_eq!(completed.text(), "found: whales");
        assert_eq!(agent.dialect(), target.dialect);
    }
}

#[tokio::test]
#[ignore = "needs the peers that tests/interop/run starts"]
async fn a_task_is_fetched_by_its_id() {
    for target in TARGETS {
        let agent = target.connect().await;
        let completed = task(agent.send("whales").await);

        let fetched = agent.task(&completed.id).await.unwrap();

        assert_eq!(fetched.text(), "found: whales");
    }
}

#[tokio::test]
#[ignore = "needs the peers that tests/interop/run starts"]
async fn an_unknown_task_is_not_found() {
    for target in TARGETS {
        let agent = target.connect().await;

        let error = agent.task("none").await.unwrap_err();

        assert_eq!(error.code(), Some(TASK_NOT_FOUND));
    }
}

#[tokio::test]
#[ignore = "needs the peers that tests/interop/run starts"]
async fn the_tasks_of_a_context_are_listed_with_their_artifacts() {
    // Only A2A 1.0 can list tasks.
    for target in TARGETS
        .iter()
        .filter(|target| target.dialect == Dialect::V1)
    {
        let agent = target.connect().await;
        let completed = task(agent.send("whales").await);

        let options = ListOptions::new()
            .context(&completed.context_id)
            .artifacts();
        let page = agent.tasks(options).await.unwrap();

        assert_eq!(page.tasks[0].text(), "found: whales");
    }
}

#[tokio::test]
#[ignore = "needs the peers that tests/interop/run starts"]
async fn a_stream_has_the_task_its_status_changes_and_each_chunk() {
    for target in TARGETS {
        let agent = target.connect().await;

        let stream = agent.stream("moby").await.unwrap();
        let events: Vec<_> = with_timeout(stream.try_collect()).await.unwrap();

        let [
            StreamEvent::Task(created),
            StreamEvent::StatusUpdate(started),
            StreamEvent::ArtifactUpdate(first),
            StreamEvent::ArtifactUpdate(second),
            StreamEvent::StatusUpdate(ended),
        ] = events.as_slice()
        else {
            panic!("unexpected events: {events:?}");
        };
        assert_eq!(created.state(), TaskState::Submitted);

        assert_eq!(started.status.state, TaskState::Working);
        assert_eq!(started.status.text(), "");

        assert_eq!(first.artifact.text(), "found: ");
        assert!(!first.append);
        assert!(!first.last_chunk);

        assert_eq!(second.artifact.text(), "moby");
        assert!(second.append);
        assert!(second.last_chunk);

        assert_eq!(ended.status.state, TaskState::Completed);
        assert_eq!(ended.status.text(), "");
    }
}

#[tokio::test]
#[ignore = "needs the peers that tests/interop/run starts"]
async fn a_webhook_is_set_read_listed_and_deleted() {
    for target in TARGETS {
        let agent = target.connect().await;
        let id = start_open_task(&agent).await;
        let webhook = Webhook::new(closed_port())
            .with_id("w")
            .with_authentication("Bearer", "c");

        let stored = agent.set_webhook(&id, webhook).await.unwrap();

        assert_eq!(agent.webhook(&id, "w").await.unwrap(), stored);
        assert_eq!(agent.webhooks(&id).await.unwrap(), [stored]);
        agent.delete_webhook(&id, "w").await.unwrap();
        agent.cancel(&id).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs the peers that tests/interop/run starts"]
async fn cancelling_a_task_ends_a_subscription_to_it() {
    for target in TARGETS {
        let agent = target.connect().await;
        let id = start_open_task(&agent).await;
        let events = agent.subscribe(&id).await.unwrap();

        let cancelled = agent.cancel(&id).await.unwrap();

        assert_eq!(cancelled.state(), TaskState::Canceled);
        with_timeout(events.try_collect::<Vec<_>>()).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs the peers that tests/interop/run starts"]
async fn a_skill_is_called_as_a_tool() {
    for target in TARGETS {
        let agent = target.connect().await;

        let outcome = search(&agent, "whales", Context::default()).await;

        assert_eq!(outcome.text(), "found: whales");
    }
}

#[tokio::test]
#[ignore = "needs the peers that tests/interop/run starts"]
async fn an_agents_question_suspends_the_call_of_its_tool() {
    for target in TARGETS {
        let agent = target.connect().await;

        let mut suspension = suspended(search(&agent, "ask", Context::default()).await);
        assert_eq!(suspension.request().prompt(), "Which book?");

        let answer = suspension.request().reply("Emma");
        suspension.answer(answer).unwrap();
        let resumed = search(&agent, "ask", Context::default().resuming(suspension)).await;
        assert_eq!(resumed.text(), "found: Emma");
    }
}

#[tokio::test]
#[ignore = "needs the peers that tests/interop/run starts"]
async fn a_hybrid_agent_is_a_peer() {
    let agent = Client::connect(variable("AGENT_HYBRID")).await.unwrap();

    let outcome = search(&agent, "whales", Context::default()).await;

    assert_eq!(outcome.text(), "found: whales");
    assert_eq!(agent.dialect(), Dialect::Hybrid);
}

#[tokio::test]
#[ignore = "needs the peers that tests/interop/run starts"]
async fn an_agent_of_any_dialect_is_served_as_one_of_ours() {
    for name in ["AGENT_CURRENT", "AGENT_PREVIOUS", "AGENT_HYBRID"] {
        let builder = Toolkit::builder().peer(Peer::new(variable(name)).serve_at("library"));
        let gateway = serve(App::new(builder).a2a(A2aProfile::new())).await;
        let agent = Client::connect(format!("{}/a2a/library", gateway.url())).await;

        let completed = task(agent.unwrap().send("whales").await);

        assert_eq!(completed.text(), "found: whales", "{name}");
    }
}
