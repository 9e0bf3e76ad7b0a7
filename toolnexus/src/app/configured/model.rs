//! Makes the model client that the config and the command line describe.

use super::Flags;
use crate::config::settings::Llm;
use crate::llm::{Client, Conversations, Endpoint, MemoryConversations, Style};
use crate::support::limits::{Limits, millis};
use crate::support::net::client::expand_url;

/// Overrides the config's settings for the model with those from the command line.
pub(super) fn apply_flags(mut llm: Llm, flags: Flags) -> Llm {
    // The configured key and headers were meant for the configured host, and must not be sent to
    // another one.
    let origin = |url: &str| expand_url(url, &llm.vars).ok().map(|url| url.origin());
    if let Some(flag_url) = &flags.base_url
        && let Some(configured_url) = &llm.base_url
        && origin(flag_url) != origin(configured_url)
    {
        llm.api_key = None;
        llm.headers.clear();
    }

    Llm {
        base_url: flags.base_url.or(llm.base_url),
        style: flags.style.or(llm.style),
        model: flags.model.or(llm.model),
        ..llm
    }
}

/// Makes the client that `llm` describes.
pub(super) fn build_client(llm: Llm, limits: &Limits) -> Result<Client, String> {
    let mut client = Client::with_provider(build_endpoint(&llm, limits)?)
        .system(llm.system)
        .with_default_conversations(Conversations::new(MemoryConversations::new(limits)));

    if let Some(turns) = llm.max_turns {
        client = client.max_turns(turns);
    }
    if let Some(tokens) = llm.max_tokens {
        client = client.max_tokens(tokens);
    }
    if let Some(timeout_ms) = llm.timeout_ms {
        client = client.timeout(millis(timeout_ms));
    }
    if let Some(depth) = llm.max_depth {
        client = client.max_depth(depth);
    }
    if let Some(tokens) = llm.compact_above {
        client = client.compact_above(tokens);
    }
    if let Some(retries) = llm.retries {
        client = client.retries(retries);
    }
    if let Some(calls) = llm.parallel_calls {
        client = client.parallel_calls(calls);
    }
    if let Some(chars) = llm.output_chars {
        client = client.output_chars(chars);
    }
    Ok(client)
}

fn build_endpoint(llm: &Llm, limits: &Limits) -> Result<Endpoint, String> {
    let base_url = llm
        .base_url
        .as_deref()
        .ok_or("the model has no URL; give `--base-url`, or set `toolnexus.llm.baseUrl`")?;
    let model = llm
        .model
        .as_deref()
        .ok_or("the model has no id; give `--model`, or set `toolnexus.llm.model`")?;

    let expanded_url = expand_url(base_url, &llm.vars)
        .map_err(|cause| format!("the model's base URL: {cause}"))?;
    let model = llm
        .vars
        .without_secrets()
        .expand(model)
        .map_err(|error| format!("`toolnexus.llm.model`: {error}"))?;
    let style = match llm.style {
        Some(style) => style,
        None if expanded_url.host_str() == Some("api.anthropic.com") => Style::Anthropic,
        None => Style::OpenAi,
    };

    let mut endpoint = Endpoint::new(base_url, style, model)
        .prompt_caching(llm.prompt_caching)
        .strict(llm.strict);
    endpoint.vars = llm.vars.clone();
    endpoint.message_bytes = limits.message_bytes;

    if let Some(key) = &llm.api_key {
        endpoint = endpoint.api_key(key);
    }
    if let Some(tokens) = llm.max_output_tokens {
        endpoint = endpoint.max_output_tokens(tokens);
    }
    for (name, value) in &llm.headers {
        endpoint = endpoint.header(name, value);
    }
    for (name, value) in &llm.fields {
        endpoint = endpoint.field(name, value.clone());
    }
    Ok(endpoint)
}
