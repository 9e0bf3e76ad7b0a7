//! Turns each operation of a document into a tool.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize as _;
use serde_json::{Map, Value, json};
use url::Url;

use super::document::resolve;
use super::schemas::Converter;
use super::{Imported, OpenApi};
use crate::sources::http::HttpBody;
use crate::sources::http::operation::{
    self, BodyFrom, Credential, Operation, Parameter, Place, Target,
};
use crate::sources::http::styles::Style;
use crate::sources::http::template::Template;
use crate::support::messages::{clip, did_you_mean, quoted};
use crate::support::names::sanitize;
use crate::tool::{Source, ToolSpec};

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

struct Importer<'a> {
    api: &'a OpenApi,
    root: &'a Value,
    /// Where the document came from, if that was a URL.
    origin: Option<&'a Url>,
    limit: usize,
    targets: HashMap<String, Arc<Target>>,
}

/// The arguments of one tool, as they are gathered.
#[derive(Default)]
struct Inputs {
    properties: Map<String, Value>,
    required: Vec<Value>,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn import(
    api: &OpenApi,
    root: &Value,
    origin: Option<&Url>,
    limit: usize,
) -> Result<Imported, String> {
    let schemes = root["components"]["securitySchemes"].as_object();
    for (name, secret) in &api.credentials {
        if schemes.is_none_or(|schemes| !schemes.contains_key(name)) {
            let hint = did_you_mean(
                name,
                schemes.into_iter().flat_map(Map::keys).map(String::as_str),
            );
            return Err(format!(
                "its document has no security scheme {}{hint}",
                quoted(name)
            ));
        }
        api.vars
            .expand(secret)
            .map_err(|error| format!("the credential {}: {error}", quoted(name)))?;
    }
    let mut importer = Importer {
        api,
        root,
        origin,
        limit,
        targets: HashMap::new(),
    };
    let (mut imported, mut names) = (
        Imported {
            tools: Vec::new(),
            skipped: Vec::new(),
        },
        HashSet::new(),
    );
    for (path, item) in root["paths"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(path, _)| path.starts_with('/'))
    {
        let Ok(item) = resolve(root, item)
            .inspect_err(|cause| imported.skipped.push(format!("{}: {cause}", quoted(path))))
        else {
            continue;
        };
        for (verb, described) in item.as_object().into_iter().flatten() {
            let Ok(method) = operation::method(verb) else {
                continue;
            };
            let from_path = || {
                [verb.as_str()]
                    .into_iter()
                    .chain(path.split(['/', '{', '}']).filter(|word| !word.is_empty()))
                    .collect::<Vec<_>>()
                    .join("_")
            };
            let id = described["operationId"]
                .as_str()
                .map_or_else(from_path, Into::into);
            let is_tagged = api.tags.is_empty()
                || items(&described["tags"])
                    .iter()
                    .any(|tag| api.tags.iter().any(|wanted| tag == wanted));
            if !is_tagged || !api.tools.allows(&id) {
                continue;
            }
            let name = format!("{}_{}", sanitize(&api.name), sanitize(&id));
            let label = quoted(&format!("{method} {path}"));
            let made = match names.insert(name.clone()) {
                true => importer.operation(name, method, path, item, described),
                false => Err(format!(
                    "an earlier operation has the name {}",
                    quoted(&name)
                )),
            };
            match made {
                Ok(operation) => imported.tools.push(Arc::new(operation)),
                Err(cause) => imported
                    .skipped
                    .push(format!("{label}: {}", api.vars.redact(&cause))),
            }
        }
    }
    match imported
        .skipped
        .first()
        .filter(|_| imported.tools.is_empty())
    {
        Some(first) => Err(format!(
            "none of its operations can be served, such as {first}"
        )),
        None => Ok(imported),
    }
}

impl<'a> Importer<'a> {
    fn operation(
        &mut self,
        name: String,
        method: reqwest::Method,
        path: &str,
        item: &'a Value,
        described: &'a Value,
    ) -> Result<Operation, String> {
        let (mut converter, mut inputs, template) = (
            Converter::new(self.root),
            Inputs::default(),
            Template::of_path(path),
        );
        let credentials = self.credentials(described)?;
        let parameters =
            self.parameters([item, described], &credentials, &mut converter, &mut inputs)?;
        if let Some(missing) = template.placeholders().find(|name| {
            !parameters
                .iter()
                .any(|known| known.place == Place::Path && known.name == *name)
        }) {
            return Err(format!(
                "no parameter fills {} in its path",
                quoted(missing)
            ));
        }
        let body = described
            .get("requestBody")
            .map(|body| self.body(resolve(self.root, body)?, &mut converter, &mut inputs))
            .transpose()?;

        let mut words: Vec<_> = ["summary", "description"]
            .into_iter()
            .filter_map(|key| described[key].as_str())
            .map(str::trim)
            .collect();
        words.dedup();
        let description = Some(words.join("\n\n"))
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| format!("{method} {path}"));
        let schema = converter
            .finish(json!({ "properties": inputs.properties, "required": inputs.required }))?;
        let spec = ToolSpec::new(name, description)
            .with_input_schema(schema)
            .with_source(Source::OpenApi)
            .with_timeout(self.api.timeout);
        let servers = [described, item, self.root]
            .into_iter()
            .find_map(|level| items(&level["servers"]).first());
        Ok(Operation {
            parameters,
            body,
            credentials,
            ..Operation::new(spec, method, self.target(servers)?, template)
        })
    }

    fn target(&mut self, server: Option<&Value>) -> Result<Arc<Target>, String> {
        let (api, origin) = (self.api, self.origin);
        let from_document = || {
            let stated = server
                .and_then(|server| server["url"].as_str())
                .unwrap_or("/")
                .to_owned();
            let variables = server
                .and_then(|server| server["variables"].as_object())
                .into_iter()
                .flatten();
            let stated = variables.fold(stated, |url, (name, variable)| {
                url.replace(
                    &format!("{{{name}}}"),
                    &crate::sources::http::plain(&variable["default"]),
                )
            });
            let url = origin.map_or_else(|| Url::parse(&stated), |origin| origin.join(&stated));
            // Braces would be read as a variable of ours, which a document must not have sent
            // anywhere.
            let url = url
                .ok()
                .filter(|url| !url.as_str().contains('{'))
                .ok_or("its document names no server; give a base URL")?;
            match origin.is_some_and(|origin| origin.origin() != url.origin())
                && !(api.headers.is_empty() && api.credentials.is_empty())
            {
                true => Err(format!(
                    "its server {} is not where its document is, and is sent no secret; give that as the base URL",
                    clip(&url.origin().ascii_serialization(), 200)
                )),
                false => Ok(url.into()),
            }
        };
        let base = api
            .base_url
            .clone()
            .map_or_else(from_document, Ok)?
            .trim_end_matches('/')
            .to_owned();
        if let Some(known) = self.targets.get(&base) {
            return Ok(known.clone());
        }
        let target = Target::new(
            base.clone(),
            api.headers.clone(),
            api.vars.clone(),
            self.limit,
        )?;
        Ok(self.targets.entry(base).or_insert(target.into()).clone())
    }

    /// Those of the first alternative for which there are all the secrets. With none, the headers
    /// may be enough.
    fn credentials(&self, described: &Value) -> Result<Vec<Credential>, String> {
        let mut alternatives = items(described.get("security").unwrap_or(&self.root["security"]))
            .iter()
            .filter_map(Value::as_object);
        let chosen = alternatives.find(|schemes| {
            !schemes.is_empty()
                && schemes
                    .keys()
                    .all(|name| self.api.credentials.contains_key(name))
        });
        let credential = |name: &String| {
            let scheme = resolve(self.root, &self.root["components"]["securitySchemes"][name])?;
            let header = Parameter::new("Authorization", Place::Header);
            let (parameter, wrap): (_, fn(&str) -> String) = match (
                scheme["type"].as_str(),
                scheme["scheme"].as_str().map(str::to_lowercase).as_deref(),
            ) {
                (Some("apiKey"), _) => (named(scheme)?, str::to_owned),
                (Some("http"), Some("basic")) => (header, |secret| {
                    format!("Basic {}", BASE64_STANDARD.encode(secret))
                }),
                (Some("http"), Some("bearer")) | (Some("oauth2" | "openIdConnect"), _) => {
                    (header, |secret| format!("Bearer {secret}"))
                }
                _ => {
                    return Err(format!(
                        "its security scheme {} is of a kind that is not supported",
                        quoted(name)
                    ));
                }
            };
            Ok(Credential {
                parameter,
                value: self.api.credentials[name].clone(),
                wrap,
            })
        };
        chosen
            .into_iter()
            .flat_map(Map::keys)
            .map(credential)
            .collect()
    }

    /// Those of the path and of the operation, where the later replaces the earlier.
    fn parameters(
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
    fn body(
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
            operation::media_type(kind)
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
fn named(given: &Value) -> Result<Parameter, String> {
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
