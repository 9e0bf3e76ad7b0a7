//! Finds the variables in a text.

/// How deeply variables may nest, as in `${A:-${B:-${C}}}`. Expanding them recurses.
const MAX_NESTING: usize = 8;

/// A text, split around one variable.
pub(super) struct Split<'a> {
    pub(super) before: &'a str,
    /// The text between the variable's braces.
    pub(super) body: &'a str,
    pub(super) after: &'a str,
}

/// Splits `text` around its first `${…}`, `{env:…}` or `{file:…}`.
///
/// Returns `None` if there is none, or if the first is not closed or nests too deeply.
pub(super) fn split_at_variable(text: &str) -> Option<Split<'_>> {
    let open = find_opening_brace(text)?;
    let close = open + find_closing_brace(&text[open..])?;
    let before = &text[..open];
    Some(Split {
        before: before.strip_suffix('$').unwrap_or(before),
        body: &text[open + 1..close],
        after: &text[close + 1..],
    })
}

/// Whether `template` has a variable in any of its forms.
#[cfg(feature = "config")]
pub(crate) fn has_variable(template: &str) -> bool {
    split_at_variable(template).is_some() || template.strip_prefix('$').is_some_and(is_identifier)
}

/// The position of the first `{` that opens a variable.
fn find_opening_brace(text: &str) -> Option<usize> {
    for (position, _) in text.match_indices('{') {
        let (before, rest) = text.split_at(position);
        if before.ends_with('$') || rest.starts_with("{env:") || rest.starts_with("{file:") {
            return Some(position);
        }
    }
    None
}

/// The position of the `}` that matches the `{` with which `text` starts.
fn find_closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (position, brace) in text.match_indices(['{', '}']) {
        depth = if brace == "{" { depth + 1 } else { depth - 1 };
        if depth == 0 {
            return Some(position);
        }
        if depth > MAX_NESTING {
            break;
        }
    }
    None
}

/// The names of the environment variables that `template` may read.
pub(crate) fn names_in(template: &str) -> Vec<String> {
    let mut names = Vec::from_iter(
        template
            .strip_prefix('$')
            .filter(|it| is_identifier(it))
            .map(Into::into),
    );
    let mut rest = template;
    while let Some(split) = split_at_variable(rest) {
        let body = split.body.trim_start_matches("env:");
        let (name, default) = body.split_once(":-").unwrap_or((body, ""));
        if let Some(id) = body.strip_prefix("input:") {
            names.extend([id.to_owned(), input_variable(id)]);
        } else if is_identifier(name) {
            names.push(name.to_owned());
            names.extend(names_in(default));
        }
        rest = split.after;
    }
    names
}

/// The variable from which `${input:id}` is taken, unless there is one called `id`.
pub(super) fn input_variable(id: &str) -> String {
    id.replace(|character: char| !character.is_ascii_alphanumeric(), "_")
        .to_uppercase()
}

/// Whether `text` holds a variable in a form that only a shell expands: `$NAME` within other text,
/// `$env:NAME` or `%NAME%`.
#[cfg(feature = "config")]
pub(crate) fn has_shell_variable(text: &str) -> bool {
    has_dollar_variable(text) || has_percent_variable(text)
}

#[cfg(feature = "config")]
fn has_dollar_variable(text: &str) -> bool {
    // A `$NAME` that is the whole text is expanded without a shell.
    if text.strip_prefix('$').is_some_and(is_identifier) {
        return false;
    }
    text.contains("$env:")
        || text.split('$').skip(1).any(|after_dollar| {
            let end = after_dollar.find(|character| !is_identifier_char(character));
            looks_like_variable_name(&after_dollar[..end.unwrap_or(after_dollar.len())])
        })
}

#[cfg(feature = "config")]
fn has_percent_variable(text: &str) -> bool {
    // The first piece and the last are not between two percent signs.
    let mut pieces = text.split('%');
    pieces.next();
    pieces.next_back();

    pieces.any(|piece| {
        let is_percent_encoding = piece.bytes().take(2).all(|byte| byte.is_ascii_hexdigit());
        !is_percent_encoding && looks_like_variable_name(piece)
    })
}

/// Whether `word` is an upper-case identifier that is long enough not to be one by chance.
#[cfg(feature = "config")]
fn looks_like_variable_name(word: &str) -> bool {
    const MIN_LENGTH: usize = 3;
    word.len() >= MIN_LENGTH && is_identifier(word) && !word.contains(char::is_lowercase)
}

/// Whether `name` matches `[A-Za-z_][A-Za-z0-9_]*`.
pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(is_identifier_char)
}

fn is_identifier_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
