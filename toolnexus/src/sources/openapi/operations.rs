//! Turns each operation of a document into a tool.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Map, Value, json};
use url::Url;

use super::arguments::Inputs;
use super::importer::Importer;
use super::references::{items, resolve};
use super::schemas::Converter;
use super::settings::OpenApi;
use crate::sources::http::operation::{self, Operation};
use crate::sources::http::parameter::Place;
use crate::sources::http::template::Template;
use crate::support::messages::{did_you_mean, quoted};
use crate::support::names::sanitize;
use crate::tool::{Source, Tool, ToolSpec};

/// What came of a document.
#[derive(Debug)]
#[non_exhaustive]
pub struct Imported {
    /// A tool for each operation that can be served.
    pub tools: Vec<Arc<dyn Tool>>,
    /// Each of the others, with the reason.
    pub skipped: Vec<String>,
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
}
