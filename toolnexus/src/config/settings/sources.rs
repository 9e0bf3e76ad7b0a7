//! The sources that stand under `toolnexus`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hashlink::LinkedHashMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::agent::Agent;
use crate::sources::http::{HttpBody, HttpTool};
use crate::support::limits::millis;
use crate::support::vars::Vars;
use crate::tool::ToolSpec;
use crate::toolkit::{Filter, ToolSearch};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Http {
    /// What the tool does.
    #[serde(default)]
    description: String,
    /// By default `GET`.
    method: Option<String>,
    /// With a `{placeholder}` for each argument that stands in it.
    url: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// The arguments that go to the query.
    #[serde(default)]
    query: Vec<String>,
    /// The form of the body. By default JSON.
    body: Option<HttpBody>,
    /// The JSON Schema of the arguments.
    #[serde(alias = "schema")]
    input_schema: Option<serde_json::Map<String, Value>>,
    /// For one call, in milliseconds.
    #[serde(alias = "timeout")]
    timeout_ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(
    not(feature = "openapi"),
    expect(dead_code, reason = "it is read only to name the feature")
)]
pub(super) struct Api {
    /// The URL of the document, or its path from this file.
    #[serde(alias = "spec")]
    document: String,
    /// Where requests go. By default the document's `servers`.
    base_url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// A secret for each security scheme, by the scheme's name.
    #[serde(default)]
    credentials: BTreeMap<String, String>,
    /// Take only the operations with one of these tags.
    #[serde(default)]
    tags: Vec<String>,
    /// Take only the operations with these ids.
    include_tools: Option<Vec<String>>,
    /// Leave out the operations with these ids.
    #[serde(default)]
    exclude_tools: Vec<String>,
    /// For one call, in milliseconds.
    #[serde(alias = "timeout")]
    timeout_ms: Option<u64>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SubAgent {
    /// What it does, for whoever may hand it a task.
    description: String,
    /// Its system prompt. By default the description.
    instructions: String,
    /// Its tools by name, other sub-agents among them.
    tools: Vec<String>,
    /// Its skills by name.
    skills: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct BuiltinSettings {
    /// The folder that the file tools stay inside, from this file. By default the working
    /// directory.
    root: Option<String>,
    /// Whether `webfetch` may reach private and loopback addresses.
    allow_private_urls: bool,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Search {
    /// With more tools than this, a search is shown in their place. By default 100.
    threshold: Option<usize>,
    /// Tools that are shown all the same.
    pinned: Vec<String>,
    /// Whether MCP clients are shown the search too.
    pub(crate) gateway: bool,
}

impl Search {
    pub(crate) fn to_search(&self) -> ToolSearch {
        self.threshold
            .map(ToolSearch::above)
            .unwrap_or_default()
            .pin(&self.pinned)
    }
}

/// Those of all files. Of two with one name the later counts.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    pub(crate) http: LinkedHashMap<String, HttpTool>,
    #[cfg(feature = "openapi")]
    pub(crate) apis: LinkedHashMap<String, crate::sources::openapi::OpenApi>,
    pub(crate) agents: LinkedHashMap<String, Agent>,
    /// The built-in tools that are on, if any are.
    pub(crate) builtins: Option<Filter>,
    pub(crate) forbids_builtins: bool,
    pub(crate) root: Option<PathBuf>,
    pub(crate) allow_private_urls: bool,
}

impl Sources {
    pub(super) fn add_http(&mut self, name: String, given: Http, vars: &Vars) {
        let spec = given.input_schema.map(Value::from).into_iter().fold(
            ToolSpec::new(&name, given.description),
            ToolSpec::with_input_schema,
        );
        let spec = given
            .timeout_ms
            .map(millis)
            .into_iter()
            .fold(spec, ToolSpec::with_timeout);
        let tool =
            HttpTool::new(spec, given.method.unwrap_or("GET".into()), given.url).query(given.query);
        let mut tool = given.headers.into_iter().fold(
            given.body.into_iter().fold(tool, HttpTool::body),
            |tool, (name, value)| tool.header(name, value),
        );
        tool.vars = vars.fresh();
        self.http.replace(name, tool);
    }

    #[cfg(feature = "openapi")]
    pub(super) fn add_api(&mut self, name: String, given: Api, vars: &Vars) -> Result<(), String> {
        use crate::sources::openapi::OpenApi;
        let filter = given
            .include_tools
            .map(Filter::only)
            .unwrap_or_default()
            .except(given.exclude_tools);
        let mut api = given.base_url.into_iter().fold(
            OpenApi::new(&name, given.document)
                .tags(given.tags)
                .tools(filter),
            OpenApi::base_url,
        );
        api = given
            .timeout_ms
            .map(millis)
            .into_iter()
            .fold(api, OpenApi::timeout);
        api = given
            .headers
            .into_iter()
            .fold(api, |api, (name, value)| api.header(name, value));
        api = given
            .credentials
            .into_iter()
            .fold(api, |api, (scheme, secret)| api.credential(scheme, secret));
        api.vars = vars.fresh();
        self.apis.replace(name, api);
        Ok(())
    }

    #[cfg(not(feature = "openapi"))]
    pub(super) fn add_api(&mut self, _: String, _: Api, _: &Vars) -> Result<(), String> {
        Err("it needs the feature `openapi` of toolnexus; build the program with it".into())
    }

    pub(super) fn add_agent(&mut self, name: String, given: SubAgent) {
        let agent = Agent::new(&name)
            .path(&name)
            .description(given.description)
            .instructions(given.instructions);
        self.agents.replace(
            name,
            agent.tools_named(given.tools).skills_named(given.skills),
        );
    }

    pub(super) fn set_builtins(
        &mut self,
        given: BuiltinSettings,
        vars: &Vars,
    ) -> Result<(), String> {
        let root = given
            .root
            .map(|root| vars.fresh().expand(&root))
            .transpose()
            .map_err(|error| error.to_string())?;
        (self.root, self.allow_private_urls) = (
            root.map(|root| vars.config_dir.join(root)),
            given.allow_private_urls,
        );
        Ok(())
    }
}
