//! What `durable` and `idempotent` on an agent do after a crash.

use std::sync::Mutex;

use toolnexus::a2a::TaskState;
use toolnexus::testing::{Simulation, each_crash};
use toolnexus::{TaskContext, ToolError, Toolkit, agent, json, tool};

use crate::support::mcp_and_a2a;

static EFFECTS: Mutex<Vec<&str>> = Mutex::new(Vec::new());

#[tool]
async fn stamp() {
    EFFECTS.lock().unwrap().push("call");
}

/// Goes on past a step or a call whose outcome is unknown.
async fn post(task: TaskContext) -> &'static str {
    let pack = task.step("pack", async |_| {
        EFFECTS.lock().unwrap().push("step");
        Ok::<_, ToolError>(())
    });
    let _ = pack.await;
    let _ = task.call("stamp", json!({})).await;
    "posted"
}

#[agent(tools(stamp), handler = post, durable)]
struct Durable;

#[agent(tools(stamp), handler = post, idempotent)]
struct Idempotent;

#[agent(tools(stamp), handler = post, durable = false, idempotent = false)]
struct Neither;

#[tokio::test]
async fn only_a_durable_or_idempotent_handler_outlives_each_crash_and_no_effect_is_repeated() {
    for (agent, goes_on) in [("durable", true), ("idempotent", true), ("neither", false)] {
        let mut has_always_completed = true;

        each_crash(async |crash| {
            let app = || {
                let builder = Toolkit::builder().agent_of::<Durable>();
                mcp_and_a2a(builder.agent_of::<Idempotent>().agent_of::<Neither>())
            };
            let mut simulation = Simulation::start_with(app, crash).await.unwrap();
            let task = simulation.send(agent, "Post it.").await.unwrap();

            has_always_completed &= task.state() == TaskState::Completed;
            let effects = std::mem::take(&mut *EFFECTS.lock().unwrap());
            for effect in ["step", "call"] {
                let count = effects.iter().filter(|it| **it == effect).count();
                assert!(count <= 1, "{agent}: {effects:?}");
            }
        })
        .await;

        assert_eq!(has_always_completed, goes_on, "{agent}");
    }
}
