//! Parts of error messages: suggestions, quotations and causes.

use std::borrow::Cow;
use std::fmt::Write as _;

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
    let names: Vec<_> = near
        .iter()
        .take(3)
        .map(|(_, name)| format!("`{name}`"))
        .collect();
    format!("; did you mean {}?", names.join(" or "))
}

fn likeness(wrong: &str, name: &str) -> f64 {
    // A tool called without the prefix of its server.
    let unprefixed = name
        .strip_suffix(wrong)
        .is_some_and(|prefix| prefix.ends_with('_'));
    if unprefixed {
        0.9
    } else {
        strsim::normalized_damerau_levenshtein(wrong, name)
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggestions_cover_typos_and_missing_prefixes() {
        assert_eq!(
            did_you_mean("auht", ["llm", "auth"]),
            "; did you mean `auth`?"
        );
        assert_eq!(
            did_you_mean("echo", ["everything_echo"]),
            "; did you mean `everything_echo`?"
        );
        assert_eq!(did_you_mean("zebra", ["auth"]), "");
    }
}
