//! JWTs, against an issuer on loopback.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::HeaderMap;
use axum::routing::get;
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair as _};
use toolnexus::{Jwt, Server, Value, json};

use crate::mcp::legacy;
use crate::support::{assert_has, both, builder, closed_port, http, reply, serve, spawn};

struct Key(&'static str, EcdsaKeyPair);

impl Key {
    fn new(id: &'static str) -> Self {
        let random = SystemRandom::new();
        Self(
            id,
            EcdsaKeyPair::from_pkcs8(
                &P256,
                EcdsaKeyPair::generate_pkcs8(&P256, &random)
                    .unwrap()
                    .as_ref(),
                &random,
            )
            .unwrap(),
        )
    }

    fn public(&self) -> Value {
        let (x, y) = self.1.public_key().as_ref()[1..].split_at(32);
        json!({ "kid": self.0, "kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y) })
    }

    fn sign(&self, algorithm: &str, claims: &Value) -> String {
        let message = [json!({ "alg": algorithm, "kid": self.0 }), claims.clone()]
            .map(|part| BASE64.encode(part.to_string()))
            .join(".");
        format!(
            "{message}.{}",
            BASE64.encode(
                self.1
                    .sign(&SystemRandom::new(), message.as_bytes())
                    .unwrap()
            )
        )
    }
}

async fn issuer(keys: &Arc<Mutex<Value>>) -> String {
    let keys = keys.clone();
    let metadata = async |headers: HeaderMap| {
        Json(json!({ "jwks_uri": format!("http://{}/keys", headers["host"].to_str().unwrap()) }))
    };
    let router = axum::Router::new().route("/.well-known/openid-configuration", get(metadata));
    spawn(router.route(
        "/keys",
        get(async move || Json(json!({ "keys": *keys.lock().unwrap() }))),
    ))
    .await
}

async fn whoami(server: &Server, token: &str) -> (u16, String) {
    let (status, body) =
        reply(legacy(server.url(), "tools/call", json!({ "name": "whoami" })).bearer_auth(token))
            .await;
    (
        status,
        body["result"]["content"][0]["text"]
            .as_str()
            .or(body["error"]["message"].as_str())
            .unwrap()
            .to_owned(),
    )
}

fn claims(issuer: &str) -> Value {
    json!({ "iss": issuer, "aud": ["other", "us"], "sub": "ann", "exp": 4_000_000_000_u64 })
}

#[tokio::test]
async fn only_a_token_of_the_issuer_for_us_and_for_now_gets_in_and_keys_rotate() {
    let (old, new, forged) = (Key::new("old"), Key::new("new"), Key::new("old"));
    let keys = Arc::new(Mutex::new(json!([old.public()])));
    let issuer = issuer(&keys).await;
    let auth =
        json!({ "tokens": { "ci": "ci-token" }, "jwt": { "issuer": issuer, "audience": "us" } });
    let server = serve(both(
        builder().config(json!({ "toolnexus": { "auth": auth } })),
    ))
    .await;
    let (good, with) = (claims(&issuer), |claim: &str, value: Value| {
        let mut claims = claims(&issuer);
        claims[claim] = value;
        old.sign("ES256", &claims)
    });
    assert_eq!(
        [
            whoami(&server, &old.sign("ES256", &good)).await,
            whoami(&server, "ci-token").await
        ],
        [(200, "ann".into()), (200, "ci".into())]
    );
    for (token, cause) in [
        (
            with("iss", "https://other.example".into()),
            "another issuer",
        ),
        (with("aud", "other".into()), "another audience"),
        (with("aud", Value::Null), "another audience"),
        (with("exp", 1_000_000_000.into()), "has expired"),
        (with("exp", "4000000000".into()), "has no expiry"),
        (with("nbf", 4_000_000_000_u64.into()), "not valid yet"),
        (with("nbf", "4000000000".into()), "not valid yet"),
        (with("sub", "ci".into()), "a caller with a fixed token"),
        (with("sub", "".into()), "names no caller"),
        (forged.sign("ES256", &good), "not signed"),
        (old.sign("none", &good), "not signed"),
        (old.sign("HS256", &good), "not signed"),
        (new.sign("ES256", &good), "not signed"),
        ("a.b.c".into(), "not known"),
    ] {
        let (status, said) = whoami(&server, &token).await;
        assert_has(format!("{status} {said}"), &["401", cause]);
    }
    *keys.lock().unwrap() = json!([new.public()]);
    assert_eq!(
        (
            whoami(&server, &new.sign("ES256", &good)).await.0,
            whoami(&server, &old.sign("ES256", &good)).await.0
        ),
        (200, 401)
    );
}

#[tokio::test]
async fn clients_are_told_where_to_get_a_token_and_an_issuer_that_is_down_is_a_503() {
    let (issuer, agent) = (
        closed_port(),
        toolnexus::A2aProfile::new().agent(toolnexus::Agent::new("Desk")),
    );
    let server = serve(
        both(builder())
            .a2a(agent)
            .authenticate(Jwt::new(&issuer, "us")),
    )
    .await;
    let refused = legacy(server.url(), "ping", json!({}))
        .send()
        .await
        .unwrap();
    let url = refused.headers()["www-authenticate"]
        .to_str()
        .unwrap()
        .strip_prefix("Bearer resource_metadata=")
        .unwrap()
        .trim_matches('"');
    let metadata = reply(http().get(url)).await.1;
    assert_eq!(
        [&metadata["resource"], &metadata["authorization_servers"][0]],
        [&format!("{}/mcp", server.url()), &issuer]
    );
    let card = reply(http().get(format!("{}/a2a/desk/agent-card.json", server.url())))
        .await
        .1;
    assert_has(
        &card["securitySchemes"]["bearer"]["httpAuthSecurityScheme"],
        &["JWT", &issuer],
    );
    assert_eq!(
        whoami(&server, &Key::new("k").sign("ES256", &claims(&issuer)))
            .await
            .0,
        503
    );

    let plain = json!({ "toolnexus": { "auth": { "jwt": { "issuer": "http://id.example", "audience": "us" } } } });
    assert_has(
        both(builder().config(plain)).build().await.unwrap_err(),
        &["must be an `https` URL"],
    );
}

#[tokio::test]
#[ignore = "needs the tokens that tests/interop/run has PyJWT make"]
async fn tokens_of_another_library_pass_in_each_algorithm() {
    let made: Value = crate::interop::variable("PYJWT_TOKENS").parse().unwrap();
    let keys = format!(
        "{}/keys",
        issuer(&Arc::new(Mutex::new(made["keys"].clone()))).await
    );
    let server =
        serve(both(builder()).authenticate(Jwt::new("https://id.example", "us").jwks_url(keys)))
            .await;
    assert_eq!(made["tokens"].as_object().unwrap().len(), 9);
    for (algorithm, token) in made["tokens"].as_object().unwrap() {
        let token = token.as_str().unwrap();
        assert_eq!(whoami(&server, token).await, (200, algorithm.clone()));
        let (header, _) = token.split_once('.').unwrap();
        let claims = BASE64.encode(claims("https://id.example").to_string());
        assert_eq!(
            whoami(
                &server,
                &[header, &claims, token.rsplit_once('.').unwrap().1].join(".")
            )
            .await
            .0,
            401
        );
    }
}
