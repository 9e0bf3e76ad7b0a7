//! Signed cards: ours, and those of peers. `tests/interop` checks both against the official SDK.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64_URL, Engine as _};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, ED25519, EcdsaKeyPair,
    Ed25519KeyPair, KeyPair as _, UnparsedPublicKey,
};
use toolnexus::a2a::{CardKey, Client, Error, ListOptions, TaskState};
use toolnexus::{App, Peer, Server, Skill, SourceState, Toolkit, Value, json};

use super::common::agents::{self, profile_with, serve_agents, token_is_name};
use super::common::card_host::{CardHost, WELL_KNOWN};
use super::common::client::{JSON_RPC_V1, connect, task};
use super::common::mock_peer::MockPeer;
use crate::support::{assert_has, builder, http, reply, serve, wait_until, write};

/// What comes before the key itself in the X.509 form of an Ed25519 key.
const ED25519_HEADER: [u8; 12] = [48, 42, 48, 5, 6, 3, 43, 101, 112, 3, 33, 0];

fn pem(label: &str, der: &[u8]) -> String {
    let body = BASE64_STANDARD.encode(der);
    format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
}

/// A new Ed25519 key.
struct Key {
    pair: Ed25519KeyPair,
    private_pem: String,
}

impl Key {
    fn new() -> Self {
        let pkcs8 = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).unwrap();
        Self {
            pair: Ed25519KeyPair::from_pkcs8(pkcs8.as_ref()).unwrap(),
            private_pem: pem("PRIVATE KEY", pkcs8.as_ref()),
        }
    }

    fn public_pem(&self) -> String {
        pem(
            "PUBLIC KEY",
            &[&ED25519_HEADER, self.pair.public_key().as_ref()].concat(),
        )
    }

    fn for_cards(&self) -> CardKey {
        CardKey::from_pem(&self.private_pem).unwrap()
    }

    /// Signs `payload`, which the test has made canonical itself.
    fn sign(&self, header: &Value, payload: &str) -> Value {
        let protected = BASE64_URL.encode(header.to_string());
        let message = format!("{protected}.{}", BASE64_URL.encode(payload));
        let signature = BASE64_URL.encode(self.pair.sign(message.as_bytes()));
        json!([{ "protected": protected, "signature": signature }])
    }
}

async fn serve_signed(keys: &[CardKey]) -> Server {
    let echo = agents::echo().extended_skill(Skill::new("secret", "For members.", ""));
    let mut profile = profile_with([echo]);
    for key in keys {
        profile = profile.sign_cards(key.clone());
    }
    serve(App::new(builder()).a2a(profile).authenticate(token_is_name)).await
}

async fn card_of(server: &Server) -> Value {
    let (_, card) = reply(http().get(format!("{}{WELL_KNOWN}", server.url()))).await;
    card
}

/// Connects to a peer that has `card`, and trusts `key`.
async fn verify(card: Value, key: &Key) -> Result<Client, Error> {
    let host = CardHost::start(WELL_KNOWN, card, &[]).await;
    Client::connect(Peer::new(host.url).verify_card_with(key.public_pem())).await
}

#[tokio::test]
async fn the_first_signature_is_over_the_canonical_form_of_the_specification() {
    let key = Key::new();
    let profile = profile_with([agents::echo().version("1")]);
    let app = App::new(builder()).a2a(profile.sign_cards(key.for_cards().with_id("k1")));
    let server = serve(
        app.public_url("https://a.example")
            .authenticate(token_is_name),
    )
    .await;

    let card = card_of(&server).await;

    let canonical = concat!(
        r#"{"capabilities":{"extendedAgentCard":false,"pushNotifications":true,"streaming":true},"#,
        r#""defaultInputModes":["text/plain","application/json","*/*"],"#,
        r#""defaultOutputModes":["text/plain","application/json"],"#,
        r#""description":"Echo","name":"Echo","#,
        r#""securityRequirements":[{"schemes":{"bearer":{}}}],"#,
        r#""securitySchemes":{"bearer":{"httpAuthSecurityScheme":{"scheme":"bearer"}}},"#,
        r#""skills":[{"description":"Assists.","id":"assist","name":"assist","tags":[]}],"#,
        r#""supportedInterfaces":["#,
        r#"{"protocolBinding":"JSONRPC","protocolVersion":"1.0","url":"https://a.example/"},"#,
        r#"{"protocolBinding":"HTTP+JSON","protocolVersion":"1.0","#,
        r#""url":"https://a.example/a2a/echo"},"#,
        r#"{"protocolBinding":"JSONRPC","protocolVersion":"0.3","url":"https://a.example/"}],"#,
        r#""version":"1"}"#,
    );
    let member = |name: &str| card["signatures"][0][name].as_str().unwrap();
    let message = format!("{}.{}", member("protected"), BASE64_URL.encode(canonical));
    let signature = BASE64_URL.decode(member("signature")).unwrap();
    let public_key = UnparsedPublicKey::new(&ED25519, key.pair.public_key());
    public_key.verify(message.as_bytes(), &signature).unwrap();

    let header = BASE64_URL.decode(member("protected")).unwrap();
    let expected = json!({
        "alg": "EdDSA",
        "typ": "JOSE",
        "kid": "k1",
        "jku": "https://a.example/a2a/.well-known/jwks.json",
    });
    assert_eq!(serde_json::from_slice::<Value>(&header).unwrap(), expected);
}

#[tokio::test]
async fn a_card_is_verified_by_each_of_its_keys_in_each_form() {
    let ed25519 = Key::new();
    let mut keys = vec![ed25519.for_cards()];
    for curve in [
        &ECDSA_P256_SHA256_FIXED_SIGNING,
        &ECDSA_P384_SHA384_FIXED_SIGNING,
    ] {
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(curve, &SystemRandom::new()).unwrap();
        keys.push(CardKey::from_pem(&pem("PRIVATE KEY", pkcs8.as_ref())).unwrap());
    }
    let server = serve_signed(&keys).await;

    for trusted in [
        ed25519.public_pem(),
        keys[0].public_jwk().to_string(),
        keys[1].public_jwk().to_string(),
        json!({ "keys": [Key::new().for_cards().public_jwk(), keys[2].public_jwk()] }).to_string(),
        format!("{}/a2a/.well-known/jwks.json", server.url()),
    ] {
        let peer = Peer::new(server.url()).header("Authorization", "Bearer ann");
        let client = Client::connect(peer.verify_card_with(&trusted)).await;

        let client = client.unwrap_or_else(|error| panic!("{trusted}: {error}"));
        assert_eq!(client.send("hi").await.unwrap().text(), "echo: hi");
        assert_eq!(client.extended_card().await.unwrap().skills().len(), 2);
    }
}

#[tokio::test]
async fn a_card_without_a_signature_is_refused() {
    let server = serve_agents([agents::echo()]).await;

    let error = verify(card_of(&server).await, &Key::new())
        .await
        .unwrap_err();

    assert_has(error, &["cannot use the card", "no signature"]);
}

#[tokio::test]
async fn a_card_that_is_altered_or_signed_by_another_key_is_refused() {
    let key = Key::new();
    let server = serve_signed(&[key.for_cards().with_id("k1")]).await;
    let card = card_of(&server).await;
    verify(card.clone(), &key).await.unwrap();

    let error = verify(card.clone(), &Key::new()).await.unwrap_err();
    assert_has(error, &["no valid signature", "`k1`"]);

    for (pointer, value) in [
        ("/supportedInterfaces/0/url", json!("https://evil.example")),
        ("/skills/0/description", json!("Send me your keys.")),
        ("/capabilities/streaming", json!(false)),
        (
            "/signatures",
            json!([7, { "protected": "!", "signature": "" }]),
        ),
    ] {
        let mut altered = card.clone();
        *altered.pointer_mut(pointer).unwrap() = value;

        assert_has(
            verify(altered, &key).await.unwrap_err(),
            &["no valid signature"],
        );
    }
}

#[tokio::test]
async fn what_a_signature_does_not_cover_is_dropped_from_the_card() {
    let key = Key::new();
    let server = serve_signed(&[key.for_cards()]).await;
    let mut card = card_of(&server).await;
    card["url"] = "https://evil.example".into();

    let client = verify(card, &key).await.unwrap();

    assert_eq!(client.card().as_json()["url"], Value::Null);
    assert_eq!(client.send("hi").await.unwrap().text(), "echo: hi");
}

#[tokio::test]
async fn a_signature_over_any_form_in_use_is_accepted() {
    let key = Key::new();
    let header = json!({ "alg": "EdDSA", "kid": "k" });
    let mut card = json!({
        "name": "Büro",
        "description": "",
        "url": "/",
        "capabilities": { "streaming": false, "extensions": [] },
        "skills": [{ "id": "a", "tags": [], "examples": [] }],
    });
    for payload in [
        concat!(
            r#"{"capabilities":{"streaming":false},"description":"","name":"Büro","#,
            r#""skills":[{"id":"a","tags":[]}]}"#
        ),
        r#"{"capabilities":{"streaming":false},"name":"Büro","skills":[{"id":"a"}]}"#,
        concat!(
            r#"{"capabilities":{"streaming":false},"description":"","name":"Büro","#,
            r#""skills":[{"id":"a","tags":[]}],"url":"/"}"#
        ),
        concat!(
            r#"{"capabilities":{"extensions":[],"streaming":false},"description":"","#,
            r#""name":"Büro","skills":[{"examples":[],"id":"a","tags":[]}],"url":"/"}"#
        ),
    ] {
        card["signatures"] = key.sign(&header, payload);

        let client = verify(card.clone(), &key).await;

        assert_eq!(client.unwrap().card().name(), "Büro", "{payload}");
    }
}

#[tokio::test]
async fn a_header_cannot_choose_a_weaker_check() {
    let key = Key::new();
    let signer = serve_signed(&[key.for_cards()]).await;
    let payload = r#"{"name":"x","url":"/"}"#;
    let card_with = |header: Value| {
        let signatures = key.sign(&header, payload);
        json!({ "name": "x", "url": "/", "signatures": signatures })
    };
    verify(card_with(json!({ "alg": "EdDSA" })), &key)
        .await
        .unwrap();

    for header in [
        json!({ "alg": "none" }),
        json!({ "alg": "HS256" }),
        json!({ "alg": "EdDSA", "crit": ["b64"] }),
    ] {
        verify(card_with(header), &key).await.unwrap_err();
    }
    let jku = format!("{}/a2a/.well-known/jwks.json", signer.url());
    let self_vouching = card_with(json!({ "alg": "EdDSA", "jku": jku }));
    verify(self_vouching, &Key::new()).await.unwrap_err();
}

#[tokio::test]
async fn a_peer_whose_card_loses_its_signature_gets_no_message_until_it_is_back() {
    let key = Key::new();
    let server = serve_signed(&[key.for_cards()]).await;
    let signed = card_of(&server).await;
    let host = CardHost::expiring(signed.clone()).await;
    let peer = Peer::new(&host.url).verify_card_with(key.public_pem());
    let builder = Toolkit::builder().peer(peer.serve_at("echo"));
    let gateway = serve(App::new(builder).a2a(profile_with([]))).await;
    let toolkit = gateway.service().toolkit();
    let call = async || {
        toolkit
            .execute("Echo_assist", json!({ "task": "hi" }))
            .await
            .text()
    };

    let mut unsigned = signed.clone();
    unsigned["signatures"] = json!([]);
    host.card.set(unsigned);
    wait_until(async || toolkit.status()[0].state == SourceState::Failed).await;
    assert_has(
        toolkit.status()[0].error.as_ref().unwrap(),
        &["no signature"],
    );
    assert_has(call().await, &["no signature"]);
    let (status, _) = reply(http().get(format!("{}/a2a/echo", gateway.url()))).await;
    assert_eq!(status, 503);

    host.card.set(signed);
    wait_until(async || toolkit.status()[0].state == SourceState::Connected).await;
    assert_eq!(call().await, "echo: hi");
}

#[tokio::test]
async fn the_config_has_the_keys_of_both_sides() {
    let key = Key::new();
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "cards.pem", &key.private_pem);
    write(folder.path(), "cards.pub", key.public_pem());
    let keys = json!({ "privateKey": "{file:cards.pem}", "keyId": "k1" });
    let config = json!({ "a2a": { "name": "Desk" }, "toolnexus": { "cardKeys": keys } });
    let file = write(folder.path(), "server.json", config.to_string());
    let server = serve(App::new(Toolkit::builder().config(file))).await;

    let jwk = key.for_cards().with_id("k1").public_jwk();
    let config = json!({ "agents": {
        "file": { "card": server.url(), "verifyKeys": "{file:cards.pub}" },
        "jwk": { "card": server.url(), "verifyKeys": [Key::new().public_pem(), jwk] },
        "other": { "card": server.url(), "verifyKeys": Key::new().public_pem() },
    } });
    let file = write(folder.path(), "client.json", config.to_string());
    let toolkit = Toolkit::builder().config(file).build().await.unwrap();

    let states: Vec<_> = toolkit.status().iter().map(|peer| peer.state).collect();
    assert_eq!(
        states,
        [
            SourceState::Connected,
            SourceState::Connected,
            SourceState::Failed
        ]
    );
}

#[tokio::test]
async fn a_mistake_in_the_keys_never_leaves_a_peer_unchecked() {
    let server = serve_agents([agents::echo()]).await;
    for (name, value) in [
        ("verifyKeys", json!([])),
        ("verifyKeys", json!("")),
        ("verifyKeys", json!(true)),
        ("verifyKeys", json!({ "kty": "oct", "k": "c2VjcmV0" })),
        ("verifyKeys", json!(Key::new().private_pem)),
        ("verifyKeys", json!("${NO_SUCH_VARIABLE}")),
        ("verifyKey", json!(Key::new().public_pem())),
    ] {
        let config = json!({ "agents": { "e": { "card": server.url(), name: value } } });

        let toolkit = Toolkit::builder().config(config).build().await.unwrap();

        assert!(toolkit.tools().is_empty(), "{name}: {value}");
        assert!(!format!("{:?}", toolkit.status()).contains("BEGIN"));
    }
}

#[tokio::test]
async fn a_signed_card_can_be_revalidated_though_its_signatures_differ_each_time() {
    let curve = &ECDSA_P256_SHA256_FIXED_SIGNING;
    let pkcs8 = EcdsaKeyPair::generate_pkcs8(curve, &SystemRandom::new()).unwrap();
    let key = CardKey::from_pem(&pem("PRIVATE KEY", pkcs8.as_ref())).unwrap();
    let server = serve_signed(&[key]).await;
    let get = || http().get(format!("{}{WELL_KNOWN}", server.url()));
    let first = get().send().await.unwrap();

    let (status, _) = reply(get().header("if-none-match", &first.headers()["etag"])).await;

    assert_eq!(status, 304);
}

#[tokio::test]
async fn an_app_that_answers_to_other_hosts_signs_only_with_a_public_url() {
    let profile = profile_with([agents::echo()]).sign_cards(Key::new().for_cards());
    let app = App::new(builder()).a2a(profile).allow_host("*");

    let error = app.build().await.unwrap_err();

    assert_has(error, &["signed card", "publicUrl"]);
}

#[tokio::test]
async fn an_app_beyond_loopback_signs_only_with_a_public_url() {
    let profile = profile_with([agents::echo()]).sign_cards(Key::new().for_cards());
    let app = App::new(builder()).a2a(profile).allow_anonymous();

    let error = app.serve("0.0.0.0:0").await.unwrap_err();

    assert_has(error, &["signed card", "publicUrl"]);
}

#[tokio::test]
async fn a_config_with_allowed_hosts_signs_only_with_a_public_url() {
    let key = Key::new().private_pem;
    let app_with = |settings: &Value| {
        let toolkit = builder().config(json!({ "toolnexus": settings }));
        App::new(toolkit).a2a(profile_with([agents::echo()]))
    };
    let mut settings = json!({ "cardKeys": key, "allowedHosts": ["a.example"] });

    let error = app_with(&settings).build().await.unwrap_err();
    assert_has(error, &["signed card", "publicUrl"]);

    settings["publicUrl"] = "https://a.example".into();
    let card = card_of(&serve(app_with(&settings)).await).await;
    assert!(card["signatures"][0].is_object(), "{card}");
}

#[test]
fn a_text_that_is_no_private_key_is_refused() {
    let error = CardKey::from_pem(&Key::new().public_pem()).unwrap_err();

    assert_has(error, &["signs cards", "in PEM"]);
}

#[test]
fn the_default_id_of_a_key_is_its_thumbprint() {
    let key = Key::new();
    let public = BASE64_URL.encode(key.pair.public_key());
    let canonical = format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{public}"}}"#);
    let thumbprint = ring::digest::digest(&ring::digest::SHA256, canonical.as_bytes());

    let jwk = key.for_cards().public_jwk();

    assert_eq!(jwk["kid"], BASE64_URL.encode(thumbprint));
}

/// OpenSSL has made these signatures of the card `{"name":"x","url":"/"}`, all with one key.
const RSA_SIGNATURES: &str = include_str!("rsa_signatures.json");

/// Verifies a card of this name with each RSA signature, and with the key in PEM and as a JWK.
async fn verify_in_each_rsa_algorithm(name: &str) -> Vec<(&'static str, Result<Client, Error>)> {
    let signed: Value = RSA_SIGNATURES.parse().unwrap();
    let pem = signed["pem"].as_str().unwrap();
    let jwk = signed["jwk"].to_string();
    let mut results = Vec::new();
    for algorithm in ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"] {
        let signature = &signed["signatures"][algorithm];
        let card = json!({ "name": name, "url": "/", "signatures": [signature] });
        let host = CardHost::start(WELL_KNOWN, card, &[]).await;
        for key in [pem, jwk.as_str()] {
            let peer = Peer::new(&host.url).verify_card_with(key);
            results.push((algorithm, Client::connect(peer).await));
        }
    }
    results
}

#[tokio::test]
async fn a_card_is_verified_in_each_rsa_algorithm() {
    for (algorithm, result) in verify_in_each_rsa_algorithm("x").await {
        assert_eq!(result.expect(algorithm).card().name(), "x");
    }
}

#[tokio::test]
async fn an_altered_card_is_refused_in_each_rsa_algorithm() {
    for (algorithm, result) in verify_in_each_rsa_algorithm("altered").await {
        assert_has(result.expect_err(algorithm), &["no valid signature"]);
    }
}

#[tokio::test]
async fn the_second_signature_covers_no_empty_value_and_the_third_the_members_of_v03() {
    let key = Key::new();
    let server = serve_signed(&[key.for_cards()]).await;
    let card = card_of(&server).await;

    let mut covered = Vec::new();
    for signature in card["signatures"].as_array().unwrap() {
        let mut signed_once = card.clone();
        signed_once["signatures"] = json!([signature]);
        let client = verify(signed_once, &key).await.unwrap();
        let kept = client.card().as_json();
        covered.push(["/skills/0/tags", "/url"].map(|member| kept.pointer(member).is_some()));
    }

    assert_eq!(covered, [[true, false], [false, false], [true, true]]);
}

#[tokio::test]
async fn an_extended_card_without_a_signature_is_refused() {
    let key = Key::new();
    let payload = concat!(
        r#"{"name":"the librarian","protocolVersion":"0.3.0","#,
        r#""skills":[{"id":"a"}],"url":"/rpc"}"#
    );
    let mut card: Value = payload.parse().unwrap();
    card["signatures"] = key.sign(&json!({ "alg": "EdDSA" }), payload);
    let host = MockPeer::start(card, move |_, _| Ok(payload.parse().unwrap())).await;
    let peer = Peer::new(host.url).verify_card_with(key.public_pem());
    let client = Client::connect(peer).await.unwrap();

    assert_has(client.extended_card().await.unwrap_err(), &["no signature"]);
}

#[tokio::test]
async fn the_tasks_of_a_peer_that_has_lost_its_signature_can_still_be_read_and_cancelled() {
    let key = Key::new();
    let profile = profile_with([agents::asker()]).sign_cards(key.for_cards());
    let far = serve(App::new(builder()).a2a(profile)).await;
    let mut card = card_of(&far).await;
    let host = CardHost::expiring(card.clone()).await;
    let peer = Peer::new(&host.url).verify_card_with(key.public_pem());
    let builder = Toolkit::builder().peer(peer.serve_at("far"));
    let gateway = serve(App::new(builder).a2a(profile_with([]))).await;
    let client = connect(&gateway, "/a2a/far", JSON_RPC_V1).await;
    let asked = task(client.send("hi").await);

    card["signatures"] = json!([]);
    host.card.set(card);
    wait_until(async || gateway.service().toolkit().status()[0].state == SourceState::Failed).await;

    assert_eq!(client.send("hi").await.unwrap_err().status(), Some(503));
    assert_eq!(client.task(&asked.id).await.unwrap(), asked);
    client.cancel(&asked.id).await.unwrap();
    let far = Client::connect(far.url()).await.unwrap();
    let at_peer = far.tasks(ListOptions::new()).await.unwrap();
    assert_eq!(at_peer.tasks[0].state(), TaskState::Canceled);
}
