//! This crate's own settings. Under `toolnexus` any mistake stops start-up.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::auth::Auth;
use super::entry::tool_filter;
use super::report::Report;
use super::sources::{Api, BuiltinSettings, Http, Search, Sources, SubAgent};
use super::tree::{Member, Node};
use super::vars_for;
use crate::auth::Authenticator;
use crate::llm::Style;
use crate::support::limits::Limits;
use crate::support::messages::{did_you_mean, quoted};
use crate::support::vars::Vars;
use crate::toolkit::{Approval, Filter, Rule};

/// The settings of toolnexus itself.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Settings {
    /// The model behind `chat`, and behind agents with no handler.
    llm: Option<Llm>,
    /// Folders of skills, relative to this file.
    skills: Vec<String>,
    /// Tools that make one HTTP request, by name.
    http: BTreeMap<String, Http>,
    /// APIs by name. Their operations become tools called `{name}_{operationId}`.
    openapi: BTreeMap<String, Api>,
    /// Agents that are tools, by name.
    subagents: BTreeMap<String, SubAgent>,
    /// Settings of the built-in tools. The top-level `builtins` turns them on.
    builtins: Option<BuiltinSettings>,
    /// A search in place of a large toolkit's tools.
    tool_search: Option<Search>,
    /// Who may call.
    auth: Option<Auth>,
    /// What each caller may use. With no rules, everything.
    access: Vec<Rule>,
    /// Who may see and do everything in the console, and read `/metrics` whatever the rules are.
    operators: Operators,
    /// Whether to serve the web console. It needs the feature `console`.
    console: Option<bool>,
    /// An event in the log for each call and approval.
    audit: Option<AuditSettings>,
    /// Where tasks are kept: `memory`, `sqlite:FILE`, `file:DIR` or `postgres://…`.
    store: Option<String>,
    /// Bounds on size, count and time.
    limits: Option<Limits>,
    /// The tools that wait for a person's yes.
    approval: Approval,
    /// Names beside loopback's that `Host` and `Origin` may have. `*` stands for any run of
    /// characters.
    allowed_hosts: Vec<String>,
    /// The URL at which callers reach this server, for agents' cards.
    public_url: Option<String>,
    /// A2A push notifications.
    push: Option<Push>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Operators {
    /// The callers with one of these names. `*` stands for any run of characters.
    callers: Vec<String>,
    /// Also the callers who have all of these scopes.
    scopes: Vec<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AuditSettings {
    /// Whether there are audit events. There are once this block is given, or authentication is on.
    pub(crate) enabled: Option<bool>,
    /// Whether they have each call's arguments.
    pub(crate) arguments: bool,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Llm {
    /// Such as `https://api.openai.com/v1`.
    pub(crate) base_url: Option<String>,
    /// The API that the server speaks.
    pub(crate) style: Option<Style>,
    /// The model's id, sent as given.
    pub(crate) model: Option<String>,
    /// By default the provider's usual variable.
    pub(crate) api_key: Option<String>,
    /// Extra headers.
    pub(crate) headers: BTreeMap<String, String>,
    /// Extra members of each request, such as `temperature`.
    pub(crate) fields: Map<String, Value>,
    /// The system prompt.
    pub(crate) system: String,
    /// Replies of the model in one run.
    pub(crate) max_turns: Option<u32>,
    /// Tokens in one run, input and output together.
    pub(crate) max_tokens: Option<u64>,
    /// How deep agents may delegate within one another.
    pub(crate) max_depth: Option<usize>,
    /// The tokens past which the older part of a conversation is summed up.
    pub(crate) compact_above: Option<usize>,
    /// Tokens in one reply.
    pub(crate) max_output_tokens: Option<u64>,
    /// The time for one run.
    pub(crate) timeout_ms: Option<u64>,
    /// Repeats of a request that failed in a way that may pass.
    pub(crate) retries: Option<u32>,
    /// Calls of one turn that run at once.
    pub(crate) parallel_calls: Option<usize>,
    /// Characters of a tool's result that the model sees at once.
    pub(crate) output_chars: Option<usize>,
    /// Use Anthropic's prompt cache.
    pub(crate) prompt_caching: bool,
    /// Have the provider hold calls to their schemas.
    pub(crate) strict: bool,
    #[serde(skip)]
    pub(crate) vars: Vars,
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
#[serde(default)]
pub(crate) struct A2aBlock {
    /// The name on the card.
    pub(crate) name: Option<String>,
    /// What the agent does.
    pub(crate) description: Option<String>,
    /// The version on the card.
    pub(crate) version: Option<String>,
    /// Who offers the agent.
    pub(crate) provider: Option<Provider>,
    /// The names of its skills. By default it has all.
    pub(crate) skills: Option<Vec<String>>,
    /// Where tasks are kept.
    store: Option<String>,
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
    tools: Value,
    #[serde(skip)]
    pub(crate) filter: Filter,
}

/// The settings of all files. Lists and limits add up, and otherwise a later key replaces an
/// earlier.
#[derive(Clone, Default)]
pub(crate) struct Merged {
    pub(crate) llm: Option<Llm>,
    pub(crate) skills: Vec<PathBuf>,
    pub(crate) sources: Sources,
    pub(crate) search: Option<Search>,
    pub(crate) auth: Option<std::sync::Arc<dyn Authenticator>>,
    pub(crate) access: Vec<Rule>,
    pub(crate) operators: Vec<Rule>,
    pub(crate) console: Option<bool>,
    pub(crate) audit: Option<AuditSettings>,
    pub(crate) store: Option<String>,
    limits: Map<String, Value>,
    pub(crate) approval: Approval,
    pub(crate) allowed_hosts: Vec<String>,
    pub(crate) public_url: Option<String>,
    pub(crate) push: Push,
    pub(crate) a2a: Option<A2aBlock>,
    pub(crate) mcp_server: Option<McpServerBlock>,
}

impl Merged {
    /// `base` with the limits that the files state.
    pub(crate) fn limits_over(&self, base: Limits) -> Limits {
        let Ok(Value::Object(mut all)) = serde_json::to_value(&base) else {
            return base;
        };
        all.extend(self.limits.clone());
        Limits::deserialize(all).unwrap_or(base)
    }

    pub(super) fn read(&mut self, blocks: &[&Member], path: &Path, report: &mut Report<'_>) {
        for (position, block) in blocks.iter().enumerate() {
            if blocks[..position]
                .iter()
                .any(|earlier| earlier.is(&block.key))
            {
                return report.fatal(
                    block.at,
                    format_args!("{} is given twice; join the two", quoted(&block.key)),
                );
            }
            let is_off = block.flag() == Some(false) || matches!(block.node, Node::Null);
            if block.is("toolnexus") {
                self.read_settings(block, &vars_for(path), report);
            } else if block.is("builtins") {
                self.sources.read_builtins(block, report);
            } else if is_off {
                // It asks for nothing.
            } else if block.is("a2a") {
                self.a2a = lenient(
                    block,
                    &[
                        "name",
                        "description",
                        "version",
                        "provider",
                        "skills",
                        "store",
                    ],
                    report,
                );
                match self
                    .a2a
                    .as_ref()
                    .and_then(|a2a| a2a.store.as_ref())
                    .map(|url| store_url(url, &vars_for(path)))
                    .transpose()
                {
                    Ok(url) => self.store = url.or(self.store.take()),
                    Err(cause) => report.fatal(block.at, format_args!("`a2a.store`: {cause}")),
                }
            } else {
                self.mcp_server = mcp_server(block, report);
            }
        }
    }

    fn read_settings(&mut self, block: &Member, vars: &Vars, report: &mut Report<'_>) {
        if !matches!(block.node, Node::Map(_)) {
            return report.fatal(block.at, "`toolnexus` must be an object");
        }
        refuse_repeats(block, report);
        // One at a time, so that every mistake is reported at once.
        for member in block
            .members()
            .iter()
            .filter(|member| !member.key.starts_with("//"))
        {
            let value = match member.to_value() {
                Value::String(only) if matches!(member.key.as_str(), "skills" | "allowedHosts") => {
                    vec![only].into()
                }
                Value::Bool(on) if member.key == "audit" => serde_json::json!({ "enabled": on }),
                Value::Null if member.key == "auth" => Map::new().into(),
                value => value,
            };
            let Some(given) = typed(
                block,
                Map::from_iter([(member.key.clone(), value)]).into(),
                report,
            ) else {
                continue;
            };
            if let Err(cause) = self.add(given, member, vars) {
                report.fatal(
                    member.at,
                    format_args!("`toolnexus.{}`: {cause}", member.key),
                );
            }
        }
    }

    fn add(&mut self, given: Settings, member: &Member, vars: &Vars) -> Result<(), String> {
        let expand = |text: &String| vars.expand(text).map_err(|error| error.to_string());
        given
            .llm
            .iter()
            .flat_map(|llm| &llm.api_key)
            .for_each(|key| crate::support::process::withhold(key));
        self.llm = given
            .llm
            .map(|llm| Llm {
                vars: vars.clone(),
                ..llm
            })
            .or(self.llm.take());
        self.push = given.push.unwrap_or(std::mem::take(&mut self.push));
        self.approval = std::mem::take(&mut self.approval).and(given.approval);
        self.store = given
            .store
            .as_ref()
            .map(|url| store_url(url, vars))
            .transpose()?
            .or(self.store.take());
        self.public_url = given
            .public_url
            .as_ref()
            .map(expand)
            .transpose()?
            .or(self.public_url.take());
        self.allowed_hosts.extend(
            given
                .allowed_hosts
                .iter()
                .map(expand)
                .collect::<Result<Vec<_>, _>>()?,
        );
        for folder in &given.skills {
            self.skills.push(vars.config_dir.join(expand(folder)?));
        }
        if given.limits.is_some() {
            self.limits.extend(
                member
                    .members()
                    .iter()
                    .map(|limit| (limit.key.clone(), limit.to_value())),
            );
        }
        self.auth = given
            .auth
            .map(|auth| auth.build(vars))
            .transpose()?
            .or(self.auth.take());
        self.search = given.tool_search.or(self.search.take());
        given
            .http
            .into_iter()
            .for_each(|(name, tool)| self.sources.add_http(name, tool, vars));
        given
            .openapi
            .into_iter()
            .try_for_each(|(name, api)| self.sources.add_api(name, api, vars))?;
        given
            .subagents
            .into_iter()
            .for_each(|(name, agent)| self.sources.add_agent(name, agent));
        given
            .builtins
            .into_iter()
            .try_for_each(|settings| self.sources.set_builtins(settings, vars))?;
        self.audit = given.audit.or(self.audit.take());
        if member.is("access") && given.access.is_empty() {
            return Err(
                "it has no rule, which would allow everything; add one, or remove it".into(),
            );
        }
        self.access.extend(given.access);
        let operators = [
            Rule::callers(given.operators.callers),
            Rule::scopes(given.operators.scopes),
        ];
        self.operators
            .extend(operators.into_iter().filter(|rule| !rule.is_for_nobody()));
        self.console = given.console.or(self.console);
        if given.console == Some(true) && cfg!(not(feature = "console")) {
            return Err(
                "it needs the feature `console` of toolnexus; build the program with it".into(),
            );
        }
        Ok(())
    }
}

/// A store's URL, with a path in it taken from the config's folder.
fn store_url(template: &str, vars: &Vars) -> Result<String, String> {
    let url = vars.expand(template).map_err(|error| error.to_string())?;
    Ok(match url.split_once(':') {
        Some((scheme @ ("sqlite" | "file"), path)) if !matches!(path, "" | ":memory:") => {
            format!(
                "{scheme}:{}",
                vars.config_dir
                    .join(path.strip_prefix("//").unwrap_or(path))
                    .display()
            )
        }
        _ => {
            crate::support::process::withhold(template);
            url
        }
    })
}

fn mcp_server(block: &Member, report: &mut Report<'_>) -> Option<McpServerBlock> {
    if block.members().iter().any(|member| {
        member
            .get("command")
            .or(member.get("url"))
            .is_some_and(|value| value.flag().is_none())
    }) {
        report.bad_entry(
            block.at,
            "`mcpServer` describes this program's own server; for a list of servers write `mcpServers`",
        );
        return None;
    }
    let read: McpServerBlock = lenient(block, &["name", "version", "tools"], report)?;
    let Some(tools) = block.get("tools").filter(|_| !read.tools.is_null()) else {
        return Some(read);
    };
    let filter = tool_filter(tools);
    if filter.is_none() {
        report.fatal(
            tools.at,
            "`mcpServer.tools` must be a list of names, or map names to `true` or `false`",
        );
    }
    Some(McpServerBlock {
        filter: filter?,
        ..read
    })
}

/// A block whose format is shared with other libraries, which may know more keys.
fn lenient<T: DeserializeOwned + Default>(
    block: &Member,
    known: &[&str],
    report: &mut Report<'_>,
) -> Option<T> {
    for member in block
        .members()
        .iter()
        .filter(|member| !known.contains(&member.key.as_str()) && !member.is_comment())
    {
        let hint = did_you_mean(&member.key, known.iter().copied());
        report.warning(
            member.at,
            format_args!(
                "`{}`: the key {} is not known, and is ignored{hint}",
                block.key,
                quoted(&member.key)
            ),
        );
    }
    if block.flag() == Some(true) {
        Some(T::default())
    } else {
        typed(block, block.to_value(), report)
    }
}

fn refuse_repeats(parent: &Member, report: &mut Report<'_>) {
    let mut seen = HashSet::new();
    for member in parent
        .members()
        .iter()
        .filter(|member| !member.key.starts_with("//"))
    {
        if !seen.insert(&member.key) {
            report.fatal(
                member.at,
                format_args!("{} is given twice; remove one", quoted(&member.key)),
            );
        }
        refuse_repeats(member, report);
    }
}

/// Reads `value`, which is `block` or a part of it, or reports the key that is wrong.
fn typed<T: DeserializeOwned>(block: &Member, value: Value, report: &mut Report<'_>) -> Option<T> {
    let error = match serde_path_to_error::deserialize(value) {
        Ok(read) => return Some(read),
        Err(error) => error,
    };
    let culprit = error.path().iter().fold(block, |parent, step| {
        parent
            .members()
            .iter()
            .rfind(|member| member.key == step.to_string())
            .unwrap_or(parent)
    });
    let message = error.inner().to_string();
    // serde quotes the value that it found, which may be a secret.
    let cause = match message.rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("unknown field") => {
            let hint = did_you_mean(&culprit.key, expected.split('`').skip(1).step_by(2));
            format!(
                "unknown key{}",
                if hint.is_empty() {
                    format!("; expected {expected}")
                } else {
                    hint
                }
            )
        }
        Some((_, expected)) => format!("expected {}", crate::tool::in_json_words(expected)),
        None => message.replace("field", "key"),
    };
    let key = format!("{}.{}", block.key, error.path());
    report.fatal(
        culprit.at,
        format_args!("{}: {cause}", quoted(key.trim_end_matches('.'))),
    );
    None
}
