//! OAuth logins to a remote server.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::extract::{Form, Query, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse as _, Redirect};
use axum::routing::{get, post};
use axum::{Json, Router};
use tokio::io::{AsyncBufReadExt as _, BufReader};
use toolnexus::{Context, McpServer, OAuth, RequestKind, Value, json};

use super::{hosting, text};
use crate::support::{assert_has, both, builder, program, run, soon, spawn, suspended, write};

/// At this number the authorization server is down.
const OUTAGE: u32 = 100;

type Fields = HashMap<String, String>;

fn origin(headers: &HeaderMap) -> String {
    format!("http://{}", headers["host"].to_str().unwrap())
}

/// A server that is its own authorization server. Only the tokens with the counter's number are
/// good.
async fn guarded() -> (String, Arc<AtomicU32>) {
    let counter = Arc::new(AtomicU32::new(0));
    let (checked, issued) = (counter.clone(), counter.clone());
    let check = move |request: Request, next: Next| {
        let good = format!("Bearer access-{}", checked.load(Ordering::Relaxed));
        async move {
            if request
                .headers()
                .get("authorization")
                .is_some_and(|given| given == &good)
            {
                return next.run(request).await;
            }
            let challenge = format!(
                r#"Bearer resource_metadata="{}/resource""#,
                origin(request.headers())
            );
            (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
        }
    };
    let resource = async |headers: HeaderMap| {
        Json(json!({ "resource": origin(&headers), "authorization_servers": [origin(&headers)] }))
    };
    let metadata = async |headers: HeaderMap| {
        let at = |path| origin(&headers) + path;
        Json(json!({
            "issuer": at(""), "authorization_endpoint": at("/authorize"), "token_endpoint": at("/token"), "registration_endpoint": at("/register"),
            "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"],
        }))
    };
    let register = async |Json(client): Json<Value>| {
        Json(json!({ "client_id": "c", "redirect_uris": client["redirect_uris"] }))
    };
    let authorize = async |Query(asked): Query<Fields>| {
        Redirect::to(&format!(
            "{}?code=c0de&state={}",
            asked["redirect_uri"], asked["state"]
        ))
    };
    let token = async move |Form(asked): Form<Fields>| {
        let n = issued.load(Ordering::Relaxed);
        assert!(
            !asked["resource"].ends_with("/mcp"),
            "the resource is the one in the metadata"
        );
        if n == OUTAGE {
            return Err((StatusCode::SERVICE_UNAVAILABLE, Json(json!({}))));
        }
        match asked
            .get("refresh_token")
            .map_or(asked.contains_key("code_verifier"), |token| {
                *token == format!("refresh-{}", n - 1)
            }) {
            true => Ok(Json(
                json!({ "access_token": format!("access-{n}"), "refresh_token": format!("refresh-{n}"), "token_type": "Bearer" }),
            )),
            false => Err((
                StatusCode::BAD_REQUEST,
                Json(json!({ "error": "invalid_grant" })),
            )),
        }
    };
    let open = Router::new()
        .route("/resource", get(resource))
        .route("/.well-known/oauth-authorization-server", get(metadata));
    let open = open
        .route("/register", post(register))
        .route("/authorize", get(authorize))
        .route("/token", post(token));
    let router = open.merge(
        both(builder())
            .router()
            .await
            .unwrap()
            .route_layer(from_fn(check)),
    );
    (spawn(router).await + "/mcp", counter)
}

async fn visit(page: &str) -> u16 {
    let browser = toolnexus::llm::Endpoint::http_client_builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::limited(2));
    soon(browser.build().unwrap().get(page).send())
        .await
        .unwrap()
        .status()
        .as_u16()
}

#[tokio::test]
async fn a_login_is_a_suspension_and_its_tokens_are_refreshed_and_kept() {
    let ((url, counter), folder) = (guarded().await, tempfile::tempdir().unwrap());
    let file = folder.path().join("state/tokens.json");
    let server = McpServer::remote("up", url).oauth(OAuth::new().token_file(&file));
    let toolkit = hosting(server.clone()).await;
    let log_in = async |name| {
        let mut asked = suspended(soon(toolkit.execute(name, json!({}))).await);
        assert_eq!(asked.request().kind(), RequestKind::Authorization);
        let page = asked.request().url().unwrap();
        assert_eq!(
            (
                visit(&page.replace("state=", "state=x")).await,
                visit(page).await
            ),
            (400, 200)
        );
        asked.answer(asked.request().approve()).unwrap();
        soon(toolkit.execute_with(name, json!({}), Context::default().resuming(asked)))
            .await
            .text()
    };
    assert_has(
        toolkit
            .execute_with("up_login", json!({}), Context::default().unattended())
            .await
            .text(),
        &["run `login up`"],
    );
    assert_eq!(log_in("up_login").await, "logged in");
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::PermissionsExt::mode(&file.metadata().unwrap().permissions()) & 0o777,
        0o600
    );

    for _ in 0..2 {
        counter.fetch_add(1, Ordering::Relaxed);
        assert_eq!(text(&toolkit, "up_whoami").await, "anonymous");
    }
    assert_eq!(text(&hosting(server).await, "up_whoami").await, "anonymous");
    let before = counter.swap(OUTAGE, Ordering::Relaxed);
    assert!(
        soon(toolkit.execute("up_whoami", json!({})))
            .await
            .is_error(),
        "a refresh that fails for now needs no login"
    );
    counter.store(before + 1, Ordering::Relaxed);
    assert_eq!(text(&toolkit, "up_whoami").await, "anonymous");
    counter.fetch_add(2, Ordering::Relaxed);
    assert_eq!(log_in("up_whoami").await, "anonymous");
}

#[tokio::test]
async fn the_command_logs_in_for_later_runs() {
    let ((url, _), folder) = (guarded().await, tempfile::tempdir().unwrap());
    write(
        folder.path(),
        "mcp.json",
        json!({ "mcpServers": { "up": { "url": url } } }).to_string(),
    );
    let command = |arguments| {
        let mut command = program(folder.path(), arguments);
        command.env("XDG_STATE_HOME", folder.path());
        command
    };
    assert_has(
        run(&mut command(&["login", "upp"]), "").await.stderr,
        &["did you mean `up`"],
    );
    let mut login = command(&["login", "up"]).spawn().unwrap();
    let page = soon(
        BufReader::new(login.stdout.take().unwrap())
            .lines()
            .next_line(),
    )
    .await
    .unwrap()
    .unwrap();
    assert_eq!(visit(&page).await, 200);
    assert!(soon(login.wait()).await.unwrap().success());
    let called = run(&mut command(&["call", "up_whoami"]), "").await;
    assert_eq!(called.stdout, "anonymous\n");
    assert!(!called.stderr.contains("access-0"));
}
