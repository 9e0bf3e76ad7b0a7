//! Who may see and do what through the console's routes.

use std::sync::{Arc, Mutex};

use toolnexus::{Audit, McpServer, Message, Rule, Server, Toolkit, Value, json};

use crate::mcp::modern;
use crate::support::{
    MOCK, assert_has, both, builder, http, mock, reply, serve, spawn, tokens, until,
};

fn request(url: &str, operation: &str, body: &Value) -> reqwest::RequestBuilder {
    http()
        .post(format!("{url}/console/api/{operation}"))
        .header("x-toolnexus-console", "1")
        .json(body)
}

async fn ask(server: &Server, who: &str, operation: &str, body: &Value) -> (u16, Value) {
    reply(request(server.url(), operation, body).bearer_auth(format!("{who}-token"))).await
}

/// Starts a call of `delete` on the bridge, which waits for an approval.
async fn waiting_task(server: &Server, who: &str) -> Value {
    let message = Message::user(json!({ "tool": "delete", "arguments": { "id": who } }));
    let send = http()
        .post(format!("{}/a2a/tools/message:send", server.url()))
        .bearer_auth(format!("{who}-token"));
    reply(send.json(&json!({ "message": message }))).await;
    ask(server, who, "tasks", &json!({ "waiting": true }))
        .await
        .1[0]
        .take()
}

#[tokio::test]
async fn other_callers_work_is_for_operators() {
    let audited = Arc::new(Mutex::new(Vec::new()));
    let noted = audited.clone();
    let audit = Audit::to(move |event| {
        noted.lock().unwrap().push(format!(
            "{} {:?} {}",
            event.kind, event.caller, event.outcome
        ))
    });
    let server = serve(
        both(builder())
            .console(true)
            .authenticate(tokens())
            .operator("ann")
            .audit(audit),
    )
    .await;
    let (anns, mut bobs) = (
        waiting_task(&server, "ann").await,
        waiting_task(&server, "bob").await,
    );
    for (who, count) in [("ann", 2), ("bob", 1)] {
        assert_eq!(
            ask(&server, who, "tasks", &json!({}))
                .await
                .1
                .as_array()
                .unwrap()
                .len(),
            count
        );
        let log = ask(&server, who, "calls", &json!({})).await.1;
        assert_eq!(log["calls"].as_array().unwrap().len(), count);
        assert_eq!(
            log["totals"]
                .as_array()
                .unwrap()
                .iter()
                .map(|slot| slot["calls"].as_u64().unwrap())
                .sum::<u64>(),
            count as u64
        );
    }
    let as_own = json!({ "scope": bobs["scope"], "id": anns["id"] });
    for operation in ["timeline", "answer", "cancel"] {
        assert_eq!(
            (
                ask(&server, "bob", operation, &anns).await.0,
                ask(&server, "bob", operation, &as_own).await.0
            ),
            (404, 404)
        );
    }

    bobs["answer"] = json!({ "id": "an earlier question", "ok": true });
    assert_eq!(ask(&server, "ann", "answer", &bobs).await.0, 400);
    bobs["answer"]["id"] = bobs["question"]["id"].clone();
    assert_eq!(ask(&server, "ann", "answer", &bobs).await.0, 200);
    until(async || ask(&server, "bob", "timeline", &bobs).await.1["task"]["state"] == "completed")
        .await;
    let timeline = ask(&server, "bob", "timeline", &bobs).await.1.to_string();
    assert!(
        timeline.contains("deleted bob") && !timeline.contains("salt"),
        "{timeline}"
    );
    assert_eq!(
        (
            ask(&server, "bob", "cancel", &bobs).await.0,
            ask(&server, "ann", "cancel", &anns).await.0
        ),
        (409, 200)
    );
    assert_has(
        audited.lock().unwrap().join("\n"),
        &[
            r#"operator Some("ann") answered"#,
            r#"call Some("bob") done"#,
        ],
    );
}

#[tokio::test]
async fn the_rules_hold_and_only_operators_see_or_touch_a_server() {
    let broken = McpServer::local("broken", [MOCK, "die"]).env("SECRET", "hunter2hunter2");
    let app = both(
        builder()
            .server(mock(&["noisy"]))
            .server(broken)
            .skill_of::<fixtures::tools::PACKING>(),
    )
    .console(true);
    let server = serve(
        app.authenticate(tokens())
            .operator("ann")
            .allow(Rule::callers(["bob"]).tools(["refuse", "up_*"])),
    )
    .await;
    let sources = async |who| ask(&server, who, "overview", &json!({})).await.1["sources"].take();
    let anns = sources("ann").await.to_string();
    assert_has(
        &anns,
        &["a line of log", "no licence for", r#""state":"failed""#],
    );
    assert!(!anns.contains("hunter2"), "{anns}");
    let bobs = sources("bob").await;
    assert_eq!(
        (
            bobs.as_array().unwrap().len(),
            &bobs[0]["state"],
            &bobs[0]["stderr"]
        ),
        (1, &json!("connected"), &json!([]))
    );

    let tools = ask(&server, "bob", "tools", &json!({})).await.1;
    assert_eq!(
        (&tools[0]["definition"]["name"], &tools[1]["origin"]),
        (&json!("refuse"), &json!("up"))
    );
    for (who, operation) in [("ann", "tools"), ("bob", "skills")] {
        assert_eq!(ask(&server, who, operation, &json!({})).await.1, json!([]));
    }
    reply(modern(server.url(), "tools/call", json!({ "name": "refuse" })).bearer_auth("bob-token"))
        .await;
    assert_eq!(
        ask(&server, "bob", "calls", &json!({})).await.1["calls"][0]["error"],
        "out of stock"
    );

    let pid = async || {
        server
            .service()
            .toolkit()
            .execute("up_pid", json!({}))
            .await
            .text()
            .parse::<u32>()
            .unwrap()
    };
    let before = pid().await;
    for (who, name, status) in [("bob", "up", 403), ("ann", "none", 400), ("ann", "up", 200)] {
        assert_eq!(
            ask(&server, who, "reconnect", &json!({ "name": name }))
                .await
                .0,
            status
        );
    }
    until(async || pid().await != before).await;
    server.stop().await;
}

#[tokio::test]
async fn other_sites_and_strangers_are_refused() {
    let server = serve(both(builder()).console(true).authenticate(tokens())).await;
    let own = || request(server.url(), "overview", &json!({})).bearer_auth("ann-token");
    let page = |path| http().get(format!("{}/console{path}", server.url()));
    for (request, status) in [
        (own(), 200),
        (own().header("sec-fetch-site", "same-site"), 403),
        (own().header("origin", "https://evil.example"), 403),
        (own().header("host", "evil.example"), 403),
        (
            http()
                .post(format!("{}/console/api/overview", server.url()))
                .bearer_auth("ann-token"),
            403,
        ),
        (request(server.url(), "overview", &json!({})), 401),
        (
            request(server.url(), "timeline", &json!({ "scope": 7 })).bearer_auth("ann-token"),
            400,
        ),
        (page(""), 200),
        (page("/"), 200),
        (page("").header("host", "evil.example"), 403),
        (page("/..%2FCargo.toml"), 404),
    ] {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), status, "{response:?}");
        assert_has(
            response.headers()["content-security-policy"]
                .to_str()
                .unwrap(),
            &["default-src 'none'"],
        );
    }
}

#[tokio::test]
async fn only_a_private_app_makes_everyone_an_operator() {
    let app = || both(Toolkit::builder()).console(true);
    for (app, expected) in [
        (app(), json!(true)),
        (app().public_url("https://agents.example"), json!(false)),
        (app().allow(Rule::callers(["*"])), json!(false)),
        (
            both(Toolkit::builder().config(json!({ "toolnexus": { "console": false } })))
                .console(true),
            Value::Null,
        ),
    ] {
        let url = spawn(axum::Router::new().nest("/in", app.router().await.unwrap())).await + "/in";
        assert_eq!(
            reply(request(&url, "overview", &json!({}))).await.1["operator"],
            expected
        );
    }
}
