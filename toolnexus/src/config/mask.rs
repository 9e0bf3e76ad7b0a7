//! Hides secrets in a line of a config file, so that a message can quote the line.

use super::tree::normalize;
use crate::support::vars::redact_name;

const MASK: &str = "***";
const QUOTES: [char; 2] = ['"', '\''];

/// The keys whose values are never secret. Only the first word of the value is shown, because the
/// arguments of a command may be secret.
const HARMLESS_KEYS: [&str; 10] = [
    "command",
    "type",
    "transport",
    "transporttype",
    "timeout",
    "enabled",
    "disabled",
    "style",
    "model",
    "name",
];

/// Keeps the keys and the punctuation of `line`, and writes `***` for each value that might be a
/// secret.
///
/// The line may be malformed, so its quotes cannot be trusted to tell keys from values. Every word
/// is therefore masked unless there is a reason to show it.
pub(super) fn mask(line: &str) -> String {
    let is_table_header = is_toml_table_header(line);
    let mut masked = String::new();
    let mut rest = line;
    let mut follows_harmless_key = false;

    while let Some(word_start) = rest.find(|c| !is_punctuation(c)) {
        let (punctuation, tail) = rest.split_at(word_start);
        let (word, after) = tail.split_at(tail.find(is_punctuation).unwrap_or(tail.len()));

        let starts_line = tail.len() == line.len();
        let is_bare_key = starts_line && (after.starts_with(": ") || after.starts_with(" ="));
        // A secret that was pasted in place of a key is not shown either.
        let is_key =
            (is_bare_key || is_quoted_key(punctuation, after)) && redact_name(word) == word;
        let is_harmless_value = follows_harmless_key && !after.starts_with('=');
        follows_harmless_key = is_key && HARMLESS_KEYS.contains(&normalize(word).as_str());

        // The words of one value share one mask.
        let continues_value = masked.ends_with(MASK) && !punctuation.contains(['"', '\'', ',']);
        if is_key || is_harmless_value || is_table_header || is_literal(word) {
            masked.extend([punctuation, word]);
        } else if !continues_value {
            masked.extend([punctuation, MASK]);
        }
        rest = after;
    }
    masked.push_str(rest);

    // The brace that closes a variable such as `${KEY}` belongs to its mask.
    masked
        .replace("***}\"", "***\"")
        .replace(char::is_control, " ")
}

fn is_punctuation(c: char) -> bool {
    c.is_whitespace() || "\"'{}[],:=".contains(c)
}

fn is_toml_table_header(line: &str) -> bool {
    line.starts_with('[')
        && line.ends_with(']')
        && line[1..].starts_with(char::is_alphabetic)
        && !line.contains(',')
}

/// Whether the word between `before` and `after` is in quotes and is followed by `:` or `=`.
fn is_quoted_key(before: &str, after: &str) -> bool {
    before.ends_with(QUOTES)
        && after
            .strip_prefix(QUOTES)
            .is_some_and(|after| after.trim_start().starts_with([':', '=']))
}

/// Whether `word` is a keyword, an ellipsis or the start of a comment.
fn is_literal(word: &str) -> bool {
    matches!(
        word.to_lowercase().as_str(),
        "true" | "false" | "null" | "none" | "..." | "//" | "#"
    )
}

#[cfg(test)]
mod tests {
    use super::mask;

    #[test]
    fn a_command_shows_its_program_but_not_its_arguments() {
        assert_eq!(
            mask(r#""files": {"command": "demo --key hunter2", "args": ["hunter2"]}"#),
            r#""files": {"command": "demo ***", "args": ["***"]}"#
        );
    }

    #[test]
    fn a_value_with_no_closing_quote_is_masked() {
        assert_eq!(
            mask(r#""Authorization": "Bearer hunter2"#),
            r#""Authorization": "***"#
        );
    }

    #[test]
    fn a_value_with_no_opening_quote_is_masked() {
        assert_eq!(
            mask(r#""PIN": hunter2", "on": true"#),
            r#""PIN": ***", "on": true"#
        );
    }

    #[test]
    fn a_url_is_masked_as_a_whole() {
        assert_eq!(
            mask(r#""url": "https://me:hunter2@host/?k=hunter2","#),
            r#""url": "***","#
        );
    }

    #[test]
    fn a_toml_key_is_shown_without_its_value() {
        assert_eq!(mask("bearer_token = 'hunter2'"), "bearer_token = '***'");
    }

    #[test]
    fn a_toml_table_header_is_shown() {
        assert_eq!(mask("[mcp_servers.files]"), "[mcp_servers.files]");
    }
}
