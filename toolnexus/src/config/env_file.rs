//! Parses the file that a server's `envFile` names.

use std::collections::HashMap;

use secrecy::SecretString;

/// Parses lines of `NAME=value`, which may have `export`, quotes and comments.
///
/// An error gives the number of the line, but never its content, which may be a secret.
pub(super) fn parse(text: &str) -> Result<HashMap<String, SecretString>, String> {
    let mut variables = HashMap::new();
    let mut rest = text.trim_start();

    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = skip_line(rest).trim_start();
            continue;
        }
        let Some(assignment) = parse_assignment(rest) else {
            let consumed = &text[..text.len() - rest.len()];
            let line_number = consumed.matches('\n').count() + 1;
            return Err(format!("line {line_number} is not `NAME=value`"));
        };
        variables.insert(assignment.name.to_owned(), assignment.value.into());
        rest = assignment.rest.trim_start();
    }
    Ok(variables)
}

struct Assignment<'a> {
    name: &'a str,
    value: String,
    /// The lines after the assignment.
    rest: &'a str,
}

/// Parses the assignment at the start of `text`.
fn parse_assignment(text: &str) -> Option<Assignment<'_>> {
    let (line, next_lines) = text.split_once('\n').unwrap_or((text, ""));
    let (name, raw_value) = line.split_once('=')?;

    let name = name.trim_start_matches("export ").trim();
    if name.is_empty() || name.contains(char::is_whitespace) {
        return None;
    }

    let unpadded = raw_value.trim_start();
    if let Some(quote @ ('"' | '\'')) = unpadded.chars().next() {
        // A quoted value may span several lines, so it is read from `text` and not from `line`.
        let quote_offset = line.len() - unpadded.len();
        let (value, after_quote) = parse_quoted(&text[quote_offset + 1..], quote)?;
        let rest = skip_line(after_quote);
        return Some(Assignment { name, value, rest });
    }

    let (value, _comment) = raw_value.split_once(" #").unwrap_or((raw_value, ""));
    Some(Assignment {
        name,
        value: value.trim().to_owned(),
        rest: next_lines,
    })
}

/// Returns the value up to the closing `quote`, and the text after that. Escapes are decoded only
/// between double quotes.
fn parse_quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        let current = chars.next()?;
        if current == quote {
            return Some((value, chars.as_str()));
        }

        let may_start_escape = current == '\\' && quote == '"';
        match chars.clone().next() {
            Some(escaped @ ('n' | '"' | '\\')) if may_start_escape => {
                chars.next();
                value.push(if escaped == 'n' { '\n' } else { escaped });
            }
            _ => value.push(current),
        }
    }
}

/// The text after the first line break, which is empty if there is none.
fn skip_line(text: &str) -> &str {
    text.split_once('\n').map_or("", |(_, rest)| rest)
}
