//! One card that clients of every dialect can read.

use axum::http::header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH, VARY};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::bridge;
use super::service::Service;
use super::target::Target;
use crate::auth::Caller;
use crate::serve::admission::mount_path;
use crate::support::ids::fingerprint;
use crate::support::net::reply;
use crate::toolkit::skills::Skill;
use crate::wire::a2a::{Binding, segment};

impl Service {
    pub(super) fn card(
        &self,
        target: &Target,
        request: &Parts,
        caller: &Caller,
        extended: bool,
    ) -> Value {
        // axum gives a nested router its prefix as `/`, and not the prefix with a slash after it.
        let (base, slash) = (
            self.admission.base_url(request),
            if mount_path(request).is_empty() {
                "/"
            } else {
                ""
            },
        );
        let (hosted, agent) = (&target.hosted, &target.hosted.agent);
        let tenant = target
            .tenant
            .as_ref()
            .map(|tenant| format!("/{}", segment(tenant)))
            .unwrap_or_default();
        let own_url = format!("{base}/a2a/{}{tenant}", agent.path);
        let url = if target.is_root && tenant.is_empty() {
            format!("{base}{slash}")
        } else {
            own_url.clone()
        };
        let interface = |url: &str, binding: Binding, version| json!({ "url": url, "protocolBinding": binding.to_string(), "protocolVersion": version });
        let description = if agent.description.is_empty() {
            &agent.name
        } else {
            &agent.description
        };
        let modes = |given: &[String]| {
            if given.is_empty() {
                json!(["text/plain", "application/json"])
            } else {
                json!(given)
            }
        };

        let mut extensions = agent.extensions.clone();
        let mut skills: Vec<_> = if extended {
            &hosted.extended
        } else {
            &hosted.public
        }
        .catalog()
        .skills()
        .iter()
        .map(skill)
        .collect();
        if hosted.is_bridge() {
            let (tools, schemas) =
                bridge::describe(&self.admission.access.view(&hosted.public, caller));
            skills = tools;
            extensions.push(schemas);
        } else if skills.is_empty() {
            // A card needs a skill, and a peer makes its tools from them.
            skills.push(skill(&Skill::new("ask", description, "")));
        }
        let has_extended = !agent.extended_skills.is_empty();
        let mut card = json!({
            "name": agent.name,
            "description": description,
            "version": agent.version.as_ref().unwrap_or(&self.directory.version),
            "supportedInterfaces": [
                interface(&url, Binding::JsonRpc, "1.0"),
                interface(&own_url, Binding::HttpJson, "1.0"),
                interface(&url, Binding::JsonRpc, "0.3"),
            ],
            "url": url,
            "protocolVersion": "0.3.0",
            "preferredTransport": Binding::JsonRpc.to_string(),
            "capabilities": { "streaming": true, "pushNotifications": self.pushes(), "extendedAgentCard": has_extended },
            "defaultInputModes": modes(&agent.input_modes),
            "defaultOutputModes": modes(&agent.output_modes),
            "skills": skills,
        });
        if !extensions.is_empty() {
            card["capabilities"]["extensions"] = json!(extensions);
        }
        if has_extended {
            card["supportsAuthenticatedExtendedCard"] = true.into();
        }
        if let Some((organization, url)) = &agent.provider {
            card["provider"] = json!({ "organization": organization, "url": url });
        }
        if self.admission.authenticator.is_some() {
            card["securitySchemes"] = json!({ "bearer": { "type": "http", "scheme": "bearer", "httpAuthSecurityScheme": { "scheme": "bearer" } } });
            if let Some(issuer) = self.admission.issuer() {
                let (scheme, details) = (
                    &mut card["securitySchemes"]["bearer"],
                    [
                        ("bearerFormat", "JWT".to_owned()),
                        ("description", format!("A token from {issuer}.")),
                    ],
                );
                for (member, value) in details {
                    (scheme[member], scheme["httpAuthSecurityScheme"][member]) =
                        (value.as_str().into(), value.as_str().into());
                }
            }
            card["security"] = json!([{ "bearer": [] }]);
            card["securityRequirements"] = json!([{ "schemes": { "bearer": { "list": [] } } }]);
        }
        card
    }

    pub(super) fn card_response(&self, card: &Value, request: &HeaderMap) -> Response {
        let body = card.to_string();
        let tag = format!("\"{}\"", fingerprint(&[body.as_bytes()], 12));
        let known = request
            .get(IF_NONE_MATCH)
            .and_then(|tags| tags.to_str().ok());
        let is_fresh = known.is_some_and(|known| {
            known
                .split(',')
                .any(|known| [&tag, "*"].contains(&known.trim().trim_start_matches("W/")))
        });
        let caching = if self.admission.authenticator.is_some() {
            "private, max-age=60"
        } else {
            "public, max-age=60"
        };
        let headers = [
            (CACHE_CONTROL, caching),
            (ETAG, &tag),
            (VARY, "Authorization, X-Forwarded-Proto"),
        ];
        (
            headers,
            if is_fresh {
                StatusCode::NOT_MODIFIED.into_response()
            } else {
                reply::json(StatusCode::OK, body)
            },
        )
            .into_response()
    }
}

fn skill(skill: &Skill) -> Value {
    let mut entry = json!({ "id": skill.name(), "name": skill.name(), "description": skill.description(), "tags": skill.tags() });
    if !skill.examples().is_empty() {
        entry["examples"] = json!(skill.examples());
    }
    entry
}
