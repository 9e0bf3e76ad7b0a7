//! Translates between our requests and answers and MCP's elicitation, sampling and roots, both
//! ways.

#[cfg(feature = "client")]
mod from_server;
mod to_client;

#[cfg(feature = "client")]
pub(crate) use from_server::{refusal, to_request, to_result};
pub(crate) use to_client::{capability, to_answer, to_call};

const ELICIT: &str = "elicitation/create";
const SAMPLE: &str = "sampling/createMessage";
const ROOTS: &str = "roots/list";
const DISMISSED: &str = "the user dismissed the question";
