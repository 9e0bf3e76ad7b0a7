//! Reads the blocks of settings in each file, and merges them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::blocks::{A2aBlock, AuditSettings, McpServerBlock, Push, Settings};
use super::builtins;
use super::deserialize::{deserialize, deserialize_lenient, refuse_duplicate_keys};
use super::llm::Llm;
use super::sources::{CodeMode, Search, Sources};
use crate::config::report::Report;
use crate::config::tree::Member;
use crate::config::vars::vars_for;
use crate::config::{filter, layout, templates};
use crate::llm::BudgetSettings;
use crate::serve::a2a::CardKey;
use crate::serve::policy::PolicyParts;
use crate::support::json::to_value;
use crate::support::limits::Limits;
use crate::support::messages::quoted;
use crate::support::process::withhold;
use crate::support::vars::Vars;
use crate::tasks::store::Location;
use crate::toolkit::{Approval, Shaping};

const A2A_KEYS: [&str; 8] = [
    "name",
    "description",
    "version",
    "provider",
    "iconUrl",
    "documentationUrl",
    "skills",
    "store",
];
const MCP_SERVER_KEYS: [&str; 3] = ["name", "version", "tools"];

/// The settings of all config files together.
///
/// Lists and limits accumulate. For any other key, a later file replaces an earlier one.
#[derive(Clone, Default)]
pub(crate) struct Merged {
    pub(crate) llm: Option<Llm>,
    pub(crate) models: BTreeMap<String, Llm>,
    pub(crate) budgets: BudgetSettings,
    pub(crate) skills: Vec<PathBuf>,
    pub(crate) sources: Sources,
    pub(crate) search: Option<Search>,
    pub(crate) code_mode: Option<CodeMode>,
    pub(crate) policy: PolicyParts,
    pub(crate) shaping: Shaping,
    /// The variables that peers, HTTP tools and APIs read, each with the name of one that does.
    pub(crate) source_variables: Vec<(String, String)>,
    /// Whether an access rule has an empty list of `callers` or `scopes`. The first release took
    /// that to restrict nobody, so it cannot stop start-up.
    pub(crate) has_emptied_rule: bool,
    pub(crate) cors_origins: Vec<String>,
    pub(crate) encryption_keys: Vec<SecretString>,
    /// The files that secrets have been read from, which a reload reads again.
    pub(crate) secret_files: Vec<PathBuf>,
    pub(crate) console: Option<bool>,
    pub(crate) masks_errors: Option<bool>,
    pub(crate) audit: Option<AuditSettings>,
    pub(crate) store: Option<String>,
    /// Only the limits that a file states, so that the others keep their values from the code.
    limits: Map<String, Value>,
    pub(crate) approval: Approval,
    pub(crate) allowed_hosts: Vec<String>,
    pub(crate) public_url: Option<String>,
    pub(crate) push: Push,
    pub(crate) card_keys: Vec<CardKey>,
    pub(crate) a2a: Option<A2aBlock>,
    pub(crate) mcp_server: Option<McpServerBlock>,
}

impl Merged {
    /// Returns `base` with each limit that a file states overridden.
    pub(crate) fn limits_over(&self, base: Limits) -> Limits {
        let Ok(Value::Object(mut limits)) = serde_json::to_value(&base) else {
            return base;
        };
        limits.extend(self.limits.clone());
        Limits::deserialize(limits).unwrap_or(base)
    }

    /// Merges in the `blocks` of settings from the file at `path`.
    pub(in crate::config) fn read(
        &mut self,
        blocks: &[&Member],
        path: &Path,
        report: &mut Report<'_>,
    ) {
        for (index, block) in blocks.iter().enumerate() {
            if blocks[..index].iter().any(|earlier| earlier.is(&block.key)) {
                report.fatal(
                    block.offset,
                    format_args!("{} is given twice; join the two", quoted(&block.key)),
                );
                return;
            }

            if block.is("toolnexus") {
                let vars = vars_for(path);
                self.read_toolnexus(block, &vars, report);
                self.shaping.secrets.push(vars.expanded.clone());
                self.secret_files.extend(vars.files_read());
            } else if block.is("builtins") {
                builtins::read(block, &mut self.sources, report);
            } else if block.is_off() {
                // An `a2a` or `mcpServer` that is off leaves that of an earlier file in place.
            } else if block.is("a2a") {
                self.read_a2a(block, &vars_for(path), report);
            } else {
                self.mcp_server = read_mcp_server(block, report);
                let filter = self.mcp_server.as_ref().map(|block| block.filter.clone());
                self.policy.mcp_tools = filter.unwrap_or_default();
            }
        }
    }

    /// Records the variables that the entry of a peer, an HTTP tool or an API reads.
    pub(in crate::config) fn note_variables(&mut self, entry: &Member) {
        let names = templates::variables(entry).into_iter();
        (self.source_variables).extend(names.map(|name| (name, entry.key.clone())));
    }

    fn read_a2a(&mut self, block: &Member, vars: &Vars, report: &mut Report<'_>) {
        self.a2a = deserialize_lenient(block, &A2A_KEYS, report);

        if let Some(a2a) = &self.a2a
            && let Some(template) = &a2a.store
        {
            match store_url(template, vars) {
                Ok(url) => self.store = Some(url),
                Err(cause) => report.fatal(block.offset, format_args!("`a2a.store`: {cause}")),
            }
        }
    }

    fn read_toolnexus(&mut self, block: &Member, vars: &Vars, report: &mut Report<'_>) {
        if !block.is_map() {
            report.fatal(block.offset, "`toolnexus` must be an object");
            return;
        }
        refuse_duplicate_keys(block, report);

        // serde stops at its first error. Each member is deserialized alone, so that one run
        // reports the mistakes in all of them.
        for member in block.members() {
            if member.is_slash_comment() {
                continue;
            }
            let alone = Map::from_iter([(member.key.clone(), expand_shorthand(member))]);
            let Some(settings) = deserialize(block, alone.into(), vars, report) else {
                continue;
            };
            if let Err(cause) = self.merge(settings, member, vars) {
                report.fatal(
                    member.offset,
                    format_args!("`toolnexus.{}`: {cause}", member.key),
                );
            }
        }
    }

    /// Merges in one `member` of `toolnexus`. The `settings` were deserialized from that member
    /// alone, so all their other fields have their defaults.
    fn merge(
        &mut self,
        mut settings: Settings,
        member: &Member,
        vars: &Vars,
    ) -> Result<(), String> {
        self.merge_serving(&settings, vars)?;
        self.merge_policy(&mut settings, member, vars)?;
        self.merge_shaping(&mut settings, vars)?;
        if member.is("http") || member.is("openapi") {
            member
                .members()
                .iter()
                .for_each(|it| self.note_variables(it));
        }
        if let Some(limits) = &settings.limits {
            let mut limits = to_value(limits);
            for Member { key, .. } in member.members() {
                self.limits.insert(key.clone(), limits[key].take());
            }
        }

        // Models.
        if let Some(llm) = settings.llm {
            self.llm = Some(llm.in_file(vars));
        }
        for (name, llm) in settings.models {
            self.models.insert(name, llm.in_file(vars));
        }
        self.budgets.merge(settings.budgets);

        // Skills and tools.
        for folder in &settings.skills {
            self.skills
                .push(vars.config_dir.join(expand(folder, vars)?));
        }
        for (name, tool) in settings.http {
            self.sources.add_http(name, tool, vars);
        }
        for (name, api) in settings.openapi {
            self.sources.add_api(name, api, vars)?;
        }
        for (name, agent) in settings.subagents {
            self.sources.add_agent(name, agent);
        }
        if let Some(builtins) = settings.builtins {
            self.sources.configure_builtins(builtins, vars)?;
        }
        if let Some(search) = settings.tool_search {
            self.search = Some(search);
        }
        if let Some(code_mode) = settings.code_mode {
            if code_mode.enabled && cfg!(not(feature = "code")) {
                return Err(
                    "it needs the feature `code` of toolnexus; build the program with it".into(),
                );
            }
            self.code_mode = Some(code_mode);
        }
        Ok(())
    }

    /// Merges in the settings that concern only a program that serves its toolkit.
    fn merge_serving(&mut self, settings: &Settings, vars: &Vars) -> Result<(), String> {
        if let Some(template) = &settings.store {
            self.store = Some(store_url(template, vars)?);
        }
        if let Some(template) = &settings.public_url {
            self.public_url = Some(expand(template, vars)?);
        }
        let hosts = settings.allowed_hosts.iter().map(|host| expand(host, vars));
        self.allowed_hosts
            .extend(hosts.collect::<Result<Vec<_>, _>>()?);
        for origin in &settings.cors.origins {
            self.cors_origins.push(expand(origin, vars)?);
        }
        if let Some(push) = &settings.push {
            self.push = push.clone();
        }
        for entry in &settings.card_keys {
            withhold(&entry.private_key);
            let key = CardKey::read(&expand(&entry.private_key, vars)?)?;
            self.card_keys.push(match &entry.key_id {
                Some(id) => key.with_id(expand(id, vars)?),
                None => key,
            });
        }
        if let Some(audit) = &settings.audit {
            self.audit = Some(audit.clone());
        }

        self.masks_errors = settings.mask_errors.or(self.masks_errors);
        self.console = settings.console.or(self.console);
        if settings.console == Some(true) && cfg!(not(feature = "console")) {
            return Err(
                "it needs the feature `console` of toolnexus; build the program with it".into(),
            );
        }
        Ok(())
    }
}

/// The value of a member of `toolnexus`, with any short form written out in full.
fn expand_shorthand(member: &Member) -> Value {
    match (member.key.as_str(), member.to_value()) {
        ("skills" | "allowedHosts", Value::String(item)) => json!([item]),
        ("approval", Value::Object(mut approval)) => {
            if let Some(webhook @ Value::String(_)) = approval.get_mut("webhook") {
                *webhook = json!({ "url": webhook });
            }
            approval.into()
        }
        ("cardKeys", Value::String(key)) => json!([{ "privateKey": key }]),
        ("cardKeys", key @ Value::Object(_)) => json!([key]),
        ("endpoints", Value::Object(mut endpoints)) => {
            for tools in endpoints.values_mut().filter(|it| it.is_array()) {
                *tools = json!({ "tools": tools });
            }
            endpoints.into()
        }
        ("lock", Value::String(file)) => json!({ "file": file }),
        ("redact", patterns @ Value::Array(_)) => json!({ "patterns": patterns }),
        ("audit" | "codeMode", Value::Bool(enabled)) => json!({ "enabled": enabled }),
        // An empty block is refused, whereas `null` would silently mean no authentication.
        ("auth", Value::Null) => json!({}),
        (_, value) => value,
    }
}

pub(super) fn expand(template: &str, vars: &Vars) -> Result<String, String> {
    vars.expand(template).map_err(|error| error.to_string())
}

/// Expands the URL of a store. A relative path in it is resolved against the config's folder.
fn store_url(template: &str, vars: &Vars) -> Result<String, String> {
    let url = expand(template, vars)?;

    if let Some((scheme, path)) = Location::split_path(&url) {
        let url = format!("{scheme}:{}", vars.config_dir.join(path).display());
        Location::protect_files(&url);
        return Ok(url);
    }

    // The URL of a database may hold a password, which child processes must not inherit.
    withhold(template);
    Ok(url)
}

fn read_mcp_server(block: &Member, report: &mut Report<'_>) -> Option<McpServerBlock> {
    if block.members().iter().any(is_server_entry) {
        report.bad_entry(
            block.offset,
            "`mcpServer` describes this program's own server; \
             for a list of servers write `mcpServers`",
        );
        return None;
    }

    for tools in ["tools", "overrides"]
        .iter()
        .filter_map(|key| block.get(key))
    {
        layout::report_overrides(tools, report);
    }
    let mut server: McpServerBlock = deserialize_lenient(block, &MCP_SERVER_KEYS, report)?;
    if let Some(tools) = block.get("tools")
        && !server.tools.is_null()
    {
        let Some(filter) = filter::from_tools(tools) else {
            report.fatal(
                tools.offset,
                "`mcpServer.tools` must be a list of names, or map names to `true` or `false`",
            );
            return None;
        };
        server.filter = filter;
    }
    Some(server)
}

/// Whether `member` looks like an entry of `mcpServers`. A boolean under `command` or `url` does
/// not count, because that may turn a tool of that name on or off.
fn is_server_entry(member: &Member) -> bool {
    let target = member.get("command").or(member.get("url"));
    target.is_some_and(|target| target.flag().is_none())
}
