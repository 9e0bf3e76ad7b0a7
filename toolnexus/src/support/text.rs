//! Small string helpers for names and messages.

use std::borrow::Cow;
use std::fmt::Write as _;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::digest;

/// Replaces every character outside `[A-Za-z0-9_-]` with `_`.
///
/// This is how the name of a server, a peer or one of their tools becomes part of a tool name.
///
/// ```
/// assert_eq!(toolnexus::sanitize("io.example/docs"), "io_example_docs");
/// ```
pub fn sanitize(name: &str) -> String {
    name.chars().map(|c| if is_name_char(c) { c } else { '_' }).collect()
}

pub(crate) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// `HTTPHelpDesk 2` gives `http-help-desk-2`.
pub(crate) fn kebab_case(name: &str) -> String {
    heck::ToKebabCase::to_kebab_case(name)
}

/// Whether `name` fits `pattern`, in which `*` stands for any run of characters.
pub(crate) fn wildcard_match(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(mut rest) = pieces.next().and_then(|first| name.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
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

/// ``; did you mean `x`?`` for up to three known names close to `wrong`, or nothing.
pub(crate) fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = clip(wrong, 128).to_lowercase();
    let mut near: Vec<_> = known
        .into_iter()
        .map(|name| (likeness(&wrong, &name.to_lowercase()), name))
        .filter(|(score, _)| *score >= 0.6)
        .collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    if near.is_empty() {
        return String::new();
    }
    let names: Vec<_> = near.iter().take(3).map(|(_, name)| format!("`{name}`")).collect();
    format!("; did you mean {}?", names.join(" or "))
}

fn likeness(wrong: &str, name: &str) -> f64 {
    // A tool called without the prefix of its server.
    let unprefixed = name.strip_suffix(wrong).is_some_and(|prefix| prefix.ends_with('_'));
    if unprefixed { 0.9 } else { strsim::normalized_damerau_levenshtein(wrong, name) }
}

/// At most `max` characters of `text`, with an ellipsis if any were cut.
pub(crate) fn clip(text: &str, max: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Outside text in backticks, short enough and safe to put in a message or a log line.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", clip(text, 128).replace(char::is_control, " "))
}

/// An error followed by each of its causes that it does not already spell out.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            let _ = write!(text, ": {cause}");
        }
    }
    text
}

/// The first `bytes` bytes of a SHA-256 over `parts`, in hex. It is the same in every process.
pub(crate) fn fingerprint(parts: &[&[u8]], bytes: usize) -> String {
    let mut hash = digest::Context::new(&digest::SHA256);
    for part in parts {
        hash.update(&(part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    let (hash, mut hex) = (hash.finish(), String::with_capacity(2 * bytes));
    let digits = hash.as_ref().iter().take(bytes).flat_map(|byte| [byte >> 4, byte & 15]);
    hex.extend(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])));
    hex
}

/// Any text as one segment of a URL's path.
pub(crate) fn path_segment(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    Cow::from(utf8_percent_encode(text, ESCAPED)).into()
}

/// An identifier that cannot be guessed.
pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_runs_of_characters() {
        for (pattern, name) in [("a", "a"), ("*", ""), ("a*", "abc"), ("*c", "abc"), ("a*b*c", "a_b_b_c")] {
            assert!(wildcard_match(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [("a", "ab"), ("a*a", "a"), ("*b", "abc"), ("a*b*c", "acb")] {
            assert!(!wildcard_match(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn suggestions_cover_typos_and_missing_prefixes() {
        assert_eq!(did_you_mean("auht", ["llm", "auth"]), "; did you mean `auth`?");
        assert_eq!(did_you_mean("echo", ["everything_echo"]), "; did you mean `everything_echo`?");
        assert_eq!(did_you_mean("zebra", ["auth"]), "");
    }
}
