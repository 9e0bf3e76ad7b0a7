//! Chooses from an agent's card the URLs, bindings and dialects to try.

use serde_json::Value;
use url::Url;

use super::{Card, Peer};
use crate::wire::a2a::{Binding, Dialect};

/// How many of a card's interfaces are tried for one dialect, so that a call fails in good time.
const MAX_PER_DIALECT: usize = 4;

/// One way to talk to an agent.
#[derive(Debug, Clone)]
pub(super) struct Interface {
    pub(super) url: Url,
    pub(super) binding: Binding,
    pub(super) dialect: Dialect,
    pub(super) tenant: Option<String>,
}

impl Interface {
    fn is_json_rpc(&self) -> bool {
        self.binding == Binding::JsonRpc
    }

    /// Parses an entry of one of a card's lists of interfaces. Returns `None` if it is malformed or
    /// unsupported. The lists differ in `binding_key`, the member that names the binding.
    fn parse(entry: &Value, binding_key: &str, card_url: &Url) -> Option<Self> {
        let version = entry["protocolVersion"].as_str().unwrap_or_default();
        let dialect = if version.is_empty() || version.starts_with("1.") {
            Dialect::V1
        } else {
            Dialect::of_version(version)?
        };
        let tenant = entry["tenant"].as_str().filter(|tenant| !tenant.is_empty());

        Some(Self {
            url: resolve_url(entry["url"].as_str()?, card_url)?,
            binding: parse_binding(entry[binding_key].as_str().unwrap_or("JSONRPC"))?,
            dialect,
            tenant: tenant.map(Into::into),
        })
    }
}

impl Card {
    /// The interfaces to try, in order: by dialect, and then as the card lists them.
    pub(super) fn interfaces(&self, card_url: &Url, peer: &Peer) -> Result<Vec<Interface>, String> {
        let listed = self.parse_interfaces("supportedInterfaces", "protocolBinding", card_url);
        let additional = self.parse_interfaces("additionalInterfaces", "transport", card_url);
        let fallback_url = self.json_rpc_url(&listed, card_url);
        let is_allowed = |binding| peer.binding.is_none_or(|required| required == binding);
        let dialects = match &peer.dialect {
            Some(forced) => std::slice::from_ref(forced),
            None => self.likely_dialects(&listed),
        };

        let mut interfaces = Vec::new();
        for &dialect in dialects {
            // HTTP+JSON is supported only in A2A 1.0.
            let declared = listed.iter().filter(|interface| {
                interface.dialect == dialect
                    && is_allowed(interface.binding)
                    && (dialect == Dialect::V1 || interface.is_json_rpc())
            });

            let count_before = interfaces.len();
            interfaces.extend(declared.take(MAX_PER_DIALECT).cloned());
            if interfaces.len() == count_before
                && let Some(url) = &fallback_url
                && is_allowed(Binding::JsonRpc)
            {
                interfaces.push(Interface {
                    url: url.clone(),
                    binding: Binding::JsonRpc,
                    dialect,
                    tenant: None,
                });

                // A card of 0.3 lists its further URLs apart, and with no version.
                let others = additional
                    .iter()
                    .filter(|other| other.is_json_rpc() && other.url != *url);
                interfaces.extend(others.take(MAX_PER_DIALECT).map(|other| Interface {
                    dialect,
                    ..other.clone()
                }));
            }
        }

        if interfaces.is_empty() {
            return Err(
                "its card offers no usable interface: JSON-RPC in 1.0 or 0.3, or HTTP+JSON in 1.0"
                    .into(),
            );
        }
        Ok(interfaces)
    }

    /// The dialects that the card suggests, the most likely first.
    ///
    /// A hybrid server accepts a 1.0 request and runs it with an empty prompt. So 1.0 is tried only
    /// if the card has `supportedInterfaces`.
    fn likely_dialects(&self, listed: &[Interface]) -> &'static [Dialect] {
        let lists_v1 = listed
            .iter()
            .any(|interface| interface.dialect == Dialect::V1);
        if lists_v1 {
            return &[Dialect::V1, Dialect::V03];
        }
        if !listed.is_empty() {
            return &[Dialect::V03, Dialect::V1];
        }

        let lists_only_unsupported = self.json["supportedInterfaces"][0].is_object();
        if lists_only_unsupported && !self.json["url"].is_string() {
            &[]
        } else if self.json["protocolVersion"].is_string() {
            &[Dialect::V03, Dialect::Hybrid]
        } else {
            &[Dialect::Hybrid, Dialect::V03]
        }
    }

    /// The JSON-RPC URL to use for a dialect that has no interface of its own in `listed`.
    fn json_rpc_url(&self, listed: &[Interface], card_url: &Url) -> Option<Url> {
        let may_be_legacy = self.json["url"].is_string() || listed.is_empty();
        if may_be_legacy && let Some(url) = self.legacy_json_rpc_url(card_url) {
            return Some(url);
        }
        first_json_rpc_url(listed)
    }

    /// The JSON-RPC URL as cards before 1.0 give it, in `url` or in `additionalInterfaces`.
    fn legacy_json_rpc_url(&self, card_url: &Url) -> Option<Url> {
        let prefers_json_rpc = self.json["preferredTransport"]
            .as_str()
            .is_none_or(|name| parse_binding(name) == Some(Binding::JsonRpc));
        let main_url = self.json["url"].as_str().unwrap_or("/");
        if prefers_json_rpc && let Some(url) = resolve_url(main_url, card_url) {
            return Some(url);
        }

        let additional = self.parse_interfaces("additionalInterfaces", "transport", card_url);
        first_json_rpc_url(&additional)
    }

    fn parse_interfaces(
        &self,
        list_key: &str,
        binding_key: &str,
        card_url: &Url,
    ) -> Vec<Interface> {
        let Some(entries) = self.json[list_key].as_array() else {
            return Vec::new();
        };
        entries
            .iter()
            .filter_map(|entry| Interface::parse(entry, binding_key, card_url))
            .collect()
    }
}

fn first_json_rpc_url(interfaces: &[Interface]) -> Option<Url> {
    let interface = interfaces
        .iter()
        .find(|interface| interface.is_json_rpc())?;
    Some(interface.url.clone())
}

/// Parses the name of a binding, ignoring case and hyphens.
fn parse_binding(name: &str) -> Option<Binding> {
    let name = name.replace('-', "");
    [Binding::JsonRpc, Binding::HttpJson]
        .into_iter()
        .find(|binding| binding.to_string().eq_ignore_ascii_case(&name))
}

/// Resolves a URL on a card against the card's own URL. Only HTTP and HTTPS are accepted.
fn resolve_url(text: &str, card_url: &Url) -> Option<Url> {
    let mut url = card_url.join(text).ok()?;
    if !matches!(url.scheme(), "http" | "https") {
        return None;
    }

    // Some servers put the wildcard address that they listen on in their card.
    if matches!(url.host_str(), Some("0.0.0.0" | "[::]")) {
        url.set_host(card_url.host_str()).ok()?;
    }
    Some(url)
}
