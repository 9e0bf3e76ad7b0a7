//! The settings for logging in to a remote MCP server.

use std::path::PathBuf;

/// The settings for an OAuth login to a remote MCP server.
///
/// By default the client registers itself with the authorization server. The client's id, secret
/// and metadata URL may contain variables such as `${SECRET}`.
///
/// It corresponds to a server's `oauth` in a config file.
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

    /// Sets the port in the redirect URI `http://127.0.0.1:PORT/callback`. By default any free
    /// port is used.
    pub fn callback_port(self, port: u16) -> Self {
        Self {
            callback_port: port,
            ..self
        }
    }

    /// Sets the file in which the tokens are stored. By default it is a file under
    /// `toolnexus/oauth` in the user's state folder.
    pub fn token_file(self, path: impl Into<PathBuf>) -> Self {
        Self {
            token_file: Some(path.into()),
            ..self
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
