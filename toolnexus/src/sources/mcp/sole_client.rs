//! Passes a legacy server's questions that belong to no call on to the one client on stdio.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::connection::Connection;
use super::router::encode_response;
use super::signals::ServerQuestion;
use crate::support::jsonrpc::{self, RpcError};
use crate::tool::Request;
use crate::toolkit::sole_client::{Presence, SoleClient};
use crate::wire::mcp::questions;

/// How many questions of one server may wait for the client, and how many more in the queue.
const MAX_OPEN_QUESTIONS: usize = 8;

/// How long a question waits for the client to open its session.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(20);

/// Has the connection hand over such questions. The returned future answers them, and tells the
/// server when the client's roots change.
pub(super) fn relay(
    connection: Arc<Connection>,
    client: Arc<SoleClient>,
) -> impl Future<Output = ()> {
    let (sender, mut questions) = mpsc::channel(MAX_OPEN_QUESTIONS);
    let presence = client.presence.subscribe();
    let mut roots_changed = client.roots_changed.subscribe();
    connection
        .router
        .sole_client
        .get_or_init(|| (sender, presence));

    async move {
        let mut open = JoinSet::new();
        loop {
            tokio::select! {
                Some(question) = questions.recv(), if open.len() < MAX_OPEN_QUESTIONS => {
                    open.spawn(answer(question, connection.clone(), client.clone()));
                }
                Some(_) = open.join_next() => {}
                Ok(()) = roots_changed.changed() => {
                    if connection.revision.get().is_some_and(|revision| !revision.is_modern()) {
                        announce_roots(&connection);
                    }
                }
                else => return,
            }
        }
    }
}

fn announce_roots(connection: &Arc<Connection>) {
    let message = jsonrpc::notification("notifications/roots/list_changed", &json!({}));
    connection.send_in_background(message);
}

async fn answer(question: ServerQuestion, connection: Arc<Connection>, client: Arc<SoleClient>) {
    let mut presence = client.presence.subscribe();
    let has_settled = |presence: &Presence| !matches!(presence, Presence::Expected);
    drop(tokio::time::timeout(ARRIVAL_TIMEOUT, presence.wait_for(has_settled)).await);

    let now = presence.borrow().clone();
    let response = ask(&now, &question.request).await;
    let response = connection.fit_response(&question.request, response);
    connection.send_in_background(encode_response(&question.id, response));

    // A client that comes too late for the question may still have roots.
    if !has_settled(&now) {
        drop(presence.wait_for(has_settled).await);
        if matches!(*presence.borrow(), Presence::Present(_)) {
            announce_roots(&connection);
        }
    }
}

async fn ask(presence: &Presence, question: &Request) -> Result<Value, RpcError> {
    let Presence::Present(client) = presence else {
        return Err(questions::unanswered("there is no client to ask"));
    };
    let asked = client.ask(question).await;
    let answer = asked.map_err(|cause| questions::unanswered(&cause))?;
    if !answer.is_ok() {
        return questions::refusal(question, &answer);
    }
    questions::to_result(question, &answer)
        .ok_or_else(|| questions::unanswered("the client's answer does not fit it"))
}
