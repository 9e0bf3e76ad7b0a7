//! Many agents, tenants and callers on one listener.

use std::sync::Arc;

use toolnexus::a2a::{AgentResolver, Client, ListOptions, Route, Webhook};
use toolnexus::{
    A2aProfile, Agent, App, Caller, Denied, Message, Peer, Server, Skill, ToolError, async_trait,
};

use super::{EVERY, FULL, Stage, code, peer, task};
use crate::support::{assert_has, builder, http, reply, serve};

/// Each caller has the agent `bot` in the organisation of their own name.
struct Bots(Arc<Stage>);

#[async_trait]
impl AgentResolver for Bots {
    async fn resolve(&self, route: Route) -> Result<Option<Agent>, ToolError> {
        match route.param("agent_key") {
            Some("broken") => Err("db://secret is down".into()),
            key => Ok(
                (key == Some("bot") && route.param("org") == route.caller().name())
                    .then(|| self.0.agent("Bot")),
            ),
        }
    }

    async fn list(&self, caller: &Caller) -> Result<Vec<Agent>, ToolError> {
        Ok(caller
            .name()
            .map(|name| self.0.agent("Bot").path(format!("{name}/bot")))
            .into_iter()
            .collect())
    }
}

async fn crowded() -> Server {
    let stage = Stage::new();
    let profile = A2aProfile::new()
        .agent(
            stage
                .agent("Actor")
                .extended_skill(Skill::new("secret", "For members.", "")),
        )
        .agent(
            stage
                .agent("Tasks")
                .allow(|caller, tenant| caller.name() == Some("ann") && tenant != Some("rival")),
        )
        .route("{org}/{agent_key}", Bots(stage));
    let anyone =
        |token: Option<&str>| Ok::<_, Denied>(token.map(Caller::named).unwrap_or_default());
    serve(App::new(builder()).a2a(profile).authenticate(anyone)).await
}

async fn as_caller(peer: Peer, name: &str) -> Result<Client, toolnexus::a2a::Error> {
    Client::connect(peer.header("Authorization", format!("Bearer {name}"))).await
}

#[tokio::test]
async fn fixed_agents_match_first_then_tenants_then_routes() {
    let server = crowded().await;
    for way in EVERY {
        for (path, caller, place) in [
            ("/a2a/actor", "ann", r#"Some("ann") None None"#),
            (
                "/a2a/actor/bot",
                "actor",
                r#"Some("actor") Some("bot") None"#,
            ),
            (
                "/a2a/tasks/a%2Fb c",
                "ann",
                r#"Some("ann") Some("a/b c") None"#,
            ),
            ("/a2a/ann/bot", "ann", r#"Some("ann") None Some("ann")"#),
        ] {
            assert_has(
                as_caller(peer(&server, path, way), caller)
                    .await
                    .unwrap()
                    .send("where")
                    .await
                    .unwrap()
                    .text(),
                &[place],
            );
        }
    }
    for (path, caller, status) in [
        ("/a2a/ann/bot", "bob", 404),
        ("/a2a/tasks", "bob", 404),
        ("/a2a/tasks/rival", "ann", 404),
        ("/", "ann", 404),
        ("/a2a/ann/broken", "ann", 503),
    ] {
        let refusal = as_caller(peer(&server, path, FULL[0]), caller)
            .await
            .unwrap_err();
        assert!(
            refusal.status() == Some(status) && !refusal.to_string().contains("secret"),
            "{path}: {refusal}"
        );
    }
}

#[tokio::test]
async fn a_tenant_may_be_named_in_the_request_instead() {
    let server = crowded().await;
    let send = async |path, way, tenant| {
        as_caller(peer(&server, path, way).tenant(tenant), "ann")
            .await
            .unwrap()
            .send("where")
            .await
    };
    for way in [FULL[0], FULL[1]] {
        for path in ["/a2a/actor", "/a2a/ann/bot"] {
            assert_has(
                send(path, way, "acme").await.unwrap().text(),
                &[r#"Some("acme")"#],
            );
        }
        assert_eq!(
            send("/a2a/tasks", way, "rival").await.unwrap_err().status(),
            Some(404)
        );
    }
    assert_eq!(
        (
            code(send("/a2a/actor/acme", FULL[0], "other").await),
            code(send("/a2a/actor", FULL[0], "tasks").await)
        ),
        (-32602, -32602)
    );
}

#[tokio::test]
async fn each_caller_is_shown_the_agents_they_may_use() {
    let server = crowded().await;
    for (name, paths) in [
        ("ann", &["/a2a/actor", "/a2a/tasks", "/a2a/ann/bot"][..]),
        ("bob", &["/a2a/actor", "/a2a/bob/bot"]),
    ] {
        let listed = server
            .service()
            .list_agents(&Caller::named(name))
            .await
            .unwrap();
        assert_eq!(
            listed.iter().map(|agent| &agent.path).collect::<Vec<_>>(),
            paths
        );
        let shown = reply(
            http()
                .get(format!("{}/a2a", server.url()))
                .bearer_auth(name),
        )
        .await
        .1;
        assert_eq!(shown["agents"].as_array().unwrap().len(), paths.len());
        as_caller(
            shown["agents"][paths.len() - 1]["card"]
                .as_str()
                .unwrap()
                .into(),
            name,
        )
        .await
        .unwrap();
    }
}

#[tokio::test]
async fn another_callers_tenants_or_agents_task_is_not_found() {
    let server = crowded().await;
    for way in FULL {
        let (owner, message) = (
            as_caller(peer(&server, "/a2a/actor/acme", way), "ann")
                .await
                .unwrap(),
            Message::user("ask"),
        );
        let id = task(owner.send(message.clone()).await).id;
        for (path, caller) in [
            ("/a2a/actor/acme", "bob"),
            ("/a2a/actor/other", "ann"),
            ("/a2a/actor", "ann"),
            ("/a2a/tasks/acme", "ann"),
        ] {
            let other = as_caller(peer(&server, path, way), caller).await.unwrap();
            let answer = other.send(Message::user("yes").in_task(&id)).await;
            let hook = other
                .set_webhook(&id, Webhook::new("http://127.0.0.1:9"))
                .await;
            let codes = [
                code(other.task(&id).await),
                code(other.cancel(&id).await),
                code(other.subscribe(&id).await),
                code(other.webhooks(&id).await),
                code(answer),
                code(hook),
            ];
            assert_eq!(codes, [-32001; 6]);
            assert_ne!(task(other.send(message.clone()).await).id, id);
            if way != FULL[2] {
                assert!(
                    other
                        .tasks(ListOptions::new())
                        .await
                        .unwrap()
                        .tasks
                        .iter()
                        .all(|task| task.id != id)
                );
            }
        }
    }
}

#[tokio::test]
async fn the_extended_card_is_for_authenticated_callers() {
    let server = crowded().await;
    for way in FULL {
        let anonymous = Client::connect(peer(&server, "/a2a/actor", way))
            .await
            .unwrap();
        assert_eq!(
            (
                anonymous.card().skills().len(),
                anonymous.extended_card().await.unwrap_err().status()
            ),
            (1, Some(401))
        );
        let card = as_caller(peer(&server, "/a2a/actor", way), "ann")
            .await
            .unwrap()
            .extended_card()
            .await
            .unwrap();
        assert_eq!(card.skills()[1].id, "secret");
        assert_eq!(
            code(
                as_caller(peer(&server, "/a2a/tasks", way), "ann")
                    .await
                    .unwrap()
                    .extended_card()
                    .await
            ),
            -32007
        );
    }
}
