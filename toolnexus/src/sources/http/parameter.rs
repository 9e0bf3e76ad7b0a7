//! A parameter of a request, and its value as text in each of OpenAPI's styles.

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;

use crate::support::messages::quoted;
use crate::support::net::path::path_segment;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::sources) enum Place {
    Path,
    Query,
    Header,
    Cookie,
}

pub(in crate::sources) struct Parameter {
    pub(in crate::sources) argument: String,
    pub(in crate::sources) name: String,
    pub(in crate::sources) place: Place,
    pub(in crate::sources) style: Style,
    pub(in crate::sources) explode: bool,
    /// Its value is sent as JSON.
    pub(in crate::sources) is_json: bool,
}

impl Parameter {
    /// One in the usual style of its place.
    pub(in crate::sources) fn new(name: &str, place: Place) -> Self {
        let style = if matches!(place, Place::Query | Place::Cookie) {
            Style::Form
        } else {
            Style::Simple
        };
        Self {
            argument: name.to_owned(),
            name: name.to_owned(),
            place,
            style,
            explode: style == Style::Form,
            is_json: false,
        }
    }

    pub(super) fn add(
        &self,
        value: &Value,
        query: &mut Vec<String>,
        cookies: &mut Vec<String>,
        headers: &mut HeaderMap,
    ) -> Result<(), String> {
        match self.place {
            Place::Path => {}
            Place::Query => query.push(self.spell(value, path_segment, "&")),
            Place::Cookie => cookies.push(self.spell(value, path_segment, "; ")),
            Place::Header => {
                let header = HeaderName::try_from(&self.name)
                    .ok()
                    .zip(HeaderValue::try_from(self.spell(value, str::to_owned, "")).ok());
                let (name, mut value) = header.ok_or_else(|| {
                    format!(
                        "{} has a line break or a control character",
                        quoted(&self.argument)
                    )
                })?;
                value.set_sensitive(true);
                headers.insert(name, value);
            }
        }
        Ok(())
    }
}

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

impl Parameter {
    /// The text for `value`, with `escape` applied to each name and value. Pairs are joined by
    /// `and`.
    pub(in crate::sources) fn spell(
        &self,
        value: &Value,
        escape: fn(&str) -> String,
        and: &str,
    ) -> String {
        let (name, one) = (escape(&self.name), |value: &Value| escape(&plain(value)));
        let items: Vec<_> = match value {
            Value::Array(items) => items.iter().map(one).collect(),
            Value::Object(members) if self.style == Style::DeepObject => {
                return members
                    .iter()
                    .map(|(key, value)| format!("{name}%5B{}%5D={}", escape(key), one(value)))
                    .collect::<Vec<_>>()
                    .join(and);
            }
            Value::Object(members) => members
                .iter()
                .map(|(key, value)| {
                    [escape(key), one(value)].join(if self.explode { "=" } else { "," })
                })
                .collect(),
            other => vec![one(other)],
        };
        let named = |between| {
            items
                .iter()
                .map(|item| {
                    if value.is_object() {
                        item.clone()
                    } else {
                        format!("{name}={item}")
                    }
                })
                .collect::<Vec<_>>()
                .join(between)
        };
        match (self.style, self.explode) {
            (Style::Simple, _) => items.join(","),
            (Style::Label, explode) => format!(".{}", items.join(if explode { "." } else { "," })),
            (Style::Matrix, true) => format!(";{}", named(";")),
            (Style::Matrix, false) => format!(";{name}={}", items.join(",")),
            (_, true) => named(and),
            (Style::SpaceDelimited, false) => format!("{name}={}", items.join("%20")),
            (Style::PipeDelimited, false) => format!("{name}={}", items.join("%7C")),
            (_, false) => format!("{name}={}", items.join(",")),
        }
    }
}

/// A value as it stands in a URL, a header or a form.
pub(in crate::sources) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
