//! Reads the member `oauth` of a server's entry.

use super::entry::Entry;
#[cfg(feature = "oauth")]
use super::tree::{Member, normalize};
use crate::sources::mcp::McpServer;
#[cfg(feature = "oauth")]
use crate::sources::mcp::{Grant, OAuth};

#[cfg(feature = "oauth")]
pub(super) fn read(entry: &mut Entry<'_, '_, '_>, server: &mut McpServer) {
    let Some(block) = entry.take(&["oauth"]) else {
        return;
    };
    let enabled = block.flag().or(block.get("enabled").and_then(Member::flag));
    if enabled == Some(false) {
        server.oauth = None;
        return;
    }

    let mut oauth = read_block(entry, block);
    if let Some(provider) = block.get("identityProvider") {
        oauth = oauth.identity_provider(read_block(entry, provider));
    }
    server.oauth = Some(oauth);
}

#[cfg(feature = "oauth")]
fn read_block(entry: &mut Entry<'_, '_, '_>, block: &Member) -> OAuth {
    /// Lets the operating system choose a free port.
    const ANY_PORT: u16 = 0;

    let text = |name| block.get(name).and_then(Member::text).map(str::to_owned);
    let scopes = match block.get("scopes").or(block.get("scope")) {
        Some(scopes) => entry.list(scopes),
        None => Vec::new(),
    };
    let callback_port = match text("callbackPort") {
        Some(port) => port.parse().unwrap_or_else(|_| {
            entry.fail(block.offset, "`oauth.callbackPort` must be a port's number");
            ANY_PORT
        }),
        None => ANY_PORT,
    };

    OAuth {
        client_id: text("clientId"),
        client_secret: text("clientSecret"),
        client_metadata_url: text("clientMetadataUrl"),
        scopes: scopes
            .iter()
            .flat_map(|scopes| scopes.split_whitespace())
            .map(Into::into)
            .collect(),
        callback_port,
        token_file: None,
        grant: read_grant(entry, block),
        token_url: text("tokenUrl").or_else(|| text("tokenEndpoint")),
        private_key: text("privateKey"),
        key_id: text("keyId"),
        audience: text("audience"),
        subject_token: text("subjectToken"),
        subject_token_type: text("subjectTokenType"),
        identity_provider: None,
    }
}

#[cfg(feature = "oauth")]
fn read_grant(entry: &mut Entry<'_, '_, '_>, block: &Member) -> Grant {
    let Some(member) = block.get("grant").or(block.get("grantType")) else {
        return Grant::AuthorizationCode;
    };
    // A grant may be given by its whole URN.
    let name = member.text().unwrap_or_default().rsplit(':').next();
    match &*normalize(name.unwrap_or_default()) {
        "authorizationcode" => Grant::AuthorizationCode,
        "clientcredentials" => Grant::ClientCredentials,
        "tokenexchange" => Grant::TokenExchange,
        _ => {
            entry.fail_type(
                member,
                "`authorization_code`, `client_credentials` or `token_exchange`",
            );
            Grant::AuthorizationCode
        }
    }
}

#[cfg(not(feature = "oauth"))]
pub(super) fn read(entry: &mut Entry<'_, '_, '_>, _: &mut McpServer) {
    if let Some(block) = entry.take(&["oauth"])
        && block.flag() != Some(false)
    {
        entry.warn(
            block.offset,
            "`oauth` is ignored, since this program is built without the feature `oauth`",
        );
    }
}
