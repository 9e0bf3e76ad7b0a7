//! Start-up, memory under long load, open streams, and the databases.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use bench_common::CONNECTIONS;

use crate::http::{Connection, has};
use crate::load::{Work, load, load_for, message, next_number, percentile_ms};
use crate::median;
use crate::program::{Launch, SERVER_CORE, built, folder, output};

const ECHO: &str = "/a2a/echo";

pub async fn start() -> Result<()> {
    let mut times = Vec::new();
    let mut resident = Vec::new();
    let mut anonymous = Vec::new();
    for _ in 0..11 {
        let started = Instant::now();
        let program = Launch::of("surface")
            .args(&["--addr", "127.0.0.1:0"])
            .start()
            .await?;
        load(&program.addr, &Work::Call("add"), 1, |count| count == 0).await?;
        times.push(started.elapsed().as_secs_f64() * 1000.0);
        tokio::time::sleep(Duration::from_millis(300)).await;
        resident.push(program.megabytes("VmRSS")?);
        anonymous.push(program.megabytes("RssAnon")?);
    }
    println!(
        "\nFrom its start to its first answer: {:.1} ms.",
        median(times)
    );
    println!(
        "Idle after that: {:.1} MB, of which all but {:.1} MB are pages of its program and \
         libraries.",
        median(resident),
        median(anonymous)
    );
    Ok(())
}

pub async fn memory() -> Result<()> {
    for (what, work, step) in [
        ("MCP calls", Work::Call("add"), 1_000_000),
        ("tasks", Work::Send(ECHO), 200_000),
    ] {
        let program = Launch::of("ours").start().await?;
        let mut sizes = Vec::new();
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
    let before = program.megabytes("VmRSS")?;
    let mut open = Vec::new();
    for _ in 0..STREAMS {
        let number = next_number();
        let work = Work::A2a {
            path: "/a2a/wait",
            method: "SendStreamingMessage",
            params: message(number),
            expected: String::new(),
        };
        let request = work.request(number);
        let mut connection = Connection::to(&program.addr).await?;
        connection.write(&request.head, &request.body).await?;
        let first_event = connection.read_until(|read| Ok(has(read, "TASK_STATE_SUBMITTED")));
        tokio::time::timeout(Duration::from_secs(10), first_event).await??;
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

/// Makes a task, and returns its id.
async fn create_task(addr: &str) -> Result<String> {
    let request = Work::Send(ECHO).request(next_number());
    let mut connection = Connection::to(addr).await?;
    connection.write(&request.head, &request.body).await?;

    let response = String::from_utf8_lossy(connection.read().await?);
    let (_, body) = response.split_once("\r\n\r\n").context("no body")?;
    let answer: serde_json::Value = body.parse()?;
    let id = answer["result"]["task"]["id"].as_str().context("no task")?;
    Ok(id.to_owned())
}

/// The median latency of one A2A method on one connection, in milliseconds.
async fn median_ms(addr: &str, method: &'static str, params: &str, expected: &str) -> Result<f64> {
    let work = Work::A2a {
        path: ECHO,
        method,
        params: params.into(),
        expected: expected.into(),
    };
    let times = load_for(addr, &work, 1, Duration::from_secs(3)).await?;
    Ok(percentile_ms(&times, 50))
}

/// Copies the `stored` tasks of the database at `url` until it has `size`.
fn grow(url: &str, stored: usize, size: usize) -> Result<()> {
    let script = folder("BENCH_ROOT").join("tests/bench/python/grow.py");
    let mut command = Command::new("python3");
    command.arg(script).arg(url);
    command.args([stored.to_string(), size.to_string()]);
    output(&mut command)?;
    Ok(())
}

pub async fn stores() -> Result<()> {
    let files = tempfile::tempdir_in(folder("CARGO_TARGET_DIR"))?;
    let postgres = std::env::var("POSTGRES")?;
    println!("\n| Store | Tasks stored | Tasks each second | p99, ms | Get, ms | List, ms |");
    println!("|---|--:|--:|--:|--:|--:|");
    measure_store("SQLite", &format!("file:{}", files.path().display())).await?;
    measure_store("PostgreSQL", &format!("{postgres}/postgres")).await
}

async fn measure_store(name: &str, url: &str) -> Result<()> {
    let launch = Launch::of("ours-stores").args(&["--store", url]);
    let send = Work::Send(ECHO);
    let mut program = launch.start().await?;
    let oldest = create_task(&program.addr).await?;
    let first = load(&program.addr, &send, CONNECTIONS, |count| count < 5000).await?;
    let mut stored = 1 + first.len();

    for size in [100_000, 1_000_000] {
        program.stop().await?;
        grow(url, stored, size)?;
        program = launch.start().await?;
        let addr = &program.addr;

        let times = load_for(addr, &send, CONNECTIONS, Duration::from_secs(10)).await?;
        stored = size + times.len();
        let by_id = format!(r#"{{"id":"{oldest}"}}"#);
        let get = median_ms(addr, "GetTask", &by_id, "echo: hello").await?;
        let total = format!(r#""totalSize":{stored}"#);
        let list = median_ms(addr, "ListTasks", "{}", &total).await?;

        let each_second = times.len() / 10;
        let p99 = percentile_ms(&times, 99);
        println!("| {name} | {size} | {each_second} | {p99:.1} | {get:.2} | {list:.2} |");
    }
    Ok(())
}

/// The cost of starting a script, which the program times itself, on one core.
pub fn scripts() -> Result<()> {
    let mut pinned = Command::new("taskset");
    pinned.args(["--cpu-list", SERVER_CORE, &built("ours-scripts")]);
    print!("\n{}", output(&mut pinned)?);
    Ok(())
}
