//! Keeps a public server from directing a login to an address on a private network.
//!
//! The server's owner controls its DNS records, and can give each lookup another answer. So a
//! request goes to the very addresses that were checked, and a server counts as private only if
//! nothing says otherwise.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use url::Url;

use crate::support::net::address_guard::{AddressGuard, is_public};
use crate::support::net::client::{HttpBuilder, system_lookup};

/// The hosts of the configured servers that have answered from a public address.
static PUBLIC_SERVERS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Records the address from which `server` has asked for a login.
pub(in crate::sources::mcp) fn note_connection(server: &Url, address: IpAddr) {
    if is_public(address) {
        PUBLIC_SERVERS
            .lock()
            .extend(server.host_str().map(Into::into));
    }
}

/// Returns a builder whose client reaches `target` only where `server` may send it.
pub(super) async fn client_builder(
    guard: &AddressGuard,
    server: &Url,
    target: &Url,
) -> Result<HttpBuilder, String> {
    Ok(match allowed_addresses(guard, server, target).await? {
        Some(addresses) => pinned(target, addresses),
        None => HttpBuilder::default(),
    })
}

/// Returns the checked addresses of `target`, or `None` if the server is private and any will do.
async fn allowed_addresses(
    guard: &AddressGuard,
    server: &Url,
    target: &Url,
) -> Result<Option<Vec<IpAddr>>, String> {
    let of_server = guard.addresses_of(server).await;
    let is_public_server = of_server.iter().copied().any(is_public)
        || PUBLIC_SERVERS
            .lock()
            .contains(server.host_str().unwrap_or_default());
    if !is_public_server && !of_server.is_empty() {
        return Ok(None);
    }

    let addresses = guard.addresses_of(target).await;
    // Behind a proxy no outside name may resolve here. With no address, only the proxy can connect.
    if is_public_server || !addresses.is_empty() {
        guard.check_addresses(&addresses)?;
    }
    Ok(Some(addresses))
}

/// Returns a builder whose client does not look the host of `target` up again.
fn pinned(target: &Url, addresses: Vec<IpAddr>) -> HttpBuilder {
    let pinned_host = target.host_str().unwrap_or_default().to_owned();
    HttpBuilder::default().resolving(Arc::new(move |host| {
        if host == pinned_host {
            Box::pin(std::future::ready(Ok(addresses.clone())))
        } else {
            // This is the host of a proxy.
            system_lookup(host)
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::net::address_guard::tests::answering;

    const PUBLIC: &[&str] = &["11.0.0.1"];
    const PRIVATE: &[&str] = &["10.0.0.1"];

    /// Decides on a request to an issuer, when the lookups of `server` and of the issuer give these
    /// answers.
    async fn decide(server: &str, answers: [&[&str]; 2]) -> Result<Option<Vec<IpAddr>>, String> {
        let server = Url::parse(server).unwrap();
        let issuer = Url::parse("https://issuer.example/token").unwrap();
        allowed_addresses(&answering(&answers), &server, &issuer).await
    }

    #[tokio::test]
    async fn a_public_server_gets_only_the_addresses_that_were_checked() {
        let addresses = decide("https://a.example", [PUBLIC, &["11.0.0.2"]]).await;

        assert_eq!(addresses, Ok(Some(vec![[11, 0, 0, 2].into()])));
    }

    #[tokio::test]
    async fn only_a_private_server_may_name_a_private_issuer() {
        assert_eq!(
            decide("https://a.example", [PRIVATE, PRIVATE]).await,
            Ok(None)
        );

        for of_server in [PUBLIC, &["10.0.0.1", "11.0.0.1"], &[]] {
            let refusal = decide("https://a.example", [of_server, PRIVATE]).await;
            assert!(refusal.unwrap_err().contains("non-public"), "{of_server:?}");
        }
    }

    #[tokio::test]
    async fn a_server_that_has_answered_from_a_public_address_cannot_turn_private() {
        let server = "https://rebinding.example";
        note_connection(&Url::parse(server).unwrap(), [11, 0, 0, 1].into());

        assert!(decide(server, [PRIVATE, PRIVATE]).await.is_err());
    }

    /// A lookup of `localhost` would not give 127.0.0.2.
    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn the_client_connects_to_the_checked_address_and_not_by_a_lookup() {
        let listener = tokio::net::TcpListener::bind("127.0.0.2:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let target = Url::parse(&format!("http://localhost:{}", address.port())).unwrap();
        let client = pinned(&target, vec![address.ip()]).build();
        let request = crate::support::net::client::get(target, Default::default());

        tokio::select! {
            accepted = listener.accept() => drop(accepted.unwrap()),
            ended = client.send(request) => panic!("it went elsewhere: {ended:?}"),
        }
    }
}
