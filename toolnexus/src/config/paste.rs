//! Repairs the damage that copying from a web page, a README or a shell does to a config file.
//!
//! No repair changes the number of a line, so that messages still point into the user's own file.

/// The fix for one kind of damage.
pub(super) struct Repair {
    /// Returns the repaired text, or `None` if the text does not have this damage.
    pub(super) apply: fn(&str) -> Option<String>,
    /// What the user is told if the repair was needed.
    pub(super) warning: &'static str,
}

/// The repairs, which are applied in this order until the file parses.
pub(super) const REPAIRS: [Repair; 6] = [
    Repair {
        apply: remove_code_fence,
        warning: "it stands in a Markdown code fence; \
                  remove the lines with ``` and any words around them",
    },
    Repair {
        apply: remove_outer_quotes,
        warning: "it stands between single quotes, as `echo` on Windows leaves them; remove those",
    },
    Repair {
        apply: decode_html_entities,
        warning: "it has `&quot;` for its quotes; copy it again from the page as shown",
    },
    Repair {
        apply: replace_unusual_spaces,
        warning: "it has no-break or invisible spaces; replace them with plain ones",
    },
    Repair {
        apply: straighten_quotes,
        warning: "it has curly quotes; replace them with straight ones",
    },
    Repair {
        apply: add_outer_braces,
        warning: "it lacks its outer braces; add `{` and `}`",
    },
];

/// Blanks every line that is not inside the code fence. Either of the two fences may be missing.
fn remove_code_fence(text: &str) -> Option<String> {
    let mut fences = text
        .lines()
        .enumerate()
        .filter(|(_, line)| line.trim_start().starts_with("```"))
        .map(|(number, _)| number);
    let first = fences.next()?;
    let second = fences.next();
    if fences.next().is_some() {
        return None;
    }

    let inside = match second {
        Some(second) => first + 1..second,
        None if text.trim_start().starts_with("```") => first + 1..usize::MAX,
        None => 0..first,
    };
    let lines: Vec<_> = text
        .lines()
        .enumerate()
        .map(|(number, line)| if inside.contains(&number) { line } else { "" })
        .collect();
    Some(lines.join("\n"))
}

fn remove_outer_quotes(text: &str) -> Option<String> {
    let inner = text.trim_end().strip_prefix("'{")?.strip_suffix("}'")?;
    // A space takes the place of the first quote, so that columns keep their numbers.
    Some(format!(" {{{inner}}}"))
}

fn decode_html_entities(text: &str) -> Option<String> {
    // `&amp;` comes last, so that nothing is decoded twice.
    const ENTITIES: [(&str, &str); 6] = [
        ("&quot;", "\""),
        ("&#39;", "'"),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&nbsp;", " "),
        ("&amp;", "&"),
    ];

    if !text.contains("&quot;") || text.contains('"') {
        return None;
    }
    let mut decoded = text.to_owned();
    for (entity, character) in ENTITIES {
        decoded = decoded.replace(entity, character);
    }
    Some(decoded)
}

/// Whether `c` is a zero-width character, a mark of text direction or a soft hyphen.
pub(super) fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}' | '\u{ad}'
    )
}

/// Replaces invisible characters and non-ASCII spaces with plain spaces, except inside strings.
fn replace_unusual_spaces(text: &str) -> Option<String> {
    let mut repaired = String::with_capacity(text.len());
    let mut is_in_string = false;
    let mut is_escaped = false;

    for c in text.chars() {
        match c {
            '\n' => {
                is_in_string = false;
                is_escaped = false;
            }
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = is_in_string,
            '"' => is_in_string = !is_in_string,
            _ => {}
        }
        let is_unusual = is_invisible(c) || (c.is_whitespace() && !c.is_ascii());
        repaired.push(if is_unusual && !is_in_string { ' ' } else { c });
    }

    (repaired != text).then_some(repaired)
}

/// Replaces every curly quote, even one that seems to be inside a string. An editor that curls
/// quotes as they are typed leaves strings with one straight and one curly quote.
fn straighten_quotes(text: &str) -> Option<String> {
    let is_curly = |c| matches!(c, '“' | '”' | '„' | '‟' | '″');
    text.contains(is_curly)
        .then(|| text.replace(is_curly, "\""))
}

fn add_outer_braces(text: &str) -> Option<String> {
    let first_line = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with("//"))?;
    let starts_with_key = first_line.starts_with('"') && first_line.contains(':');
    starts_with_key.then(|| format!("{{{text}\n}}"))
}
