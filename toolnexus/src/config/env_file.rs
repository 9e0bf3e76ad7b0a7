//! The variables in an `envFile`.

use std::collections::HashMap;

use secrecy::SecretString;

/// Reads lines of `NAME=value`, with `export`, quotes and comments. An error names a line, never
/// its content.
pub(super) fn parse(text: &str) -> Result<HashMap<String, SecretString>, String> {
    let (mut variables, mut rest) = (HashMap::new(), text.trim_start());
    while !rest.is_empty() {
        let invalid = || {
            format!(
                "line {} is not `NAME=value`",
                text[..text.len() - rest.len()].matches('\n').count() + 1
            )
        };
        let (line, mut after) = rest.split_once('\n').unwrap_or((rest, ""));
        if !line.starts_with('#') {
            let (name, value) = line.split_once('=').ok_or_else(invalid)?;
            let value = match value
                .trim_start()
                .chars()
                .next()
                .filter(|first| matches!(first, '"' | '\''))
            {
                // A quoted value may run over several lines.
                Some(quote) => {
                    let (inner, tail) =
                        until(&rest[line.len() - value.trim_start().len() + 1..], quote)
                            .ok_or_else(invalid)?;
                    after = tail.split_once('\n').map_or("", |(_, after)| after);
                    inner
                }
                None => value
                    .split(" #")
                    .next()
                    .unwrap_or_default()
                    .trim()
                    .to_owned(),
            };
            let name = name.trim_start_matches("export ").trim();
            let is_name = !name.is_empty() && !name.contains(char::is_whitespace);
            variables.insert(
                is_name.then(|| name.to_owned()).ok_or_else(invalid)?,
                value.into(),
            );
        }
        rest = after.trim_start();
    }
    Ok(variables)
}

/// The text up to the closing `quote`, and what follows it.
fn until(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        match (chars.next()?, chars.clone().next()) {
            (c, _) if c == quote => return Some((value, chars.as_str())),
            ('\\', Some(escaped @ ('n' | '"' | '\\'))) if quote == '"' => {
                chars.next();
                value.push(if escaped == 'n' { '\n' } else { escaped });
            }
            (c, _) => value.push(c),
        }
    }
}
