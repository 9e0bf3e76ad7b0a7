//! The security schemes on a card. 0.3 reads the outer members of each, and 1.0 the nested ones.

use serde_json::{Value, json};

use crate::serve::policy::Policy;

/// Adds to `card` how its callers authenticate, if they have to. Any one scheme will do.
pub(super) fn add_to(card: &mut Value, policy: &Policy) {
    if !policy.authentication.is_on() {
        return;
    }
    let mut schemes = Vec::new();
    if let Some(issuer) = policy.issuer() {
        schemes.push(("openId", open_id_scheme(issuer), policy.scopes.as_slice()));
    }
    schemes.push(("bearer", bearer_scheme(policy.issuer()), &[]));

    let mut legacy_requirements = Vec::new();
    let mut requirements = Vec::new();
    for (name, scheme, scopes) in schemes {
        card["securitySchemes"][name] = scheme;
        legacy_requirements.push(json!({ name: scopes }));
        requirements.push(json!({ "schemes": { name: { "list": scopes } } }));
    }
    card["security"] = legacy_requirements.into();
    card["securityRequirements"] = requirements.into();
}

/// The scheme from which a client learns where to get a token.
fn open_id_scheme(issuer: &str) -> Value {
    let issuer = issuer.trim_end_matches('/');
    let url = format!("{issuer}/.well-known/openid-configuration");
    json!({
        "type": "openIdConnect",
        "openIdConnectUrl": url,
        "openIdConnectSecurityScheme": { "openIdConnectUrl": url },
    })
}

/// The scheme for a client that has a token already.
fn bearer_scheme(issuer: Option<&str>) -> Value {
    let mut scheme = json!({
        "type": "http",
        "scheme": "bearer",
        "httpAuthSecurityScheme": { "scheme": "bearer" },
    });
    if let Some(issuer) = issuer {
        let description = format!("A token from {issuer}.");
        for (member, value) in [("bearerFormat", "JWT"), ("description", &description)] {
            scheme[member] = value.into();
            scheme["httpAuthSecurityScheme"][member] = value.into();
        }
    }
    scheme
}
