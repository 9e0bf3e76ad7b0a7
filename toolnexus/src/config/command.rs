//! A server's command line, from each way of writing one.

use std::path::Path;

use super::entry::Entry;
use super::tree::Node;

/// The program and its arguments. Empty if the entry has no command.
pub(super) fn read(entry: &mut Entry<'_, '_, '_>) -> Vec<String> {
    let mut words = Vec::new();
    if let Some(member) = entry.take(&["command", "path", "cmd"]) {
        words = entry.list(member);
        match &mut words[..] {
            [only] if is_command_line(only.trim()) => {
                words = split(entry, member.at, "command", &words[0])
            }
            [program, ..] => *program = program.trim().trim_matches('"').to_owned(),
            [] => {}
        }
    }
    let arguments = entry
        .take(&["args", "arguments"])
        .map(|member| match &member.node {
            Node::Text(line) => {
                let line = entry.checked(member.at, line);
                split(entry, member.at, "args", &line)
            }
            _ => entry.list(member),
        });
    if words.first().is_none_or(String::is_empty) {
        Vec::new()
    } else {
        [words, arguments.unwrap_or_default()].concat()
    }
}

/// Whether `text` has arguments in it, and is not just a path with a space.
fn is_command_line(text: &str) -> bool {
    let words = words(text).unwrap_or_default();
    let [first, rest @ ..] = &words[..] else {
        return false;
    };
    let is_program = text.starts_with(['"', '\''])
        || !first.contains(['/', '\\', '$'])
        || Path::new(first).is_file();
    let has_option = rest
        .iter()
        .any(|word| word.len() > 1 && word.starts_with('-'));
    !rest.is_empty() && !Path::new(text).exists() && (is_program || has_option)
}

fn split(entry: &mut Entry<'_, '_, '_>, at: usize, key: &str, line: &str) -> Vec<String> {
    let Some(words) = words(line) else {
        entry.fail(
            at,
            format_args!(
                "`{key}` has a quote that is never closed; give each argument as an item of `args`"
            ),
        );
        return Vec::new();
    };
    let is_assignment = |word: &String| {
        key == "command"
            && word
                .split_once('=')
                .is_some_and(|(name, _)| crate::support::vars::is_identifier(name))
    };
    if words
        .iter()
        .any(|word| matches!(word.as_str(), "&&" | "||" | "|" | ";" | ">" | "<" | "2>&1"))
    {
        entry.fail(
            at,
            format_args!(r#"`{key}` needs a shell, and none is used; write `"command": "sh", "args": ["-c", "…"]`"#),
        );
    } else if words.first().is_some_and(is_assignment) {
        entry.fail(
            at,
            "`command` starts by setting a variable, as only a shell can; move that to `env`",
        );
    } else if words.len() > 1 {
        entry.warn(
            at,
            format_args!(
                "`{key}` is split into {} words; give each argument as an item of `args`",
                words.len()
            ),
        );
    }
    words
}

/// Splits at spaces outside quotes and variables. A backslash stays, since it is more often part of
/// a Windows path.
fn words(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote, mut depth) = (Vec::new(), None::<String>, None, 0usize);
    for c in line.chars() {
        match c {
            _ if quote == Some(c) => quote = None,
            '"' | '\'' if quote.is_none() && depth == 0 => {
                (quote, _) = (Some(c), word.get_or_insert_default())
            }
            _ if c.is_whitespace() && quote.is_none() && depth == 0 => words.extend(word.take()),
            _ => {
                depth = if c == '{' {
                    depth + 1
                } else {
                    depth.saturating_sub(usize::from(c == '}'))
                };
                word.get_or_insert_default().push(c);
            }
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
