//! How arguments become the body of a request.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::parameter::{Location, Parameter, Style, plain_text};

/// How the arguments of an `HttpTool` become its body.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HttpBody {
    /// One JSON object.
    Json,
    /// The fields of a form.
    Form,
    /// The argument `body`, as it is.
    Raw,
}

impl HttpBody {
    pub(in crate::sources) fn default_media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Form => "application/x-www-form-urlencoded",
            Self::Raw => "text/plain; charset=utf-8",
        }
    }

    pub(super) fn encode(self, value: &Value) -> String {
        match self {
            Self::Json => value.to_string(),
            Self::Form => encode_form(value),
            Self::Raw => plain_text(value),
        }
    }
}

/// Describes the request body of an operation.
pub(in crate::sources) struct Body {
    pub(in crate::sources) encoding: HttpBody,
    pub(in crate::sources) source: BodySource,
    pub(in crate::sources) media_type: String,
}

/// Which arguments make up the body.
pub(in crate::sources) enum BodySource {
    /// The value of the argument with this name.
    Argument(String),
    /// An object of all the arguments that are not parameters.
    RemainingArguments,
}

/// Encodes an object's members as form fields, leaving out those that are null.
fn encode_form(value: &Value) -> String {
    let Some(members) = value.as_object() else {
        return String::new();
    };

    let mut fields = Vec::new();
    for (name, value) in members {
        if value.is_null() {
            continue;
        }

        // A form has the syntax of a query.
        let mut field = Parameter::new(name, Location::Query);
        if value.is_object() {
            field.style = Style::DeepObject;
        }
        fields.push(field.serialize(value));
    }
    fields.join("&")
}
