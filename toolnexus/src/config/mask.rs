//! Hides secrets in a line of a config file.

use super::tree::plain;

/// The keys whose values are never secret. Of a command only the first word is shown.
const HARMLESS: [&str; 10] = [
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

/// A line with its keys and punctuation, and `***` for each value that might be a secret.
///
/// The line may be broken, so its quotes prove nothing: a word is shown only for a positive reason.
pub(super) fn mask(line: &str) -> String {
    let is_mark = |c: char| c.is_whitespace() || "\"'{}[],:=".contains(c);
    let (mut masked, mut rest, mut is_harmless) = (String::new(), line, false);
    let is_table = line.starts_with('[')
        && line.ends_with(']')
        && line[1..].starts_with(char::is_alphabetic)
        && !line.contains(',');
    while let Some(start) = rest.find(|c| !is_mark(c)) {
        let (marks, tail) = rest.split_at(start);
        let (word, after) = tail.split_at(tail.find(is_mark).unwrap_or(tail.len()));
        let is_first = rest.len() == line.len();
        let is_quoted_key = marks.ends_with(['"', '\''])
            && after
                .strip_prefix(['"', '\''])
                .is_some_and(|after| after.trim_start().starts_with([':', '=']));
        let is_bare_key =
            is_first && marks.is_empty() && (after.starts_with(": ") || after.starts_with(" ="));
        let is_literal = matches!(
            word.to_lowercase().as_str(),
            "true" | "false" | "null" | "none" | "..." | "//" | "#"
        );
        let is_key =
            (is_quoted_key || is_bare_key) && crate::support::vars::name_only(word) == word;
        let is_shown = is_key || is_literal || is_table || is_harmless && !after.starts_with('=');
        is_harmless = is_key && HARMLESS.contains(&plain(word).as_str());
        // The words of one value make one mask.
        if is_shown || !masked.ends_with("***") || marks.contains(['"', '\'', ',']) {
            masked.extend([marks, if is_shown { word } else { "***" }]);
        }
        rest = after;
    }
    // The brace that ends a variable belongs to its mask.
    (masked + rest)
        .replace("***}\"", "***\"")
        .replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::mask;

    #[test]
    fn keys_stay_and_values_go_even_where_the_quotes_are_broken() {
        for (line, expected) in [
            (
                r#""files": {"command": "demo --key hunter2", "args": ["hunter2"]}"#,
                r#""files": {"command": "demo ***", "args": ["***"]}"#,
            ),
            (
                r#""Authorization": "Bearer hunter2"#,
                r#""Authorization": "***"#,
            ),
            (
                r#""PIN": hunter2", "on": true"#,
                r#""PIN": ***", "on": true"#,
            ),
            (
                r#""url": "https://me:hunter2@host/?k=hunter2","#,
                r#""url": "***","#,
            ),
            (r#"bearer_token = 'hunter2'"#, r#"bearer_token = '***'"#),
            ("[mcp_servers.files]", "[mcp_servers.files]"),
        ] {
            assert_eq!(mask(line), expected);
        }
    }
}
