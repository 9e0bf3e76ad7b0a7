//! The sources of tools under `toolnexus`: HTTP tools, OpenAPI documents and sub-agents.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hashlink::LinkedHashMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::agent::Agent;
use crate::sources::http::{ClientCredentials, HttpBody, HttpTool};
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
    /// The headers that are passed on from each caller's own request.
    #[serde(default)]
    forward_headers: Vec<String>,
    /// The headers of a response that are shown in the result.
    #[serde(default)]
    response_headers: Vec<String>,
    /// The OAuth client for which a bearer token is fetched.
    client_credentials: Option<OAuthClient>,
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
    /// An OAuth client for each security scheme, by the scheme's name.
    #[serde(default)]
    client_credentials: BTreeMap<String, OAuthClient>,
    /// The headers that are passed on from each caller's own request.
    #[serde(default)]
    forward_headers: Vec<String>,
    /// The headers of a response that are shown in the result, beside the declared ones.
    #[serde(default)]
    response_headers: Vec<String>,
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

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct OAuthClient {
    client_id: String,
    client_secret: String,
    /// The token endpoint. For an OpenAPI document it is by default the scheme's `tokenUrl`.
    token_url: Option<String>,
    /// The scopes to ask for. For an OpenAPI document they are by default each operation's own.
    scopes: Option<Vec<String>>,
    /// The audience to ask for.
    audience: Option<String>,
}

impl OAuthClient {
    fn into_credentials(self) -> ClientCredentials {
        // With the secret, a local server could act as the program.
        crate::support::process::withhold(&self.client_secret);

        let mut client = ClientCredentials::new(self.client_id, self.client_secret);
        if let Some(url) = self.token_url {
            client = client.token_url(url);
        }
        if let Some(scopes) = self.scopes {
            client = client.scopes(scopes);
        }
        if let Some(audience) = self.audience {
            client = client.audience(audience);
        }
        client
    }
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
    /// Its model among `toolnexus.models`. By default that of the run which calls it.
    model: Option<String>,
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
        let search = match self.threshold {
            Some(threshold) => ToolSearch::above(threshold),
            None => ToolSearch::default(),
        };
        search.pin(&self.pinned)
    }
}

/// Code mode. `true` or `false` alone will do too.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "`true`, `false` or an object"
)]
pub(crate) struct CodeMode {
    /// Whether models are offered `run_code`. They are once this block is given.
    pub(crate) enabled: bool,
    /// Whether MCP clients and the bridge are offered it too.
    pub(crate) gateway: bool,
}

impl Default for CodeMode {
    fn default() -> Self {
        Self {
            enabled: true,
            gateway: false,
        }
    }
}

/// The sources of tools from all config files. If two have the same name, the later one wins.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    pub(crate) http: LinkedHashMap<String, HttpTool>,
    #[cfg(feature = "openapi")]
    pub(crate) apis: LinkedHashMap<String, crate::sources::openapi::OpenApi>,
    pub(crate) agents: LinkedHashMap<String, Agent>,
    /// The built-in tools that the config turns on, if it turns any on.
    pub(crate) builtins: Option<Filter>,
    /// Whether the config turns the built-in tools off, even if the program's code adds them.
    pub(crate) forbids_builtins: bool,
    /// The folder that the built-in file tools are confined to.
    pub(crate) root: Option<PathBuf>,
    /// Whether the built-in `webfetch` may reach private and loopback addresses.
    pub(crate) allow_private_urls: bool,
}

impl Sources {
    pub(super) fn add_http(&mut self, name: String, settings: Http, vars: &Vars) {
        let mut spec = ToolSpec::new(&name, settings.description);
        if let Some(schema) = settings.input_schema {
            spec = spec.with_input_schema(Value::from(schema));
        }
        if let Some(timeout_ms) = settings.timeout_ms {
            spec = spec.with_timeout(millis(timeout_ms));
        }

        let method = settings.method.unwrap_or("GET".into());
        let mut tool = HttpTool::new(spec, method, settings.url).query(settings.query);
        if let Some(body) = settings.body {
            tool = tool.body(body);
        }
        for (header, value) in settings.headers {
            tool = tool.header(header, value);
        }
        for name in settings.forward_headers {
            tool = tool.forward_header(name);
        }
        for name in settings.response_headers {
            tool = tool.response_header(name);
        }
        if let Some(client) = settings.client_credentials {
            tool = tool.client_credentials(client.into_credentials());
        }
        tool.vars = vars.without_secrets();

        self.http.replace(name, tool);
    }

    #[cfg(feature = "openapi")]
    pub(super) fn add_api(
        &mut self,
        name: String,
        settings: Api,
        vars: &Vars,
    ) -> Result<(), String> {
        let included = settings.include_tools.map(Filter::only).unwrap_or_default();
        let mut api = crate::sources::openapi::OpenApi::new(&name, settings.document)
            .tags(settings.tags)
            .tools(included.except(settings.exclude_tools));

        if let Some(url) = settings.base_url {
            api = api.base_url(url);
        }
        if let Some(timeout_ms) = settings.timeout_ms {
            api = api.timeout(millis(timeout_ms));
        }
        for (header, value) in settings.headers {
            api = api.header(header, value);
        }
        for (scheme, secret) in settings.credentials {
            api = api.credential(scheme, secret);
        }
        for name in settings.forward_headers {
            api = api.forward_header(name);
        }
        for name in settings.response_headers {
            api = api.response_header(name);
        }
        for (scheme, client) in settings.client_credentials {
            api = api.client_credentials(scheme, client.into_credentials());
        }
        api.vars = vars.without_secrets();

        self.apis.replace(name, api);
        Ok(())
    }

    #[cfg(not(feature = "openapi"))]
    pub(super) fn add_api(&mut self, _: String, _: Api, _: &Vars) -> Result<(), String> {
        Err("it needs the feature `openapi` of toolnexus; build the program with it".into())
    }

    pub(super) fn add_agent(&mut self, name: String, settings: SubAgent) {
        let mut agent = Agent::new(&name)
            .path(&name)
            .description(settings.description)
            .instructions(settings.instructions)
            .tools_named(settings.tools)
            .skills_named(settings.skills);
        if let Some(model) = settings.model {
            agent = agent.model(model);
        }
        self.agents.replace(name, agent);
    }

    /// Applies `toolnexus.builtins`, which configures the built-in tools but does not turn them on.
    pub(super) fn configure_builtins(
        &mut self,
        settings: BuiltinSettings,
        vars: &Vars,
    ) -> Result<(), String> {
        self.root = match settings.root {
            Some(root) => {
                let root = vars
                    .without_secrets()
                    .expand(&root)
                    .map_err(|error| error.to_string())?;
                Some(vars.config_dir.join(root))
            }
            None => None,
        };
        self.allow_private_urls = settings.allow_private_urls;
        Ok(())
    }
}
