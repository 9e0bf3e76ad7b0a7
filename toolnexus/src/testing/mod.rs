//! For the tests of programs built on toolnexus: a scripted model, clients that need no network, a
//! simulation of crashes and of time, and checks of a store.
//!
//! ```
//! use toolnexus::testing::{self, McpClient, ScriptedModel};
//! use toolnexus::{A2aProfile, Agent, App, Client, McpProfile, Toolkit, json, tool};
//!
//! /// Add two integers.
//! #[tool]
//! async fn add(a: i64, b: i64) -> i64 {
//!     a + b
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let model = ScriptedModel::new().call("add", json!({ "a": 2, "b": 40 })).text("It is 42.");
//! let service = App::new(Toolkit::builder().function(add))
//!     .mcp(McpProfile::new())
//!     .a2a(A2aProfile::new().agent(Agent::over_toolkit("Maths")))
//!     .client(Client::with_provider(model.clone()))
//!     .build()
//!     .await?;
//!
//! assert_eq!(McpClient::new(&service).call("add", json!({ "a": 1, "b": 2 })).await.text(), "3");
//!
//! let agent = testing::a2a_client(&service, "/a2a/maths").await?;
//! assert_eq!(agent.send("What is 2 + 40?").await?.text(), "It is 42.");
//! assert_eq!(model.requests()[1].messages[2].results().next().unwrap().text, "42");
//! # Ok(()) }
//! ```

mod mcp;
mod model;
mod simulation;
mod stores;

pub use mcp::McpClient;
pub use model::ScriptedModel;
pub use simulation::{Crash, Simulation, each_crash};
pub use stores::{check_conversation_store, check_task_store};

use crate::a2a;
use crate::app::Service;
use crate::sources::a2a::Peer;
use crate::support::net::client::Http;

const ORIGIN: &str = "http://localhost";

/// A client of the agent at `path` of `service`, such as `/a2a/echo`.
pub async fn a2a_client(service: &Service, path: &str) -> Result<a2a::Client, a2a::Error> {
    a2a::Client::connect(peer(service, path)).await
}

/// That agent as a peer, to give headers or a dialect to, or to add to a toolkit.
pub fn peer(service: &Service, path: &str) -> Peer {
    let mut peer = Peer::new(format!("{ORIGIN}{path}"));
    peer.http = Some(Http::Local(service.router()));
    peer
}
