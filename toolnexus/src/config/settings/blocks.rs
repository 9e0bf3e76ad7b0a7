//! The types that the blocks `toolnexus`, `a2a` and `mcpServer` of one file deserialize into.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::auth::{Auth, Texts};
use super::llm::Llm;
use super::shaping::{LockBlock, OrShort, OverrideSettings, RedactBlock};
use super::sources::{Api, BuiltinSettings, CodeMode, Http, Search, SubAgent};
use crate::auth::Group;
use crate::llm::BudgetSettings;
use crate::support::limits::Limits;
use crate::toolkit::endpoint::McpEndpoint;
use crate::toolkit::{ApprovalRule, Filter, Rule};

/// The settings of toolnexus itself.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(in crate::config) struct Settings {
    /// The model behind `chat`, and behind agents with no handler.
    pub(super) llm: Option<Llm>,
    /// More models by name, for the agents that ask for one.
    pub(super) models: BTreeMap<String, Llm>,
    /// What models may use in one task, and for one caller in a day.
    pub(super) budgets: BudgetSettings,
    /// Folders of skills, relative to this file.
    pub(super) skills: Vec<String>,
    /// Tools that make one HTTP request, by name.
    pub(super) http: BTreeMap<String, Http>,
    /// APIs by name. Their operations become tools called `{name}_{operationId}`.
    pub(super) openapi: BTreeMap<String, Api>,
    /// Agents that are tools, by name.
    pub(super) subagents: BTreeMap<String, SubAgent>,
    /// Settings of the built-in tools. The top-level `builtins` turns them on.
    pub(super) builtins: Option<BuiltinSettings>,
    /// A search in place of a large toolkit's tools.
    pub(super) tool_search: Option<Search>,
    /// The tool `run_code`, whose scripts call the other tools. It needs the feature `code`.
    #[schemars(with = "Option<OrShort<CodeMode, bool>>")]
    pub(super) code_mode: Option<CodeMode>,
    /// Changes to single tools, by the name under which each would be served.
    pub(super) overrides: BTreeMap<String, OverrideSettings>,
    /// Parts of the toolkit, each served at `/mcp/{name}`.
    pub(super) endpoints: BTreeMap<String, McpEndpoint>,
    /// The file in which the command `lock` records the definition of every tool.
    #[schemars(with = "Option<OrShort<LockBlock, String>>")]
    pub(super) lock: Option<LockBlock>,
    /// What to keep out of results, beside the secrets that this config expands.
    #[schemars(with = "Option<OrShort<RedactBlock, Vec<String>>>")]
    pub(super) redact: Option<RedactBlock>,
    /// Whether callers get only an id for an error that was not meant for them. The log has its
    /// cause.
    pub(super) mask_errors: Option<bool>,
    /// Who may call.
    pub(super) auth: Option<Auth>,
    /// What each caller may use. With no rules, everything.
    pub(super) access: Vec<Rule>,
    /// Who may see and do everything in the console, and read `/metrics` whatever the rules are.
    #[schemars(with = "Operators")]
    pub(super) operators: Group,
    /// Whether to serve the web console. It needs the feature `console`.
    pub(super) console: Option<bool>,
    /// An event in the log for each call and approval.
    pub(super) audit: Option<AuditSettings>,
    /// Where tasks are kept: `memory`, `sqlite:FILE`, `file:DIR` or `postgres://…`.
    pub(super) store: Option<String>,
    /// Bounds on size, count and time.
    pub(super) limits: Option<Limits>,
    /// The tools that wait for a person's yes.
    pub(super) approval: ApprovalSettings,
    /// Names beside loopback's that `Host` and `Origin` may have. `*` stands for any run of
    /// characters.
    pub(super) allowed_hosts: Vec<String>,
    /// The origins whose pages may use MCP, A2A and `/approvals` from a browser.
    pub(super) cors: Cors,
    /// The secret under which the logins to MCP servers are encrypted in the database. Of a list,
    /// the first encrypts and each decrypts.
    pub(super) encryption_key: Option<Texts>,
    /// The URL at which callers reach this server, for agents' cards and for logins.
    pub(super) public_url: Option<String>,
    /// A2A push notifications.
    pub(super) push: Option<Push>,
    /// The keys that sign the cards of the agents.
    pub(super) card_keys: Vec<CardKeySettings>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "CardKey")]
pub(super) struct CardKeySettings {
    /// An RSA, P-256, P-384 or Ed25519 key in PEM, such as `{file:cards.pem}`.
    pub(super) private_key: String,
    /// The id by which signatures name the key. By default its thumbprint.
    pub(super) key_id: Option<String>,
}

/// The operators. A caller needs to match only one of the three keys.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "it only gives a `Group` its released name in the schema"
)]
struct Operators {
    #[schemars(flatten)]
    group: Group,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Approval")]
pub(super) struct ApprovalSettings {
    /// Names of tools, in which `*` stands for any run of characters.
    pub(super) tools: Vec<String>,
    /// Also every tool that is destructive. An MCP server's tool is, unless its hints deny it.
    pub(super) destructive: bool,
    /// Approvals that someone else must give, or that expire.
    pub(super) rules: Vec<ApprovalRule>,
    /// Who is told of each approval that someone other than its requester must decide.
    pub(super) webhook: Option<Webhook>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Webhook {
    /// Where each approval is posted.
    pub(super) url: String,
    /// Extra headers.
    #[serde(default)]
    pub(super) headers: BTreeMap<String, String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Cors {
    /// Such as `https://app.example`. `*` stands for any run of characters.
    pub(super) origins: Vec<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct AuditSettings {
    /// Whether there are audit events. There are once this block is given, or authentication is on.
    pub(crate) enabled: Option<bool>,
    /// Whether they have each call's arguments.
    pub(crate) arguments: bool,
    /// How long a database keeps each event. By default 90 days. 0 keeps them out of it.
    pub(crate) retention_ms: Option<u64>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Push {
    /// Whether callers may register webhooks.
    pub(crate) enabled: Option<bool>,
    /// Whether webhooks may be at private and loopback addresses.
    pub(crate) allow_private_urls: Option<bool>,
    /// The wait before each retry of a delivery.
    pub(crate) retry_backoff_ms: Option<Vec<u64>>,
}

/// The toolkit as an A2A agent, run by the model.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct A2aBlock {
    /// The name on the card.
    pub(crate) name: Option<String>,
    /// What the agent does.
    pub(crate) description: Option<String>,
    /// The version on the card.
    pub(crate) version: Option<String>,
    /// Who offers the agent.
    pub(crate) provider: Option<Provider>,
    /// The URL of its icon.
    pub(crate) icon_url: Option<String>,
    /// The URL of its documentation.
    pub(crate) documentation_url: Option<String>,
    /// The names of its skills. By default it has all.
    pub(crate) skills: Option<Vec<String>>,
    /// Where tasks are kept.
    pub(super) store: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Provider {
    pub(crate) organization: String,
    pub(crate) url: String,
}

/// How this program presents itself as an MCP server.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct McpServerBlock {
    /// The server's name.
    pub(crate) name: Option<String>,
    /// The server's version.
    pub(crate) version: Option<String>,
    /// The tools to serve: a list of names, or names mapped to `true` or `false`.
    pub(super) tools: Value,
    #[serde(skip)]
    pub(crate) filter: Filter,
}
