//! Reads the HTTP headers of a server or a peer.

use super::entry::Entry;

/// Takes the headers and the bearer token of an entry. Variables in the values stay unexpanded.
pub(super) fn read(entry: &mut Entry<'_, '_, '_>) -> Vec<(String, String)> {
    let mut headers = entry.pairs(&["headers", "http_headers"], ':');

    for (name, variable) in entry.pairs(&["env_http_headers"], ':') {
        // Codex sends such a header only if its variable is set.
        if std::env::var_os(&variable).is_some() {
            headers.push((name, reference_to(&variable)));
        }
    }

    let token_variable = entry.text(&["bearer_token_env_var"]);
    let literal_token = entry.text(&["bearer_token"]);
    if let Some(token) = token_variable
        .as_deref()
        .map(reference_to)
        .or(literal_token)
    {
        headers.push(("Authorization".to_owned(), format!("Bearer {token}")));
    }
    headers
}

/// The template `${variable}`.
fn reference_to(variable: &str) -> String {
    format!("${{{variable}}}")
}
