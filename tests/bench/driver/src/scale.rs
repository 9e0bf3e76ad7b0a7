//! Start-up, memory under long load, open streams, and the databases.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use bench_common::CONNECTIONS;

use crate::http::{Connection, has};
use crate::load::{Work, load, load_for, message, next_number, percentile_ms};
use crate::median;
use crate::program::{Launch, output};

const ECHO: &str = "/a2a/echo";

pub async fn start() -> Result<()> {
    let (mut times, mut sizes, mut own) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..11 {
        let started = Instant::now();
        let program = Launch::of("surface")
            .args(&["--addr", "127.0.0.1:0"])
            .start()
            .await?;
        load(&program.addr, &Work::Call("add"), 1, |count| count == 0).await?;
        times.push(started.elapsed().as_secs_f64() * 1000.0);
        tokio::time::sleep(Duration::from_millis(300)).await;
        sizes.push(program.megabytes("VmRSS")?);
        own.push(program.megabytes("RssAnon")?);
    }
    println!(
        "\nFrom its start to its first answer: {:.1} ms.",
        median(times)
    );
    println!(
        "Idle after that: {:.1} MB, of which all but {:.1} MB are pages of its program and libraries.",
        median(sizes),
        median(own)
    );
    Ok(())
}

pub async fn memory() -> Result<()> {
    for (what, work, step) in [
        ("MCP calls", Work::Call("add"), 1_000_000),
        ("tasks", Work::Send(ECHO), 200_000),
    ] {
        let (program, mut sizes) = (Launch::of("ours").start().await?, Vec::new());
        for _ in 0..5 {
            load(&program.addr, &work, CONNECTIONS, |count| count < step).await?;
            sizes.push(program.megabytes("VmRSS")?);
        }
        println!("\nMB after each {step} {what}: {sizes:.1?}");
    }
    Ok(())
}

pub async fn streams() -> Result<()> {
    const STREAMS: usize = 10_000;
    let program = Launch::of("ours").start().await?;
    let (before, mut open) = (program.megabytes("VmRSS")?, Vec::new());
    for _ in 0..STREAMS {
        let (n, mut connection) = (next_number(), Connection::to(&program.addr).await?);
        let (head, body, _) = Work::A2a {
            path: "/a2a/wait",
            method: "SendStreamingMessage",
            params: message(n),
            expected: String::new(),
        }
        .request(n);
        connection.write(&head, &body).await?;
        tokio::time::timeout(
            Duration::from_secs(10),
            connection.read_until(|read| Ok(has(read, "TASK_STATE_SUBMITTED"))),
        )
        .await??;
        open.push(connection);
    }
    let each = (program.megabytes("VmRSS")? - before) * 1000.0 / STREAMS as f64;
    let times = load_for(
        &program.addr,
        &Work::Call("add"),
        CONNECTIONS,
        Duration::from_secs(3),
    )
    .await?;
    println!("\n{STREAMS} open streams, each with a task of its own: {each:.1} kB each.");
    println!(
        "Meanwhile {} MCP calls each second, with a p99 of {:.1} ms.",
        times.len() / 3,
        percentile_ms(&times, 99)
    );
    Ok(())
}

/// The id of a new task.
async fn a_task(addr: &str) -> Result<String> {
    let (mut connection, (head, body, _)) = (
        Connection::to(addr).await?,
        Work::Send(ECHO).request(next_number()),
    );
    connection.write(&head, &body).await?;
    let answer = String::from_utf8_lossy(connection.read().await?).into_owned();
    let answer: serde_json::Value = answer
        .split_once("\r\n\r\n")
        .context("no body")?
        .1
        .parse()?;
    Ok(answer["result"]["task"]["id"]
        .as_str()
        .context("no task")?
        .to_owned())
}

pub async fn stores() -> Result<()> {
    let folder = tempfile::tempdir_in(crate::program::folder("CARGO_TARGET_DIR"))?;
    let stores = [
        ("SQLite", format!("file:{}", folder.path().display())),
        (
            "PostgreSQL",
            format!("{}/postgres", std::env::var("POSTGRES")?),
        ),
    ];
    println!(
        "\n| Store | Tasks stored | Tasks each second | p99, ms | Get, ms | List, ms |\n|---|--:|--:|--:|--:|--:|"
    );
    for (name, url) in stores {
        let launch = Launch::of("ours-stores").args(&["--store", &url]);
        let mut program = launch.start().await?;
        let oldest = a_task(&program.addr).await?;
        let mut stored = 1 + load(&program.addr, &Work::Send(ECHO), CONNECTIONS, |count| {
            count < 5000
        })
        .await?
        .len();
        for size in [100_000, 1_000_000] {
            program.stop().await?;
            let script = crate::program::folder("BENCH_ROOT").join("tests/bench/python/grow.py");
            output(Command::new("python3").arg(script).args([
                url.clone(),
                stored.to_string(),
                size.to_string(),
            ]))?;
            program = launch.start().await?;
            let times = load_for(
                &program.addr,
                &Work::Send(ECHO),
                CONNECTIONS,
                Duration::from_secs(10),
            )
            .await?;
            stored = size + times.len();
            let typical = async |method, params, expected| {
                let times = load_for(
                    &program.addr,
                    &Work::A2a {
                        path: ECHO,
                        method,
                        params,
                        expected,
                    },
                    1,
                    Duration::from_secs(3),
                )
                .await?;
                anyhow::Ok(percentile_ms(&times, 50))
            };
            let get = typical(
                "GetTask",
                format!(r#"{{"id":"{oldest}"}}"#),
                "echo: hello".into(),
            )
            .await?;
            let list =
                typical("ListTasks", "{}".into(), format!(r#""totalSize":{stored}"#)).await?;
            println!(
                "| {name} | {size} | {} | {:.1} | {get:.2} | {list:.2} |",
                times.len() / 10,
                percentile_ms(&times, 99)
            );
        }
    }
    Ok(())
}
