//! Reads a server's command line, which may be a list, one string, or `command` with `args`.

use std::path::Path;

use super::entry::Entry;
use super::tree::Node;
use crate::support::vars::is_identifier;

/// Words that only a shell understands. No shell is used to start a server.
const SHELL_OPERATORS: [&str; 7] = ["&&", "||", "|", ";", ">", "<", "2>&1"];

/// Returns the program followed by its arguments, or nothing if the entry has no command.
pub(super) fn read(entry: &mut Entry<'_, '_, '_>) -> Vec<String> {
    let mut words = read_command(entry);
    let arguments = read_arguments(entry);

    if words.first().is_none_or(String::is_empty) {
        return Vec::new();
    }
    words.extend(arguments);
    words
}

fn read_command(entry: &mut Entry<'_, '_, '_>) -> Vec<String> {
    let Some(member) = entry.take(&["command", "path", "cmd"]) else {
        return Vec::new();
    };

    let mut words = entry.list(member);
    if let [line] = &words[..]
        && is_command_line(line.trim())
    {
        return split_and_report(entry, member.offset, "command", line);
    }
    if let Some(program) = words.first_mut() {
        *program = program.trim().trim_matches('"').to_owned();
    }
    words
}

fn read_arguments(entry: &mut Entry<'_, '_, '_>) -> Vec<String> {
    let Some(member) = entry.take(&["args", "arguments"]) else {
        return Vec::new();
    };

    if let Node::Text(line) = &member.node {
        entry.check_value(member.offset, line);
        split_and_report(entry, member.offset, "args", line)
    } else {
        entry.list(member)
    }
}

/// Whether `text` is a program with arguments, rather than a path that has a space in it.
fn is_command_line(text: &str) -> bool {
    let words = split_words(text).unwrap_or_default();
    let [first, rest @ ..] = &words[..] else {
        return false;
    };

    let starts_with_program = text.starts_with(['"', '\''])
        || !first.contains(['/', '\\', '$'])
        || Path::new(first).is_file();
    let has_option = rest
        .iter()
        .any(|word| word.len() > 1 && word.starts_with('-'));
    !rest.is_empty() && !Path::new(text).exists() && (starts_with_program || has_option)
}

/// Splits `line`, which is the value of `key`, into words. A line that needs a shell makes the
/// entry fail, and any other line with several words gets a warning.
fn split_and_report(
    entry: &mut Entry<'_, '_, '_>,
    offset: usize,
    key: &str,
    line: &str,
) -> Vec<String> {
    let Some(words) = split_words(line) else {
        entry.fail(
            offset,
            format_args!(
                "`{key}` has a quote that is never closed; give each argument as an item of `args`"
            ),
        );
        return Vec::new();
    };

    if words
        .iter()
        .any(|word| SHELL_OPERATORS.contains(&word.as_str()))
    {
        entry.fail(
            offset,
            format_args!(
                "`{key}` needs a shell, and none is used; \
                 write `\"command\": \"sh\", \"args\": [\"-c\", \"…\"]`"
            ),
        );
    } else if key == "command" && words.first().is_some_and(|word| is_assignment(word)) {
        entry.fail(
            offset,
            "`command` starts by setting a variable, as only a shell can; move that to `env`",
        );
    } else if words.len() > 1 {
        entry.warn(
            offset,
            format_args!(
                "`{key}` is split into {} words; give each argument as an item of `args`",
                words.len()
            ),
        );
    }
    words
}

/// Whether `word` has the form `NAME=value`.
fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| is_identifier(name))
}

/// Splits `line` at whitespace outside quotes and outside the braces of variables. Returns `None`
/// if a quote is never closed.
///
/// A backslash escapes nothing, because it is more often part of a Windows path.
fn split_words(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    // This is `None` between words. An empty pair of quotes makes a word that is empty.
    let mut word: Option<String> = None;
    let mut open_quote = None;
    let mut brace_depth = 0usize;

    for c in line.chars() {
        let is_enclosed = open_quote.is_some() || brace_depth > 0;
        if open_quote == Some(c) {
            open_quote = None;
        } else if !is_enclosed && matches!(c, '"' | '\'') {
            open_quote = Some(c);
            word.get_or_insert_default();
        } else if !is_enclosed && c.is_whitespace() {
            words.extend(word.take());
        } else {
            match c {
                '{' => brace_depth += 1,
                '}' => brace_depth = brace_depth.saturating_sub(1),
                _ => {}
            }
            word.get_or_insert_default().push(c);
        }
    }

    if open_quote.is_some() {
        return None;
    }
    words.extend(word);
    Some(words)
}
