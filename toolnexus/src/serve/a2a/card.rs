//! The agent card. One card has the members of both 1.0 and 0.3, so that clients of every dialect
//! can read it.

use axum::http::header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH, VARY};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

#[cfg(feature = "client")]
use super::peers;
use super::service::Service;
#[cfg(feature = "client")]
use super::signing::{self, CardKey};
#[cfg(feature = "client")]
use super::target::Role;
use super::target::{HostedAgent, Target};
use super::{bridge, security};
use crate::agent::{Agent, Extension};
use crate::auth::Caller;
use crate::serve::admission::mount_path;
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::net::reply;
use crate::toolkit::skills::Skill;
#[cfg(feature = "client")]
use crate::wire::a2a::Kind;
use crate::wire::a2a::{Binding, Fault, segment};

const ETAG_BYTES: usize = 12;
/// Where the public keys that sign the cards are served.
pub(super) const KEYS_PATH: &str = "/a2a/.well-known/jwks.json";

#[derive(Clone, Copy)]
pub(super) enum CardKind {
    Public,
    /// The card that also lists the skills for authenticated callers.
    Extended,
}

/// Where an agent serves each binding.
struct Urls {
    json_rpc: String,
    http_json: String,
}

impl Service {
    /// Builds an agent's card. Its URLs are those at which the sender of `request` reaches it.
    pub(super) fn card(
        &self,
        target: &Target,
        request: &Parts,
        caller: &Caller,
        kind: CardKind,
    ) -> Value {
        let agent = &target.hosted.agent;
        let urls = self.urls(target, request);
        let (skills, extensions) = self.skills_and_extensions(&target.hosted, caller, kind);
        let has_extended_card = !agent.extended_skills.is_empty();

        let mut card = json!({
            "name": agent.name,
            "description": description(agent),
            "version": agent.version.as_ref().unwrap_or(&self.directory.version),
            "supportedInterfaces": [
                interface(&urls.json_rpc, Binding::JsonRpc, "1.0"),
                interface(&urls.http_json, Binding::HttpJson, "1.0"),
                interface(&urls.json_rpc, Binding::JsonRpc, "0.3"),
            ],
            "url": urls.json_rpc,
            "protocolVersion": "0.3.0",
            "preferredTransport": Binding::JsonRpc.to_string(),
            "capabilities": {
                "streaming": true,
                "pushNotifications": self.supports_push(),
                "extendedAgentCard": has_extended_card,
            },
            "defaultInputModes": agent.listed_input_modes(),
            "defaultOutputModes": agent.listed_output_modes(),
            "skills": skills,
        });
        if !extensions.is_empty() {
            card["capabilities"]["extensions"] = json!(extensions);
        }
        if has_extended_card {
            card["supportsAuthenticatedExtendedCard"] = true.into();
        }
        if let Some((organization, url)) = &agent.provider {
            card["provider"] = json!({ "organization": organization, "url": url });
        }
        for (member, url) in [
            ("iconUrl", &agent.icon_url),
            ("documentationUrl", &agent.documentation_url),
        ] {
            if let Some(url) = url {
                card[member] = url.as_str().into();
            }
        }
        security::add_to(&mut card, &self.admission.policy());
        card
    }

    /// Returns the public keys that sign the cards as a JSON Web Key Set, if there are any.
    pub(super) fn key_set(&self) -> Option<Value> {
        #[cfg(feature = "client")]
        if !self.card_keys.is_empty() {
            let keys: Vec<_> = self.card_keys.iter().map(CardKey::public_jwk).collect();
            return Some(json!({ "keys": keys }));
        }
        None
    }

    /// Adds the signatures to a card, if there are keys to sign it with.
    #[cfg(feature = "client")]
    pub(super) fn signed(&self, mut card: Value, request: &Parts) -> Result<Value, Fault> {
        if !self.card_keys.is_empty() {
            let keys_url = format!("{}{KEYS_PATH}", self.admission.base_url(request));
            card["signatures"] = signing::signatures(&card, &self.card_keys, &keys_url)
                .ok_or_else(|| Kind::Internal.with_message("the card cannot be signed"))?;
        }
        Ok(card)
    }

    #[cfg(not(feature = "client"))]
    pub(super) fn signed(&self, card: Value, _: &Parts) -> Result<Value, Fault> {
        Ok(card)
    }

    fn urls(&self, target: &Target, request: &Parts) -> Urls {
        let base = self.admission.base_url(request);
        let agent_path = &target.hosted.agent.path;
        let http_json = match &target.tenant {
            Some(tenant) => format!("{base}/a2a/{agent_path}/{}", segment(tenant)),
            None => format!("{base}/a2a/{agent_path}"),
        };

        let json_rpc = if !target.is_root || target.tenant.is_some() {
            http_json.clone()
        } else if mount_path(request).is_empty() {
            format!("{base}/")
        } else {
            // axum serves the `/` of a nested router at the mount path, with no trailing slash.
            base
        };
        Urls {
            json_rpc,
            http_json,
        }
    }

    fn skills_and_extensions(
        &self,
        hosted: &HostedAgent,
        caller: &Caller,
        kind: CardKind,
    ) -> (Vec<Value>, Vec<Extension>) {
        let mut extensions = hosted.agent.listed_extensions();
        if hosted.is_bridge() {
            let tools = hosted.public.view_for(caller);
            let (skills, schemas) = bridge::describe(&tools);
            extensions.push(schemas);
            return (skills, extensions);
        }

        #[cfg(feature = "client")]
        if let Role::Peer(Some(client)) = &hosted.role {
            return (peers::skills(client), extensions);
        }

        let toolkit = match kind {
            CardKind::Public => &hosted.public,
            CardKind::Extended => &hosted.extended,
        };
        let mut skills: Vec<_> = toolkit.catalog().skills().iter().map(skill_entry).collect();
        if skills.is_empty() {
            // A card must have a skill, and a peer makes its tools from the skills.
            skills.push(skill_entry(&Skill::new(
                "ask",
                description(&hosted.agent),
                "",
            )));
        }
        (skills, extensions)
    }

    /// Responds with a card and its caching headers, or with 304 if the client has it cached.
    pub(super) fn card_response(&self, card: Value, request: &Parts) -> Result<Response, Fault> {
        // Signatures may differ each time, so a signed card's tag is weak, and covers its keys.
        let key_set = self.key_set();
        let content = to_json(&(&card, &key_set));
        let tag = format!("\"{}\"", fingerprint(&[content.as_bytes()], ETAG_BYTES));
        let etag = match key_set {
            Some(_) => format!("W/{tag}"),
            None => tag.clone(),
        };
        let cache_control = if self.admission.policy().authentication.is_on() {
            "private, max-age=60"
        } else {
            "public, max-age=60"
        };
        let headers = [
            (CACHE_CONTROL, cache_control),
            (ETAG, &etag),
            (VARY, "Authorization, X-Forwarded-Proto"),
        ];

        let response = if is_cached(&request.headers, &tag) {
            StatusCode::NOT_MODIFIED.into_response()
        } else {
            reply::json(StatusCode::OK, self.signed(card, request)?.to_string())
        };
        Ok((headers, response).into_response())
    }
}

/// Whether the request's `If-None-Match` matches `etag`.
fn is_cached(request_headers: &HeaderMap, etag: &str) -> bool {
    let Some(Ok(tags)) = request_headers.get(IF_NONE_MATCH).map(HeaderValue::to_str) else {
        return false;
    };
    tags.split(',')
        .map(|tag| tag.trim().trim_start_matches("W/"))
        .any(|tag| tag == etag || tag == "*")
}

/// The agent's description, or its name if it has none.
fn description(agent: &Agent) -> &str {
    if agent.description.is_empty() {
        &agent.name
    } else {
        &agent.description
    }
}

fn interface(url: &str, binding: Binding, version: &str) -> Value {
    json!({ "url": url, "protocolBinding": binding.to_string(), "protocolVersion": version })
}

fn skill_entry(skill: &Skill) -> Value {
    let mut entry = json!({
        "id": skill.name(),
        "name": skill.name(),
        "description": skill.description(),
        "tags": skill.tags(),
    });
    if !skill.examples().is_empty() {
        entry["examples"] = json!(skill.examples());
    }
    entry
}
