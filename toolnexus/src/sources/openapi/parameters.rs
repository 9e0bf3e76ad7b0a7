//! Turns the parameters of an operation into arguments.

use hashlink::{LinkedHashMap, LinkedHashSet};
use serde::Deserialize as _;
use serde_json::{Value, json};

use super::arguments::ArgumentSchema;
use super::importer::Importer;
use super::references::{flag, is_true, items, members};
use crate::sources::http::credential::Credential;
use crate::sources::http::media_type::{FORM, is_json};
use crate::sources::http::parameter::{Location, Parameter, Style};
use crate::sources::http::template::Template;
use crate::support::json::plain_text;
use crate::support::media_type::essence;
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

impl Importer<'_> {
    /// Returns the definitions in the `parameters` of each of `levels`. A later one overrides an
    /// earlier one with the same name and location.
    pub(super) fn definitions(&self, levels: &[&Value]) -> Result<Vec<Value>, String> {
        let mut definitions = LinkedHashMap::new();
        for level in levels {
            for written in items(self.document.resolve(&level["parameters"])?) {
                let mut definition = self.document.resolve(written)?.clone();
                // A description beside a reference replaces that of its target.
                if definition.is_object() && written["description"].is_string() {
                    definition["description"] = written["description"].clone();
                }
                let mut name = plain_text(&definition["name"]);
                if definition["in"] == "header" {
                    name.make_ascii_lowercase();
                }
                definitions.replace((name, definition["in"].clone()), definition);
            }
        }
        Ok(definitions.into_iter().map(|(_, value)| value).collect())
    }

    /// Returns the parameters that a call may set, and adds an argument for each.
    pub(super) fn parameters(
        &mut self,
        definitions: &[Value],
        path: &Template,
        credentials: &[Credential],
        arguments: &mut ArgumentSchema,
    ) -> Result<Vec<Parameter>, String> {
        // A document may forget to declare a placeholder, or declare it under another name.
        let is_declared = |name: &str| {
            let mut in_path = definitions.iter().filter(|known| known["in"] == "path");
            in_path.any(|known| plain_text(&known["name"]) == name)
        };
        let undeclared = path.placeholders().filter(|name| !is_declared(name));
        let undeclared: LinkedHashSet<_> = undeclared.collect();

        let mut parameters = Vec::new();
        for definition in definitions {
            let parameter = parse_parameter(definition)?;
            let is_misnamed = parameter.location == Location::Path
                && !undeclared.is_empty()
                && !path.placeholders().any(|name| name == parameter.name);
            if !is_misnamed && !self.is_reserved(&parameter, credentials) {
                parameters.push(self.add_parameter(parameter, definition, path, arguments)?);
            }
        }

        for name in undeclared {
            let schema = json!({ "type": ["string", "integer"] });
            parameters.push(Parameter {
                argument: arguments.add(name, "path", schema, true),
                ..Parameter::new(name, Location::Path)
            });
        }
        Ok(parameters)
    }

    /// Adds the argument for a parameter, and completes the parameter from its `definition`.
    fn add_parameter(
        &mut self,
        parameter: Parameter,
        definition: &Value,
        path: &Template,
        arguments: &mut ArgumentSchema,
    ) -> Result<Parameter, String> {
        // A parameter that has `content` keeps its schema there.
        let content = members(self.document.resolve(&definition["content"])?).next();
        let holder = content.map_or(definition, |(_, content)| content);
        let media_type = content.map(|(media_type, _)| media_type.as_str());
        if definition["in"] == "querystring" && media_type.map(essence).as_deref() != Some(FORM) {
            return Err("its whole query is a parameter that is not a form".into());
        }

        let mut schema = self
            .converter
            .convert(&self.document.resolve(holder)?["schema"])?;
        if let Some(description) = definition["description"].as_str() {
            schema["description"] = description.into();
        }

        let is_required = match parameter.location {
            Location::Path => path.placeholders().any(|name| name == parameter.name),
            _ => is_true(&definition["required"]),
        };
        let location = definition["in"].as_str().unwrap_or_default();
        Ok(Parameter {
            argument: arguments.add(&parameter.name, location, schema, is_required),
            is_json: media_type.is_some_and(is_json),
            ..with_style(parameter, definition)?
        })
    }

    /// Whether the client, a configured or forwarded header or a credential sets this parameter, so
    /// that no argument may.
    fn is_reserved(&self, parameter: &Parameter, credentials: &[Credential]) -> bool {
        let headers = &self.api.headers;
        let has_name = |name: &str| name.eq_ignore_ascii_case(&parameter.name);
        let is_reserved_header = parameter.location == Location::Header
            && (RESERVED_HEADERS.into_iter().any(has_name)
                || headers.has_own(&parameter.name)
                || headers.forwarded.iter().any(|name| has_name(name)));
        let is_credential = credentials.iter().any(|credential| {
            credential.parameter.location == parameter.location
                && has_name(&credential.parameter.name)
        });
        is_reserved_header || is_credential
    }
}

/// Reads the `name` and `in` of a parameter or an API key scheme. The style is the default one.
pub(super) fn parse_parameter(definition: &Value) -> Result<Parameter, String> {
    let name = definition.get("name").filter(|name| !name.is_null());
    let location = Location::deserialize(&definition["in"]);
    match (name, location) {
        (Some(name), Ok(location)) => Ok(Parameter::new(&plain_text(name), location)),
        _ => Err("a parameter has no `name`, or no known `in`".into()),
    }
}

/// Gives `parameter` the `style` and `explode` of a Parameter Object or an Encoding Object.
pub(super) fn with_style(parameter: Parameter, definition: &Value) -> Result<Parameter, String> {
    let style = match definition.get("style") {
        Some(style) => Style::deserialize(style)
            .map_err(|_| format!("the style of {} is not known", quoted(&parameter.name)))?,
        None => parameter.style,
    };
    Ok(Parameter {
        style,
        explode: flag(&definition["explode"]).unwrap_or(style == Style::Form),
        item_styles: Vec::deserialize(&definition["x-item-styles"]).unwrap_or_default(),
        ..parameter
    })
}
