//! Chooses how the body of an operation is sent, and turns it into arguments.

use std::collections::HashMap;

use reqwest::Method;
use serde_json::{Value, json};

use super::arguments::ArgumentSchema;
use super::importer::Importer;
use super::keywords::{file_schema, is_binary, is_encoded};
use super::parameters::with_style;
use super::references::{is_true, items, members};
use crate::sources::http::HttpBody;
use crate::sources::http::body::{Body, BodySource};
use crate::sources::http::field::Field;
use crate::sources::http::media_type::{FORM, is_json, is_text};
use crate::sources::http::parameter::{Location, Parameter};
use crate::support::media_type::essence;

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// What a media type has in its name if it is known to be binary.
const BINARY_MARKS: [&str; 10] = [
    "image/",
    "audio/",
    "video/",
    "font/",
    "octet-stream",
    "pdf",
    "zip",
    "tar",
    "protobuf",
    "officedocument",
];

/// One of the media types in which a body may be sent.
struct Choice<'v> {
    media_type: &'v str,
    /// Its Media Type Object.
    content: &'v Value,
    encoding: HttpBody,
}

impl<'a> Importer<'a> {
    /// Chooses the media type of a request body, and adds the arguments that fill the body. Returns
    /// `None` if the body has no media type at all.
    pub(super) fn body(
        &mut self,
        request_body: &Value,
        method: &Method,
        arguments: &mut ArgumentSchema,
    ) -> Result<Option<Body>, String> {
        let document = self.document;
        let request_body = document.resolve(request_body)?;
        let mut choices = Vec::new();
        for (media_type, content) in members(document.resolve(&request_body["content"])?) {
            let content = document.resolve(content)?;
            choices.push(Choice {
                encoding: self.encoding_for(media_type, &content["schema"]),
                media_type,
                content,
            });
        }
        let offers_multipart = choices
            .iter()
            .any(|choice| choice.encoding == HttpBody::Multipart);
        let rank = |choice: &&Choice<'_>| self.rank(choice, offers_multipart);
        let Some(choice) = choices.iter().min_by_key(rank) else {
            return Ok(None);
        };

        let original = &choice.content["schema"];
        let mut schema = match choice.encoding {
            HttpBody::Raw | HttpBody::Binary => json!({ "type": "string" }),
            HttpBody::Multipart => self
                .converter
                .convert_multipart(&self.extended(original)?)?,
            _ => self.converter.convert(&self.extended(original)?)?,
        };
        let fields = self.fields(choice, &mut schema)?;

        let is_required = is_true(&request_body["required"]);
        let has_subtypes = document.resolve(original).is_ok_and(|original| {
            original.get("discriminator").is_some() && original["additionalProperties"] != false
        });
        let source = if arguments.flatten(&schema, is_required, has_subtypes) {
            // Many servers want `{}` even if the body is optional, so that is sent where it is
            // valid.
            let takes_empty = choice.encoding == HttpBody::Json
                && !method.is_safe()
                && items(&schema["required"]).is_empty()
                && schema["minProperties"].as_u64().unwrap_or(0) == 0;
            BodySource::RemainingArguments {
                is_omitted_if_empty: !is_required && !takes_empty,
            }
        } else {
            if let Some(description) = self.describe(request_body, choice) {
                schema["description"] = description.into();
            }
            BodySource::Argument(arguments.add("body", "body", schema, is_required))
        };

        let mut body = Body::new(choice.encoding, source);
        body.fields = fields;
        // A range such as `text/*` cannot be sent as a `Content-Type`.
        if !choice.media_type.contains('*') {
            choice.media_type.trim().clone_into(&mut body.media_type);
        }
        Ok(Some(body))
    }

    /// The target of a body's schema, with the properties that stand beside the reference to it.
    fn extended(&self, schema: &Value) -> Result<Value, String> {
        let mut target = self.document.resolve(schema)?.clone();
        let can_extend =
            target.is_object() && target.get("properties").is_none_or(Value::is_object);
        if schema.get("$ref").is_some() && can_extend {
            for (name, property) in members(&schema["properties"]) {
                target["properties"][name] = property.clone();
            }
        }
        Ok(target)
    }

    /// How a body of this media type and schema is encoded.
    fn encoding_for(&self, media_type: &str, schema: &Value) -> HttpBody {
        let essence = essence(media_type);
        let parts = self.document.parts(schema, &["allOf"]);
        let has_binary_schema = parts.iter().any(|part| is_binary(part));
        let is_binary_type = BINARY_MARKS.iter().any(|mark| essence.contains(mark));

        if is_json(&essence) || (essence == "*/*" && !has_binary_schema) {
            HttpBody::Json
        } else if essence == FORM {
            HttpBody::Form
        } else if essence.starts_with("multipart/") {
            HttpBody::Multipart
        } else if is_text(&essence) || parts.iter().any(|part| is_encoded(part)) {
            HttpBody::Raw
        } else if has_binary_schema || is_binary_type {
            HttpBody::Binary
        } else {
            HttpBody::Raw
        }
    }

    /// The media type with the lowest rank is used, and of those the first.
    fn rank(&self, choice: &Choice<'_>, offers_multipart: bool) -> u8 {
        let schema = &choice.content["schema"];
        let has_files = || {
            let mut fields = self.field_schemas(schema).into_values().flatten();
            fields.any(is_binary)
        };
        // Kubernetes and ASP.NET offer JSON Patch with the schema of another media type.
        let is_false_patch = essence(choice.media_type).ends_with("json-patch+json")
            && self
                .document
                .resolve(schema)
                .is_ok_and(|schema| schema["type"] != "array");

        match choice.encoding {
            // Only a multipart body can carry files.
            HttpBody::Json | HttpBody::Form if offers_multipart && has_files() => 5,
            HttpBody::Json if is_false_patch => 1,
            HttpBody::Json => 0,
            HttpBody::Form => 2,
            HttpBody::Raw | HttpBody::Binary => 3,
            HttpBody::Multipart => 4,
        }
    }

    /// For each property of a form, the schemas that its value or its items may have.
    fn field_schemas<'v>(&self, schema: &'v Value) -> HashMap<&'v str, Vec<&'v Value>>
    where
        'a: 'v,
    {
        let document = self.document;
        let mut fields: HashMap<_, Vec<_>> = HashMap::new();
        for part in document.parts(schema, &COMBINATORS) {
            let properties = document.resolve(&part["properties"]);
            for (name, property) in properties.into_iter().flat_map(members) {
                let parts = document.parts(property, &["allOf", "anyOf", "oneOf", "items"]);
                fields.entry(name.as_str()).or_default().extend(parts);
            }
        }
        fields
    }

    /// Describes how each field of a form is sent. `schema` is the body's converted schema.
    fn fields(
        &self,
        choice: &Choice<'_>,
        schema: &mut Value,
    ) -> Result<HashMap<String, Field>, String> {
        let mut fields: HashMap<String, Field> = HashMap::new();
        if !choice.encoding.has_fields() {
            return Ok(fields);
        }

        for (name, encoding) in members(self.document.resolve(&choice.content["encoding"])?) {
            let field = fields.entry(name.clone()).or_default();
            field.media_type = encoding["contentType"].as_str().map(str::to_owned);
            if encoding.get("style").is_some() || encoding.get("explode").is_some() {
                field.styled = Some(with_style(Parameter::new(name, Location::Query), encoding)?);
            }
        }
        if choice.encoding != HttpBody::Multipart {
            return Ok(fields);
        }

        for (name, parts) in self.field_schemas(&choice.content["schema"]) {
            let field = fields.entry(name.to_owned()).or_default();
            if let Some(binary) = parts.iter().find(|part| is_binary(part)) {
                // Where text is an alternative, such as a URL, a string is that text.
                let is_text = |part: &&Value| part["type"] == "string" && !is_binary(part);
                field.is_file = !parts.iter().any(is_text);
                let declared = binary["contentMediaType"].as_str().map(str::to_owned);
                field.media_type = field.media_type.take().or(declared);
            } else if let [only] = parts[..]
                && only.get("type").is_none()
                && field
                    .media_type
                    .as_deref()
                    .is_some_and(|name| !is_text(name))
                && let Some(property) = schema
                    .get_mut("properties")
                    .and_then(|all| all.get_mut(name))
            {
                // OpenAPI 3.1 may mark a file by nothing but the media type of its part.
                *property = file_schema(only);
                field.is_file = true;
            }
        }
        Ok(fields)
    }

    /// The description of a body that is one argument. For a string, it says what the string holds.
    fn describe(&self, request_body: &Value, choice: &Choice<'_>) -> Option<String> {
        let written = request_body["description"].as_str();
        if !choice.encoding.is_one_string() {
            return written.map(str::to_owned);
        }

        let parts = self.document.parts(&choice.content["schema"], &["allOf"]);
        let media_type = essence(choice.media_type);
        let is_base64 =
            choice.encoding == HttpBody::Binary || parts.iter().any(|part| is_encoded(part));
        let form = if is_base64 {
            format!("The bytes of the body ({media_type}), in base64.")
        } else {
            format!("The text of the body ({media_type}).")
        };
        match written.or(parts.iter().find_map(|part| part["description"].as_str())) {
            Some(written) => Some(format!("{}\n\n{form}", written.trim())),
            None => Some(form),
        }
    }
}
