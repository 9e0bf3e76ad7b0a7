//! Names that clash once they are sanitized, and names that are too long for MCP.

use toolnexus::{
    A2aProfile, Agent, App, Approval, Filter, Outcome, Peer, Skill, TaskContext, Toolkit,
    ToolkitBuilder, json,
};

use super::client::Client;
use super::requests::LEGACY;
use super::scripted::{Script, text};
use super::setup::{execute_text, gateway_to, host, upstream};
use crate::support::{mcp_and_a2a, names, serve};

/// A server whose tools each give their own name.
fn with_tools(names: &[&str]) -> Script {
    let add = |script: Script, name: &&str| script.tool(json!({ "name": name }), text(name));
    names.iter().fold(Script::new(LEGACY), add)
}

async fn with_clash() -> ToolkitBuilder {
    let script = with_tools(&["a.b", "a/b", "plain"]);
    Toolkit::builder().server(script.start().await.up())
}

#[tokio::test]
async fn two_peers_with_chinese_names_are_both_usable() {
    let agent = |name, path: &'static str| {
        Agent::new(name)
            .path(path)
            .skill(Skill::new("s", "Helps.", "Help."))
            .handler(move |_: TaskContext| async move { path })
    };
    let profile = A2aProfile::new()
        .agent(agent("天气助手", "weather"))
        .agent(agent("旅行助手", "travel"));
    let server = serve(App::new(Toolkit::builder()).a2a(profile)).await;
    let peer = |path| Peer::new(format!("{}/a2a/{path}", server.url()));
    let builder = Toolkit::builder()
        .peer(peer("weather"))
        .peer(peer("travel"));

    let toolkit = builder.build().await.unwrap();

    let names = names(&toolkit);
    assert_eq!(names[0], "_____s");
    for (name, expected) in [(&names[0], "weather"), (&names[1], "travel")] {
        let outcome = toolkit.execute(name, json!({ "task": "Hi" })).await;
        assert_eq!(outcome.text(), expected);
    }
}

#[tokio::test]
async fn only_the_later_of_two_clashing_tools_is_renamed_and_always_in_the_same_way() {
    let toolkit = with_clash().await.build().await.unwrap();
    let replica = with_clash().await.build().await.unwrap();

    let served = names(&toolkit);
    assert_eq!([&served[0], &served[2]], ["up_a_b", "up_plain"]);
    assert_eq!(execute_text(&toolkit, &served[0]).await, "a.b");
    assert_eq!(execute_text(&toolkit, &served[1]).await, "a/b");
    assert_eq!(names(&replica), served);
}

#[tokio::test]
async fn a_renamed_tool_escapes_neither_a_denial_nor_an_approval() {
    let builder = with_clash().await.approval(Approval::tools(["up_a_b"]));
    let toolkit = builder.attended().build().await.unwrap();

    let outcome = toolkit.execute(&names(&toolkit)[1], json!({})).await;
    let filtered = toolkit.filtered(Filter::all().except(["up_a_b"]));

    assert!(matches!(outcome, Outcome::Suspended(_)), "{outcome:?}");
    assert_eq!(names(&filtered), ["up_plain"]);
}

#[tokio::test]
async fn two_clashing_prompts_are_both_served() {
    let prompts = json!({ "prompts": [{ "name": "天气" }, { "name": "旅行" }] });
    let script = Script::new(LEGACY)
        .capability("prompts", json!({}))
        .always("prompts/list", prompts)
        .on("prompts/get", |get| {
            get.result(json!({ "description": get.params()["name"], "messages": [] }))
        });
    let gateway = gateway_to(script.start().await.up()).await;
    let client = Client::modern(gateway.url());

    let listed = client.get("prompts/list", json!({})).await;

    for (index, expected) in ["天气", "旅行"].into_iter().enumerate() {
        let params = json!({ "name": listed["prompts"][index]["name"] });
        let prompt = client.get("prompts/get", params).await;
        assert_eq!(prompt["description"], expected);
    }
}

#[tokio::test]
async fn a_name_that_is_too_long_is_shortened_and_still_works_in_full() {
    let long = ["1", "2"].map(|end| "x".repeat(127) + end);
    let server = with_tools(&[&long[0], &long[1]]).start().await;

    let toolkit = host(server.up()).await;

    for (served, long) in names(&toolkit).iter().zip(&long) {
        assert_eq!(served.len(), 128);
        assert_eq!(execute_text(&toolkit, served).await, *long);
        assert_eq!(execute_text(&toolkit, &format!("up_{long}")).await, *long);
    }
}

#[tokio::test]
async fn a_name_that_gateways_keep_shortening_is_dropped_so_that_a_circle_of_them_ends() {
    let server = with_tools(&[&"x".repeat(128)]).start().await;
    let mut gateways = vec![serve(mcp_and_a2a(Toolkit::builder().server(server.up()))).await];
    for _ in 0..2 {
        gateways.push(gateway_to(upstream(gateways.last().unwrap())).await);
    }

    assert_eq!(names(&host(upstream(&gateways[1])).await).len(), 1);
    assert_eq!(names(&host(upstream(&gateways[2])).await).len(), 0);
}
