//! The HTTP headers of a server or a peer.

use super::entry::Entry;

pub(super) fn read(entry: &mut Entry<'_, '_, '_>) -> Vec<(String, String)> {
    let mut headers = entry.pairs(&["headers", "http_headers"], ':');
    headers.extend(
        entry
            .pairs(&["env_http_headers"], ':')
            .into_iter()
            // Codex sends such a header only if its variable is set.
            .filter(|(_, variable)| std::env::var_os(variable).is_some())
            .map(|(name, variable)| (name, format!("${{{variable}}}"))),
    );
    let token = entry
        .text(&["bearer_token_env_var"])
        .map(|(_, variable)| format!("${{{variable}}}"));
    let token = token.or(entry.text(&["bearer_token"]).map(|(_, token)| token));
    headers.extend(token.map(|token| ("Authorization".to_owned(), format!("Bearer {token}"))));
    headers
}
