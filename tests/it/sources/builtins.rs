//! How the built-in tools are turned on, and which callers then see them.

use toolnexus::testing::{McpClient, ScriptedModel, a2a_client};
use toolnexus::{Builtins, Client, Error, Toolkit, Value, a2a, json};

use crate::llm::provider::{Provider, says};
use crate::mcp;
use crate::support::{assert_has, listening, mcp_and_a2a, names, program, run, write};

/// Builds a toolkit from a config whose key `builtins` has the value `setting`.
async fn build_with_setting(setting: Value) -> Result<Toolkit, Error> {
    let config = json!({ "builtins": setting });
    Toolkit::builder().config(config).build().await
}

#[tokio::test]
async fn a_config_turns_on_all_ten_tools() {
    let toolkit = build_with_setting(json!(true)).await.unwrap();

    assert_eq!(
        names(&toolkit).join(" "),
        "bash read write edit grep glob webfetch question apply_patch todowrite"
    );
}

#[tokio::test]
async fn a_config_turns_off_one_tool_and_leaves_the_others_on() {
    let setting = json!({ "tools": { "bash": false, "read": true } });

    let toolkit = build_with_setting(setting).await.unwrap();

    assert_eq!(names(&toolkit)[..2], ["read", "write"]);
}

#[tokio::test]
async fn a_config_turns_off_all_the_tools() {
    for setting in [json!(false), json!({ "enabled": false })] {
        let toolkit = build_with_setting(setting.clone()).await.unwrap();

        assert!(toolkit.tools().is_empty(), "{setting}");
    }
}

#[tokio::test]
async fn a_mistake_in_the_setting_stops_start_up() {
    for (setting, cause) in [
        (json!({ "tools": { "bsah": false } }), "did you mean `bash`"),
        (json!({ "bash": false }), "must be `true`"),
        (json!(["read"]), "must be `true`"),
    ] {
        let error = build_with_setting(setting).await.unwrap_err();

        assert_has(error, &[cause]);
    }
}

#[tokio::test]
async fn a_root_in_both_the_code_and_the_config_stops_start_up() {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "builtins": true, "toolnexus": { "builtins": { "root": "." } } });
    let config_file = write(folder.path(), "mcp.json", config.to_string());
    let builder = Toolkit::builder()
        .builtins(Builtins::new(folder.path()))
        .config(&config_file);

    let error = builder.build().await.unwrap_err();

    assert_has(error, &["keep one"]);
}

#[tokio::test]
async fn a_config_turns_off_the_tools_that_the_code_turned_on() {
    let folder = tempfile::tempdir().unwrap();
    let builder = Toolkit::builder()
        .builtins(Builtins::new(folder.path()))
        .config(json!({ "builtins": false }));

    let toolkit = builder.build().await.unwrap();

    assert!(toolkit.tools().is_empty());
}

fn folder_with_builtins_in_its_config() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", r#"{"builtins": true}"#);
    folder
}

#[tokio::test]
async fn the_command_line_lists_the_tools_that_a_config_turned_on() {
    let folder = folder_with_builtins_in_its_config();

    let ended = run(&mut program(folder.path(), &["tools"]), "").await;

    assert_has(ended.stdout, &["bash"]);
}

/// What a server shows of its tools, as JSON.
struct Published {
    mcp_tools: String,
    bridge_card: String,
}

/// Starts a server with `flags` and a config that turns on the built-in tools.
async fn published_with_flags(flags: &[&str]) -> Published {
    let folder = folder_with_builtins_in_its_config();
    let (_child, url, _log) = listening(&mut program(folder.path(), flags)).await;

    let tools = mcp::result(mcp::legacy(&url, "tools/list", json!({}))).await;
    let bridge_url = format!("{url}/a2a/tools");
    let bridge = a2a::Client::connect(bridge_url).await.unwrap();
    Published {
        mcp_tools: tools.to_string(),
        bridge_card: bridge.card().as_json().to_string(),
    }
}

#[tokio::test]
async fn a_config_alone_does_not_publish_the_tools() {
    let published = published_with_flags(&[]).await;

    assert!(!published.mcp_tools.contains("apply_patch"));
    assert!(!published.bridge_card.contains("apply_patch"));
}

#[tokio::test]
async fn the_flag_serve_builtins_publishes_the_tools() {
    let published = published_with_flags(&["--serve-builtins"]).await;

    assert_has(published.mcp_tools, &["apply_patch"]);
    assert_has(published.bridge_card, &["apply_patch"]);
}

#[tokio::test]
async fn a_config_alone_gives_the_tools_to_no_served_agent_or_sub_agent() {
    let model = ScriptedModel::new()
        .call("helper", json!({ "task": "t" }))
        .text("helped")
        .text("done");
    let config = json!({
        "builtins": true,
        "a2a": { "name": "all" },
        "toolnexus": { "subagents": { "helper": { "tools": ["bash"] } } },
    });
    let app =
        mcp_and_a2a(Toolkit::builder().config(config)).client(Client::with_provider(model.clone()));
    let service = app.build().await.unwrap();
    let agent = a2a_client(&service, "/a2a/all").await.unwrap();

    agent.send("go").await.unwrap();

    // The agent's one tool is `helper`. The request in the middle is that of the helper.
    let requests = model.requests();
    let tool_counts: Vec<_> = requests.iter().map(|sent| sent.tools().len()).collect();
    assert_eq!(tool_counts, [1, 0, 1]);
}

#[tokio::test]
async fn tools_that_the_code_turned_on_are_published() {
    let builder = Toolkit::builder().builtins(Builtins::new("."));
    let service = mcp_and_a2a(builder).build().await.unwrap();

    let tools = McpClient::new(&service).tools().await.unwrap();

    assert_eq!(tools.len(), 10);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_flag_serve_builtins_gives_a_caller_a_shell() {
    let folder = folder_with_builtins_in_its_config();
    let (_child, url, _log) = listening(&mut program(folder.path(), &["--serve-builtins"])).await;

    let result = mcp::call(&url, "bash", json!({ "command": "echo $((6 * 7))" })).await;

    assert_eq!(mcp::text_of(&result), "42\n");
}

#[tokio::test]
async fn a_config_alone_gives_the_tools_to_the_model_of_chat() {
    let folder = folder_with_builtins_in_its_config();
    let provider = Provider::start([says("Hello.")]).await;
    let arguments = [
        "chat",
        "--once",
        "Hi.",
        "--base-url",
        &provider.url,
        "--model",
        "m",
    ];

    run(&mut program(folder.path(), &arguments), "").await;

    assert_has(&provider.bodies()[0]["tools"], &["apply_patch"]);
}

#[tokio::test]
async fn serving_the_tools_gives_them_to_a_served_agent_too() {
    let model = ScriptedModel::new().text("done");
    let config = json!({ "builtins": true, "a2a": { "name": "all" } });
    let app = mcp_and_a2a(Toolkit::builder().config(config)).serve_builtins();
    let app = app.client(Client::with_provider(model.clone()));
    let service = app.build().await.unwrap();

    let agent = a2a_client(&service, "/a2a/all").await.unwrap();
    agent.send("go").await.unwrap();

    assert_eq!(model.requests()[0].tools().len(), 10);
}
