//! `toolnexus.auth`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::auth::{Authenticator, BearerTokens};
use crate::support::messages::quoted;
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
    pub(super) fn build(self, vars: &Vars) -> Result<Arc<dyn Authenticator>, String> {
        let (mut tokens, mut seen) = (BearerTokens::new(), HashSet::new());
        for (name, template) in &self.tokens {
            crate::support::process::withhold(template);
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
        match self.jwt {
            None if seen.is_empty() => {
                Err("`tokens` is empty; add a caller or `jwt`, or remove `auth`".into())
            }
            None => Ok(Arc::new(tokens)),
            #[cfg(not(feature = "jwt"))]
            Some(_) => {
                Err("`jwt` needs the feature `jwt` of toolnexus; build the program with it".into())
            }
            #[cfg(feature = "jwt")]
            Some(given) => {
                let expand =
                    |text: &String| vars.fresh().expand(text).map_err(|error| error.to_string());
                let mut jwt =
                    crate::auth::Jwt::new(expand(&given.issuer)?, expand(&given.audience)?);
                jwt.taken = self.tokens.into_keys().collect();
                let jwt = given
                    .jwks_url
                    .as_ref()
                    .map(expand)
                    .transpose()?
                    .into_iter()
                    .fold(jwt, crate::auth::Jwt::jwks_url);
                Ok(Arc::new((
                    tokens,
                    given
                        .name_claim
                        .into_iter()
                        .fold(jwt, crate::auth::Jwt::name_claim)
                        .verify()?,
                )))
            }
        }
    }
}
