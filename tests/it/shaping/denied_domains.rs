//! The hosts that a config denies to a sandbox. This needs bubblewrap, socat and curl.

use std::sync::atomic::Ordering;

use toolnexus::json;

use super::sandbox::counting_server;
use super::site::Site;
use crate::support::assert_has;

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn a_server_does_not_reach_a_denied_host_among_the_allowed_ones() {
    let (allowed, _) = counting_server().await;
    let (denied, requests) = counting_server().await;
    let hosts = [&allowed, &denied].map(|url| url.trim_start_matches("http://"));
    let network = json!({ "allowedDomains": hosts, "deniedDomains": [hosts[1]] });
    let site = Site::with(
        json!({ "cwd": ".", "sandbox": { "network": network } }),
        json!({}),
    );

    for (target, expected) in [
        (allowed, "served /"),
        (format!("--proxytunnel {denied}"), "403"),
        (denied, "403"),
    ] {
        let arguments = json!({ "script": format!("curl -sSf {target}") }).to_string();

        let ended = site.run(&["call", "up_put", "--args", &arguments]).await;

        assert_has(&ended.json()["output"], &[expected]);
    }
    assert_eq!(requests.load(Ordering::SeqCst), 0);
}
