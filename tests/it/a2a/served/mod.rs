//! Peers that are served as agents.

mod cards;
mod recovery;
mod tasks;
mod waits;

use toolnexus::a2a::{Client, Task, TaskState};
use toolnexus::{A2aProfile, App, Peer, Server, Toolkit};

use crate::support::{serve, wait_until};

const PATH: &str = "/a2a/far";

/// An app that serves `peer` at [`PATH`], and nothing else.
fn gateway_app(peer: impl Into<Peer>) -> App {
    let peer = peer.into().poll_every(std::time::Duration::from_millis(20));
    App::new(Toolkit::builder().peer(peer.serve_at("far"))).a2a(A2aProfile::new())
}

/// Serves `peer`, and returns the gateway with a client of that agent.
async fn gateway(peer: impl Into<Peer>) -> (Server, Client) {
    let server = serve(gateway_app(peer)).await;
    let client = Client::connect(format!("{}{PATH}", server.url())).await;
    (server, client.unwrap())
}

async fn wait_for_state(client: &Client, id: &str, state: TaskState) -> Task {
    wait_until(async || client.task(id).await.unwrap().state() == state).await;
    client.task(id).await.unwrap()
}
