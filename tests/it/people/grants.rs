//! Tokens for a server that need no login: client credentials and token exchange.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::response::Redirect;
use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair as _,
    UnparsedPublicKey,
};
use toolnexus::{McpServer, OAuth, Toolkit, Value, json};

use super::approvals::by_manager;
use super::crm::Crm;
use super::gateway::{Gateway, command, folder_with};
use crate::support::{MINUTE, MOCK, assert_has, run, skip_time, spawn};

fn basic(credentials: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(credentials))
}

fn exchanging(crm: &Crm) -> Value {
    crm.config(json!({ "oauth": {
        "grant": "token_exchange",
        "tokenUrl": format!("{}/token", crm.url),
        "clientId": "gateway",
        "clientSecret": "s3cret",
        "subjectToken": "program-token",
    } }))
}

#[tokio::test]
async fn client_credentials_get_one_token_for_everyone_and_another_once_it_is_refused() {
    let crm = Crm::start().await;
    let oauth =
        json!({ "grant": "client_credentials", "clientId": "gateway", "clientSecret": "a:b c" });
    let gateway = Gateway::start(crm.config(json!({ "oauth": oauth }))).await;

    assert_eq!(gateway.person("ann").text("crm_whoami").await, "service");
    assert_eq!(gateway.person("bob").text("crm_whoami").await, "service");
    crm.data().access_tokens.clear();
    assert_eq!(gateway.person("ann").text("crm_whoami").await, "service");

    let requests = &crm.data().token_requests;
    assert_eq!(requests.len(), 2);
    assert_eq!(requests[0]["authorization"], basic("gateway:a%3Ab+c"));
    assert_eq!(requests[0]["resource"], format!("{}/mcp", crm.url));
    assert_eq!(requests[0]["scope"], "crm");
}

#[tokio::test]
async fn a_client_with_a_key_authenticates_with_a_signed_assertion() {
    let crm = Crm::start().await;
    let random = SystemRandom::new();
    let pkcs8 = EcdsaKeyPair::generate_pkcs8(&P256, &random).unwrap();
    let pair = EcdsaKeyPair::from_pkcs8(&P256, pkcs8.as_ref(), &random).unwrap();
    let label = "PRIVATE KEY";
    let pem = format!(
        "-----BEGIN {label}-----\r\n{}\r\n-----END {label}-----",
        BASE64_STANDARD.encode(pkcs8)
    );
    let folder = tempfile::tempdir().unwrap();
    let oauth = OAuth::new()
        .token_file(folder.path().join("tokens.json"))
        .client_credentials()
        .client_id("gateway")
        .private_key(pem)
        .key_id("k1");
    let server = McpServer::remote("crm", format!("{}/mcp", crm.url)).oauth(oauth);

    let toolkit = Toolkit::builder().server(server).build().await.unwrap();

    assert_eq!(
        toolkit.execute("crm_whoami", json!({})).await.text(),
        "service"
    );
    let assertion = crm.data().token_requests[0]["client_assertion"].clone();
    let (message, signature) = assertion.rsplit_once('.').unwrap();
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    let public_key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, pair.public_key());
    public_key
        .verify(message.as_bytes(), &decode(signature))
        .unwrap();
    let (header, claims) = message.split_once('.').unwrap();
    let [header, claims] =
        [header, claims].map(|part| serde_json::from_slice::<Value>(&decode(part)).unwrap());
    assert_eq!(header, json!({ "alg": "ES256", "typ": "JWT", "kid": "k1" }));
    assert_eq!(
        [&claims["iss"], &claims["sub"], &claims["aud"]],
        ["gateway", "gateway", &crm.url]
    );
}

#[tokio::test]
async fn a_callers_token_is_exchanged_once_and_never_sent_to_the_server() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(exchanging(&crm)).await;

    for name in ["ann", "mike", "ann"] {
        assert_eq!(gateway.person(name).text("crm_whoami").await, name);
    }

    let data = crm.data();
    let requests = data.token_requests.iter();
    let anns: Vec<_> = requests
        .filter(|form| form["subject_token"] == "ann-token")
        .collect();
    assert_eq!(anns.len(), 1);
    assert_eq!(
        anns[0]["subject_token_type"],
        "urn:ietf:params:oauth:token-type:access_token"
    );
    assert_eq!(anns[0]["authorization"], basic("gateway:s3cret"));
    assert!(
        data.credentials_seen
            .iter()
            .all(|seen| seen.ends_with("-access"))
    );
}

#[tokio::test]
async fn a_refused_exchange_gives_its_cause_and_no_other_account() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(exchanging(&crm)).await;

    let refusal = gateway.person("bob").text("crm_whoami").await;

    assert_has(&refusal, &["invalid_grant"]);
    let client_credentials = BASE64_STANDARD.encode("gateway:s3cret");
    assert!(
        !refusal.contains("bob-token") && !refusal.contains(&client_credentials),
        "{refusal}"
    );
    assert_eq!(
        gateway.run(&["call", "crm_whoami"]).await.stdout.trim(),
        "program"
    );
}

#[tokio::test]
async fn an_identity_provider_asserts_the_caller_to_the_servers_own_issuer() {
    let crm = Crm::start().await;
    let provider = json!({ "tokenUrl": format!("{}/idp/token", crm.url), "clientId": "at-idp" });
    let oauth =
        json!({ "clientId": "at-crm", "clientSecret": "s3cret", "identityProvider": provider });
    let gateway = Gateway::start(crm.config(json!({ "oauth": oauth }))).await;

    assert_eq!(gateway.person("ann").text("crm_whoami").await, "ann");

    let data = crm.data();
    let [at_provider, at_server] = &data.token_requests[..] else {
        panic!("{:?}", data.token_requests);
    };
    assert_eq!(
        at_provider["requested_token_type"],
        "urn:ietf:params:oauth:token-type:id-jag"
    );
    assert_eq!(at_provider["audience"], crm.url);
    assert_eq!(at_provider["client_id"], "at-idp");
    assert_eq!(at_server["authorization"], basic("at-crm:s3cret"));
    assert!(!at_server.contains_key("subject_token"));
}

#[tokio::test]
async fn a_local_server_does_not_inherit_the_secret_of_a_grant() {
    let crm = Crm::start().await;
    let mut config = exchanging(&crm);
    config["mcpServers"]["crm"]["oauth"]["clientSecret"] = "${VALUE}".into();
    config["mcpServers"]["up"] = json!({ "command": [MOCK] });
    let folder = folder_with(&config);

    let ended = run(
        command(&folder, &["call", "up_env"]).env("VALUE", "s3cret"),
        "",
    )
    .await;

    assert_eq!(ended.json()["value"], Value::Null);
}

#[tokio::test]
async fn check_names_what_a_grant_lacks() {
    for (oauth, lack) in [
        (json!({ "grant": "client_credentials" }), "`clientId`"),
        (
            json!({ "grant": "client_credentials", "clientId": "c" }),
            "`clientSecret`",
        ),
        (
            json!({ "grant": "client_credentials", "clientId": "c", "privateKey": "k" }),
            "in PEM",
        ),
        (
            json!({ "grant": "token_exchange", "clientId": "c" }),
            "`tokenUrl`",
        ),
        (
            json!({ "grant": "password" }),
            "`client_credentials` or `token_exchange`",
        ),
    ] {
        let server = json!({ "url": "http://127.0.0.1:9/mcp", "oauth": oauth });
        let folder = folder_with(&json!({ "mcpServers": { "crm": server } }));

        let ended = run(&mut command(&folder, &["check", "--offline"]), "").await;

        assert_has(ended.stdout + &ended.stderr, &[lack]);
        assert_eq!(ended.status, 1, "{oauth}");
    }
}

#[tokio::test]
async fn a_token_is_kept_until_it_expires() {
    let crm = Crm::start().await;
    crm.data().expires_in = Some(600);
    let folder = tempfile::tempdir().unwrap();
    let oauth = OAuth::new()
        .token_file(folder.path().join("tokens.json"))
        .client_credentials()
        .client_id("gateway")
        .client_secret("s3cret");
    let server = McpServer::remote("crm", format!("{}/mcp", crm.url)).oauth(oauth);
    let toolkit = Toolkit::builder().server(server).build().await.unwrap();

    for tokens in [1, 2] {
        skip_time(5 * MINUTE).await;
        let outcome = toolkit.execute("crm_whoami", json!({})).await;

        assert_eq!(outcome.text(), "service");
        assert_eq!(crm.data().token_requests.len(), tokens);
    }
}

#[tokio::test]
async fn an_exchange_gives_each_caller_their_own_session() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(exchanging(&crm)).await;

    for (name, count) in [("ann", "1"), ("mike", "1"), ("ann", "2")] {
        assert_eq!(gateway.person(name).text("crm_count").await, count);
    }
}

#[tokio::test]
async fn an_approved_call_exchanges_the_token_of_its_requester() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(by_manager(&["crm_*"], exchanging(&crm))).await;
    let ann = gateway.person("ann");
    let mike = gateway.person("mike");

    let (account, _) = tokio::join!(ann.text("crm_whoami"), mike.approve_next());

    assert_eq!(account, "ann");
}

#[tokio::test]
async fn a_call_fails_if_the_token_to_exchange_expires_before_it_is_approved() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(by_manager(&["crm_*"], exchanging(&crm))).await;
    let ann = gateway.person("ann").with_tasks();
    let mike = gateway.person("mike");
    let started = ann.call("crm_whoami", json!({})).await;
    mike.next_approval().await;

    crm.data().expired_tokens.push("ann-token".into());
    crm.data().access_tokens.clear();
    mike.approve_next().await;

    assert_has(ann.result_of(&started).await, &["invalid_grant"]);
}

#[tokio::test]
async fn the_token_of_a_grant_does_not_outlive_its_process() {
    let crm = Crm::start().await;
    let oauth = json!({ "grant": "client_credentials", "clientId": "c", "clientSecret": "s" });
    let folder = folder_with(&crm.config(json!({ "oauth": oauth })));

    for tokens in [1, 2] {
        let ended = run(&mut command(&folder, &["call", "crm_whoami"]), "").await;

        assert_eq!(ended.stdout.trim(), "service");
        assert_eq!(crm.data().token_requests.len(), tokens);
    }
}

/// Has Ann call `crm` through a gateway that exchanges her token at `token_url`.
async fn call_with_exchange_at(crm: &Crm, token_url: String) {
    let oauth = json!({ "grant": "token_exchange", "tokenUrl": token_url, "clientId": "gateway" });
    let gateway = Gateway::start(crm.config(json!({ "oauth": oauth }))).await;
    gateway.person("ann").text("crm_whoami").await;
}

#[tokio::test]
async fn a_callers_token_does_not_go_to_the_endpoint_that_the_server_names() {
    let crm = Crm::start().await;
    let provider = Crm::start().await;

    // The server refuses the provider's tokens, and names its own endpoint as it does so.
    call_with_exchange_at(&crm, format!("{}/token", provider.url)).await;

    assert_eq!(
        provider.data().token_requests[0]["subject_token"],
        "ann-token"
    );
    let data = crm.data();
    assert!(!data.credentials_seen.is_empty() && data.token_requests.is_empty());
}

#[tokio::test]
async fn a_callers_token_does_not_follow_a_redirect_of_the_endpoint() {
    let crm = Crm::start().await;
    let elsewhere = format!("{}/token", crm.url);
    let was_asked = Arc::new(AtomicBool::new(false));
    let asked = was_asked.clone();
    let redirect = async move || {
        asked.store(true, Ordering::SeqCst);
        Redirect::temporary(&elsewhere)
    };

    call_with_exchange_at(&crm, spawn(Router::new().fallback(redirect)).await).await;

    assert!(was_asked.load(Ordering::SeqCst));
    assert!(crm.data().token_requests.is_empty());
}
