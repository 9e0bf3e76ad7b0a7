//! What a standard client is told about scopes, and the roles in its token.

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use toolnexus::{Jwt, McpServer, Message, Server, Value, json};

use super::common::connect;
use super::issuer::{Issuer, SigningKey, valid_claims};
use crate::mcp::{everything, legacy};
use crate::support::{assert_has, builder, http, mcp_and_a2a, reply, serve, spawn};

/// A server that trusts one issuer.
struct Site {
    server: Server,
    issuer: Issuer,
    key: SigningKey,
}

impl Site {
    async fn start(mut jwt: Value, access: Value) -> Self {
        let key = SigningKey::generate("key");
        let issuer = Issuer::with_key(&key).await;
        jwt["issuer"] = issuer.url.as_str().into();
        jwt["audience"] = "us".into();
        let config = json!({ "toolnexus": { "auth": { "jwt": jwt }, "access": access } });
        let server = serve(mcp_and_a2a(everything().config(config))).await;
        Self {
            server,
            issuer,
            key,
        }
    }

    /// A server on which `whoami` needs the scope `read`, and `add` the scope `write`.
    async fn with_scopes(jwt: Value) -> Self {
        let access = json!([
            { "scopes": ["read"], "tools": ["whoami"] },
            { "scopes": ["write"], "tools": ["add"] },
            { "callers": ["bob"], "tools": ["flip"] },
        ]);
        Self::start(jwt, access).await
    }

    /// Returns a token of Ann's that has `more` claims.
    fn token(&self, more: Value) -> String {
        let mut claims = valid_claims(&self.issuer.url);
        for (name, value) in more.as_object().unwrap() {
            claims[name] = value.clone();
        }
        self.key.sign(&claims)
    }

    /// Calls a tool, and returns the status, the challenge and the body.
    async fn call(&self, tool: &str, token: Option<&str>) -> (u16, String, String) {
        let mut call = legacy(self.server.url(), "tools/call", json!({ "name": tool }));
        if let Some(token) = token {
            call = call.bearer_auth(token);
        }
        let response = call.send().await.unwrap();
        let challenge = response.headers().get("www-authenticate");
        let challenge = challenge
            .map_or("", |value| value.to_str().unwrap())
            .to_owned();
        (
            response.status().as_u16(),
            challenge,
            response.text().await.unwrap(),
        )
    }

    async fn metadata(&self) -> Value {
        let url = format!(
            "{}/.well-known/oauth-protected-resource/mcp",
            self.server.url()
        );
        reply(http().get(url)).await.1
    }
}

#[tokio::test]
async fn the_metadata_and_a_401_name_the_scopes_of_the_rules() {
    let site = Site::with_scopes(json!({})).await;

    let (without_token, challenge, _) = site.call("whoami", None).await;
    let (with_bad_token, bad_challenge, _) = site.call("whoami", Some("bad")).await;

    assert_eq!(
        site.metadata().await["scopes_supported"],
        json!(["read", "write"])
    );
    assert_eq!([without_token, with_bad_token], [401, 401]);
    assert_has(challenge, &["resource_metadata=", r#"scope="read write""#]);
    assert_has(
        bad_challenge,
        &[r#"error="invalid_token""#, r#"scope="read write""#],
    );
}

#[tokio::test]
async fn a_missing_scope_is_a_403_that_names_it_with_those_in_use() {
    let site = Site::with_scopes(json!({})).await;
    let reader = site.token(json!({ "scope": "read" }));

    let (status, challenge, _) = site.call("add", Some(&reader)).await;

    assert_eq!(status, 403);
    assert_has(
        challenge,
        &[
            r#"error="insufficient_scope""#,
            r#"scope="read write""#,
            "resource_metadata=",
        ],
    );
    assert_eq!(site.call("whoami", Some(&reader)).await.0, 200);
}

#[tokio::test]
async fn a_token_with_no_useful_scope_is_a_403_and_not_an_empty_list() {
    let site = Site::with_scopes(json!({})).await;
    let list = legacy(site.server.url(), "tools/list", json!({}));

    let (status, _) = reply(list.bearer_auth(site.token(json!({})))).await;

    assert_eq!(status, 403);
}

#[tokio::test]
async fn a_tool_that_no_scope_would_allow_stays_unknown() {
    let site = Site::with_scopes(json!({})).await;

    let (status, _, body) = site
        .call("flip", Some(&site.token(json!({ "scope": "read" }))))
        .await;

    assert_eq!(status, 200);
    assert_has(body, &["unknown tool"]);
}

#[tokio::test]
async fn a_missing_scope_is_a_403_for_a_server_that_lists_only_for_callers() {
    let access = json!([
        { "scopes": ["read"], "tools": ["whoami"] },
        { "scopes": ["crm"], "tools": ["crm_*"] },
    ]);
    let site = Site::start(json!({}), access).await;
    let crm = spawn(Router::new().fallback(StatusCode::FORBIDDEN)).await;
    let toolkit = site.server.service().toolkit();
    toolkit.add_server(McpServer::remote("crm", crm).per_caller());
    toolkit.ready().await;

    let (status, challenge, _) = site
        .call("crm_get", Some(&site.token(json!({ "scope": "read" }))))
        .await;

    assert_eq!(status, 403);
    assert_has(challenge, &[r#"scope="crm read""#]);
}

#[tokio::test]
async fn scopes_are_asked_for_under_the_names_that_the_issuer_wants() {
    let scopes = json!(["api://us/read", "api://us/write"]);
    let site = Site::with_scopes(json!({ "scopes": scopes })).await;

    let (_, challenge, _) = site
        .call("add", Some(&site.token(json!({ "scp": "read" }))))
        .await;

    assert_eq!(site.metadata().await["scopes_supported"], scopes);
    assert_has(challenge, &[r#"scope="api://us/read api://us/write""#]);
}

#[tokio::test]
async fn roles_are_read_from_a_plain_a_nested_or_a_namespaced_claim() {
    let claims_of = |provider: &str, roles: Value| match provider {
        "roles" => json!({ "roles": roles }),
        "realm_access.roles" => json!({ "realm_access": { "roles": roles } }),
        "resource_access.app.example.roles" => {
            json!({ "resource_access": { "app.example": { "roles": roles } } })
        }
        namespaced => json!({ namespaced: roles }),
    };
    for claim in [
        "roles",
        "realm_access.roles",
        "resource_access.app.example.roles",
        "https://app.example/roles",
    ] {
        let access = json!([{ "roles": ["manager"], "tools": ["whoami"] }]);
        let site = Site::start(json!({ "rolesClaim": claim }), access).await;

        for (roles, expected) in [
            (json!(["staff", "manager"]), r#""text":"ann""#),
            (json!("manager"), r#""text":"ann""#),
            (json!(["managers"]), "unknown tool"),
            (json!({ "manager": false }), "unknown tool"),
        ] {
            let (_, _, body) = site
                .call("whoami", Some(&site.token(claims_of(claim, roles))))
                .await;
            assert_has(format!("{claim}: {body}"), &[expected]);
        }
    }
}

#[tokio::test]
async fn the_keys_of_an_issuer_without_openid_are_found_through_rfc_8414() {
    let key = SigningKey::generate("key");
    let keys = Issuer::with_key(&key).await;
    let metadata = json!({ "jwks_uri": format!("{}/keys", keys.url) });
    let route = get(async move || Json(metadata));
    let router = Router::new().route("/.well-known/oauth-authorization-server/tenant", route);
    let issuer = spawn(router).await + "/tenant";
    let server = serve(mcp_and_a2a(builder()).authenticate(Jwt::new(&issuer, "us"))).await;

    let ping = legacy(server.url(), "ping", json!({}));
    let (status, _) = reply(ping.bearer_auth(key.sign(&valid_claims(&issuer)))).await;

    assert_eq!(status, 200);
}

#[tokio::test]
async fn a_caller_has_the_roles_of_the_config_beside_those_of_the_claim() {
    let key = SigningKey::generate("key");
    let issuer = Issuer::with_key(&key).await;
    let jwt = json!({ "issuer": issuer.url, "audience": "us", "rolesClaim": "roles" });
    let auth = json!({ "jwt": jwt, "roles": { "staff": ["ann"] } });
    let access = json!([
        { "roles": ["staff"], "tools": ["whoami"] },
        { "roles": ["cook"], "tools": ["refuse"] },
    ]);
    let config = json!({ "toolnexus": { "auth": auth, "access": access } });
    let server = serve(mcp_and_a2a(builder().config(config))).await;
    let site = Site {
        server,
        issuer,
        key,
    };
    let token = site.token(json!({ "roles": ["cook"] }));

    assert_has(site.call("whoami", Some(&token)).await.2, &["ann"]);
    assert_has(site.call("refuse", Some(&token)).await.2, &["out of stock"]);
}

#[tokio::test]
async fn a_missing_scope_is_a_403_for_a_prompt_and_for_a_resource() {
    let access = json!([
        { "scopes": ["read"], "tools": ["whoami"] },
        { "scopes": ["more"], "prompts": ["*"], "resources": ["*"] },
    ]);
    let site = Site::start(json!({}), access).await;
    let reader = site.token(json!({ "scope": "read" }));

    for (method, params) in [
        ("prompts/get", json!({ "name": "review" })),
        ("resources/read", json!({ "uri": "map://origin" })),
    ] {
        let request = legacy(site.server.url(), method, params);
        let response = request.bearer_auth(&reader).send().await.unwrap();

        assert_eq!(response.status(), 403, "{method}");
        let challenge = response.headers()["www-authenticate"].to_str().unwrap();
        assert_has(challenge, &["insufficient_scope", r#"scope="more read""#]);
    }
}

#[tokio::test]
async fn over_a2a_a_tool_that_needs_a_further_scope_stays_unknown() {
    let site = Site::with_scopes(json!({})).await;
    let reader = site.token(json!({ "scope": "read" }));
    let bridge = connect(site.server.url(), "tools", &reader).await.unwrap();

    let response = bridge.send(Message::user(json!({ "tool": "add" }))).await;

    assert_has(format!("{response:?}"), &["unknown tool"]);
}

#[tokio::test]
async fn a_caller_with_a_fixed_token_is_not_asked_for_a_scope() {
    let issuer = Issuer::start(json!([])).await;
    let jwt = json!({ "issuer": issuer.url, "audience": "us" });
    let auth = json!({ "jwt": jwt, "tokens": { "ci": "ci-token" } });
    let access = json!([{ "scopes": ["read"], "tools": ["whoami"] }]);
    let config = json!({ "toolnexus": { "auth": auth, "access": access } });
    let server = serve(mcp_and_a2a(builder().config(config))).await;

    let call = legacy(server.url(), "tools/call", json!({ "name": "whoami" }));
    let (status, body) = reply(call.bearer_auth("ci-token")).await;

    assert_eq!(status, 200);
    assert_has(body, &["unknown tool"]);
}
