//! Makes the model clients that the config and the command line describe.

use std::collections::BTreeMap;

use serde_json::Value;
use url::Url;

use super::Flags;
use crate::app::Setup;
use crate::config::settings::{Llm, Merged};
use crate::llm::{Client, Conversations, Endpoint, MemoryConversations, Profile};
use crate::support::error::Problem;
use crate::support::json::to_value;
use crate::support::limits::{Limits, millis};
use crate::support::messages::{did_you_mean, quoted};
use crate::support::net::client::expand_url;

const DEFAULT_PATH: &str = "toolnexus.llm";

impl Setup {
    /// Sets the models and their budgets. For the default model, the flags win over a client from
    /// code, which wins over the config.
    pub(super) fn configure_models(
        &mut self,
        config: &mut Merged,
        flags: Flags,
        limits: &Limits,
        problems: &mut Vec<Problem>,
    ) {
        self.budgets.merge(std::mem::take(&mut config.budgets));

        let uses_flags = flags.base_url.is_some() || flags.model.is_some();
        let uses_config = config.llm.is_some() && self.models.default.is_none();
        if let Some(default) = &config.llm {
            problems.extend(stray_keys(&config.models, default));
        }
        let mut configured = config.llm.take().unwrap_or_default();
        // The other models stay on the configured server, for which their own keys are meant.
        let fallbacks = std::mem::take(&mut configured.fallback).into_iter();
        configured.fallback = fallbacks.map(|it| it.on_server_of(&configured)).collect();
        let default = apply_flags(configured.clone(), flags);
        // The models share one store, so that all of them together stay within its limits.
        let conversations = Conversations::new(MemoryConversations::new(limits));
        let mut build = |llm: &Llm, path: &str| match build_client(llm, path, limits, problems) {
            Ok(client) => Some(client.with_default_conversations(conversations.clone())),
            Err(cause) => {
                problems.push(Problem::error(cause));
                None
            }
        };

        if uses_flags || uses_config {
            self.models.default = build(&default, DEFAULT_PATH);
        }
        for (name, llm) in std::mem::take(&mut config.models) {
            let llm = llm
                .on_server_of(&configured)
                .on_server_of(&default)
                .with_loop_of(&default);
            if !self.models.named.contains_key(&name)
                && let Some(client) = build(&llm, &format!("toolnexus.models.{name}"))
            {
                self.models.named.insert(name, client);
            }
        }
    }
}

/// Returns an error for each of `models` that would send its own key to the server of a `default`
/// from another file. The key may be meant for a server which that file has replaced.
fn stray_keys(models: &BTreeMap<String, Llm>, default: &Llm) -> Vec<Problem> {
    let is_stray =
        |llm: &Llm| llm.has_access_without_server() && !llm.vars.is_of_same_file(&default.vars);
    let stray = models.iter().filter(|(_, llm)| is_stray(llm));
    let error = |(name, _)| {
        Problem::error(format!(
            "`toolnexus.models.{name}` has a key, headers, a proxy or a CA of its own, but \
             `{DEFAULT_PATH}` is from another file; set its `baseUrl`"
        ))
    };
    stray.map(error).collect()
}

/// Overrides the config's settings for the model with those from the command line.
fn apply_flags(mut llm: Llm, flags: Flags) -> Llm {
    // The configured key, headers and profile were meant for the configured host, and must not be
    // used for another one.
    let origin = |url: &str| expand_url(url, &llm.vars).ok().map(|url| url.origin());
    if let Some(flag_url) = &flags.base_url
        && let Some(configured_url) = &llm.base_url
        && origin(flag_url) != origin(configured_url)
    {
        llm.api_key = None;
        llm.headers.clear();
        llm.profile = None;
        llm.profile_overrides.clear();
    }
    // Nor does the configured price hold for another model.
    if flags.model.is_some() && llm.model.is_some() && flags.model != llm.model {
        llm.price = None;
    }

    Llm {
        base_url: flags.base_url.or(llm.base_url),
        style: flags.style.or(llm.style),
        model: flags.model.or(llm.model),
        ..llm
    }
}

/// Makes the client that `llm` describes, which is at `path` in the config.
fn build_client(
    llm: &Llm,
    path: &str,
    limits: &Limits,
    warnings: &mut Vec<Problem>,
) -> Result<Client, String> {
    let mut client = Client::with_provider(build_endpoint(llm, path, limits)?)
        .system(&llm.system)
        .tool_choice(llm.tool_choice.clone().unwrap_or_default());
    client = set(client, llm.price, Client::price);
    client = set(client, llm.retries, Client::retries);
    client = set(client, llm.max_turns, Client::max_turns);
    client = set(client, llm.max_tokens, Client::max_tokens);
    client = set(client, llm.max_cost, Client::max_cost);
    client = set(client, llm.max_tool_calls, Client::max_tool_calls);
    client = set(client, llm.timeout_ms.map(millis), Client::timeout);
    client = set(client, llm.max_depth, Client::max_depth);
    client = set(client, llm.compact_above, Client::compact_above);
    client = set(client, llm.parallel_calls, Client::parallel_calls);
    client = set(client, llm.output_chars, Client::output_chars);

    // The key is read for each request, so a file of it may yet appear.
    if let Some(Err(error)) = llm.api_key.as_ref().map(|key| llm.vars.expand(key)) {
        warnings.push(Problem::warning(format!("`{path}.apiKey`: {error}")));
    }

    for (position, fallback) in llm.fallback.iter().enumerate() {
        let fallback_path = format!("{path}.fallback[{position}]");
        for key in fallback.loop_keys() {
            warnings.push(Problem::warning(format!(
                "`{fallback_path}.{key}` is ignored, since `{path}.{key}` holds for the whole run"
            )));
        }
        let fallback = fallback.clone().on_server_of(llm);
        client = client.fallback(build_client(&fallback, &fallback_path, limits, warnings)?);
    }
    Ok(client)
}

/// Applies a builder's `method` if there is a `value` for it.
fn set<B, T>(builder: B, value: Option<T>, method: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => method(builder, value),
        None => builder,
    }
}

fn build_endpoint(llm: &Llm, path: &str, limits: &Limits) -> Result<Endpoint, String> {
    let lacks = |what: &str, flag: &str, key: &str| match path {
        DEFAULT_PATH => format!("the model has no {what}; give `{flag}`, or set `{path}.{key}`"),
        _ => format!("`{path}` has no {what}; set its `{key}`"),
    };
    let base_url = llm.base_url.as_deref();
    let base_url = base_url.ok_or_else(|| lacks("URL", "--base-url", "baseUrl"))?;
    let model = llm.model.as_deref();
    let model = model.ok_or_else(|| lacks("id", "--model", "model"))?;

    let url = expand_url(base_url, &llm.vars).map_err(|cause| match path {
        DEFAULT_PATH => format!("the model's base URL: {cause}"),
        _ => format!("`{path}.baseUrl`: {cause}"),
    })?;
    let model = llm.model_vars.without_secrets().expand(model);
    let model = model.map_err(|error| format!("`{path}.model`: {error}"))?;

    let mut endpoint = match llm.style {
        Some(style) => Endpoint::new(base_url, style, model),
        None => Endpoint::at(base_url, model),
    };
    endpoint = endpoint
        .profile(build_profile(llm, &url, path)?)
        .prompt_caching(llm.prompt_caching)
        .strict(llm.strict);
    endpoint.vars = llm.vars.clone();
    endpoint.message_bytes = limits.message_bytes;
    endpoint = set(endpoint, llm.api_key.as_ref(), Endpoint::api_key);
    endpoint = set(endpoint, llm.proxy.as_ref(), Endpoint::proxy);
    endpoint = set(endpoint, llm.max_output_tokens, Endpoint::max_output_tokens);
    endpoint = set(endpoint, llm.temperature, Endpoint::temperature);
    endpoint = set(endpoint, llm.reasoning_effort, Endpoint::reasoning_effort);
    let idle_timeout = llm.idle_timeout_ms.map(millis);
    endpoint = set(endpoint, idle_timeout, Endpoint::idle_timeout);
    for (name, value) in &llm.headers {
        endpoint = endpoint.header(name, value);
    }
    for (name, value) in &llm.fields {
        endpoint = endpoint.field(name, value.clone());
    }

    if let Some(file) = &llm.ca_file {
        let pem = llm.vars.without_secrets().read(file);
        endpoint = endpoint.root_certificates(pem.map_err(|it| format!("`{path}.caFile`: {it}"))?);
    }
    // Building a client takes long, so it is done now only to report a mistake in these two.
    if llm.ca_file.is_some() || llm.proxy.is_some() {
        endpoint
            .client()
            .map_err(|cause| format!("`{path}`: {cause}"))?;
    }
    Ok(endpoint)
}

fn build_profile(llm: &Llm, url: &Url, path: &str) -> Result<Profile, String> {
    let base = match &llm.profile {
        None => Profile::for_url(url),
        Some(name) => Profile::named(name).ok_or_else(|| {
            let mut hint = did_you_mean(name, Profile::names());
            if hint.is_empty() {
                hint = format!("; expected {}", Vec::from_iter(Profile::names()).join(", "));
            }
            format!(
                "`{path}.profile`: there is no profile {}{hint}",
                quoted(name)
            )
        })?,
    };

    let mut merged = to_value(&base);
    if let Value::Object(members) = &mut merged {
        members.extend(llm.profile_overrides.clone());
    }
    serde_json::from_value(merged).map_err(|error| format!("`{path}.profileOverrides`: {error}"))
}
