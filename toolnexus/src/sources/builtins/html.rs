//! Renders a web page as text or Markdown.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::tool::{Content, ToolError};

/// Parsing takes time that grows with the square of the nesting, which only the number of tags
/// bounds.
const MAX_TAGS: usize = 50_000;
const MAX_LINES: usize = 100_000;
/// Each one indents every line within it, so the text could be thousands of times the page.
const MAX_INDENTS: usize = 24;
const WIDTH: usize = 200;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    Text,
    Markdown,
    Html,
}

/// How deep the elements that indent their content are nested.
fn indents(page: &html2text::RcDom) -> usize {
    let (mut open, mut deepest) = (vec![(page.document.clone(), 0)], 0);
    while let Some((node, above)) = open.pop() {
        let does_indent = matches!(&node.data, html2text::Element { name, .. }
if matches!(&*name.local, "blockquote" | "ul" | "ol" | "dd" | "table" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6"));
        let depth = above + usize::from(does_indent);
        deepest = deepest.max(depth);
        open.extend(
            node.children
                .borrow()
                .iter()
                .map(|child| (child.clone(), depth)),
        );
    }
    deepest
}

pub(super) fn render(html: &[u8], format: Format) -> Result<Content, ToolError> {
    let place = |mark: u8, count| {
        html.iter()
            .enumerate()
            .filter(|(_, byte)| **byte == mark)
            .nth(count)
            .map(|(at, _)| at)
    };
    let cut = place(b'<', MAX_TAGS)
        .into_iter()
        .chain(place(b'\n', MAX_LINES))
        .min();
    let html = &html[..cut.unwrap_or(html.len())];
    if indents(&html2text::config::plain().parse_html(html)?) > MAX_INDENTS {
        return Err(format!(
            "the page nests lists, quotes and tables over {MAX_INDENTS} deep; ask for the format `html`"
        )
        .into());
    }
    let text = match format {
        Format::Markdown => html2text::config::plain()
            .allow_width_overflow()
            .no_table_borders()
            .string_from_read(html, WIDTH),
        _ => html2text::config::with_decorator(html2text::render::TrivialDecorator::new())
            .allow_width_overflow()
            .raw_mode(true)
            .string_from_read(html, WIDTH),
    };
    Ok(format!(
        "{}{}",
        text?,
        if cut.is_some() {
            "[The rest of this long page is left out.]"
        } else {
            ""
        }
    )
    .into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deep_quotes_are_refused_before_they_multiply_the_lines() {
        let page = |depth| format!("{}<pre>{}", "<blockquote>".repeat(depth), "x\n".repeat(100));
        assert!(
            render(page(25).as_bytes(), Format::Markdown)
                .unwrap_err()
                .message()
                .contains("over 24 deep")
        );
        assert!(
            render(page(24).as_bytes(), Format::Markdown)
                .unwrap()
                .as_text()
                .unwrap()
                .contains("> > x")
        );
    }
}
