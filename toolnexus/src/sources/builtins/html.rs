//! Renders a web page as text or Markdown.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::tool::{Content, ToolError};

/// A page is truncated after this many tags. The time to parse it grows with the square of its
/// nesting, and only the number of tags bounds that.
const MAX_TAGS: usize = 50_000;

/// A page is truncated after this many lines.
const MAX_LINES: usize = 100_000;

/// A page is refused if it nests indenting elements deeper than this. Each of them indents every
/// line within it, so the text could otherwise be thousands of times the size of the page.
const MAX_INDENTS: usize = 24;

const INDENTING_ELEMENTS: [&str; 11] = [
    "blockquote",
    "ul",
    "ol",
    "dd",
    "table",
    "h1",
    "h2",
    "h3",
    "h4",
    "h5",
    "h6",
];

/// The column at which the text is wrapped.
const WIDTH: usize = 200;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    Text,
    Markdown,
    Html,
}

/// How deeply the elements that indent their content are nested.
fn indent_depth(page: &html2text::RcDom) -> usize {
    let mut deepest = 0;
    let mut stack = vec![(page.document.clone(), 0)];
    while let Some((node, parent_depth)) = stack.pop() {
        let is_indenting = match &node.data {
            html2text::Element { name, .. } => INDENTING_ELEMENTS.contains(&&*name.local),
            _ => false,
        };
        let depth = parent_depth + usize::from(is_indenting);
        deepest = deepest.max(depth);
        for child in node.children.borrow().iter() {
            stack.push((child.clone(), depth));
        }
    }
    deepest
}

/// The offset at which a page exceeds the limit of tags or of lines, if it does.
fn truncation_offset(html: &[u8]) -> Option<usize> {
    let mut tags = 0;
    let mut lines = 0;
    for (offset, byte) in html.iter().enumerate() {
        match byte {
            b'<' => tags += 1,
            b'\n' => lines += 1,
            _ => {}
        }
        if tags > MAX_TAGS || lines > MAX_LINES {
            return Some(offset);
        }
    }
    None
}

/// Renders a page as Markdown if that is the format, and otherwise as plain text.
pub(super) fn render(html: &[u8], format: Format) -> Result<Content, ToolError> {
    let truncated_at = truncation_offset(html);
    let html = &html[..truncated_at.unwrap_or(html.len())];
    if indent_depth(&html2text::config::plain().parse_html(html)?) > MAX_INDENTS {
        let message = format!(
            "the page nests lists, quotes and tables over {MAX_INDENTS} deep; \
             ask for the format `html`"
        );
        return Err(message.into());
    }

    let rendered = match format {
        Format::Markdown => html2text::config::plain()
            .allow_width_overflow()
            .no_table_borders()
            .string_from_read(html, WIDTH),
        _ => html2text::config::with_decorator(html2text::render::TrivialDecorator::new())
            .allow_width_overflow()
            .raw_mode(true)
            .string_from_read(html, WIDTH),
    };
    let mut text = rendered?;
    if truncated_at.is_some() {
        text.push_str("[The rest of this long page is left out.]");
    }
    Ok(text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render_nested_quotes(depth: usize) -> Result<Content, ToolError> {
        let page = format!("{}<pre>{}", "<blockquote>".repeat(depth), "x\n".repeat(100));
        render(page.as_bytes(), Format::Markdown)
    }

    #[test]
    fn quotes_nested_past_the_limit_are_refused() {
        let error = render_nested_quotes(25).unwrap_err();
        assert!(error.message().contains("over 24 deep"));
    }

    #[test]
    fn quotes_nested_up_to_the_limit_are_rendered() {
        let content = render_nested_quotes(24).unwrap();
        assert!(content.as_text().unwrap().contains("> > x"));
    }
}
