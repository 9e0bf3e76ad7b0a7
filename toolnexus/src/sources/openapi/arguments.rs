//! Turns an operation's parameters and body into the arguments of a tool.

use hashlink::LinkedHashMap;
use serde::Deserialize as _;
use serde_json::{Map, Value, json};

use super::importer::Importer;
use super::references::{items, members, resolve};
use super::schemas::Converter;
use crate::sources::http::HttpBody;
use crate::sources::http::body::{Body, BodySource};
use crate::sources::http::operation::Credential;
use crate::sources::http::parameter::{Location, Parameter, Style};
use crate::support::messages::quoted;

/// Headers that an argument must not set. The OpenAPI specification reserves the first three.
const RESERVED_HEADERS: [&str; 8] = [
    "accept",
    "content-type",
    "authorization",
    "host",
    "cookie",
    "content-length",
    "transfer-encoding",
    "connection",
];

/// Builds the input schema of one tool.
pub(super) struct ArgumentSchema<'a> {
    converter: Converter<'a>,
    properties: Map<String, Value>,
    required: Vec<Value>,
}

impl<'a> ArgumentSchema<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        Self {
            converter: Converter::new(root),
            properties: Map::new(),
            required: Vec::new(),
        }
    }

    pub(super) fn finish(self) -> Result<Value, String> {
        let schema = json!({ "properties": self.properties, "required": self.required });
        self.converter.finish(schema)
    }

    /// Adds an argument, and returns its name. If `name` is taken, `_{suffix}` is appended to it.
    fn add(&mut self, name: &str, suffix: &str, schema: Value, is_required: bool) -> String {
        let mut name = name.to_owned();
        while self.properties.contains_key(&name) {
            name = format!("{name}_{suffix}");
        }

        self.properties.insert(name.clone(), schema);
        if is_required {
            self.required.push(name.as_str().into());
        }
        name
    }

    /// Returns the properties of a body's schema, if each can be an argument of its own: the schema
    /// is a plain object, and none of its names is taken.
    fn flattenable<'s>(&self, schema: &'s Value) -> Option<&'s Map<String, Value>> {
        let properties = schema["properties"].as_object()?;
        let is_composed = schema.get("anyOf").is_some() || schema.get("allOf").is_some();
        let allows_additional = schema
            .get("additionalProperties")
            .is_some_and(|additional| additional != false);
        let has_taken_name = properties
            .keys()
            .any(|name| self.properties.contains_key(name));

        if properties.is_empty() || is_composed || allows_additional || has_taken_name {
            return None;
        }
        Some(properties)
    }

    /// Adds the arguments for a request body, whose converted schema is `schema`.
    ///
    /// A plain object's properties become arguments of their own. Any other body becomes the
    /// argument `body`.
    fn add_body(&mut self, request_body: &Value, mut schema: Value) -> BodySource {
        let is_required = request_body["required"] == true;

        if let Some(properties) = self.flattenable(&schema) {
            self.properties.extend(properties.clone());
            for name in items(&schema["required"]) {
                let is_declared = name
                    .as_str()
                    .is_some_and(|name| properties.contains_key(name));
                if is_required && is_declared {
                    self.required.push(name.clone());
                }
            }
            return BodySource::RemainingArguments;
        }

        if let Some(description) = request_body["description"].as_str() {
            schema["description"] = description.into();
        }
        BodySource::Argument(self.add("body", "body", schema, is_required))
    }

    /// Adds the argument for a parameter, and completes the parameter from its `definition`.
    fn add_parameter(
        &mut self,
        parameter: Parameter,
        definition: &'a Value,
    ) -> Result<Parameter, String> {
        let style = match definition.get("style") {
            Some(style) => Style::deserialize(style)
                .map_err(|_| format!("the style of {} is not known", quoted(&parameter.name)))?,
            None => parameter.style,
        };

        // A parameter that has `content` keeps its schema there, and is sent as JSON.
        let content = members(&definition["content"])
            .next()
            .map(|(_media_type, content)| content);
        let mut schema = self
            .converter
            .convert(&content.unwrap_or(definition)["schema"]);
        if let Some(description) = definition["description"].as_str() {
            schema["description"] = description.into();
        }

        let location = definition["in"].as_str().unwrap_or_default();
        let is_required = parameter.location == Location::Path || definition["required"] == true;
        let explode = definition["explode"].as_bool();
        Ok(Parameter {
            argument: self.add(&parameter.name, location, schema, is_required),
            style,
            explode: explode.unwrap_or(style == Style::Form),
            is_json: content.is_some(),
            ..parameter
        })
    }
}

impl<'a> Importer<'a> {
    /// Returns an operation's parameters, and adds an argument for each.
    ///
    /// A parameter of the operation overrides one of the path item with the same name and location.
    pub(super) fn parameters(
        &self,
        path_item: &'a Value,
        operation: &'a Value,
        credentials: &[Credential],
        arguments: &mut ArgumentSchema<'a>,
    ) -> Result<Vec<Parameter>, String> {
        let mut definitions = LinkedHashMap::new();
        for level in [path_item, operation] {
            for definition in items(&level["parameters"]) {
                let definition = resolve(self.root, definition)?;
                definitions.replace((&definition["name"], &definition["in"]), definition);
            }
        }

        let mut parameters = Vec::new();
        for (_, definition) in definitions {
            let parameter = parse_parameter(definition)?;
            if !self.is_reserved(&parameter, credentials) {
                parameters.push(arguments.add_parameter(parameter, definition)?);
            }
        }
        Ok(parameters)
    }

    /// Whether the client, a configured header or a credential sets this parameter, so that no
    /// argument may.
    fn is_reserved(&self, parameter: &Parameter, credentials: &[Credential]) -> bool {
        let has_name = |name: &str| name.eq_ignore_ascii_case(&parameter.name);
        let is_reserved_header = parameter.location == Location::Header
            && (RESERVED_HEADERS.into_iter().any(has_name)
                || self.api.headers.iter().any(|(name, _)| has_name(name)));
        let is_credential = credentials.iter().any(|credential| {
            credential.parameter.location == parameter.location
                && has_name(&credential.parameter.name)
        });
        is_reserved_header || is_credential
    }

    /// Chooses the media type of a request body, and adds the arguments that fill the body.
    pub(super) fn body(
        &self,
        request_body: &'a Value,
        arguments: &mut ArgumentSchema<'a>,
    ) -> Result<Body, String> {
        let (media_type, encoding) = preferred_media_type(&request_body["content"])
            .ok_or("its body is multipart or has no type, which is not supported")?;

        let schema = if encoding == HttpBody::Raw {
            json!({ "type": "string" })
        } else {
            let schema = &request_body["content"][media_type]["schema"];
            arguments.converter.convert(resolve(self.root, schema)?)
        };

        // A range such as `text/*` cannot be sent as a `Content-Type`.
        let media_type = if media_type.contains('*') {
            encoding.default_media_type()
        } else {
            media_type
        };
        Ok(Body {
            encoding,
            source: arguments.add_body(request_body, schema),
            media_type: media_type.to_owned(),
        })
    }
}

/// Picks one of the media types in a body's `content`: JSON if possible, then a form, then any
/// other that is supported.
fn preferred_media_type(content: &Value) -> Option<(&str, HttpBody)> {
    for encoding in [HttpBody::Json, HttpBody::Form, HttpBody::Raw] {
        for (media_type, _) in members(content) {
            if encoding_for(media_type) == Some(encoding) {
                return Some((media_type, encoding));
            }
        }
    }
    None
}

/// How a body of this media type is encoded, or `None` for multipart, which is not supported.
fn encoding_for(media_type: &str) -> Option<HttpBody> {
    let essence = media_type.split(';').next().unwrap_or_default();
    if essence.ends_with("json") || essence == "*/*" {
        Some(HttpBody::Json)
    } else if essence == "application/x-www-form-urlencoded" {
        Some(HttpBody::Form)
    } else if essence.starts_with("multipart/") {
        None
    } else {
        Some(HttpBody::Raw)
    }
}

/// Reads the `name` and `in` of a parameter or an API key scheme. The style is the default one.
pub(super) fn parse_parameter(definition: &Value) -> Result<Parameter, String> {
    let name = definition["name"].as_str();
    let location = Location::deserialize(&definition["in"]);
    match (name, location) {
        (Some(name), Ok(location)) => Ok(Parameter::new(name, location)),
        _ => Err("a parameter has no `name`, or no known `in`".into()),
    }
}
