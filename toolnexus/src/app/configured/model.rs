//! Makes the model client that the config and the command line describe.

use super::Flags;
use crate::config::own::Llm;
use crate::llm::{Client, Conversations, Endpoint, MemoryConversations, Style};
use crate::support::limits::{Limits, millis};
use crate::support::net::client::expand_url;

pub(super) fn with_flags(mut llm: Llm, flags: Flags) -> Llm {
    let origin = |url: &Option<String>| Some(expand_url(url.as_ref()?, &llm.vars).ok()?.origin());
    // The configured key and headers were meant for the configured host.
    if flags.base_url.is_some()
        && llm.base_url.is_some()
        && origin(&flags.base_url) != origin(&llm.base_url)
    {
        (llm.api_key, llm.headers) = Default::default();
    }
    Llm {
        base_url: flags.base_url.or(llm.base_url),
        style: flags.style.or(llm.style),
        model: flags.model.or(llm.model),
        ..llm
    }
}

pub(super) fn client(llm: Llm, limits: &Limits) -> Result<Client, String> {
    let base_url = llm
        .base_url
        .ok_or("the model has no URL; give `--base-url`, or set `toolnexus.llm.baseUrl`")?;
    let model = llm
        .model
        .ok_or("the model has no id; give `--model`, or set `toolnexus.llm.model`")?;
    let url = expand_url(&base_url, &llm.vars)
        .map_err(|cause| format!("the model's base URL: {cause}"))?;
    let model = llm
        .vars
        .fresh()
        .expand(&model)
        .map_err(|error| format!("`toolnexus.llm.model`: {error}"))?;
    let style = llm
        .style
        .unwrap_or(if url.host_str() == Some("api.anthropic.com") {
            Style::Anthropic
        } else {
            Style::OpenAi
        });

    let mut endpoint = Endpoint::new(base_url, style, model)
        .prompt_caching(llm.prompt_caching)
        .strict(llm.strict);
    (endpoint.vars, endpoint.message_bytes) = (llm.vars, limits.message_bytes);
    endpoint = llm.api_key.into_iter().fold(endpoint, Endpoint::api_key);
    endpoint = llm
        .max_output_tokens
        .into_iter()
        .fold(endpoint, Endpoint::max_output_tokens);
    endpoint = llm
        .headers
        .into_iter()
        .fold(endpoint, |endpoint, (name, value)| {
            endpoint.header(name, value)
        });
    endpoint = llm
        .fields
        .into_iter()
        .fold(endpoint, |endpoint, (name, value)| {
            endpoint.field(name, value)
        });

    let mut client = Client::with_provider(endpoint)
        .system(llm.system)
        .or_conversations(Conversations::new(MemoryConversations::new(limits)));
    client = llm.max_turns.into_iter().fold(client, Client::max_turns);
    client = llm.max_tokens.into_iter().fold(client, Client::max_tokens);
    client = llm
        .timeout_ms
        .map(millis)
        .into_iter()
        .fold(client, Client::timeout);
    client = llm.max_depth.into_iter().fold(client, Client::max_depth);
    client = llm
        .compact_above
        .into_iter()
        .fold(client, Client::compact_above);
    client = llm.retries.into_iter().fold(client, Client::retries);
    client = llm
        .parallel_calls
        .into_iter()
        .fold(client, Client::parallel_calls);
    Ok(llm
        .output_chars
        .into_iter()
        .fold(client, Client::output_chars))
}
