//! Turns each operation of a document into a tool.

use std::collections::HashSet;
use std::sync::Arc;

use reqwest::Method;
use serde_json::Value;

use super::arguments::ArgumentSchema;
use super::importer::Importer;
use super::references::{items, members, resolve};
use crate::sources::http::operation::{Operation, member_names, parse_method};
use crate::sources::http::parameter::{Location, Parameter};
use crate::sources::http::template::Template;
use crate::support::messages::{did_you_mean, quoted};
use crate::support::names::sanitize;
use crate::tool::{Source, Tool, ToolSpec};

/// The result of importing an OpenAPI document.
#[derive(Debug)]
#[non_exhaustive]
pub struct Imported {
    /// A tool for each operation that can be served.
    pub tools: Vec<Arc<dyn Tool>>,
    /// A message for each operation that cannot be served, which names it and gives the reason.
    pub skipped: Vec<String>,
    /// A message for each pattern of the filter that matches no operation.
    pub(super) warnings: Vec<String>,
}

impl<'a> Importer<'a> {
    /// Imports every operation that passes the API's filters.
    pub(super) fn import(mut self) -> Result<Imported, String> {
        self.check_credentials()?;

        let api = self.api;
        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        let mut skipped = Vec::new();
        let mut names = HashSet::new();
        let mut ids = Vec::new();
        for (path, path_item) in members(&self.root["paths"]) {
            // Other keys are extensions, such as `x-internal`.
            if !path.starts_with('/') {
                continue;
            }
            let path_item = match resolve(self.root, path_item) {
                Ok(path_item) => path_item,
                Err(cause) => {
                    skipped.push(format!("{}: {cause}", quoted(path)));
                    continue;
                }
            };

            for (key, operation) in members(path_item) {
                // A path item also has members that are not operations, such as `parameters`.
                let Ok(method) = parse_method(key) else {
                    continue;
                };
                let id = operation_id(operation, key, path);
                ids.push(id.clone());
                if !self.has_selected_tag(operation) || !api.tools.allows(&id) {
                    continue;
                }

                let name = format!("{}_{}", sanitize(&api.name), sanitize(&id));
                let label = quoted(&format!("{method} {path}"));
                let built = if names.insert(name.clone()) {
                    self.build_tool(name, method, path, path_item, operation)
                } else {
                    Err(format!(
                        "an earlier operation has the name {}",
                        quoted(&name)
                    ))
                };
                match built {
                    Ok(tool) => tools.push(Arc::new(tool)),
                    Err(cause) => skipped.push(format!("{label}: {}", api.vars.redact(&cause))),
                }
            }
        }

        if tools.is_empty()
            && let Some(first) = skipped.first()
        {
            return Err(format!(
                "none of its operations can be served, such as {first}"
            ));
        }
        Ok(Imported {
            tools,
            skipped,
            warnings: api.tools.warnings(&ids),
        })
    }

    /// Checks that each configured credential names a security scheme, and can be expanded.
    fn check_credentials(&self) -> Result<(), String> {
        let schemes = &self.root["components"]["securitySchemes"];
        for (name, secret) in &self.api.credentials {
            if schemes.get(name).is_none() {
                let hint = did_you_mean(name, member_names(schemes));
                let name = quoted(name);
                return Err(format!("its document has no security scheme {name}{hint}"));
            }
            if let Err(error) = self.api.vars.expand(secret) {
                return Err(format!("the credential {}: {error}", quoted(name)));
            }
        }
        Ok(())
    }

    fn has_selected_tag(&self, operation: &Value) -> bool {
        let selected = &self.api.tags;
        selected.is_empty()
            || items(&operation["tags"])
                .iter()
                .any(|tag| selected.iter().any(|wanted| tag == wanted))
    }

    fn build_tool(
        &mut self,
        name: String,
        method: Method,
        path: &str,
        path_item: &'a Value,
        operation: &'a Value,
    ) -> Result<Operation, String> {
        let mut arguments = ArgumentSchema::new(self.root);
        let credentials = self.credentials(operation)?;
        let parameters = self.parameters(path_item, operation, &credentials, &mut arguments)?;

        let template = Template::from_openapi_path(path);
        check_placeholders(&template, &parameters)?;

        let body = match operation.get("requestBody") {
            Some(body) => Some(self.body(resolve(self.root, body)?, &mut arguments)?),
            None => None,
        };

        let description = description(operation).unwrap_or_else(|| format!("{method} {path}"));
        let spec = ToolSpec::new(name, description)
            .with_input_schema(arguments.finish()?)
            .with_source(Source::OpenApi)
            .with_timeout(self.api.timeout);

        // The most specific list of servers applies.
        let server = [operation, path_item, self.root]
            .into_iter()
            .find_map(|level| items(&level["servers"]).first());
        let target = self.target(server)?;

        Ok(Operation {
            parameters,
            body,
            credentials,
            ..Operation::new(spec, method, target, template)
        })
    }
}

/// The `operationId`, or else one made from the method and the path, such as `get_pets_id`.
fn operation_id(operation: &Value, method: &str, path: &str) -> String {
    if let Some(id) = operation["operationId"].as_str() {
        return id.to_owned();
    }

    let mut words = vec![method];
    words.extend(path.split(['/', '{', '}']).filter(|word| !word.is_empty()));
    words.join("_")
}

/// The operation's summary and description, or `None` if it has neither.
fn description(operation: &Value) -> Option<String> {
    let mut paragraphs: Vec<_> = ["summary", "description"]
        .into_iter()
        .filter_map(|key| operation[key].as_str())
        .map(str::trim)
        .collect();
    paragraphs.dedup();

    let text = paragraphs.join("\n\n");
    (!text.is_empty()).then_some(text)
}

/// Checks that there is a path parameter for each placeholder.
fn check_placeholders(template: &Template, parameters: &[Parameter]) -> Result<(), String> {
    for name in template.placeholders() {
        let is_filled = parameters
            .iter()
            .any(|parameter| parameter.location == Location::Path && parameter.name == name);
        if !is_filled {
            return Err(format!("no parameter fills {} in its path", quoted(name)));
        }
    }
    Ok(())
}
