//! A program's own routes, middleware and HTTP client beside ours.

use axum::extract::Request;
use axum::middleware::{map_request, map_response};
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Router};
use fixtures::agents::Echo;
use reqwest::RequestBuilder;
use toolnexus::{App, Caller, Server, State, Toolkit, json, tool};

use crate::mcp::call;
use crate::support::{assert_has, builder, http, mcp_and_a2a, serve, spawn, tokens, toolkit};

fn request(server: &Server, path: &str) -> RequestBuilder {
    http().get(format!("{}{path}", server.url()))
}

async fn status_and_text(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn server_with_routes() -> Server {
    let whoami = async |Extension(caller): Extension<Caller>| caller.name().unwrap().to_owned();
    let app = mcp_and_a2a(builder())
        .authenticate(tokens())
        .routes(Router::new().route("/whoami", get(whoami)))
        .public_routes(Router::new().route("/hook", get("thanks")));
    serve(app).await
}

#[tokio::test]
async fn a_route_needs_credentials_and_knows_each_caller() {
    let server = server_with_routes().await;

    assert_eq!(status_and_text(request(&server, "/whoami")).await.0, 401);
    for name in ["ann", "bob"] {
        let signed_in = request(&server, "/whoami").bearer_auth(format!("{name}-token"));
        assert_eq!(status_and_text(signed_in).await, (200, name.into()));
    }
}

#[tokio::test]
async fn a_public_route_needs_no_credentials_but_a_known_host() {
    let server = server_with_routes().await;

    let rebound = request(&server, "/hook").header("host", "evil.example");

    assert_eq!(status_and_text(request(&server, "/hook")).await.1, "thanks");
    assert_eq!(status_and_text(rebound).await.0, 403);
}

#[tokio::test]
async fn other_paths_answer_as_they_do_without_the_routes() {
    let server = server_with_routes().await;

    assert_eq!(status_and_text(request(&server, "/nothing")).await.0, 404);
    assert_eq!(status_and_text(request(&server, "/healthz")).await.0, 200);
}

#[tokio::test]
async fn the_limit_on_a_request_holds_for_a_route_that_reads_its_body() {
    let mut limits = toolnexus::Limits::default();
    limits.request_bytes = 1000;
    let routes = Router::new().route("/echo", get(async |body: String| body));
    let server = serve(mcp_and_a2a(builder().limits(limits)).public_routes(routes)).await;

    for (length, status) in [(1000, 200), (1001, 413)] {
        let request = request(&server, "/echo").body("x".repeat(length));
        assert_eq!(status_and_text(request).await.0, status);
    }
}

#[tokio::test]
async fn a_fallback_needs_credentials_too() {
    let app = mcp_and_a2a(builder())
        .authenticate(tokens())
        .routes(Router::new().fallback(get("a private page")))
        .public_routes(Router::new().route("/hook", get("thanks")));
    let server = serve(app).await;

    let signed_in = request(&server, "/page").bearer_auth("ann-token");

    assert_eq!(status_and_text(request(&server, "/page")).await.0, 401);
    assert_eq!(status_and_text(signed_in).await.1, "a private page");
}

#[tokio::test]
async fn a_home_page_stands_beside_the_agent_at_the_root() {
    let app = mcp_and_a2a(Toolkit::builder().agent_of::<Echo>());
    let server = serve(app.routes(Router::new().route("/", get("home")))).await;

    let agent = toolnexus::a2a::Client::connect(server.url()).await.unwrap();

    assert_eq!(agent.send("hi").await.unwrap().text(), "echo: hi");
    assert_eq!(status_and_text(request(&server, "/")).await.1, "home");
}

#[tokio::test]
async fn a_route_that_the_app_has_itself_fails_start_up() {
    let app = mcp_and_a2a(builder()).routes(Router::new().route("/healthz", get("mine")));

    let error = app.build().await.unwrap_err();

    assert_has(error, &["the program's routes do not fit", "/healthz"]);
}

#[tokio::test]
async fn middleware_wraps_even_a_refusal_and_the_later_is_outside() {
    let mark = |name: &'static str| {
        map_response(move |mut response: Response| async move {
            response
                .headers_mut()
                .append("x-order", name.parse().unwrap());
            response
        })
    };
    let app = mcp_and_a2a(builder()).authenticate(tokens());
    let server = serve(app.layer(mark("first")).layer(mark("second"))).await;

    let response = request(&server, "/a2a").send().await.unwrap();

    assert_eq!(response.status(), 401);
    let order: Vec<_> = response.headers().get_all("x-order").iter().collect();
    assert_eq!(order, ["first", "second"]);
}

#[tool]
async fn fetch(url: String, client: State<reqwest::Client>) -> reqwest::Result<String> {
    client.get(url).send().await?.text().await
}

/// This package turns on no TLS in reqwest, as a program that needs none would not.
#[tokio::test]
async fn the_programs_own_http_client_works_as_state_of_the_app() {
    drop(reqwest::Client::new());
    let page = spawn(Router::new().route("/", get("a page"))).await;
    let app = mcp_and_a2a(Toolkit::builder().function(fetch)).state(http());
    let server = serve(app).await;

    let result = call(server.url(), "fetch", json!({ "url": page })).await;

    assert_eq!(result["content"][0]["text"], "a page");
}

#[tokio::test]
async fn state_for_a_toolkit_that_is_built_fails_start_up() {
    let error = App::new(toolkit().await).state(7_u8).build().await;

    assert_has(error.unwrap_err(), &["the state `u8` comes too late"]);
}

#[tokio::test]
async fn middleware_can_change_a_request_before_the_checks_of_each_kind_of_route() {
    let mend = map_request(async |mut request: Request| {
        let headers = request.headers_mut();
        headers.remove("origin");
        headers.insert("authorization", "Bearer ann-token".parse().unwrap());
        request
    });
    let app = mcp_and_a2a(builder())
        .authenticate(tokens())
        .routes(Router::new().route("/page", get("a private page")))
        .public_routes(Router::new().route("/hook", get("thanks")));
    let server = serve(app.layer(mend)).await;

    for path in ["/a2a", "/page", "/hook"] {
        let request = request(&server, path).header("origin", "https://other.example");

        assert_eq!(status_and_text(request).await.0, 200, "{path}");
    }
}

#[tokio::test]
async fn the_router_of_a_service_can_be_merged_into_another() {
    let service = mcp_and_a2a(builder()).build().await.unwrap();
    let own = Router::new().route("/page", get("a page"));
    let url = spawn(own.merge(service.router())).await;

    let sum = call(&url, "add", json!({ "a": 1, "b": 2 })).await;
    let page = status_and_text(http().get(format!("{url}/page"))).await;

    assert_eq!(sum["content"][0]["text"], "3");
    assert_eq!(page.1, "a page");
}
