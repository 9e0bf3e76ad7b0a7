//! A peer whose task goes on by itself while our caller is being asked.

use std::sync::Arc;

use toolnexus::{Context, Outcome, RequestKind, Suspension, Tool, agent_tools, json};

use super::common::mock_peer::{Changing, MockPeer, peer_with_task, task_in_state, task_saying};
use crate::support::{assert_has, suspended, wait_until, with_timeout};

/// A call of a peer that has asked, and whose question has been approved.
struct Approved {
    task: Changing,
    peer: MockPeer,
    tool: Arc<dyn Tool>,
    suspension: Suspension,
}

impl Approved {
    async fn in_state(state: &str) -> Self {
        let task = Changing::new(task_saying(state, "Log in first."));
        let peer = peer_with_task(&task).await;
        let tool = agent_tools(peer.url.as_str()).await.unwrap().remove(0);
        let mut suspension = suspended(tool.execute(json!({ "task": "hi" })).await);
        suspension.answer(suspension.request().approve()).unwrap();
        Self {
            task,
            peer,
            tool,
            suspension,
        }
    }

    async fn resume(&self) -> Outcome {
        let cx = Context::default().resuming(self.suspension.clone());
        with_timeout(self.tool.execute_with(json!({ "task": "hi" }), cx)).await
    }
}

#[tokio::test]
async fn a_task_that_has_finished_after_an_authorization_gives_its_result_and_gets_no_message() {
    let call = Approved::in_state("auth-required").await;
    assert_eq!(call.suspension.request().kind(), RequestKind::Authorization);

    call.task.set(task_in_state("completed"));

    assert_eq!(call.resume().await.text(), "found");
    assert_eq!(call.peer.methods(), ["message/send", "tasks/get"]);
}

#[tokio::test]
async fn a_task_that_works_or_still_waits_for_its_credentials_is_followed_to_its_end() {
    for meanwhile in ["working", "auth-required"] {
        let call = Approved::in_state("auth-required").await;
        call.task.set(task_saying(meanwhile, "Log in first."));

        let finishing = async {
            wait_until(async || call.peer.methods().len() > 5).await;
            call.task.set(task_in_state("completed"));
        };
        let (outcome, ()) = tokio::join!(call.resume(), finishing);

        assert_eq!(outcome.text(), "found", "{meanwhile}");
        assert!(!call.peer.methods().contains(&"tasks/cancel".to_owned()));
    }
}

#[tokio::test]
async fn an_approved_login_is_no_answer_to_the_question_that_follows_it() {
    let call = Approved::in_state("auth-required").await;

    call.task.set(task_saying("input-required", "Pay 40 EUR?"));

    let next = suspended(call.resume().await);
    assert_eq!(next.request().prompt(), "Pay 40 EUR?");
    assert_eq!(call.peer.in_messages("role").len(), 1);
}

#[tokio::test]
async fn a_task_that_has_failed_meanwhile_gives_its_own_reason() {
    for state in ["auth-required", "input-required"] {
        let call = Approved::in_state(state).await;

        call.task.set(task_saying("failed", "Too late."));

        assert_has(call.resume().await.text(), &["as failed: Too late."]);
    }
}

#[tokio::test]
async fn a_task_that_has_given_up_on_its_question_and_finished_gives_its_result() {
    let call = Approved::in_state("input-required").await;

    call.task.set(task_in_state("completed"));

    assert_eq!(call.resume().await.text(), "found");
}
