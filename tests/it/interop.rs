//! Our clients against the official SDKs' servers, which `tests/interop/run` installs and starts.

use futures_util::TryStreamExt as _;
use toolnexus::a2a::{Binding, Client, Dialect, ListOptions, SendOptions, TaskState, Webhook};
use toolnexus::{Context, Peer, json};

use crate::a2a::{outline, task};
use crate::support::{closed_port, soon, suspended};

pub(crate) fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("{name} is not set; run the script in tests/interop that the test names")
    })
}

async fn search(agent: &Client, text: &str, cx: Context) -> toolnexus::Outcome {
    let tool = agent.tools().remove(0);
    assert_eq!(tool.spec().name(), "librarian_search");
    soon(tool.execute_with(json!({ "task": text }), cx)).await
}

#[tokio::test]
#[ignore = "needs the peers that tests/interop/run starts"]
async fn every_operation_works_against_the_official_sdks() {
    for (name, binding, dialect) in [
        ("AGENT_CURRENT", Binding::JsonRpc, Dialect::V1),
        ("AGENT_CURRENT", Binding::HttpJson, Dialect::V1),
        ("AGENT_PREVIOUS", Binding::JsonRpc, Dialect::V03),
    ] {
        let agent = Client::connect(Peer::new(variable(name)).binding(binding))
            .await
            .unwrap();
        let found = task(agent.send("whales").await);
        assert_eq!(
            (
                found.text(),
                agent.task(&found.id).await.unwrap().text(),
                agent.dialect()
            ),
            ("found: whales".into(), "found: whales".into(), dialect)
        );
        assert_eq!(
            outline(agent.stream("moby").await.unwrap()).await.1,
            [
                "task submitted",
                "working",
                "=found: ",
                "+moby.",
                "completed"
            ]
        );
        assert_eq!(agent.task("none").await.unwrap_err().code(), Some(-32001));
        if dialect == Dialect::V1 {
            assert_eq!(
                agent
                    .tasks(ListOptions::new().context(&found.context_id).artifacts())
                    .await
                    .unwrap()
                    .tasks[0]
                    .text(),
                "found: whales"
            );
        }

        let id = task(
            agent
                .send_with("wait", SendOptions::new().return_immediately())
                .await,
        )
        .id;
        let webhook = agent
            .set_webhook(
                &id,
                Webhook::new(closed_port())
                    .with_id("w")
                    .with_authentication("Bearer", "c"),
            )
            .await
            .unwrap();
        assert_eq!(
            (
                agent.webhook(&id, "w").await.unwrap(),
                agent.webhooks(&id).await.unwrap()
            ),
            (webhook.clone(), vec![webhook])
        );
        agent.delete_webhook(&id, "w").await.unwrap();
        let events = agent.subscribe(&id).await.unwrap();
        assert_eq!(
            agent.cancel(&id).await.unwrap().state(),
            TaskState::Canceled
        );
        soon(events.try_collect::<Vec<_>>()).await.unwrap();

        assert_eq!(
            search(&agent, "whales", Context::default()).await.text(),
            "found: whales"
        );
        let mut asked = suspended(search(&agent, "ask", Context::default()).await);
        assert_eq!(asked.request().prompt(), "Which book?");
        asked.answer(asked.request().reply("Emma")).unwrap();
        assert_eq!(
            search(&agent, "ask", Context::default().resuming(asked))
                .await
                .text(),
            "found: Emma"
        );
    }
}

#[tokio::test]
#[ignore = "needs the peers that tests/interop/run starts"]
async fn a_hybrid_agent_is_a_peer() {
    let agent = Client::connect(variable("AGENT_HYBRID")).await.unwrap();
    assert_eq!(
        (
            search(&agent, "whales", Context::default()).await.text(),
            agent.dialect()
        ),
        ("found: whales".into(), Dialect::Hybrid)
    );
}
