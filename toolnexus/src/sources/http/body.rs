//! How arguments become the body of a request.

use std::collections::HashMap;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::field::{Field, decode_base64, is_nested, one_or_many};
use super::media_type::{self, FORM, OCTET_STREAM};
use super::multipart;
use super::parameter::{Location, Parameter, Style};
use crate::support::json::plain_text;
use crate::support::media_type::essence;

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
    /// The parts of a multipart form. An argument whose schema has `"format": "binary"` is a file,
    /// given in base64.
    Multipart,
    /// The bytes that the argument `body` gives in base64.
    Binary,
}

impl HttpBody {
    pub(in crate::sources) fn default_media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Form => FORM,
            Self::Raw => "text/plain; charset=utf-8",
            Self::Multipart => "multipart/form-data",
            Self::Binary => OCTET_STREAM,
        }
    }

    /// Whether the body is made of named fields.
    pub(in crate::sources) fn has_fields(self) -> bool {
        matches!(self, Self::Form | Self::Multipart)
    }

    /// Whether the body is the value of one string.
    pub(in crate::sources) fn is_one_string(self) -> bool {
        matches!(self, Self::Raw | Self::Binary)
    }
}

/// Describes the request body of an operation.
pub(in crate::sources) struct Body {
    pub(in crate::sources) encoding: HttpBody,
    pub(in crate::sources) source: BodySource,
    pub(in crate::sources) media_type: String,
    /// How the fields of a form are sent, for those of which anything is known.
    pub(in crate::sources) fields: HashMap<String, Field>,
    /// Whether a nested value in a field without a style is sent as `name[key]=value`. Otherwise it
    /// is sent as JSON, which is OpenAPI's default.
    pub(in crate::sources) nests_with_brackets: bool,
}

/// Which arguments make up the body.
pub(in crate::sources) enum BodySource {
    /// The value of the argument with this name.
    Argument(String),
    /// An object of all the arguments that are not parameters.
    RemainingArguments {
        /// Whether no body is sent if there are none.
        is_omitted_if_empty: bool,
    },
}

/// A body as it is sent.
#[derive(Clone)]
pub(super) struct Encoded {
    pub(super) content_type: String,
    pub(super) bytes: Bytes,
}

impl Body {
    /// Describes a body with the default media type of `encoding`.
    pub(in crate::sources) fn new(encoding: HttpBody, source: BodySource) -> Self {
        Self {
            encoding,
            source,
            media_type: encoding.default_media_type().to_owned(),
            fields: HashMap::new(),
            nests_with_brackets: false,
        }
    }

    /// Returns the value of the body, given the arguments that are not parameters.
    pub(super) fn value_from(&self, mut arguments: Map<String, Value>) -> Option<Value> {
        match &self.source {
            BodySource::Argument(name) => arguments.shift_remove(name),
            BodySource::RemainingArguments {
                is_omitted_if_empty: true,
            } if arguments.is_empty() => None,
            BodySource::RemainingArguments { .. } => Some(arguments.into()),
        }
    }

    /// Encodes the value of the body. An error is the fault of an argument.
    pub(super) async fn encode(&self, value: &Value) -> Result<Encoded, String> {
        let bytes = match (self.encoding, value) {
            (HttpBody::Json, _) => value.to_string().into(),
            (HttpBody::Form, Value::Object(members)) => self.encode_form(members).into(),
            (HttpBody::Multipart, Value::Object(members)) => {
                let (boundary, bytes) = multipart::encode(&self.fields, members).await?;
                let essence = essence(&self.media_type);
                return Ok(Encoded {
                    content_type: format!("{essence}; boundary={boundary}"),
                    bytes: bytes.into(),
                });
            }
            (HttpBody::Multipart, _) => return Err("a multipart body must be an object".into()),
            (HttpBody::Form | HttpBody::Raw, _) => self.encode_text(&plain_text(value))?,
            (HttpBody::Binary, _) => decode_base64("body", &plain_text(value))?,
        };
        Ok(Encoded {
            content_type: self.media_type.clone(),
            bytes: bytes.into(),
        })
    }

    /// Encodes text in the charset that the body's media type names.
    fn encode_text(&self, text: &str) -> Result<Vec<u8>, String> {
        let charset = media_type::charset(&self.media_type).unwrap_or(encoding_rs::UTF_8);
        let (bytes, used, has_unmappable) = charset.encode(text);
        if has_unmappable || used != charset {
            return Err(format!("the body cannot be written in {}", charset.name()));
        }
        Ok(bytes.into_owned())
    }

    /// Encodes an object's members as form fields, leaving out those that are null.
    fn encode_form(&self, members: &Map<String, Value>) -> String {
        let mut pairs: Vec<_> = members
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| self.encode_field(name, value))
            .collect();
        pairs.retain(|pair| !pair.is_empty());
        pairs.join("&")
    }

    /// Encodes one field. A form has the syntax of a query.
    fn encode_field(&self, name: &str, value: &Value) -> String {
        if let Some(styled) = self
            .fields
            .get(name)
            .and_then(|field| field.styled.as_ref())
        {
            return styled.serialize(value);
        }

        let mut parameter = Parameter::new(name, Location::Query);
        let values = one_or_many(value);
        if self.nests_with_brackets && values.iter().any(is_nested) {
            parameter.style = Style::DeepObject;
            return parameter.serialize(value);
        }
        parameter.serialize(&values.iter().map(plain_text).collect())
    }
}
