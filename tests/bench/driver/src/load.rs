//! The requests, what their answers must hold, and the loop that sends them.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use crate::http::{Connection, has};

const META: &str = r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},"io.modelcontextprotocol/clientCapabilities":{}}"#;
const PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub enum Work {
    /// A call of the tool of this name, which adds.
    Call(&'static str),
    /// A list of this many tools.
    List(usize),
    /// A blocking message to the echo agent at this path.
    Send(&'static str),
    /// Any A2A method with its parameters, and a piece of its answer. `{n}` stands for the number
    /// of the request.
    A2a {
        path: &'static str,
        method: &'static str,
        params: String,
        expected: String,
    },
}

pub fn message(n: u64) -> String {
    format!(
        r#"{{"message":{{"messageId":"message-{n}","role":"ROLE_USER","parts":[{{"text":"hello {n}."}}]}}}}"#
    )
}

impl Work {
    /// The head and the body of the `n`th request, and what its answer must hold.
    pub fn request(&self, n: u64) -> (String, String, Vec<String>) {
        let envelope = |method, params: &str| {
            format!(r#"{{"jsonrpc":"2.0","id":{n},"method":"{method}","params":{params}}}"#)
        };
        let mcp = |method| {
            format!(
                "POST /mcp HTTP/1.1\r\nhost: 127.0.0.1\r\naccept: application/json, text/event-stream\r\nmcp-protocol-version: 2026-07-28\r\nmcp-method: {method}\r\n"
            )
        };
        let a2a = |path| format!("POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\na2a-version: 1.0\r\n");
        match self {
            Self::Call(name) => (
                format!("{}mcp-name: {name}\r\n", mcp("tools/call")),
                envelope(
                    "tools/call",
                    &format!(r#"{{"name":"{name}","arguments":{{"a":{n},"b":3}},{META}}}"#),
                ),
                vec![format!(r#""text":"{}""#, n + 3)],
            ),
            Self::List(count) => (
                mcp("tools/list"),
                envelope("tools/list", &format!("{{{META}}}")),
                vec![format!(r#""tool_{}""#, count - 1)],
            ),
            Self::Send(path) => (
                a2a(path),
                envelope("SendMessage", &message(n)),
                vec![format!("echo: hello {n}."), "TASK_STATE_COMPLETED".into()],
            ),
            Self::A2a {
                path,
                method,
                params,
                expected,
            } => (
                a2a(path),
                envelope(method, &params.replace("{n}", &n.to_string())),
                vec![expected.clone()],
            ),
        }
    }
}

/// No two requests are alike, so no server can answer one from memory.
pub fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Sends requests while `goes_on` says so of the count so far. Gives the time of each, in order of
/// size.
pub async fn load(
    addr: &str,
    work: &Work,
    connections: usize,
    goes_on: impl Fn(usize) -> bool,
) -> Result<Vec<Duration>> {
    let times = RefCell::new(Vec::new());
    let client = async |_| {
        let mut connection = Connection::to(addr).await?;
        while goes_on(times.borrow().len()) {
            let ((head, body, expected), started) = (work.request(next_number()), Instant::now());
            connection.write(&head, &body).await?;
            let answer = connection.read().await?;
            times.borrow_mut().push(started.elapsed());
            let is_right = answer.starts_with(b"HTTP/1.1 200")
                && expected.iter().all(|piece| has(answer, piece));
            ensure!(
                is_right,
                "no {expected:?} in: {:.2000}",
                String::from_utf8_lossy(answer)
            );
        }
        Ok(())
    };
    tokio::time::timeout(PATIENCE, try_join_all((0..connections).map(client))).await??;
    let mut times = times.into_inner();
    times.sort_unstable();
    Ok(times)
}

pub async fn load_for(
    addr: &str,
    work: &Work,
    connections: usize,
    time: Duration,
) -> Result<Vec<Duration>> {
    let started = Instant::now();
    load(addr, work, connections, |_| started.elapsed() < time).await
}

pub fn percentile_ms(times: &[Duration], percent: usize) -> f64 {
    times[times.len() * percent / 100].as_secs_f64() * 1000.0
}
