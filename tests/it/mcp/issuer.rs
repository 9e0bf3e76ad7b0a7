//! A configured client's secret goes only to the authorization server that has issued it.

use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use toolnexus::{Value, json};

use crate::support::{assert_has, program, run, spawn, write};

fn origin(headers: &HeaderMap) -> String {
    format!("http://{}", headers["host"].to_str().unwrap())
}

/// An authorization server that counts the requests for a token.
struct Issuer {
    url: String,
    requests: Arc<Mutex<usize>>,
}

impl Issuer {
    async fn start() -> Self {
        let requests = Arc::new(Mutex::new(0));
        let metadata = async |headers: HeaderMap| {
            let origin = origin(&headers);
            Json(json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            }))
        };
        let issue = async |State(requests): State<Arc<Mutex<usize>>>| {
            *requests.lock().unwrap() += 1;
            Json(json!({ "access_token": "t", "token_type": "Bearer" }))
        };
        let router = Router::new()
            .route("/.well-known/oauth-authorization-server", get(metadata))
            .route("/token", post(issue))
            .with_state(requests.clone());
        let url = spawn(router).await;
        Self { url, requests }
    }

    fn was_asked(&self) -> bool {
        *self.requests.lock().unwrap() > 0
    }
}

/// An MCP server that refuses every request, and names whichever issuer it is told to.
struct Protected {
    url: String,
    issuer: Arc<Mutex<String>>,
}

impl Protected {
    async fn start() -> Self {
        let issuer = Arc::<Mutex<String>>::default();
        let metadata = async |State(issuer): State<Arc<Mutex<String>>>, headers: HeaderMap| {
            let issuers = [issuer.lock().unwrap().clone()];
            Json(json!({ "resource": origin(&headers), "authorization_servers": issuers }))
        };
        let refuse = async |headers: HeaderMap| {
            let challenge = format!(r#"Bearer resource_metadata="{}/about""#, origin(&headers));
            (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)])
        };
        let router = Router::new()
            .route("/about", get(metadata))
            .route("/mcp", post(refuse))
            .with_state(issuer.clone());
        let url = spawn(router).await + "/mcp";
        Self { url, issuer }
    }

    /// Runs the program while this server names `issuer`, and returns all that it prints.
    async fn run(&self, issuer: &Issuer, folder: &Path, oauth: &Value, command: &[&str]) -> String {
        issuer.url.clone_into(&mut self.issuer.lock().unwrap());
        let config = json!({ "mcpServers": { "up": { "url": self.url, "oauth": oauth } } });
        write(folder, "mcp.json", config.to_string());
        let ended = run(&mut program(folder, command), "").await;
        ended.stdout + &ended.stderr
    }
}

fn machine_client() -> Value {
    json!({ "grant": "client_credentials", "clientId": "gateway", "clientSecret": "s3cret" })
}

#[tokio::test]
async fn a_secret_does_not_follow_a_server_to_another_issuer_even_after_a_restart() {
    let (first, second) = (Issuer::start().await, Issuer::start().await);
    let server = Protected::start().await;
    let folder = tempfile::tempdir().unwrap();
    let mut oauth = machine_client();
    server.run(&first, folder.path(), &oauth, &["check"]).await;
    assert!(first.was_asked());

    let refusal = server.run(&second, folder.path(), &oauth, &["check"]).await;
    assert_has(refusal, &[&first.url, &second.url, "`oauth.issuer`"]);
    assert!(!second.was_asked());

    oauth["issuer"] = format!("{}/", second.url).into();
    server.run(&second, folder.path(), &oauth, &["check"]).await;
    assert!(second.was_asked());
}

#[tokio::test]
async fn a_configured_issuer_is_the_only_one_from_the_start_for_any_grant() {
    let (ours, other) = (Issuer::start().await, Issuer::start().await);
    let server = Protected::start().await;
    let folder = tempfile::tempdir().unwrap();
    let for_login = json!({ "clientId": "gateway", "clientSecret": "s3cret" });

    for (mut oauth, command) in [(machine_client(), "check"), (for_login, "login up")] {
        oauth["issuer"] = ours.url.as_str().into();
        let command: Vec<_> = command.split(' ').collect();

        let refusal = server.run(&other, folder.path(), &oauth, &command).await;

        assert_has(refusal, &["belongs to", &ours.url]);
        assert!(!other.was_asked());
    }
}
