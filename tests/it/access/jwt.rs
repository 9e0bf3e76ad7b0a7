//! JWTs, against an issuer on loopback.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use toolnexus::{A2aProfile, Agent, Jwt, Message, Server, Value, json};

use super::common::connect;
use super::issuer::{FUTURE, Issuer, SigningKey, valid_claims};
use crate::mcp::legacy;
use crate::support::{
    MINUTE, assert_has, builder, closed_port, http, mcp_and_a2a, reply, serve, skip_time,
};

/// A time in 2001, in seconds since the epoch.
const PAST: u64 = 1_000_000_000;

/// Serves for the audience `us`. The server accepts the issuer's JWTs, and the fixed token of `ci`.
async fn serve_trusting(issuer: &Issuer) -> Server {
    let auth = json!({
        "tokens": { "ci": "ci-token" },
        "jwt": { "issuer": issuer.url, "audience": "us" },
    });
    let config = json!({ "toolnexus": { "auth": auth } });
    serve(mcp_and_a2a(builder().config(config))).await
}

struct Response {
    status: u16,
    /// The caller's name, or the message of the error.
    text: String,
}

async fn whoami(server: &Server, token: &str) -> Response {
    let call = legacy(server.url(), "tools/call", json!({ "name": "whoami" }));
    let (status, body) = reply(call.bearer_auth(token)).await;
    let name = body["result"]["content"][0]["text"].as_str();
    let error = body["error"]["message"].as_str();
    let text = name.or(error).unwrap().to_owned();
    Response { status, text }
}

#[tokio::test]
async fn a_valid_jwt_and_a_fixed_token_each_name_their_caller() {
    let key = SigningKey::generate("key");
    let issuer = Issuer::with_key(&key).await;
    let server = serve_trusting(&issuer).await;
    let jwt = key.sign(&valid_claims(&issuer.url));

    for (token, caller) in [(jwt.as_str(), "ann"), ("ci-token", "ci")] {
        let response = whoami(&server, token).await;

        assert_eq!(response.status, 200, "{caller}");
        assert_eq!(response.text, caller);
    }
}

#[tokio::test]
async fn a_jwt_with_a_wrong_claim_is_refused_with_the_cause() {
    let key = SigningKey::generate("key");
    let issuer = Issuer::with_key(&key).await;
    let server = serve_trusting(&issuer).await;
    for (claim, value, cause) in [
        ("iss", json!("https://other.example"), "another issuer"),
        ("aud", json!("other"), "another audience"),
        ("aud", json!(null), "another audience"),
        ("exp", json!(PAST), "has expired"),
        ("exp", json!(FUTURE.to_string()), "has no expiry"),
        ("nbf", json!(FUTURE), "not valid yet"),
        ("nbf", json!(FUTURE.to_string()), "not valid yet"),
        ("sub", json!("ci"), "a caller with a fixed token"),
        ("sub", json!(""), "names no caller"),
    ] {
        let mut claims = valid_claims(&issuer.url);
        claims[claim] = value;

        let response = whoami(&server, &key.sign(&claims)).await;

        assert_eq!(response.status, 401, "{claims}");
        assert_has(response.text, &[cause]);
    }
}

#[tokio::test]
async fn a_jwt_that_the_issuer_did_not_sign_is_refused() {
    let key = SigningKey::generate("key");
    let other_key_with_same_id = SigningKey::generate("key");
    let unpublished_key = SigningKey::generate("unpublished");
    let issuer = Issuer::with_key(&key).await;
    let server = serve_trusting(&issuer).await;
    let claims = valid_claims(&issuer.url);
    for (case, token) in [
        ("a forged key", other_key_with_same_id.sign(&claims)),
        ("an unknown key", unpublished_key.sign(&claims)),
        ("no algorithm", key.sign_naming_algorithm("none", &claims)),
        ("an HMAC", key.sign_naming_algorithm("HS256", &claims)),
    ] {
        let response = whoami(&server, &token).await;

        assert_eq!(response.status, 401, "{case}");
        assert_has(response.text, &["not signed"]);
    }
}

#[tokio::test]
async fn a_token_that_is_no_jwt_is_refused_as_unknown() {
    let issuer = Issuer::with_key(&SigningKey::generate("key")).await;
    let server = serve_trusting(&issuer).await;

    let response = whoami(&server, "a.b.c").await;

    assert_eq!(response.status, 401);
    assert_has(response.text, &["not known"]);
}

#[tokio::test]
async fn the_server_follows_a_rotation_of_the_issuers_keys() {
    let old_key = SigningKey::generate("old");
    let new_key = SigningKey::generate("new");
    let issuer = Issuer::with_key(&old_key).await;
    let server = serve_trusting(&issuer).await;
    let old_token = old_key.sign(&valid_claims(&issuer.url));
    let new_token = new_key.sign(&valid_claims(&issuer.url));
    assert_eq!(whoami(&server, &old_token).await.status, 200);
    assert_eq!(whoami(&server, &new_token).await.status, 401);

    issuer.rotate_to(&new_key);

    assert_eq!(whoami(&server, &new_token).await.status, 200);
    assert_eq!(whoami(&server, &old_token).await.status, 401);
}

#[tokio::test]
async fn an_mcp_client_is_told_where_to_get_a_token() {
    let issuer_url = closed_port();
    let server = serve(mcp_and_a2a(builder()).authenticate(Jwt::new(&issuer_url, "us"))).await;

    let ping = legacy(server.url(), "ping", json!({}));
    let refusal = ping.send().await.unwrap();
    let challenge = refusal.headers()["www-authenticate"].to_str().unwrap();
    let quoted_url = challenge.strip_prefix("Bearer resource_metadata=").unwrap();

    let (_, metadata) = reply(http().get(quoted_url.trim_matches('"'))).await;
    assert_eq!(metadata["resource"], format!("{}/mcp", server.url()));
    assert_eq!(metadata["authorization_servers"][0], issuer_url);
}

#[tokio::test]
async fn an_agents_card_says_where_to_get_a_token() {
    let issuer_url = closed_port();
    let app = mcp_and_a2a(builder())
        .a2a(A2aProfile::new().agent(Agent::new("Desk")))
        .authenticate(Jwt::new(&issuer_url, "us"));
    let server = serve(app).await;

    let card_url = format!("{}/a2a/desk/agent-card.json", server.url());
    let (_, card) = reply(http().get(card_url)).await;

    let scheme = &card["securitySchemes"]["bearer"]["httpAuthSecurityScheme"];
    assert_has(scheme, &["JWT", &issuer_url]);
}

#[tokio::test]
async fn an_issuer_that_is_down_is_a_503() {
    let issuer_url = closed_port();
    let server = serve(mcp_and_a2a(builder()).authenticate(Jwt::new(&issuer_url, "us"))).await;
    let token = SigningKey::generate("key").sign(&valid_claims(&issuer_url));

    let response = whoami(&server, &token).await;

    assert_eq!(response.status, 503);
}

#[tokio::test]
async fn an_issuer_on_plain_http_stops_start_up() {
    let jwt = json!({ "issuer": "http://id.example", "audience": "us" });
    let config = json!({ "toolnexus": { "auth": { "jwt": jwt } } });

    let error = mcp_and_a2a(builder().config(config))
        .build()
        .await
        .unwrap_err();

    assert_has(error, &["must be an `https` URL"]);
}

/// Replaces the claims of a JWT, and keeps its header and its signature.
fn with_claims(token: &str, claims: &Value) -> String {
    let (header, _) = token.split_once('.').unwrap();
    let (_, signature) = token.rsplit_once('.').unwrap();
    let payload = BASE64.encode(claims.to_string());
    format!("{header}.{payload}.{signature}")
}

#[tokio::test]
#[ignore = "needs the tokens that tests/interop/run has PyJWT make"]
async fn tokens_of_another_library_pass_in_each_algorithm() {
    let from_pyjwt: Value = crate::interop::variable("PYJWT_TOKENS").parse().unwrap();
    let issuer = Issuer::start(from_pyjwt["keys"].clone()).await;
    let jwt = Jwt::new("https://id.example", "us").jwks_url(format!("{}/keys", issuer.url));
    let server = serve(mcp_and_a2a(builder()).authenticate(jwt)).await;
    let tokens = from_pyjwt["tokens"].as_object().unwrap();
    assert_eq!(tokens.len(), 9);

    for (algorithm, token) in tokens {
        // The subject of each token is the name of its algorithm.
        let token = token.as_str().unwrap();
        let response = whoami(&server, token).await;
        assert_eq!(response.status, 200, "{algorithm}");
        assert_eq!(response.text, *algorithm);

        let tampered = with_claims(token, &valid_claims("https://id.example"));
        assert_eq!(whoami(&server, &tampered).await.status, 401, "{algorithm}");
    }
}

#[tokio::test]
async fn the_callers_name_comes_from_the_claim_that_the_config_names() {
    let key = SigningKey::generate("key");
    let issuer = Issuer::with_key(&key).await;
    let jwt = json!({ "issuer": issuer.url, "audience": "us", "nameClaim": "email" });
    let config = json!({ "toolnexus": { "auth": { "jwt": jwt } } });
    let server = serve(mcp_and_a2a(builder().config(config))).await;
    let mut claims = valid_claims(&issuer.url);
    claims["email"] = "ann@corp.example".into();

    let response = whoami(&server, &key.sign(&claims)).await;

    assert_eq!(response.text, "ann@corp.example");
}

#[tokio::test]
async fn a_jwt_is_accepted_for_30_seconds_past_its_expiry() {
    let key = SigningKey::generate("key");
    let issuer = Issuer::with_key(&key).await;
    let server = serve_trusting(&issuer).await;
    for (seconds_ago, status) in [(5, 200), (35, 401)] {
        let mut claims = valid_claims(&issuer.url);
        claims["exp"] = (jiff::Timestamp::now().as_second() - seconds_ago).into();

        let response = whoami(&server, &key.sign(&claims)).await;

        assert_eq!(response.status, status, "{seconds_ago}");
    }
}

#[tokio::test]
async fn a_key_that_its_issuer_has_withdrawn_is_refused_after_five_minutes() {
    let key = SigningKey::generate("old");
    let issuer = Issuer::with_key(&key).await;
    let server = serve_trusting(&issuer).await;
    let token = key.sign(&valid_claims(&issuer.url));
    assert_eq!(whoami(&server, &token).await.status, 200);

    issuer.rotate_to(&SigningKey::generate("new"));

    skip_time(4 * MINUTE).await;
    assert_eq!(whoami(&server, &token).await.status, 200);
    skip_time(MINUTE).await;
    assert_eq!(whoami(&server, &token).await.status, 401);
}

#[tokio::test]
async fn a_jwt_is_accepted_30_seconds_before_it_becomes_valid() {
    let key = SigningKey::generate("key");
    let issuer = Issuer::with_key(&key).await;
    let server = serve_trusting(&issuer).await;

    for (seconds_ahead, status) in [(29, 200), (60, 401)] {
        let mut claims = valid_claims(&issuer.url);
        claims["nbf"] = (jiff::Timestamp::now().as_second() + seconds_ahead).into();

        let response = whoami(&server, &key.sign(&claims)).await;

        assert_eq!(response.status, status, "{seconds_ahead}");
    }
}

#[tokio::test]
async fn a_jwt_without_a_required_claim_is_refused() {
    let key = SigningKey::generate("key");
    let issuer = Issuer::with_key(&key).await;
    let server = serve_trusting(&issuer).await;

    for claim in ["iss", "aud", "exp", "sub"] {
        let mut claims = valid_claims(&issuer.url);
        claims.as_object_mut().unwrap().remove(claim);

        let response = whoami(&server, &key.sign(&claims)).await;

        assert_eq!(response.status, 401, "{claim}");
    }
}

#[tokio::test]
async fn a_jwt_names_its_caller_over_a2a_too() {
    let key = SigningKey::generate("key");
    let issuer = Issuer::with_key(&key).await;
    let server = serve_trusting(&issuer).await;
    let token = key.sign(&valid_claims(&issuer.url));
    let bridge = connect(server.url(), "tools", &token).await.unwrap();

    let sent = bridge
        .send(Message::user(json!({ "tool": "whoami" })))
        .await;

    assert_eq!(sent.unwrap().text(), "ann");
}

#[tokio::test]
async fn only_the_claim_with_the_name_must_differ_from_the_names_of_fixed_tokens() {
    let key = SigningKey::generate("key");
    let issuer = Issuer::with_key(&key).await;
    let jwt = json!({ "issuer": issuer.url, "audience": "us", "nameClaim": "login" });
    let auth = json!({ "jwt": jwt, "tokens": { "ci": "ci-token" } });
    let config = json!({ "toolnexus": { "auth": auth } });
    let server = serve(mcp_and_a2a(builder().config(config))).await;

    for (subject, login, status) in [("ci", "ann", 200), ("ann", "ci", 401)] {
        let mut claims = valid_claims(&issuer.url);
        claims["sub"] = subject.into();
        claims["login"] = login.into();

        let response = whoami(&server, &key.sign(&claims)).await;

        assert_eq!(response.status, status, "{claims}");
    }
}
