//! How to log in to a remote MCP server.

use std::path::PathBuf;

/// How to log in to a remote MCP server. With no settings, the client registers itself.
///
/// Each text may hold variables. In a config file this is a server's `oauth`.
#[derive(Clone, Default)]
#[must_use]
pub struct OAuth {
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    pub(crate) client_metadata_url: Option<String>,
    pub(crate) scopes: Vec<String>,
    pub(crate) callback_port: u16,
    pub(crate) token_file: Option<PathBuf>,
}

impl OAuth {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses a client that was registered beforehand.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self {
            client_id: Some(id.into()),
            ..self
        }
    }

    /// Sets that client's secret.
    pub fn client_secret(self, secret: impl Into<String>) -> Self {
        Self {
            client_secret: Some(secret.into()),
            ..self
        }
    }

    /// Names a client ID metadata document, for authorization servers that take one.
    pub fn client_metadata_url(self, url: impl Into<String>) -> Self {
        Self {
            client_metadata_url: Some(url.into()),
            ..self
        }
    }

    /// Asks for these scopes, not those that the server names.
    pub fn scopes<T: Into<String>>(self, scopes: impl IntoIterator<Item = T>) -> Self {
        Self {
            scopes: scopes.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Sets the port in the redirect URI `http://127.0.0.1:PORT/callback`. By default it is any
    /// free one.
    pub fn callback_port(self, port: u16) -> Self {
        Self {
            callback_port: port,
            ..self
        }
    }

    /// Keeps the tokens in this file, not in the user's state folder.
    pub fn token_file(self, path: impl Into<PathBuf>) -> Self {
        Self {
            token_file: Some(path.into()),
            ..self
        }
    }
}

impl std::fmt::Debug for OAuth {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OAuth")
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}
