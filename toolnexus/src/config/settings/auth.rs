//! Builds an authenticator and the roles from `toolnexus.auth`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::auth::{BearerTokens, Configured, Roles};
use crate::support::messages::quoted;
use crate::support::process::withhold;
use crate::support::vars::Vars;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Auth {
    /// A bearer token for each caller, by the caller's name.
    tokens: Option<BTreeMap<String, String>>,
    /// Callers known by a JWT. It needs the feature `jwt`.
    jwt: Option<Jwt>,
    /// The names of the callers who have each role. `*` stands for any run of characters.
    #[serde(default)]
    roles: BTreeMap<String, Vec<String>>,
}

/// One text, or a list of them.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a text, or a list of texts")]
pub(super) enum Texts {
    One(String),
    Many(Vec<String>),
}

impl Texts {
    pub(super) fn into_vec(self) -> Vec<String> {
        match self {
            Self::One(text) => vec![text],
            Self::Many(texts) => texts,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(
    not(feature = "jwt"),
    expect(dead_code, reason = "it is read only to name the feature")
)]
struct Jwt {
    /// What `iss` must be.
    issuer: String,
    /// What `aud` must be or hold.
    audience: String,
    /// Where the keys are. By default the issuer's metadata says.
    jwks_url: Option<String>,
    /// The claim that names the caller. By default `sub`.
    name_claim: Option<String>,
    /// The claim with the caller's roles, as a dotted path such as `realm_access.roles`.
    roles_claim: Option<Texts>,
    /// The scopes that clients are told to ask for. By default those that the access rules name.
    #[serde(default)]
    scopes: Vec<String>,
}

impl Auth {
    pub(super) fn roles(&self) -> Roles {
        let mut roles = Roles::default();
        for (role, callers) in &self.roles {
            roles.add(role.clone(), callers.clone());
        }
        roles
    }

    /// Builds the authenticator, or returns `None` if the block has only roles. The error says what
    /// is wrong with the block.
    pub(super) fn authenticator(self, vars: &Vars) -> Result<Option<Configured>, String> {
        if self.tokens.is_none() && self.jwt.is_none() && !self.roles.is_empty() {
            return Ok(None);
        }
        let tokens = Arc::new(self.bearer_tokens(vars)?);
        let names: Vec<_> = self.tokens.unwrap_or_default().into_keys().collect();
        if names.is_empty() && self.jwt.is_none() {
            return Err("`tokens` is empty; add a caller or `jwt`, or remove `auth`".into());
        }

        #[cfg(not(feature = "jwt"))]
        if self.jwt.is_some() {
            return Err(
                "`jwt` needs the feature `jwt` of toolnexus; build the program with it".into(),
            );
        }
        Ok(Some(Configured {
            tokens,
            #[cfg(feature = "jwt")]
            jwt: self.jwt.map(|jwt| jwt.build(names, vars)).transpose()?,
        }))
    }

    /// Expands each caller's token, and keeps the variables that it uses from child processes.
    fn bearer_tokens(&self, vars: &Vars) -> Result<BearerTokens, String> {
        let mut tokens = BearerTokens::new();
        let mut seen = HashSet::new();
        for (name, template) in self.tokens.iter().flatten() {
            withhold(template);
            let token = vars
                .expand(template)
                .map_err(|cause| format!("the token of {}: {cause}", quoted(name)))?;

            if token.trim().is_empty() || !seen.insert(token.trim().to_owned()) {
                return Err(format!(
                    "the token of {} is empty or is another caller's too; give each their own",
                    quoted(name)
                ));
            }
            tokens = tokens.with(name, &token);
        }
        Ok(tokens)
    }
}

#[cfg(feature = "jwt")]
impl Jwt {
    /// Builds an authenticator that refuses a JWT with the name of one of `token_callers`.
    fn build(self, token_callers: Vec<String>, vars: &Vars) -> Result<crate::auth::Jwt, String> {
        let expand = |text: &str| {
            vars.without_secrets()
                .expand(text)
                .map_err(|error| error.to_string())
        };

        let mut jwt = crate::auth::Jwt::new(expand(&self.issuer)?, expand(&self.audience)?);
        jwt.reserved_names = token_callers;
        if let Some(url) = &self.jwks_url {
            jwt = jwt.jwks_url(expand(url)?);
        }
        if let Some(claim) = self.name_claim {
            jwt = jwt.name_claim(claim);
        }
        for path in self.roles_claim.map(Texts::into_vec).unwrap_or_default() {
            jwt = jwt.roles_claim(path);
        }
        jwt.request_scopes(self.scopes).verify()
    }
}
