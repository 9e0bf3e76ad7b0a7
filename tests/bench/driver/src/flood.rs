//! A mixed flood from one caller: the peak of memory, and how long a second caller waits meanwhile.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use futures_util::future::try_join_all;
use serde_json::json;

use crate::http::{Connection, has};
use crate::load::{Work, next_number, percentile_ms};
use crate::program::{Launch, folder};

const MIB: usize = 1 << 20;
const REST_TIME: Duration = Duration::from_secs(10);
const FLOOD_TIME: Duration = Duration::from_secs(40);
/// The second caller sends a request this often, whether or not the last has been answered.
const PROBE_INTERVAL: Duration = Duration::from_millis(20);
/// A flooding connection pauses this long after a refusal. `Retry-After` asks for a second.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const FLOODER: &str = "authorization: Bearer flooder-token\r\n";
const BYSTANDER: &str = "authorization: Bearer bystander-token\r\n";

/// One kind of request in the flood. `NUMBER` in the first bytes of its body makes each one new.
struct Attack {
    name: &'static str,
    connections: usize,
    path: &'static str,
    start: String,
    /// The long remainder of the body.
    rest: String,
    served: Cell<usize>,
    refused: Cell<usize>,
}

fn array_of(item: &str, count: usize) -> String {
    format!("[{}{item}]", format!("{item},").repeat(count - 1))
}

impl Attack {
    fn new(
        name: &'static str,
        connections: usize,
        path: &'static str,
        method: &str,
        params: &str,
    ) -> Self {
        let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#);
        let (start, rest) = body.split_at(body.len().min(256));
        Self {
            name,
            connections,
            path,
            start: start.into(),
            rest: rest.into(),
            served: Cell::new(0),
            refused: Cell::new(0),
        }
    }

    fn call(name: &'static str, connections: usize, tool: &str, arguments: &str) -> Self {
        let params = format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
        Self::new(name, connections, "/mcp", "tools/call", &params)
    }

    fn message(name: &'static str, connections: usize, path: &'static str, part: &str) -> Self {
        let message = format!(r#"{{"messageId":"NUMBER","role":"ROLE_USER","parts":[{part}]}}"#);
        let configuration = r#"{"returnImmediately":true,"historyLength":0}"#;
        let params = format!(r#"{{"message":{message},"configuration":{configuration}}}"#);
        Self::new(name, connections, path, "SendMessage", &params)
    }

    /// Sends this request again and again on one connection, until `deadline`.
    async fn repeat(&self, addr: &str, deadline: Instant) -> Result<()> {
        let head = format!(
            "POST {} HTTP/1.1\r\nhost: 127.0.0.1\r\na2a-version: 1.0\r\n{FLOODER}",
            self.path
        );
        let mut open = None;
        while Instant::now() < deadline {
            let mut connection = match open.take() {
                Some(connection) => connection,
                None => Connection::to(addr).await?,
            };
            let start = self.start.replace("NUMBER", &next_number().to_string());
            // The server may close a connection whose body it has refused.
            let _ = connection.write_in_two(&head, &start, &self.rest).await;
            let answer = connection.read().await.unwrap_or_default();

            let start = &answer[..answer.len().min(1024)];
            let is_served = start.starts_with(b"HTTP/1.1 200") && !has(start, "toolnexus.limits");
            let count = if is_served {
                &self.served
            } else {
                &self.refused
            };
            count.set(count.get() + 1);
            if !is_served {
                tokio::time::sleep(RETRY_PAUSE).await;
            } else if !has(start, "connection: close") {
                open = Some(connection);
            }
        }
        Ok(())
    }
}

fn attacks() -> Vec<Attack> {
    let holding = |data: String| format!(r#"{{"data":{data}}}"#);
    let picture = format!(r#""{}""#, "A".repeat(16 * MIB));
    let letters = json!({ "letters": 8 * MIB }).to_string();
    let hello = r#"{"protocolVersion":"2025-06-18","capabilities":{}}"#;
    vec![
        Attack::call(
            "16 MiB of zeros",
            2,
            "hold",
            &holding(array_of("0", 8 * MIB)),
        ),
        Attack::call(
            "A million numbers, to a slow tool",
            4,
            "hold",
            &holding(array_of("0", 1_000_000)),
        ),
        Attack::call(
            "100,000 objects, to a slow tool",
            4,
            "hold",
            &holding(array_of(r#"{"a":0}"#, 100_000)),
        ),
        Attack::call(
            "16 MiB of text, to a slow tool",
            4,
            "hold",
            &holding(picture),
        ),
        Attack::call("Small calls of a slow tool", 1000, "hold", r#"{"data":0}"#),
        Attack::call("Results of 8 MiB", 4, "write", &letters),
        Attack::message("Tasks that never end", 4, "/a2a/wait", r#"{"text":"hi"}"#),
        Attack::message(
            "Questions that nobody answers",
            4,
            "/a2a/tools",
            r#"{"data":{"tool":"ask"}}"#,
        ),
        Attack::message(
            "Tasks with 100,000 numbers",
            4,
            "/a2a/echo",
            &holding(array_of("0", 100_000)),
        ),
        Attack::new(
            "Lists of those tasks",
            2,
            "/a2a/echo",
            "ListTasks",
            r#"{"includeArtifacts":true}"#,
        ),
        Attack::new("Sessions", 2, "/mcp", "initialize", hello),
    ]
}

/// Floods the server, and returns a row of a table for each kind of request.
#[tokio::main(flavor = "current_thread")]
async fn flood(addr: String) -> Result<Vec<String>> {
    let attacks = attacks();
    let deadline = Instant::now() + FLOOD_TIME;
    let connections = attacks
        .iter()
        .flat_map(|attack| std::iter::repeat_n(attack, attack.connections));
    try_join_all(connections.map(|attack| attack.repeat(&addr, deadline))).await?;

    let row = |attack: &Attack| {
        let Attack {
            name,
            connections,
            served,
            refused,
            ..
        } = attack;
        format!(
            "| {name} | {connections} | {} | {} |",
            served.get(),
            refused.get()
        )
    };
    Ok(attacks.iter().map(row).collect())
}

/// Sends requests of the second caller for `time`, and returns their latencies, sorted. Each is
/// sent at its own time, so that a stall of the server counts for every request that it delays.
async fn probe(addr: &str, work: &Work, time: Duration) -> Result<Vec<Duration>> {
    let started = tokio::time::Instant::now();
    let one = async |index: u32| {
        tokio::time::sleep_until(started + PROBE_INTERVAL * index).await;
        let request = work.request(next_number());
        let sent = Instant::now();
        let mut connection = Connection::to(addr).await?;
        connection
            .write(&format!("{}{BYSTANDER}", request.head), &request.body)
            .await?;
        request.check(connection.read().await?)?;
        anyhow::Ok(sent.elapsed())
    };
    let count = time.div_duration_f64(PROBE_INTERVAL) as u32;
    let mut times = try_join_all((0..count).map(one)).await?;
    times.sort_unstable();
    Ok(times)
}

pub async fn measure() -> Result<()> {
    let files = tempfile::tempdir_in(folder("CARGO_TARGET_DIR"))?;
    let config = files.path().join("config.json");
    let tokens = json!({ "flooder": "flooder-token", "bystander": "bystander-token" });
    // Nothing reads the program's log here.
    let settings = json!({ "toolnexus": { "auth": { "tokens": tokens }, "audit": false } });
    std::fs::write(&config, settings.to_string())?;
    let launch = Launch::of("ours-flood").args(&["--config", &config.to_string_lossy()]);
    let program = launch.start().await?;

    let addr = &program.addr;
    let works = [
        ("An MCP call", Work::Call("add")),
        ("A task", Work::Send("/a2a/echo")),
    ];
    let probe_all = |time| try_join_all(works.iter().map(move |(_, work)| probe(addr, work, time)));
    let at_rest = probe_all(REST_TIME).await?;
    let rest_megabytes = program.megabytes("VmHWM")?;

    // The flood has a thread of its own, so that its large writes do not hold up the probes.
    let flooding = tokio::task::spawn_blocking({
        let addr = addr.clone();
        || flood(addr)
    });
    let in_flood = probe_all(FLOOD_TIME)
        .await
        .context("the second caller was not served")?;
    let rows = flooding.await??;

    println!("\n| The flood | Connections | Served | Refused |\n|---|--:|--:|--:|");
    println!("{}", rows.join("\n"));
    println!(
        "\n| The second caller | p50 at rest, ms | In the flood | p99 at rest, ms | In the flood |"
    );
    println!("|---|--:|--:|--:|--:|");
    for (((name, _), rest), flood) in works.iter().zip(&at_rest).zip(&in_flood) {
        let cells = [(rest, 50), (flood, 50), (rest, 99), (flood, 99)];
        let cells = cells.map(|(times, percent)| format!("{:.1}", percentile_ms(times, percent)));
        println!("| {name} | {} |", cells.join(" | "));
    }
    let peak = program.megabytes("VmHWM")?;
    println!("\nPeak memory: {rest_megabytes:.0} MB at rest, and {peak:.0} MB in the flood.");
    Ok(())
}
