//! Serves agents over A2A.
//!
//! A2A has two bindings, JSON-RPC and HTTP+JSON, and clients speak it in three dialects: 1.0, 0.3
//! and a hybrid of the two. So that each operation is written once, the bindings and dialects are
//! only codecs at the edge. A binding decodes a request into an `Op` and one `Params` struct,
//! `operations` carries it out in the types of 1.0, and the binding encodes the `OperationResult`.
//! The tasks themselves belong to the task runtime, which the MCP server shares.
//!
//! | File | Job |
//! |---|---|
//! | `settings`, `resolver` | The public settings, and agents that are found at run time |
//! | `host`, `service` | What the app provides, and the state that all requests share |
//! | `http`, `paths` | The routes, and the segments of their paths |
//! | `directory`, `target` | Finds the agent at a path, and checks that the caller may use it |
//! | `jsonrpc`, `rest` | The two bindings |
//! | `request`, `params` | An admitted HTTP request, and the parameters of its operation |
//! | `operations` | Dispatches an operation, and gets, lists and cancels tasks |
//! | `validation`, `send` | Checks and sends a message, and streams a task's events |
//! | `webhooks`, `push` | The operations on push notification configs, and their delivery |
//! | `card`, `security`, `signing` | The agent card, its security schemes and its signatures |
//! | `peers` | The peers that are served as agents |
//! | `bridge` | The agent at `/a2a/tools`, which calls tools without a model |
//! | `result`, `errors` | The results and errors of operations |

mod bridge;
mod card;
mod directory;
mod errors;
mod host;
mod http;
mod jsonrpc;
mod operations;
mod params;
mod paths;
#[cfg(feature = "client")]
mod peers;
#[cfg(feature = "client")]
mod push;
mod request;
mod resolver;
mod rest;
mod result;
mod security;
mod send;
mod service;
mod settings;
#[cfg(feature = "client")]
mod signing;
mod target;
mod validation;
mod webhooks;

pub(crate) use bridge::Bridge;
#[cfg(feature = "console")]
pub(crate) use bridge::bridged_call;
pub use directory::AgentListing;
pub(crate) use host::Host;
pub(crate) use http::router;
pub use resolver::{AgentResolver, Route};
pub(crate) use service::Service;
pub use settings::A2aProfile;
#[cfg(feature = "client")]
pub use signing::CardKey;
