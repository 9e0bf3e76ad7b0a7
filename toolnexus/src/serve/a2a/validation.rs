//! Checks a message before it is given to the task runtime.

use serde_json::{Map, Value};

use super::params::missing;
use super::request::Request;
use crate::agent::Agent;
use crate::support::messages::quoted;
use crate::wire::a2a::{Fault, Kind, Message, modes};

/// The accepted output modes are stored with a task, so they are bounded.
const MAX_OUTPUT_MODES: usize = 128;
const MAX_MODE_BYTES: usize = 256;

/// Checks that a message is complete, and that the agent can take it.
pub(super) fn validate(
    message: &Message,
    metadata: &Map<String, Value>,
    output_modes: &[String],
    request: &Request<'_>,
) -> Result<(), Fault> {
    if message.message_id.is_empty() {
        return Err(missing("message.messageId"));
    }
    if message.parts.is_empty() {
        return Err(Kind::InvalidParams.with_message("`message.parts` must have at least one part"));
    }

    let is_too_long = |mode: &String| mode.len() > MAX_MODE_BYTES;
    if output_modes.len() > MAX_OUTPUT_MODES || output_modes.iter().any(is_too_long) {
        return Err(Kind::InvalidParams.with_message(format!(
            "`acceptedOutputModes` may have {MAX_OUTPUT_MODES} media types, of up to \
             {MAX_MODE_BYTES} bytes each"
        )));
    }

    let hosted = &request.target.hosted;
    hosted.check_available()?;
    let agent = &hosted.agent;
    if let Some(extension) = agent
        .extensions
        .iter()
        .find(|extension| extension.required && !request.extensions.contains(&extension.uri))
    {
        return Err(Kind::ExtensionRequired.with_message(format!(
            "name the extension `{}` in the header `A2A-Extensions`",
            extension.uri
        )));
    }

    #[cfg(feature = "client")]
    if let super::target::Role::Peer(Some(client)) = &hosted.role {
        // Cards often list less than their agents take, so the peer itself judges media types.
        super::peers::check_skill(client, message.metadata.get("skillId"))?;
        return super::peers::check_skill(client, metadata.get("skillId"));
    }
    #[cfg(not(feature = "client"))]
    let _ = metadata;

    // A message to an existing task answers a question, and is accepted in any media type.
    if message.task_id.is_some() {
        return Ok(());
    }
    check_media_types(agent, message, output_modes)
}

fn check_media_types(
    agent: &Agent,
    message: &Message,
    output_modes: &[String],
) -> Result<(), Fault> {
    if let Some(part) = message.parts.iter().find(|part| !agent.accepts(part)) {
        return Err(Kind::ContentType.with_message(format!(
            "this agent takes {}, not {}",
            agent.listed_input_modes().join(", "),
            quoted(part.effective_media_type())
        )));
    }
    if !modes::overlap(&agent.output_modes, output_modes) {
        return Err(Kind::ContentType.with_message(format!(
            "this agent gives {}, and `acceptedOutputModes` has none of those",
            agent.output_modes.join(", ")
        )));
    }
    Ok(())
}
