//! Ties the README's examples to tests. Its workflow is no whole program, and so cannot be a
//! doctest.

use std::time::Duration;

use toolnexus::a2a::TaskState;
use toolnexus::testing::Simulation;
use toolnexus::{Caller, Context, ToolError, Toolkit, json, tool};

use crate::support::mcp_and_a2a;

include!("readme_workflow.rs");

mod bank {
    use std::sync::Mutex;

    pub(super) static REQUESTS: Mutex<Vec<&str>> = Mutex::new(Vec::new());

    fn request(what: &'static str) -> std::io::Result<String> {
        REQUESTS.lock().unwrap().push(what);
        Ok(what.to_owned())
    }

    pub(super) async fn reserve(_key: &str, _cents: u64) -> std::io::Result<String> {
        request("reserve")
    }

    pub(super) async fn release(_hold: &str) -> std::io::Result<String> {
        request("release")
    }

    pub(super) async fn transfer(_hold: &str) -> std::io::Result<String> {
        request("transfer")
    }
}

/// The tests of MCP, A2A, the model loop and the command line each call the fixture's `delete`.
#[test]
fn the_readme_shows_the_function_that_each_kind_of_caller_is_tested_with() {
    let readme = include_str!("../../../README.md");
    let (_, example) = readme.split_once("#[tool(destructive)]\n").unwrap();
    let (function, _) = example.split_once("\nfn main").unwrap();

    let tested = format!("#[tool(destructive)]\npub {function}");

    assert!(include_str!("../../src/tools.rs").contains(&tested));
}

#[test]
fn the_readme_shows_the_workflow_that_is_run_here() {
    let readme = include_str!("../../../README.md");

    assert!(readme.contains(include_str!("readme_workflow.rs")));
}

#[tokio::test]
async fn the_workflow_outlives_restarts_and_releases_its_hold_if_it_is_declined() {
    let app = || mcp_and_a2a(Toolkit::builder().function(pay)).role("manager", ["mike"]);
    let mut simulation = Simulation::start(app).await.unwrap();

    for (is_approved, state, last_request) in [
        (true, TaskState::Completed, "transfer"),
        (false, TaskState::Failed, "release"),
    ] {
        simulation.set_caller(Caller::named("ann"));
        let task = simulation.call("pay", json!({ "cents": 5 })).await.unwrap();
        simulation.restart().await.unwrap();

        let question = task.question().unwrap();
        let answer = if is_approved {
            question.approve()
        } else {
            question.decline("No.")
        };
        simulation.set_caller(Caller::named("mike").with_role("manager"));
        simulation.answer(&task.id, answer).await.unwrap();
        simulation.restart().await.unwrap();
        simulation
            .advance(Duration::from_secs(86_400))
            .await
            .unwrap();

        assert_eq!(simulation.task(&task.id).await.unwrap().state(), state);
        let requests = std::mem::take(&mut *bank::REQUESTS.lock().unwrap());
        assert_eq!(requests, ["reserve", last_request]);
    }
}
