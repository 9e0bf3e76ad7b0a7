//! Finds where the front matter ends and the instructions start.

const EXPECTED_FORMAT: &str =
    "start the file with a line `---`, then `name: …` and `description: …`, then another `---`";

/// Removes what copying from a web page or a README adds around a file: leading comments and blank
/// lines, a code fence, and an indent.
pub(super) fn strip_paste_artifacts(text: &str) -> String {
    let mut lines: Vec<_> = strip_leading_comments(text)
        .lines()
        .skip_while(|line| trim_invisible(line).is_empty())
        .collect();
    strip_code_fence(&mut lines);

    let first = lines.first().copied().unwrap_or_default();
    let indent = &first[..first.len() - first.trim_start().len()];
    for line in &mut lines {
        *line = line.strip_prefix(indent).unwrap_or(line);
    }
    lines.join("\n")
}

fn strip_leading_comments(mut text: &str) -> &str {
    while let Some(comment) = text.trim_start().strip_prefix("<!--")
        && let Some((_, rest)) = comment.split_once("-->")
    {
        text = rest;
    }
    text
}

/// Removes a Markdown code fence that opens on the first line, and its closing line if it has one.
fn strip_code_fence(lines: &mut Vec<&str>) {
    let is_code_fence = |line: &str| trim_invisible(line).starts_with("```");
    if !lines.first().is_some_and(|line| is_code_fence(line)) {
        return;
    }
    lines.remove(0);

    if let Some(last) = lines
        .iter()
        .rposition(|line| !trim_invisible(line).is_empty())
        && is_code_fence(lines[last])
    {
        lines.truncate(last);
    }
}

/// Trims whitespace, zero-width spaces and byte order marks.
fn trim_invisible(line: &str) -> &str {
    line.trim_matches(|character: char| {
        character.is_whitespace() || matches!(character, '\u{200b}' | '\u{feff}')
    })
}

/// Splits a file into its front matter and its instructions.
pub(super) fn split<'a>(
    text: &'a str,
    warnings: &mut Vec<String>,
) -> Result<(&'a str, &'a str), String> {
    let (first_line, rest) = text.split_once('\n').unwrap_or((text, ""));
    if !is_delimiter(first_line) {
        let cause = why_no_front_matter(first_line);
        return Err(format!("line 1: {cause}; {EXPECTED_FORMAT}"));
    }

    let (header, body) = split_at_closing_delimiter(rest).ok_or(
        "line 1: its front matter is never closed; add a line `---` before the instructions",
    )?;

    if let Some(heading_start) = instructions_start_within(header) {
        warnings.push(
            "its front matter is not closed before its first heading; add a line `---` there"
                .to_owned(),
        );
        return Ok(rest.split_at(heading_start));
    }
    Ok((header, body))
}

/// Whether a line is `---`, or the dash that a word processor turns those hyphens into.
fn is_delimiter(line: &str) -> bool {
    let line = trim_invisible(line);
    let is_hyphens = line.starts_with("---") && line.bytes().all(|byte| byte == b'-');
    is_hyphens || matches!(line, "—" | "–-" | "—-")
}

fn why_no_front_matter(first_line: &str) -> &'static str {
    match trim_invisible(first_line) {
        "" => "it is empty",
        "+++" => "its front matter is TOML",
        line if line.starts_with('<') => "it has no front matter, and may be a web page",
        line if line.starts_with("name:") => "its front matter lacks the first `---`",
        _ => "it has no front matter",
    }
}

/// Returns the text before and after the line that closes the front matter.
fn split_at_closing_delimiter(text: &str) -> Option<(&str, &str)> {
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        // An indented `---` is a part of a multi-line value.
        let is_indented = line.starts_with([' ', '\t']);
        if !is_indented && (is_delimiter(line) || line.trim_end() == "...") {
            return Some((&text[..offset], &text[offset + line.len()..]));
        }
        offset += line.len();
    }
    None
}

/// Returns the offset of a Markdown heading in `header` that is followed by prose.
///
/// Such a heading means that the author forgot the closing `---`, and that the line which was taken
/// for it is a horizontal rule further down in the instructions.
fn instructions_start_within(header: &str) -> Option<usize> {
    let start = header.find("\n\n# ").or_else(|| header.find("\n\n## "))?;
    if header[start..].lines().any(is_prose) {
        Some(start)
    } else {
        None
    }
}

/// Whether a line starts with a word that is not a YAML key.
fn is_prose(line: &str) -> bool {
    let first_word = line.split(' ').next().unwrap_or_default();
    line.starts_with(char::is_alphabetic) && !first_word.contains(':')
}
