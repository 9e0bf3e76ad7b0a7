//! The names of tools and agents, and the patterns that match them.

use super::ids::fingerprint;

/// The longest name that MCP allows a tool.
pub(crate) const MAX_TOOL_NAME_BYTES: usize = 128;

/// How many bytes of a hash tell a name apart from those that start in the same way.
const SUFFIX_HASH_BYTES: usize = 3;

/// Returns `name` with a hash of `identity` at its end, shortened as far as MCP requires.
pub(crate) fn with_suffix(name: &str, identity: &[&[u8]]) -> String {
    let hash = fingerprint(identity, SUFFIX_HASH_BYTES);
    let mut stem = sanitize(name);
    stem.truncate(MAX_TOOL_NAME_BYTES - "_".len() - hash.len());
    format!("{stem}_{hash}")
}

/// Replaces every character outside `[A-Za-z0-9_-]` with `_`.
///
/// This is how the name of a server, a peer or one of their tools becomes part of a tool name.
///
/// ```
/// assert_eq!(toolnexus::sanitize("io.example/docs"), "io_example_docs");
/// ```
pub fn sanitize(name: &str) -> String {
    name.chars()
        .map(|character| {
            if is_name_char(character) {
                character
            } else {
                '_'
            }
        })
        .collect()
}

/// Returns the start of the names of the tools of a source that is called `name`.
pub(crate) fn prefix_for(name: &str) -> String {
    format!("{}_", sanitize(name))
}

/// Returns the name of the tool for logging in to `server`, whose other tools start with `prefix`.
pub(crate) fn login_tool_name(server: &str, prefix: &str) -> String {
    match prefix {
        "" => format!("{}login", prefix_for(server)),
        prefix => format!("{prefix}login"),
    }
}

/// Whether a character is allowed in a tool's name.
pub(crate) fn is_name_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Converts a name to kebab case: `HTTPHelpDesk 2` gives `http-help-desk-2`.
pub(crate) fn kebab_case(name: &str) -> String {
    heck::ToKebabCase::to_kebab_case(name)
}

/// Whether `name` matches `pattern`, in which `*` stands for any run of characters.
pub(crate) fn wildcard_match(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(mut rest) = pieces.next().and_then(|first| name.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        // The pattern has no `*`, so it must be the whole name.
        return rest.is_empty();
    };

    for piece in pieces {
        match rest.split_once(piece) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}

/// Whether `name` matches one of `patterns`.
pub(crate) fn matches_any(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| wildcard_match(pattern, name))
}

/// Whether `pattern` could match some name that starts with `prefix`.
pub(crate) fn may_match_prefix(pattern: &str, prefix: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, _)) => start.starts_with(prefix) || prefix.starts_with(start),
        None => pattern.starts_with(prefix),
    }
}

/// Whether one of `patterns` may match some name that starts with `prefix`.
pub(crate) fn may_match_any(patterns: &[String], prefix: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| may_match_prefix(pattern, prefix))
}

/// Whether one of `patterns` matches every name that starts with `prefix`.
pub(crate) fn covers_prefix(patterns: &[String], prefix: &str) -> bool {
    let mut open_ended = patterns.iter().filter(|pattern| pattern.ends_with('*'));
    open_ended.any(|pattern| matches_any(std::slice::from_ref(pattern), prefix))
}

/// Collects names or patterns that a builder's method was given.
pub(crate) fn to_strings<T: Into<String>>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_runs_of_characters() {
        for (pattern, name) in [
            ("a", "a"),
            ("*", ""),
            ("a*", "abc"),
            ("*c", "abc"),
            ("a*b*c", "a_b_b_c"),
        ] {
            assert!(wildcard_match(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn the_text_around_wildcards_must_match_in_full_and_in_order() {
        for (pattern, name) in [("a", "ab"), ("a*a", "a"), ("*b", "abc"), ("a*b*c", "acb")] {
            assert!(!wildcard_match(pattern, name), "{pattern} {name}");
        }
    }
}
