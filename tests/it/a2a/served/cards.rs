//! The card of a served peer, who may use it, and how it comes and goes.

use toolnexus::a2a::{Client, Extension, Route, SendOptions};
use toolnexus::{
    A2aProfile, App, Approval, Filter, Message, Peer, Rule, Server, Skill, TaskContext, Toolkit,
    Value, json,
};

use super::{PATH, gateway, gateway_app};
use crate::a2a::common::agents::{self, profile_with, serve_agents};
use crate::a2a::common::card_host::CardHost;
use crate::a2a::common::client::{error_code, json_rpc};
use crate::a2a::common::codes::{EXTENSION_REQUIRED, INVALID_PARAMS, UNSUPPORTED_OPERATION};
use crate::a2a::common::mock_peer::{MockPeer, speaks_hybrid, unversioned_card};
use crate::support::{
    assert_has, closed_port, http, names, program, reply, run, serve, tokens, wait_until, write,
};

async fn get(server: &Server, path: &str) -> (u16, Value) {
    reply(http().get(format!("{}{path}", server.url()))).await
}

#[tokio::test]
async fn the_card_has_our_urls_and_security_and_the_peers_description() {
    let skill = json!({
        "id": "find",
        "name": "Find",
        "description": "Finds a book.",
        "tags": ["books"],
        "examples": ["Emma"],
        "inputModes": ["image/png"],
    });
    let mut secured_skill = skill.clone();
    secured_skill["security"] = json!([{ "theirs": [] }]);
    let theirs = json!({
        "url": "/rpc",
        "description": "Knows books.",
        "version": "7",
        "provider": { "organization": "Library", "url": "https://library.example" },
        "iconUrl": "https://library.example/i.png",
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["application/pdf"],
        "securitySchemes": { "theirs": { "type": "apiKey" } },
        "signatures": [{ "protected": "e30", "signature": "AA" }],
        "skills": [secured_skill],
    });
    let peer = MockPeer::start(theirs.clone(), speaks_hybrid).await;
    let server = serve(gateway_app(peer.url.as_str()).authenticate(tokens())).await;

    let (_, card) = get(&server, PATH).await;

    assert_eq!(card["name"], "the librarian");
    let copied = "description version provider iconUrl defaultInputModes defaultOutputModes";
    for member in copied.split(' ') {
        assert_eq!(card[member], theirs[member]);
    }
    assert_eq!(card["skills"], json!([skill]));
    assert_eq!(card["url"], format!("{}{PATH}", server.url()));
    assert_eq!(card["security"], json!([{ "bearer": [] }]));
    for private in ["theirs", "signatures", "/rpc"] {
        assert!(!card.to_string().contains(private), "{card}");
    }
}

#[tokio::test]
async fn a_peer_is_served_only_if_its_entry_says_so_and_keeps_its_tools() {
    let peer = serve_agents([agents::echo()]).await;
    let config = json!({ "agents": {
        "Help Desk": { "card": peer.url(), "serve": true },
        "deep": { "card": peer.url(), "serve": "/team/图书馆/" },
        "plain": peer.url(),
        "off": { "card": peer.url(), "serve": true, "enabled": false },
    } });
    let server = serve(App::new(Toolkit::builder().config(config)).a2a(A2aProfile::new())).await;

    let (_, listing) = get(&server, "/a2a").await;

    let listed = listing["agents"].as_array().unwrap();
    assert_eq!(listed.len(), 2, "{listing}");
    assert_eq!(listed[0]["path"], "/a2a/help-desk");
    for agent in listed {
        let client = Client::connect(agent["card"].as_str().unwrap()).await;
        assert_eq!(client.unwrap().send("hi").await.unwrap().text(), "echo: hi");
    }
    assert_has(
        names(server.service().toolkit()).join(" "),
        &["Echo_assist"],
    );
}

#[tokio::test]
async fn our_authentication_and_rules_apply_and_no_credential_of_a_caller_goes_on() {
    let peer = MockPeer::start(unversioned_card(), speaks_hybrid).await;
    let app = gateway_app(Peer::new(&peer.url).header("X-Key", "ours"))
        .authenticate(tokens())
        .allow(Rule::callers(["ann"]).agents(["far"]));
    let server = serve(app).await;
    let send = async |token: &str| {
        let params = json!({ "message": Message::user("hi") });
        let url = format!("{}{PATH}", server.url());
        let request = json_rpc(&url, Some("1.0"), "SendMessage", params);
        reply(request.bearer_auth(token)).await
    };

    assert_eq!(send("wrong").await.0, 401);
    assert_eq!(send("bob-token").await.0, 404);
    assert!(peer.requests().is_empty());

    let (_, body) = send("ann-token").await;
    assert_has(body, &["found"]);
    for request in peer.requests() {
        assert_eq!(request.headers["x-key"], "ours");
        assert_eq!(request.headers.get("authorization"), None);
    }
}

#[tokio::test]
async fn a_skill_that_the_filter_leaves_out_is_neither_listed_nor_asked_for() {
    let card = json!({ "url": "/rpc", "skills": [{ "id": "read" }, { "id": "burn" }] });
    let peer = MockPeer::start(card, speaks_hybrid).await;
    let (_server, client) = gateway(Peer::new(&peer.url).skills(Filter::only(["read"]))).await;

    let sent = client
        .send_with("hi", SendOptions::new().skill("burn"))
        .await;

    assert_eq!(error_code(sent), INVALID_PARAMS);
    assert_eq!(client.card().skills().len(), 1);
    assert!(peer.requests().is_empty());
}

#[tokio::test]
async fn the_peers_extensions_are_declared_and_activated() {
    let strict = agents::named("Strict")
        .extension(Extension::required("urn:ours"))
        .extension(Extension::required("urn:theirs"))
        .handler(async |task: TaskContext| task.extensions().join(" "));
    let peer = serve_agents([strict]).await;
    let (_server, client) = gateway(Peer::new(peer.url()).extension("urn:ours")).await;

    assert_eq!(error_code(client.send("hi").await), EXTENSION_REQUIRED);

    let sent = client.send_with("hi", SendOptions::new().extension("urn:theirs"));
    assert_eq!(sent.await.unwrap().text(), "urn:ours urn:theirs");
}

#[tokio::test]
async fn a_peer_that_is_down_at_start_up_gives_503_until_it_is_up_and_its_card_is_followed() {
    let host = CardHost::expiring(Value::Null).await;
    let server = serve(gateway_app(host.url.as_str())).await;

    let (status, body) = get(&server, PATH).await;
    assert_eq!(status, 503);
    assert!(!body.to_string().contains(&host.url), "{body}");

    for name in ["first", "second"] {
        host.card.set(json!({ "name": name, "url": "/" }));
        wait_until(async || get(&server, PATH).await.1["name"] == name).await;
    }
}

#[tokio::test]
async fn a_reload_adds_moves_and_removes_a_served_peer() {
    let peer = serve_agents([agents::echo()]).await;
    let folder = tempfile::tempdir().unwrap();
    let configure = |serve: Value| {
        let config = json!({ "agents": { "far": { "card": peer.url(), "serve": serve } } });
        write(folder.path(), "mcp.json", config.to_string())
    };
    let builder = Toolkit::builder().config(configure(json!(false)));
    let server = serve(App::new(builder).a2a(A2aProfile::new())).await;

    for (serve, expected) in [
        (json!(true), [200, 404]),
        (json!("near"), [404, 200]),
        (json!(false), [404, 404]),
    ] {
        configure(serve);
        server.service().toolkit().reload().unwrap();

        let statuses = async || {
            [
                get(&server, PATH).await.0,
                get(&server, "/a2a/near").await.0,
            ]
        };
        wait_until(async || statuses().await == expected).await;
    }
}

#[tokio::test]
async fn an_agent_of_the_program_keeps_its_path() {
    let peer = serve_agents([agents::greeter()]).await;
    let builder = Toolkit::builder().peer(Peer::new(peer.url()).serve_at("echo"));
    let server = serve(App::new(builder).a2a(profile_with([agents::echo()]))).await;

    let (_, listing) = get(&server, "/a2a").await;

    assert_eq!(listing["agents"].as_array().unwrap().len(), 1);
    assert_eq!(get(&server, "/a2a/echo").await.1["name"], "Echo");
}

#[tokio::test]
async fn check_reports_a_path_that_is_taken_or_reserved_and_knows_the_others() {
    let entry = |path| json!({ "card": closed_port(), "serve": path });
    let config = json!({
        "agents": { "a": entry("echo"), "b": entry("tools"), "c": entry("library") },
        "toolnexus": { "access": [{ "callers": ["*"], "agents": ["library"] }] },
    });
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());

    let ended = run(&mut program(folder.path(), &["check", "--offline"]), "").await;

    let output = ended.stdout + &ended.stderr;
    assert_has(&output, &["the peer `a` is not served", "the path `tools`"]);
    assert!(!output.contains("`library`"), "{output}");
}

#[tokio::test]
async fn the_peers_extended_card_is_not_served() {
    let secret = Skill::new("secret", "For members.", "");
    let peer = serve_agents([agents::echo().extended_skill(secret)]).await;
    let (_server, client) = gateway(peer.url()).await;

    let extended = client.extended_card().await;

    assert_eq!(error_code(extended), UNSUPPORTED_OPERATION);
}

#[tokio::test]
async fn an_approval_rule_for_the_peers_tools_does_not_apply_to_its_messages() {
    let far = serve_agents([agents::echo()]).await;
    let builder = Toolkit::builder()
        .peer(Peer::new(far.url()).serve_at("far"))
        .approval(Approval::tools(["*"]));
    let server = serve(App::new(builder).a2a(A2aProfile::new())).await;
    let client = Client::connect(format!("{}{PATH}", server.url())).await;

    let sent = client.unwrap().send("hi").await;

    assert_eq!(sent.unwrap().text(), "echo: hi");
}

#[tokio::test]
async fn a_served_peer_with_a_tenant_matches_before_a_route() {
    let far = serve_agents([agents::echo()]).await;
    let profile = A2aProfile::new().route("{org}/{key}", async |_: Route| Some(agents::greeter()));
    let server = serve(gateway_app(far.url()).a2a(profile)).await;

    assert_eq!(get(&server, "/a2a/far/acme").await.1["name"], "Echo");
    assert_eq!(get(&server, "/a2a/near/acme").await.1["name"], "Greeter");
}

#[tokio::test]
async fn a_skill_that_the_filter_leaves_out_is_refused_in_the_metadata_of_the_message_too() {
    let card = json!({ "url": "/rpc", "skills": [{ "id": "read" }, { "id": "burn" }] });
    let peer = MockPeer::start(card, speaks_hybrid).await;
    let (_server, client) = gateway(Peer::new(&peer.url).skills(Filter::only(["read"]))).await;
    let asking_for = |skill: &str| {
        let mut message = Message::user("Burn it.");
        message.metadata.insert("skillId".into(), skill.into());
        message
    };

    assert_eq!(
        error_code(client.send(asking_for("burn")).await),
        INVALID_PARAMS
    );
    assert_eq!(
        client.send(asking_for("read")).await.unwrap().text(),
        "found"
    );
}

#[tokio::test]
async fn the_card_lists_the_peers_extensions() {
    let far = serve_agents([agents::echo().extension(Extension::optional("urn:theirs"))]).await;

    let (_server, client) = gateway(far.url()).await;

    let extensions = &client.card().as_json()["capabilities"]["extensions"];
    assert_eq!(extensions[0]["uri"], "urn:theirs");
}

#[tokio::test]
async fn a_peer_whose_card_is_unread_refuses_messages_but_lists_its_tasks() {
    let host = CardHost::expiring(Value::Null).await;
    let server = serve(gateway_app(host.url.as_str())).await;
    let send = http().post(format!("{}{PATH}/message:send", server.url()));

    let (status, _) = reply(send.json(&json!({ "message": Message::user("hi") }))).await;

    assert_eq!(status, 503);
    assert_eq!(get(&server, &format!("{PATH}/tasks")).await.0, 200);
}
