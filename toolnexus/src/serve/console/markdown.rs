//! Parses the Markdown of agents' replies for the page.
//!
//! The page never turns a string into markup, so it gets a flat list and no HTML: a string is text,
//! `{"open": …}` begins an element, and `null` ends the latest one. HTML in a reply is text, and a
//! picture is a link, since loading it would tell its host what the reader has been sent.

use axum::http::StatusCode;
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::serve::admission::Refused;
use crate::support::memory;

/// The most text in one request. The page shows a longer reply as it is written.
const MAX_BYTES: usize = 256 * 1024;
/// A text with more elements and pieces of text than this gets `null`, and is shown as written. A
/// short text can have very many, such as the empty cells of a wide table.
const MAX_NODES: usize = 20_000;
/// The memory of one element of the list.
const NODE_BYTES: usize = 256;

/// The parameters of the operation `markdown`.
#[derive(Deserialize)]
pub(super) struct Texts {
    texts: Vec<String>,
}

pub(super) fn parse_all(Texts { texts }: Texts) -> Result<Value, Refused> {
    // An empty text still costs a parser.
    if texts.iter().map(|text| text.len() + 1).sum::<usize>() > MAX_BYTES {
        let message = format!("the texts have more than {MAX_BYTES} bytes");
        return Err(Refused::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    texts.iter().map(|text| parse(text)).collect()
}

fn parse(text: &str) -> Result<Value, Refused> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut nodes = Vec::new();
    for event in Parser::new_ext(text, options) {
        if nodes.len() >= MAX_NODES {
            return Ok(Value::Null);
        }
        memory::hold_more(NODE_BYTES)?;
        match event {
            Event::Start(tag) => nodes.push(open(&tag)),
            Event::End(_) => nodes.push(Value::Null),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                nodes.push(text.as_ref().into());
            }
            Event::Code(code) => nodes.extend([element("code"), code.as_ref().into(), Value::Null]),
            Event::SoftBreak | Event::HardBreak => nodes.push("\n".into()),
            Event::Rule => nodes.extend([element("hr"), Value::Null]),
            Event::TaskListMarker(is_done) => nodes.push(if is_done { "☑ " } else { "☐ " }.into()),
            // The options above leave the other syntaxes off.
            _ => {}
        }
    }
    Ok(nodes.into())
}

fn element(name: &str) -> Value {
    json!({ "open": name })
}

fn open(tag: &Tag<'_>) -> Value {
    match tag {
        Tag::Paragraph | Tag::HtmlBlock => element("p"),
        Tag::Heading { .. } => element("h4"),
        Tag::BlockQuote(_) => element("blockquote"),
        Tag::CodeBlock(_) => element("pre"),
        Tag::List(None) => element("ul"),
        Tag::List(Some(start)) => json!({ "open": "ol", "start": start }),
        Tag::Item => element("li"),
        Tag::Table(_) => element("table"),
        Tag::TableHead => element("thead"),
        Tag::TableRow => element("tr"),
        Tag::TableCell => element("td"),
        Tag::Emphasis => element("em"),
        Tag::Strong => element("strong"),
        Tag::Strikethrough => element("del"),
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
            json!({ "open": "a", "url": dest_url.as_ref() })
        }
        _ => element("span"),
    }
}
