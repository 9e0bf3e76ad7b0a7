//! A configured client stays with the first issuer that its server has named.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::routing::{any, get};
use axum::{Json, Router};
use toolnexus::{Value, json};

use super::crm::Crm;
use super::gateway::{KEY, command, config, folder_with};
use super::login_steps::start_login;
use crate::support::{assert_has, run, spawn, start_up_log};

/// An MCP server that refuses every request, and names an issuer that can be changed.
struct Moving {
    url: String,
    issuer: Arc<Mutex<String>>,
}

fn origin(headers: &HeaderMap) -> String {
    format!("http://{}", headers["host"].to_str().unwrap())
}

impl Moving {
    async fn start(first: &Crm) -> Self {
        let issuer = Arc::new(Mutex::new(first.url.clone()));
        let named = issuer.clone();
        let metadata = async move |headers: HeaderMap| {
            let issuers = [named.lock().unwrap().clone()];
            Json(json!({ "resource": origin(&headers), "authorization_servers": issuers }))
        };
        let refuse = async |headers: HeaderMap| {
            let challenge = format!(r#"Bearer resource_metadata="{}/about""#, origin(&headers));
            (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)])
        };
        let router = Router::new()
            .route("/about", get(metadata))
            .route("/mcp", any(refuse));
        let url = spawn(router).await + "/mcp";
        Self { url, issuer }
    }

    fn move_to(&self, issuer: &Crm) {
        issuer.url.clone_into(&mut self.issuer.lock().unwrap());
    }

    fn config(&self, oauth: &Value, settings: &Value) -> Value {
        let entry = json!({ "url": self.url, "oauth": oauth });
        config(json!({ "mcpServers": { "crm": entry }, "toolnexus": settings }))
    }
}

#[tokio::test]
async fn the_client_of_a_login_does_not_follow_its_server_to_another_issuer() {
    let first = Crm::start().await;
    let second = Crm::start().await;
    let server = Moving::start(&first).await;
    let oauth = json!({ "clientId": "gateway", "clientSecret": "s3cret" });
    let folder = folder_with(&server.config(&oauth, &json!({})));
    let (mut login, _) = start_login(&folder, &[]).await;
    login.kill().await.unwrap();

    server.move_to(&second);
    let ended = run(&mut command(&folder, &["login", "crm"]), "").await;

    assert_has(ended.stderr, &["belongs to", &first.url]);
}

#[tokio::test]
async fn with_a_database_and_a_key_the_first_issuer_holds_on_a_replica_with_no_files() {
    let first = Crm::start().await;
    let second = Crm::start().await;
    let server = Moving::start(&first).await;
    let shared = tempfile::tempdir().unwrap();
    let store = format!("sqlite:{}", shared.path().join("tasks.db").display());
    let oauth = json!({ "grant": "client_credentials", "clientId": "c", "clientSecret": "s" });
    let config = server.config(&oauth, &json!({ "store": store, "encryptionKey": KEY }));
    let folders = [folder_with(&config), folder_with(&config)];
    let (mut earlier, _) = start_up_log(&mut command(&folders[0], &[])).await;
    earlier.kill().await.unwrap();
    assert!(!first.data().token_requests.is_empty());

    server.move_to(&second);
    let (_replica, log) = start_up_log(&mut command(&folders[1], &[])).await;

    assert!(second.data().token_requests.is_empty());
    assert_has(log, &["belongs to", &first.url]);
}
