//! How a peer's card is found, kept fresh and used.

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::Instant;
use toolnexus::a2a::{Client, Extension};
use toolnexus::{Peer, SourceState, Toolkit, Value, agent_tools, json};

use super::common::agents::{self, serve_agents};
use super::common::card_host::{CardHost, WELL_KNOWN};
use super::common::mock_peer::{MockPeer, speaks_hybrid, task_in_state, v03_card};
use crate::support::{
    MINUTE, assert_has, closed_port, names, skip_time, spawn, wait_until, with_timeout, write,
};

fn card(url: &str, skill: &str) -> Value {
    json!({ "name": "lib", "url": url, "protocolVersion": "0.3.0", "skills": [{ "id": skill }] })
}

async fn librarian() -> MockPeer {
    MockPeer::start(v03_card(), |_, _| Ok(task_in_state("completed"))).await
}

async fn toolkit_with(peer: impl Into<Peer>) -> Toolkit {
    Toolkit::builder().peer(peer).build().await.unwrap()
}

#[tokio::test]
async fn a_card_is_found_at_the_well_known_path_of_either_version() {
    const OLD: &str = "/.well-known/agent.json";
    for (held_at, given) in [
        (OLD, ""),
        (OLD, WELL_KNOWN),
        (WELL_KNOWN, OLD),
        ("/agents/lib/.well-known/agent.json", "/agents/lib/"),
    ] {
        let host = CardHost::start(held_at, card("/", "a"), &[]).await;

        let client = Client::connect(format!("{}{given}", host.url)).await;

        assert_eq!(client.unwrap().card().name(), "lib", "{held_at} by {given}");
    }
}

#[tokio::test]
async fn an_interface_with_no_agent_behind_it_is_followed_by_the_next() {
    let server = serve_agents([agents::echo()]).await;
    let web_site = librarian().await;
    fn interface(url: &str, binding: &str) -> Value {
        json!({ "url": url, "protocolBinding": binding, "protocolVersion": "1.0" })
    }
    for dead in [
        interface(&format!("{}/gone", web_site.url), "JSONRPC"),
        interface(&format!("{}/gone", web_site.url), "HTTP+JSON"),
        // This page takes only GET, so it gives 405.
        interface(&web_site.url, "JSONRPC"),
        interface(&closed_port(), "JSONRPC"),
    ] {
        let live = interface(&format!("{}/a2a/echo", server.url()), "HTTP+JSON");
        let card = json!({ "name": "lib", "supportedInterfaces": [dead, live] });
        let host = CardHost::start(WELL_KNOWN, card, &[]).await;
        let client = Client::connect(host.url).await.unwrap();

        assert_eq!(
            client.send("hi").await.unwrap().text(),
            "echo: hi",
            "{dead}"
        );
    }
}

#[tokio::test]
async fn the_additional_interfaces_of_an_old_card_are_tried_too() {
    let peer = librarian().await;
    let mut card = card("/gone", "a");
    card["additionalInterfaces"] = json!([
        { "url": "/grpc", "transport": "GRPC" },
        { "url": format!("{}/rpc", peer.url), "transport": "JSONRPC" },
    ]);
    let host = CardHost::start(WELL_KNOWN, card, &[]).await;

    let client = Client::connect(host.url).await.unwrap();

    assert_eq!(client.send("hi").await.unwrap().text(), "found");
}

#[tokio::test]
async fn a_message_that_an_agent_may_have_acted_on_is_sent_to_no_other_interface() {
    let broken = MockPeer::start(v03_card(), |_, _| Err(-32603)).await;
    let spare = librarian().await;
    let mut card = card(&format!("{}/rpc", broken.url), "a");
    card["additionalInterfaces"] = json!([{ "url": format!("{}/rpc", spare.url) }]);
    let host = CardHost::start(WELL_KNOWN, card, &[]).await;
    let client = Client::connect(host.url).await.unwrap();

    let error = client.send("hi").await.unwrap_err();

    assert_eq!(error.code(), Some(-32603));
    assert!(spare.requests().is_empty());
}

#[tokio::test]
async fn the_tools_follow_a_card_that_has_expired_in_any_of_the_ways_of_http() {
    let all_headers: [&[_]; 3] = [
        &[("cache-control", "public, max-age=1")],
        &[("cache-control", "max-age=3600"), ("age", "3599")],
        &[
            ("date", "Mon, 01 Jan 2024 00:00:00 GMT"),
            ("expires", "Mon, 01 Jan 2024 00:00:01 GMT"),
        ],
    ];
    let following = all_headers.map(async |headers| {
        let host = CardHost::start(WELL_KNOWN, card("/", "old"), headers).await;
        let toolkit = toolkit_with(host.url.as_str()).await;
        assert_eq!(names(&toolkit), ["lib_old"]);

        host.card.set(card("/", "new"));

        wait_until(async || names(&toolkit) == ["lib_new"]).await;
    });
    futures_util::future::join_all(following).await;
}

#[tokio::test]
async fn an_expired_card_is_asked_for_only_if_it_has_changed() {
    let host = CardHost::expiring(card("/", "a")).await;

    let toolkit = toolkit_with(host.url.as_str()).await;

    wait_until(async || host.not_modified() >= 2).await;
    assert_eq!(names(&toolkit), ["lib_a"]);
}

#[tokio::test]
async fn a_card_that_cannot_be_read_again_stays_in_use_with_a_warning() {
    let peer = librarian().await;
    let host = CardHost::expiring(card(&format!("{}/rpc", peer.url), "a")).await;
    let toolkit = toolkit_with(host.url.as_str()).await;

    host.card.set(Value::Null);

    wait_until(async || !toolkit.status()[0].warnings.is_empty()).await;
    assert_has(&toolkit.status()[0].warnings[0], &["earlier card", "503"]);
    let outcome = toolkit.execute("lib_a", json!({ "task": "hi" })).await;
    assert_eq!(outcome.text(), "found");
}

#[tokio::test]
async fn a_client_follows_an_agent_that_has_moved_once_its_card_has_expired() {
    let old = librarian().await;
    let new = librarian().await;
    let at = |peer: &MockPeer| card(&format!("{}/rpc", peer.url), "a");
    let host = CardHost::start(WELL_KNOWN, at(&old), &[("cache-control", "no-cache")]).await;
    let client = Client::connect(host.url.as_str()).await.unwrap();

    host.card.set(at(&new));

    wait_until(async || {
        client.send("hi").await.unwrap();
        !new.requests().is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_card_with_no_skill_gives_one_tool_that_names_no_skill() {
    let card = json!({ "url": "/rpc", "description": "Finds books.", "skills": [] });
    let peer = MockPeer::start(card, speaks_hybrid).await;

    let tools = agent_tools(peer.url.as_str()).await.unwrap();

    assert_eq!(tools.len(), 1);
    assert_eq!(tools[0].spec().name(), "the_librarian_ask");
    assert_eq!(tools[0].spec().description(), "Finds books.");
    assert_eq!(
        tools[0].execute(json!({ "task": "hi" })).await.text(),
        "found"
    );
    assert_eq!(peer.in_messages("metadata"), [Value::Null]);
}

#[tokio::test]
async fn a_skill_that_takes_only_json_gets_an_object_as_data() {
    let skill = json!({ "id": "a", "inputModes": ["application/json"] });
    let peer = MockPeer::start(json!({ "url": "/rpc", "skills": [skill] }), speaks_hybrid).await;
    let tools = agent_tools(peer.url.as_str()).await.unwrap();

    let outcome = tools[0].execute(json!({ "task": r#"{"isbn": 7}"# })).await;

    assert_eq!(outcome.text(), "found");
    assert_eq!(
        peer.in_messages("parts")[0][0]["data"],
        json!({ "isbn": 7 })
    );
}

#[tokio::test]
async fn a_required_extension_is_named_in_the_status_and_in_the_error_of_a_call() {
    let card = json!({
        "url": "/rpc",
        "capabilities": { "extensions": [{ "uri": "urn:pay", "required": true }] },
    });
    let peer = MockPeer::start(card, |_, _| Err(-32008)).await;

    let toolkit = toolkit_with(peer.url.as_str()).await;

    let status = &toolkit.status()[0];
    assert_eq!(status.state, SourceState::Connected);
    assert_has(&status.warnings[0], &["urn:pay", "`extensions`"]);
    let calling = toolkit.execute("the_librarian_search_books", json!({ "task": "hi" }));
    assert_has(calling.await.text(), &["urn:pay", "`extensions`"]);
}

#[tokio::test]
async fn the_config_activates_a_required_extension() {
    let server = serve_agents([agents::echo().extension(Extension::required("urn:pay"))]).await;
    let config = json!({ "agents": { "e": { "card": server.url(), "extensions": ["urn:pay"] } } });

    let toolkit = Toolkit::builder().config(config).build().await.unwrap();

    assert!(toolkit.status()[0].warnings.is_empty());
    let outcome = toolkit
        .execute("Echo_assist", json!({ "task": "hi" }))
        .await;
    assert_eq!(outcome.text(), "echo: hi");
}

#[tokio::test]
async fn an_interface_that_is_gone_or_not_implemented_is_followed_by_the_next() {
    let peer = librarian().await;
    for status in [StatusCode::GONE, StatusCode::NOT_IMPLEMENTED] {
        let dead = spawn(Router::new().fallback(async move || status)).await;
        let mut card = card(&dead, "a");
        card["additionalInterfaces"] = json!([{ "url": format!("{}/rpc", peer.url) }]);
        let host = CardHost::start(WELL_KNOWN, card, &[]).await;
        let client = Client::connect(host.url).await.unwrap();

        let sent = client.send("hi").await;

        assert_eq!(sent.unwrap().text(), "found", "{status}");
    }
}

#[tokio::test]
async fn an_expired_card_is_asked_for_by_the_time_of_its_last_change() {
    const CHANGED: &str = "Mon, 01 Jan 2024 00:00:00 GMT";
    let (sender, mut conditions) = unbounded_channel();
    let respond = async move |request: HeaderMap| {
        let _ = sender.send(request.get("if-modified-since").cloned());
        let headers = [("cache-control", "max-age=1"), ("last-modified", CHANGED)];
        (headers, card("/", "a").to_string())
    };
    let url = spawn(Router::new().fallback(respond)).await;

    let _toolkit = toolkit_with(url.as_str()).await;

    assert_eq!(with_timeout(conditions.recv()).await.unwrap(), None);
    let condition = with_timeout(conditions.recv()).await.unwrap();
    assert_eq!(condition.unwrap(), CHANGED);
}

#[tokio::test]
async fn a_card_with_no_lifetime_is_read_again_when_its_peer_is_reconnected() {
    let host = CardHost::start(WELL_KNOWN, card("/", "old"), &[]).await;
    let toolkit = toolkit_with(Peer::new(&host.url).name("library")).await;
    host.card.set(card("/", "new"));

    assert!(toolkit.reconnect("library"));

    wait_until(async || names(&toolkit) == ["lib_new"]).await;
}

#[tokio::test]
async fn a_card_is_read_again_after_a_day_however_long_it_may_be_kept() {
    let old = librarian().await;
    let new = librarian().await;
    let at = |peer: &MockPeer| card(&format!("{}/rpc", peer.url), "a");
    let for_a_year = &[("cache-control", "max-age=31536000")];
    let host = CardHost::start(WELL_KNOWN, at(&old), for_a_year).await;
    let client = Client::connect(host.url.as_str()).await.unwrap();
    host.card.set(at(&new));

    for hours in [23, 1] {
        skip_time(hours * 60 * MINUTE).await;
        client.send("hi").await.unwrap();
    }

    assert_eq!(old.requests().len(), 1);
    assert_eq!(new.requests().len(), 1);
}

#[tokio::test]
async fn a_card_that_may_not_be_kept_is_read_again_after_a_minute_with_no_message() {
    let no_cache = &[("cache-control", "no-cache")];
    let host = CardHost::start(WELL_KNOWN, card("/", "old"), no_cache).await;
    let toolkit = toolkit_with(host.url.as_str()).await;
    assert_eq!(names(&toolkit), ["lib_old"]);
    host.card.set(card("/", "new"));

    skip_time(MINUTE).await;

    wait_until(async || names(&toolkit) == ["lib_new"]).await;
}

#[tokio::test]
async fn a_card_is_kept_for_a_second_whatever_its_headers_say_and_for_good_if_they_say_nothing() {
    let all_headers: [(&[_], _); 4] = [
        (&[("cache-control", "no-cache")], true),
        (&[("cache-control", "no-store")], true),
        (&[("cache-control", "max-age=0")], true),
        (&[], false),
    ];
    for (headers, expires) in all_headers {
        let old = librarian().await;
        let new = librarian().await;
        let at = |peer: &MockPeer| card(&format!("{}/rpc", peer.url), "a");
        let host = CardHost::start(WELL_KNOWN, at(&old), headers).await;
        let start = Instant::now();
        let client = Client::connect(host.url.as_str()).await.unwrap();
        host.card.set(at(&new));

        client.send("hi").await.unwrap();
        // On a slow machine, that second may be over already.
        assert!(
            new.requests().is_empty() || start.elapsed().as_secs() >= 1,
            "{headers:?}"
        );

        skip_time(if expires {
            MINUTE / 60
        } else {
            48 * 60 * MINUTE
        })
        .await;
        client.send("hi").await.unwrap();
        assert_eq!(!new.requests().is_empty(), expires, "{headers:?}");
    }
}

#[tokio::test]
async fn a_card_is_looked_for_at_the_url_then_at_the_new_path_and_then_at_the_old() {
    let (sender, mut paths) = unbounded_channel();
    let respond = async move |uri: Uri| {
        sender.send(uri.path().to_owned()).unwrap();
        StatusCode::NOT_FOUND
    };
    let url = spawn(Router::new().fallback(respond)).await;

    Client::connect(format!("{url}/lib")).await.unwrap_err();

    for expected in [
        "/lib",
        "/lib/.well-known/agent-card.json",
        "/lib/.well-known/agent.json",
    ] {
        assert_eq!(paths.try_recv().unwrap(), expected);
    }
}

#[tokio::test]
async fn the_interface_that_works_is_kept_for_the_next_message() {
    let (sender, attempts) = unbounded_channel();
    let respond = async move |_: String| {
        sender.send(()).unwrap();
        StatusCode::GONE
    };
    let peer = librarian().await;
    let mut card = card(&spawn(Router::new().fallback(respond)).await, "a");
    card["additionalInterfaces"] = json!([{ "url": format!("{}/rpc", peer.url) }]);
    let host = CardHost::start(WELL_KNOWN, card, &[]).await;
    let client = Client::connect(host.url).await.unwrap();

    client.send("first").await.unwrap();
    client.send("second").await.unwrap();

    assert_eq!(attempts.len(), 1);
    assert_eq!(peer.requests().len(), 2);
}

#[tokio::test]
async fn a_server_error_or_a_404_with_an_a2a_error_is_followed_by_no_other_interface() {
    let spare = librarian().await;
    for (status, body) in [
        (StatusCode::INTERNAL_SERVER_ERROR, ""),
        (StatusCode::BAD_GATEWAY, ""),
        (
            StatusCode::NOT_FOUND,
            r#"{"error":{"code":-32001,"message":"no"}}"#,
        ),
    ] {
        let first = spawn(Router::new().fallback(async move |_: String| (status, body))).await;
        let mut card = card(&first, "a");
        card["additionalInterfaces"] = json!([{ "url": format!("{}/rpc", spare.url) }]);
        let host = CardHost::start(WELL_KNOWN, card, &[]).await;
        let client = Client::connect(host.url).await.unwrap();

        let error = client.send("hi").await.unwrap_err();

        assert_eq!(error.status(), Some(status.as_u16()));
        assert!(spare.requests().is_empty(), "{status}");
    }
}

#[tokio::test]
async fn a_card_with_no_lifetime_is_read_again_when_the_peers_entry_changes() {
    let host = CardHost::start(WELL_KNOWN, card("/", "old"), &[]).await;
    let folder = tempfile::tempdir().unwrap();
    let configure = |millis: u32| {
        let config = json!({ "agents": { "lib": { "card": host.url, "pollEvery": millis } } });
        write(folder.path(), "mcp.json", config.to_string())
    };
    let toolkit = Toolkit::builder()
        .config(configure(100))
        .build()
        .await
        .unwrap();
    assert_eq!(names(&toolkit), ["lib_old"]);
    host.card.set(card("/", "new"));

    configure(2000);
    toolkit.reload().unwrap();

    wait_until(async || names(&toolkit) == ["lib_new"]).await;
}

#[tokio::test]
async fn a_task_is_sent_as_text_if_it_is_no_object_or_the_skill_takes_text_too() {
    for (modes, task) in [
        (json!(["application/json"]), "[7]"),
        (json!(["application/json", "text/plain"]), r#"{"isbn": 7}"#),
    ] {
        let card = json!({ "url": "/rpc", "skills": [{ "id": "a", "inputModes": modes }] });
        let peer = MockPeer::start(card, speaks_hybrid).await;
        let tools = agent_tools(peer.url.as_str()).await.unwrap();

        let outcome = tools[0].execute(json!({ "task": task })).await;

        assert_eq!(outcome.text(), "found");
        assert_eq!(peer.in_messages("parts")[0][0]["text"], task);
    }
}
