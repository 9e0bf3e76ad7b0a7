//! Says whose tokens for which server are meant.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::support::ids::fingerprint;

const ID_BYTES: usize = 16;

/// One set of tokens.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Account {
    /// The name of the server, for messages.
    pub(super) server: String,
    pub(super) url: String,
    /// The caller who owns the tokens. If there is none, they serve everyone.
    pub(super) caller: Option<String>,
    /// The file that the program has chosen for the tokens, if it has.
    pub(super) token_file: Option<PathBuf>,
}

impl Account {
    /// The name under which the tokens are stored. It comes from the server's URL, so that a
    /// changed URL is never sent the old URL's token.
    pub(super) fn id(&self) -> String {
        let mut parts = vec![self.url.as_bytes()];
        parts.extend(self.caller.as_ref().map(String::as_bytes));
        fingerprint(&parts, ID_BYTES)
    }
}
