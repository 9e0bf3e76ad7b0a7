//! The keys of an entry of `agents`.

use axum::Json;
use toolnexus::{Toolkit, Value, json};

use super::{Recorder, Request, toolkit_of, with};
use crate::support::{assert_has, names, wait_until, with_timeout};

/// Starts an agent with the skills `find`, `lend` and `burn`, whose task stays in `state`.
async fn library(state: &'static str) -> Recorder {
    Recorder::start(move |request: &Request| {
        if request.line.starts_with("GET") {
            let interface =
                json!({ "url": "/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0" });
            return Json(json!({
                "name": "lib",
                "supportedInterfaces": [interface],
                "skills": [{ "id": "find" }, { "id": "lend" }, { "id": "burn" }],
            }));
        }

        let request = request.json();
        let mut result = json!({ "id": "T", "contextId": "C", "status": { "state": state } });
        if request["method"] == "SendMessage" {
            result = json!({ "task": result });
        }
        Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
    })
    .await
}

async fn toolkit_with(peer: &Recorder, more: Value) -> Toolkit {
    let entry = with(json!({ "card": peer.url }), &more);
    toolkit_of(json!({ "agents": { "lib": entry } })).await
}

#[tokio::test]
async fn a_request_has_the_headers_and_the_tenant_of_its_entry() {
    let peer = library("TASK_STATE_COMPLETED").await;
    let entry = json!({ "headers": { "X-Team": "a" }, "tenant": "acme" });
    let toolkit = toolkit_with(&peer, entry).await;

    let outcome = toolkit.execute("lib_find", json!({ "task": "Emma" })).await;

    assert!(!outcome.is_error(), "{outcome:?}");
    let request = peer.first("POST /rpc");
    assert_eq!(request.headers["x-team"], "a");
    assert_eq!(request.json()["params"]["tenant"], "acme");
}

#[tokio::test]
async fn each_filter_selects_the_skills_of_a_peer() {
    let peer = library("TASK_STATE_COMPLETED").await;

    for filter in [
        json!({ "tools": { "burn": false } }),
        json!({ "includeTools": ["*nd"] }),
        json!({ "excludeTools": ["burn"] }),
    ] {
        let toolkit = toolkit_with(&peer, filter.clone()).await;

        assert_eq!(names(&toolkit), ["lib_find", "lib_lend"], "{filter}");
    }
}

#[tokio::test]
async fn the_pause_between_polls_grows_to_a_second_or_to_what_is_set() {
    for (entry, seconds) in [(json!({}), 1), (json!({ "pollEvery": "3s" }), 3)] {
        let peer = library("TASK_STATE_WORKING").await;
        let toolkit = toolkit_with(&peer, entry).await;
        let call =
            tokio::spawn(
                async move { toolkit.execute("lib_find", json!({ "task": "Emma" })).await },
            );
        wait_until(async || !peer.requests("POST /rpc").is_empty()).await;

        let pauses = peer.seconds_between("POST /rpc", 15).await;

        assert_eq!(pauses[12..], [seconds, seconds], "{pauses:?}");
        call.abort();
    }
}

#[tokio::test]
async fn a_call_of_a_peer_ends_at_its_timeout() {
    let peer = library("TASK_STATE_WORKING").await;
    let toolkit = toolkit_with(&peer, json!({ "timeout": 50 })).await;

    let outcome = with_timeout(toolkit.execute("lib_find", json!({ "task": "Emma" }))).await;

    assert_has(outcome.text(), &["50ms"]);
}
