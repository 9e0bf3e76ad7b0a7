//! Turns an operation's parameters and body into the arguments of a tool.

use serde::Deserialize as _;
use serde_json::{Map, Value, json};

use super::importer::Importer;
use super::references::{items, resolve};
use super::schemas::Converter;
use crate::sources::http::HttpBody;
use crate::sources::http::body::{self, BodyFrom};
use crate::sources::http::operation::Credential;
use crate::sources::http::parameter::{Parameter, Place, Style};
use crate::support::messages::quoted;

/// Headers that no argument sets. The specification says so of the first three.
const RESERVED: [&str; 8] = [
    "accept",
    "content-type",
    "authorization",
    "host",
    "cookie",
    "content-length",
    "transfer-encoding",
    "connection",
];

/// The arguments of one tool, as they are gathered.
#[derive(Default)]
pub(super) struct Inputs {
    pub(super) properties: Map<String, Value>,
    pub(super) required: Vec<Value>,
}

impl<'a> Importer<'a> {
    /// Those of the path and of the operation, where the later replaces the earlier.
    pub(super) fn parameters(
        &self,
        levels: [&'a Value; 2],
        credentials: &[Credential],
        converter: &mut Converter<'a>,
        inputs: &mut Inputs,
    ) -> Result<Vec<Parameter>, String> {
        let mut described = hashlink::LinkedHashMap::new();
        for parameter in levels
            .into_iter()
            .flat_map(|level| items(&level["parameters"]))
        {
            let parameter = resolve(self.root, parameter)?;
            described.replace((&parameter["name"], &parameter["in"]), parameter);
        }
        let mut parameters = Vec::new();
        for given in described.into_iter().map(|(_, given)| given) {
            let usual = named(given)?;
            let is_this = |name: &str| name.eq_ignore_ascii_case(&usual.name);
            let configured = RESERVED
                .into_iter()
                .chain(self.api.headers.iter().map(|(name, _)| name.as_str()));
            if usual.place == Place::Header && configured.into_iter().any(is_this)
                || credentials.iter().any(|secret| {
                    secret.parameter.place == usual.place && is_this(&secret.parameter.name)
                })
            {
                continue;
            }
            let style = given
                .get("style")
                .map_or(Ok(usual.style), Style::deserialize)
                .map_err(|_| format!("the style of {} is not known", quoted(&usual.name)))?;
            let as_json = given["content"]
                .as_object()
                .and_then(|content| content.values().next());
            let mut schema = converter.convert(&as_json.unwrap_or(given)["schema"]);
            if let Some(description) = given["description"].as_str() {
                schema["description"] = description.into();
            }
            let argument = inputs.add(
                &usual.name,
                given["in"].as_str().unwrap_or_default(),
                schema,
                usual.place == Place::Path || given["required"] == true,
            );
            parameters.push(Parameter {
                argument,
                style,
                explode: given["explode"].as_bool().unwrap_or(style == Style::Form),
                is_json: as_json.is_some(),
                ..usual
            });
        }
        Ok(parameters)
    }

    /// A plain object's properties become arguments of their own. Any other body is the argument
    /// `body`.
    pub(super) fn body(
        &self,
        body: &'a Value,
        converter: &mut Converter<'a>,
        inputs: &mut Inputs,
    ) -> Result<(HttpBody, BodyFrom, String), String> {
        let kind_of = |media_type: &str| match media_type.split(';').next().unwrap_or_default() {
            essence if essence.ends_with("json") || essence == "*/*" => Some(HttpBody::Json),
            "application/x-www-form-urlencoded" => Some(HttpBody::Form),
            essence => (!essence.starts_with("multipart/")).then_some(HttpBody::Raw),
        };
        let offered = body["content"]
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(media_type, content)| Some((kind_of(media_type)?, media_type, content)));
        let (kind, media_type, content) = offered
            .min_by_key(|(kind, ..)| *kind as u8)
            .ok_or("its body is multipart or has no type, which is not supported")?;
        let media_type = if media_type.contains('*') {
            body::media_type(kind)
        } else {
            media_type
        }
        .to_owned();
        let mut schema = if kind == HttpBody::Raw {
            json!({ "type": "string" })
        } else {
            converter.convert(resolve(self.root, &content["schema"])?)
        };
        let is_plain = ["anyOf", "allOf"]
            .iter()
            .all(|keyword| schema.get(keyword).is_none())
            && schema
                .get("additionalProperties")
                .is_none_or(|more| more == false);
        match schema["properties"].as_object().filter(|own| {
            is_plain
                && !own.is_empty()
                && own.keys().all(|name| !inputs.properties.contains_key(name))
        }) {
            Some(own) => {
                inputs.properties.extend(own.clone());
                inputs.required.extend(
                    items(&schema["required"])
                        .iter()
                        .filter(|name| {
                            body["required"] == true
                                && name.as_str().is_some_and(|name| own.contains_key(name))
                        })
                        .cloned(),
                );
                Ok((kind, BodyFrom::Rest, media_type))
            }
            None => {
                if let Some(description) = body["description"].as_str() {
                    schema["description"] = description.into();
                }
                Ok((
                    kind,
                    BodyFrom::Argument(inputs.add(
                        "body",
                        "body",
                        schema,
                        body["required"] == true,
                    )),
                    media_type,
                ))
            }
        }
    }
}

/// The parameter with the `name` and the `in` of `given`.
pub(super) fn named(given: &Value) -> Result<Parameter, String> {
    let (name, place) = given["name"]
        .as_str()
        .zip(Place::deserialize(&given["in"]).ok())
        .ok_or("a parameter has no `name`, or no known `in`")?;
    Ok(Parameter::new(name, place))
}

impl Inputs {
    /// Adds an argument, with `place` after its name if that is taken. Gives the name.
    fn add(&mut self, name: &str, place: &str, schema: Value, is_required: bool) -> String {
        let mut name = name.to_owned();
        while self.properties.contains_key(&name) {
            name = format!("{name}_{place}");
        }
        self.properties.insert(name.clone(), schema);
        self.required
            .extend(is_required.then(|| name.as_str().into()));
        name
    }
}
