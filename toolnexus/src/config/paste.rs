//! Undoes what copying from a page, a README or a shell does to a file. Lines keep their numbers.

/// Gives the text with one kind of damage undone, if it has any.
type Repair = fn(&str) -> Option<String>;

/// Tried in turn while the file does not parse, each with what its user is told.
pub(super) const REPAIRS: [(Repair, &str); 6] = [
    (
        unfence,
        "it stands in a Markdown code fence; remove the lines with ``` and any words around them",
    ),
    (
        unquote,
        "it stands between single quotes, as `echo` on Windows leaves them; remove those",
    ),
    (
        decode_entities,
        "it has `&quot;` for its quotes; copy it again from the page as shown",
    ),
    (
        plain_spaces,
        "it has no-break or invisible spaces; replace them with plain ones",
    ),
    (
        straighten_quotes,
        "it has curly quotes; replace them with straight ones",
    ),
    (embrace, "it lacks its outer braces; add `{` and `}`"),
];

fn unfence(text: &str) -> Option<String> {
    let fences: Vec<_> = text
        .lines()
        .enumerate()
        .filter(|(_, line)| line.trim_start().starts_with("```"))
        .map(|(at, _)| at)
        .take(3)
        .collect();
    let inside = match fences[..] {
        [open, close] => open + 1..close,
        [open] if text.trim_start().starts_with("```") => open + 1..usize::MAX,
        [close] => 0..close,
        _ => return None,
    };
    Some(
        text.lines()
            .enumerate()
            .map(|(at, line)| if inside.contains(&at) { line } else { "" })
            .collect::<Vec<_>>()
            .join("\n"),
    )
}

fn unquote(text: &str) -> Option<String> {
    text.trim_end()
        .strip_prefix("'{")?
        .strip_suffix("}'")
        .map(|inner| format!(" {{{inner}}}"))
}

fn decode_entities(text: &str) -> Option<String> {
    const ENTITIES: [(&str, &str); 6] = [
        ("&quot;", "\""),
        ("&#39;", "'"),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&nbsp;", " "),
        ("&amp;", "&"),
    ];
    (text.contains("&quot;") && !text.contains('"')).then(|| {
        ENTITIES
            .iter()
            .fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    })
}

pub(super) fn is_invisible(c: char) -> bool {
    matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}' | '\u{ad}')
}

fn plain_spaces(text: &str) -> Option<String> {
    let is_odd = |c: char| is_invisible(c) || c.is_whitespace() && !c.is_ascii();
    map_outside_strings(text, |c| if is_odd(c) { ' ' } else { c })
}

fn straighten_quotes(text: &str) -> Option<String> {
    let is_curly = |c| matches!(c, '“' | '”' | '„' | '‟' | '″');
    // An editor that curls quotes as they are typed leaves strings with one of each kind.
    text.contains(is_curly)
        .then(|| text.replace(is_curly, "\""))
}

/// The text with `change` applied outside its strings, if that changes anything.
fn map_outside_strings(text: &str, change: impl Fn(char) -> char) -> Option<String> {
    let (mut in_string, mut escaped) = (false, false);
    let mapped = text.chars().map(|c| {
        match c {
            '\n' => (in_string, escaped) = (false, false),
            _ if escaped => escaped = false,
            '\\' => escaped = in_string,
            '"' => in_string = !in_string,
            _ => {}
        }
        if in_string { c } else { change(c) }
    });
    Some(mapped.collect()).filter(|mapped| mapped != text)
}

fn embrace(text: &str) -> Option<String> {
    let first = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with("//"))?;
    (first.starts_with('"') && first.contains(':')).then(|| format!("{{{text}\n}}"))
}
