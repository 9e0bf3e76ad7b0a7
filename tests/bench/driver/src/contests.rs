//! The same work given to us and to the peers, in turns.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use bench_common::CONNECTIONS;
use serde_json::json;

use crate::load::{Work, load_for, percentile_ms};
use crate::median;
use crate::program::{LOAD_CORE, Launch, Program, built};

const ROUNDS: usize = 5;
const WARM_UP: Duration = Duration::from_millis(500);
const ROUND: Duration = Duration::from_secs(3);

struct Contestant {
    name: &'static str,
    launch: Launch,
    /// The requests that it is sent. A model loop has none, since it makes its own.
    work: Option<Work>,
}

impl Contestant {
    fn server(name: &'static str, launch: Launch, work: Work) -> Self {
        Self {
            name,
            launch,
            work: Some(work),
        }
    }
}

/// The figures of one contestant in one round.
struct Round {
    cpu_us: f64,
    each_second: f64,
    p99_ms: Option<f64>,
    peak_mb: f64,
}

/// Warms up a model loop, and returns the number of runs that will take it about one round.
async fn warm_up_loop(program: &mut Program) -> Result<usize> {
    let started = Instant::now();
    let mut runs = 0;
    while started.elapsed() < WARM_UP {
        program.run(4 * CONNECTIONS).await?;
        runs += 4 * CONNECTIONS;
    }
    Ok((runs as f64 * ROUND.div_duration_f64(started.elapsed())) as usize)
}

async fn run_round(contestant: &Contestant) -> Result<Round> {
    let mut program = contestant.launch.start().await?;
    let mut count = match &contestant.work {
        Some(work) => {
            load_for(&program.addr, work, CONNECTIONS, WARM_UP).await?;
            0
        }
        None => warm_up_loop(&mut program).await?,
    };

    let cpu_before = program.cpu_us()?;
    let started = Instant::now();
    let mut p99_ms = None;
    match &contestant.work {
        Some(work) => {
            let times = load_for(&program.addr, work, CONNECTIONS, ROUND).await?;
            count = times.len();
            p99_ms = Some(percentile_ms(&times, 99));
        }
        None => program.run(count).await?,
    }
    Ok(Round {
        cpu_us: (program.cpu_us()? - cpu_before) / count as f64,
        each_second: count as f64 / started.elapsed().as_secs_f64(),
        p99_ms,
        peak_mb: program.megabytes("VmHWM")?,
    })
}

/// Runs the contestants in turns, and compares the first with each of the others, round by round.
async fn contest(title: &str, contestants: &[Contestant]) -> Result<()> {
    let mut results: Vec<Vec<Round>> = contestants.iter().map(|_| Vec::new()).collect();
    for _ in 0..ROUNDS {
        for (contestant, rounds) in contestants.iter().zip(&mut results) {
            let round = run_round(contestant).await;
            rounds.push(round.with_context(|| format!("{title}: {}", contestant.name))?);
        }
    }

    println!("\n| {title} | CPU, µs | The first's CPU ÷ this | Each second | p99, ms | Peak, MB |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (contestant, rounds) in contestants.iter().zip(&results) {
        print_row(contestant, rounds, &results[0]);
    }
    Ok(())
}

fn print_row(contestant: &Contestant, rounds: &[Round], rounds_of_first: &[Round]) {
    let name = contestant.name;
    let cpu_us = median(rounds.iter().map(|round| round.cpu_us));
    let pairs = rounds_of_first.iter().zip(rounds);
    let ratio = median(pairs.map(|(first, this)| first.cpu_us / this.cpu_us));
    let each_second = median(rounds.iter().map(|round| round.each_second));
    let p99 = match contestant.work {
        Some(_) => format!(
            "{:.1}",
            median(rounds.iter().filter_map(|round| round.p99_ms))
        ),
        None => String::new(),
    };
    let peak_mb = median(rounds.iter().map(|round| round.peak_mb));
    println!("| {name} | {cpu_us:.1} | {ratio:.3} | {each_second:.0} | {p99} | {peak_mb:.0} |");
}

pub async fn mcp() -> Result<()> {
    let server = |name, launch| Contestant::server(name, launch, Work::Call("add"));
    let contestants = [
        server("toolnexus", Launch::of("ours")),
        server("rmcp", Launch::of("rmcp")),
        server("bare axum", Launch::of("bare")),
        server("FastMCP", Launch::python("fastmcp")),
    ];
    contest("MCP `tools/call`", &contestants).await
}

pub async fn gateway() -> Result<()> {
    let mut upstream = Launch::of("rmcp");
    upstream.core = LOAD_CORE;
    let upstream = upstream.start().await?;
    let over_http = json!({ "type": "remote", "url": format!("http://{}/mcp", upstream.addr) });
    let command = json!(["taskset", "--cpu-list", LOAD_CORE, built("rmcp"), "--stdio"]);
    let over_stdio = json!({ "type": "local", "command": command });

    let config = tempfile::NamedTempFile::with_suffix(".json")?;
    let gateway = |name, program| {
        let launch = Launch::of(program).args(&["--config", &config.path().to_string_lossy()]);
        Contestant::server(name, launch, Work::Call("up_add"))
    };
    let contestants = [
        gateway("toolnexus", "ours"),
        gateway("crates.io toolnexus", "bench-namesake"),
    ];
    for (transport, server) in [("HTTP", over_http), ("stdio", over_stdio)] {
        let servers = json!({ "mcpServers": { "up": server } });
        std::fs::write(&config, servers.to_string())?;
        contest(&format!("Gateway to {transport}"), &contestants).await?;
    }
    Ok(())
}

pub async fn a2a() -> Result<()> {
    let contestants = [
        Contestant::server("toolnexus", Launch::of("ours"), Work::Send("/a2a/echo")),
        Contestant::server("a2a-server-lf", Launch::of("a2a-server"), Work::Send("/")),
        Contestant::server("Python a2a-sdk", Launch::python("a2a"), Work::Send("/")),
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
    let model_loop = |name, program| Contestant {
        name,
        launch: Launch::of(program)
            .set("PROVIDER", &provider)
            .set("TOOLS", tools)
            .set("HISTORY", history),
        work: None,
    };
    let contestants = [
        model_loop("toolnexus", "ours-loop"),
        model_loop("rig", "rig-loop"),
        model_loop("crates.io toolnexus", "bench-namesake"),
    ];
    contest(title, &contestants).await
}
