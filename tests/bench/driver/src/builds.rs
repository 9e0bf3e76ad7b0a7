//! What the smallest program costs to build, and what an edit to one of a hundred tools does.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use crate::program::{BOTH_CORES, built, folder, output};

// In each program, `TOOLS` stands for its tools. In each tool, `N` stands for its number.
const OURS: &str = "TOOLS fn main() { toolnexus::serve!() }";
const OURS_WITHOUT_FEATURES: &str = r#"
    TOOLS

    #[tokio::main]
    async fn main() -> Result<(), toolnexus::Error> {
        let toolkit = toolnexus::Toolkit::builder().discover();
        let app = toolnexus::App::new(toolkit).mcp(toolnexus::McpProfile::new());
        let _server = app.serve("127.0.0.1:0").await?;
        std::future::pending().await
    }"#;
const OUR_TOOL: &str = "
    /// Adds.
    #[toolnexus::tool]
    async fn add_N(a: i64, b: i64) -> i64 { a + b + N }
";
const RMCP: &str = r#"
    use rmcp::handler::server::wrapper::Parameters;
    use rmcp::transport::streamable_http_server::{session::local::LocalSessionManager, *};
    use rmcp::*;

    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Addends { a: i64, b: i64 }

    struct Server;

    #[tool_router]
    impl Server { TOOLS }

    #[tool_handler]
    impl ServerHandler for Server {}

    #[tokio::main]
    async fn main() -> std::io::Result<()> {
        let sessions = LocalSessionManager::default().into();
        let service = StreamableHttpService::new(|| Ok(Server), sessions, Default::default());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        axum::serve(listener, axum::Router::new().route_service("/mcp", service)).await
    }"#;
const RMCP_TOOL: &str = "
    /// Adds.
    #[tool]
    async fn add_N(&self, Parameters(Addends { a, b }): Parameters<Addends>) -> String {
        (a + b + N).to_string()
    }
";

/// The start of each program's manifest, up to its dependencies.
const MANIFEST: &str = "
    [package]
    name = 'smallest'
    edition = '2024'

    [[bin]]
    name = 'smallest'
    path = 'main.rs'

    [dependencies]
";
const TOKIO: &str = "tokio = { version = '1', features = ['macros', 'rt-multi-thread', 'net'] }";
const RMCP_DEPENDENCIES: &str = "
    rmcp = { version = '3.16', features = ['transport-streamable-http-server'] }
    axum = '0.8'
    serde = '1'
";

/// A Cargo project in a folder of its own.
struct Project {
    folder: tempfile::TempDir,
    program: &'static str,
    tool: &'static str,
}

impl Project {
    fn new(dependencies: &str, program: &'static str, tool: &'static str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let manifest = format!("{MANIFEST}{dependencies}");
        std::fs::write(folder.path().join("Cargo.toml"), manifest)?;
        Ok(Self {
            folder,
            program,
            tool,
        })
    }

    fn cargo(&self, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new("taskset");
        command
            .args(["--cpu-list", BOTH_CORES, "cargo"])
            .args(arguments)
            .current_dir(&self.folder)
            .env_remove("CARGO_TARGET_DIR")
            .env_remove("CARGO_INCREMENTAL");
        output(&mut command)
    }

    /// Builds the program with `count` tools, of which the first adds `edit`. Returns the seconds.
    fn build(&self, count: usize, edit: usize) -> Result<f64> {
        let tools: String = (1..=count)
            .map(|number| self.tool.replace('N', &number.to_string()))
            .collect();
        let edited = tools.replacen("b + 1", &format!("b + {edit}"), 1);
        let source = self.program.replace("TOOLS", &edited);
        std::fs::write(self.folder.path().join("main.rs"), source)?;

        let started = Instant::now();
        self.cargo(&["build"])?;
        Ok(started.elapsed().as_secs_f64())
    }

    /// Counts the dependencies that are compiled, by name and version.
    fn count_crates(&self) -> Result<usize> {
        let tree = self.cargo(&["tree", "--prefix", "none", "--edges", "normal,build"])?;
        let crates: BTreeSet<Vec<_>> = tree
            .lines()
            .skip(1)
            .map(|line| line.split(' ').take(2).collect())
            .collect();
        Ok(crates.len())
    }

    fn measure(self, name: &str) -> Result<()> {
        self.cargo(&["fetch"])?;
        let clean = self.build(1, 1)?;
        let crates = self.count_crates()?;

        // The first build with a hundred tools is not an edit, and is left out.
        self.build(100, 1)?;
        let edits = [
            self.build(100, 2)?,
            self.build(100, 3)?,
            self.build(100, 4)?,
        ];
        let edit = crate::median(edits);
        println!("| {name} | {crates} | {clean:.0} | {edit:.1} |");
        Ok(())
    }
}

pub fn compare() -> Result<()> {
    let library = folder("BENCH_ROOT").join("toolnexus");
    let path = library.display();
    let ours = format!("toolnexus = {{ path = '{path}' }}");
    let bare = format!("toolnexus = {{ path = '{path}', default-features = false }}\n{TOKIO}");
    let rmcp = format!("{RMCP_DEPENDENCIES}{TOKIO}");

    println!(
        "\n| Debug build on two cores | Crates | Clean, s | After an edit to one of 100 tools, s |"
    );
    println!("|---|--:|--:|--:|");
    Project::new(&ours, OURS, OUR_TOOL)?.measure("toolnexus")?;
    Project::new(&bare, OURS_WITHOUT_FEATURES, OUR_TOOL)?
        .measure("toolnexus, no default features")?;
    Project::new(&rmcp, RMCP, RMCP_TOOL)?.measure("rmcp")?;

    println!(
        "\nCode in a release build: {:.1} MB for toolnexus, and {:.1} MB for rmcp.",
        code_megabytes("surface")?,
        code_megabytes("rmcp")?
    );
    Ok(())
}

/// What `size` counts as the text of a program: its code, its constants and its unwinding tables.
fn code_megabytes(program: &str) -> Result<f64> {
    let table = output(Command::new("size").arg(built(program)))?;
    let row = table.lines().nth(1).unwrap_or_default();
    let text: f64 = row.split_whitespace().next().unwrap_or_default().parse()?;
    Ok(text / 1e6)
}
