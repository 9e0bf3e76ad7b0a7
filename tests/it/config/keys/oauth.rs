//! The keys of an entry's `oauth`.

use std::collections::HashMap;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse as _, Response};
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use tokio::io::{AsyncBufReadExt as _, BufReader};
use toolnexus::{Value, json};

use super::{Recorder, Request, run_with, with};
use crate::manual::reference::private_key_in_pem;
use crate::mcp::{modern, result, text_of};
use crate::support::{
    assert_has, builder, http, mcp_and_a2a, program, serve, tokens, with_timeout, write,
};

/// Responds as an MCP server that wants a token, and as its issuer, which gives none.
fn refuse_everyone(request: &Request) -> Response {
    let origin = format!("http://{}", request.headers["host"].to_str().unwrap());
    let metadata = match request.line.as_str() {
        "GET /resource" => json!({
            "resource": format!("{origin}/mcp"),
            "authorization_servers": [origin],
            "scopes_supported": ["named"],
        }),
        "GET /.well-known/oauth-authorization-server" => json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            "client_id_metadata_document_supported": true,
        }),
        _ => {
            let challenge = format!(r#"Bearer resource_metadata="{origin}/resource""#);
            return (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response();
        }
    };
    Json(metadata).into_response()
}

fn config(server: &Recorder, oauth: &Value) -> Value {
    let url = format!("{}/mcp", server.url);
    json!({ "mcpServers": { "up": { "url": url, "oauth": oauth } } })
}

/// The form that is posted to `/own-token` for the client `me`, with the further settings that
/// `oauth` makes of that URL.
async fn token_request(oauth: impl Fn(&str) -> Value) -> HashMap<String, String> {
    let server = Recorder::start(refuse_everyone).await;
    let oauth = oauth(&format!("{}/own-token", server.url));
    let oauth = with(json!({ "clientId": "me" }), &oauth);

    run_with(&config(&server, &oauth), &["check"]).await;

    server.first("POST /own-token").form()
}

#[tokio::test]
async fn the_grant_the_token_url_and_the_scopes_hold_in_both_spellings() {
    for [grant, token_url, scopes] in [
        ["grant", "tokenUrl", "scopes"],
        ["grantType", "tokenEndpoint", "scope"],
    ] {
        let form = token_request(|url| {
            json!({
                grant: "client_credentials",
                token_url: url,
                scopes: ["read", "write"],
                "clientSecret": "s3cret",
            })
        })
        .await;

        assert_eq!(form["grant_type"], "client_credentials");
        assert_eq!(form["scope"], "read write");
    }
}

#[tokio::test]
async fn an_exchange_has_the_audience_and_the_type_of_token_that_are_set() {
    let form = token_request(|url| {
        json!({
            "grant": "token_exchange",
            "tokenUrl": url,
            "subjectToken": "program-token",
            "subjectTokenType": "jwt",
            "audience": "crm",
        })
    })
    .await;

    assert_has(&form["subject_token_type"], &["token-type:jwt"]);
    assert_eq!(form["audience"], "crm");
    assert_eq!(form.get("resource"), None);
}

#[tokio::test]
async fn an_identity_provider_is_by_default_sent_an_id_token() {
    let form = token_request(|url| {
        json!({
            "clientSecret": "s3cret",
            "subjectToken": "program-token",
            "identityProvider": { "tokenUrl": url, "clientId": "at-idp" },
        })
    })
    .await;

    assert_has(&form["subject_token_type"], &["token-type:id_token"]);
}

#[tokio::test]
async fn a_private_key_signs_an_assertion_under_its_id() {
    let form = token_request(|url| {
        json!({
            "grant": "client_credentials",
            "tokenUrl": url,
            "privateKey": private_key_in_pem(),
            "keyId": "k1",
        })
    })
    .await;

    let (header, _) = form["client_assertion"].split_once('.').unwrap();
    let header = BASE64_URL_SAFE_NO_PAD.decode(header).unwrap();
    let header: Value = serde_json::from_slice(&header).unwrap();
    assert_eq!([&header["alg"], &header["kid"]], ["EdDSA", "k1"]);
}

/// The query of the URL that the command `login` prints, or `None` if it prints none.
async fn login_query(oauth: Value) -> Option<HashMap<String, String>> {
    let server = Recorder::start(refuse_everyone).await;
    let folder = tempfile::tempdir().unwrap();
    let config = config(&server, &oauth);
    write(folder.path(), "mcp.json", config.to_string());

    let mut login = program(folder.path(), &["login", "up"]).spawn().unwrap();

    let mut lines = BufReader::new(login.stdout.take().unwrap()).lines();
    let link = with_timeout(lines.next_line()).await.unwrap()?;
    let link = url::Url::parse(&link).expect(&link);
    Some(link.query_pairs().into_owned().collect())
}

#[tokio::test]
async fn a_login_names_the_client_by_its_metadata_document() {
    let document = "https://client.test/metadata.json";

    let query = login_query(json!({ "clientMetadataUrl": document })).await;

    assert_eq!(query.unwrap()["client_id"], document);
}

#[tokio::test]
async fn a_login_asks_for_the_scopes_that_are_set_and_else_for_those_that_the_server_names() {
    let by_default = login_query(json!({ "clientId": "me" })).await;
    let with_scopes = login_query(json!({ "clientId": "me", "scopes": ["read"] })).await;

    assert_eq!(by_default.unwrap()["scope"], "named");
    assert_eq!(with_scopes.unwrap()["scope"], "read");
}

#[tokio::test]
async fn there_is_no_login_while_oauth_is_not_enabled() {
    let query = login_query(json!({ "clientId": "me", "enabled": false })).await;

    assert_eq!(query, None);
}

#[tokio::test]
async fn a_browser_that_returns_from_a_login_which_has_failed_gets_400() {
    let server = Recorder::start(refuse_everyone).await;
    let mut config = config(&server, &json!({ "clientId": "me" }));
    config["mcpServers"]["up"]["perCaller"] = true.into();
    let gateway = serve(mcp_and_a2a(builder().config(config)).authenticate(tokens())).await;
    let login = modern(gateway.url(), "tools/call", json!({ "name": "up_login" }));
    let instructions = result(login.bearer_auth("ann-token")).await;
    let link = text_of(&instructions).lines().last().unwrap();
    let link = url::Url::parse(link).expect(link);
    let query: HashMap<_, _> = link.query_pairs().into_owned().collect();

    let callback = format!("{}/toolnexus/login", gateway.url());
    let refusal = format!("{callback}?error=access_denied&state={}", query["state"]);
    let page = http().get(refusal).send().await.unwrap();

    assert_eq!(page.status(), 400);
    assert_has(page.text().await.unwrap(), &["did not work"]);
}
