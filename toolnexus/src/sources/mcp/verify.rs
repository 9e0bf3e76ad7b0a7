//! Checks a server's settings, without starting or contacting it.

use reqwest::header::HeaderName;

#[cfg(feature = "oauth")]
use super::oauth::TokenClient;
#[cfg(feature = "oauth")]
use super::{Grant, OAuth};
use super::{McpServer, Transport};
use crate::support::messages::quoted;
use crate::support::net::client::{expand_headers, expand_url};

impl McpServer {
    /// The settings that [`verify`](Self::verify) expands.
    pub(super) fn templates(&self) -> Vec<&String> {
        let mut templates: Vec<_> = match &self.transport {
            Transport::Stdio(command) => command.iter().chain(&self.cwd).collect(),
            Transport::Remote(url, _) => vec![url],
        };
        templates.extend(self.env.iter().chain(&self.headers).map(|(_, value)| value));
        #[cfg(feature = "oauth")]
        templates.extend(self.oauth.iter().flat_map(OAuth::templates));
        templates
    }

    /// Checks the settings by expanding their variables.
    pub(crate) fn verify(&self) -> Result<(), String> {
        if let Some(error) = &self.config_error {
            return Err(error.clone());
        }

        match &self.transport {
            Transport::Stdio(command) => self.launch(command).map(drop),
            Transport::Remote(url, _) => {
                // Both are expanded before either is checked, which marks their secrets for
                // redaction.
                let url = expand_url(url, &self.vars);
                let headers = expand_headers(&self.headers, &self.vars);
                url.and(headers)?;
                let mut forwarded = self.forwarded_headers.iter();
                if let Some(name) = forwarded.find(|name| name.parse::<HeaderName>().is_err()) {
                    return Err(format!(
                        "`forwardHeaders` has {}, which is no header's name",
                        quoted(name)
                    ));
                }
                #[cfg(feature = "oauth")]
                if let Some(oauth) = &self.oauth {
                    oauth.verify(self)?;
                }
                Ok(())
            }
        }
    }
}

#[cfg(feature = "oauth")]
impl OAuth {
    /// Checks that the settings have what their grant needs.
    fn verify(&self, server: &McpServer) -> Result<(), String> {
        let has_secret = self.client_secret.is_some() || self.private_key.is_some();
        let exchanger = self.identity_provider.as_deref().unwrap_or(self);
        let missing = match self.grant {
            Grant::AuthorizationCode => return Ok(()),
            _ if self.client_id.is_none() || exchanger.client_id.is_none() => "a `clientId`",
            Grant::ClientCredentials if !has_secret => "a `clientSecret` or a `privateKey`",
            Grant::TokenExchange if exchanger.token_url.is_none() => {
                "the `tokenUrl` to which the callers' tokens may be sent"
            }
            _ if server.has_authorization_header() => {
                "the header `Authorization` for itself; \
                 take it out of `headers` and `forwardHeaders`"
            }
            _ => {
                TokenClient::new(exchanger, &server.vars)?;
                return TokenClient::new(self, &server.vars).map(drop);
            }
        };
        Err(format!("its `oauth.grant` needs {missing}"))
    }
}
