//! What the page on the library says of the order and the names of tools from several sources.

use fixtures::agents::Echo;
use toolnexus::{
    Approval, Filter, FnTool, McpServer, Outcome, Prompt, Server, Skill, ToolSpec, Toolkit, Value,
    json,
};

use crate::support::{mcp_and_a2a, names, program, run, serve, write};
use crate::toolkit::{command_serving, mirror};

/// Serves a tool and a prompt that are both called `name`, and return it.
async fn server_with(name: &'static str) -> Server {
    let function = || FnTool::new(ToolSpec::new(name, ""), move |_, _| async move { Ok(name) });
    let builder = Toolkit::builder().tool(function());
    serve(mcp_and_a2a(builder.prompt(Prompt::new(function())))).await
}

fn entry(server: &Server) -> Value {
    json!({ "url": format!("{}/mcp", server.url()) })
}

#[tokio::test]
async fn own_tools_come_before_skill_and_that_before_servers_and_peers() {
    let server = server_with("tool").await;
    let peer = serve(mcp_and_a2a(Toolkit::builder().agent_of::<Echo>())).await;
    let builder = Toolkit::builder()
        .config(json!({ "mcpServers": { "z": entry(&server), "a": entry(&server) } }))
        .peer(peer.url().to_owned())
        .skill(Skill::new("cheer", "Cheers.", ""))
        .tool(mirror("zip", json!({})));

    let mut listed = names(&builder.build().await.unwrap());

    assert_eq!(listed[..2], ["zip", "skill"]);
    let mut of_sources = listed.split_off(2);
    assert_eq!(of_sources.len(), 3);
    of_sources.retain(|name| name != "Echo_echo");
    assert_eq!(of_sources, ["z_tool", "a_tool"]);
}

#[tokio::test]
async fn the_earlier_source_in_the_config_keeps_the_name_of_a_tool_and_of_a_prompt() {
    let a = server_with("b_c").await;
    let a_b = server_with("c").await;

    for (servers, earlier) in [
        (json!({ "a": entry(&a), "a_b": entry(&a_b) }), "b_c"),
        (json!({ "a_b": entry(&a_b), "a": entry(&a) }), "c"),
    ] {
        let builder = Toolkit::builder().config(json!({ "mcpServers": servers }));
        let toolkit = builder.build().await.unwrap();

        let prompt = toolkit.get_prompt("a_b_c", json!({})).await.unwrap();

        assert_eq!(toolkit.execute("a_b_c", json!({})).await.text(), earlier);
        assert_eq!(prompt["messages"][0]["content"]["text"], earlier);
        assert!(names(&toolkit)[1].starts_with("a_b_c_"));
        assert!(
            toolkit.prompts()[1]["name"]
                .as_str()
                .unwrap()
                .starts_with("a_b_c_")
        );
    }
}

#[tokio::test]
async fn another_process_warns_of_the_same_suffix_for_a_tool_and_for_a_prompt() {
    let a = server_with("b_c").await;
    let a_b = server_with("c").await;
    // The tools clash under one name and the prompts under another, so each has its own warning.
    let other = |name: &str| FnTool::new(ToolSpec::new(name, ""), async |_, _| Ok(()));
    for (server, name, other_name) in [(&a, "b_c", "b_d"), (&a_b, "c", "d")] {
        let toolkit = server.service().toolkit();
        assert!(toolkit.remove_prompt(name));
        toolkit.add_prompt(Prompt::new(other(other_name))).unwrap();
    }
    let config = json!({ "mcpServers": { "a": entry(&a), "a_b": entry(&a_b) } });
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());
    let toolkit = Toolkit::builder().config(config).build().await.unwrap();

    let log = run(&mut program(folder.path(), &["tools"]), "")
        .await
        .stderr;

    let tool = names(&toolkit).remove(1);
    let prompt = toolkit.prompts().remove(1);
    for name in [tool.as_str(), prompt["name"].as_str().unwrap()] {
        let is_warning = |line: &str| line.contains("WARN") && line.contains(name);
        assert!(log.lines().any(is_warning), "{name}: {log}");
    }
}

#[tokio::test]
async fn a_shortened_tool_escapes_neither_a_denial_nor_an_approval() {
    let folder = tempfile::tempdir().unwrap();
    let command = command_serving(folder.path(), json!([{ "name": "x".repeat(128) }]));
    let full_name = format!("up_{}", "x".repeat(128));
    let builder = Toolkit::builder()
        .server(McpServer::local("up", command))
        .approval(Approval::tools([&full_name]));
    let toolkit = builder.build().await.unwrap();

    let outcome = toolkit.execute(&names(&toolkit)[0], json!({})).await;
    let filtered = toolkit.filtered(Filter::all().except([&full_name]));

    assert!(matches!(outcome, Outcome::Suspended(_)), "{outcome:?}");
    assert!(names(&filtered).is_empty());
    toolkit.close().await;
}
