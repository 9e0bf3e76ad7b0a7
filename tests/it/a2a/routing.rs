//! Many agents, tenants and callers on one listener.

use std::sync::atomic::{AtomicU32, Ordering};

use toolnexus::a2a::{AgentResolver, Client, Dialect, Error, ListOptions, Route};
use toolnexus::{
    Agent, App, Caller, Message, Peer, Server, TaskContext, ToolError, Value, async_trait, json,
};

use super::common::agents::{self, app_with, profile_with, token_is_name};
use super::common::client::{
    ALL_PROTOCOLS, JSON_RPC_V1, STANDARD_PROTOCOLS, V1_PROTOCOLS, error_code, peer, task,
};
use super::common::codes::{INVALID_PARAMS, TASK_NOT_FOUND};
use super::common::receiver::Receiver;
use crate::support::{assert_has, builder, http, reply, serve};

/// Makes an agent that replies with the caller, the tenant and the route's `org`, as JSON text.
fn route_reporter(name: &str) -> Agent {
    agents::named(name).handler(async |task: TaskContext| {
        let route = json!({
            "caller": task.caller().name(),
            "tenant": task.tenant(),
            "org": task.param("org"),
        });
        route.to_string()
    })
}

/// Gives each caller the agent `bot` in the organisation of their own name, and fails to look up
/// the agent `broken`.
struct BotResolver;

#[async_trait]
impl AgentResolver for BotResolver {
    async fn resolve(&self, route: Route) -> Result<Option<Agent>, ToolError> {
        let is_own_org = route.param("org") == route.caller().name();
        match route.param("agent_key") {
            Some("broken") => Err("db://secret is down".into()),
            Some("bot") if is_own_org => Ok(Some(route_reporter("Bot"))),
            _ => Ok(None),
        }
    }

    async fn list(&self, caller: &Caller) -> Result<Vec<Agent>, ToolError> {
        match caller.name() {
            Some(name) => Ok(vec![route_reporter("Bot").path(format!("{name}/bot"))]),
            None => Ok(Vec::new()),
        }
    }
}

/// Serves three kinds of agent:
///
/// - `/a2a/desk` is for everyone.
/// - `/a2a/tasks` is for Ann, unless her tenant is `rival`. Its name is also a word in the paths of
///   the REST binding.
/// - `/a2a/{org}/{agent_key}` is resolved by [`BotResolver`].
async fn serve_routes() -> Server {
    let for_ann = route_reporter("Tasks")
        .allow(|caller, tenant| caller.name() == Some("ann") && tenant != Some("rival"));
    let profile =
        profile_with([route_reporter("Desk"), for_ann]).route("{org}/{agent_key}", BotResolver);
    serve(App::new(builder()).a2a(profile).authenticate(token_is_name)).await
}

async fn connect_as(caller: &str, peer: Peer) -> Result<Client, Error> {
    Client::connect(peer.header("Authorization", format!("Bearer {caller}"))).await
}

/// Sends a message to a [`route_reporter`], and returns its report.
async fn reported_route(caller: &str, peer: Peer) -> Result<Value, Error> {
    let client = connect_as(caller, peer).await.unwrap();
    let report = client.send("hi").await?.text();
    Ok(report.parse().unwrap())
}

#[tokio::test]
async fn a_fixed_agents_own_path_has_no_tenant() {
    let server = serve_routes().await;
    for protocol in ALL_PROTOCOLS {
        let peer = peer(&server, "/a2a/desk", protocol);

        let route = reported_route("ann", peer).await.unwrap();

        let expected = json!({ "caller": "ann", "tenant": null, "org": null });
        assert_eq!(route, expected, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_fixed_agent_with_a_tenant_matches_before_a_route() {
    let server = serve_routes().await;
    for protocol in ALL_PROTOCOLS {
        // For a caller named `desk`, the resolver would also find an agent at this path.
        let peer = peer(&server, "/a2a/desk/bot", protocol);

        let route = reported_route("desk", peer).await.unwrap();

        let expected = json!({ "caller": "desk", "tenant": "bot", "org": null });
        assert_eq!(route, expected, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_tenant_in_the_path_is_percent_decoded() {
    let server = serve_routes().await;
    for protocol in ALL_PROTOCOLS {
        let peer = peer(&server, "/a2a/tasks/a%2Fb c", protocol);

        let route = reported_route("ann", peer).await.unwrap();

        let expected = json!({ "caller": "ann", "tenant": "a/b c", "org": null });
        assert_eq!(route, expected, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_route_passes_its_parameters_to_the_agent() {
    let server = serve_routes().await;
    for protocol in ALL_PROTOCOLS {
        let peer = peer(&server, "/a2a/ann/bot", protocol);

        let route = reported_route("ann", peer).await.unwrap();

        let expected = json!({ "caller": "ann", "tenant": null, "org": "ann" });
        assert_eq!(route, expected, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_path_with_no_agent_for_the_caller_is_a_404() {
    let server = serve_routes().await;
    for (caller, path) in [
        ("bob", "/a2a/ann/bot"),
        ("bob", "/a2a/tasks"),
        ("ann", "/a2a/tasks/rival"),
        // With several agents and no default among them, the root has none.
        ("ann", "/"),
    ] {
        let peer = peer(&server, path, JSON_RPC_V1);

        let error = connect_as(caller, peer).await.unwrap_err();

        assert_eq!(error.status(), Some(404), "{caller} at {path}: {error}");
        assert!(!error.to_string().contains("secret"), "{path}: {error}");
    }
}

#[tokio::test]
async fn a_resolvers_error_is_a_503_that_hides_the_cause() {
    let server = serve_routes().await;
    let peer = peer(&server, "/a2a/ann/broken", JSON_RPC_V1);

    let error = connect_as("ann", peer).await.unwrap_err();

    assert_eq!(error.status(), Some(503), "{error}");
    assert!(!error.to_string().contains("secret"), "{error}");
}

#[tokio::test]
async fn a_tenant_may_be_named_in_the_request_instead_of_the_path() {
    let server = serve_routes().await;
    for protocol in V1_PROTOCOLS {
        for path in ["/a2a/desk", "/a2a/ann/bot"] {
            let peer = peer(&server, path, protocol).tenant("acme");

            let route = reported_route("ann", peer).await.unwrap();

            assert_eq!(route["tenant"], "acme", "{path} in {protocol:?}");
        }
    }
}

#[tokio::test]
async fn an_agents_rule_also_applies_to_a_tenant_in_the_request() {
    let server = serve_routes().await;
    for protocol in V1_PROTOCOLS {
        let peer = peer(&server, "/a2a/tasks", protocol).tenant("rival");

        let error = reported_route("ann", peer).await.unwrap_err();

        assert_eq!(error.status(), Some(404), "{protocol:?}");
    }
}

#[tokio::test]
async fn different_tenants_in_the_path_and_the_request_are_invalid_params() {
    let server = serve_routes().await;
    let peer = peer(&server, "/a2a/desk/acme", JSON_RPC_V1).tenant("other");

    let result = reported_route("ann", peer).await;

    assert_eq!(error_code(result), INVALID_PARAMS);
}

#[tokio::test]
async fn a_word_of_the_rest_binding_is_invalid_as_a_tenant() {
    let server = serve_routes().await;
    let peer = peer(&server, "/a2a/desk", JSON_RPC_V1).tenant("tasks");

    let result = reported_route("ann", peer).await;

    assert_eq!(error_code(result), INVALID_PARAMS);
}

#[tokio::test]
async fn each_caller_is_shown_the_agents_they_may_use() {
    let server = serve_routes().await;
    for (name, expected) in [
        ("ann", vec!["/a2a/desk", "/a2a/tasks", "/a2a/ann/bot"]),
        ("bob", vec!["/a2a/desk", "/a2a/bob/bot"]),
    ] {
        let caller = Caller::named(name);
        let listings = server.service().list_agents(&caller).await.unwrap();
        let paths: Vec<_> = listings.iter().map(|agent| &agent.path).collect();
        assert_eq!(paths, expected, "{name}");

        let request = http().get(format!("{}/a2a", server.url()));
        let (_, body) = reply(request.bearer_auth(name)).await;
        let shown = body["agents"].as_array().unwrap();
        assert_eq!(shown.len(), expected.len(), "{name}");

        // The link to the card works for the agent that the resolver listed.
        let card_url = shown.last().unwrap()["card"].as_str().unwrap();
        connect_as(name, Peer::new(card_url)).await.unwrap();
    }
}

#[tokio::test]
async fn a_task_does_not_exist_for_another_caller_tenant_or_agent() {
    let agents = [agents::asker(), route_reporter("Tasks")];
    let server = serve(app_with(agents).authenticate(token_is_name)).await;
    let receiver = Receiver::start().await;
    for protocol in STANDARD_PROTOCOLS {
        let owners_peer = peer(&server, "/a2a/asker/acme", protocol);
        let owner = connect_as("ann", owners_peer).await.unwrap();
        let message = Message::user("hi");
        let id = task(owner.send(message.clone()).await).id;

        for (caller, path) in [
            ("bob", "/a2a/asker/acme"),
            ("ann", "/a2a/asker/other"),
            ("ann", "/a2a/asker"),
            ("ann", "/a2a/tasks/acme"),
        ] {
            let case = format!("{caller} at {path} in {protocol:?}");
            let others_peer = peer(&server, path, protocol);
            let other = connect_as(caller, others_peer).await.unwrap();

            let answer = other.send(Message::user("yes").in_task(&id)).await;
            assert_eq!(error_code(answer), TASK_NOT_FOUND, "{case}");
            let set_webhook = other.set_webhook(&id, receiver.webhook()).await;
            assert_eq!(error_code(set_webhook), TASK_NOT_FOUND, "{case}");
            let get = other.task(&id).await;
            assert_eq!(error_code(get), TASK_NOT_FOUND, "{case}");
            let cancel = other.cancel(&id).await;
            assert_eq!(error_code(cancel), TASK_NOT_FOUND, "{case}");
            let subscribe = other.subscribe(&id).await;
            assert_eq!(error_code(subscribe), TASK_NOT_FOUND, "{case}");
            let list_webhooks = other.webhooks(&id).await;
            assert_eq!(error_code(list_webhooks), TASK_NOT_FOUND, "{case}");

            // The owner's message is no duplicate here, so it starts a new task.
            let own_task = task(other.send(message.clone()).await);
            assert_ne!(own_task.id, id, "{case}");

            if protocol.dialect == Dialect::V1 {
                let list = other.tasks(ListOptions::new()).await.unwrap();
                assert!(list.tasks.iter().all(|task| task.id != id), "{case}");
            }
        }
    }
}

#[tokio::test]
async fn an_agent_that_is_named_tools_stops_start_up() {
    let error = app_with([route_reporter("Tools")])
        .build()
        .await
        .unwrap_err();

    assert_has(error, &["`tools`", "reserved"]);
}

#[tokio::test]
async fn a_route_that_is_a_closure_serves_its_agents_but_lists_none() {
    let profile = profile_with([]).route("{org}/bot", async |_: Route| Some(route_reporter("Bot")));
    let server = serve(App::new(builder()).a2a(profile)).await;

    let route = reported_route("ann", peer(&server, "/a2a/acme/bot", JSON_RPC_V1)).await;
    let listings = server.service().list_agents(&Caller::default()).await;

    assert_eq!(route.unwrap()["org"], "acme");
    assert!(listings.unwrap().is_empty());
}

#[tokio::test]
async fn a_fixed_agent_or_a_served_peer_matches_before_a_tenant_and_a_route() {
    let far = agents::serve_agents([agents::echo()]).await;
    let profile = profile_with([
        route_reporter("Desk"),
        route_reporter("Inner").path("desk/inner"),
    ])
    .route("{org}/{key}", async |_: Route| Some(route_reporter("Bot")));
    let builder = builder().peer(Peer::new(far.url()).serve_at("desk/far"));
    let server = serve(App::new(builder).a2a(profile)).await;

    for (path, expected) in [
        ("desk/inner", "Inner"),
        ("desk/far", "Echo"),
        ("desk/acme", "Desk"),
        ("other/acme", "Bot"),
    ] {
        let (_, card) = reply(http().get(format!("{}/a2a/{path}", server.url()))).await;

        assert_eq!(card["name"], expected, "{path}");
    }
}

#[tokio::test]
async fn the_path_of_a_routes_agent_may_end_with_a_tenant() {
    let server = serve_routes().await;
    for protocol in ALL_PROTOCOLS {
        let peer = peer(&server, "/a2a/ann/bot/acme", protocol);

        let route = reported_route("ann", peer).await.unwrap();

        let expected = json!({ "caller": "ann", "tenant": "acme", "org": "ann" });
        assert_eq!(route, expected, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_route_makes_its_agent_anew_for_each_request() {
    let count = AtomicU32::new(1);
    let numbered = move |_: Route| {
        let name = format!("Bot {}", count.fetch_add(1, Ordering::Relaxed));
        std::future::ready(Some(route_reporter(&name)))
    };
    let server =
        serve(App::new(builder()).a2a(profile_with([]).route("{org}/bot", numbered))).await;

    for expected in ["Bot 1", "Bot 2"] {
        let (_, card) = reply(http().get(format!("{}/a2a/acme/bot", server.url()))).await;

        assert_eq!(card["name"], expected);
    }
}

#[tokio::test]
async fn a_listed_agent_has_its_name_its_description_and_its_addresses() {
    let server = agents::serve_agents([agents::echo().description("Repeats.")]).await;

    let (_, list) = reply(http().get(format!("{}/a2a", server.url()))).await;

    let url = format!("{}/a2a/echo", server.url());
    let expected = json!({
        "name": "Echo",
        "description": "Repeats.",
        "path": "/a2a/echo",
        "url": url,
        "card": format!("{url}/.well-known/agent-card.json"),
    });
    assert_eq!(list["agents"], json!([expected]));
}
