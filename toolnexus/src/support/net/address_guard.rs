//! Guards against server-side request forgery, by refusing URLs that lead to a private network.
//!
//! It is for URLs that a caller or a model chooses, such as that of a webhook. Without it they
//! could make this program send requests to hosts that they cannot reach themselves.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use ipnet::{Ipv4Net, Ipv6Net};
use url::{Host, Url};

use super::client::{Http, HttpBuilder, Lookup, system_lookup};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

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

const fn v4(octets: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::from_bits(u32::from_be_bytes(octets)), prefix)
}

/// The network whose address starts with these two groups.
const fn v6([first, second]: [u16; 2], prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), prefix)
}

pub(crate) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !RESERVED_V4.iter().any(|network| network.contains(&address)),
        IpAddr::V6(address) => {
            if let Some(embedded) = embedded_v4(address) {
                return is_public(embedded.into());
            }
            GLOBAL_UNICAST.contains(&address)
                && !RESERVED_V6.iter().any(|network| network.contains(&address))
        }
    }
}

/// The IPv4 address that a NAT64 (`64:ff9b::/96`) or 6to4 (`2002::/16`) address leads to.
fn embedded_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some((u32::from(high) << 16 | u32::from(low)).into())
        }
        _ => None,
    }
}

/// Checks that a URL leads only to public addresses.
///
/// The guard is also the DNS resolver of its HTTP client. A connection therefore goes to the same
/// addresses that passed the check, which defeats DNS rebinding.
#[derive(Clone)]
pub(crate) struct AddressGuard {
    allow_private: bool,
    /// Tests replace the resolver of the system with their own.
    lookup: Lookup,
}

impl AddressGuard {
    pub(crate) fn new(allow_private: bool) -> Self {
        Self {
            allow_private,
            lookup: Arc::new(system_lookup),
        }
    }

    /// Builds a client that resolves names through this guard.
    ///
    /// It uses no proxy, follows no redirect and reuses no connection, so each request resolves its
    /// host again.
    pub(crate) fn client(&self) -> Http {
        HttpBuilder::default()
            .without_proxy()
            .without_redirects()
            .without_reuse()
            .resolving(self.checked_lookup())
            .build()
    }

    /// Parses `url`, and checks its scheme and the addresses of its host.
    ///
    /// Call this before each request, even with the guard's own client, which does not consult its
    /// resolver about a literal IP address.
    pub(crate) async fn check(&self, url: &str) -> Result<Url, String> {
        let url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("it must be an `http://` or `https://` URL")?;
        if self.allow_private {
            return Ok(url);
        }

        self.check_addresses(&self.addresses_of(&url).await)?;
        Ok(url)
    }

    /// Returns the addresses of the host of `url`, unchecked. There are none if it is unknown.
    pub(crate) async fn addresses_of(&self, url: &Url) -> Vec<IpAddr> {
        match url.host() {
            Some(Host::Ipv4(address)) => vec![address.into()],
            Some(Host::Ipv6(address)) => vec![address.into()],
            _ => self.look_up(url.host_str().unwrap_or_default()).await,
        }
    }

    async fn look_up(&self, host: &str) -> Vec<IpAddr> {
        let lookup = (self.lookup)(host.to_owned());
        match tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await {
            Ok(Ok(addresses)) => addresses,
            Ok(Err(_)) | Err(_) => Vec::new(),
        }
    }

    /// Returns a lookup that gives the addresses of a host only if all of them are allowed.
    fn checked_lookup(&self) -> Lookup {
        let guard = self.clone();
        Arc::new(move |host| {
            let guard = guard.clone();
            Box::pin(async move {
                let addresses = guard.look_up(&host).await;
                guard
                    .check_addresses(&addresses)
                    .map_err(io::Error::other)?;
                Ok(addresses)
            })
        })
    }

    /// Refuses a host that has no address, or has one that is not allowed. Both get the same
    /// message, so that a caller cannot use it to find out which private names exist.
    pub(crate) fn check_addresses(&self, addresses: &[IpAddr]) -> Result<(), String> {
        let are_allowed = self.allow_private || addresses.iter().copied().all(is_public);
        if addresses.is_empty() || !are_allowed {
            return Err(
                "its host is unknown, or is a private, loopback or other non-public address".into(),
            );
        }
        Ok(())
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use futures_util::future::BoxFuture;
    use parking_lot::Mutex;

    use super::*;

    /// A guard whose resolver gives these answers in turn. Nothing here opens a socket.
    pub(crate) fn answering(answers: &[&[&str]]) -> AddressGuard {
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
    async fn private_literal_addresses_are_refused_in_every_spelling() {
        let private = "\
            127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 0.0.0.0 10.1.2.3 100.64.0.0 \
            100.127.255.255 169.254.1.1 172.16.0.1 172.31.255.255 192.0.0.8 192.168.1.1 \
            198.19.0.1 224.0.0.1 255.255.255.255 [::] [::1] [::127.0.0.1] [::ffff:10.0.0.1] \
            [::ffff:0:10.0.0.1] [64:ff9b::a00:1] [64:ff9b:1::1] [2002:7f00:1::] [2001::1] \
            [2001:db8::1] [fc00::1] [fd12::1] [fe80::1] [fec0::1] [ff02::1] a:b@127.0.0.1";
        for host in private.split_whitespace() {
            let refusal = answering(&[])
                .check(&format!("http://{host}/hook"))
                .await
                .unwrap_err();
            assert!(refusal.contains("non-public"), "{host}: {refusal}");
        }
    }

    #[tokio::test]
    async fn public_literal_addresses_are_allowed() {
        for host in [
            "100.63.255.255",
            "100.128.0.0",
            "172.32.0.1",
            "[2600::1]",
            "[::ffff:11.0.0.1]",
            "[64:ff9b::b00:1]",
        ] {
            let url = format!("https://{host}/hook");
            assert!(answering(&[]).check(&url).await.is_ok(), "{host}");
        }
    }

    #[tokio::test]
    async fn a_name_with_only_public_addresses_is_allowed() {
        let guard = answering(&[&["11.0.0.1"]]);
        assert!(guard.check("https://hooks.test/").await.is_ok());
    }

    #[tokio::test]
    async fn a_name_with_any_private_address_is_refused() {
        let guard = answering(&[&["11.0.0.1", "10.0.0.1"]]);
        assert!(guard.check("https://hooks.test/").await.is_err());
    }

    #[tokio::test]
    async fn a_name_with_no_address_is_refused() {
        let guard = answering(&[&[]]);
        assert!(guard.check("https://hooks.test/").await.is_err());
    }

    #[tokio::test]
    async fn a_name_that_turns_private_after_the_check_gives_the_client_no_address() {
        let guard = answering(&[&["11.0.0.1"], &["127.0.0.1"]]);
        assert!(guard.check("https://hooks.test/").await.is_ok());
        assert!(guard.checked_lookup()("hooks.test".into()).await.is_err());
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
