//! A parameter's value as text, in each of OpenAPI's styles.

use serde::Deserialize;
use serde_json::Value;

use super::operation::Parameter;
use super::plain;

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
