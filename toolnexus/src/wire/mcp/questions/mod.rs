//! Translates between this crate's requests and answers and MCP's elicitation, sampling and roots.
//!
//! `to_client` is for the MCP server, which asks its client. `from_server` is for the MCP client,
//! which is asked by a server.

#[cfg(feature = "client")]
mod from_server;
mod to_client;

#[cfg(feature = "client")]
pub(crate) use from_server::{elicitation_request, refusal, to_request, to_result, unanswered};
pub(crate) use to_client::{capability, to_answer, to_call};

const ELICIT: &str = "elicitation/create";
const SAMPLE: &str = "sampling/createMessage";
const ROOTS: &str = "roots/list";

/// The reason of an answer that stands for the action `cancel`. It lets a gateway pass that action
/// on as `cancel`, and not as `decline`.
const DISMISSED: &str = "the user dismissed the question";
