//! An MCP server with accounts and sessions, which is its own authorization server. It is written
//! without the library.
//!
//! A request names its account with an access token `{account}.{number}`, or with the header
//! `X-User`. Any other is refused, even one for the list of tools.
//!
//! | Tool | Result |
//! |---|---|
//! | `whoami` | The account |
//! | `count` | How often it has been called in this session |
//! | `touch` | Announces to this session that the resource `crm://inbox` has changed |
//! | `admin` | The account. It is listed only for the account `root`. |

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Form, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse as _, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use toolnexus::{Value, json};

use crate::support::spawn;

pub(super) struct Crm {
    pub(super) url: String,
    data: Shared,
}

type Shared = Arc<Mutex<Data>>;

#[derive(Default)]
pub(super) struct Data {
    /// How often `count` has been called in each open session.
    pub(super) sessions: HashMap<String, u32>,
    /// The access tokens and the refresh tokens that are valid. A refresh token works once.
    pub(super) access_tokens: Vec<String>,
    refresh_tokens: Vec<String>,
    ids_made: u32,
    /// The form of each request to the token endpoint, with its header `authorization`.
    pub(super) token_requests: Vec<HashMap<String, String>>,
    /// The header `authorization` of each MCP request that had one.
    pub(super) credentials_seen: Vec<String>,
    /// Whether a refusal does not say where to log in.
    pub(super) omits_challenge: bool,
    /// The callers' tokens that have expired, and so are no longer exchanged.
    pub(super) expired_tokens: Vec<String>,
    /// The lifetime in seconds that is given with each access token.
    pub(super) expires_in: Option<u32>,
}

impl Crm {
    pub(super) async fn start() -> Self {
        let data = Shared::default();
        let router = Router::new()
            .route("/mcp", post(respond).delete(end_session))
            .route("/resource", get(resource_metadata))
            .route(
                "/.well-known/oauth-protected-resource/mcp",
                get(resource_metadata),
            )
            .route("/.well-known/oauth-authorization-server", get(metadata))
            .route("/register", post(register))
            .route("/authorize", get(authorize))
            .route("/token", post(issue_token))
            .route("/idp/token", post(issue_token))
            .with_state(data.clone());
        Self {
            url: spawn(router).await,
            data,
        }
    }

    /// The config of a gateway to this server, which is called `crm` and has `settings` too.
    pub(super) fn config(&self, mut settings: Value) -> Value {
        settings["url"] = format!("{}/mcp", self.url).into();
        super::gateway::config(json!({ "mcpServers": { "crm": settings } }))
    }

    pub(super) fn data(&self) -> MutexGuard<'_, Data> {
        self.data.lock().unwrap()
    }
}

impl Data {
    fn next_id(&mut self) -> u32 {
        self.ids_made += 1;
        self.ids_made
    }

    fn account(&mut self, headers: &HeaderMap) -> Option<String> {
        let Some(credentials) = header(headers, "authorization") else {
            return header(headers, "x-user");
        };
        self.credentials_seen.push(credentials.clone());
        let token = credentials.strip_prefix("Bearer ")?.to_owned();
        let (account, _) = token.split_once('.')?;
        self.access_tokens
            .contains(&token)
            .then(|| account.to_owned())
    }
}

fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    Some(headers.get(name)?.to_str().unwrap().to_owned())
}

fn origin(headers: &HeaderMap) -> String {
    format!("http://{}", header(headers, "host").unwrap())
}

async fn respond(
    State(data): State<Shared>,
    headers: HeaderMap,
    Json(message): Json<Value>,
) -> Response {
    let mut data = data.lock().unwrap();
    let Some(account) = data.account(&headers) else {
        if data.omits_challenge {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        let challenge = format!(
            r#"Bearer resource_metadata="{}/resource""#,
            origin(&headers)
        );
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response();
    };
    let id = &message["id"];
    let success = |result: Value| json!({ "jsonrpc": "2.0", "id": id, "result": result });
    if id.is_null() {
        return StatusCode::ACCEPTED.into_response();
    }
    if message["method"] == "initialize" {
        let session = data.next_id().to_string();
        data.sessions.insert(session.clone(), 0);
        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": {}, "resources": { "subscribe": true } },
            "serverInfo": { "name": "crm", "version": "1" },
        });
        return ([("mcp-session-id", session)], Json(success(hello))).into_response();
    }

    let session = header(&headers, "mcp-session-id").unwrap_or_default();
    let Some(count) = data.sessions.get_mut(&session) else {
        return (StatusCode::BAD_REQUEST, "no such session").into_response();
    };
    let text = |text: String| success(json!({ "content": [{ "type": "text", "text": text }] }));
    let reply = match (
        message["method"].as_str().unwrap(),
        message["params"]["name"].as_str(),
    ) {
        ("tools/list", _) => success(json!({ "tools": tools_of(&account) })),
        ("tools/call", Some("count")) => {
            *count += 1;
            text(count.to_string())
        }
        ("tools/call", Some("touch")) => {
            let method = "notifications/resources/updated";
            let update =
                json!({ "jsonrpc": "2.0", "method": method, "params": { "uri": "crm://inbox" } });
            let events = format!("data: {update}\n\ndata: {}\n\n", text("touched".into()));
            return ([("content-type", "text/event-stream")], events).into_response();
        }
        ("tools/call", _) => text(account),
        ("resources/list", _) => {
            let own = json!({ "uri": format!("crm://files/{account}"), "name": "files" });
            success(json!({ "resources": [own, { "uri": "crm://inbox", "name": "inbox" }] }))
        }
        ("resources/read", _) => {
            success(json!({ "contents": [{ "uri": "crm://inbox", "text": account }] }))
        }
        ("resources/templates/list", _) => success(json!({ "resourceTemplates": [] })),
        _ => success(json!({})),
    };
    Json(reply).into_response()
}

fn tools_of(account: &str) -> Value {
    let mut names = vec!["whoami", "count", "touch"];
    if account == "root" {
        names.push("admin");
    }
    let define = |name| json!({ "name": name, "inputSchema": { "type": "object" } });
    names.into_iter().map(define).collect()
}

async fn end_session(State(data): State<Shared>, headers: HeaderMap) -> StatusCode {
    let mut data = data.lock().unwrap();
    if data.account(&headers).is_none() {
        return StatusCode::UNAUTHORIZED;
    }
    data.sessions
        .remove(&header(&headers, "mcp-session-id").unwrap());
    StatusCode::OK
}

async fn resource_metadata(headers: HeaderMap) -> Json<Value> {
    let origin = origin(&headers);
    Json(json!({
        "resource": format!("{origin}/mcp"),
        "authorization_servers": [origin],
        "scopes_supported": ["crm"],
    }))
}

async fn metadata(headers: HeaderMap) -> Json<Value> {
    let origin = origin(&headers);
    Json(json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}/authorize"),
        "token_endpoint": format!("{origin}/token"),
        "registration_endpoint": format!("{origin}/register"),
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
    }))
}

async fn register(Json(client): Json<Value>) -> Json<Value> {
    Json(json!({ "client_id": "registered", "redirect_uris": client["redirect_uris"] }))
}

/// Sends the browser straight back. The parameter `user` stands for what the person would type.
async fn authorize(Query(query): Query<HashMap<String, String>>) -> Redirect {
    let outcome = match query.get("user") {
        Some(user) => format!("code={user}"),
        None => "error=access_denied".to_owned(),
    };
    Redirect::to(&format!(
        "{}?{outcome}&state={}",
        query["redirect_uri"], query["state"]
    ))
}

async fn issue_token(
    State(data): State<Shared>,
    headers: HeaderMap,
    Form(mut form): Form<HashMap<String, String>>,
) -> (StatusCode, Json<Value>) {
    let mut data = data.lock().unwrap();
    form.extend(header(&headers, "authorization").map(|value| ("authorization".to_owned(), value)));
    data.token_requests.push(form.clone());

    let grant = form["grant_type"].rsplit(':').next().unwrap();
    let account = match grant {
        "authorization_code" if form.contains_key("code_verifier") => Some(form["code"].as_str()),
        "refresh_token" => {
            let token = &form["refresh_token"];
            let was_valid = data
                .refresh_tokens
                .extract_if(.., |valid| valid == token)
                .count()
                > 0;
            token.split('.').next().filter(|_| was_valid)
        }
        "client_credentials" => Some("service"),
        "token-exchange" if data.expired_tokens.contains(&form["subject_token"]) => None,
        // Bob has no account.
        "token-exchange" => form["subject_token"]
            .strip_suffix("-token")
            .filter(|name| *name != "bob"),
        "jwt-bearer" => form["assertion"].strip_prefix("assertion-of-"),
        _ => None,
    };
    let Some(account) = account else {
        let error = json!({ "error": "invalid_grant", "error_description": format!("{form:?}") });
        return (StatusCode::BAD_REQUEST, Json(error));
    };
    if form.contains_key("requested_token_type") {
        let assertion =
            json!({ "access_token": format!("assertion-of-{account}"), "token_type": "N_A" });
        return (StatusCode::OK, Json(assertion));
    }

    let access_token = format!("{account}.{}-access", data.next_id());
    let refresh_token = format!("{account}.{}-refresh", data.next_id());
    data.access_tokens.push(access_token.clone());
    data.refresh_tokens.push(refresh_token.clone());
    let tokens = json!({
        "access_token": access_token,
        "refresh_token": refresh_token,
        "token_type": "Bearer",
        "expires_in": data.expires_in,
    });
    (StatusCode::OK, Json(tokens))
}
