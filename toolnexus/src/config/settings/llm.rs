//! The settings of one model: `toolnexus.llm`, one of its fallbacks, or one of `toolnexus.models`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use crate::llm::{Price, Profile, ReasoningEffort, Style, ToolChoice, optional_amount};
use crate::support::json::to_value;
use crate::support::messages::{did_you_mean, quoted};
use crate::support::process::withhold;
use crate::support::vars::Vars;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Llm {
    /// Such as `https://api.openai.com/v1`.
    pub(crate) base_url: Option<String>,
    /// The API that the server speaks.
    pub(crate) style: Option<Style>,
    /// The provider whose habits the server has, such as `mistral`. By default that of its host.
    pub(crate) profile: Option<String>,
    /// The habits in which the server differs from its profile.
    #[schemars(with = "Profile")]
    #[serde(deserialize_with = "profile_members")]
    pub(crate) profile_overrides: Map<String, Value>,
    /// By default the provider's usual variable.
    pub(crate) api_key: Option<String>,
    /// Extra headers.
    pub(crate) headers: BTreeMap<String, String>,
    /// The URL of an HTTP proxy. By default that of `HTTPS_PROXY` or `HTTP_PROXY`.
    pub(crate) proxy: Option<String>,
    /// A PEM file of certificates to trust beside the system's, relative to this file.
    pub(crate) ca_file: Option<String>,

    /// The model's id, sent as given.
    pub(crate) model: Option<String>,
    /// What a million tokens cost.
    pub(crate) price: Option<Price>,
    /// The temperature, which is sent only where the provider takes one.
    #[serde(deserialize_with = "optional_amount")]
    pub(crate) temperature: Option<f64>,
    /// How much the model reasons.
    pub(crate) reasoning_effort: Option<ReasoningEffort>,
    /// Tokens in one reply.
    pub(crate) max_output_tokens: Option<u64>,
    /// Extra members of each request, such as `seed`.
    pub(crate) fields: Map<String, Value>,
    /// Use Anthropic's prompt cache.
    pub(crate) prompt_caching: bool,
    /// Have the provider hold calls to their schemas.
    pub(crate) strict: bool,
    /// Repeats of a request that failed in a way that may pass.
    pub(crate) retries: Option<u32>,
    /// How long the server may send nothing. The default is ten minutes.
    pub(crate) idle_timeout_ms: Option<u64>,
    /// The models that are tried in order when this one is down or limited.
    pub(crate) fallback: Vec<Llm>,

    /// The system prompt.
    pub(crate) system: String,
    /// Whether the model must start each run with a call.
    pub(crate) tool_choice: Option<ToolChoice>,
    /// Replies of the model in one run.
    pub(crate) max_turns: Option<u32>,
    /// Tokens in one run, input and output together.
    pub(crate) max_tokens: Option<u64>,
    /// The cost of one run.
    #[serde(deserialize_with = "optional_amount")]
    pub(crate) max_cost: Option<f64>,
    /// Tool calls in one run.
    pub(crate) max_tool_calls: Option<u32>,
    /// How deep agents may delegate within one another.
    pub(crate) max_depth: Option<usize>,
    /// The tokens past which the older part of a conversation is summed up.
    pub(crate) compact_above: Option<usize>,
    /// The time for one run.
    pub(crate) timeout_ms: Option<u64>,
    /// Calls of one turn that run at once.
    pub(crate) parallel_calls: Option<usize>,
    /// Characters of a tool's result that the model sees at once.
    pub(crate) output_chars: Option<usize>,
    /// The variables of the file that has the server and the key.
    #[serde(skip)]
    pub(crate) vars: Vars,
    /// The variables of the file that has the model's id.
    #[serde(skip)]
    pub(crate) model_vars: Vars,
}

/// Deserializes some of the members of a [`Profile`], and checks each.
fn profile_members<'de, D: Deserializer<'de>>(member: D) -> Result<Map<String, Value>, D::Error> {
    let members = Map::deserialize(member)?;
    let defaults = to_value(&Profile::default());
    let known = defaults.as_object().into_iter().flat_map(Map::keys);
    for (name, value) in &members {
        let cause = match Profile::deserialize(json!({ name: value })) {
            Ok(_) => continue,
            Err(error) if defaults.get(name).is_some() => {
                error.to_string().replace(", expected", "; expected")
            }
            Err(_) => {
                let hint = did_you_mean(name, known.clone().map(String::as_str));
                format!("unknown key{hint}")
            }
        };
        return Err(D::Error::custom(format_args!("{}: {cause}", quoted(name))));
    }
    Ok(members)
}

impl Llm {
    /// Returns these settings with the variables of their file, and keeps the variables of their
    /// secrets from child processes.
    pub(super) fn in_file(mut self, vars: &Vars) -> Self {
        if let Some(api_key) = &self.api_key {
            withhold(api_key);
        }
        self.vars = vars.clone();
        self.model_vars = vars.clone();
        let fallbacks = self.fallback.into_iter();
        self.fallback = fallbacks.map(|model| model.in_file(vars)).collect();
        self
    }

    /// Whether this model, or a fallback of it, says how to get at a server that it does not name.
    pub(crate) fn has_access_without_server(&self) -> bool {
        let has_access = self.api_key.is_some()
            || !self.headers.is_empty()
            || self.proxy.is_some()
            || self.ca_file.is_some();
        self.base_url.is_none()
            && (has_access || self.fallback.iter().any(Self::has_access_without_server))
    }

    /// Returns these settings with the server of `base` and all that belongs to it, unless they
    /// have a base URL. A key therefore never goes to another host than the one it was written for.
    pub(crate) fn on_server_of(self, base: &Self) -> Self {
        if self.base_url.is_some() {
            return self;
        }
        let base = base.clone();
        let has_access = self.has_access_without_server();
        let mut headers = base.headers;
        headers.extend(self.headers);
        let mut profile_overrides = base.profile_overrides;
        profile_overrides.extend(self.profile_overrides);
        Self {
            base_url: base.base_url,
            style: self.style.or(base.style),
            profile: self.profile.or(base.profile),
            profile_overrides,
            api_key: self.api_key.or(base.api_key),
            headers,
            proxy: self.proxy.or(base.proxy),
            ca_file: self.ca_file.or(base.ca_file),
            vars: if has_access { self.vars } else { base.vars },
            ..self
        }
    }

    /// Returns these settings with each setting of the loop that they lack taken from `base`, so
    /// that naming a model does not get around a limit.
    pub(crate) fn with_loop_of(self, base: &Self) -> Self {
        let system = if self.system.is_empty() {
            base.system.clone()
        } else {
            self.system
        };
        Self {
            system,
            max_turns: self.max_turns.or(base.max_turns),
            max_tokens: self.max_tokens.or(base.max_tokens),
            max_cost: self.max_cost.or(base.max_cost),
            max_tool_calls: self.max_tool_calls.or(base.max_tool_calls),
            max_depth: self.max_depth.or(base.max_depth),
            compact_above: self.compact_above.or(base.compact_above),
            timeout_ms: self.timeout_ms.or(base.timeout_ms),
            parallel_calls: self.parallel_calls.or(base.parallel_calls),
            output_chars: self.output_chars.or(base.output_chars),
            ..self
        }
    }

    /// The keys that are set here and that belong to the loop, which a fallback has no say in.
    pub(crate) fn loop_keys(&self) -> Vec<&'static str> {
        let keys = [
            ("system", !self.system.is_empty()),
            ("toolChoice", self.tool_choice.is_some()),
            ("maxTurns", self.max_turns.is_some()),
            ("maxTokens", self.max_tokens.is_some()),
            ("maxCost", self.max_cost.is_some()),
            ("maxToolCalls", self.max_tool_calls.is_some()),
            ("maxDepth", self.max_depth.is_some()),
            ("compactAbove", self.compact_above.is_some()),
            ("timeoutMs", self.timeout_ms.is_some()),
            ("parallelCalls", self.parallel_calls.is_some()),
            ("outputChars", self.output_chars.is_some()),
        ];
        let set = keys.into_iter().filter(|(_, is_set)| *is_set);
        set.map(|(key, _)| key).collect()
    }
}
