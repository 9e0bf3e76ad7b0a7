//! Turns each operation of a document into a tool.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::arguments::ArgumentSchema;
use super::budget;
use super::importer::Importer;
use super::listing::Listed;
use super::references::items;
use crate::sources::http::operation::Operation;
use crate::sources::http::template::Template;
use crate::support::messages::{clip, quoted};
use crate::tool::{Source, Tool, ToolSpec};

/// How many tools or files of one kind the warnings name.
const MAX_NAMED: usize = 3;

/// The result of importing an OpenAPI document.
#[derive(Debug)]
#[non_exhaustive]
pub struct Imported {
    /// A tool for each operation that can be served.
    pub tools: Vec<Arc<dyn Tool>>,
    /// A message for each operation that cannot be served, which names it and gives the reason.
    pub skipped: Vec<String>,
    /// A message for each thing that works, but perhaps not as expected: a tool that has been
    /// renamed, schemas that are shown in outline, or a filter that matches no operation.
    pub warnings: Vec<String>,
}

impl Importer<'_> {
    /// Imports every operation that passes the API's filters.
    pub(super) fn import(mut self) -> Result<Imported, String> {
        self.check_credentials()?;

        let api = self.api;
        let mut skipped = Vec::new();
        let mut operations = self.list(&mut skipped)?;
        if operations.is_empty() && skipped.is_empty() {
            self.warn("has no operations in its document");
        }
        let ids: Vec<_> = operations.iter().map(Listed::id).collect();
        self.warnings.extend(api.tools.warnings(&ids));
        operations.retain(|listed| {
            self.has_selected_tag(&listed.operation) && api.tools.allows(&listed.id())
        });

        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        let mut outlined = Vec::new();
        for (name, listed) in self.tool_names(&operations).into_iter().zip(&operations) {
            match self.build_tool(name, listed, &mut outlined) {
                Ok(tool) => tools.push(Arc::new(tool)),
                Err(cause) => skipped.push(format!("{}: {cause}", listed.label())),
            }
        }
        self.warn_of_outlines(&outlined);
        self.warn_of_unread_files(&skipped);

        let skipped: Vec<_> = skipped.iter().map(|cause| api.vars.redact(cause)).collect();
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
            warnings: self.warnings,
        })
    }

    fn has_selected_tag(&self, operation: &Value) -> bool {
        let selected = &self.api.tags;
        selected.is_empty()
            || items(&operation["tags"])
                .iter()
                .any(|tag| selected.iter().any(|wanted| tag == wanted))
    }

    /// Names the files that could not be read, and that no message has named yet. Such a file may
    /// be for a part of a schema that an outline leaves out.
    fn warn_of_unread_files(&mut self, skipped: &[String]) {
        let document = self.document;
        let names = document.files.keys();
        let failures = names.filter_map(|name| document.look_up(name).err());
        let causes: BTreeSet<String> = failures.map(String::from).collect();

        let given = [skipped, &self.warnings].concat().join("\n");
        let unnamed = causes.iter().filter(|cause| !given.contains(*cause));
        for cause in unnamed.take(MAX_NAMED) {
            self.warn(&format!("has a part that cannot be read: {cause}"));
        }
    }

    fn warn_of_outlines(&mut self, names: &[String]) {
        if names.is_empty() {
            return;
        }
        let named = names.iter().take(MAX_NAMED);
        let named: Vec<_> = named.map(|name| quoted(name)).collect();
        self.warn(&format!(
            "shows only an outline of each schema over {} bytes (`toolnexus.limits.schemaBytes`): \
             {} in all, such as that of {}",
            self.limits.schema_bytes,
            names.len(),
            named.join(", ")
        ));
    }

    /// Builds one tool. Its name is added to `outlined` if its schema is over the budget.
    fn build_tool(
        &mut self,
        name: String,
        listed: &Listed,
        outlined: &mut Vec<String>,
    ) -> Result<Operation, String> {
        let mut definitions = self.definitions(&[&listed.shared, &listed.operation])?;
        let upgraded;
        let mut operation = &listed.operation;
        if self.is_swagger {
            upgraded = self.upgrade_operation(operation, &definitions);
            operation = &upgraded;
            definitions = items(&upgraded["parameters"]).to_vec();
        }

        // The most specific list of servers applies.
        let server = [operation, &listed.shared, self.document.root()]
            .into_iter()
            .find_map(|level| items(&level["servers"]).first());
        let target = self.target(server)?;
        let credentials = self.credentials(&listed.operation, &target)?;

        let path = Template::from_openapi_path(&listed.path);
        let mut arguments = ArgumentSchema::default();
        let parameters = self.parameters(&definitions, &path, &credentials, &mut arguments)?;
        let body = self.body(&operation["requestBody"], &listed.method, &mut arguments)?;
        let responses = self.responses(&operation["responses"]);

        let max_bytes = self.limits.schema_bytes;
        let input = budget::complete(&mut self.converter, arguments.finish(), max_bytes)?;
        let mut description = clip(&description(listed), max_bytes).into_owned();
        if let Some(omissions) = input.omissions {
            description = format!("{description}\n\n{omissions}");
            outlined.push(name.clone());
        }
        let spec = ToolSpec::new(name, description)
            .with_input_schema(input.schema)
            .with_source(Source::OpenApi)
            .with_timeout(self.api.timeout);

        let operation = Operation {
            parameters,
            body,
            credentials,
            accept: responses.accept(),
            response_headers: responses.headers,
            ..Operation::new(spec, listed.method.clone(), target, path)
        };
        Ok(operation.with_spread_arguments())
    }
}

/// The operation's summary and description, or its method and path if it has neither.
fn description(listed: &Listed) -> String {
    let mut paragraphs: Vec<_> = ["summary", "description"]
        .into_iter()
        .filter_map(|key| listed.operation[key].as_str())
        .map(str::trim)
        .filter(|paragraph| !paragraph.is_empty())
        .collect();
    paragraphs.dedup();

    if paragraphs.is_empty() {
        return format!("{} {}", listed.method, listed.path);
    }
    paragraphs.join("\n\n")
}
