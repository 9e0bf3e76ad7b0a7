//! What a client sees through a gateway, for each pairing of old and new.

use axum::http::HeaderMap;
use futures_util::StreamExt as _;
use toolnexus::{Context, McpServer, Outcome, Server, Toolkit, Value, json};

use super::{Client, Heard, accept, everything, hosting, modern, result, text, text_of};
use crate::support::{
    assert_has, both, builder, mock, serve, soon, spawn, suspended, tokens, until,
};

/// A server, and a gateway to it as an old server and as a new one.
async fn pairings() -> (Server, [Server; 2]) {
    let direct = serve(both(everything())).await;
    let gateway = async |path| {
        serve(both(Toolkit::builder().server(McpServer::remote(
            "up",
            format!("{}{path}", direct.url()),
        ))))
        .await
    };
    let gateways = [gateway("/mcp/sse").await, gateway("/mcp").await];
    let revisions = gateways.each_ref().map(|gateway| {
        gateway
            .service()
            .toolkit()
            .status()
            .remove(0)
            .protocol
            .unwrap()
    });
    assert_eq!(revisions, ["MCP 2025-11-25", "MCP 2026-07-28"]);
    (direct, gateways)
}

/// Takes out what must differ: the prefix, and ids that are new for each call.
fn plain(heard: &Heard) -> Value {
    json!([heard.end, heard.before])
        .to_string()
        .replace("up_", "")
        .parse()
        .unwrap()
}

#[tokio::test]
async fn lists_results_progress_logs_and_questions_are_the_same_as_without_it() {
    let (direct, gateways) = pairings().await;
    let meta = json!({ "progressToken": "p", "io.modelcontextprotocol/logLevel": "info" });
    let sampled =
        json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "code" } });
    let call = |name: &str, arguments, answers: &[Value]| {
        (
            "tools/call",
            json!({ "name": format!("up_{name}"), "arguments": arguments, "_meta": meta }),
            answers.to_vec(),
        )
    };
    let mut requests = vec![
        call("picture", json!({}), &[]),
        call("flip", json!({ "point": { "x": 1, "y": 2 } }), &[]),
        call("refuse", json!({}), &[]),
        call("add", json!({ "a": "two" }), &[]),
        call("steps", json!({ "count": 3 }), &[]),
        call("edit", json!({ "id": 1 }), &[]),
        call(
            "enrol",
            json!({}),
            &[
                accept(json!({ "value": "Ann" })),
                accept(json!({ "value": 41 })),
            ],
        ),
        call(
            "delete",
            json!({ "id": "7" }),
            &[json!({ "action": "decline" })],
        ),
        call(
            "delete",
            json!({ "id": "7" }),
            &[json!({ "action": "cancel" })],
        ),
        call(
            "survey",
            json!({}),
            &[json!({ "roots": [{ "uri": "file:///a" }] }), sampled],
        ),
        ("resources/read", json!({ "uri": "notes://7" }), vec![]),
        ("resources/read", json!({ "uri": "map://picture" }), vec![]),
        (
            "prompts/get",
            json!({ "name": "up_review", "arguments": { "code": "x", "tone": "gentle" } }),
            vec![],
        ),
        ("prompts/get", json!({ "name": "up_review" }), vec![]),
        (
            "completion/complete",
            json!({ "ref": { "type": "ref/prompt", "name": "up_review" }, "argument": { "name": "tone", "value": "" } }),
            vec![],
        ),
    ];
    requests.extend(
        [
            "tools/list",
            "prompts/list",
            "resources/list",
            "resources/templates/list",
        ]
        .map(|list| (list, json!({}), vec![])),
    );
    for gateway in &gateways {
        for (near, far) in Client::both(direct.url())
            .await
            .iter()
            .zip(Client::both(gateway.url()).await)
        {
            for (method, params, answers) in &requests {
                let expected = near
                    .converse(
                        method,
                        params.to_string().replace("up_", "").parse().unwrap(),
                        answers,
                    )
                    .await;
                assert!(expected.before.len() >= answers.len());
                assert_eq!(
                    plain(&far.converse(method, params.clone(), answers).await),
                    plain(&expected),
                    "{method} {params}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_subscription_reaches_the_server() {
    let (direct, gateways) = pairings().await;
    for gateway in &gateways {
        for client in Client::both(gateway.url()).await {
            let mut heard = client.follow("notes://2").await;
            // Nothing says when the gateway has subscribed in its turn.
            let updating = until(async || {
                direct.service().toolkit().resource_updated("notes://2");
                false
            });
            tokio::select! {
                update = heard.next() => assert_eq!(update.unwrap()["params"]["uri"], "notes://2"),
                () = updating => {}
            }
        }
    }
}

#[tokio::test]
async fn a_client_that_hangs_up_cancels_the_upstream_call() {
    let gateway = serve(both(Toolkit::builder().server(mock(&[])))).await;
    let slow = modern(
        gateway.url(),
        "tools/call",
        json!({ "name": "up_slow", "_meta": { "progressToken": 1 } }),
    );
    drop(slow.send().await.unwrap());
    until(async || text(gateway.service().toolkit(), "up_cancelled").await == "1").await;
    gateway.stop().await;
}

async fn answer(toolkit: &Toolkit, outcome: Outcome, colour: &str) -> String {
    let mut asked = suspended(outcome);
    asked.answer(asked.request().reply(colour)).unwrap();
    soon(toolkit.execute_with("up_ask", json!({}), Context::default().resuming(asked)))
        .await
        .text()
}

#[tokio::test]
async fn a_question_that_may_be_anothers_is_declined() {
    let toolkit = hosting(mock(&[])).await;
    let first = soon(toolkit.execute("up_ask", json!({}))).await;
    assert_has(text(&toolkit, "up_ask").await, &["decline"]);
    assert_has(answer(&toolkit, first, "red").await, &["red"]);
    toolkit.close().await;
}

#[tokio::test]
async fn a_serial_server_puts_each_question_to_its_own_caller() {
    let toolkit = hosting(mock(&[]).serial()).await;
    let ask = async |colour| {
        assert_has(
            answer(
                &toolkit,
                soon(toolkit.execute("up_ask", json!({}))).await,
                colour,
            )
            .await,
            &[colour],
        )
    };
    tokio::join!(ask("red"), ask("green"), ask("blue"));
    toolkit.close().await;
}

#[tokio::test]
async fn only_named_headers_are_forwarded() {
    let (sender, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let record = move |request: axum::extract::Request| {
        sender.send(request.headers().clone()).unwrap();
        request
    };
    let router = both(builder()).router().await.unwrap();
    let url = spawn(router.layer(axum::middleware::map_request(move |request| {
        std::future::ready(record(request))
    })))
    .await;
    let servers = json!({ "plain": { "url": format!("{url}/mcp") }, "told": { "url": format!("{url}/mcp"), "forwardHeaders": ["X-Team"] } });
    let gateway = serve(
        both(Toolkit::builder().config(json!({ "mcpServers": servers }))).authenticate(tokens()),
    )
    .await;
    for (name, team) in [("plain_whoami", None), ("told_whoami", Some("red"))] {
        result(
            modern(gateway.url(), "tools/call", json!({ "name": name }))
                .bearer_auth("ann-token")
                .header("x-team", "red"),
        )
        .await;
        let sent: HeaderMap = std::iter::from_fn(|| seen.try_recv().ok())
            .find(|sent| sent.contains_key("mcp-name"))
            .unwrap();
        assert_eq!(
            (
                sent.get("x-team").map(|team| team.to_str().unwrap()),
                sent.get("authorization")
            ),
            (team, None)
        );
        assert_eq!(sent.get_all("mcp-protocol-version").iter().count(), 1);
    }
}

#[tokio::test]
async fn a_question_of_an_a2a_peer_reaches_mcp_clients() {
    let hire = async |task: toolnexus::TaskContext| {
        task.ask::<String>("Name?")
            .map(|name| format!("hired {name}"))
    };
    let agent = toolnexus::Agent::new("Desk")
        .skill(toolnexus::Skill::new("hire", "Hires.", ""))
        .handler(hire);
    let peer = serve(
        toolnexus::App::new(Toolkit::builder()).a2a(toolnexus::A2aProfile::new().agent(agent)),
    )
    .await;
    let gateway = serve(both(
        Toolkit::builder().peer(format!("{}/a2a/desk", peer.url())),
    ))
    .await;
    for client in Client::both(gateway.url()).await {
        let params = json!({ "name": "Desk_hire", "arguments": { "task": "go" } });
        let heard = client
            .converse("tools/call", params, &[accept(json!({ "value": "Ann" }))])
            .await;
        assert_eq!(
            (heard.before[0]["message"].as_str(), text_of(&heard.end)),
            (Some("Name?"), "hired Ann")
        );
    }
}
