//! Reads the member `oauth` of a server's entry.

use super::entry::Entry;
#[cfg(feature = "oauth")]
use super::entry::is_near_miss;
#[cfg(feature = "oauth")]
use super::numbers;
#[cfg(feature = "oauth")]
use super::tree::{Member, normalize};
use crate::sources::mcp::McpServer;
#[cfg(feature = "oauth")]
use crate::sources::mcp::{Grant, OAuth};
#[cfg(feature = "oauth")]
use crate::support::vars::Vars;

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

    let mut oauth = read_block(entry, block, &server.vars);
    if let Some(provider) = block.get("identityProvider") {
        oauth = oauth.identity_provider(read_block(entry, provider, &server.vars));
    }

    // With these, a local server could act as the program, or as any of its callers.
    if oauth.grant != Grant::AuthorizationCode {
        for client in [Some(&oauth), oauth.identity_provider.as_deref()]
            .into_iter()
            .flatten()
        {
            let secrets = [
                &client.client_secret,
                &client.private_key,
                &client.subject_token,
            ];
            for template in secrets.into_iter().flatten() {
                crate::support::process::withhold(template);
            }
        }
    }
    server.oauth = Some(oauth);
}

/// Warns of each key that is not read. One that is nearly `grant` fails the entry, since a login
/// for everyone would take that grant's place.
#[cfg(feature = "oauth")]
fn check_keys(entry: &mut Entry<'_, '_, '_>, block: &Member) {
    use crate::support::messages::{did_you_mean, quoted};

    const KEYS: [&str; 18] = [
        "enabled",
        "clientId",
        "clientSecret",
        "clientMetadataUrl",
        "issuer",
        "scopes",
        "scope",
        "callbackPort",
        "grant",
        "grantType",
        "tokenUrl",
        "tokenEndpoint",
        "privateKey",
        "keyId",
        "audience",
        "subjectToken",
        "subjectTokenType",
        "identityProvider",
    ];

    for member in block.members() {
        if member.is_comment() || KEYS.iter().any(|key| member.is(key)) {
            continue;
        }
        let hint = did_you_mean(&member.key, KEYS);
        let key = quoted(&crate::support::vars::redact_name(&member.key));
        if ["grant", "grantType", "identityProvider"]
            .iter()
            .any(|name| is_near_miss(&member.key, name))
        {
            entry.fail(
                member.offset,
                format_args!("`oauth` has no key {key}{hint}"),
            );
        } else {
            entry.warn(
                member.offset,
                format_args!("the key {key} in `oauth` is not known, and is ignored{hint}"),
            );
        }
    }
}

#[cfg(feature = "oauth")]
fn read_block(entry: &mut Entry<'_, '_, '_>, block: &Member, vars: &Vars) -> OAuth {
    /// Lets the operating system choose a free port.
    const ANY_PORT: u16 = 0;

    check_keys(entry, block);
    let text = |name| block.get(name).and_then(Member::text).map(str::to_owned);
    let scopes = match block.get("scopes").or(block.get("scope")) {
        Some(scopes) => entry.list(scopes),
        None => Vec::new(),
    };
    let parse_port = |text: String| {
        let port = numbers::expand(&text, vars).map_err(|cause| format!(": {cause}"))?;
        port.parse()
            .map_err(|_| " must be a port's number".to_owned())
    };
    let callback_port = text("callbackPort").map_or(Ok(ANY_PORT), parse_port);
    let callback_port = callback_port.unwrap_or_else(|complaint| {
        entry.fail(
            block.offset,
            format_args!("`oauth.callbackPort`{complaint}"),
        );
        ANY_PORT
    });

    OAuth {
        client_id: text("clientId"),
        client_secret: text("clientSecret"),
        client_metadata_url: text("clientMetadataUrl"),
        issuer: text("issuer"),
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
    let Some(block) = entry.take(&["oauth"]) else {
        return;
    };
    if block.has_any(&["grant", "grantType", "identityProvider"]) {
        entry.fail(
            block.offset,
            "`oauth.grant` needs the feature `oauth`; build the program with it",
        );
    } else if block.flag() != Some(false) {
        entry.warn(
            block.offset,
            "`oauth` is ignored, since this program is built without the feature `oauth`",
        );
    }
}
