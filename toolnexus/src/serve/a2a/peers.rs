//! Presents the served peers of a toolkit as agents.
//!
//! The toolkit's list of them changes with each reload and with each new card, so the agent is made
//! anew for each request.

use std::sync::Arc;

use serde::Deserialize as _;
use serde_json::{Value, json};

use super::paths::encode_path;
use super::target::{HostedAgent, Role};
use crate::agent::{Agent, Extension, RelayWorker};
use crate::sources::a2a::{Client, ServedPeer};
use crate::support::messages::quoted;
use crate::toolkit::Toolkit;
use crate::wire::a2a::{Fault, Kind};

pub(super) fn find(toolkit: &Toolkit, segments: &[String]) -> Option<Arc<HostedAgent>> {
    let peers = toolkit.served_peers().all();
    let peer = peers
        .iter()
        .find(|peer| peer.path.split('/').eq(segments))?;
    Some(host(peer, toolkit))
}

/// Returns the agent at each path that a peer is served at.
pub(super) fn all(toolkit: &Toolkit) -> Vec<Arc<HostedAgent>> {
    let mut agents: Vec<Arc<HostedAgent>> = Vec::new();
    for peer in toolkit.served_peers().all() {
        let hosted = host(&peer, toolkit);
        if agents.iter().all(|it| it.agent.path != hosted.agent.path) {
            agents.push(hosted);
        }
    }
    agents
}

fn host(peer: &Arc<ServedPeer>, toolkit: &Toolkit) -> Arc<HostedAgent> {
    // Our card repeats the skills of the peer's, so the lock file holds here too.
    let client = (peer.trusted_client()).filter(|_| !toolkit.withholds_skill_of(&peer.name));
    let mut agent = match &client {
        Some(client) => described_by(client),
        None => Agent::new(&peer.path),
    };
    agent.path = encode_path(&peer.path.split('/').collect::<Vec<_>>());

    let no_tools = agent.toolkit_for(toolkit, /* is_authenticated */ false);
    Arc::new(HostedAgent {
        agent,
        worker: Arc::new(RelayWorker(peer.clone())),
        public: no_tools.clone(),
        extended: no_tools,
        role: Role::Peer(client),
    })
}

/// Returns an agent that says of itself what the peer's card says, apart from its skills.
fn described_by(client: &Client) -> Agent {
    let card = client.card();
    let text = |name| Some(card.text(name).to_owned()).filter(|text| !text.is_empty());
    let mut agent = Agent::new(card.name())
        .description(card.description())
        .input_modes(card.modes("defaultInputModes"))
        .output_modes(card.modes("defaultOutputModes"));
    agent.version = text("version");
    agent.icon_url = text("iconUrl");
    agent.documentation_url = text("documentationUrl");
    for modes in [&mut agent.input_modes, &mut agent.output_modes] {
        if modes.is_empty() {
            modes.push("text/plain".to_owned());
        }
    }

    let provider = &card.as_json()["provider"];
    if let Some(organization) = provider["organization"].as_str() {
        agent = agent.provider(organization, provider["url"].as_str().unwrap_or_default());
    }
    let declared = card.extensions().map(Extension::deserialize);
    for mut extension in declared.flatten() {
        // An extension that we activate in each request is none that our caller must.
        extension.required &= !client.peer().extensions.contains(&extension.uri);
        agent = agent.extension(extension);
    }
    agent
}

/// Returns the skills for our card of a peer. Their security requirements are the peer's own, and
/// are left out.
pub(super) fn skills(client: &Client) -> Vec<Value> {
    let card = client.card();
    let mut entries = Vec::new();
    for skill in client.offered_skills() {
        if !client.peer().skills.allows(&skill.id) {
            continue;
        }
        let name = first_given(&[&skill.name, &skill.id]);
        let mut entry = json!({
            "id": skill.id,
            "name": name,
            "description": first_given(&[&skill.description, card.description(), name]),
            "tags": skill.tags,
        });
        for (member, list) in [
            ("examples", &skill.examples),
            ("inputModes", &skill.input_modes),
            ("outputModes", &skill.output_modes),
        ] {
            if !list.is_empty() {
                entry[member] = json!(list);
            }
        }
        entries.push(entry);
    }
    entries
}

fn first_given<'a>(texts: &[&'a str]) -> &'a str {
    let given = texts.iter().find(|text| !text.is_empty());
    given.copied().unwrap_or_default()
}

/// Refuses a message that asks for a skill which the peer's filter leaves out.
pub(super) fn check_skill(client: &Client, skill_id: Option<&Value>) -> Result<(), Fault> {
    match skill_id.and_then(Value::as_str) {
        Some(id) if !client.peer().skills.allows(id) => {
            let message = format!("this agent has no skill {}", quoted(id));
            Err(Kind::InvalidParams.with_message(message))
        }
        _ => Ok(()),
    }
}
