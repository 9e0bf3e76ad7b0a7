//! The work on which we meet the peers.

use anyhow::Result;
use bench_common::{CONNECTIONS, STEPS};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::load::{Work, sum_of_steps};
use crate::program::{BOTH_CORES, LOAD_CORE, Launch, built};
use crate::rounds::{Contestant, contest};

/// A new file in each round, since each program starts in a new folder.
const SQLITE: &str = "sqlite:tasks.db";
const TOKEN: &str = "the-token-of-the-benchmark";
/// How many callers, and how many rules, the server with authentication has.
const CALLERS: usize = 20;

fn config_file(config: &Value) -> Result<NamedTempFile> {
    let file = NamedTempFile::with_suffix(".json")?;
    std::fs::write(&file, config.to_string())?;
    Ok(file)
}

fn configured(program: &str, config: &NamedTempFile) -> Launch {
    Launch::of(program).args(&["--config", &config.path().to_string_lossy()])
}

fn remote(addr: &str) -> Value {
    json!({ "type": "remote", "url": format!("http://{addr}/mcp") })
}

fn python(peer: &str) -> Launch {
    Launch::python("peers.py").args(&[peer])
}

pub async fn mcp() -> Result<()> {
    let server = |name, launch| Contestant::server(name, launch, Work::Call("add"));
    let contestants = [
        server("toolnexus", Launch::of("ours")),
        server("rmcp", Launch::of("rmcp")),
        server("bare axum", Launch::of("bare")),
        server("FastMCP", python("fastmcp")),
    ];
    contest("MCP `tools/call`", &contestants).await
}

/// The same call with and without a token, a role and access rules.
pub async fn auth() -> Result<()> {
    let mut auth = json!({ "tokens": { "ann": TOKEN }, "roles": { "staff": ["ann"] } });
    let mut rules = vec![json!({ "roles": ["staff"], "tools": ["add"] })];
    for number in 1..CALLERS {
        let name = format!("caller{number}");
        auth["tokens"][&name] = format!("{TOKEN}-{number}").into();
        auth["roles"][format!("team{number}")] = json!([name]);
        rules.push(json!({ "roles": [format!("team{number}")], "tools": ["a*"] }));
    }
    let config = config_file(&json!({ "toolnexus": { "auth": auth, "access": rules } }))?;

    let with_token = Work::CallWithToken("add", TOKEN);
    let contestants = [
        Contestant::server("with both", configured("ours", &config), with_token),
        Contestant::server("with neither", Launch::of("ours"), Work::Call("add")),
    ];
    contest("Authentication and rules", &contestants).await
}

/// The load stays on the second core, so the server has only what that leaves of it.
pub async fn cores() -> Result<()> {
    for (title, work) in [
        ("MCP `tools/call`", Work::Call("add")),
        ("A2A `SendMessage`", Work::Send("/a2a/echo")),
    ] {
        let contestants = [
            Contestant::server("two cores", Launch::of("ours").on(BOTH_CORES), work.clone()),
            Contestant::server("one core", Launch::of("ours"), work),
        ];
        contest(title, &contestants).await?;
    }
    Ok(())
}

pub async fn gateway() -> Result<()> {
    let upstream = Launch::of("rmcp").on(LOAD_CORE).start().await?;
    let command = json!(["taskset", "--cpu-list", LOAD_CORE, built("rmcp"), "--stdio"]);
    let over_stdio = json!({ "type": "local", "command": command });

    for (transport, server) in [("HTTP", remote(&upstream.addr)), ("stdio", over_stdio)] {
        let config = config_file(&json!({ "mcpServers": { "up": server } }))?;
        let gateway = |name, program| {
            Contestant::server(name, configured(program, &config), Work::Call("up_add"))
        };
        let contestants = [
            gateway("toolnexus", "ours"),
            gateway("crates.io toolnexus", "bench-namesake"),
        ];
        contest(&format!("Gateway to {transport}"), &contestants).await?;
    }
    Ok(())
}

pub async fn large() -> Result<()> {
    let upstream = Launch::of("rmcp").set("LARGE", 1).on(LOAD_CORE);
    let upstream = upstream.start().await?;
    let config = config_file(&json!({ "mcpServers": { "up": remote(&upstream.addr) } }))?;
    let proxy = Launch::of("proxy").args(&[&format!("http://{}/mcp", upstream.addr)]);

    for (tool, merged_name) in [("text", "up_text"), ("records", "up_records")] {
        let gateway = configured("ours", &config);
        let contestants = [
            Contestant::server("toolnexus", gateway, Work::CallLarge(merged_name)),
            Contestant::server("a plain proxy", proxy.clone(), Work::CallLarge(tool)),
        ];
        contest(&format!("Gateway, 1 MiB of {tool}"), &contestants).await?;
    }
    Ok(())
}

pub async fn sqlite() -> Result<()> {
    let server = Launch::of("ours-stores").args(&["--store", SQLITE]);
    let contestants = [
        Contestant::server("toolnexus", server, Work::Send("/a2a/echo")),
        Contestant::looping("a bare loop of inserts", Launch::of("inserts")),
    ];
    contest("Tasks on SQLite", &contestants).await
}

fn our_steps(store: &str) -> Contestant {
    let launch = Launch::of("ours-durable").args(&["--store", store]);
    let work = crate::durable::send("/a2a/stepper", "", "", &sum_of_steps());
    Contestant::server("toolnexus", launch, work)
}

/// Compares the steps of one task at a time, and of many. `peer` is told how many.
async fn contest_of_steps(
    title: &str,
    store: &str,
    peer: impl Fn(usize) -> Contestant,
) -> Result<()> {
    for tasks in [1, CONNECTIONS] {
        let mut contestants = [our_steps(store), peer(tasks)];
        for contestant in &mut contestants {
            contestant.connections = tasks;
            contestant.units = STEPS;
        }
        contest(&format!("{title}, {tasks} at a time"), &contestants).await?;
    }
    Ok(())
}

pub async fn steps() -> Result<()> {
    let dbos = |url: &str, tasks| {
        let launch = Launch::python("steps.py").args(&[url]);
        Contestant::looping("DBOS", launch.set("CONNECTIONS", tasks))
    };
    let on_sqlite = |tasks| dbos("sqlite:///dbos.db", tasks);
    contest_of_steps("Steps on SQLite", SQLITE, on_sqlite).await?;

    let url = format!("{}/steps", std::env::var("POSTGRES")?);
    let on_postgres = |tasks| dbos(&url.replacen("postgres:", "postgresql:", 1), tasks);
    contest_of_steps("Steps on PostgreSQL", &url, on_postgres).await
}

/// Restate is two processes, and gets both cores. Only the CPU of its SDK's process is counted.
pub async fn restate() -> Result<()> {
    let launch = Launch::of("bench-restate").args(&[&std::env::var("RESTATE_SERVER")?]);
    let launch = launch.on(BOTH_CORES);
    let restate = |_| Contestant::server("Restate", launch.clone(), Work::Restate);
    contest_of_steps("Steps", SQLITE, restate).await
}

pub async fn a2a() -> Result<()> {
    let contestants = [
        Contestant::server("toolnexus", Launch::of("ours"), Work::Send("/a2a/echo")),
        Contestant::server("a2a-server-lf", Launch::of("a2a-server"), Work::Send("/")),
        Contestant::server("Python a2a-sdk", python("a2a"), Work::Send("/")),
    ];
    contest("A2A `SendMessage`", &contestants).await
}

pub async fn list() -> Result<()> {
    let listing = |name, program| {
        let launch = Launch::of(program).set("TOOLS", 1000);
        Contestant::server(name, launch, Work::List(1000))
    };
    let contestants = [listing("toolnexus", "ours"), listing("rmcp", "rmcp")];
    contest("`tools/list` of 1,000", &contestants).await?;

    let calling = |name, tools| {
        let launch = Launch::of("ours").set("TOOLS", tools);
        Contestant::server(name, launch, Work::Call("add"))
    };
    let contestants = [calling("10,000 tools", 10_000), calling("10 tools", 10)];
    contest("`tools/call` among many", &contestants).await
}

pub async fn model_loop() -> Result<()> {
    contest_of_loops("Loop run, 1 tool", 1, 0, &[]).await?;
    let needed = [r#""tool_199""#, "message 1.", "message 100."];
    contest_of_loops("Loop run, 200 tools, 100 messages", 200, 100, &needed).await
}

/// The provider refuses a request that lacks one of `needed`, so no loop wins by sending less.
async fn contest_of_loops(
    title: &str,
    tools: usize,
    history: usize,
    needed: &[&str],
) -> Result<()> {
    let needed = needed.iter().map(|piece| piece.to_string()).collect();
    let provider = crate::provider::start(needed).await?;
    let model_loop = |name, program| {
        let launch = Launch::of(program)
            .set("PROVIDER", &provider)
            .set("TOOLS", tools)
            .set("HISTORY", history);
        Contestant::looping(name, launch)
    };
    let contestants = [
        model_loop("toolnexus", "ours-loop"),
        model_loop("rig", "rig-loop"),
        model_loop("crates.io toolnexus", "bench-namesake"),
    ];
    contest(title, &contestants).await
}
