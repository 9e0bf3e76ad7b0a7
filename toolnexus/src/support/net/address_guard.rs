//! Keeps requests to addresses that a caller chose away from private networks.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use ipnet::{Ipv4Net, Ipv6Net};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// The IPv4 networks that are not the public internet.
const RESERVED_V4: [Ipv4Net; 14] = [
    v4([0, 0, 0, 0], 8),       // this network
    v4([10, 0, 0, 0], 8),      // private
    v4([100, 64, 0, 0], 10),   // shared by carriers
    v4([127, 0, 0, 0], 8),     // loopback
    v4([169, 254, 0, 0], 16),  // link-local
    v4([172, 16, 0, 0], 12),   // private
    v4([192, 0, 0, 0], 24),    // protocol assignments
    v4([192, 0, 2, 0], 24),    // documentation
    v4([192, 88, 99, 0], 24),  // 6to4 relays
    v4([192, 168, 0, 0], 16),  // private
    v4([198, 18, 0, 0], 15),   // benchmarks
    v4([198, 51, 100, 0], 24), // documentation
    v4([203, 0, 113, 0], 24),  // documentation
    v4([224, 0, 0, 0], 3),     // multicast, reserved and broadcast
];

/// Every public IPv6 address is in this network.
const GLOBAL_UNICAST: Ipv6Net = v6([0x2000, 0], 3);

/// The parts of global unicast that are not the public internet.
const RESERVED_V6: [Ipv6Net; 3] = [
    v6([0x2001, 0], 23),     // protocol assignments, Teredo among them
    v6([0x2001, 0xdb8], 32), // documentation
    v6([0x3fff, 0], 20),     // documentation
];

const fn v4([a, b, c, d]: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), prefix)
}

/// The network whose address starts with these two groups.
const fn v6([a, b]: [u16; 2], prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !RESERVED_V4.iter().any(|network| network.contains(&address)),
        IpAddr::V6(address) => {
            if let Some(carried) = carried_v4(address) {
                return is_public(carried.into());
            }
            GLOBAL_UNICAST.contains(&address)
                && !RESERVED_V6.iter().any(|network| network.contains(&address))
        }
    }
}

/// The IPv4 address that a NAT64 or 6to4 address leads to.
fn carried_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some((u32::from(high) << 16 | u32::from(low)).into())
        }
        _ => None,
    }
}

type Lookup = dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync;

/// Checks URLs. It is also its client's resolver, so a connection goes to the very addresses that
/// passed, however the name's owner changes their answer in between.
#[derive(Clone)]
pub(crate) struct AddressGuard {
    allow_private: bool,
    lookup: Arc<Lookup>,
}

impl AddressGuard {
    pub(crate) fn new(allow_private: bool) -> Self {
        let system = |host: String| -> BoxFuture<'static, _> {
            Box::pin(async move {
                Ok(tokio::net::lookup_host((host, 0))
                    .await?
                    .map(|found| found.ip())
                    .collect())
            })
        };
        Self {
            allow_private,
            lookup: Arc::new(system),
        }
    }

    /// A client that takes no proxy and no redirect, and resolves anew for each request.
    pub(crate) fn client(&self, is_https: bool) -> Result<reqwest::Client, String> {
        let builder = if is_https {
            super::client::builder()
        } else {
            super::client::plain_builder()
        }
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none());
        builder
            .pool_max_idle_per_host(0)
            .dns_resolver(self.clone())
            .build()
            .map_err(super::client::describe)
    }

    /// Must precede each request too: the client does not consult its resolver about a literal
    /// address.
    pub(crate) async fn check(&self, url: &str) -> Result<Url, String> {
        let url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("it must be an `http://` or `https://` URL")?;
        match url.host() {
            _ if self.allow_private => {}
            Some(Host::Ipv4(address)) => self.admit(&[address.into()])?,
            Some(Host::Ipv6(address)) => self.admit(&[address.into()])?,
            _ => drop(self.addresses(url.host_str().unwrap_or_default()).await?),
        }
        Ok(url)
    }

    async fn addresses(&self, host: &str) -> Result<Vec<IpAddr>, String> {
        let found =
            tokio::time::timeout(Duration::from_secs(10), (self.lookup)(host.to_owned())).await;
        let addresses = found.ok().and_then(Result::ok).unwrap_or_default();
        self.admit(&addresses).map(|()| addresses)
    }

    /// One message for both faults, so that a caller cannot use it to list private names.
    fn admit(&self, addresses: &[IpAddr]) -> Result<(), String> {
        match !addresses.is_empty()
            && (self.allow_private || addresses.iter().copied().all(is_public))
        {
            true => Ok(()),
            false => Err(
                "its host is unknown, or is a private, loopback or other non-public address".into(),
            ),
        }
    }
}

impl Resolve for AddressGuard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let addresses = guard.addresses(name.as_str()).await?;
            Ok(Box::new(
                addresses
                    .into_iter()
                    .map(|address| SocketAddr::new(address, 0)),
            ) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    /// A guard whose resolver gives these answers in turn. Nothing here opens a socket.
    fn answering(answers: &[&[&str]]) -> AddressGuard {
        let parsed = answers.iter().map(|answer| {
            answer
                .iter()
                .map(|address| address.parse().unwrap())
                .collect()
        });
        let answers = Mutex::new(parsed.collect::<Vec<Vec<IpAddr>>>().into_iter());
        let lookup = move |_| -> BoxFuture<'static, _> {
            Box::pin(std::future::ready(Ok(answers.lock().next().unwrap())))
        };
        AddressGuard {
            allow_private: false,
            lookup: Arc::new(lookup),
        }
    }

    #[tokio::test]
    async fn literal_addresses_are_refused_in_every_spelling() {
        let private = "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 0.0.0.0 10.1.2.3 100.64.0.0 100.127.255.255 \
            169.254.1.1 172.16.0.1 172.31.255.255 192.0.0.8 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 \
            [::] [::1] [::127.0.0.1] [::ffff:10.0.0.1] [::ffff:0:10.0.0.1] [64:ff9b::a00:1] [64:ff9b:1::1] \
            [2002:7f00:1::] [2001::1] [2001:db8::1] [fc00::1] [fd12::1] [fe80::1] [fec0::1] [ff02::1] a:b@127.0.0.1";
        for host in private.split_whitespace() {
            let refusal = answering(&[])
                .check(&format!("http://{host}/hook"))
                .await
                .unwrap_err();
            assert!(refusal.contains("non-public"), "{host}: {refusal}");
        }
        for host in [
            "100.63.255.255",
            "100.128.0.0",
            "172.32.0.1",
            "[2600::1]",
            "[::ffff:11.0.0.1]",
            "[64:ff9b::b00:1]",
        ] {
            assert!(
                answering(&[])
                    .check(&format!("https://{host}/hook"))
                    .await
                    .is_ok(),
                "{host}"
            );
        }
    }

    #[tokio::test]
    async fn a_name_is_refused_if_any_of_its_addresses_is_private_or_it_has_none() {
        let guard = answering(&[&["11.0.0.1", "10.0.0.1"], &[], &["11.0.0.1"]]);
        assert!(guard.check("https://hooks.test/").await.is_err());
        assert!(guard.check("https://hooks.test/").await.is_err());
        assert!(guard.check("https://hooks.test/").await.is_ok());
    }

    #[tokio::test]
    async fn a_name_that_turns_private_after_the_check_gives_the_client_no_address() {
        let guard = answering(&[&["11.0.0.1"], &["127.0.0.1"]]);
        assert!(guard.check("https://hooks.test/").await.is_ok());
        assert!(guard.resolve("hooks.test".parse().unwrap()).await.is_err());
    }

    #[tokio::test]
    async fn allowing_private_addresses_still_allows_only_http() {
        let guard = AddressGuard {
            allow_private: true,
            ..answering(&[])
        };
        assert!(guard.check("http://10.0.0.1/").await.is_ok());
        assert!(guard.check("file:///etc/hosts").await.is_err());
    }
}
