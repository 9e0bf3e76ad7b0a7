//! What the smallest program costs to build, and what an edit to one of a hundred tools does.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use crate::program::{LOAD_CORE, SERVER_CORE, folder, output};

const OURS: &str = "TOOLS fn main() { toolnexus::serve!() }";
const OUR_TOOL: &str =
    "/// Adds.\n#[toolnexus::tool] async fn add_N(a: i64, b: i64) -> i64 { a + b + N }\n";
const LIGHT: &str = r#"TOOLS
    #[tokio::main] async fn main() -> Result<(), toolnexus::Error> {
        let app = toolnexus::App::new(toolnexus::Toolkit::builder().discover()).mcp(toolnexus::McpProfile::new());
        let _server = app.serve("127.0.0.1:0").await?;
        std::future::pending().await
    }"#;
const RMCP: &str = r#"
    use rmcp::{handler::server::wrapper::Parameters, transport::streamable_http_server::{session::local::LocalSessionManager, *}, *};
    #[derive(serde::Deserialize, schemars::JsonSchema)] struct Addends { a: i64, b: i64 }
    struct Server;
    #[tool_router] impl Server { TOOLS }
    #[tool_handler] impl ServerHandler for Server {}
    #[tokio::main] async fn main() -> std::io::Result<()> {
        let service = StreamableHttpService::new(|| Ok(Server), LocalSessionManager::default().into(), Default::default());
        axum::serve(tokio::net::TcpListener::bind("127.0.0.1:0").await?, axum::Router::new().route_service("/mcp", service)).await
    }"#;
const RMCP_TOOL: &str = "/// Adds.\n#[tool] async fn add_N(&self, Parameters(Addends { a, b }): Parameters<Addends>) -> String { (a + b + N).to_string() }\n";
const TOKIO: &str = "tokio = { version = '1', features = ['macros', 'rt-multi-thread', 'net'] }";

pub fn compare() -> Result<()> {
    let ours = format!(
        "toolnexus = {{ path = '{}'",
        folder("BENCH_ROOT").join("toolnexus").display()
    );
    let rmcp = "rmcp = { version = '3.16', features = ['transport-streamable-http-server'] }\naxum = '0.8'\nserde = '1'";
    println!(
        "\n| Debug build on two cores | Crates | Clean, s | After an edit to one of 100 tools, s |\n|---|--:|--:|--:|"
    );
    for (name, dependencies, program, tool) in [
        ("toolnexus", format!("{ours} }}"), OURS, OUR_TOOL),
        (
            "toolnexus, no default features",
            format!("{ours}, default-features = false }}\n{TOKIO}"),
            LIGHT,
            OUR_TOOL,
        ),
        ("rmcp", format!("{rmcp}\n{TOKIO}"), RMCP, RMCP_TOOL),
    ] {
        let project = tempfile::tempdir()?;
        let manifest = "[package]\nname = 'smallest'\nedition = '2024'\n[[bin]]\nname = 'smallest'\npath = 'main.rs'\n[dependencies]\n";
        std::fs::write(
            project.path().join("Cargo.toml"),
            format!("{manifest}{dependencies}"),
        )?;
        let cargo = |arguments: &[&str]| {
            let mut command = Command::new("taskset");
            command
                .args(["--cpu-list", &format!("{SERVER_CORE},{LOAD_CORE}"), "cargo"])
                .args(arguments);
            output(
                command
                    .current_dir(&project)
                    .env_remove("CARGO_TARGET_DIR")
                    .env_remove("CARGO_INCREMENTAL"),
            )
        };
        let build = |count: usize, edit: usize| {
            let tools: String = (1..=count)
                .map(|n| tool.replace('N', &n.to_string()))
                .collect();
            std::fs::write(
                project.path().join("main.rs"),
                program.replace("TOOLS", &tools.replacen("b + 1", &format!("b + {edit}"), 1)),
            )?;
            let started = Instant::now();
            cargo(&["build"]).map(|_| started.elapsed().as_secs_f64())
        };
        cargo(&["fetch"])?;
        let clean = build(1, 1)?;
        let tree = cargo(&["tree", "--prefix", "none", "--edges", "normal,build"])?;
        let crates: BTreeSet<Vec<_>> = tree
            .lines()
            .skip(1)
            .map(|line| line.split(' ').take(2).collect())
            .collect();
        let edits = (1..=4)
            .map(|edit| build(100, edit))
            .collect::<Result<Vec<_>>>()?;
        println!(
            "| {name} | {} | {clean:.0} | {:.1} |",
            crates.len(),
            crate::median(edits.into_iter().skip(1))
        );
    }
    Ok(())
}
