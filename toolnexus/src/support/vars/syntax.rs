//! Finds the variables in a text.

/// The variables of the environment that `template` reads.
#[cfg(feature = "config")]
pub(crate) fn names_in(template: &str) -> impl Iterator<Item = &str> {
    let bodies = std::iter::successors(next_variable(template), |(_, _, rest)| next_variable(rest));
    let names =
        bodies.filter_map(|(_, body, _)| body.trim_start_matches("env:").split(":-").next());
    names
        .chain(template.strip_prefix('$'))
        .filter(|name| is_identifier(name))
}

/// Whether `text` holds a variable in a form that only a shell expands.
#[cfg(feature = "config")]
pub(crate) fn has_shell_variable(text: &str) -> bool {
    let is_name =
        |name: &str| name.len() > 2 && is_identifier(name) && !name.contains(char::is_lowercase);
    let first_word = |rest: &str| {
        is_name(
            rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .next()
                .unwrap_or_default(),
        )
    };
    let is_whole = text.strip_prefix('$').is_some_and(is_identifier);
    let between_percents = text
        .split('%')
        .skip(1)
        .take(text.matches('%').count().saturating_sub(1));
    !is_whole && (text.contains("$env:") || text.split('$').skip(1).any(first_word))
        || between_percents
            .filter(|name| !name.bytes().take(2).all(|byte| byte.is_ascii_hexdigit()))
            .any(is_name)
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Splits `text` around its first `${…}`, `{env:…}` or `{file:…}`.
pub(super) fn next_variable(text: &str) -> Option<(&str, &str, &str)> {
    /// `${A:-${B:-${C}}}` nests, and expanding it recurses.
    const MAX_NESTING: usize = 8;
    let (open, _) = text.match_indices('{').find(|(at, _)| {
        text[..*at].ends_with('$')
            || ["{env:", "{file:"]
                .iter()
                .any(|start| text[*at..].starts_with(start))
    })?;
    let mut depth = 0;
    for (at, brace) in text[open..].match_indices(['{', '}']) {
        depth = if brace == "{" { depth + 1 } else { depth - 1 };
        if depth == 0 {
            let before = &text[..open];
            return Some((
                before.strip_suffix('$').unwrap_or(before),
                &text[open + 1..open + at],
                &text[open + at + 1..],
            ));
        }
        if depth > MAX_NESTING {
            break;
        }
    }
    None
}
