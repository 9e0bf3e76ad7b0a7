//! The settings for getting OAuth tokens for a remote MCP server.

use std::path::PathBuf;

/// How to get OAuth tokens for a remote MCP server.
///
/// By default a person logs in, and the client registers itself with the authorization server.
/// [`client_credentials`](Self::client_credentials) and [`token_exchange`](Self::token_exchange)
/// need no person. Ids, secrets, keys and URLs may contain variables such as `${SECRET}`.
///
/// It corresponds to a server's `oauth` in a config file.
///
/// ```
/// use toolnexus::{McpServer, OAuth};
///
/// let oauth = OAuth::new()
///     .client_credentials()
///     .client_id("gateway")
///     .client_secret("${CRM_SECRET}");
/// let crm = McpServer::remote("crm", "https://crm.example/mcp").oauth(oauth);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct OAuth {
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    pub(crate) client_metadata_url: Option<String>,
    pub(crate) issuer: Option<String>,
    pub(crate) scopes: Vec<String>,
    pub(crate) callback_port: u16,
    pub(crate) token_file: Option<PathBuf>,
    pub(crate) grant: Grant,
    pub(crate) token_url: Option<String>,
    pub(crate) private_key: Option<String>,
    pub(crate) key_id: Option<String>,
    pub(crate) audience: Option<String>,
    pub(crate) subject_token: Option<String>,
    pub(crate) subject_token_type: Option<String>,
    pub(crate) identity_provider: Option<Box<Self>>,
}

/// The way in which a token is got.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Grant {
    /// A person logs in.
    #[default]
    AuthorizationCode,
    ClientCredentials,
    TokenExchange,
}

impl OAuth {
    /// The settings that may hold variables, with those of the identity provider.
    pub(super) fn templates(&self) -> impl Iterator<Item = &String> {
        let all = [Some(self), self.identity_provider.as_deref()]
            .into_iter()
            .flatten();
        let templates = all.flat_map(|oauth| {
            [
                &oauth.client_id,
                &oauth.client_secret,
                &oauth.client_metadata_url,
                &oauth.issuer,
                &oauth.token_url,
                &oauth.private_key,
                &oauth.key_id,
                &oauth.audience,
            ]
        });
        templates.flatten()
    }

    /// Creates the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the id of a client that is already registered with the authorization server.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self {
            client_id: Some(id.into()),
            ..self
        }
    }

    /// Sets the secret of the client that [`client_id`](Self::client_id) names.
    pub fn client_secret(self, secret: impl Into<String>) -> Self {
        Self {
            client_secret: Some(secret.into()),
            ..self
        }
    }

    /// Sets the authorization server at which the [client](Self::client_id) is registered.
    ///
    /// The client's credentials go to no other, whichever the MCP server names. By default the
    /// client is bound to the first one that the server names.
    pub fn issuer(self, url: impl Into<String>) -> Self {
        Self {
            issuer: Some(url.into()),
            ..self
        }
    }

    /// Sets the URL of a client ID metadata document.
    ///
    /// It is used if no client id is set and the authorization server supports such documents.
    pub fn client_metadata_url(self, url: impl Into<String>) -> Self {
        Self {
            client_metadata_url: Some(url.into()),
            ..self
        }
    }

    /// Sets the scopes to ask for. By default they are those that the server advertises.
    pub fn scopes<T: Into<String>>(self, scopes: impl IntoIterator<Item = T>) -> Self {
        Self {
            scopes: scopes.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Makes the browser return to `http://127.0.0.1:PORT/callback` after a login. By default it
    /// returns to the app, or else to any free port.
    pub fn callback_port(self, port: u16) -> Self {
        Self {
            callback_port: port,
            ..self
        }
    }

    /// Sets the file in which the tokens are stored. By default they are in the app's database if
    /// that has an encryption key, and otherwise under `toolnexus/oauth` in the user's state
    /// folder.
    ///
    /// Each caller's own tokens are in a file beside this one.
    pub fn token_file(self, path: impl Into<PathBuf>) -> Self {
        Self {
            token_file: Some(path.into()),
            ..self
        }
    }

    /// Gets tokens for the program itself, with the client credentials grant.
    ///
    /// It needs a [`client_id`](Self::client_id), and a [`client_secret`](Self::client_secret) or a
    /// [`private_key`](Self::private_key).
    pub fn client_credentials(self) -> Self {
        Self {
            grant: Grant::ClientCredentials,
            ..self
        }
    }

    /// Exchanges the bearer token of each caller for one that the server accepts (RFC 8693). Each
    /// caller then has [their own session](crate::McpServer::per_caller).
    ///
    /// It needs a [`client_id`](Self::client_id), and a [`token_url`](Self::token_url) or an
    /// [`identity_provider`](Self::identity_provider). A caller's token is sent nowhere else.
    pub fn token_exchange(self) -> Self {
        Self {
            grant: Grant::TokenExchange,
            ..self
        }
    }

    /// Sets the token endpoint for client credentials or a token exchange. By default the server
    /// says where its own is.
    pub fn token_url(self, url: impl Into<String>) -> Self {
        Self {
            token_url: Some(url.into()),
            ..self
        }
    }

    /// Authenticates the client for client credentials or a token exchange with a JWT (RFC 7523),
    /// which is signed with the RSA, P-256, P-384 or Ed25519 key in `pem`.
    pub fn private_key(self, pem: impl Into<String>) -> Self {
        Self {
            private_key: Some(pem.into()),
            ..self
        }
    }

    /// Sets the id under which the authorization server knows the
    /// [`private_key`](Self::private_key).
    pub fn key_id(self, id: impl Into<String>) -> Self {
        Self {
            key_id: Some(id.into()),
            ..self
        }
    }

    /// Asks for a token for this `audience`. By default the request names the server's URL as its
    /// `resource`.
    pub fn audience(self, audience: impl Into<String>) -> Self {
        Self {
            audience: Some(audience.into()),
            ..self
        }
    }

    /// Sets the token to exchange for the calls that come with no HTTP request, such as those on
    /// stdio. It is never used for a caller over HTTP.
    pub fn subject_token(self, token: impl Into<String>) -> Self {
        Self {
            subject_token: Some(token.into()),
            ..self
        }
    }

    /// Sets the type of the token that is exchanged, as a URN or as its last word, such as `jwt`.
    /// The default is `access_token`, or `id_token` with an identity provider.
    pub fn subject_token_type(self, kind: impl Into<String>) -> Self {
        Self {
            subject_token_type: Some(kind.into()),
            ..self
        }
    }

    /// Makes a token exchange take the two steps of MCP's enterprise-managed authorization. The
    /// identity provider gives an assertion for the caller's token, and the server's own
    /// authorization server gives a token for that assertion.
    ///
    /// `provider` has the [`token_url`](Self::token_url) of the identity provider, and the client's
    /// id and its secret or key there.
    pub fn identity_provider(self, provider: Self) -> Self {
        Self {
            identity_provider: Some(Box::new(provider)),
            ..self.token_exchange()
        }
    }
}

// The client's credentials are left out.
impl std::fmt::Debug for OAuth {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OAuth")
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}
