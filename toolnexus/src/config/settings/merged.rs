//! Merges the settings of several files.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::blocks::{A2aBlock, AuditSettings, Llm, McpServerBlock, Push, Settings};
use super::deserialize::{lenient, refuse_repeats, typed};
use super::sources::{Search, Sources};
use crate::auth::Authenticator;
use crate::config::filter::tool_filter;
use crate::config::report::Report;
use crate::config::tree::{Member, Node};
use crate::config::vars::vars_for;
use crate::support::limits::Limits;
use crate::support::messages::quoted;
use crate::support::vars::Vars;
use crate::toolkit::{Approval, Rule};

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

    pub(in crate::config) fn read(
        &mut self,
        blocks: &[&Member],
        path: &Path,
        report: &mut Report<'_>,
    ) {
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
