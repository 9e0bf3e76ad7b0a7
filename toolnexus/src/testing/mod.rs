//! Helpers for testing programs that are built on toolnexus.
//!
//! A test that needs a real model, a free port or a day's wait is slow and flaky. A test that mocks
//! toolnexus itself proves little. So these helpers run your app through the code that runs in
//! production, and replace only what lies outside the process:
//!
//! - [`ScriptedModel`] replaces the model with replies that you write.
//! - [`Cassette`] replaces the model with replies that a real one has given.
//! - [`McpClient`] and [`a2a_client`] replace the network. They are the real clients, but hand each
//!   request straight to the service's router.
//! - [`Simulation`] replaces the process, the database and the clock, so that a test can crash
//!   durable work and skip its waits.
//!
//! [`check_lock`] fails a test if a change to your tools would break their callers.
//!
//! If you implement a store, [`check_task_store`] and [`check_conversation_store`] run the checks
//! that the built-in stores pass.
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
//! let model = ScriptedModel::new()
//!     .call("add", json!({ "a": 2, "b": 40 }))
//!     .text("It is 42.");
//! let service = App::new(Toolkit::builder().function(add))
//!     .mcp(McpProfile::new())
//!     .a2a(A2aProfile::new().agent(Agent::over_toolkit("Maths")))
//!     .client(Client::with_provider(model.clone()))
//!     .build()
//!     .await?;
//!
//! let mcp = McpClient::new(&service);
//! let sum = mcp.call("add", json!({ "a": 1, "b": 2 })).await;
//! assert_eq!(sum.text(), "3");
//!
//! let agent = testing::a2a_client(&service, "/a2a/maths").await?;
//! assert_eq!(agent.send("What is 2 + 40?").await?.text(), "It is 42.");
//!
//! // The second request to the model carries the result of its tool call.
//! let requests = model.requests();
//! let result = requests[1].messages[2].results().next().unwrap();
//! assert_eq!(result.text, "42");
//! # Ok(()) }
//! ```

mod cassette;
mod lock;
mod mcp;
mod model;
mod simulation;
mod stores;

pub use cassette::Cassette;
pub use lock::check_lock;
pub use mcp::McpClient;
pub use model::ScriptedModel;
pub use simulation::{Crash, Simulation, each_crash};
pub use stores::{check_conversation_store, check_task_store};

use crate::app::Service;
use crate::sources::a2a::{self, Peer};
use crate::support::net::client::Http;

/// The origin in the URLs of a service under test. No connection is ever made to it.
const ORIGIN: &str = "http://localhost";

/// Connects an in-process A2A client to the agent that `service` serves at `path`, such as
/// `/a2a/echo`.
///
/// # Errors
///
/// Fails if the agent's card cannot be fetched, for example because no agent is at `path`.
pub async fn a2a_client(service: &Service, path: &str) -> Result<a2a::Client, a2a::Error> {
    a2a::Client::connect(peer(service, path)).await
}

/// Returns an in-process peer for the agent that `service` serves at `path`, such as `/a2a/echo`.
///
/// Use it to set headers or a dialect before you connect, or to add the agent to a toolkit.
pub fn peer(service: &Service, path: &str) -> Peer {
    let mut peer = Peer::new(format!("{ORIGIN}{path}"));
    peer.http = Some(Http::Local(service.router()));
    peer
}
