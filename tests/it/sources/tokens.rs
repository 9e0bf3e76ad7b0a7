//! Access tokens that are fetched with OAuth's client credentials grant.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse as _, Redirect, Response};
use axum::routing::post;
use futures_util::future::join_all;
use toolnexus::{ClientCredentials, OpenApi, Toolkit, Value, json};

use super::helpers::{error_of, output_of};
use super::openapi::document_with;
use super::replies::{call, tool_at};
use crate::support::{assert_has, closed_port, skip_time, spawn, write};

const SECRET: &str = "p&ss:word";
/// The client `me` and its [`SECRET`], form-encoded and then in base64.
const BASIC: &str = "Basic bWU6cCUyNnNzJTNBd29yZA==";

#[derive(Default)]
struct Data {
    /// The body of each request for a token.
    requests: Vec<String>,
    issued: usize,
    /// The tokens up to this number get a 401.
    revoked: usize,
    expires_in: Value,
    wants_secret_in_body: bool,
    refuses_all: bool,
}

/// A token endpoint at `/token`, and an API that answers with the number of its caller's token.
#[derive(Clone, Default)]
struct Issuer(Arc<Mutex<Data>>);

impl Issuer {
    fn data(&self) -> MutexGuard<'_, Data> {
        self.0.lock().unwrap()
    }

    async fn start(&self) -> String {
        let router = axum::Router::new()
            .route("/token", post(issue))
            .fallback(serve);
        spawn(router.with_state(self.clone())).await
    }

    /// Returns the tools of an API on this server, whose document has a relative `tokenUrl`.
    async fn toolkit(&self) -> Toolkit {
        let api = OpenApi::from_value("x", document("/token")).base_url(self.start().await);
        toolkit_of(with_secret(api)).await
    }
}

async fn issue(State(issuer): State<Issuer>, headers: HeaderMap, body: String) -> Response {
    let mut data = issuer.data();
    data.requests.push(body.clone());
    let is_known = if data.wants_secret_in_body {
        body.ends_with("&client_id=me&client_secret=p%26ss%3Aword")
    } else {
        headers
            .get("authorization")
            .is_some_and(|sent| sent == BASIC)
    };
    if !is_known || data.refuses_all {
        let echo = format!(
            "invalid_client {SECRET} {:?} {body}",
            headers.get("authorization")
        );
        return (StatusCode::UNAUTHORIZED, echo).into_response();
    }
    data.issued += 1;
    let token = format!("token-{}", data.issued);
    axum::Json(json!({ "access_token": token, "expires_in": data.expires_in })).into_response()
}

async fn serve(State(issuer): State<Issuer>, headers: HeaderMap) -> Response {
    let sent = headers["authorization"].to_str().unwrap();
    match sent
        .strip_prefix("Bearer token-")
        .map(|number| number.parse::<usize>().unwrap())
    {
        Some(number) if number > issuer.data().revoked => number.to_string().into_response(),
        Some(_) => (StatusCode::UNAUTHORIZED, format!("{sent} is revoked")).into_response(),
        None => sent.to_owned().into_response(),
    }
}

/// Returns a document whose tools `x_a` and `x_b` need the scope `read`, and `x_c` needs `write`.
fn document(token_url: &str) -> Value {
    let needing = |id: &str, scopes: &[&str]| {
        let security = json!([{ "oauth": scopes }]);
        json!({ "get": { "operationId": id, "security": security } })
    };
    let mut document = document_with(json!({
        "/a": needing("a", &["read"]),
        "/b": needing("b", &["read", "of-another-flow"]),
        "/c": needing("c", &["write"]),
    }));
    let flow = json!({ "tokenUrl": token_url, "scopes": { "read": "", "write": "" } });
    document["components"]["securitySchemes"]["oauth"]["flows"] =
        json!({ "clientCredentials": flow });
    document
}

fn with_secret(api: OpenApi) -> OpenApi {
    api.credential("oauth", format!("me:{SECRET}"))
}

async fn toolkit_of(api: OpenApi) -> Toolkit {
    Toolkit::builder().openapi(api).build().await.unwrap()
}

/// Calls a tool, and returns the number of the token that it has used.
async fn token_of(toolkit: &Toolkit, tool: &str) -> String {
    output_of(toolkit, tool, json!({})).await
}

#[tokio::test]
async fn the_operations_with_the_same_scopes_share_a_token() {
    let issuer = Issuer::default();
    let toolkit = issuer.toolkit().await;

    for (tool, token) in [("x_a", "1"), ("x_b", "1"), ("x_c", "2"), ("x_a", "1")] {
        assert_eq!(token_of(&toolkit, tool).await, token);
    }

    let for_scope = |scope| format!("grant_type=client_credentials&scope={scope}");
    assert_eq!(issuer.data().requests, ["read", "write"].map(for_scope));
}

#[tokio::test]
async fn concurrent_calls_share_one_fetch_and_one_renewal() {
    let issuer = Issuer::default();
    let toolkit = issuer.toolkit().await;
    let twenty_calls = || join_all((0..20).map(|_| token_of(&toolkit, "x_a")));

    assert_eq!(twenty_calls().await, ["1"; 20]);
    issuer.data().revoked = 1;
    assert_eq!(twenty_calls().await, ["2"; 20]);

    assert_eq!(issuer.data().requests.len(), 2);
}

#[tokio::test]
async fn a_token_is_renewed_shortly_before_it_expires() {
    for expires_in in [json!(3600), json!("3600")] {
        let issuer = Issuer::default();
        issuer.data().expires_in = expires_in;
        let toolkit = issuer.toolkit().await;
        assert_eq!(token_of(&toolkit, "x_a").await, "1");

        skip_time(Duration::from_secs(3400)).await;
        assert_eq!(token_of(&toolkit, "x_a").await, "1");
        skip_time(Duration::from_secs(150)).await;
        assert_eq!(token_of(&toolkit, "x_a").await, "2");
    }
}

#[tokio::test]
async fn a_second_401_is_the_result_and_does_not_show_the_token() {
    let issuer = Issuer::default();
    issuer.data().revoked = usize::MAX;
    let toolkit = issuer.toolkit().await;

    let error = error_of(&toolkit, "x_a", json!({})).await;

    assert_has(error, &["HTTP 401: *** is revoked"]);
    assert_eq!(issuer.data().issued, 2);
}

#[tokio::test]
async fn an_endpoint_that_wants_the_secret_in_the_body_gets_it_there_from_then_on() {
    let issuer = Issuer::default();
    issuer.data().wants_secret_in_body = true;
    let toolkit = issuer.toolkit().await;

    assert_eq!(token_of(&toolkit, "x_a").await, "1");
    issuer.data().revoked = 1;
    assert_eq!(token_of(&toolkit, "x_a").await, "2");

    assert_eq!(issuer.data().requests.len(), 3);
}

#[tokio::test]
async fn a_refusal_is_shared_by_waiting_calls_shows_no_secret_and_is_not_kept() {
    let issuer = Issuer::default();
    issuer.data().refuses_all = true;
    let toolkit = issuer.toolkit().await;

    let errors = join_all((0..20).map(|_| error_of(&toolkit, "x_a", json!({})))).await;

    for error in errors {
        assert_has(
            error,
            &["no access token", "invalid_client *** Some(\"Basic ***\")"],
        );
    }
    assert_eq!(issuer.data().requests.len(), 2);
    issuer.data().refuses_all = false;
    assert_eq!(token_of(&toolkit, "x_a").await, "1");
}

#[tokio::test]
async fn a_secret_without_a_colon_is_still_a_bearer_token() {
    let api =
        OpenApi::from_value("x", document("/token")).base_url(Issuer::default().start().await);
    let toolkit = toolkit_of(api.credential("oauth", "ready")).await;

    assert_eq!(token_of(&toolkit, "x_a").await, "Bearer ready");
}

#[tokio::test]
async fn an_id_and_a_secret_for_a_scheme_without_the_flow_get_a_warning() {
    let mut document = document("");
    document["components"]["securitySchemes"]["oauth"] = json!({ "type": "openIdConnect" });
    let api = OpenApi::from_value("x", document).base_url(closed_port());

    let imported = with_secret(api).import().await.unwrap();

    assert_has(
        imported.warnings.concat(),
        &["`oauth` as a token", "`clientCredentials`"],
    );
}

#[tokio::test]
async fn the_application_flow_of_swagger_2_gets_a_token_too() {
    let issuer = Issuer::default();
    let token_url = format!("{}/token", issuer.start().await);
    let scheme = json!({ "type": "oauth2", "flow": "application", "tokenUrl": token_url });
    let mut document = document("");
    document["openapi"] = Value::Null;
    document["swagger"] = "2.0".into();
    document["securityDefinitions"] = json!({ "oauth": scheme });
    let api = OpenApi::from_value("x", document).base_url(issuer.start().await);

    assert_eq!(
        token_of(&toolkit_of(with_secret(api)).await, "x_a").await,
        "1"
    );
}

#[tokio::test]
async fn a_fetched_document_gets_a_token_from_another_origin_only_if_the_config_names_it() {
    let issuer = Issuer::default();
    let token_url = format!("{}/token", issuer.start().await);
    let url = spawn(axum::Router::new().fallback(axum::Json(document(&token_url)))).await;
    let base_url = issuer.start().await;

    let refused = with_secret(OpenApi::new("x", &url))
        .base_url(&base_url)
        .import()
        .await;
    assert_has(
        refused.unwrap_err(),
        &["not on the API's origin", "give a `tokenUrl`"],
    );

    let client = json!({
        "clientId": "me", "clientSecret": SECRET, "tokenUrl": token_url,
        "scopes": ["a", "b"], "audience": "shop",
    });
    let api =
        json!({ "document": url, "baseUrl": base_url, "clientCredentials": { "oauth": client } });
    let builder = Toolkit::builder().config(json!({ "toolnexus": { "openapi": { "x": api } } }));
    assert_eq!(token_of(&builder.build().await.unwrap(), "x_a").await, "1");
    let expected = "grant_type=client_credentials&scope=a+b&audience=shop";
    assert_eq!(issuer.data().requests, [expected]);
}

#[tokio::test]
async fn a_token_endpoint_that_is_not_safe_is_refused_at_the_import() {
    // An import sends no request, so these hosts are not contacted.
    for (token_url, cause) in [
        ("http://login.example/token", "is not `https`"),
        ("https://login.example/?${HOME}", "names no token endpoint"),
        ("", "names no token endpoint"),
    ] {
        let api = OpenApi::from_value("x", document(token_url)).base_url(closed_port());

        assert_has(with_secret(api).import().await.unwrap_err(), &[cause]);
    }
}

#[tokio::test]
async fn a_hand_written_tool_gets_a_token() {
    let url = Issuer::default().start().await;
    let client = ClientCredentials::new("me", SECRET).token_url(format!("{url}/token"));

    assert_eq!(
        call(tool_at(&url).client_credentials(client)).await.text(),
        "1"
    );
}

#[tokio::test]
async fn the_secret_does_not_follow_a_redirect_to_another_origin() {
    let issuer = Issuer::default();
    let url = issuer.start().await;
    let redirect = Redirect::temporary(&format!("{url}/token"));
    let redirecting = spawn(axum::Router::new().fallback(async move || redirect.clone())).await;
    let client = ClientCredentials::new("me", SECRET).token_url(redirecting);

    let outcome = call(tool_at(&url).client_credentials(client)).await;

    assert_has(outcome.text(), &["HTTP 307", "not followed"]);
    assert!(issuer.data().requests.is_empty());
}

#[tokio::test]
async fn a_token_is_renewed_a_minute_early_or_halfway_through_a_short_life() {
    for (lifetime, renewal) in [(600, 540), (80, 40)] {
        let issuer = Issuer::default();
        issuer.data().expires_in = lifetime.into();
        let toolkit = issuer.toolkit().await;
        token_of(&toolkit, "x_a").await;

        skip_time(Duration::from_secs(renewal - 10)).await;
        assert_eq!(token_of(&toolkit, "x_a").await, "1");

        skip_time(Duration::from_secs(10)).await;
        assert_eq!(token_of(&toolkit, "x_a").await, "2");
    }
}

#[tokio::test]
async fn only_a_document_that_is_not_fetched_may_name_any_https_token_endpoint() {
    // An import asks for no token, so this host is not contacted.
    let document = document("https://login.invalid/token");
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "api.json", document.to_string());
    let url = spawn(axum::Router::new().fallback(axum::Json(document.clone()))).await;
    let import = async |api| with_secret(api).base_url(closed_port()).import().await;

    for api in [
        OpenApi::new("x", file.to_str().unwrap()),
        OpenApi::from_value("x", document),
    ] {
        let imported = import(api).await.unwrap();

        assert_eq!(imported.tools.len(), 3);
        assert!(imported.warnings.is_empty(), "{:?}", imported.warnings);
    }
    let refusal = import(OpenApi::new("x", &url)).await.unwrap_err();
    assert_has(refusal, &["not on the API's origin"]);
}

#[tokio::test]
async fn a_fetched_document_may_name_a_token_endpoint_on_the_origin_of_the_api() {
    let base_url = Issuer::default().start().await;
    let document = document(&format!("{base_url}/token"));
    let url = spawn(axum::Router::new().fallback(axum::Json(document))).await;

    let toolkit = toolkit_of(with_secret(OpenApi::new("x", url)).base_url(base_url)).await;

    assert_eq!(token_of(&toolkit, "x_a").await, "1");
}
