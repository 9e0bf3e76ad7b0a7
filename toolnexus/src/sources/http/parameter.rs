//! The parameters of a request, and their serialization in each of OpenAPI's styles.

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;

use crate::support::messages::quoted;
use crate::support::net::path::path_segment;

/// Where in a request a parameter goes. This is OpenAPI's `in`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::sources) enum Location {
    Path,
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
    Form,
    SpaceDelimited,
    PipeDelimited,
    DeepObject,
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
    /// Whether the value is sent as JSON text.
    pub(in crate::sources) is_json: bool,
}

/// The serialized parameters of a request, other than those in its path.
#[derive(Default)]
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
            is_json: false,
        }
    }

    /// Serializes `value` in this parameter's style, escaped for its location.
    pub(super) fn serialize(&self, value: &Value) -> String {
        let name = self.escape(&self.name);
        let pair_separator = match self.location {
            Location::Query => "&",
            Location::Cookie => "; ",
            Location::Path | Location::Header => "",
        };

        if self.style == Style::DeepObject
            && let Value::Object(members) = value
        {
            // Each member becomes `name[key]=value`, with the brackets percent-encoded.
            let pair = |(key, value): (&String, &Value)| {
                format!(
                    "{name}%5B{}%5D={}",
                    self.escape(key),
                    self.escape_value(value)
                )
            };
            let pairs: Vec<_> = members.iter().map(pair).collect();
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
            _ if self.explode => exploded(pair_separator),
            Style::SpaceDelimited => format!("{name}={}", items.join("%20")),
            Style::PipeDelimited => format!("{name}={}", items.join("%7C")),
            Style::Form | Style::DeepObject => format!("{name}={}", items.join(",")),
        }
    }

    /// The escaped text of each item of an array, each member of an object, or a single value.
    fn items(&self, value: &Value) -> Vec<String> {
        match value {
            Value::Array(items) => items.iter().map(|item| self.escape_value(item)).collect(),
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

/// A string without its quotes, or any other value as JSON.
pub(in crate::sources) fn plain_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
