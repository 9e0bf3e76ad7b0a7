//! The keys that describe the program's own server, and say who may use it.

use axum::Json;
use axum::http::StatusCode;
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use fixtures::store::CustomStore;
use ring::signature::{Ed25519KeyPair, KeyPair as _};
use toolnexus::{App, Caller, Denied, Message, Server, Value, json};

use super::{Recorder, run_with, with};
use crate::config::check_json;
use crate::mcp::{everything, initialize, legacy, result};
use crate::support::{
    assert_has, builder, http, listening, mcp_and_a2a, program, reply, serve, tokens, wait_until,
    write,
};

async fn serve_with(config: Value) -> Server {
    serve(mcp_and_a2a(everything().config(config))).await
}

async fn get(server: &Server, path: &str) -> (u16, Value) {
    reply(http().get(format!("{}{path}", server.url()))).await
}

#[tokio::test]
async fn clients_are_told_the_programs_name_and_version_or_those_that_are_set() {
    let of_program =
        json!({ "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") });
    let set = json!({ "name": "gateway", "version": "7" });

    for (block, expected) in [(json!({}), of_program), (set.clone(), set)] {
        let folder = tempfile::tempdir().unwrap();
        write(
            folder.path(),
            "mcp.json",
            json!({ "mcpServer": block }).to_string(),
        );
        let (_server, url, _) = listening(&mut program(folder.path(), &[])).await;

        let initialized = result(legacy(&url, "initialize", json!({}))).await;

        assert_eq!(initialized["serverInfo"], expected);
    }
}

#[tokio::test]
async fn the_card_of_the_root_agent_has_what_its_block_sets() {
    let block = json!({
        "name": "Desk",
        "description": "Helps.",
        "version": "7",
        "provider": { "organization": "Acme", "url": "https://acme.test" },
    });
    let server = serve_with(json!({ "a2a": block })).await;

    let (_, card) = get(&server, "/.well-known/agent-card.json").await;

    for (key, value) in block.as_object().unwrap() {
        assert_eq!(&card[key], value);
    }
}

#[tokio::test]
async fn the_root_agent_has_all_skills_or_those_that_its_block_names() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["coffee", "tea"] {
        let skill = format!("---\nname: {name}\ndescription: Brews.\n---\nBoil.");
        write(folder.path(), &format!("{name}/SKILL.md"), skill);
    }

    for (block, expected) in [
        (json!({}), json!(["coffee", "tea"])),
        (json!({ "skills": ["t*"] }), json!(["tea"])),
    ] {
        let config = json!({ "a2a": block, "toolnexus": { "skills": folder.path() } });
        let server = serve(App::new(builder().config(config))).await;

        let (_, card) = get(&server, "/.well-known/agent-card.json").await;

        let skills = card["skills"].as_array().unwrap().iter();
        assert_eq!(
            skills.map(|it| it["id"].clone()).collect::<Value>(),
            expected
        );
    }
}

#[tokio::test]
async fn the_store_may_stand_in_the_block_a2a() {
    let folder = tempfile::tempdir().unwrap();
    let config = r#"{"a2a": {"store": "sqlite:tasks.db"}}"#;
    let file = write(folder.path(), "mcp.json", config);

    let _server = serve(App::new(builder().config(file))).await;

    assert!(folder.path().join("tasks.db").exists());
}

#[tokio::test]
async fn a_block_that_a_later_file_sets_to_false_stays_as_it_was() {
    let earlier = json!({ "a2a": { "name": "Desk" }, "mcpServer": { "name": "gateway" } });
    let later = json!({ "a2a": false, "mcpServer": false });
    let server = serve(App::new(builder().config(earlier).config(later))).await;

    let (_, card) = get(&server, "/.well-known/agent-card.json").await;
    let initialized = result(legacy(server.url(), "initialize", json!({}))).await;

    assert_eq!(card["name"], "Desk");
    assert_eq!(initialized["serverInfo"]["name"], "gateway");
}

#[tokio::test]
async fn an_unknown_key_in_a2a_or_mcp_server_gets_only_a_warning() {
    for block in ["a2a", "mcpServer"] {
        let report = check_json(json!({ block: { "nmae": "Desk" } })).await;

        assert_eq!(report.status, 0, "{block}");
        assert_has(report.problems, &["`nmae` is not known"]);
    }
}

#[tokio::test]
async fn what_both_the_code_and_the_config_set_stops_start_up() {
    let app = |settings: Value| mcp_and_a2a(builder().config(json!({ "toolnexus": settings })));
    let auth = json!({ "auth": { "tokens": { "cy": "cy-token" } } });

    for app in [
        app(json!({ "store": "memory" })).store(CustomStore::default()),
        app(auth).authenticate(tokens()),
    ] {
        assert_has(app.build().await.unwrap_err(), &["keep one"]);
    }
}

#[tokio::test]
async fn a_block_that_lacks_what_it_requires_stops_start_up() {
    for (settings, cause) in [
        (json!({ "auth": { "tokens": { "ann": "" } } }), "is empty"),
        (
            json!({ "auth": { "roles": { "staff": ["ann"] } } }),
            "nobody signs in",
        ),
        (
            json!({ "auth": { "jwt": { "audience": "us" } } }),
            "`issuer`",
        ),
        (
            json!({ "auth": { "jwt": { "issuer": "https://id.test" } } }),
            "`audience`",
        ),
        (json!({ "approval": { "rules": [{}] } }), "`tools`"),
        (json!({ "approval": { "webhook": {} } }), "`url`"),
        (json!({ "lock": { "except": ["up"] } }), "`file`"),
        (json!({ "cardKeys": { "keyId": "k" } }), "`privateKey`"),
        (json!({ "http": { "order": {} } }), "`url`"),
        (json!({ "openapi": { "shop": {} } }), "`document`"),
        (json!({ "llm": { "model": "m" } }), "baseUrl`"),
        (json!({ "Store": "memory" }), "unknown key"),
    ] {
        let ended = run_with(&json!({ "toolnexus": settings }), &["serve"]).await;

        assert_eq!(ended.status, 1, "{settings}");
        assert_has(ended.stderr, &[cause]);
    }
}

#[tokio::test]
async fn a_host_or_an_origin_is_allowed_by_a_pattern_or_by_the_public_url() {
    for settings in [
        json!({ "allowedHosts": "*.corp.test" }),
        json!({ "publicUrl": "https://ai.corp.test/tools" }),
    ] {
        let server = serve_with(json!({ "toolnexus": settings })).await;

        for (header, value, expected) in [
            ("host", "ai.corp.test:81", 200),
            ("origin", "http://ai.corp.test:81", 200),
            ("host", "ai.other.test", 403),
        ] {
            let ping = legacy(server.url(), "ping", json!({})).header(header, value);
            assert_eq!(reply(ping).await.0, expected, "{settings}: {value}");
        }
    }
}

#[tokio::test]
async fn the_keys_of_an_issuer_are_fetched_from_the_url_that_is_set() {
    let issuer = Recorder::start(|_| StatusCode::NOT_FOUND).await;
    let jwks_url = format!("{}/keys", issuer.url);
    let jwt = json!({ "issuer": issuer.url, "audience": "us", "jwksUrl": jwks_url });
    let server = serve_with(json!({ "toolnexus": { "auth": { "jwt": jwt } } })).await;
    let claims = json!({ "iss": issuer.url, "aud": "us", "sub": "ann", "exp": 4_000_000_000_u64 });
    let parts = [
        json!({ "alg": "ES256", "kid": "k" }),
        claims,
        json!("unsigned"),
    ];
    let token = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));

    reply(legacy(server.url(), "ping", json!({})).bearer_auth(token.join("."))).await;

    assert_eq!(issuer.first("").line, "GET /keys");
}

#[tokio::test]
async fn only_the_pattern_for_all_resources_allows_a_uri_with_two_dots() {
    for (pattern, uri, is_allowed) in [
        ("notes://*", "notes://a.b", true),
        ("notes://*", "notes://a..b", false),
        ("*", "notes://a..b", true),
    ] {
        // There is no authentication, so this also needs `*` to include the anonymous caller.
        let rule = json!({ "callers": ["*"], "resources": [pattern] });
        let config = json!({ "toolnexus": { "access": [rule] } });
        let server = serve(mcp_and_a2a(builder().function(any_note).config(config))).await;
        let session = initialize(server.url(), json!({})).await;

        let read = legacy(server.url(), "resources/read", json!({ "uri": uri }));
        let (_, body) = reply(read.header("mcp-session-id", session)).await;

        assert_eq!(body["result"].is_object(), is_allowed, "{pattern}: {body}");
    }
}

#[toolnexus::resource(uri = "notes://{name}")]
async fn any_note(name: String) -> String {
    name
}

#[tokio::test]
async fn a_caller_is_an_operator_by_any_one_of_the_keys() {
    let tokens = json!({ "ann": "ann-token", "bob": "bob-token", "cy": "cy-token" });
    let server = serve_with(json!({ "toolnexus": {
        "auth": { "tokens": tokens, "roles": { "ops": ["ann"] } },
        "access": [{ "callers": ["*"], "tools": ["*"] }],
        "operators": { "roles": ["ops"], "callers": ["b*"], "scopes": ["admin"] },
    }}))
    .await;

    for (token, expected) in [("ann-token", 200), ("bob-token", 200), ("cy-token", 403)] {
        let request = http().get(format!("{}/metrics", server.url()));
        assert_eq!(
            reply(request.bearer_auth(token)).await.0,
            expected,
            "{token}"
        );
    }
}

#[tokio::test]
async fn the_console_is_on_by_default_only_under_serve() {
    let folder = tempfile::tempdir().unwrap();
    let (_program, url, _) = listening(&mut program(folder.path(), &[])).await;
    let of_builder = serve_with(json!({ "toolnexus": {} })).await;

    assert_eq!(reply(http().get(format!("{url}/console"))).await.0, 200);
    assert_eq!(get(&of_builder, "/console").await.0, 404);
}

/// Lets in everyone with a token. The token `a+b` is its caller's name, and has two scopes.
fn by_scopes(token: Option<&str>) -> Result<Caller, Denied> {
    let token = token.ok_or_else(|| Denied::new("send a token"))?;
    Ok(Caller::named(token).with_claim("scope", token.replace('+', " ")))
}

async fn serve_by_scopes(settings: Value) -> Server {
    let toolkit = builder().config(json!({ "toolnexus": settings }));
    serve(mcp_and_a2a(toolkit).authenticate(by_scopes)).await
}

async fn get_with_token(server: &Server, path: &str, token: &str) -> (u16, Value) {
    let request = http().get(format!("{}{path}", server.url()));
    reply(request.bearer_auth(token)).await
}

#[tokio::test]
async fn an_operator_by_scopes_needs_all_of_them() {
    let server = serve_by_scopes(json!({
        "access": [{ "callers": ["*"], "tools": ["*"] }],
        "operators": { "scopes": ["read", "admin"] },
    }))
    .await;

    for (token, expected) in [("admin+read", 200), ("admin", 403), ("read", 403)] {
        let (status, _) = get_with_token(&server, "/metrics", token).await;

        assert_eq!(status, expected, "{token}");
    }
}

#[tokio::test]
async fn an_approver_by_scopes_needs_all_of_them() {
    let rule = json!({ "tools": ["whoami"], "by": { "scopes": ["read", "admin"] } });
    let server = serve_by_scopes(json!({ "approval": { "rules": [rule] } })).await;
    let is_listed_to = async |token: &str| {
        let (_, page) = get_with_token(&server, "/approvals", token).await;
        page["approvals"][0].is_object()
    };

    let body = json!({ "message": Message::user(json!({ "tool": "whoami" })) });
    let send = http().post(format!("{}/a2a/tools/message:send", server.url()));
    reply(send.bearer_auth("none").json(&body)).await;

    wait_until(async || is_listed_to("admin+read").await).await;
    assert!(!is_listed_to("admin").await && !is_listed_to("read").await);
}

#[tokio::test]
async fn a_rule_is_for_those_of_its_callers_who_have_one_of_its_roles() {
    let tokens =
        json!({ "ann": "ann-token", "al": "al-token", "amy": "amy-token", "bob": "bob-token" });
    let roles = json!({ "cook": ["ann", "b*"], "waiter": ["*l"] });
    let server = serve_with(json!({ "toolnexus": {
        "auth": { "tokens": tokens, "roles": roles },
        "access": [{ "callers": ["a*"], "roles": ["cook", "waiter"], "tools": ["whoami"] }],
    }}))
    .await;

    for (name, is_allowed) in [("ann", true), ("al", true), ("amy", false), ("bob", false)] {
        let call = legacy(server.url(), "tools/call", json!({ "name": "whoami" }));
        let (_, body) = reply(call.bearer_auth(format!("{name}-token"))).await;

        assert_eq!(body["result"].is_object(), is_allowed, "{name}: {body}");
    }
}

#[tokio::test]
async fn roles_are_read_from_each_claim_of_a_list() {
    let key = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
    let public_key = BASE64_URL_SAFE_NO_PAD.encode(key.public_key());
    let jwk = json!({ "kty": "OKP", "crv": "Ed25519", "kid": "k", "x": public_key });
    let issuer = Recorder::start(move |_| Json(json!({ "keys": [jwk] }))).await;
    let jwt = json!({
        "issuer": issuer.url,
        "audience": "us",
        "jwksUrl": format!("{}/keys", issuer.url),
        "rolesClaim": ["roles", "groups"],
    });
    let server = serve_with(json!({ "toolnexus": {
        "auth": { "jwt": jwt },
        "access": [{ "callers": ["*"], "tools": ["*"] }],
        "operators": { "roles": ["ops"] },
    }}))
    .await;
    let claims = json!({ "iss": issuer.url, "aud": "us", "sub": "ann", "exp": 4_000_000_000_u64 });

    for (claim, expected) in [("roles", 200), ("groups", 200), ("teams", 403)] {
        let header = json!({ "alg": "EdDSA", "kid": "k" });
        let parts = [header, with(claims.clone(), &json!({ claim: ["ops"] }))];
        let parts = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        let message = parts.join(".");
        let signature = BASE64_URL_SAFE_NO_PAD.encode(key.sign(message.as_bytes()));
        let token = format!("{message}.{signature}");

        let (status, _) = get_with_token(&server, "/metrics", &token).await;

        assert_eq!(status, expected, "{claim}");
    }
}

#[tokio::test]
async fn an_endpoint_has_only_the_resources_and_the_prompts_that_match_its_patterns() {
    let endpoints = json!({
        "docs": { "tools": ["add"], "resources": ["map://o*"], "prompts": ["rev*"] },
        "other": { "tools": ["add"], "prompts": ["summary"] },
    });
    let server = serve_with(json!({ "toolnexus": { "endpoints": endpoints } })).await;

    // The whole server has two resources and one prompt.
    for (endpoint, list, expected) in [
        ("docs", "resources", 1),
        ("docs", "prompts", 1),
        ("other", "resources", 0),
        ("other", "prompts", 0),
    ] {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": format!("{list}/list") });
        let post = http().post(format!("{}/mcp/{endpoint}", server.url()));
        let (_, body) = reply(post.json(&request)).await;

        let count = body["result"][list].as_array().map_or(0, Vec::len);
        assert_eq!(count, expected, "{endpoint}: {body}");
    }
}
