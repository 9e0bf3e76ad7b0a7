//! Connects to an agent as a given caller.

use toolnexus::Peer;
use toolnexus::a2a::{Client, Error};

/// Connects with a bearer token to the agent at `/a2a/{agent}` of the server at `url`.
pub(super) async fn connect(url: &str, agent: &str, token: &str) -> Result<Client, Error> {
    let peer = Peer::new(format!("{url}/a2a/{agent}"));
    Client::connect(peer.header("Authorization", format!("Bearer {token}"))).await
}
