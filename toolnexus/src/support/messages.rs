//! Parts of error messages: suggestions, quotations and causes.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::error::Error;
use std::fmt::{Display, Write as _};

use super::names::wildcard_match;

/// The most characters of outside text that are quoted or compared.
const MAX_QUOTED_CHARS: usize = 128;
const MAX_SUGGESTIONS: usize = 3;
/// How similar a name must be to be suggested, from 0 for unrelated to 1 for equal.
const MIN_SIMILARITY: f64 = 0.6;
/// The similarity of a tool's name to the same name without the prefix of its server.
const MISSING_PREFIX_SIMILARITY: f64 = 0.9;

/// Returns ``; did you mean `x`?`` with the known names that are closest to `wrong`, to append to a
/// message. Returns an empty string if none is close.
pub(crate) fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = clip(wrong, MAX_QUOTED_CHARS).to_lowercase();
    let mut candidates: Vec<_> = known
        .into_iter()
        .map(|name| (similarity(&wrong, &name.to_lowercase()), name))
        .filter(|(score, _)| *score >= MIN_SIMILARITY)
        .collect();
    if candidates.is_empty() {
        return String::new();
    }

    candidates.sort_by(|(left, _), (right, _)| right.total_cmp(left));
    let names: Vec<_> = candidates
        .iter()
        .take(MAX_SUGGESTIONS)
        .map(|(_, name)| format!("`{name}`"))
        .collect();
    format!("; did you mean {}?", names.join(" or "))
}

/// Returns the end of a warning about a `pattern` that matches none of `names`, with the names that
/// come closest. Returns `None` if it matches one, or is `*`.
pub(crate) fn unmatched<T: AsRef<str>>(pattern: &str, names: &[T]) -> Option<String> {
    let names = names.iter().map(AsRef::as_ref);
    if pattern == "*" || names.clone().any(|name| wildcard_match(pattern, name)) {
        return None;
    }

    let mut hint = did_you_mean(&pattern.replace('*', ""), names.clone());
    // A pattern such as `crn_*` is close only to the starts of names.
    if hint.is_empty()
        && let Some(start) = pattern.strip_suffix('*')
    {
        let cut = |name: &str| name.chars().take(start.chars().count()).collect::<String>() + "*";
        let starts: BTreeSet<_> = names.map(cut).collect();
        hint = did_you_mean(pattern, starts.iter().map(String::as_str));
    }
    Some(format!(
        "names {}, which matches nothing{hint}",
        quoted(pattern)
    ))
}

fn similarity(wrong: &str, name: &str) -> f64 {
    let lacks_prefix = name
        .strip_suffix(wrong)
        .is_some_and(|prefix| prefix.ends_with('_'));
    if lacks_prefix {
        MISSING_PREFIX_SIMILARITY
    } else {
        strsim::normalized_damerau_levenshtein(wrong, name)
    }
}

/// Truncates `text` to `max` characters, and adds an ellipsis if any were cut.
pub(crate) fn clip(text: &str, max: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Puts untrusted text in backticks for a message or a log line. The text is truncated, and its
/// control characters become spaces.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", one_line(text, MAX_QUOTED_CHARS))
}

/// Truncates untrusted text to `max` characters, and turns its control characters into spaces.
pub(crate) fn one_line(text: &str, max: usize) -> String {
    clip(text, max).replace(char::is_control, " ")
}

/// Whether a character has no shape, or changes the direction in which the text around it is shown.
pub(crate) fn is_invisible(character: char) -> bool {
    matches!(
        character,
        '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}'
            // A model reads these tags and selectors as text.
            | '\u{e0000}'..='\u{e01ef}'
    )
}

/// Writes each invisible character in `json` as its escape, which means the same.
pub(crate) fn escape_invisible(json: &str) -> String {
    escape_in_json(json, is_invisible)
}

/// Writes each character in `json` for which `is_escaped` holds in the form `\uXXXX`.
pub(crate) fn escape_in_json(json: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for character in json.chars() {
        if !is_escaped(character) {
            escaped.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            let _ = write!(escaped, "\\u{unit:04x}");
        }
    }
    escaped
}

/// Formats an error, followed by each of its sources that the text does not already contain.
pub(crate) fn with_causes(error: &dyn Error) -> String {
    let sources = std::iter::successors(error.source(), |&cause| cause.source());
    join_causes(std::iter::once(error).chain(sources.map(|source| source as &dyn Error)))
}

/// Formats each error of a chain that the text does not already contain.
pub(crate) fn join_causes(chain: impl IntoIterator<Item = impl Display>) -> String {
    let mut causes = chain.into_iter().map(|cause| cause.to_string());
    let mut text = causes.next().unwrap_or_default();
    for cause in causes {
        if !text.contains(&cause) {
            let _ = write!(text, ": {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_a_typo_gets_a_suggestion() {
        assert_eq!(
            did_you_mean("auht", ["llm", "auth"]),
            "; did you mean `auth`?"
        );
    }

    #[test]
    fn a_name_without_its_prefix_gets_a_suggestion() {
        assert_eq!(
            did_you_mean("echo", ["everything_echo"]),
            "; did you mean `everything_echo`?"
        );
    }

    #[test]
    fn an_unrelated_name_gets_no_suggestion() {
        assert_eq!(did_you_mean("zebra", ["auth"]), "");
    }
}
