//! Finds where the front matter ends and the instructions start.

const FORM: &str =
    "start the file with a line `---`, then `name: …` and `description: …`, then another `---`";

/// Removes what copying from a page or a README adds: blank lines, a comment, a code fence, an
/// indent.
pub(super) fn unwrap(text: &str) -> String {
    let mut text = text;
    while let Some((_, rest)) = text
        .trim_start()
        .strip_prefix("<!--")
        .and_then(|comment| comment.split_once("-->"))
    {
        text = rest;
    }
    let mut lines: Vec<_> = text
        .lines()
        .skip_while(|line| trim(line).is_empty())
        .collect();
    if lines
        .first()
        .is_some_and(|line| trim(line).starts_with("```"))
    {
        lines.remove(0);
        if let Some(last) = lines
            .iter()
            .rposition(|line| !trim(line).is_empty())
            .filter(|at| trim(lines[*at]).starts_with("```"))
        {
            lines.truncate(last);
        }
    }
    let first = lines.first().copied().unwrap_or_default();
    let indent = &first[..first.len() - first.trim_start().len()];
    lines
        .iter()
        .map(|line| line.strip_prefix(indent).unwrap_or(line))
        .collect::<Vec<_>>()
        .join("\n")
}

fn trim(line: &str) -> &str {
    line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'))
}

/// The front matter and the instructions.
pub(super) fn split(text: &str) -> Result<(&str, &str), String> {
    // A word processor turns three hyphens into a dash.
    let is_fence = |line: &str| {
        matches!(trim(line), "—" | "–-" | "—-")
            || (trim(line).len() >= 3 && trim(line).bytes().all(|b| b == b'-'))
    };
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    if !is_fence(first) {
        let cause = match trim(first) {
            "" => "it is empty",
            "+++" => "its front matter is TOML",
            line if line.starts_with('<') => "it has no front matter, and may be a web page",
            line if line.starts_with("name:") => "its front matter lacks the first `---`",
            _ => "it has no front matter",
        };
        return Err(format!("line 1: {cause}; {FORM}"));
    }
    let mut end = 0;
    for line in rest.split_inclusive('\n') {
        // An indented rule belongs to a block of text.
        if !line.starts_with([' ', '\t']) && (is_fence(line) || line.trim_end() == "...") {
            return Ok((&rest[..end], &rest[end + line.len()..]));
        }
        end += line.len();
    }
    Err("line 1: its front matter is never closed; add a line `---` before the instructions".into())
}

/// Where the instructions start, if what seemed to close the front matter is a rule further down in
/// them.
pub(super) fn swallowed_heading(header: &str) -> Option<usize> {
    let start = header.find("\n\n# ").or_else(|| header.find("\n\n## "))?;
    let is_prose = |line: &str| {
        line.starts_with(char::is_alphabetic)
            && !line
                .split(' ')
                .next()
                .is_some_and(|word| word.contains(':'))
    };
    header[start..].lines().any(is_prose).then_some(start)
}
