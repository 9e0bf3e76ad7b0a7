//! The parameters of a request, and their serialization in each of OpenAPI's styles.

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;

use crate::support::json::plain_text;
use crate::support::messages::quoted;
use crate::support::net::path::path_segment;

/// Where in a request a parameter goes. This is OpenAPI's `in`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::sources) enum Location {
    Path,
    /// OpenAPI 3.2's `querystring` is a form, whose members are the pairs of the query.
    #[serde(alias = "querystring")]
    Query,
    Header,
    Cookie,
}

/// How a value is serialized. This is OpenAPI's `style`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::sources) enum Style {
    Simple,
    Label,
    Matrix,
    #[serde(alias = "cookie")]
    Form,
    SpaceDelimited,
    PipeDelimited,
    /// Swagger 2 has this as the `collectionFormat` `tsv`.
    TabDelimited,
    DeepObject,
}

impl Style {
    /// What stands between the items of an array that is not exploded.
    fn delimiter(self) -> &'static str {
        match self {
            Self::SpaceDelimited => " ",
            Self::PipeDelimited => "|",
            Self::TabDelimited => "\t",
            _ => ",",
        }
    }
}

pub(in crate::sources) struct Parameter {
    /// The name of the tool's argument. It differs from `name` if two parameters share that.
    pub(in crate::sources) argument: String,
    /// The name in the request.
    pub(in crate::sources) name: String,
    pub(in crate::sources) location: Location,
    pub(in crate::sources) style: Style,
    /// OpenAPI's `explode`: whether each item of an array or object is serialized separately.
    pub(in crate::sources) explode: bool,
    /// The styles of the arrays within an array, from the outside in. Only Swagger 2 has them.
    pub(in crate::sources) item_styles: Vec<Style>,
    /// Whether the value is sent as JSON text.
    pub(in crate::sources) is_json: bool,
}

/// The serialized parameters of a request, other than those in its path.
#[derive(Clone, Default)]
pub(super) struct RequestParameters {
    pub(super) query: Vec<String>,
    pub(super) cookies: Vec<String>,
    pub(super) headers: HeaderMap,
}

impl RequestParameters {
    /// Adds a parameter's value. Fails if it is a header that HTTP cannot carry.
    pub(super) fn add(&mut self, parameter: &Parameter, value: &Value) -> Result<(), String> {
        match parameter.location {
            Location::Path => {}
            Location::Query => self.query.push(parameter.serialize(value)),
            Location::Cookie => self.cookies.push(parameter.serialize(value)),
            Location::Header => {
                let name = HeaderName::try_from(&parameter.name);
                let value = HeaderValue::try_from(parameter.serialize(value));
                let (Ok(name), Ok(mut value)) = (name, value) else {
                    let argument = quoted(&parameter.argument);
                    return Err(format!(
                        "{argument} has a line break or a control character"
                    ));
                };
                value.set_sensitive(true);
                self.headers.insert(name, value);
            }
        }
        Ok(())
    }
}

impl Parameter {
    /// Creates a parameter with the default style of its location.
    pub(in crate::sources) fn new(name: &str, location: Location) -> Self {
        let style = match location {
            Location::Query | Location::Cookie => Style::Form,
            Location::Path | Location::Header => Style::Simple,
        };
        Self {
            argument: name.to_owned(),
            name: name.to_owned(),
            location,
            style,
            explode: style == Style::Form,
            item_styles: Vec::new(),
            is_json: false,
        }
    }

    /// Whether each member of an object becomes a pair under its own name, as a parameter does.
    pub(super) fn spreads_members(&self) -> bool {
        let has_pairs = matches!(self.location, Location::Query | Location::Cookie);
        has_pairs && self.explode && self.style != Style::DeepObject && !self.is_json
    }

    /// Serializes `value` in this parameter's style, escaped for its location.
    pub(super) fn serialize(&self, value: &Value) -> String {
        let name = self.escape(&self.name);
        let pair_separator = match self.location {
            Location::Query => "&",
            Location::Cookie => "; ",
            Location::Path | Location::Header => "",
        };

        if self.style == Style::DeepObject {
            let mut pairs = Vec::new();
            self.add_deep_pairs(&name, value, &mut pairs);
            return pairs.join(pair_separator);
        }

        let items = self.items(value);
        let exploded = |separator| {
            // The members of an exploded object are `key=value` pairs already.
            if value.is_object() {
                return items.join(separator);
            }
            let pairs: Vec<_> = items.iter().map(|item| format!("{name}={item}")).collect();
            pairs.join(separator)
        };

        match self.style {
            Style::Simple => items.join(","),
            Style::Label if self.explode => format!(".{}", items.join(".")),
            Style::Label => format!(".{}", items.join(",")),
            Style::Matrix if self.explode => format!(";{}", exploded(";")),
            Style::Matrix => format!(";{name}={}", items.join(",")),
            // Swagger 2 has the delimited styles in these places too, where there is no name.
            _ if matches!(self.location, Location::Path | Location::Header) => {
                items.join(&self.delimiter(self.style))
            }
            _ if self.explode => exploded(pair_separator),
            _ => format!("{name}={}", items.join(&self.delimiter(self.style))),
        }
    }

    /// Adds `name[key][0]=value` for each scalar within `value`, with the brackets percent-encoded.
    fn add_deep_pairs(&self, name: &str, value: &Value, pairs: &mut Vec<String>) {
        let mut add = |key: &str, value| {
            self.add_deep_pairs(&format!("{name}%5B{key}%5D"), value, pairs);
        };
        match value {
            Value::Null => {}
            Value::Object(members) => {
                for (key, member) in members {
                    add(&self.escape(key), member);
                }
            }
            // Without this pair, a request to empty a list would leave the list as it is.
            Value::Array(items) if items.is_empty() => pairs.push(format!("{name}=")),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    add(&index.to_string(), item);
                }
            }
            scalar => pairs.push(format!("{name}={}", self.escape_value(scalar))),
        }
    }

    /// The delimiter of `style` as it is sent. A comma is not escaped, which tells it from one
    /// within an item.
    fn delimiter(&self, style: Style) -> String {
        match style.delimiter() {
            "," => ",".to_owned(),
            other => self.escape(other),
        }
    }

    /// The escaped text of one item of an array. `styles` are for the arrays that it may hold.
    fn item(&self, item: &Value, styles: &[Style]) -> String {
        let (Value::Array(items), [style, inner @ ..]) = (item, styles) else {
            return self.escape_value(item);
        };
        let items: Vec<_> = items.iter().map(|item| self.item(item, inner)).collect();
        items.join(&self.delimiter(*style))
    }

    /// The escaped text of each item of an array, each member of an object, or a single value.
    fn items(&self, value: &Value) -> Vec<String> {
        match value {
            Value::Array(items) => items
                .iter()
                .map(|item| self.item(item, &self.item_styles))
                .collect(),
            Value::Object(members) => {
                let separator = if self.explode { "=" } else { "," };
                members
                    .iter()
                    .map(|(key, value)| {
                        [self.escape(key), self.escape_value(value)].join(separator)
                    })
                    .collect()
            }
            scalar => vec![self.escape_value(scalar)],
        }
    }

    fn escape_value(&self, value: &Value) -> String {
        self.escape(&plain_text(value))
    }

    /// Percent-encodes `text`, unless it goes in a header.
    fn escape(&self, text: &str) -> String {
        match self.location {
            Location::Header => text.to_owned(),
            Location::Path | Location::Query | Location::Cookie => path_segment(text),
        }
    }
}

/// About how many bytes `value` takes as pairs, under a name of `name_length` bytes.
///
/// Each scalar repeats the names above it, so the pairs can be far longer than the JSON.
pub(super) fn length_as_pairs(name_length: usize, value: &Value) -> usize {
    /// The two escaped brackets around a key, and room for an index.
    const BRACKETS: usize = 8;

    let within = |key: &str, value| length_as_pairs(name_length + key.len() + BRACKETS, value);
    let contents = match value {
        Value::Object(members) => members
            .iter()
            .map(|(key, member)| within(key, member))
            .fold(0, usize::saturating_add),
        Value::Array(items) => items
            .iter()
            .map(|item| within("", item))
            .fold(0, usize::saturating_add),
        Value::String(text) => text.len(),
        _ => 0,
    };
    contents.saturating_add(name_length)
}
