//! Builds an authenticator from `toolnexus.auth`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::auth::{Authenticator, BearerTokens};
use crate::support::messages::quoted;
use crate::support::process::withhold;
use crate::support::vars::Vars;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Auth {
    /// A bearer token for each caller, by the caller's name.
    #[serde(default)]
    tokens: BTreeMap<String, String>,
    /// Callers known by a JWT. It needs the feature `jwt`.
    jwt: Option<Jwt>,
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
    /// Where the keys are. By default the issuer's OpenID configuration says.
    jwks_url: Option<String>,
    /// The claim that names the caller. By default `sub`.
    name_claim: Option<String>,
}

impl Auth {
    /// Builds the authenticator. The error says what is wrong with the block.
    pub(super) fn build(self, vars: &Vars) -> Result<Arc<dyn Authenticator>, String> {
        let tokens = self.bearer_tokens(vars)?;
        match self.jwt {
            None if self.tokens.is_empty() => {
                Err("`tokens` is empty; add a caller or `jwt`, or remove `auth`".into())
            }
            None => Ok(Arc::new(tokens)),
            #[cfg(feature = "jwt")]
            Some(jwt) => {
                let token_callers = self.tokens.into_keys().collect();
                let jwt = jwt.build(token_callers, vars)?;
                Ok(Arc::new((tokens, jwt.verify()?)))
            }
            #[cfg(not(feature = "jwt"))]
            Some(_) => {
                Err("`jwt` needs the feature `jwt` of toolnexus; build the program with it".into())
            }
        }
    }

    /// Expands each caller's token, and keeps the variables that it uses from child processes.
    fn bearer_tokens(&self, vars: &Vars) -> Result<BearerTokens, String> {
        let mut tokens = BearerTokens::new();
        let mut seen = HashSet::new();
        for (name, template) in &self.tokens {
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
        Ok(jwt)
    }
}
