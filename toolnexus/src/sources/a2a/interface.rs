//! Chooses the ways to talk to an agent from its card.

use serde_json::Value;
use url::Url;

use super::{Card, Peer};
use crate::wire::a2a::{Binding, Dialect};

/// One way to talk to an agent.
#[derive(Debug, Clone)]
pub(super) struct Interface {
    pub(super) url: Url,
    pub(super) binding: Binding,
    pub(super) dialect: Dialect,
    pub(super) tenant: Option<String>,
}

impl Card {
    /// The ways to try, in order. `source` is where the card came from.
    pub(super) fn interfaces(&self, source: &Url, peer: &Peer) -> Result<Vec<Interface>, String> {
        let listed = self.listed("supportedInterfaces", "protocolBinding", source);
        let is_wanted = |interface: &&Interface| {
            peer.binding
                .is_none_or(|binding| binding == interface.binding)
        };
        let legacy = || {
            let main = self.json["preferredTransport"]
                .as_str()
                .is_none_or(|name| binding(name) == Some(Binding::JsonRpc));
            let url = main
                .then(|| locate(self.json["url"].as_str().unwrap_or("/"), source))
                .flatten();
            url.or_else(|| {
                self.listed("additionalInterfaces", "transport", source)
                    .into_iter()
                    .find(is_rpc)
                    .map(|other| other.url)
            })
        };
        let any_rpc = listed
            .iter()
            .find(|interface| is_rpc(interface))
            .map(|interface| interface.url.clone());
        let find = |dialect: Dialect| {
            let own = listed
                .iter()
                .filter(is_wanted)
                .find(|own| own.dialect == dialect && (dialect == Dialect::V1 || is_rpc(own)));
            own.cloned().or_else(|| {
                let url = if self.json["url"].is_string() || listed.is_empty() {
                    legacy().or(any_rpc.clone())
                } else {
                    any_rpc.clone()
                };
                Some(Interface {
                    url: url?,
                    binding: Binding::JsonRpc,
                    dialect,
                    tenant: None,
                })
                .filter(|interface| is_wanted(&interface))
            })
        };
        // A hybrid server takes a request of 1.0, and runs it with an empty prompt. So only
        // interfaces lead to 1.0.
        let order = match peer.dialect {
            Some(forced) => vec![forced],
            None if listed
                .iter()
                .any(|interface| interface.dialect == Dialect::V1) =>
            {
                vec![Dialect::V1, Dialect::V03]
            }
            None if !listed.is_empty() => vec![Dialect::V03, Dialect::V1],
            None if self.json["supportedInterfaces"][0].is_object()
                && !self.json["url"].is_string() =>
            {
                Vec::new()
            }
            None if self.json["protocolVersion"].is_string() => vec![Dialect::V03, Dialect::Hybrid],
            None => vec![Dialect::Hybrid, Dialect::V03],
        };
        let found: Vec<_> = order.into_iter().filter_map(find).collect();
        if found.is_empty() {
            Err(
                "its card offers no usable interface: JSON-RPC in 1.0 or 0.3, or HTTP+JSON in 1.0"
                    .into(),
            )
        } else {
            Ok(found)
        }
    }

    fn listed(&self, list: &str, binding_member: &str, source: &Url) -> Vec<Interface> {
        let read = |entry: &Value| {
            let version = entry["protocolVersion"].as_str().unwrap_or_default();
            Some(Interface {
                url: locate(entry["url"].as_str()?, source)?,
                binding: binding(entry[binding_member].as_str().unwrap_or("JSONRPC"))?,
                dialect: if version.is_empty() || version.starts_with("1.") {
                    Dialect::V1
                } else {
                    Dialect::of_version(version)?
                },
                tenant: entry["tenant"]
                    .as_str()
                    .filter(|tenant| !tenant.is_empty())
                    .map(Into::into),
            })
        };
        self.json[list]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(read)
            .collect()
    }
}

fn is_rpc(interface: &Interface) -> bool {
    interface.binding == Binding::JsonRpc
}

fn binding(name: &str) -> Option<Binding> {
    [Binding::JsonRpc, Binding::HttpJson]
        .into_iter()
        .find(|binding| {
            binding
                .to_string()
                .eq_ignore_ascii_case(&name.replace('-', ""))
        })
}

fn locate(text: &str, source: &Url) -> Option<Url> {
    let mut url = source
        .join(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))?;
    // Servers do put the address they listen on in their card.
    if matches!(url.host_str(), Some("0.0.0.0" | "[::]")) {
        url.set_host(source.host_str()).ok()?;
    }
    Some(url)
}
