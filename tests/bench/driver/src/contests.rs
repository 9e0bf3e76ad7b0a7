//! The same work given to us and to the peers, in turns.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use bench_common::CONNECTIONS;
use serde_json::json;

use crate::load::{Work, load_for, percentile_ms};
use crate::median;
use crate::program::{LOAD_CORE, Launch, built};

const ROUNDS: usize = 5;
const WARM_UP: Duration = Duration::from_millis(500);
const ROUND: Duration = Duration::from_secs(3);

/// A name, a program, and its requests. A model loop has none, since it makes its own.
type Contestant = (&'static str, Launch, Option<Work>);

struct Round {
    cpu_us: f64,
    each_second: f64,
    p99_ms: Option<f64>,
    peak_mb: f64,
}

async fn round((_, launch, work): &Contestant) -> Result<Round> {
    let (mut program, started) = (launch.start().await?, Instant::now());
    let mut runs = 0;
    match work {
        Some(work) => drop(load_for(&program.addr, work, CONNECTIONS, WARM_UP).await?),
        None => {
            while started.elapsed() < WARM_UP {
                program.run(4 * CONNECTIONS).await?;
                runs += 4 * CONNECTIONS;
            }
            runs = (runs as f64 * ROUND.div_duration_f64(started.elapsed())) as usize;
        }
    }
    let (before, started) = (program.cpu_us()?, Instant::now());
    let (count, p99_ms) = match work {
        Some(work) => load_for(&program.addr, work, CONNECTIONS, ROUND)
            .await
            .map(|times| (times.len(), Some(percentile_ms(&times, 99))))?,
        None => program.run(runs).await.map(|()| (runs, None))?,
    };
    let (cpu_us, each_second) = (
        (program.cpu_us()? - before) / count as f64,
        count as f64 / started.elapsed().as_secs_f64(),
    );
    Ok(Round {
        cpu_us,
        each_second,
        p99_ms,
        peak_mb: program.megabytes("VmHWM")?,
    })
}

/// The first contestant is held against each of the others, round by round.
async fn contest(title: &str, contestants: &[Contestant]) -> Result<()> {
    let mut rounds: Vec<Vec<Round>> = contestants.iter().map(|_| Vec::new()).collect();
    for _ in 0..ROUNDS {
        for (contestant, own) in contestants.iter().zip(&mut rounds) {
            own.push(
                round(contestant)
                    .await
                    .with_context(|| format!("{title}: {}", contestant.0))?,
            );
        }
    }
    println!(
        "\n| {title} | CPU, µs | The first's CPU ÷ this | Each second | p99, ms | Peak, MB |\n|---|--:|--:|--:|--:|--:|"
    );
    for ((name, _, work), own) in contestants.iter().zip(&rounds) {
        let of = |figure: fn(&Round) -> f64| median(own.iter().map(figure));
        let ratio = median(
            rounds[0]
                .iter()
                .zip(own)
                .map(|(first, this)| first.cpu_us / this.cpu_us),
        );
        let p99 = work.as_ref().map_or(String::new(), |_| {
            format!("{:.1}", median(own.iter().filter_map(|round| round.p99_ms)))
        });
        println!(
            "| {name} | {:.1} | {ratio:.3} | {:.0} | {p99} | {:.0} |",
            of(|round| round.cpu_us),
            of(|round| round.each_second),
            of(|round| round.peak_mb)
        );
    }
    Ok(())
}

pub async fn mcp() -> Result<()> {
    let programs = [
        ("toolnexus", Launch::of("ours")),
        ("rmcp", Launch::of("rmcp")),
        ("bare axum", Launch::of("bare")),
        ("FastMCP", Launch::python("fastmcp")),
    ];
    contest(
        "MCP `tools/call`",
        &programs.map(|(name, launch)| (name, launch, Some(Work::Call("add")))),
    )
    .await
}

pub async fn gateway() -> Result<()> {
    let mut upstream = Launch::of("rmcp");
    upstream.core = LOAD_CORE;
    let (upstream, config) = (
        upstream.start().await?,
        tempfile::NamedTempFile::with_suffix(".json")?,
    );
    for (title, server) in [
        (
            "Gateway to HTTP",
            json!({ "type": "remote", "url": format!("http://{}/mcp", upstream.addr) }),
        ),
        (
            "Gateway to stdio",
            json!({ "type": "local", "command": ["taskset", "--cpu-list", LOAD_CORE, built("rmcp"), "--stdio"] }),
        ),
    ] {
        std::fs::write(
            &config,
            json!({ "mcpServers": { "up": server } }).to_string(),
        )?;
        let gateway = |(name, program)| {
            (
                name,
                Launch::of(program).args(&["--config", &config.path().to_string_lossy()]),
                Some(Work::Call("up_add")),
            )
        };
        contest(
            title,
            &[
                ("toolnexus", "ours"),
                ("crates.io toolnexus", "bench-namesake"),
            ]
            .map(gateway),
        )
        .await?;
    }
    Ok(())
}

pub async fn a2a() -> Result<()> {
    let programs = [
        ("toolnexus", Launch::of("ours"), "/a2a/echo"),
        ("a2a-server-lf", Launch::of("a2a-server"), "/"),
        ("Python a2a-sdk", Launch::python("a2a"), "/"),
    ];
    contest(
        "A2A `SendMessage`",
        &programs.map(|(name, launch, path)| (name, launch, Some(Work::Send(path)))),
    )
    .await
}

pub async fn list() -> Result<()> {
    let listing = |(name, program)| {
        (
            name,
            Launch::of(program).set("TOOLS", 1000),
            Some(Work::List(1000)),
        )
    };
    contest(
        "`tools/list` of 1,000",
        &[("toolnexus", "ours"), ("rmcp", "rmcp")].map(listing),
    )
    .await?;
    let calling = |(name, tools)| {
        (
            name,
            Launch::of("ours").set("TOOLS", tools),
            Some(Work::Call("add")),
        )
    };
    contest(
        "`tools/call` among many",
        &[("10,000 tools", 10_000), ("10 tools", 10)].map(calling),
    )
    .await
}

pub async fn model_loop() -> Result<()> {
    for (title, tools, history, needed) in [
        ("Loop run, 1 tool", 1, 0, vec![]),
        (
            "Loop run, 200 tools, 100 messages",
            200,
            100,
            vec![
                r#""tool_199""#.into(),
                "message 1.".into(),
                "message 100.".into(),
            ],
        ),
    ] {
        let provider = crate::provider::start(needed).await?;
        let looping = |(name, program)| {
            (
                name,
                Launch::of(program)
                    .set("PROVIDER", &provider)
                    .set("TOOLS", tools)
                    .set("HISTORY", history),
                None,
            )
        };
        contest(
            title,
            &[
                ("toolnexus", "ours-loop"),
                ("rig", "rig-loop"),
                ("crates.io toolnexus", "bench-namesake"),
            ]
            .map(looping),
        )
        .await?;
    }
    Ok(())
}
