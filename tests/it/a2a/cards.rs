//! An agent's card, and its extended card.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use toolnexus::a2a::{CardKey, Client, Route};
use toolnexus::{
    A2aProfile, App, Jwt, Peer, Server, Skill, TaskContext, Toolkit, Value, agent, json,
};

use super::common::agents::{self, app_with, token_is_name};
use super::common::client::{Protocol, STANDARD_PROTOCOLS, connect, error_code, peer};
use super::common::codes::UNSUPPORTED_OPERATION;
use crate::manual::reference::private_key_in_pem;
use crate::support::{assert_has, closed_port, http, mcp_and_a2a, reply, serve, tokens};

async fn serve_with_tokens() -> Server {
    serve(app_with([agents::echo()]).authenticate(tokens())).await
}

fn get(server: &Server, path: &str) -> reqwest::RequestBuilder {
    http().get(format!("{}{path}", server.url()))
}

async fn echo_card(server: &Server) -> Value {
    let (_, card) = reply(get(server, "/a2a/echo/agent-card.json")).await;
    card
}

#[tokio::test]
async fn one_card_has_the_endpoint_in_the_forms_of_v1_and_v03() {
    let server = serve_with_tokens().await;
    let url = format!("{}/a2a/echo", server.url());

    let card = echo_card(&server).await;

    let interfaces = json!([
        { "url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0" },
        { "url": url, "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0" },
        { "url": url, "protocolBinding": "JSONRPC", "protocolVersion": "0.3" },
    ]);
    assert_eq!(card["supportedInterfaces"], interfaces);
    assert_eq!(card["url"], url);
    assert_eq!(card["protocolVersion"], "0.3.0");
    assert_eq!(card["preferredTransport"], "JSONRPC");
}

#[tokio::test]
async fn one_card_has_the_security_scheme_in_the_forms_of_v1_and_v03() {
    let server = serve_with_tokens().await;

    let card = echo_card(&server).await;

    let scheme = json!({
        "type": "http",
        "scheme": "bearer",
        "httpAuthSecurityScheme": { "scheme": "bearer" },
    });
    assert_eq!(card["securitySchemes"]["bearer"], scheme);
    assert!(card["security"].is_array(), "{card}");
    assert!(card["securityRequirements"].is_array(), "{card}");
}

#[tokio::test]
async fn the_card_lists_the_agents_skills() {
    let server = serve_with_tokens().await;

    let card = echo_card(&server).await;

    let skill = json!({ "id": "assist", "name": "assist", "description": "Assists.", "tags": [] });
    assert_eq!(card["skills"], json!([skill]));
}

#[tokio::test]
async fn the_card_can_be_cached() {
    let server = serve_with_tokens().await;

    let request = get(&server, "/a2a/echo/.well-known/agent-card.json");
    let response = request.send().await.unwrap();
    let cache_control = response.headers()["cache-control"].to_str().unwrap();
    assert_has(cache_control, &["max-age"]);

    let etag = &response.headers()["etag"];
    let revalidation = get(&server, "/a2a/echo/agent-card.json").header("if-none-match", etag);
    let (status, _) = reply(revalidation).await;
    assert_eq!(status, 304);
}

#[tokio::test]
async fn the_card_has_the_public_url_if_one_is_set() {
    let app = app_with([agents::echo()]).public_url("https://agents.example/v1/");
    let server = serve(app).await;

    let (_, card) = reply(get(&server, "/.well-known/agent-card.json")).await;

    assert_eq!(card["url"], "https://agents.example/v1/");
}

/// Serves `Echo`, which has the extended skill `secret`, and `Greeter`, which has none. A request
/// without a token is let in as anonymous.
async fn serve_with_extended_skill() -> Server {
    let echo = agents::echo().extended_skill(Skill::new("secret", "For members.", ""));
    serve(app_with([echo, agents::greeter()]).authenticate(token_is_name)).await
}

async fn connect_as_ann(server: &Server, path: &str, protocol: Protocol) -> Client {
    let peer = peer(server, path, protocol).header("Authorization", "Bearer ann");
    Client::connect(peer).await.unwrap()
}

#[tokio::test]
async fn an_anonymous_caller_cannot_see_an_extended_skill() {
    let server = serve_with_extended_skill().await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect(&server, "/a2a/echo", protocol).await;

        let error = client.extended_card().await.unwrap_err();

        assert_eq!(error.status(), Some(401), "{protocol:?}");
        assert_eq!(client.card().skills().len(), 1, "{protocol:?}");
    }
}

#[tokio::test]
async fn an_authenticated_caller_gets_the_extended_card() {
    let server = serve_with_extended_skill().await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect_as_ann(&server, "/a2a/echo", protocol).await;

        let card = client.extended_card().await.unwrap();

        assert_eq!(card.skills()[1].id, "secret", "{protocol:?}");
    }
}

#[tokio::test]
async fn an_agent_without_extended_skills_has_no_extended_card() {
    let server = serve_with_extended_skill().await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect_as_ann(&server, "/a2a/greeter", protocol).await;

        let result = client.extended_card().await;

        assert_eq!(error_code(result), UNSUPPORTED_OPERATION, "{protocol:?}");
    }
}

#[tokio::test]
async fn with_jwt_authentication_the_card_names_the_openid_scheme_first() {
    let issuer = closed_port();
    let jwt = Jwt::new(format!("{issuer}/realm/"), "us");
    let rule = toolnexus::Rule::scopes(["chat"]).agents(["*"]);
    let server = serve(app_with([agents::echo()]).authenticate(jwt).allow(rule)).await;

    let card = echo_card(&server).await;

    let url = format!("{issuer}/realm/.well-known/openid-configuration");
    let scheme = json!({
        "type": "openIdConnect",
        "openIdConnectUrl": url,
        "openIdConnectSecurityScheme": { "openIdConnectUrl": url },
    });
    assert_eq!(card["securitySchemes"]["openId"], scheme);
    assert_eq!(
        card["security"],
        json!([{ "openId": ["chat"] }, { "bearer": [] }])
    );
    let first = &card["securityRequirements"][0];
    assert_eq!(
        *first,
        json!({ "schemes": { "openId": { "list": ["chat"] } } })
    );
}

#[agent(
    icon_url = "https://a.example/i.png",
    documentation_url = "https://a.example/docs",
    input_modes("image/*"),
    output_modes("text/plain"),
    handler = describe
)]
struct Viewer;

async fn describe(_: TaskContext) -> &'static str {
    "a picture"
}

#[tokio::test]
async fn the_attribute_sets_the_icon_the_documentation_and_the_modes() {
    let app = App::new(Toolkit::builder().agent_of::<Viewer>());
    let server = serve(app.a2a(A2aProfile::new())).await;

    let (_, card) = reply(get(&server, "/.well-known/agent-card.json")).await;

    assert_eq!(card["iconUrl"], "https://a.example/i.png");
    assert_eq!(card["documentationUrl"], "https://a.example/docs");
    assert_eq!(card["defaultInputModes"], json!(["image/*"]));
    assert_eq!(card["defaultOutputModes"], json!(["text/plain"]));
}

#[tokio::test]
async fn the_config_sets_the_icon_and_the_documentation() {
    let block = json!({ "iconUrl": "https://a.example/i.png", "documentationUrl": "https://d" });
    let server = serve(App::new(Toolkit::builder().config(json!({ "a2a": block })))).await;

    let (_, card) = reply(get(&server, "/.well-known/agent-card.json")).await;

    assert_eq!(card["iconUrl"], block["iconUrl"]);
    assert_eq!(card["documentationUrl"], block["documentationUrl"]);
}

/// Serves an agent of each kind, with tokens and with a key that signs cards. The second server is
/// the peer at `/a2a/far`.
async fn serve_each_kind() -> (Server, Server) {
    let far = agents::serve_agents([agents::echo()]).await;
    let for_members = agents::greeter().allow(|caller, _| caller.name().is_some());
    let profile = agents::profile_with([agents::echo(), for_members])
        .route("{org}/bot", async |_: Route| Some(agents::echo()))
        .sign_cards(CardKey::from_pem(&private_key_in_pem()).unwrap());
    let builder = Toolkit::builder().peer(Peer::new(far.url()).serve_at("far"));
    let app = mcp_and_a2a(builder).a2a(profile).authenticate(tokens());
    (serve(app).await, far)
}

#[tokio::test]
async fn a_card_needs_a_caller_if_it_is_the_bridges_or_a_routes_or_its_agent_allows_no_stranger() {
    let (server, _far) = serve_each_kind().await;

    for (agent, expected) in [
        ("echo", 200),
        ("far", 200),
        ("tools", 401),
        ("acme/bot", 401),
        ("greeter", 401),
    ] {
        let request = || get(&server, &format!("/a2a/{agent}/agent-card.json"));

        assert_eq!(reply(request()).await.0, expected, "{agent}");
        assert_eq!(
            reply(request().bearer_auth("ann-token")).await.0,
            200,
            "{agent}"
        );
    }
}

#[tokio::test]
async fn the_card_of_each_kind_of_agent_is_signed_and_each_signature_names_the_keys() {
    let (server, _far) = serve_each_kind().await;
    let keys_url = format!("{}/a2a/.well-known/jwks.json", server.url());

    for agent in ["echo", "far", "tools", "acme/bot"] {
        let peer = Peer::new(format!("{}/a2a/{agent}", server.url()))
            .header("Authorization", "Bearer ann-token")
            .verify_card_with(&keys_url);

        let client = Client::connect(peer).await.expect(agent);

        for signature in client.card().as_json()["signatures"].as_array().unwrap() {
            let header = BASE64_URL_SAFE_NO_PAD.decode(signature["protected"].as_str().unwrap());
            let header: Value = serde_json::from_slice(&header.unwrap()).unwrap();
            assert_eq!(header["jku"], keys_url, "{agent}");
        }
    }
}
